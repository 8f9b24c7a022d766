"""How a model is trained, and the full spec of a run."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from jaxtyping import Bool
from pydantic import BeforeValidator, Field
from torch import Tensor

from interp.errors import InputError, choose
from interp.model import edited
from interp.model.ablations import Ablation, ablate
from interp.model.code import CodeEdit
from interp.model.engines import Engine, find_engine
from interp.model.engines.optimiser import AdamW
from interp.model.spec import ModelSpec
from interp.model.weights import Parameter, Weights
from interp.settings import Settings, stored_if_set
from interp.task.layout import TaskSpec
from interp.training import freezing

MAX_SEED = 2**32 - 1
# The linear schedule holds its peak, then falls to zero over this last share of the run.
_LINEAR_DECAY_SHARE = 0.4


def _patterns(given: Any) -> Any:
    """One stands for a list of one. Their order makes no difference."""
    listed = [given] if isinstance(given, str) else given
    is_text = isinstance(listed, list | tuple | set) and all(isinstance(pattern, str) for pattern in listed)
    return tuple(sorted({pattern.strip() for pattern in listed})) if is_text else given


class TrainingSpec(Settings):
    """The defaults are the `fast` recipe; docs/methods.md gives the reason for each."""

    recipe: Literal["fast", "textbook"] = "fast"
    steps: int = Field(default=1000, ge=1, le=10_000_000)
    batch_size: int = Field(default=128, ge=1)
    learning_rate: float = Field(default=0.004, gt=0)
    warmup_steps: int = Field(default=50, ge=0)
    schedule: Literal["linear", "cosine"] = "linear"
    beta1: float = Field(default=0.9, ge=0, lt=1)
    beta2: float = Field(default=0.98, ge=0, lt=1)
    weight_decay: float = Field(default=0.1, ge=0)
    clip: float = Field(default=1.0, gt=0)
    embedding_std: float = Field(default=0.15, gt=0)
    loss: Literal["answer", "all"] = "answer"
    fixed_problems: int = Field(default=0, ge=0, le=1_000_000)  # 0: fresh problems at every step
    zero_share: float = Field(default=0.5, ge=0, le=1)  # of operand digits at the start; none by mid-run
    nine_share: float = Field(default=0.3, ge=0, le=1)  # of columns, made to sum to 9
    snapshots: int = Field(default=10, ge=0, le=1000)
    freeze: Annotated[tuple[str, ...], BeforeValidator(_patterns)] = stored_if_set(())  # parameters that never change

    def optimiser(self, step: int, frozen: Bool[Tensor, "parameter"] | None = None) -> AdamW:
        return AdamW(self.rate(step), self.beta1, self.beta2, self.weight_decay, self.clip, frozen)

    def rate(self, step: int) -> float:
        """The learning rate of the update that follows `step` earlier ones."""
        if step < self.warmup_steps:
            return self.learning_rate * (step + 1) / self.warmup_steps
        if self.schedule == "cosine":
            progress = (step - self.warmup_steps) / max(1, self.steps - self.warmup_steps)
            return self.learning_rate * (1 + math.cos(math.pi * progress)) / 2
        return self.learning_rate * min(1, (1 - step / self.steps) / _LINEAR_DECAY_SHARE)


# "Transformers from Scratch", chapter 5: 150 epochs of 98 batches.
TEXTBOOK: dict[str, Any] = {
    "steps": 14_700,
    "batch_size": 512,
    "learning_rate": 0.01,
    "warmup_steps": 200,
    "schedule": "cosine",
    "beta2": 0.999,
    "weight_decay": 0.01,
    "embedding_std": 1.0,
    "loss": "all",
    "fixed_problems": 50_000,
    "zero_share": 0.0,
    "nine_share": 0.0,
}


class Init(Settings):
    """The run whose weights another starts from."""

    run: str = Field(max_length=300)  # the name of its folder
    steps: int = Field(ge=0)  # that it had been trained for, in all
    checksum: str  # of its weights

    def __eq__(self, other: object) -> bool:
        """Its folder may have been renamed since."""
        return isinstance(other, Init) and (self.steps, self.checksum) == (other.steps, other.checksum)

    def __hash__(self) -> int:
        return hash(self.checksum)

    def __str__(self) -> str:
        return f"{self.run} ({self.checksum[:8]})"


class RunSpec(Settings):
    """Everything that a run is a function of."""

    task: TaskSpec
    model: ModelSpec
    training: TrainingSpec
    seed: int = Field(ge=0, le=MAX_SEED)
    init: Init | None = stored_if_set(None)

    @property
    def parameters(self) -> dict[str, Parameter]:
        return edited.parameters(self.model, self.task.layout)

    @property
    def frozen(self) -> set[str]:
        """The parameters that `freeze` names, and any that an edit has switched off."""
        switched_off = edited.inspect(self.model, self.task.layout.longest).switched_off if self.model.edits else ()
        return freezing.matching(self.training.freeze, self.parameters).union(switched_off)

    @property
    def earlier_steps(self) -> int:
        return self.init.steps if self.init else 0

    def initial_weights(self) -> Weights:
        """The seed's random weights. A run with an `init` does not start from them."""
        return edited.initial_weights(self.model, self.task.layout, self.seed, self.training.embedding_std)

    def with_functions(self, supplied: Sequence[CodeEdit], place: str) -> "RunSpec":
        """A stored spec, with the functions of its edits, which a user must supply each time."""
        for edit in self.model.edits:
            if edit not in supplied:
                namesake = any(other.name == edit.name for other in supplied)
                doubt = f" The {edit.name} that you gave is not the same: it, or something that it uses, has changed."
                raise InputError(
                    f"{place} was trained with the function {edit.name} as an edit, and code is never stored."
                    f"{doubt if namesake else ''} Supply it as it was: edit={edit.name} in Python, or "
                    f"--edit FILE.py:{edit.name} on the command line."
                )
        edits = tuple(supplied[supplied.index(edit)] for edit in self.model.edits)
        return self.replace(model=self.model.replace(edits=edits)) if edits else self

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: parameter.shape for name, parameter in self.parameters.items()}

    def engine(self, name: str, device: str) -> Engine:
        """The named engine, or with `auto` the fastest, for this run's model."""
        layout = self.task.layout
        return find_engine(name, self.model, layout, device)(self.model, layout, device, self.seed)

    def fields(self) -> dict[str, Any]:
        """Every setting by its own name; no two sections share one."""
        return {**dict(self.task), **dict(self.model), **dict(self.training), "seed": self.seed, "init": self.init}

    def differences(self, other: "RunSpec") -> dict[str, tuple[Any, Any]]:
        theirs = other.fields()
        return {key: (value, theirs[key]) for key, value in self.fields().items() if value != theirs[key]}


SECTIONS: dict[str, type[Settings]] = {"task": TaskSpec, "model": ModelSpec, "training": TrainingSpec}


def build_spec(settings: Mapping[str, Any], ablations: Sequence[Ablation], place: str = "") -> RunSpec:
    """The named recipe, the other settings laid over it, and last the ablations. The seed is 0."""
    sections = {key: name for name, section in SECTIONS.items() for key in section.model_fields}
    given: dict[str, dict[str, Any]] = {name: {} for name in SECTIONS}
    try:
        for spelling, value in settings.items():
            key = choose("setting", spelling, sections)
            if key in given[sections[key]]:
                raise InputError(f"{key} is given twice. Remove one.")
            given[sections[key]][key] = value
        task, model = TaskSpec.parse(given["task"]), ablate(ModelSpec.parse(given["model"]), ablations)
        asked = TrainingSpec.parse(given["training"])
        recipe = TEXTBOOK if asked.recipe == "textbook" else {"steps": _fast_steps(task)}
        training = TrainingSpec.parse(recipe | asked.model_dump(exclude_unset=True))
        spec = RunSpec(task=task, model=model, training=training, seed=0)
        if (training.freeze or model.edits) and spec.frozen == spec.parameters.keys():
            raise InputError("Every parameter is frozen, so there is nothing to train. Freeze fewer.")
    except InputError as error:
        raise InputError(f"{place}: {error}" if place else str(error)) from None
    return spec


def _fast_steps(task: TaskSpec) -> int:
    """Highest-first must settle every carry before it writes a digit, which takes longer to learn."""
    return (1000 if task.order == "ones-first" else 2500) * max(task.digits, 5) // 5
