"""Each column keeps its own distribution, and a normal links their ranks."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from flowshap.approaches.normal import Margin, NormalApproach
from flowshap.core.types import FloatArray

_GRID = np.linspace(-5, 5, 4097)
"""The scores at which quantiles are tabulated: a look-up is far cheaper than a search."""


@dataclass(frozen=True)
class Copula(NormalApproach):
    """Monotone dependence between columns of any shape. Draws stay in the background's range."""

    name = "copula"

    def _numeric_margin(self, values: FloatArray, counts: FloatArray) -> Margin:
        return _Ranks.of(values, counts)


@dataclass(frozen=True, eq=False)
class _Ranks(Margin):
    values: FloatArray
    rank_scores: FloatArray
    """For a cell below the first value, on it, between it and the next, and so on."""
    quantiles: FloatArray
    slopes: FloatArray

    @classmethod
    def of(cls, values: FloatArray, counts: FloatArray) -> Self:
        from scipy.special import ndtr, ndtri

        below = np.r_[0, np.cumsum(np.repeat(counts / 2, 2))]
        # A value holds the places from its first copy's middle to its last one's.
        half = np.minimum(counts, 1) / 2
        places = np.maximum.accumulate(np.c_[below[:-1:2] + half, below[2::2] - half].ravel())
        wanted = places[0] + (places[-1] - places[0]) * ndtr(_GRID)
        quantiles = np.interp(wanted, places, np.repeat(values, 2))
        slopes = np.diff(quantiles, append=quantiles[-1])
        return cls(values, ndtri((below + 0.5) / (below[-1] + 1)), quantiles, slopes)

    def scores(self, cells: FloatArray) -> FloatArray:
        search = self.values.searchsorted
        return self.rank_scores[search(cells, "left") + search(cells, "right")]

    def restore(self, scores: FloatArray) -> None:
        scores.clip(_GRID[0], _GRID[-1], out=scores)
        scores -= _GRID[0]
        scores *= (len(_GRID) - 1) / (_GRID[-1] - _GRID[0])
        cell = scores.astype(np.intp)
        scores -= cell
        scores *= self.slopes[cell]
        scores += self.quantiles[cell]
