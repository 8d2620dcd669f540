"""Rows that follow a walk, each given by the cells in which it differs from the one before."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from flowshap.jit import strict_kernel
from flowshap.limits import BATCH_CELLS
from flowshap.types import FloatArray, IntArray

_ODD = np.uint64(0x9E3779B97F4A7C15)


class Changes(NamedTuple):
    """Every row has at least one change. A column holds 0 until its first."""

    rows: IntArray
    """Ascending: the first row in which each change shows."""
    columns: IntArray
    cells: FloatArray
    n_rows: int
    n_columns: int


def written_out(changes: Changes, wanted: IntArray | None = None) -> Iterator[FloatArray]:
    """Columns x rows, a batch at a time: all the rows, or those `wanted`, which ascend."""
    wanted = np.arange(changes.n_rows) if wanted is None else wanted
    current, step = np.zeros(changes.n_columns), max(1, BATCH_CELLS // changes.n_columns)
    for first in range(0, len(wanted), step):
        change = int(changes.rows.searchsorted(np.uint32(wanted[first - 1] + 1 if first else 0)))
        yield _write(changes, current, wanted[first : first + step], change)


def distinct_rows(changes: Changes) -> tuple[IntArray, IntArray]:
    """The first of each kind, and each row's kind. They are told apart by a 64-bit hash."""
    kinds, _ = pd.factorize(_hashes(changes))
    return np.flatnonzero(np.diff(np.maximum.accumulate(kinds), prepend=-1)), kinds


@strict_kernel
def _write(changes: Changes, current: FloatArray, wanted: IntArray, change: int) -> FloatArray:
    rows, columns, cells, _, n_columns = changes
    table = np.empty((n_columns, len(wanted)))
    for place, row in enumerate(wanted):
        while change < len(rows) and rows[change] <= row:
            current[columns[change]] = cells[change]
            change += 1
        for column in range(n_columns):
            table[column, place] = current[column]
    return table


@strict_kernel
def _hashes(changes: Changes) -> IntArray:
    hashes, parts = np.empty(changes.n_rows + 1, np.uint64), np.zeros(changes.n_columns, np.uint64)
    total, bits = np.uint64(0), changes.cells.view(np.uint64)
    for change, column in enumerate(changes.columns):
        part = bits[change] + _ODD * (column + np.uint64(1))
        for _ in range(3):
            part = (part ^ part >> np.uint64(32)) * _ODD
        total, parts[column] = total + part - parts[column], part
        hashes[changes.rows[change]] = total
    return hashes[:-1]
