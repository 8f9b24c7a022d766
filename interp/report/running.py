"""Keeping results.csv up to date while a study trains, so that a study that is stopped has one."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from interp import keeping
from interp.errors import InputError
from interp.progress import OnProgress, Progress
from interp.report import reports
from interp.study.folder import StudyFolder
from interp.study.plan import Plan
from interp.study.scores import Scoring

_LEAST_PAUSE_SECONDS = 0.5
_WAITING_PER_WRITING = 20  # A large study's table is written less often.


class _RunningTable:
    def __init__(self, folder: StudyFolder, plan: Plan, moves: list[keeping.Move]) -> None:
        self._folder, self._plan, self._moves = folder, plan, moves
        self._found: dict[Path, Any] = {}
        self.next_look = 0.0

    def update(self) -> None:
        started, known = time.monotonic(), len(self._found)
        for task, _ in reports.examinations(self._folder, self._plan):
            if task.path not in self._found and (found := task.stored() or Scoring(task.run).stored()):
                self._found[task.path] = found
        if len(self._found) > known:
            report = reports.StudyReport.of(self._folder, self._plan, self._found, {})
            # An earlier table is left until this one has caught up with it.
            still_to_come = reports.names_of_results(self._folder, self._plan) - report.results_held
            if not still_to_come & keeping.held_by(self._folder.results):
                with suppress(InputError):  # It may be open in a spreadsheet. If it still is at the end, that is said.
                    self._moves += report.write_table(self._folder)
        now = time.monotonic()
        self.next_look = now + max(_LEAST_PAUSE_SECONDS, _WAITING_PER_WRITING * (now - started))


@contextmanager
def writing_results(
    folder: StudyFolder, plan: Plan, progress: OnProgress, moves: list[keeping.Move]
) -> Iterator[OnProgress]:
    """Gives a callback for progress that also writes the table. A file that it moves aside is added to `moves`."""
    table = _RunningTable(folder, plan, moves)

    def on_progress(event: Progress) -> None:
        if time.monotonic() > table.next_look:
            table.update()
        progress(event)

    try:
        yield on_progress
    finally:
        table.update()
