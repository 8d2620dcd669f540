"""Columns mapped one by one to scores that are jointly normal: the Gaussian and its copula."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from flowshap.approaches.base import Approach, Dependence, Sampler, Training
from flowshap.approaches.margins import Margin, Margins, one_fewer, tally
from flowshap.errors import FlowshapWarning
from flowshap.types import BoolArray, FloatArray, IntArray

_RIDGE = 1e-11
"""Added to each variance, so that a column which others determine still has a factor."""
_NO_SPREAD = 1e-4


def refuse_unordered(approach: Approach, training: Training) -> None:
    for column in training.columns:
        if column.kind == "unordered" and len(column.levels) > 2:
            approach.refuse(column, f"has {len(column.levels)} levels in no order")


class NormalApproach(Approach):
    def check(self, training: Training) -> None:
        refuse_unordered(self, training)


class Normal(Dependence):
    coalition_cost = 64

    def __init__(
        self, training: Training, numeric: Callable[[FloatArray, FloatArray], Margin]
    ) -> None:
        """`numeric` makes the margin of a column that is not categorical."""
        background, self._training = training.background, training
        counts = background.weights * background.size
        self.margins = Margins(
            [
                _margin(cells, counts, Margin.levels if column.categorical else numeric)
                for column, cells in zip(training.columns, background.rows.T, strict=True)
            ]
        )
        self.n_uniforms = n_columns = len(training.columns)
        scores = self.margins.scores(background.rows, np.arange(n_columns)).T
        scores[np.isnan(background.rows)] = np.nan
        self._covariance = _covariance(scores, counts)
        _warn_of_rank(self._covariance, len(background))
        self._covariance += _RIDGE * np.eye(n_columns)
        self._by_influence = _by_influence(scores, training)

    def informative(self, rows: FloatArray) -> BoolArray:
        return self._training.seen(rows)

    def given(self, known: BoolArray) -> "ConditionalNormal":
        """One Cholesky factor, known columns first, holds both the gain and the spread."""
        from scipy.linalg.lapack import dtrtrs

        shown, hidden = np.flatnonzero(known), self._by_influence[~known[self._by_influence]]
        order, n = np.concatenate([shown, hidden]), len(shown)
        factor = np.linalg.cholesky(self._covariance.take(order, axis=0).take(order, axis=1))
        lower = factor[n + hidden.argsort()]
        gain = dtrtrs(factor[:n, :n], lower[:, :n].T, lower=1, trans=1)[0].T if n else lower[:, :0]
        spread = lower[:, n:] * (factor.diagonal()[n:] > _NO_SPREAD)
        return ConditionalNormal(self.margins, shown, np.sort(hidden), gain, spread)


@dataclass(frozen=True, eq=False)
class ConditionalNormal(Sampler):
    margins: Margins
    known: IntArray
    hidden: IntArray
    gain: FloatArray
    """Hidden x known."""
    spread: FloatArray
    """Hidden x standard normal numbers."""

    def centres(self, rows: FloatArray) -> FloatArray:
        """The mean score: hidden x rows."""
        return self.gain @ self.margins.scores(rows, self.known)

    def draw(self, rows: FloatArray, uniforms: FloatArray) -> FloatArray:
        from scipy.special import ndtri

        n = len(self.hidden)
        noise = (self.spread @ ndtri(uniforms[..., :n]).reshape(-1, n).T).reshape(
            n, len(uniforms), -1
        )
        return self.margins.cells(self.centres(rows), noise, self.hidden).transpose(1, 2, 0)


def _margin(
    cells: FloatArray, counts: FloatArray, make: Callable[[FloatArray, FloatArray], Margin]
) -> Margin:
    values, totals = tally(cells, counts)
    if len(values) < 2:
        return Margin.constant(values[0] if len(values) else np.nan)
    return make(values, totals)


def _covariance(scores: FloatArray, counts: FloatArray) -> FloatArray:
    """Each entry from the rows that have both columns, repaired if they contradict each other."""
    present = ~np.isnan(scores)
    filled, tiny = np.nan_to_num(scores), np.finfo(float).tiny
    centred = (filled - counts @ filled / np.maximum(counts @ present, tiny)) * present
    weighted = centred.T * counts
    if present.all():
        return np.asarray(weighted @ centred / one_fewer(counts.sum()))
    squares = (weighted * centred.T) @ present
    spread = np.sqrt(squares.diagonal() / np.maximum(one_fewer(counts @ present), tiny))
    correlation = weighted @ centred / np.maximum(np.sqrt(squares * squares.T), tiny)
    np.fill_diagonal(correlation, 1)
    variances, axes = np.linalg.eigh(correlation)
    # A negative variance shows how far off the small ones may be, so none is trusted below that.
    repaired = axes * np.maximum(variances, -variances[0]) @ axes.T
    scale = spread / np.sqrt(repaired.diagonal())
    return np.asarray(repaired * np.outer(scale, scale))


def _warn_of_rank(covariance: FloatArray, n_rows: int) -> None:
    n_varying = np.count_nonzero(covariance.diagonal())
    if n_rows <= n_varying:
        rank = np.linalg.matrix_rank(covariance, rtol=1e-9, hermitian=True)
        warnings.warn(
            f"The background's {n_rows} distinct rows give a covariance of rank {rank} for "
            f"{n_varying} features, so some features will seem to determine the others. Give more "
            'background rows, or use approach="marginal".',
            FlowshapWarning,
            stacklevel=2,
        )


def _by_influence(scores: FloatArray, training: Training) -> IntArray:
    """Columns by how closely they go with the prediction. The first in a Cholesky factor follow
    the fewest Sobol coordinates, and so are integrated best."""
    weights = training.background.weights
    centred = training.predictions - weights @ training.predictions
    strength = np.abs((np.nan_to_num(scores).T * weights) @ centred).max(axis=1)
    # Rounding keeps the order of equals, such as duplicates, from depending on their units.
    return np.argsort(-np.round(strength / (strength.max() or 1), 6), kind="stable")
