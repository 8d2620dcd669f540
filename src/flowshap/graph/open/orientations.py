"""Listing and drawing the ways to settle a set of links that bear on each other.

A graph must have no cycle, and no node may cause one with which it shares a hidden cause. For a
discovered pattern it must also make no *departure* from it: an edge against its stated direction,
or a collider that the pattern lacks. If none does, those with the fewest departures are taken.

Sets of nodes are the bits of an integer.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from itertools import permutations

import numpy as np

from flowshap.graph.open.orders import spread_orders
from flowshap.graph.open.statement import BACKWARD, FORWARD, HIDDEN, NodeLink
from flowshap.types import Edge, Name

Ways = tuple[int, ...]
"""One for each link of a tangle."""

_MOST_LISTED = 1_024
_MOST_SEARCH_STEPS = 40_000
_WALK_STEPS, _LONGEST_WALK = 4, 20_000
"""Between two draws: so many for each pair of a link and a node, up to a limit."""


class Marks:
    """A graph in which some links are settled."""

    def __init__(
        self,
        nodes: Sequence[Name],
        links: Sequence[NodeLink],
        confounded: Sequence[Edge],
        given: Collection[Name],
    ) -> None:
        """The `given` nodes have nothing to fit, so a hidden cause cannot bias them."""
        self.place = {name: number for number, name in enumerate(nodes)}
        self.parents, self.spouses = [0] * len(nodes), [0] * len(nodes)
        self._adjacent, self._stated_heads = [0] * len(nodes), [0] * len(nodes)
        self._given = {self.place[name] for name in given}
        for link in links:
            a, b = self.ends(link)
            for own, other, tail in ((a, b, FORWARD), (b, a, BACKWARD)):
                self._adjacent[own] |= 1 << other
                self._stated_heads[own] |= (link.contested or tail not in link.stated) << other
            self.put(link, link.ways[0] if len(link.ways) == 1 else None)
        self.known_spouses = [0] * len(nodes)
        for a, b in ([self.place[name] for name in pair] for pair in confounded):
            self.known_spouses[a] |= 1 << b
            self.known_spouses[b] |= 1 << a

    def ends(self, link: NodeLink) -> tuple[int, int]:
        return self.place[link.first], self.place[link.second]

    def put(self, link: NodeLink, way: int | None) -> None:
        a, b = self.ends(link)
        for own, other, inward in ((a, b, BACKWARD), (b, a, FORWARD)):
            self.parents[own] = self.parents[own] & ~(1 << other) | (way == inward) << other
            self.spouses[own] = self.spouses[own] & ~(1 << other) | (way == HIDDEN) << other

    def ancestors(self, node: int) -> int:
        return _reach(self.parents, self.parents[node])

    def confounding_ancestors(self, node: int) -> int:
        spouses = self.spouses[node] | self.known_spouses[node]
        return spouses & self.ancestors(node) if spouses and node not in self._given else 0

    def new_colliders(self, node: int) -> int:
        """How many pairs of unlinked nodes point at this one, but not in the pattern; and how many
        of its new hidden causes lie on a discriminating path (Zhang, 2008)."""
        heads = self.parents[node] | self.spouses[node]
        count, new = 0, heads & ~self._stated_heads[node]
        for other in bits(new):
            heads &= ~(1 << other)
            count += (heads & ~self._adjacent[other]).bit_count()
        for spouse in bits(new & self.spouses[node]):
            causes = self.parents[spouse]
            strangers = ~(self._adjacent[spouse] | 1 << spouse)
            chain = _reach(self.spouses, self.spouses[node] & causes, causes)
            count += any((self.parents[q] | self.spouses[q]) & strangers for q in bits(chain))
        return count


class Tangle:
    """Open links on whose ways no other link's bears."""

    def __init__(
        self, marks: Marks, nodes: Collection[Name], links: Sequence[NodeLink], equivalent: bool
    ) -> None:
        self._marks, self._equivalent = marks, equivalent
        self._nodes = sorted(marks.place[name] for name in nodes)
        self.links = _in_search_order(links, marks)
        self._ways: list[int | None] = [None] * len(links)
        self._unstated = 0
        self.departures = 0.0
        self.listed: list[Ways] = []
        """Some of the allowed ways: all of them if they are `count` many."""
        self.count: int | None = None
        self._is_free = self._has_any_order()
        if self._is_free:
            self.count = math.factorial(len(nodes))
        else:
            self._search(0)
            if not self.listed and equivalent:
                self._search(math.inf)

    def all(self) -> Iterator[Ways]:
        if self._is_free:
            return map(self._in_order, permutations(self._nodes))
        return iter(self.listed)

    def draw(self, n_pairs: int, random: np.random.Generator) -> list[Ways]:
        """Each is uniform. Where that is possible, the second of a pair is the first's opposite."""
        if self._is_free:
            places = spread_orders(len(self._nodes), n_pairs, random)
            orders = [[self._nodes[place] for place in own] for own in places]
            return [self._in_order(own) for order in orders for own in (order, order[::-1])]
        if self.count:
            return [
                self.listed[i] for n in random.integers(self.count, size=n_pairs) for i in (n, ~n)
            ]
        return self._walk(2 * n_pairs, random)

    def _set(self, position: int, way: int | None) -> None:
        link, before = self.links[position], self._ways[position]
        self._unstated += (way not in (None, *link.stated)) - (before not in (None, *link.stated))
        self._ways[position] = way
        self._marks.put(link, way)

    def _cost(self, changed: Sequence[int]) -> float:
        """The departures so far, or infinity for a graph that cannot be."""
        marks = self._marks
        ends = {marks.place[self.links[position].first] for position in changed}
        if any(marks.ancestors(node) >> node & 1 for node in ends):
            return math.inf
        if any(map(marks.confounding_ancestors, self._nodes)):
            return math.inf
        return (
            self._unstated + sum(map(marks.new_colliders, self._nodes)) if self._equivalent else 0
        )

    def _cost_of(self, ways: Sequence[int]) -> float:
        for position, way in enumerate(ways):
            self._set(position, way)
        return self._cost(range(len(ways)))

    def _in_order(self, order: Sequence[int]) -> Ways:
        rank = {node: place for place, node in enumerate(order)}
        return tuple(int(rank[a] > rank[b]) for a, b in map(self._marks.ends, self.links))

    def _has_any_order(self) -> bool:
        n_nodes = len(self._nodes)
        either = all(link.ways == (FORWARD, BACKWARD) for link in self.links)
        if not either or 2 * len(self.links) != n_nodes * (n_nodes - 1):
            return False
        return not any(self._cost_of(self._in_order(self._nodes[::step])) for step in (1, -1))

    def _search(self, bound: float) -> None:
        """Depth first, giving up on any start that already departs more than the best."""
        found: list[Ways] = []
        pending, depth = [(0, way) for way in self.links[0].ways[::-1]], len(self.links)
        for _ in range(_MOST_SEARCH_STEPS + 4 * len(self.links)):
            if not pending:
                break
            position, way = pending.pop()
            for later in range(position + 1, depth):
                self._set(later, None)
            self._set(position, way)
            cost, depth = self._cost([position]), position + 1
            if cost == math.inf or cost > bound or (cost == bound and len(found) > _MOST_LISTED):
                continue
            if depth < len(self.links):
                pending += [(depth, way) for way in self.links[depth].ways[::-1]]
            else:
                found = found if cost == bound else []
                found.append(tuple(way or 0 for way in self._ways))
                bound = cost
        self.listed, self.departures = found, bound
        self.count = None if pending or len(found) > _MOST_LISTED else len(found)

    def _walk(self, n_draws: int, random: np.random.Generator) -> list[Ways]:
        """A Metropolis chain. A move is as likely as its reverse, so all graphs end up alike."""
        moves, ways, draws = self._moves(), list(self.listed[-1]), []
        self._cost_of(ways)
        n_steps = min(_WALK_STEPS * len(self.links) * len(self._nodes), _LONGEST_WALK)
        for _ in range(2 + n_draws):  # the first two only leave the start behind
            # Where no move is refused, an even number of steps would reach only half the graphs.
            for pick in random.integers(2 * len(moves), size=n_steps + random.integers(2)).tolist():
                move, before = moves[pick // 2], ways.copy()
                for position in move:
                    own = self.links[position].ways
                    ways[position] = own[(own.index(ways[position]) + pick % 2 * 2 - 1) % len(own)]
                    self._set(position, ways[position])
                if self._cost(move) != self.departures:
                    ways = before
                    for position in move:
                        self._set(position, ways[position])
            draws.append(tuple(ways))
        return draws[2:]

    def _moves(self) -> list[list[int]]:
        """Each link alone. Nothing can stand between nodes with a hidden cause, so another node
        must pass all of them in one move."""
        spouses = self._marks.known_spouses
        between: dict[frozenset[int], list[int]] = {}
        for position, link in enumerate(self.links):
            sides = frozenset(_reach(spouses, 1 << end) for end in self._marks.ends(link))
            between.setdefault(sides, []).append(position)
        together = [move for move in between.values() if len(move) > 1]
        return [[position] for position in range(len(self.links))] + together


def bits(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def _reach(neighbours: Sequence[int], start: int, within: int = -1) -> int:
    found = fresh = start
    while fresh:
        lowest = fresh & -fresh
        more = neighbours[lowest.bit_length() - 1] & within & ~found
        found, fresh = found | more, fresh ^ lowest | more
    return found


def _in_search_order(links: Sequence[NodeLink], marks: Marks) -> list[NodeLink]:
    """Those with one stated way first, then neighbours together, so that dead ends show early."""
    rank: dict[int, int] = {}
    ends = [marks.ends(link) for link in links]
    neighbours: dict[int, list[int]] = {}
    for a, b in ends:
        neighbours.setdefault(a, []).append(b)
        neighbours.setdefault(b, []).append(a)
    for start in neighbours:
        queue = [start]
        for node in queue:
            if node not in rank:
                rank[node] = len(rank)
                queue += neighbours[node]
    return sorted(
        links,
        key=lambda link: (len(link.stated) > 1, sorted(map(rank.get, marks.ends(link)))[::-1]),  # type: ignore[type-var]
    )
