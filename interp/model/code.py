"""An ablation's function, as a spec records it. A stored spec has its name and a hash, and never the code."""

import dis
import hashlib
import inspect
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from types import CodeType, FunctionType
from typing import Any

import cloudpickle
from pydantic import Field

from interp.errors import InputError, shorten
from interp.settings import Settings

EditFunction = Callable[[Any], object]  # It is handed a HookedTransformer, and changes it in place.

_CONSTANTS = (bool, int, float, str, bytes, type(None))


class CodeEdit(Settings):
    """Two are equal if they record the same function, whether or not either has it at hand."""

    name: str
    source_hash: str
    function: EditFunction | None = Field(default=None, exclude=True, repr=False)
    hash_here: str = Field(default="", exclude=True, repr=False)  # A worker may not have the source to hash.

    @classmethod
    def of(cls, function: EditFunction) -> "CodeEdit":
        if not callable(function):
            raise InputError(f"edit must be a function that changes a model in place, not {shorten(repr(function))}.")
        name, source_hash = getattr(_unwrapped(function), "__name__", type(function).__name__), _hash(function)
        return cls(name=name, source_hash=source_hash, function=function, hash_here=source_hash)

    def check_unchanged(self) -> None:
        """A hook reads a notebook's variables as it runs, so changing one would silently make another model."""
        if self.function and _hash(self.function) != self.hash_here:
            raise InputError(
                f"Something that the edit {self.name} uses has changed since it was given, so it no longer makes the "
                "same model. Put that back, or give the function its own value, as with functools.partial."
            )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CodeEdit) and self.source_hash == other.source_hash

    def __hash__(self) -> int:
        return hash(self.source_hash)

    def __repr__(self) -> str:
        return f"{self.name} ({self.source_hash[:8]})"

    def __reduce__(self) -> tuple[Any, ...]:
        """A study's workers cannot import a notebook, so the function itself is sent to them."""
        return _received, (self.name, self.source_hash, _by_value(self.function))


def _hash(function: EditFunction) -> str:
    return hashlib.sha256("\n".join(_sources(function, _module_of(function), set())).encode()).hexdigest()


def _unwrapped(function: Any) -> Any:
    return _unwrapped(function.func) if isinstance(function, partial) else function


def _module_of(function: Any) -> str | None:
    return getattr(_unwrapped(function), "__module__", None)


def _sources(value: Any, module: str | None, seen: set[int]) -> Iterator[str]:
    """What a function does also depends on the constants, functions and classes of its own file that it uses."""
    if isinstance(value, _CONSTANTS):
        yield repr(value)
    if isinstance(value, _CONSTANTS) or id(value) in seen:
        return
    seen.add(id(value))
    uses: list[Any] = []
    if isinstance(value, tuple | list | range):
        uses = list(value)
    elif isinstance(value, set | frozenset):
        uses = sorted(value, key=repr)
    elif hasattr(value, "tolist") and hasattr(value, "dtype") and not isinstance(value, type):
        yield str(value.tolist())
    elif isinstance(value, dict):
        uses = [part for pair in value.items() for part in pair]
    elif isinstance(value, partial):
        uses = [value.func, *value.args, *(part for pair in sorted(value.keywords.items()) for part in pair)]
    elif getattr(value, "__module__", None) != module:
        return
    elif isinstance(value, FunctionType):
        yield _source_of(value)
        uses = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values(), *_free_values(value)]
    else:  # A class, or an object that can be called. Python's own entries differ between its versions.
        own = {
            name: member
            for name, member in getattr(value, "__dict__", {}).items()
            if name[:2] != "__" or callable(member)
        }
        uses = [*own.values(), *([] if isinstance(value, type) else [type(value)])]
    for used in uses:
        yield from _sources(used, module, seen)


@lru_cache(maxsize=1024)
def _source_of(function: FunctionType) -> str:
    """Several lambdas may share a line, and a function that was typed at a prompt has no source at all."""
    code = function.__code__
    with suppress(OSError, TypeError):
        source = inspect.cleandoc("\n" + inspect.getsource(function))
        return source if function.__name__ != "<lambda>" else f"{source} {_outline(code)}"
    return f"{code.co_code.hex()} {_outline(code)}"


def _outline(code: CodeType) -> list[Any]:
    constants = [_outline(each) if isinstance(each, CodeType) else each for each in code.co_consts]
    return [code.co_names, *constants]


def _free_values(function: FunctionType) -> Iterator[Any]:
    """Those of the variables from outside that it names."""
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable has no value yet.
            yield cell.cell_contents
    yield from (
        function.__globals__[name] for name in sorted(_globals(function.__code__) & function.__globals__.keys())
    )


@lru_cache(maxsize=1024)
def _globals(code: CodeType) -> set[str]:
    """Its `co_names` would also list each attribute that it reads."""
    loaded = {step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    inner = (_globals(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return {name for name in loaded.union(*inner) if not name.startswith("__")}


def _by_value(function: EditFunction | None) -> bytes:
    module = sys.modules.get(_module_of(function) or "")
    if module:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(function)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"An ablation's edit cannot be sent to the study's workers ({shorten(error, 100)}). Give jobs=1."
        ) from None
    finally:
        if module:
            cloudpickle.unregister_pickle_by_value(module)


def _received(name: str, source_hash: str, function: bytes) -> CodeEdit:
    received = pickle.loads(function)
    return CodeEdit(name=name, source_hash=source_hash, function=received, hash_here=_hash(received))
