"""From a `BatchedGame`'s draws to its worths. `sums` are rows x (the outputs, the control and the
ratio) x the replicates of all coalitions."""

import numpy as np

from flowshap.jit import inlined_kernel, kernel
from flowshap.types import FloatArray, IntArray

MOST_BANDS = 6
_STEEPEST, _LEAST_RATIO = 2.0, 1e-6


@kernel
def add_draws(
    sums: FloatArray,
    replicates: IntArray,
    stops: IntArray,
    starts: IntArray,
    base: FloatArray,
    predictions: FloatArray,
    controls: FloatArray,
    ratios: FloatArray,
) -> None:
    """`replicates` are beside one row's draws, and the rest is as a `Drawer` has it."""
    n_outputs = len(base)
    for row in range(len(sums)):
        t = 0
        for coalition, stop in enumerate(stops):
            shift = starts[coalition, row] - t
            while t < stop:
                replicate, at = np.uint64(replicates[np.uint64(t)]), np.uint64(t + shift)
                for output in range(n_outputs):
                    gain = predictions[output, at] - base[output]
                    sums[row, output, replicate] += gain * ratios[at]
                sums[row, n_outputs, replicate] += controls[at] * ratios[at]
                sums[row, n_outputs + 1, replicate] += ratios[at]
                t += 1


@kernel
def corrected_means(
    sums: FloatArray, replicates: IntArray, draws: IntArray, bands: IntArray
) -> FloatArray:
    """Replicates x rows x outputs: the worths less what the control says of their errors.

    Each row has its own slope in each of the coalitions' `bands`, as a probability that is all but
    settled hardly follows the control. A coalition's slope comes from the replicates of the others,
    so it adds no bias and hides no error.
    """
    n_rows, n_outputs, n = sums.shape[0], sums.shape[1] - 2, sums.shape[2]
    worths, controls, means = np.empty((n, n_rows, n_outputs)), np.empty(n), np.empty(n)
    squares, products = np.empty(len(draws)), np.empty(len(draws))
    for row in range(n_rows):
        _reweight(sums[row, -2], sums[row, -1], replicates, draws, controls)
        _covary(controls, controls, replicates, draws, squares)
        band_squares = _by_band(squares, bands)
        # The floor is for a control that varies by rounding alone.
        floor = 1e-9 * (controls**2).sum() + 1e-12 * squares.sum() + 1e-300
        for output in range(n_outputs):
            _reweight(sums[row, output], sums[row, -1], replicates, draws, means)
            _covary(controls, means, replicates, draws, products)
            band_products, first = _by_band(products, bands), 0
            for coalition, count in enumerate(replicates):
                band = bands[coalition]
                others = max(band_squares[band] - squares[coalition], 0.0) + floor
                slope = (band_products[band] - products[coalition]) / others
                slope = min(max(slope, -_STEEPEST), _STEEPEST)
                for i in range(first, first + count):
                    worths[i, row, output] = means[i] - slope * controls[i]
                first += count
    return worths


@kernel
def _by_band(terms: FloatArray, bands: IntArray) -> FloatArray:
    totals = np.zeros(MOST_BANDS)
    for coalition, band in enumerate(bands):
        totals[band] += terms[coalition]
    return totals


@inlined_kernel
def _reweight(
    sums: FloatArray, ratios: FloatArray, replicates: IntArray, draws: IntArray, means: FloatArray
) -> None:
    """Each replicate's ratios fall short of a mean of 1 by chance. The shortfall is filled with the
    other replicates' estimate, which adds no bias and next to no noise."""
    first = 0
    for coalition, count in enumerate(replicates):
        total, weight, n = 0.0, 0.0, draws[coalition]
        for i in range(first, first + count):
            total, weight = total + sums[i], weight + ratios[i]
        for i in range(first, first + count):
            others = (total - sums[i]) / max(weight - ratios[i], _LEAST_RATIO * n)
            means[i] = (sums[i] + (n - ratios[i]) * others) / n
        first += count


@inlined_kernel
def _covary(
    left: FloatArray, right: FloatArray, replicates: IntArray, draws: IntArray, result: FloatArray
) -> None:
    """For each coalition, the covariance of its replicates, times the draws in each."""
    first = 0
    for coalition, count in enumerate(replicates):
        a = b = product = 0.0
        for i in range(first + 1, first + count):
            gap, other = left[i] - left[first], right[i] - right[first]
            a, b, product = a + gap, b + other, product + gap * other
        result[coalition] = (product - a * b / count) * draws[coalition] / count
        first += count
