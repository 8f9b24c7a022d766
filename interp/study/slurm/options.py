"""The `[slurm]` table of a study file."""

import math
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from interp.errors import InputError
from interp.settings import Settings

_TIME = re.compile(r"(?:(\d+)-)?(\d+(?::\d+){0,2})")
_OURS = ("job-name", "array", "output", "error", "signal", "wrap", "wait", "nodes", "ntasks", "parsable", "time")


def _minutes(time: Any) -> Any:
    """In any of sbatch's forms: M, M:S, H:M:S, D-H, D-H:M and D-H:M:S."""
    if not isinstance(time, str):
        return time
    if not (match := _TIME.fullmatch(time.strip())):
        raise InputError(f'{time!r} is not a time. Give minutes, or "H:MM:SS".')
    clock = [int(part) for part in match[2].split(":")]
    seconds_each = (3600, 60, 1) if match[1] or len(clock) == 3 else (60, 1)
    seconds = sum(part * each for part, each in zip(clock, seconds_each, strict=False))
    return 1440 * int(match[1] or 0) + math.ceil(seconds / 60)


def _sbatch_options(given: dict[str, str | int | bool]) -> dict[str, str | int | bool]:
    options = {name.lstrip("-").replace("_", "-"): value for name, value in given.items()}
    if "cluster" in options:  # sbatch takes both spellings.
        options.setdefault("clusters", options.pop("cluster"))
    for name, value in options.items():
        if name in _OURS:
            raise InputError(f"interp sets --{name} itself. Leave it out.")
        if not re.fullmatch("[a-z][a-z-]+", name) or not str(value).isprintable():
            raise InputError(f"{name!r} is no long option of sbatch, or its value is not one line. Mend it.")
    return options


_Name = Annotated[str, Field(pattern=r"^[\w.,-]+$")]


class SlurmOptions(Settings):
    partition: _Name | None = None
    account: _Name | None = None
    qos: _Name | None = None
    constraint: Annotated[str, Field(pattern=r"^[\w.,:&|*()\[\]-]+$")] | None = None
    time: Annotated[int, BeforeValidator(_minutes)] = Field(default=60, ge=1)
    gpus: int = Field(default=0, ge=0, le=1)
    memory_gb: int | None = Field(default=None, ge=1)
    max_parallel: int = Field(default=256, ge=1)
    sbatch: Annotated[dict[str, str | int | bool], AfterValidator(_sbatch_options)] = {}

    @property
    def clusters(self) -> str | None:
        """Where the jobs go, if not to the default cluster. Every command of Slurm's must be told."""
        return str(self.sbatch["clusters"]) if self.sbatch.get("clusters") else None

    @property
    def reserves_a_gpu(self) -> bool:
        """By `gpus`, or by any of sbatch's own options for that."""
        options = self.for_sbatch()
        asked = [str(value) for name, value in options.items() if name.startswith("gpus")]
        for name in ("gres", "tres-per-task"):
            asked += [each for each in str(options.get(name, "")).split(",") if re.match(r"(gres/)?gpu\b", each)]
        return any(not re.search(r"(^|[:=])0$", each) for each in asked)

    def for_sbatch(self) -> dict[str, str | int | bool]:
        named = {"partition": self.partition, "account": self.account, "qos": self.qos, "constraint": self.constraint}
        sizes = {"gres": self.gpus and f"gpu:{self.gpus}", "mem": self.memory_gb and f"{self.memory_gb}G"}
        options = {name: value for name, value in (named | sizes).items() if value} | {"requeue": True} | self.sbatch
        return {name: value for name, value in options.items() if value is not False}
