"""Columns mapped one by one to scores that are jointly normal: the Gaussian and its copula."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from flowshap.approaches.base import Approach, Conditional, Dependence, Sampler, Training
from flowshap.core.errors import FlowshapWarning
from flowshap.core.types import BoolArray, FloatArray, IntArray

_RIDGE = 1e-11
"""Added to each variance, so that a column which others determine still has a factor."""
_NO_SPREAD = 1e-4


class Margin(ABC):
    """One column's map to scores of mean 0 and a spread near 1."""

    @abstractmethod
    def scores(self, cells: FloatArray) -> FloatArray: ...

    @abstractmethod
    def restore(self, scores: FloatArray) -> None:
        """Turn scores into cells, in place."""


@dataclass(frozen=True)
class Standardised(Margin):
    mean: float
    spread: float

    def scores(self, cells: FloatArray) -> FloatArray:
        return (cells - self.mean) / (self.spread or np.inf)

    def restore(self, scores: FloatArray) -> None:
        scores *= self.spread
        scores += self.mean


@dataclass(frozen=True, eq=False)
class Levels(Margin):
    """Each level owns a stretch of the normal as likely as itself, and scores as its middle."""

    levels: FloatArray
    middles: FloatArray
    cuts: FloatArray

    @classmethod
    def of(cls, levels: FloatArray, counts: FloatArray) -> Self:
        from scipy.special import ndtri

        shares = counts / counts.sum()
        cuts = ndtri(np.clip(np.cumsum(shares)[:-1], 1e-15, 1 - 1e-15))
        middles = -np.diff(np.exp(-(cuts**2) / 2), prepend=0, append=0) / shares
        return cls(levels, middles / spread_of(middles, counts), cuts)

    def scores(self, cells: FloatArray) -> FloatArray:
        return np.asarray(np.interp(cells, self.levels, self.middles))

    def restore(self, scores: FloatArray) -> None:
        scores[...] = self.levels[np.searchsorted(self.cuts, scores)]


class NormalApproach(Approach):
    def check(self, training: Training) -> None:
        for column in training.columns:
            if column.kind == "unordered" and len(column.levels) > 2:
                self.refuse(column, f"has {len(column.levels)} levels in no order")

    def fit(self, training: Training) -> Dependence:
        background = training.background
        counts = background.weights * background.size
        margins: list[Margin] = []
        for column, cells in zip(training.columns, background.rows.T, strict=True):
            present = ~np.isnan(cells)
            values, inverse = np.unique(cells[present], return_inverse=True)
            if len(values) < 2:
                margins.append(Standardised(float(np.append(values, np.nan)[0]), 0.0))
            else:
                margin = Levels.of if column.categorical else self._numeric_margin
                margins.append(margin(values, np.bincount(inverse, counts[present])))
        return self._joint(training, margins)

    @abstractmethod
    def _numeric_margin(self, values: FloatArray, counts: FloatArray) -> Margin:
        """From a column's distinct values, ascending, and how often each occurs."""

    def _joint(self, training: Training, margins: Sequence[Margin]) -> "Normal":
        return Normal(training, margins)


class Normal(Dependence):
    coalition_cost = 64

    def __init__(self, training: Training, margins: Sequence[Margin]) -> None:
        self.margins, self._training = margins, training
        self.n_uniforms = len(margins)
        background = training.background
        scores = self.scores(background.rows, np.arange(len(margins)))
        scores[np.isnan(background.rows)] = np.nan
        self._covariance = _covariance(scores, background.weights * background.size)
        _warn_of_rank(self._covariance, len(background))
        self._covariance += _RIDGE * np.eye(len(margins))
        self._by_influence = _by_influence(scores, training)

    def informative(self, rows: FloatArray) -> BoolArray:
        return self._training.seen(rows)

    def scores(self, rows: FloatArray, columns: IntArray) -> FloatArray:
        scores = np.empty((len(columns), len(rows)))
        for score, column in zip(scores, columns.tolist(), strict=True):
            score[:] = self.margins[column].scores(rows[:, column])
        scores[np.isnan(scores)] = 0  # a column that the background never has
        return scores.T

    def given(self, known: BoolArray) -> Conditional:
        """One Cholesky factor, known columns first, holds both the gain and the spread."""
        from scipy.linalg.lapack import dtrtrs

        shown, hidden = np.flatnonzero(known), self._by_influence[~known[self._by_influence]]
        order, n = np.concatenate([shown, hidden]), len(shown)
        factor = np.linalg.cholesky(self._covariance[order][:, order])
        lower = factor[n + np.argsort(hidden)]
        gain = dtrtrs(factor[:n, :n], lower[:, :n].T, lower=1, trans=1)[0] if n else lower.T[:0]
        spread = lower[:, n:] * (factor.diagonal()[n:] > _NO_SPREAD)
        return ConditionalNormal(self, shown, np.sort(hidden), gain, spread)


@dataclass(frozen=True, eq=False)
class ConditionalNormal(Sampler):
    joint: Normal
    known: IntArray
    hidden: IntArray
    gain: FloatArray
    """Known x hidden."""
    spread: FloatArray
    """Hidden x standard normal numbers."""

    def centres(self, rows: FloatArray) -> FloatArray:
        """The mean score: hidden x rows."""
        return self.gain.T @ self.joint.scores(rows, self.known).T

    def draw(self, rows: FloatArray, uniforms: FloatArray) -> FloatArray:
        from scipy.special import ndtri

        n = len(self.hidden)
        noise = self.spread @ ndtri(uniforms[..., :n]).reshape(-1, n).T
        cells = self.centres(rows)[:, :, None] + noise.reshape(n, len(uniforms), -1)
        for scores, column in zip(cells, self.hidden.tolist(), strict=True):
            self.joint.margins[column].restore(scores)
        return cells.transpose(1, 2, 0)


def spread_of(centred: FloatArray, counts: FloatArray) -> float:
    """The sample standard deviation, safe from overflow."""
    size = np.abs(centred).max()
    return float(size * np.sqrt(counts @ (centred / size) ** 2 / _one_fewer(counts.sum())))


def _one_fewer(count: FloatArray | float) -> FloatArray:
    return np.asarray(np.maximum(count - 1, count / 2))


def _covariance(scores: FloatArray, counts: FloatArray) -> FloatArray:
    """Each entry from the rows that have both columns, repaired if they contradict each other."""
    present = ~np.isnan(scores)
    filled, tiny = np.nan_to_num(scores), np.finfo(float).tiny
    centred = (filled - counts @ filled / np.maximum(counts @ present, tiny)) * present
    weighted = centred.T * counts
    if present.all():
        return np.asarray(weighted @ centred / _one_fewer(counts.sum()))
    squares = (weighted * centred.T) @ present
    spread = np.sqrt(squares.diagonal() / np.maximum(_one_fewer(counts @ present), tiny))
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
