"""Offline HTML pages. Text goes through Jinja's escaping or the script's textContent, never as markup."""

import json
from collections.abc import Iterable
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup
from plotly.graph_objects import Figure
from plotly.offline import get_plotlyjs

from interp.report.privacy import without_folders
from interp.views.result import Result, shown_tables
from interp.views.tables import plain

_ASSETS = resources.files("interp.report") / "assets"
_SHARED_SCRIPTS = ("elements", "figures")
_REPORT_SCRIPTS = ("address", "answer", "evidence", "model", "diagram", "playground", "terms", "report")
_SCRIPTS = {"result.html": ("result",), "run.html": _REPORT_SCRIPTS, "study.html": _REPORT_SCRIPTS}


def figure_data(figure: Figure) -> dict[str, Any]:
    return json.loads(figure.to_json())


def charts(result: Result, names: Iterable[str]) -> list[dict[str, Any]]:
    """Those of the named figures that the result has."""
    return [
        {"key": name, "caption": result.captions[name], "figures": [figure_data(result.figure(name))]}
        for name in names
        if name in result.captions
    ]


def compact(data: Any) -> str:
    """JSON that cannot close its script element."""
    return json.dumps(without_folders(plain(data)), separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def render(template: str, data: dict[str, Any], **context: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("interp.report", "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=without_folders,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    scripts = [get_plotlyjs(), *(_asset(f"{name}.js") for name in (*_SHARED_SCRIPTS, *_SCRIPTS[template]))]
    trusted = {"css": Markup(_asset("page.css")), "data": Markup(compact(data)), "scripts": map(Markup, scripts)}
    return environment.get_template(template).render(**trusted, **context)


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


def result_page(result: Result) -> str:
    data = {"charts": charts(result, result.captions)}
    return render("result.html", data, title=result.title, summary=result.summary, tables=shown_tables(result))
