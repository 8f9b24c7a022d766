"""What probes find of carries and column sums."""

from dataclasses import replace
from functools import partial

import pandas as pd
import plotly.graph_objects as go

from interp.analyses.probes.measure.carries import FEATURES, PASSED_ON, CarryCloud, CarryProbing
from interp.analyses.probes.measure.probes import CONTROL_HIGHS, CONTROLS, POSITION, Probing, at_best_sites
from interp.analyses.probes.show import probes
from interp.analyses.probes.show.probes import CONTROLS_IN_WORDS, FeaturesInWords
from interp.errors import choose, normal_name
from interp.results import figures
from interp.results.glossary import with_terms
from interp.results.phrases import capitalised, percents
from interp.results.result import Result
from interp.results.section import Chart, Section, Table
from interp.subjects.networks.network import Network
from interp.task.arithmetic.rules import DECIMAL
from interp.task.arithmetic.task import as_arithmetic
from interp.task.arithmetic.words import ArithmeticWords
from interp.task.terms import Term
from interp.task.words import joined

_MOST_TOKENS_LISTED = 3


def _features(words: ArithmeticWords) -> dict[str, tuple[str, str]]:
    """What a table calls each feature in this arithmetic, and what a sentence does."""
    passing = "equal-digits" if words.subtracts else f"sum-is-{words.arithmetic.passing_sum}"
    return {
        "carry-in": (f"{words.carry}-in", f"the incoming {words.carry}"),
        "carry-out": (f"{words.carry}-out", f"the outgoing {words.carry}"),
        "sum-is-9": (passing, f"whether a column {_passes(words)}"),
        "column-sum": (f"column-{words.total}", f"a column's {words.total}"),
        POSITION: (POSITION, f"a {words.symbol}'s position"),
    }


def _passes(words: ArithmeticWords) -> str:
    return "has equal digits" if words.subtracts else f"sums to {words.arithmetic.passing_sum}"


def feature_named(network: Network, given: str) -> str:
    """The names in FEATURES serve in every arithmetic. So do those in its own tables, which a refusal lists."""
    if normal_name(given) in FEATURES:
        return normal_name(given)
    features = _features(as_arithmetic(network.task).words)
    by_name = {name: key for key, (name, _) in features.items() if network.task.has_carries or key == POSITION}
    return by_name[choose("feature", given, by_name)]


def show(network: Network, probing: Probing, carries: CarryProbing) -> Result:
    words = as_arithmetic(network.task).words
    features = _in_words(words, probing, carries)
    result = probes.show(network, probing, features)
    sections, at_operands = [*result.sections], probes.without_highs(carries.at_operands)
    if len(at_operands):
        sections.insert(1, _at_operands_section(words, carries.at_operands, probing.scored_on, features))
    if carries.cloud:
        sections.append(_cloud_section(words, carries.cloud))
    data = result.data | {"at_operands": at_operands, "given_away": carries.given_away}
    return replace(result, sections=sections, data=data)


def _in_words(words: ArithmeticWords, probing: Probing, carries: CarryProbing) -> FeaturesInWords:
    probed = {feature: both for feature, both in _features(words).items() if feature in carries.features}
    if (probing.scores["cases"] == PASSED_ON).any():
        name = "equal-digits" if words.subtracts else f"sum-{words.arithmetic.passing_sum}"
        probed[PASSED_ON] = name, f"where the deciding column {_passes(words)}"
    names, meanings = ({key: both[which] for key, both in probed.items()} for which in (0, 1))
    main, summary, details = "carry-in" if "carry-in" in probed else None, [], []
    if main and len(best := _best_carries(probing.scores)):
        where = "there" if probing.token else "where each digit is written"
        summary, details = [_carry_sentence(words, best, where)], [_control_scores(best)]
    details += [
        f"{capitalised(meanings[PASSED_ON])}, the digit just written gives away {meanings[feature]} for "
        f"{words.places(columns)}. A high score there need not come from the operands."
        for feature, columns in carries.given_away.items()
    ]
    return FeaturesInWords(meanings, names, main, summary, details)


def _best_carries(scores: pd.DataFrame) -> pd.DataFrame:
    return at_best_sites(scores, "column").query("feature == 'carry-in' and cases == 'all'")


def _carry_sentence(words: ArithmeticWords, best: pd.DataFrame, where: str) -> str:
    """The model beats a control where its whole interval lies above the control's."""
    sentences = [f"A probe reads the incoming {words.carry} {percents(best['accuracy'])} of the time, {where}."]
    beats = pd.DataFrame({control: best["low"] > best[high] for control, high in CONTROL_HIGHS.items()})
    if beats_all := best.loc[beats.all(axis=1), "column"].tolist():
        sentences.append(f"That beats all three controls in {words.places(beats_all)}.")
    unbeaten = [
        f"{CONTROLS_IN_WORDS[control]} in {words.places(best.loc[~beats[control], 'column'])}"
        for control in CONTROLS
        if not beats[control].all()
    ]
    if unbeaten:
        sentences.append(
            f"It is not shown to beat {', or '.join(unbeaten)}. There, the score is no evidence that the model has "
            f"learned to compute the {words.carry}."
        )
    return with_terms(*sentences, Term.PROBE, places=best["column"])


def _control_scores(best: pd.DataFrame) -> str:
    return " ".join(f"{capitalised(CONTROLS_IN_WORDS[name])} gives {percents(best[name])}." for name in CONTROLS)


def _at_operands_section(
    words: ArithmeticWords, scores: pd.DataFrame, problems: int, features: FeaturesInWords
) -> Section:
    heading, best, table = f"Before the {words.carry} is used", _best_carries(scores), probes.without_highs(scores)
    where = (
        f"at {joined(list(dict.fromkeys(best['token']))[:_MOST_TOKENS_LISTED], 'or')}, the last digit that decides it"
    )
    subject = f"the {words.carry}, at the last operand digit that decides it"
    return Section(
        "at-operands",
        heading,
        details=[with_terms(_carry_sentence(words, best, where), Term.AT_A_TOKEN), _control_scores(best)],
        tables={"at_operands": Table(heading, table, "saved", features.names)},
        charts={"carry-in-at-operands": probes.scores_chart(words, subject, table[table["cases"] == "all"], problems)},
    )


def _cloud_section(words: ArithmeticWords, cloud: CarryCloud) -> Section:
    caption = with_terms(
        f"The residual stream at {cloud.site.label}, at the token that writes {words.at(cloud.column)}, on its first "
        f"two principal components. If the colours separate, the {words.carry} is one of the largest things held "
        f"there. Teacher-forced, with a dot for each {words.problem}.",
        [Term.RESIDUAL_STREAM, cloud.site, Term.TEACHER_FORCED],
        places=[cloud.column],
    )
    heading = f"{capitalised(words.problem)}s with and without a {words.carry}"
    chart = Chart(heading, caption, partial(_cloud_figure, words, cloud))
    return Section("activations", "Activations", charts={"activations": chart})


def _cloud_figure(words: ArithmeticWords, cloud: CarryCloud) -> go.Figure:
    points, x, y = probes.principal_plane(cloud.points)
    if words.subtracts:
        names = ["no borrow", "direct borrow", "through equal digits"]
    else:
        passing = "a 9" if words.arithmetic == DECIMAL else f"a sum of {words.arithmetic.passing_sum}"
        names = ["no carry in", "direct carry", f"through {passing}"]
    states = [cloud.travel == 0, cloud.travel == 1, cloud.travel > 1]
    traces = [
        go.Scatter(
            x=figures.rounded(points[chosen, 0]),
            y=figures.rounded(points[chosen, 1]),
            name=name,
            mode="markers",
            marker={"size": 5, "color": colour, "opacity": 0.75},
        )
        for name, chosen, colour in zip(names, states, figures.PALETTE, strict=False)
    ]
    return figures.figure(traces, x, y, height=320)
