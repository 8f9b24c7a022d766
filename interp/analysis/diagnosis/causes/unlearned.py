"""`unlearned-column`: a column whose answer is independent of its digits, beside one that is learned.

A column that is merely often wrong is a symptom of something else. Pure noise has no learned column.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from interp.analysis.diagnosis import inside
from interp.analysis.diagnosis.case import Case
from interp.analysis.diagnosis.claim import Claim, Evidence
from interp.analysis.diagnosis.responses import response
from interp.analysis.stats import Share
from interp.subjects.networks.network import Network
from interp.task import chance
from interp.task.counterfactuals import Place

# Skill is the share of the way from shuffled answers (0) to perfect ones (1).
_MOST_SKILL_OF_A_GUESS, _LEAST_SKILL_IF_LEARNED = 0.2, 1 / 3
# How much better its digits may foretell a column's answer than its commonest answer does. The interval
# must not lie above the first, and must lie below the second.
_TRIFLE, _MOST_FORETOLD = 0.05, 0.2
_FOLLOWS = 0.25  # A guess moves by the right amount one time in ten.
_KNOWS = 0.9  # If a probe reads the right digit this often, the column was learned, and is lost later.

ColumnPlace = tuple[int, bool]  # see `chance.PLACE`


@dataclass(frozen=True)
class Unlearned(Evidence):
    column: int  # the one that the rest is measured on
    right: Share
    shuffled: float
    best_column: int
    best_column_right: Share
    foretold_by_its_digits: Share
    foretold_by_nothing: float
    follows: Share | None = None
    best_column_follows: Share | None = None
    alignment: float | None = None
    best_column_alignment: float | None = None
    probe_reads_digit: Share | None = None
    best_column_probe_reads_digit: Share | None = None


@dataclass(frozen=True)
class _Guessed:
    right: Share
    shuffled: float
    foretold: Share
    commonest: float


def propose(case: Case) -> Iterator[Claim]:
    cells = case.forced.cells
    usable = cells[(cells["said"] >= 0) & (case.counted & case.distinct)[cells["row"]]]
    if not len(usable) or case.may_be_only_failures:  # Among failures alone, any faulty column is never right.
        return
    guessed: dict[ColumnPlace, _Guessed] = {}
    learned: dict[int, Share] = {}
    for (column, top), total, hits, luck in chance.digit_scores(case.marks.arithmetic, usable).itertuples():
        right = Share(hits, total)
        if right.high < luck + _MOST_SKILL_OF_A_GUESS * (1 - luck):
            here = usable[(usable["column"] == column) & (usable["top"] == top)]
            foretold, commonest = _foretold(here[case.finding[here["row"]]], here[~case.finding[here["row"]]])
            if foretold.low <= commonest + _TRIFLE and foretold.high < commonest + _MOST_FORETOLD:
                guessed[column, top] = _Guessed(right, float(luck), foretold, commonest)
        elif not top and right.low > luck + _LEAST_SKILL_IF_LEARNED * (1 - luck):
            learned[column] = right
    if not guessed or not learned:
        return

    place = 2 * cells["column"].to_numpy() + cells["top"].to_numpy()
    speaks_for = np.isin(place, [2 * column + top for column, top in guessed])
    log_p = case.digit_log_p(cells["said"].to_numpy().clip(-1, 10) + 1, place)
    fits = case.rows_of(case.to_blame(cells[speaks_for & (case.slip != 0) & (cells["said"] >= 0)]))
    yield Claim(fits, case.answer_log_p(speaks_for, log_p), partial(_examine, case, guessed, learned))


def _foretold(finding: pd.DataFrame, unseen: pd.DataFrame) -> tuple[Share, float]:
    """The best that a column's own digits do at foretelling its answer, and what its commonest answer does."""

    def hits(key: pd.Series, unseen_key: pd.Series) -> Share:
        counts = np.zeros((100, 11))
        np.add.at(counts, (key, finding["said"].clip(upper=10)), 1)
        guess = (counts + counts.sum(0) / (len(finding) + 1)).argmax(1)
        return Share.of(guess[unseen_key] == unseen["said"].clip(upper=10))

    def keys(cells: pd.DataFrame) -> list[pd.Series]:
        return [0 * cells["a"], cells["a"], cells["b"], cells["truth"], 10 * cells["a"] + cells["b"]]

    by_nothing, *by_digits = map(hits, keys(finding), keys(unseen))
    return max(by_digits, key=lambda share: share.hits), by_nothing.value


def _examine(case: Case, guessed: dict[ColumnPlace, _Guessed], learned: dict[int, Share], rows: np.ndarray) -> Evidence:
    column, top = min(guessed)
    found, best = guessed[column, top], max(learned, key=lambda column: learned[column].value)
    measured: dict[str, Any] = {}
    here = None if top else response(case, Place("a", column), column)
    control = response(case, Place("a", best), best) if here else None
    if here and control:
        measured = {"follows": here.moved_rightly, "best_column_follows": control.moved_rightly}
        measured["supported"] = here.moved_rightly.high < min(_FOLLOWS, control.moved_rightly.low)
        measured["vetoed"] = here.moved_rightly.low > _FOLLOWS
    if case.network and not top:
        measured["alignment"], measured["probe_reads_digit"] = _look_inside(case, case.network, column)
        measured["best_column_alignment"], measured["best_column_probe_reads_digit"] = _look_inside(
            case, case.network, best
        )
        if measured["probe_reads_digit"] and measured["probe_reads_digit"].low > _KNOWS:
            measured |= {"supported": False, "vetoed": True}
    columns = sorted({column for column, _ in guessed})
    return Unlearned(
        column,
        found.right,
        found.shuffled,
        best,
        learned[best],
        found.foretold,
        found.commonest,
        **measured,
        columns=columns,
    )


def _look_inside(case: Case, network: Network, column: int) -> tuple[float | None, Share | None]:
    """Its attention to the column's digits, and whether the right answer digit can be read where it is predicted."""
    attention = inside.attention_to(case, column, [Place("a", column), Place("b", column)])
    problems = case.openable(case.counted, 2 * inside.PROBE_PROBLEMS)
    fitted_on, asked = problems[::2], problems[1::2]
    read = inside.probe_guesses(network, column, fitted_on, fitted_on.answer[:, column], asked)
    return sum(attention) if attention else None, None if read is None else Share.of(read == asked.answer[:, column])
