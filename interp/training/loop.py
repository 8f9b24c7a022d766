"""The one training loop, for either engine and any number of seeds."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from torch import Tensor

from interp.model import hooked, stacked
from interp.model.weights import Weights, flatten, initial_weights, unflatten
from interp.training.batches import batches
from interp.training.recipes import RunSpec, TrainingSpec

_LOG_POINTS = 50
_MIN_STEPS_PER_LOG = 20
# The loop also yields this often between log steps, so that a killed run loses little.
YIELD_SECONDS = 1.0
_ADAM_EPS = 1e-8

Flat = Float[Tensor, "seed parameter"]
Forward = Callable[[Weights, Int[Tensor, "seed problem position"], int], Tensor]


@dataclass
class State:
    """All that training remembers, with a row for each seed. The loop updates it in place."""

    step: int
    weights: Flat
    momentum: Flat
    variance: Flat
    loss_sum: Float[Tensor, "seed"]  # since the last log step

    @classmethod
    def initial(cls, spec: RunSpec) -> "State":
        weights = initial_weights(spec.parameters, spec.seed, spec.training.embedding_std)
        flat = flatten(spec.parameters, weights)[None]
        return cls(0, flat, torch.zeros_like(flat), torch.zeros_like(flat), torch.zeros(1))

    @classmethod
    def stack(cls, step: int, states: Sequence["State"], device: str) -> "State":
        names = states[0].tensors()
        return cls(step, **{name: torch.cat([s.tensors()[name] for s in states]).to(device) for name in names})

    def tensors(self) -> dict[str, Tensor]:
        return {name: value for name, value in vars(self).items() if name != "step"}

    def row(self, slot: int) -> "State":
        rows = {name: tensor[slot : slot + 1].to("cpu", copy=True) for name, tensor in self.tensors().items()}
        return State(self.step, **rows)

    def finite(self) -> Bool[Tensor, "seed"]:
        return self.loss_sum.isfinite() & (self.weights.isfinite() & self.variance.isfinite()).all(-1)


def log_steps(training: TrainingSpec) -> list[int]:
    return _evenly_spaced(training.steps, min(_LOG_POINTS, -(-training.steps // _MIN_STEPS_PER_LOG)))


def snapshot_steps(training: TrainingSpec) -> list[int]:
    return _evenly_spaced(training.steps, training.snapshots)


def _evenly_spaced(steps: int, points: int) -> list[int]:
    """Up to `points` steps that end on the last."""
    return sorted({-(-steps * point // points) for point in range(1, points + 1)})


def train(spec: RunSpec, seeds: Sequence[int], engine: str, state: State) -> Iterator[State]:
    """Train `spec` on each of `seeds`, from `state` to the last step.

    Nothing here reads a value back from the device: that is left to the caller, at each yield.
    """
    training, listed, device = spec.training, spec.parameters, str(state.weights.device)
    forward = forward_of(spec, engine, device)
    first = spec.task.layout.first_query if training.loss == "answer" else 0
    pauses = {*log_steps(training), *snapshot_steps(training)}
    last_yield = time.monotonic()
    # These share their memory with `state.weights`, so they follow each update.
    weights = {name: view.detach().requires_grad_() for name, view in unflatten(listed, state.weights).items()}

    for tokens in batches(spec.task, training, seeds, state.step, device):
        with torch.enable_grad():
            losses = next_token_loss(forward(weights, tokens[..., :-1], first), tokens[..., first + 1 :])
            gradients = torch.autograd.grad(losses.sum(), list(weights.values()))
        adamw_step(state, torch.cat([gradient.flatten(1) for gradient in gradients], dim=1), training)
        state.loss_sum += losses.detach()
        if state.step in pauses or time.monotonic() - last_yield > YIELD_SECONDS:
            yield state
            last_yield = time.monotonic()


def next_token_loss(
    logits: Float[Tensor, "seed problem query token"], targets: Int[Tensor, "seed problem query"]
) -> Float[Tensor, "seed"]:
    return F.cross_entropy(logits.flatten(1, 2).mT, targets.flatten(1), reduction="none").mean(-1)


def adamw_step(state: State, gradient: Flat, training: TrainingSpec) -> None:
    """torch's gradient clipping and AdamW, but with each seed clipped by its own norm."""
    rate = training.rate(state.step)
    state.step += 1
    norm = torch.linalg.vector_norm(gradient, dim=-1, keepdim=True)
    gradient = gradient * (training.clip / (norm + 1e-6)).clamp_(max=1)
    state.momentum.lerp_(gradient, 1 - training.beta1)
    state.variance.mul_(training.beta2).addcmul_(gradient, gradient, value=1 - training.beta2)
    spread = (state.variance / (1 - training.beta2**state.step)).sqrt_().add_(_ADAM_EPS)
    state.weights.mul_(1 - rate * training.weight_decay)
    state.weights.addcdiv_(state.momentum, spread, value=-rate / (1 - training.beta1**state.step))


def forward_of(spec: RunSpec, engine: str, device: str) -> Forward:
    if engine == "stacked":
        return partial(stacked.logits, spec.model)
    model = hooked.empty_model(spec.model.config(spec.task.layout)).to(device, print_details=False)
    return partial(hooked.logits, model)
