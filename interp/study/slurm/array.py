"""Training a study's stacks as a job array, through submitit."""

import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from interp.errors import InputError, shorten
from interp.progress import OnProgress, Progress
from interp.runs.fitting import Job
from interp.study.folder import StudyFolder
from interp.study.scheduling import Stack
from interp.study.slurm.options import SlurmOptions
from interp.study.slurm.queue import Queue
from interp.study.workers import reason_for

MAX_ARRAY = 1000  # Slurm's default MaxArraySize
_WAIT_FOR_LOCK = 120  # A requeued job may start before its earlier self has been killed.
# A network file system may take a minute to show what a job wrote. One that was stopped wrote nothing new.
_LATE_SECONDS, _STOPPED_SECONDS, _LOOK_SECONDS = 75, 4, 2
_WHERE_SLURM_IS = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")
_USERS_DEFAULTS = ("account", "partition", "qos", "reservation", "constraint")


@dataclass(frozen=True)
class _ArrayTask:
    stacks: tuple[Stack, ...]

    @property
    def unfinished(self) -> list[Job]:
        return [job for stack in self.stacks for job in stack.jobs if not job.folder.finished]

    def __call__(self) -> dict[Path, str]:
        failures: dict[Path, str] = {}
        for stack in self.stacks:
            try:
                failures |= stack(wait=_WAIT_FOR_LOCK)
            except Exception as error:
                failures |= {job.path: reason_for(error) for job in stack.jobs}
        return failures

    def checkpoint(self) -> Any:
        """submitit calls this on pre-emption or time-out. The run folders hold all the state."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def check_available() -> None:
    if not find_spec("submitit"):
        raise InputError('--executor slurm needs submitit. Install the extra: pip install ".[slurm]"')
    if not shutil.which("sbatch"):
        raise InputError("There is no sbatch on this machine. Run this on a Slurm login node, or leave out --executor.")


def train(
    plan: Callable[[], Sequence[Stack]], options: SlurmOptions, folder: StudyFolder, progress: OnProgress
) -> dict[Path, str]:
    """Why each run that failed did. Jobs outlive a killed command, so `plan` is called once those have ended."""
    queue = Queue("interp-" + hashlib.sha256(bytes(folder.path.resolve())).hexdigest()[:8], options.clusters)

    def show(stage: str, done: int = 0, total: int = 1) -> bool:
        progress(Progress(f"{stage} (waiting: {queue.holdup})" if queue.holdup else stage, done, total))
        return False

    queue.wait(lambda: show("earlier Slurm jobs"))
    if not (planned := plan()):
        return {}
    tasks = [_ArrayTask(tuple(planned[start::MAX_ARRAY])) for start in range(min(MAX_ARRAY, len(planned)))]
    total = left = sum(len(stack.jobs) for stack in planned)

    def tick() -> bool:
        nonlocal left
        before, left = left, sum(len(task.unfinished) for task in tasks)
        show("training on Slurm", total - left, total)
        return before > left == 0

    try:
        submitted = list(zip(tasks, _submit(tasks, options, folder, queue.job_name), strict=True))
        queue.wait(tick)
        while _files_are_late(submitted, queue):
            queue.wait(tick)
    except KeyboardInterrupt:
        queue.cancel()
        raise
    return {path: why for task, entry in submitted for path, why in _failures(task, entry, queue).items()}


def _submit(tasks: Sequence[_ArrayTask], options: SlurmOptions, folder: StudyFolder, name: str) -> list[Any]:
    import submitit

    executor = submitit.SlurmExecutor(folder.slurm_logs, max_num_timeout=100)
    executor.update_parameters(
        job_name=name,
        time=options.time,
        cpus_per_task=1,
        array_parallelism=options.max_parallel,
        signal_delay_s=20,
        setup=["export OMP_NUM_THREADS=1"],
        additional_parameters=options.for_sbatch(),
    )
    try:
        with _outside_any_allocation(options), executor.batch():
            return [executor.submit(task) for task in tasks]
    except submitit.core.utils.FailedJobError as error:
        complaint = shorten(" ".join(str(error).split()), 300)
        raise InputError(f"Slurm refused the jobs: {complaint}. Check [slurm] in the study file.") from None


@contextmanager
def _outside_any_allocation(options: SlurmOptions) -> Iterator[None]:
    """submitit hides every variable of Slurm's. A few are not about the allocation, and are put back."""
    from submitit.helpers import clean_env

    defaults = [f"SBATCH_{name.upper()}" for name in _USERS_DEFAULTS if name not in options.for_sbatch()]
    kept = {name: os.environ[name] for name in (*_WHERE_SLURM_IS, *defaults) if name in os.environ}
    if options.clusters:
        kept.pop("SLURM_CLUSTERS", None)  # For sbatch, this variable would overrule the study file.
    with clean_env():
        os.environ.update(kept)
        yield


def _files_are_late(submitted: Sequence[tuple[_ArrayTask, Any]], queue: Queue) -> bool:
    """Wait for ended jobs to account for their runs. True if one turns out to have been queued again."""
    start = time.monotonic()

    def is_awaited(task: _ArrayTask, entry: Any) -> bool:
        for folder in (entry.paths.folder, *(job.path for job in task.unfinished)):
            with suppress(OSError):
                next(folder.iterdir(), None)  # Listing a folder makes NFS forget which files it lacked.
        outcome, reasons = _result(entry)
        if outcome == "error" or all(job.path in reasons for job in task.unfinished):
            return False
        was_stopped = queue.state_of(entry.job_id) not in (None, "COMPLETED")
        return time.monotonic() - start < (_STOPPED_SECONDS if was_stopped else _LATE_SECONDS)

    while any(is_awaited(task, entry) for task, entry in submitted):
        time.sleep(_LOOK_SECONDS)
    return any(task.unfinished for task, _ in submitted) and queue.is_busy()


def _result(entry: Any) -> tuple[str | None, Any]:
    """`entry.result()` would ask sacct. A job that returned or raised has left that in a file."""
    from submitit.core.utils import pickle_load

    return pickle_load(entry.paths.result_pickle) if entry.paths.result_pickle.exists() else (None, {})


def _failures(task: _ArrayTask, entry: Any, queue: Queue) -> dict[Path, str]:
    outcome, returned = _result(entry)
    state, log = queue.state_of(entry.job_id), f"slurm/{entry.paths.stderr.name}"
    if outcome == "error":
        why, returned = f"Slurm job {entry.job_id} raised {returned.strip().splitlines()[-1]}; see {log}.", {}
    else:
        how = f" ({state})" if state else ""
        why = f"Slurm job {entry.job_id} ended before the run did{how}; see {log}. Repeat the command to resume."
    return {job.path: returned.get(job.path, why) for job in task.unfinished}
