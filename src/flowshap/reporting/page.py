"""Fills the page's template."""

import base64
import os
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from flowshap import plots
from flowshap.errors import FlowshapError
from flowshap.graph.check import GraphCheck
from flowshap.plots import look, words
from flowshap.plots.amounts import likeliest_class, require_count, require_result
from flowshap.plots.arrays import plot_over_input
from flowshap.reporting.payload import FEWEST_SUMMARISED, payload, rows_to_embed
from flowshap.reporting.statement import (
    VIEW_NOTES,
    about_a_gap,
    interval_notes,
    settings,
    statement,
)
from flowshap.results.base import Result
from flowshap.results.explanation import Explanation
from flowshap.results.flow import FlowExplanation
from flowshap.types import Frame

_SCRIPTS = (
    "words.js",
    "elements.js",
    "scene.js",
    "routes.js",
    "layout.js",
    "flow.js",
    "tables.js",
    "page.js",
)
_COLORS = ("POSITIVE", "NEGATIVE", "NEUTRAL", "INK", "MUTED", "RULE", "GRID", "PANEL", "PAPER")


def require_page(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise FlowshapError(f"A report is an HTML file, so end {os.fspath(path)!r} in .html.")


def require_inputs(result: Result, check: object, max_rows: int | None) -> None:
    require_result(result, "report")
    require_count(max_rows, "max_rows", least=0)
    if max_rows == 0 and result.coverage.people:
        raise FlowshapError("A gap's report holds no one's data as it is. Leave `max_rows` out.")
    if max_rows == 0 and result.n_rows < FEWEST_SUMMARISED:
        raise FlowshapError(
            "max_rows=0 keeps single rows out of the report, but the summary of one row is that "
            f"row, and that of a few gives them away. Explain at least {FEWEST_SUMMARISED} rows, "
            "or leave `max_rows` out."
        )
    if check is not None and not hasattr(check, "missing_edges"):
        raise FlowshapError(
            f"`check` takes what graph.check(data) returns; got a {type(check).__name__}."
        )


def render(
    result: Explanation | FlowExplanation,
    check: GraphCheck | None,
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
    n_embedded = rows_to_embed(result, max_rows)
    n_withheld = result.n_rows - n_embedded
    n_dropped = n_withheld if n_withheld < FEWEST_SUMMARISED else 0
    if n_dropped:
        result = result.rows(slice(n_embedded))
    data = payload(result, n_embedded)
    leading = likeliest_class(result)
    is_flow = isinstance(result, FlowExplanation)
    scores = result.info.get("approach_scores", {})
    notes = {
        key: VIEW_NOTES[result.info.get("view", key)]
        for key in [*data["views"], *["edges"] * is_flow]
    }
    notes = {key: note.replace("prediction", result.outcome) for key, note in notes.items()}
    if result.coverage.people:
        notes = {key: about_a_gap(note) for key, note in notes.items()}
    return environment.from_string(asset("page.html")).render(
        title=title or ("Shapley Flow report" if is_flow else "Shapley value report"),
        result=result,
        data=data | {"notes": notes},
        first_output=result.output_labels.index(leading.output_labels[0]),
        scale=words.scale_name(leading),
        figures=_key_figures(leading, n_embedded),
        n_dropped=n_dropped,
        pictures=_pictures(leading, n_embedded),
        interval_notes=interval_notes(result),
        statement=statement(result),
        settings=settings(result),
        scores=pd.DataFrame(scores.items(), columns=["approach", "score"]).sort_values("score"),
        mechanisms=pd.DataFrame(result.info.get("mechanisms", [])),
        check=check,
        colors={name.lower(): getattr(look, name) for name in _COLORS},
        style=asset("page.css") + asset("flow.css"),
        script="\n".join(map(asset, _SCRIPTS)),
    )


def _key_figures(result: Explanation | FlowExplanation, n_embedded: int) -> dict[str, str]:
    base, mean = words.levels(result.base[0], float(result.output.mean()))
    if result.compared:
        first, second = (f"Mean of {words.plain(name)}" for name in result.compared)
        return {first: mean, second: base, "Gap": words.gap(result)}
    if result.n_rows == 1:
        return {"Rows explained": "1", "Base": base, result.outcome.capitalize(): mean}
    figures = {
        "Rows explained": f"{result.n_rows:,}",
        "Base" if result.row_base is None else "Mean base": base,
        f"Mean {result.outcome}": mean,
    }
    if n_embedded < result.n_rows:  # the least and the greatest are single rows' own
        return figures | {"Standard deviation": words.number(float(result.output.std()))}
    low, high = float(result.output.min()), float(result.output.max())
    plural = "losses" if result.scale == "loss" else "predictions"
    return figures | {f"Range of {plural}": " to ".join(words.levels(low, high))}


def _pictures(result: Explanation | FlowExplanation, n_embedded: int) -> dict[str, str]:
    """SVG pictures in base64, by caption. A dot is a row's data, so only embedded rows get one."""
    if isinstance(result, FlowExplanation):
        drawings: dict[str, Any] = {
            "What the model reads: direct credit": (plots.bar, result.direct()),
            "Where that comes from: source credit": (plots.bar, result.sources()),
        }
    else:
        drawings = {"Which features matter most": (plots.bar, result)}
        if n_embedded > 1:
            rows = "row" if n_embedded == result.n_rows else f"of the first {n_embedded:,} rows"
            dots = (plots.beeswarm, result.rows(slice(n_embedded)))
            drawings[f"In which direction: a dot for each {rows}"] = dots
        if n_embedded and (overlay := plot_over_input(result)):
            first = (lambda shown, path, **_: overlay(shown, path), result.rows(0))
            drawings["Where the credit lies in the first row"] = first
    pictures = {}
    with TemporaryDirectory() as folder:
        path = Path(folder) / "picture.svg"
        for caption, (plot, shown) in drawings.items():
            plot(shown, path, max_display=10)
            pictures[caption] = base64.b64encode(path.read_bytes()).decode("ascii")
    return pictures


def _table(frame: Frame) -> dict[str, list[Any]]:
    return {
        "headings": [str(name).replace("_", " ") for name in frame.columns],
        "numeric": [dtype.kind in "fiu" for dtype in frame.dtypes],
        "lines": [[_text(value) for value in line] for line in frame.itertuples(index=False)],
    }


def _text(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if pd.isna(value):
        return ""
    return (
        words.number(float(value)) if isinstance(value, float | np.floating) else words.plain(value)
    )
