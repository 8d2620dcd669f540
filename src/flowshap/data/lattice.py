"""The values that a column of counts, whole days or cents can take."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from flowshap.data.schema import Column
from flowshap.types import FloatArray

_WIDE = 4
"""From a spread of this many steps, a sum over the lattice is an integral and one small term."""
_REACH = 8 * _WIDE


@dataclass(frozen=True)
class Lattice:
    """The multiples of `step` from `low` to `high`."""

    step: float
    low: float
    high: float

    @classmethod
    def of(cls, column: Column, cells: FloatArray) -> Self | None:
        """Over the range of `cells`. None for a column of floats or labels, or with no cells."""
        if not column.step or np.isnan(cells).all():
            return None
        return cls(column.step, float(np.nanmin(cells)), float(np.nanmax(cells)))

    def mean_of_normal(self, means: FloatArray, spread: float) -> FloatArray:
        """The mean of normal draws rounded to it: `low`, and a step for each midpoint passed."""
        from scipy.special import ndtr

        n_steps = round((self.high - self.low) / self.step)
        centres, width = (means - self.low) / self.step, max(spread / self.step, 1e-12)
        if width < _WIDE:
            first = np.clip(np.floor(centres) - _REACH, 0, n_steps)
            midpoints = first[:, None] + np.arange(2 * _REACH + 1) + 0.5
            passed = ndtr((centres[:, None] - midpoints) / width) * (midpoints < n_steps)
            return np.asarray(self.low + self.step * (first + passed.sum(axis=1)))
        scores = (centres - np.array([[0.0], [n_steps]])) / width
        density = np.exp(-(scores**2) / 2) / np.sqrt(2 * np.pi)
        beyond = width * (scores * ndtr(scores) + density) - density / (24 * width)
        return np.asarray(self.low + self.step * (beyond[0] - beyond[1]))
