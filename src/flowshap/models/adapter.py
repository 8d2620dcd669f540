"""Any model as one function from encoded rows to a matrix, rows by outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from flowshap.data.schema import Schema
from flowshap.data.table import FRAMES
from flowshap.errors import FlowshapError
from flowshap.limits import BATCH_CELLS
from flowshap.models.categories import Known, known_labels
from flowshap.models.choice import choose_output
from flowshap.models.libraries import library_for
from flowshap.models.libraries.base import PlainFunction
from flowshap.models.libraries.torch import OnTensors
from flowshap.models.offset import Offset
from flowshap.models.outputs import ROUNDING, Labels, Output, last_digits
from flowshap.models.returned import as_matrix, as_numbers, names_of
from flowshap.models.wrappers import owner_of
from flowshap.types import FloatArray, Frame, Name

_TRIAL_ROWS = 24


@dataclass(frozen=True, eq=False)
class Model:
    source: Any
    """The caller's own object."""
    schema: Schema
    reads: tuple[int, ...]
    """The schema's columns that the model is handed, in the order it takes them."""
    output: Output
    offset: Offset | None = None
    n_outputs: int = 0
    subject: str = "The model"

    @classmethod
    def adapt(
        cls,
        source: Any,
        schema: Schema,
        features: Sequence[Name],
        sample: FloatArray,
        output: str | None = None,
        subject: str = "The model",
        *,
        offset: Offset | None = None,
        times: Any = None,
        repeatable: bool = False,
    ) -> Self:
        """Wrap a model and try it on a few rows of `sample`, so that a broken one fails now.
        One that is known to be `repeatable` is called only once."""
        reads = tuple(schema.positions[name] for name in features)
        rows = sample[np.linspace(0, len(sample) - 1, _TRIAL_ROWS).astype(int)]
        plain = type(library_for(owner_of(source))) is PlainFunction and callable(source)
        called = OnTensors(source, schema.tensor) if schema.tensor and plain else source
        chosen = choose_output(called, output, _frame(schema, reads, rows), times, offset)
        if offset and not chosen.scaled:
            offset = offset.for_model(source, schema, sample)
        model = cls(source, schema, reads, chosen, offset, subject=subject)
        returned = model._returned(rows)
        model = replace(model, output=replace(chosen, names=chosen.names or names_of(returned)))
        first = model._checked(returned, rows)
        model = replace(model, n_outputs=first.shape[1])
        if not repeatable:
            model._require_repeatable(rows, first)
        return model

    @cached_property
    def inputs(self) -> tuple[int, ...]:
        """The schema's columns that the output depends on: those it reads, then the offset's."""
        added = (self.schema.positions[name] for name in self.offset.columns) if self.offset else ()
        return tuple(dict.fromkeys([*self.reads, *added]))

    @property
    def features(self) -> tuple[Name, ...]:
        return tuple(self.schema.names[position] for position in self.inputs)

    @property
    def classes(self) -> Labels | None:
        """A name for each output; a binary classifier has one, its positive class."""
        names = self.output.names
        return names if names and len(names) == self.n_outputs else None

    @property
    def info(self) -> dict[str, Any]:
        """What a result records of the model."""
        offset = {"offset": str(self.offset)} if self.offset else {}
        if self.offset and self.output.scaled:
            offset = {"exposure": str(self.offset.columns[0])}
        times = {"survival": True} if self.output.survival else {}
        classes = {"classes": list(map(str, own))} if (own := self.output.classes) else {}
        return {"model": type(self.source).__name__, **offset, **times, **classes}

    @cached_property
    def known_labels(self) -> Known:
        return known_labels(self.source, [self.schema.columns[position] for position in self.reads])

    @property
    def batch_rows(self) -> int:
        if segments := self.schema.segments:
            return max(1, BATCH_CELLS // segments.of_cell.size)
        return max(256, BATCH_CELLS // len(self.schema.columns))

    def frame(self, rows: FloatArray) -> Frame:
        return _frame(self.schema, self.reads, rows)

    def predict(self, rows: FloatArray) -> FloatArray:
        predictions = np.empty((len(rows), self.n_outputs))
        for start in range(0, len(rows), self.batch_rows):
            batch = slice(start, start + self.batch_rows)
            predictions[batch] = self._call(rows[batch])
        return predictions

    def _require_repeatable(self, rows: FloatArray, first: FloatArray) -> None:
        """Noise is measured against how much each output varies, as its level may be any size.
        Only the last digits may change in a second call, and a few more in another batch."""
        size, spread = np.abs(first).max(axis=0), np.ptp(first, axis=0)
        again = ROUNDING * spread + last_digits(first) * size
        elsewhere = ROUNDING * np.where(spread > 0, spread + 0.04 * size, size)
        fewer = slice(None, _TRIAL_ROWS // 3, -1)
        for chosen, allowed in ((slice(None), again), (fewer, elsewhere)):
            if (np.abs(self._call(rows[chosen]) - first[chosen]) > allowed).any():
                raise FlowshapError(
                    f"{self.subject} gave different outputs for the same row in two calls. It must "
                    "be deterministic and treat rows independently: fix its seed or turn off "
                    "dropout."
                )

    @cached_property
    def _takes_matrix(self) -> bool:
        schema = self.schema
        columns = [schema.columns[position] for position in self.reads]
        plain = all(column.labels is None and not column.storage.quantity for column in columns)
        framed = schema.library in FRAMES
        return plain and framed and library_for(owner_of(self.source)).takes_matrix

    def _returned(self, rows: FloatArray) -> Any:
        handed = rows.take(self.reads, axis=1) if self._takes_matrix else self.frame(rows)
        if self.offset is None or self.output.shifted is None:
            return self.output.call(handed)
        return self.output.shifted(handed, self.offset.shift(self.schema, rows))

    def _call(self, rows: FloatArray) -> FloatArray:
        return self._checked(self._returned(rows), rows)

    def _checked(self, returned: Any, rows: FloatArray) -> FloatArray:
        given = as_numbers(returned, self.output.names, self.subject)
        if (result := as_matrix(given, len(rows), self.n_outputs)) is None:
            raise FlowshapError(
                f"{self.subject} returned shape {given.shape} for {len(rows)} rows; it must return "
                "one number, or one per class, for each. The first row was: "
                f"{self.schema.describe_row(rows[0])}."
            )
        if not np.isfinite(result).all():
            row, column = np.argwhere(~np.isfinite(result))[0]
            value = "NaN" if np.isnan(result[row, column]) else "infinity"
            raise FlowshapError(
                f"{self.subject} returned {value} for the row: "
                f"{self.schema.describe_row(rows[row])}. It must give a finite number for every "
                "mix of the explained and background rows."
            )
        if self.output.scale == "probability":
            self._require_probabilities(result)
        return result

    def _require_probabilities(self, result: FloatArray) -> None:
        furthest = result.flat[np.abs(result - 0.5).argmax()]
        if abs(furthest - 0.5) > 0.5 + ROUNDING:
            raise FlowshapError(
                f"{self.subject} gave {furthest:.4g} as a probability. To explain such numbers, "
                'use output="raw" if it has a margin, or pass a function that returns them.'
            )


def _frame(schema: Schema, reads: Sequence[int], rows: FloatArray) -> Frame:
    table = schema.decode(rows, reads)
    return schema.segments.to_arrays(table) if schema.segments else table
