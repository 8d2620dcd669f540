"""Reading the caller's data, whichever library holds it, one column at a time."""

import numbers
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from flowshap.errors import FlowshapError, require_distinct, require_known
from flowshap.types import FloatArray, Frame, Name

_LARGEST_EXACT_INTEGER = 2**53


@dataclass(frozen=True)
class Storage:
    """How the caller's library holds a column, so that the model gets it back the same way."""

    dtype: Any
    categories: tuple[Hashable, ...] | None = None
    missing: Any = None
    """What marks a missing cell where the dtype allows a choice: None or NaN."""
    has_missing: bool = False
    single_precision: bool = False


@dataclass(frozen=True)
class RawColumn:
    """A column as floats: its numbers or, with `labels`, positions in those. NaN is missing."""

    cells: FloatArray
    labels: tuple[Hashable, ...] | None
    ordered: bool
    storage: Storage


class Table:
    """A view of a frame, an array, or one row given as a Series, a mapping or a flat list."""

    def __init__(self, data: Frame, role: str, names: Sequence[Name] | None = None) -> None:
        """`role` names the data in messages. `names` name the columns of an array."""
        self.role = role
        self.library, self._data = _recognise(data, role)
        self.n_rows, width = self._data.shape
        if not self.n_rows or not width:
            raise FlowshapError(f"There are no {'rows' if width else 'columns'} in {role}.")
        if self.library == "numpy":
            if names is not None and len(names) != width:
                raise FlowshapError(
                    f"Expected {len(names)} columns in {role}, but the array has {width}. "
                    "Pass a frame to match columns by name."
                )
            given = range(width) if names is None else names
        else:
            given = self._data.column_names if self.library == "pyarrow" else self._data.columns
        self._keys = list(given)
        self.names = tuple(as_name(name) for name in self._keys)
        require_distinct(self.names, f"the columns of {role}")
        self._positions = {name: position for position, name in enumerate(self.names)}

    @property
    def named(self) -> bool:
        return self.library != "numpy"

    @property
    def index(self) -> np.ndarray[Any, Any]:
        """A label for each row: a pandas index, or else its position."""
        if self.library != "pandas":
            return np.arange(self.n_rows)
        index = self._data.index.to_numpy()
        return index if index.dtype.kind in "iu" else np.array([str(label) for label in index])

    def column(self, name: Name) -> RawColumn:
        require_known([name], self._positions, f"a column of {self.role}")
        values, dtype, missing = self._values(self._positions[name])
        try:
            cells, labels, ordered, categories = _as_cells(values)
        except TypeError as error:
            raise FlowshapError(
                f"Column {name!r} of {self.role} holds neither numbers nor labels ({error})."
            ) from error
        if np.isinf(cells).any():
            raise FlowshapError(
                f"Column {name!r} of {self.role} is infinite in row {np.isinf(cells).argmax()}. "
                "Replace that with a number or a missing value."
            )
        gaps = np.isnan(cells)
        if values.dtype == object and self.library in ("pandas", "numpy"):
            missing = values.iloc[gaps.argmax()] if gaps.any() else np.nan
        single = getattr(values.dtype, "numpy_dtype", values.dtype) == np.float32
        storage = Storage(dtype, categories, missing, bool(gaps.any()), single)
        return RawColumn(cells, labels, ordered, storage)

    def typed_like(self, other: "Table") -> list[Any]:
        """The columns as pandas Series, with what an array or a lone row cannot tell taken from
        `other`: categories, and the dtype of labels that are all missing."""
        columns = []
        for position, name in enumerate(self.names):
            column = pd.Series(self._values(position)[0]).reset_index(drop=True).infer_objects()
            if name in other._positions:
                column = _typed_like(column, other._values(other._positions[name])[0].dtype)
            columns.append(column)
        return columns

    def _values(self, position: int) -> tuple[Any, Any, Any]:
        """A column's values, its own dtype, and its marker of missing numbers. The values are a
        pandas Series or, for floats, may be an array, which is far quicker to make."""
        if self.library == "pandas":
            series = self._data[self._keys[position]]
            return series.to_numpy() if series.dtype == np.float64 else series, series.dtype, None
        if self.library == "numpy":
            values = self._data[:, position]
            if values.dtype.kind == "f":
                return values, values.dtype, None
            dtype = object if values.dtype.kind in "OUS" else None
            return pd.Series(values, dtype=dtype, copy=False), values.dtype, None
        if self.library == "polars":
            native = self._data.to_series(position)
            dtype, nulls = native.dtype, native.null_count()
            values = native.to_numpy() if dtype.is_float() else native.to_pandas()
        else:
            native = self._data.column(position)
            dtype, nulls, values = native.type, native.null_count, native.to_pandas()
        return values, dtype, np.nan if np.count_nonzero(pd.isna(values)) > nulls else None


def as_name(name: object) -> Name:
    if isinstance(name, str):
        return str(name)
    if isinstance(name, numbers.Integral):
        return int(name)
    raise FlowshapError(f"Names of columns and nodes are strings or integers, not {name!r}.")


def as_names(names: Any) -> tuple[Name, ...]:
    """One name, several or None, as a tuple."""
    if names is None:
        return ()
    several = [names] if isinstance(names, str) or not np.iterable(names) else names
    return tuple(as_name(name) for name in several)


def library_of(value: object) -> str:
    """The top-level package that defines a value's class, found without importing it."""
    return type(value).__module__.partition(".")[0]


def _recognise(data: Frame, role: str) -> tuple[str, Any]:
    if isinstance(data, pd.Series):
        data = pd.DataFrame([data.to_dict()], index=[0 if data.name is None else data.name])
    if isinstance(data, Mapping):
        one_row = all(np.ndim(cell) == 0 for cell in data.values())
        data = pd.DataFrame([data] if one_row else data)
    if isinstance(data, pd.DataFrame):
        return "pandas", data
    if library_of(data) in ("polars", "pyarrow") and hasattr(data, "schema"):
        return library_of(data), data.collect() if hasattr(data, "collect") else data
    array = np.asarray(data)
    if array.dtype.kind == "U" and not isinstance(data, np.ndarray):
        array = np.asarray(data, dtype=object)  # keep the numbers in a mixed list
    if array.ndim not in (1, 2):
        raise FlowshapError(
            f"Expected a pandas, polars or pyarrow table or a 2-D array for {role}, "
            f"not {type(data).__name__} with {array.ndim} dimensions."
        )
    return "numpy", np.atleast_2d(array)


def _typed_like(column: Any, dtype: Any) -> Any:
    if isinstance(dtype, pd.CategoricalDtype):
        new = [label for label in column.dropna().unique() if label not in dtype.categories]
        wider = pd.CategoricalDtype([*dtype.categories, *new], dtype.ordered) if new else dtype
        return column.astype(wider)
    if dtype.kind in "OM" and column.isna().all():
        return column.astype(object).astype(dtype)
    return column


def _as_cells(
    series: Any,
) -> tuple[FloatArray, tuple[Hashable, ...] | None, bool, tuple[Hashable, ...] | None]:
    """Cells, labels, whether those are ordered, and the declared categories."""
    if isinstance(series.dtype, np.dtype) and series.dtype.kind == "f":
        return np.asarray(series, dtype=np.float64), None, False, None
    if isinstance(series.dtype, pd.CategoricalDtype):
        categories = tuple(series.cat.categories.tolist())
        return _from_codes(series.cat.codes), categories, bool(series.cat.ordered), categories
    content = pd.api.types.infer_dtype(series, skipna=True)
    if content in ("boolean", "floating", "integer", "mixed-integer-float", "decimal"):
        cells = series.to_numpy(dtype=np.float64, na_value=np.nan)
        if content == "boolean":
            return cells, (False, True), True, None
        if content != "integer" or not (np.abs(cells) >= _LARGEST_EXACT_INTEGER).any():
            return cells, None, False, None
    codes, labels = pd.factorize(series)
    return _from_codes(codes), tuple(labels.tolist()), False, None


def _from_codes(codes: Any) -> FloatArray:
    return np.where(codes < 0, np.nan, np.asarray(codes, dtype=np.float64))
