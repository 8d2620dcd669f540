"""Rows that follow a walk, given by where each column takes a new cell."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from flowshap.jit import strict_kernel
from flowshap.limits import BATCH_CELLS
from flowshap.types import FloatArray, IntArray

_ODD = np.uint64(0x9E3779B97F4A7C15)


class Changes(NamedTuple):
    starts: IntArray
    """Where each column's changes start, and where the last one's end."""
    rows: IntArray
    """The first row in which each change shows. In a column they ascend from 0 to `n_rows` at
    most, and of two in one row the later holds."""
    cells: FloatArray
    n_rows: int


def written_out(changes: Changes, wanted: IntArray | None = None) -> Iterator[FloatArray]:
    """Columns x rows, a batch at a time: all the rows, or those `wanted`, which ascend."""
    wanted = np.arange(changes.n_rows) if wanted is None else wanted
    current = changes.starts[:-1].copy()
    step = max(1, BATCH_CELLS // len(current))
    for first in range(0, len(wanted), step):
        yield _write(changes, current, wanted[first : first + step])


def distinct_rows(changes: Changes) -> tuple[IntArray, IntArray]:
    """The first of each kind, and each row's kind. They are told apart by a 64-bit hash."""
    kinds, _ = pd.factorize(_hashes(changes))
    return np.flatnonzero(np.diff(np.maximum.accumulate(kinds), prepend=-1)), kinds


@strict_kernel
def _write(changes: Changes, current: IntArray, wanted: IntArray) -> FloatArray:
    """`current` is the change that holds in each column, and is kept up to date."""
    starts, rows, cells, _ = changes
    table = np.empty((len(current), len(wanted)))
    for column, change in enumerate(current):
        for place, row in enumerate(wanted):
            while change + 1 < starts[column + 1] and rows[change + 1] <= row:
                change += 1
            table[column, place] = cells[change]
        current[column] = change
    return table


@strict_kernel
def _hashes(changes: Changes) -> IntArray:
    starts, rows, cells, n_rows = changes
    rises, bits = np.zeros(n_rows + 1, np.uint64), cells.view(np.uint64)
    for column in range(len(starts) - 1):
        before = np.uint64(0)
        for change in range(starts[column], starts[column + 1]):
            part = bits[change] + _ODD * np.uint64(column + 1)
            for _ in range(3):
                part = (part ^ part >> np.uint64(32)) * _ODD
            rises[rows[change]] += part - before
            before = part
    return rises[:-1].cumsum()
