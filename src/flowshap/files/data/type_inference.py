"""One pass over a column, noting what decides its type. The first cell that rules a type out is
kept, so that a message can name it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flowshap import limits
from flowshap.data.quantities import LARGEST_EXACT_INTEGER
from flowshap.errors import FlowshapError
from flowshap.files.data import numbers
from flowshap.files.data.column_spec import ColumnSpec
from flowshap.files.data.dates import DateEvidence
from flowshap.files.data.source import Cell, first_cell
from flowshap.types import IntArray, Name

_ZERO = r"^[-+]?0+([.,]0*)?$"
_PADDED = r"^0[0-9]+$"
_ROUNDED_CODE = r"^[0-9]([.,][0-9]+)?[eE]\+(1[1-9]|[2-9][0-9])$"
_STAND_INS = [-99.0, -999.0, -9999.0, -99999.0, -999999.0]


@dataclass
class TypeInference:
    name: Name
    title: str
    spec: ColumnSpec
    missing_words: Collection[str]
    dashes: numbers.Dashes | None = None
    dtype: Any = None
    """The Arrow type of a column that is not text."""
    n_numbers: int = 0
    n_truths: int = 0
    n_words: int = 0
    has_missing: bool = False
    has_zero: bool = False
    dash: Cell | None = None
    """A dash that may stand for 0 or for a missing number."""
    spaced_dash: Cell | None = None
    """One with a space after it, as the Accounting format without decimals writes 0."""
    word: Cell | None = None
    """A cell that is no number under either decimal mark."""
    marked: Cell | None = None
    """A number with a point or a comma in it."""
    against: dict[str, Cell] = field(default_factory=dict)
    """For a decimal mark, a number that only the other mark reads."""
    infinite: Cell | None = None
    integers: bool = True
    long: bool = False
    """Whether it has whole numbers that floats would round."""
    overflows: bool = False
    """Whether some of those do not fit int64 either."""
    padded: bool = False
    """Whether it has a number with a leading zero."""
    empty: Cell | None = None
    rounded: Cell | None = None
    """A long code that a spreadsheet has cut short, as 1.23457E+17."""
    stand_in: Cell | None = None
    """A number that often stands for a missing value."""
    dates: DateEvidence = field(default_factory=DateEvidence)
    labels: dict[Any, int] = field(default_factory=dict)
    """Distinct cells with their first rows, if the model refuses unknown ones."""

    def fault(self, cell: Cell, what: str) -> FlowshapError:
        return FlowshapError(
            f"Row {cell.row} of {self.title} has {cell.text[:60]!r} in column {self.name!r}, {what}"
        )

    def refuse_lost_values(self) -> None:
        if self.empty:
            raise self.fault(self.empty, "so it cannot label the rows. Fill it in.")
        if self.rounded:
            raise self.fault(
                self.rounded,
                "a long code whose last digits a spreadsheet has dropped. Export the column as "
                "text, or pass it to --text to take it as it is.",
            )
        if self.stand_in:
            raise self.fault(
                self.stand_in,
                "and an XGBoost file does not record whether that was the model's `missing`. If "
                f"it was, add --missing {float(self.stand_in.text):.0f}; if not, add "
                "--missing nan.",
            )

    def refuse_unclear_dashes(self) -> None:
        """For a column of amounts. One that writes its zeros as 0 has no need of a dash for them,
        but the Accounting format writes 0.3 as 0."""
        cell = self.spaced_dash if self.has_zero else self.dash
        if cell and not self.dashes:
            raise self.fault(
                cell,
                "which could be a missing number, or 0 as a spreadsheet's Accounting format "
                "writes it. Pass --dashes zero or --dashes missing.",
            )

    def add(self, cells: Any, rows: IntArray) -> None:
        plain = undictionary(cells)
        if self.spec.closed and len(self.labels) <= 10 * limits.LEVELS.most:
            distinct = pc.unique(plain)
            firsts = pc.index_in(distinct, plain).to_numpy()
            for label, first in zip(distinct.to_pylist(), firsts, strict=True):
                self.labels.setdefault(label, int(rows[first]))
        if self.spec.kind == "identifier":
            empty = pc.equal(plain, "").fill_null(True) if is_text(plain.type) else plain.is_null()
            self.empty = self.empty or first_cell(empty, plain, rows)
        if not is_text(plain.type):
            self.dtype = cells.type
            self._add_stored(numbers.blank_stated(plain, self.missing_words), rows)
            return
        if self.spec.kind in ("identifier", "codes") and not self.rounded:
            self.rounded = first_cell(pc.match_substring_regex(plain, _ROUNDED_CODE), plain, rows)
        if not self.spec.textual:
            present = numbers.blank_missing(plain, self.missing_words)
            self._add_text(present, rows)
            if present.null_count:
                self._add_gaps(plain, rows)
        elif self.spec.dated_levels:
            self.dates.add(numbers.blank_missing(plain, self.missing_words), rows)

    def _add_stored(self, cells: Any, rows: IntArray) -> None:
        self.has_missing |= cells.null_count > 0
        kind = cells.type
        whole = pa.types.is_integer(kind) or (pa.types.is_decimal(kind) and not kind.scale)
        self.integers &= whole
        if whole or pa.types.is_floating(kind):
            self._add_values(cells.cast(pa.float64(), safe=False), cells, rows)

    def _add_values(self, floats: Any, cells: Any, rows: IntArray) -> None:
        self.infinite = self.infinite or first_cell(pc.is_inf(floats), cells, rows)
        self._note_stand_in(floats, rows)
        values = floats.drop_null().to_numpy()
        if self.integers and (np.abs(values) >= LARGEST_EXACT_INTEGER).any():
            self.long = True
            self.overflows |= numbers.as_integers(cells) is None

    def _note_stand_in(self, floats: Any, rows: IntArray) -> None:
        if self.spec.hidden_missing and not self.stand_in:
            self.stand_in = first_cell(pc.is_in(floats, pa.array(_STAND_INS)), floats, rows)

    def _add_gaps(self, cells: Any, rows: IntArray) -> None:
        cells = numbers.write_zeros(cells, self.missing_words, self.dashes)
        self.has_missing |= numbers.blank_missing(cells, self.missing_words).null_count > 0
        dashes = numbers.is_dash(cells, self.missing_words)
        self.dash = self.dash or first_cell(dashes, cells, rows)
        spaced = pc.and_(dashes, pc.ends_with(cells, " "))
        self.spaced_dash = self.spaced_dash or first_cell(spaced, cells, rows)

    def _add_text(self, cells: Any, rows: IntArray) -> None:
        self.has_zero = self.has_zero or bool(pc.match_substring_regex(cells, _ZERO).true_count)
        self.marked = self.marked or first_cell(
            pc.match_substring_regex(cells, "[.,]"), cells, rows
        )
        plain = None if self.word or "." in self.against else numbers.try_cast(cells, pa.float64())
        if plain is None:
            self._add_written(cells, rows)
            return
        self.n_numbers += len(cells) - cells.null_count
        self.dates.add_others(cells, rows)
        if self.integers:  # not so 1e20, which was never exact, nor 0x1F
            self.integers = not pc.match_substring_regex(cells, "^[-+]?[0-9]+$").false_count
            self.padded |= bool(pc.match_substring_regex(cells, _PADDED).true_count)
        self._add_values(plain, cells, rows)
        if self.marked and "," not in self.against:
            self._note_against(",", pc.invert(numbers.written_with(cells, ",")), cells, rows)

    def _add_written(self, cells: Any, rows: IntArray) -> None:
        point, comma = (numbers.written_with(cells, mark) for mark in numbers.MARKS)
        self._note_against(".", pc.and_not(comma, point), cells, rows)
        self._note_against(",", pc.and_not(point, comma), cells, rows)
        words = pc.invert(pc.or_(point, comma))
        self.word = self.word or first_cell(words, cells, rows)
        n_words = words.true_count - numbers.has_unit(cells).true_count
        self.n_words += n_words
        self.n_numbers += len(cells) - cells.null_count - n_words
        self.n_truths += numbers.is_truth(cells).true_count
        self.integers = False
        self.dates.add(cells, rows)
        if self.spec.hidden_missing:
            negative = pc.match_substring_regex(cells, "^-9+([.,]0*)?$")
            stand_ins = pc.if_else(negative, pc.replace_substring(cells, ",", "."), None)
            self._note_stand_in(stand_ins.cast(pa.float64()), rows)

    def _note_against(self, mark: str, mask: Any, cells: Any, rows: IntArray) -> None:
        if cell := first_cell(mask, cells, rows):
            self.against.setdefault(mark, cell)


def is_text(dtype: Any) -> bool:
    return dtype in (pa.string(), pa.large_string(), pa.string_view())


def undictionary(cells: Any) -> Any:
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if pa.types.is_float16(cells.type):  # which Arrow cannot look up
        return cells.cast(pa.float32())
    return cells.cast(pa.string()) if is_text(cells.type) else cells
