"""Train small transformers to add, remove a part, and find out with evidence what broke.

Only the names in `__all__` are public. They load on first use, so importing `interp` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from interp.errors import InputError, TrainingError

if TYPE_CHECKING:
    from interp.api import *  # noqa: F403

__all__ = [  # noqa: F405
    "Ablation",
    "InputError",
    "Result",
    "Run",
    "TrainingError",
    "attention_map",
    "attribution",
    "carry_breakdown",
    "evaluate",
    "explain",
    "export_model",
    "import_model",
    "influence",
    "lesion",
    "lesion_scan",
    "load_run",
    "logit_lens",
    "patch",
    "plan_study",
    "predict",
    "probe",
    "run_study",
    "save",
    "swap_direction",
    "timeline",
    "train",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'interp' has no attribute {name!r}")
    return getattr(import_module("interp.api"), name)


def __dir__() -> list[str]:
    return __all__
