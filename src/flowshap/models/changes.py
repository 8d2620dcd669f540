"""Rows that follow a walk, each given by the cells in which it differs from the one before."""

from typing import NamedTuple

import numpy as np

from flowshap.jit import strict_kernel
from flowshap.types import FloatArray, IntArray


class Changes(NamedTuple):
    """A column holds 0 until its first change."""

    rows: IntArray
    """Ascending: the first row in which each change shows."""
    columns: IntArray
    cells: FloatArray
    n_rows: int
    n_columns: int


@strict_kernel
def written_out(changes: Changes) -> FloatArray:
    """Columns x rows."""
    rows, columns, cells, n_rows, n_columns = changes
    table, current, row = np.empty((n_columns, n_rows)), np.zeros(n_columns), 0
    for change in range(len(rows) + 1):
        while row < (rows[change] if change < len(rows) else n_rows):
            for column in range(n_columns):
                table[column, row] = current[column]
            row += 1
        if change < len(rows):
            current[columns[change]] = cells[change]
    return table
