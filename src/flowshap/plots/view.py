"""The part of a flow that a picture shows, as plain data. Whatever is not drawn as an arrow is
booked at the nodes, so that one row's inflow and outflow still agree at each of them."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

import numpy as np

from flowshap.errors import FlowshapError
from flowshap.plots.amounts import amounts, require_count, require_one_output
from flowshap.results.diagram import Diagram
from flowshap.results.flow import FlowExplanation
from flowshap.types import FloatArray, Name

Role = Literal["node", "noise", "group", "model"]

DEFAULT_EDGES = 12

NEGLIGIBLE = 1e-9
"""Below this share of the strongest credit, an amount is rounding and counts as zero."""


@dataclass(frozen=True)
class ShownEdge:
    cause: Name
    effect: Name
    credit: float
    error_std: float


@dataclass(frozen=True)
class ShownNode:
    name: Name
    noise: float
    """Inflow from the node's own noise."""
    noise_error_std: float
    other_in: float
    """Inflow along the edges that are not drawn."""
    other_out: float


@dataclass(frozen=True)
class FlowView:
    nodes: tuple[ShownNode, ...]
    """Causes before effects. The last is the model."""
    edges: tuple[ShownEdge, ...]
    """The strongest first."""
    edges_left_out: int
    """How many edges that carry credit are not drawn."""


def flow_view(result: FlowExplanation, max_edges: int | None = DEFAULT_EDGES) -> FlowView:
    """The `max_edges` strongest edges (None for all that carry credit) and their nodes. With
    several rows every amount is a mean absolute credit or a sum of them, and these don't balance.
    """
    require_one_output(result, "flow")
    if not isinstance(result, FlowExplanation):
        raise FlowshapError(
            "plots.flow draws credit on edges, from fs.explain_flow. "
            "For credit on features use plots.waterfall or plots.bar."
        )
    require_count(max_edges, "max_edges")
    diagram = result.diagram
    credit, error = amounts(result)
    tiny = NEGLIGIBLE * np.abs(credit).max()
    edges = [
        ShownEdge(*edge, float(value), float(spread))
        for edge, value, spread in zip(diagram.edges, credit, error, strict=True)
    ]
    ranked = [edges[position] for position in _ranking(diagram, credit, tiny)]
    shown = ranked[:max_edges]
    hidden = ranked[len(shown) :]

    other_in: dict[Name, float] = defaultdict(float)
    other_out: dict[Name, float] = defaultdict(float)
    for edge in hidden:
        other_in[edge.effect] += edge.credit
        other_out[edge.cause] += edge.credit
    noise = {edge.effect: edge for edge in edges if edge.cause in diagram.noise}

    def booked(name: Name) -> ShownNode:
        own = noise.get(name, ShownEdge(name, name, 0.0, 0.0))
        entries = (own.credit, own.error_std, other_in[name], other_out[name])
        return ShownNode(name, *(entry if abs(entry) > tiny else 0.0 for entry in entries))

    drawn = {diagram.sink, *(end for edge in shown for end in (edge.cause, edge.effect))}
    nodes = tuple(booked(name) for name in diagram.nodes if name in drawn)
    return FlowView(nodes, tuple(shown), len(hidden))


def role_of(diagram: Diagram, name: Name) -> Role:
    if name in diagram.noise:
        return "noise"
    return "model" if name == diagram.sink else "group" if name in diagram.groups else "node"


def _ranking(diagram: Diagram, credit: FloatArray, tiny: float) -> list[int]:
    """The edges that can be drawn, strongest first. Along a chain of equal credit, those nearer
    the model come first, which keeps the picture in one piece."""
    place = {node: position for position, node in enumerate(diagram.nodes)}
    sizes = np.abs(credit).astype(np.float32)  # so that rounding does not break a tie
    candidates = [
        (-sizes[position], -place[effect], position)
        for position, (cause, effect) in enumerate(diagram.edges)
        if cause not in diagram.noise and abs(credit[position]) > tiny
    ]
    return [position for *_, position in sorted(candidates)]
