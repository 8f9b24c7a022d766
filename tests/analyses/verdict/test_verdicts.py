"""Faults are planted, and the verdict must name them."""

import random

import numpy as np
import pandas as pd
import pytest
from helpers import DATA, digit, schoolbook, with_digit
from planted import blind, by_column, column_sum, drops_beyond, guesses, luck, sometimes, spurious_after_nines

import interp
from interp.analyses.timeline import measure as learning

PLANTED = {
    "perfect": (lambda a, b: a + b, 3, "none", []),
    "perfect, 64 digits": (lambda a, b: str(a + b), 64, "none", []),
    "drops every carry": (drops_beyond(0, 3), 3, "carry", [1, 2, 3]),
    "drops beyond depth 1": (drops_beyond(1, 3), 3, "carry", [2, 3]),
    "drops beyond depth 2": (drops_beyond(2, 3), 3, "carry", [3]),
    "drops beyond depth 3 of 5": (drops_beyond(3, 5), 5, "carry", [4, 5]),
    "drops into the hundreds": (lambda a, b: schoolbook(a, b, 4, lambda column, _: column != 2)[0], 4, "carry", [2]),
    "spurious after nines": (spurious_after_nines(2), 3, "carry", [2]),
    "spurious into the top": (spurious_after_nines(3), 3, "carry", [3]),
    "always carries into the tens": (lambda a, b: a + b + 10 * (a % 10 + b % 10 < 10), 3, "carry", [1]),
    "guesses the ones": (guesses(0), 3, "unlearned-column", [0]),
    "guesses the tens": (guesses(1), 3, "unlearned-column", [1]),
    "says 5 in the hundreds": (guesses(2, [5]), 4, "unlearned-column", [2]),
    "guesses the top": (guesses(3, [0, 1]), 3, "unlearned-column", [3]),
    "takes a's tens from its hundreds": (lambda a, b: with_digit(a, 1, digit(a, 2)) + b, 3, "column-mixup", [1]),
    "takes b's hundreds from its ones": (lambda a, b: a + with_digit(b, 2, digit(b, 0)), 3, "column-mixup", [2]),
    "copies the next answer digit": (lambda a, b: with_digit(a + b, 1, digit(a + b, 2)), 4, "column-mixup", [1]),
    "mixes up sometimes": (sometimes(lambda a, b: with_digit(a, 0, digit(a, 1)) + b), 3, "column-mixup", [0]),
    "sees a bag of digits": (blind, 3, "order-blind", [0, 1, 2]),
    "says no number": (sometimes(lambda a, b: "many"), 3, "malformed", [0]),
    "random answers": (lambda a, b: luck(a, b).randrange(2000), 3, "unexplained", []),
    "some random answers": (sometimes(lambda a, b: luck(a, b).randrange(2000)), 3, "unexplained", []),
    "some random digits": (sometimes(lambda a, b: guesses(a % 4)(a, b)), 3, "unexplained", []),
    "slips by one either way": (
        sometimes(lambda a, b: with_digit(a + b, 1, (digit(a + b, 1) + luck(a, b).choice([1, 9])) % 10)),
        *(3, "unexplained", []),
    ),
    "always zero": (lambda a, b: 0, 3, "unexplained", []),
}


def measured(verdict, kind):
    experiments = [e for found in verdict.evidence + verdict.vetoed for e in found["measurements"]["experiments"]]
    return next(experiment for experiment in experiments if experiment["kind"] == kind)


@pytest.mark.parametrize("name", PLANTED)
def test_a_scripted_fault_is_named_with_its_columns(name):
    function, digits, cause, columns = PLANTED[name]
    verdict = interp.explain(function, digits=digits, problems=2000 if digits < 10 else 200)
    assert (verdict.cause, verdict.columns) == (cause, columns)
    assert sum(found["share"] for found in verdict.evidence) == pytest.approx(float(cause != "none"))


def test_deep_carries_are_found_when_overall_accuracy_is_above_999():
    verdict = interp.explain(drops_beyond(4, 6), digits=6)
    assert verdict.accuracy > 0.999
    assert (verdict.cause, verdict.columns, verdict.evidence[0]["depths"]) == ("carry", [5, 6], [5, 6])
    assert measured(verdict, "carry-turned")["treated"]["share"] == 0


def test_two_faults_are_ranked_by_their_share():
    verdict = interp.explain(
        lambda a, b: with_digit(drops_beyond(1, 4)(a, b), 4, luck(a, b).randrange(10)) if a % 5 else None,
        digits=4,
        problems=2000,
    )
    shares = {found["cause"]: found["share"] for found in verdict.evidence}
    assert list(shares.values()) == sorted(shares.values(), reverse=True)
    assert shares["malformed"] == pytest.approx(0.2 / (1 - verdict.accuracy), abs=0.03)
    assert shares["carry"] > 0.05


@pytest.mark.parametrize("name", ["guesses the tens", "sees a bag of digits"])
def test_a_file_of_answers_gets_the_functions_verdict(name):
    function, _, cause, _ = PLANTED[name]
    rng = random.Random(0)
    pairs = [(rng.randrange(1000), rng.randrange(1000)) for _ in range(2000)]
    frame = pd.DataFrame([(a, b, function(a, b)) for a, b in pairs], columns=["a", "b", "prediction"])
    assert interp.explain(frame).cause == cause


def test_a_trained_baseline_has_nothing_to_explain(baseline):
    verdict = interp.explain(baseline)
    assert (verdict.cause, verdict.still_improving, verdict.position) == ("none", False, None)


@pytest.mark.parametrize("column", [0, 1, 2])
def test_cutting_attention_to_a_column_makes_it_unlearned(baseline, column):
    verdict = interp.explain(interp.lesion(baseline, f"column{column}"), problems=1000)
    assert verdict.cause == "unlearned-column"
    assert verdict.columns[0] == column
    assert measured(verdict, "column-follows")["treated"]["share"] < 0.05


def test_without_the_mask_the_future_leaks(no_mask):
    scores, verdict = interp.evaluate(no_mask), interp.explain(no_mask, problems=1000)
    assert scores.teacher_forced >= 0.99 > 0.01 > scores.free_running
    assert verdict.cause == "future-leak"
    assert measured(verdict, "future-forged")["treated"]["share"] > 0.9


def test_one_layer_without_positions_is_order_blind(order_blind):
    assert interp.explain(order_blind, problems=1000).cause == "order-blind"


def test_one_layer_highest_first_fails_on_carries_and_cleaning_its_head_repairs_them(one_layer_highest_first):
    verdict = interp.explain(one_layer_highest_first, problems=2000)
    assert (verdict.cause, verdict.supported) == ("carry", True)
    assert "as an amount" in verdict.headline
    assert verdict.where[0]["component"] == "L0H0"
    assert verdict.where[0]["low"] > verdict.where[0]["control"]


def test_high_digits_are_miswritten_only_if_they_are_right_whenever_they_are_written():
    def cause(otherwise):
        return interp.explain(lambda a, b: (a + b) % 10 if (a + b) % 10 > 1 else otherwise(a + b), digits=2).cause

    assert cause(lambda total: total) == "miswritten"
    assert cause(lambda total: 400 + total % 10) != "miswritten"


def test_a_carry_with_its_edge_in_the_wrong_place_is_no_amount():
    verdict = interp.explain(by_column(3, column_sum, lambda total, x, y: total > 10), problems=3000)
    assert "drops the carry" in verdict.headline


def test_a_textbook_one_layer_run_with_a_column_at_chance_is_not_blamed_on_carries():
    """data/README.md says how this run was chosen."""
    run = interp.load_run(DATA / "textbook-one-layer")
    verdict = interp.explain(run)
    at_chance = [column for column in range(3) if run.history[f"column_{column}"].iloc[-1] < 0.2]
    assert (verdict.cause, verdict.columns) == ("unlearned-column", at_chance)
    assert verdict.still_improving is False


def test_the_breakdown_shows_which_columns_only_inherit_their_errors():
    ones, tens, *_ = interp.carry_breakdown(DATA / "textbook-one-layer").by_column
    assert ones["teacher_forced"] == ones["accuracy"] < 0.2
    assert tens["teacher_forced"] > 0.99 > tens["accuracy"]
    assert "teacher_forced" not in interp.carry_breakdown(lambda a, b: a + b, digits=1).by_column[0]


@pytest.mark.parametrize(
    ("start", "fall", "improving"), [(1.6, 0.4, True), (1.6, 0.1, False), (0.2, 0.1, True), (0.02, 0.02, False)]
)
def test_a_fall_in_loss_counts_even_beside_unlearned_columns(start, fall, improving):
    progress = np.linspace(0, 1, 50)
    history = pd.DataFrame({"step": range(50), "learning_rate": 1.0, "held_out_loss": start - fall * progress})
    assert learning.trend(history).improving is improving


def test_a_run_cut_short_was_still_improving(baseline):
    assert interp.explain(baseline.at(300), problems=1000).still_improving is True


@pytest.mark.parametrize(("positions", "source"), [("none", "causal-mask"), ("rotary", "attention-scores")])
def test_the_source_of_position_is_found(trained, positions, source):
    verdict = interp.explain(
        trained(f"e-{positions}", digits=2, positions=positions, steps=2500 if positions == "none" else 1000)
    )
    assert verdict.position["source"] == source


def test_a_trained_model_without_positions_confuses_places(trained):
    verdict = interp.explain(trained("f", [{"positions": "none"}], steps=1500), problems=3000)
    assert (verdict.cause, verdict.supported) == ("place-confusion", True)
    assert verdict.confused


@pytest.mark.parametrize("digits", [3, 5])
def test_errors_that_survive_a_swap_but_gather_on_like_digits_are_no_confusion(digits):
    def add(a, b):
        tens, hundreds = a // 10 % 10, a // 100 % 10
        total = a + b
        return with_digit(total, 1, 0) if abs(tens - hundreds) <= 1 else total

    assert interp.explain(add, digits=digits).cause != "place-confusion"


def test_a_probe_vetoes_unlearned_for_a_column_that_is_worked_out_and_then_lost(baseline):
    def say_five(module, inputs, logits):
        logits = logits.clone()
        logits[:, baseline.layout.queries[0], 5] += 100
        return logits

    baseline.model.unembed.register_forward_hook(say_five)
    verdict = interp.explain(interp.import_model(baseline.model, layout=baseline.layout), problems=2000)
    assert [vetoed["cause"] for vetoed in verdict.vetoed] == ["unlearned-column"]
    assert measured(verdict, "column-probe")["treated"]["share"] > 0.95
    assert (verdict.cause, verdict.supported) == ("unexplained", False)


@pytest.mark.parametrize("digits", [2, 3])
@pytest.mark.parametrize("guess", [lambda a, b: a, lambda a, b: hash((a, b)) % 10 ** len(str(max(a, b)))])
def test_an_adder_that_only_guesses_a_short_number_has_no_carry_fault(digits, guess):
    verdict = interp.explain(guess, digits=digits, problems=500)
    assert "carry" not in [account["cause"] for account in verdict.evidence]
