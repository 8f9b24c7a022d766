"""What is plainly meant is taken, and the rest is an InputError."""

import numpy as np
import pytest
import torch
from helpers import TINY, short_study

import interp
from interp import InputError

LONG = "x" * 300


def test_what_is_plainly_meant_is_taken(baseline, tmp_path):
    run = interp.train(out=tmp_path / "run", seed=np.int64(1), **TINY | {"device": torch.device("cpu"), "steps": 1e1})
    assert (run.step, run.spec.seed) == (10, 1)
    assert interp.evaluate(baseline, problems=1e3).problems == 1000
    for given in ([(1, 2)], (1, 2), np.array([[1, 2]]), "1+2"):
        assert interp.predict(baseline, given).predictions[0]["problem"] == "001+002"
    assert {row["column"] for row in interp.probe(baseline, features="carry-in", columns=1, problems=200).probes} == {1}
    assert interp.lesion_scan(baseline, retrained=str(baseline.path)).title


@pytest.mark.parametrize(
    "call",
    [
        lambda run: interp.evaluate(run, problems=2.5),
        lambda run: interp.evaluate(run, problems=float("nan")),
        lambda run: interp.evaluate(run, problems=True),
        lambda run: interp.evaluate(LONG),
        lambda run: interp.predict(run, [(1, 2, 3)]),
        lambda run: interp.predict(run, [(-1, 2)]),
        lambda run: interp.predict(run, None),
        lambda run: interp.probe(run, features=3),
        lambda run: interp.patch(run, column=[1]),
        lambda run: interp.lesion(run, 0),
        lambda run: interp.load_run(3),
        lambda run: interp.train(device=0),
        lambda run: interp.train(progress=True),
        lambda run: interp.train(d_model=16, D_MODEL=32),
        lambda run: interp.explain(run, predicton="x"),
        lambda run: interp.run_study(3),
        lambda run: interp.save("result", "a.json"),
        lambda run: run.at("last"),
        lambda run: interp.plan_study(short_study(training={"weight_decay": [0, 0.0]})),
    ],
)
def test_the_rest_is_an_input_error(baseline, call):
    with pytest.raises(InputError):
        call(baseline)


def test_a_refusal_names_the_argument_even_when_it_is_given_by_position(baseline):
    with pytest.raises(InputError, match=r"^parts must be text, not 0\.$"):
        interp.lesion(baseline, 0)


def test_none_stands_for_the_default(baseline):
    assert interp.logit_lens(baseline, problems=None).to_dict() == interp.logit_lens(baseline).to_dict()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --d-model 16 --set d-model=32", "repeats another option"),
        ("train --set Steps=1 --set steps=2", "repeats another option"),
        ("evaluate RUN --lesion-mode mean", "no --lesion"),
        *((f"{command} {LONG}", "too long") for command in ("explain", "evaluate", "study", "report", "train --out")),
        (f"explain --adder {LONG}.py", "too long"),
        (f"evaluate RUN --out {LONG}.json", "too long"),
    ],
)
def test_a_contradiction_or_an_impossible_name_is_refused(cli, baseline, arguments, message):
    ended = cli(*arguments.replace("RUN", str(baseline.path)).split())
    assert (ended.status, ended.out) == (2, "")
    assert message in ended.err


def test_numbers_are_typed_as_people_type_them(cli):
    run = cli("train", "--digits", 1, "--set", "learning_rate=.003", "--set", "steps=1e1", "--json").json["run"]
    assert (interp.load_run(run).spec.training.learning_rate, interp.load_run(run).step) == (0.003, 10)


def test_a_chrome_that_does_not_start_loses_no_result(cli, baseline, monkeypatch):
    monkeypatch.setenv("BROWSER_PATH", "false")
    ended = cli("evaluate", baseline.path, "--problems", 10, "--out", "a.png")
    assert ended.status == 2
    assert "did not draw" in ended.err
    assert "of 10 held-out" in ended.out
