"""A menu of formulas for the whole answer: another function of a and b, or the right sum miswritten or rounded.

Most are about numbers as people write them, so other arithmetic is tried on only a part of the menu.
"""

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product

import numpy as np
from jaxtyping import Bool, Float

from interp.analyses.verdict.measure.answer_table import TRAIN, AnswerTable
from interp.analyses.verdict.measure.causes import Cause
from interp.analyses.verdict.measure.hypothesis import LEAST_HITS, NEARLY_ALL, Fault, Prediction, hardly_vary
from interp.analyses.verdict.measure.noise import is_nearly_the_sum, lines_through
from interp.stats import Share
from interp.task.arithmetic.features import When
from interp.task.arithmetic.marking import Sum
from interp.task.arithmetic.rules import Arithmetic

_SCREENED = 120  # wrong answers, on which the whole menu is tried
_MOST_FAULTS, _TRIED_FOR_EACH = 5, 3
_COMMONEST, _COMMON = 3, 0.05  # So many offsets and constants are tried, if each is this share of the errors.
_LONGEST = 20  # digits, of the steps and lengths that are tried
_EXACT = 2**48  # Up to here, a line that is fitted in floats can give every digit.
_PLAINEST = ("offset", "constant")
_WRAP_AROUND = ("modulo", "wraps", "keeps-last", "first-lost")  # Past some size, these are offsets.


@dataclass(frozen=True)
class Many:
    """Too many answers to list."""

    count: int
    holds: Callable[[str], bool]


def _edits(number: int, edit: Callable[[str, int], str]) -> set[int]:
    """The number after the same edit at each of its places."""
    text = str(number)
    return {int(edit(text, place) or "0") for place in range(len(text))}


def _without(text: str, place: int) -> str:
    return text[:place] + text[place + 1 :]


def _doubled(text: str, place: int) -> str:
    return text[: place + 1] + text[place:]


def _swapped(text: str, place: int) -> str:
    return text[:place] + text[place : place + 2][::-1] + text[place + 2 :]


def _backwards(number: int, width: int) -> int:
    return int(str(number).zfill(width)[::-1])


def _sorted(number: int, way: str, width: int) -> int:
    return int("".join(sorted(str(number).zfill(width), reverse=way == "largest")))


def _to_step(number: int, step: int, mode: str) -> set[int]:
    down, rest = number - number % step, number % step
    if not rest or mode == "down" or (mode == "nearest" and 2 * rest < step):
        return {down}
    return {down, down + step} if mode == "nearest" and 2 * rest == step else {down + step}


def _to_figures(number: int, mode: str, figures: int) -> set[int]:
    return _to_step(number, 10 ** max(0, len(str(number)) - figures), mode)


def _to_bits(number: int, bits: int) -> int:
    """As a float stores it: to the nearest, and in a tie to the even one."""
    step = 1 << max(0, number.bit_length() - bits)
    return min(_to_step(number, step, "nearest"), key=lambda rounded: rounded // step % 2)


def _by_column(s: Sum, write: Callable[[int, int], int]) -> set[int]:
    a, b = (str(number).zfill(s.width) for number in (s.a, s.b))
    return {int("".join(str(write(int(x), int(y))) for x, y in zip(a, b, strict=True)))}


def _in_base(s: Sum, base: int) -> set[int]:
    """The operands' digits are read in that base, and the sum is written in it."""
    a, b = (reduce(lambda total, digit: total * base + int(digit), str(number), 0) for number in (s.a, s.b))
    return {int(np.base_repr(a + b, base))}


def _left_aligned(s: Sum) -> set[int]:
    width = max(len(str(s.a)), len(str(s.b)))
    return {int(str(s.a).ljust(width, "0")) + int(str(s.b).ljust(width, "0"))}


def _in_chunks(s: Sum, size: int) -> set[int]:
    text = str(s.truth)
    return {int("".join(str(int(text[max(0, end - size) : end])) for end in range(len(text), 0, -size)[::-1]))}


def _with_one_inserted(s: Sum) -> Many:
    right = str(s.truth)
    return Many(9 * (len(right) + 1), lambda said: right in [_without(said, place) for place in range(len(said))])


def _running_on(s: Sum) -> Many:
    """It names no single answer, so it is scored as if it had named a hundred."""
    right = str(s.truth)
    return Many(100, lambda said: len(said) > len(right) + 1 and said.startswith(right[: max(3, len(right) // 2)]))


def _shuffled(s: Sum) -> Many:
    digits = sorted(str(s.truth))
    return Many(math.factorial(len(digits)), lambda said: sorted(said.zfill(len(digits))) == digits)


def _on_a_line(s: Sum, of_a: float, of_b: float, constant: float) -> set[int]:
    """The line is only fitted, so near a half it may round either way."""
    return {round(of_a * s.a + of_b * s.b + constant + error) for error in (-0.1, 0.1)}


# For each cause, its kinds of fault. Each gives the answers that it allows, and show/faults.py has its words.
MENU: dict[Cause, dict[str, Callable[..., set[int] | Many]]] = {
    Cause.OTHER_FUNCTION: {
        "a": lambda s: {s.a},
        "b": lambda s: {s.b},
        "larger": lambda s: {max(s.a, s.b)},
        "smaller": lambda s: {min(s.a, s.b)},
        "a-less-b": lambda s: {s.a - s.b},
        "b-less-a": lambda s: {s.b - s.a},
        "distance": lambda s: {abs(s.a - s.b)},
        "a-plus-b": lambda s: {s.a + s.b},
        "product": lambda s: {s.a * s.b},
        "joined": lambda s: {int(f"{s.a}{s.b}")},
        "joined-backwards": lambda s: {int(f"{s.b}{s.a}")},
        "bitwise": lambda s, name: {getattr(operator, f"__{name}__")(s.a, s.b)},
        "larger-digits": lambda s: _by_column(s, max),
        "smaller-digits": lambda s: _by_column(s, min),
        "digit-distances": lambda s: _by_column(s, lambda x, y: abs(x - y)),
        "digit-products": lambda s: _by_column(s, lambda x, y: x * y % 10),
        "digits-stop-at-nine": lambda s: _by_column(s, lambda x, y: min(9, x + y)),
        "base": _in_base,
        "modulo": lambda s, modulus: {s.truth % modulus},
        "clamped": lambda s, limit: {min(s.truth, limit)},
        "wraps": lambda s, bits: {(s.truth + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)},
        "line": _on_a_line,
    },
    Cause.MISWRITTEN: {
        "reversed": lambda s, width: {_backwards(s.truth, width)},
        "keeps-last": lambda s, length: {s.truth % 10**length},
        "keeps-first": lambda s, length: {int(str(s.truth)[:length])},
        "last-lost": lambda s: {s.truth // 10},
        "first-lost": lambda s: {int(str(s.truth)[1:] or "0")},
        "cut-short": lambda s: _edits(s.truth, lambda text, place: text[: place + 1]),
        "zero-added": lambda s: {10 * s.truth},
        "zeros-lost": lambda s: {int(str(s.truth).replace("0", "") or "0")},
        "chunks": _in_chunks,
        "digit-lost": lambda s: _edits(s.truth, _without),
        "digit-doubled": lambda s: _edits(s.truth, _doubled),
        "digits-swapped": lambda s: _edits(s.truth, _swapped),
        "digit-inserted": _with_one_inserted,
        "shuffled": _shuffled,
        "runaway": _running_on,
    },
    Cause.APPROXIMATE: {
        "offset": lambda s, offset: {s.truth + offset},
        "rounds": lambda s, mode, step: _to_step(s.truth, step, mode),
        "rounds-operands": lambda s, mode, step: {
            a + b for a in _to_step(s.a, step, mode) for b in _to_step(s.b, step, mode)
        },
        "figures": lambda s, mode, figures: _to_figures(s.truth, mode, figures),
        "operand-figures": lambda s, mode, figures: {
            a + b for a in _to_figures(s.a, mode, figures) for b in _to_figures(s.b, mode, figures)
        },
        "bits": lambda s, bits: {_to_bits(s.truth, bits), _to_bits(_to_bits(s.a, bits) + _to_bits(s.b, bits), bits)},
        "rough-line": _on_a_line,
    },
    Cause.COLUMN_MIXUP: {
        "left-aligned": _left_aligned,
        "a-shifted": lambda s, places: {s.a * 10 ** max(0, places) // 10 ** max(0, -places) + s.b},
        "b-shifted": lambda s, places: {s.b * 10 ** max(0, places) // 10 ** max(0, -places) + s.a},
        "a-backwards": lambda s, width: {_backwards(s.a, width) + s.b},
        "b-backwards": lambda s, width: {s.a + _backwards(s.b, width)},
        "operand-slips": lambda s: {
            slipped + other
            for operand, other in ((s.a, s.b), (s.b, s.a))
            for slipped in _edits(operand, _without) | _edits(operand, _doubled)
            if slipped
        },
    },
    Cause.ORDER_BLIND: {"sorts": lambda s, way, width: {_sorted(s.a, way, width) + _sorted(s.b, way, width)}},
    Cause.CARRY: {"column-sums": lambda s: _by_column(s, operator.add)},
    Cause.UNEXPLAINED: {"constant": lambda s, number: {number}},
}
KINDS = {kind: (cause, answers) for cause, kinds in MENU.items() for kind, answers in kinds.items()}

ABOUT_VALUES = {
    *("a", "b", "larger", "smaller", "a-less-b", "b-less-a", "distance", "a-plus-b", "product", "bitwise"),
    *("modulo", "clamped", "offset", "constant"),
}
_THAT_ADD = {
    *("base", "digits-stop-at-nine", "rounds-operands", "operand-figures", "bits", "sorts", "column-sums"),
    *MENU[Cause.COLUMN_MIXUP],
}


def _is_for(kind: str, arithmetic: Arithmetic) -> bool:
    if arithmetic.base != 10 or arithmetic.operation == "modular":
        return kind in ABOUT_VALUES
    return kind != "a-plus-b" if arithmetic.operation == "add" else kind not in _THAT_ADD


@dataclass(frozen=True)
class WholeAnswer(Fault):
    kind: str
    settings: tuple[int | float | str, ...] = ()
    is_whole = names_answers = is_exact = True
    rank = 0

    @property
    def cause(self) -> Cause:
        return KINDS[self.kind][0]

    @property
    def size(self) -> int:
        return sum(not isinstance(setting, str) for setting in self.settings)

    @property
    def is_offset(self) -> bool:
        return self.kind == "offset"

    def may_be_a_habit(self, when: When) -> bool:
        return bool(when) or self.kind in (*_PLAINEST, "clamped")

    def is_in_disguise(self, data: AnswerTable, when: When, known: Prediction) -> bool:
        # A model that only loses its high digits gets them right when it writes them. Otherwise it never had them.
        loses_high_digits = self.kind in ("keeps-last", "first-lost")
        if loses_high_digits and Share.of(data.wrong[data.row[known.cells[~known.hit]]]).low > NEARLY_ALL:
            return True
        # Where a is equal to b, "a less b" is just the constant 0.
        errors = [data.sums[row].as_asked() for row in data.row[known.hits]]
        if self.kind in _PLAINEST:
            return False
        if hardly_vary([s.said for s in errors]):
            return bool(when) or self.kind != "clamped"
        is_an_offset = hardly_vary([s.said and s.said - s.truth for s in errors])
        return is_an_offset and (bool(when) or self.kind not in _WRAP_AROUND)

    def tried_on(self, sums: Sequence[Sum]) -> tuple[Float[np.ndarray, "sum"], Bool[np.ndarray, "sum"]]:
        """How many wrong answers it allows for each problem, and whether the model's answer is one of them."""
        answers_for, settings, allowed, hit = KINDS[self.kind][1], self.settings, [], []
        for s in sums:
            s = s if s.exchanged and self.kind not in ABOUT_VALUES else s.as_asked()
            answers, said = answers_for(s, *settings), s.said
            if isinstance(answers, Many):
                allowed.append(answers.count)
                hit.append(said not in (None, s.truth) and answers.holds(str(said)))
            else:
                allowed.append(len(answers) - (s.truth in answers))
                hit.append(said in answers and said not in (s.truth, -s.truth))  # A wrong sign is a cause by itself.
        return np.array(allowed, dtype=float), np.array(hit, dtype=bool)

    def predict(self, data: AnswerTable) -> Prediction:
        allowed, hit = self.tried_on(data.sums)
        return Prediction(data.starts, hit, -np.log(allowed.clip(min=1)))[allowed > 0]


def fit(data: AnswerTable) -> list[WholeAnswer]:
    """The entries of the menu that give most of the wrong answers: the best few, and then the best for the rest."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(data.wrong & (data.part == TRAIN)))[:_SCREENED]
    if len(rows) < LEAST_HITS:
        return []
    errors = data.marks.sums(rows)
    menu = [entry for entry in _entries(errors) if _is_for(entry.kind, data.arithmetic)]
    allowed, hit = np.array([entry.tried_on(errors) for entry in menu], dtype=float).swapaxes(0, 1)
    # Of two entries with as many hits, the one that allows fewer answers comes first, and then the earlier.
    credit = hit / (1 + np.log(allowed.clip(min=1)) / 10)
    chosen = [entry for entry in menu if entry.kind in _PLAINEST]  # Any other must do better than these.
    for _ in range(_MOST_FAULTS):
        ranked = np.argsort(-credit.sum(1), kind="stable")[:_TRIED_FOR_EACH]
        best = [index for index in ranked if np.count_nonzero(credit[index]) >= LEAST_HITS]
        if not best:
            break
        chosen += [menu[index] for index in best]
        credit = credit * (hit[best[0]] == 0)
    return list(dict.fromkeys(chosen))


def _entries(errors: list[Sum]) -> Iterator[WholeAnswer]:
    """Each kind with each of its settings. Some settings are read off the wrong answers."""
    answered = [(s, s.said) for s in errors if s.said is not None]
    digits = min(_LONGEST, max(len(str(s.truth)) for s in errors))
    largest_digit = max(max(f"{s.a}{s.b}") for s in errors)

    def commonest(values: list[int]) -> list[int]:
        least = max(LEAST_HITS, _COMMON * len(values))
        return [value for value, count in Counter(values).most_common(_COMMONEST) if count >= least]

    offsets, constants = commonest([said - s.truth for s, said in answered]), commonest([said for _, said in answered])
    # A sum that wraps is too low by a multiple of the modulus. Powers of ten are left to `keeps-last`.
    moduli = {math.gcd(*offsets), math.gcd(*(said - s.truth for s, said in answered)), *(-offset for offset in offsets)}
    round_numbers = {factor * 10**power for factor in (1, 2, 5, 25) for power in range(digits)} - {1}
    steps = sorted(round_numbers | {2**power for power in range(2, 9)})
    longest = max(len(str(max(s.a, s.b))) for s in errors)
    widths = [(0,), (longest,), (longest + 1,)]  # that a number may be padded to before it is read backwards
    modes = ("nearest", "down", "up")
    lines = list(lines_through(np.array([(s.a, s.b, said) for s, said in answered if max(s.truth, said) < _EXACT])))
    plain = [(0, 0), (1, 1), (1, errors[0].arithmetic.direction)]
    # A line that adds or ignores both numbers to within 1 is only an offset, or a constant.
    lines = [line for line in lines if all(max(abs(line[0] - x), abs(line[1] - y)) * 10**longest > 1 for x, y in plain)]
    settings: dict[str, Sequence[tuple]] = {
        **dict.fromkeys(("reversed", "a-backwards", "b-backwards"), widths),
        "sorts": [("largest", 0), ("largest", longest), ("smallest", 0)],
        # In base 2, xor is adding without carries, which is a fault of the carry.
        "bitwise": [*([] if errors[0].arithmetic.base == 2 else [("xor",)]), ("or",), ("and",)],
        "base": [(base,) for base in range(2, 10) if base > int(largest_digit) or base >= 8],
        "modulo": [(modulus,) for modulus in sorted(moduli) if modulus > 1 and str(modulus).rstrip("0") != "1"],
        "clamped": [(number,) for number in constants if number],
        "wraps": [(bits,) for bits in range(4, 1 + min(64, max(s.truth for s in errors).bit_length() + 1))],
        **dict.fromkeys(("keeps-last", "keeps-first"), tuple((length,) for length in range(1, digits))),
        "chunks": [(size,) for size in (2, 3, 4)],
        "offset": [(offset,) for offset in offsets],
        "rounds": [(mode, step) for step in steps for mode in modes],
        "rounds-operands": [(mode, 10**power) for power in range(1, digits) for mode in modes],
        **dict.fromkeys(("figures", "operand-figures"), list(product(modes[:2], range(1, digits)))),
        "bits": [(bits,) for bits in (*range(3, 13), 16, 24, 53)],
        **dict.fromkeys(("a-shifted", "b-shifted"), ((1,), (-1,), (2,), (-2,))),
        "constant": [(number,) for number in constants],
        "line": [line for line in lines if not is_nearly_the_sum(line, errors[0].arithmetic)],
        "rough-line": [line for line in lines if is_nearly_the_sum(line, errors[0].arithmetic)],
    }
    return (WholeAnswer(kind, chosen) for kind in KINDS for chosen in settings.get(kind, [()]))
