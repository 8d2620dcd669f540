"""Where `rank_kernels` find each number of a stretch."""

from collections.abc import Sequence

import numpy as np

from flowshap.types import FloatArray

SETTINGS, VALUES, KNOTS, HEIGHTS, GRID, SCORES = range(6)
"""The lines: single numbers, the column's values, h at its knots, and g on its grid."""

N_VALUES, N_KNOTS, HALF_WIDTH, STEP, FLOOR, CEILING, CLOSED = range(7)
N_GRID, REACH, SLOPES = 8, 9, 11
"""Places among the settings. `CLOSED`, `REACH` and `SLOPES` have a low end and then a high one."""


def pack(stretches: Sequence[Sequence[FloatArray]]) -> FloatArray:
    """Stretches x lines x places, from each stretch's lines. They run on at infinity for as far
    as a binary search may look."""
    width = max((len(line) for lines in stretches for line in lines), default=0)
    curves = np.full((len(stretches), SCORES + 1, (1 << width.bit_length()) + 8), np.inf)
    for own, lines in zip(curves, stretches, strict=True):
        for place, line in zip(own, lines, strict=False):
            place[: len(line)] = line
    return curves
