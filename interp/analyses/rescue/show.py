"""A rescue experiment, and its conclusion."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

import pandas as pd
import plotly.graph_objects as go

from interp import keeping
from interp.analyses.rescue.measure import TIMES_THE_STEPS, Accuracies, Rescue
from interp.local import Local
from interp.results import basis, figures
from interp.results.glossary import with_terms
from interp.results.phrases import counted, percent
from interp.results.result import Result
from interp.results.section import Chart, Section, Table
from interp.stats import mean_of
from interp.subjects.networks.run import Run
from interp.task.hints import HINTS
from interp.task.terms import Term
from interp.task.words import Words, joined

_LONGER = f"{TIMES_THE_STEPS} times the steps"
_OUTCOMES = {True: "yes", False: "no", None: "too few seeds to tell"}


def _mean(accuracies: Accuracies) -> str:
    return percent(fmean(accuracies))


def conclusion(name: str, rescue: Rescue, words: Words) -> str:
    best, unaided = rescue.best, _mean(rescue.unaided)
    scores = [f"{_mean(aid.accuracy)} given {words.hint(aid.hint)}" for aid in rescue.aids if aid is not best]
    scores += [f"{_mean(rescue.longer)} given {_LONGER}"] if rescue.longer else []
    others = f" It gets {joined(scores)}." if scores else ""
    if best:
        return (
            f"{name} fails for want of {words.hint(best.hint)}. Given that for free, it goes from {unaided} to "
            f"{_mean(best.accuracy)}.{others}"
        )
    if any(aid.rescues is None for aid in rescue.aids):
        return f"With {counted(len(rescue.unaided), 'seed')}, no hint is shown to rescue {name} from {unaided}.{others}"
    return f"No hint rescues {name} from {unaided}.{others}"


def _caveats(rescue: Rescue, words: Words) -> list[str]:
    sentences = []
    if best := rescue.best:
        sentences.append(
            f"Its scrambled copy, which has the same form and no information, gives {_mean(best.control)}."
        )
        if others := [words.hint(aid.hint) for aid in rescue.aids if aid.rescues and aid is not best]:
            sentences.append(f"It is also rescued by {' and by '.join(others)}, so there is more than one way round.")
    if rescue.time_rescues:
        sentences.append("Time is a rival explanation: more steps alone close at least half the gap.")
    if unsure := [words.hint(aid.hint) for aid in rescue.aids if aid.rescues is None]:
        sentences.append(f"For {' and '.join(unsure)}, the seeds are too few to tell. Add more; only they are trained.")
    return sentences


def beside_verdict(name: str, cause: str, rescue: Rescue, words: Words) -> str:
    opening = f"A rescue experiment on {counted(len(rescue.unaided), 'seed')}"
    relation = {True: "agrees", False: "disagrees with this verdict", None: "was made"}[rescue.agrees_with(cause)]
    return f"{opening} {relation}. {conclusion(name, rescue, words)}"


def data(name: str, rescue: Rescue, words: Words) -> dict[str, Any]:
    return {
        "conclusion": conclusion(name, rescue, words),
        "rescued_by": rescue.best.hint if rescue.best else None,
        "unaided": rescue.unaided,
        "hints": [vars(aid) for aid in rescue.aids],
        "longer": rescue.longer,
        "time_rescues": rescue.time_rescues,
    }


def row(name: str, rescue: Rescue) -> dict[str, str]:
    """For a table of ablations by hints."""
    marks = {True: " ✓", False: "", None: " ?"}
    cells = {aid.hint: f"{_mean(aid.accuracy)} ({_mean(aid.control)}){marks[aid.rescues]}" for aid in rescue.aids}
    given = {f"{hint} (scrambled)": cells.get(hint, "–") for hint in HINTS}
    return {"variant": name, "unaided": _mean(rescue.unaided), **given, _LONGER: _mean(rescue.longer)}


def names(words: Words) -> dict[str, str]:
    """What a reader calls the hints in the tables of a rescue."""
    forms = ("{}", "scrambled {}", "{} (scrambled)")
    return {form.format(hint): form.format(words.step(hint)) for hint in HINTS for form in forms}


class _Condition(NamedTuple):
    given: str
    accuracies: Accuracies
    rescues: str = "–"
    is_a_hint: bool = False  # The others are its controls.


def _conditions(rescue: Rescue) -> list[_Condition]:
    conditions = [_Condition("nothing", rescue.unaided)]
    for aid in rescue.aids:
        conditions.append(_Condition(aid.hint, aid.accuracy, _OUTCOMES[aid.rescues], is_a_hint=True))
        conditions.append(_Condition(f"scrambled {aid.hint}", aid.control))
    return [*conditions, _Condition(_LONGER, rescue.longer, _OUTCOMES[rescue.time_rescues])]


def show(
    run: Run, seeds: Sequence[int], rescue: Rescue, study: str, stored_seeds: Sequence[int], moves: list[keeping.Move]
) -> Result:
    """`stored_seeds` are those of the rescue that the run's verdict cites from now on."""
    name, words = run.name, run.words
    table = pd.DataFrame(
        {"given": given, "seeds": len(seeds), **mean_of(accuracies).row("accuracy"), "rescues": rescues}
        for given, accuracies, rescues, _ in _conditions(rescue)
    )
    table[["low", "high"]] = table[["low", "high"]].clip(0, 1)
    means = f"Figures are means over {counted(len(seeds), 'seed')} of free-running accuracy."
    summary = [
        conclusion(name, rescue, words),
        *_caveats(rescue, words),
        with_terms(means, Term.FREE_RUNNING),
        Local(f"The runs are in {study}."),
        *keeping.sentences(moves),
    ]
    if not stored_seeds:
        summary.append("The run's rescue.json could not be written, so its verdict will not cite this rescue.")
    elif len(stored_seeds) > len(seeds):
        summary.append(
            f"The run's rescue.json holds an earlier rescue on {len(stored_seeds)} seeds. "
            "It was left as it is, and the run's verdict still cites it."
        )
    keys = data(name, rescue, words) | {"seeds": list(seeds), "study": study, "stored_seeds": list(stored_seeds)}
    tables = {"rescue": Table("Accuracy with each aid", table, "answer", names(words))}
    section = Section("rescue", "Rescue", summary, tables=tables, charts={"rescue": chart(name, rescue, words)})
    return Result(f"Rescuing {name}", [section], keys | keeping.data(moves), words)


def chart(name: str, rescue: Rescue, words: Words, lead: str = "") -> Chart:
    caption = f"{lead}Its accuracy when it is trained again with each aid. Grey bars are the controls."
    return Chart(f"Rescuing {name}", with_terms(caption, basis.free(words)), partial(_figure, rescue, words))


def show_nothing_to_do(name: str, why: str, words: Words) -> Result:
    """It has the keys of any other rescue."""
    null = dict.fromkeys(["rescued_by", "time_rescues", "study"])
    empty: dict[str, Any] = {key: [] for key in ("unaided", "hints", "longer", "seeds", "stored_seeds")}
    keys = {"conclusion": why} | null | empty | keeping.data([])
    section = Section("rescue", "Rescue", [why], tables={"rescue": Table("Accuracy with each aid", pd.DataFrame())})
    return Result(f"Rescuing {name}", [section], keys, words)


def _figure(rescue: Rescue, words: Words) -> go.Figure:
    conditions = _conditions(rescue)
    marker = {"color": [figures.MAIN if condition.is_a_hint else figures.CONTROL for condition in conditions]}
    traces = figures.means_and_dots(
        range(len(conditions)), [condition.accuracies for condition in conditions], marker, "mean"
    )
    x = {"title": "accuracy", "showgrid": True, **figures.SHARE_AXIS}
    labels = [names(words).get(condition.given, condition.given) for condition in conditions]
    y = {"autorange": "reversed", "showgrid": False, **figures.ticks(labels)}
    return figures.figure(traces, x, y, 340, showlegend=True)
