"""Reading what a model returns as a matrix of numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from flowshap.data.tensors import from_tensor
from flowshap.errors import FlowshapError, listing, require_distinct
from flowshap.models.outputs import Labels, as_labels
from flowshap.models.wrappers import as_pandas
from flowshap.types import FloatArray


def names_of(returned: Any) -> Labels | None:
    """The names of a table's or a dict's columns."""
    table = _as_table(returned)
    names = None if table is None else as_labels(table.columns)
    if names is None or names == tuple(range(len(names))):
        return None
    require_distinct(names, "the model's outputs")
    return names


def as_numbers(returned: Any, names: Labels | None, subject: str) -> FloatArray:
    """A table's columns are taken in the order of `names`, which its first call gave."""
    table = _as_table(returned)
    if table is not None and names is not None and (own := as_labels(table.columns)) != names:
        if set(own) != set(names):
            raise FlowshapError(
                f"{subject} returned the outputs {listing(names)} in one call and {listing(own)} "
                "in another. It must return the same ones for any rows."
            )
        table = table[list(names)]
    values = from_tensor(returned) if table is None else table
    try:
        _refuse_labels(values)
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise FlowshapError(
            f"{subject} must return numbers, but returned {type(returned).__name__} "
            f"({error}). For a classifier, pass the estimator or its `predict_proba`."
        ) from error


def as_matrix(numbers: FloatArray, n_rows: int, n_outputs: int) -> FloatArray | None:
    """Rows x outputs, or None if they have another shape. With `n_outputs` 0, any count will do."""
    if numbers.ndim < 2:
        numbers = numbers.reshape((1, -1) if n_rows == 1 else (-1, 1))
    fits = numbers.size and numbers.shape == (n_rows, n_outputs or numbers.shape[1])
    return numbers if fits else None


def _as_table(returned: Any) -> Any:
    if isinstance(returned, Mapping):
        return pd.DataFrame({name: np.ravel(from_tensor(own)) for name, own in returned.items()})
    is_table = isinstance(returned, pd.DataFrame) or hasattr(returned, "schema")
    return as_pandas(returned) if is_table else None


def _refuse_labels(values: Any) -> None:
    """NumPy would turn "3", a category or a date into a number."""
    dtypes = values.dtypes if isinstance(values, pd.DataFrame) else [getattr(values, "dtype", None)]
    if any(isinstance(dtype, pd.CategoricalDtype) for dtype in dtypes):
        raise TypeError("it holds categories")
    array = np.asarray(values)
    has_text = array.dtype == object and any(isinstance(cell, str) for cell in array.flat)
    if has_text or array.dtype.kind in "USMmc":
        raise TypeError(f"it holds {array.flat[0]!r}" if array.size else "it is empty")
