"""The part of a flow that a picture shows, as plain data. Whatever is not drawn as an arrow is
booked at the nodes, so that one row's inflow and outflow still agree at each of them.
reporting/assets/routes.js is its twin."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from flowshap.errors import FlowshapError, require_known
from flowshap.plots.amounts import amounts, require_count, require_one_output
from flowshap.results.base import AMOUNTS
from flowshap.results.diagram import Diagram
from flowshap.results.flow import FlowExplanation
from flowshap.results.intervals import half_width_of_sum
from flowshap.types import Name

Role = Literal["node", "noise", "group", "model"]

DEFAULT_EDGES = 12

NEGLIGIBLE = 1e-9
"""Below this share of the strongest credit, an amount is rounding and counts as zero."""

TELLING = 0.1
"""An edge is traced back to a cause that brings at least this share of its credit, and that is
told from zero by its interval."""


@dataclass(frozen=True)
class ShownEdge:
    cause: Name
    effect: Name
    credit: float
    half_width: float
    """Half of the 95% interval: what follows the ±."""
    below: float = 0.0
    above: float = 0.0
    """How far the credit reaches to each side, over the graphs that an open graph allows."""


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
    noises: tuple[ShownEdge, ...]
    """The edges from the nodes' noise."""
    edges_left_out: int
    """How many edges that carry credit, or may, are not drawn."""
    strongest_left_out: float
    """No edge that is not drawn has more credit than this, in size."""
    before_cut: frozenset[Name] | None = None


def flow_view(
    result: FlowExplanation,
    max_edges: int | None = DEFAULT_EDGES,
    *,
    focus: Name | None = None,
    indirect: bool = False,
    cut: Iterable[Name] | None = None,
) -> FlowView:
    """What `plots.flow` draws with the same settings. With several rows every amount is a mean
    absolute credit, and these don't balance."""
    require_one_output(result, "flow")
    if not isinstance(result, FlowExplanation):
        raise FlowshapError(
            "plots.flow draws credit on edges, from fs.explain_flow. "
            "For credit on features use plots.waterfall or plots.bar."
        )
    require_count(max_edges, "max_edges")
    diagram = result.diagram
    if cut is not None and (focus is not None or indirect):
        raise FlowshapError(
            "A cut divides the whole flow, so it does not combine with `focus` or `indirect`. "
            "Draw two pictures."
        )
    before = None if cut is None else frozenset(diagram.before_cut(cut))
    through = defaultdict[Name, float](lambda: math.inf)
    if focus is not None:
        result = _own_credit(result, focus)
    elif result.n_rows == 1:
        total = result.total()
        through.update(zip(total.feature_names, amounts(total)[1], strict=True))
        through[diagram.sink] = result.whole_half_width[0]

    credit, half_width = amounts(result)
    tiny = NEGLIGIBLE * np.abs(credit).max()

    def cleaned(*entries: float) -> list[float]:
        return [float(entry) if abs(entry) > tiny else 0.0 for entry in entries]

    reaches = (side[..., 0].mean(axis=0) for side in (result.below, result.above))
    edges = [
        ShownEdge(cause, effect, *cleaned(*amount))
        for (cause, effect), *amount in zip(
            diagram.edges, credit, half_width, *reaches, strict=True
        )
    ]
    ranked = _ranked(diagram, edges)
    if indirect:
        ranked = [edge for edge in ranked if _is_indirect(diagram, edge, focus)]
        shown = ranked[:max_edges]
    else:
        seeds = [e for e in ranked if not before or (e.cause in before and e.effect not in before)]
        shown = _routes(ranked, seeds, diagram.noise, max_edges)
    drawn = {diagram.sink, focus, *(end for edge in shown for end in (edge.cause, edge.effect))}
    noise = {edge.effect: edge for edge in ranked if edge.cause in diagram.noise}
    noises = tuple(edge for name, edge in noise.items() if name in drawn)
    left_out = set(ranked) - {*shown, *noises}
    hidden = {edge for edge in left_out if edge.cause not in diagram.noise}

    into, out_of = defaultdict(list), defaultdict(list)
    for position, edge in enumerate(edges):
        into[edge.effect].append(position)
        out_of[edge.cause].append(position)

    def booked(name: Name) -> ShownNode:
        own = noise.get(name, ShownEdge(name, name, 0.0, 0.0))
        entries = [own.credit, own.half_width]
        for side in (into[name], out_of[name]):
            summed = [position for position in side if edges[position] in hidden]
            others = [half_width[position] for position in side if edges[position] not in hidden]
            sums = result.credit[:, summed, 0].sum(axis=1)
            entries.append(sums[0] if result.n_rows == 1 else np.abs(sums).mean())
            entries.append(half_width_of_sum(half_width[summed], others, through[name]))
        return ShownNode(name, *cleaned(*entries))

    nodes = tuple(booked(name) for name in diagram.nodes if name in drawn)
    strongest = max((abs(edge.credit) for edge in left_out), default=0.0)
    return FlowView(nodes, tuple(shown), noises, len(hidden), strongest, before)


def role_of(diagram: Diagram, name: Name) -> Role:
    if name in diagram.noise:
        return "noise"
    return "model" if name == diagram.sink else "group" if name in diagram.groups else "node"


def focus_terms(diagram: Diagram, node: Name) -> tuple[dict[int, int], bool]:
    """For each edge on which the node's own credit is known, the term that holds it, counted as in
    `Share.term`. Also whether they follow that credit all the way to the model. Every path along an
    edge into the node or out of it passes the node, so such an edge's credit is all the node's."""
    place, reached = diagram.nodes.index(node), diagram.descendants(node)
    useful = diagram.ancestors([diagram.sink])
    own = {position: position for position, ends in enumerate(diagram.edges) if node in ends}
    terms = {share.edge: share.term for share in diagram.shares if share.node == place} | own
    onward = (i for i, (a, b) in enumerate(diagram.edges) if a in reached and b in useful)
    return (terms, True) if all(edge in terms for edge in onward) else (own, False)


def _own_credit(result: FlowExplanation, node: Name) -> FlowExplanation:
    """With only the credit of the paths that pass the node."""
    diagram = result.diagram
    require_known([node], [n for n in diagram.nodes[:-1] if n not in diagram.noise], "a node")
    terms, n_edges = focus_terms(diagram, node)[0], len(diagram.edges)
    parts = {name: np.zeros(result.credit.shape) for name in AMOUNTS}
    for name, part in parts.items():
        for edge, term in terms.items():
            held = getattr(result, name if term < n_edges else f"share_{name}")
            part[:, edge] = held[:, term if term < n_edges else term - n_edges]
    return replace(result, **parts)  # type: ignore[arg-type]


def _ranked(diagram: Diagram, edges: list[ShownEdge]) -> list[ShownEdge]:
    """The edges with credit, strongest first. Along a chain of equal credit, those nearer the
    model come first."""
    place = {node: position for position, node in enumerate(diagram.nodes)}
    credited = [edge for edge in edges if edge.credit or edge.half_width]
    # In single precision, so that rounding does not break a tie.
    return sorted(credited, key=lambda edge: (-np.float32(abs(edge.credit)), -place[edge.effect]))


def _is_indirect(diagram: Diagram, edge: ShownEdge, focus: Name | None) -> bool:
    """A group's edges to its members only hand on what it got."""
    hands_on = edge.cause != focus and edge.effect in diagram.groups.get(edge.cause, ())
    return not (edge.cause in diagram.noise or edge.effect == diagram.sink or hands_on)


def _routes(
    ranked: Sequence[ShownEdge],
    seeds: Sequence[ShownEdge],
    noise: Collection[Name],
    most: int | None,
) -> list[ShownEdge]:
    """The strongest `seeds`, each with a way on to the model and a way back to a cause, for as long
    as they fit. Edges from noise count as seeds but take no place, as every node shows its own."""
    edges = [edge for edge in ranked if edge.cause not in noise]
    if most is None:
        return edges
    noisy = {edge.effect for edge in ranked if edge.cause in noise}
    drawn: set[ShownEdge] = set()
    for seed in seeds:
        route = [] if seed.cause in noise else [seed]
        first = seed.effect if seed.cause in noise else seed.cause
        visited = {first, seed.effect}
        for node, near, far in ((seed.effect, "cause", "effect"), (first, "effect", "cause")):
            while True:
                joined = [edge for edge in edges if getattr(edge, near) == node]
                step = next((edge for edge in joined if getattr(edge, far) not in visited), None)
                if step is None or drawn.intersection(joined):
                    break
                slight = abs(step.credit) < max(TELLING * abs(seed.credit), step.half_width)
                if near == "effect" and node in noisy and slight:
                    break
                route.append(step)
                visited.add(node := getattr(step, far))
        if len(drawn.union(route)) > most:
            drawn = drawn or set(route[:most])
            break
        drawn.update(route)
    return [edge for edge in edges if edge in drawn]
