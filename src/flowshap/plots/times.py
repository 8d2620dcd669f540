"""Marks for an axis or a colour bar that runs over dates, durations or periods."""

import datetime as dt
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.ticker import MaxNLocator

from flowshap.data.quantities import Quantity
from flowshap.data.units import DAY, DAYS
from flowshap.plots import words
from flowshap.types import FloatArray

_MOST_TICKS = 5
_SPANS = (("days", DAY), ("h", 3_600), ("min", 60), ("s", 1))


def ticks(times: Quantity, low: float, high: float) -> tuple[FloatArray, list[str]]:
    """Round places from `low` to `high`, and their texts."""
    unit = times.unit
    if unit.dtype.kind == "m":
        name, size = next((span for span in _SPANS if high - low >= 2 * span[1]), _SPANS[-1])
        places = _inside(_round_numbers(low / size, high / size) * size, low, high)
        return places, [f"{words.number(place / size, 6, trim=True)} {name}" for place in places]
    if unit.frequency is not None:
        places = _round_numbers(low, high)
    elif high - low < (_MOST_TICKS * DAY if unit.dtype == DAYS else _MOST_TICKS):
        places = np.array([low, high])
    else:
        places = _round_dates(unit.zone or dt.UTC, low, high)
    places = _inside(places, low, high)
    return places, [words.time(time).replace(" ", "\n") for time in times.objects(places)]


def _round_dates(zone: dt.tzinfo, low: float, high: float) -> FloatArray:
    calendar: Any = dates  # which has no type annotations
    ends = calendar.num2date(calendar.date2num(np.array([low, high]).astype("M8[s]")), zone)
    days = calendar.AutoDateLocator(zone, minticks=2, maxticks=_MOST_TICKS).tick_values(*ends)
    return np.round([moment.timestamp() for moment in calendar.num2date(days)])


def _round_numbers(low: float, high: float) -> FloatArray:
    return np.asarray(MaxNLocator(_MOST_TICKS - 1, integer=True).tick_values(low, high))


def _inside(places: FloatArray, low: float, high: float) -> FloatArray:
    inside = places[(low <= places) & (places <= high)]
    return np.unique(inside if len(inside) > 1 else [low, high])
