"""Absent features come from the background, whatever the known ones are."""

from dataclasses import dataclass

from flowshap.approaches.base import Approach, BatchWeigher, Dependence, Donors, Training, Weighers
from flowshap.data.background import Background
from flowshap.types import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class Marginal(Approach):
    """Interventional values, as shap computes them. A feature that the model ignores gets 0."""

    name = "marginal"

    def fit(self, training: Training) -> Dependence:
        return _WholeBackground(training.background)


@dataclass(frozen=True, eq=False)
class _WholeBackground(BatchWeigher, Weighers):
    background: Background
    coalition_cost = 64

    def given_batch(self, known: BoolArray) -> Weighers:
        return self

    def weigh(self, rows: FloatArray, coalitions: IntArray, which: IntArray) -> Donors:
        return Donors.everyone(self.background, len(which))
