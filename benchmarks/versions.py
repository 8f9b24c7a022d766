"""This version beside another, whose checkout INTERP_PEER names."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

HERE = Path(__file__).parent.parent

_PROBE = """
import resource, sys, time, interp
if sys.argv[2:]:
    interp.train(digits=10, layers=4, d_model=128, steps=300, device="cpu", out=sys.argv[1])
else:
    run, start = interp.load_run(sys.argv[1]), time.process_time()
    interp.probe(run)
    print(time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
_CENSUS = """
import sys, time, interp
if sys.argv[2:]:
    interp.train(device="cpu", out=sys.argv[1])
else:
    interp.evaluate(run := interp.load_run(sys.argv[1]))
    start = time.process_time()
    interp.evaluate(run, exhaustive=True)
    print(time.process_time() - start)
"""
_KERNEL = "from interp.model.engines.fused import build; build.library()"
_STUDY = """
import resource, sys, interp
interp.run_study("quick", out=sys.argv[1], device="cpu")
print(max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)))
"""


def python(script: str, *arguments: object, checkout: Path = HERE) -> str:
    """What it prints, run on one thread."""
    environment = os.environ | {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-P", "-c", script, *map(str, arguments)]
    return subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout


def _checkouts() -> dict[str, Path]:
    """The peer comes first, since both can open a run of the older one."""
    peer = os.environ.get("INTERP_PEER")
    return ({"the peer": Path(peer)} if peer else {}) | {"this version": HERE}


def probe(folder: Path) -> Iterator[str]:
    python(_PROBE, folder / "wide", "train", checkout=next(iter(_checkouts().values())))
    for name, checkout in _checkouts().items():
        taken, peak = map(float, python(_PROBE, folder / "wide", checkout=checkout).split())
        yield f"probe on 10 digits, 4 layers and d_model 128, {name}: {taken:.0f} s of CPU, peak {peak / 1e6:.2f} GB"


def census(folder: Path) -> Iterator[str]:
    checkouts = _checkouts()
    python(_CENSUS, folder / "census", "train", checkout=next(iter(checkouts.values())))
    turns = [
        [float(python(_CENSUS, folder / "census", checkout=each)) for each in checkouts.values()] for _ in range(3)
    ]
    for name, taken in zip(checkouts, zip(*turns, strict=True), strict=True):
        yield f"a census of a million sums, {name}: {median(taken):.1f} s of CPU ({min(taken):.1f} to {max(taken):.1f})"


def studies(folder: Path) -> Iterator[str]:
    for number, (name, checkout) in enumerate(_checkouts().items()):
        python(_KERNEL, checkout=checkout)  # It is built only once on a machine, so that is no part of a study's time.
        start = time.monotonic()
        peak = float(python(_STUDY, folder / f"quick-{number}", checkout=checkout))
        yield f"the default study, {name}: {time.monotonic() - start:.0f} s, largest process {peak / 1e6:.2f} GB"
