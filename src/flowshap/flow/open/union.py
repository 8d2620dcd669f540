"""The diagram of a mean flow, and where each member graph's terms go in it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from flowshap.graph.open.members import MemberGraphs
from flowshap.results.diagram import Diagram, OpenChoice
from flowshap.types import IntArray, Name


def union_of(members: MemberGraphs[Diagram]) -> Diagram:
    """With the edges of every member, so it may hold both a -> b and b -> a. Nodes go by their mean
    place in the members' orders."""
    diagrams, first = members.graphs, members.graphs[0]
    noise = {name: fed for own in diagrams for name, fed in own.noise.items()}
    places: dict[Name, list[float]] = {}
    for own in diagrams:
        plain = [node for node in own.nodes[:-1] if node not in own.noise]
        for place, node in enumerate(plain):
            places.setdefault(node, []).append(place / len(plain))
    noise_of = {fed: [name] for name, fed in noise.items()}
    ordered = sorted(places, key=lambda node: sum(places[node]) / len(places[node]))
    nodes = (*(name for node in ordered for name in (*noise_of.get(node, ()), node)), first.sink)
    number = {node: place for place, node in enumerate(nodes)}
    inner = {edge for own in diagrams for edge in own.edges if edge[1] != first.sink}
    edges = sorted(inner, key=lambda edge: (number[edge[1]], number[edge[0]]))
    edges += [(feature, first.sink) for feature in first.features]
    choices = tuple(
        OpenChoice(number[a], number[b], *np.bincount(ways, members.weights, 3).round(12).tolist())
        for (a, b), ways in members.choices.items()
    )
    return replace(
        first, nodes=nodes, edges=tuple(edges), noise=noise, n_graphs=len(diagrams), choices=choices
    )


def terms_of(member: Diagram, union: Diagram) -> IntArray:
    """For each of the union's edges, nodes and shares, its position among the member's; -1 if the
    member has no such credit. Where a node is a source, all of its outflow counts as its noise."""
    n_edges, n_nodes = len(member.edges), len(member.nodes) - 1
    outflow = {node: n_edges + place for place, node in enumerate(member.nodes[:-1])}
    stands_for = {name: fed for name, fed in union.noise.items() if name not in member.noise}
    outflow |= {name: outflow[fed] for name, fed in stands_for.items() if fed in member.sources}
    edges: dict[Any, int] = dict(member.edge_positions)
    edges |= {(name, fed): outflow[name] for name, fed in stands_for.items() if name in outflow}
    shares = {
        (member.nodes[node], member.edges[edge]): term + n_nodes * (term >= n_edges)
        for node, edge, term in member.shares
    }
    sharers = [(union.nodes[node], union.edges[edge]) for node, edge, _ in union.own_shares]
    own = {name: fed for name, fed in stands_for.items() if name in outflow}
    positions = [
        *(edges.get(edge, -1) for edge in union.edges),
        *(outflow.get(node, -1) for node in union.nodes[:-1]),
        *(shares.get((own.get(node, node), edge), -1) for node, edge in sharers),
    ]
    return np.array(positions, dtype=np.intp)


def edges_of_choices(union: Diagram) -> list[list[int]]:
    """For each choice, the edges between its two nodes. A group's edges leave from its members."""
    group_of = {member: group for group, members in union.groups.items() for member in members}
    between: dict[frozenset[Name], list[int]] = {}
    for position, (cause, effect) in enumerate(union.edges):
        while cause in group_of:
            cause = group_of[cause]
        between.setdefault(frozenset((cause, effect)), []).append(position)
    pairs = (frozenset(union.nodes[node] for node in choice[:2]) for choice in union.choices)
    return [between.get(pair, []) for pair in pairs]


def broken_in(member: Diagram, union: Diagram, broken: Sequence[Any]) -> set[Any]:
    """To hold the noise of a node that is a source here is to hold the node."""
    held = {effect for cause, effect in broken if cause in union.noise and effect in member.sources}
    return {edge for edge in member.edges if edge in broken or edge[0] in held}
