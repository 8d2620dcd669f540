"""The graph's equations for two groups whose mechanisms may differ.

A mechanism is fitted on both groups, with a row's group as one more cause. Else a shift in the
mechanism would pass for an effect of any cause that differs between the groups too. That further
cause is no node of the flow: it travels with the node's noise, which so gets the shift.
"""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from flowshap.data.schema import Column, Schema
from flowshap.flow.network import Network
from flowshap.gaps.populations import Populations
from flowshap.graph import CausalGraph
from flowshap.graph.completion import Completions
from flowshap.graph.equations import Equations
from flowshap.graph.fitting import Fit, is_ready
from flowshap.graph.learning import GraphFit
from flowshap.graph.mechanism import plain_column
from flowshap.graph.shape import Shape, unused_name
from flowshap.graph.structure import StructuralModel
from flowshap.results.diagram import Diagram
from flowshap.types import FloatArray, Name


def flag_column(name: Name) -> Column:
    return replace(plain_column(name), kind="ordered", levels=(0.0, 1.0))


def splitting_columns(schema: Schema, people: Populations) -> set[Name]:
    columns = zip(schema.columns, people.rows.T, strict=True)
    return {column.name for column, cells in columns if people.is_split_by(column, cells)}


@dataclass(frozen=True, eq=False)
class GapMechanisms:
    model: StructuralModel
    indicators: dict[Name, Name]
    """For each copy of the groups' indicator, the node or group with whose noise it travels."""

    @classmethod
    def fit(
        cls,
        graph: CausalGraph,
        schema: Schema,
        people: Populations,
        resamplings: FloatArray,
        seed: int,
        shared: dict[Hashable, Fit],
        selected: bool,
    ) -> Self:
        """`shared` holds the fits of other graphs on the same people. Groups that were `selected`
        by their predictions share all mechanisms."""
        shape, splitting = graph.shape, splitting_columns(schema, people)
        shifting = [] if selected and not splitting else _may_shift(graph, splitting)
        taken = {*schema.names, *shape.parents, *shape.groups}
        units = dict.fromkeys(shape.outermost[node] for node in shifting)
        copies = {unit: unused_name(f"group for {unit!r}", taken) for unit in units}
        edges = [*graph.edges, *((copies[shape.outermost[node]], node) for node in shifting)]
        model = GraphFit(
            Shape.of(edges, shape.groups, shape.parents),
            graph.mechanisms,
            graph.ranks,
            *_with_indicators(schema, people, list(copies.values())),
            people.fitting_weights,
            resamplings[people.cluster].astype(np.float32),
            seed,
            shared,
        ).model()
        indicators: dict[Name, Name] = {name: unit for unit, name in copies.items()}
        parents = {
            node: tuple(cause for cause in causes if cause not in indicators)
            for node, causes in model.shape.parents.items()
            if node not in indicators
        }
        return cls(replace(model, shape=Shape(parents, model.shape.groups)), indicators)

    def diagram(self, schema: Schema, features: Sequence[Name]) -> Diagram:
        observed = self.model.needed_for(features) & {*schema.names}
        return self.model.shape.diagram(*map(self.model.nodes_of, (features, observed)))

    def bind(
        self,
        diagram: Diagram,
        schema: Schema,
        people: Populations,
        features: Sequence[Name],
        seed: int,
    ) -> tuple[Network, Completions]:
        """`features` may end in one name that is no column, which then becomes a source."""
        model, added = self.model, [name for name in features if name not in schema.positions]
        schema, rows = _with_indicators(schema, people, [*added, *self.indicators])
        gappy = {
            name for name, cells in zip(schema.names, rows.T, strict=True) if np.isnan(cells).any()
        }
        equations = Equations(model, schema, features, rows, gappy, gappy)
        equations.nodes = [self.indicators.get(node, node) for node in equations.nodes]
        completions = Completions.of_many(equations, rows, seed)
        inputs = [schema.positions[name] for name in features]
        silent = equations.silent(completions.values)
        return Network(diagram, equations, inputs, silent), completions


def _may_shift(graph: CausalGraph, splitting: Collection[Name]) -> list[Name]:
    """The nodes whose mechanisms are learnt and may differ between the groups. Not so where a cause
    already tells the groups apart; nor where they were selected by the node or by an effect of it,
    as that would bias a fit within each group."""
    shape = graph.shape
    selecting = shape.ancestors(name for name in splitting if name in shape.parents)
    told = {shape.outermost[n] for n, causes in shape.parents.items() if {*causes} & {*splitting}}
    return [
        node
        for node, mechanism in graph.mechanisms.items()
        if not is_ready(mechanism) and node not in selecting and shape.outermost[node] not in told
    ]


def _with_indicators(
    schema: Schema, people: Populations, names: Sequence[Name]
) -> tuple[Schema, FloatArray]:
    wider = Schema((*schema.columns, *map(flag_column, names)), schema.library)
    return wider, np.column_stack([people.rows, *[people.in_first] * len(names)])
