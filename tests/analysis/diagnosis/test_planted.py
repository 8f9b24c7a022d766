"""Every planted fault, at 3 and 10 digits, as a function and as a file."""

import random

import pandas as pd
import pytest
from planted import PLANTED

import interp

RANDOM_ERRORS = ("random answers", "some random answers", "some random digits", "noise in every digit")


@pytest.mark.parametrize("form", ["function", "file"])
@pytest.mark.parametrize("digits", [3, 10])
@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_fault_gets_its_cause(name, digits, form):
    planted = PLANTED[name]
    add = planted.make(digits)
    if form == "function":
        verdict = interp.explain(add, digits=digits, problems=2000)
        assert verdict.cause in planted.causes
    else:
        rng = random.Random(0)
        pairs = [(rng.randrange(10**digits), rng.randrange(10**digits)) for _ in range(2000)]
        verdict = interp.explain(
            pd.DataFrame([(a, b, str(add(a, b))) for a, b in pairs], columns=["a", "b", "prediction"])
        )
        assert verdict.cause in planted.causes + planted.as_file
    assert bool(verdict.counterexamples) == (name != "perfect")
    for wrong in verdict.counterexamples:
        a, b = int(wrong["a"]), int(wrong["b"])
        assert wrong["said"] == "?" or int(wrong["said"]) == int(add(a, b)) != a + b
    if name in RANDOM_ERRORS:
        assert verdict.rules == []
