"""Building the frames that the model gets, in the caller's library and dtypes."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa

from flowshap.data.columns import STORED_ZERO, Storage
from flowshap.data.quantities import Quantity
from flowshap.data.table import SPARSE
from flowshap.data.units import Unit, objects
from flowshap.types import FloatArray, Frame, IntArray, Name


class Writer(Protocol):
    def dtype(self, unit: Unit, like: Any = None) -> Any:
        """The library's dtype for a unit, in the family of the dtype `like`. For a unit of
        objects, it is one that takes any labels."""

    def exact(self, cells: FloatArray, quantity: Quantity, storage: Storage) -> Any:
        """A column of a quantity's own values."""

    def numbers(self, cells: FloatArray, storage: Storage) -> Any:
        """A numeric column. An integer dtype gives way to floats only if it cannot hold these."""

    def levels(self, labels: Sequence[Hashable], storage: Storage) -> Any:
        """A short column with each label, then a missing cell if the data has any."""

    def take(self, levels: Any, positions: IntArray) -> Any: ...

    def frame(self, names: Sequence[Name], columns: Sequence[Any]) -> Frame: ...


def _as_dtype(cells: FloatArray, dtype: Any) -> Any:
    """`cells` in a NumPy dtype, or unchanged where that would lose more than precision."""
    with np.errstate(invalid="ignore"):
        cast = cells.astype(dtype)
    return cast if cast.dtype.kind not in "biu" or (cast == cells).all() else cells.copy()


def _masked_integers(cells: FloatArray, dtype: Any) -> tuple[Any, Any]:
    """Values and mask for a nullable integer column; the values stay floats if they must."""
    gaps = np.isnan(cells)
    return _as_dtype(np.where(gaps, 0, cells), dtype), gaps


def _with_missing(labels: Sequence[Hashable], storage: Storage) -> list[Any]:
    return [*labels, storage.missing] if storage.has_missing else list(labels)


def _all_categories(labels: Sequence[Hashable], storage: Storage) -> list[Hashable]:
    return list(dict.fromkeys([*(storage.categories or ()), *labels]))


def _arrow_type(unit: Unit) -> Any:
    if unit.dtype == object:
        return pa.null()
    return pa.timestamp(unit.tick, unit.zone) if unit.zone else pa.from_numpy_dtype(unit.dtype)


def from_arrow(dtype: Any, library: str) -> Any:
    """An Arrow type as a dtype of pyarrow, pandas or polars."""
    if library != "polars":
        return pd.ArrowDtype(dtype) if library == "pandas" else dtype
    import polars as pl

    return pl.Series(pa.array([], dtype)).dtype


class NumpyWriter:
    def dtype(self, unit: Unit, like: Any = None) -> Any:
        return unit.dtype

    def exact(self, cells: FloatArray, quantity: Quantity, storage: Storage) -> Any:
        values, gaps = quantity.values(cells), np.isnan(cells)
        if gaps.any():
            values = values.astype(object) if values.dtype.kind in "iu" else values
            values[gaps] = storage.missing
            if storage.dtype.kind in "iu":
                return values
        cast = values.astype(storage.dtype, copy=False)
        too_coarse = cast.dtype.kind in "Mm" and not np.array_equal(cast, values, equal_nan=True)
        return values if too_coarse else cast

    def numbers(self, cells: FloatArray, storage: Storage) -> Any:
        return _as_dtype(cells, storage.dtype)

    def levels(self, labels: Sequence[Hashable], storage: Storage) -> Any:
        plain = storage.dtype.kind != "O" and not storage.has_missing
        return np.array(labels) if plain else objects(_with_missing(labels, storage))

    def take(self, levels: Any, positions: IntArray) -> Any:
        return levels[positions]

    def frame(self, names: Sequence[Name], columns: Sequence[Any]) -> Frame:
        return np.stack(columns).T


@dataclass(frozen=True)
class SparseWriter(NumpyWriter):
    """A column is its length, its stored rows, and their values."""

    container: str

    def exact(self, cells: FloatArray, quantity: Quantity, storage: Storage) -> Any:
        rows = np.flatnonzero(cells)
        return len(cells), rows, super().exact(cells[rows], quantity, storage)

    def numbers(self, cells: FloatArray, storage: Storage) -> Any:
        rows = np.flatnonzero(cells)
        stored = cells[rows]
        return len(cells), rows, _as_dtype(stored * (stored != STORED_ZERO), storage.dtype)

    def frame(self, names: Sequence[Name], columns: Sequence[Any]) -> Frame:
        from scipy import sparse

        lengths, rows, values = zip(*columns, strict=True)
        starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
        parts = np.concatenate(values), np.concatenate(rows, dtype=np.int32), starts
        matrix = sparse.csc_array(parts, shape=(lengths[0], len(columns)))
        return getattr(sparse, self.container)(matrix)


class PandasWriter:
    def dtype(self, unit: Unit, like: Any = None) -> Any:
        if isinstance(like, pd.ArrowDtype):
            return pd.ArrowDtype(_arrow_type(unit))
        if isinstance(like, pd.SparseDtype):
            return pd.SparseDtype(unit.dtype, like.fill_value)
        if unit.is_time or like is None or isinstance(like, np.dtype):
            return unit.pandas_dtype
        return pd.array(np.empty(0, unit.dtype)).dtype

    def exact(self, cells: FloatArray, quantity: Quantity, storage: Storage) -> Any:
        dtype, gaps = storage.dtype, np.isnan(cells)
        if isinstance(dtype, pd.ArrowDtype):
            native = Storage(dtype.pyarrow_dtype)
            return pd.arrays.ArrowExtensionArray(ArrowWriter().exact(cells, quantity, native))
        values = quantity.values(cells)
        if quantity.boxed:
            values[gaps] = storage.missing
            column = pd.Series(values, dtype=object, copy=False)
        elif quantity.unit.is_time:
            column = pd.Series(quantity.unit.index(values).where(~gaps))
        else:
            column = pd.Series(pd.arrays.IntegerArray(values, gaps) if gaps.any() else values)
            if gaps.any() and isinstance(dtype, np.dtype):
                return column
        return column if column.dtype == dtype else column.astype(dtype)

    def numbers(self, cells: FloatArray, storage: Storage) -> Any:
        dtype = storage.dtype
        if isinstance(dtype, np.dtype):
            return _as_dtype(cells, dtype)
        if isinstance(dtype, pd.SparseDtype):
            return pd.arrays.SparseArray(
                _as_dtype(cells, dtype.subtype), fill_value=dtype.fill_value
            )
        if dtype.kind in "iu":
            values, gaps = _masked_integers(cells, dtype.numpy_dtype)
            if values.dtype.kind == "f":
                return cells.copy()
            return pd.arrays.IntegerArray(values, gaps).astype(dtype)
        return pd.array(cells, dtype="Float64").astype(dtype)

    def levels(self, labels: Sequence[Hashable], storage: Storage) -> Any:
        dtype = storage.dtype
        if storage.categories is not None:
            categories = _all_categories(labels, storage)
            if len(categories) > len(storage.categories):
                dtype = pd.CategoricalDtype(categories, dtype.ordered)
        elif storage.has_missing and isinstance(dtype, np.dtype) and dtype.kind in "biu":
            dtype = object
        elif storage.has_missing and isinstance(dtype, pd.SparseDtype) and dtype.kind == "b":
            dtype = pd.SparseDtype(object, dtype.fill_value)
        return pd.Series(_with_missing(labels, storage), dtype=dtype)

    def take(self, levels: Any, positions: IntArray) -> Any:
        # Naming the dtype stops pandas from turning objects into its string dtype.
        return pd.Series(levels.array.take(positions), dtype=levels.dtype, copy=False)

    def frame(self, names: Sequence[Name], columns: Sequence[Any]) -> Frame:
        return pd.DataFrame(dict(zip(names, columns, strict=True)), copy=False)


class ArrowWriter:
    def dtype(self, unit: Unit, like: Any = None) -> Any:
        return _arrow_type(unit)

    def exact(self, cells: FloatArray, quantity: Quantity, storage: Storage) -> Any:
        if not quantity.boxed:
            return pa.array(quantity.values(cells), mask=np.isnan(cells)).cast(storage.dtype)
        with suppress(pa.ArrowInvalid):  # a made-up number may have too many digits for the dtype
            return pa.array(quantity.objects(cells), type=storage.dtype)
        return pa.array(cells, from_pandas=True)

    def numbers(self, cells: FloatArray, storage: Storage) -> Any:
        if pa.types.is_integer(storage.dtype):
            values, gaps = _masked_integers(cells, storage.dtype.to_pandas_dtype())
            return pa.array(values, mask=gaps)
        return pa.array(cells, from_pandas=storage.missing is None).cast(storage.dtype, safe=False)

    def levels(self, labels: Sequence[Hashable], storage: Storage) -> Any:
        dtype, cells = storage.dtype, _with_missing(labels, storage)
        if not pa.types.is_dictionary(dtype):
            return pa.array(cells, type=None if pa.types.is_null(dtype) else dtype)
        categories = _all_categories(labels, storage)
        position = {label: index for index, label in enumerate(categories)}
        return pa.DictionaryArray.from_arrays(
            pa.array([position.get(cell) for cell in cells], type=dtype.index_type),
            pa.array(categories, type=dtype.value_type),
            ordered=dtype.ordered,
        )

    def take(self, levels: Any, positions: IntArray) -> Any:
        if pa.types.is_string_view(levels.type):  # Arrow cannot take from these
            return levels.cast(pa.large_string()).take(positions).cast(levels.type)
        return levels.take(positions)

    def frame(self, names: Sequence[Name], columns: Sequence[Any]) -> Frame:
        return pa.table(list(columns), names=list(names))


class PolarsWriter:
    def dtype(self, unit: Unit, like: Any = None) -> Any:
        return from_arrow(_arrow_type(unit), "polars")

    def exact(self, cells: FloatArray, quantity: Quantity, storage: Storage) -> Any:
        import polars as pl

        if quantity.boxed is int:
            with suppress(TypeError):
                return pl.Series(values=quantity.objects(cells).tolist(), dtype=storage.dtype)
            return pl.Series(values=cells.copy(), nan_to_null=True)
        native = Storage(pl.Series(dtype=storage.dtype).to_arrow().type)
        column = ArrowWriter().exact(cells, quantity, native)
        return pl.Series(column).cast(pl.Float64 if column.type == pa.float64() else storage.dtype)

    def numbers(self, cells: FloatArray, storage: Storage) -> Any:
        import polars as pl

        floats = pl.Series(values=cells.copy(), nan_to_null=storage.missing is None)
        cast = floats.cast(storage.dtype, strict=False)
        return floats if storage.dtype.is_integer() and cast.ne_missing(floats).any() else cast

    def levels(self, labels: Sequence[Hashable], storage: Storage) -> Any:
        import polars as pl

        dtype = storage.dtype
        if dtype == pl.Enum:
            dtype = pl.Enum(_all_categories(labels, storage))
        cells = _with_missing(labels, storage)
        return pl.Series(values=cells, dtype=None if dtype == pl.Null else dtype)

    def take(self, levels: Any, positions: IntArray) -> Any:
        return levels.gather(positions)

    def frame(self, names: Sequence[Name], columns: Sequence[Any]) -> Frame:
        import polars as pl

        return pl.DataFrame(dict(zip(names, columns, strict=True)))


WRITERS: dict[str, Writer] = {
    "numpy": NumpyWriter(),
    "pandas": PandasWriter(),
    "pyarrow": ArrowWriter(),
    "polars": PolarsWriter(),
    **{container: SparseWriter(container) for container in SPARSE},
}
