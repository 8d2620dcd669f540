"""Rows that agree in a coalition's known cells get the same draws, so only one needs them made."""

import numpy as np

from flowshap.jit import kernel
from flowshap.types import AnyArray, BoolArray, FloatArray, IntArray

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def cell_keys(rows: FloatArray) -> AnyArray:
    """Columns x rows: a 64-bit hash of each cell with its column, by SplitMix64's finaliser."""
    keys: AnyArray = _GOLDEN * np.arange(1, rows.shape[1] + 1, dtype=np.uint64)
    keys = keys + rows.view(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        keys = (keys ^ keys >> np.uint64(shift)) * np.uint64(factor)
    return np.ascontiguousarray(keys.T)


@kernel
def share_runs(
    keys: AnyArray,
    known: BoolArray,
    stops: IntArray,
    rows: IntArray,
    size: int,
    starts: IntArray,
    drawn: BoolArray,
) -> int:
    """Place the runs of some `rows`, from `size` on, and return where they end. `drawn` marks the
    first row of each run."""
    n_slots = 4 << int(np.log2(len(rows)))
    sums, slots = np.empty(keys.shape[1], dtype=np.uint64), np.empty(n_slots, dtype=np.int32)
    for coalition, stop in enumerate(stops):
        sums[:], slots[:] = 0, -1
        for column in range(len(keys) * (len(rows) > 1)):
            for row in range(len(sums) * known[coalition, column]):
                sums[row] += keys[column, row]
        for row in rows:
            slot = np.intp(sums[row] & np.uint64(n_slots - 1))
            while slots[slot] >= 0 and sums[slots[slot]] != sums[row]:
                slot = (slot + 1) & (n_slots - 1)
            drawn[coalition, row] = slots[slot] < 0
            if slots[slot] < 0:
                slots[slot], starts[coalition, row] = row, size
                size += stop - (stops[coalition - 1] if coalition else 0)
            else:
                starts[coalition, row] = starts[coalition, slots[slot]]
    return size
