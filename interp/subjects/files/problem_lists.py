"""A user's own problems, in a text file with one on each line."""

import re
from pathlib import Path

from interp.errors import InputError
from interp.files import to_text
from interp.task.arithmetic import Arithmetic

_MAX_BYTES = 10_000_000
_TWO_CELLS = re.compile(r"(\w+)\s*[,;\t| ]\s*(\w+)")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_A_PROBLEM = re.compile(r"[\w,]*\w\s*[-+−]\s*\w[\w,]*")


def read_problem_list(path: Path, arithmetic: Arithmetic) -> list[str]:
    """A line is `999+1`, `999+1=1000` or the two cells `999,1`. Comments, a title and a header are passed over."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"it is over the limit of {_MAX_BYTES // 10**6} MB. Keep a sample.")
        text = to_text(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read the problems in {path}: {error.strerror}. Give a file, or a number.") from None
    except InputError as error:
        raise InputError(f"Cannot read the problems in {path}: {error}") from None
    problems: list[str] = []
    for line in text.splitlines():
        line = re.sub("[\"']", "", line.partition("=")[0] or line[1:]).strip(" \t,;|")
        if cells := _TWO_CELLS.fullmatch(line):
            line = arithmetic.symbol.join(cells.groups()) if problems or re.search(r"\b\d", line) else ""
        if line and not line.startswith("#") and (problems or _A_PROBLEM.fullmatch(line)):
            problems.append(_THOUSANDS.sub("", line))
    if not problems:
        raise InputError(f"{path} holds no problems. Write one on each line, such as 11{arithmetic.symbol}1.")
    return problems
