"""Rules put to the test: on problems that are built to fit them, an adder must really fail."""

from dataclasses import replace

import numpy as np
import torch

from interp.analysis.behaviour.observation import ask
from interp.analysis.diagnosis import search
from interp.analysis.diagnosis.case import SIGNIFICANT, Case
from interp.analysis.diagnosis.rules import MOST_CONDITIONS, Rule, digits_at_stake, grow
from interp.analysis.stats import Share
from interp.subjects.ladder import Adder
from interp.task import sampling
from interp.task.building import built_to_fit
from interp.task.features import When, features, meeting
from interp.task.marking import Marks
from interp.task.problems import Problems

# Of the problems built to fit a rule, an adder that is otherwise right must fail this share.
LEAST_FAILED = 0.1
_BUILT = 200
_FAILURES_FOLLOWED = 8
_LEAST_FAILURES = 5


def with_built_problems(case: Case, adder: Adder, rule: Rule) -> Rule:
    marks, _ = _ask_fitting(case, adder, rule.when, case.problems_at(np.flatnonzero(rule.rows)), seed=0)
    return replace(rule, built=Share.of(~marks.rows["correct"])) if len(marks.rows) else rule


def rule_for_rare_failures(case: Case, adder: Adder) -> Rule | None:
    """Too few errors to grow a rule on, so ask for more around them. The rule is scored on new problems only."""
    failures = case.problems_at(np.flatnonzero(case.wrong))
    rule = _rule_around(case, adder, failures[:_FAILURES_FOLLOWED])
    if rule is None and len(failures) > 1:  # They may be of several kinds.
        rule = _rule_around(case, adder, failures[:1])
    return rule


def _rule_around(case: Case, adder: Adder, failures: Problems) -> Rule | None:
    assert case.problems is not None
    near = sampling.without_repeats(Problems.join([case.problems, search.neighbourhood(adder, failures)]))
    if len(near) == len(case.problems):
        return None
    marks, problems = ask(adder, near[len(case.problems) :])
    marks, problems = Marks.join([case.marks, marks]), Problems.join([case.problems, problems])
    rule = None
    for seed in (1, 2):  # A first rule's own test shows where it is too wide, so it is grown again.
        known = Case(adder, marks, marks, np.ones(len(problems), dtype=bool), problems)
        first = marks.cells["first"].to_numpy()
        when = grow(known.features, first, digits_at_stake(known), MOST_CONDITIONS + 1)
        covered = known.rows_of(marks.cells[first & meeting(when, known.features)])
        if not when or (rule and when == rule.when):
            break
        built, asked = _ask_fitting(known, adder, when, known.problems_at(np.flatnonzero(covered)), seed)
        if not len(asked):
            break
        scored = _scored(case, when, built)
        rule = scored if _holds(case, scored) else rule
        marks, problems = Marks.join([marks, built]), Problems.join([problems, asked])
    return rule


def _ask_fitting(case: Case, adder: Adder, when: When, examples: Problems, seed: int) -> tuple[Marks, Problems]:
    """Only problems that the case does not hold, unless so few fit that it holds most of them."""
    assert case.problems is not None
    count = max(1, min(_BUILT, adder.budget.left // 3))
    built = sampling.without_repeats(built_to_fit(when, examples, count, seed))
    new = ~torch.isin(sampling.problem_keys(built), sampling.problem_keys(case.problems))
    return ask(adder, built[new] if new.sum() > len(built) / 2 else built)


def _scored(case: Case, when: When, built: Marks) -> Rule:
    cells = case.marks.cells
    first, inside = cells["first"].to_numpy(), meeting(when, case.features)
    rate = Share.of(built.cells["first"].to_numpy()[meeting(when, features(built.cells))])
    elsewhere = Share.of(first[digits_at_stake(case) & ~inside])
    rows = case.rows_of(cells[first & inside])
    return Rule(when, Share.of(inside[first]), rate, elsewhere, True, rows, Share.of(~built.rows["correct"]))


def _holds(case: Case, rule: Rule) -> bool:
    assert rule.built is not None
    often = rule.built.hits >= _LEAST_FAILURES and rule.built.value >= LEAST_FAILED
    return often and rule.covers.hits > 0 and rule.built.chance_of_exceeding(Share.of(case.wrong)) < SIGNIFICANT
