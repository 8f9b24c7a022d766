"""The full spec of a run."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import Field

from interp.errors import InputError
from interp.model import edited
from interp.model.ablations import Ablation
from interp.model.code import CodeEdit
from interp.model.engines import Engine, find_engine
from interp.model.spec import ModelSpec
from interp.model.weights import Parameter, Weights
from interp.settings import Settings, stored_if_set
from interp.task.spec import TaskSpec
from interp.training import batches, freezing
from interp.training.settings import MAX_SEED, TrainingSpec, read_settings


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


def build_spec(settings: Mapping[str, Any], ablations: Sequence[Ablation], place: str = "") -> RunSpec:
    """With the seed 0. A spec that could not be trained is refused."""
    try:
        task, model, training = read_settings(settings, ablations)
        spec = RunSpec(task=task, model=model, training=training, seed=0)
        if (training.freeze or model.edits) and spec.frozen == spec.parameters.keys():
            raise InputError("Every parameter is frozen, so there is nothing to train. Freeze fewer.")
        batches.check_withholding(task, training)
    except InputError as error:
        raise InputError(f"{place}: {error}" if place else str(error)) from None
    return spec
