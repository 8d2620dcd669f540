"""Deciding each column's type from the model and the surveys, and converting cells to it."""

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
from flowshap.files.data.expected import Expected
from flowshap.files.data.type_inference import Cell, TypeInference, is_text, undictionary
from flowshap.files.names import loosely

Form = Literal["integers", "floats", "truths", "text", "stored"]


def choose_form(surveys: Sequence[TypeInference], stated_text: bool) -> Form:
    """How to read one column in all the files of a run, so that they agree. `stated_text` says
    that a typed file holds it as text."""
    expected = surveys[0].expected
    numeric = expected.kind == "numbers" or expected.numeric_levels
    for survey in surveys:
        if expected.kind == "identifier" and survey.has_missing:
            raise FlowshapError(f"{survey.name!r} has empty cells, so it cannot label the rows.")
    if not numeric and (stated_text or expected.kind in ("labels", "identifier")):
        return "text"
    n_numbers = sum(survey.n_numbers for survey in surveys)
    n_words = sum(survey.n_words for survey in surveys)
    if n_words and not n_numbers and n_words == sum(survey.n_truths for survey in surveys):
        return "truths"
    for survey in surveys:
        if survey.word and numeric:
            raise survey.fault(
                survey.word,
                "where the model takes a number. Correct it, or pass it to --missing.",
            )
        if survey.word and n_numbers > n_words and expected.kind != "codes":
            raise survey.fault(
                survey.word,
                "which is no plain number, though the column seems to hold numbers. Correct it, "
                "pass it to --missing, or pass the column to --categorical.",
            )
    if any(survey.word for survey in surveys):
        return "text"
    for survey in surveys:
        if survey.infinite:
            raise survey.fault(survey.infinite, "which is infinite. Give a number or leave it out.")
    if surveys[0].dtype is not None and len({survey.dtype for survey in surveys}) == 1:
        return "stored"
    whole = all(
        survey.integers and not survey.marked and not survey.has_missing for survey in surveys
    )
    return "integers" if whole and not any(s.dtype for s in surveys) else "floats"


def decimal_mark(
    survey: TypeInference, neighbours: Iterable[TypeInference], usual: str | None
) -> str:
    """The column's own numbers decide; failing that, the file's other numeric columns do."""
    if len(survey.against) == 2:
        point = survey.against[","]
        raise survey.fault(
            survey.against["."],
            f"but row {point.row} has {point.text!r}. Use one decimal mark in a column.",
        )
    if survey.against or not survey.marked:
        return "," if "." in survey.against else "."
    shown = {mark for other in neighbours for mark in other.against}
    if len(shown) == 1:
        return "," if "." in shown else "."
    if usual == "." and not shown and "," not in survey.marked.text:
        return "."
    raise survey.fault(
        survey.marked,
        "which could have decimals or thousands. Pass --decimal point or --decimal comma.",
    )


def stated_mark(survey: TypeInference, mark: str) -> str:
    if mark in survey.against:
        raise survey.fault(survey.against[mark], f"which is no number with {mark!r} for decimals.")
    return mark


@dataclass(frozen=True)
class Converter:
    """Converts in two steps, so that a whole file is never held as text: `compact` on each batch,
    and `finish` on the batches of a chunk."""

    form: Form
    mark: str
    expected: Expected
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
        expected = self.expected
        if expected.levels:
            return self._as_levels(cells)
        if expected.kind == "numbers" and pa.types.is_boolean(cells.type) and cells.null_count:
            cells = cells.cast(pa.float64())
        series = cells.to_pandas()
        if series.dtype == object:
            series = series.where(series.notna(), np.nan)  # scikit-learn takes None for a label
        return series.astype("category") if expected.category else series

    def refuse_unknown(self, survey: TypeInference) -> None:
        written = list(survey.labels)
        values = self.compact(pa.array(written, survey.dtype or pa.string())).to_pylist()
        for text, value in zip(written, values, strict=True):
            level = self._level(value)
            if level is not None and level not in self.expected.levels:
                hint = suggestion(text, self.expected.levels)
                cell = Cell(survey.labels[text], str(text))
                raise survey.fault(cell, f"which the model was not trained on. {hint}")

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
        levels = dict.fromkeys([*self.expected.levels, *(x for x in labels if x is not None)])
        position = {level: index for index, level in enumerate(levels)}
        recoded = np.array([*(position.get(label, -1) for label in labels), -1])[codes]
        category = pd.Categorical.from_codes(recoded, list(levels), self.expected.ordered)
        return pd.Series(category if self.expected.category else np.asarray(category))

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
        levels = self.expected.levels
        folded: dict[Hashable, Hashable] = {loosely(level): level for level in levels}
        return {
            **(folded if len(folded) == len(levels) else {}),
            **{str(level).strip(): level for level in levels},
            **{level: level for level in levels},
        }
