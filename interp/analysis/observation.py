"""The marked answers that every analysis of behaviour starts from, whatever gave them."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from interp.analysis.stats import Share
from interp.errors import InputError, check_range
from interp.model.transformer import Transformer
from interp.task import sampling
from interp.task.answers import Adder, Answers
from interp.task.layout import Order
from interp.task.marking import Marks, mark
from interp.task.predictions import Predictions
from interp.task.problems import Problems

# Generating an answer costs the cube of its length, so long problems get a smaller default sample.
_LONG_DIGITS, _LONG_PROBLEMS = 10, 1000
_MIN_PER_DEPTH = 100


@dataclass(frozen=True, eq=False)
class Observation:
    name: str
    order: Order | None
    population: str  # what the problems are, in words
    marks: Marks
    hints: list[str]
    adder: Adder | None = None
    problems: Problems | None = None  # the rows of `marks`, where there is an adder
    balanced: Problems | None = None  # equally many of each depth; None where `marks` has every row there is

    @property
    def accuracy(self) -> Share:
        return Share.of(self.marks.rows["correct"])

    @cached_property
    def forced(self) -> Answers | None:
        """A model's teacher-forced answers to the same problems."""
        if isinstance(self.adder, Transformer) and self.problems:
            return self.adder.teacher_forced(self.problems)
        return None

    @cached_property
    def by_depth(self) -> pd.DataFrame:
        rows = self.marks.rows
        if self.adder and self.balanced:
            solved = self.adder.solves(self.balanced)
            rows = pd.DataFrame({"depth": self.balanced.depth.numpy(), "correct": solved.numpy()})
        return accuracy_table(rows["correct"], rows["depth"])


def accuracy_table(correct: pd.Series, by: pd.Series) -> pd.DataFrame:
    counts = correct.groupby(by).agg(["sum", "size"])
    return pd.DataFrame(
        {by.name: key, "problems": total, "correct": hits, **Share(hits, total).row()}
        for key, hits, total in counts.itertuples()
    )


def held_out(digits: int, count: int | None) -> Problems:
    if count is None:
        count = sampling.MAX_PROBLEMS if digits <= _LONG_DIGITS else _LONG_PROBLEMS
    check_range("The number of problems", count, 1, sampling.MAX_PROBLEMS)
    return sampling.uniform(digits, count)


def population(adder: Adder, exhaustive: bool) -> str:
    if exhaustive and adder.digits > sampling.MAX_EXHAUSTIVE_DIGITS:
        raise InputError(
            f"There are 10^{2 * adder.digits} problems of {adder.digits} digits, and --exhaustive goes up to "
            f"{sampling.MAX_EXHAUSTIVE_DIGITS} digits. Leave it out to score a sample."
        )
    problems = f"{adder.digits}-digit problems"
    if not isinstance(adder, Transformer):
        return problems if exhaustive else f"uniform {problems}"
    if not adder.trained_here:
        return f"{problems}, which may include its training problems"
    return f"{problems}, training problems included" if exhaustive or adder.digits == 1 else f"held-out {problems}"


def observe(source: Adder | Predictions, count: int | None = None, exhaustive: bool = False) -> Observation:
    if isinstance(source, Predictions):
        if exhaustive or count is not None:
            raise InputError("Every row of a predictions file is used. Leave out --exhaustive and --problems.")
        return Observation(source.name, source.order, "the problems given", source.marks, source.hints)
    described = population(source, exhaustive)
    if exhaustive:
        parts, balanced = list(sampling.every_problem(source.digits)), None
    else:
        parts = [held_out(source.digits, count)]
        balanced = sampling.depth_balanced(source.digits, max(_MIN_PER_DEPTH, (count or len(parts[0])) // 10))
    problems = Problems.join(parts)
    marks = mark(problems, Answers.join([source.answer(part) for part in parts]), source.order)
    return Observation(source.name, source.order, described, marks, [], source, problems, balanced)
