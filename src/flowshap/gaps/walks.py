"""The depth-first walk between the two people of each pair, following only what changes.

A visit that leaves a node as it was changes nothing below it, so all the paths that go on from it
have no credit. With labels, counts and flags, that is nearly every path of a dense graph.

The nodes are taken in causal order, each for all walks at once. Time is counted in paths, as if
every one of them were walked.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from flowshap.data.schema import differ
from flowshap.flow.dense.passes import FlatNetwork, SampledOrderings
from flowshap.flow.network import DRAW, ROOT, Held
from flowshap.limits import BATCH_CELLS
from flowshap.types import AnyArray, FloatArray, IntArray

_START = -1


class NodeVisits(NamedTuple):
    """To one node, by walk and then by time. Each walk opens with the second person's state, at
    the time `_START`. Walk 2p is pair p's ordering, and walk 2p + 1 its reverse."""

    walk: IntArray
    time: IntArray
    path: IntArray
    """The first that goes on from the visit, as a position in `Network.paths()`."""
    held: Held
    """After the visit."""

    @property
    def opening(self) -> AnyArray:
        return np.asarray(self.time == _START)

    def take(self, chosen: IntArray | slice) -> "NodeVisits":
        held = {variable: values[chosen] for variable, values in self.held.items()}
        return NodeVisits(self.walk[chosen], self.time[chosen], self.path[chosen], held)

    def changes(self) -> "NodeVisits":
        kept = self.opening
        for values in self.held.values():
            kept[1:] |= differ(values[1:], values[:-1])
        return self if kept.all() else self.take(np.flatnonzero(kept))


class Walks:
    def __init__(self, flat: FlatNetwork, draws: SampledOrderings) -> None:
        self._network, self._draws, self._edge_of = flat.network, draws, flat.edge_of
        sizes = np.array([flat.network.path_counts[effect] for effect in flat.effect])
        before, siblings = np.cumsum(sizes) - sizes, flat.first_edge[flat.cause]
        self._skipped = before - before[siblings]
        """For each edge, the paths under the siblings that are numbered before it."""
        places = siblings[:, None] + draws.rank
        in_order = np.empty(places.shape, dtype=np.int64)
        np.put_along_axis(in_order, places, sizes[:, None], axis=0)
        waited = np.take_along_axis(np.cumsum(in_order, axis=0) - in_order, places, axis=0)
        self._delay = waited - before[siblings, None]
        """Edges x walks: the same for those that are served before it."""

    def arrivals(self) -> Iterator[NodeVisits]:
        """At the sink, for some of the walks at a time. They hold the features."""
        walk = np.arange(self._delay.shape[1]).repeat(2)
        time = np.resize([_START, 0], len(walk))
        root = NodeVisits(walk, time, np.zeros_like(walk), {DRAW: (walk & ~1) + (time == _START)})
        return self._going_on({ROOT: root})

    def _going_on(self, visits: dict[int, NodeVisits]) -> Iterator[NodeVisits]:
        network, walks = self._network, visits[ROOT].walk[::2]
        most = BATCH_CELLS // len(network.variables)
        for node in (*network.nodes[len(visits) - 1 :], network.sink):
            if len(walks) > 1 and sum(len(visits[p].walk) for p in network.parents[node]) > most:
                for half in np.array_split(walks, 2):
                    yield from self._going_on({n: _of(own, half) for n, own in visits.items()})
                return
            arrived = self._arrivals_at(node, visits)
            if node == network.sink:
                yield arrived._replace(held={f: arrived.held[f] for f in network.features})
            else:
                held = network.recompute(node, [arrived.held], partial(self._value, arrived.walk))
                visits[node] = arrived._replace(held=held).changes()

    def _arrivals_at(self, node: int, visits: dict[int, NodeVisits]) -> NodeVisits:
        """They hold what the node has last received from each of its parents."""
        parents, parts = self._network.parents[node], []
        for number, parent in enumerate(parents):
            sent, edge = visits[parent], self._edge_of[parent, node]
            time = np.where(sent.opening, _START, sent.time + self._delay[edge].take(sent.walk))
            sender = np.where(sent.opening, _START, number)
            part = np.array([sent.walk, time, sent.path + self._skipped[edge], sender])
            parts.append(part.compress(~sent.opening, axis=1) if number else part)
        joined, span = np.hstack(parts), self._network.path_counts[ROOT] + 1
        order = np.argsort(joined[0] * span + joined[1], kind="stable")
        walk, time, path, sender = joined.take(order, axis=1)
        held: Held = {}
        for number, parent in enumerate(parents):
            latest = np.cumsum((sender == number) | (sender == _START)) - 1
            held |= {v: values.take(latest) for v, values in visits[parent].held.items()}
        return NodeVisits(walk, time, path, held)

    def _value(
        self, walk: IntArray, variable: int, draw: Any, parents: list[AnyArray]
    ) -> FloatArray:
        """With a person's own causes and noise, it is that person's value to the last bit."""
        draws, inputs = self._draws, self._network.inputs(variable)
        if not parents:
            return np.asarray(draws.records[variable].take(draw))
        cells, mixed = np.array(parents), np.ones(len(walk), dtype=bool)
        values = np.empty(len(walk))
        for owner in (walk & ~1, walk | 1) if draw is None else (draw,):
            own = ~differ(cells, draws.records[inputs].take(owner, axis=1)).any(axis=0)
            values[own] = draws.records[variable].take(owner[own])
            mixed &= ~own
        if mixed.any():
            lender = None if draw is None else draw[mixed]
            values[mixed] = draws.value(variable, cells.compress(mixed, axis=1), lender)
        return values


def _of(visits: NodeVisits, walks: IntArray) -> NodeVisits:
    return visits.take(slice(*visits.walk.searchsorted([walks[0], walks[-1] + 1])))
