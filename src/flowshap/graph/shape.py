"""A graph's nodes, edges and groups: read from what the caller gave, checked, and laid out."""

import heapq
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any, Self

from flowshap import limits
from flowshap.data.groups import read_groups
from flowshap.data.labels import name_order
from flowshap.data.table import as_name, as_names
from flowshap.errors import FlowshapError, listing
from flowshap.results.diagram import Diagram
from flowshap.types import Edge, Name

Parents = Mapping[Name, tuple[Name, ...]]


@dataclass(frozen=True, eq=False)
class Shape:
    parents: Parents
    """Every node but the groups, causes before effects, each with its parents in name order."""
    groups: Parents
    """Each group's members, which may be groups themselves."""

    @classmethod
    def of(cls, edges: Any, groups: Mapping[Name, Any] | None, nodes: Iterable[Name]) -> Self:
        members = read_groups({} if groups is None else groups)
        nesting = {group: members.keys() & names for group, names in members.items()}
        causal_order(nesting, "A group holds itself", "Give each group a name of its own.")
        listed, pairs = nodes_and_edges(edges)
        named = [*listed, *as_names(nodes), *members, *(name for pair in pairs for name in pair)]
        parents: dict[Name, set[Name]] = {
            leaf: set() for name in named for leaf in leaves(name, members)
        }
        for cause, effect in pairs:
            for leaf in leaves(effect, members):
                parents[leaf].update(leaves(cause, members))
        limits.NODES.check(len(parents), "The graph")
        limits.EDGES.check(sum(map(len, parents.values())), "The graph")
        shape = cls(
            causal_order(parents, "The graph has a cycle", "Remove one of these edges."), members
        )
        shape.diagram((), ())  # grouping can close a cycle too
        return shape

    @cached_property
    def outermost(self) -> dict[Name, Name]:
        """The node whose update computes each node: its outermost group, or else itself."""
        nested = {member for members in self.groups.values() for member in members}
        top = [name for name in (*self.parents, *self.groups) if name not in nested]
        return {leaf: name for name in top for leaf in leaves(name, self.groups)}

    @property
    def edges(self) -> list[Edge]:
        return [(cause, node) for node, causes in self.parents.items() for cause in causes]

    def ancestors(self, nodes: Iterable[Name]) -> set[Name]:
        """The nodes themselves and all that cause them."""
        found = set(nodes)
        for node in reversed(list(self.parents)):
            if node in found:
                found.update(self.parents[node])
        return found

    def diagram(self, features: Sequence[Name], observed: Collection[Name]) -> Diagram:
        """The graph as credit flows on it: groups in place, a noise source for each node that has
        both causes and an `observed` value, and an edge from each feature into the model."""
        causes: dict[Name, set[Name]] = {
            name: set() for name in (*features, *self.parents, *self.groups)
        }
        for group, members in self.groups.items():
            for member in members:
                causes[member].add(group)
        for node, parents in self.parents.items():
            unit = self.outermost[node]
            causes[unit].update(parent for parent in parents if self.outermost[parent] != unit)
        noise: dict[Name, Name] = {}
        for unit in dict.fromkeys(self.outermost[n] for n in self.parents if n in observed):
            if causes[unit]:
                name = unused_name(f"{unit} noise", causes)
                noise[name], causes[name] = unit, set()
                causes[unit].add(name)
        remedy = "A path leaves a group and returns to it: add that path's nodes to the group."
        ordered = dict(causal_order(causes, "The groups close a cycle", remedy))
        ordered[unused_name("model", causes)] = tuple(features)
        edges = tuple((cause, node) for node, parents in ordered.items() for cause in parents)
        return Diagram(tuple(ordered), edges, noise, self.groups)


def leaves(name: Name, groups: Parents) -> tuple[Name, ...]:
    """The plain nodes that a name stands for."""
    if name not in groups:
        return (name,)
    return tuple(leaf for member in groups[name] for leaf in leaves(member, groups))


def causal_order(parents: Mapping[Name, Collection[Name]], fault: str, remedy: str) -> Parents:
    """Causes first and otherwise by name, so that the order of the input never matters."""
    sorted_parents = {
        node: tuple(sorted(parents[node], key=name_order))
        for node in sorted(parents, key=name_order)
    }
    sorter = TopologicalSorter(sorted_parents)
    try:
        sorter.prepare()
    except CycleError as error:
        raise FlowshapError(f"{fault}: {' -> '.join(map(str, error.args[1]))}. {remedy}") from None
    ready: list[tuple[Any, Name]] = []
    ordered = {}
    while sorter.is_active():
        for node in sorter.get_ready():
            heapq.heappush(ready, (name_order(node), node))
        _, node = heapq.heappop(ready)
        ordered[node] = sorted_parents[node]
        sorter.done(node)
    return ordered


def unused_name(name: str, taken: Collection[Name]) -> str:
    while name in taken:
        name = f"({name})"
    return name


def nodes_and_edges(edges: Any) -> tuple[tuple[Name, ...], list[Edge]]:
    if hasattr(edges, "to_networkx") or (getattr(edges, "ndim", 0) == 2 and edges.shape[1] != 2):
        raise FlowshapError("An igraph graph or an adjacency matrix goes to flowshap.read_graph.")
    if hasattr(edges, "is_directed"):
        if not edges.is_directed():
            raise FlowshapError(
                f"These edges have no direction: {listing(edges.edges())}. Use a networkx "
                "DiGraph, with each edge from cause to effect, or pass them as `undirected`."
            )
        return as_names(edges.nodes), [(as_name(a), as_name(b)) for a, b in edges.edges()]
    if isinstance(edges, Mapping):
        pairs = [(c, as_name(effect)) for effect, causes in edges.items() for c in as_names(causes)]
        return as_names(edges), pairs
    forms = "(cause, effect) pairs, a dict of {effect: [causes]} or a networkx DiGraph"
    if isinstance(edges, str) or not isinstance(edges, Iterable):
        raise FlowshapError(
            f"A graph takes {forms}. For a file or a search's result, use flowshap.read_graph."
        )
    return (), [as_edge(edge, f"A graph takes {forms}.") for edge in edges]


def as_edge(edge: Any, way_out: str) -> Edge:
    if isinstance(edge, str) or not isinstance(edge, Collection) or len(edge) != 2:
        raise FlowshapError(f"{edge!r} is not an edge. {way_out}")
    cause, effect = as_names(edge)
    return cause, effect
