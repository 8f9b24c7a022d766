"""Every analysis of a user's task: on trained runs, and on planted models whose truth is known."""

import re
import zlib
from dataclasses import replace

import numpy as np
import pytest
import torch
from reading import ANALYSES, parts_not_listed, what_a_reader_sees
from terms import terms_amiss

import interp
from interp.errors import DoesNotApply

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.xdist_group("own-tasks")]

REVERSE = interp.Task(
    "flip",
    "????=",
    lambda p: p[:4][::-1],
    variables={"rises": lambda p: p[0] < p[3], "kind": lambda p: "even" if int(p[3]) % 2 == 0 else "odd"},
    settings={"steps": 200, "layers": 1, "zero_share": 0},
)
DOUBLED = interp.Task("doubled", "???=", lambda p: p[0] + p[1], scratchpad=lambda p: p[0] + p[1])
IDS = {character: 3 + number for number, character in enumerate("0123456789=")} | {"<bos>": 0, "<eos>": 1, "<pad>": 2}
OF_ARITHMETIC = re.compile(r"\b(sums?|columns?|adders?|operands?|digits?|carry|carries)\b", re.IGNORECASE)
NEED_CARRIES = {"carry_breakdown", "lengths", "neurons", "swap_direction"}


class Planted(torch.nn.Module):
    """After the prompt, it writes whatever `rule(prompt, written)` gives, and ends when that is nothing."""

    def __init__(self, rule, prompt_length):
        super().__init__()
        self.rule, self.prompt_length = rule, prompt_length
        self.scale = torch.nn.Parameter(torch.ones(()))

    def forward(self, tokens):
        characters, logits = {token: key[0] for key, token in IDS.items()}, np.zeros((*tokens.shape, len(IDS)))
        for row, text in enumerate("".join(characters[token] for token in row) for row in tokens[:, 1:].tolist()):
            for end in range(self.prompt_length, len(text) + 1):
                following = self.rule(text[: self.prompt_length], text[self.prompt_length : end])
                logits[row, end, IDS[following or "<eos>"]] = 9
        return self.scale * torch.tensor(logits, dtype=torch.float32)


def planted(task, rule):
    return interp.import_model(Planted(rule, len(task.prompt)), task=task, layout=IDS)


def saying(answer):
    return lambda prompt, written: answer(prompt)[len(written) :][:1]


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    return lambda name, *ablations, task=REVERSE, **settings: interp.train(
        ablations, task=task, out=folder / name, device="cpu", **settings
    )


@pytest.fixture(scope="module")
def flipper(train):
    return train("baseline")


@pytest.mark.parametrize("name", sorted({*ANALYSES, "predict"} - NEED_CARRIES - {"rescue", "write_report"}))
def test_an_analysis_runs_and_says_no_word_of_arithmetic(flipper, name, cli):
    more = {"predict": [["1234"]], "scale": ["L0H0"], "compare": [flipper.at(0)], "claim": ["L0H0@=", "x3"]}
    result = getattr(interp, name)(flipper, *more.get(name, []))
    assert parts_not_listed(getattr(interp, name), result) == []
    assert terms_amiss(result) == []
    assert [text for text in what_a_reader_sees(result) if OF_ARITHMETIC.search(text)] == []
    assert not re.search("sum|column", result.to_json().replace("summary", ""))


@pytest.mark.parametrize("name", sorted(NEED_CARRIES))
def test_an_analysis_that_needs_carries_says_so(flipper, name):
    with pytest.raises(DoesNotApply, match="needs the digits and carries .* the task flip"):
        getattr(interp, name)(flipper)


def test_a_reverser_is_found_to_fetch_each_mirrored_input(flipper):
    assert interp.evaluate(flipper).free_running == 1
    looks = interp.attention_map(flipper)
    assert [row["keys"] for row in looks.operands] == [[3], [2], [1], [0]]
    assert all(row["low"] > 2 * row["uniform"] for row in looks.alignment)
    heads = {part["token"]: part["computes"] for part in interp.circuit(flipper).parts if part["component"] == "L0H0"}
    assert heads == {"=": ["x3"], "y0": ["x2"], "y1": ["x1"], "y2": ["x0"]}
    patched = interp.patch(flipper, column="y1")
    assert (patched.input, patched.place) == ("x2", 1)
    assert [row["token"] for row in patched.patching if row["component"] == "L0H0" and row["flipped"] > 0.9] == [
        "y0"
    ] * 2
    with pytest.raises(interp.InputError, match="x0 was never seen to change y1"):
        interp.patch(flipper, column="y1", input="x0")


def test_a_probe_reads_a_variable_only_where_its_input_is_fetched(flipper):
    scores = interp.probe(flipper, features=["kind"], columns="y0").table.set_index("site")["accuracy"]
    assert scores["embed"] < 0.6 < 0.95 < scores["L0 mid"]
    own = interp.probe(flipper, features={"is 7": lambda prompt: prompt[2] == "7"}, columns="y1")
    assert own.table["accuracy"].max() > 0.95


def test_accuracy_is_broken_down_by_position_and_by_variable():
    model = planted(REVERSE, saying(lambda p: p[3] + p[2] + (p[1] if p[0] < p[3] else "0") + p[0]))
    result = interp.evaluate(model, problems=1000)
    assert [row["position"] for row in result.by_position if row["accuracy"] < 1] == ["y2"]
    by_value = {row["value"]: row["accuracy"] for row in result.by_variable if row["variable"] == "rises"}
    assert by_value == {"False": pytest.approx(0.1, abs=0.05), "True": 1}


def test_a_model_is_graded_only_up_to_the_end_of_its_answer():
    task = interp.Task("strip", "???=", lambda p: p[:3].lstrip("0") or "0")
    goes_on = planted(task, lambda p, written: "7" if "<" in written else saying(task.answer)(p, written))
    assert interp.evaluate(goes_on, exhaustive=True).failures == 0
    pads = planted(task, saying(lambda p: p[:3]))
    assert interp.evaluate(pads, exhaustive=True).failures == 100
    assert interp.predict(pads, "007").predictions[0]["free_running"] == "007"
    with pytest.raises(interp.InputError, match="differ in length"):
        interp.import_model(Planted(None, 4), task=task, layout={key: IDS[key] for key in IDS if key != "<eos>"})
    with pytest.raises(interp.InputError, match="no id for '9'"):
        interp.import_model(Planted(None, 4), task=task, layout={key: IDS[key] for key in IDS if key != "9"})


@pytest.mark.parametrize(
    ("answer", "used"),
    [
        (lambda p, written: written[:2], [True, True]),
        (lambda p, written: p[:2], [False, False]),
        (lambda p, written: p[0] + written[1], [False, True]),
    ],
    ids=["follows it", "ignores it", "follows its second step"],
)
def test_forging_tells_a_scratchpad_that_is_used_from_one_that_is_ignored(answer, used):
    model = planted(
        DOUBLED, lambda p, written: p[len(written)] if len(written) < 2 else answer(p, written)[len(written) - 2 :][:1]
    )
    assert interp.evaluate(model).free_running == 1
    steps = interp.influence(model).scratchpad
    assert [(step["token"], step["used"], step["changed"]) for step in steps] == list(
        zip(["t0", "t1"], used, used, strict=True)
    )


def test_a_scratchpad_is_graded_apart_from_the_answer():
    careless = interp.evaluate(planted(DOUBLED, saying(lambda p: "00" + p[:2])), exhaustive=True)
    assert (careless.free_running, careless.scratchpad) == (1, 0.01)
    misled = planted(
        DOUBLED,
        lambda p, written: ("0" + p[1])[len(written)] if len(written) < 2 else written[len(written) - 2 : 2][:1],
    )
    result = interp.evaluate(misled, exhaustive=True)
    assert (result.free_running, result.teacher_forced) == (0.1, 1)


def test_the_history_scores_the_answer_that_follows_the_models_own_scratchpad(train):
    noisy = replace(DOUBLED, scratchpad=lambda p: str(int(p[:3]) * 7919 % 97 % 10))
    run = train("noisy", task=noisy, steps=150, layers=1, zero_share=0)
    result = interp.evaluate(run)
    assert result.scratchpad < 0.5 < 0.95 < result.free_running
    assert run.history["free_running"].iloc[-1] == result.free_running


@pytest.mark.parametrize(
    ("answer", "cause", "when"),
    [
        (REVERSE.answer, "none", None),
        (lambda p: "".join(sorted(p[:4])), "order-blind", None),
        (lambda p: "0000" if p[1] == "7" and p[2] >= "5" else p[3::-1], "blind-spot", {"x1": [7, 7], "x2": [5, 9]}),
        (
            lambda p: "1" if p[0] < p[3] and p[2] < "3" else p[3::-1],
            "blind-spot",
            {"x2": [0, 2], "rises": [True, True]},
        ),
        (lambda p: "1" if zlib.crc32(p.encode()) % 101 < 20 else p[3::-1], "unexplained", None),
        (lambda p: "1234", "unexplained", None),
    ],
    ids=["right", "sorts", "a rule over inputs", "a rule over a variable", "scattered", "constant"],
)
def test_a_planted_fault_gets_its_cause(answer, cause, when):
    verdict = interp.explain(planted(REVERSE, saying(answer)))
    assert verdict.cause == cause
    assert [(rule["when"], rule["rate"], rule["rate_elsewhere"]) for rule in verdict.rules] == (
        [(when, 1, 0)] if when else []
    )
    assert all(each["said"] == answer(each["problem"]) != each["answer"] for each in verdict.counterexamples)


def test_trained_faults_get_their_causes(train):
    scrambled = interp.Task("scrambled", "???=", lambda p: f"{int(p[:3]) ** 3 * 7919 % 1009:03}"[-3:])
    assert interp.explain(train("blind", "no-pos")).cause == "order-blind"
    assert interp.explain(train("leak", "no-mask", task=scrambled, steps=200, layers=1)).cause == "future-leak"
    by_heart = train("by-heart", task=scrambled, steps=400, layers=1, fixed_problems=60, zero_share=0, d_mlp=128)
    assert interp.explain(by_heart).cause == "memorised"


def test_a_model_without_the_mask_is_not_said_to_copy_what_it_can_fetch_from_the_prompt(train):
    run = train("unmasked", "no-mask", task="reverse", steps=400)
    assert interp.evaluate(run).free_running > 0.99
    assert "copied" not in " ".join(interp.circuit(run).summary)


def test_a_reverser_gets_a_program_and_a_claim_about_it_is_tested(flipper):
    found, saved = interp.circuit(flipper), {}
    exec(found.source, saved)
    assert (saved["answer"]("1204"), found.program_matches) == ("4021", 1)
    assert [interp.claim(flipper, "L0H0@=", claim).outcome for claim in ("x3", "x2")] == ["holds", "fails"]


def test_a_task_too_small_to_hold_any_out_says_so_beside_every_accuracy(train, tmp_path):
    small = interp.Task("small", "??=", lambda p: p[1])
    run = train("small", task=small, steps=40, layers=1)
    study = {"seeds": [0], "task": {"name": small}, "training": {"steps": 20}, "variant": [{"name": "baseline"}]}
    results = [interp.evaluate(run), interp.explain(run), interp.scale(run, "L0H0"), interp.lesion_scan(run)]
    results += [interp.circuit(run), interp.run_study(study, out=tmp_path, jobs=1, scores_only=True)]
    assert all("too few to hold any out" in " ".join(result.summary) for result in results)


def test_problems_that_fit_a_rule_are_held_out_and_a_hole_is_never_trained_on(train):
    run = train("holed", train_without={"x0": [8, 9], "rises": 0}, steps=20)
    table = interp.problems(run, when={"x1": 7, "rises": 1}).table
    assert len(table) > 20
    assert all(problem[1] == "7" and problem[0] < problem[3] for problem in table["problem"])
    assert run.withheld_problems(5000).table().eval("x0 >= 8 and not rises").all()


@pytest.mark.parametrize(
    "text",
    [
        "0123=\n4567=\n",
        '\ufeffMy prompts\r\n\r\nprompt;answer\r\n"0123=";3210\r\n;\r\n4567;7654\r\n',
        "0 1 2 3\n4567=7654",
    ],
)
def test_a_list_of_prompts_is_read_as_people_save_it(flipper, tmp_path, text):
    (tmp_path / "list.csv").write_text(text, encoding="utf-8", newline="")
    assert interp.evaluate(flipper, problems=tmp_path / "list.csv").problems == 2
    (tmp_path / "list.csv").write_text("123\n4567\n")
    with pytest.raises(interp.InputError, match="Line 1 .* leading zeros"):
        interp.evaluate(flipper, problems=tmp_path / "list.csv")
