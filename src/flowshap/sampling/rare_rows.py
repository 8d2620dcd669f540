"""Background rows that a plain sample would miss: rare levels, rare gaps and far tails.

Such a row may predict like any other, and matter only when it is mixed with the explained row. So
it is drawn more often than its weight says, and counts for that much less (importance sampling).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from flowshap.data.background import Background
from flowshap.data.schema import Column
from flowshap.types import FloatArray, IntArray

_FEWEST_SAMPLES, _MOST_SAMPLES = 256, 2048
_MOST_EXTRA_SHARE = 1 / 16
"""Of the samples. It bounds what is lost where no rare row matters."""
_MOST_CODES = 32
"""A column of numbers with no more values than this may hold codes, so each is a level."""


@dataclass(frozen=True, eq=False)
class RareRows:
    boost: FloatArray
    """For each background row, its chance over its weight, before the chances are normalised. It
    is 1 for a row that is not rare."""
    chances: FloatArray
    """For a rare row, its weight times its boost; for any other, 0."""
    order: IntArray
    """The rare rows, with those of one level or tail together."""
    n_samples: int
    """About this many samples meet each level twice, and each column's extremes once. It is
    capped, so it falls short for a very wide background."""

    @classmethod
    def of(cls, background: Background, columns: Sequence[Column]) -> Self:
        rows, weights = background.rows, background.weights
        need, rarest = np.zeros(len(rows)), np.zeros(len(rows), dtype=np.intp)
        for position, column in enumerate(columns):
            own = _samples_to_meet(rows[:, position], weights, column.categorical)
            rarest[own > need], need = position, np.maximum(need, own)
        n_samples = _FEWEST_SAMPLES
        while weights @ (boost := np.maximum(need / n_samples, 1)) > 1 + _MOST_EXTRA_SHARE:
            n_samples *= 2
        rare = np.flatnonzero(boost > 1)
        order = rare[np.lexsort((rows[rare, rarest[rare]], rarest[rare]))]
        return cls(boost, weights * boost * (boost > 1), order, min(n_samples, _MOST_SAMPLES))


def _samples_to_meet(cells: FloatArray, weights: FloatArray, categorical: bool) -> FloatArray:
    """For each cell, the plain samples that it takes to meet one as far out, or its level twice."""
    values, inverse = np.unique(cells, return_inverse=True)
    shares, missing = np.bincount(inverse, weights), np.isnan(values)
    present = np.where(missing, 0, shares)
    tail = np.minimum(np.cumsum(present), np.cumsum(present[::-1])[::-1])
    is_level = missing | categorical | (len(values) <= _MOST_CODES)
    return np.asarray(1 / np.where(is_level, shares / 2, tail)[inverse])
