"""The data that the page's script reads."""

from typing import Any

import numpy as np

from flowshap.plots import words
from flowshap.plots.amounts import adds_up, one_class
from flowshap.reporting.flow_payload import flow_bytes_per_row, flow_payload
from flowshap.reporting.packing import Json, column_of, packed
from flowshap.results.base import Result
from flowshap.results.cells import Cells
from flowshap.results.flow import FlowExplanation
from flowshap.results.intervals import half_width

FEWEST_SUMMARISED = 5
"""Fewer rows than this could be worked out from the summary and the rows that are shown."""

_MOST_ROWS = 5_000
_MOST_BYTES = 7_500_000
"""For the rows. The rest of 10 MB is left for the summary and its pictures."""

_PATHS_PER_ROW = 10
_BYTES_PER_PATH = 40


def views_of(result: Result) -> dict[str, Result]:
    if not isinstance(result, FlowExplanation):
        return {"features": result}
    return {
        "direct": result.direct(),
        "total": result.total(),
        "sources": result.sources(),
    }


def rows_to_embed(result: Result, max_rows: int | None) -> int:
    if max_rows is not None:
        return min(result.n_rows, max_rows)
    fitting = _rows_that_fit(result, views_of(result))
    if result.n_rows <= fitting:
        return result.n_rows
    return max(1, min(fitting, result.n_rows - FEWEST_SUMMARISED))


def payload(result: Result, n_rows: int) -> Json:
    """The first `n_rows` rows, and means and standard deviations over all."""
    views = views_of(result)
    cells = _times_as_text(result.cells.take(slice(n_rows)))
    return {
        "noInterval": _no_interval(result),
        "nRows": result.n_rows,
        "isGap": bool(result.compared),
        "rows": [words.plain(label) for label in result.index[:n_rows]],
        "unconverged": np.flatnonzero(~result.row_converged[:n_rows]).tolist(),
        "codes": packed(cells.codes[:n_rows], "<f8"),
        "labels": [_labels_in_use(cells, column, n_rows) for column in range(len(cells.names))],
        "views": {key: _terms(view, cells) for key, view in views.items()},
        "outputs": [_output(result, views, label, n_rows) for label in result.output_labels],
        "flow": flow_payload(result, n_rows) if isinstance(result, FlowExplanation) else None,
    }


def _no_interval(result: Result) -> str | None:
    """What stands in a table for each interval of a result that has none."""
    coverage = result.coverage
    return None if coverage.has_intervals else "exact" if coverage.exact else "not measured"


def _rows_that_fit(result: Result, views: dict[str, Result]) -> int:
    singles = sum(view.credit[0].size * (1 + view.half_width.any()) for view in views.values())
    doubles = len(result.cells.names) + len(result.base) * (1 + (result.row_base is not None))
    per_row = (4 * singles + 8 * doubles) * 4 / 3
    per_row += 4 + max(len(ascii(str(label))) for label in result.index[:_MOST_ROWS])
    if isinstance(result, FlowExplanation):
        per_row += flow_bytes_per_row(result)
        per_row += _BYTES_PER_PATH * result.path_numbers[0, :_PATHS_PER_ROW].size
    return int(np.clip(_MOST_BYTES // per_row, 1, _MOST_ROWS))


def _times_as_text(cells: Cells) -> Cells:
    """The script knows numbers and labels."""
    codes, labels = cells.codes.copy(), list(cells.labels)
    for column, name in enumerate(cells.names):
        if name in cells.quantities:
            labels[column] = tuple(words.cell(cells, name, row) for row in range(len(codes)))
            codes[:, column] = np.where(np.isnan(codes[:, column]), np.nan, range(len(codes)))
    return Cells(cells.names, codes, tuple(labels), cells.valueless)


def _labels_in_use(cells: Cells, column: int, n_rows: int) -> dict[int, str] | None:
    """By code. Labels that only other rows hold stay out of the file."""
    labels = cells.labels[column]
    if labels is None:
        return None
    codes = np.unique(cells.codes[:n_rows, column])
    return {int(code): words.plain(labels[int(code)]) for code in codes[~np.isnan(codes)]}


def _terms(view: Result, cells: Cells) -> list[Json]:
    return [
        {"name": words.plain(name), "column": column_of(cells, name)} for name in view.cells.names
    ]


def _output(result: Result, views: dict[str, Result], label: Any, n_rows: int) -> Json:
    one = one_class(result, label)
    output = {
        "scale": words.scale_name(one),
        "base": float(one.base[0]),
        "bases": None if one.row_base is None else packed(one.row_base[:n_rows], "<f8"),
        "outcome": one.outcome,
        "ends": [words.plain(name) for name in one.ends],
        "raising": words.raising(one),
        "wholeHalfWidth": float(min(one.whole_half_width[0], np.finfo(float).max)),
        "meanPrediction": float(one.output.mean()),
        "predictions": packed(one.output[:n_rows], "<f8"),
        "views": {key: _credit(one_class(view, label), n_rows) for key, view in views.items()},
    }
    if isinstance(one, FlowExplanation):
        output["paths"] = _paths(one, n_rows)
    return output


def _credit(view: Result, n_rows: int) -> Json:
    """The first rows' credit, and a summary of all rows."""
    credit, half = view.credit[..., 0], view.half_width[..., 0]
    summary = [np.abs(credit).mean(0), half.mean(0), credit.mean(0), credit.std(0)]
    return {
        "credit": packed(credit[:n_rows], "<f4"),
        "halfWidth": packed(half[:n_rows], "<f4") if half.any() else None,
        "addsUp": adds_up(view),
        "summary": packed(np.array(summary), "<f4"),
    }


def _paths(flow: FlowExplanation, n_rows: int) -> Json:
    """Each row's strongest paths. `which` points into `routes`, which are lists of nodes."""
    kept = np.s_[:n_rows, :_PATHS_PER_ROW, 0]
    if flow.diagram.n_graphs > 1:
        return {"perRow": 0}
    numbers, which = np.unique(flow.path_numbers[kept], return_inverse=True)
    place = {name: position for position, name in enumerate(flow.diagram.nodes)}
    return {
        "perRow": flow.path_numbers[kept].shape[1],
        "routes": [[place[name] for name in flow.diagram.path(int(n))] for n in numbers],
        "which": packed(which, "<f4"),
        "credit": packed(flow.path_credit[kept], "<f4"),
        "halfWidth": packed(half_width(flow.path_error[kept], flow.path_fit_error[kept]), "<f4"),
    }
