"""What every flow solver works from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from flowshap.data.schema import differ
from flowshap.engine.problem import Problem
from flowshap.flow.network import Network
from flowshap.graph.completion import Completions
from flowshap.graph.equations import Equations
from flowshap.sampling.design import Design
from flowshap.types import BoolArray, FloatArray, IntArray

_BLACK_BOX_NANOSECONDS = 1_000.0
_ROW_HANDLING_NANOSECONDS = 80.0


@dataclass(frozen=True, eq=False)
class FlowContext:
    problem: Problem
    network: Network
    background: Completions
    imputes_rows: bool = False
    """Whether the explained rows have several completions."""

    @property
    def equations(self) -> Equations:
        return self.network.equations

    @cached_property
    def refits(self) -> list["FlowContext"]:
        equations = map(self.equations.refitted, range(self.equations.n_refits))
        return [replace(self, network=self.network.under(refit)) for refit in equations]

    @cached_property
    def varies(self) -> BoolArray:
        """Per variable, whether it differs between the background's rows."""
        values = self.background.values
        return np.asarray(differ(values, values[:, :1]).any(axis=1))

    @cached_property
    def n_uniforms(self) -> int:
        """How many random numbers a sample takes for its two rows: for each, those of its noise,
        and last one that picks a completion."""
        imputes = self.imputes_rows or bool(self.background.count.max() > 1)
        laws = (
            self.equations.of[v].rule.law for v in self.network.variables if v in self.equations.of
        )
        drawn = imputes or any(law.n_uniforms for law in laws)
        return 2 * (self.equations.n_uniforms + imputes) * drawn

    @property
    def n_background(self) -> int:
        return len(self.problem.background)

    @property
    def n_outputs(self) -> int:
        return self.problem.model.n_outputs

    @cached_property
    def row_nanoseconds(self) -> float:
        """A rough price of one model row, to weigh methods by. It never comes from a clock."""
        own = self.problem.predictor.row_nanoseconds
        return _ROW_HANDLING_NANOSECONDS + (own or _BLACK_BOX_NANOSECONDS)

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

    def design(
        self, n_dimensions: int, sample_cost: int, probed: bool = True, **settings: Any
    ) -> Design:
        """The first of each sample's random numbers are its noise; `n_dimensions` more follow."""
        problem, dimensions = self.problem, self.n_uniforms + n_dimensions
        return Design(
            problem.background,
            problem.predictions,
            problem.rare_rows,
            dimensions,
            sample_cost,
            problem.options,
            probes=problem.probes(self.network.units()) if probed else None,
            **settings,
        )

    def with_options(self, **changes: Any) -> "FlowContext":
        return replace(self, problem=self.problem.with_options(**changes))

    def records_of(self, rows: Completions, noise: FloatArray) -> FloatArray:
        """Width x samples x explained rows; with one line for all samples, unless they impute."""
        chosen = rows.pick(noise[:, 0, -1:]) if self.imputes_rows else rows.first[None]
        return self.equations.record(rows.values[:, chosen.ravel()]).reshape(-1, *chosen.shape)

    def lenders(self, rows: IntArray, noise: FloatArray) -> IntArray:
        """The completion that each sample picks of its background row."""
        return self.background[rows].pick(noise[:, 1, -1] if self.n_uniforms else np.zeros(1))

    def split(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Samples' random numbers as those of the noise (samples x 2 rows x each) and the rest."""
        noise, rest = np.split(points, [self.n_uniforms], axis=1)
        return noise.reshape(len(points), 2, noise.shape[1] // 2), rest
