"""What a numeric column measures, where that is more than a float: time, or very long numbers.

A date's cell is its seconds since 1970 in UTC, a duration's its seconds, and a period's its
ordinal. So a cell means the same in every frame, whichever resolution or time zone that has.
"""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from flowshap.types import AnyArray, FloatArray

DAY = 86_400
DAYS = np.dtype("datetime64[D]")

_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_YEARS_1_TO_9999 = (-62_135_510_400, 253_402_214_400)
_SECONDS_THAT_RESOLVE_NANOSECONDS = 2**22


@dataclass(frozen=True)
class Unit:
    dtype: np.dtype[Any]
    """Of an array that holds the values exactly. Periods are held as their ordinals."""
    zone: dt.tzinfo | None = None
    frequency: str | None = None
    """Of periods."""

    @classmethod
    def of_times(cls, dtype: np.dtype[Any]) -> Self:
        """NumPy's rarer resolutions, such as hours or months, are held as the next finer."""
        tick = np.datetime_data(dtype)[0]
        if dtype.kind == "M" and tick in ("Y", "M", "W", "D"):
            return cls(DAYS)
        finer_than_seconds = tick in ("ps", "fs", "as")
        tick = tick if tick in _TICKS_PER_SECOND else "ns" if finer_than_seconds else "s"
        return cls(np.dtype(f"{dtype.kind}8[{tick}]"))

    @property
    def is_time(self) -> bool:
        return self.dtype.kind in "Mm" or self.frequency is not None

    @property
    def sort(self) -> str:
        """Values of one sort can be compared with each other."""
        if self.dtype.kind == "M":
            return "dates with no time zone" if self.zone is None else "dates with a time zone"
        if self.frequency is not None:
            return f"periods of frequency {self.frequency!r}"
        return "durations" if self.dtype.kind == "m" else "numbers"

    @property
    def tick(self) -> str:
        return np.datetime_data(self.dtype)[0]

    @property
    def pandas_dtype(self) -> Any:
        return self.index(np.empty(0, self.dtype)).dtype

    def cells(self, values: AnyArray) -> FloatArray:
        """The nearest floats."""
        if self.dtype.kind not in "Mm":
            return values.astype(np.float64)
        ticks = values.astype(np.int64)
        if self.dtype == DAYS:
            return ticks * float(DAY)
        seconds, rest = np.divmod(ticks, _TICKS_PER_SECOND[self.tick])
        return np.asarray(seconds + rest / _TICKS_PER_SECOND[self.tick])

    def values(self, cells: FloatArray) -> AnyArray:
        """The nearest values that the dtype can hold, for cells that are not missing."""
        if self.dtype == object:
            return objects([round(cell) for cell in cells.tolist()])
        if self.dtype.kind in "iu":
            bounds = np.iinfo(self.dtype)
            inside = np.clip(cells, bounds.min, np.nextafter(float(bounds.max), 0))
            return np.asarray(np.rint(inside).astype(self.dtype))
        if self.dtype.kind == "M":
            cells = np.clip(cells, *_YEARS_1_TO_9999)
        if self.dtype == DAYS:
            return np.rint(cells / DAY).astype(np.int64).view(DAYS)
        per_second = _TICKS_PER_SECOND[self.tick]
        most = 2**63 // max(per_second, 10**6) - 1
        cells = np.clip(cells, -most, most)
        seconds = np.floor(cells)
        ticks = np.rint((cells - seconds) * per_second)
        if self.tick == "ns":  # digits that a float cannot resolve would be noise
            coarse = np.abs(cells) > _SECONDS_THAT_RESOLVE_NANOSECONDS
            ticks = np.where(coarse, ticks.round(-3), ticks)
        return (seconds.astype(np.int64) * per_second + ticks.astype(np.int64)).view(self.dtype)

    def index(self, values: AnyArray) -> Any:
        """The values as a pandas index: of timestamps, dates, durations, periods or integers."""
        if self.frequency is not None:
            return pd.PeriodIndex.from_ordinals(values, freq=self.frequency)
        if self.dtype == DAYS:
            return pd.Index(values.astype(object), dtype=object)
        index = pd.Index(values)
        return index if self.zone is None else index.tz_localize("UTC").tz_convert(self.zone)

    def objects(self, values: AnyArray) -> AnyArray:
        return np.asarray(self.index(values).to_numpy(dtype=object))


def objects(items: Sequence[Any]) -> AnyArray:
    """One cell for each item, even where those are tuples."""
    return np.fromiter(items, dtype=object, count=len(items))


def unbox(items: Sequence[Any]) -> tuple[Unit, AnyArray] | None:
    """Python objects as exact values of one unit, if all are integers or all times of one sort."""
    types = set(map(type, items))

    def all_are(*bases: type) -> bool:
        return all(issubclass(kind, bases) for kind in types)

    if all_are(dt.timedelta, np.timedelta64):
        values = np.array([pd.Timedelta(item).to_timedelta64() for item in items])
        return Unit(values.dtype), values
    if all_are(int, np.integer) and bool not in types:
        return Unit(np.dtype(object)), objects([int(item) for item in items])
    if types == {pd.Period} and len({item.freqstr for item in items}) == 1:
        ordinals = np.array([item.ordinal for item in items], dtype=np.int64)
        return Unit(ordinals.dtype, frequency=items[0].freqstr), ordinals
    if types == {dt.date}:
        return Unit(DAYS), np.array(items, dtype=DAYS)
    if all_are(dt.date, np.datetime64):
        moments = [pd.Timestamp(item) for item in items]
        zones = {str(moment.tzinfo): moment.tzinfo for moment in moments}
        if len(zones) == 1 or None not in zones.values():
            values = np.array([moment.to_datetime64() for moment in moments])
            return Unit(values.dtype, moments[0].tzinfo if len(zones) == 1 else dt.UTC), values
    return None
