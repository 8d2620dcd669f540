"""Absent features are drawn from a fitted multivariate normal, given the known ones."""

from dataclasses import dataclass

import numpy as np

from flowshap.approaches.base import Approach, Dependence, Regressor, Training
from flowshap.approaches.shared.checks import refuse_unordered
from flowshap.approaches.shared.layout import LEVELS
from flowshap.approaches.shared.normal import ConditionalNormal, JointNormal, fit_normal
from flowshap.approaches.shared.transforms import MarginalTransform
from flowshap.models.linear import Linear
from flowshap.types import BoolArray, FloatArray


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

    normal: JointNormal
    model: Linear
    coalition_cost = 64

    def given(self, known: BoolArray) -> Regressor:
        return _AtMean(self.normal.given(known), self.model)


@dataclass(frozen=True, eq=False)
class _AtMean(Regressor):
    normal: ConditionalNormal
    model: Linear

    def expect(self, rows: FloatArray) -> FloatArray:
        from scipy.special import ndtr

        normal, coding, means = self.normal, self.normal.coding, rows.copy()
        spreads = np.maximum(np.linalg.norm(normal.spread, axis=1), 1e-12)
        hidden = zip(normal.hidden.tolist(), normal.centres(rows), spreads, strict=True)
        for column, centre, spread in hidden:
            transform = coding.transforms.each[column]
            if transform.kind == LEVELS:
                passed = ndtr((centre[:, None] - transform.inverse) / spread)
                means[:, column] = transform.values[0] + passed @ np.diff(transform.values)
                continue
            mean, unit = transform.inverse
            means[:, column] = mean + unit * centre
            if lattice := coding.lattices.get(column):
                means[:, column] = lattice.mean_of_normal(means[:, column], unit * spread)
        return self.model.predict(means)
