"""The answers to be explained, split into a half to find things on and a half to test them on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from interp.analysis.behaviour.observation import Observation
from interp.analysis.diagnosis.likelihood import learned_log_p
from interp.subjects.ladder import Adder, Subject
from interp.subjects.networks.network import Network
from interp.task import sampling
from interp.task.features import Features, features
from interp.task.hashing import mix
from interp.task.marking import CARRY_KINDS, Marks, Sum, mark
from interp.task.problems import Problems

# Many columns and causes are tested on every subject, so each test is strict.
SIGNIFICANT = 1e-3
# Ten errors that all slip the same way are the fewest that pass such a test, and there are two halves.
LEAST_ERRORS = 20
# With fewer errors than this on uniform problems, those on built problems are counted too.
ENOUGH_ERRORS = 100
# A larger file is judged on a random sample of its rows.
_MOST_CELLS, _MOST_ERRORS = 2_000_000, 20_000
_MOST_TRIALS, _TRIALS_PER_CALL_LEFT = 500, 0.1
OTHER_SLIP = 10  # the slip of something that is no digit


@dataclass(frozen=True, eq=False)
class Case:
    subject: Subject
    marks: Marks
    forced: Marks  # each digit judged on its own; see `Observation.forced_marks`
    counted: np.ndarray  # the rows that shares are of; the others are only evidence
    problems: Problems | None = None
    may_be_only_failures: bool = False

    @classmethod
    def of(cls, seen: Observation, searched: Problems | None = None) -> "Case":
        """All that was asked: uniform problems, those of each depth, and those of a search."""
        if seen.adder is None or seen.problems is None:
            marks = _sample(seen.marks)
            return cls(
                seen.subject, marks, marks, np.ones(len(marks.rows), dtype=bool), None, seen.may_be_only_failures
            )
        built = [seen.at_each_depth[1]] if seen.at_each_depth else []
        problems = sampling.without_repeats(Problems.join([seen.problems, *built, *filter(None, [searched])]))
        marks, forced, extra = seen.marks, seen.forced_marks, problems[len(seen.problems) :]
        if len(extra):
            marks = Marks.join([marks, mark(extra, seen.adder.answer(extra), seen.adder.order)])
            if isinstance(seen.adder, Network):
                forced = Marks.join([forced, mark(extra, seen.adder.teacher_forced(extra), seen.adder.order)])
            else:
                forced = marks
        counted = (np.arange(len(problems)) < len(seen.problems)) | (seen.marks.errors < ENOUGH_ERRORS)
        return cls(seen.subject, marks, forced, counted, problems)

    @property
    def adder(self) -> Adder | None:
        return self.subject if isinstance(self.subject, Adder) else None

    @property
    def network(self) -> Network | None:
        return self.subject if isinstance(self.subject, Network) else None

    @property
    def trials(self) -> int:
        """How many problems an intervention may be tried on."""
        if self.adder is None:
            return 0
        return min(_MOST_TRIALS, self.adder.budget.per_sample // 4, int(_TRIALS_PER_CALL_LEFT * self.adder.budget.left))

    def problems_at(self, rows: np.ndarray | pd.Series) -> Problems:
        assert self.problems is not None
        return self.problems[torch.tensor(np.asarray(rows), dtype=torch.long)]

    def openable(self, rows: np.ndarray, count: int) -> Problems:
        """Of these rows, the first problems that have the shape on which a network is opened."""
        assert self.network is not None
        problems = self.problems_at(np.flatnonzero(rows))
        return problems[self.network.layout.has_usual_shape(problems)][:count]

    @cached_property
    def wrong(self) -> np.ndarray:
        return ~self.marks.rows["correct"].to_numpy()

    @cached_property
    def wrong_digits(self) -> np.ndarray:
        """How many each row has."""
        cells = self.marks.cells
        return np.bincount(cells["row"], cells["said"] != cells["truth"])

    @cached_property
    def _keys(self) -> np.ndarray:
        return mix(torch.tensor(self.row_keys("a")), torch.tensor(self.row_keys("b"))).numpy()

    @cached_property
    def finding(self) -> np.ndarray:
        """Half the problems, and half of those that are wrong. A problem that a file repeats is in one half."""
        _, first, which = np.unique(self._keys, return_index=True, return_inverse=True)
        wrong = self.wrong[first]
        turn = np.where(wrong, np.cumsum(wrong), np.cumsum(~wrong))
        return turn[which] % 2 == 0

    @cached_property
    def distinct(self) -> np.ndarray:
        """Each problem once, since a repeat is no new evidence."""
        return ~pd.Series(self._keys).duplicated().to_numpy()

    @property
    def unseen(self) -> np.ndarray:
        return ~self.finding & self.distinct

    @cached_property
    def features(self) -> Features:
        return features(self.marks.cells)

    @cached_property
    def errors(self) -> dict[int, Sum]:
        """By row, the wrong answers that are numbers."""
        rows = np.flatnonzero(self.wrong)
        return {
            row: wrong
            for row, wrong in zip(rows.tolist(), self.marks.sums(rows), strict=True)
            if wrong.said is not None
        }

    @cached_property
    def slip(self) -> np.ndarray:
        """For each forced cell, how much too high its digit is, mod 10."""
        said, truth = self.forced.cells["said"].to_numpy(), self.forced.cells["truth"].to_numpy()
        return np.where((said >= 0) & (said <= 9), (said - truth) % 10, OTHER_SLIP)

    @cached_property
    def wrong_below(self) -> np.ndarray:
        """For each forced cell, what went wrong beneath it: nothing, one digit or more; and if the next one did."""
        cells, wrong = self.forced.cells, self.slip != 0
        column, running = cells["column"].to_numpy(), np.cumsum(wrong) - wrong
        count = running - running[np.arange(len(wrong)) - column]
        return 2 * np.minimum(count, 2) + (np.roll(wrong, 1) & (column > 0))

    def digit_log_p(self, outcome: np.ndarray, *contexts: np.ndarray) -> np.ndarray:
        """For each forced cell, how well its outcome is predicted by like cells in the other half."""
        return learned_log_p(outcome, contexts, self.finding[self.forced.cells["row"]])

    @cached_property
    def background(self) -> np.ndarray:
        """For each forced cell, how well its slip is predicted with no theory at all: by its column's habits."""
        return self.digit_log_p(self.slip, self.wrong_below, self.forced.cells["column"].to_numpy())

    def answer_log_p(self, speaks_for: np.ndarray, log_p: np.ndarray) -> np.ndarray:
        """For each row, a claim's prediction of the cells that it speaks for, and the background's of the rest."""
        return np.bincount(self.forced.cells["row"], np.where(speaks_for, log_p, self.background))

    def row_keys(self, name: str, ordered: bool = True) -> np.ndarray:
        """A hash of each row's digits: of the number that they spell, or only of which digits there are."""
        cells = self.marks.cells
        keys = mix(torch.tensor(cells[name].to_numpy(), dtype=torch.long))
        if ordered:
            keys = mix(keys, torch.tensor(cells["column"].to_numpy(), dtype=torch.long))
        return np.add.reduceat(keys.numpy(), np.flatnonzero(cells["column"] == 0))

    def rows_of(self, cells: pd.DataFrame) -> np.ndarray:
        chosen = np.zeros(len(self.wrong), dtype=bool)
        chosen[cells["row"]] = True
        return chosen

    def to_blame(self, faulty: pd.DataFrame) -> pd.DataFrame:
        """Of these wrong digits, those that make their answer go wrong.

        Either the first error is that digit, or, highest-first, it is the carry that this column
        should have sent up. An answer that runs away has none: its columns are not the sum's.
        """
        rows, column = faulty["row"].to_numpy(), faulty["column"].to_numpy()
        first = self.marks.rows["column"].to_numpy()[rows]
        as_a_carry = self.marks.rows["kind"].isin(CARRY_KINDS).to_numpy()[rows]
        to_blame = (first == column) | ((first > column) & as_a_carry)
        return faulty[to_blame & ~np.isin(rows, self._far_too_long)]

    @cached_property
    def _far_too_long(self) -> list[int]:
        digits = self.marks.rows["digits"].to_numpy()
        return [row for row, number in self.marks.too_long.items() if len(number) > digits[row] + 2]

    def wrong_columns(self, rows: np.ndarray, first_only: bool = False) -> list[int]:
        cells = self.marks.cells
        wrong = cells["first"] if first_only else cells["said"] != cells["truth"]
        return np.unique(cells["column"][rows[cells["row"]] & wrong]).tolist()


def _sample(marks: Marks) -> Marks:
    share = min(_MOST_CELLS / len(marks.cells), _MOST_ERRORS / max(1, marks.errors))
    return marks if share >= 1 else marks.select(np.random.default_rng(0).random(len(marks.rows)) < share)
