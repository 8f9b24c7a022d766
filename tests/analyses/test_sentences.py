"""Each view is handed made-up measurements, flat and reversed ones among them. No claim survives numbers that deny it.

The shares are drawn without regard to each other, so a claim's two numbers come in every order.
"""

import re
from dataclasses import replace

import pandas as pd
import pytest
import torch
from helpers import DATA
from hypothesis import given
from hypothesis import strategies as st
from made_up import RATES, SHARES, numbers, said, some, with_shares

import interp
from interp.analyses.attention import show as attention
from interp.analyses.attention.measure import attention_map
from interp.analyses.attribution.measure import logit_lens
from interp.analyses.attribution.show import show_lens
from interp.analyses.breakdown import show as breakdown
from interp.analyses.breakdown.measure import carry_breakdown
from interp.analyses.direction import show as direction
from interp.analyses.direction.measure import CarryDirection, Interchange
from interp.analyses.influence import show as influence
from interp.analyses.influence.measure import influence as measure_influence
from interp.analyses.lesions import show as lesions
from interp.analyses.lesions.measure import LesionScan
from interp.analyses.patching.measure.carries import patch_carry
from interp.analyses.patching.show.carries import show_carry
from interp.analyses.probes.measure.carries import probe_columns
from interp.analyses.probes.measure.probes import CONTROL_HIGHS
from interp.analyses.probes.show import carries as probes
from interp.analyses.rescue import show as rescue
from interp.analyses.rescue.measure import judge
from interp.analyses.scaling import show as scaling
from interp.analyses.scaling.measure import Scaling
from interp.analyses.timeline.measure import Trend
from interp.analyses.timeline.show import trend_sentence
from interp.analyses.tools.observation import observe
from interp.analyses.verdict.measure.context import Context
from interp.analyses.verdict.measure.explain import explain
from interp.analyses.verdict.measure.hypothesis import Experiment, Outcome
from interp.analyses.verdict.measure.statements import Amount, Statement
from interp.analyses.verdict.measure.where import Cleaning, FaultSite, Location
from interp.analyses.verdict.show import evidence
from interp.analyses.verdict.show import verdict as verdict_view
from interp.stats import Share, exceeds
from interp.subjects.functions import FunctionAdder
from interp.subjects.networks.sites import Kind, Site
from interp.task.arithmetic.rules import DECIMAL, Arithmetic
from interp.task.arithmetic.words import words_of
from interp.task.hints import scrambled

HEAD = Site(Kind.HEAD, 0, 0)


@pytest.fixture(scope="module")
def run():
    return interp.load_run(DATA / "runs" / "d")


@pytest.fixture(scope="module")
def measured(run):
    return {
        "attention": attention_map(run, count=20),
        "lens": logit_lens(run, 50),
        "breakdown": carry_breakdown(observe(run, 300)),
        "influence": measure_influence(run, 20),
        "probes": probe_columns(run, ["carry-in"], [1, 2], count=300, at_operands=False),
        "patching": patch_carry(run),
    }


@pytest.fixture(scope="module")
def ruled():
    """A verdict that has a rule, a formula and every experiment that a function can be put to."""
    add = FunctionAdder(lambda a, b: a + b - 10 * (a % 10 + b % 10 == 10), digits=3)
    return explain(observe(add, 2000))


@given(SHARES, st.lists(SHARES, max_size=3), st.booleans())
def test_a_word_for_how_often_fits_the_rate_in_every_column(rate, by_column, has_an_exception):
    word = Statement({}, rate, by_column, has_an_exception).how_often
    assert word != "always" or (rate.hits == rate.total and not has_an_exception)
    assert word != "usually" or (rate.low > 0.5 and not any(share.high < 0.5 for share in by_column))
    assert word != "now and then" or rate.value <= 0.05


@pytest.mark.parametrize("arithmetic", [DECIMAL, Arithmetic(10, "subtract")], ids=str)
@given(over=some(RATES, 3), under=some(RATES, 3))
def test_a_carry_is_an_amount_only_if_it_is_commoner_the_more_it_is_due(arithmetic, over, under):
    right, (least, most) = {}, arithmetic.sum_range
    for total in range(least, most + 1):
        excess = arithmetic.excess(total)
        rate = sorted(over)[min(excess - 1, 2)] if excess > 0 else under[min(-excess, 2)]
        right[total] = Share(round(200 * rate), 200)
    if amount := Amount.shown_by(right, 1, arithmetic):
        sentence = evidence.amount_sentence(amount, words_of(arithmetic))
        ((near, clear),) = numbers(r"It does so % .*, and % when", sentence)
        assert near < clear if "should always" in sentence else near > clear
        assert min(max(over), max(under[1:])) > 0.5


def test_a_fading_is_an_amount_and_a_flat_rate_is_not():
    def amount(carries):
        right = {total: Share(round(500 * abs((total < 10) - carries(total))), 500) for total in range(19)}
        return Amount.shown_by(right, 1, DECIMAL)

    assert amount(lambda total: 1 / (1 + 3 ** (9.5 - total))).near == 10
    assert amount(lambda total: 0.15) is None
    assert amount(lambda total: total > 10) is None


@given(shares=some(SHARES, 6))
def test_a_verdict_tells_no_rule_and_no_test_that_its_numbers_deny(ruled, shares):
    (account,), (built, elsewhere, turned, kept, wrong, wrong_elsewhere) = ruled.accounts, shares
    experiments = (
        Experiment("carry-turned", turned, kept, Outcome.of(supports=exceeds(kept, turned))),
        Experiment("built", built, elsewhere, Outcome.of(supports=exceeds(built, elsewhere))),
    )
    rule = replace(account.findings[0].rule, rate=wrong, rate_elsewhere=wrong_elsewhere)
    finding = replace(account.findings[0], experiments=experiments, rule=rule, rate=built)
    verdict = replace(ruled, findings=[finding], accounts=[replace(account, findings=[finding])])
    text = said(verdict_view.show(verdict, Context()))
    assert ("When the ones sum to 10" in text) == exceeds(built, elsewhere)
    assert not re.search("sum to 10, it (always|usually)", text) or built.value > 0.5
    higher_first = [
        *numbers("this error on % of random problems that fit the rule, and on %", text),
        *numbers("% of the digits that meet it are wrong, and % of the others", text),
        *numbers(r"predicts % of the wrong [^.]*\. Always guessing the commonest predicts %", text),
        *(pair[::-1] for pair in numbers(r"Then % of these errors remain\. [^%]*? instead, % do", text)),
    ]
    assert all(first > second for first, second in higher_first)
    assert bool(verdict.with_rules) == exceeds(built, elsewhere)


@pytest.mark.parametrize("column", [0, 1, 2])
def test_where_is_only_of_the_column_that_the_headline_is_about(ruled, column):
    location = Location(Cleaning(column, HEAD, 9, "s1", ((),)), {0: Share(99, 100)}, Share(50, 100), None)
    result = verdict_view.show(ruled, Context(sites=[FaultSite(column, Share(50, 100), 3, location)]))
    assert any(sentence.startswith("Where:") for sentence in result.summary) == (column == 1)


@given(masses=some(RATES, 3), uniform=RATES)
def test_a_head_lines_up_only_what_it_looks_at_more_than_evenly(run, measured, masses, uniform):
    looks = measured["attention"]
    text = said(attention.show(run, replace(looks, alignment=looks.alignment.assign(mass=masses, uniform=uniform))))
    if "L0H0 lines up" in text:
        assert max(masses) > uniform
    assert ("cannot be told" in text) == (uniform == 1)
    assert "L0H0 lines up the columns" not in text or min(masses) > uniform


@given(shares=some(SHARES, 8))
def test_a_breakdown_contrasts_only_rates_that_differ(measured, shares):
    real, (near, clear, far, new), by_depth = measured["breakdown"], shares[:4], shares[4:]
    table = with_shares(real.by_depth, by_depth)
    text = said(breakdown.show(replace(real, near_the_edge=(near, clear), from_afar=(far, new), by_depth=table)))
    assert all(hard > easy for hard, easy in numbers("is wrong % of the time if [^%]*?, and on average % if", text))
    if "Accuracy is lowest" in text:
        assert min(share.high for share in by_depth) < max(share.low for share in by_depth)


def test_a_breakdowns_rates_by_the_sum_below_are_those_of_its_figure():
    result = interp.carry_breakdown(DATA / "verdicts" / "no-pos-checksum", problems=3000)
    rows = pd.DataFrame(result.by_sum_below).query("sum_below in (7, 8, 10, 11)")
    ((near,),) = numbers("is wrong % of the time if the column below", said(result))
    assert near == pytest.approx(100 - 100 * rows["correct"].sum() / rows["problems"].sum(), abs=0.06)


@given(shares=some(SHARES, 4))
def test_a_probe_beats_only_the_controls_of_its_own_column(run, measured, shares):
    (probing, carries), by_column = measured["probes"], {1: shares[:2], 2: shares[2:]}
    own, control = ([by_column[column][which] for column in probing.scores["column"]] for which in (0, 1))
    scores = with_shares(probing.scores, own)
    for name, high in CONTROL_HIGHS.items():
        scores[name], scores[high] = [share.value for share in control], [share.high for share in control]
    claim = re.search(
        r"beats all three controls in ([^.]*)", said(probes.show(run, replace(probing, scores=scores), carries))
    )
    for column, place in ((1, "tens"), (2, "hundreds")):
        assert bool(claim and place in claim[1]) == (by_column[column][0].low > by_column[column][1].high)


@given(rates=some(RATES, 3))
def test_the_answer_takes_shape_only_where_most_of_a_real_rise_is(run, measured, rates):
    lens = measured["lens"]
    by_site = dict(zip(dict.fromkeys(lens["site"]), rates, strict=True))
    text = said(show_lens(run, lens.assign(accuracy=[by_site[site] for site in lens["site"]])))
    for there, before in numbers("stopped there, % of [^%]*? earlier, %", text):
        assert there - before > max(10, 50 * (rates[-1] - rates[0]))


@given(shares=some(SHARES, 4))
def test_a_part_is_needed_only_if_every_way_of_cutting_it_does_harm(run, shares):
    intact, *cut = shares
    text = said(lesions.show(run, LesionScan(intact, {HEAD: dict(zip("abc", cut, strict=True))}, [])))
    assert ("The model needs L0H0" in text) == all(share.high < intact.low for share in cut)


@given(shares=some(SHARES, 3))
def test_a_factor_does_better_or_worse_only_than_the_model_as_it_is(run, shares):
    accuracy = dict(zip((0, 1, 2), shares, strict=True))
    text = said(scaling.show(run, Scaling(["L0H0"], accuracy, [accuracy])))
    assert all(better > 100 * accuracy[1].value for (better,) in numbers("does better with [^%]*? gets %", text))
    assert all(worse < 100 * accuracy[1].value for (worse,) in numbers("does worst at [^%]*? with %", text))


@given(flipped=RATES, effect=RATES, told_apart=st.booleans())
def test_what_is_said_of_a_patch_fits_both_the_logits_and_the_answers(run, measured, flipped, effect, told_apart):
    real = measured["patching"]
    table = real.patching.table.assign(flipped=flipped, effect=effect)
    text = said(show_carry(run, replace(real, patching=replace(real.patching, table=table, told_apart=told_apart))))
    assert ("passes through L" in text) == (told_apart and flipped >= 0.5)
    assert ("No one part holds" in text) == (told_apart and max(flipped, effect) < 0.5)


def test_what_a_model_copies_from_the_answer_ahead_is_not_called_its_carry(no_mask):
    patched = interp.patch(no_mask, pairs=20)
    assert patched.routes == []
    assert "That need not be the carry into the hundreds" in said(patched)
    assert "The carry into the hundreds passes" not in said(patched)


@given(before=st.floats(0.01, 3), share_left=st.floats(0.5, 1.2))
def test_a_loss_has_levelled_off_only_if_it_has_hardly_fallen(before, share_left):
    sentence = trend_sentence(Trend(False, before, before * share_left, 100, 200))
    assert "levelled off" not in sentence or share_left > 0.97


@given(SHARES)
def test_a_scratchpad_is_used_or_ignored_only_if_forging_it_shows_that(run, measured, changed):
    text = said(influence.show(run, replace(measured["influence"], scratchpad={"t0": changed})))
    assert "It uses t0" not in text or changed.value > 0.02
    assert "It ignores t0" not in text or changed.high < 0.05


@given(along=SHARES, control=SHARES)
def test_a_carry_is_one_direction_only_if_a_made_up_variable_is_not(run, along, control):
    tried = Interchange(run.anatomy.stream[1], 9, along, along)
    text = said(direction.show(run, 1, along.total, CarryDirection(1, [tried], tried, control)))
    assert " is one direction, at" not in text or along.value > 0.9 > control.value


@given(rates=some(RATES, 3), seeds=st.integers(1, 5))
def test_a_hint_rescues_only_if_it_beats_no_hint_and_its_scrambled_copy(rates, seeds):
    noise = 0.01 * torch.rand(3, seeds, generator=torch.Generator().manual_seed(0))
    unaided, hinted, control = (0.99 * torch.tensor(rates)[:, None] + noise).tolist()
    judged = judge(unaided, {"carry": hinted, scrambled("carry"): control}, [])
    if "for want of" in rescue.conclusion("it", judged, words_of(DECIMAL)):
        assert seeds > 1
        assert rates[1] > max(rates[0], rates[2])
