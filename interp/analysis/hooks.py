"""Reading and editing activations. A user's own hooks stay in place, and ours never outlive a call."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor

from interp.model.hooked import HookedTransformer
from interp.model.transformer import Transformer

# An edit takes an activation and the rows of the whole input that it belongs to.
Edit = Callable[[Tensor, slice], Tensor | None]
Tokens = Int[Tensor, "problem position"]


@torch.no_grad()
def run_with(
    subject: Transformer, tokens: Tokens, edits: Sequence[tuple[str, Edit]] = ()
) -> Float[Tensor, "problem position token"]:
    def on(edit: Edit, rows: slice) -> Callable[..., Any]:
        return lambda activation, hook: edit(activation, rows)

    logits = []
    for rows in subject.batches(len(tokens)):
        with subject.model.hooks(fwd_hooks=[(name, on(edit, rows)) for name, edit in edits]):
            logits.append(subject.model(tokens[rows]))
    return torch.cat(logits)


def record(
    subject: Transformer, tokens: Tokens, names: Sequence[str], keep: Callable[[Tensor], Tensor] = torch.clone
) -> dict[str, Tensor]:
    """The activations at these hook points. `keep` cuts each batch down to what is needed."""
    batches: dict[str, list[Tensor]] = {name: [] for name in names}

    def into(found: list[Tensor]) -> Edit:
        return lambda activation, rows: found.append(keep(activation))

    run_with(subject, tokens, [(name, into(found)) for name, found in batches.items()])
    return {name: torch.cat(found) for name, found in batches.items()}


def paste(donor: Tensor, *where: int | slice) -> Edit:
    """Overwrite `activation[:, *where]` with the donor's; with no `where`, all of it."""

    def edit(activation: Tensor, rows: slice) -> Tensor:
        patched = activation.clone()
        patched[:, *where] = donor[rows, *where]
        return patched

    return edit


def layers(model: HookedTransformer) -> range:
    return range(model.cfg.n_layers)


def residual_points(model: HookedTransformer) -> dict[str, str]:
    """The residual stream at the input and after each sub-layer: a short label, and its hook point."""
    points = {"embed": "blocks.0.hook_resid_pre"}
    for layer in layers(model):
        if not model.cfg.attn_only and not model.cfg.parallel_attn_mlp:
            points[f"L{layer} mid"] = f"blocks.{layer}.hook_resid_mid"
        points[f"L{layer} post"] = f"blocks.{layer}.hook_resid_post"
    return points


@torch.no_grad()
def component_outputs(
    subject: Transformer, tokens: Tokens, positions: Sequence[int]
) -> dict[str, Float[Tensor, "problem position d_model"]]:
    """What each head and MLP adds to the residual stream at these positions."""
    model = subject.model
    ends = ["attn.hook_z", *([] if model.cfg.attn_only else ["hook_mlp_out"])]
    names = [f"blocks.{layer}.{end}" for layer in layers(model) for end in ends]
    cache = record(subject, tokens, names, lambda activation: activation[:, positions])
    outputs: dict[str, Tensor] = {}
    for layer in layers(model):
        z, w_o = cache[f"blocks.{layer}.attn.hook_z"], model.blocks[layer].attn.W_O
        outputs |= {f"L{layer}H{head}": z[:, :, head] @ w_o[head] for head in range(len(w_o))}
        if not model.cfg.attn_only:
            outputs[f"L{layer}MLP"] = cache[f"blocks.{layer}.hook_mlp_out"]
    return outputs
