"""The rows that explanations are measured against."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from flowshap.data.schema import differ
from flowshap.errors import FlowshapError
from flowshap.types import FloatArray

_MOST_MEAN_COUNT = 3


@dataclass(frozen=True, eq=False)
class Background:
    """Distinct rows in a fixed order: neither the caller's row order nor the choice between a
    weight and a repeated row can change a result."""

    rows: FloatArray
    weights: FloatArray
    """Positive, and summing to 1."""
    size: float
    """How many observations the rows stand for: their weights' sum if those are counts,
    and otherwise the number of rows given."""

    @classmethod
    def of(cls, rows: FloatArray, weights: Any = None) -> Self:
        given = checked_weights(weights, len(rows))
        order = np.lexsort(rows.T[::-1])
        order = order[given[order] > 0]
        rows = rows[order]
        starts = np.flatnonzero(np.r_[True, differ(rows[1:], rows[:-1]).any(axis=1)])
        merged = np.add.reduceat(given[order], starts)
        size = merged.sum() if _are_counts(given[order], rows) else len(order)
        return cls(rows[starts], merged / merged.sum(), float(size))

    @cached_property
    def counts(self) -> FloatArray:
        """How many observations each row stands for. Those that are whole are exactly so."""
        counts = self.weights * self.size
        return np.where(np.isclose(counts, counts.round(), 1e-9, 0), counts.round(), counts)

    def __len__(self) -> int:
        return len(self.rows)


def _are_counts(weights: FloatArray, rows: FloatArray) -> bool:
    """Whole weights say how often a row recurs, if they are small or the rows are a table of
    frequencies. Large ones on finely measured rows are survey weights, and to count those would
    let an approach learn each row by heart."""
    if (weights % 1).any():
        return False
    coarse = (len(np.unique(column)) <= max(2, len(rows) // 2) for column in rows.T)
    return bool(weights.mean() <= _MOST_MEAN_COUNT) or all(coarse)


def checked_weights(weights: Any, n_rows: int) -> FloatArray:
    if weights is None:
        return np.ones(n_rows)
    try:
        given = np.asarray(weights, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise FlowshapError(f"`weights` must be numbers, one per row ({error}).") from error
    if given.shape != (n_rows,):
        raise FlowshapError(
            f"`weights` needs one number for each of the {n_rows} rows, "
            f"but has shape {given.shape}."
        )
    if not np.isfinite(given).all() or (given < 0).any() or not given.any():
        raise FlowshapError("`weights` must be finite, not negative, and not all zero.")
    return given
