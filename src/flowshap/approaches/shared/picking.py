"""The kernel that turns uniform numbers into weighted donors."""

import numpy as np

from flowshap.jit import kernel
from flowshap.types import FloatArray, IntArray


@kernel
def pick_entries(
    weights: FloatArray, start: IntArray, stop: IntArray, shares: FloatArray
) -> IntArray:
    """For each row, where in its range the running weight first passes each of its shares."""
    entries = np.empty(shares.shape, dtype=np.intp)
    running = np.empty(len(weights))
    for row in range(len(start)):
        total = 0.0
        for entry in range(start[row], stop[row]):
            total += weights[entry]
            running[entry] = total
        for draw in range(shares.shape[1]):
            target, low, high = shares[row, draw] * total, start[row], stop[row] - 1
            while low < high:
                middle = (low + high) >> 1
                if running[middle] < target:
                    low = middle + 1
                else:
                    high = middle
            entries[row, draw] = low
    return entries
