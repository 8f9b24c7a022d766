import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from interp.stats import Share, mean_of


@given(st.integers(1, 10**6), st.floats(0, 1))
def test_each_end_of_an_interval_is_as_far_as_the_score_test_allows(total, share):
    found = Share(round(share * total), total)
    for end in (found.low, found.high):
        assert abs(found.value - end) == pytest.approx(1.959964 * (end * (1 - end) / total) ** 0.5, abs=1e-6)
    assert found.low <= found.value <= found.high
    assert found.low < found.high


def test_mean_intervals_are_students():
    found, theirs = mean_of([1, 2, 6]), stats.ttest_1samp([1, 2, 6], 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(theirs)


@given(st.integers(1, 100_000), st.integers(1, 100_000), st.floats(0, 1), st.floats(-0.02, 0.02))
def test_the_p_values_are_those_of_scipy_stats(total, other_total, rate, gap):
    share, other_rate = Share(round(rate * total), total), min(1.0, max(0.0, rate + gap))
    other = Share(round(other_rate * other_total), other_total)
    fishers = stats.hypergeom.sf(share.hits - 1, total + other_total, share.hits + other.hits, total)
    assert share.chance_of_exceeding(other) == pytest.approx(fishers, rel=1e-6, abs=1e-12)
    binomial = stats.binom.sf(share.hits - 1, total, other_rate)
    assert share.chance_of_as_many(other_rate) == pytest.approx(binomial, rel=1e-6, abs=1e-12)
