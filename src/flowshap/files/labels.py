"""Labels of any common type as JSON, and back, for saved results."""

import datetime as dt
import math
from collections.abc import Callable, Hashable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from flowshap.errors import warn


def to_json(label: Hashable) -> Any:
    """What JSON holds stands for itself. Anything else becomes a list: a tag, then its parts."""
    match label:
        case np.datetime64():
            return to_json(pd.Timestamp(label))
        case np.timedelta64():
            return to_json(pd.Timedelta(label))
        case np.generic():
            return to_json(label.item())
        case float() if not math.isfinite(label):
            return ["float", repr(label)]
        case None | bool() | int() | float() | str():
            return label
        case pd.Timestamp():
            pytz_name = getattr(label.tzinfo, "zone", None)  # pandas 2 takes its zones from pytz
            return ["timestamp", label.isoformat(), getattr(label.tzinfo, "key", pytz_name)]
        case dt.datetime():
            return ["datetime", label.isoformat()]
        case dt.date():
            return ["date", label.isoformat()]
        case dt.time():
            return ["time", label.isoformat()]
        case dt.timedelta():
            return ["duration", pd.Timedelta(label).value]
        case pd.Period():
            return ["period", label.ordinal, label.freqstr]
        case pd.Interval():
            return ["interval", to_json(label.left), to_json(label.right), label.closed]
        case Decimal():
            return ["decimal", str(label)]
        case bytes():
            return ["bytes", label.hex()]
        case tuple():
            return ["tuple", *map(to_json, label)]
    kind = type(label).__name__
    warn(f"Labels of type {kind} are saved as text: restoring them would run code.")
    return str(label)


def from_json(value: Any) -> Hashable:
    if value is None or isinstance(value, bool | int | float | str):
        return value
    tag, *parts = value
    return _READERS[tag](*parts)


def _timestamp(text: str, zone: str | None) -> Any:
    moment = pd.Timestamp(text)
    return moment if zone is None else moment.tz_convert(zone)


_READERS: dict[str, Callable[..., Hashable]] = {
    "float": float,
    "timestamp": _timestamp,
    "datetime": dt.datetime.fromisoformat,
    "date": dt.date.fromisoformat,
    "time": dt.time.fromisoformat,
    "duration": lambda nanoseconds: pd.Timedelta(nanoseconds, "ns"),
    "period": lambda ordinal, frequency: pd.Period(ordinal=ordinal, freq=frequency),
    "interval": lambda left, right, closed: pd.Interval(from_json(left), from_json(right), closed),
    "decimal": Decimal,
    "bytes": bytes.fromhex,
    "tuple": lambda *items: tuple(map(from_json, items)),
}
