"""Holding a new build of the kernel to the reference engine, before anything is trusted to it.

`build` runs this in a process of its own. A bad library may crash, and merely loading one that was
linked with -ffast-math changes the arithmetic of the whole process.
"""

import ctypes
import json
import math
import sys
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from interp.model.engines.base import Engine, HookedEngine, Tokens
from interp.model.engines.fused.build import CANNOT_LOAD
from interp.model.engines.fused.engine import FusedEngine
from interp.model.engines.fused.structures import Action, KernelTap, Place, place
from interp.model.engines.optimiser import AdamW, Flat, State
from interp.model.spec import ModelSpec
from interp.model.weights import flatten, initial_weights, unflatten
from interp.task import sampling
from interp.task.spec import ArithmeticSpec

# Together these take every branch of the kernel. Odd sizes leave vectors and tiles partly filled.
_SPECS = (
    ModelSpec(),
    ModelSpec(heads=3, d_model=21, d_mlp=19, activation="gelu", positions="alibi", attention_bias=True, tied=False),
    ModelSpec(heads=2, d_model=12, d_mlp=7, activation="silu", positions="rotary", causal=False, hint="sum"),
    ModelSpec(layers=1, heads=2, d_model=14, positions="columns", column_fade=50, layernorm=False, mlp=False),
)
_LAYOUT = ArithmeticSpec().layout
_PROBLEMS = 19  # one of the widest vectors, and a part of another
_SHARED = 2  # tokens, with which all of them begin. The kernel runs those once in each lane.
_TOLERANCE = 1e-4  # Rounding alone gives differences of about 1e-6.
# With no momentum and no clipping, a step leaves its gradient in the momentum.
_KEEPS_THE_GRADIENT = AdamW(rate=0, beta1=0, beta2=0.9, weight_decay=0, clip=1e9)
_USES_EVERY_SETTING = AdamW(rate=0.1, beta1=0.8, beta2=0.9, weight_decay=0.1, clip=0.5)
# From no variance, AdamW would turn the rounding error of a gradient near zero into a whole step.
_EARLIER_VARIANCE = 1e-3


def fault_of(path: Path) -> str | None:
    """What is wrong with this library, or None if nothing is."""
    before = _sensitive_sums()
    try:
        library = ctypes.CDLL(str(path))
    except OSError:
        sys.exit(CANNOT_LOAD)
    if _sensitive_sums() != before:
        return "loading it changes the floating-point arithmetic of the whole process"

    tokens = _LAYOUT.encode(sampling.uniform(_LAYOUT.task, _PROBLEMS))[None]
    tokens[0, 1:, :_SHARED] = tokens[0, 0, :_SHARED]
    for spec in _SPECS:
        candidate, reference = FusedEngine(spec, _LAYOUT, "cpu"), HookedEngine(spec, _LAYOUT, "cpu")
        candidate.kernel = library
        weights = _generic_weights(reference)
        expected = _results(reference, weights, tokens)
        expected["edited pass"] = expected["logits"].flip(1)
        found = _results(candidate, weights, tokens) | {"edited pass": _made_the_donors(candidate, weights, tokens)}
        expected["choices"] = found["logits"][0].argmax(-1)
        found["choices"] = candidate.choices(weights[0], tokens[0, :, :-1], first=0)
        for name, computed in found.items():
            difference = (computed - expected[name]).abs().max().item()
            if math.isnan(difference) or difference > _TOLERANCE:
                return f"it differs from the reference by {difference:.2g} in its {name}"
        weights[0, 0] = math.nan
        if _after_a_step(candidate, weights, tokens, _KEEPS_THE_GRADIENT).loss_sum.isfinite():
            return "it hides a loss that is not finite"
    return None


def _sensitive_sums() -> list[str]:
    """These change if tiny numbers are taken as zero, or if the rounding or the precision is changed."""
    return [repr(number) for number in (sys.float_info.min / 2, math.sqrt(2), math.sqrt(3), np.longdouble(1) / 3)]


def _generic_weights(engine: Engine) -> Flat:
    """A zero bias or a gain of one could hide a fault, so noise is added to every weight."""
    weights = flatten(engine.parameters, initial_weights(engine.parameters, seed=0, embedding_std=0.5))
    return (weights + 0.05 * torch.randn(weights.shape, generator=sampling.generator(0)))[None]


def _results(engine: Engine, weights: Flat, tokens: Tokens) -> dict[str, Float[Tensor, "..."]]:
    by_name = unflatten(engine.parameters, weights)
    logits = engine.logits(by_name, tokens[..., :-1], first=0)
    measured = _after_a_step(engine, weights, tokens, _KEEPS_THE_GRADIENT)
    trained = _after_a_step(engine, weights, tokens, _USES_EVERY_SETTING)
    return {
        "logits": logits,
        "logits after shared tokens": engine.logits(by_name, tokens[..., :-1], first=_LAYOUT.first_query),
        "loss": measured.loss_sum,
        "gradients": measured.momentum,
        "optimiser step": torch.cat([trained.weights, trained.momentum, trained.variance.sqrt()]),
    }


def _made_the_donors(engine: FusedEngine, weights: Flat, tokens: Tokens) -> Float[Tensor, "problem position token"]:
    """The logits, after edits of every kind that together turn each problem's stream into a donor's.

    The donors are the same problems in reverse order.
    """
    spec, shown = engine.spec, tokens[0, :, :-1]
    positions = range(shown.shape[1])

    def run(taps: list[KernelTap], read_at: int, width: int) -> Float[Tensor, "problem position feature"]:
        read = KernelTap(read_at, Action.READ, torch.empty(*shown.shape, width), positions)
        engine.run(weights[0], shown, engine.labels(shown), [*taps, read])
        return read.data

    stream, heads = (run([], place(0, within), spec.d_model) for within in (Place.STREAM_IN, Place.HEADS))
    # Each head attends to its own position alone, where it finds half of what it gave for the donor.
    to_itself = torch.eye(len(positions))[:, None].repeat(len(shown), 1, spec.heads, 1)
    every_link, ones, halves = [1.0] * to_itself[0].numel(), [1.0] * len(positions), [0.5] * len(positions)
    edits = [
        KernelTap(place(0, Place.HEADS), Action.EXCHANGE_LINKS, heads.flip(0) / 2, (), every_link, pattern=to_itself),
        KernelTap(place(0, Place.HEADS), Action.BLEND, 1.5 * heads.flip(0), positions, halves),
        KernelTap(place(0, Place.STREAM_MID), Action.ADD, stream.flip(0) - stream, positions, ones),
    ]
    return run(edits, place(spec.layers), _LAYOUT.own_vocabulary)


def _after_a_step(engine: Engine, weights: Flat, tokens: Tokens, optimiser: AdamW) -> State:
    state = State.start(weights.clone())
    state.variance += _EARLIER_VARIANCE
    engine.training_step(state, _LAYOUT.first_query)(tokens, engine.labels(tokens), optimiser)
    return state


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(json.dumps(fault_of(Path(sys.argv[1]))))
