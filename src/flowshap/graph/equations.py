"""A fitted graph as numbered variables with an equation each, bound to one schema."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from flowshap.data.columns import Storage
from flowshap.data.schema import Column, Schema
from flowshap.errors import FlowshapError
from flowshap.graph.fitting import Fit
from flowshap.graph.mechanism import Mechanism, Rule
from flowshap.graph.shape import Shape
from flowshap.types import BoolArray, FloatArray, Name

_NO_NOISE = 1e-11


@dataclass(frozen=True, eq=False)
class Equation:
    parents: list[int]
    rule: Rule
    fitted: slice
    """Where a record holds the rule's output for the row's own parents."""
    uniforms: slice
    """Its share of the random numbers for one row's noise."""


def computed_column(node: Name) -> Column:
    return Column(node, "numeric", (), None, Storage(np.dtype(np.float64)))


class Equations:
    """The variables are the schema's columns, then the computed nodes. A row's *record* holds its
    variables, then every rule's output for it: all that is needed to infer the row's noise."""

    def __init__(
        self,
        shape: Shape,
        fits: Mapping[Name, Fit],
        schema: Schema,
        nodes: Collection[Name],
        background: FloatArray,
    ) -> None:
        """Only `nodes`, which include all their ancestors, get an equation."""
        computed = [n for n in shape.parents if n in nodes and n not in schema.positions]
        self.columns = (*schema.columns, *map(computed_column, computed))
        self.positions = {column.name: i for i, column in enumerate(self.columns)}
        self.n_observed = len(schema.columns)
        self.n_uniforms = 0
        self.width = len(self.columns)
        self.of: dict[int, Equation] = {}
        """By variable, in causal order; sources have none."""
        sample = np.pad(background[:: -(-len(background) // 64)], ((0, 0), (0, len(computed))))
        for node, parents in shape.parents.items():
            if parents and node in nodes:
                self._add(node, [self.positions[p] for p in parents], fits[node].mechanism, sample)

    def record(self, rows: FloatArray) -> FloatArray:
        """Width x rows."""
        record = np.empty((self.width, len(rows)))
        record[: self.n_observed] = rows.T
        for variable, equation in self.of.items():
            record[equation.fitted] = equation.rule.predict(record[equation.parents].T).T
            if variable >= self.n_observed:
                record[variable] = record[equation.fitted][0]
        return record

    def computed(self, record: FloatArray) -> FloatArray:
        """Rows x computed nodes."""
        return record[self.n_observed : len(self.columns)].T

    def lacks_noise(self, variable: int, record: FloatArray) -> BoolArray:
        """Per row, whether the rule alone reproduces the variable."""
        equation = self.of.get(variable)
        if equation is None or equation.rule.law.n_uniforms:
            return np.zeros(record.shape[1], dtype=bool)
        values = record[variable]
        gap = np.abs(values - record[equation.fitted][0])
        size = np.abs(values)
        if equation.rule.slopes is not None:  # a difference rounds as its terms do
            size = size + np.abs(equation.rule.slopes) @ np.abs(record[equation.parents])
        return np.asarray(gap <= _NO_NOISE * size)

    def _add(
        self, node: Name, parents: list[int], mechanism: Mechanism, sample: FloatArray
    ) -> None:
        variable = self.positions[node]
        cells = sample[:, parents]
        columns = [self.columns[parent] for parent in parents]
        rule = mechanism.bind(self.columns[variable], columns, cells)
        fitted = rule.predict(cells)
        if variable >= self.n_observed:
            if rule.law.n_uniforms:
                raise FlowshapError(f"{node!r} is in no column, so a classifier cannot give it.")
            sample[:, variable] = fitted[:, 0]
        width, n_uniforms = self.width + fitted.shape[1], self.n_uniforms + rule.law.n_uniforms
        self.of[variable] = Equation(
            parents, rule, slice(self.width, width), slice(self.n_uniforms, n_uniforms)
        )
        self.width, self.n_uniforms = width, n_uniforms
