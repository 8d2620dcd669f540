"""Turning planned walks into the rows that the model has to see."""

import numpy as np

from flowshap.jit import kernel
from flowshap.types import FloatArray, IntArray


@kernel
def changed_rows(
    table: FloatArray,
    features: IntArray,
    start: IntArray,
    state: IntArray,
    feature: IntArray,
    path: IntArray,
    n_columns: int,
) -> tuple[FloatArray, IntArray]:
    """The model's input after each arrival that changes it (columns x rows), and where each row
    belongs in an array of lanes x orderings x paths. `table` is lanes x states.

    Many arrivals change nothing: those from a source that is the same in both rows, and those
    through a mechanism that stays on one step. They have no credit and need no model call.
    """
    n_orderings, n_paths = state.shape
    slots = np.empty(len(table) * state.size, dtype=np.int64)
    columns, values = np.empty(len(slots), dtype=np.int32), np.empty(len(slots))
    ends = np.empty((len(table), n_orderings), dtype=np.int64)
    current, n_rows = np.zeros(n_columns), 0
    for lane in range(len(table)):
        for ordering in range(n_orderings):
            for position in range(len(features)):
                current[features[position]] = table[lane, start[ordering, position]]
            for time in range(n_paths):
                column, new = feature[ordering, time], table[lane, state[ordering, time]]
                old = current[column]
                slots[n_rows] = (lane * n_orderings + ordering) * n_paths + path[ordering, time]
                columns[n_rows], values[n_rows], current[column] = column, new, new
                n_rows += (new != old) & ((new == new) | (old == old))
            ends[lane, ordering] = n_rows

    rows, first = np.empty((n_columns, n_rows)), 0
    for lane in range(len(table)):
        for ordering in range(n_orderings):
            for position in range(len(features)):
                current[features[position]] = table[lane, start[ordering, position]]
            for row in range(first, ends[lane, ordering]):
                current[columns[row]] = values[row]
                for column in range(n_columns):
                    rows[column, row] = current[column]
            first = ends[lane, ordering]
    return rows, slots[:n_rows]
