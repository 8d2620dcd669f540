"""What every kind of data file gives: column names, and blocks of cells as Arrow arrays."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flowshap import limits
from flowshap.errors import FlowshapError, listing, suggestion
from flowshap.files.data.numbers import trim
from flowshap.files.header import HEAD_ROWS, Header, Rows, find_headers
from flowshap.files.names import Spelling
from flowshap.types import IntArray, Name

BLOCK_ROWS = 2_000
"""About how many rows to read at once, at least: each block costs a few calls per column."""

_TOTAL = r"(?i)^((grand|sub) ?)?totals?:?$"
_NUMBER = re.compile(r"[-+]?[\d.,]+$")
_WORD = re.compile(r"[^\W\d_]{2}")


@dataclass(frozen=True, order=True)
class Cell:
    row: int
    text: str


def first_cell(mask: Any, cells: Any, rows: IntArray) -> Cell | None:
    position = pc.index(mask, True).as_py()
    if position < 0:
        return None
    value = cells[position].as_py()
    return Cell(int(rows[position]), "" if value is None else str(value))


@dataclass(frozen=True)
class RawRows:
    columns: list[Any]
    rows: IntArray
    """Each row's number as a spreadsheet shows it, for messages."""


class Source(ABC):
    path: Path
    title: str
    """The file as messages name it."""
    header: tuple[str, ...]
    sheet: str | None = None
    typed = False
    """Whether the file states its columns' types. If not, every cell is text, after `trim`."""
    usual_mark: str | None = "."
    """The decimal mark that such a file has unless its numbers show otherwise."""

    @abstractmethod
    def raw_rows(self, positions: Sequence[int]) -> Iterator[RawRows]: ...

    @property
    def names(self) -> list[str]:
        return [name for name in self.header if name]

    @property
    def column_names(self) -> list[str]:
        """Without those that only number the rows."""
        return self.names

    def first_cells(self, names: Sequence[Name]) -> dict[Name, list[Any]]:
        """The columns' first cells, as they are written."""
        raw = next(self.raw_rows(self.locate(names)), None)
        columns = [column[:BLOCK_ROWS].to_pylist() for column in raw.columns] if raw else []
        return dict(zip(names, columns, strict=False))

    def locate(self, names: Sequence[Name]) -> list[int]:
        limits.FILE_COLUMNS.check(len(self.header), self.title)
        spelling = Spelling(self.header)
        owners: dict[int, Name] = {}
        for name in names:
            found = spelling.positions(name)
            if not found:
                hint = suggestion(name, self.names)
                if not {*map(str, names)} & {*self.names} and any(map(_NUMBER.match, self.names)):
                    hint += (
                        " If those are cells of its first row, add a line of column names above."
                    )
                raise FlowshapError(f"{self.title} has no column {name!r}. {hint}")
            if len(found) > 1:
                raise FlowshapError(
                    f"{self.title} has {name!r} more than once, in columns "
                    f"{listing(position + 1 for position in found)}. Keep one."
                )
            if owners.setdefault(found[0], name) != name:
                raise FlowshapError(
                    f"{self.title} has one column, {self.header[found[0]]!r}, for both "
                    f"{owners[found[0]]!r} and {name!r}. Give each its own."
                )
        return list(owners)


class Grid(Source):
    """A file of untyped cells, with a header somewhere near its top."""

    header_row: int

    @abstractmethod
    def _all_columns(self) -> Iterator[RawRows]:
        """All the header's columns, as text."""

    def raw_rows(self, positions: Sequence[int]) -> Iterator[RawRows]:
        n_totals, last = 0, None
        for raw in self._all_columns():
            columns = [trim(column) for column in raw.columns]
            kept = np.any([pc.binary_length(column).to_numpy() for column in columns], axis=0)
            if raw.rows[0] == self.header_row + 2:  # dashes under the header are a rule, not data
                kept[0] = any(column[0].as_py().strip("-=") for column in columns)
            if kept.any():
                n_totals += pc.match_substring_regex(columns[0], _TOTAL).true_count
                final = np.flatnonzero(kept)[-1]
                last = raw.rows[final], [column[final].as_py() for column in columns]
                chosen = [columns[position] for position in positions]
                yield RawRows([c if kept.all() else c.filter(kept) for c in chosen], raw.rows[kept])
        if last:
            self._refuse_footer(*last, totals_are_levels=n_totals > 1 and 0 in positions)

    def _headers(self, readings: Mapping[str, Rows], names: Collection[Name]) -> list[Header]:
        headers = find_headers(readings, names)
        if not headers:
            example = f", such as {listing(names, 3)}" if names else ""
            raise FlowshapError(
                f"{self.title} has no header in its first {HEAD_ROWS} rows. "
                f"Put a row of column names above the data{example}."
            )
        self.header, self.header_row = headers[0].cells, headers[0].row
        return headers

    def _from_records(self, numbered: Iterable[tuple[int, Sequence[str]]]) -> Iterator[RawRows]:
        """Rows that have the header's width, gathered into blocks."""
        rows = iter(numbered)
        while block := list(islice(rows, BLOCK_ROWS)):
            numbers, cells = zip(*block, strict=True)
            columns = [pa.array(column, pa.string()) for column in zip(*cells, strict=True)]
            yield RawRows(columns, np.array(numbers))

    def _refuse_footer(self, row: int, cells: Sequence[str], totals_are_levels: bool) -> None:
        """A closing note or total would pass for data, unless its label is among numbers."""
        total = re.match(_TOTAL, cells[0]) and not totals_are_levels
        note = len(cells) > 2 and not any(cells[1:]) and _WORD.search(cells[0])
        if total or note:
            raise FlowshapError(
                f"Row {row} of {self.title}, {cells[0][:60]!r}, looks like a note or a total. "
                "Remove it or, if it is data, move it up."
            )
