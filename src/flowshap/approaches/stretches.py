"""Columns on the normal scale, where each value owns a stretch as likely as itself.

Ties, skew and outliers then need no special care, and a draw is always a value that occurs.
"""

import numpy as np

from flowshap.approaches.margins import LEVELS, Margin, Margins, tally
from flowshap.types import FloatArray


class Stretches:
    def __init__(self, rows: FloatArray, counts: FloatArray) -> None:
        self.each = [_margin(cells, counts) for cells in rows.T]
        self._columns = np.arange(len(self.each))
        self._packed = Margins(self.each) if self.each else None

    def middles(self, rows: FloatArray) -> FloatArray:
        """Columns x rows: the middle of each cell's stretch, and 0 if it is missing."""
        if self._packed is None:
            return rows.T
        return np.where(np.isnan(rows.T), 0, self._packed.scores(rows, self._columns))

    def ends(self, rows: FloatArray) -> FloatArray:
        """2 x columns x rows: where each cell's stretch starts and stops."""
        ends = np.empty((2, *rows.shape[::-1]))
        for column, margin in enumerate(self.each):
            place = np.searchsorted(margin.values[:-1], rows[:, column])
            cuts = np.r_[-np.inf, margin.inverse, np.inf]
            ends[:, column] = cuts[place], cuts[place + 1]
        return ends

    def snap(self, column: int, scores: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The values whose stretches hold the scores, and those stretches' middles."""
        margin = self.each[column]
        place = margin.inverse.searchsorted(scores)
        return margin.values[place], margin.scores[1::2][place]


def _margin(cells: FloatArray, counts: FloatArray) -> Margin:
    values, totals = tally(cells, counts)
    if len(values) < 2:
        return Margin(LEVELS, np.empty(0), values, np.zeros(3))
    return Margin.levels(values, totals)
