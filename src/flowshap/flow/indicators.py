"""The states that the walk can be in while it is on one path.

What the sink sees depends only on the current path and, for each node on it, on the set of its
other children that have been served. So each of those edges is a Bernoulli *indicator*. With one
array axis per indicator, a single pass over the graph gives the states for all sets at once, and
each variable costs only as much as the indicators that it depends on.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import comb

import numpy as np

from flowshap.flow.network import DRAW, ROOT, Held, Network, Path
from flowshap.flow.states import StateBuilder
from flowshap.types import BoolArray, FloatArray, IntArray

Indicator = tuple[int, int]
"""An edge from a node on the path to a child that is not next on it."""


def indicators_on(network: Network, path: Path) -> list[Indicator]:
    taken = set(pairwise(path))
    return [(n, child) for n in path for child in network.children[n] if (n, child) not in taken]


@dataclass(frozen=True, eq=False)
class Snapshot:
    """What some nodes hold, for every setting of some indicators. Indicator i is bit i of a
    setting's number, and 1 means served."""

    network: Network
    builder: StateBuilder
    following: dict[int, int] = field(default_factory=dict)
    served: dict[Indicator, BoolArray] = field(default_factory=dict)
    new: dict[int, Held] = field(default_factory=lambda: {ROOT: {DRAW: np.array(0)}})
    old: dict[int, Held] = field(default_factory=lambda: {ROOT: {DRAW: np.array(1)}})
    """For nodes on the path, what they held before the current visit."""

    def extended(
        self, path: Path, indicators: Sequence[Indicator], nodes: Iterable[int]
    ) -> "Snapshot":
        """Add nodes whose ancestors are then all here, with the indicators that lead to them.
        `path` may go further than before."""
        served = self.served | {
            indicator: np.array([False, True]).reshape(2, *[1] * axis)
            for axis, indicator in enumerate(indicators, len(self.served))
        }
        following, new, old = dict(pairwise(path)), dict(self.new), dict(self.old)
        wider = Snapshot(self.network, self.builder, following, served, new, old)
        for node in sorted(nodes):
            for held, crossed in [(new, True), (old, False)][: 1 + (node in path)]:
                received = [wider._carried(p, node, crossed) for p in self.network.parents[node]]
                held[node] = self.network.recompute(node, received, self.builder.combine)
        return wider

    def at_sink(self, features: Sequence[int], crossed: bool) -> IntArray:
        """Features x settings: the states before or after the path's last edge is crossed."""
        states = np.empty((len(features), *[2] * len(self.served)), dtype=np.int32)
        for position, feature in enumerate(features):
            node = self.network.node_of(feature)
            states[position] = self._carried(node, self.network.sink, crossed)[feature]
        return states.reshape(len(features), -1)

    def _carried(self, cause: int, effect: int, crossed: bool) -> Held:
        if cause not in self.old:
            return self.new[cause]
        if self.following.get(cause) == effect:
            return (self.new if crossed else self.old)[cause]
        indicator, old = self.served[cause, effect], self.old[cause]
        return {v: np.where(indicator, state, old[v]) for v, state in self.new[cause].items()}


def served_counts(path: Path, indicators: Sequence[Indicator]) -> tuple[IntArray, IntArray]:
    """Settings x nodes of the path: how many of the node's indicators are 1; and of how many."""
    served = np.zeros((1 << len(indicators), len(path)), dtype=np.int8)
    for bit, (node, _) in enumerate(indicators):
        served[1 << bit : 2 << bit] = served[: 1 << bit]
        served[1 << bit : 2 << bit, path.index(node)] += 1
    return served, served[-1]


def chance(served: IntArray, total: IntArray) -> FloatArray:
    """That in a random order of each node's children, exactly a given set of `served` out of the
    `total` others comes before the path's own."""
    chances = np.ones(len(served))
    for counts, others in zip(served.T, total.tolist(), strict=True):
        if others:
            chances /= np.array([(others + 1) * comb(others, n) for n in range(others + 1)])[counts]
    return chances
