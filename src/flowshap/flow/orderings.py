"""When the depth-first walk takes each route, for many orderings at once.

Time is counted in paths, as if every one of them were walked. A value that leaves a node reaches a
child after all the paths under the children that are served first.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from flowshap.flow.network import DRAW, Network, Path
from flowshap.types import FloatArray, IntArray


class Inlets(NamedTuple):
    """What one variable, or the model, receives."""

    variables: IntArray
    """`DRAW` for the turn from the noise of a walk's start to that of its end."""
    skipped: IntArray
    """What each route adds to the number of a path in `Network.paths()`."""
    first: int
    """Where its routes start among all."""


class Routes:
    def __init__(self, network: Network) -> None:
        routes: list[Path] = []
        edges = np.array(network.edges)
        self._sizes = np.array([network.path_counts[effect] for _, effect in network.edges])
        self._first_sibling = edges[:, 0].searchsorted(edges[:, 0])
        position = {edge: number for number, edge in enumerate(network.edges)}
        skipped = self._waits(np.arange(len(edges))[None])[0]

        def inlets(variables: list[int], own: list[Path]) -> Inlets:
            routes.extend(own)
            added = [sum(skipped[position[edge]] for edge in pairwise(route)) for route in own]
            return Inlets(np.array(variables), np.array(added, np.uint32), len(routes) - len(own))

        self.into: dict[int, Inlets] = {}
        for variable in network.variables:
            noise, parents = network.noise_route(variable), network.inputs(variable)
            own = [network.route(parent, noise[-1]) for parent in parents]
            self.into[variable] = inlets([*parents, DRAW], [*own, noise])
        to_sink = [network.route(feature, network.sink) for feature in network.features]
        self.into_model = inlets(network.features, to_sink)

        steps = [[position[edge] for edge in pairwise(route)] for route in routes]
        ends = np.cumsum([0, *map(len, steps)])
        crossed = np.ones(ends[-1], np.int64), np.array([e for own in steps for e in own]), ends
        self._crossings = sparse.csr_array(crossed, (len(routes), len(edges)))

    def delays(self, keys: FloatArray) -> IntArray:
        """Samples x routes. A sample takes each node's children in the order of its `keys`, one for
        each edge."""
        order = np.lexsort((keys, np.broadcast_to(self._first_sibling, keys.shape)))
        return np.ascontiguousarray((self._crossings @ self._waits(order).T).T, np.uint32)

    def _waits(self, order: IntArray) -> IntArray:
        """For each edge, the paths under the siblings that come before it in each `order`."""
        sizes, waits = self._sizes[order], np.empty_like(order)
        before = np.cumsum(sizes, axis=1) - sizes
        np.put_along_axis(waits, order, before - before[:, self._first_sibling], axis=1)
        return waits
