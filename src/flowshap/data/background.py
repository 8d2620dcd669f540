"""The rows that explanations are measured against."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from flowshap.data.schema import differ
from flowshap.errors import FlowshapError
from flowshap.types import AnyArray, FloatArray


@dataclass(frozen=True, eq=False)
class Background:
    """Distinct rows in a fixed order, so that the caller's row order cannot change a result."""

    rows: FloatArray
    weights: FloatArray
    """Positive, and summing to 1."""
    size: float
    """How many observations there are: the rows given, with their repeats. Weights are shares
    among those, and add none."""

    @classmethod
    def of(cls, rows: FloatArray, weights: Any = None) -> Self:
        given = checked_weights(weights, len(rows))
        order = np.lexsort(rows.T[::-1])
        order = order[given[order] > 0]
        rows = rows[order]
        starts = np.flatnonzero(np.r_[True, differ(rows[1:], rows[:-1]).any(axis=1)])
        merged = np.add.reduceat(given[order], starts)
        return cls(rows[starts], merged / merged.sum(), float(len(order)))

    @cached_property
    def counts(self) -> FloatArray:
        """How many observations each row stands for. Those that are whole are exactly so."""
        counts = self.weights * self.size
        return np.where(np.isclose(counts, counts.round(), 1e-9, 0), counts.round(), counts)

    def __len__(self) -> int:
        return len(self.rows)


def checked_weights(weights: Any, n_rows: int, name: str = "weights") -> FloatArray:
    """Relative to the largest, as weights have no unit."""
    if weights is None:
        return np.ones(n_rows)
    try:
        given = np.asarray(weights, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise FlowshapError(f"`{name}` must be numbers, one per row ({error}).") from error
    if given.shape != (n_rows,):
        raise FlowshapError(
            f"`{name}` needs one number for each of the {n_rows} rows, but has shape {given.shape}."
        )
    if not np.isfinite(given).all() or (given < 0).any() or not given.any():
        raise FlowshapError(f"`{name}` must be finite, not negative, and not all zero.")
    return np.asarray(given / given.max())


def evenly_spaced(rows: AnyArray, most: int) -> AnyArray:
    """Every nth row from the first, and no more than `most`."""
    return rows[:: math.ceil(len(rows) / most)]
