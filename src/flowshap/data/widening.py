"""Numbers and times from other data, made to fit the way that the background holds a column.

The model gets the background's dtype. That gives way to a wider one where it would round a value,
or where arithmetic on integers would wrap round in it but not in the other data's own dtype.
"""

from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from flowshap.data.columns import STORED_ZERO, RawColumn, Storage
from flowshap.data.quantities import LARGEST_EXACT_INTEGER, Quantity
from flowshap.data.units import Unit, objects
from flowshap.data.writers import WRITERS, from_arrow
from flowshap.types import AnyArray, FloatArray

_INT64, _UINT64, _DOUBLE = np.dtype(np.int64), np.dtype(np.uint64), np.dtype(np.float64)
_MOST_DECIMAL_DIGITS = 38


class NoCommonDtype(Exception):
    """No dtype holds both the background's values and the new ones."""


def fit_into(raw: RawColumn, storage: Storage) -> tuple[FloatArray, Storage]:
    """The cells of a numeric column, and `storage` or, if that cannot hold them, a wider one."""
    if raw.storage.stores_zeros and not storage.stores_zeros:
        storage = replace(storage, stores_zeros=True)
    theirs, ours = raw.storage.quantity, storage.quantity
    alike = not theirs and storage.number_type is raw.storage.number_type
    if not ours and (alike or storage.number_type == np.float64):
        return raw.cells, storage
    present = ~np.isnan(raw.cells)
    values = raw.values[present] if raw.values is not None else None
    if not present.any():
        return raw.cells, storage
    if ours and ours.boxed:
        if theirs is None or values is None:
            return raw.cells, storage
        if raw.loose or not theirs.boxed:
            values = _preferring(ours.values(raw.cells[present]), theirs.box(values))
        storage = _with_room_for_decimals(storage, raw.storage)
    else:
        exact = theirs.unboxed(values) if theirs and values is not None else None
        if ours and ours.unit.is_time:
            assert exact is not None
            storage, values = _fit_times(storage, ours, exact[1])
        else:
            storage, values = _fit_numbers(storage, raw, None if exact is None else exact[1])
    if storage.quantity is None or values is None:
        return raw.cells, storage
    cells = raw.cells.copy()
    cells[present], quantity = storage.quantity.encode(cells[present], values)
    return cells, storage if quantity is storage.quantity else replace(storage, quantity=quantity)


def _preferring(ours: AnyArray, theirs: AnyArray) -> AnyArray:
    """Where the other data gives an equal value in another type, the column's own type."""

    def same(one: Any, other: Any) -> bool:
        if isinstance(other, pd.Timestamp):
            return bool(pd.Timestamp(one) == other)
        return bool(one == other or (isinstance(other, float) and float(one) == other))

    return objects([a if same(a, b) else b for a, b in zip(ours, theirs, strict=True)])


def _with_room_for_decimals(storage: Storage, other: Storage) -> Storage:
    """Arrow's and polars' decimals have a fixed number of digits."""
    ours, theirs = storage.quantity, other.quantity
    if not (ours and theirs and ours.boxed is Decimal) or isinstance(storage.dtype, np.dtype):
        return storage
    has_room = other.holds_objects and theirs.places <= ours.places
    if has_room or str(storage.dtype) == str(other.dtype):
        return storage
    dtype = pa.decimal128(_MOST_DECIMAL_DIGITS, max(ours.places, theirs.places))
    return replace(storage, dtype=from_arrow(dtype, storage.library))


def _fit_times(storage: Storage, ours: Quantity, values: AnyArray) -> tuple[Storage, AnyArray]:
    if _holds_times(ours.unit.dtype, values):
        return storage, values.astype(ours.unit.dtype)
    if not _holds_times(values.dtype, ours.values(ours.taken)):
        raise NoCommonDtype
    return _retyped(storage, replace(ours.unit, dtype=values.dtype)), values


def _holds_times(dtype: np.dtype[Any], times: AnyArray) -> bool:
    try:
        return bool((times.astype(dtype).astype(times.dtype) == times).all())
    except OverflowError:  # before NumPy 2.5, they wrap round instead
        return False


def _fit_numbers(
    storage: Storage, raw: RawColumn, integers: AnyArray | None
) -> tuple[Storage, AnyArray | None]:
    """`integers` are the exact values, if those are objects or too large for floats."""
    ours, cells = storage.number_type, raw.cells[~np.isnan(raw.cells)]
    if ours is None:
        return storage, None
    if ours.kind == "f":
        cells = cells[cells != STORED_ZERO]
        with np.errstate(over="ignore"):
            fits = np.array_equal(cells.astype(ours), cells)
        return storage if fits else _retyped(storage, Unit(_DOUBLE)), None
    low, high = (int(end(cells if integers is None else integers)) for end in (np.min, np.max))
    theirs = raw.storage.number_type
    wanted = ours
    if not raw.loose:
        wanted = np.promote_types(ours, _INT64 if theirs is None or theirs.kind == "f" else theirs)
    if storage.quantity:
        held = storage.quantity.values(storage.quantity.taken).tolist()
        low, high = min([low, *held[:1]]), max([high, *held[-1:]])
    for dtype in (wanted, _INT64, _UINT64):
        if dtype.kind != "f" and np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
            break
    else:
        if integers is None:  # floats this large reach the model as floats
            return storage, None
        raise NoCommonDtype
    if dtype != ours:
        storage = _retyped(storage, Unit(dtype))
    if integers is None or dtype.itemsize < 8:
        return storage, None
    if storage.quantity is None and max(-low, high) >= LARGEST_EXACT_INTEGER:
        storage = replace(storage, quantity=Quantity(Unit(dtype)))
    return storage, integers.astype(dtype)


def _retyped(storage: Storage, unit: Unit) -> Storage:
    quantity = storage.quantity
    if quantity:
        quantity = replace(quantity, unit=unit, originals=quantity.originals.astype(unit.dtype))
    return replace(
        storage,
        dtype=WRITERS[storage.library].dtype(unit, storage.dtype),
        number_type=None if unit.is_time else unit.dtype,
        quantity=quantity,
    )
