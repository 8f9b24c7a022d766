"""`malformed`, `unfinished` and `exception`: there is no number to judge. That needs no test."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from interp.analysis.diagnosis.case import Case
from interp.analysis.diagnosis.claim import Claim, Evidence
from interp.analysis.stats import Share
from interp.task.marking import MISSING_KINDS

KINDS = ("malformed", *MISSING_KINDS)


@dataclass(frozen=True)
class Malformed(Evidence):
    kind: str
    malformed: Share


def propose(kind: str, case: Case) -> Iterator[Claim]:
    fits = (case.marks.rows["kind"] == kind).to_numpy()

    def examine(rows: np.ndarray) -> Evidence:
        columns = case.wrong_columns(rows, True) if kind == "malformed" else []
        return Malformed(kind, Share.of(fits[case.counted]), columns=columns)

    if fits.any():
        yield Claim(fits, np.full(len(fits), np.log(fits.mean())), examine)
