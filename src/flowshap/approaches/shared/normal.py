"""Columns mapped one by one to scores that are jointly normal: the Gaussian and its copula."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np

from flowshap.approaches.base import Dependence, Sampler, Training
from flowshap.approaches.shared.transforms import (
    ColumnTransforms,
    Maker,
    MarginalTransform,
    one_fewer,
)
from flowshap.data.encoding import Encoder
from flowshap.data.lattice import Lattice
from flowshap.errors import FlowshapWarning
from flowshap.types import BoolArray, FloatArray, IntArray

_RIDGE = 1e-11
"""Added to each variance, so that a column which others determine still has a factor."""
_NO_SPREAD = 1e-4


@dataclass(frozen=True, eq=False)
class JointNormal(Dependence):
    encoder: Encoder
    transforms: ColumnTransforms
    covariance: FloatArray
    by_influence: IntArray
    lattices: dict[int, Lattice]
    """By column, where draws are rounded so that counts stay counts."""
    n_uniforms: int
    coalition_cost = 64

    @classmethod
    def fit(cls, training: Training, numeric: Maker) -> Self:
        """`numeric` makes the transform of a column that is not categorical."""
        rows, counts, n = (
            training.background.rows,
            training.background.counts,
            len(training.columns),
        )
        makers = [MarginalTransform.levels if c.categorical else numeric for c in training.columns]
        transforms = ColumnTransforms.fit(rows, counts, makers)
        scores = np.where(np.isnan(rows), np.nan, transforms.scores(rows, np.arange(n)).T)
        covariance = _covariance(scores, counts)
        _warn_of_rank(covariance, len(rows))
        covariance += _RIDGE * np.eye(n)
        lattices = {
            position: lattice
            for position, column in enumerate(training.columns)
            if not column.categorical and (lattice := Lattice.of(column, rows[:, position]))
        }
        by_influence = _by_influence(scores, training)
        return cls(training.encoder, transforms, covariance, by_influence, lattices, n)

    def informative(self, rows: FloatArray) -> BoolArray:
        return self.encoder.seen(rows)

    def given(self, known: BoolArray) -> "ConditionalNormal":
        """One Cholesky factor, known columns first, holds both the gain and the spread."""
        from scipy.linalg.lapack import dtrtrs

        shown, hidden = np.flatnonzero(known), self.by_influence[~known[self.by_influence]]
        order, n = np.concatenate([shown, hidden]), len(shown)
        factor = np.linalg.cholesky(self.covariance.take(order, axis=0).take(order, axis=1))
        lower = factor[n + hidden.argsort()]
        gain = dtrtrs(factor[:n, :n], lower[:, :n].T, lower=1, trans=1)[0].T if n else lower[:, :0]
        spread = lower[:, n:] * (factor.diagonal()[n:] > _NO_SPREAD)
        return ConditionalNormal(
            self.transforms, shown, np.sort(hidden), gain, spread, self.lattices
        )


@dataclass(frozen=True, eq=False)
class ConditionalNormal(Sampler):
    transforms: ColumnTransforms
    known: IntArray
    hidden: IntArray
    gain: FloatArray
    """Hidden x known."""
    spread: FloatArray
    """Hidden x standard normal numbers."""
    lattices: dict[int, Lattice]

    def centres(self, rows: FloatArray) -> FloatArray:
        """The mean score: hidden x rows."""
        return self.gain @ self.transforms.scores(rows, self.known)

    def draw(self, rows: FloatArray, uniforms: FloatArray) -> FloatArray:
        from scipy.special import ndtri

        n = len(self.hidden)
        noise = (self.spread @ ndtri(uniforms[..., :n]).reshape(-1, n).T).reshape(
            n, len(uniforms), -1
        )
        cells = self.transforms.cells(self.centres(rows), noise, self.hidden)
        for place, lattice in self.hidden_lattices():
            cells[place] = lattice.nearest(cells[place])
        return cells.transpose(1, 2, 0)

    def hidden_lattices(self) -> list[tuple[int, Lattice]]:
        """Each with its column's place among the hidden ones."""
        hidden = self.hidden.tolist() if self.lattices else []
        return [(place, self.lattices[i]) for place, i in enumerate(hidden) if i in self.lattices]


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
