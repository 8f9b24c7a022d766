"""A stdout that cannot be written to ends the command with one message, whoever was printing."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any, TextIO, cast

from interp.errors import InputError


def _refusal(reason: str | None) -> InputError:
    return InputError(f"Cannot write the output: {reason}. Send it somewhere else, and repeat the command.")


class _Checked:
    """Stands in for a stream. It flushes each write, so that a failure shows at once and not as Python exits."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        try:
            written = self._stream.write(text)
            self._stream.flush()
        except OSError as error:
            self._discard_the_rest()
            if isinstance(error, BrokenPipeError):  # A reader such as `head` has seen enough, and needs no message.
                raise SystemExit(1) from None
            raise _refusal(error.strerror) from None
        return written

    def _discard_the_rest(self) -> None:
        """Otherwise Python would try the unwritten text again as it exits, and complain."""
        with suppress(OSError), open(os.devnull, "w") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), self._stream.fileno())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def checked_stdout() -> Iterator[None]:
    if sys.stdout is None:
        raise _refusal("stdout is closed")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Its encoding may lack a character of the result.
    with redirect_stdout(cast(TextIO, _Checked(sys.stdout))):
        yield
