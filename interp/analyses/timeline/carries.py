"""The part of a timeline that only arithmetic has: when the waves that its digits are written in were formed."""

import pandas as pd

from interp.analyses.neurons.measure import Frequencies, frequencies, shares_of_power
from interp.analyses.timeline.measure import snapshots_so_far
from interp.subjects.networks.run import Run
from interp.task.arithmetic.task import ArithmeticTask


def final_waves(run: Run) -> Frequencies | None:
    return frequencies(run) if isinstance(run.task, ArithmeticTask) else None


def waves(run: Run, final: Frequencies | None) -> pd.DataFrame:
    """By snapshot, the share of the digit embeddings' variance in each of the final key frequencies."""
    rows = []
    if final and final.has_learned and final.are_few:
        for step in snapshots_so_far(run):
            if (embeddings := run.at(step).adapter.token_embeddings()) is not None:
                shares = shares_of_power(embeddings[run.layout.symbol_tokens])
                rows += [(step, frequency, shares[frequency]) for frequency in final.key]
    return pd.DataFrame(rows, columns=["step", "frequency", "power"])
