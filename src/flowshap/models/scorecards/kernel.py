"""Looking up a `Curve` for many cells."""

import numpy as np

from flowshap.jit import strict_kernel
from flowshap.types import FloatArray


@strict_kernel
def add_curve(
    ends: FloatArray,
    coefficients: FloatArray,
    at_gap: FloatArray,
    cells: FloatArray,
    sums: FloatArray,
) -> None:
    _, n_outputs, n_powers = coefficients.shape
    piece, way, last = 0, 0.0, np.nan
    for row in range(len(cells)):
        cell = cells[row]
        if np.isnan(cell):
            for output in range(n_outputs):
                sums[row, output] += at_gap[output]
            continue
        if cell != last:  # a known feature is the same in a run of rows
            piece, size, last = 0, len(ends), cell
            while size > 1:
                half = size >> 1
                piece += half * (ends[np.uint64(piece + half - 1)] < cell)
                size -= half
            piece += ends[piece] < cell
            if n_powers > 1 and 0 < piece < len(ends):
                way = (cell - ends[piece - 1]) / (ends[piece] - ends[piece - 1])
        for output in range(n_outputs):
            value = coefficients[piece, output, 0]
            for power in range(1, n_powers):
                value = value * way + coefficients[piece, output, power]
            sums[row, output] += value
