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
    n_paths: int,
) -> tuple[FloatArray, IntArray]:
    """The model's input after each arrival that changes it (columns x rows), and where each row
    belongs in an array of lanes x orderings x paths. `table` is lanes x states.

    Many arrivals change nothing: those from a source that is the same in both rows, and those
    through a mechanism that stays on one step. They have no credit and need no model call.
    """
    n_orderings, n_steps = state.shape
    slots = np.empty(len(table) * state.size + 1, dtype=np.int64)
    columns, values = np.empty(len(slots), dtype=np.int32), np.empty(len(slots))
    ends = np.empty((len(table), n_orderings), dtype=np.int64)
    current, n_changes, n_rows = np.zeros(n_columns), 0, 0
    for lane in range(len(table)):
        for ordering in range(n_orderings):
            for position in range(len(features)):
                current[features[position]] = table[lane, start[ordering, position]]
            changed, first_slot = False, (lane * n_orderings + ordering) * n_paths
            for step in range(n_steps):
                column, new = feature[ordering, step], table[lane, state[ordering, step]]
                old, arrived = current[column], path[ordering, step] >= 0
                slots[n_changes] = first_slot + path[ordering, step] if arrived else -1
                columns[n_changes], values[n_changes], current[column] = column, new, new
                changed |= (new != old) & ((new == new) | (old == old))
                n_changes, n_rows = n_changes + changed, n_rows + (changed & arrived)
                changed &= not arrived
            ends[lane, ordering] = n_changes

    rows, first, row = np.empty((n_columns, n_rows)), 0, 0
    for lane in range(len(table)):
        for ordering in range(n_orderings):
            for position in range(len(features)):
                current[features[position]] = table[lane, start[ordering, position]]
            for change in range(first, ends[lane, ordering]):
                current[columns[change]] = values[change]
                if slots[change] >= 0:
                    for column in range(n_columns):
                        rows[column, row] = current[column]
                    slots[row], row = slots[change], row + 1
            first = ends[lane, ordering]
    return rows, slots[:n_rows]
