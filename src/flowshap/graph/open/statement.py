"""What a caller or a file says of a graph, and the links between nodes that follow from it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any, NamedTuple, Self

from flowshap import limits
from flowshap.data.labels import name_order
from flowshap.data.table import as_names
from flowshap.errors import FlowshapError, require_distinct, require_known
from flowshap.graph.shape import Shape, as_edge, leaves, nodes_and_edges
from flowshap.types import Edge, Name

FORWARD, BACKWARD, HIDDEN = range(3)
"""The ways of a link: its first node causes its second, the reverse, or a hidden cause acts."""

_EITHER, _ANY = frozenset({FORWARD, BACKWARD}), frozenset({FORWARD, BACKWARD, HIDDEN})


class NodeLink(NamedTuple):
    """What joins two nodes. A group counts as one node, as its edges must all point one way."""

    first: Name
    second: Name
    ways: tuple[int, ...]
    """Those that a graph may take, the stated ones first."""
    stated: tuple[int, ...]
    """A discovered pattern can contradict itself, and then a graph takes one of the others."""
    forward: tuple[Edge, ...]
    backward: tuple[Edge, ...]
    """The edges between plain nodes that each direction gives."""
    contested: bool


@dataclass(frozen=True)
class Statement:
    nodes: tuple[Name, ...] = ()
    edges: tuple[Edge, ...] = ()
    tiers: tuple[tuple[Name, ...], ...] = ()
    undirected: tuple[Edge, ...] = ()
    confounded: tuple[Edge, ...] = ()
    forbidden: tuple[Edge, ...] = ()
    equivalent: bool = False
    """Whether it is a discovered pattern, whose graphs are Markov equivalent."""
    half_open: tuple[Edge, ...] = ()
    """a o-> b: a causes b, or they share a hidden cause."""
    wide_open: tuple[Edge, ...] = ()
    """a o-o b: either causes the other, or they share a hidden cause."""
    contested: tuple[Edge, ...] = ()
    """A search found a collider at each end. One causes the other, and either collider may stay."""
    settled: tuple[Edge, ...] = ()
    """Open links that were given a direction afterwards."""

    @classmethod
    def of(cls, edges: Any, nodes: Any, tiers: Any, equivalent: bool, **pairs: Any) -> Self:
        listed, directed = nodes_and_edges(edges)
        if isinstance(tiers, str | Mapping | set) or not isinstance(tiers, Iterable):
            raise FlowshapError(
                'Give `tiers` as a list, the earliest first: [["age", "sex"], ["income"]].'
            )
        return cls(
            (*listed, *as_names(nodes)),
            tuple(directed),
            tuple(as_names(tier) for tier in tiers),
            equivalent=equivalent,
            **{role: as_pairs(given, role) for role, given in pairs.items()},
        )

    @property
    def is_plain(self) -> bool:
        """Whether it only lists nodes and edges."""
        return self == Statement(self.nodes, self.edges)

    @property
    def names(self) -> list[Name]:
        """A forbidden edge makes no node."""
        lists = (self.nodes, *self.edges, *self.tiers, *self.undirected, *self.confounded)
        lists += (*self.half_open, *self.wide_open, *self.contested)
        return list(dict.fromkeys(name for names in lists for name in names))


def as_pairs(given: Any, role: str) -> tuple[Edge, ...]:
    way_out = f'`{role}` is a list of pairs of nodes, as in [("a", "b")].'
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise FlowshapError(way_out)
    return tuple(as_edge(pair, way_out) for pair in given)


class Links:
    """Reads a statement. `bare` has its nodes and groups, and no edges."""

    def __init__(self, statement: Statement, bare: Shape) -> None:
        self._bare, self._statement = bare, statement
        known = [*bare.parents, *bare.groups]
        for role in ("forbidden", "settled"):
            named = (name for pair in getattr(statement, role) for name in pair)
            require_known(named, known, "a node of the graph")
        self.required = set(self._plain(statement.edges))
        self._forbidden = set(self._plain(statement.forbidden))
        self._tier = self._tiers()
        self._check_required()
        self.within_groups = [edge for edge in self.required if self._is_inside(edge)]
        self.confounded = sorted(self._between(statement.confounded), key=_pair_order)
        self._contested = {self._key(pair)[0] for pair in self._between(statement.contested)}
        self.optional: set[Edge] = set()
        """The edges that only the tiers allow."""

    def all(self) -> list[NodeLink]:
        statement = self._statement
        stated: dict[Edge, frozenset[int]] = {}
        members: dict[Edge, set[Edge]] = {}

        def add(pairs: Iterable[Edge], ways: frozenset[int]) -> None:
            for pair in self._between(pairs):
                key, turned = self._key(pair)
                own = frozenset(_reversed(way) for way in ways) if turned else ways
                members.setdefault(key, set()).add(pair[::-1] if turned else pair)
                # Statements that clash leave the link open, for the checks on cycles to judge.
                before = stated.get(key, own)
                stated[key] = before & own or before | own

        add(statement.undirected + statement.contested, _EITHER)
        add(statement.wide_open, _ANY)
        add(statement.half_open, frozenset({FORWARD, HIDDEN}))
        add(statement.edges, frozenset({FORWARD}))
        if statement.equivalent:
            add(statement.confounded, frozenset({HIDDEN}))
        named = {edge for pairs in members.values() for pair in pairs for edge in _both(pair)}
        apart = {edge for pair in self.confounded for edge in _both(pair)}
        by_tiers = [pair for pair in self._tier_pairs() if pair not in named and pair not in apart]
        self.optional = {edge for pair in by_tiers for edge in _both(pair)}
        add(by_tiers, _EITHER)
        settled = {
            key: int(turned) for key, turned in map(self._key, self._plain(statement.settled))
        }
        for key in settled:
            if key not in stated:
                raise FlowshapError(f"The graph has no link between {key[0]!r} and {key[1]!r}.")
        links = (
            self._link(key, stated[key], members[key], settled.get(key))
            for key in sorted(stated, key=_pair_order)
        )
        return [link for link in links if link]

    def _link(
        self, key: Edge, stated: frozenset[int], pairs: set[Edge], settled: int | None
    ) -> NodeLink | None:
        forward = sorted(pairs, key=_pair_order)
        edges = [
            tuple(edge for edge in given if self._is_allowed(edge))
            for given in (forward, [pair[::-1] for pair in forward])
        ]
        doubted = self._statement.equivalent
        possible = (_ANY if HIDDEN in stated else _EITHER) if doubted else stated
        ways = [way for way in sorted(possible) if way == HIDDEN or edges[way]]
        if settled is not None:
            if settled not in ways:
                cause, effect = key[::-1] if settled else key
                raise FlowshapError(f"The graph does not allow {cause!r} to cause {effect!r}.")
            ways = [settled]
        if not ways and not self.optional.issuperset(pairs):
            raise FlowshapError(
                f"{key[0]!r} and {key[1]!r} are joined, but neither may cause the other. If they "
                "share a hidden cause, list them in `confounded`; otherwise drop their edge."
            )
        ways.sort(key=lambda way: way not in stated)
        link = NodeLink(
            *key, tuple(ways), tuple(sorted(stated)), edges[0], edges[1], key in self._contested
        )
        return link if ways else None

    def _is_allowed(self, edge: Edge) -> bool:
        backwards = self._tier.get(edge[0], -1) > self._tier.get(edge[1], len(self._tier))
        return edge not in self._forbidden and not backwards

    def _check_required(self) -> None:
        if self._statement.equivalent:
            return  # what the caller knows overrules what a search found
        for cause, effect in sorted(self.required, key=_pair_order):
            if not self._is_allowed((cause, effect)):
                fault = "is forbidden" if (cause, effect) in self._forbidden else "goes back a tier"
                raise FlowshapError(
                    f"The edge {cause!r} -> {effect!r} {fault}. Drop one of the two statements."
                )

    def _tiers(self) -> dict[Name, int]:
        groups, unit = self._bare.groups, self._bare.outermost
        placed = [
            (leaf, number)
            for number, tier in enumerate(self._statement.tiers)
            for name in tier
            for leaf in leaves(name, groups)
        ]
        require_distinct((leaf for leaf, _ in placed), "`tiers`")
        tier_of: dict[Name, int] = {}
        for leaf, number in placed:
            if tier_of.setdefault(unit[leaf], number) != number:
                raise FlowshapError(
                    f"The group {unit[leaf]!r} has members in two tiers. Put them in one."
                )
        return dict(placed)

    def _tier_pairs(self) -> Iterator[Edge]:
        """In a discovered pattern, tiers only rule edges out."""
        if not self._statement.equivalent:
            limits.EDGES.check(len(self._tier) * (len(self._tier) - 1) // 2, "The graph of tiers")
            yield from combinations(self._tier, 2)

    def _plain(self, pairs: Iterable[Edge]) -> Iterator[Edge]:
        for pair in pairs:
            yield from product(*(leaves(name, self._bare.groups) for name in pair))

    def _between(self, pairs: Iterable[Edge]) -> Iterator[Edge]:
        """A group's members share their noise already, so nothing inside one is open."""
        for pair in self._plain(pairs):
            if pair[0] == pair[1] and pair not in self.required:
                raise FlowshapError(f"{pair[0]!r} is paired with itself. Name two nodes.")
            if not self._is_inside(pair):
                yield pair

    def _is_inside(self, pair: Edge) -> bool:
        return self._bare.outermost[pair[0]] == self._bare.outermost[pair[1]]

    def _key(self, pair: Edge) -> tuple[Edge, bool]:
        """The two nodes or groups in name order, and whether that turns the pair."""
        first, second = (self._bare.outermost[name] for name in pair)
        turned = name_order(second) < name_order(first)
        return ((second, first) if turned else (first, second)), turned


def _reversed(way: int) -> int:
    return way if way == HIDDEN else 1 - way


def _both(pair: Edge) -> tuple[Edge, Edge]:
    return pair, pair[::-1]


def _pair_order(pair: Sequence[Name]) -> list[Any]:
    return [name_order(name) for name in pair]
