"""Where a model without position embeddings gets position from."""

import copy
from typing import Any

import torch

from interp.analysis import hooks, linear
from interp.analysis.observation import held_out
from interp.analysis.probes import position_sample
from interp.analysis.stats import percent
from interp.model.transformer import LiveTransformer, Transformer

_PROBLEMS, _TRAIN_SHARE = 2000, 0.6


def embeds_position(subject: Transformer) -> bool:
    """Whether one token, repeated, enters the model differently at different positions."""
    repeated = torch.full((1, subject.layout.length - 1), subject.layout.digit_tokens[0])
    (entering,) = hooks.record(subject, repeated, [hooks.residual_points(subject.model)["embed"]]).values()
    return not torch.allclose(entering, entering[:, :1])


def position_source(subject: Transformer) -> tuple[str, dict[str, Any]]:
    """Probe for an operand digit's position, then lift the causal mask and probe again.

    Without the mask, and with no other source, a transformer cannot tell two equal tokens apart.
    """
    unmasked = copy.deepcopy(subject.model)
    unmasked.cfg.attention_dir = "bidirectional"
    masked, lifted = _read_position(subject), _read_position(LiveTransformer("", subject.layout, unmasked))
    site = max(masked, key=lambda site: masked[site]["accuracy"])
    chance, read, without = 1 / (2 * subject.digits), masked[site], lifted[site]
    if read["low"] <= chance:
        source, conclusion = "unexplained", "No source was found."
    elif without["high"] < (chance + read["accuracy"]) / 2:
        source, conclusion = ("causal-mask", "So position comes from the mask: each token sees only those before it.")
    else:
        source, conclusion = ("attention-scores", "So position comes from the attention scores, not only the mask.")
    sentence = (
        "Its input carries no position (a probe reads an operand digit's "
        f"place at {percent(masked['embed']['accuracy'])}"
        f"; chance is {percent(chance)}), yet the probe reads {percent(read['accuracy'])} at {site}, and "
        f"{percent(without['accuracy'])} with the causal mask lifted. {conclusion}"
    )
    return sentence, {"source": source, "chance": chance, "with_mask": masked, "mask_lifted": lifted}


def _read_position(subject: Transformer) -> dict[str, dict[str, float]]:
    sites, labels = position_sample(subject, held_out(subject.digits, _PROBLEMS))
    train = int(_TRAIN_SHARE * len(labels))
    view = linear.Whitened.of(torch.stack([*sites.values()]), train)
    predicted = linear.fit(view.train, labels[:train]).predict(view.test)
    return {
        site: {**linear.balanced_accuracy(own, labels[train:]), "problems": len(own)}
        for site, own in zip(sites, predicted, strict=True)
    }
