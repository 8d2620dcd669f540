"""From independent replicates of an estimate to its standard error.

A *contrast* is a weighted sum of replicates whose mean is 0, scaled so that the contrasts' squares
add up to the estimate's variance. Contrasts are linear: those of a sum, a mean or any other linear
view are that view of the contrasts. So estimators return contrasts, and the error is taken last.
"""

import numpy as np

from flowshap.types import FloatArray, IntArray

_DEGREES_EACH = 1.5
"""For each contrast that counts. Normal contrasts would earn 3. Rare jumps earn 1.2, by the
Edgeworth expansion of Student's ratio, and models mix the two. The calibration benchmarks check it
on problems that it was not chosen on."""
_MOST_CONTRASTS = 128
_ROUNDING = 1e-6
"""A model that works in float32 leaves this much of a spread among equal samples."""


def standard_error(contrasts: FloatArray, axis: int = 0) -> FloatArray:
    """The root of the contrasts' summed squares, widened by Student's factor so that 1.96 errors
    make a 95% interval. The degrees of freedom are Satterthwaite's, so an error that rests on a
    few large contrasts is widened more: with trees, it often comes from one rare jump."""
    squares = np.moveaxis(contrasts, axis, 0) ** 2
    variance, n = squares.sum(axis=0), max(1, len(squares))
    squares /= np.where(variance > 0, variance, 1)
    concentration = np.maximum(np.einsum("c...,c...->...", squares, squares), 1 / n)
    degrees = np.arange(min(2, n), n + 1)
    return np.asarray(
        np.sqrt(variance)
        * np.interp(_DEGREES_EACH / concentration, degrees, student_factor(degrees))
    )


def unseen_error(error: FloatArray, size: FloatArray | float, n_samples: int) -> FloatArray:
    """For the terms whose samples all agreed, an error for what they may have missed; else 0.

    By the rule of three, an event that n samples never met has a chance under 3 / n, with 95%
    confidence. The interval allows for such an event to move a sample by `size`.
    """
    return np.where(error <= _ROUNDING * size, 3 / n_samples / 1.96 * size, 0)


def student_factor(degrees: IntArray | int) -> FloatArray:
    from scipy.special import ndtri, stdtrit

    return np.asarray(stdtrit(degrees, 0.975) / ndtri(0.975))


def contrasts_of(replicates: FloatArray, counts: IntArray | None = None) -> FloatArray:
    """Helmert's n - 1 contrasts for the mean of n replicates, on the first axis. With `counts`,
    the replicates are runs of those lengths, each with a mean of its own."""
    counts = np.array([len(replicates)]) if counts is None else counts
    first = np.repeat(np.cumsum(counts) - counts, counts)
    later = np.flatnonzero(np.arange(len(first)) > first)
    # Measuring from a run's first replicate keeps the contrasts of equal ones at exactly 0.
    gaps = replicates - replicates[first]
    sums = np.cumsum(gaps, axis=0)
    earlier = (sums[later - 1] - sums[first[later]]).T
    place, n = later - first[later], np.repeat(counts, counts - 1)
    scale = np.sqrt(place * (place + 1.0) * n * (n - 1))
    return np.asarray((place * gaps[later].T - earlier) / scale).T


def batch_contrasts(samples: FloatArray, n_batches: int = _MOST_CONTRASTS) -> FloatArray:
    """Contrasts for the mean of many samples, with batches of consecutive ones as replicates."""
    batches = np.array_split(samples - samples.mean(axis=0), min(n_batches, len(samples)))
    sums = np.array([batch.sum(axis=0) for batch in batches])
    return contrasts_of(sums * len(sums) / len(samples))


def combine(coefficients: FloatArray, contrasts: FloatArray) -> FloatArray:
    """Contrasts x sums x cases, for weighted sums of independent parts. Each part has a line of
    `coefficients` and of `contrasts`. Several share one contrast, which bounds the memory."""
    n = min(_MOST_CONTRASTS, len(contrasts))
    combined = np.empty((n, coefficients.shape[1], contrasts.shape[1]))
    for first in range(n):
        np.dot(coefficients[first::n].T, contrasts[first::n], out=combined[first])
    return combined
