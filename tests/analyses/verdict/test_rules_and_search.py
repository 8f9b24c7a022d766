import random
import re

import pandas as pd
import pytest
from helpers import digit, with_digit
from planted import by_column, column_sum, drops_beyond, drops_into, luck, right, sometimes, sorts_low_digits

import interp


def file_of(add, rows, lengths=(3,), seed=0):
    rng = random.Random(seed)
    pairs = [[rng.randrange(10 ** rng.choice(lengths)) for _ in "ab"] for _ in range(rows)]
    return pd.DataFrame([(a, b, add(a, b)) for a, b in pairs], columns=["a", "b", "prediction"])


def test_a_rule_is_found_in_plain_words_among_sums_of_unlike_lengths():
    def add(a, b):
        length = len(str(a + b))
        grows = length > max(len(str(a)), len(str(b)))
        return with_digit(a + b, length - 4, luck(a, b).randrange(10)) if grows else a + b

    verdict = interp.explain(file_of(add, 1500, lengths=(7, 8, 9)))
    (rule,) = verdict.rules
    assert (verdict.cause, verdict.supported) == ("blind-spot", None)
    assert rule["when"] == {"from_left": [4, 4], "grows": [1, 1]}
    assert rule["text"] == "in the answer's 4th digit from the left, when the sum is longer than both numbers"
    assert (rule["covers"], rule["rate_elsewhere"]) == (1, 0)
    assert rule["rate"] == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize("seed", range(6))
def test_random_errors_give_no_cause_and_no_rule_at_any_mixture_of_lengths(seed):
    def add(a, b):
        rng = luck(a, b, seed)
        return "".join(str(rng.randrange(10)) if rng.random() < 0.03 * (seed + 1) else d for d in str(a + b))

    verdict = interp.explain(file_of(add, 3000, lengths=range(1, 4 + seed), seed=seed))
    assert (verdict.cause, verdict.rules) == ("unexplained", [])


def test_a_rule_sharpens_a_cause():
    verdict = interp.explain(drops_into(2, 4), digits=4, problems=2000)
    assert (verdict.cause, verdict.supported) == ("carry", True)
    assert verdict.rules[0]["when"] == {"column": [2, 2], "carry_in": [1, 1]}


def test_a_file_with_too_few_errors_says_how_many_more_it_needs():
    frame = file_of(right, 500)
    frame.loc[:6, "prediction"] += 10
    verdict = interp.explain(frame)
    assert (verdict.cause, verdict.errors_needed) == ("unexplained", 5)
    assert "5 more" in verdict.headline
    assert interp.explain(pd.concat([frame] * 10)).errors_needed == 5


# Each touches 1 uniform problem in 5,000.
RARE = {
    "9 + 9 over a sum of 1": lambda a, b: digit(a, 6) + digit(b, 6) == 18 and digit(a, 5) + digit(b, 5) == 1,
    "0 + 0 under a sum of 17": lambda a, b: digit(a, 2) + digit(b, 2) == 0 and digit(a, 3) + digit(b, 3) == 17,
    "four scattered digits": lambda a, b: (digit(a, 1), digit(b, 4), digit(a, 8)) == (9, 0, 0) and digit(b, 6) > 7,
}


@pytest.mark.parametrize("name", RARE)
def test_search_finds_a_rare_fault_within_its_calls_and_shrinks_it(name):
    def add(a, b):
        return a + b + 3000 * RARE[name](a, b)

    verdict = interp.explain(add, digits=10, calls=10_000)
    assert (verdict.cause, verdict.supported) == ("blind-spot", True)
    assert verdict.calls <= 10_000
    assert verdict.rules[0]["built"]["wrong"] >= 0.1 * verdict.rules[0]["built"]["problems"]
    smallest = verdict.counterexamples[0]
    assert RARE[name](int(smallest["a"]), int(smallest["b"]))
    assert len((smallest["a"] + smallest["b"]).replace("0", "")) <= 4


@pytest.mark.parametrize("digits", [1, 3, 10, 30])
def test_search_invents_nothing_in_a_perfect_adder_and_says_what_it_tried(digits):
    verdict = interp.explain(right, digits=digits, calls=10_000)
    assert (verdict.cause, verdict.rules, verdict.counterexamples) == ("none", [], [])
    told = any(f"A search tried {verdict.searched:,} unusual problems" in line for line in verdict.summary)
    assert told == (digits > 1)  # With one digit, the sample has left no problem to try.


def test_depths_come_from_asking_at_every_depth():
    assert interp.explain(drops_beyond(2, 10), digits=10, problems=3000).evidence[0]["depths"] == list(range(3, 11))


def test_confused_places_are_named():
    verdict = interp.explain(sorts_low_digits, problems=2000)
    assert {"column": 0, "digits": ["a0", "a1", "a2"]} in verdict.confused


def test_a_column_that_is_often_wrong_but_follows_its_digits_is_not_unlearned():
    verdict = interp.explain(lambda a, b: with_digit(a + b, 1, 3 * digit(a + b, 1) % 10 ^ 1), problems=2000)
    assert verdict.cause != "unlearned-column"


def test_the_sum_below_tells_a_blurred_threshold_from_a_failed_cascade():
    def weak_sums(add):
        return [row["sum_below"] for row in interp.carry_breakdown(add).by_sum_below if row["accuracy"] < 0.95]

    early, late = (by_column(3, column_sum, lambda total, x, y, least=least: total >= least) for least in (9, 11))
    assert weak_sums(drops_beyond(1, 3)) == [9]
    assert weak_sums(sometimes(early, 0.5, late)) == [8, 9, 10]


def test_a_verdict_is_short_and_its_evidence_comes_on_request():
    short, full = (interp.explain(drops_into(1, 3), problems=1000, evidence=wanted) for wanted in (False, True))
    accuracy, claim, example, best = short.summary
    assert re.fullmatch(r"<lambda> is right on 5\d\.\d% of uniform 3-digit problems\.", accuracy)
    assert claim == "Verdict: carry. It always drops the carry into the tens."
    assert example.splitlines()[-1].index("^") == len(example.splitlines()[0]) - 2
    assert "0% of these errors remain" in best
    assert "95% interval" in repr(full)
    assert "95% interval" not in repr(short)
    assert short.to_dict() | {"summary": None} == full.to_dict() | {"summary": None}


def test_two_causes_that_give_the_same_answers_are_a_near_tie():
    """Keeping the last three digits is also dropping the carry into the thousands."""
    verdict = interp.explain(lambda a, b: (a + b) % 1000, problems=1000)
    assert verdict.evidence[0]["measurements"]["near_tie"] in {"carry", "miswritten"} - {verdict.cause}
    assert any("near tie" in sentence for sentence in verdict.summary)
