"""Columns mapped one by one to scores that are jointly normal: the Gaussian and its copula."""

from dataclasses import dataclass

import numpy as np

from flowshap.approaches.base import Sampler, Training
from flowshap.approaches.shared.coding import ScoreCoding
from flowshap.approaches.shared.layout import NO_SPREAD, Components
from flowshap.approaches.shared.normal_mixture import NormalMixture
from flowshap.approaches.shared.transforms import (
    ColumnTransforms,
    Maker,
    MarginalTransform,
    one_fewer,
)
from flowshap.data.lattice import Lattice
from flowshap.errors import warn
from flowshap.types import BoolArray, FloatArray, IntArray

_RIDGE = 1e-11
"""Added to each variance, so that a column which others determine still has a factor."""


class JointNormal(NormalMixture):
    """Asked for one coalition, it answers by matrix products. Those are quicker than the kernel
    where every draw has a row of its own, as in a causal chain."""

    def informative(self, rows: FloatArray) -> BoolArray:
        return self.coding.encoder.seen(rows)

    def given(self, known: BoolArray) -> "ConditionalNormal":
        """One Cholesky factor, known columns first, holds both the gain and the spread."""
        from scipy.linalg.lapack import dtrtrs

        shown, hidden = np.flatnonzero(known), self.by_influence[~known[self.by_influence]]
        order, n = np.concatenate([shown, hidden]), len(shown)
        factor = np.linalg.cholesky(self.components.covariances[order[:, None], order, 0])
        lower = factor[n + hidden.argsort()]
        gain = dtrtrs(factor[:n, :n], lower[:, :n].T, lower=1, trans=1)[0].T if n else lower[:, :0]
        spread = lower[:, n:] * (factor.diagonal()[n:] > NO_SPREAD)
        return ConditionalNormal(self.coding, shown, np.sort(hidden), gain, spread)


@dataclass(frozen=True, eq=False)
class ConditionalNormal(Sampler):
    coding: ScoreCoding
    known: IntArray
    hidden: IntArray
    gain: FloatArray
    """Hidden x known."""
    spread: FloatArray
    """Hidden x standard normal numbers."""

    def centres(self, rows: FloatArray) -> FloatArray:
        """The mean score: hidden x rows."""
        return self.gain @ self.coding.transforms.scores(rows, self.known)

    def draw(self, rows: FloatArray, uniforms: FloatArray) -> FloatArray:
        from scipy.special import ndtri

        n = len(self.hidden)
        noise = self.spread @ ndtri(uniforms[..., :n]).reshape(-1, n).T
        scores = self.centres(rows)[..., None] + noise.reshape(n, len(uniforms), -1)
        cells = self.coding.cells(scores.reshape(n, -1), self.hidden)
        return cells.reshape(scores.shape).transpose(1, 2, 0)


def fit_normal(training: Training, numeric: Maker) -> JointNormal:
    """`numeric` makes the transform of a column that is not categorical."""
    rows, counts, n = training.background.rows, training.background.counts, len(training.columns)
    makers = [MarginalTransform.levels if c.categorical else numeric for c in training.columns]
    lattices = {
        position: lattice
        for position, column in enumerate(training.columns)
        if not column.categorical and (lattice := Lattice.of(column, rows[:, position]))
    }
    transforms = ColumnTransforms.fit(rows, counts, makers)
    coding = ScoreCoding(training.encoder, np.arange(n), transforms, {}, lattices)
    covariance = _covariance(coding.encode(rows)[0], counts)
    _warn_of_rank(covariance, len(rows))
    covariance += _RIDGE * np.eye(n)
    only = Components(
        np.zeros(1, np.intp), np.ones(1), np.zeros((n, 1)), covariance[..., None], np.ones((0, 1))
    )
    return JointNormal.of(training, coding, only, {})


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
        warn(
            f"The background's {n_rows} distinct rows give a covariance of rank {rank} for "
            f"{n_varying} features, so some features will seem to determine the others. Give more "
            'background rows, or use approach="marginal".'
        )
