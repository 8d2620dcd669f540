"""The parts of a date from which other columns are made."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from flowshap.data.schema import Column
from flowshap.types import FloatArray

_PARTS = ("year", "quarter", "month", "day", "day_of_year", "day_of_week", "hour")


def calendar_parts(parents: Sequence[Column], cells: FloatArray) -> Iterator[FloatArray]:
    """Of each parent that holds dates, in its own time zone. No cell may be missing."""
    for parent, seconds in zip(parents, cells.T, strict=True):
        if parent.times and parent.times.unit.dtype.kind == "M":
            moments = pd.DatetimeIndex(np.floor(seconds).astype("datetime64[s]"), tz="UTC")
            local = moments.tz_convert(parent.times.unit.zone)
            yield from (getattr(local, part).to_numpy(np.float64) for part in _PARTS)
