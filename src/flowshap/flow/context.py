"""What every flow solver works from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from flowshap.engine.problem import Problem
from flowshap.flow.network import Network
from flowshap.sampling.design import Design
from flowshap.types import FloatArray

_BLACK_BOX_NANOSECONDS = 1_000.0
_ROW_HANDLING_NANOSECONDS = 150.0


@dataclass(frozen=True, eq=False)
class FlowContext:
    problem: Problem
    network: Network
    background: FloatArray
    """The background rows' records: width x rows."""

    @property
    def n_background(self) -> int:
        return len(self.problem.background)

    @property
    def n_outputs(self) -> int:
        return self.problem.model.n_outputs

    @cached_property
    def row_nanoseconds(self) -> float:
        """A rough price of one model row, to weigh methods by. It never comes from a clock."""
        trees = self.problem.predictor.trees
        return _ROW_HANDLING_NANOSECONDS + (
            trees.row_nanoseconds if trees else _BLACK_BOX_NANOSECONDS
        )

    def predict(self, features: FloatArray) -> FloatArray:
        """The model's outputs from the features' values, which have the features on their first
        axis. The other axes become the rows."""
        columns = features = features.reshape(len(features), -1)
        if not features.size:
            return np.empty((0, self.n_outputs))
        if len(features) < len(self.problem.schema.columns):
            columns = np.zeros((len(self.problem.schema.columns), features.shape[1]))
            columns[self.network.features] = features
        return self.problem.predictor.predict(columns.T)

    def design(self, n_dimensions: int, sample_cost: int, **settings: Any) -> Design:
        """The first of each sample's random numbers are its noise; `n_dimensions` more follow."""
        problem, dimensions = self.problem, self.network.n_uniforms + n_dimensions
        return Design(
            problem.background,
            problem.predictions,
            problem.rare_rows,
            dimensions,
            sample_cost,
            problem.options,
            **settings,
        )

    def split(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Samples' random numbers as those of the noise (samples x 2 rows x each) and the rest."""
        noise, rest = np.split(points, [self.network.n_uniforms], axis=1)
        return noise.reshape(len(points), 2, noise.shape[1] // 2), rest
