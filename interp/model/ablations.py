"""Ablations: small named changes to a model's spec. To add one, add an entry to ABLATIONS."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from interp.errors import InputError, choose
from interp.model.code import CodeEdit, EditFunction
from interp.model.spec import ModelSpec


@dataclass(frozen=True)
class Ablation:
    """A named change to the model: `Ablation("narrow", "most of the MLP", {"d_mlp": 8})`.

    `removes` completes the phrase "trained without ...". `changes` are model fields, applied after
    all other options. `edit` is a function that is handed the HookedTransformer, and changes it in place.
    """

    name: str
    removes: str
    changes: Mapping[str, Any] = field(default_factory=dict)
    edit: EditFunction | None = None


ABLATIONS = {
    ablation.name: ablation
    for ablation in (
        Ablation("no-pos", "position embeddings", {"positions": "none"}),
        Ablation("no-mask", "the causal mask", {"causal": False}),
        Ablation("one-layer", "its later layers", {"layers": 1}),
        Ablation("no-mlp", "the MLPs", {"mlp": False}),
        Ablation("no-layernorm", "LayerNorm", {"layernorm": False}),
    )
}


def find_ablations(given: str | Ablation | Sequence[str | Ablation]) -> list[Ablation]:
    """Look names up; `no-pos+one-layer` is two ablations."""
    found = []
    for entry in [given] if isinstance(given, str | Ablation) else given:
        if isinstance(entry, Ablation):
            found.append(entry)
        else:
            found += [ABLATIONS[choose("ablation", name, ABLATIONS)] for name in str(entry).split("+")]
    return found


def ablate(spec: ModelSpec, ablations: Sequence[Ablation]) -> ModelSpec:
    for ablation in ablations:
        changed = spec.replace(**ablation.changes)
        if ablation.edit is not None:
            changed = changed.replace(edits=(*spec.edits, CodeEdit.of(ablation.edit)))
        if changed == spec:
            raise InputError(
                f"The ablation {ablation.name!r} changes nothing: the model is already without "
                f"{ablation.removes}. Drop the ablation, or the option that has the same effect."
            )
        spec = changed
    return spec
