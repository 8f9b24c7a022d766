"""Printing: results on stdout, progress and messages on stderr."""

import io
import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO, cast

from rich.console import Console
from rich.padding import Padding
from typer import Option

import interp
from interp.errors import InputError
from interp_cli.drawing import Drawing, fitted, text

if TYPE_CHECKING:
    from interp import Result

_PIPED_WIDTH = 160
_OUTPUT = "Output"
# A command calls the public function of its own name, unless it is listed here.
_FUNCTIONS = {
    "patch": ("patch", "swap_direction", "lesion_scan", "influence", "logit_lens", "attribution"),
    "report": ("write_report",),
}

Json = Annotated[bool, Option("--json", help="Print one JSON object instead of tables.", rich_help_panel=_OUTPUT)]
Evidence = Annotated[
    bool, Option("--evidence", help="Also print every test and table, with intervals.", rich_help_panel=_OUTPUT)
]
Out = Annotated[
    Path | None, Option(help="Also save as .html, .json, .csv, .md, .tex, .png, .svg or .pdf.", rich_help_panel=_OUTPUT)
]
Part = Annotated[
    str | None, Option(help="Only this section; or the table or figure that --out saves.", rich_help_panel=_OUTPUT)
]
Size = Annotated[
    str | None, Option(metavar="WIDTHxHEIGHT", help="A saved figure's size in pixels.", rich_help_panel=_OUTPUT)
]
Force = Annotated[bool, Option("--force", help="Let --out replace a file.", rich_help_panel=_OUTPUT)]


def tell(message: object, style: str = "") -> None:
    Console(stderr=True).print(text(message, style), soft_wrap=True)


def no_effect(option: str, needed: str) -> None:
    tell(f"Warning: {option} has no effect without {needed}.", "yellow")


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """A user's code may print, and so may what it starts. stdout must hold the result alone."""
    sys.stdout.flush()
    real_stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(real_stdout, 1)
        os.close(real_stdout)


def print_result(result: "Result", draw: Drawing | None = None, with_evidence: bool = False) -> None:
    """The answer comes first."""
    from interp.results.glossary import notation_explained
    from interp.results.result import for_reading, full_title, further_details

    console = Console(width=None if sys.stdout.isatty() else _PIPED_WIDTH)

    def say(sentences: Sequence[str], style: str = "") -> None:
        for sentence in sentences:
            console.print(text(sentence, style), soft_wrap=not console.is_terminal)

    def tabulate(tables: dict[str, Any]) -> None:
        for name, frame in tables.items():
            console.print(text(f"\n{name}", "italic"))
            for number, table in enumerate(fitted(frame, console.width)):
                console.print(Padding(table, (bool(number), 0, 0, 0), expand=False))

    console.print(text(full_title(result), "bold"), soft_wrap=True)
    say(result.summary)
    if draw:
        console.print(draw(result, console))
    tabulate(for_reading(result, "answer"))
    details, tables = further_details(result), for_reading(result, "evidence")
    if with_evidence:
        say(["", *details])
        tabulate(tables)
    notes = notation_explained(result.words, [*result.summary, *(details if with_evidence else ())])
    if not with_evidence and (details or tables):
        notes.append("For the evidence, add --evidence.")
    say([f"\n{' '.join(notes)}"] if notes else [], "dim")


@dataclass(frozen=True)
class Output:
    """Where a command's result goes. It is checked before the work starts, so that a bad place wastes none."""

    as_json: Json = False
    out: Out = None
    part: Part = None
    size: Size = None
    force: Force = False
    evidence: Evidence = False

    def check(self, command: str) -> None:
        if not (self.out or self.part or self.size):
            return
        from interp.report import saving
        from interp.results.parts import Kind, check_part

        if self.out:
            own = [saving.OWN_FORMATS[command]] if command in saving.OWN_FORMATS else []
            saving.check_target(self.out, self.force, (*saving.FORMATS, *own))
        saving.check_size(self.out, self.pixels)
        suffix = self.out.suffix.lower() if self.out else ""
        if self.part and (suffix == ".json" or (self.as_json and not self.out)):
            no_effect("--part", "an --out that is a page, a table or an image")
        elif self.part:
            made = [getattr(interp, name).parts for name in _FUNCTIONS.get(command, [command.replace("-", "_")])]
            kind: Kind = "table" if suffix in saving.TABLES else "figure" if suffix in saving.IMAGES else "section"
            check_part(command, made, kind, self.part)

    @property
    def pixels(self) -> tuple[int, int] | None:
        if self.size is None:
            return None
        if not (match := re.fullmatch(r"\s*([0-9]{1,9})\s*[xX×]\s*([0-9]{1,9})\s*", self.size)):
            raise interp.InputError(f"Cannot read the size {self.size!r}. Write it in pixels, as in 800x500.")
        return int(match[1]), int(match[2])

    def show(self, result: "Result", draw: Drawing | None = None, **extra: Any) -> None:
        """It is printed even if it cannot be saved."""
        from interp.results.result import only

        try:
            if self.out:
                interp.save(result, self.out, part=self.part, size=self.pixels, overwrite=self.force)
        finally:
            if self.as_json:
                print(json.dumps(extra | result.to_dict(), indent=2, allow_nan=False))
            else:
                print_result(only(result, self.part) if self.part and not self.out else result, draw, self.evidence)
        if self.out:
            tell(f"Wrote {self.out}")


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
            # Discard the rest, or Python would try the unwritten text again as it exits, and complain.
            with suppress(OSError), open(os.devnull, "w") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self._stream.fileno())
            if isinstance(error, BrokenPipeError):  # A reader such as `head` has seen enough, and needs no message.
                raise SystemExit(1) from None
            raise _refusal(error.strerror) from None
        return written

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def checked_stdout() -> Iterator[None]:
    """A stdout that cannot be written to ends the command with one message, whoever was printing."""
    if sys.stdout is None:
        raise _refusal("stdout is closed")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Its encoding may lack a character of the result.
    with redirect_stdout(cast(TextIO, _Checked(sys.stdout))):
        yield
