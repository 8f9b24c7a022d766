"""Reading the residual stream through the unembedding: the logit lens, and direct logit attribution."""

from functools import partial

import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor

from interp.analysis import figures, hooks
from interp.analysis.observation import held_out
from interp.analysis.probes import read_sites
from interp.analysis.result import Chart, Result
from interp.analysis.stats import Share, mean_interval, percent
from interp.model.transformer import Transformer

PROBLEMS = 500


@torch.no_grad()
def logit_lens(subject: Transformer, count: int = PROBLEMS) -> Result:
    model, layout, problems = subject.model, subject.layout, held_out(subject.digits, count)
    right, rows = layout.tokens_of(problems.answer), []
    for site, stream in read_sites(subject, layout.inputs(problems), layout.queries).items():
        hits = model.unembed(model.ln_final(stream) if model.cfg.normalization_type else stream).argmax(-1) == right
        rows += [
            {"site": site, "column": column, "problems": len(problems), **Share.of(own).row()}
            for column, own in enumerate(hits.T)
        ]
    table = pd.DataFrame(rows)
    grid = table.pivot_table("accuracy", "site", "column", sort=False)
    means = ", ".join(f"{site} {percent(accuracy)}" for site, accuracy in grid.mean(axis=1).items())
    summary = [f"Digits right on {len(problems):,} problems, teacher-forced, if the model stopped early: {means}."]
    caption = "How often each digit would be right if the residual stream were unembedded at this point."
    charts = {"lens": Chart(caption, partial(figures.heatmap, grid, "column", None, shares=True))}
    return Result(f"Logit lens of {subject.name}", summary, {"lens": table}, {"lens": table}, charts)


@torch.no_grad()
def contributions(subject: Transformer, tokens: hooks.Tokens) -> dict[str, Float[Tensor, "problem column token"]]:
    """The logits at each answer column, split among everything that writes to the residual stream.

    With its scale fixed at the value it really had, the final LayerNorm is linear. It is applied here
    in full: TransformerLens's `logit_attrs` assumes that its weights were folded away.
    """
    model, queries = subject.model, subject.layout.queries
    norm = getattr(model, "ln_final", None)
    outputs = [f"blocks.{layer}.hook_attn_out" for layer in hooks.layers(model)]
    names = ["hook_embed", "blocks.0.hook_resid_pre", *outputs, *(["ln_final.hook_scale"] if norm else [])]
    cache = hooks.record(subject, tokens, names, lambda activation: activation[:, queries])
    components = hooks.component_outputs(subject, tokens, queries)
    heads = sum(output for name, output in components.items() if "H" in name)
    written = {"embed": cache["hook_embed"], "pos": cache["blocks.0.hook_resid_pre"] - cache["hook_embed"]}
    written |= components | {"biases": torch.stack([cache[name] for name in outputs]).sum(0) - heads}

    def logits(stream: Tensor) -> Tensor:
        if norm:
            centred = type(norm).__name__.startswith("LayerNorm")
            stream = (stream - centred * stream.mean(-1, keepdim=True)) / cache["ln_final.hook_scale"]
        return stream * getattr(norm, "w", 1) @ model.W_U

    parts = {name: logits(stream) for name, stream in written.items()}
    parts["biases"] = parts["biases"] + model.b_U + (norm.b @ model.W_U if norm and hasattr(norm, "b") else 0)
    return parts


def attribution(subject: Transformer, count: int = PROBLEMS) -> Result:
    layout, problems = subject.layout, held_out(subject.digits, count)
    tokens, right = layout.inputs(problems), layout.tokens_of(problems.answer)
    parts = contributions(subject, tokens)
    error = (sum(parts.values()) - hooks.run_with(subject, tokens)[:, layout.queries]).abs().max().item()
    rows = []
    for name, logits in parts.items():
        lead = logits.gather(-1, right[..., None])[..., 0] - logits[..., list(layout.digit_tokens)].mean(-1)
        rows += [{"component": name, "column": c, **mean_interval(own, "logit")} for c, own in enumerate(lead.T)]
    table = pd.DataFrame(rows)
    grid = table.pivot_table("logit", "component", "column", sort=False)
    means, limit = grid.mean(axis=1), max(float(grid.abs().max(axis=None)), 1e-6)
    summary = [
        f"Over {len(problems):,} problems the right digit's logit leads the average digit's by {means.sum():.2f}, "
        f"and {means.idxmax()} gives most: {means.max():.2f}. The parts sum to the logits to within {error:.1e}."
    ]
    caption = "What each part adds directly to the right digit's logit, relative to the average digit's."
    charts = {"attribution": Chart(caption, partial(figures.heatmap, grid, "column", None, (-limit, limit)))}
    data = {"problems": len(problems), "largest_error": error, "attribution": table}
    return Result(f"Direct logit attribution of {subject.name}", summary, {"attribution": table}, data, charts)
