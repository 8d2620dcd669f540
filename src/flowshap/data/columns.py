"""Reading one column of the caller's, of any dtype, as floats and what they stand for."""

import datetime as dt
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from flowshap.data.quantities import LARGEST_EXACT_INTEGER, Quantity
from flowshap.data.units import DAYS, Unit, objects, unbox
from flowshap.types import AnyArray, BoolArray, FloatArray, IntArray

STORED_ZERO = 2.0**-200
"""The cell of a 0 that a sparse matrix stores. XGBoost takes that for a number, and the zeros
that the matrix leaves out for missing. To trees and to sums, this cell is still 0."""

_TIMES = (dt.date, dt.timedelta, np.datetime64, np.timedelta64, pd.Period)


@dataclass(frozen=True)
class Twin:
    """A label that Python or pandas takes for another of its column, though a model may not:
    1.0 beside 1, or None where other missing cells are NaN. A vector, such as an
    embedding, is held so too, as it cannot be hashed."""

    value: Any = field(compare=False)
    key: str

    @classmethod
    def of(cls, value: Any) -> "Twin":
        return cls(value, repr(value.tolist() if isinstance(value, np.ndarray) else value))


@dataclass(frozen=True)
class Storage:
    """How the caller's library holds a column, so that the model gets it back the same way."""

    dtype: Any
    categories: tuple[Hashable, ...] | None = None
    missing: Any = None
    """What marks a missing cell where the dtype allows a choice, such as None or NaN."""
    has_missing: bool = False
    number_type: np.dtype[Any] | None = None
    """For integers and floats of a fixed width, NumPy's name for the dtype."""
    quantity: Quantity | None = None
    """For a numeric column whose values are not simply its cells."""
    stores_zeros: bool = False
    library: str = "pandas"

    @property
    def single_precision(self) -> bool:
        return self.number_type == np.float32

    @property
    def identity(self) -> tuple[Any, ...]:
        """All that explained rows can change."""
        exact = self.quantity and self.quantity.identity
        return str(self.dtype), self.has_missing, type(self.missing), self.stores_zeros, exact

    @property
    def holds_objects(self) -> bool:
        return isinstance(self.dtype, np.dtype) and self.dtype.kind == "O"

    def of_numbers(self, number_type: np.dtype[Any], has_missing: bool) -> "Storage":
        """Spelt out, as `replace` would take longer than reading a short column does."""
        return Storage(
            self.dtype, None, self.missing, has_missing, number_type, None, False, self.library
        )

    def in_pandas(self) -> "Storage":
        """Of a column of times, whichever library holds it."""
        assert self.quantity is not None
        unit = self.quantity.unit
        dtype = np.dtype(object) if self.quantity.boxed else unit.pandas_dtype
        return Storage(dtype, quantity=self.quantity)

    @property
    def sort(self) -> str:
        """Of a numeric column."""
        return self.quantity.unit.sort if self.quantity else "numbers"


@dataclass(frozen=True)
class RawColumn:
    """A column as floats: the nearest to its values or, with `labels`, positions in those.
    NaN is missing."""

    cells: FloatArray
    storage: Storage
    labels: tuple[Hashable, ...] | None = None
    """Those of an object column include its markers of missing cells."""
    ordered: bool = False
    values: AnyArray | None = None
    """Beside `cells`: the exact values of a quantity."""
    loose: bool = False
    """Whether the dtype was guessed, as for a dict, and not chosen by the caller."""
    finite: bool = False
    """Set where reading has already shown that no cell is infinite."""

    def as_labels(self) -> Self:
        if self.labels is not None:
            return self
        gaps, quantity = np.isnan(self.cells), self.storage.quantity
        if quantity and self.values is not None:
            present = quantity.box(self.values[~gaps])
        else:
            present = self.cells[~gaps].astype(self.storage.number_type).astype(object)
        cells = np.full(len(gaps), self.storage.missing, dtype=object)
        cells[~gaps] = present
        codes, labels = _factorize_by_type(cells)
        return replace(self, cells=codes.astype(np.float64), labels=labels, values=None)

    def as_quantities(self) -> "RawColumn":
        """Labels read again by their values, as a category of numbers or of dates can be."""
        if self.labels is None:
            return self
        labels = [int(x) if isinstance(x, bool | np.bool_) else x for x in self.labels]
        cells = objects([*labels, None])[np.fmin(self.cells, len(labels)).astype(np.intp)]
        if pd.isna(cells).all():
            return RawColumn(np.full(len(cells), np.nan), self.storage, loose=True)
        return replace(_read_objects(cells, Storage(cells.dtype)), loose=True)


def read_column(values: Any, storage: Storage) -> RawColumn:
    """`values` are a NumPy array or a pandas Series. `storage` has their dtype in the caller's
    library, which the result completes."""
    dtype = values.dtype
    if isinstance(dtype, np.dtype):
        return _read_array(values if isinstance(values, np.ndarray) else values.values, storage)
    if isinstance(dtype, pd.SparseDtype):
        return _read_array(values.sparse.to_dense().to_numpy(), storage)
    if isinstance(dtype, pd.CategoricalDtype):
        codes, categories = values.array.codes, tuple(dtype.categories.tolist())
        storage = replace(storage, categories=categories, has_missing=bool(codes.min() < 0))
        return RawColumn(_from_codes(codes), storage, categories, bool(dtype.ordered))
    gaps = np.asarray(values.array.isna())
    storage = replace(storage, has_missing=bool(gaps.any()))
    if isinstance(dtype, pd.PeriodDtype):
        unit = Unit(np.dtype(np.int64), frequency=values.array.freqstr)
        return _read_exact(unit, values.array.asi8, gaps, storage)
    if isinstance(dtype, pd.DatetimeTZDtype):
        moments = values.dt.tz_convert(None).to_numpy()
        return _read_exact(Unit(moments.dtype, dtype.tz), moments, gaps, storage)
    if dtype.kind in "iu":
        return _read_integers(values.to_numpy(dtype.numpy_dtype, na_value=0), gaps, storage)
    if dtype.kind in "fb":
        cells = values.to_numpy(dtype=np.float64, na_value=np.nan)
        if dtype.kind == "b":
            return RawColumn(cells, storage, (False, True), True)
        return RawColumn(cells, replace(storage, number_type=dtype.numpy_dtype))
    if isinstance(dtype, pd.ArrowDtype) and dtype.kind in "Mm":
        return _read_arrow_times(values, gaps, storage)
    if dtype.type is Decimal and not gaps.all():
        return _read_objects(values.to_numpy(dtype=object), storage)
    codes, labels = pd.factorize(values)
    return RawColumn(_from_codes(codes), storage, tuple(labels.tolist()))


def _read_array(values: AnyArray, storage: Storage) -> RawColumn:
    kind = values.dtype.kind
    if kind == "f" and values.dtype.itemsize <= 8:
        cells = np.asarray(values, dtype=np.float64)
        finite = bool(np.isfinite(cells).all())
        return RawColumn(cells, storage.of_numbers(values.dtype, not finite), finite=finite)
    if kind in "iu":
        return _read_integers(values, np.zeros(len(values), dtype=bool), storage)
    if kind == "b":
        return RawColumn(values.astype(np.float64), storage, (False, True), True)
    if kind in "Mm":
        unit = Unit.of_times(values.dtype)
        return _read_exact(unit, values.astype(unit.dtype), np.isnat(values), storage)
    return _read_objects(values.astype(object, copy=False), storage)


def _read_integers(values: AnyArray, gaps: BoolArray, storage: Storage) -> RawColumn:
    cells = values.astype(np.float64)
    huge = max(-cells.min(), cells.max()) >= LARGEST_EXACT_INTEGER
    cells[gaps] = np.nan
    storage = storage.of_numbers(values.dtype, storage.has_missing)
    if huge:
        return _read_exact(Unit(values.dtype), values, gaps, storage)
    return RawColumn(cells, storage)


def _read_exact(unit: Unit, values: AnyArray, gaps: BoolArray, storage: Storage) -> RawColumn:
    storage = replace(storage, has_missing=bool(gaps.any()), quantity=Quantity(unit))
    return RawColumn(np.where(gaps, np.nan, unit.cells(values)), storage, values=values)


def _read_arrow_times(series: Any, gaps: BoolArray, storage: Storage) -> RawColumn:
    dtype, values = series.dtype.pyarrow_dtype, np.asarray(pa.array(series))
    zone = pd.Timestamp(0, tz=getattr(dtype, "tz", None)).tzinfo
    unit = Unit(DAYS if pa.types.is_date(dtype) else values.dtype, zone)
    return _read_exact(unit, values.astype(unit.dtype), gaps, storage)


def _read_objects(values: AnyArray, storage: Storage) -> RawColumn:
    if pd.api.types.infer_dtype(values, skipna=False) == "string":
        codes, texts = pd.factorize(values)
        storage = replace(storage, missing=np.nan) if storage.holds_objects else storage
        return RawColumn(codes.astype(np.float64), storage, tuple(texts))
    gaps = pd.isna(values)
    present = values[~gaps]
    if storage.holds_objects:
        markers = {type(marker).__name__: marker for marker in values[gaps]}
        storage = replace(storage, missing=markers[max(markers)] if markers else np.nan)
    storage = replace(storage, has_missing=bool(gaps.any()))
    types = set(map(type, present))
    if types and (measured := _measure(present, types)):
        cells = np.full(len(values), np.nan)
        cells[~gaps], quantity = measured
        return RawColumn(cells, replace(storage, quantity=quantity), values=values)
    if types & {list, np.ndarray}:
        values = objects([Twin.of(x) if isinstance(x, list | np.ndarray) else x for x in values])
    codes, labels = _factorize_by_type(values)
    flags = bool(types) and types <= {bool, np.bool_}
    return RawColumn(codes.astype(np.float64), storage, labels, ordered=flags)


def _measure(present: AnyArray, types: set[type]) -> tuple[FloatArray, Quantity] | None:
    """The cells of objects that are all numbers, or all times of one sort."""
    if all(issubclass(kind, _TIMES) for kind in types):
        which, distinct = pd.factorize(present)
        if not (unboxed := unbox(distinct.tolist())):
            return None
        unit, values = unboxed
        boxed = max(types, key=lambda kind: (kind is not dt.date, kind.__name__))
        return unit.cells(values)[which], Quantity(unit, boxed)
    if bool in types or not all(issubclass(kind, Real | Decimal) for kind in types):
        return None
    boxed = min(types, key=lambda kind: (kind is not float, kind.__name__))
    decimals = [x for x in present if type(x) is Decimal] if boxed is Decimal else []
    places = max([0, *(-int(x.as_tuple().exponent) for x in decimals if x.is_finite())])
    return present.astype(np.float64), Quantity(Unit(np.dtype(object)), boxed, places)


def _factorize_by_type(values: AnyArray) -> tuple[IntArray, tuple[Hashable, ...]]:
    """Tells apart 1, 1.0 and True, and None and NaN, which pandas takes for the same."""
    codes = pd.factorize(values)[0]
    kinds = pd.factorize(objects(list(map(type, values))))[0]
    codes = pd.factorize(codes * (kinds.max() + 1) + kinds)[0]
    first = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    return codes, tuple(values[first])


def _from_codes(codes: Any) -> FloatArray:
    return np.where(codes < 0, np.nan, np.asarray(codes, dtype=np.float64))
