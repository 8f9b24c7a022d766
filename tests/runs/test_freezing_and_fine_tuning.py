import shutil
import subprocess
import sys

import own_ablations as own
import pytest
import torch
from helpers import ROOT, RUNNABLE, TINY, same_weights, wait_until

import interp
from interp import InputError


@pytest.mark.parametrize("engine", [*RUNNABLE, "edit"])
def test_frozen_weights_stay_bit_for_bit_and_the_rest_train(tmp_path, engine):
    how = {"ablations": own.ADAPTER} if engine == "edit" else {"engine": engine}
    run = interp.train(freeze=["blocks.*.attn.W_Q", "embed"], weight_decay=1.0, out=tmp_path, **TINY | how)
    start = run.at(0).weights
    unchanged = {name for name, weight in run.weights.items() if torch.equal(weight, start[name])}
    assert unchanged == {"blocks.0.attn.W_Q", "blocks.1.attn.W_Q", "embed.W_E"}


@pytest.mark.parametrize(("pattern", "message"), [("blocks.*.W_q_", "No parameter matches"), ("*", "nothing to train")])
def test_a_pattern_that_freezes_nothing_or_everything_is_refused(cli, tmp_path, pattern, message):
    refused = cli("train", "--freeze", pattern)
    assert (refused.status, message in refused.err, list(tmp_path.iterdir())) == (2, True, [])


def test_a_list_of_patterns_is_one_setting_and_a_list_of_lists_is_a_sweep(tmp_path):
    def study(freeze):
        sections = {"training": {"freeze": freeze, "steps": 5}, "task": {"digits": 1}}
        return {"seeds": [0], "variant": [{"name": "baseline"}], **sections}

    assert interp.plan_study(study(["embed", "pos_embed"]), out=tmp_path, device="cpu").to_train == 1
    interp.run_study(study([[], ["embed", "pos_embed"]]), out=tmp_path, jobs=1, device="cpu", scores_only=True)
    opened = interp.load_study(tmp_path)
    assert opened.table["freeze"].tolist() == ["none", "embed pos_embed"]
    assert opened.run(freeze=["pos_embed", "embed"]).spec.training.freeze == ("embed", "pos_embed")


def test_fine_tuning_starts_from_the_base_and_leaves_it_alone(tmp_path):
    base = interp.train("no-mlp", out=tmp_path / "base", **TINY)
    before = {path: path.read_bytes() for path in base.path.rglob("*.*")}
    tuned = interp.train(init=base, digits=3, min_digits=2, steps=20, out=tmp_path / "tuned", device="cpu")
    assert {path: path.read_bytes() for path in base.path.rglob("*.*")} == before
    assert (tuned.ablations, tuned.spec.model) == (base.ablations, base.spec.model)
    shutil.rmtree(base.path)
    tokens = base.tokens("47+58")
    torch.testing.assert_close(interp.load_run(tuned.path, step=0).logits(tokens), base.logits(tokens))
    assert not same_weights(tuned.untrained().weights, tuned.at(0).weights)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layers": 1}, "keeps its architecture"),
        ({"ablations": "no-pos"}, "keeps that one's ablations"),
        ({"out": "base/inside"}, "never changes"),
    ],
)
def test_fine_tuning_cannot_change_the_architecture_or_the_base(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    interp.train(out="base", **TINY)
    with pytest.raises(InputError, match=message):
        interp.train(init="base", **options)


def test_compare_and_timeline_say_what_fine_tuning_changed(baseline, tmp_path):
    early = baseline.at(baseline.snapshots[3])
    tuned = interp.train(init=early, steps=400, freeze="blocks.0", out=tmp_path, device="cpu")
    compared = interp.compare(tuned, early)
    found = compared.fine_tuning
    assert found["before"] == interp.evaluate(early, problems=2000).free_running < found["after"]
    for part in found["parts"]:
        assert (part["moved"] == 0) == ("layer 0" in part["part"])
        assert part["moved"] or part["accuracy"] == found["after"]
    assert compared.summary[0].startswith("Fine-tuning for 400 steps, with freeze = blocks.0")
    assert "Nothing changed in the attention of layer 0 and the MLP of layer 0." in compared.summary

    first, second = interp.timeline([early, tuned]).figure().data
    assert (first.x[-2], second.x[-2]) == (early.step, early.step + 400)
    assert second.y[-2] == pytest.approx(tuned.history["free_running"].iloc[-1], abs=1e-4)


def test_an_edited_frozen_and_fine_tuned_run_resumes_exactly_after_a_kill(tmp_path):
    base = interp.train(own.ADAPTER, out=tmp_path / "base", **TINY)
    options = {"init": base, "steps": 200, "freeze": "embed", "device": "cpu"}
    whole, folder = interp.train(out=tmp_path / "whole", **options), tmp_path / "killed"
    script = "from interp.runs import fitting; fitting._CHECKPOINT_SECONDS = 0; import interp_cli.main as m; m.main()"
    arguments = ["train", "--init", base.path, "--steps=200", "--freeze=embed", "--device=cpu", "--out", folder]
    arguments += ["--edit", f"{ROOT}/tests/own_ablations.py:ADAPTER"]
    with subprocess.Popen([sys.executable, "-c", script, *arguments]) as process:
        wait_until((folder / "checkpoint.safetensors").exists)
        process.kill()
    steps = []
    resumed = interp.train(out=folder, progress=lambda event: steps.append(event.done), **options)
    assert 20 < steps[0] < 200
    assert same_weights(resumed.weights, whole.weights)
    assert resumed.history.equals(whole.history)
