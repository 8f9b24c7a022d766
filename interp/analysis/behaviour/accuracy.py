"""Free-running and teacher-forced, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

from interp.analysis.behaviour.observation import problems_to_score
from interp.analysis.stats import Share
from interp.errors import InputError
from interp.subjects.ladder import Adder
from interp.subjects.networks.network import Network
from interp.task.answers import Answers
from interp.task.problems import Problems


@dataclass(frozen=True)
class Attempts:
    """The answers to those typed sums that are asked at one length."""

    rows: list[int]  # their places among all that were typed
    problems: Problems
    free_running: Answers
    teacher_forced: Answers


@dataclass(frozen=True)
class Accuracy:
    free_running: Share
    teacher_forced: Share
    exhaustive: bool


def predict(adder: Adder, texts: Sequence[str]) -> list[Attempts]:
    if not texts:
        raise InputError("There is nothing to predict. Give at least one problem, such as 999+1.")
    rows_by_length: dict[int, list[int]] = {}
    for row, text in enumerate(texts):
        rows_by_length.setdefault(adder.length_for(text), []).append(row)
    attempts = []
    for digits, rows in rows_by_length.items():
        asked = adder.at_length(digits)
        problems = asked.parse([texts[row] for row in rows])
        attempts.append(Attempts(rows, problems, asked.answer(problems), asked.teacher_forced(problems)))
    return attempts


def evaluate(adder: Adder, count: int | None = None, exhaustive: bool = False) -> Accuracy:
    total = free_hits = forced_hits = 0
    for problems in problems_to_score(adder, count, exhaustive):
        forced = adder.teacher_forced(problems)
        total += int(forced.asked.sum())
        forced_hits += int(forced.correct(problems).sum())
        free_hits += int(adder.solves(problems, forced).sum())
    return Accuracy(Share(free_hits, total), Share(forced_hits, total), exhaustive)


def beats_a_constant(network: Network, problems: Problems) -> bool:
    """Whether some column is shown to be right more often than its commonest digit. If not, nothing was learned."""
    right, truth = network.teacher_forced(problems).digits == problems.answer, problems.answer
    commonest = truth == truth.mode(0).values
    return any(Share.of(own).low > Share.of(constant).high for own, constant in zip(right.T, commonest.T, strict=True))
