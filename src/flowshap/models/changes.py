"""Rows that follow a walk, each given by the cells in which it differs from the one before."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from flowshap.jit import strict_kernel
from flowshap.limits import BATCH_CELLS
from flowshap.types import FloatArray, IntArray


class Changes(NamedTuple):
    """A column holds 0 until its first change."""

    rows: IntArray
    """Ascending: the first row in which each change shows."""
    columns: IntArray
    cells: FloatArray
    n_rows: int
    n_columns: int


def written_out(changes: Changes) -> Iterator[FloatArray]:
    """Columns x rows, a batch at a time."""
    current, step = np.zeros(changes.n_columns), max(1, BATCH_CELLS // changes.n_columns)
    for first in range(0, changes.n_rows, step):
        yield _write(
            changes, current, first, min(first + step, changes.n_rows), first_change(changes, first)
        )


def first_change(changes: Changes, row: int) -> int:
    return int(changes.rows.searchsorted(np.uint32(row)))


@strict_kernel
def _write(changes: Changes, current: FloatArray, first: int, last: int, change: int) -> FloatArray:
    rows, columns, cells, _, n_columns = changes
    table = np.empty((n_columns, last - first))
    for row in range(first, last):
        while change < len(rows) and rows[change] == row:
            current[columns[change]] = cells[change]
            change += 1
        for column in range(n_columns):
            table[column, row - first] = current[column]
    return table
