"""The memory and arithmetic that a training step needs, and the stack size that follows."""

import math

from interp import machine
from interp.errors import InputError
from interp.model.engines import Engine, can_run
from interp.model.weights import count_parameters
from interp.training.recipes import RunSpec

_FLOAT = 4
# Weights, gradient, two Adam moments, the update's temporaries, and the last good state.
_COPIES_OF_WEIGHTS = 11
# Measured: a CPU step gets cheaper per seed until the stack's activations are about twice a 32 MB cache.
_CACHE_BYTES = 60 << 20
_MAX_STACK = {"cpu": 12, "accelerator": 128}  # Each run holds a lock file open, and macOS allows 256 in all.
_USABLE_SHARE_OF_GPU = 0.4
# Below this, a second thread costs about as much as it saves.
_FLOPS_PER_THREAD = 4e8
# Measured on one x86-64 core. They are rough, and only choose between the CPU and a GPU.
_KERNEL_FLOPS_PER_SECOND, _TORCH_FLOPS_PER_SECOND, _HOST_SECONDS_PER_LAYER = 7e10, 3e10, 2.2e-3


def activation_bytes(spec: RunSpec) -> int:
    """What the backward pass keeps for one seed, roughly."""
    model, length = spec.model, spec.task.layout.length
    hidden = model.d_mlp if model.mlp else 0
    per_position = 7 * model.d_model + 2 * hidden + 2 * model.heads * length + 2 * spec.task.base // model.layers
    return _FLOAT * spec.training.batch_size * length * model.layers * per_position


def memory_bytes(spec: RunSpec) -> int:
    pool = 80 * spec.training.fixed_problems * sum(spec.task.trained_lengths)
    return _FLOAT * _COPIES_OF_WEIGHTS * count_parameters(spec.parameters) + 2 * activation_bytes(spec) + pool


def flops(spec: RunSpec) -> int:
    """The matrix arithmetic of one textbook-style step, forward and backward, at every position."""
    model, length = spec.model, spec.task.layout.length - 1
    hidden = model.d_mlp if model.mlp else 0
    per_position = model.d_model * (4 * model.d_model + 2 * length + 2 * hidden)
    return 6 * spec.training.batch_size * length * model.layers * per_position


def check_fits(spec: RunSpec, device: str) -> None:
    needed, there = memory_bytes(spec), machine.usable_memory(device)
    if needed > there:
        raise InputError(
            f"This model is too big: training its {count_parameters(spec.parameters):,} parameters needs about "
            f"{needed / 1e9:,.0f} GB of memory, and {device} has {there / 1e9:,.0f} GB. "
            "Lower the width, layers, digits or batch size."
        )


def stack_size(spec: RunSpec, engine: Engine, memory: int) -> int:
    """The most seeds worth training in one step."""
    if not engine.stacks_seeds:
        return 1
    if engine.device == "cpu":
        return max(1, min(_MAX_STACK["cpu"], _CACHE_BYTES // activation_bytes(spec)))
    return max(1, min(_MAX_STACK["accelerator"], int(_USABLE_SHARE_OF_GPU * memory) // memory_bytes(spec)))


def threads_for(spec: RunSpec) -> int:
    """For a run that has the machine to itself."""
    return max(1, min(machine.usable_cores(), int(flops(spec) / _FLOPS_PER_THREAD)))


def is_worth_a_gpu(spec: RunSpec, runs: int = 1) -> bool:
    """Whether a GPU can train this many runs of the spec sooner than this machine's cores can.

    On a GPU, a small step takes as long as the host needs to issue its calls, and a stack of seeds shares that time.
    """
    stacks = math.ceil(runs / (1 if spec.model.edits or spec.model.attention_bias else _MAX_STACK["accelerator"]))
    has_kernel = not spec.model.edits and can_run("fused", spec.model, spec.task.layout, "cpu")
    on_one_core = (
        flops(spec) / _KERNEL_FLOPS_PER_SECOND if has_kernel else _issuing(spec) + flops(spec) / _TORCH_FLOPS_PER_SECOND
    )
    return stacks * _issuing(spec) < math.ceil(runs / machine.usable_cores()) * on_one_core


def _issuing(spec: RunSpec) -> float:
    return _HOST_SECONDS_PER_LAYER * spec.model.layers
