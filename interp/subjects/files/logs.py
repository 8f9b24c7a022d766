"""Tables that are lines of a log, read by a template such as `{a} + {b} = {}, got {prediction}`.

`{a}` and `{b}` are numbers. Any other field is the text up to what follows it. The pieces between those fields
are found one after another and never tried again, so no line can take long.

The `parse` library has such templates too, but it would lose answers. It skips a line whose answer is empty or
whose spaces differ, reads `4 + 15 + 6` as 15 + 6, and can take a minute over one long line that does not fit.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from interp.errors import InputError, shorten
from interp.subjects.files.table import LABEL, Row, Table

EQUATIONS = "{problem}={prediction}"
HOW_TO_DESCRIBE_LINES = (
    "Describe its lines with a flag like --pattern '{a} + {b} = {}, got {prediction}', "
    "where {prediction} is what the model wrote and {} is any other text."
)
_FIELD = re.compile(r"\{(\w*)\}")
_SUM = re.compile(r"(?<![\d,])\d[\d,]*+ *+\+ *+\d")
_WHOLE = r"(?>\d{1,3}(?:,\d{3})+(?!\d)|\d+)"
# Two numbers, an equals sign, and at most one number after it.
_BARE_EQUATION = re.compile(rf"[^\d=]*+(?:{_WHOLE}[^\d=]*+){{2}}=\D*+{_WHOLE}?\D*+")
_ANY_EQUATION = re.compile(r"\w[\w,]*+\s*+[-−+]\s*+\w[\w,]*+\s*+=\s*+[-\w,]*+")
# A third term beside the two that a template takes.
_TERM_BEFORE, _TERM_AFTER = re.compile(r"\d ?[+*/×] ?$"), re.compile(r" ?[-+*/×] ?\d")
_GAP = r"(?<=\S)\s"
_NO_PART_OF_A_LABEL = re.compile(r"[\d\s+=:.,()\[\]-]+")
_LINES_TO_JUDGE_BY = 20


@dataclass(frozen=True)
class _Template:
    texts: list[str]  # the names of the fields that are free text
    pieces: list[re.Pattern[str]]  # what stands before, between and after those

    @classmethod
    def parse(cls, template: str) -> "_Template":
        parts = _FIELD.split(template.strip())
        literals, names = parts[::2], [name.lower() for name in parts[1::2]]
        named = [name for name in names if name]
        if (
            len(set(named)) < len(named)
            or "prediction" not in named
            or not ({"a", "b"} <= set(named) or "problem" in named)
        ):
            raise InputError(
                f"the pattern {shorten(template, 60)!r} must hold {{a}} and {{b}}, or {{problem}}, and {{prediction}}, "
                "once each. It is a template and no regular expression: '{a} + {b} = {prediction}'."
            )
        if not all(literals[1:-1]):
            raise InputError("the pattern has two fields with nothing between them. Put in what separates them.")
        texts, pieces = [], [[_literal(literals[0])]]
        for name, after in zip(names, literals[1:], strict=True):
            if name in ("a", "b"):
                marks = "".join(mark for mark in ".,_" if mark != after[:1])
                pieces[-1] += [rf"(?P<{name}>(?<![\d{marks}])-?\d++(?:[{marks}]\d++)*+)", _literal(after)]
            else:
                texts.append(name)
                pieces.append([_literal(after)])
        return cls(texts, [re.compile(_joined(piece), re.IGNORECASE) for piece in pieces])

    @property
    def names(self) -> list[str]:
        return [*(name for piece in self.pieces for name in piece.groupindex), *filter(None, self.texts)]

    def fields(self, line: str) -> dict[str, str] | None:
        found, end = {}, 0
        for number, (text, piece) in enumerate(zip(["", *self.texts], self.pieces, strict=True)):
            takes_the_rest = number == len(self.texts) and not piece.pattern
            next_word = len(line) - len(line[end:].lstrip())
            if not (match := piece.search(line, len(line) if takes_the_rest else next_word)):
                return None
            found[text] = line[end : match.start()].strip()
            found |= {name: _number(line, match, name) for name in piece.groupindex}
            end = match.end()
        return found


def _joined(parts: list[str]) -> str:
    return "".join(
        part if place == 0 or part == _GAP else rf"\s*+{part}" for place, part in enumerate(filter(None, parts))
    )


def _literal(text: str) -> str:
    """Spaces may be more or fewer, unless they are all that there is."""
    return _GAP if text.isspace() else r"\s*+".join(map(re.escape, text.split()))


def _number(line: str, piece: re.Match[str], name: str) -> str:
    """With any third term that stands beside the piece. Then it is no whole number, and is not taken for one."""
    start, end = piece.span(name)
    if start == piece.start() and (before := _TERM_BEFORE.search(line, max(0, start - 4), start)):
        start = before.start()
    if end == piece.end() and (after := _TERM_AFTER.match(line, end)):
        end = after.end()
    return line[start:end]


def from_lines(text: str, pattern: str) -> Table:
    template = _Template.parse(pattern)
    names, lines = template.names, list(_lines(text))
    found = [template.fields(line) for _, line in lines]
    if not any(found):
        raise InputError(
            f"no line fits the pattern {shorten(pattern, 60)!r}.{first_line(text)} Check it against a line."
        )
    # The model's answer may stand on a line of its own, beside a line with the true sum.
    beside = ["", *("" if fields else line for fields, (_, line) in zip(found, lines, strict=True)), ""]
    header = names if LABEL in names else [*names, LABEL]
    rows: list[Row] = []
    for index, (fields, (number, line)) in enumerate(zip(found, lines, strict=True)):
        if fields:
            fields.setdefault(LABEL, _NO_PART_OF_A_LABEL.sub(" ", line).strip())
            rows.append((number, [*(fields[name] for name in header), beside[index], beside[index + 2]]))
    unmatched = [number for fields, (number, _) in zip(found, lines, strict=True) if not fields]
    return Table(header, rows, "line", unmatched, ["the line before", "the line after"])


def from_equations(text: str) -> Table:
    """A sum that is written some other way is not skipped, since many logs write their failures differently."""
    for number, line in _lines(text):
        if "=" not in line and _SUM.search(line):
            raise InputError(
                f"line {number}, {shorten(line, 120)!r}, holds a sum but no equals sign. {HOW_TO_DESCRIBE_LINES}"
            )
    return from_lines(text, EQUATIONS)


def _lines(text: str) -> Iterator[tuple[int, str]]:
    return ((number, line.strip()) for number, line in enumerate(text.split("\n"), start=1) if line.strip())


def _first_with_sums(text: str) -> list[str]:
    return list(islice((line for _, line in _lines(text[:100_000]) if _SUM.search(line)), _LINES_TO_JUDGE_BY))


def are_equations(text: str) -> bool:
    """Whether its sums mostly stand alone on their lines. So may differences, and problems whose digits are letters."""
    lines = _first_with_sums(text)
    first = [line for _, line in islice(_lines(text[:100_000]), _LINES_TO_JUDGE_BY)]
    if 2 * sum(bool(_ANY_EQUATION.fullmatch(line)) for line in first) > len(first):
        return True
    return 2 * sum(bool(_BARE_EQUATION.fullmatch(line)) for line in lines) > len(lines)


def first_line(text: str) -> str:
    """A sentence for a refusal, or "" if no line holds a sum."""
    return "".join(f" Its first line with a sum is {shorten(line, 120)!r}." for line in _first_with_sums(text)[:1])
