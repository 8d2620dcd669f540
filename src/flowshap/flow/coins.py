"""The states that the walk can be in while it is on one path.

What the sink sees depends only on the current path and, for each node on it, on the set of its
other children that have been served. So each of those edges is a *coin*. With one array axis per
coin, a single pass over the graph gives the states for all sets at once, and each variable costs
only as much as the coins that it depends on.
"""

from collections.abc import Collection, Sequence
from itertools import pairwise

import numpy as np

from flowshap.core.types import FloatArray, IntArray
from flowshap.flow.network import DRAW, ROOT, Held, Network, Path
from flowshap.flow.states import StateBuilder

Coin = tuple[int, int]
"""An edge from a node on the path to a child that is not next on it."""


def coins_on(network: Network, path: Path) -> list[Coin]:
    taken = set(pairwise(path))
    return [(n, child) for n in path for child in network.children[n] if (n, child) not in taken]


def feature_states(
    network: Network,
    builder: StateBuilder,
    path: Path,
    coins: Sequence[Coin],
    nodes: Collection[int],
    features: Sequence[int],
) -> tuple[IntArray, IntArray]:
    """The features' states just before and just after the path's last edge is crossed, each as
    features x 2^coins, where the first coin is the highest bit and 1 means served.

    `nodes` are the features' ancestors, and `coins` must hold all that lead to those.
    """
    served = {
        coin: np.arange(2).reshape(2, *[1] * (len(coins) - 1 - axis)) == 1
        for axis, coin in enumerate(coins)
    }
    following = dict(pairwise(path))
    new: dict[int, Held] = {ROOT: {DRAW: np.array(0)}}
    old: dict[int, Held] = {ROOT: {DRAW: np.array(1)}}

    def carried(cause: int, effect: int, crossed: bool) -> Held:
        if cause not in old:
            return new[cause]
        if following.get(cause) == effect:
            return (new if crossed else old)[cause]
        coin = served[cause, effect]
        return {v: np.where(coin, state, old[cause][v]) for v, state in new[cause].items()}

    for node in sorted(nodes):
        for held, crossed in [(new, True), (old, False)][: 1 + (node in path)]:
            received = [carried(parent, node, crossed) for parent in network.parents[node]]
            held[node] = network.recompute(node, received, builder.combine)

    states = np.empty((2, len(features), *[2] * len(coins)), dtype=np.int32)
    for crossed in (False, True):
        for position, feature in enumerate(features):
            delivered = carried(network.node_of(feature), network.sink, crossed)
            states[int(crossed), position] = delivered[feature]
    before, after = states.reshape(2, len(features), -1)
    return before, after


def served_counts(path: Path, coins: Sequence[Coin]) -> tuple[IntArray, IntArray]:
    """How many coins of each node on the path are served (2^coins x nodes), and out of how many."""
    served = np.zeros((1, len(path)), dtype=np.int8)
    for node, _ in reversed(coins):
        served = np.vstack([served, served + (np.array(path) == node)])
    return served, served[-1]


def chance(served: IntArray, total: IntArray) -> FloatArray:
    """That in a random order of each node's children, exactly a given set of `served` out of the
    `total` others comes before the path's own."""
    from scipy.special import beta

    counts = np.arange(total.max(initial=0) + 1)
    table = beta(counts[:, None] + 1, counts + 1)
    return np.asarray(table[served, total - served].prod(axis=1))
