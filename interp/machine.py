"""What this machine offers: cores, memory and devices."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import torch

from interp.errors import InputError, choose, normal_name

_CGROUPS = Path("/sys/fs/cgroup")


def _limits(*names: str) -> Iterator[list[int]]:
    """The numbers in these control files, for this process's cgroup and each one above it."""
    folders = {_CGROUPS}
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own = Path(path.lstrip("/"))
            folders |= {_CGROUPS / controllers / folder for folder in (own, *own.parents)}
    for folder in folders:
        with suppress(OSError, ValueError):  # no such file, or "max"
            numbers = [int(word) for name in names for word in (folder / name).read_text().split()]
            if numbers and numbers[0] > 0:
                yield numbers


def usable_cores() -> int:
    """`joblib.cpu_count` reads only the topmost cgroup, so it misses the quota that a login node gives each user."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [*_limits("cpu.max"), *_limits("cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([cores, *(math.ceil(quota / period) for quota, period in quotas)])


def usable_memory(device: str = "cpu") -> int:
    if device.startswith("cuda"):
        return torch.cuda.get_device_properties(device).total_memory
    limits = [*_limits("memory.max"), *_limits("memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *(limit for (limit,) in limits)])


def device_name(name: str) -> str:
    """Check the spelling of a device, which may be on another machine."""
    numbered = re.fullmatch(r"cuda:\d+", normal_name(name))
    return numbered.group() if numbered else choose("device", name, ["auto", "cpu", "cuda", "mps"])


def find_device(name: str) -> str:
    """`auto` is CUDA when present, else CPU. MPS has given silently wrong results, so it must be asked for."""
    name = device_name(name)
    if name == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if name.startswith("cuda") and int(name.partition(":")[2] or 0) >= torch.cuda.device_count():
        raise InputError(
            f"There is no CUDA device {name!r}: torch {torch.__version__} sees {torch.cuda.device_count()}. "
            "Use --device cpu, or install a CUDA build of torch on a machine with a GPU."
        )
    if name == "mps" and not torch.backends.mps.is_available():
        raise InputError("There is no MPS device on this machine. Use --device cpu.")
    return name


def keep_freed_memory() -> None:
    """Stop glibc from returning each step's activations to the kernel, only to fault them in again.

    Its thresholds follow the largest block freed so far, up to 32 MB. The block is never touched.
    """
    torch.empty(31 << 20, dtype=torch.uint8)


@contextmanager
def cpu_threads(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)
