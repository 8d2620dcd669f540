"""Absent features are drawn from a fitted multivariate normal, given the known ones."""

from dataclasses import dataclass

import numpy as np

from flowshap.approaches.base import Conditional, Dependence, Regressor, Training
from flowshap.approaches.margins import LEVELS, Margin
from flowshap.approaches.normal import ConditionalNormal, Normal, NormalApproach
from flowshap.models.linear import Linear
from flowshap.types import BoolArray, FloatArray


@dataclass(frozen=True)
class Gaussian(NormalApproach):
    """Linear dependence between numeric, ordered and two-valued columns."""

    name = "gaussian"

    def fit(self, training: Training) -> Dependence:
        normal = Normal(training, Margin.standardised)
        return normal if training.linear is None else _UnderLinearModel(normal, training.linear)


class _UnderLinearModel(Dependence):
    """The expected prediction is the prediction at the expected row, so nothing is drawn."""

    def __init__(self, normal: Normal, model: Linear) -> None:
        self._normal, self._model, self.coalition_cost = normal, model, normal.coalition_cost
        self._discrete = np.array([margin.kind == LEVELS for margin in normal.margins.each])

    def given(self, known: BoolArray) -> Conditional:
        return _AtMean(self._normal.given(known), self._model, self._discrete[~known])


@dataclass(frozen=True, eq=False)
class _AtMean(Regressor):
    normal: ConditionalNormal
    model: Linear
    discrete: BoolArray

    @property
    def nbytes(self) -> int:
        return self.normal.nbytes

    def expect(self, rows: FloatArray) -> FloatArray:
        from scipy.special import ndtr

        normal, means = self.normal, rows.copy()
        centres = normal.centres(rows)
        cells = normal.margins.cells(centres, np.zeros((len(centres), 1, 1)), normal.hidden)[..., 0]
        for position in np.flatnonzero(self.discrete):
            margin = normal.margins.each[normal.hidden[position]]
            spread = max(float(np.linalg.norm(normal.spread[position])), 1e-12)
            passed = ndtr((centres[position, :, None] - margin.inverse) / spread)
            cells[position] = margin.values[0] + passed @ np.diff(margin.values)
        means[:, normal.hidden] = cells.T
        return self.model.predict(means)
