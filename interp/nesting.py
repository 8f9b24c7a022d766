"""Refusing JSON and TOML that is nested so deeply that Python would run out of stack on it."""

from collections.abc import Callable, Mapping
from typing import Any

from interp.errors import InputError

# Our own deepest file has under ten levels. Python's parsers, and even `repr`, fail at some hundreds.
_MAX_DEPTH = 32
_TOO_DEEP = f"its lists and tables are nested more than {_MAX_DEPTH} deep. Remove the extra levels."


def parse(loads: Callable[[Any], Any], text: str | bytes) -> Any:
    """`loads` is `json.loads` or `tomllib.loads`. Their own kinds of error are left to the caller."""
    try:
        value = loads(text)
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except ValueError as error:
        if type(error) is not ValueError:
            raise
        raise InputError("it holds a number with thousands of digits. Shorten that number.") from None
    require_shallow(value)
    return value


def require_shallow(value: Any) -> None:
    level = [value]
    for _ in range(_MAX_DEPTH + 1):
        # Each is taken once, so that a list that holds itself twice does not double at every level.
        containers = {id(each): each for each in level if isinstance(each, Mapping | list | tuple)}.values()
        if not containers:
            return
        level = [inner for each in containers for inner in (each.values() if isinstance(each, Mapping) else each)]
    raise InputError(_TOO_DEEP)
