"""Experiments. An intervention changes the claimed cause and nothing else, so it is able to say no.

Most ask changed problems. Those that open a network are left out where it lacks the site that they need.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import torch
from jaxtyping import Bool, Int
from torch import Tensor

from interp.analyses.attention.measure import patterns
from interp.analyses.tools import linear
from interp.analyses.verdict.measure.answer_table import LEAST_ERRORS, TEST, AnswerTable, RowMask
from interp.analyses.verdict.measure.causes import Cause
from interp.analyses.verdict.measure.formulas import CARRY, OPERANDS, OWN_A, OWN_B, Formula, Term
from interp.analyses.verdict.measure.hypothesis import Experiment, Finding, Hypothesis, Outcome
from interp.stats import SIGNIFICANCE, Share, exceeds
from interp.subjects.ladder import Adder
from interp.subjects.networks.lesions import lesion
from interp.subjects.networks.network import Network
from interp.subjects.networks.sites import Kind
from interp.task import sampling
from interp.task.answers import Answers
from interp.task.arithmetic import counterfactuals, drawing
from interp.task.arithmetic.features import Cells, When
from interp.task.arithmetic.marking import mark
from interp.task.arithmetic.sums import Sums
from interp.task.arithmetic.words import WRITTEN
from interp.task.variables import Variable

Mask = Bool[np.ndarray, "index"]

_MOST_PAIRS, _MOST_COLUMNS = 4, 2
_REACH = 2  # in columns, between the digits that are swapped
_FIRST_LOOK = 30  # wrong digits, on which each pair is tried
_SHARE_OF_THE_WAY = 1 / 2  # Wrong digits must survive a swap this much of the way from the control to always.
_NEARLY_AS_OFTEN = 0.75  # as with the best pair. Whatever is taken for a0 can now and then be swapped with b0 too.
_ATTENTION_PROBLEMS = 64
_PROBE_PROBLEMS, _LEAST_PROBE_PROBLEMS = 2000, 60
_KNOWS = 0.9  # If a probe reads the right digit this often, the column was learned, and is lost later.


def intervene(data: AnswerTable, finding: Finding) -> tuple[Experiment, ...]:
    """Every experiment that bears on this finding, the most telling first."""
    adder, fault = data.adder, finding.fault
    if adder is None or not data.trials or finding.hypothesis is None:
        return ()
    experiments: list[Experiment] = []
    if isinstance(fault, Formula) and fault.is_computed:
        hits = finding.hypothesis.prediction.hits
        cells = finding.cells if fault.cause == Cause.CARRY else hits[np.isin(data.column[hits], finding.columns[:1])]
        cells = np.random.default_rng(0).permutation(cells)[: data.trials]
        if len(cells) and set(fault.changes) == {CARRY} and fault.cause == Cause.CARRY:
            experiments += _change_the_carry(data, adder, cells)
        elif len(cells):
            experiments += _forge_the_prefix(data, fault, int(data.column[cells[0]]))
            experiments += _change_a_term(data, adder, fault, finding.hypothesis.when, cells)
            experiments += _swap_its_digits(data, fault, cells)
    if finding.hypothesis.conditions and finding.rule and finding.rows.any() and data.can_draw:
        experiments += _build_to_fit(data, finding.hypothesis, finding.rule.when)
    return tuple(experiments)


def _digits_at(digits: Int[Tensor, "problem column"], column: Int[Tensor, "problem"]) -> Int[Tensor, "problem"]:
    return digits.gather(1, column[:, None])[:, 0]


def _change_the_carry(data: AnswerTable, adder: Adder, cells: Cells) -> Iterator[Experiment]:
    """Turn the carry the other way, once by changing only a's digit below and once by changing only b's.

    A fault in the carry goes away both times. A fault that depends on one of those digits outlasts the change of
    the other. The control keeps the carry and the sum that makes it, and redraws the digits from there up.
    """
    arithmetic, problems = data.arithmetic, data.problems_at(data.row[cells])
    column, slip = torch.tensor(data.column[cells]), torch.tensor(data.slip[cells])
    carried, places = _digits_at(problems.carry_in, column), torch.arange(problems.digits)
    below, rng = places == column[:, None] - 1, sampling.generator(0)

    def slips_again(changed: Sums, carry: Bool[Tensor, "problem"]) -> Share:
        answers = adder.teacher_forced(changed)
        is_test = answers.asked & changed.has_answer & (_digits_at(changed.carry_in, column) == carry)
        return Share.of((_digits_at(arithmetic.slip(answers.digits, changed.answer), column) == slip)[is_test])

    def with_digit_below(operand: str, digit: int) -> Sums:
        a = problems.a.masked_fill(below, digit) if operand == "a" else problems.a
        b = problems.b.masked_fill(below, digit) if operand == "b" else problems.b
        return problems.with_operands(a, b)

    def turned_by(operand: str) -> Sums:
        """If any digit turns the carry, the lowest or the highest does."""
        low, high = with_digit_below(operand, 0), with_digit_below(operand, arithmetic.base - 1)
        return high.replaced((_digits_at(low.carry_in, column) != carried)[:, None], low)

    turned = max((slips_again(turned_by(operand), ~carried) for operand in "ab"), key=lambda share: share.low)
    others = drawing.random_problems(arithmetic, problems.digits, len(problems), rng)
    redrawn = problems.replaced(places >= column[:, None], others)
    kept = slips_again(redrawn.replaced(below, counterfactuals.with_sums_kept(problems, rng)), carried)
    outcome = Outcome.of(supports=exceeds(kept, turned) and 2 * turned.value < kept.value)
    # Redrawn digits may take a user's own problems out of their kind, so those are held to how they were: all wrong.
    unturned = 1 if data.is_given else max(kept.value if kept.total else 0, arithmetic.chance)
    if turned.total and 2 * turned.low > unturned:
        outcome = Outcome.VETOES
    yield Experiment("carry-turned", turned, kept, outcome)


def _follows(kind: str, formula: Mask, rival: Mask, digit: Variable, column: int) -> Experiment:
    """A sign test between two predictions for the same digits."""
    follows, other = Share.of(formula), Share.of(rival)
    decided = follows.hits + other.hits
    wins, loses = (Share(hits, decided).chance_of_as_many(0.5) < SIGNIFICANCE for hits in (follows.hits, other.hits))
    return Experiment(kind, follows, other, Outcome.of(supports=wins, vetoes=loses), {"digit": digit, "column": column})


def _change_a_term(data: AnswerTable, adder: Adder, formula: Formula, when: When, cells: Cells) -> Iterator[Experiment]:
    """Change a digit to which the formula gives another weight than a right adder does.

    Either the model's digit follows the formula, or it stays as far off as it was, as it would for any other reason.
    """
    column, problems = int(data.column[cells[0]]), data.problems_at(data.row[cells])
    terms = [Term("digit_a", term.offset) if term.name == "starts" else term for term in formula.changes] + [OWN_A]
    terms = [term for term in terms if term.name in OPERANDS and term.exists(column, problems.digits)]
    if not terms:
        return
    digit = max(terms, key=lambda term: term in formula.foreign).at(column)
    other = counterfactuals.other_digits(data.arithmetic, digit.of(problems), seed=1)
    changed = counterfactuals.with_digits(problems, {digit: other})
    answers = adder.answer(changed)
    if not answers.asked.any():
        return
    after = data.with_other_answers(mark(changed, answers, adder.order))
    there = after.starts + column
    said, truth, predicted = after["said"][there], after["truth"][there], formula.digits(after, there)
    as_before = (truth + data.slip[cells][answers.asked.numpy()]) % data.arithmetic.base
    telling = (predicted != as_before) & (predicted != truth) & after.features.meeting(when, there)
    yield _follows("term-changed", (said == predicted)[telling], (said == as_before)[telling], digit, column)


def _forge_the_prefix(data: AnswerTable, formula: Formula, column: int) -> Iterator[Experiment]:
    """Show a network a wrong digit as if it had written it. After a true prefix, a checksum is just the right digit."""
    network = data.network
    if network is None or not formula.reads_its_answer or not network.causal or not network.layout.has_digit_tokens:
        return
    problems = data.problems_at(np.flatnonzero(data.natural & (data.part == TEST))[: data.trials])
    forged = column + min((term.offset for term in formula.foreign if term.name == WRITTEN), key=abs)
    shown = problems.answer.clone()
    shown[:, forged] = counterfactuals.other_digits(data.arithmetic, shown[:, forged], seed=2)
    said = network.teacher_forced(problems, shown).digits[:, column].numpy()
    as_if_written = Answers(shown, torch.ones(len(shown), dtype=torch.bool))
    after = data.with_other_answers(mark(problems, as_if_written, network.order))
    predicted, truth = formula.digits(after, after.starts + column), after["truth"][after.starts + column]
    telling, digit = predicted != truth, Variable(WRITTEN, forged)
    experiment = _follows("prefix-forged", (said == predicted)[telling], (said == truth)[telling], digit, column)
    # A model may mix the right sum with a checksum. Only following it no more than chance would is a contradiction.
    follows_at_all = experiment.treated.chance_of_as_many(data.arithmetic.chance) < SIGNIFICANCE
    yield replace(experiment, outcome=Outcome.UNDECIDED) if experiment.vetoes and follows_at_all else experiment


def _build_to_fit(data: AnswerTable, hypothesis: Hypothesis, when: When) -> Iterator[Experiment]:
    """Ask uniform problems that fit the rule. The control is the uniform problems that do not fit."""
    if (after := data.answers_that_fit(when)) is None:
        return
    predicted = Hypothesis.of(after, hypothesis.fault).with_rule(after, when).prediction
    fails = Share.of(after.rows_of(predicted.hits)[after.rows_of(predicted.cells)])
    does_not_fit = data.natural & ~data.rows_of(hypothesis.prediction.cells)
    others = Share.of(data.rows_of(hypothesis.everywhere.hits)[does_not_fit])
    # Too few failures are a veto only if the rule had promised many more.
    is_broken = 2 * fails.high < hypothesis.precision
    yield Experiment("built", fails, others, Outcome.of(supports=exceeds(fails, others), vetoes=is_broken))


def _says_it_again(data: AnswerTable, cells: Cells, changed: Sums, own: Variable) -> tuple[Mask, Mask]:
    """Where each wrong digit is written for the changed problem too, and where anything was changed at all.

    A network is shown its answer so far as it was, so that only the operands differ.
    """
    assert data.adder is not None
    problems, column = data.problems_at(data.row[cells]), data.column[cells[0]]
    said = torch.tensor(data["said"].reshape(len(data.wrong), -1)[data.row[cells]])
    if data.network and data.network.layout.has_digit_tokens:
        answers = data.adder.teacher_forced(changed, torch.where(data.arithmetic.is_digit(said), said, problems.answer))
    else:
        answers = data.adder.answer(changed)
    tried = answers.asked & (own.of(changed) != own.of(problems))
    return (tried & (answers.digits == said)[:, column]).numpy(), tried.numpy()


def _swap(data: AnswerTable, cells: Cells, own: Variable, other: Variable) -> Experiment:
    """A column that cannot tell a0 from a1 writes the same wrong digit when the two are swapped.

    The digit could survive for two other reasons, and the control is the likelier of them.
    The column may ignore its own digit, which shows when that digit alone is changed. Or it may take the other digit
    for its own only now and then, and be right after the swap, with the very digit that was wrong before.
    """
    problems, column = data.problems_at(data.row[cells]), int(data.column[cells[0]])
    changed = counterfactuals.swapped(problems, own, other)
    survived, tried = _says_it_again(data, cells, changed, own)
    stayed, changed_alone = _says_it_again(data, cells, counterfactuals.with_other_digit(problems, own), own)
    accuracy = 1 - data.wrong_digit[(data.column == column) & data.counted[data.row]].mean()
    would_be_right = (changed.answer[:, column].numpy() == data["said"][cells])[tried].sum()
    survives, by_being_right = Share.of(survived[tried]), Share(round(accuracy * would_be_right), int(tried.sum()))
    control = max(Share.of(stayed[changed_alone]), by_being_right, key=lambda share: share.hits / max(1, share.total))
    needed = control.value + _SHARE_OF_THE_WAY * (1 - control.value)
    is_confused = exceeds(survives, control) and survives.value > needed
    about = {"column": column, "digits": [own, other]}
    return Experiment("swapped", survives, control, Outcome.of(supports=is_confused), about)


def _swap_its_digits(data: AnswerTable, formula: Formula, cells: Cells) -> Iterator[Experiment]:
    """Try the digits that the formula takes for its own, or that it adds to them as if all were one column."""
    column, digits = int(data.column[cells[0]]), data.digits
    others = [term for term in formula.foreign if term.name in OPERANDS and term.exists(column, digits)]
    missing = [term for term in (OWN_A, OWN_B) if term not in dict(formula.terms)]
    if column < digits and (missing or len(formula.foreign) > 1):
        pairs = [(own, other) for other in others for own in missing or [Term(other.name)]]
        for own, other in pairs[:_MOST_PAIRS]:
            yield _swap(data, cells, own.at(column), other.at(column))


def place_confusions(data: AnswerTable, unexplained: RowMask) -> Iterator[Finding]:
    """The errors of the worst columns that survive a swap. The pairs are chosen apart from the test part."""
    if data.adder is None or data.trials < _FIRST_LOOK:
        return
    digits, blamed = data.digits, data.first_wrong[unexplained]
    blamed = blamed[data.slip[blamed] > 0]
    for column in np.argsort(-np.bincount(data.column[blamed]), kind="stable")[:_MOST_COLUMNS].tolist():
        cells = blamed[data.column[blamed] == column]
        known, tested = (cells[(data.cell_part[cells] == TEST) == is_test] for is_test in (False, True))
        if len(tested) < LEAST_ERRORS or column >= digits:
            continue
        near = [other for other in range(digits) if 0 < abs(other - column) <= _REACH]
        names = product(OPERANDS, OPERANDS, near)
        pairs = [(Variable(own, column), Variable(operand, other)) for own, operand, other in names]
        looks = {pair: _swap(data, known[:_FIRST_LOOK], *pair) for pair in pairs}
        likely = sorted((pair for pair in pairs if looks[pair].supports), key=lambda pair: -looks[pair].treated.value)
        swaps = {pair: _swap(data, tested[: data.trials], *pair) for pair in likely[:_MOST_PAIRS]}
        least = _NEARLY_AS_OFTEN * max((swap.treated.low for swap in swaps.values()), default=0)
        if confused := {pair: swap for pair, swap in swaps.items() if swap.supports and swap.treated.value >= least}:
            problems = data.problems_at(data.row[cells])
            changed = {pair: counterfactuals.swapped(problems, *pair) for pair in confused}
            survived = [_says_it_again(data, cells, changed[pair], pair[0])[0] for pair in confused]
            cells, experiments = cells[np.any(survived, axis=0)], tuple(confused.values())
            yield Finding(Cause.PLACE_CONFUSION, data.rows_of(cells), cells, [column], experiments=experiments)


def _openable(data: AnswerTable, network: Network, rows: np.ndarray, count: int) -> Sums:
    """Of these rows, the first problems that have the shape on which the network is opened."""
    problems = data.problems_at(np.flatnonzero(rows))
    return problems[network.layout.has_usual_shape(problems)][:count]


def future_experiments(data: AnswerTable, network: Network) -> tuple[Experiment, Experiment]:
    """Forge a digit that is still to come, and block all attention to the future."""
    problems = _openable(data, network, data.part == TEST, data.trials)
    at = (torch.arange(len(problems)), torch.arange(len(problems)) % problems.digits)
    shown = problems.answer.clone()
    shown[at] = counterfactuals.other_digits(problems.arithmetic, shown[at], seed=0)
    said = network.teacher_forced(problems, shown).digits[at]
    seeing, blocked = (
        Share.of((model.teacher_forced(problems).digits == problems.answer).flatten())
        for model in (network, lesion(network, ["future"]))
    )
    return (
        Experiment("future-forged", Share.of(said == shown[at]), Share.of(said == problems.answer[at])),
        Experiment("future-blocked", blocked, seeing, Outcome.SUPPORTS if exceeds(seeing, blocked) else Outcome.VETOES),
    )


def column_experiments(data: AnswerTable, column: int, control: int) -> Iterator[Experiment]:
    """Whether a probe can read the right digit where the model is about to write it."""
    network = data.network
    if network is None or Kind.STREAM_OUT not in network.anatomy.kinds or max(column, control) >= network.places:
        return
    problems = _openable(data, network, data.counted, _PROBE_PROBLEMS)
    if len(problems) >= _LEAST_PROBE_PROBLEMS:
        reads, in_control = (_probe(network, problems, place) for place in (column, control))
        about = {"column": column, "control_column": control}
        yield Experiment("column-probe", reads, in_control, Outcome.of(vetoes=reads.low > _KNOWS), about)


def _probe(network: Network, problems: Sums, column: int) -> Share:
    """It is fitted on half of the problems, its site is chosen on a quarter, and it is scored on the rest."""
    encoded, labels, train = network.encode(problems), problems.answer[:, column].long(), len(problems) // 2
    streams = network.read(encoded, network.anatomy.stream, [encoded.positions.queries[column]])
    view = linear.Whitened.of(torch.stack(list(streams.values()))[:, :, 0], train)
    validation, test = (linear.fit(view.train, labels[:train]).predict(view.test) == labels[train:]).chunk(2, dim=1)
    return Share.of(test[validation.sum(-1).argmax()])


def attention_to_operands(data: AnswerTable, column: int) -> list[float] | None:
    """Mean attention to each operand digit from where `column` is written, in the first layer's most selective head."""
    network = data.network
    if network is None or Kind.PATTERN not in network.anatomy.kinds or column >= network.places:
        return None
    problems = _openable(data, network, data.natural, _ATTENTION_PROBLEMS)
    if not len(problems) or not network.layout.has_digit_tokens:
        return None
    encoded = network.encode(problems)
    keys = encoded.positions.inputs
    by_head = patterns(network, encoded)[:, 0, :, encoded.positions.queries[column]][..., keys].mean(0)
    return by_head[(by_head.amin(-1) / by_head.amax(-1)).argmin()].tolist()
