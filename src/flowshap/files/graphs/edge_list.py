"""A table with a row per edge, or with each node's tier."""

import csv
import io
import re
from collections.abc import Sequence

from flowshap.errors import FlowshapError, listing
from flowshap.files.graphs.sketch import Sketch, kind_in
from flowshap.files.header import Rows, find_headers, readings_of, records
from flowshap.files.names import loosely

_TITLES = (("cause", "effect"), ("from", "to"), ("source", "target"), ("parent", "child"))
_SPACED = re.compile(r"\s*([^\s,;]+) +([^\s,;]+)(?: +[-+.0-9e]+)?\s*")

EdgeColumns = tuple[str, int, int, int]
"""The separator, the first row of edges, and the columns of causes and of effects."""


def titled_layout(text: str) -> EdgeColumns | None:
    readings = readings_of(text)
    for titles in _TITLES:
        for header in find_headers(readings, titles)[:1]:
            if header.matches == 2:
                above = readings[header.reading][: header.row]
                if titles != _TITLES[0] and _are_pairs(above):  # nodes can have such names
                    raise FlowshapError(
                        f"Row {header.row + 1} of the edge list, {listing(header.cells)}, could be "
                        "its header or an edge. Give the list the header cause,effect."
                    )
                cause, effect = map([loosely(cell) for cell in header.cells].index, titles)
                return header.reading, header.row + 1, cause, effect
    return None


def bare_layout(text: str) -> EdgeColumns | None:
    """Two columns and no header: causes, then effects."""
    for separator, rows in readings_of(text).items():
        if _are_pairs(rows):
            top = next(filter(None, map(_filled, rows)))
            if any(loosely(cell) in titles for cell in top for titles in _TITLES):
                raise FlowshapError(
                    f"The edge list's header is {listing(top)}. Call its columns cause and effect."
                )
            return separator, 0, 0, 1
    return None


def read_edge_list(text: str, layout: EdgeColumns) -> Sketch:
    separator, first, *columns = layout
    try:
        rows = list(records(io.StringIO(text, newline=""), separator))
    except csv.Error as error:
        raise FlowshapError(f"The edge list has a quote that is not closed ({error}).") from error
    sketch = Sketch()
    width = len(rows[first - 1]) if first else 2
    for number, row in enumerate(rows[first:], first + 1):
        if not _filled(row):
            continue
        cause, effect = (row[column].strip() if column < len(row) else "" for column in columns)
        if not cause or not effect or "\n" in cause + effect or _filled(row[width:]):
            raise FlowshapError(
                f"Row {number} of the edge list, {separator.join(row)[:80]!r}, is not one cause "
                "and one effect. Give each edge a row of its own."
            )
        kinds = (kind_in(cell) for column, cell in enumerate(row) if column not in columns)
        sketch.link([cause], next(filter(None, kinds), "->"), [effect])
    return sketch


def read_spaced_edges(text: str) -> Sketch | None:
    """igraph's edge lists and NCOL: a cause, a space, an effect, and maybe a weight."""
    lines = [_SPACED.fullmatch(line) for line in text.split("\n") if line.strip()]
    if not lines or not all(lines) or "#" in text:
        return None
    sketch = Sketch()
    for line in filter(None, lines):
        if (loosely(line[1]), loosely(line[2])) not in _TITLES:
            sketch.link([line[1]], "->", [line[2]])
    return sketch


def read_tier_table(text: str) -> Sketch | None:
    """The columns `node` and `tier`."""
    for header in find_headers(readings_of(text), ("node", "tier"))[:1]:
        if header.matches == 2:
            sketch, titles = Sketch(), [loosely(cell) for cell in header.cells]
            rows = list(records(io.StringIO(text, newline=""), header.reading))[header.row + 1 :]
            for row in filter(_filled, rows):
                cells = dict(zip(titles, map(str.strip, row), strict=False))
                if not cells.get("node") or _filled(row[len(titles) :]):
                    raise FlowshapError(
                        f"The row {header.reading.join(row)[:80]!r} is not one node and its tier."
                    )
                sketch.add_nodes([cells["node"]])
                sketch.place([cells["node"]], cells.get("tier"))
            return sketch
    return None


def _are_pairs(rows: Rows) -> bool:
    return {len(_filled(row)) for row in rows} - {0} == {2}


def _filled(row: Sequence[str]) -> list[str]:
    return [cell for cell in row if cell.strip()]
