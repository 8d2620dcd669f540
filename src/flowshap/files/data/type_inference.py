"""One pass over a column, noting what decides its type. The first cell that rules a type out is
kept, so that a message can name it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flowshap import limits
from flowshap.errors import FlowshapError
from flowshap.files.data import numbers
from flowshap.files.data.column_spec import ColumnSpec
from flowshap.types import IntArray, Name


@dataclass(frozen=True)
class Cell:
    row: int
    text: str


@dataclass
class TypeInference:
    name: Name
    title: str
    spec: ColumnSpec
    missing_words: Collection[str]
    dtype: Any = None
    """The Arrow type of a column that is not text."""
    n_numbers: int = 0
    n_truths: int = 0
    n_words: int = 0
    has_missing: bool = False
    word: Cell | None = None
    """A cell that is no number under either decimal mark."""
    marked: Cell | None = None
    """A number with a point or a comma in it."""
    against: dict[str, Cell] = field(default_factory=dict)
    """For a decimal mark, a number that only the other mark reads."""
    infinite: Cell | None = None
    integers: bool = True
    labels: dict[Any, int] = field(default_factory=dict)
    """Distinct cells with their first rows, if the model refuses unknown ones."""

    def fault(self, cell: Cell, what: str) -> FlowshapError:
        return FlowshapError(
            f"Row {cell.row} of {self.title} has {cell.text[:60]!r} in column {self.name!r}, {what}"
        )

    def add(self, cells: Any, rows: IntArray) -> None:
        if self.spec.closed and len(self.labels) <= 10 * limits.LEVELS.most:
            distinct = pc.unique(undictionary(cells))
            firsts = pc.index_in(distinct, undictionary(cells)).to_numpy()
            for label, first in zip(distinct.to_pylist(), firsts, strict=True):
                self.labels.setdefault(label, int(rows[first]))
        if not is_text(undictionary(cells).type):
            self.dtype = cells.type
            self.has_missing |= cells.null_count > 0
            if pa.types.is_floating(cells.type):
                self.infinite = self.infinite or _first(pc.is_inf(cells), cells, rows)
        elif self.spec.kind not in ("labels", "identifier") or self.spec.numeric_levels:
            self._add_text(numbers.blank_missing(undictionary(cells), self.missing_words), rows)

    def _add_text(self, cells: Any, rows: IntArray) -> None:
        self.has_missing |= cells.null_count > 0
        self.marked = self.marked or _first(pc.match_substring_regex(cells, "[.,]"), cells, rows)
        plain = None if self.word or "." in self.against else numbers.as_plain(cells)
        if plain is None:
            self._add_written(cells, rows)
            return
        self.n_numbers += len(cells) - cells.null_count
        self.infinite = self.infinite or _first(pc.is_inf(plain), cells, rows)
        values = plain.drop_null().to_numpy()
        self.integers &= bool(((values == np.rint(values)) & (np.abs(values) < 2**53)).all())
        if self.marked and "," not in self.against:
            self._note_against(",", pc.invert(numbers.written_with(cells, ",")), cells, rows)

    def _add_written(self, cells: Any, rows: IntArray) -> None:
        point, comma = (numbers.written_with(cells, mark) for mark in numbers.MARKS)
        self._note_against(".", pc.and_not(comma, point), cells, rows)
        self._note_against(",", pc.and_not(point, comma), cells, rows)
        words = pc.invert(pc.or_(point, comma))
        self.word = self.word or _first(words, cells, rows)
        n_words = words.true_count - numbers.has_unit(cells).true_count
        self.n_words += n_words
        self.n_numbers += len(cells) - cells.null_count - n_words
        self.n_truths += numbers.is_truth(cells).true_count
        self.integers = False

    def _note_against(self, mark: str, mask: Any, cells: Any, rows: IntArray) -> None:
        if cell := _first(mask, cells, rows):
            self.against.setdefault(mark, cell)


def is_text(dtype: Any) -> bool:
    return dtype in (pa.string(), pa.large_string(), pa.string_view())


def undictionary(cells: Any) -> Any:
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    return cells.cast(pa.string()) if is_text(cells.type) else cells


def _first(mask: Any, cells: Any, rows: IntArray) -> Cell | None:
    position = pc.index(mask, True).as_py()
    return None if position < 0 else Cell(int(rows[position]), str(cells[position].as_py()))
