"""The background rows nearest to each explained row, and their kernel weights."""

import math
from typing import Any, NamedTuple

import numpy as np

from flowshap.jit import kernel
from flowshap.types import FloatArray, IntArray

_TIE = 1e-8
"""Weights this close, relatively, differ only by rounding."""
_FARTHEST = 48.0


class Metric(NamedTuple):
    """Minus the log weight of background row i is, up to a constant, `lengths[i]` minus twice its
    inner product with the explained row, plus a penalty for each class that differs."""

    numbers: FloatArray
    """All columns x rows, standardised."""
    number_columns: IntArray
    whitening: FloatArray
    """Directions x `number_columns`."""
    lengths: FloatArray
    classes: IntArray
    """All columns x rows."""
    class_columns: IntArray
    penalties: FloatArray
    counts: FloatArray


@kernel
def neighbours(
    metric: Metric, numbers: FloatArray, classes: IntArray, share: float, most: float
) -> tuple[IntArray, FloatArray, IntArray]:
    """Per explained row, the fewest nearest rows that hold `share` of the weight, but no more
    than `most` observations. Returns their positions and weights, and where each row's end."""
    counts, n_background = metric.counts, len(metric.counts)
    nearness, candidates = np.empty(n_background), np.empty(n_background + 1, np.int64)
    pool, pool_counts = np.empty(n_background), np.empty(n_background)
    index, weights = np.empty(2 * n_background, np.int64), np.empty(2 * n_background)
    stop, used, size = np.empty(len(numbers), np.int64), 0, 0.0
    for count in counts:
        size += count
    for row in range(len(numbers)):
        _fill_distances(metric, numbers[row], classes[row], nearness)
        total = _to_weights(nearness, counts)
        # Rows under this floor cannot hold the rest of the weight even all together.
        floor, n_candidates = (1 - _TIE) * (1 - share) * total / size, 0
        for i in range(n_background):
            candidates[n_candidates] = i
            n_candidates += nearness[i] >= floor
        for c in range(n_candidates):
            pool[c], pool_counts[c] = nearness[candidates[c]], counts[candidates[c]]
        cut, part = _find_cut(pool[:n_candidates], pool_counts, share * total, most)
        if used + n_candidates > len(index):
            index, weights = _doubled(index), _doubled(weights)
        for i in candidates[:n_candidates]:
            weight = nearness[i]
            index[used] = i
            weights[used] = counts[i] * (weight if weight > cut * (1 + _TIE) else cut * part)
            used += weight >= cut * (1 - _TIE)
        stop[row] = used
    return index[:used], weights[:used], stop


@kernel
def _doubled(array: Any) -> Any:
    longer = np.empty(2 * len(array), array.dtype)
    for i in range(len(array)):
        longer[i] = array[i]
    return longer


@kernel
def _fill_distances(
    metric: Metric, numbers: FloatArray, classes: IntArray, distances: FloatArray
) -> None:
    columns, lengths = metric.number_columns, metric.lengths
    slopes = np.zeros(len(columns))
    for direction in metric.whitening:
        along = 0.0
        for place in range(len(columns)):
            along += direction[place] * numbers[columns[place]]
        for place in range(len(columns)):
            slopes[place] -= 2 * along * direction[place]
    for i in range(len(distances)):
        distances[i] = lengths[i]
    for place in range(len(columns)):
        cells, slope = metric.numbers[columns[place]], slopes[place]
        for i in range(len(distances)):
            distances[i] += slope * cells[i]
    for place in range(len(metric.class_columns)):
        column, penalty = metric.class_columns[place], metric.penalties[place]
        theirs, own = metric.classes[column], classes[column]
        for i in range(len(distances)):
            distances[i] += penalty * (theirs[i] != own)


@kernel
def _least(values: FloatArray) -> float:
    """In four independent runs, as each comparison otherwise waits for the last."""
    a = b = c = d = values[-1]
    for i in range(len(values) // 4):
        a, b = min(a, values[4 * i]), min(b, values[4 * i + 1])
        c, d = min(c, values[4 * i + 2]), min(d, values[4 * i + 3])
    for value in values[-4:]:
        a = min(a, value)
    return float(min(a, b, c, d))


@kernel
def _to_weights(distances: FloatArray, counts: FloatArray) -> float:
    """Replace each by exp(least - distance), and return the sum over observations."""
    least, total = _least(distances), 0.0
    for i in range(len(distances)):
        # A series and eight squarings vectorise, as the library's exp does not. Good to 1e-11.
        x = -min(distances[i] - least, _FARTHEST) / 256
        y = 1 / 24 + x * (1 / 120 + x * (1 / 720 + x * (1 / 5040 + x * (1 / 40320 + x / 362880))))
        y = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * y)))
        for _ in range(8):
            y *= y
        distances[i] = y
        total += counts[i] * y
    return total


@kernel
def _find_cut(
    weights: FloatArray, counts: FloatArray, mass: float, most: float
) -> tuple[float, float]:
    """Quickselect for the least weight that is kept, and the part of the observations tied at it
    that is needed. Overwrites both arrays."""
    size = len(weights)
    while True:
        pivot = weights[size // 2]
        low, high = pivot * (1 - _TIE), pivot * (1 + _TIE)
        mass_above, above, tied, below = 0.0, 0.0, 0.0, 0.0
        for i in range(size):
            weight, count = weights[i], counts[i]
            mass_above += count * weight * (weight > high)
            above += count * (weight > high)
            tied += count * ((weight >= low) & (weight <= high))
            below += count * (weight < low)
        needed = min(np.ceil((mass - mass_above) / pivot - _TIE), most - above)
        if needed <= 0 and above > 0:
            lowest, highest = high, math.inf
        elif needed > tied and below > 0:
            lowest, highest = 0.0, low
            mass, most = mass - mass_above - tied * pivot, most - above - tied
        else:
            return pivot, needed / tied if 0 < needed < tied else 1.0
        kept = 0
        for i in range(size):
            weight = weights[i]
            weights[kept], counts[kept] = weight, counts[i]
            kept += (weight > lowest) & (weight < highest)
        size = kept
