"""Every analysis, and all that a reader sees of its result."""

from helpers import TINY, short_study

import interp
from interp.results.glossary import meanings, terms_of
from interp.results.result import full_title
from interp.results.tables import readable

# The public functions whose results have parts. A new one is found here, and so is tested without being listed.
ANALYSES = [name for name in interp.__all__ if getattr(getattr(interp, name), "parts", None)]
# Small samples, and what else an analysis needs beside a run. One that is not here gets the run alone.
OPTIONS = {
    "carry_breakdown": {"problems": 300},
    "claim": {"part": "L0MLP@=", "computes": "a0 > 0"},
    "evaluate": {"problems": 300},
    "explain": {"problems": 500},
    "lengths": {"problems": 50},
    "patch": {"pairs": 30},
    "predict": {"problems": [(1, 1)]},
    "probe": {"problems": 300},
    "scale": {"parts": "L0H0", "problems": 200},
    "swap_direction": {"pairs": 30},
}


def analyse(name, run, folder):
    """A rescue and a study's report need training, so they get tiny runs of the same arithmetic, in `folder`."""
    task = {"operation": run.arithmetic.operation, "base": run.arithmetic.base, "digits": min(2, run.digits)}
    if name == "compare":
        return interp.compare(run, run.at(0))
    if name == "repair":
        return interp.repair(run, out=folder / "repaired")
    if name == "rescue":
        return interp.rescue(interp.train(out=folder / "run", **TINY | task), seeds=1, jobs=1, device="cpu")
    if name == "write_report":
        variants = [{"name": "baseline"}, {"name": "no-mlp", "ablations": ["no-mlp"]}]
        study = short_study(task=task, seeds=[0], variant=variants)
        interp.run_study(study, out=folder / "study", jobs=1, device="cpu", scores_only=True)
        return interp.write_report(folder / "study", jobs=1)
    return getattr(interp, name)(run, **OPTIONS.get(name, {}))


def parts_not_listed(function, result):
    """The sections, tables and figures of this result that --part would refuse. Any result may end with notes."""
    sections = [section.name for section in result.sections if section.name != "notes"]
    if function.parts is None:
        return []
    real = {"section": sections, "table": result.tables, "figure": result.charts}
    return [(kind, name) for kind, names in real.items() for name in names if not function.parts.has(kind, name)]


def what_a_reader_sees(result):
    """Each piece of text, on a page or in a terminal."""
    texts = [full_title(result), *result.about, *result.summary, *result.details]
    for section in result.sections:
        texts.append(section.heading)
        for table in section.tables.values():
            if table.use != "saved":
                shown = readable(table, result.words)
                texts += [table.heading, *shown.columns, *shown.to_numpy().flat]
        for chart in section.charts.values():
            texts += [chart.heading, chart.caption, *labels_in(chart.draw().to_dict())]
    return [*dict.fromkeys(map(str, texts)), *result.words.note, *meanings(terms_of(*texts), result.words)]


# Where plotly keeps text that it draws.
_DRAWN = {"text", "name", "label", "ticktext", "hovertext", "hovertemplate", "x", "y"}


def labels_in(value, key=None):
    if isinstance(value, str):
        return [value] if key in _DRAWN else []
    if isinstance(value, dict):
        return [label for key, inner in value.items() if key != "template" for label in labels_in(inner, key)]
    if isinstance(value, list | tuple) or getattr(value, "ndim", 0):
        return [label for inner in value for label in labels_in(inner, key)]
    return []
