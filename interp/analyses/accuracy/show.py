"""Answers and accuracy, free-running and teacher-forced."""

import pandas as pd
import plotly.graph_objects as go

from interp.analyses.accuracy.measure import Accuracy
from interp.analyses.accuracy.text import Closer
from interp.results import figures, phrases
from interp.results.glossary import with_terms
from interp.results.result import Result
from interp.results.section import Chart, Section, Table
from interp.stats import Share
from interp.subjects.ladder import Adder
from interp.task.terms import Term

_APART = {
    "on_training": "It gets {} of {:,} problems that it was trained on.",
    "on_withheld": "It gets {} of {:,} problems that were withheld from its training.",
    "on_others": "It gets {} of {:,} problems outside that hole.",
    "on_drawn": "It gets {} of {:,} problems from the task's own draw.",
}


def show_predictions(adder: Adder, table: pd.DataFrame, are_well_formed: bool) -> Result:
    words, summary = adder.words, [f"It gets {table['correct'].sum()} of {len(table)} right."]
    if "sum" in table and len(adder.task.outputs) > 1:
        summary[0] += f" The answers are shown highest {words.symbol} first."
    if not are_well_formed:
        summary.append("A ? is a token that no answer has, and … marks an answer that did not end in place.")
    tables = {"predictions": Table("Predictions", table, "answer", {"sum": words.answer})}
    sections = [Section("predictions", "Its answers", summary, tables=tables)]
    return Result(f"Answers of {adder.name}", sections, {"predictions": table}, words)


def show(adder: Adder, accuracy: Accuracy) -> Result:
    total, described = accuracy.free_running.total, phrases.population(adder, accuracy.exhaustive, accuracy.is_given)
    shares = {"free_running": accuracy.free_running, "teacher_forced": accuracy.teacher_forced}
    table = pd.DataFrame(
        {"decoding": name.replace("_", "-"), "problems": total, "correct": share.hits, **share.row()}
        for name, share in shares.items()
    )
    failures, which = total - accuracy.free_running.hits, f"{total:,} {described}"
    if accuracy.exhaustive:  # Nothing was sampled, so there is no interval.
        table = table.drop(columns=["low", "high"])
        summary = [f"{adder.name} fails {f'{failures:,}' if failures else 'none'} of all {which}."]
    else:
        summary = [f"{adder.name} gets {phrases.percent(accuracy.free_running.value)} right, of {which}."]
    summary += [
        _APART[name].format(phrases.percent(share.value), share.total) for name, share in accuracy.apart.items()
    ]
    if accuracy.teacher_forced.low > accuracy.free_running.high:
        shown = "scratchpad and answer" if accuracy.closer and accuracy.closer.scratchpad else "answer"
        summary.append(
            f"When it is shown the whole right {shown}, as in training, it gets "
            f"{phrases.percent(accuracy.teacher_forced.value)}. Only the first score counts, since there it writes the "
            "answer itself."
        )
    data = {"problems": total, "population": described, "hint": None if adder.hint == "none" else adder.hint}
    data |= {name: share.value for name, share in shares.items()}
    data |= {f"{name}_interval": None if accuracy.exhaustive else [s.low, s.high] for name, s in shares.items()}
    data["failures"] = failures
    data |= dict.fromkeys(_APART) | {name: share.value for name, share in accuracy.apart.items()}
    apart = pd.DataFrame(
        {"scored": name.replace("_", " "), "problems": share.total, **share.row()}
        for name, share in accuracy.apart.items()
    )
    data["apart"] = apart
    words = adder.words
    caption = with_terms(
        f"The share of wholly right answers, free-running and teacher-forced, of {total:,} {words.problem}s.",
        Term.FREE_RUNNING,
        Term.TEACHER_FORCED,
    )
    tables = {"accuracy": Table("Accuracy", table), "apart": Table("Problems that are scored apart", apart)}
    charts = {"accuracy": Chart("Accuracy", caption, lambda: _bars(table))}
    sections = [Section("accuracy", "Accuracy", summary, tables=tables, charts=charts)]
    if closer := accuracy.closer:
        sections.append(_closer_section(closer, accuracy.free_running))
        data |= {name: each.rows for name, each in sections[-1].tables.items()}
        data["scratchpad"] = closer.scratchpad and closer.scratchpad.value
    return Result(f"Accuracy of {adder.name}", sections, data, words)


def _closer_section(closer: Closer, overall: Share) -> Section:
    summary = (
        [f"Its whole scratchpad is right on {phrases.percent(closer.scratchpad.value)}."] if closer.scratchpad else []
    )
    worst, best = (choose(closer.by_position.items(), key=lambda each: each[1].hits) for choose in (min, max))
    if worst[1].high < best[1].low:
        weakest = f"It is weakest at {worst[0]}, which is right on {phrases.percent(worst[1].value)}."
        summary.append(with_terms(weakest, Term.TOKEN_NAMES))
    if weak := {key: share for key, share in closer.by_variable.items() if share.high < overall.low}:
        (name, value), share = min(weak.items(), key=lambda each: each[1].high)
        summary.append(f"Where {name} is {value}, it gets only {phrases.share_of(share)} problems right.")
    by_position = pd.DataFrame(
        {"position": name, "problems": share.total, **share.row()} for name, share in closer.by_position.items()
    )
    by_variable = pd.DataFrame(
        {"variable": name, "value": value, "problems": share.total, **share.row()}
        for (name, value), share in closer.by_variable.items()
    )
    tables = {
        "by_position": Table("Right tokens, by position", by_position),
        "by_variable": Table("Right answers, by the task's variables", by_variable),
    }
    return Section("closer", "By position and by variable", summary, tables=tables)


def _bars(table: pd.DataFrame) -> go.Figure:
    x, y = figures.ticks(table["decoding"].tolist()), {"title": "accuracy", **figures.SHARE_AXIS}
    if "low" not in table:
        return figures.figure([go.Bar(y=figures.rounded(table["accuracy"]), marker_color=figures.MAIN)], x, y)
    return figures.figure([figures.bars(table, "accuracy")], x, y)
