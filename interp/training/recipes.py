"""How a model is trained, and the full spec of a run."""

import math
from typing import Any, Literal

from pydantic import Field

from interp.errors import choose
from interp.model.spec import ModelSpec
from interp.model.weights import Parameter, parameters
from interp.settings import Settings
from interp.task.layout import TaskSpec

MAX_SEED = 2**32 - 1
# The linear schedule holds its peak, then falls to zero over this last share of the run.
_LINEAR_DECAY_SHARE = 0.4


class TrainingSpec(Settings):
    """The defaults are the `fast` recipe; docs/methods.md gives the reason for each."""

    recipe: Literal["fast", "textbook"] = "fast"
    steps: int = Field(2000, ge=1, le=10_000_000)
    batch_size: int = Field(128, ge=1)
    learning_rate: float = Field(0.004, gt=0)
    warmup_steps: int = Field(50, ge=0)
    schedule: Literal["linear", "cosine"] = "linear"
    beta1: float = Field(0.9, ge=0, lt=1)
    beta2: float = Field(0.98, ge=0, lt=1)
    weight_decay: float = Field(0.01, ge=0)
    clip: float = Field(1.0, gt=0)
    embedding_std: float = Field(0.2, gt=0)
    loss: Literal["answer", "all"] = "answer"
    fixed_problems: int = Field(0, ge=0, le=1_000_000)  # 0: fresh problems at every step
    zero_share: float = Field(0.5, ge=0, le=1)  # of operand digits at the start; none by mid-run
    nine_share: float = Field(0.2, ge=0, le=1)  # of columns, made to sum to 9
    snapshots: int = Field(10, ge=0, le=1000)

    def rate(self, step: int) -> float:
        """The learning rate of the update that follows `step` earlier ones."""
        if step < self.warmup_steps:
            return self.learning_rate * (step + 1) / self.warmup_steps
        if self.schedule == "cosine":
            progress = (step - self.warmup_steps) / max(1, self.steps - self.warmup_steps)
            return self.learning_rate * (1 + math.cos(math.pi * progress)) / 2
        return self.learning_rate * min(1, (1 - step / self.steps) / _LINEAR_DECAY_SHARE)


RECIPES: dict[str, dict[str, Any]] = {
    "fast": {},
    # "Transformers from Scratch", chapter 5: 150 epochs of 98 batches.
    "textbook": {
        "steps": 14_700,
        "batch_size": 512,
        "learning_rate": 0.01,
        "warmup_steps": 200,
        "schedule": "cosine",
        "beta2": 0.999,
        "embedding_std": 1.0,
        "loss": "all",
        "fixed_problems": 50_000,
        "zero_share": 0.0,
        "nine_share": 0.0,
    },
}


def resolve_training(options: dict[str, Any], place: str = "") -> TrainingSpec:
    """The named recipe, with the other options laid over it."""
    given = TrainingSpec.parse(options, place)
    return TrainingSpec.parse(RECIPES[given.recipe] | given.model_dump(exclude_unset=True), place)


class RunSpec(Settings):
    """Everything that a run is a function of."""

    task: TaskSpec
    model: ModelSpec
    training: TrainingSpec
    seed: int = Field(ge=0, le=MAX_SEED)

    @property
    def parameters(self) -> dict[str, Parameter]:
        return parameters(self.model, self.task.layout)

    def fields(self) -> dict[str, Any]:
        """Every setting by its own name; no two sections share one."""
        return {**dict(self.task), **dict(self.model), **dict(self.training), "seed": self.seed}

    def differences(self, other: "RunSpec") -> dict[str, tuple[Any, Any]]:
        theirs = other.fields()
        return {key: (value, theirs[key]) for key, value in self.fields().items() if value != theirs[key]}


SECTIONS: dict[str, type[Settings]] = {"task": TaskSpec, "model": ModelSpec, "training": TrainingSpec}


def section_of(field: str) -> tuple[str, str]:
    """The section that a field belongs to, and the field's own spelling."""
    sections = {key: name for name, section in SECTIONS.items() for key in section.model_fields}
    key = choose("setting", field, sections)
    return sections[key], key
