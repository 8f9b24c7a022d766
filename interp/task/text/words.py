"""The words of a text task. From the left, its inputs are x0, x1, its scratchpad t0, t1, and its answer y0, y1."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from interp.task.terms import Term
from interp.task.text.prompts import INPUT, OUTPUT
from interp.task.variables import Variable
from interp.task.words import Words, joined

_MOST_LISTED = 4


@dataclass(frozen=True)
class TextWords(Words):
    place_key: str = "place"
    sources: str = "main inputs"
    task: str = ""
    scratchpad_places: int = 0

    def place_names(self, places: Sequence[int]) -> list[str]:
        before = self.scratchpad_places
        return [f"t{place}" if place < before else f"y{place - before}" for place in places]

    def places(self, places: Iterable[int]) -> str:
        names = self.place_names(chosen := sorted(places))
        is_a_long_run = len(chosen) > _MOST_LISTED and chosen[-1] - chosen[0] == len(chosen) - 1
        return f"{names[0]} to {names[-1]}" if is_a_long_run else joined(names)

    def problems(self, digits: int) -> str:
        return f"problems of the task {self.task}"

    def key(self, variable: Variable) -> str:
        if variable.name == OUTPUT:
            return self.at(variable.place)
        return f"x{variable.place}" if variable.name == INPUT else variable.name

    @property
    def notation(self) -> dict[Term, str]:
        names = "From the left, x0, x1, … are a prompt's inputs, and y0, y1, … are the tokens of its answer."
        if self.scratchpad_places:
            names += " The scratchpad is working that the model writes before its answer: t0, t1 and so on."
        return {
            Term.TOKEN_NAMES: names,
            Term.AT_A_TOKEN: '"At y0" means at that token, where the model is about to write the next one.',
            Term.MAIN_INPUTS: "A position's main inputs are the few that most often change its right token.",
        }

    def explain(self, variable: Variable) -> str | None:
        return self.notation[Term.TOKEN_NAMES] if variable.name in (INPUT, OUTPUT) else None

    def explain_place(self, place: int) -> str:
        return self.notation[Term.TOKEN_NAMES]
