"""Maps between a column's cells and normal scores, which have mean 0 and a spread near 1."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from flowshap.types import FloatArray, IntArray

AFFINE, LEVELS, RANKS = range(3)

GRID_END, GRID_CELLS = 5.0, 4096
"""Quantiles are tabulated at evenly spaced scores: a look-up is far cheaper than a search."""


@dataclass(frozen=True, eq=False)
class Margin:
    """The makers take a column's distinct values, ascending, and how often each occurs."""

    kind: int
    inverse: FloatArray
    """The way back from a score: mean and spread, the cuts between levels, or quantiles."""
    values: FloatArray = field(default_factory=lambda: np.empty(0))
    scores: FloatArray = field(default_factory=lambda: np.zeros(1))
    """For a cell below the first value, on it, between it and the next, and so on."""

    @classmethod
    def constant(cls, value: float) -> Self:
        return cls(AFFINE, np.array([value, 0]))

    @classmethod
    def standardised(cls, values: FloatArray, counts: FloatArray) -> Self:
        mean = np.average(values, weights=counts)
        return cls(AFFINE, np.array([mean, _spread(values - mean, counts)]))

    @classmethod
    def levels(cls, values: FloatArray, counts: FloatArray) -> Self:
        """Each level owns a stretch of the normal as likely as itself, and scores as its middle."""
        from scipy.special import ndtri

        shares = counts / counts.sum()
        cuts = ndtri(np.clip(np.cumsum(shares)[:-1], 1e-15, 1 - 1e-15))
        middles = -np.diff(np.exp(-(cuts**2) / 2), prepend=0, append=0) / shares
        places = np.arange(-1, 2 * len(values)) / 2
        scores = np.interp(places, np.arange(len(values)), middles / _spread(middles, counts))
        return cls(LEVELS, cuts, values, scores)

    @classmethod
    def ranks(cls, values: FloatArray, counts: FloatArray) -> Self:
        from scipy.special import ndtr, ndtri

        below = np.r_[0, np.cumsum(np.repeat(counts / 2, 2))]
        # A value holds the places from its first copy's middle to its last one's.
        half = np.minimum(counts, 1) / 2
        places = np.maximum.accumulate(np.c_[below[:-1:2] + half, below[2::2] - half].ravel())
        shares = ndtr(np.linspace(-GRID_END, GRID_END, GRID_CELLS + 1))
        wanted = places[0] + (places[-1] - places[0]) * shares
        quantiles = np.interp(wanted, places, np.repeat(values, 2))
        return cls(RANKS, quantiles, values, ndtri((below + 0.5) / (below[-1] + 1)))


class Margins:
    """Every column's margin, packed for the kernels."""

    def __init__(self, margins: Sequence[Margin]) -> None:
        self.each = margins
        parts = [part for m in margins for part in (m.inverse, m.values, m.scores)]
        starts = np.cumsum([0] + [len(part) for part in parts[:-1]]).reshape(-1, 3)
        self._layout = np.c_[[margin.kind for margin in margins], starts]
        self._numbers = np.concatenate(parts)

    def scores(self, rows: FloatArray, columns: IntArray) -> FloatArray:
        """Columns x rows."""
        from flowshap.approaches.margin_kernels import to_scores

        return to_scores(np.ascontiguousarray(rows), columns, self._layout, self._numbers)

    def cells(self, centres: FloatArray, noise: FloatArray, columns: IntArray) -> FloatArray:
        """Columns x rows x draws, for scores given as `centres` (columns x rows) plus `noise`
        (columns x (1 or rows) x draws)."""
        from flowshap.approaches.margin_kernels import to_cells

        return to_cells(centres, noise, columns, self._layout, self._numbers)


def tally(cells: FloatArray, counts: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The distinct values that are present, ascending, and how often each occurs."""
    present = ~np.isnan(cells)
    values, inverse = np.unique(cells[present], return_inverse=True)
    return values, np.bincount(inverse, counts[present]).astype(float)


def one_fewer(count: FloatArray | np.floating) -> FloatArray:
    """The divisor of a sample variance, kept positive for fractional counts."""
    return np.asarray(np.maximum(count - 1, count / 2))


def _spread(centred: FloatArray, counts: FloatArray) -> float:
    size = np.abs(centred).max()  # against overflow
    return float(size * np.sqrt(counts @ (centred / size) ** 2 / one_fewer(counts.sum())))
