"""What every public function does around its work."""

import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

from interp.api.arguments import READERS
from interp.errors import refusing_bad_paths
from interp.progress import to_the_display, working
from interp.subjects.ladder import Adder
from interp.views.models import with_notes
from interp.views.notebook import bar_if_in_a_notebook
from interp.views.result import Result

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

# The models that the public function now running was given, or has opened from a path.
_MODELS: ContextVar[list[Adder] | None] = ContextVar("models", default=None)


def public(
    doing: str | None = None, **readers: Callable[[str, Any], Any]
) -> Callable[[Callable[Arguments, Returned]], Callable[Arguments, Returned]]:
    """Reads a function's arguments before it sees them, and shows its progress unless the caller asks for that.

    `doing` is shown while it is slow and announces nothing. `readers` are for names that it uses in its own way.
    A result about models says whether one of them was edited, and repeats any doubt about a layout.
    """
    known = READERS | readers

    def decorate(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
        signature = inspect.signature(function)

        @functools.wraps(function)
        def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
            bound = signature.bind(*args, **kwargs)
            for name, value in bound.arguments.items():
                default = signature.parameters[name].default
                if value is None and default is not inspect.Parameter.empty:
                    bound.arguments[name] = default
                elif name in known:
                    bound.arguments[name] = known[name](name, value)
            is_watched = bound.arguments.get("progress") is not None
            if "progress" in signature.parameters and not is_watched:
                bound.arguments["progress"] = to_the_display
            with refusing_bad_paths(), working(doing, None if is_watched else bar_if_in_a_notebook()):
                return _noting_models(function, bound)

        return call

    return decorate


def _noting_models(function: Callable[..., Any], bound: inspect.BoundArguments) -> Any:
    given = [*bound.arguments.values(), *bound.arguments.get("retrained", ())]
    models = [value for value in given if isinstance(value, Adder)]
    callers_models, reset = _MODELS.get(), _MODELS.set(models)
    try:
        returned = function(*bound.args, **bound.kwargs)
    finally:
        _MODELS.reset(reset)
    if isinstance(returned, Adder) and callers_models is not None:
        callers_models.append(returned)
    return with_notes(returned, models) if isinstance(returned, Result) and models else returned
