"""Pages get shared, and an absolute path usually holds its owner's name. So a page shows only the end of one."""

import os
import re
from typing import Any

# A slash or a drive letter at the start of a word. The slashes in L0/future and https://… are not such.
_PATH_START = re.compile(r"""(?<![^\s"'`(\[=:])(?:/|[A-Za-z]:[\\/])(?=[^\s/\\])""")
_SEPARATOR = re.compile(r"[/\\]")


def without_folders(value: Any) -> Any:
    """Text, or plain data that holds text, with /home/jane/runs/baseline written as …/baseline."""
    if isinstance(value, dict):
        return {key: without_folders(each) for key, each in value.items()}
    if isinstance(value, list):
        return [without_folders(each) for each in value]
    return _shortened(value) if type(value) is str else value  # Markup is our own scripts, and stays as it is.


def _shortened(text: str) -> str:
    # Going from the last path to the first keeps the positions of the earlier ones right.
    for start in reversed(list(_PATH_START.finditer(text))):
        if end := _end_of_folders(text, start):
            text = f"{text[: start.start()]}…{text[end:]}"
    return text


def _end_of_folders(text: str, start: re.Match[str]) -> int | None:
    """A folder's name may hold spaces, so only the disk can tell a path from the words that follow it."""
    end = None
    for separator in _SEPARATOR.finditer(text, start.end()):
        if not os.path.isdir(text[start.start() : separator.start()]):  # noqa: PTH112 (Path.is_dir raises on a long name)
            break
        end = separator.start()
    return end
