"""Maps between a column's cells and normal scores, which have mean 0 and a spread near 1."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from flowshap.approaches.shared.layout import (
    AFFINE,
    GRID_CELLS,
    GRID_END,
    LEVELS,
    OBSERVED,
    RANKS,
    Transforms,
)
from flowshap.types import AnyArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class MarginalTransform:
    """The makers take a column's distinct values, ascending, and how often each occurs."""

    kind: int
    inverse: FloatArray
    """The way back from a score: mean and spread, the cuts between levels, or quantiles."""
    values: FloatArray = field(default_factory=lambda: np.empty(0))
    scores: FloatArray = field(default_factory=lambda: np.zeros(1))
    """For a cell below the first value, on it, between it and the next, and so on."""

    @classmethod
    def standardised(cls, values: FloatArray, counts: FloatArray) -> Self:
        mean = np.average(values, weights=counts)
        return cls(AFFINE, np.array([mean, _spread(values - mean, counts)]))

    @classmethod
    def levels(cls, values: FloatArray, counts: FloatArray) -> Self:
        """Each level owns a bin of the normal as likely as itself, and scores as its middle."""
        cuts, middles = normal_bins(counts)
        places = np.arange(-1, 2 * len(values)) / 2
        scores = np.interp(places, np.arange(len(values)), middles / _spread(middles, counts))
        return cls(LEVELS, cuts, values, scores)

    @classmethod
    def observed(cls, values: FloatArray, counts: FloatArray) -> Self:
        """The bins of `levels`, for any number of values: the way back is a table."""
        cuts, middles = normal_bins(counts)
        grid = np.linspace(-GRID_END, GRID_END, GRID_CELLS + 1) + GRID_END / GRID_CELLS
        scores = np.r_[middles[0], np.c_[middles, np.r_[cuts, middles[-1]]].ravel()]
        return cls(OBSERVED, values[cuts.searchsorted(grid)], values, scores)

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


Maker = Callable[[FloatArray, FloatArray], MarginalTransform]


@dataclass(frozen=True, eq=False)
class ColumnTransforms:
    each: tuple[MarginalTransform, ...]

    @classmethod
    def fit(cls, rows: FloatArray, counts: FloatArray, makers: Sequence[Maker] = ()) -> Self:
        """With a maker for each column; by default, all are taken as levels."""
        each = []
        for position, cells in enumerate(rows.T):
            present = ~np.isnan(cells)
            values, inverse = np.unique(cells[present], return_inverse=True)
            if len(values) < 2:
                only = np.append(values, np.nan)[:1]
                each.append(MarginalTransform(LEVELS, np.empty(0), only, np.zeros(3)))
            else:
                make = makers[position] if makers else MarginalTransform.levels
                each.append(make(values, np.bincount(inverse, counts[present]).astype(float)))
        return cls(tuple(each))

    @cached_property
    def packed(self) -> Transforms:
        parts = [part for one in self.each for part in (one.inverse, one.values, one.scores)]
        starts = np.cumsum([0] + [len(part) for part in parts])[:-1].reshape(-1, 3)
        kinds = np.array([one.kind for one in self.each], dtype=np.intp)
        return Transforms(np.c_[kinds, starts], np.concatenate([np.empty(0), *parts]))

    @property
    def ranked_grids(self) -> tuple[AnyArray, FloatArray]:
        """See `ComponentTables.grid_ranks`."""
        ranks = np.zeros((len(self.each), GRID_CELLS + 1), dtype=np.uint16)
        values = np.zeros(ranks.shape)
        for place, one in enumerate(self.each):
            if one.kind == OBSERVED:
                distinct, ranks[place] = np.unique(one.inverse, return_inverse=True)
                values[place, : len(distinct)] = distinct
        return ranks, values

    def scores(self, rows: FloatArray, columns: IntArray) -> FloatArray:
        """Columns x rows."""
        from flowshap.approaches.shared.kernels import to_scores

        return to_scores(np.ascontiguousarray(rows), columns, *self.packed)


class NormalScoreBins(ColumnTransforms):
    """Each value owns a bin of the normal scale that is as likely as itself. Ties, skew and
    outliers then need no special care, and a draw is always a value that occurs."""

    def middles(self, rows: FloatArray) -> FloatArray:
        """Columns x rows: the middle of each cell's bin, and 0 if it is missing."""
        return np.where(np.isnan(rows.T), 0, self.scores(rows, np.arange(len(self.each))))

    def ends(self, rows: FloatArray) -> FloatArray:
        """2 x columns x rows: where each cell's bin starts and stops."""
        ends = np.empty((2, *rows.shape[::-1]))
        for column, transform in enumerate(self.each):
            place = np.searchsorted(transform.values[:-1], rows[:, column])
            cuts = np.r_[-np.inf, transform.inverse, np.inf]
            ends[:, column] = cuts[place], cuts[place + 1]
        return ends

    def snap(self, column: int, scores: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The values whose bins hold the scores, and those bins' middles."""
        transform = self.each[column]
        place = transform.inverse.searchsorted(scores)
        return transform.values[place], transform.scores[1::2][place]


def normal_bins(counts: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The cuts between bins of the normal scale that have these counts, and each bin's mean."""
    from scipy.special import ndtri

    shares = counts / counts.sum()
    cuts = ndtri(np.clip(np.cumsum(shares)[:-1], 1e-15, 1 - 1e-15))
    middles = -np.diff(np.exp(-(cuts**2) / 2), prepend=0, append=0) / shares / np.sqrt(2 * np.pi)
    # Rounding could throw the mean of a bin of next to no weight outside it.
    return cuts, np.clip(middles, np.r_[-9, cuts], np.r_[cuts, 9])


def one_fewer(count: FloatArray | np.floating) -> FloatArray:
    """The divisor of a sample variance, kept positive for fractional counts."""
    return np.asarray(np.maximum(count - 1, count / 2))


def _spread(centred: FloatArray, counts: FloatArray) -> float:
    size = np.abs(centred).max()  # against overflow
    return float(size * np.sqrt(counts @ (centred / size) ** 2 / one_fewer(counts.sum())))


def redrawn_in_bins(
    scores: FloatArray, precision: FloatArray, place: int, ends: FloatArray, uniforms: FloatArray
) -> FloatArray:
    """A Gibbs step: the score at `place`, between its `ends`, from its normal given the others.
    `scores` are columns x rows."""
    from scipy.special import ndtr, ndtri

    spread = precision[place, place] ** -0.5
    centres = scores[place] - spread**2 * precision[place] @ scores
    low, high = ndtr((ends - centres) / spread)
    shares = np.clip(low + (high - low) * uniforms, 1e-9, 1 - 1e-9)
    return np.asarray(np.clip(centres + spread * ndtri(shares), *ends))
