"""What only a real card can show. `make test-gpu` runs these, and then times many seeds against stock."""

import signal
import subprocess
import sys

import odd_modules
import pytest
import tiny_language_models as tiny
import torch
from helpers import TINY, wait_until
from own_ablations import NO_RESIDUAL

import interp
from interp import machine
from interp.model.engines.optimiser import State
from interp.runs.fitting import Job, fit
from interp.training import cost, loop
from interp.training.batches import batches
from interp.training.recipes import build_spec

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(bool(machine.gpu_fault()), reason="needs a CUDA device"),
    pytest.mark.filterwarnings("ignore:Accuracy is near zero"),
]


@pytest.mark.parametrize(
    "settings",
    [{}, {"recipe": "textbook", "fixed_problems": 1000}, {"operation": "subtract", "train_without": {"sum": 3}}],
    ids=str,
)
def test_it_makes_the_cpus_batches(settings):
    spec = build_spec(settings | {"steps": 20}, [])
    on_cpu, on_gpu = (torch.stack(list(batches(spec.task, spec.training, [0, 1], 0, d))) for d in ("cpu", "cuda"))
    assert torch.equal(on_gpu.cpu(), on_cpu)


@pytest.mark.parametrize("engine", ["stacked", "hooked"])
@pytest.mark.parametrize("model", [{}, {"positions": "columns", "hint": "carry"}, {"positions": "alibi"}], ids=str)
def test_it_takes_the_cpus_steps_and_gives_its_logits(tmp_path, engine, model):
    runs = [interp.train(**TINY | model | {"device": d}, engine=engine, out=tmp_path / d) for d in ("cpu", "cuda")]
    torch.testing.assert_close(runs[0].weights, runs[1].weights, atol=1e-3, rtol=0)
    on_gpu, tokens = interp.load_run(runs[0].path, engine=engine, device="cuda"), runs[0].tokens("12+89")
    torch.testing.assert_close(on_gpu.logits(tokens), runs[0].logits(tokens), atol=1e-3, rtol=0)


def test_steps_do_not_wait_for_the_host():
    spec = build_spec({"steps": 60}, [])
    start = State.stack(0, [loop.initial_state(spec.replace(seed=seed)) for seed in (0, 1)], "cuda")
    states = loop.train(spec, [0, 1], spec.engine("stacked", "cuda"), start)
    next(states)
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert list(states)[-1].step == 60
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_the_default_model_learns_and_is_analysed_there(tmp_path):
    run = interp.train(device="cuda", out=tmp_path)
    on_gpu = interp.load_run(run.path, device="cuda")
    assert interp.evaluate(on_gpu).free_running > 0.99
    assert interp.circuit(on_gpu).same_answers > 0.95
    for analysis, measure in (
        (interp.attention_map, "mass"),
        (interp.patch, "effect"),
        (interp.logit_lens, "accuracy"),
    ):
        here, there = (analysis(model).table[measure].tolist() for model in (run, on_gpu))
        assert there == pytest.approx(here, abs=0.01)


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_a_killed_run_resumes_on_either_device(tmp_path, device):
    script = f"import interp; interp.train(steps=1500, device='cuda', out={str(tmp_path)!r})"
    process, steps = subprocess.Popen([sys.executable, "-c", script]), []
    wait_until((tmp_path / "checkpoint.safetensors").exists)
    process.send_signal(signal.SIGKILL)
    process.wait()
    run = interp.train(steps=1500, device=device, out=tmp_path, progress=lambda event: steps.append(event.done))
    assert min(steps) > 30
    assert interp.evaluate(run).free_running > 0.99


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"batch_size": 8},
        {"digits": 10, "layers": 4, "heads": 4, "d_model": 128},
        {"operation": "modular", "base": 113},
    ],
    ids=str,
)
def test_the_memory_estimate_is_enough_and_not_far_too_much(tmp_path, settings):
    spec, seeds = build_spec(settings | {"steps": 20}, []), 32
    jobs = [Job(spec.replace(seed=seed), tmp_path / str(seed), "baseline", ()) for seed in range(seeds)]
    torch.ones(8, 8, device="cuda", requires_grad=True).matrix_power(2).sum().backward()  # cuBLAS takes its own room.
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    assert not fit(jobs, "stacked", "cuda")
    assert 0.15 < (torch.cuda.max_memory_allocated() - before) / (seeds * cost.memory_bytes(spec)) < 1.25


@pytest.mark.parametrize("precision", ["tf32", "float16", "bfloat16"])
def test_a_module_is_opened_where_it_is(monkeypatch, precision):
    def patterns(module):
        return torch.tensor(interp.attention_map(interp.import_model(module, layout=odd_modules.LAYOUT)).patterns)

    expected = patterns(odd_modules.Model())
    monkeypatch.setattr("torch.backends.cuda.matmul.allow_tf32", precision == "tf32")
    module = odd_modules.Model(odd_modules.fused).to("cuda", getattr(torch, precision, torch.float32))
    torch.testing.assert_close(patterns(module), expected, atol=0.02, rtol=0)


def test_a_language_model_is_analysed_there(tmp_path):
    folder = tiny.saved(tmp_path, tokenizer=tiny.whole_numbers(), steps=200)
    here, there = (interp.load_pretrained(folder, digits=2, prompt=tiny.PROMPT, device=d) for d in ("cpu", "cuda"))
    assert there.model.device.type == "cuda"
    for analysis, measure in ((interp.evaluate, "accuracy"), (interp.attention_map, "mass")):
        expected = analysis(here, problems=200).table[measure].tolist()
        assert analysis(there, problems=200).table[measure].tolist() == pytest.approx(expected, abs=0.02)
    assert interp.probe(there, problems=200).probes


def test_an_ablation_in_code_trains_as_on_the_cpu(tmp_path):
    runs = [interp.train(NO_RESIDUAL, out=tmp_path / name, **TINY | {"device": name}) for name in ("cpu", "cuda")]
    torch.testing.assert_close(runs[0].weights, runs[1].weights, atol=5e-3, rtol=0)
