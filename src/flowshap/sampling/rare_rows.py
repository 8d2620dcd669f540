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
_SURELY_MET = 1 / 32
"""A share of the background that even the smallest sample meets several times."""


@dataclass(frozen=True, eq=False)
class RareKinds:
    """Each rare level, and each stretch of a column's tails, in the order of the columns."""

    rows: IntArray
    """One that has it. For a stretch, the farthest out."""
    columns: IntArray
    shares: FloatArray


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
    kinds: RareKinds

    @classmethod
    def of(cls, background: Background, columns: Sequence[Column]) -> Self:
        rows, weights = background.rows, background.weights
        need, rarest = np.zeros(len(rows)), np.zeros(len(rows), dtype=np.intp)
        kinds = []
        for position, column in enumerate(columns):
            own, examples, shares = _rarity(rows[:, position], weights, column.categorical)
            rarest[own > need], need = position, np.maximum(need, own)
            kinds.append((examples, np.full(len(examples), position), shares))
        n_samples = _FEWEST_SAMPLES
        while weights @ (boost := np.maximum(need / n_samples, 1)) > 1 + _MOST_EXTRA_SHARE:
            n_samples *= 2
        rare = np.flatnonzero(boost > 1)
        order = rare[np.lexsort((rows[rare, rarest[rare]], rarest[rare]))]
        found = RareKinds(*map(np.concatenate, zip(*kinds, strict=True)))
        chances = weights * boost * (boost > 1)
        return cls(boost, chances, order, min(n_samples, _MOST_SAMPLES), found)


def _rarity(
    cells: FloatArray, weights: FloatArray, categorical: bool
) -> tuple[FloatArray, IntArray, FloatArray]:
    """For each cell, the plain samples that it takes to meet one as far out, or its level twice.
    Then a row of each rare kind, and that kind's share."""
    values, rows, inverse = np.unique(cells, return_index=True, return_inverse=True)
    shares, missing = np.bincount(inverse, weights), np.isnan(values)
    present = np.where(missing, 0, shares)
    below, above = np.cumsum(present), np.cumsum(present[::-1])[::-1]
    is_level = missing | categorical | (len(values) <= _MOST_CODES)
    tail = np.where(is_level, shares, np.minimum(below, above))
    rare = np.flatnonzero(tail < _SURELY_MET)
    rare = rare[np.argsort(tail[rare], kind="stable")]
    # Each stretch of a tail holds four times as much as the next one out.
    stretch = 2 * (np.log2(tail[rare] / _SURELY_MET) // 2) + (below < above)[rare]
    keys = np.where(is_level[rare], rare, stretch)
    _, first, kind = np.unique(keys, return_index=True, return_inverse=True)
    need = np.where(is_level, 2, 1) / tail
    return need[inverse], rows[rare[first]], np.bincount(kind, shares[rare]).astype(float)
