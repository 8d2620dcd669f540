"""Absent features are drawn from a fitted multivariate normal, given the known ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flowshap.approaches.base import Approach, Conditional, Dependence, Regressor, Training
from flowshap.approaches.shared.checks import refuse_unordered
from flowshap.approaches.shared.normal import ConditionalNormal, JointNormal
from flowshap.approaches.shared.transform_kinds import LEVELS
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
        normal = JointNormal.fit(training, MarginalTransform.standardised)
        return normal if training.linear is None else _UnderLinearModel(normal, training.linear)


@dataclass(frozen=True, eq=False)
class _UnderLinearModel(Dependence):
    """The expected prediction is the prediction at the expected row, so nothing is drawn."""

    normal: JointNormal
    model: Linear
    coalition_cost = JointNormal.coalition_cost

    def given(self, known: BoolArray) -> Conditional:
        return _AtMean(self.normal.given(known), self.model, self._discrete[~known])

    @cached_property
    def _discrete(self) -> BoolArray:
        return np.array([transform.kind == LEVELS for transform in self.normal.transforms.each])


@dataclass(frozen=True, eq=False)
class _AtMean(Regressor):
    normal: ConditionalNormal
    model: Linear
    discrete: BoolArray

    def expect(self, rows: FloatArray) -> FloatArray:
        from scipy.special import ndtr

        normal, means = self.normal, rows.copy()
        centres = normal.centres(rows)
        cells = normal.transforms.cells(centres, np.zeros((len(centres), 1, 1)), normal.hidden)[
            ..., 0
        ]
        for position in np.flatnonzero(self.discrete).tolist():
            levels = normal.transforms.each[normal.hidden[position]]
            spread = max(float(np.linalg.norm(normal.spread[position])), 1e-12)
            passed = ndtr((centres[position, :, None] - levels.inverse) / spread)
            cells[position] = levels.values[0] + passed @ np.diff(levels.values)
        for position, lattice in normal.hidden_lattices():
            if not self.discrete[position]:  # a constant is its one level
                unit = normal.transforms.each[normal.hidden[position]].inverse[1]
                spread = unit * float(np.linalg.norm(normal.spread[position]))
                cells[position] = lattice.mean_of_normal(cells[position], spread)
        means[:, normal.hidden] = cells.T
        return self.model.predict(means)
