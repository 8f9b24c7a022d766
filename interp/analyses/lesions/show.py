"""Lesions, beside retraining."""

from functools import partial
from typing import Any

import pandas as pd

from interp.analyses.lesions.measure import CutOrRetrained, LesionScan
from interp.results import basis, figures
from interp.results.glossary import with_terms
from interp.results.phrases import percent, share_of
from interp.results.result import Result
from interp.results.section import Chart, Section, Table
from interp.stats import Share
from interp.subjects.networks.network import Network
from interp.subjects.networks.sites import Kind, Site
from interp.task.words import joined


def show(network: Network, scan: LesionScan) -> Result:
    def row(part: str, how: str, accuracy: Share) -> dict[str, Any]:
        return {"part": part, "how": how, "problems": accuracy.total, **accuracy.row()}

    lesioned = [
        row(site.label, mode, accuracy) for site, by_mode in scan.lesioned.items() for mode, accuracy in by_mode.items()
    ]
    retrained = [row(name, "retrained", accuracy) for name, accuracy in scan.retrained]
    table = pd.DataFrame([row("nothing", "intact", scan.intact), *lesioned, *retrained])
    used = [site.label for site in scan.used]
    names = [_in_words(site) for site in scan.used]
    needs = f"The model needs {joined(names)}: it does worse without {'each' if len(names) > 1 else 'that'},"
    summary = [
        with_terms(needs, "however it is cut out.", scan.used)
        if used
        else "No one part is shown to be needed: each can be cut out in some way that is not shown to do harm.",
        *(f"Retrained as {name}, it reaches {percent(accuracy.value)}." for name, accuracy in scan.retrained),
    ]
    details = [
        f"With nothing cut, the model is right on {share_of(scan.intact)} problems. A lesion shows what this model "
        "uses. Only retraining shows what the task needs."
    ]
    grid = pd.DataFrame(lesioned).pivot_table("accuracy", "part", "how", sort=False)
    caption = with_terms(
        "Accuracy when a part's output is replaced by zeros, by its mean, or by its output on another problem "
        "(resample ablation).",
        basis.free(network.words, scan.intact.total),
        *scan.lesioned,
    )
    draw = partial(figures.heatmap, grid, "replaced by", None, shares=True)
    charts = {"lesions": Chart("Accuracy without each part", caption, draw)}
    section = Section("lesions", "Lesions", summary, details, {"lesions": Table("Lesions", table)}, charts)
    return Result(f"Lesions of {network.name}", [section], {"lesions": table, "used": used}, network.words)


def _in_words(site: Site) -> str:
    return "the position embeddings" if site.kind is Kind.POSITION_EMBEDDING else site.label


def versus_retraining(both: CutOrRetrained) -> str:
    return with_terms(
        f"With {joined([*map(_in_words, both.parts)])} cut out, the trained baseline gets {percent(both.cut.value)} "
        f"right at best. This run was trained without that from the start, and gets {share_of(both.retrained)} "
        "problems right. The first shows what the baseline uses, and the second what the task needs.",
        *both.parts,
    )
