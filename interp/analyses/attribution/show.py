"""The logit lens, and direct logit attribution."""

from functools import partial

import pandas as pd

from interp.analyses.attribution.measure import Attribution
from interp.results import basis, figures
from interp.results.glossary import with_terms
from interp.results.phrases import by_token, percent
from interp.results.result import Result
from interp.results.section import Chart, Section, Table
from interp.results.tables import with_labels
from interp.subjects.networks.network import Network
from interp.task.terms import Term

_MOSTLY, _A_REAL_RISE = 0.5, 0.2  # of all that the lens's accuracy rises, and the least rise that is worth a sentence
_MORE_THAN_ROUNDING = 0.01  # in logits
_CANNOT_BE_SPLIT = (
    "This model's logits cannot be split among its parts: it normalises what each part writes (post-norm), "
    "soft-caps its logits, keeps positions out of the stream, was changed by an ablation's code, or is no "
    "HookedTransformer. Use patching instead."
)


def show_lens(network: Network, lens: pd.DataFrame) -> Result:
    words, table = network.words, with_labels(lens)
    grid = figures.with_place_names(table.pivot_table("accuracy", "site", words.place_key, sort=False), words)
    means = grid.mean(axis=1)
    gains = means.diff().dropna()
    unit = "answer" if network.places == 1 else words.symbol if network.layout.has_digit_tokens else "token"
    finding = f"Read straight off its last layer, {percent(means.iloc[-1])} of the {unit}s are right."
    if len(gains) and gains.max() > _MOSTLY * max(gains.clip(lower=0).sum(), _A_REAL_RISE):
        site = gains.idxmax()
        finding = with_terms(
            f"The answer takes shape mostly at {site}. If the model stopped there, {percent(means[site])} of its "
            f"{unit}s would be right, and if it stopped one step earlier, {percent(means[site] - gains[site])}.",
            Term.STREAM_NAMES,
        )
    how = basis.forced(words, table["problems"].iloc[0])
    reading = f"How often each {unit} would be right if the model stopped at this point."
    caption = with_terms(reading, how, Term.STREAM_NAMES, Term.LOGIT)
    chart = Chart("The logit lens", caption, partial(figures.heatmap, grid, words.place, None, shares=True))
    tables = {"lens": Table("Logit lens", table)}
    section = Section("lens", "The logit lens", [finding, *by_token(network)], tables=tables, charts={"lens": chart})
    return Result(f"Logit lens of {network.name}", [section], {"lens": table}, words)


def show_attribution(network: Network, attribution: Attribution) -> Result:
    words, table, error = network.words, attribution.table, attribution.largest_error
    heading, summary, details, charts = "Direct logit attribution", [_CANNOT_BE_SPLIT], [], {}
    if error is not None:
        grid = figures.with_place_names(table.pivot_table("logit", "component", words.place_key, sort=False), words)
        means, limit = grid.mean(axis=1), max(float(grid.abs().max(axis=None)), 1e-6)
        largest = (
            f"{means.idxmax()} adds most to the right {words.symbol}'s logit, its score for coming next. It gives "
            f"{means.max():.2f} of a total lead of {means.sum():.2f} over the average {words.symbol}."
        )
        sites = network.anatomy.components
        summary = [with_terms(largest, *(site for site in sites if site.label == means.idxmax()))]
        if error > _MORE_THAN_ROUNDING:
            summary.append(
                "The parts miss the logits by more than rounding, so something else, such as a hook, moves them."
            )
        details = [f"Over {attribution.problems:,} problems, the parts add up to the logits to within {error:.0e}."]
        caption = with_terms(
            f"What each part adds directly to the right {words.symbol}'s logit, relative to the average "
            f"{words.symbol}'s.",
            basis.forced(words, attribution.problems),
            *sites,
        )
        draw = partial(figures.heatmap, grid, words.place, None, (-limit, limit))
        charts["attribution"] = Chart(heading, caption, draw)
    section = Section("attribution", heading, summary, details, {"attribution": Table("Attribution", table)}, charts)
    data = {"problems": attribution.problems, "largest_error": error, "attribution": table}
    return Result(f"{heading} of {network.name}", [section], data, words)
