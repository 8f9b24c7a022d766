"""The marked answers that every analysis of behaviour starts from: to a sample of problems, or to every one."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from interp.errors import InputError, check_range
from interp.progress import announce
from interp.stats import Share
from interp.subjects.files.predictions import Predictions
from interp.subjects.ladder import Adder, Subject, require
from interp.subjects.networks.network import Network
from interp.subjects.networks.run import Run
from interp.task import sampling
from interp.task.answers import Answers
from interp.task.arithmetic import drawing
from interp.task.arithmetic.marking import Marks, mark
from interp.task.arithmetic.sums import Sums
from interp.task.arithmetic.task import as_arithmetic
from interp.task.problems import Problems, Sample

# Generating an answer costs the cube of its length, so long problems get a smaller default sample.
_LONG_DIGITS, _LONG_PROBLEMS = 10, 1000
# Each depth gets this many problems, or one for every so many uniform ones.
_MIN_PER_DEPTH, _UNIFORM_PER_DEEP = 100, 10
_UNIFORM_SHARE = 0.7  # of a budget. The rest is spread over the depths.


@dataclass(frozen=True, eq=False)
class Observation:
    subject: Subject
    marks: Marks
    problems: Sums | None = None  # the rows of `marks`, where the subject was asked
    balanced: Sums | None = None  # equally many of each depth; None where `marks` has every row there is
    exhaustive: bool = False
    is_given: bool = False  # whether the problems are a user's own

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
    def at_each_depth(self) -> tuple[Marks, Sums] | None:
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


def held_out(adder: Adder, count: Sample, share: float = 1.0) -> Problems:
    """Uniform among the problems that it can be asked, unless given. They may take this share of its budget."""
    if isinstance(count, Problems):
        return count
    if count is not None:
        check_range("The number of problems", count, 1, sampling.MAX_PROBLEMS)
    usual = sampling.MAX_PROBLEMS if adder.digits <= _LONG_DIGITS else _LONG_PROBLEMS
    count = max(1, adder.budget.size(usual, count, share=share))
    if adder.sums_below is not None:
        return drawing.with_sum_below(adder.arithmetic, adder.sums_below, adder.digits, count)
    if isinstance(adder, Network):
        return adder.layout.sample(count, lambda drawn: adder.layout.expresses(drawn) & adder.can_score_on(drawn))
    return sampling.uniform(adder.task, count)


def check_exhaustive(adder: Adder, count: Sample) -> None:
    """Refuses to ask every problem where that cannot be done."""
    existing = adder.task.count
    if isinstance(count, Problems):
        raise InputError("--exhaustive asks every problem, so it cannot go with problems of your own. Leave one out.")
    if existing > sampling.MAX_EXHAUSTIVE:
        raise InputError(
            f"There are too many {adder.words.problems(adder.digits)} to ask them all: --exhaustive goes up to "
            f"{sampling.MAX_EXHAUSTIVE:,}. Leave it out to score a sample."
        )
    if adder.budget.left < existing:
        raise InputError(f"--exhaustive asks {existing:,} problems, more than --calls allows. Leave one out.")


def observe(subject: Subject, count: Sample = None, exhaustive: bool = False, share: float = 1.0) -> Observation:
    """It spends this share of an adder's budget."""
    if isinstance(subject, Predictions):
        if exhaustive or count is not None:
            raise InputError("Every row of a predictions file is used. Leave out --exhaustive and --problems.")
        return Observation(subject, subject.marks)
    adder = require(subject, Adder, "Asking new problems")
    as_arithmetic(adder.task, "A breakdown by carries")
    if exhaustive:
        check_exhaustive(adder, count)
        return Observation(adder, *ask(adder, *adder.task.every_problem()), exhaustive=True)

    if isinstance(count, Problems):
        return Observation(adder, *ask(adder, count), is_given=True)
    uniform = held_out(adder, count, _UNIFORM_SHARE * share)
    usual = max(_MIN_PER_DEPTH, (count or len(uniform)) // _UNIFORM_PER_DEEP)
    per_depth = adder.budget.size(usual, asks=adder.digits + 1, share=(1 - _UNIFORM_SHARE) * share)
    balanced = sampling.of_each_depth(adder.task, max(1, per_depth))
    return Observation(adder, *ask(adder, uniform), balanced[adder.can_score_on(balanced)])


def ask(adder: Adder, *parts: Problems) -> tuple[Marks, Sums]:
    """The marked answers, and the problems that got one."""
    problems, answers = Sums.only(Problems.join(parts)), Answers.join([adder.answer(part) for part in parts])
    return mark(problems, answers, adder.order), problems[answers.asked]


@dataclass(frozen=True, eq=False)
class Census:
    """A census asks a model every problem. Only that can show that it is always right."""

    problems: int  # how many were asked, which is all that the model can be asked
    failures: Problems  # those that it gets wrong free-running
    teacher_forced: Share

    @property
    def free_running(self) -> Share:
        return Share(self.problems - len(self.failures), self.problems)


_TAKEN: dict[Hashable, Census] = {}  # A census takes seconds, and a verdict, a report and a score may all want it.


def is_affordable(adder: Adder) -> bool:
    """Whether a verdict may take one unasked. Other people's models and functions may be slow, or cost money."""
    return adder.trained_here and adder.task.count <= sampling.MAX_EXHAUSTIVE


def census(adder: Adder) -> Census:
    key = _identity(adder)
    taken = _TAKEN.get(key) or _ask_everything(adder)
    if key and len(taken.failures) <= sampling.MAX_PROBLEMS:  # A long list of failures is not worth its memory.
        _TAKEN[key] = taken
    return taken


def _ask_everything(adder: Adder) -> Census:
    """For a causal model, one teacher-forced pass also decides whether it is right free-running."""
    asked, forced_hits, failures = 0, 0, []
    for problems in adder.task.every_problem():
        announce("asking every problem", asked, adder.task.count)
        forced = adder.teacher_forced(problems)
        asked += int(forced.asked.sum())
        forced_hits += int(forced.correct(problems).sum())
        failures.append(problems[forced.asked & ~adder.solves(problems, forced)])
    return Census(asked, Problems.join(failures), Share(forced_hits, asked))


def _identity(adder: Adder) -> Hashable | None:
    """All that decides a stored run's answers. It is None where a user's code or edits have a say in them."""
    if not isinstance(adder, Run) or adder.edited or adder.has_code:
        return None
    weights = hashlib.sha256(b"".join(weight.numpy().tobytes() for _, weight in sorted(adder.weights.items())))
    return weights.digest(), adder.spec.model, adder.layout, type(adder.adapter), adder.device
