"""The values of other libraries that a file may hold: labels, time zones and dtypes.

Each is taken apart into simpler values, and comes back with its exact type, since a model may tell
1 from 1.0 or a date from a timestamp. Every type is named here, and none is looked up by a name
that a file gives.
"""

import datetime as dt
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa

from flowshap.data.table import library_of
from flowshap.data.units import objects
from flowshap.files.archive import require

Parts = tuple[str, Sequence[Any]]
"""A tag, and the arguments of its entry in `BUILDERS`."""


class PlainType(NamedTuple):
    cls: Any
    parts: Callable[[Any], Sequence[Any]]
    build: Callable[..., Any]


def _by_attributes(cls: Any, *names: str, build: Callable[..., Any] | None = None) -> PlainType:
    return PlainType(cls, lambda value: [getattr(value, name) for name in names], build or cls)


def _as_text(cls: Any) -> PlainType:
    return PlainType(cls, lambda value: [str(value)], cls)


def _collection(cls: Any, parts: Callable[[Any], Sequence[Any]] = list) -> PlainType:
    return PlainType(cls, parts, lambda *items: cls(items))


def _clock(cls: Any) -> PlainType:
    return PlainType(
        cls,
        lambda value: [value.replace(tzinfo=None).isoformat(), value.tzinfo, value.fold],
        lambda text, zone, fold: cls.fromisoformat(text).replace(tzinfo=zone, fold=fold),
    )


def _string_dtype(storage: str, *missing: float) -> Any:
    """pandas 2.2 knows the `str` of pandas 3, whose missing value is NaN, by another name."""
    if missing and pd.__version__.startswith("2.2."):
        return pd.StringDtype("pyarrow_numpy")
    return pd.StringDtype(storage, *missing)


def _timestamp(moment: np.datetime64, zone: dt.tzinfo | None) -> Any:
    naive = pd.Timestamp(np.datetime64(moment))
    return naive if zone is None else naive.tz_localize("UTC").tz_convert(zone)


_MASKED = {
    str(dtype): dtype
    for dtype in (
        *(pd.Int8Dtype(), pd.Int16Dtype(), pd.Int32Dtype(), pd.Int64Dtype()),
        *(pd.UInt8Dtype(), pd.UInt16Dtype(), pd.UInt32Dtype(), pd.UInt64Dtype()),
        *(pd.Float32Dtype(), pd.Float64Dtype(), pd.BooleanDtype()),
    )
}
_BOXES = {
    cls.__name__: cls
    for cls in (
        *(int, float, Decimal, Fraction, dt.date, dt.datetime, dt.timedelta),
        *(pd.Timestamp, pd.Timedelta, pd.Period),
    )
}
"""The types in which a column of objects may hold its numbers or times."""

_TYPES = {
    "tuple": _collection(tuple),
    "list": _collection(list),
    "frozenset": _collection(frozenset, lambda items: sorted(items, key=repr)),
    "dict": PlainType(
        dict,
        lambda mapping: [part for pair in mapping.items() for part in pair],
        lambda *parts: dict(zip(parts[::2], parts[1::2], strict=True)),
    ),
    "float": _as_text(float)._replace(build=lambda text: np.nan if text == "nan" else float(text)),
    "complex": _as_text(complex),
    "decimal": _as_text(Decimal),
    "fraction": _by_attributes(Fraction, "numerator", "denominator"),
    "uuid": _as_text(UUID),
    "bytes": PlainType(bytes, lambda value: [value.hex()], bytes.fromhex),
    "date": _as_text(dt.date)._replace(build=dt.date.fromisoformat),
    "time": _clock(dt.time),
    "datetime": _clock(dt.datetime),
    "timedelta": _by_attributes(dt.timedelta, "days", "seconds", "microseconds"),
    "zone": _by_attributes(ZoneInfo, "key"),
    "fixed zone": PlainType(dt.timezone, lambda zone: zone.__getinitargs__(), dt.timezone),
    "NA": PlainType(type(pd.NA), lambda _: [], lambda: pd.NA),
    "NaT": PlainType(type(pd.NaT), lambda _: [], lambda: pd.NaT),
    "timestamp": _by_attributes(pd.Timestamp, "asm8", "tzinfo", build=_timestamp),
    "duration": _by_attributes(pd.Timedelta, "asm8"),
    "period": _by_attributes(
        pd.Period, "ordinal", "freqstr", build=lambda at, freq: pd.Period(ordinal=at, freq=freq)
    ),
    "interval": _by_attributes(pd.Interval, "left", "right", "closed"),
    "pandas category": PlainType(
        pd.CategoricalDtype,
        lambda dtype: [dtype.ordered, dtype.categories.dtype, *dtype.categories],
        lambda ordered, dtype, *labels: pd.CategoricalDtype(
            pd.Index(objects(labels), dtype=dtype, tupleize_cols=False), ordered
        ),
    ),
    "pandas string": PlainType(
        pd.StringDtype,
        lambda dtype: [
            dtype.storage.removesuffix("_numpy"),
            *([] if dtype.na_value is pd.NA else [dtype.na_value]),
        ],
        _string_dtype,
    ),
    "pandas zoned": _by_attributes(pd.DatetimeTZDtype, "unit", "tz"),
    "pandas period": PlainType(
        pd.PeriodDtype, lambda dtype: [pd.array([], dtype).freqstr], pd.PeriodDtype
    ),
    "pandas interval": _by_attributes(pd.IntervalDtype, "subtype", "closed"),
    "pandas sparse": _by_attributes(pd.SparseDtype, "subtype", "fill_value"),
    "pandas arrow": _by_attributes(pd.ArrowDtype, "pyarrow_dtype"),
    "arrow timestamp": _by_attributes(pa.TimestampType, "unit", "tz", build=pa.timestamp),
    "arrow dictionary": _by_attributes(
        pa.DictionaryType, "index_type", "value_type", "ordered", build=pa.dictionary
    ),
    "arrow fixed binary": _by_attributes(pa.FixedSizeBinaryType, "byte_width", build=pa.binary),
    "arrow list": _by_attributes(pa.ListType, "value_type", build=pa.list_),
    "arrow large list": _by_attributes(pa.LargeListType, "value_type", build=pa.large_list),
    "arrow fixed list": _by_attributes(
        pa.FixedSizeListType, "value_type", "list_size", build=pa.list_
    ),
}
_TAGS = {own.cls: tag for tag, own in _TYPES.items()}

_POLARS: dict[str, tuple[str, ...]] = {
    **{f"{sign}Int{bits}": () for sign in ("", "U") for bits in (8, 16, 32, 64, 128)},
    **dict.fromkeys(("Float16", "Float32", "Float64", "Boolean", "String", "Binary"), ()),
    **dict.fromkeys(("Date", "Time", "Null", "Object", "Categorical"), ()),
    "Datetime": ("time_unit", "time_zone"),
    "Duration": ("time_unit",),
    "Decimal": ("precision", "scale"),
    "Enum": ("categories",),
    "List": ("inner",),
    "Array": ("inner", "size"),
}
"""Each dtype with the attributes that its constructor takes."""


def _polars(name: str, *arguments: Any) -> Any:
    import polars as pl

    require(len(arguments) == len(_POLARS[name]), "a wrong dtype")
    return getattr(pl, name)(*arguments)


def _polars_categories(name: str, namespace: str, physical: str) -> Any:
    import polars as pl

    return pl.Categorical(pl.Categories(name, namespace, _polars(physical)))


BUILDERS: dict[str, Callable[..., Any]] = {
    **{tag: own.build for tag, own in _TYPES.items()},
    "numpy dtype": lambda text: np.dtype(str(text)),
    "numpy type": lambda dtype: np.dtype(dtype).type,
    "numpy scalar": lambda array: array[()],
    "objects": lambda shape, *items: objects(items).reshape(shape),
    "type": _BOXES.__getitem__,
    "pandas masked": _MASKED.__getitem__,
    "arrow": pa.type_for_alias,
    "arrow decimal": lambda bits, *digits: getattr(pa, f"decimal{int(bits)}")(*digits),
    "polars": _polars,
    "polars categories": _polars_categories,
}


def parts_of(value: Any) -> Parts | None:
    """None if no file can hold it."""
    if tag := _TAGS.get(type(value)):
        return tag, _TYPES[tag].parts(value)
    match value:
        case np.generic():
            return "numpy scalar", [np.array(value)]
        case np.ndarray() if value.dtype == object:
            return "objects", [value.shape, *value.flat]
        case np.dtype() if value.kind not in "VT":
            return "numpy dtype", [value.str]
        case type() if issubclass(value, np.generic):
            return "numpy type", [np.dtype(value)]
        case type() if value in _BOXES.values():
            return "type", [value.__name__]
        case pd.api.extensions.ExtensionDtype() if str(value) in _MASKED:
            return "pandas masked", [str(value)]
        case pa.DataType() if pa.types.is_decimal(value):
            return "arrow decimal", [value.bit_width, value.precision, value.scale]
        case pa.DataType():
            with suppress(ValueError):
                return "arrow", [str(pa.type_for_alias(str(value)))]
        case dt.tzinfo():
            with suppress(Exception):  # each library of zones fails in its own way
                name = pa.lib.tzinfo_to_string(value)
                fixed = dt.timezone(value.utcoffset(None) or dt.timedelta())
                return parts_of(fixed if name[0] in "+-" else ZoneInfo(name))
    if library_of(value) == "polars" and (name := type(value).__name__) in _POLARS:
        own: Any = getattr(value, "categories", None)
        if name == "Categorical" and own is not None and not own.is_global():
            return "polars categories", [own.name(), own.namespace(), str(own.physical())]
        arguments = [getattr(value, attribute) for attribute in _POLARS[name]]
        return "polars", [name, *([list(*arguments)] if name == "Enum" else arguments)]
    return None
