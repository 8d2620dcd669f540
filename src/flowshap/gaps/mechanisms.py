"""The graph's equations for two groups whose mechanisms may differ.

A mechanism is fitted on both groups, with a row's group as one more cause. Else a shift in the
mechanism would pass for an effect of any cause that differs between the groups too. That further
cause is no node of the flow: it travels with the node's noise, which so gets the shift.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from flowshap.data.schema import Column, Schema
from flowshap.errors import listing
from flowshap.flow.network import Network
from flowshap.gaps.populations import Populations
from flowshap.gaps.selection import Selection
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
    doubts: tuple[str, ...] = ()
    """What these groups leave open, as warnings."""

    @classmethod
    def fit(
        cls,
        graph: CausalGraph,
        schema: Schema,
        people: Populations,
        resamplings: FloatArray,
        seed: int,
        shared: dict[Hashable, Fit],
        selection: Selection,
    ) -> Self:
        """`shared` holds the fits of other graphs on the same people."""
        shape, once = graph.shape, people.distinct
        learnt = [node for node, mechanism in graph.mechanisms.items() if not is_ready(mechanism)]
        shifting = _may_shift(shape, learnt, selection)
        taken = {*schema.names, *shape.parents, *shape.groups}
        units = dict.fromkeys(shape.outermost[node] for node in shifting)
        copies = {unit: unused_name(f"group for {unit!r}", taken) for unit in units}
        edges = [*graph.edges, *((copies[shape.outermost[node]], node) for node in shifting)]
        wider, rows = _with_indicators(schema, people, list(copies.values()))
        model = GraphFit(
            Shape.of(edges, shape.groups, shape.parents),
            graph.mechanisms,
            graph.ranks,
            wider,
            rows[once],
            people.fitting_weights[once],
            resamplings[people.cluster[once]].astype(np.float32),
            seed,
            shared,
        ).model()
        indicators: dict[Name, Name] = {name: unit for unit, name in copies.items()}
        parents = {
            node: tuple(cause for cause in causes if cause not in indicators)
            for node, causes in model.shape.parents.items()
            if node not in indicators
        }
        model = replace(model, shape=Shape(parents, model.shape.groups))
        doubts = selection.doubt(learnt), _confounded(model, learnt, schema, people)
        return cls(model, indicators, tuple(filter(None, doubts)))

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


def _may_shift(shape: Shape, learnt: Sequence[Name], selection: Selection) -> list[Name]:
    """The nodes whose mechanisms may differ between the groups. Not so where a cause chose the
    groups, as a fit could not tell it from them; nor where they were chosen by the node or by an
    effect of it, such as a score, as that would bias a fit within each group."""
    if selection.by_score:
        return []
    choosing, telling = shape.ancestors(selection.by_nodes), selection.surely_by_nodes
    told = {shape.outermost[n] for n, causes in shape.parents.items() if telling & {*causes}}
    return [node for node in learnt if node not in choosing and shape.outermost[node] not in told]


def _confounded(
    model: StructuralModel, learnt: Sequence[Name], schema: Schema, people: Populations
) -> str | None:
    """Between black women and white men, no row shows the effect of sex without that of race."""
    labels = {c.name for c in schema.columns if c.categorical} & splitting_columns(schema, people)
    for node in learnt:
        causes = [cause for cause in model.shape.parents.get(node, ()) if cause in labels]
        units = {model.block_of.get(cause, model.shape.outermost[cause]) for cause in causes}
        if len(units) > 1:
            return (
                f"Each of {listing(causes)} tells the groups apart, so these rows show only the "
                "sum of their effects, and each one's interval is wide. To part them, pass "
                "graph.fit(everyone) with keep_fit=True."
            )
    return None


def _with_indicators(
    schema: Schema, people: Populations, names: Sequence[Name]
) -> tuple[Schema, FloatArray]:
    wider = Schema((*schema.columns, *map(flag_column, names)), schema.library)
    return wider, np.column_stack([people.rows, *[people.contrast] * len(names)])
