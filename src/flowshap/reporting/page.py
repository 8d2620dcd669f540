"""Fills the page's template."""

import base64
import os
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
import pandas as pd

from flowshap import plots
from flowshap.errors import FlowshapError
from flowshap.plots import look, words
from flowshap.plots.amounts import likeliest_class, require_count, require_result
from flowshap.reporting.payload import payload
from flowshap.reporting.statement import VIEW_NOTES, interval_notes, settings, statement
from flowshap.results.base import Result
from flowshap.results.explanation import Explanation
from flowshap.results.flow import FlowExplanation
from flowshap.types import Frame

if TYPE_CHECKING:
    from flowshap.graph.check import GraphCheck

_SCRIPTS = ("words.js", "elements.js", "layout.js", "flow.js", "tables.js", "page.js")
_COLORS = ("POSITIVE", "NEGATIVE", "NEUTRAL", "INK", "MUTED", "RULE", "GRID", "PANEL", "PAPER")


@dataclass(frozen=True)
class _PageTable:
    headings: list[str]
    numeric: list[bool]
    lines: list[list[str]]


def require_inputs(
    result: Result, path: str | os.PathLike[str], check: object, max_rows: int | None
) -> None:
    require_result(result, "report")
    require_count(max_rows, "max_rows", least=0)
    if max_rows == 0 and result.n_rows == 1:
        raise FlowshapError(
            "max_rows=0 keeps single rows out of the report, but the summary of one row is that "
            "row. Explain more rows, or leave `max_rows` out."
        )
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise FlowshapError(f"A report is an HTML file, so end {os.fspath(path)!r} in .html.")
    if check is not None and not hasattr(check, "missing_edges"):
        raise FlowshapError(
            f"`check` takes what graph.check(data) returns; got a {type(check).__name__}."
        )


def render(
    result: Explanation | FlowExplanation,
    check: "GraphCheck | None",
    title: str | None,
    max_rows: int | None,
) -> str:
    assets = files("flowshap.reporting") / "assets"

    def asset(name: str) -> str:
        return (assets / name).read_text(encoding="utf-8")

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"table": _table, "count": words.count, "plain": words.plain}
    data = payload(result, max_rows)
    leading = likeliest_class(result)
    is_flow = isinstance(result, FlowExplanation)
    scores = result.info.get("approach_scores", {})
    notes = {key: VIEW_NOTES[result.info.get("view", key)] for key in data["views"]}
    return environment.from_string(asset("page.html")).render(
        title=title or ("Shapley Flow report" if is_flow else "Shapley value report"),
        result=result,
        data=data | {"notes": notes},
        first_output=result.output_labels.index(leading.output_labels[0]),
        scale=words.scale_name(leading),
        figures=_key_figures(leading),
        pictures=_pictures(leading, shows_rows=len(data["rows"]) > 0),
        interval_notes=interval_notes(result),
        statement=statement(result),
        settings=settings(result),
        scores=pd.DataFrame(scores.items(), columns=["approach", "MSEv"]).sort_values("MSEv"),
        mechanisms=pd.DataFrame(result.info.get("mechanisms", [])),
        check=check,
        colors={name.lower(): getattr(look, name) for name in _COLORS},
        style=asset("page.css"),
        script="\n".join(map(asset, _SCRIPTS)),
    )


def _key_figures(result: Explanation | FlowExplanation) -> dict[str, str]:
    base, mean = words.levels(result.base[0], float(result.output.mean()))
    if result.n_rows == 1:
        return {"Rows explained": "1", "Base": base, "Prediction": mean}
    low, high = float(result.output.min()), float(result.output.max())
    return {
        "Rows explained": f"{result.n_rows:,}",
        "Base": base,
        "Mean prediction": mean,
        "Range of predictions": " to ".join(words.levels(low, high)),
    }


def _pictures(result: Explanation | FlowExplanation, shows_rows: bool) -> dict[str, str]:
    """SVG pictures of all rows, in base64, by caption."""
    if isinstance(result, FlowExplanation):
        drawings: dict[str, Any] = {
            "What the model reads: direct credit": (plots.bar, result.direct()),
            "Where that comes from: source credit": (plots.bar, result.sources()),
        }
    else:
        drawings = {"Which features matter most": (plots.bar, result)}
        if shows_rows and result.n_rows > 1:
            drawings["In which direction: a dot for each row"] = (plots.beeswarm, result)
    pictures = {}
    with TemporaryDirectory() as folder:
        path = Path(folder) / "picture.svg"
        for caption, (plot, shown) in drawings.items():
            plot(shown, path, max_display=10)
            pictures[caption] = base64.b64encode(path.read_bytes()).decode("ascii")
    return pictures


def _table(frame: Frame) -> _PageTable:
    return _PageTable(
        [str(name).replace("_", " ") for name in frame.columns],
        [dtype.kind in "fiu" for dtype in frame.dtypes],
        [[_text(value) for value in line] for line in frame.itertuples(index=False)],
    )


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if pd.isna(value):
        return ""
    return (
        words.number(float(value)) if isinstance(value, float | np.floating) else words.plain(value)
    )
