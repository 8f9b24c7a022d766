import json
import multiprocessing
import os
import pickle
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import DATA, INTERP, RUNNABLE, jittered

from interp import machine
from interp.model.engines.fused import build, check
from interp.model.engines.fused.engine import _in_threads
from interp.model.engines.fused.structures import Action, KernelTap, place
from interp.model.engines.optimiser import State
from interp.model.weights import unflatten
from interp.progress import quietly
from interp.runs.fitting import Job
from interp.study.execution import Executor
from interp.study.folder import StudyFolder
from interp.study.slurm import SlurmOptions
from interp.task import sampling
from interp.task.arithmetic.rules import DECIMAL
from interp.task.arithmetic.task import ArithmeticTask
from interp.training.recipes import build_spec

pytestmark = pytest.mark.skipif("fused" not in RUNNABLE, reason="needs a C compiler")

# Narrower vectors than this machine's: those of SSE, which are as wide as NEON's, and of AVX2.
NARROWER = ["-march=x86-64"] if platform.machine() == "x86_64" else []
NARROWER += ["-march=x86-64-v3"] if torch.backends.cpu.get_cpu_capability() == "AVX512" else []
# Optimising and checking a new build take seconds, so the test of the cache only counts the checks that are asked for.
LOAD = """
import sys
from interp.model.engines.fused import build
checks = []
build._FLAGS += ("-O0",)
build._check = lambda path: checks.append(path)
print(build.library(), len(checks), "transformer_lens" in sys.modules)
"""
MINGW = shutil.which("x86_64-w64-mingw32-gcc")


def gradient_of(settings, threads=1):
    spec = build_spec(settings, [])
    tokens = spec.task.layout.encode(sampling.uniform(ArithmeticTask(DECIMAL, 3), 203))
    with machine.cpu_threads(threads):
        engine, weights = spec.engine("fused", "cpu"), jittered(spec.parameters, 1)
        state = check._after_a_step(engine, weights, tokens[None], check._KEEPS_THE_GRADIENT)
    return state.loss_sum, state.momentum


@pytest.mark.parametrize("target", ["", *NARROWER[:1]])
def test_the_sanitizers_find_nothing_on_odd_sizes_and_batches(tmp_path, target):
    sources = [Path(__file__).with_name("sanitized.c"), build.SOURCES / "kernel.c"]
    flags = [
        "-O1",
        "-g",
        "-fsanitize=address,undefined",
        "-fno-sanitize-recover=all",
        *(target.split() or build._target(["cc"])),
    ]
    subprocess.run(["cc", *flags, "-I", build.SOURCES, *sources, "-lm", "-o", tmp_path / "check"], check=True)
    nans_in_new_memory = {"ASAN_OPTIONS": "malloc_fill_byte=255:max_malloc_fill_size=100000000"}
    assert subprocess.check_output([tmp_path / "check"], env=os.environ | nans_in_new_memory) == b"300\n"


@pytest.mark.parametrize("target", NARROWER)
@pytest.mark.parametrize("settings", [{}, {"heads": 3, "d_model": 21, "d_mlp": 19, "activation": "gelu"}], ids=str)
def test_every_vector_width_gives_the_same_gradient(monkeypatch, target, settings):
    native, library = gradient_of(settings), build.library()
    monkeypatch.setenv("INTERP_CFLAGS", target)
    assert build.library() is not library
    torch.testing.assert_close(gradient_of(settings), native, atol=1e-5, rtol=0)


@pytest.mark.parametrize("target", ["", *NARROWER])
def test_tokens_that_problems_share_give_the_same_logits_when_run_once(monkeypatch, target):
    monkeypatch.setenv("INTERP_CFLAGS", target)
    problems = next(ArithmeticTask(DECIMAL, 3).every_problem())[:1215]
    for settings in ({}, {"heads": 2, "positions": "rotary"}, {"layernorm": False}, {"causal": False}):
        spec = build_spec(settings, [])
        engine, layout = spec.engine("fused", "cpu"), spec.task.layout
        weights = unflatten(engine.parameters, jittered(spec.parameters, 1))
        tokens = layout.encode(problems)[None, :, :-1]
        assert (tokens[0, 1:, :5] == tokens[0, :-1, :5]).all(-1).float().mean() > 0.9
        nothing_shared = engine.logits(weights, tokens, 0)[:, :, layout.first_query :]
        torch.testing.assert_close(engine.logits(weights, tokens, layout.first_query), nothing_shared)


@pytest.mark.parametrize("target", ["", *NARROWER])
@pytest.mark.parametrize("count", [1, 17, 333])
def test_the_kernel_chooses_the_tokens_that_torch_would_from_its_logits(monkeypatch, target, count):
    monkeypatch.setenv("INTERP_CFLAGS", target)
    problems = next(ArithmeticTask(DECIMAL, 3).every_problem())[:count]
    for settings in ({"tied": False}, {"tied": False, "causal": False}, {"tied": False, "hint": "carry"}):
        spec = build_spec(settings, [])
        engine, layout, flat = spec.engine("fused", "cpu"), spec.task.layout, jittered(spec.parameters, 1)
        tokens, weights = layout.encode(problems)[:, :-1], unflatten(engine.parameters, flat)
        for spoil in (lambda unembedding: None, lambda u: u[..., 4].fill_(torch.nan), torch.Tensor.zero_):
            spoil(weights["unembed.W_U"])
            expected = engine.logits(weights, tokens[None], layout.first_query)[0].argmax(-1)
            assert torch.equal(engine.choices(flat[0], tokens, layout.first_query), expected)


def test_threads_share_a_batch_and_repeat_exactly():
    alone, shared, again = gradient_of({}), gradient_of({}, threads=3), gradient_of({}, threads=3)
    torch.testing.assert_close(shared, alone, atol=1e-5, rtol=0)
    assert torch.equal(shared[1], again[1])
    assert not torch.equal(shared[1], alone[1])


def test_bad_shapes_and_token_ids_are_refused():
    spec = build_spec({}, [])
    engine, flat, zeros = (
        spec.engine("fused", "cpu"),
        jittered(spec.parameters, 1),
        torch.zeros(1, 2, 12, dtype=torch.long),
    )
    weights = unflatten(spec.parameters, flat)
    for tokens in (zeros + 14, zeros - 1):
        with pytest.raises(IndexError, match="from 0 to 13"):
            engine.logits(weights, tokens, 0)
    for tokens, first in ((zeros, 12), (zeros.repeat(1, 1, 2), 0), (zeros.float(), 0)):
        with pytest.raises(ValueError, match="Cannot predict|whole numbers"):
            engine.logits(weights, tokens, first)
    for wrong in (flat[:, 1:], flat.double()):
        with pytest.raises(ValueError, match="17,760 parameters|float32"):
            engine.training_step(State.start(wrong), 0)


@pytest.mark.parametrize(
    "tap",
    [
        KernelTap(0, Action.READ, torch.empty(3, 1, 32), [0]),
        KernelTap(0, Action.READ, torch.empty(2, 1, 32), [0, 1]),
        KernelTap(0, Action.READ, torch.empty(2, 1, 32), [12]),
        KernelTap(0, Action.READ, torch.empty(2, 1, 32), [0], first_feature=1),
        KernelTap(0, Action.READ, torch.empty(2, 1, 32).double(), [0]),
        KernelTap(-1, Action.BLEND, torch.empty(2, 12, 32), [0], [1]),
        KernelTap(0, Action.BLEND, torch.empty(2, 3, 32), [3], [1]),
        KernelTap(0, Action.BLEND, torch.empty(2, 12, 32), [3], []),
        KernelTap(1, Action.EXCHANGE_LINKS, torch.empty(2, 12, 32), (), [1] * 144, pattern=torch.empty(2, 12, 1, 11)),
    ],
)
def test_a_tap_that_does_not_fit_never_reaches_the_kernel(tap):
    spec, logits = build_spec({}, []), KernelTap(place(2), Action.READ, torch.empty(2, 1, 14), [11])
    with pytest.raises(ValueError, match="does not fit|no place"):
        spec.engine("fused", "cpu").run(jittered(spec.parameters, 1)[0], torch.zeros(2, 12).long(), None, [tap, logits])


def test_the_process_keeps_its_tiny_numbers():
    gradient_of({})
    assert (torch.tensor(1e-38) / 100).item() > 0


@pytest.mark.skipif(sys.platform != "linux", reason="sets the cache with XDG_CACHE_HOME")
def test_the_cache_serves_builds_at_once_and_survives_damage_and_being_unwritable(tmp_path):
    def load(cache, at_once=1):
        environment = os.environ | {"XDG_CACHE_HOME": str(cache)}
        started = [subprocess.Popen([sys.executable, "-c", LOAD], env=environment, stdout=-1) for _ in range(at_once)]
        printed = [process.communicate()[0].split() for process in started]
        assert all((words[0], words[-1]) == (b"<CDLL", b"False") for words in printed)
        return sum(int(words[-2]) for words in printed)

    assert load(tmp_path, at_once=3) >= 1
    outcome, library = sorted((tmp_path / "interp").iterdir(), key=lambda path: path.suffix)
    whole, built_at = library.read_bytes(), library.stat().st_mtime_ns
    assert load(tmp_path) == 0
    assert library.stat().st_mtime_ns == built_at
    library.write_bytes(whole[:5000])
    outcome.write_bytes(b"")
    assert load(tmp_path) == 1
    assert library.read_bytes() == whole
    assert load(library) == 1  # a file, so no folder can be made there, even by root


def test_a_fast_math_build_is_never_loaded_and_the_answers_stay_right():
    script = f"""
import sys, interp
scores = [
    interp.evaluate(interp.load_run({str(DATA / "textbook-one-layer")!r}, engine=engine), problems=500).table
    for engine in ("auto", "auto", "stacked")
]
assert scores[0].equals(scores[2])
assert sys.float_info.min / 2 > 0
"""
    environment = os.environ | {"INTERP_CFLAGS": "-ffast-math"}
    ended = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert ended.stderr.count("failed its check") == 1
    assert "-ffast-math" in ended.stderr


@pytest.mark.parametrize(
    ("right", "wrong", "fault"),
    [
        ("shifted - rounder", "x * 1.44269504f", "logits"),  # as -ffast-math simplifies it
        ("own[p - back]) shared = p;", "own[p - back]) shared = p + 1;", "after shared tokens"),
        ("all(token), chosen", "all(token - 1), chosen", "choices"),
        ("gate + x * density", "gate", "gradients"),
        ("1 - tap->shares[i]", "0", "edited pass"),
        ("shrink = 1;", "shrink = 1; else shrink *= 2;", "optimiser step"),
        ("*loss += weight * cross_entropy(", "*loss += weight * finite_cross_entropy(", "not finite"),
    ],
)
def test_the_check_finds_a_fault_in_any_part_of_the_kernel(tmp_path, right, wrong, fault):
    for source in build.SOURCES.glob("*.[ch]"):
        (tmp_path / source.name).write_text(source.read_text().replace(right, wrong))
    hide_nan = "-Dfinite_cross_entropy(...)=fminf(cross_entropy(__VA_ARGS__), 1e30f)"
    subprocess.run(["cc", hide_nan, "-fPIC", "-shared", "kernel.c", "-lm", "-o", "k.so"], cwd=tmp_path, check=True)
    assert fault in check.fault_of(tmp_path / "k.so")


def test_a_build_that_crashes_ends_only_its_check(tmp_path):
    (tmp_path / "k.c").write_text("__attribute__((constructor)) void crash(void) { __builtin_abort(); }")
    subprocess.run(["cc", "-fPIC", "-shared", "k.c", "-o", "k.so"], cwd=tmp_path, check=True)
    assert "crashed with SIGABRT" in build._load_if_sound(tmp_path / "k.so").reason


@pytest.mark.skipif(not MINGW, reason="needs MinGW")
def test_the_kernel_builds_for_windows(tmp_path):
    compiler, built = (MINGW, "-march=x86-64-v3"), tmp_path / "kernel.dll"
    flags = [*build._system_flags(build._macros(compiler)), "-Wl,--exclude-all-symbols"]  # as other linkers do
    subprocess.run([*compiler, "-shared", build.SOURCES / "kernel.c", "-o", built, *flags], check=True)
    listing = subprocess.check_output([MINGW.replace("-gcc", "-objdump"), "-p", built], text=True)
    assert [name for name in ("run", "gradient", "update") if f"] {name}\n" not in listing] == []


@pytest.mark.parametrize(
    ("macros", "flags"),
    [
        ("__AVX__", ["-fPIC", "-lm"]),
        ("_WIN32 __AVX__ __clang__", []),
        ("_WIN32 __AVX__", ["-Wa,-muse-unaligned-vector-move"]),
    ],
)
def test_each_compiler_gets_the_flags_of_the_system_that_it_builds_for(monkeypatch, macros, flags):
    def compile_(command):
        raise StopIteration(command)

    monkeypatch.setattr(build, "_run", compile_)
    with pytest.raises(StopIteration) as stop:
        build._load_or_build(["cc", *build._FLAGS], "".join(f"#define {name} 1\n" for name in macros.split()).encode())
    assert [flag for flag in stop.value.value if flag in ("-fPIC", "-lm") or flag.startswith("-Wa")] == flags


def test_a_compilers_path_keeps_its_backslashes_on_windows(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert build._words(r"C:\Users\O'Neil\gcc.exe -m64") == [r"C:\Users\O'Neil\gcc.exe", "-m64"]
    assert build._words(r'"C:\Program Files\clang.exe" -m64') == [r"C:\Program Files\clang.exe", "-m64"]


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_use_threads_too():
    gradient_of({}, threads=3)
    child = multiprocessing.get_context("fork").Process(target=_in_threads, args=(lambda *_: 0, [slice(1)] * 2))
    child.start()
    child.join(10)
    child.kill()
    assert child.exitcode == 0


def test_a_compute_node_without_a_compiler_says_so_there_and_where_the_study_was_started(tmp_path, monkeypatch):
    def on_a_node(plan, *_):
        script = "import pickle, sys; pickle.load(sys.stdin.buffer)()"
        (stack,) = plan()
        node = {"env": os.environ | {"CC": "none"}, "input": pickle.dumps(stack), "capture_output": True}
        assert b"needs a C compiler" in subprocess.run([sys.executable, "-c", script], **node, check=True).stderr
        return {}

    monkeypatch.setattr("interp.study.slurm.train", on_a_node)
    jobs = [Job(build_spec({"digits": 1, "steps": 2}, []), tmp_path / "run", "baseline", ())]
    executor = Executor("auto", ("cpu",), 1, 1 << 30, SlurmOptions())
    with pytest.warns(UserWarning, match="could not use the fused engine for 1 of the runs"):
        executor.train(jobs, StudyFolder(tmp_path), None, quietly, None)


@pytest.mark.parametrize(
    ("compiler", "reason"), [("no-such-compiler", "was not found"), ("false", "false failed"), ('"cc', "quotation")]
)
def test_without_a_working_compiler_fused_is_refused_with_the_reason(cli, monkeypatch, compiler, reason):
    monkeypatch.setenv("CC", compiler)
    ended = cli("train", "--engine", "fused", "--device", "cpu")
    assert (ended.status, ended.err.count("\n")) == (2, 1)
    assert reason in ended.err


def test_without_a_compiler_a_study_runs_stacked_and_says_so_once(tmp_path):
    (tmp_path / "s.toml").write_text('seeds = [0, 1]\ntask.digits = 1\ntraining.steps = 3\n[[variant]]\nname = "b"')
    command = [INTERP, "study", "s.toml", "--jobs", "2", "--device", "cpu"]
    ended = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"CC": "none"}, capture_output=True, text=True, check=True
    )
    assert ended.stderr.count("needs a C compiler") == 1
    assert [json.loads(path.read_text())["trained"]["engine"] for path in tmp_path.rglob("run.json")] == ["stacked"] * 2
