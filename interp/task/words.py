"""What a task calls things. Every sentence is built from these, and none is rewritten afterwards."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from interp.task.terms import Term
from interp.task.variables import Variable

_MOST_LISTED = 8


def joined(items: Sequence[str], word: str = "and") -> str:
    """`a`, `a and b`, `a, b and c`."""
    return f" {word} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def listing(noun: str, numbers: Sequence[int]) -> str:
    """`column 1`, `columns 1 and 3`, `columns 1 to 7`."""
    if len(numbers) == 1:
        return f"{noun} {numbers[0]}"
    if len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1:
        return f"{noun}s {numbers[0]} to {numbers[-1]}"
    if len(numbers) > _MOST_LISTED:
        return f"{len(numbers)} {noun}s from {numbers[0]} to {numbers[-1]}"
    return f"{noun}s {joined(list(map(str, numbers)))}"


@dataclass(frozen=True)
class Words:
    """These are true of any task, so they also serve a result about several. Each noun makes its plural with an s."""

    problem: str = "problem"  # as in "a problem"
    answer: str = "answer"  # the right one, as in "the answer"
    symbol: str = "token"  # one of those that an answer is written in
    place: str = "position"  # of a symbol in an answer
    place_key: str = "position"  # the same, as a key of a table or of JSON
    solver: str = "model"  # as in "a right model"
    solve: str = "answer"  # as in "it learns to answer"
    depth: str = "depth"
    sources: str = "inputs"  # those that one place depends on, as in "that position's inputs"

    def place_names(self, places: Sequence[int]) -> list[str]:
        """For an axis or a table."""
        return [str(place) for place in places]

    def places(self, places: Iterable[int]) -> str:
        """For a sentence, as in "it goes wrong in ..."."""
        return listing(self.place, sorted(places))

    def at(self, place: int) -> str:
        return self.places([place])

    def problems(self, digits: int) -> str:
        """All those of one length, as in "500 ..."."""
        return "problems"

    def key(self, variable: Variable) -> str:
        """Its name in JSON, which programs rely on."""
        return f"{variable.name}{variable.place}"

    def label(self, variable: Variable) -> str:
        """Its name for a reader."""
        return self.key(variable)

    def step(self, name: str) -> str:
        """A step of the work, which a hint gives away or a model fails at."""
        return name

    def hint(self, hint: str) -> str:
        """Completes "given ..."."""
        *scrambled, step = hint.split("-")
        return " ".join(["the", *scrambled, self.step(step)])

    @property
    def notation(self) -> dict[Term, str]:
        """The task's own entries for `results/glossary.py`: those that cannot be guessed,"""
        return {}

    @property
    def terms(self) -> dict[Term, str]:
        """and those that only a page explains."""
        return {}

    def meaning(self, variable: Variable) -> str | None:
        """What it stands for, where its label does not say."""
        return None

    def explain(self, variable: Variable) -> str | None:
        """How to read its label, if that needs saying."""
        return None

    def explain_place(self, place: int) -> str | None:
        return None

    @property
    def note(self) -> list[str]:
        """How to read its problems, where that is not plain."""
        return []
