"""The marked answers that every analysis of behaviour starts from, whatever gave them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from interp.analysis.stats import Share
from interp.errors import InputError, check_range
from interp.subjects.files.predictions import Predictions
from interp.subjects.ladder import Adder, Subject, require
from interp.subjects.networks.network import Network
from interp.task import sampling
from interp.task.answers import Answers
from interp.task.marking import Marks, mark
from interp.task.problems import Problems

# Generating an answer costs the cube of its length, so long problems get a smaller default sample.
_LONG_DIGITS, _LONG_PROBLEMS = 10, 1000
_MIN_PER_DEPTH = 100
_UNIFORM_SHARE_OF_CALLS = 0.7  # The rest are spread over the depths.


@dataclass(frozen=True, eq=False)
class Observation:
    subject: Subject
    marks: Marks
    problems: Problems | None = None  # the rows of `marks`, where the subject was asked
    balanced: Problems | None = None  # equally many of each depth; None where `marks` has every row there is
    exhaustive: bool = False

    @property
    def adder(self) -> Adder | None:
        return self.subject if isinstance(self.subject, Adder) else None

    @property
    def accuracy(self) -> Share:
        return Share.of(self.marks.rows["correct"])

    @property
    def may_be_only_failures(self) -> bool:
        """Then no share of its rows says how often the model does anything."""
        return isinstance(self.subject, Predictions) and self.subject.may_be_only_failures

    @cached_property
    def forced(self) -> Answers | None:
        """A network's teacher-forced answers to the same problems."""
        if isinstance(self.subject, Network) and self.problems:
            return self.subject.teacher_forced(self.problems)
        return None

    @cached_property
    def forced_marks(self) -> Marks:
        """Each digit judged on its own: a network's are teacher-forced, so that no error is inherited."""
        if self.forced is None or self.problems is None:
            return self.marks
        return mark(self.problems, self.forced, self.subject.order)

    @cached_property
    def at_each_depth(self) -> tuple[Marks, Problems] | None:
        """The answers to the balanced problems. None if there are none, as when a function has stopped."""
        if not (self.adder and self.balanced):
            return None
        marks, problems = ask(self.adder, self.balanced)
        return (marks, problems) if len(problems) else None

    @cached_property
    def by_depth(self) -> pd.DataFrame:
        rows = (self.at_each_depth[0] if self.at_each_depth else self.marks).rows
        return accuracy_table(rows["correct"], rows["depth"])


def accuracy_table(correct: pd.Series, by: pd.Series) -> pd.DataFrame:
    counts = correct.groupby(by).agg(["sum", "size"])
    return pd.DataFrame(
        {by.name: key, "problems": total, "correct": hits, **Share(hits, total).row()}
        for key, hits, total in counts.itertuples()
    )


def usual_count(adder: Adder) -> int:
    return min(adder.affordable, sampling.MAX_PROBLEMS if adder.digits <= _LONG_DIGITS else _LONG_PROBLEMS)


def held_out(adder: Adder, count: int | None) -> Problems:
    """Uniform among the problems that it can be asked."""
    count = usual_count(adder) if count is None else adder.sample_size(count)
    if adder.sums_below is not None:
        check_range("The number of problems", count, 1, sampling.MAX_PROBLEMS)
        return sampling.with_sum_below(adder.sums_below, adder.digits, count)
    return sampling.uniform_among(adder.digits, count, adder.layout.expresses if isinstance(adder, Network) else None)


def problems_to_score(adder: Adder, count: int | None, exhaustive: bool) -> Iterable[Problems]:
    """A held-out sample; or every problem, in chunks."""
    if not exhaustive:
        return [held_out(adder, count)]
    digits = adder.digits
    if digits > sampling.MAX_EXHAUSTIVE_DIGITS:
        raise InputError(
            f"There are 10^{2 * digits} problems of {digits} digits, and --exhaustive goes up to "
            f"{sampling.MAX_EXHAUSTIVE_DIGITS} digits. Leave it out to score a sample."
        )
    return sampling.every_problem(digits)


def observe(
    subject: Subject, count: int | None = None, exhaustive: bool = False, share_of_calls: float = 1.0
) -> Observation:
    """Of a function's budget, `share_of_calls` is spent here."""
    if isinstance(subject, Predictions):
        if exhaustive or count is not None:
            raise InputError("Every row of a predictions file is used. Leave out --exhaustive and --problems.")
        return Observation(subject, subject.marks)
    adder = require(subject, Adder, "Asking new problems")
    parts, digits = list(problems_to_score(adder, count, exhaustive)), adder.digits
    if exhaustive:
        if adder.calls_left < 100**digits:
            raise InputError(f"--exhaustive asks {100**digits:,} problems, more than --calls allows. Leave one out.")
        return Observation(adder, *ask(adder, *parts), exhaustive=True)

    allowed = adder.calls_left * share_of_calls
    uniform = parts[0]
    per_depth = max(min(_MIN_PER_DEPTH, adder.affordable // 10), (count or len(uniform)) // 10)
    uniform = uniform[: math.ceil(_UNIFORM_SHARE_OF_CALLS * allowed)]
    per_depth = min(per_depth, max(1, int((allowed - len(uniform)) / (digits + 1))))
    marks, asked = ask(adder, uniform)
    return Observation(adder, marks, asked, sampling.depth_balanced(digits, per_depth))


def ask(adder: Adder, *parts: Problems) -> tuple[Marks, Problems]:
    """The marked answers, and the problems that got one."""
    problems, answers = Problems.join(parts), Answers.join([adder.answer(part) for part in parts])
    return mark(problems, answers, adder.order), problems[answers.asked]
