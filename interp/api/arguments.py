"""Annotations that take what a caller plainly means. `public` has pydantic hold each argument to its annotation."""

import os
from collections.abc import Iterable, Sequence
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, TypeVar

import torch
from pydantic import BeforeValidator, PlainValidator, TypeAdapter, ValidationError

_Item = TypeVar("_Item")
_OPERANDS = TypeAdapter(tuple[int, int])


def as_list(value: Any) -> list[Any]:
    """One thing stands for a list of one."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]


def _as_path(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or "\0" in str(value):
        raise ValueError("must be a path")
    return os.fspath(value)


def _as_problem(value: Any) -> str:
    try:
        return value if isinstance(value, str) else "{}+{}".format(*_OPERANDS.validate_python(as_list(value)))
    except ValidationError:
        raise ValueError('must be like "999+1" or (999, 1)') from None


def _as_problems(value: Any) -> list[str]:
    given = as_list(value)
    is_one_pair = len(given) == 2 and all(isinstance(part, Real) for part in given)
    return [_as_problem(problem) for problem in ([given] if is_one_pair else given)]


OneOrMore = Annotated[Sequence[_Item], BeforeValidator(as_list)]
PathLike = Annotated[str | Path, PlainValidator(_as_path)]
Device = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, torch.device) else value)]
TypedSum = Annotated[str, PlainValidator(_as_problem)]
TypedSums = Annotated[Sequence[str], PlainValidator(_as_problems)]
