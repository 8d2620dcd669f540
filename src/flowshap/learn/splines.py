"""Piecewise-linear splines, and an additive regression on them for any subset of the columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from flowshap.data.encoding import Encoder
from flowshap.types import BoolArray, FloatArray, IntArray

_MOST_KNOTS = 16
_MOST_BENDS = 1_000
_BEND_SCALE = 4.0
_SLOPE_RIDGE, _RIDGE = 0.01, 4.0
"""In observations. The second shrinks bends and levels."""
_ROWS_AT_ONCE = 4_096


@dataclass(frozen=True, eq=False)
class SplineBasis:
    """The encoder's design, then each number's distance from each of its knots."""

    encoder: Encoder
    knots: FloatArray
    """Standardised, at quantiles of their columns."""
    knot_columns: IntArray
    knot_scales: FloatArray
    """Bends are on the scale of a column's bulk, which outliers do not stretch."""
    bounds: FloatArray
    """2 x columns. A trend must not run on past the data, where the truth may well be flat."""

    @classmethod
    def fit(cls, encoder: Encoder, rows: FloatArray, counts: FloatArray) -> Self:
        """`counts` say how many observations each row stands for."""
        n_knots = min(counts.sum() ** (1 / 3), _MOST_KNOTS, _MOST_BENDS / rows.shape[1])
        shares, numbers = np.linspace(0.02, 0.98, max(int(n_knots), 2)), encoder.standardise(rows)
        quantiles = np.quantile(numbers, shares, axis=0, weights=counts, method="inverted_cdf")
        distinct = (np.diff(quantiles, axis=0, prepend=-np.inf) > 0) & ~encoder.unordered
        columns, bulk = np.nonzero(distinct)[1], np.ptp(quantiles, axis=0)
        scales = _BEND_SCALE / np.where(bulk > 0, bulk, 1)[columns]
        bounds = np.array([numbers.min(axis=0), numbers.max(axis=0)])
        return cls(encoder, quantiles[distinct], columns, scales, bounds)

    @cached_property
    def term_columns(self) -> IntArray:
        return np.concatenate([self.encoder.design_columns, self.knot_columns])

    def terms(self, rows: FloatArray, known: BoolArray) -> FloatArray:
        """Rows x the terms of the known columns."""
        encoder, used = self.encoder, known[self.knot_columns]
        numbers = encoder.standardise(rows).clip(*self.bounds)
        bends = np.abs(numbers[:, self.knot_columns[used]] - self.knots[used])
        blocks = [numbers[:, known & ~encoder.unordered]]
        if (shown := known[encoder.indicator_columns]).any():
            blocks.append(encoder.indicators(rows)[:, shown])
        return np.hstack([*blocks, bends * self.knot_scales[used]])


@dataclass(frozen=True, eq=False)
class AdditiveSplines:
    """The moments of a ridge regression, from which any subset's fit is one small solve."""

    basis: SplineBasis
    mean: FloatArray
    gram: FloatArray
    moments: FloatArray

    @classmethod
    def fit(
        cls, encoder: Encoder, rows: FloatArray, counts: FloatArray, targets: FloatArray
    ) -> Self:
        """`targets` are rows x outputs, with a mean of 0."""
        basis, shares = SplineBasis.fit(encoder, rows, counts), counts / counts.sum()
        size, everything = len(basis.term_columns), np.ones(rows.shape[1], dtype=bool)
        mean, gram = np.zeros(size), np.zeros((size, size))
        moments = np.zeros((size, targets.shape[1]))
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            terms = basis.terms(rows[part], everything)
            weighted = terms.T * shares[part]
            mean += weighted.sum(axis=1)
            gram += weighted @ terms
            moments += weighted @ targets[part]
        is_slope = np.arange(size) < np.count_nonzero(~encoder.unordered)
        ridge = np.where(is_slope, _SLOPE_RIDGE, _RIDGE) / counts.sum() + 1e-9
        return cls(basis, mean, gram + np.diag(ridge) - np.outer(mean, mean), moments)

    def solve(self, known: BoolArray) -> FloatArray:
        """The coefficients of the known columns' terms."""
        used = known[self.basis.term_columns]
        return np.linalg.solve(self.gram[used][:, used], self.moments[used])

    def predict(self, rows: FloatArray, known: BoolArray, coefficients: FloatArray) -> FloatArray:
        offset = self.mean[known[self.basis.term_columns]] @ coefficients
        return np.asarray(self.basis.terms(rows, known) @ coefficients - offset)


def hats(ranks: FloatArray, n_knots: int) -> FloatArray:
    """Rows x knots: the B-splines of degree 1 on knots that are evenly spaced from -1 to 1."""
    distances = np.abs(ranks[:, None] - np.linspace(-1, 1, n_knots)) * (n_knots - 1) / 2
    return np.asarray(np.maximum(1 - distances, 0))
