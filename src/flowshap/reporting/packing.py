"""Arrays by row travel to the page's script as base64, to keep the file small."""

import base64
from typing import Any

import numpy as np

from flowshap.results.cells import Cells
from flowshap.types import AnyArray, Name

Json = dict[str, Any]


def packed(array: AnyArray, dtype: str) -> str:
    return base64.b64encode(np.ascontiguousarray(array, dtype=dtype).tobytes()).decode("ascii")


def column_of(cells: Cells, name: Name) -> int | None:
    return cells.names.index(name) if name in cells.names and name not in cells.valueless else None
