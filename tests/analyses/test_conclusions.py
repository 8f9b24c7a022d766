"""As in test_sentences.py, for the views that lead with one conclusion: a program, a claim, a proof, a length."""

from dataclasses import replace

import pytest
from handmade import handmade_adder
from helpers import DATA
from hypothesis import given
from hypothesis import strategies as st
from made_up import SHARES, numbers, said, some

import interp
from interp.analyses.circuit.measure.circuit import find_circuit
from interp.analyses.circuit.show import circuit as circuit_view
from interp.analyses.claim import measure as claims
from interp.analyses.claim import show as claim_view
from interp.analyses.comparison.measure import Side
from interp.analyses.comparison.show import comparison
from interp.analyses.lengths import measure as lengths
from interp.analyses.lengths import show as lengths_view
from interp.analyses.neurons import show as neurons
from interp.analyses.neurons.measure import FilterTest, frequencies
from interp.analyses.tools.observation import observe
from interp.analyses.verify import show as verify_view
from interp.analyses.verify.measure.plans import Leak
from interp.analyses.verify.measure.proving import Attempt
from interp.analyses.verify.measure.search import Search
from interp.analyses.verify.measure.verify import Verification
from interp.stats import Share
from interp.subjects.networks.sites import Kind, Site

# Most conclusions need a share that is close to 1, so those come often.
NEARLY_ALL = st.sampled_from([940, 960, 980, 995, 1000]).map(lambda hits: Share(hits, 1000))
SCORES = NEARLY_ALL | SHARES


@pytest.fixture(scope="module")
def adder():
    return handmade_adder()


@pytest.fixture(scope="module")
def circuit(adder):
    return find_circuit(adder, thorough=False)


@pytest.fixture(scope="module")
def run():
    return interp.load_run(DATA / "runs" / "a")


@given(matches=SCORES, weakest=SCORES, others=NEARLY_ALL)
def test_a_program_is_the_models_only_if_it_matches_and_every_part_passes(adder, circuit, matches, weakest, others):
    first = circuit.program.parts[0]
    interchange = dict.fromkeys(circuit.program.interchange, others) | {first: weakest}
    program = replace(circuit.program, matches=matches, interchange=interchange)
    text = said(circuit_view.show(adder, replace(circuit, program=program)))
    passes = min(weakest.value, others.value) >= 0.95
    assert ("This is the model's program" in text) == (passes and matches.value >= 0.97)
    assert ("fits the model only in part" in text) != ("This is the model's program" in text)
    assert (f"% for {program.part(first)}" in text) <= (weakest.value < 0.95)
    assert ("those lines do not tell all" in text) != passes


@given(shares=st.lists(SCORES, min_size=4, max_size=4))
def test_a_claim_holds_only_if_its_table_keeps_the_answers_and_its_control_does_not(adder, circuit, shares):
    keeps, control, hardest, rival = shares
    scores = claims.Scores(keeps, control, keeps, hardest, rival, adder.sample(1))
    text = said(claim_view.show(adder, "x", claims.Claim(circuit.nodes[0], 2, scores, (), rival, None, None)))
    if text.startswith("Holds"):
        assert keeps.value >= 0.97
        assert keeps.value > control.value
        assert hardest.high >= min(0.97, rival.low)
    assert not text.startswith("Unused") or min(keeps.value, control.value) >= 0.99
    assert ("where the two differ most" in text) <= (hardest.value < rival.value)


@given(
    method=st.sampled_from(["census", "bounds", "search"]),
    found=st.sampled_from([0, 0, 2]),
    open_cases=st.sampled_from([0, 0, 1]),
    is_whole=st.booleans(),
    leak=st.sampled_from([0, 1e-9, 0.3]),
)
def test_it_is_proved_only_with_no_failure_and_no_case_left(run, method, found, open_cases, is_whole, leak):
    failures, worst = run.sample(2)[:found], Leak(Site(Kind.HEAD, 1, 0), 8, leak)
    attempt = None if method == "census" else Attempt(100, open_cases, is_whole, 2.0, 0.01, failures, worst)
    text = " ".join(verify_view.outcome(run, Verification(method, Search(500, failures, 1.0), failures, None, attempt)))
    is_closed = method == "census" or (is_whole and not open_cases)
    assert text.startswith("Fails." if found else "Proved." if is_closed else "Open.")
    assert ("leaks up to" in text) == (text.startswith("Open.") and leak == 0.3)


@given(by_length=some(SCORES, 4))
def test_it_holds_up_to_a_length_only_if_none_on_the_way_is_shown_to_fail(run, by_length):
    uniform = dict(enumerate(by_length, start=1))
    scores = lengths.Scores({"uniform": uniform, "cascades": dict(enumerate(by_length[::-1], start=1)), "unlike": {}})
    text = said(lengths_view.show(run, lengths.Lengths(scores, None)))
    holding = next((digits - 1 for digits, share in uniform.items() if share.high < 0.99), 4)
    assert (f"It holds up to {holding} digit" in text) if holding else ("It holds" not in text)
    assert all(right < 99 for (right,) in numbers(r"it first fails at \d digits?, with % of", text))


@given(shares=some(SHARES, 4))
def test_a_remedy_works_only_if_it_mends_half_and_a_head_is_seen_to_stray(shares):
    control, treated, holding, at_errors = shares
    plain = lengths.Remedy("diluted", control, treated)
    assert not plain.works or 2 * (1 - treated.value) <= 1 - control.value + 1e-9
    realigned = replace(plain, cause="misaligned", of_digits=True, on_target=(holding, at_errors))
    assert not realigned.works or (plain.works and holding.value > at_errors.value)


@pytest.fixture(scope="module")
def waves(run):
    return frequencies(run)


@given(shares=st.lists(SCORES, min_size=3, max_size=3))
def test_it_writes_with_waves_only_if_they_are_enough_and_are_needed(run, waves, shares):
    intact, only_these, without = shares
    text = " ".join(neurons.story(replace(waves, test=FilterTest(*shares)), run.task))
    are_enough = only_these.value >= 0.97 * intact.value
    assert ("It writes its digits with waves" in text) == (are_enough and 2 * without.high < intact.low)
    assert ("they are not enough" in text) != are_enough


@pytest.fixture(scope="module")
def side(adder, circuit):
    by_depth = observe(adder, 100).by_depth
    return Side("", Share(1, 1), by_depth, [], interp.attention_map(adder).tables["alignment"], circuit, [])


@given(accuracies=some(SCORES, 2), by_place=some(SCORES, 6))
def test_a_run_is_the_more_accurate_only_where_the_intervals_part(adder, side, accuracies, by_place):
    first = replace(side, name="first", accuracy=accuracies[0], by_place=by_place[:3])
    second = replace(side, name="second", accuracy=accuracies[1], by_place=by_place[3:])
    difference = comparison.show([adder, adder], [first, second]).difference
    worse, better = sorted((first, second), key=lambda each: each.accuracy.value)
    assert difference.startswith("Neither") == (worse.accuracy.high >= better.accuracy.low)
    assert f"{worse.name} is more accurate" not in difference
    for higher, lower in numbers(f"which {better.name} gets right % of the time and {worse.name} %;", difference):
        assert higher > lower
