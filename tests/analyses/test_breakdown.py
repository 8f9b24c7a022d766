import re

import pytest
from helpers import digit, schoolbook
from planted import by_column, column_sum, drops_beyond

import interp
from interp.results.result import for_reading


def test_overall_accuracy_is_that_of_uniform_problems_not_balanced_ones():
    result = interp.carry_breakdown(lambda a, b: schoolbook(a, b, 3, lambda _, travel: travel <= 1)[0])
    assert result.accuracy == pytest.approx(0.91, abs=0.01)
    assert [row["accuracy"] for row in result.by_depth] == [1, 1, 0, 0]
    assert min(row["problems"] for row in result.by_depth) > 400
    assert result.first_errors["dropped-carry"] == round((1 - result.accuracy) * result.problems)
    assert all(int(row["a"]) + int(row["b"]) == int(row["sum"]) != int(row["said"]) for row in result.wrong_sums)


def test_exhaustive_scores_every_problem_and_says_so(trained):
    run = trained("e-rotary", digits=2, positions="rotary", steps=1000)
    scores, result = interp.evaluate(run, exhaustive=True), interp.carry_breakdown(run, exhaustive=True)
    assert [row["problems"] for row in result.by_depth] == [3025, 6525, 450]
    assert (scores.problems, scores.free_running) == (10_000, result.accuracy)
    assert "training problems included" in scores.summary[0]


def test_one_layer_without_positions_stays_under_the_exact_bound_for_the_ones(order_blind):
    assert 0.1 < interp.carry_breakdown(order_blind).by_column[0]["accuracy"] < 0.22515 + 0.01


def test_a_right_adders_influence_is_the_true_sums():
    table = interp.influence(lambda a, b: a + b).table
    assert table["changed"].equals(table["should"])
    assert table.query("input == 'a1'")["changed"].tolist()[:2] == [0, 1]


def test_the_influence_map_names_a_column_that_no_carry_reaches():
    summary = interp.influence(lambda a, b: a + b - 10 * (a % 10 + b % 10 > 9)).summary
    assert summary[0].startswith("Changing a0 changes the digit in the tens on 0% of sums. In a right adder")


def sentences(result):
    return " ".join(result.summary)


def test_twins_and_the_summary_tell_distance_from_a_sum_near_ten():
    far = interp.carry_breakdown(drops_beyond(1, 4), digits=4, problems=3000)
    assert [row["twins"] for row in far.by_depth] == [None, 1, 1, 1, 1]
    assert "wrong 100% of the time if its carry came through a 9, and on average 0% if" in sentences(far)
    assert "if the column below sums to" not in sentences(far)
    near = interp.carry_breakdown(by_column(4, column_sum, lambda total, x, y: total > 10), digits=4, problems=3000)
    assert "if the column below sums to 7, 8, 10 or 11, and on average 0% if" in sentences(near)
    assert "came through a 9" not in sentences(near)


def test_twins_fail_too_when_the_nines_are_the_trouble():
    result = interp.carry_breakdown(lambda a, b: a + b + 30 * (digit(a, 1) + digit(b, 1) == 9), problems=2000)
    assert (result.by_depth[3]["accuracy"], result.by_depth[3]["twins"]) == (0, 0)


def test_the_differences_and_the_grid_show_a_wrong_table_entry():
    result = interp.carry_breakdown(lambda a, b: a + b - 10 * ((digit(a, 1), digit(b, 1)) == (7, 8)))
    assert [(row["difference"], row["share"]) for row in result.by_difference] == [(-10, 1)]
    assert [(row["column"], row["a"], row["b"], row["share"]) for row in result.by_digits if row["errors"]] == [
        (1, 7, 8, 1)
    ]
    assert all(result.figure(name).data for name in ("difference", "digits"))


def test_the_deepest_class_is_not_left_looking_easy(one_layer_highest_first):
    result = interp.carry_breakdown(one_layer_highest_first)
    assert result.by_single_carry[0]["high"] < result.by_depth[3]["low"]
    assert "all its answers lie between 1000 and 1008" in sentences(result)


def test_influence_forges_answer_digits_and_finds_no_fault_only_where_there_is_none(baseline, no_mask):
    honest, copying = interp.influence(baseline), interp.influence(no_mask)
    assert "Teacher-forced" in honest.details[0]
    assert {(row["input"], row["column"]) for row in honest.influence if row["input"] == "s2"} == {("s2", 3)}
    assert any(row["input"] == "s1" and row["column"] == 1 and row["changed"] > 0.9 for row in copying.influence)
    assert "It also leans on the answer that it is shown" in sentences(copying)
    assert "No digit of the problem is shown to matter more" in sentences(interp.influence(lambda a, b: a + b))
    leaky = interp.influence(lambda a, b: a + b + (digit(a, 2) == 0))
    assert "Changing a2 changes the digit in the ones" in sentences(leaky)


def test_the_differences_are_a_fair_sample_of_rows_that_come_in_order(monkeypatch):
    monkeypatch.setattr("interp.analyses.breakdown.measure._MOST_SUMS", 1000)
    result = interp.carry_breakdown(lambda a, b: a + b + 1 + (b >= 50), digits=2, exhaustive=True)
    assert [row["share"] for row in result.by_difference] == pytest.approx([0.5, 0.5], abs=0.05)


def test_a_dropped_borrow_is_called_one_and_its_json_keeps_its_name():
    def never_borrows(a, b):
        return sum((a // place - b // place) % 10 * place for place in (1, 10, 100))

    breakdown = interp.carry_breakdown(never_borrows, digits=3, operation="subtract", problems=500)
    assert breakdown.first_errors["dropped-carry"] > 100
    assert "A dropped borrow gives +10 or +100" in breakdown.captions["difference"]
    assert breakdown.figure("errors").data[0].name == "dropped-borrow"
    assert "dropped-borrow" in for_reading(breakdown, "evidence")["First errors"]["kind"].tolist()
    text = " ".join([*breakdown.summary, *breakdown.details, *breakdown.captions.values()])
    assert not re.search(r"\bcarr|\bsums?\b|9s", text)
