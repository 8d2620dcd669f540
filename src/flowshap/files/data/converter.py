"""Converting a column's cells to the form that was chosen for it."""

import unicodedata
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flowshap.errors import suggestion
from flowshap.files.data import dates, numbers
from flowshap.files.data.column_spec import ColumnSpec
from flowshap.files.data.dates import DateOrder
from flowshap.files.data.forms import Form
from flowshap.files.data.source import Cell
from flowshap.files.data.type_inference import TypeInference, is_text, undictionary
from flowshap.files.names import loosely


@dataclass(frozen=True)
class Converter:
    """Converts in two steps, so that a whole file is never held as text: `compact` on each block,
    and `finish` on the blocks of a chunk."""

    form: Form
    spec: ColumnSpec
    missing_words: Collection[str]
    typed: bool
    mark: str = "."
    order: DateOrder | None = None
    """How the column's dates are written, if it has any."""
    zone: str | None = None
    gaps: bool = False
    """Whether any file of the run lacks a value in the column."""
    dashes: numbers.Dashes | None = None

    def compact(self, cells: Any) -> Any:
        if self.form == "text":
            return self._respelt(self._labels(cells))
        if not is_text(undictionary(cells).type):
            return self._stored(cells)
        cells = undictionary(cells)
        if self.form in ("integers", "floats"):
            cells = numbers.write_zeros(cells, self.missing_words, self.dashes)
        present = numbers.blank_missing(cells, self.missing_words)
        if self.form == "truths":
            return pc.equal(pc.ascii_lower(present), "true")
        if self.form == "dates":
            return dates.as_timestamps(present, self.order or "day-first", self.zone)
        if self.form == "integers":
            return numbers.as_integers(present)
        return numbers.parse(present, self.mark)

    def finish(self, cells: Any) -> Any:
        spec = self.spec
        if spec.levels:
            return self._as_levels(cells)
        if spec.kind == "numbers" and pa.types.is_boolean(cells.type) and cells.null_count:
            cells = cells.cast(pa.float64())
        exact = {pa.int64(): pd.Int64Dtype()} if self.form == "integers" and self.gaps else {}
        series = cells.to_pandas(types_mapper=exact.get)
        if series.dtype == object:
            series = series.where(series.notna(), np.nan)  # scikit-learn takes None for a label
        return series.astype("category") if spec.category else series

    def refuse_unknown(self, inference: TypeInference) -> None:
        written = list(inference.labels)
        values = self.compact(pa.array(written, inference.dtype or pa.string())).to_pylist()
        for text, value in zip(written, values, strict=True):
            level = self._level(value)
            if level is not None and level not in self.spec.levels:
                hint = suggestion(text, self.spec.levels)
                cell = Cell(inference.labels[text], str(text))
                raise inference.fault(cell, f"which the model was not trained on. {hint}")

    def _stored(self, cells: Any) -> Any:
        if self.missing_words and not pa.types.is_dictionary(cells.type):
            cells = numbers.blank_stated(cells, self.missing_words)
        if self.form == "dates":
            return undictionary(cells).cast(pa.timestamp("us", self.zone), safe=False)
        if self.form == "integers":
            return numbers.as_integers(undictionary(cells))
        # Files that differ in precision meet at the higher; no model takes decimals.
        kind = cells.type
        widen = self.form == "floats" and (pa.types.is_floating(kind) or pa.types.is_integer(kind))
        return cells.cast(pa.float64(), safe=False) if widen or pa.types.is_decimal(kind) else cells

    def _labels(self, cells: Any) -> Any:
        """Numbers in a typed file become text if that is asked for, or keeps their digits."""
        whole = pa.types.is_integer(cells.type) and not self.spec.textual
        if whole or pa.types.is_decimal(cells.type) or self.spec.kind == "text":
            cells = undictionary(cells).cast(pa.string())
        if self.typed and not self.missing_words:
            return cells
        if not is_text(undictionary(cells).type):
            return cells
        text, absent = undictionary(cells), list(self.missing_words)
        if not self.typed:
            text = pc.utf8_rtrim(text, " ")  # a dash has kept its spaces
            absent.append("")
            if pc.string_is_ascii(text).false_count:  # macOS keeps accents apart from letters
                distinct = pc.unique(text).drop_null()  # Arrow's own NFC is wrong before version 26
                composed = [unicodedata.normalize("NFC", label) for label in distinct.to_pylist()]
                text = pa.array(composed, text.type).take(pc.index_in(text, distinct))
        text = numbers.blank_stated(text, self.missing_words)
        return pc.if_else(pc.is_in(text, pa.array(absent, pa.string())), None, text)

    def _respelt(self, cells: Any) -> Any:
        spellings = self.spec.spellings
        if not spellings or pa.types.is_boolean(cells.type):
            return cells
        text = undictionary(cells).cast(pa.string())
        own = pa.array(spellings.values()).take(pc.index_in(text, pa.array(spellings.keys())))
        return pc.coalesce(own, text)

    def _as_levels(self, cells: Any) -> Any:
        cells = undictionary(cells)
        found = pc.unique(cells).drop_null()
        codes = pc.index_in(cells, found).fill_null(-1).to_numpy()
        labels = [self._level(value) for value in found.to_pylist()]
        levels = dict.fromkeys([*self.spec.levels, *(x for x in labels if x is not None)])
        position = {level: index for index, level in enumerate(levels)}
        recoded = np.array([*(position.get(label, -1) for label in labels), -1])[codes]
        category = pd.Categorical.from_codes(recoded, list(levels), self.spec.ordered)
        return pd.Series(category if self.spec.category else np.asarray(category))

    def _level(self, value: Hashable) -> Hashable:
        """The model's own level for a cell; None if it is missing; else the cell itself."""
        if value is None or value != value:  # NaN
            return None
        text = str(value).strip()
        if self.order and (moment := dates.parse(text, self.order)) in self.spec.dated_levels:
            return self.spec.dated_levels[moment]
        for key in (value, text, loosely(text)):
            if key in self._levels:
                return self._levels[key]
        return None if text.casefold() in numbers.MISSING_WORDS else value

    @cached_property
    def _levels(self) -> dict[Hashable, Hashable]:
        levels = self.spec.levels
        folded: dict[Hashable, Hashable] = {loosely(level): level for level in levels}
        # A spreadsheet drops a code's leading zeros.
        padded = [level for level in levels if isinstance(level, str) and level.isdigit()]
        bare: dict[Hashable, Hashable] = {level.lstrip("0") or "0": level for level in padded}
        return {
            **(bare if len(bare) == len(padded) else {}),
            **(folded if len(folded) == len(levels) else {}),
            **{str(level).strip(): level for level in levels},
            **{level: level for level in levels},
        }
