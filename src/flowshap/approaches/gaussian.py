"""Absent features are drawn from a fitted multivariate normal, given the known ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flowshap.approaches.base import Conditional, Regressor, Training
from flowshap.approaches.normal import (
    ConditionalNormal,
    Levels,
    Margin,
    Normal,
    NormalApproach,
    Standardised,
    spread_of,
)
from flowshap.core.types import BoolArray, FloatArray
from flowshap.engine.linear import Linear


@dataclass(frozen=True)
class Gaussian(NormalApproach):
    """Linear dependence between numeric, ordered and two-valued columns."""

    name = "gaussian"

    def _numeric_margin(self, values: FloatArray, counts: FloatArray) -> Margin:
        mean = float(np.average(values, weights=counts))
        return Standardised(mean, spread_of(values - mean, counts))

    def _joint(self, training: Training, margins: Sequence[Margin]) -> Normal:
        if training.linear is None:
            return Normal(training, margins)
        return _UnderLinearModel(training, margins, training.linear)


class _UnderLinearModel(Normal):
    """The expected prediction is the prediction at the expected row, so nothing is drawn."""

    def __init__(self, training: Training, margins: Sequence[Margin], model: Linear) -> None:
        super().__init__(training, margins)
        self._model = model

    def informative(self, rows: FloatArray) -> BoolArray:
        # Such a model takes no missing value, and a new label can only be a constant's opposite.
        return np.ones(rows.shape, dtype=bool)

    def given(self, known: BoolArray) -> Conditional:
        normal = super().given(known)
        assert isinstance(normal, ConditionalNormal)
        return _AtMean(normal, self._model)


@dataclass(frozen=True, eq=False)
class _AtMean(Regressor):
    normal: ConditionalNormal
    model: Linear

    @property
    def nbytes(self) -> int:
        return self.normal.nbytes

    def expect(self, rows: FloatArray) -> FloatArray:
        from scipy.special import ndtr

        normal, means = self.normal, rows.copy()
        spreads = np.maximum(np.linalg.norm(normal.spread, axis=1), 1e-12)
        for column, centre, spread in zip(
            normal.hidden, normal.centres(rows), spreads, strict=True
        ):
            margin = normal.joint.margins[column]
            if isinstance(margin, Levels):
                passed = ndtr((centre[:, None] - margin.cuts) / spread)
                means[:, column] = margin.levels[0] + passed @ np.diff(margin.levels)
            else:
                means[:, column] = centre
                margin.restore(means[:, column])
        return self.model.predict(means)
