"""Offline HTML pages. Text goes through Jinja's escaping or the script's textContent, never as markup."""

import json
from collections.abc import Iterable, Mapping
from functools import partial
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup
from plotly.graph_objects import Figure
from plotly.offline import get_plotlyjs

from interp.local import Local
from interp.results.glossary import meanings, terms_of
from interp.results.result import Result, for_reading, further_details, shown_charts
from interp.results.section import Chart, SetOut
from interp.results.tables import plain
from interp.task.terms import Term
from interp.task.words import Words

_ASSETS = resources.files("interp.report") / "assets"
_SHARED_SCRIPTS = ("elements", "figures", "terms")
_REPORT_SCRIPTS = ("model", "address", "place", "evidence", "diagram", "playground", "report")


def sentences(texts: Iterable[str], words: Words) -> list[dict[str, Any]]:
    """Each with the HTML element that is to hold it, and the meanings of its terms."""
    return [
        {"text": text, "tag": "pre" if isinstance(text, SetOut) else "p", "terms": meanings(terms_of(text), words)}
        for text in texts
    ]


def captioned(key: str, heading: str, caption: str, figures: Iterable[Figure], words: Words) -> dict[str, Any]:
    drawn = [json.loads(figure.to_json()) for figure in figures]
    terms = meanings(terms_of(caption), words)
    return {"key": key, "heading": heading, "caption": caption, "terms": terms, "figures": drawn}


def charts(among: Mapping[str, Chart], names: Iterable[str], words: Words) -> list[dict[str, Any]]:
    """Those of the named figures that there are."""
    return [
        captioned(name, chart.heading, chart.caption, [chart.draw()], words)
        for name in names
        if (chart := among.get(name))
    ]


def compact(data: Any) -> str:
    """JSON that cannot close its script element."""
    return json.dumps(plain(data), separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _without_repeats(data: dict[str, Any]) -> dict[str, Any]:
    """Runs share their terms, most layouts and many traces. So each of those becomes its number in one list."""
    parts: dict[str, int] = {}

    def numbers(shared: Iterable[object]) -> list[int]:
        return [parts.setdefault(json.dumps(part), len(parts)) for part in shared]

    def numbered(value: dict[str, Any]) -> object:
        if value.keys() == {"data", "layout"}:
            return numbers([value["layout"], *value["data"]])
        return value | {"terms": numbers(value["terms"])} if "terms" in value else value

    return json.loads(compact(data), object_hook=numbered) | {"parts": list(map(json.loads, parts))}


def render(template: str, data: dict[str, Any], words: Words, **context: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("interp.report", "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"Term": Term, "terms_of": terms_of, "meanings": partial(meanings, words=words)}
    environment.filters["as_blocks"] = partial(sentences, words=words)
    names = (*_SHARED_SCRIPTS, *(["result"] if template == "result.html" else _REPORT_SCRIPTS))
    scripts = [get_plotlyjs(), *((_ASSETS / f"{name}.js").read_text("utf-8") for name in names)]
    trusted = {
        "css": Markup((_ASSETS / "page.css").read_text("utf-8")),
        "data": Markup(compact(_without_repeats(data))),
        "scripts": map(Markup, scripts),
    }
    return environment.get_template(template).render(**trusted, **context, words=words)


def result_page(result: Result) -> str:
    """Its main figure follows the first sentence, or the worked sum or program that the first sentences lead up to."""
    summary, details = (
        [text for text in texts if not isinstance(text, Local)] for texts in (result.summary, further_details(result))
    )
    set_out = [place for place, text in enumerate(summary[:3]) if isinstance(text, SetOut)]
    return render(
        "result.html",
        {"charts": charts(result.charts, shown_charts(result), result.words)},
        result.words,
        title=result.title,
        about=result.about,
        summary=summary,
        lead_length=1 + max(set_out, default=0),
        leading=for_reading(result, "answer"),
        details=details,
        tables=for_reading(result, "evidence"),
    )
