import asyncio
import json
import re
import subprocess
from collections import Counter

import numpy as np
import pytest
import torch
from helpers import INTERP
from planted import PLANTED, drops_into

import interp
from interp import InputError


def counting(add):
    def counted(a, b):
        counted.asked[a, b] += 1
        return add(a, b)

    counted.asked = Counter()
    return counted


@pytest.mark.parametrize("calls", [20, 150, 1500])
@pytest.mark.parametrize(
    "name", ["perfect", "drops into the tens", "sorts a's low digits", "7 + 8 is 14", "guesses the ones"]
)
def test_calls_are_a_hard_budget_and_no_problem_is_asked_twice(name, calls):
    planted = PLANTED[name]
    add = counting(planted.make(4))
    verdict = interp.explain(add, digits=4, calls=calls)
    assert verdict.calls == add.asked.total() == len(add.asked) <= calls
    assert verdict.cause in (*planted.causes, *planted.as_file, "unexplained", "none")
    assert calls < 1500 or verdict.cause in planted.causes + planted.as_file
    json.loads(verdict.to_json())


def test_a_batched_function_gets_lists_and_the_same_verdict():
    add, sizes = drops_into(1, 3), []

    def add_all(first, second):
        sizes.append(len(first))
        return np.array([add(a, b) for a, b in zip(first, second, strict=True)])

    batched, single = interp.explain(add_all, batched=True, problems=500), interp.explain(add, problems=500)
    assert (batched.evidence, batched.calls) == (single.evidence, sum(sizes))
    assert max(sizes) > 100
    with pytest.raises(InputError, match="not 250 answers"):
        interp.explain(lambda first, second: first + second, batched=True)


def test_a_narrow_adder_is_told_so_and_can_be_kept_to_its_range():
    add = counting(lambda a, b: (a + b) % 1000)
    verdict = interp.explain(add, problems=1000)
    assert verdict.outgrows == 3
    assert verdict.headline.startswith("It fails when the sum has more than 3 digits.")
    add.asked.clear()
    within = interp.explain(add, sums_below=1000, problems=1000)
    assert (within.cause, within.accuracy) == ("none", 1)
    assert max(map(sum, add.asked)) == 999
    assert interp.carry_breakdown(add, sums_below=5).problems == 15


async def add_later(a, b):
    await asyncio.sleep(0)
    return a + b


@pytest.mark.parametrize(
    "add",
    [
        add_later,
        lambda a, b: str(a + b).encode(),
        lambda a, b: np.array([[a + b]]),
        lambda a, b: [a + b],
        lambda a, b: torch.tensor([a + b]),
        lambda a, b: torch.tensor([float(a + b)], requires_grad=True),
    ],
)
def test_a_right_answer_is_read_however_it_is_wrapped(add):
    assert interp.carry_breakdown(add, problems=100).accuracy == 1


def test_what_is_no_number_is_shown():
    verdict = interp.explain(lambda a, b: {"sum": a + b}, problems=100)
    assert verdict.cause == "malformed"
    assert "(634, 786) returned {'sum': 1420}" in verdict.summary[-1]


@pytest.mark.parametrize("error", [ConnectionError("quota"), KeyboardInterrupt()])
@pytest.mark.parametrize("answers", [300, 1200, 1900])
def test_a_late_failure_keeps_the_answers_so_far(error, answers):
    def add(a, b):
        if counted.asked.total() > answers:
            raise error
        return drops_into(1, 3)(a, b)

    counted = counting(add)
    verdict = interp.explain(counted, problems=1000)
    assert (verdict.cause, verdict.problems) == ("carry", min(answers, 1000))
    assert "exception" not in [account["cause"] for account in verdict.evidence]
    assert answers < verdict.calls == counted.asked.total() <= answers + 21
    assert verdict.stopped["interrupted"] is isinstance(error, KeyboardInterrupt)
    assert f"rests on the {answers:,} answers so far" in verdict.summary[-1]


@pytest.mark.parametrize("error", [ConnectionError("quota"), KeyboardInterrupt()])
@pytest.mark.parametrize("analyse", [interp.explain, interp.lengths])
def test_work_that_was_stopped_early_never_says_none(analyse, error):
    def add(a, b):
        if counted.asked.total() > 300:
            raise error
        return a + b

    counted = counting(add)
    result = analyse(counted)
    assert (result.cause, bool(result.stopped)) == ("unexplained", True)
    assert not any("No failure was found" in line or "longest tried" in line for line in result.summary)


def raises_when(condition):
    def add(a, b):
        if condition(a, b):
            raise IndexError("the carry ran off the end")
        return a + b

    return add


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize(
    "condition",
    [lambda a, b: a + b == 100_000, lambda a, b: a % 3 == 0, lambda a, b: a % 1000 + b % 1000 == 999 and a % 7 == 0],
    ids=["rare", "common", "very rare"],
)
def test_an_exception_on_a_problem_is_a_failure_on_it(condition, batched):
    add = raises_when(condition)
    asked = (lambda first, second: list(map(add, first, second))) if batched else add
    verdict = interp.explain(asked, digits=5, problems=1000, batched=batched)
    assert (verdict.cause, verdict.stopped) == ("exception", None)
    assert all(condition(int(wrong["a"]), int(wrong["b"])) for wrong in verdict.counterexamples)
    a, b = map(int, re.search(r"On (\d+) \+ (\d+), it raises IndexError", " ".join(verdict.summary)).groups())
    assert condition(a, b)


def test_exceptions_are_counted_under_their_own_name():
    found = interp.carry_breakdown(raises_when(lambda a, b: a == 7), digits=1)
    assert (found.accuracy, found.first_errors["exception"], found.first_errors["malformed"]) == (0.9, 10, 0)


def test_a_function_that_only_raises_is_refused_with_its_problem():
    with pytest.raises(InputError, match=r"add\(\d+, \d+\) raised IndexError"):
        interp.explain(raises_when(lambda a, b: True))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"calls": 0}, "--calls must be 20 or more"),
        ({"calls": 20.5}, "calls must be a whole number"),
        ({"calls": "many"}, "calls must be a whole number"),
        ({"sums_below": 1}, "--sums-below must be 2 or more"),
        ({"sums_below": 10**70}, "--sums-below is over the limit"),
    ],
    ids=str,
)
def test_a_bad_option_is_refused_before_any_call(options, message):
    add = counting(lambda a, b: a + b)
    with pytest.raises(InputError, match=message):
        interp.explain(add, **options)
    assert not add.asked


def test_a_file_alone_takes_a_model_first_and_its_neighbours_and_subprocesses_do_no_harm(tmp_path):
    (tmp_path / "datasets.py").write_text("SLIP = 10")
    (tmp_path / "entry.py").write_text(
        "import subprocess, datasets\n"
        "def build_model():\n"
        "    subprocess.run(['echo', 'loading'])\n"
        "    return {'slip': datasets.SLIP}, {'name': 'toy'}\n"
        "def add(model, a, b):\n"
        "    return a + b - model['slip'] * (a % 10 + b % 10 > 9)\n"
    )
    command = [INTERP, "explain", "--adder", tmp_path / "entry.py", "--calls", "1000", "--json"]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    verdict = json.loads(ended.stdout)
    assert (verdict["cause"], verdict["columns"]) == ("carry", [1])
    assert "loading" in ended.stderr
