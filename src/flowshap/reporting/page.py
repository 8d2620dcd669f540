"""Fills the page's template."""

import base64
import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from flowshap.errors import FlowshapError
from flowshap.graph.check import GraphCheck
from flowshap.plots import words
from flowshap.plots.amounts import likeliest_class, require_count, require_result
from flowshap.plots.arrays import plot_over_input
from flowshap.reporting.findings import Findings
from flowshap.reporting.outputs import names_of_outputs, output_kind
from flowshap.reporting.payload import FEWEST_SUMMARISED, fitting_payload, payload
from flowshap.reporting.reasons import ListedReasons
from flowshap.reporting.statement import glossary, interval_note, record, statement
from flowshap.reporting.templates import assets, filled
from flowshap.results.base import Result
from flowshap.results.explanation import Explanation
from flowshap.results.flow import FlowExplanation

_SHARED_SCRIPTS = ("words.js", "elements.js", "scene.js")
_FLOW_SCRIPTS = ("routes.js", "layout.js", "flow.js")
_PAGE_SCRIPTS = (
    *("address.js", "credit.js", "tables.js", "dots.js"),
    *("overview.js", "rows.js", "feature.js", "arrows.js", "page.js"),
)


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
    asked_reasons: Any,
    output_names: Sequence[str] | None,
) -> str:
    if max_rows == 0 and asked_reasons is not None:
        raise FlowshapError("Reasons belong to single rows, which max_rows=0 leaves out. Drop one.")
    names = names_of_outputs(result, output_names)
    reasons = None if asked_reasons is None else ListedReasons.of(result, asked_reasons)
    data = None if max_rows is not None else fitting_payload(result, names, reasons)
    n_embedded = len(data["rows"]) if data else min(result.n_rows, max_rows or 0)
    n_withheld = result.n_rows - n_embedded
    n_dropped = n_withheld if n_withheld < FEWEST_SUMMARISED else 0
    if n_dropped:
        result = result.rows(slice(n_embedded))
    if n_dropped or not data:
        data = payload(result, n_embedded, names, reasons)

    findings = Findings(result, check)
    notes = {"glossary": glossary(result), "intervalNote": interval_note(result)}
    is_flow = isinstance(result, FlowExplanation)
    return filled(
        "page.html",
        title=title or ("Shapley Flow report" if is_flow else "Shapley value report"),
        result=result,
        data=data | notes | {"cautions": findings.cautions()},
        kind=output_kind(result),
        n_dropped=n_dropped,
        overlay=_overlay(likeliest_class(result)) if n_embedded else None,
        findings=findings,
        verdicts=findings.verdicts(),
        check=check,
        statement=statement(result, names),
        record=record(result),
        scores=sorted(result.info.get("approach_scores", {}).items(), key=lambda item: item[1]),
        style=assets("page.css", "flow.css"),
        shared_script=assets(*_SHARED_SCRIPTS, *_FLOW_SCRIPTS),
        page_script=assets(*_PAGE_SCRIPTS),
    )


def _overlay(result: Explanation | FlowExplanation) -> dict[str, str] | None:
    """The first row's credit over its image or sequence, as SVG in base64."""
    if isinstance(result, FlowExplanation) or not (plot := plot_over_input(result)):
        return None
    with TemporaryDirectory() as folder:
        plot(result.rows(0), path := Path(folder) / "picture.svg")
        picture = base64.b64encode(path.read_bytes()).decode("ascii")
    return {"picture": picture, "scale": words.scale_name(result)}
