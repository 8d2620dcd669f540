"""Columns on the normal scale, where each value owns a stretch as likely as itself.

Ties, skew and outliers then need no special care, and a draw is always a value that occurs.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from flowshap.approaches.margins import Margin
from flowshap.core.types import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Ladder:
    """One column's values, the middles of their stretches, and the cuts between them."""

    levels: FloatArray
    middles: FloatArray
    cuts: FloatArray

    @classmethod
    def of(cls, cells: FloatArray, counts: FloatArray) -> Self:
        present = ~np.isnan(cells)
        values, inverse = np.unique(cells[present], return_inverse=True)
        if len(values) < 2:
            return cls(values, np.zeros(1), np.empty(0))
        margin = Margin.levels(values, np.bincount(inverse, counts[present]))
        return cls(values, margin.scores[1::2], margin.inverse)


@dataclass(frozen=True, eq=False)
class Stretches:
    margins: tuple[Ladder, ...]

    @classmethod
    def of(cls, rows: FloatArray, counts: FloatArray) -> Self:
        return cls(tuple(Ladder.of(cells, counts) for cells in rows.T))

    def scores(self, rows: FloatArray, columns: IntArray) -> FloatArray:
        """Columns x rows: the middle of each cell's stretch, and 0 if it is missing."""
        scores = np.empty((len(columns), len(rows)))
        for score, column in zip(scores, columns, strict=True):
            margin = self.margins[column]
            score[:] = np.interp(rows[:, column], margin.levels, margin.middles)
        return np.nan_to_num(scores, copy=False)

    def ends(self, rows: FloatArray) -> FloatArray:
        """2 x columns x rows: where each cell's stretch starts and stops."""
        ends = np.empty((2, *rows.shape[::-1]))
        for column, margin in enumerate(self.margins):
            place = np.searchsorted(margin.levels[:-1], rows[:, column])
            cuts = np.r_[-np.inf, margin.cuts, np.inf]
            ends[:, column] = cuts[place], cuts[place + 1]
        return ends
