"""Reading the caller's data, whichever library holds it, one column at a time."""

import numbers
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from flowshap import limits
from flowshap.data.columns import STORED_ZERO, RawColumn, Storage, read_column
from flowshap.data.quantities import LARGEST_EXACT_INTEGER
from flowshap.data.segments import Segments
from flowshap.data.tensors import TensorType, from_tensor, tensor_type
from flowshap.errors import FlowshapError, listing, require_distinct, require_known
from flowshap.types import FloatArray, Frame, Name

FRAMES = ("pandas", "polars", "pyarrow")
SPARSE = tuple(
    f"{layout}_{kind}"
    for layout in ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")
    for kind in ("array", "matrix")
)
"""SciPy's classes. Each counts as a library, as the model gets the caller's own."""


class Table:
    """A view of a frame, a dense or sparse array, or one row given as a Series, a mapping or a
    flat list."""

    tensor: TensorType | None = None
    segments: Segments | None = None
    """Set where the columns stand for rows that are arrays."""

    def __init__(self, data: Frame, role: str, names: Sequence[Name] | None = None) -> None:
        """`role` names the data in messages. `names` name the columns of an array."""
        self.role, self.tensor = role, tensor_type(data)
        self.library, self._data = _recognise(from_tensor(data), role)
        self.loose = isinstance(data, pd.Series | Mapping | list | tuple)
        """Whether the dtypes are guesses."""
        self.indexed = isinstance(data, pd.DataFrame)
        """Whether the caller labelled the rows."""
        self.n_rows, width = self._data.shape
        if not self.n_rows or not width:
            raise FlowshapError(f"There are no {'rows' if width else 'columns'} in {role}.")
        if not self.named:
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
        return self.library in FRAMES

    @property
    def sparse(self) -> bool:
        return self.library in SPARSE

    @property
    def index(self) -> np.ndarray[Any, Any]:
        """A label for each row: a pandas index, or else its position."""
        if self.library != "pandas":
            return np.arange(self.n_rows)
        index = self._data.index.to_numpy(copy=True)  # a view would keep other rows' labels alive
        return index if index.dtype.kind in "iu" else np.array([str(label) for label in index])

    def aligned(self, by_row: Any, name: str) -> Any:
        """`by_row` in the order of the rows. A pandas object is matched with a pandas frame by
        index, and all else by position."""
        if not self.indexed or not isinstance(by_row, pd.Series | pd.DataFrame):
            return by_row
        ours, theirs = self._data.index, by_row.index
        if ours.equals(theirs):
            return by_row
        if not (ours.is_unique and theirs.is_unique):
            fault = "labels repeat in them"
        elif len(lacking := ours[theirs.get_indexer(ours) < 0]):
            fault = f"`{name}` lacks {listing(lacking[:3].tolist())}"
        elif len(lacking := theirs[ours.get_indexer(theirs) < 0]):
            fault = f"{self.role} lacks {listing(lacking[:3].tolist())}"
        else:
            return by_row.iloc[theirs.get_indexer(ours)]
        raise FlowshapError(
            f"`{name}` is matched with {self.role} by index, but the indexes differ and {fault}. "
            f"Give both the same index, or pass `{name}.to_numpy()` to match by position."
        )

    def column(self, name: Name) -> RawColumn:
        require_known([name], self._positions, f"a column of {self.role}")
        position = self._positions[name]
        values, dtype, missing = self._values(position)
        try:
            raw = read_column(values, Storage(dtype, missing=missing, library=self.library))
        except (TypeError, OverflowError) as error:
            raise FlowshapError(
                f"Column {name!r} of {self.role} holds neither numbers nor labels ({error})."
            ) from error
        if not raw.finite and np.isinf(raw.cells).any():
            raise FlowshapError(
                f"Column {name!r} of {self.role} is infinite in row "
                f"{np.isinf(raw.cells).argmax()}. Replace that with a number or a missing value."
            )
        if self.sparse:
            raw = self._with_stored_zeros(raw, position)
        return replace(raw, loose=True) if self.loose else raw

    def doubles(self, names: Sequence[Name]) -> FloatArray | None:
        """A copy of those columns at once, if the table is all float64 and nowhere infinite."""
        if self.library not in ("pandas", "numpy") or len(names) != len(self.names):
            return None
        dtypes = set(self._data.dtypes) if self.named else {self._data.dtype}
        if dtypes != {np.dtype(np.float64)} or self._positions.keys() != set(names):
            return None
        matrix = self._data.to_numpy() if self.named else self._data
        cells: FloatArray = matrix.T.take([self._positions[name] for name in names], axis=0).T
        return None if np.isinf(cells).any() else cells

    def typed_like(self, other: "Table") -> list[Any]:
        """The columns as pandas Series, with what an array or a lone row cannot tell taken from
        `other`: each dtype that holds the column's values."""
        columns = []
        for position, name in enumerate(self.names):
            column = self._series(position)
            if name in other._positions and (not other.loose or column.isna().all()):
                column = _typed_like(column, other._values(other._positions[name])[0].dtype)
            columns.append(column)
        return columns

    def as_pandas(self) -> "Table":
        """An array as a frame, with the dtypes that pandas would guess."""
        columns = {name: self._series(position) for position, name in enumerate(self.names)}
        table = Table(pd.DataFrame(columns), self.role)
        table.indexed = False
        return table

    def _series(self, position: int) -> Any:
        return pd.Series(self._values(position)[0]).reset_index(drop=True).infer_objects()

    def _values(self, position: int) -> tuple[Any, Any, Any]:
        """A column's values, its own dtype, and its marker of missing numbers. The values are a
        pandas Series or, where that is quicker to make, a NumPy array."""
        if self.library == "pandas":
            series = self._data[self._keys[position]]
            return series, series.dtype, None
        if self.library == "numpy":
            return self._data[:, position], self._data.dtype, None
        if self.sparse:
            rows, stored = self._stored(position)
            values = np.zeros(self.n_rows, np.uint8 if stored.dtype == bool else stored.dtype)
            values[rows] = stored
            return values, stored.dtype, None
        if self.library == "polars":
            native = self._data.to_series(position)
            dtype, nulls, values = native.dtype, native.null_count(), _from_polars(native)
        else:
            native = self._data.column(position)
            dtype, nulls, values = native.type, native.null_count, _from_arrow(native)
        return values, dtype, np.nan if np.count_nonzero(pd.isna(values)) > nulls else None

    def _stored(self, position: int) -> tuple[Any, Any]:
        part = slice(*self._data.indptr[position : position + 2])
        return self._data.indices[part], self._data.data[part]

    def _with_stored_zeros(self, raw: RawColumn, position: int) -> RawColumn:
        rows, stored = self._stored(position)
        if stored.all() or raw.storage.quantity or raw.labels:
            return raw
        raw.cells[rows[stored == 0]] = STORED_ZERO
        return replace(raw, storage=replace(raw.storage, stores_zeros=True))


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
    if hasattr(data, "tocsc"):
        return _recognise_sparse(data, role)
    if isinstance(data, Mapping):
        one_row = all(np.ndim(cell) == 0 for cell in data.values())
        data = pd.DataFrame([data] if one_row else data)
    if isinstance(data, pd.DataFrame):
        return "pandas", data
    if library_of(data) in ("polars", "pyarrow") and hasattr(data, "schema"):
        return library_of(data), data.collect() if hasattr(data, "collect") else data
    array = np.asarray(data)
    if not isinstance(data, np.ndarray) and _may_have_cast(array):
        array = np.asarray(data, dtype=object)
    if array.ndim not in (1, 2):
        raise FlowshapError(
            f"Expected a pandas, polars or pyarrow table or a 2-D array for {role}, "
            f"not {type(data).__name__} with {array.ndim} dimensions. Rows of several axes are "
            "for `explain` and `sage`."
        )
    return "numpy", np.atleast_2d(array)


def _may_have_cast(array: Any) -> bool:
    """NumPy turns the numbers of a mixed list into text, and rounds its large integers."""
    if array.dtype.kind == "f":
        return bool((np.abs(array) >= LARGEST_EXACT_INTEGER).any())
    return bool(array.dtype.kind == "U")


def _recognise_sparse(data: Any, role: str) -> tuple[str, Any]:
    library = next(kind.__name__ for kind in type(data).__mro__ if kind.__name__ in SPARSE)
    matrix = data.reshape(1, -1) if data.ndim == 1 else data
    limits.SPARSE_CELLS.check(matrix.shape[0] * matrix.shape[1], f"The sparse matrix of {role}")
    matrix = matrix.tocsc(copy=True)
    matrix.sum_duplicates()
    return library, matrix


def _from_polars(series: Any) -> Any:
    dtype = series.dtype
    if str(dtype).endswith("Int128"):  # neither NumPy nor Arrow has these
        return np.array(series.to_list(), dtype=object)
    if dtype.is_float() or (dtype.is_integer() and not series.null_count()):
        return series.to_numpy()
    if dtype.is_numeric() or dtype.is_temporal():
        return _from_arrow(series.to_arrow())
    return series.to_pandas()


def _from_arrow(column: Any) -> Any:
    """pandas' own dtypes would round large integers that have gaps, and make objects of dates."""
    if pd.ArrowDtype(column.type).kind in "iuMm" or pa.types.is_decimal(column.type):
        return pd.Series(pd.arrays.ArrowExtensionArray(column))
    return column.to_pandas()


def _typed_like(column: Any, dtype: Any) -> Any:
    if isinstance(dtype, pd.CategoricalDtype):
        new = [label for label in column.dropna().unique() if label not in dtype.categories]
        wider = pd.CategoricalDtype([*dtype.categories, *new], dtype.ordered) if new else dtype
        return column.astype(wider)
    gaps = column.isna()
    with suppress(ArithmeticError, NotImplementedError, TypeError, ValueError):
        with np.errstate(all="ignore"):
            cast = (column.astype(object) if gaps.all() else column).astype(dtype)
        if cast.isna().equals(gaps) and cast[~gaps].tolist() == column[~gaps].tolist():
            return cast
    return column
