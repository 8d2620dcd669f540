"""Building the frames that the model gets, in the caller's library and dtypes."""

from collections.abc import Hashable, Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd

from flowshap.data.table import Storage
from flowshap.types import FloatArray, Frame, IntArray, Name


class Writer(Protocol):
    def double(self) -> Any:
        """The library's 64-bit float."""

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
    return cast if cast.dtype.kind not in "iu" or (cast == cells).all() else cells.copy()


def _masked_integers(cells: FloatArray, dtype: Any) -> tuple[Any, Any]:
    """Values and mask for a nullable integer column; the values stay floats if they must."""
    gaps = np.isnan(cells)
    return _as_dtype(np.where(gaps, 0, cells), dtype), gaps


def _with_missing(labels: Sequence[Hashable], storage: Storage) -> list[Any]:
    return [*labels, storage.missing] if storage.has_missing else list(labels)


def _all_categories(labels: Sequence[Hashable], storage: Storage) -> list[Hashable]:
    return list(dict.fromkeys([*(storage.categories or ()), *labels]))


class NumpyWriter:
    def double(self) -> Any:
        return np.dtype(np.float64)

    def numbers(self, cells: FloatArray, storage: Storage) -> Any:
        return _as_dtype(cells, storage.dtype)

    def levels(self, labels: Sequence[Hashable], storage: Storage) -> Any:
        plain = storage.dtype.kind != "O" and not storage.has_missing
        return np.array(_with_missing(labels, storage), dtype=None if plain else object)

    def take(self, levels: Any, positions: IntArray) -> Any:
        return levels[positions]

    def frame(self, names: Sequence[Name], columns: Sequence[Any]) -> Frame:
        return np.stack(columns).T


class PandasWriter:
    def double(self) -> Any:
        return np.dtype(np.float64)

    def numbers(self, cells: FloatArray, storage: Storage) -> Any:
        dtype = storage.dtype
        if isinstance(dtype, np.dtype):
            return _as_dtype(cells, dtype)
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
        return pd.Series(_with_missing(labels, storage), dtype=dtype)

    def take(self, levels: Any, positions: IntArray) -> Any:
        # Naming the dtype stops pandas from turning objects into its string dtype.
        return pd.Series(levels.array.take(positions), dtype=levels.dtype, copy=False)

    def frame(self, names: Sequence[Name], columns: Sequence[Any]) -> Frame:
        return pd.DataFrame(dict(zip(names, columns, strict=True)), copy=False)


class ArrowWriter:
    def double(self) -> Any:
        import pyarrow as pa

        return pa.float64()

    def numbers(self, cells: FloatArray, storage: Storage) -> Any:
        import pyarrow as pa

        if pa.types.is_integer(storage.dtype):
            values, gaps = _masked_integers(cells, storage.dtype.to_pandas_dtype())
            return pa.array(values, mask=gaps)
        return pa.array(cells, from_pandas=storage.missing is None).cast(storage.dtype, safe=False)

    def levels(self, labels: Sequence[Hashable], storage: Storage) -> Any:
        import pyarrow as pa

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
        return levels.take(positions)

    def frame(self, names: Sequence[Name], columns: Sequence[Any]) -> Frame:
        import pyarrow as pa

        return pa.table(list(columns), names=list(names))


class PolarsWriter:
    def double(self) -> Any:
        import polars as pl

        return pl.Float64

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
}
