"""The words of each arithmetic. Only decimal has tens, only addition has carries, and only subtraction borrows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from interp.task.arithmetic import numerals
from interp.task.arithmetic.rules import DECIMAL, Arithmetic
from interp.task.arithmetic.variables import STEMS
from interp.task.terms import Term
from interp.task.variables import Variable
from interp.task.words import Words, joined

_DECIMAL_PLACES = ("ones", "tens", "hundreds", "thousands")
# The digit that a model itself wrote in a column, right or wrong. The variable `answer` is always the right digit.
WRITTEN = "written"


@dataclass(frozen=True)
class ArithmeticWords(Words):
    arithmetic: Arithmetic = DECIMAL
    total: str = "sum"  # of one column's two digits
    carry: str = "carry"  # both the noun and the verb
    carries: str = "carries"

    @property
    def subtracts(self) -> bool:
        return self.arithmetic.operation == "subtract"

    def _everyday_names(self, columns: Sequence[int]) -> list[str] | None:
        if not self.arithmetic.has_carries:
            names: Sequence[str] = ("answer",)
        else:
            names = _DECIMAL_PLACES if self.arithmetic.base == 10 else ()
        return [names[column] for column in columns] if max(columns, default=0) < len(names) else None

    def place_names(self, places: Sequence[int]) -> list[str]:
        """`ones`, `tens` and so on, or numbers where some have no everyday name."""
        return self._everyday_names(places) or super().place_names(places)

    def places(self, places: Iterable[int]) -> str:
        """`the tens`, `the ones and the tens`, or `columns 1 to 7`."""
        columns = sorted(places)
        names = self._everyday_names(columns)
        return joined([f"the {name}" for name in names]) if names else super().places(columns)

    def problems(self, digits: int) -> str:
        """Such as "3-digit problems in base 7"."""
        base = self.arithmetic.base
        if not self.arithmetic.has_carries:
            return f"sums modulo {base}"
        kind = "subtractions" if self.subtracts else "problems"
        return f"{digits}-digit {kind}" + ("" if base == 10 else f" in base {base}")

    def key(self, variable: Variable) -> str:
        return f"{STEMS['answer' if variable.name == WRITTEN else variable.name]}{variable.place}"

    def label(self, variable: Variable) -> str:
        if variable.name == WRITTEN:
            return f"m{variable.place}"
        own = {} if self.arithmetic.base == 10 else {"passes": "full"}
        if self.subtracts:
            own = {"sum": "difference", "carry_in": "borrow", "passes": "equal", "starts": "short"}
        return f"{own.get(variable.name, STEMS[variable.name])}{variable.place}"

    def step(self, name: str) -> str:
        return {"carry": self.carry, "sum": self.total}.get(name, name)

    def number(self, value: int) -> str:
        """As its problems are written."""
        return f"{value:,}" if numerals.radix(self.arithmetic) == 10 else numerals.write(value, self.arithmetic)

    def carry_into(self, where: str) -> str:
        """It follows "the" or "to": `carry into the tens`, or `borrow from the tens`."""
        return f"borrow from {where}" if self.subtracts else f"carry into {where}"

    def digit_at(self, column: int) -> str:
        """`the digit in the tens`, or without columns just `the answer`."""
        return f"the digit in {self.at(column)}" if self.arithmetic.has_carries else self.at(column)

    def digits_at(self, column: int) -> str:
        """A column's two digits, as the subject of a verb: `the tens`, or `the digits in column 4`."""
        return self.at(column) if self._everyday_names([column]) else f"the digits in {self.at(column)}"

    def come_to(self, amount: object) -> str:
        """What a column's two digits do: they `sum to 13`, or `have a difference of 3`."""
        return f"have a difference of {amount}" if self.subtracts else f"sum to {amount}"

    @property
    def pass_it_on(self) -> str:
        """What they do where the column passes a carry on."""
        return "are equal" if self.subtracts else self.come_to(self.arithmetic.passing_sum)

    @property
    def are_near_the_edge(self) -> str:
        """What they do where a little more or less would decide the carry."""
        return "are about equal" if self.subtracts else self.come_to(f"about {self.arithmetic.base}")

    def meaning(self, variable: Variable) -> str | None:
        if not self.arithmetic.has_carries:
            return None
        column = self.at(variable.place)
        return {
            "carry_in": f"the {self.carry_into(column)}",
            "sum": f"the {self.total} of the two digits in {column}",
            "sum_digit": f"the answer's digit in {column}, before any {self.carry} comes in",
            "starts": f"whether a {self.carry} starts in {column}",
            "passes": f"whether {self.digits_at(variable.place)} {self.pass_it_on}",
            "kind": f"whether a {self.carry} stops, passes through or starts in {column}",
            "answer": f"the answer's digit in {column}",
        }.get(variable.name)

    def explain(self, variable: Variable) -> str | None:
        if variable.name in ("digit_a", "digit_b", "answer"):
            return self.notation[Term.TOKEN_NAMES]
        if variable.name == WRITTEN:
            digits = "m0 is the last digit of the model's own answer, m1 is the one before it, and so on."
            return digits if self.arithmetic.has_carries else "m0 is the model's own answer."
        if variable.name == "kind":
            return f"kind1 is 0, 1 or 2, as a {self.carry} stops, passes through or starts in {self.at(1)}."
        example = Variable(variable.name, 1)
        return self.meaning(example) and f"{self.label(example)} is {self.meaning(example)}, and so on."

    def explain_place(self, place: int) -> str | None:
        rightmost = "the ones" if self.arithmetic.base == 10 else "the rightmost"
        return None if self._everyday_names([place]) else f"Columns count from 0, which is {rightmost}."

    @property
    def notation(self) -> dict[Term, str]:
        equation, has_columns = f"a {self.arithmetic.symbol} b = s", self.arithmetic.has_carries
        mod = {Term.MOD: "mod gives the remainder after dividing, so 23 mod 9 is 5."}
        if not has_columns:
            names = f"In {equation}, a0, b0 and s0 are the three numbers."
            return mod | {Term.TOKEN_NAMES: names, Term.AT_A_TOKEN: '"At b0" means at that token.'}
        digits = "a0 is the last digit of a, a1 is the one before it, and so on"
        if self.arithmetic.base == 10:
            digits = "a0 is the ones digit of a, a1 is its tens, and so on"
        example = ": 1 in 555+555, and 3 in 999+1" if self.arithmetic == DECIMAL else ""
        return mod | {
            Term.TOKEN_NAMES: f"In {equation}, {digits}.",
            Term.AT_A_TOKEN: '"At s2" means at that token, where the model is about to write the next one.',
            Term.DEPTH: f"{self.depth.capitalize()} is the farthest that one {self.carry} travels{example}.",
        }

    @property
    def terms(self) -> dict[Term, str]:
        if not self.arithmetic.has_carries:
            return {}
        passing = f"columns whose digits {self.pass_it_on}"
        order = "A ones-first model writes the lowest digit first, and a highest-first model writes it last."
        if self.arithmetic == DECIMAL:
            order = (
                "A ones-first model writes 579 as 9, 7, 5, in the order that we work a sum out. A highest-first model "
                "writes 5, 7, 9."
            )
        sign = "minus" if self.subtracts else "plus"
        return {
            Term.TOKEN: f"A token is one symbol of the {self.problem}, such as a digit or the {sign} sign.",
            Term.ORDER: order,
            Term.CASCADE: f"In a cascade, one {self.carry} passes through {passing}.",
            Term.NINE_SHARE: (
                f"nine_share is the share of {passing} that training adds, so that long {self.carries} are common."
            ),
            Term.CASTING_OUT_NINES: (
                "Casting out nines is an old check of a sum: the digits of the two numbers, added up, leave the same "
                "remainder on division by 9 as the digits of the answer do."
            ),
        }

    @property
    def note(self) -> list[str]:
        base = self.arithmetic.base
        if not self.arithmetic.has_carries:
            return [f"A sum modulo {base} is the remainder after dividing it by {base}."]
        if base == 10:
            return []
        if numerals.has_a_sign_for_each_digit(self.arithmetic):
            return [f"Problems and their answers are written in base {base}, and all other numbers in decimal."]
        return [f"Numbers are written in decimal, and a digit means one of base {base}."]


@cache
def words_of(arithmetic: Arithmetic) -> ArithmeticWords:
    shared = {"symbol": "digit", "place": "column", "place_key": "column", "sources": "two digits"}
    if arithmetic.operation == "subtract":
        own = {"problem": "subtraction", "answer": "difference", "solver": "subtracter", "solve": "subtract"}
        own |= {"depth": "borrow depth", "total": "difference", "carry": "borrow", "carries": "borrows"}
    else:
        own = {"problem": "sum", "answer": "sum", "solver": "adder", "solve": "add", "depth": "carry depth"}
    if not arithmetic.has_carries:
        own |= {"symbol": "number", "place": "answer", "sources": "two numbers", "depth": "depth"}
    return ArithmeticWords(arithmetic=arithmetic, **shared | own)
