"""The background rows nearest to each explained row, and their kernel weights."""

import math
from typing import Any, NamedTuple

import numpy as np

from flowshap.jit import kernel
from flowshap.types import BoolArray, FloatArray, IntArray

_TIE = 1e-8
"""Weights this close, relatively, differ only by rounding."""
_FARTHEST = 48.0
_SINGULAR = 1e-8


class Metrics(NamedTuple):
    """For each coalition, minus the log weight of background row i is, up to a constant,
    `lengths[i]` minus twice its inner product with the explained row, plus a penalty for each class
    that differs."""

    numbers: FloatArray
    """All columns x rows, standardised."""
    covariance: FloatArray
    classes: IntArray
    """All columns x rows."""
    counts: FloatArray
    numeric: BoolArray
    """Coalitions x columns. This and the rest have a line for each coalition."""
    scales: FloatArray
    penalties: FloatArray
    precisions: FloatArray
    """The inner product, over the `numeric` columns."""
    lengths: FloatArray


@kernel
def fit_metrics(metrics: Metrics) -> None:
    for own in range(len(metrics.scales)):
        columns, scale = np.flatnonzero(metrics.numeric[own]), metrics.scales[own]
        _fit(metrics, columns, scale, metrics.precisions[own], metrics.lengths[own])


@kernel
def _fit(
    metrics: Metrics, columns: IntArray, scale: float, precision: FloatArray, lengths: FloatArray
) -> None:
    size, white = len(columns), np.empty(len(lengths))
    precision[:], lengths[:] = 0.0, 0.0
    if not size:
        return
    covariance = np.empty((size, size))
    for a in range(size):
        for b in range(size):
            covariance[a, b] = metrics.covariance[columns[a], columns[b]]
    variances, directions = np.linalg.eigh(covariance)
    for along in range(size):
        if variances[along] <= _SINGULAR:
            continue
        stretch, white[:] = scale / math.sqrt(variances[along]), 0.0
        for a in range(size):
            cells, slope = metrics.numbers[columns[a]], stretch * directions[a, along]
            for i in range(len(white)):
                white[i] += slope * cells[i]
            for b in range(size):
                precision[a, b] += slope * stretch * directions[b, along]
        for i in range(len(white)):
            lengths[i] += white[i] * white[i]


@kernel
def neighbours(
    metrics: Metrics,
    numbers: FloatArray,
    classes: IntArray,
    coalitions: IntArray,
    rows: IntArray,
    numeric: BoolArray,
    share: float,
    most: float,
) -> tuple[IntArray, FloatArray, IntArray]:
    """Per pair of a coalition and a row, the fewest nearest rows that hold `share` of the weight,
    but no more than `most` observations. Returns their positions and weights, and where each
    pair's end. Pairs with the same `numeric` columns should come together."""
    counts, n_background = metrics.counts, len(metrics.counts)
    nearness, candidates = np.empty(n_background), np.empty(n_background + 1, np.int64)
    pool, pool_counts = np.empty(n_background), np.empty(n_background)
    index, weights = np.empty(2 * n_background, np.int64), np.empty(2 * n_background)
    stop, used, size = np.empty(len(rows), np.int64), 0, 0.0
    for count in counts:
        size += count
    columns, precision, lengths = rows[:0].copy(), metrics.precisions[0], metrics.lengths[0]
    for pair in range(len(rows)):
        own, row = coalitions[pair], rows[pair]
        if not (pair and own == coalitions[pair - 1] and _same(numeric[pair], numeric[pair - 1])):
            columns = np.flatnonzero(numeric[pair])
            precision, lengths = metrics.precisions[own], metrics.lengths[own]
            if not _same(numeric[pair], metrics.numeric[own]):
                precision, lengths = np.empty_like(precision), np.empty_like(lengths)
                _fit(metrics, columns, metrics.scales[own], precision, lengths)
        for i in range(n_background):
            nearness[i] = lengths[i]
        _add_distances(metrics, own, columns, precision, numbers[row], classes[row], nearness)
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
        stop[pair] = used
    return index[:used].copy(), weights[:used].copy(), stop


@kernel
def _same(one: BoolArray, other: BoolArray) -> bool:
    differing = 0
    for i in range(len(one)):
        differing += one[i] != other[i]
    return differing == 0


@kernel
def _doubled(array: Any) -> Any:
    longer = np.empty(2 * len(array), array.dtype)
    for i in range(len(array)):
        longer[i] = array[i]
    return longer


@kernel
def _add_distances(
    metrics: Metrics,
    coalition: int,
    columns: IntArray,
    precision: FloatArray,
    numbers: FloatArray,
    classes: IntArray,
    distances: FloatArray,
) -> None:
    for a in range(len(columns)):
        cells, slope = metrics.numbers[columns[a]], 0.0
        for b in range(len(columns)):
            slope -= 2 * precision[a, b] * numbers[columns[b]]
        for i in range(len(distances)):
            distances[i] += slope * cells[i]
    for column, penalty in enumerate(metrics.penalties[coalition]):
        theirs, own = metrics.classes[column], classes[column]
        for i in range(len(distances) if penalty else 0):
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
