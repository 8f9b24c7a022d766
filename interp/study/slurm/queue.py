"""Watching a study's jobs. `sacct` needs accounting, which not every cluster has, so only `squeue` is asked."""

import os
import re
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass

from interp.errors import InputError, shorten

_ENDED = {
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
}
# Reasons for waiting that no amount of it will change. PartitionNodeLimit is not one, since nodes may only be
# down. Nor is PartitionConfig, which Slurm gives such a job until its scheduler has looked at it.
_NEVER = re.compile(
    r"PartitionTimeLimit|BadConstraints|DependencyNeverSatisfied|Invalid(QOS|Account)"
    r"|(QOS|Account)NotAllowed|(QOS|Assoc)Max\w+Per(Job|Node)(Limit)?|QOSMin\w+|MaxMemPerLimit"
)
# The controller serves everyone, so it is asked less and less often. Our own files are looked at in between.
_TICK_SECONDS, _LONGEST_PAUSE, _SLOWER = 2.0, 60.0, 1.5
_PATIENCE_SECONDS = 900  # with a controller that has stopped answering
_FIRST_TRIES = 5  # with one that has not answered yet
_ANSWER_SECONDS = 120


@dataclass(frozen=True)
class Entry:
    job: str
    state: str
    reason: str

    @property
    def is_live(self) -> bool:
        return self.state not in _ENDED


class Queue:
    def __init__(self, job_name: str, clusters: str | None = None) -> None:
        self.job_name = job_name
        self._our_jobs = [f"--name={job_name}", *([f"--clusters={clusters}"] if clusters else [])]
        self.entries: list[Entry] = []
        self._answered_at: float | None = None
        self._failures = 0

    def _call(self, *command: str) -> subprocess.CompletedProcess[str]:
        """Without the user's defaults for these commands, which are filters."""
        env = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
        arguments = [*command, *self._our_jobs]
        try:
            return subprocess.run(arguments, capture_output=True, text=True, env=env, timeout=_ANSWER_SECONDS)
        except (OSError, subprocess.TimeoutExpired) as error:
            return subprocess.CompletedProcess(arguments, 1, "", str(error))

    def is_busy(self) -> bool:
        """A failed question counts as yes."""
        asked = self._call("squeue", "--all", "--states=all", "--array", "--noheader", "--format=%i|%T|%r")
        if asked.returncode:
            self._bear_with(asked.stderr)
            return True
        self._answered_at, self._failures = time.monotonic(), 0
        # A line without a bar is a heading, such as "CLUSTER: name", which --noheader does not always remove.
        self.entries = [Entry(*f"{line.strip()}|".split("|")[:3]) for line in asked.stdout.splitlines() if "|" in line]
        live = [entry for entry in self.entries if entry.is_live]
        if all(entry.state == "PENDING" for entry in live):  # Cancelling would also stop a job that is running.
            self._refuse_if_hopeless(live)
        return bool(live)

    def _refuse_if_hopeless(self, waiting: list[Entry]) -> None:
        if stuck := next((entry for entry in waiting if _NEVER.fullmatch(entry.reason)), None):
            by_hand = f"and scancel failed. Cancel the jobs with `scancel {' '.join(self._our_jobs)}`"
            outcome = "so the jobs were cancelled" if self.cancel() else by_hand
            raise InputError(
                f"Slurm job {stuck.job} can never start ({stuck.reason}), {outcome}. "
                "Change [slurm] in the study file to what the cluster allows."
            )

    def _bear_with(self, complaint: str) -> None:
        self._failures += 1
        since = self._answered_at
        if self._failures >= _FIRST_TRIES if since is None else time.monotonic() - since > _PATIENCE_SECONDS:
            raise InputError(
                f"squeue keeps failing: {shorten(' '.join(complaint.split()), 200)}. Any jobs go on without it. "
                "Repeat the command when Slurm answers."
            )

    @property
    def holdup(self) -> str | None:
        """Why nothing is running, if so."""
        live = [entry for entry in self.entries if entry.is_live]
        if self._failures:
            return "squeue is failing"
        all_wait = live and all(entry.state == "PENDING" for entry in live)
        return live[0].reason if all_wait and live[0].reason != "None" else None

    def state_of(self, job: str) -> str | None:
        """Slurm forgets a job some minutes after it ends."""
        return next((entry.state for entry in self.entries if entry.job == job), None)

    def wait(self, tick: Callable[[], bool]) -> None:
        """Until no job is left. `tick` is called every few seconds, and returns whether there is news to ask about."""
        pause = _TICK_SECONDS
        while self.is_busy():
            ask_at, pause = time.monotonic() + pause, min(_LONGEST_PAUSE, _SLOWER * pause)
            while time.monotonic() < ask_at:
                if tick():
                    ask_at, pause = 0, _TICK_SECONDS
                time.sleep(_TICK_SECONDS)

    def cancel(self) -> bool:
        """Whether Slurm took the request."""
        return self._call("scancel").returncode == 0
