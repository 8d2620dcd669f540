"""The kernels of `ColumnTransforms`. A line of `layout` is a column's kind, and where its
inverse, its values and its scores start in `numbers`."""

import numpy as np

from flowshap.approaches.shared.transform_kinds import AFFINE, GRID_CELLS, GRID_END, LEVELS
from flowshap.jit import kernel
from flowshap.types import FloatArray, IntArray


@kernel
def to_scores(
    rows: FloatArray, columns: IntArray, layout: IntArray, numbers: FloatArray
) -> FloatArray:
    result = np.empty((len(columns), len(rows)))
    for position, column in enumerate(columns):
        kind, inverse, values, scores = layout[column]
        for row in range(len(rows)):
            cell = rows[row, column]
            if kind == AFFINE:
                mean, spread = numbers[inverse], numbers[inverse + 1]
                result[position, row] = (cell - mean) / spread
            else:
                below = _count_below(numbers, values, scores, cell)
                on_value = values + below < scores and numbers[values + below] == cell
                result[position, row] = numbers[scores + 2 * below + on_value]
    return result


@kernel
def to_cells(
    centres: FloatArray, noise: FloatArray, columns: IntArray, layout: IntArray, numbers: FloatArray
) -> FloatArray:
    n_rows, n_draws = centres.shape[1], noise.shape[2]
    cells = np.empty((len(columns), n_rows, n_draws))
    for position, column in enumerate(columns):
        kind, inverse, values, _ = layout[column]
        for row in range(n_rows):
            centre, own = centres[position, row], row % noise.shape[1]
            if kind == AFFINE:
                mean, spread = numbers[inverse], numbers[inverse + 1]
                for draw in range(n_draws):
                    cells[position, row, draw] = mean + spread * (
                        centre + noise[position, own, draw]
                    )
            elif kind == LEVELS:
                for draw in range(n_draws):
                    level = _count_below(
                        numbers, inverse, values, centre + noise[position, own, draw]
                    )
                    cells[position, row, draw] = numbers[values + level]
            else:
                for draw in range(n_draws):
                    place = (centre + noise[position, own, draw] + GRID_END) / (2 * GRID_END)
                    place = min(max(place * GRID_CELLS, 0.0), GRID_CELLS - 1e-9)
                    low, high = numbers[inverse + int(place)], numbers[inverse + int(place) + 1]
                    cells[position, row, draw] = low + (place - int(place)) * (high - low)
    return cells


@kernel
def _count_below(numbers: FloatArray, start: int, stop: int, value: float) -> int:
    low, high = start, stop
    while low < high:
        middle = (low + high) >> 1
        if numbers[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low - start
