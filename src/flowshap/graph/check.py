"""Holding a graph against data: how well each mechanism fits, and which absent edges are missed.

A graph claims that each node, given its parents, is independent of every earlier node. Each such
claim is tested, and Holm's method keeps the chance of any false alarm under `alpha`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from flowshap import limits
from flowshap.data.schema import Schema
from flowshap.errors import FlowshapError
from flowshap.graph.equations import Equations
from flowshap.graph.fitting import Fit, score_records
from flowshap.graph.independence import Variable, links_with
from flowshap.graph.shape import Shape
from flowshap.types import FloatArray, Frame, Name

_LINES_IN_REPR = 20


@dataclass(frozen=True, eq=False, repr=False)
class GraphCheck:
    mechanisms: Frame
    """A pandas table of each node with causes: its mechanism's `kind`, `score` and `metric`."""
    missing_edges: Frame
    """A pandas table of the absent edges that the data contradict, the strongest first: `cause`,
    `effect`, `strength` (a partial correlation), `p_value` (adjusted for all the tests), and
    `reversible` (the graph allows either direction, and the data cannot tell them apart)."""
    alpha: float
    n_tested: int
    untested: tuple[tuple[Name, Name], ...]
    """Absent edges with too few complete rows, or a node that its parents determine."""

    def __repr__(self) -> str:
        lines = ["Mechanisms (what a poor fit leaves is credited to the node's noise)"]
        lines += _indented(self.mechanisms) or ["  none: the graph has no edges"]
        lines.append(
            f"Missing edges: the data contradict {len(self.missing_edges)} of {self.n_tested} "
            f"absent edges tested (alpha={self.alpha:g} for all together)"
        )
        lines += _indented(self.missing_edges)
        if len(self.missing_edges):
            lines.append("Add the strongest and check again: one missing edge can set off others.")
        if self.untested:
            lines.append(f"Not tested, for lack of rows or of noise: {len(self.untested)}")
        return "\n".join(lines)


def require_checkable(shape: Shape, alpha: float) -> None:
    """What can be said before any mechanism is fitted."""
    if not (isinstance(alpha, int | float) and 0 < alpha < 1):
        raise FlowshapError(f"`alpha` must be between 0 and 1, not {alpha!r}.")
    if not shape.parents:
        raise FlowshapError("The graph has no nodes to check. Give it edges, or `nodes`.")
    limits.CHECKED_NODES.check(len(shape.parents), "The graph")


def check_graph(
    shape: Shape,
    fits: Mapping[Name, Fit],
    schema: Schema,
    rows: FloatArray,
    alpha: float,
    seed: int,
) -> GraphCheck:
    equations = Equations(shape, fits, schema, set(shape.parents), rows)
    record = equations.record(rows[np.lexsort(rows.T)])
    variables = {
        column.name: Variable.of(column, values)
        for column, values in zip(equations.columns, record, strict=False)
    }
    tests = _test_absent_edges(shape, variables, schema.names, seed)
    done = tests.dropna()
    adjusted = done.assign(p_value=_holm(done["p_value"].to_numpy(float)))
    missing = adjusted[adjusted["p_value"] <= alpha].sort_values("strength", ascending=False)
    skipped = tests.drop(done.index)
    return GraphCheck(
        _scores(fits, equations, record),
        missing.reset_index(drop=True),
        alpha,
        len(done),
        tuple(zip(skipped["cause"], skipped["effect"], strict=True)),
    )


def _scores(fits: Mapping[Name, Fit], equations: Equations, record: FloatArray) -> Frame:
    lines = score_records(fits)
    for line in lines:
        variable = equations.positions[line["node"]]
        if variable < equations.n_observed and fits[line["node"]].given:
            equation = equations.of[variable]
            values, fitted = record[variable], record[equation.fitted].T
            known = ~np.isnan(values) & ~np.isnan(fitted).any(axis=1)
            levels = getattr(equation.rule.law, "levels", None)
            guess = fitted[:, 0] if levels is None else levels[fitted.argmax(axis=1)]
            labelled = levels is not None or equations.columns[variable].labels is not None
            line |= _given_score(values[known], guess[known], labelled)
    table = pd.DataFrame(lines, columns=["node", "kind", "score", "metric"])
    return table.astype({"score": float})


def _given_score(values: FloatArray, guess: FloatArray, labelled: bool) -> dict[str, Any]:
    if len(np.unique(values)) < 2:
        return {}
    if labelled:
        return {"score": np.mean(values == guess), "metric": "accuracy"}
    return {"score": 1 - np.mean((values - guess) ** 2) / values.var(), "metric": "R²"}


def _test_absent_edges(
    shape: Shape, variables: Mapping[Name, Variable], observed: Sequence[Name], seed: int
) -> Frame:
    """A group is one node here, as in a flow: its members share their causes and their noise."""
    diagram = shape.diagram((), ())
    units = [node for node in diagram.nodes if node in set(shape.outermost.values())]
    lines = []
    earlier: list[Name] = []
    for unit in units:
        members = [node for node in shape.parents if shape.outermost[node] == unit]
        given = [cause for cause, effect in diagram.edges if effect == unit]
        others = [node for node in earlier if node not in given]
        effects = [node for node in members if node in observed]
        for effect in effects if others else ():
            ancestors = shape.ancestors([*given, effect])
            outcomes = links_with(
                variables[effect],
                [variables[n] for n in others],
                [variables[n] for n in given],
                seed,
            )
            lines += [
                (cause, effect, *outcome, cause not in ancestors)
                for cause, outcome in zip(others, outcomes, strict=True)
            ]
        earlier += effects
    return pd.DataFrame(lines, columns=["cause", "effect", "strength", "p_value", "reversible"])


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
