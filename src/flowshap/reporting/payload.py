"""The data that the page's script reads."""

import json
from collections.abc import Sequence
from datetime import datetime

import numpy as np
import pandas as pd

from flowshap.plots import words
from flowshap.plots.amounts import adds_up, one_class
from flowshap.reporting.flow_payload import flow_payload
from flowshap.reporting.outputs import (
    SINGLE_PRECISION,
    distinct,
    key_figures,
    names_of_outputs,
    predicted_classes,
    scale_phrase,
)
from flowshap.reporting.packing import Json, packed
from flowshap.reporting.reasons import ListedReasons
from flowshap.reporting.views import groups_of, paths_payload, routes_payload, views_payload
from flowshap.results.base import Result
from flowshap.results.cells import Cells
from flowshap.results.flow import FlowExplanation

FEWEST_SUMMARISED = 5
"""Fewer rows than this could be worked out from the summary and the rows that are shown."""

_MOST_ROWS, _TRIAL_ROWS = 5_000, 100
_MOST_BYTES = 9_200_000
"""The rest of 10 MB is left for the page itself."""


def fitting_payload(result: Result, names: Sequence[str], reasons: ListedReasons | None) -> Json:
    """With as many rows as fit. The first few tell how many those are, unless later ones have
    longer labels."""
    n_rows = min(result.n_rows, _TRIAL_ROWS)
    data = payload(result.rows(slice(n_rows)), n_rows, names, reasons)
    most = min(result.n_rows, _MOST_ROWS)
    while True:
        fitting = max(1, min(most, n_rows * _MOST_BYTES // _size(data)))
        if fitting < result.n_rows:
            fitting = max(1, min(fitting, result.n_rows - FEWEST_SUMMARISED))
        if fitting == n_rows and data["nRows"] == result.n_rows:
            return data
        n_rows = most = fitting
        data = payload(result, n_rows, names, reasons)


def _size(data: Json) -> int:
    """In the page, where each of these characters takes an escape of six."""
    text = json.dumps(data)
    return len(text) + 5 * sum(map(text.count, "<>&'"))


def payload(
    result: Result,
    n_rows: int,
    names: Sequence[str] | None = None,
    reasons: ListedReasons | None = None,
) -> Json:
    """The first `n_rows` rows, and means and standard deviations over all."""
    names = names or names_of_outputs(result, None)
    return {
        "nRows": result.n_rows,
        "isGap": bool(result.compared),
        "noun": "gap" if result.coverage.people else "row",
        "rows": distinct(map(_id, result.index[:n_rows])),
        "unconverged": np.flatnonzero(~result.row_converged[:n_rows]).tolist(),
        "predicted": predicted_classes(result, names, n_rows),
        **_cells(result.cells.take(slice(n_rows))),
        "groups": groups_of(result),
        "views": views_payload(result, n_rows),
        "firstOutput": int(result.output.mean(axis=0).argmax()),
        "outputs": [_output(result, place, name, n_rows) for place, name in enumerate(names)],
        "reasons": reasons and reasons.payload(n_rows),
        "routes": routes_payload(result) if isinstance(result, FlowExplanation) else None,
        "flow": flow_payload(result, n_rows) if isinstance(result, FlowExplanation) else None,
    }


def _id(label: object) -> str:
    if isinstance(label, np.datetime64 | datetime):
        return words.time(pd.Timestamp(label))
    return words.plain(label)


def _cells(cells: Cells) -> Json:
    """The script knows numbers and labels. A time is a label that has a place on an axis."""
    codes = cells.codes.copy()
    labels, places = list[dict[int, str] | None](), {}
    for column, (name, own) in enumerate(zip(cells.names, cells.labels, strict=True)):
        present = np.flatnonzero(~np.isnan(codes[:, column]))
        if name in cells.quantities:
            found, first, inverse = np.unique(codes[present, column], True, True)
            labels.append(dict(enumerate(words.cell(cells, name, row) for row in present[first])))
            codes[present, column], places[column] = inverse, found.tolist()
        elif own is None:
            labels.append(None)
        else:
            used = np.unique(codes[present, column]).astype(int).tolist()
            labels.append({code: words.plain(own[code]) for code in used})
    return {"codes": packed(codes, "<f8"), "labels": labels, "places": places}


def _output(result: Result, place: int, name: str, n_rows: int) -> Json:
    one = one_class(result, result.output_labels[place])
    output = {
        "name": name,
        "scale": scale_phrase(result, place, name),
        "figures": key_figures(one, n_rows == result.n_rows),
        "base": float(one.base[0]),
        "bases": None if one.row_base is None else packed(one.row_base[:n_rows], "<f8"),
        "atBase": _rows_at_base(one.rows(slice(n_rows))),
        "outcome": one.outcome,
        "ends": [words.plain(name) for name in one.ends],
        "raising": words.raising(one),
        "wholeHalfWidth": float(min(one.whole_half_width[0], np.finfo(float).max)),
        "meanPrediction": float(one.output.mean()),
        "predictions": packed(one.output[:n_rows], "<f8"),
    }
    if isinstance(result, FlowExplanation):
        output["paths"] = paths_payload(result, n_rows, place)
    return output


def _rows_at_base(one: Result) -> list[int]:
    """Those that differ from the base only by the model's rounding, as the background's does."""
    view = one.direct() if isinstance(one, FlowExplanation) else one
    gap, credit = (view.output - view.bases)[:, 0], view.credit[..., 0]
    tiny = (gap != 0) & (np.abs(gap) <= SINGLE_PRECISION * np.abs(view.output[:, 0]))
    unexplained = np.abs(gap - credit.sum(axis=1)) > np.abs(gap) / 2
    return np.flatnonzero(tiny & unexplained & (adds_up(view) | ~credit.any(axis=1))).tolist()
