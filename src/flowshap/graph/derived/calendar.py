"""The parts of a date from which other columns are made."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from flowshap.data.schema import Column
from flowshap.types import FloatArray

_PARTS = ("year", "quarter", "month", "day", "day_of_year", "day_of_week", "hour")


def calendar_parts(parents: Sequence[Column], cells: FloatArray) -> Iterator[FloatArray]:
    """Of each parent that holds dates, in its own time zone, or periods. No cell may be missing."""
    for parent, own in zip(parents, cells.T, strict=True):
        unit = parent.times.unit if parent.times else None
        if unit and unit.frequency:
            dates = parent.as_times(np.rint(own))
        elif unit and unit.dtype.kind == "M":
            moments = pd.DatetimeIndex(np.floor(own).astype("datetime64[s]"), tz="UTC")
            dates = moments.tz_convert(unit.zone)
        else:
            continue
        yield from (getattr(dates, part).to_numpy(np.float64) for part in _PARTS)
