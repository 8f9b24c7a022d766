import gc
import json
import os
import shutil
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from data.runs import make as stored
from filelock import FileLock
from helpers import size_of_a_small_sample
from hypothesis import settings
from stand_in_gpu import StandInGpu

import interp
from interp_cli.main import main

# Tests run side by side, a core each.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
gc.set_threshold(100_000)  # as the command does
# A background shell ignores Ctrl-C, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# These files hold the longest tests. Begun last, one of them would keep a core busy while the others stood idle.
LONGEST = [
    *["test_docs.py", "test_fitting.py", "test_fused.py", "test_modules.py"],
    *["test_notebooks.py", "test_packaging.py", "test_rescue.py", "test_running.py"],
]


@pytest.hookimpl(tryfirst=True)  # before tests are chosen by their marks
def pytest_collection_modifyitems(items):
    listed = (Path(__file__).parent / "long.txt").read_text().splitlines()
    for item in items:
        if any(name in item.nodeid for name in listed if name and not name.startswith("#")):
            item.add_marker(pytest.mark.long)
    items.sort(key=lambda item: item.path.name not in LONGEST)


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A run of these settings, which all test processes share. The runs carry no ablation's name.

    It is a copy of the run that tests/data/runs has under this key, if that has the same spec, or else it is trained.
    """
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def train(key, ablations=(), **options):
        with FileLock(shared / f"{key}.lock"):
            if not (shared / key).exists() and stored.has(key, ablations, options):
                shutil.copytree(stored.folder_of(key), shared / key)
            return interp.train(stored.unnamed(ablations), out=shared / key, device="cpu", **options)

    return train


@pytest.fixture(scope="session")
def stored_run(trained):
    """Opens a copy of a run in tests/data/runs by its key alone."""
    return lambda key: trained(key, stored.RECIPES[key][0], **stored.RECIPES[key][1])


@pytest.fixture
def baseline(trained):
    return trained("a")


@pytest.fixture
def no_mask(trained):
    return trained("b", [{"causal": False}], steps=400)


@pytest.fixture
def order_blind(trained):
    return trained("c", [{"positions": "none", "layers": 1}], steps=400)


@pytest.fixture
def one_layer_highest_first(trained):
    return trained("d", [{"layers": 1}], order="highest-first", steps=1500)


@dataclass
class Ended:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """The real entry point, in this process and in an empty folder. A traceback fails the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["interp", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return Ended(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def card(monkeypatch):
    """Inside `with card:`, the device "cuda" is a stand-in."""
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("torch.cuda.mem_get_info", lambda device: (8 << 30, 16 << 30))
    monkeypatch.setattr("torch.cuda.memory_reserved", lambda device: 0)
    monkeypatch.setattr("interp.machine.gpu_fault", lambda device="cuda": None)
    return StandInGpu()


@pytest.fixture(scope="session")
def chromium():
    found = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    return found or pytest.skip("needs Chromium or Chrome on PATH")


@pytest.fixture
def verdicts_only(monkeypatch):
    """Reports as a large study gets them: without each run's figures, which take seconds."""
    monkeypatch.setattr("interp.study.examining.MOST_DETAILED", 0)


@pytest.fixture
def brief_repairs(monkeypatch):
    """A repair has one round of 50 steps, a search asks few problems, and only two digits get a census."""
    for name, value in {"BUDGET": 50, "_FIRST_ROUND": 50, "_LOG_EVERY": 1, "_SEARCHED": 500}.items():
        monkeypatch.setattr(f"interp.analyses.repair.measure.{name}", value)
    monkeypatch.setattr("interp.analyses.verify.measure.search.USUAL_PROBLEMS", 500)
    monkeypatch.setattr("interp.analyses.verify.measure.verify._QUICK", 1e9)


@pytest.fixture
def brief_directions(monkeypatch):
    """For a test that looks at the form of a result, and not at how good the carry's direction is."""
    monkeypatch.setattr("interp.analyses.direction.measure._STEPS", 2)


@pytest.fixture
def small_samples(monkeypatch):
    """Analyses take a few hundred problems where they would take thousands, unless a test chooses how many."""
    monkeypatch.setattr("interp.subjects.budget.Budget.size", size_of_a_small_sample)
