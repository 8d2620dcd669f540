"""Orderings in which causes come before their effects."""

from collections import defaultdict

import numpy as np

from flowshap.types import BoolArray, FloatArray, IntArray
from flowshap.values.orderings import Orderings, Terms, ranks


class Precedence(Orderings):
    def __init__(self, before: BoolArray) -> None:
        """`before[i, j]` if i must precede j. It is transitive and has no cycle."""
        self.before = before
        self.n_players = self.n_uniforms = len(before)
        self.symmetric = not before.any()
        self._needs = [sum(1 << int(i) for i in np.flatnonzero(column)) for column in before.T]
        self._answers: dict[int, bool] = {}

    def at_most(self, n_coalitions: int) -> bool:
        if n_coalitions not in self._answers:
            self._answers[n_coalitions] = self._at_most(n_coalitions)
        return self._answers[n_coalitions]

    def _at_most(self, n_coalitions: int) -> bool:
        # Players with equally many predecessors are unrelated, so any subset of them occurs.
        widest = int(np.bincount(self.before.sum(axis=0)).max())
        return 2**widest <= n_coalitions + 2 and self._ways_in(n_coalitions + 2) is not None

    def terms(self) -> Terms:
        """A step counts by the share of orderings that take it: ways in, times ways out."""
        ways_in = self._ways_in(np.inf) or {}
        position = {coalition: index for index, coalition in enumerate(ways_in)}
        full = (1 << self.n_players) - 1
        ways_out = defaultdict(int, {full: 1})
        coefficients = np.zeros((len(ways_in), self.n_players))
        for coalition in reversed(ways_in):
            for player in self._may_join(coalition):
                grown = coalition | 1 << player
                ways_out[coalition] += ways_out[grown]
                share = ways_in[coalition] * ways_out[grown] / ways_in[full]
                coefficients[position[coalition], player] = -share
                coefficients[position[grown], player] = share
        masks = [[coalition >> i & 1 for i in range(self.n_players)] for coalition in ways_in]
        return np.array(masks, dtype=bool), coefficients

    def places(self, uniforms: FloatArray) -> IntArray:
        bound = self.before.any(axis=0) | self.before.any(axis=1)
        keys = uniforms.copy()
        among_bound = _places_among(self.before[np.ix_(bound, bound)], uniforms[:, bound])
        # The free players keep their keys, and the others deal theirs out again.
        keys[:, bound] = np.take_along_axis(np.sort(uniforms[:, bound]), among_bound, axis=1)
        return ranks(keys)

    def _may_join(self, coalition: int) -> list[int]:
        outside = ~coalition
        needs = enumerate(self._needs)
        return [player for player, need in needs if outside >> player & 1 and not need & outside]

    def _ways_in(self, most: float) -> dict[int, int] | None:
        """The orderings of each allowed coalition, smallest first; None if there are too many."""
        ways, queue = {0: 1}, [0]
        for coalition in queue:
            for player in self._may_join(coalition):
                grown = coalition | 1 << player
                if grown not in ways:
                    queue.append(grown)
                ways[grown] = ways.get(grown, 0) + ways[coalition]
            if len(ways) > most:
                return None
        return ways


def _places_among(before: BoolArray, uniforms: FloatArray) -> IntArray:
    depth = before.sum(axis=0)
    if np.array_equal(before, np.less.outer(depth, depth)):  # a chain of components
        return ranks(depth + uniforms)
    from flowshap.values.extensions import draw_extensions

    return draw_extensions(before, uniforms)
