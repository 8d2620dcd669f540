"""The part of a flow that a picture shows, as plain data. Whatever is not drawn as an arrow is
booked at the nodes, so that one row's inflow and outflow still agree at each of them."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

import numpy as np

from flowshap.errors import FlowshapError
from flowshap.plots.amounts import amounts, require_count, require_one_output
from flowshap.results.diagram import Diagram
from flowshap.results.flow import FlowExplanation
from flowshap.results.intervals import half_width_of_sum
from flowshap.types import Name

Role = Literal["node", "noise", "group", "model"]

DEFAULT_EDGES = 12

NEGLIGIBLE = 1e-9
"""Below this share of the strongest credit, an amount is rounding and counts as zero."""


@dataclass(frozen=True)
class ShownEdge:
    cause: Name
    effect: Name
    credit: float
    half_width: float
    """Half of the 95% interval: what follows the ±."""


@dataclass(frozen=True)
class ShownNode:
    name: Name
    noise: float
    """Inflow from the node's own noise."""
    noise_half_width: float
    other_in: float
    """Inflow along the edges that are not drawn."""
    other_in_half_width: float
    other_out: float
    other_out_half_width: float


@dataclass(frozen=True)
class FlowView:
    nodes: tuple[ShownNode, ...]
    """Causes before effects. The last is the model."""
    edges: tuple[ShownEdge, ...]
    """The strongest first."""
    edges_left_out: int
    """How many edges that carry credit, or may, are not drawn."""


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
    credit, half_width = amounts(result)
    tiny = NEGLIGIBLE * np.abs(credit).max()

    def cleaned(*entries: float) -> list[float]:
        return [float(entry) if abs(entry) > tiny else 0.0 for entry in entries]

    edges = [
        ShownEdge(cause, effect, *cleaned(*amount))
        for (cause, effect), *amount in zip(diagram.edges, credit, half_width, strict=True)
    ]
    ranked = _ranked(diagram, edges)
    shown = ranked[:max_edges]
    hidden = set(ranked[len(shown) :])

    into, out_of = defaultdict(list), defaultdict(list)
    for edge in edges:
        into[edge.effect].append(edge)
        out_of[edge.cause].append(edge)
    noise = {edge.effect: edge for edge in edges if edge.cause in diagram.noise}
    through = _half_widths_through(result)

    def booked(name: Name) -> ShownNode:
        own = noise.get(name, ShownEdge(name, name, 0.0, 0.0))
        entries = [own.credit, own.half_width]
        for side in (into[name], out_of[name]):
            summed = [edge for edge in side if edge in hidden]
            others = [edge.half_width for edge in side if edge not in hidden]
            half = half_width_of_sum([e.half_width for e in summed], others, through[name])
            entries += [sum(edge.credit for edge in summed), half]
        return ShownNode(name, *cleaned(*entries))

    drawn = {diagram.sink, *(end for edge in shown for end in (edge.cause, edge.effect))}
    nodes = tuple(booked(name) for name in diagram.nodes if name in drawn)
    return FlowView(nodes, tuple(shown), len(hidden))


def role_of(diagram: Diagram, name: Name) -> Role:
    if name in diagram.noise:
        return "noise"
    return "model" if name == diagram.sink else "group" if name in diagram.groups else "node"


def _half_widths_through(result: FlowExplanation) -> dict[Name, float]:
    """For all that flows through each node. The model's inflow is the whole, and the
    sizes of several rows sum to nothing that is known."""
    if result.n_rows > 1:
        return dict.fromkeys(result.diagram.nodes, math.inf)
    total = result.total()
    return dict(zip(total.feature_names, amounts(total)[1], strict=True)) | {
        result.diagram.sink: result.whole_half_width[0]
    }


def _ranked(diagram: Diagram, edges: list[ShownEdge]) -> list[ShownEdge]:
    """The edges that can be drawn, strongest first. Along a chain of equal credit, those nearer
    the model come first, which keeps the picture in one piece."""
    place = {node: position for position, node in enumerate(diagram.nodes)}
    drawable = [e for e in edges if e.cause not in diagram.noise and (e.credit or e.half_width)]
    # In single precision, so that rounding does not break a tie.
    return sorted(drawable, key=lambda edge: (-np.float32(abs(edge.credit)), -place[edge.effect]))
