"""Setting observations aside, to judge a fit on rows that it has not seen."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from flowshap.data.background import Background
from flowshap.data.schema import Column
from flowshap.types import BoolArray, FloatArray, IntArray

_MOST_COPIES = 1e8
_FEWEST_ROWS_TO_KEEP_WHOLE = 5
_POINT_MASS = 10
"""A row with this many times the copies of a typical row recurs by nature."""


def deal(copies: IntArray, shares: Sequence[float], random: np.random.Generator) -> FloatArray:
    """Parts x rows: the fraction of each row in each of some disjoint random parts, which take
    these `shares` of all the copies. A row of one copy stays whole, and one of none is in no part.
    """
    left, parts = copies.astype(np.int64), []
    ends = np.round(np.cumsum(shares) * left.sum()).clip(1, left.sum()).astype(np.int64)
    for size in np.diff(ends, prepend=0):
        parts.append(random.multivariate_hypergeometric(left, size))
        left -= parts[-1]
    return np.asarray(np.array(parts) / np.maximum(copies, 1))


def hold_out(
    background: Background,
    columns: Sequence[Column],
    shares: Sequence[float],
    random: np.random.Generator,
) -> FloatArray:
    """Parts x rows: how much of each row's count is in each part."""
    return background.counts * deal(copies_of(background, columns), shares, random)


def remainder(background: Background, held: FloatArray) -> tuple[Background, BoolArray]:
    """The background without a part that `hold_out` gave, and which of its rows are left."""
    kept = held < background.counts
    counts = (background.counts - held)[kept]
    size = max(float(counts.sum()), len(counts))
    rest = replace(background, rows=background.rows[kept], weights=counts / counts.sum(), size=size)
    return rest, kept


def copies_of(background: Background, columns: Sequence[Column]) -> IntArray:
    """Into how many observations each row may be cut.

    Where rows recur by nature, as in a table of categories, a new row is likely to equal an old
    one, so a row's copies may fall on both sides. Elsewhere that would pass off learning by heart
    as a good fit. Only rows that were merged give copies: an uneven weight alone gives none.
    """
    n_rows, excess = len(background), np.maximum(background.counts - 1, 0)
    merged = np.clip(background.size - n_rows, 0, _MOST_COPIES)
    copies = 1 + np.round(excess * (merged / (excess.sum() or 1))).astype(np.int64)
    coarse = n_rows < _FEWEST_ROWS_TO_KEEP_WHOLE or all(
        column.categorical or len(np.unique(cells)) <= max(2, n_rows // 2)
        for column, cells in zip(columns, background.rows.T, strict=True)
    )
    return np.where(coarse | (copies >= _POINT_MASS * np.median(copies)), copies, 1)
