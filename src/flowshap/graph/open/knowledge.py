"""What is known of a graph, and the complete graphs that this allows."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from flowshap.errors import FlowshapError, listing, warn
from flowshap.graph.open.orientations import Marks, Tangle, Ways, bits
from flowshap.graph.open.statement import BACKWARD, FORWARD, HIDDEN, Links, NodeLink, Statement
from flowshap.graph.shape import Shape
from flowshap.types import Edge, Name


class AllowedGraph(NamedTuple):
    """One allowed graph."""

    shape: Shape
    confounded: tuple[Edge, ...]


@dataclass(frozen=True, eq=False)
class Knowledge:
    statement: Statement
    shape: Shape
    """With the edges that are not in doubt."""
    links: tuple[NodeLink, ...]
    confounded: tuple[Edge, ...]
    """The hidden causes that are not in doubt."""
    optional: tuple[Edge, ...]
    """The edges that only the tiers allow."""
    given: tuple[Name, ...]
    """The nodes whose mechanisms are not fitted."""

    @classmethod
    def of(
        cls, statement: Statement, groups: Mapping[Name, Any] | None, given: Collection[Name]
    ) -> Self:
        bare = Shape.of((), groups, statement.names)
        reading = Links(statement, bare)
        links, sure = reading.all(), reading.within_groups
        if statement.equivalent:
            links = _trusted(links)
        else:
            sure = list(reading.required)
        sure += [e for link in links if len(link.ways) == 1 for e in _edges(link, link.ways[0])]
        knowledge = cls(
            statement,
            Shape.of(sure, bare.groups, bare.parents),
            tuple(links),
            () if statement.equivalent else tuple(reading.confounded),
            tuple(
                e for link in links for e in link.forward + link.backward if e in reading.optional
            ),
            tuple(name for name in bare.parents if name in given),
        )
        knowledge._check()
        return knowledge

    @property
    def count(self) -> int | None:
        """None if they were too many to count."""
        counts = [tangle.count for tangle in self._tangles]
        return None if None in counts else math.prod(count or 0 for count in counts)

    @property
    def open_links(self) -> list[NodeLink]:
        """Those that the allowed graphs settle in more than one way."""
        return [link for link, ways in self.ways_taken.items() if len(ways) > 1]

    @property
    def open_edges(self) -> list[Edge]:
        """Those that some allowed graphs have, and others not."""
        taken = self.ways_taken
        return [e for link in self.open_links for way in taken[link] for e in _edges(link, way)]

    @cached_property
    def ways_taken(self) -> dict[NodeLink, set[int]]:
        """For each link that was in doubt, its ways in the allowed graphs."""
        taken = {}
        for tangle in self._tangles:
            for position, link in enumerate(tangle.links):
                taken[link] = {ways[position] for ways in tangle.listed}
                if tangle.count != len(tangle.listed):
                    taken[link] |= set(link.ways) & set(link.stated)
        return taken

    @cached_property
    def common(self) -> AllowedGraph:
        """What all the allowed graphs share."""
        return self._with((link, *ways) for link, ways in self.ways_taken.items() if len(ways) == 1)

    def all(self) -> list[AllowedGraph]:
        return [self._completed(ways) for ways in product(*(t.all() for t in self._tangles))]

    def draw(self, n_pairs: int, random: np.random.Generator) -> list[AllowedGraph]:
        drawn = [tangle.draw(n_pairs, random) for tangle in self._tangles]
        return [self._completed([own[i] for own in drawn]) for i in range(2 * n_pairs)]

    def _completed(self, ways: Sequence[Ways]) -> AllowedGraph:
        pairs = zip(self._tangles, ways, strict=True)
        return self._with(item for t, own in pairs for item in zip(t.links, own, strict=True))

    def _with(self, settled: Iterable[tuple[Any, ...]]) -> AllowedGraph:
        edges, hidden = self.shape.edges, list(self.confounded)
        fixed = [(link, HIDDEN) for link in self.links if link.ways == (HIDDEN,)]
        for link, way in (*settled, *fixed):
            edges += _edges(link, way)
            hidden += [(link.first, link.second)] * (way == HIDDEN)
        return AllowedGraph(Shape.of(edges, self.shape.groups, self.shape.parents), tuple(hidden))

    @cached_property
    def _units(self) -> list[Name]:
        return list(dict.fromkeys(self.shape.outermost.values()))

    @cached_property
    def _apart(self) -> list[Edge]:
        unit = self.shape.outermost
        return [(unit[a], unit[b]) for a, b in self.confounded]

    def _marks(self) -> Marks:
        return Marks(self._units, self.links, self._apart, set(self.given) & set(self._units))

    @cached_property
    def _tangles(self) -> list[Tangle]:
        """A cycle, or a path between nodes with a hidden cause, stays among nodes that all reach
        each other if every doubt is read both ways. So those sets are settled one by one."""
        arcs = [*self._apart, *(pair[::-1] for pair in self._apart)]
        for link in self.links:
            arcs += [(link.first, link.second)] * (link.ways != (BACKWARD,))
            arcs += [(link.second, link.first)] * (link.ways != (FORWARD,))
        part = _strong_components(self._units, arcs)
        doubted: dict[int, list[NodeLink]] = {}
        for link in self.links:
            if len(link.ways) > 1:
                doubted.setdefault(part[link.first], []).append(link)
        return [
            Tangle(
                self._marks(),
                [n for n in part if part[n] == number],
                links,
                self.statement.equivalent,
            )
            for number, links in doubted.items()
        ]

    def _check(self) -> None:
        marks, units = self._marks(), self._units
        for effect, node in marks.place.items():
            if ancestors := marks.confounding_ancestors(node):
                cause = units[next(bits(ancestors))]
                raise FlowshapError(
                    f"{cause!r} and {effect!r} share a hidden cause, and the graph also has a path "
                    f"from {cause!r} to {effect!r}. A fit would mistake the one for the other. "
                    f"Remove or forbid an edge of the path, put the two in one tier, or give "
                    f"{effect!r} its mechanism in `mechanisms`."
                )
        for tangle in self._tangles:
            nodes = listing(dict.fromkeys(name for link in tangle.links for name in link[:2]))
            if not tangle.count and not tangle.listed:
                raise FlowshapError(
                    f"Found no way to direct the edges among {nodes} without a cycle, or a path "
                    "between two nodes that share a hidden cause. Give some of them a direction, "
                    "or drop a pair from `confounded`."
                )
            if tangle.departures:
                warn(
                    f"No graph has exactly this pattern among {nodes}, as often happens when a "
                    "search's tests err. The nearest graphs are used; each departs from it in "
                    f"{tangle.departures:g} of its directions or colliders. See graph.graphs."
                )


def _edges(link: NodeLink, way: int) -> tuple[Edge, ...]:
    return (link.forward, link.backward, ())[way]


def _trusted(links: Sequence[NodeLink]) -> list[NodeLink]:
    """A pattern's directed edges stand, but for those that close a cycle."""
    directed = {
        link: link[:2] if link.ways[0] == FORWARD else link[1::-1]
        for link in links
        if HIDDEN not in link.ways and 1 in (len(link.stated), len(link.ways))
    }
    part = _strong_components([name for link in links for name in link[:2]], directed.values())
    return [
        link._replace(ways=link.ways[:1])
        if link in directed and part[link.first] != part[link.second]
        else link
        for link in links
    ]


def _strong_components(nodes: Iterable[Name], arcs: Iterable[Any]) -> dict[Name, int]:
    from scipy.sparse.csgraph import connected_components

    place = {name: number for number, name in enumerate(dict.fromkeys(nodes))}
    ends = np.array([[place[name] for name in arc] for arc in arcs], dtype=np.int32).reshape(-1, 2)
    matrix = sparse.coo_array((np.ones(len(ends)), tuple(ends.T)), (len(place), len(place)))
    return dict(zip(place, connected_components(matrix, connection="strong")[1], strict=True))
