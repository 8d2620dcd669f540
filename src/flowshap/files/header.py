"""Finding a table's header below its titles, and the separator that makes it one."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from flowshap.files.names import loosely
from flowshap.types import Name

HEAD_ROWS = 100
"""The header must be among this many rows."""

SEPARATORS = (",", ";", "\t", "|")

Rows = Sequence[Sequence[str]]

_NUMBER = re.compile(r"[+-]?[0-9.,]+")


@dataclass(frozen=True)
class Header:
    reading: str
    """The separator or the sheet under which this is the header."""
    row: int
    """Counted from 0."""
    cells: tuple[str, ...]
    matches: int
    """How many of the wanted names it holds."""


def records(lines: Iterable[str], separator: str) -> Iterable[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def readings_of(text: str) -> dict[str, Rows]:
    """The first rows of a text under each separator."""
    readings: dict[str, Rows] = {}
    for separator in SEPARATORS:
        rows: list[list[str]] = []
        try:
            rows.extend(islice(records(io.StringIO(text, newline=""), separator), HEAD_ROWS))
        except csv.Error:  # under a wrong separator, a whole line can be one overlong cell
            rows = rows or [[]]
        readings[separator] = rows
    return readings


def find_headers(readings: Mapping[str, Rows], names: Collection[Name]) -> list[Header]:
    """Each reading's likeliest header, the best first. That is the first row with the most of
    `names` in it or, where no row has any, the first that labels every column."""
    wanted = {loosely(name) for name in names}
    ranked = []
    for reading, rows in readings.items():
        matches = [len(wanted.intersection(map(loosely, row))) for row in rows] if wanted else []
        row = matches.index(max(matches)) if any(matches) else _first_full_row(rows)
        if row is not None:
            cells = tuple(cell.strip() for cell in rows[row])
            header = Header(reading, row, cells, max(matches, default=0))
            width = _width(cells)
            fits = all(
                _width(below) <= width <= len(below) for below in _filled(rows[row + 1 : -1])
            )
            ranked.append(((header.matches, fits, width > 1, -row, width), header))
    return [header for _, header in sorted(ranked, key=lambda pair: pair[0], reverse=True)]


def _first_full_row(rows: Rows) -> int | None:
    """The first cell may be empty, as above a pandas index. A row of numbers is no header,
    unless it counts the columns."""
    counts = [sum(bool(cell.strip()) for cell in row) for row in rows]
    most = max(counts, default=0)
    for position, (row, count) in enumerate(zip(rows, counts, strict=True)):
        if count and count + (not row[0].strip()) >= most:
            labels = [cell.strip() for cell in row if cell.strip()]
            counting = labels == [str(column) for column in range(count)]
            return position if counting or not all(map(_NUMBER.fullmatch, labels)) else None
    return None


def _width(row: Sequence[str]) -> int:
    return max((position + 1 for position, cell in enumerate(row) if cell.strip()), default=0)


def _filled(rows: Rows) -> Rows:
    return [row for row in rows if _width(row)]
