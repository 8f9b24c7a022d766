import pandas as pd
import pytest
import torch
from helpers import schoolbook
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import interp
from interp.analysis import linear
from interp.analysis.result import to_csv
from interp.analysis.stats import Share, mean_interval, percent


@given(st.integers(1, 10**6), st.floats(0, 1))
def test_intervals_are_wilsons(total, share):
    own = Share(round(share * total), total)
    assert (own.low, own.high) == pytest.approx(
        stats.binomtest(own.hits, total).proportion_ci(method="wilson"), abs=1e-6
    )


def test_mean_intervals_are_students():
    found, theirs = mean_interval([1, 2, 6]), stats.ttest_1samp([1, 2, 6], 0).confidence_interval()
    assert (found["low"], found["high"]) == pytest.approx(theirs)


@pytest.mark.parametrize(
    ("share", "text"),
    [(1, "100%"), (0.999999, "99.9999%"), (0.9996, "99.96%"), (0.9999, "99.99%"), (0.5, "50.0%"), (2e-5, "0.002%")],
)
def test_a_near_miss_is_never_shown_as_perfect(share, text):
    assert percent(share) == text


def test_text_that_would_be_a_formula_stays_text_in_csv():
    assert (
        to_csv(pd.DataFrame({"name": ["=1+1", "plain"], "value": [-1.5, None]})) == "name,value\n'=1+1,-1.5\nplain,\n"
    )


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


def test_alignment_is_the_attention_on_the_columns_operands(baseline):
    pattern = baseline.model.run_with_cache(baseline.tokens("123+456"))[1]["pattern", 1][0, 0]
    table = interp.attention_map(baseline, "123+456").table.query("layer == 1")
    assert table["mass"].tolist() == pytest.approx(
        [(pattern[7 + c, 2 - c] + pattern[7 + c, 6 - c]).item() for c in range(3)]
    )
    assert table["uniform"].tolist() == pytest.approx([2 / 8, 2 / 9, 2 / 10])


def test_a_probe_finds_a_rare_planted_feature_and_nothing_in_noise():
    rng = torch.Generator().manual_seed(0)
    labels, sites = (torch.rand(3000, generator=rng) < 0.05).long(), torch.randn(2, 3000, 32, generator=rng)
    sites[0, :, 3] = 0.1 * sites[0, :, 3] + labels
    view = linear.Whitened.of(sites, 1500)
    planted, noise = (
        linear.balanced_accuracy(own, labels[1500:]) for own in linear.fit(view.train, labels[:1500]).predict(view.test)
    )
    assert planted["accuracy"] > 0.99
    assert noise["low"] < 0.5 < noise["high"]


def test_probes_come_with_controls_that_show_the_giveaway(baseline):
    result = interp.probe(baseline, columns=[2], components=True, problems=1500)
    table = result.table.set_index(["feature", "cases", "site"]).sort_index()
    assert set(result.table["feature"]) == {"carry-in", "carry-out", "sum-is-9", "column-sum", "position"}
    assert {"embed", "L1 post", "L0H0", "L1MLP"} <= set(result.table["site"])
    assert result.given_away == {"carry-in": [2]}
    assert table.loc["carry-in", "sum-9", "embed"]["untrained"] > 0.95
    learned = table.loc["column-sum", "all"].nlargest(1, "accuracy").iloc[0]
    assert learned["low"] > max(learned["untrained"], learned["control"])
    assert table.loc["position", "all", "embed"]["tokens"] < 0.25
    assert all(result.figure(name).data for name in result.captions)
    assert {"embeddings", "activations"} <= set(result.captions)


def test_the_timeline_shows_alignment_rising(baseline):
    result = interp.timeline(baseline)
    masses = result.tables["alignment"].groupby("step")["mass"].mean()
    assert masses[0] < 0.3 < 0.5 < masses[1000]
    assert result.steps_to_99 == baseline.history.query("free_running >= 0.99")["step"].min()
