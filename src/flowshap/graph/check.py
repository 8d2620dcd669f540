"""Holding a graph against data: how well each mechanism fits, and which absent edges are missed.

A graph claims that each node, given its parents, is independent of every earlier node. Each such
claim is tested, and Holm's method keeps the chance of any false alarm under `alpha`.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from flowshap import limits
from flowshap.data.schema import Schema
from flowshap.errors import FlowshapError
from flowshap.graph.equations import Equations
from flowshap.graph.independence import Variable, links_with
from flowshap.graph.shape import Shape
from flowshap.graph.structure import StructuralModel
from flowshap.types import Edge, FloatArray, Frame, Name

_LINES_IN_REPR = 20
_TESTS = ("cause", "effect", "strength", "p_value", "reversible", "acts_on")


@dataclass(frozen=True, eq=False, repr=False)
class GraphCheck:
    mechanisms: Frame
    """The graph's `scores` on these data."""
    missing_edges: Frame
    """A pandas table of the absent edges that the data contradict, the strongest first: `cause`,
    `effect`, `strength` (a partial correlation), `p_value` (adjusted for all the tests),
    `reversible` (the graph allows either direction, and the data cannot tell them apart), and
    `acts_on` (the effect's "value", or its "being missing")."""
    alpha: float
    n_tested: int
    untested: tuple[tuple[Name, Name], ...]
    """Absent edges with too few complete rows, or a node that its parents determine."""
    dropped: tuple[Edge, ...] = ()
    """The weak edges that one or more graphs of large tiers left out, the strongest first. The
    tiers allow them, so they are not missing, and a flow's `fit_std` covers their credit."""

    def __repr__(self) -> str:
        lines = [
            "Mechanisms (score: how much the causes explain; "
            "calibrated: any miscalibration is slight or may be chance)"
        ]
        lines += _indented(self.mechanisms) or ["  none: the graph has no edges"]
        lines.append(
            f"Missing edges: the data contradict {len(self.missing_edges)} of {self.n_tested} "
            f"absent edges tested (alpha={self.alpha:g} for all together)"
            if self.n_tested
            else "Missing edges: the graph rules out no edge that the data can test"
        )
        lines += _indented(self.missing_edges)
        if len(self.missing_edges):
            lines.append("Add the strongest and check again: one missing edge can set off others.")
            lines.append("If neither of the two can cause the other, name them as confounded.")
        if self.untested:
            lines.append(f"Not tested, for lack of rows or of noise: {len(self.untested)}")
        if self.dropped:
            named = ", ".join(f"{cause} -> {effect}" for cause, effect in self.dropped[:3])
            lines.append(
                f"Weak edges left out of one or more graphs: {len(self.dropped)}, such as {named}"
            )
        return "\n".join(lines)


def require_checkable(shape: Shape, alpha: float) -> None:
    """What can be said before any mechanism is fitted."""
    if not (isinstance(alpha, int | float) and 0 < alpha < 1):
        raise FlowshapError(f"`alpha` must be between 0 and 1, not {alpha!r}.")
    if not shape.parents:
        raise FlowshapError("The graph has no nodes to check. Give it edges, or `nodes`.")
    limits.CHECKED_NODES.check(len(shape.parents), "The graph")


def check_graph(
    model: StructuralModel,
    confounded: Sequence[Edge],
    dropped: Mapping[Edge, float],
    scores: Frame,
    schema: Schema,
    rows: FloatArray,
    alpha: float,
    seed: int,
) -> GraphCheck:
    equations = Equations(model, schema, model.shape.parents, rows)
    values = equations.variables(rows[np.lexsort(rows.T)])
    variables = {
        column.name: Variable.of(column, cells)
        for column, cells in zip(equations.columns, values, strict=True)
    }
    observed = model.nodes_of(schema.names)
    hidden = [model.nodes_of(pair) for pair in confounded]
    tests = pd.DataFrame(
        _test_absent_edges(model.shape, hidden, dropped, variables, observed, seed), columns=_TESTS
    )
    # A computed column has no noise. What a regression leaves of it is that regression's own error.
    computed = [name for name, fit in model.fits.items() if fit.kind in ("formula", "rule")]
    tests.loc[tests["effect"].isin(computed) & (tests["acts_on"] == "value"), "p_value"] = np.nan
    done = tests.dropna()
    adjusted = done.assign(p_value=_holm(done["p_value"].to_numpy(float)))
    missing = adjusted[adjusted["p_value"] <= alpha].sort_values("strength", ascending=False)
    edges, tested = (
        dict.fromkeys(zip(t["cause"], t["effect"], strict=True)) for t in (tests, done)
    )
    return GraphCheck(
        scores,
        missing.drop_duplicates(["cause", "effect"], ignore_index=True),
        alpha,
        len(tested),
        tuple(edge for edge in edges if edge not in tested),
        tuple(sorted(dropped, key=dropped.__getitem__, reverse=True)),
    )


def _test_absent_edges(
    shape: Shape,
    confounded: Sequence[Sequence[Name]],
    dropped: Collection[Edge],
    variables: Mapping[Name, Variable],
    observed: Sequence[Name],
    seed: int,
) -> Iterator[tuple[Any, ...]]:
    """As in a flow, a group is one node, whose members share their causes and their noise; and
    being missing is a part of a node, with the same causes as its value. Nothing is claimed of a
    node and one with which it shares a hidden cause, or that one's effects; nor of the two ends
    of an edge that was only `dropped`, which still counts among the causes."""
    diagram = shape.diagram((), ())
    units = [node for node in diagram.nodes if node in set(shape.outermost.values())]
    earlier: list[Name] = []
    for unit in units:
        members = [node for node in shape.parents if shape.outermost[node] == unit]
        given = [cause for cause, effect in diagram.edges if effect == unit]
        pairs = ({shape.outermost.get(name, name) for name in pair} for pair in confounded)
        spouses = [other for pair in pairs if unit in pair for other in pair - {unit}]
        linked = set[Name]().union(*map(diagram.descendants, spouses))
        others = [n for n in earlier if n not in given and n not in linked and unit not in linked]
        effects = [node for node in members if node in observed]
        for effect in effects:
            weak = [n for n in others if (n, effect) in dropped or (effect, n) in dropped]
            causes, known = [n for n in others if n not in weak], [*given, *weak]
            ancestors, own = shape.ancestors([*given, effect]), variables[effect]
            parts = {"value": own} | ({} if own.present.all() else {"being missing": own.gaps()})
            for part, variable in parts.items() if causes else ():
                outcomes = links_with(
                    variable, [variables[n] for n in causes], [variables[n] for n in known], seed
                )
                for cause, outcome in zip(causes, outcomes, strict=True):
                    yield cause, effect, *outcome, cause not in ancestors, part
        earlier += effects


def _holm(p_values: FloatArray) -> FloatArray:
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def _indented(table: Frame) -> list[str]:
    if table.empty:
        return []
    text = table.head(_LINES_IN_REPR).to_string(
        index=False, float_format="{:.3g}".format, na_rep=""
    )
    rest = [f"and {len(table) - _LINES_IN_REPR} more"] * (len(table) > _LINES_IN_REPR)
    return [f"  {line}" for line in (*text.splitlines(), *rest)]
