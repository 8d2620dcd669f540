"""What every kind of data file gives: column names, and batches of cells as Arrow arrays."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flowshap.core import limits
from flowshap.core.errors import FlowshapError, listing, suggestion
from flowshap.core.types import IntArray, Name
from flowshap.files.header import HEAD_ROWS, Header, Rows, find_headers
from flowshap.files.names import Spelling

BATCH_CELLS = 1 << 19

_TOTAL = r"^(?i)((grand|sub) ?)?totals?:?$"


@dataclass(frozen=True)
class Batch:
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
    """Whether the file states its columns' types. If not, every cell comes as trimmed text."""
    usual_mark: str | None = "."
    """The decimal mark that such a file has unless its numbers show otherwise."""

    @abstractmethod
    def batches(self, positions: Sequence[int]) -> Iterator[Batch]: ...

    @property
    def names(self) -> list[str]:
        return [name for name in self.header if name]

    def locate(self, names: Sequence[Name]) -> list[int]:
        limits.FILE_COLUMNS.check(len(self.header), self.title)
        spelling = Spelling(self.header)
        owners: dict[int, Name] = {}
        for name in names:
            found = spelling.positions(name)
            if not found:
                hint = suggestion(name, self.names)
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
    def _raw_batches(self) -> Iterator[Batch]:
        """All the header's columns, as text."""

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        for raw in self._raw_batches():
            columns = [pc.utf8_trim_whitespace(column) for column in raw.columns]
            filled = np.array([pc.binary_length(column).to_numpy() > 0 for column in columns])
            self._refuse_footers(columns[0], filled, raw.rows, positions)
            kept = filled.any(axis=0)
            if raw.rows[0] == self.header_row + 2:  # dashes under the header are a rule, not data
                kept[0] = any(column[0].as_py().strip("-=") for column in columns)
            chosen = [columns[position] for position in positions]
            if not kept.all():
                chosen = [column.filter(kept) for column in chosen]
            if kept.any():
                yield Batch(chosen, raw.rows[kept])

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

    def _from_records(self, numbered: Iterable[tuple[int, Sequence[str]]]) -> Iterator[Batch]:
        """Rows that have the header's width, gathered into batches."""
        rows = iter(numbered)
        while block := list(islice(rows, BATCH_CELLS // len(self.header) + 1)):
            numbers, cells = zip(*block, strict=True)
            columns = [pa.array(column, pa.string()) for column in zip(*cells, strict=True)]
            yield Batch(columns, np.array(numbers))

    def _refuse_footers(
        self, first: Any, filled: Any, rows: IntArray, positions: Sequence[int]
    ) -> None:
        """A note or a total whose label is in an unread column would pass for data."""
        if 0 in positions:
            return
        total = pc.match_substring_regex(first, _TOTAL).to_numpy(zero_copy_only=False)
        note = filled[0] & ~filled[1:].any(axis=0) & (len(filled) > 2)
        if (total | note).any():
            row = (total | note).argmax()
            raise FlowshapError(
                f"Row {rows[row]} of {self.title}, {first[row].as_py()[:60]!r}, looks like a note "
                "or a total, not data. Remove it, or write NA in its empty cells if it is data."
            )
