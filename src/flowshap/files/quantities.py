"""A saved column's times or very large integers as JSON, and back."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from flowshap.data.quantities import Quantity
from flowshap.data.units import Unit, objects
from flowshap.files.archive import require

_TICKS = ("s", "ms", "us", "ns")
_DTYPES = {
    "integer": np.dtype(object),
    "period": np.dtype(np.int64),
    "date": np.dtype("M8[D]"),
    **{f"timestamp[{tick}]": np.dtype(f"M8[{tick}]") for tick in _TICKS},
    **{f"duration[{tick}]": np.dtype(f"m8[{tick}]") for tick in _TICKS},
}


def to_json(quantity: Quantity) -> dict[str, Any]:
    unit, values = quantity.unit, quantity.originals
    dtype = unit.dtype if unit.is_time else _DTYPES["integer"]
    ticks = (values.astype(np.int64) if unit.is_time else values).tolist()
    return {
        "type": next(name for name, known in _DTYPES.items() if known == dtype),
        "zone": None if unit.zone is None else _zone_name(unit.zone),
        "frequency": unit.frequency,
        "exact": list(zip(quantity.cells.tolist(), ticks, strict=True)),
    }


def from_json(value: dict[str, Any]) -> Quantity:
    """Raises on whatever does not fit."""
    kind, dtype = value["type"], _DTYPES[value["type"]]
    zone = value["zone"] if kind.startswith("timestamp") else None
    frequency = pd.Period(ordinal=0, freq=value["frequency"]).freqstr if kind == "period" else None
    unit = Unit(dtype, None if zone is None else pa.lib.string_to_tzinfo(zone), frequency)
    cells = np.array([cell for cell, _ in value["exact"]], dtype=np.float64)
    ticks = objects([int(tick) for _, tick in value["exact"]])
    require((np.diff(cells) > 0).all(), "exact values out of order")
    originals = ticks.astype(np.int64).view(dtype) if unit.is_time else ticks
    return Quantity(unit, cells=cells, originals=originals)


def _zone_name(zone: Any) -> str:
    """A zone with no name, such as the machine's own, is saved as UTC: the moments are the same."""
    with suppress(Exception):  # each library of zones fails in its own way
        name = pa.lib.tzinfo_to_string(zone)
        pa.lib.string_to_tzinfo(name)
        return str(name)
    return "UTC"
