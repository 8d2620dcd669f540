"""Deciding each column's type from the model and the cells, and converting cells to it."""

import unicodedata
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flowshap.errors import FlowshapError, suggestion
from flowshap.files.data import numbers
from flowshap.files.data.column_spec import ColumnSpec
from flowshap.files.data.type_inference import Cell, TypeInference, is_text, undictionary
from flowshap.files.names import loosely

Form = Literal["integers", "floats", "truths", "text", "stored"]


def choose_form(inferences: Sequence[TypeInference], stated_text: bool) -> Form:
    """How to read one column in all the files of a run, so that they agree. `stated_text` says
    that a typed file holds it as text."""
    spec = inferences[0].spec
    numeric = spec.kind == "numbers" or spec.numeric_levels
    for inference in inferences:
        if spec.kind == "identifier" and inference.has_missing:
            raise FlowshapError(f"{inference.name!r} has empty cells, so it cannot label the rows.")
    if not numeric and (stated_text or spec.kind in ("labels", "identifier")):
        return "text"
    n_numbers = sum(inference.n_numbers for inference in inferences)
    n_words = sum(inference.n_words for inference in inferences)
    if n_words and not n_numbers and n_words == sum(inference.n_truths for inference in inferences):
        return "truths"
    for inference in inferences:
        if inference.word and numeric:
            raise inference.fault(
                inference.word,
                "where the model takes a number. Correct it, or pass it to --missing.",
            )
        if inference.word and n_numbers > n_words and spec.kind != "codes":
            raise inference.fault(
                inference.word,
                "which is no plain number, though the column seems to hold numbers. Correct it, "
                "pass it to --missing, or pass the column to --categorical.",
            )
    if any(inference.word for inference in inferences):
        return "text"
    for inference in inferences:
        if inference.infinite:
            raise inference.fault(
                inference.infinite, "which is infinite. Give a number or leave it out."
            )
    if inferences[0].dtype is not None and len({inference.dtype for inference in inferences}) == 1:
        return "stored"
    whole = all(
        inference.integers and not inference.marked and not inference.has_missing
        for inference in inferences
    )
    return "integers" if whole and not any(own.dtype for own in inferences) else "floats"


def decimal_mark(
    inference: TypeInference, neighbours: Iterable[TypeInference], usual: str | None
) -> str:
    """The column's own numbers decide; failing that, the file's other numeric columns do."""
    if len(inference.against) == 2:
        point = inference.against[","]
        raise inference.fault(
            inference.against["."],
            f"but row {point.row} has {point.text!r}. Use one decimal mark in a column.",
        )
    if inference.against or not inference.marked:
        return "," if "." in inference.against else "."
    shown = {mark for other in neighbours for mark in other.against}
    if len(shown) == 1:
        return "," if "." in shown else "."
    if usual == "." and not shown and "," not in inference.marked.text:
        return "."
    raise inference.fault(
        inference.marked,
        "which could have decimals or thousands. Pass --decimal point or --decimal comma.",
    )


def stated_mark(inference: TypeInference, mark: str) -> str:
    if mark in inference.against:
        raise inference.fault(
            inference.against[mark], f"which is no number with {mark!r} for decimals."
        )
    return mark


@dataclass(frozen=True)
class Converter:
    """Converts in two steps, so that a whole file is never held as text: `compact` on each block,
    and `finish` on the blocks of a chunk."""

    form: Form
    mark: str
    spec: ColumnSpec
    missing_words: Collection[str]
    typed: bool

    def compact(self, cells: Any) -> Any:
        if self.form == "text":
            return self._labels(cells)
        if not is_text(undictionary(cells).type):
            # Files that differ in precision meet at the higher; no model takes decimals.
            widen = pa.types.is_floating(cells.type) and self.form != "stored"
            return cells.cast(pa.float64()) if widen or pa.types.is_decimal(cells.type) else cells
        present = numbers.blank_missing(undictionary(cells), self.missing_words)
        if self.form == "truths":
            return pc.equal(pc.ascii_lower(present), "true")
        values = numbers.parse(present, self.mark)
        return values.cast(pa.int64()) if self.form == "integers" else values

    def finish(self, cells: Any) -> Any:
        spec = self.spec
        if spec.levels:
            return self._as_levels(cells)
        if spec.kind == "numbers" and pa.types.is_boolean(cells.type) and cells.null_count:
            cells = cells.cast(pa.float64())
        series = cells.to_pandas()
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

    def _labels(self, cells: Any) -> Any:
        if self.typed and not self.missing_words:
            return cells
        if not is_text(undictionary(cells).type):
            return cells
        text, absent = undictionary(cells), list(self.missing_words)
        if not self.typed:
            absent.append("")
            if pc.string_is_ascii(text).false_count:  # macOS keeps accents apart from letters
                distinct = pc.unique(text).drop_null()  # Arrow's own NFC is wrong before version 26
                composed = [unicodedata.normalize("NFC", label) for label in distinct.to_pylist()]
                text = pa.array(composed, text.type).take(pc.index_in(text, distinct))
        return pc.if_else(pc.is_in(text, pa.array(absent)), None, text)

    def _as_levels(self, cells: Any) -> Any:
        codes, found = pd.factorize(undictionary(cells).to_pandas())
        labels = [self._level(value) for value in found.tolist()]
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
        for key in (value, text, loosely(text)):
            if key in self._levels:
                return self._levels[key]
        return None if text.casefold() in numbers.MISSING_WORDS else value

    @cached_property
    def _levels(self) -> dict[Hashable, Hashable]:
        levels = self.spec.levels
        folded: dict[Hashable, Hashable] = {loosely(level): level for level in levels}
        return {
            **(folded if len(folded) == len(levels) else {}),
            **{str(level).strip(): level for level in levels},
            **{level: level for level in levels},
        }
