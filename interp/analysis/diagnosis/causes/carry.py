"""`carry`: off-by-one errors, in the direction of a mistaken carry, that neither guessing nor noise would make."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from jaxtyping import Int
from torch import Tensor

from interp.analysis.diagnosis import inside
from interp.analysis.diagnosis.case import LEAST_ERRORS, Case
from interp.analysis.diagnosis.claim import Claim, Control, Evidence
from interp.analysis.stats import Share
from interp.subjects.ladder import Adder
from interp.subjects.networks.edits import Paste
from interp.subjects.networks.network import Network
from interp.subjects.networks.sites import Kind
from interp.task import chance
from interp.task.counterfactuals import with_plain_carry
from interp.task.problems import Problems

_TIMES_CHANCE = 2  # A column is named only if its carry-like share is this far above the shuffled one.
_UNLIKELY = 0.01
_ADDS = 0.6  # of digits within one of the right one, where guessing gives 0.3
_MOST_LAYERS = 8  # In a deeper network, no one layer's attention brings the carry.
# If the carry is at fault, the digit comes right once the carry is made plain, or made what the adder took it for.
_MOSTLY, _HARDLY = 0.5, 0.25


@dataclass(frozen=True)
class Carry(Evidence):
    dropped: int
    spurious: int
    below_sums_to_9: Share
    column_sums_to_9: Share
    usually_sums_to_9: float
    carry_like: Share | None = None  # of first errors between the ones and the top column
    shuffled: float | None = None
    right_with_same_carry: Share | None = None
    right_with_opposite_carry: Share | None = None
    patched_layer: int | None = None
    repaired: Share | None = None  # by that patch
    repaired_by_opposite: Share | None = None
    probed_column: int | None = None
    probe_reads_carry_when_wrong: Share | None = None
    probe_reads_carry_when_right: Share | None = None


def propose(case: Case) -> Iterator[Claim]:
    """Nothing is fitted here, so every distinct problem can serve as a test."""
    errors = chance.first_errors(case.marks.arithmetic, case.marks.cells)
    errors = errors[errors["column"] > 0]
    lower, top = errors[~errors["top"]], errors[errors["top"] & errors["carry_like"]]
    top = top if _adds_the_column_below(case, top) else top[:0]
    faulty = lower[lower["carry_like"] & lower["column"].isin(_columns_with_carry_errors(lower))]
    if not len(faulty) and not len(top):
        return

    cells = case.forced.cells
    situation = 2 * cells["carry_in"].to_numpy() + (cells["sum_below"] == 9).to_numpy()
    log_p = case.digit_log_p(case.slip, situation, case.wrong_below, cells["column"].to_numpy())
    log_p = case.answer_log_p((cells["column"] > 0).to_numpy(), log_p)

    def claim(faulty: pd.DataFrame, *controls: Control) -> Claim:
        return Claim(case.rows_of(faulty), log_p, partial(_examine, case, faulty, lower), controls, case.distinct)

    def control(tried: pd.DataFrame, held: pd.Series, luck: float | pd.Series) -> Control:
        by_row = np.zeros(len(case.wrong))
        by_row[tried["row"]] = luck
        return Control(case.rows_of(tried), case.rows_of(tried[held]), by_row)

    # Noise of plus or minus one slips both ways; a carry can only slip the way that it points.
    off_by_one = lower[lower["carry_like"] | lower["mirror"]]
    against_guessing = control(lower, lower["carry_like"], lower["chance"])
    yield claim(pd.concat([faulty, top]), against_guessing, control(off_by_one, off_by_one["carry_like"], 0.5))

    # Every wrong top digit looks like a carry. It is one if the errors gather where carries are close, or go one way.
    if len(top):
        tops = cells[cells["top"]]
        yield claim(top, control(top, top["sum_below"].between(9, 10), tops["sum_below"].between(9, 10).mean()))
        mostly = top["carry_in"].mean() > 0.5
        yield claim(top, control(top, top["carry_in"] == mostly, max(0.5, (tops["carry_in"] == mostly).mean())))


def _adds_the_column_below(case: Case, top: pd.DataFrame) -> bool:
    """An adder that cannot add, and says any number of the operands' length, also "drops" every top carry."""
    cells = case.forced.cells
    below = cells[cells["top"].shift(-1, fill_value=False) & cells["row"].isin(top["row"])]
    within_one = below["said"].between(0, 9) & ((below["said"] - below["truth"] + 1) % 10 <= 2)
    return bool(within_one.mean() > _ADDS)


def _columns_with_carry_errors(errors: pd.DataFrame) -> list[int]:
    """Columns with few errors are judged together, so that rare slips are kept and stray guesses are not."""

    def beats_guessing(some: pd.DataFrame) -> bool:
        carry_like, luck = Share.of(some["carry_like"]), some["chance"].mean()
        return carry_like.value > _TIMES_CHANCE * luck and carry_like.chance_of_as_many(luck) < _UNLIKELY

    named = [column for column, here in errors.groupby("column") if beats_guessing(here)]
    rest = errors[~errors["column"].isin(named)]
    few = rest[rest.groupby("column")["row"].transform("size") < LEAST_ERRORS]
    if len(few) and (beats_guessing(few) or few["carry_like"].all()):
        named += few["column"].unique().tolist()
    return named


def _examine(case: Case, faulty: pd.DataFrame, lower: pd.DataFrame, rows: np.ndarray) -> Evidence:
    faulty = faulty[rows[faulty["row"]]]
    columns = sorted(set(faulty["column"]))
    faulty = faulty[case.counted[faulty["row"]]] if case.counted[faulty["row"]].any() else faulty
    cells, dropped = case.marks.cells, int(faulty["carry_in"].sum())
    usual = cells[(cells["column"] > 0) & case.counted[cells["row"]]]
    measured: dict[str, Any] = {
        "dropped": dropped,
        "spurious": len(faulty) - dropped,
        "below_sums_to_9": Share.of(faulty["sum_below"] == 9),
        "column_sums_to_9": Share.of(faulty["a"] + faulty["b"] == 9),
        "usually_sums_to_9": float((usual["sum_below"] == 9).mean()),
    }
    lower = lower[case.counted[lower["row"]]]
    if len(lower) and not faulty["top"].all():
        measured |= {"carry_like": Share.of(lower["carry_like"]), "shuffled": float(lower["chance"].mean())}
    if case.adder and case.trials:
        measured |= _intervene(case, case.adder, faulty.sample(min(case.trials, len(faulty)), random_state=0))
    return Carry(**measured, columns=columns)


def _intervene(case: Case, adder: Adder, tried: pd.DataFrame) -> dict[str, Any]:
    problems = case.problems_at(tried["row"])
    column, carried = torch.tensor(tried["column"].to_numpy()).long(), torch.tensor(tried["carry_in"].to_numpy())
    same, opposite = with_plain_carry(problems, column, carried), with_plain_carry(problems, column, ~carried)
    with_same, with_opposite = _digit_right(adder, same, column), _digit_right(adder, opposite, column)
    if not with_same.total and not with_opposite.total:
        return {}
    measured: dict[str, Any] = {"right_with_same_carry": with_same, "right_with_opposite_carry": with_opposite}
    backed = max(with_same.low, with_opposite.low) > _MOSTLY
    if case.network:
        patched = _patch(case.network, problems, same, opposite, column)
        measured |= patched | _probe(case, case.network, tried)
        backed = backed or bool(
            patched and patched["repaired"].low > max(patched["repaired_by_opposite"].high, _HARDLY)
        )
    return measured | {"supported": backed, "vetoed": not backed and max(with_same.high, with_opposite.high) < _HARDLY}


def _digit_right(adder: Adder, problems: Problems, column: Int[Tensor, "problem"]) -> Share:
    answers = adder.teacher_forced(problems)
    return Share.of((answers.digits == problems.answer).gather(1, column[:, None])[answers.asked])


def _patch(
    network: Network, problems: Problems, same: Problems, opposite: Problems, column: Int[Tensor, "problem"]
) -> dict[str, Any]:
    opens = network.layout.has_usual_shape
    usable = opens(problems) & opens(same) & opens(opposite) & (column < network.columns)
    if not usable.any() or Kind.ATTENTION not in network.anatomy.kinds or network.anatomy.layers > _MOST_LAYERS:
        return {}
    repairs = _patched_right(network, problems[usable], same[usable], column[usable])
    controls = _patched_right(network, problems[usable], opposite[usable], column[usable])
    layer = max(repairs, key=lambda layer: repairs[layer].value - controls[layer].value)
    return {"patched_layer": layer, "repaired": repairs[layer], "repaired_by_opposite": controls[layer]}


def _patched_right(
    network: Network, problems: Problems, twins: Problems, column: Int[Tensor, "problem"]
) -> dict[int, Share]:
    """By layer: how often the digit is right with the twin's attention output at the predicting position."""
    encoded, everyone = network.encode(problems), torch.arange(len(problems))
    queries = encoded.positions.queries
    right = encoded.targets[everyone, column]
    at_query = torch.arange(encoded.length) == torch.tensor(queries)[column, None]
    donors = network.read(network.encode(twins), network.anatomy.in_each_layer(Kind.ATTENTION))
    shares = {}
    for layer, (site, donor) in enumerate(donors.items()):
        logits = network.run(encoded, edits=[Paste(site, donor, at_query)], at=queries).logits
        shares[layer] = Share.of(logits[everyone, column].argmax(-1) == right)
    return shares


def _probe(case: Case, network: Network, tried: pd.DataFrame) -> dict[str, Any]:
    """Is the carry already wrong inside? The probe is fitted on right answers, and has others as its control."""
    column = int(tried["column"].mode().iloc[0])
    wrong = case.openable(case.rows_of(tried[tried["column"] == column]), len(tried))
    right = case.openable(~case.wrong, 2 * inside.PROBE_PROBLEMS)
    fitted_on, asked = right[::2], Problems.join([wrong, right[1::2]])
    read = (
        inside.probe_guesses(network, column, fitted_on, fitted_on.carry_in[:, column], asked) if len(wrong) else None
    )
    if read is None:
        return {}
    read_rightly = read == asked.carry_in[:, column]
    return {
        "probed_column": column,
        "probe_reads_carry_when_wrong": Share.of(read_rightly[: len(wrong)]),
        "probe_reads_carry_when_right": Share.of(read_rightly[len(wrong) :]),
    }
