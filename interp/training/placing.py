"""Where `auto` trains: on the CPU's cores, or on a GPU if that would be sooner."""

import math
import warnings
from collections.abc import Sequence

import torch

from interp import machine
from interp.errors import normal_name
from interp.training import cost
from interp.training.recipes import RunSpec


class DeviceNote(UserWarning):
    """On a machine with a GPU, it says which device `auto` chose, and why."""


def choose_device(name: str, engine: str, specs: Sequence[RunSpec], seeds: int = 1, cores: int | None = None) -> str:
    """For training each of these specs on so many seeds."""
    if machine.device_name(name) != "auto":
        return machine.find_device(name)
    if not torch.cuda.device_count():
        return "cpu"
    device, why = _sooner(engine, specs, seeds, cores or machine.usable_cores())
    warnings.warn(f"Training on the {'CPU' if device == 'cpu' else 'GPU'}, since {why}.", DeviceNote, stacklevel=2)
    return device


def _sooner(engine: str, specs: Sequence[RunSpec], seeds: int, cores: int) -> tuple[str, str]:
    if normal_name(engine) == "fused":
        return "cpu", "the fused engine runs there"
    if fault := machine.gpu_fault():
        return "cpu", f"the GPU cannot be used: {fault}"
    if max(map(cost.memory_bytes, specs)) > machine.usable_memory("cuda"):
        return "cpu", "the GPU has too little free memory"
    each, runs = [cost.seconds_on_a_core(spec) for spec in specs], seeds * len(specs)
    # A study gives each run one thread.
    on_the_cpu = each[0] / cost.threads_for(specs[0]) if runs == 1 else max(*each, seeds * sum(each) / cores)
    on_the_gpu = sum(cost.seconds_on_a_gpu(spec, seeds) for spec in specs) / min(len(specs), torch.cuda.device_count())
    cpu, gpu = (f"{math.ceil(seconds):,} s" for seconds in (on_the_cpu, on_the_gpu))
    if on_the_cpu <= on_the_gpu:
        return "cpu", f"that should take roughly {cpu}, and the GPU {gpu}. --device cuda overrules this"
    return "cuda", f"that should take roughly {gpu}, and the CPU {cpu}. --device cpu overrules this"
