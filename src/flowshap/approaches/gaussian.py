"""Absent features are drawn from a fitted multivariate normal, given the known ones."""

from dataclasses import dataclass

import numpy as np

from flowshap.approaches.base import Approach, Dependence, Regressor, Training
from flowshap.approaches.shared.checks import refuse_unordered
from flowshap.approaches.shared.layout import LEVELS
from flowshap.approaches.shared.normal import fit_normal
from flowshap.approaches.shared.normal_mixture import NormalMixture
from flowshap.approaches.shared.transforms import MarginalTransform
from flowshap.models.linear import Linear
from flowshap.types import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class Gaussian(Approach):
    """Linear dependence between numeric, ordered and two-valued columns."""

    name = "gaussian"

    def check(self, training: Training) -> None:
        refuse_unordered(self, training)

    def fit(self, training: Training) -> Dependence:
        normal = fit_normal(training, MarginalTransform.standardised)
        return normal if training.linear is None else _UnderLinearModel(normal, training.linear)


@dataclass(frozen=True, eq=False)
class _UnderLinearModel(Dependence):
    """The expected prediction is the prediction at the expected row, so nothing is drawn."""

    normal: NormalMixture
    model: Linear
    coalition_cost = 64

    def informative(self, rows: FloatArray) -> BoolArray:
        return self.normal.coding.encoder.seen(rows)

    def given(self, known: BoolArray) -> Regressor:
        from scipy.linalg import solve_triangular

        order, n = np.argsort(~known, kind="stable"), np.count_nonzero(known)
        factor = np.linalg.cholesky(self.normal.components.covariances[..., 0][order][:, order])
        gain = solve_triangular(factor[:n, :n].T, factor[n:, :n].T, check_finite=False).T
        spreads = np.linalg.norm(factor[n:, n:], axis=1)
        return _AtMean(self, order[:n], order[n:], gain, spreads)


@dataclass(frozen=True, eq=False)
class _AtMean(Regressor):
    source: _UnderLinearModel
    known: IntArray
    hidden: IntArray
    gain: FloatArray
    """Hidden x known."""
    spreads: FloatArray

    def expect(self, rows: FloatArray) -> FloatArray:
        from scipy.special import ndtr

        coding, means = self.source.normal.coding, rows.copy()
        centres = self.gain @ coding.transforms.scores(rows, self.known)
        for column, centre, spread in zip(self.hidden.tolist(), centres, self.spreads, strict=True):
            transform = coding.transforms.each[column]
            if transform.kind == LEVELS:
                passed = ndtr((centre[:, None] - transform.inverse) / spread)
                means[:, column] = transform.values[0] + passed @ np.diff(transform.values)
                continue
            mean, unit = transform.inverse
            means[:, column] = mean + unit * centre
            if lattice := coding.lattices.get(column):
                means[:, column] = lattice.mean_of_normal(means[:, column], unit * spread)
        return self.source.model.predict(means)
