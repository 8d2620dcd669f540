"""Adverse reasons, matched to the rows that the report holds."""

from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from flowshap.errors import FlowshapError
from flowshap.plots import words
from flowshap.reporting.packing import Json
from flowshap.results.base import Result
from flowshap.results.explanation import Explanation
from flowshap.results.reasons import reasons_table
from flowshap.types import Frame

_COLUMNS = {"row", "rank", "reason", "feature", "value", "points", "high", "tied"}
_UNITS = {
    "probability": "probability",
    "raw": "the model's raw output",
    "prediction": "the model's prediction",
}


@dataclass(frozen=True, eq=False)
class ListedReasons:
    lines: Frame
    """A table of reasons, whose `row` is a position in the result."""
    note: str

    @classmethod
    def of(cls, result: Result, asked: Any) -> Self:
        if result.coverage.people or result.scale == "loss":
            raise FlowshapError("Reasons are about one row's prediction. Leave `reasons` out.")
        if isinstance(asked, str):
            if not isinstance(result, Explanation):
                raise FlowshapError(
                    "A flow gives no reasons by itself. Pass the table from fs.reasons(...)."
                )
            by_position = replace(result, index=pd.RangeIndex(result.n_rows).to_numpy())
            table = reasons_table(by_position, asked)  # type: ignore[arg-type]
            return cls(table, _note(table.attrs))
        if not isinstance(asked, pd.DataFrame) or not set(asked.columns) >= _COLUMNS:
            raise FlowshapError(
                '`reasons` takes "higher" or "lower", for the outputs that are adverse, or the '
                "whole table that fs.reasons returns."
            )
        apart = " They were computed apart from the credit below, and may have another base."
        return cls(_matched(result, asked), _note(asked.attrs) + apart)

    def payload(self, n_rows: int) -> Json:
        kept = self.lines[self.lines["row"] < n_rows].sort_values(["row", "rank"])
        rows: dict[int, list[Any]] = {}
        for line in kept.to_dict("records"):
            amounts = [float(f"{x:.7g}") for x in (line["points"], line["high"] - line["points"])]
            names = [words.plain(line[key]) for key in ("reason", "feature")]
            rows.setdefault(line["row"], []).append(
                [int(line["rank"]), *names, *amounts, bool(line["tied"])]
            )
        return {"note": self.note, "rows": rows}


def _note(attrs: Any) -> str:
    worse = f" A {attrs['adverse']} output is worse." if "adverse" in attrs else ""
    unit = f", in units of {_UNITS[attrs['scale']]}" if attrs.get("scale") in _UNITS else ""
    return f"Points say how much a feature counts against the row{unit}.{worse}"


def _matched(result: Result, table: Frame) -> Frame:
    """Ids alone could pair strangers, as after `reset_index`, so the values must agree too."""
    index = pd.Index(result.index)
    if not index.is_unique:
        raise FlowshapError(
            "Reasons are matched to rows by id, and this result's ids repeat. Give the rows a "
            "unique index, and compute both again."
        )
    positions = index.get_indexer(pd.Index(table["row"]))
    lines = table.assign(row=positions)[positions >= 0]
    if len(table) and not len(lines):
        raise FlowshapError(
            "None of the rows in `reasons` is in this result. Compute both from rows with the "
            "same index."
        )
    cells, values = result.cells, result.cells.decoded()
    columns = {name: place for place, name in enumerate(cells.names) if name not in cells.valueless}
    for row, feature, value in zip(lines["row"], lines["feature"], lines["value"], strict=True):
        if feature in columns and not pd.isna(value) and values[row, columns[feature]] != value:
            raise FlowshapError(
                f"Row {index[row]} has another {feature!r} in `reasons` than in this result, so "
                "they are not the same rows. Compute both from rows with the same index."
            )
    return lines
