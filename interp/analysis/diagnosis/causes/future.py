"""`future-leak`: the model reads the answer from positions that are not there when it writes its own."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from interp.analysis.diagnosis.case import Case
from interp.analysis.diagnosis.claim import Claim, Evidence
from interp.analysis.internals.attention import future_mass, patterns
from interp.analysis.stats import Share
from interp.subjects.networks.lesions import lesion
from interp.subjects.networks.network import Network
from interp.subjects.networks.sites import Kind
from interp.task.problems import Problems

# Most first errors must vanish when the future is shown; a guess would be right in at most half.
_LEAST_RESCUED = 0.5
_ATTENTION_PROBLEMS = 64


@dataclass(frozen=True)
class FutureLeak(Evidence):
    rescued: Share
    copies_forged_digit: Share
    digits_right: Share
    digits_right_blocked: Share
    future_mass: float  # of the head that has most


def propose(case: Case) -> Iterator[Claim]:
    """At a first error the prefix is still right, so teacher forcing adds only the future."""
    network, forced = case.network, case.forced.cells
    rescued_cells = forced[case.marks.cells["first"] & (forced["said"] == forced["truth"])]
    fits = case.rows_of(rescued_cells) | (case.wrong & case.forced.rows["correct"].to_numpy())
    rescued = Share.of(fits[case.wrong & case.counted])
    if network is None or network.causal or Kind.SCORES not in network.anatomy.kinds or rescued.low <= _LEAST_RESCUED:
        return

    def examine(rows: np.ndarray) -> Evidence:
        problems = case.openable(case.counted, case.trials)
        seeing, blocked = _digits_right(network, problems), _digits_right(lesion(network, ["future"]), problems)
        encoded = network.encode(problems[:_ATTENTION_PROBLEMS])
        return FutureLeak(
            rescued,
            _copies_forged_digit(network, problems),
            seeing,
            blocked,
            future_mass(patterns(network, encoded), encoded.positions).mean(0).max().item(),
            columns=sorted(set(rescued_cells["column"])),
            supported=blocked.high < seeing.low,
            vetoed=blocked.high >= seeing.low,
        )

    yield Claim(fits, np.full(len(fits), np.log(rescued.value)), examine, by_experiment=True)


def _digits_right(network: Network, problems: Problems) -> Share:
    return Share.of((network.teacher_forced(problems).digits == problems.answer).flatten())


def _copies_forged_digit(network: Network, problems: Problems) -> Share:
    """Each problem has another column forged, and by another amount."""
    everyone = torch.arange(len(problems))
    column, amount = everyone % problems.digits, 1 + everyone // problems.digits % 9
    shown = problems.answer.clone()
    shown[everyone, column] = ((shown[everyone, column] + amount) % 10).to(shown.dtype)
    return Share.of((network.teacher_forced(problems, shown).digits == shown)[everyone, column])
