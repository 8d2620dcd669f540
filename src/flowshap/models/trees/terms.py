"""An ensemble as a constant plus one term for each split, and the terms' exact marginal values.

Let each node stand for the leaf that is reached by always taking the larger side. Then a split adds
one term: a gain in value, for the rows that reach its smaller side. Towards a term, a row is just a
pattern of bits: the players whose conditions on the way there it fails. Take a row that fails m
players, and a background row that fails n others. A mix of the two reaches the term only if it has
the n players from the row and the m from the background, so each of the n earns
(n-1)! m! / (n+m)! of the gain and each of the m loses n! (m-1)! / (n+m)!. If both fail the same
player, no mix reaches it. Rows with one pattern earn the same, so each pattern is worked out once.

Two of the n interact by (n-2)! m! / (n+m-1)! of the gain, two of the m by n! (m-2)! / (n+m-1)!, and
one of each by -(n-1)! (m-1)! / (n+m-1)!. Neighbouring terms have most of their players in common,
so a run of them is summed for each kind of row, and only that sum is handed out to the rows.
"""

from math import comb
from typing import NamedTuple, Self

import numpy as np

from flowshap.models.trees.ensemble import Ensemble
from flowshap.models.trees.term_kernels import MERGED_BITS, add_term_credit, tally_patterns
from flowshap.types import AnyArray, BoolArray, FloatArray, IntArray

MOST_PLAYERS_ON_A_PATH = 64

_TERM = np.dtype(
    [
        ("threshold", "f8"),
        ("level_start", "i8"),
        ("column", "i4"),
        ("player", "i4"),
        ("bit", "i4"),  # the player's, in the patterns of this path
        ("width", "i4"),  # the players on the path
        ("shelf", "i4"),  # where the node's patterns are kept
        ("is_root", "?"),
        ("starts_run", "?"),
        ("missing_left", "?"),
        ("smaller_left", "?"),
    ],
    align=True,
)

_SIZES = range(MOST_PLAYERS_ON_A_PATH + 1)
SHARE = np.array([[n and 1 / (n * comb(n + m, m)) for n in _SIZES] for m in _SIZES])
"""What each of n players earns, by [m, n]."""


class Counts(NamedTuple):
    """Each term's distinct patterns in the background, and their weights."""

    start: IntArray
    patterns: AnyArray
    weights: FloatArray


class Terms(NamedTuple):
    splits: AnyArray
    """Tree by tree and depth first, the smaller side before the larger."""
    gains: FloatArray
    left_levels: BoolArray

    @classmethod
    def of(cls, ensemble: Ensemble, player_of_column: IntArray) -> Self:
        leaves = ensemble.leaf_counts
        smaller_left = leaves[ensemble.left] <= leaves[ensemble.right]
        smaller = np.where(smaller_left, ensemble.left, ensemble.right)
        larger = np.where(smaller_left, ensemble.right, ensemble.left)
        stands_for = np.arange(len(leaves))
        for nodes in reversed(ensemble.layers):
            stands_for[nodes] = stands_for[larger[nodes]]

        sizes = leaves[ensemble.roots] - 1
        rank, shelf = np.zeros_like(leaves), np.zeros_like(leaves)
        rank[ensemble.roots] = sizes.cumsum() - sizes
        order = np.empty(sizes.sum(), dtype=np.int64)
        splits = np.zeros(len(order), dtype=_TERM)
        paths: IntArray = np.empty((np.count_nonzero(sizes), 0), dtype=np.int32)
        for nodes in ensemble.layers:
            first, second, here = smaller[nodes], larger[nodes], rank[nodes]
            rank[first], rank[second] = here + 1, here + leaves[first]
            shelf[first], shelf[second] = shelf[nodes] + 1, shelf[nodes]
            order[here], splits["is_root"][here] = nodes, not paths.size
            players = player_of_column[ensemble.feature[nodes]]
            paths, splits["bit"][here], splits["width"][here] = _extended(paths, players)
            children = np.concatenate([ensemble.left[nodes], ensemble.right[nodes]])
            paths = paths[np.flatnonzero(ensemble.feature[children] >= 0) % len(nodes)]

        in_tree = np.arange(len(order)) - np.repeat(rank[ensemble.roots], sizes)
        splits["starts_run"] = in_tree % terms_per_run(ensemble, player_of_column) == 0
        splits["column"] = ensemble.feature[order]
        splits["player"] = player_of_column[splits["column"]]
        splits["shelf"], splits["smaller_left"] = shelf[order], smaller_left[order]
        for name in ("threshold", "level_start", "missing_left"):
            splits[name] = getattr(ensemble, name)[order]
        gains = ensemble.value[stands_for[smaller[order]]] - ensemble.value[stands_for[order]]
        return cls(splits, gains, ensemble.left_levels)

    @property
    def width(self) -> int:
        """The most players on any path."""
        return int(self.splits["width"].max(initial=0))

    def most_patterns(self, n_rows: int) -> IntArray:
        """For each term, a bound on the distinct patterns of so many rows."""
        width = self.splits["width"]
        merged = np.minimum(1 << np.minimum(width, MERGED_BITS), n_rows)
        return np.where(width > MERGED_BITS, n_rows, merged).astype(np.int64)

    def part(self, start: int, stop: int) -> Self:
        """The ends must be roots."""
        return type(self)(self.splits[start:stop], self.gains[start:stop], self.left_levels)

    def tally(self, cells: FloatArray, weights: FloatArray) -> Counts:
        """`cells` are the recoded background, columns x rows."""
        workspace = self._workspace(len(weights))
        size = int(self.most_patterns(len(weights)).sum())
        counts = Counts(
            np.zeros(len(self.splits) + 1, np.int64),
            np.empty(size, workspace[0].dtype),
            np.zeros(size),
        )
        tally_patterns(self.splits, self.left_levels, cells, weights, *workspace, *counts)
        used = counts.start[-1]
        return Counts(counts.start, counts.patterns[:used].copy(), counts.weights[:used].copy())

    def add_credit(
        self, counts: Counts, cells: FloatArray, pair_terms: IntArray, credit: FloatArray
    ) -> None:
        """Add to `credit`, outputs x terms x rows. `cells` are recoded, columns x rows. The first
        terms are the players. `pair_terms` is players x players, or empty: the term that takes
        each pair's interaction."""
        n_rows, most, width = cells.shape[1], int(np.diff(counts.start).max()), self.width
        lines_per_player = width // 2 + 1 if len(pair_terms) else 1
        n_sums = len(credit) * min(credit.shape[1], MOST_PLAYERS_ON_A_PATH * lines_per_player)
        add_term_credit(
            *self,
            *counts,
            cells,
            pair_terms,
            credit.reshape(-1, n_rows),
            *self._workspace(n_rows),
            np.empty((most // 64 + 1, width + 1), dtype=np.uint64),
            np.empty((width * (lines_per_player + 1), n_rows)),
            np.empty((n_sums, n_rows)),
            np.full(len(credit) * credit.shape[1], -1),
            np.empty((3, max(n_sums, width * lines_per_player)), dtype=np.int64),
            np.empty((2, n_rows + 1), dtype=np.uint64),
            np.empty(2 << n_rows.bit_length(), dtype=np.uint32),
            np.empty(n_rows, dtype=np.uint32),
            SHARE,
        )

    def _workspace(self, n_rows: int) -> tuple[AnyArray, AnyArray, AnyArray, AnyArray]:
        dtype = np.uint16 if self.width <= 16 else np.uint64
        return (
            np.empty((self.splits["shelf"].max() + 2, n_rows), dtype=dtype),
            np.zeros(1 << min(self.width, MERGED_BITS), dtype=np.uint32),
            np.empty(n_rows, dtype=dtype),
            np.empty(n_rows, dtype=np.uint32),
        )


def terms_per_run(ensemble: Ensemble, player_of_column: IntArray) -> int:
    """A run's patterns make one key of 64 bits."""
    width = min(len(ensemble.layers), int(player_of_column.max()) + 1)
    return max(1, MOST_PLAYERS_ON_A_PATH // max(1, width))


def _extended(paths: IntArray, players: IntArray) -> tuple[IntArray, IntArray, IntArray]:
    """Each path's players, padded with -1, with one more; that one's place; and their number."""
    if not paths.size or (paths[:, -1] >= 0).any():
        paths = np.column_stack([paths, np.full(len(paths), -1, dtype=paths.dtype)])
    places = ((paths == players[:, None]) | (paths < 0)).argmax(axis=1)
    paths[np.arange(len(paths)), places] = players
    return paths, places, np.count_nonzero(paths >= 0, axis=1)
