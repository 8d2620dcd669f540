"""Any model as one function from encoded rows to a matrix, rows by outputs."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from flowshap.data.schema import Schema
from flowshap.errors import FlowshapError
from flowshap.limits import BATCH_CELLS
from flowshap.models.outputs import Output, choose_output
from flowshap.types import FloatArray, Frame, Name

ROUNDING = 1e-4
"""Gaps below this share of the output's size are put down to float32 arithmetic."""


@dataclass(frozen=True, eq=False)
class Model:
    source: Any
    """The caller's own object."""
    schema: Schema
    inputs: tuple[int, ...]
    """The schema's columns that the model reads, in the order it takes them."""
    output: Output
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
    ) -> Self:
        """Wrap a model and try it on a few rows of `sample`, so that a broken one fails now."""
        inputs = tuple(schema.positions[name] for name in features)
        untried = cls(source, schema, inputs, choose_output(source, output), subject=subject)
        rows = sample[np.linspace(0, len(sample) - 1, 5).astype(int)]
        together = untried._call(rows)
        model = replace(untried, n_outputs=together.shape[1])
        gap = np.abs(model._call(rows[:1:-1]) - together[:1:-1]).max()
        if gap > ROUNDING * np.abs(together).max():
            raise FlowshapError(
                f"{subject} gave different outputs for the same row in two calls. It must be "
                "deterministic and treat rows independently: fix its seed or turn off dropout."
            )
        return model

    @property
    def features(self) -> tuple[Name, ...]:
        return tuple(self.schema.names[position] for position in self.inputs)

    @property
    def classes(self) -> tuple[Hashable, ...] | None:
        """A label for each output; a binary classifier has one, its positive class."""
        classes = self.output.classes
        if classes is None or len(classes) == self.n_outputs:
            return classes
        return classes[1:] if len(classes) == 2 else None

    @property
    def batch_rows(self) -> int:
        return max(256, BATCH_CELLS // len(self.schema.columns))

    def frame(self, rows: FloatArray) -> Frame:
        return self.schema.decode(rows, self.inputs)

    def predict(self, rows: FloatArray) -> FloatArray:
        predictions = np.empty((len(rows), self.n_outputs))
        for start in range(0, len(rows), self.batch_rows):
            batch = slice(start, start + self.batch_rows)
            predictions[batch] = self._call(rows[batch])
        return predictions

    def _is_binary(self, pairs: FloatArray) -> bool:
        """Whether two outputs are for the two classes of one label, and not two labels."""
        if self.n_outputs:
            return self.n_outputs == 1
        if self.output.scale == "probability":
            return not (np.abs(pairs.sum(axis=1) - 1) > ROUNDING).any()
        return len(self.output.classes or ()) == 2

    def _call(self, rows: FloatArray) -> FloatArray:
        returned = self.output.call(self.frame(rows))
        try:
            result = np.asarray(returned, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise FlowshapError(
                f"{self.subject} must return numbers, but returned {type(returned).__name__} "
                f"({error}). For a classifier, pass the estimator or its `predict_proba`."
            ) from error
        shape = result.shape
        if result.ndim < 2:
            result = result.reshape((1, -1) if len(rows) == 1 else (-1, 1))
        if result.shape[1] == 2 and self._is_binary(result):
            raw = self.output.scale == "raw"
            result = result[:, 1:] - result[:, :1] if raw else result[:, 1:]
        if result.shape != (len(rows), self.n_outputs or result.shape[1]) or not result.size:
            raise FlowshapError(
                f"{self.subject} returned shape {shape} for {len(rows)} rows; it must return one "
                "number, or one per class, for each. The first row was: "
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
        return result
