"""One column's term of a scorecard, as a table of polynomial pieces."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from flowshap.arrays import plain
from flowshap.models.scorecards.structure import Pieces
from flowshap.models.trees.feeds import below
from flowshap.types import FloatArray

Term = Callable[[FloatArray], FloatArray]
"""From a column's cells to what they add to the margin, cells x outputs."""

_SPANS_BEYOND = 8
"""How far past the data the outer pieces reach, as a multiple of its range."""


@dataclass(frozen=True, eq=False)
class Curve:
    """Piece i holds the cells above `ends[i - 1]`, up to and with `ends[i]`."""

    ends: FloatArray
    coefficients: FloatArray
    """Pieces x outputs x powers of the way from a piece's start to its end, highest first.
    NaN where the term is not known, as it never is below the first end or above the last."""
    at_gap: FloatArray
    """For each output, what a missing cell adds, or NaN."""

    @classmethod
    def at_points(cls, term: Term, points: FloatArray, at_gap: FloatArray) -> Self:
        """Known at these distinct, ascending cells alone."""
        ends = np.unique([0.0, *below(points), *points])
        coefficients = np.full((len(ends) + 1, len(at_gap), 1), np.nan)
        coefficients[ends.searchsorted(points), :, 0] = term(points)
        return cls(ends, coefficients, at_gap)

    @classmethod
    def in_pieces(cls, term: Term, form: Pieces, seen: FloatArray, at_gap: FloatArray) -> Self:
        """A polynomial is fixed by its values at one more point than its degree."""
        low, high = (end(np.append(seen, form.cuts)) for end in (np.min, np.max))
        reach = _SPANS_BEYOND * (high - low or abs(high) or 1.0)
        ends = np.unique([low - reach, below(low), *form.cuts, high, high + reach])
        starts, stops = ends[:-1, None], ends[1:, None]
        ways = (np.polynomial.chebyshev.chebpts1(form.degree + 1) + 1) / 2
        cells = np.clip(starts + ways * (stops - starts), np.nextafter(starts, np.inf), stops)
        values = term(cells.ravel()).reshape(*cells.shape, -1)
        coefficients = np.full((len(ends) + 1, len(at_gap), len(ways)), np.nan)
        coefficients[1:-1] = np.linalg.solve(np.vander(ways), values).swapaxes(1, 2)
        return cls(ends, coefficients, at_gap)

    def add(self, cells: FloatArray, sums: FloatArray) -> None:
        """Add the term to `sums`, cells x outputs."""
        from flowshap.models.scorecards.kernel import add_curve

        cells = plain(cells)
        add_curve(self.ends, self.coefficients, self.at_gap, cells, sums)
