"""Lesions, beside retraining."""

from functools import partial
from typing import Any

import pandas as pd

from interp.analysis.internals.lesions import CutOrRetrained, LesionScan
from interp.analysis.stats import Share
from interp.subjects.networks.network import Network
from interp.views import figures
from interp.views.result import Chart, Result
from interp.views.words import percent, share_of


def show(network: Network, found: LesionScan) -> Result:
    def row(part: str, how: str, accuracy: Share) -> dict[str, Any]:
        return {"part": part, "how": how, "problems": accuracy.total, **accuracy.row()}

    lesioned = [
        row(site.label, mode, accuracy)
        for site, by_mode in found.lesioned.items()
        for mode, accuracy in by_mode.items()
    ]
    retrained = [row(name, "retrained", accuracy) for name, accuracy in found.retrained]
    table = pd.DataFrame([row("nothing", "intact", found.intact), *lesioned, *retrained])
    used = [site.label for site in found.used]
    harm = f"In every mode it does worse without: {', '.join(used)}." if used else "No part hurts it in every mode."
    summary = [
        f"Intact, the model is right on {share_of(found.intact)} problems. {harm}",
        *(f"Retrained as {name}, it reaches {percent(accuracy.value)}." for name, accuracy in found.retrained),
        "A lesion shows what this model uses; only retraining shows what the task needs.",
    ]
    grid = pd.DataFrame(lesioned).pivot_table("accuracy", "part", "how", sort=False)
    caption = "Accuracy under zero, mean and resample ablation. The last gives a part its value on another problem."
    charts = {"lesions": Chart(caption, partial(figures.heatmap, grid, "replaced by", None, shares=True))}
    return Result(f"Lesions of {network.name}", summary, {"lesions": table}, {"lesions": table, "used": used}, charts)


def versus_retraining(found: CutOrRetrained) -> str:
    parts = "+".join(site.label for site in found.parts)
    return (
        f"Cutting {parts} out of the trained baseline leaves at most {percent(found.cut.value)} (zero, mean or "
        f"resample); trained without it from the start, this run gets {share_of(found.retrained)} problems. "
        "The first shows what the baseline uses, the second what the task needs."
    )
