"""The one form that every explanation takes, and what is known of it once it has been tested."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Bool, Float, Int

from interp.analyses.verdict.measure.answer_table import TRAIN, AnswerTable, RowMask
from interp.analyses.verdict.measure.causes import Cause
from interp.stats import Share
from interp.task.arithmetic.features import PLACES, Cells, When
from interp.task.arithmetic.marking import KINDS_WITHOUT_A_COLUMN

LEAST_HITS = 3  # on the training part. One or two are given by chance too often to be worth following up.
NEARLY_ALL = 0.9  # of some errors. The rest is left for other faults, which a real model has too.


@dataclass(frozen=True, eq=False)
class Prediction:
    """The cells for which a wrong digit is predicted. For a whole answer, each row's first cell stands for the row."""

    cells: Cells
    hit: Bool[np.ndarray, "index"]  # The model wrote what was predicted.
    log_p: Float[np.ndarray, "index"]  # of that very answer. It is below 0 where several answers were allowed.
    digits: Int[np.ndarray, "index"] | None = None  # where one digit is predicted

    def __getitem__(self, chosen: Bool[np.ndarray, "index"]) -> "Prediction":
        kept = np.flatnonzero(chosen)
        digits = None if self.digits is None else self.digits[kept]
        return Prediction(self.cells[kept], self.hit[kept], self.log_p[kept], digits)

    @property
    def hits(self) -> Cells:
        return self.cells[self.hit]


class Fault:
    """What a model writes in place of the right answer."""

    is_whole: ClassVar[bool] = False  # It is about the whole answer, and not about one digit.
    is_vague: ClassVar[bool] = False  # It says only that a digit is wrong.
    names_answers: ClassVar[bool] = False  # It says which wrong answers are likely,
    is_exact: ClassVar[bool] = False  # and it gives their very digits.
    rank: ClassVar[int]  # An error that several faults give goes to the lowest rank, which says most.

    @property
    def cause(self) -> Cause:
        """The cause that it amounts to, before its rule and its interventions are taken into account."""
        raise NotImplementedError

    @property
    def size(self) -> int:
        """How many terms or numbers had to be chosen for it. The simpler of two equally good ones wins."""
        return 0

    @property
    def is_formula(self) -> bool:
        """It is a formula for one digit."""
        return self.is_exact and not self.is_whole

    @property
    def is_offset(self) -> bool:
        """It is always off by the same amount."""
        return False

    @property
    def is_constant(self) -> bool:
        """It is a formula that reads no digit."""
        return False

    @property
    def is_plain_carry(self) -> bool:
        """It is just a dropped carry, or just a spurious one."""
        return False

    @property
    def is_computed(self) -> bool:
        """It is a formula that works a digit out in a way of its own."""
        return self.is_formula and not (self.is_constant or self.is_offset)

    @property
    def reads_other_columns(self) -> bool:
        return False

    @property
    def reads_its_answer(self) -> bool:
        return False

    def predict(self, data: AnswerTable) -> Prediction:
        raise NotImplementedError

    def may_be_a_habit(self, when: When) -> bool:
        """A rough adder has favourite answers, and favourite errors."""
        return bool(when)

    def is_in_disguise(self, data: AnswerTable, when: When, known: Prediction) -> bool:
        """Whether the hits that are `known` are those of a plainer fault of its own kind."""
        return False


def hardly_vary(values: Sequence[int | None]) -> bool:
    return Counter(values).most_common(1)[0][1] >= NEARLY_ALL * len(values)


@dataclass(frozen=True)
class AnyDigit(Fault):
    """Some wrong digit. With a rule, this says where a model first goes wrong, though not what it writes."""

    is_vague = True
    rank = 4
    cause = Cause.UNEXPLAINED

    def predict(self, data: AnswerTable) -> Prediction:
        cells = np.flatnonzero((data.history == 0) & data.is_written)
        return Prediction(cells, data.wrong_digit[cells], np.zeros(len(cells)))


@dataclass(frozen=True)
class NoNumber(Fault):
    """There are no digits to judge: the answer is `malformed`, `unfinished` or `wrong-sign`, or an `exception`."""

    kind: str
    is_whole = True
    rank = 1  # A negative number is malformed, and yet a whole answer's formula may give it.

    @classmethod
    def kinds_in(cls, data: AnswerTable) -> list["NoNumber"]:
        return [cls(kind) for kind in (*KINDS_WITHOUT_A_COLUMN, "malformed") if cls(kind).predict(data).hit.any()]

    @property
    def cause(self) -> Cause:
        return Cause(self.kind)

    def may_be_a_habit(self, when: When) -> bool:
        return False

    def predict(self, data: AnswerTable) -> Prediction:
        return Prediction(data.starts, (data.marks.rows["kind"] == self.kind).to_numpy(), np.zeros(len(data.starts)))


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """When the rule is met, the model writes this, at some rate that is learned."""

    fault: Fault
    when: When
    everywhere: Prediction  # what is predicted if the rule is ignored
    prediction: Prediction
    precision: float  # how often that comes true, on the training part

    @classmethod
    def of(cls, data: AnswerTable, fault: Fault) -> "Hypothesis":
        everywhere = fault.predict(data)
        return cls(fault, {}, everywhere, everywhere, 0).with_rule(data, {})

    def with_rule(self, data: AnswerTable, when: When) -> "Hypothesis":
        prediction = self.everywhere[data.features.meeting(when, self.everywhere.cells)]
        known = prediction.hit[data.cell_part[prediction.cells] == TRAIN]
        return Hypothesis(self.fault, when, self.everywhere, prediction, known.sum() / (len(known) + 1))

    @property
    def key(self) -> tuple[Fault, str]:
        return self.fault, str(self.when)

    @property
    def conditions(self) -> When:
        """The part of its rule that picks out problems, and not just a place in the answer."""
        return {name: bounds for name, bounds in self.when.items() if name not in PLACES}


class Outcome(Enum):
    """What an experiment says of a finding. The values are those of JSON."""

    SUPPORTS = True
    VETOES = False
    UNDECIDED = None  # This is also the outcome of a measurement that could not have said no.

    @classmethod
    def of(cls, supports: bool = False, vetoes: bool = False) -> "Outcome":
        return cls.SUPPORTS if supports else cls.VETOES if vetoes else cls.UNDECIDED


@dataclass(frozen=True)
class Experiment:
    """The same measurement, with the claimed cause changed and under a control. show/evidence.py words each `kind`."""

    kind: str
    treated: Share
    control: Share
    outcome: Outcome = Outcome.UNDECIDED
    about: dict[str, Any] = field(default_factory=dict)  # the columns or variables that it was made on

    @property
    def supports(self) -> bool:
        return self.outcome is Outcome.SUPPORTS

    @property
    def vetoes(self) -> bool:
        return self.outcome is Outcome.VETOES


@dataclass(frozen=True)
class Rule:
    """How well a rule says where a model goes wrong, on the test part."""

    when: When
    of_whole_answers: bool
    covers: Share  # of the errors
    rate: Share  # of the digits or answers that meet it, those that go wrong. It is 0 of 0 if too few were found.
    rate_elsewhere: Share


@dataclass(frozen=True, eq=False)
class Finding:
    """An explanation that has passed its test, with the wrong answers that are put down to it."""

    cause: Cause
    rows: RowMask
    cells: Cells  # In each of those rows, the wrong digit that is blamed.
    columns: list[int]  # the one with most errors first
    fault: Fault = field(default_factory=Fault)  # A bare one stands for a cause that only an experiment has shown.
    hypothesis: Hypothesis | None = None  # None for the causes in `special`, which predict no answers
    rule: Rule | None = None
    rate: Share | None = None  # How often it happens where it could, on natural problems that did not find it.
    gain: float | None = None  # The log of how much likelier the test part is with it than without it.
    rival: Cause | None = None  # another cause, which predicts the same errors nearly as well
    experiments: tuple[Experiment, ...] = ()

    @property
    def vetoed(self) -> bool:
        return any(experiment.vetoes for experiment in self.experiments)

    @property
    def supported(self) -> bool:
        return not self.vetoed and any(experiment.supports for experiment in self.experiments)

    @property
    def outcome(self) -> Outcome:
        return Outcome.of(self.supported, self.vetoed)

    def experiment(self, kind: str) -> Experiment | None:
        return next((experiment for experiment in self.experiments if experiment.kind == kind), None)
