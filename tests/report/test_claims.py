"""The report is handed made-up measurements, flat and reversed ones among them. No claim may outlive its numbers."""

import re
from collections import defaultdict
from types import SimpleNamespace

import pandas as pd
import pytest
from helpers import short_study
from hypothesis import given
from hypothesis import strategies as st

from interp.analyses.verdict.measure.context import Context
from interp.report import contents, overview, panels, stories
from interp.study.definition import read_study
from interp.study.statistics import Outcome, summarise
from interp.subjects.networks.sites import Kind, Site
from interp.task.words import Words

SEEDS = [0, 1, 2]
VARIANTS = [
    {"name": "baseline"},
    {"name": "one-layer", "ablations": "one-layer", "expect": [{"cause": "carry"}, {"accuracy": [0.4, 0.6]}]},
    {"name": "control", "ablations": "one-layer", "model": {"heads": 2}, "baseline": "one-layer"},
]
ACCURACIES = st.sampled_from([0.0, 0.5, 0.985, 0.99, 0.9995, 1.0])
RUNS = st.fixed_dictionaries(
    {
        "free_running": ACCURACIES | st.none(),
        "steps_to_99": st.sampled_from([None, 5]),
        "cause": st.sampled_from(["carry", "none", "unexplained", "order-blind"]),
        "still_improving": st.booleans(),
        "holds_up_to": st.sampled_from([None, 2, 3]),
        "length_cause": st.sampled_from(["none", "ending", "not-learned"]),
        "programs": st.sampled_from([None, [], ["adds"], ["guesses"]]),
    }
)
CELLS = st.lists(RUNS, min_size=3, max_size=3) | RUNS.map(lambda run: [run] * 3)


def plan_of(**changes):
    return read_study(short_study(**{"seeds": SEEDS, "variant": VARIANTS} | changes))[0]


PLAN, BY_LENGTH = plan_of(), plan_of(task={"digits": 2, "min_digits": 1, "max_digits": 3})
BY_TASK = plan_of(task={"name": ["addition", "reverse"]}, variant=[{**each, "expect": []} for each in VARIANTS])


def outcome(seed, run):
    row = run | {"seed": seed, "run": f"seed-{seed}", "teacher_forced": 0, "problems": 100, "stopped_at": None}
    row |= {"variant": "", "verdict": None}
    if run["free_running"] is None:
        return Outcome(row | {"cause": None, "stopped_at": "training"})
    wider = f"it is {run['cause']}"
    gist = "it wavers" if run["cause"] == "carry" and run["still_improving"] else wider  # a special case of its cause
    return Outcome(row, gist=gist, wider_gist=wider, traits={"programs": run["programs"]})


def studies(plan):
    def summaries(cells):
        outcomes = [[outcome(*each) for each in enumerate(runs)] for runs in cells]
        return summarise(plan, {cell.folder: own for cell, own in zip(plan.cells, outcomes, strict=True)})

    return st.lists(CELLS, min_size=len(plan.cells), max_size=len(plan.cells)).map(summaries)


def scores(summary):
    return [each.row["free_running"] for each in summary.outcomes]


def learned(summary):
    return [score is not None and score >= 0.99 for score in scores(summary)]


def told(summaries):
    return zip(summaries, stories.stories(summaries, defaultdict(str)), strict=True)


def count_in(text):
    return 3 if "all 3 seeds" in text else int(re.search(r"(\d) of 3 seeds", text)[1])


@given(studies(PLAN))
def test_steps_to_99_are_given_only_if_most_seeds_end_there(summaries):
    table = overview.tables(summaries, PLAN.cells[0].words)["over_seeds"].rows
    for summary, row in zip(summaries, table.to_dict("records"), strict=True):
        assert row["seeds at 99%"].startswith(f"{sum(learned(summary))} of {len(summary.finished)}")
        assert "nan" not in row["seeds at 99%"]
        assert (row["steps to 99%"] != "–") == (2 * sum(learned(summary)) > len(summary.finished))
    assert any("is under 99%" in each for each in overview.warnings(PLAN, summaries)) == any(
        score < 0.99 for score in summaries[0].values("free_running")
    )


@given(studies(PLAN))
def test_a_story_counts_its_seeds_and_calls_none_right_that_is_not(summaries):
    for summary, story in told(summaries):
        text, gist = story["paragraphs"][0]["text"], story["bars"][0]["gist"]
        for seeds, cause in re.findall(r"[Oo]n ([^,.]*), it is ([a-z-]+)(?:\.|$|;)", f"{text} {gist}"):
            assert count_in(seeds) == summary.values("cause").count(cause)
        wavering = sum(run.gist == "it wavers" for run in summary.outcomes)
        for among, alone in re.findall(r"on (\d) of the seeds, it wavers|On ([^,.]*), it wavers", text):
            assert wavering == (int(among) if among else count_in(alone))
        assert ("it wavers" in text) == bool(wavering)
        if "almost always right" in gist:
            assert all(score and score >= 0.999 for score in scores(summary))
        improving = [row["free_running"] for row in summary.finished if row["still_improving"]]
        counts = [count_in(each) for each in re.findall(r"On ([^,.]*) it was still", text)]
        assert counts == [len(improving)] * any(score < 0.99 for score in improving)


@given(studies(PLAN))
def test_a_prediction_is_confirmed_or_refuted_only_by_every_seed(summaries):
    summary, story = list(told(summaries))[1]
    of_the_cause, of_the_range = story["bars"][0]["predictions"]
    causes, within = summary.values("cause"), [score == 0.5 for score in scores(summary)]
    fails_so = causes == ["carry"] * 3 and max(scores(summary)) < 0.999
    assert (of_the_cause["outcome"] == "confirmed") == fails_so
    only_slips = len(causes) == 3 and "none" in causes and min(scores(summary)) >= 0.999
    fails_otherwise = len(causes) == 3 and not {"carry", "unexplained"} & {*causes}
    assert (of_the_cause["outcome"] == "refuted") == (only_slips or fails_otherwise)
    assert (of_the_range["outcome"] == "confirmed") == all(within)
    assert (of_the_range["outcome"] == "refuted") == (len(causes) == 3 and not any(within))


@given(studies(BY_LENGTH))
def test_it_holds_up_to_a_length_only_on_seeds_that_do(summaries):
    for summary, story in told(summaries):
        gist = story["bars"][0]["gist"]
        if "holds up to 3 digits" in gist:
            assert count_in(gist) <= summary.values("holds_up_to").count(3)
        if "fails on longer" in gist:
            assert count_in(gist) == summary.values("length_cause").count("ending")


@given(studies(BY_TASK))
def test_a_part_is_needed_only_if_taking_that_part_away_breaks_every_seed(summaries):
    (row,) = overview.tables(summaries, Words())["needs"].rows.to_dict("records")  # The control takes nothing away.
    for summary in (each for each in summaries if each.cell.variant == "one-layer"):
        said, breaks = row[summary.cell.setting["task"]], None not in scores(summary) and not any(learned(summary))
        assert said.startswith("needed") == (breaks and all(learned(summary.baseline)))
        assert said.startswith("not needed") == all(learned(summary))


@given(studies(PLAN))
def test_programs_are_counted_among_the_seeds_in_which_one_was_sought(summaries):
    table = overview.tables(summaries, PLAN.cells[0].words)["shared"].rows.query("trait == 'Programs'")
    for summary, said in zip(summaries, table["shared"], strict=True):
        sought = summary.values("programs")
        assert ("None was found" in said) == (bool(sought) and not any(sought))
        counts = {trait: (int(some), int(of)) for some, of, trait in re.findall(r"(\d) of (\d).*?program (\w+)", said)}
        assert counts == {found[0]: (sought.count(found), len(sought)) for found in sought if found}


@pytest.mark.parametrize(
    ("second", "claims"),
    [
        ({"ablations": "no-mask"}, {"with one thing changed", "trained again without the causal mask."}),
        ({"ablations": "no-mask", "model": {"heads": 2}}, {"heads = 2 in place of 1"}),
        ({"baseline": "second"}, set()),
    ],
)
def test_the_page_says_that_one_thing_changed_only_if_it_did(second, claims):
    plan = plan_of(seeds=[0], variant=[{"name": "baseline"}, {"name": "second", **second}])
    failed = [outcome(0, {"free_running": None})]
    page = contents.study_page(plan, summarise(plan, {cell.folder: failed for cell in plan.cells}))
    possible = ("with one thing changed", "trained again without the causal mask.", "heads = 2 in place of 1")
    assert {claim for claim in possible if claim in page.partition("</main>")[0]} == claims


HEADS = [Site(Kind.HEAD, layer, head) for layer in range(2) for head in range(2)]


@given(st.lists(st.sampled_from(HEADS), max_size=3), st.permutations(range(3)), st.permutations(range(12)), st.data())
def test_a_storys_map_is_of_the_head_that_is_at_fault_or_that_serves_its_column(faulty, columns, masses, data):
    located = list(zip(faulty, columns, strict=False))
    sites = [
        SimpleNamespace(column=column, location=SimpleNamespace(cleaning=SimpleNamespace(site=head)))
        for head, column in located
    ]
    mass = dict(zip([(head, place) for head in HEADS for place in range(3)], masses, strict=True))
    rows = [{"layer": h.layer, "head": h.head, Words().place_key: place, "mass": m} for (h, place), m in mass.items()]
    looks, column = SimpleNamespace(alignment=pd.DataFrame(rows), words=Words()), data.draw(st.integers(0, 2))
    shown = panels.head_in_question(Context(sites=sites), looks, [column])
    best_aligned = max(HEADS, key=lambda head: mass[head, column])
    assert shown == ({place: head for head, place in located}.get(column, best_aligned), column)
