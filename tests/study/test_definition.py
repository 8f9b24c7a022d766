import re

import numpy as np
import pytest
from helpers import ROOT, short_study

import interp
from interp import InputError
from interp.study import scheduling
from interp.study.definition import preset_names, read_study
from interp.study.execution import Executor
from interp.study.folder import StudyFolder

STUDY = """name = "Does the second layer carry?"
seeds = [0, 1, 2]

[task]
digits = 3
order = ["ones-first", "highest-first"]

[model]
heads = 1

[training]
recipe = "fast"
steps = 2000

[[variant]]
name = "baseline"

[[variant]]
name = "one-layer"
ablations = ["one-layer"]
expect = { accuracy = [0.1, 0.9], cause = "carry" }
"""


def read(tmp_path, content):
    (tmp_path / "study.toml").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_study(tmp_path / "study.toml")[0]


def test_a_list_is_a_sweep_and_each_variant_is_paired_with_its_baseline(tmp_path):
    plan = read(tmp_path, STUDY)
    assert [(cell.label, cell.spec.model.layers, cell.baseline) for cell in plan.cells] == [
        ("baseline, ones-first", 2, None),
        ("one-layer, ones-first", 1, "baseline"),
        ("baseline, highest-first", 2, None),
        ("one-layer, highest-first", 1, "baseline"),
    ]
    assert plan.baseline_of(plan.cells[3]) == plan.cells[2]


def test_a_bom_crlf_and_other_letter_case_change_nothing(tmp_path):
    shouted = STUDY
    for word in ("[task]", "digits", "ones-first", '["one-layer"]', '"carry"', '"fast"', "[[variant]]"):
        shouted = shouted.replace(word, word.upper())
    assert read(tmp_path, shouted.replace("\n", "\r\n").encode("utf-8-sig")).cells == read(tmp_path, STUDY).cells


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("heads", "haeds", r"\[model\]: Unknown key 'haeds'. Did you mean 'heads'"),
        ("[training]", "[trainig]", "Did you mean 'training'"),
        ("ablations =", "ablation =", "variant #2: Unknown key 'ablation'. Did you mean 'ablations'"),
        ('["one-layer"]', '["one-lair"]', "variant #2 .*Did you mean 'one-layer'"),
        ('["one-layer"]', "3", "variant #2 .*should be a list"),
        ('ablations = ["one-layer"]', "layers = 1", "Write it as model.layers"),
        ('ablations = ["one-layer"]', 'task.order = "ones-first"', "which the study sweeps"),
        ("2000", '"many"', "steps: should be a valid integer, not 'many'"),
        ("heads = 1", "heads = true", "heads: should be a valid integer"),
        ("heads = 1", "heads = []", "heads: the list is empty"),
        ('name = "one-layer"', 'name = "Baseline"', "variant names: 'Baseline' is a duplicate"),
        ('name = "one-layer"', 'name = "a\\nb"', "unprintable"),
        ("[0, 1, 2]", "[0, 0]", "seeds: 0 is a duplicate"),
        ("[0, 1, 2]", "3", "seeds: should be a valid list"),
        ('"carry"', '"carries"', "expect #1 cause #1: .*Did you mean 'carry'"),
        ("[0.1, 0.9]", "[10, 90]", "fractions from 0 to 1"),
        ("steps = 2000", f"steps = {list(range(1, 1000))}", "11,988 runs, over the limit"),
        ("digits = 3", "digits = ", "not valid TOML.*line 5"),
    ],
)
def test_a_bad_study_file_is_refused_with_its_place(tmp_path, old, new, message):
    with pytest.raises(InputError, match=f"study.toml.*{message}"):
        read(tmp_path, STUDY.replace(old, new))


def test_numpy_numbers_serve_as_settings():
    plan = read_study(short_study(seeds=np.arange(2), model={"layers": np.int64(3)}))[0]
    assert (plan.seeds, plan.cells[0].spec.model.layers) == ([0, 1], 3)


def test_the_presets_carry_the_textbooks_explanations():
    plans = {name: read_study(name)[0] for name in preset_names()}
    assert set(plans) == set(
        re.findall(r"^\| `(\w+)` \| .* \| \d+ \|$", (ROOT / "docs/study-files.md").read_text(), re.M)
    )
    for name in ("quick", "textbook"):
        expected = {cell.variant: cell.expect[0].cause[0] for cell in plans[name].cells if cell.baseline == "baseline"}
        assert expected == {"no-pos": "order-blind", "no-mask": "future-leak", "one-layer": "carry"}
        assert len({cell.spec.training for cell in plans[name].cells if cell.baseline != "one-layer"}) == 1
    assert (len(plans["quick"].cells), plans["quick"].seeds, plans["textbook"].seeds) == (12, [0, 1, 2, 3, 4], [42])
    controls = {
        (cell.spec.training.nine_share, cell.spec.model.heads)
        for cell in plans["quick"].cells
        if cell.baseline == "one-layer"
    }
    assert controls == {(0, 1), (0.3, 2)}


def jobs_of(tmp_path, study):
    plan = read_study(study)[0]
    return [StudyFolder(tmp_path).job(cell, seed) for cell in plan.cells for seed in plan.seeds]


@pytest.mark.parametrize(("seeds", "workers", "sizes"), [(25, 1, [9, 8, 8]), (4, 2, [2, 2]), (3, 16, [1, 1, 1])])
def test_stacks_fit_the_cache_and_keep_every_worker_busy(tmp_path, seeds, workers, sizes):
    jobs = jobs_of(tmp_path, {"seeds": range(seeds), "variant": [{"name": "baseline"}]})
    assert [len(stack.jobs) for stack in scheduling.stacks(jobs, "stacked", ["cpu"], workers, 0)] == sizes


def test_each_gpu_gets_a_worker_and_large_stacks(tmp_path, monkeypatch):
    """Only the planning: the GPUs are pretended."""
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setattr("interp.machine.gpu_fault", lambda device="cuda": None)
    monkeypatch.setattr("interp.machine.usable_cores", lambda: 8)
    monkeypatch.setattr("interp.machine.usable_memory", lambda device="cpu": 16 << 30)
    study = {"seeds": range(100), "variant": [{"name": "baseline"}]}
    plan, options = read_study(study)
    executor = Executor.choose(plan, "local", options, None, "cuda", "auto")
    assert (executor.workers, executor.devices) == (2, ("cuda:0", "cuda:1"))
    assert [len(stack.jobs) for stack in executor.stacks(jobs_of(tmp_path, study))] == [50, 50]


def test_a_dry_run_lists_and_estimates_but_writes_nothing(tmp_path):
    result = interp.plan_study(short_study(), out=tmp_path / "study", device="cpu")
    assert (len(result.runs), result.to_train) == (4, 4)
    assert result.seconds > 0
    assert not (tmp_path / "study").exists()
