"""A flow's edges as terms, for the plots that otherwise show credit on features."""

from dataclasses import replace

import numpy as np

from flowshap.errors import FlowshapError, require_known
from flowshap.plots import words
from flowshap.plots.amounts import amounts
from flowshap.results.base import AMOUNTS
from flowshap.results.explanation import Explanation
from flowshap.results.flow import FlowExplanation
from flowshap.types import Edge, Name


def edges_as_terms(result: Explanation | FlowExplanation, values: bool = False) -> Explanation:
    """With `values`, each edge has those of its cause, or else of its effect."""
    if not isinstance(result, FlowExplanation):
        return result
    names = [_name(edge) for edge in result.edges]
    terms = result._view("edges", names, {name: getattr(result, name) for name in AMOUNTS})
    if not values:
        return terms
    ends = result.cells.select([_valued_end(result, edge) for edge in result.edges])
    return replace(terms, cells=ends.called(names))


def edge_as_feature(flow: FlowExplanation, given: Name | Edge | None) -> tuple[Explanation, Name]:
    """The nodes as features, all without credit but the end of the edge that has values. `given`
    is (cause, effect), "cause -> effect", or a feature for its edge into the model."""
    edges = [edge for edge in flow.edges if _has_values(flow, _valued_end(flow, edge))]
    if not edges:
        raise FlowshapError("No edge of this flow has values to plot against. Use plots.bar.")
    if given is None:
        sizes = dict(zip(flow.edges, np.abs(amounts(flow)[0]), strict=True))
        given = max(edges, key=sizes.__getitem__)
    if isinstance(given, str) and given not in flow.diagram.nodes and "->" in given:
        require_known([given], flow.term_labels, "an edge of this flow")
        given = flow.edges[flow.term_labels.index(given)]
    is_pair = isinstance(given, tuple | list) and len(given) == 2
    position = flow.diagram.position(*given if is_pair else (given,))  # type: ignore[misc]
    edge = flow.edges[position]
    if edge not in edges:
        raise FlowshapError(f"Neither end of {_name(edge)} has values. Use plots.beeswarm.")
    node, names = _valued_end(flow, edge), flow.cells.names
    chosen = np.array([name == node for name in names])[:, None]
    terms = {name: getattr(flow, name)[:, [position]] * chosen for name in AMOUNTS}
    flow = replace(flow, info={**flow.info, "through": _name(edge)})
    return flow._view("edge", names, terms), node


def _name(edge: Edge) -> str:
    return f"{edge[0]} {words.ARROW} {edge[1]}"


def _has_values(flow: FlowExplanation, node: Name) -> bool:
    return node in flow.cells.names and node not in flow.cells.valueless


def _valued_end(flow: FlowExplanation, edge: Edge) -> Name:
    return edge[0] if _has_values(flow, edge[0]) else edge[1]
