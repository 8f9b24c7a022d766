"""Run all benchmarks, or those named: python -m benchmarks steps train study exhaustive scaling."""

import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from statistics import mean, median
from typing import Any
from unittest import mock

import psutil
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import stock
from interp import machine
from interp.study.definition import read_study
from interp.training import cost, loop
from interp.training.recipes import RunSpec, build_spec

TEXTBOOK_STEPS = 2940  # the 30 epochs that the textbook's baseline needed
UNSEEN_SEEDS = range(500, 510)  # The recipe was tuned on seeds from 1000 up.
FAST, TEXTBOOK = build_spec({}, []), build_spec({"recipe": "textbook"}, [])
Step = Callable[[], object]


def seconds(step: Step, repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        step()
    return (time.perf_counter() - start) / repeats


def at_best_threads(step: Step, repeats: int) -> float:
    """The peer's time with one thread or with all cores, whichever is quicker."""
    times = []
    for threads in {1, machine.usable_cores()}:
        with machine.cpu_threads(threads):
            step()
            times.append(seconds(step, repeats))
    return min(times)


def whole_process(*arguments: object) -> tuple[float, int, Any]:
    """Wall time, peak memory of the main process, and the JSON that it printed."""
    with tempfile.TemporaryFile() as output:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, arguments)), stdout=output, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.05)
        elapsed = time.perf_counter() - start
        if process.returncode:
            raise SystemExit(f"{arguments} ended with status {process.returncode}")
        output.seek(0)
        return elapsed, peak, json.load(output)


def interp(*arguments: object) -> tuple[float, int, Any]:
    return whole_process(Path(sys.executable).with_name("interp"), *arguments, "--json")


def our_step(spec: RunSpec, seeds: int) -> Step:
    """One step of the real training loop, making its batch included."""
    spec = spec.replace(training=spec.training.replace(steps=100_000))
    state = loop.State.stack(0, [loop.State.initial(spec.replace(seed=seed)) for seed in range(seeds)], "cpu")
    return loop.train(spec, range(seeds), "stacked", state).__next__


def steps(folder: Path) -> Iterator[str]:
    square = torch.randn(512, 512)
    stack = cost.stack_size(FAST, "stacked", "cpu", 0)
    cases = [(f"batch 128, stack of {stack}", FAST, stack, 4.5), ("batch 128, one model", FAST, 1, 2.5)]
    with machine.cpu_threads(1), mock.patch.object(loop, "YIELD_SECONDS", -1):
        for name, spec, seeds, target in [*cases, ("textbook batch and loss, one model", TEXTBOOK, 1, 2)]:
            ours, peer = our_step(spec, seeds), stock.training_step(spec)
            with FlopCounterMode(display=False) as counter:
                ours()
            peer()
            rounds = [(seconds(ours, 16), seconds(peer, 16), seconds(lambda: square @ square, 20)) for _ in range(21)]
            ratios = sorted(theirs * seeds / own for own, theirs, _ in rounds)
            own, theirs, matmul = map(median, zip(*rounds, strict=True))
            rate = 2 * len(square) ** 3 / matmul
            yield (
                f"{name}: {median(ratios):.1f}x (quartiles {ratios[5]:.1f} to {ratios[-6]:.1f}; target {target}x). "
                f"{1e3 * own / seeds:.1f} ms per model-step against {1e3 * theirs:.1f}; "
                f"{counter.get_total_flops() / own / rate:.0%} of the core's {rate / 1e9:.0f} GFLOP/s"
            )


def train(folder: Path) -> Iterator[str]:
    peer, rounds = stock.training_step(TEXTBOOK), []
    for seed in UNSEEN_SEEDS:
        elapsed, _, result = interp("train", "--seed", seed, "--device", "cpu", "--out", folder / f"run-{seed}")
        rounds.append((elapsed, TEXTBOOK_STEPS * at_best_threads(peer, 30), result["free_running"]))
    ratios = [theirs / own for own, theirs, _ in rounds]
    own, theirs, accuracies = zip(*rounds, strict=True)
    yield (
        f"interp train, whole process: {median(ratios):.1f}x (slowest "
        f"{min(ratios):.1f}; target 8x). {median(own):.1f} s "
        f"against {median(theirs):.0f} s; {sum(a >= 0.999 for a in accuracies)} of {len(rounds)} seeds at 99.9%"
    )


def study(folder: Path) -> Iterator[str]:
    plan, _ = read_study("quick")
    peers = [(stock.training_step(cell.spec), cell.spec.training.steps * len(plan.seeds)) for cell in plan.cells]
    before = sum(at_best_threads(peer, 50) * total for peer, total in peers)
    elapsed, _, result = interp("study", "quick", "--device", "cpu", "--out", folder / "quick")
    theirs = mean([before, sum(at_best_threads(peer, 50) * total for peer, total in peers)])
    size = Path(result["report"]).stat().st_size / 1e6
    yield (
        f"interp study quick: {theirs / elapsed:.1f}x (target 4x). {elapsed:.0f} s "
        f"against {theirs:.0f} s; report {size:.1f} MB"
    )


def exhaustive(folder: Path) -> Iterator[str]:
    interp("train", "--device", "cpu", "--out", folder / "run")
    peers = {batch: stock.decoding_step(FAST, batch) for batch in (250, 1000, 4000)}
    rounds = []
    for _ in range(3):
        elapsed, peak, result = interp("evaluate", folder / "run", "--exhaustive", "--device", "cpu")
        each = min(at_best_threads(peer, 8000 // batch) / batch for batch, peer in peers.items())
        rounds.append((elapsed, each * result["problems"], peak))
    own, theirs, peaks = zip(*rounds, strict=True)
    yield (
        f"evaluate --exhaustive, whole process: {median(t / o for o, t, _ in rounds):.1f}x (target 5x). "
        f"{median(own):.1f} s against {median(theirs):.0f} s; peak {max(peaks) / 1e9:.2f} GB (target under 1)"
    )


_TRAIN_SEEDS = """
import sys, time, interp
study = {"seeds": range(int(sys.argv[1])), "training": {"steps": int(sys.argv[2])}, "variant": [{"name": "baseline"}]}
run_study, start = interp.run_study, time.perf_counter()
run_study(study, out=sys.argv[3], jobs=1, device="cpu", shard="1/1")
print(time.perf_counter() - start)
"""


def scaling(folder: Path) -> Iterator[str]:
    number = count()

    def measure(seeds: int, steps: int) -> tuple[float, int]:
        _, peak, elapsed = whole_process(
            sys.executable, "-c", _TRAIN_SEEDS, seeds, steps, folder / f"study-{next(number)}"
        )
        return elapsed, peak

    for name, larger in (("seeds", (120, 100)), ("steps", (12, 1000))):
        before, (elapsed, peak), after = measure(12, 100), measure(*larger), measure(12, 100)
        yield (
            f"ten times the {name}: {elapsed / mean([before[0], after[0]]):.1f}x the time (target at most 11), "
            f"{peak / before[1]:.2f}x the peak memory (target at most 1.5)"
        )


def main() -> None:
    benchmarks = {benchmark.__name__: benchmark for benchmark in (steps, train, study, exhaustive, scaling)}
    machine.keep_freed_memory()  # for the peer too
    print(
        f"{platform.machine()}, {machine.usable_cores()} cores, torch "
        f"{torch.__version__}, load {os.getloadavg()[0]:.1f}"
    )
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or benchmarks:
            for line in benchmarks[name](Path(folder)):
                print(line, flush=True)


main()
