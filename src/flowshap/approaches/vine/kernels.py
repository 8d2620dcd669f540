"""Pair copulas, applied and screened on the normal scale."""

import numpy as np

from flowshap.jit import kernel
from flowshap.types import FloatArray, IntArray

TABLE_END, TABLE_CELLS = 4.5, 72
"""A curved pair is tabulated over the root's and the column's scores, from minus to plus this."""
TEST_BINS, TEST_BIN_WIDTH = 8, 0.55


@kernel
def apply_pairs(
    scores: FloatArray,
    root: FloatArray,
    slopes: FloatArray,
    table_of: IntArray,
    tables: FloatArray,
) -> FloatArray:
    """Each line of `scores` plus its slope times the root or, if it has a table, looked up."""
    result = np.empty_like(scores)
    for line in range(len(scores)):
        if table_of[line] < 0:
            for i in range(len(root)):
                result[line, i] = scores[line, i] + slopes[line] * root[i]
            continue
        table = tables[table_of[line]]
        for i in range(len(root)):
            a, across = _locate(root[i])
            b, down = _locate(scores[line, i])
            near = table[a, b] + down * (table[a, b + 1] - table[a, b])
            far = table[a + 1, b] + down * (table[a + 1, b + 1] - table[a + 1, b])
            result[line, i] = near + across * (far - near)
    return result


@kernel
def _locate(score: float) -> tuple[int, float]:
    place = min(max((score / TABLE_END + 1) * TABLE_CELLS / 2, 0.0), TABLE_CELLS - 1e-9)
    return int(place), place - int(place)


@kernel
def residual_tables(
    scores: FloatArray, counts: FloatArray, given: FloatArray, root_counts: FloatArray
) -> FloatArray:
    """For each column, counts by its residual from a line on the root and by the root. `counts`
    are 0 for missing cells. The table is empty if the root leaves nothing to explain."""
    tables = np.zeros((len(scores), TEST_BINS, TEST_BINS))
    shared = np.empty(len(given))
    for column in range(len(scores)):
        own, size, root_squares, products, squares = scores[column], 0.0, 0.0, 0.0, 0.0
        for i in range(len(given)):
            shared[i] = count = min(counts[column, i], root_counts[i])
            size += count
            root_squares += count * given[i] * given[i]
            products += count * given[i] * own[i]
            squares += count * own[i] * own[i]
        slope = products / root_squares
        left = squares - slope * products
        if left > 1e-9 * size and root_squares > 1e-9 * size:
            down, across = (size / left) ** 0.5, (size / root_squares) ** 0.5
            for i in range(len(given)):
                residual = own[i] - slope * given[i]
                tables[column, _bin(residual * down), _bin(given[i] * across)] += shared[i]
    return tables


@kernel
def _bin(score: float) -> int:
    return int(min(max(score * (1 / TEST_BIN_WIDTH) + TEST_BINS / 2, 0.0), TEST_BINS - 1.0))
