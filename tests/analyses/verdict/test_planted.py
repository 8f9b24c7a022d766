"""Every planted fault as a function, and half of them as files. Each cause and each claim is checked."""

import random

import pandas as pd
import pytest
from helpers import digit
from planted import PLANTED
from terms import terms_amiss

import interp

RANDOM_ERRORS = ("random answers", "some random answers", "some random digits", "noise in every digit")
# As functions, these get ten digits, and the others three.
WITH_TEN_DIGITS = [
    *["drops every carry", "says 5 in the tens", "plus ten", "loses a digit", "some random answers"],
    *["a carry never stops", "takes b2 from b0", "two significant figures", "sometimes writes 9 for 6"],
    *["operands to two figures", "never writes a 7"],
]
ALSO_AS_FILES = [
    *["perfect", "drops beyond depth 1", "spurious after nines", "guesses the ones", "takes a1 from a2"],
    *["shifts b left", "plus one", "nearest ten", "noise of 2%", "cut short", "writes 1 for 7", "7 + 8 is 14"],
    *["drops a tenth of carries", "no carry from 5 + 5", "always carries into the hundreds", "guesses two columns"],
    *["exchanges a0 and a1", "shifts a right", "cannot order b0 and b1", "sometimes plus 25", "nearest five"],
    *["swaps two digits", "drops its last digit", "6 + 6 is 15", "sorts both operands"],
    *["a signed register of odd width", "a rough number of tens", "slips by one either way"],
    *["a guessed column, and some refusals"],
]


def pairs(count, lengths, seed):
    rng = random.Random(seed)
    return [[rng.randrange(10 ** rng.choice(lengths)) for _ in "ab"] for _ in range(count)]


def carry_into(column, a, b):
    return int(a % 10**column + b % 10**column >= 10**column)


def by_formula(entry, a, b, said):
    """An entry of `instead`, worked out from its JSON alone."""
    total = entry["constant"]
    for token, weight in entry["terms"].items():
        kind = token.rstrip("0123456789")
        column = int(token.removeprefix(kind) or entry["column"])
        values = {"a": digit(a, column), "b": digit(b, column), "s": digit(said, column)}
        values |= {"carry": carry_into(column, a, b), "over": values["a"] + values["b"] > 9}
        total += weight * values[kind]
    return total % entry["modulus"] or (9 if entry["formula"].endswith("9 for 0") else 0)


def check_the_claims(verdict, add, lengths):
    assert len(repr(verdict).split()) < 200
    assert terms_amiss(verdict) == []
    for wrong in verdict.counterexamples:
        a, b = int(wrong["a"]), int(wrong["b"])
        assert wrong["said"] == "?" or int(wrong["said"]) == int(add(a, b)) != a + b

    for example in [lines.splitlines() for lines in verdict.summary if "\n" in lines]:
        a, b, truth, said = (line.replace("+", "").split()[0] for line in example[:4])
        assert int(a) + int(b) == int(truth)
        assert said == "?" or int(said) == int(add(int(a), int(b)))
        if said.isdigit():  # A negative answer has no one wrong digit to mark.
            marked = len(example[0]) - 1 - example[4].index("^")
            assert digit(int(said), marked) != digit(int(truth), marked) or len(said) > len(truth)
            assert marked in verdict.columns or verdict.cause == "unexplained"

    answered = [(a, b, int(said)) for a, b in pairs(1500, lengths, seed=1) if str(said := add(a, b)).isdigit()]
    for entry in verdict.instead:
        if entry["terms"] is not None and not entry["when"] and len(answered) == 1500 and len(lengths) == 1:
            hits = [by_formula(entry, a, b, said) == digit(said, entry["column"]) for a, b, said in answered]
            assert entry["low"] - 0.06 < sum(hits) / len(hits) < entry["high"] + 0.06, entry


def test_the_faults_that_are_chosen_by_name_exist():
    assert {*WITH_TEN_DIGITS, *ALSO_AS_FILES, *RANDOM_ERRORS} <= PLANTED.keys()


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_fault_in_a_function_gets_its_cause(name):
    digits = 10 if name in WITH_TEN_DIGITS else 3
    add = PLANTED[name].make(digits)
    verdict = interp.explain(add, digits=digits, problems=2000)
    assert verdict.cause in PLANTED[name].causes
    assert bool(verdict.counterexamples) == (name != "perfect")
    assert verdict.supported is not False
    assert name not in RANDOM_ERRORS or (verdict.rules, verdict.instead) == ([], [])
    check_the_claims(verdict, add, [digits])


@pytest.mark.parametrize("name", [*ALSO_AS_FILES, *RANDOM_ERRORS])
def test_a_planted_fault_in_a_file_of_mixed_lengths_gets_its_cause(name):
    planted, lengths = PLANTED[name], range(2, 8)
    add = planted.make(7)
    rows = [(a, b, str(add(a, b))) for a, b in pairs(1500, lengths, seed=0)]
    verdict = interp.explain(pd.DataFrame(rows, columns=["a", "b", "prediction"]), reversed=False)
    assert verdict.cause in planted.causes + planted.as_file
    assert name not in RANDOM_ERRORS or (verdict.rules, verdict.instead) == ([], [])
    check_the_claims(verdict, add, lengths)
