"""One run of a study, measured for results.csv and drawn for the report. The outcome is kept beside the run."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import interp
from interp import files
from interp.analysis.internals.lesions import cut_or_retrained
from interp.errors import InputError
from interp.report import panels
from interp.runs.fitting import Job
from interp.study import outcomes
from interp.subjects.networks.run import Run, open_run
from interp.views.lesions import versus_retraining
from interp.views.tables import plain

_SOURCE_SUFFIXES = (".py", ".c", ".h")
_LIBRARIES = ("numpy", "pandas", "plotly", "scipy", "torch")


@dataclass(frozen=True)
class Examination:
    """A worker's task."""

    run: Job
    baseline: Job | None
    detailed: bool
    keep: bool = True  # whether the outcome may be written beside the run

    @property
    def path(self) -> Path:
        return self.run.path

    def stored(self) -> dict[str, Any] | None:
        """An earlier outcome, if it is whole and came from these very files and this very code."""
        with suppress(OSError, ValueError):
            seal, _, text = self.run.folder.analysis.read_text(encoding="utf-8").partition("\n")
            if seal == _seal(self._inputs(), text):
                return json.loads(text)
        return None

    def __call__(self, *_: object) -> dict[str, Any]:
        inputs, baseline = self._inputs(), None
        with suppress(InputError):  # A damaged baseline is reported in its own row.
            baseline = open_as_planned(self.baseline) if self.baseline else None
        outcome = examine(open_as_planned(self.run), baseline, self.detailed)
        text = json.dumps(outcome, separators=(",", ":"), allow_nan=False)
        if self.keep:
            with suppress(InputError):  # If it cannot be kept, it is worked out again next time.
                files.write_atomically(self.run.folder.analysis, f"{_seal(inputs, text)}\n{text}")
        return json.loads(text)

    def _inputs(self) -> str:
        runs = [(job.folder.digest(), job.spec.model_dump_json()) for job in (self.run, self.baseline) if job]
        return f"{_code_digest()} {runs} {self.detailed}"


def examine(run: Run, baseline: Run | None, detailed: bool) -> dict[str, Any]:
    measured = outcomes.Measured(run)
    panel = panels.full_panel(measured) if detailed else panels.brief_panel(measured)
    if baseline and (compared := cut_or_retrained(baseline, run)):
        panel["verdict"].append(versus_retraining(compared))
    curve = (run.history["step"].tolist(), run.history["free_running"].tolist())
    links = outcomes.links(measured) if detailed else []
    measures, traits = outcomes.measures(run, measured), outcomes.traits(run, measured, detailed)
    return plain({"measures": measures, "curve": curve, "links": links, "traits": traits, "panel": panel})


def open_as_planned(job: Job) -> Run:
    job.folder.check_holds(job.spec)
    run = open_run(job.path)
    assert isinstance(run, Run)
    return run


def _seal(inputs: str, text: str) -> str:
    return json.dumps({"seal": hashlib.sha256(f"{inputs} {text}".encode()).hexdigest()})


@cache
def _code_digest() -> str:
    digest = hashlib.sha256(str([version(library) for library in _LIBRARIES]).encode())
    for path in sorted(Path(interp.__file__).parent.rglob("*")):
        if path.suffix in _SOURCE_SUFFIXES:
            digest.update(path.read_bytes())
    return digest.hexdigest()
