"""Lesions: break part of a trained model without retraining it.

A lesion shows that this model uses a part. Only retraining shows that the task needs it.
"""

import copy
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pandas as pd
import torch
from einops import einsum
from jaxtyping import Bool
from torch import Tensor

from interp.analysis import figures, hooks
from interp.analysis.observation import held_out
from interp.analysis.result import Chart, Result
from interp.analysis.stats import Share, percent
from interp.errors import InputError, check_range, choose
from interp.model.transformer import LiveTransformer, Transformer
from interp.task import sampling
from interp.task.hashing import fingerprint, mix

MODES = ("zero", "mean", "resample")
_DONORS, _DONOR_SEED = 128, 2
_SCAN_PROBLEMS = 1000

_PART = re.compile(
    r"(?:l(?P<layer>\d+))?(?:h(?P<head>\d+)|(?P<mlp>mlp))?/?"
    r"(?P<edges>future|column(?P<column>\d+)|(?P<queries>\d+(?:,\d+)*)to(?P<keys>\d+(?:,\d+)*))?"
)


def lesion(subject: Transformer, parts: Sequence[str], mode: str = "zero") -> Transformer:
    if not parts:
        raise InputError("There is nothing to lesion. Name a part, such as L0H0.")
    surgery = _Surgery(subject, choose("lesion mode", mode, MODES))
    for part in parts:
        surgery.cut(part)
    lesioned = LiveTransformer(
        f"{subject.name} without {', '.join(parts)} ({surgery.mode})", subject.layout, surgery.model
    )
    lesioned.trained_here = subject.trained_here
    return lesioned


class _Surgery:
    """Puts permanent hooks on a copy of the model."""

    def __init__(self, subject: Transformer, mode: str) -> None:
        self.subject, self.mode, self.layout = subject, mode, subject.layout
        self.model = copy.deepcopy(subject.model)
        self.donors = self.layout.encode(sampling.uniform(subject.digits, _DONORS, _DONOR_SEED))
        self.keys = torch.zeros(0, dtype=torch.long)
        # A problem's donor follows from its prompt, so it is the same in every batch and decoding step.
        prompt = self.layout.prompt_length
        self.model.embed.register_forward_pre_hook(
            lambda _, args: setattr(self, "keys", fingerprint(args[0][:, :prompt]))
        )

    def cut(self, part: str) -> None:
        spelling, cfg = part.strip().lower(), self.model.cfg
        if spelling == "pos":
            return self._positions()
        match = _PART.fullmatch(spelling)
        if not match or not any(match.groups()) or (match["mlp"] and match["edges"]):
            raise InputError(
                f"Cannot read the lesion {part!r}. Write a head (L0H1), an MLP (L0MLP, or MLP for all), a layer "
                "(L1), pos, or attention edges: future, column1, 8to1,5, or those of one head as L0H1/column1."
            )
        layers = _chosen("The layer", match["layer"], cfg.n_layers)
        heads = _chosen("The head", match["head"], cfg.n_heads)
        if match["mlp"] and cfg.attn_only:
            raise InputError(f"Cannot lesion {part}: this model has no MLPs. Choose a head instead.")
        for layer in layers:
            if match["edges"]:
                self._edges(layer, heads, self._edge_mask(match))
                continue
            if not match["mlp"]:
                self._replace(f"blocks.{layer}.attn.hook_z", heads)
            if match["head"] is None and not cfg.attn_only:
                self._replace(f"blocks.{layer}.hook_mlp_out", slice(None))
        return None

    def _stand_in(self, name: str) -> Callable[[Tensor], Tensor]:
        """What replaces an activation: zeros, its mean at each position, or another problem's."""
        if self.mode == "zero":
            return torch.zeros_like
        pool = hooks.record(self.subject, self.donors[:, :-1], [name])[name]
        pool = torch.cat([pool, pool[:, -1:]], dim=1)  # The last token is never an input here.
        pool = pool.mean(0, keepdim=True) if self.mode == "mean" else pool
        return lambda activation: pool[self.keys % len(pool), : activation.shape[1]]

    def _replace(self, name: str, index: list[int] | slice) -> None:
        stand_in = self._stand_in(name)

        def replace(activation: Tensor, hook: Any) -> Tensor:
            replaced = activation.clone()
            replaced[:, :, index] = stand_in(activation)[:, :, index]
            return replaced

        self.model.add_perma_hook(name, replace)

    def _positions(self) -> None:
        """Position embeddings are the same in every problem, so mean and resample go over positions."""
        if not has_position_embeddings(self.subject):
            raise InputError("Cannot lesion pos: this model has no position embeddings. Choose another part.")
        table = self.model.W_pos.detach()[: self.layout.length - 1]

        def replace(activation: Tensor, hook: Any) -> Tensor:
            if self.mode == "resample":
                return table[mix(self.keys[:, None], torch.arange(activation.shape[1])) % len(table)]
            return (table.mean(0) * (self.mode == "mean")).expand_as(activation)

        self.model.add_perma_hook("hook_pos_embed", replace)

    def _edge_mask(self, match: re.Match[str]) -> Bool[Tensor, "query key"]:
        length = self.model.cfg.n_ctx
        mask = torch.zeros(length, length, dtype=torch.bool)
        if match["edges"] == "future":
            return (~mask).triu(1)
        if match["column"]:
            (column,) = _chosen("The column", match["column"], self.layout.digits)
            mask[:, list(self.layout.operands(column))] = True
            return mask.fill_diagonal_(False)
        queries, keys = (
            [_chosen("A position", place, self.layout.length - 1)[0] for place in match[side].split(",")]
            for side in ("queries", "keys")
        )
        mask[torch.tensor(queries)[:, None], keys] = True
        return mask

    def _edges(self, layer: int, heads: list[int], mask: Bool[Tensor, "query key"]) -> None:
        """Zero blocks the edges. The other modes keep them, but replace the values that they carry."""
        attention, seen = f"blocks.{layer}.attn", dict[str, Tensor]()
        cut = torch.zeros(self.model.cfg.n_heads, *mask.shape, dtype=torch.bool)
        cut[heads] = mask

        def within(square: Tensor) -> Tensor:
            return cut[:, : square.shape[-2], : square.shape[-1]]

        if self.mode == "zero":
            self.model.add_perma_hook(
                f"{attention}.hook_attn_scores", lambda scores, hook: scores.masked_fill(within(scores), -torch.inf)
            )
            return
        stand_in = self._stand_in(f"{attention}.hook_v")

        def reroute(z: Tensor, hook: Any) -> Tensor:
            values, pattern = seen.pop("v"), seen.pop("pattern")
            change = (stand_in(values) - values).repeat_interleave(z.shape[2] // values.shape[2], dim=2)
            return z + einsum(pattern * within(pattern), change, "b head query key, b key head d -> b query head d")

        self.model.add_perma_hook(f"{attention}.hook_v", lambda values, hook: seen.update(v=values))
        self.model.add_perma_hook(f"{attention}.hook_pattern", lambda pattern, hook: seen.update(pattern=pattern))
        self.model.add_perma_hook(f"{attention}.hook_z", reroute)


def _chosen(what: str, number: str | None, count: int) -> list[int]:
    if number is None:
        return list(range(count))
    check_range(what, int(number), 0, count - 1)
    return [int(number)]


def has_position_embeddings(subject: Transformer) -> bool:
    return hasattr(subject.model, "pos_embed") and bool(subject.model.W_pos.any())


def lesion_scan(subject: Transformer, retrained: Sequence[Transformer] = ()) -> Result:
    """Accuracy after each lesion in each mode, beside models retrained without a part."""
    cfg, problems = subject.model.cfg, held_out(subject.digits, _SCAN_PROBLEMS)
    for other in retrained:
        if (other.digits, other.order) != (subject.digits, subject.order):
            raise InputError(f"{other.name} was trained on another task. Give runs with the same digits and order.")
    in_layer = [*(f"H{head}" for head in range(cfg.n_heads)), *([] if cfg.attn_only else ["MLP"])]
    parts = ["pos"] * has_position_embeddings(subject)
    parts += [f"L{layer}{part}" for layer in hooks.layers(subject.model) for part in in_layer]

    def row(part: str, how: str, model: Transformer) -> dict[str, Any]:
        return {"part": part, "how": how, "problems": len(problems), **Share.of(model.solves(problems)).row()}

    intact = row("nothing", "intact", subject)
    lesioned = [row(part, mode, lesion(subject, [part], mode)) for part in parts for mode in MODES]
    others = [row(other.name, "retrained", other) for other in retrained]
    table = pd.DataFrame([intact, *lesioned, *others])
    mildest = table[table["how"].isin(MODES)].groupby("part", sort=False)["high"].max()
    used = mildest.index[mildest < intact["low"]].tolist()
    summary = [
        f"Intact, the model is right on {percent(intact['accuracy'])} of {len(problems):,} problems. "
        + (f"In every mode it does worse without: {', '.join(used)}." if used else "No part hurts it in every mode."),
        *(f"Retrained as {other['part']}, it reaches {percent(other['accuracy'])}." for other in others),
        "A lesion shows what this model uses; only retraining shows what the task needs.",
    ]
    grid = pd.DataFrame(lesioned).pivot_table("accuracy", "part", "how", sort=False)
    caption = "Accuracy with one part replaced by zeros, by its mean, or by its value on another problem."
    charts = {"lesions": Chart(caption, partial(figures.heatmap, grid, "replaced by", None, shares=True))}
    return Result(f"Lesions of {subject.name}", summary, {"lesions": table}, {"lesions": table, "used": used}, charts)


def versus_retraining(baseline: Transformer, part: str, retrained: Transformer) -> str:
    """One sentence: the trained baseline with `part` cut out, beside a model that never had it."""
    problems = held_out(baseline.digits, _SCAN_PROBLEMS)
    cut = max(Share.of(lesion(baseline, part.split("+"), mode).solves(problems)).value for mode in MODES)
    return (
        f"Cutting {part} out of the trained baseline leaves at most {percent(cut)} (zero, mean or resample); "
        f"trained without it from the start, this run gets {Share.of(retrained.solves(problems))} problems. "
        "The first shows what the baseline uses, the second what the task needs."
    )
