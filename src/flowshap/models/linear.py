"""Recognising models that are linear in their raw columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from flowshap.data.columns import STORED_ZERO
from flowshap.data.table import library_of
from flowshap.models.adapter import Model
from flowshap.models.libraries import library_for
from flowshap.models.links import identity
from flowshap.models.outputs import Output
from flowshap.models.wrappers import unwrap
from flowshap.types import FloatArray

_AFFINE_STEPS = {"StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "PCA"}


@dataclass(frozen=True, eq=False)
class Linear:
    weights: FloatArray
    """Schema columns x outputs; 0 for a column that the model does not read."""
    intercept: FloatArray

    def predict(self, rows: FloatArray) -> FloatArray:
        read = self.weights.any(axis=1)  # the others may be missing
        return (rows if read.all() else rows[:, read]) @ self.weights[read] + self.intercept


def read_linear(model: Model, sample: FloatArray) -> Linear | None:
    """The model as weights, if it is said to be linear and those weights reproduce it. A plain
    function is never assumed linear from a few rows."""
    columns = [model.schema.columns[position] for position in model.inputs]
    if (
        not is_said_to_be_linear(model.source, model.output)
        or (model.offset and model.offset.has_exposure)
        or any(column.labels not in (None, (False, True)) for column in columns)
    ):
        return None
    # A step of the column's own size keeps the difference clear of rounding.
    size = np.abs(np.where(sample == STORED_ZERO, 0, sample)).max(axis=0)
    inputs = list(model.inputs)
    moved = np.tile(sample[0], (len(inputs), 1))
    for row, position, column in zip(moved, inputs, columns, strict=True):
        step = 2.0 ** np.ceil(np.log2(size[position] or 1))
        row[position] = 1 - row[position] if column.labels else row[position] + step
    origin = model.predict(sample[:1])
    steps_taken = moved[np.arange(len(inputs)), inputs] - sample[0, inputs]
    weights = np.zeros((sample.shape[1], model.n_outputs))
    weights[inputs] = (model.predict(moved) - origin) / steps_taken[:, None]
    linear = Linear(weights, origin[0] - sample[0, inputs] @ weights[inputs])

    backwards = sample[0] - (moved - sample[0]) * [c.labels is None for c in model.schema.columns]
    # Real rows go in a call of their own: beside made ones, their dtypes might change.
    expected = np.vstack([model.predict(sample), model.predict(backwards)])
    gaps = linear.predict(np.vstack([sample, backwards])) - expected
    return linear if np.abs(gaps).max() <= 1e-6 * np.abs(expected).max() else None


def is_said_to_be_linear(estimator: Any, output: Output) -> bool:
    """By its library's word, and after nothing but scalers."""
    steps, final = unwrap(estimator)
    return output.link is identity and library_for(final).is_linear() and all(map(is_affine, steps))


def is_affine(step: Any) -> bool:
    known = library_of(step) == "sklearn" and type(step).__name__ in _AFFINE_STEPS
    return known and not getattr(step, "clip", False)
