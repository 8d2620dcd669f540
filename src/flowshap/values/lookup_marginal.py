"""Exact marginal values for symmetric trees whose splits may each read several columns.

Such a split is no condition on any one player, so `TreeMarginal` does not apply. But CatBoost makes
a combination from a tree's earlier splits and one more column, so a tree of depth d reads about d
columns, and all coalitions of those can be tried. For a coalition, an explained row counts only by
the splits that its known cells decide and by its part of the other splits' keys, and a background
row likewise by its hidden cells. Rows that agree in those are merged, and few pairs are left.
"""

from functools import cache
from math import comb

import numpy as np

from flowshap.data.schema import differ
from flowshap.engine.problem import Problem
from flowshap.limits import BATCH_CELLS
from flowshap.models.trees import Ensemble, UnsupportedTrees
from flowshap.models.trees.lookup_kernels import Tree, add_credit, tally
from flowshap.models.trees.lookups import FACTOR, CompiledLookups
from flowshap.sampling.estimate import Estimate
from flowshap.sampling.parallel import stop_if_abandoned
from flowshap.types import AnyArray, FloatArray, IntArray
from flowshap.values.offset_credit import OffsetCredit
from flowshap.values.orderings import Nested
from flowshap.values.pairs import WithPairs

MOST_PATTERNS = 1 << 25
"""Of the background, over all trees and coalitions. A lone row takes a step for each."""
_MOST_PLAYERS = 16
_CHUNK_ROWS = 2048

_SPLIT = np.dtype(
    [
        ("lookup", "i8"),  # -1 for a plain threshold
        ("bins", "i8"),
        ("last_left", "i8"),
        ("first", "i8"),  # its factors, among the tree's
        ("last", "i8"),
        ("players", "i8"),
    ]
)


class LookupMarginal:
    """Raises `UnsupportedTrees` unless the output is the trees' plain sum, within the limits."""

    method = "exact (trees)"
    compiled = True

    def __init__(self, problem: Problem, player_of_column: IntArray, pair_terms: IntArray) -> None:
        trees, background = problem.predictor.trees, problem.background
        if not (trees and trees.evaluator.lookups) or trees.link:
            raise UnsupportedTrees("the output is not a plain sum of trees")
        ensemble, self._lookups = trees.evaluator.ensemble, trees.evaluator.lookups
        self._background, self._trees = self._lookups.cells(background.rows), []
        tables, weights, room = self._lookups.tables, np.array(background.weights), MOST_PATTERNS
        for root in ensemble.roots[ensemble.feature[ensemble.roots] >= 0].tolist():
            tree, players = _tree(ensemble, self._lookups, root, player_of_column)
            distinct, patterns = tally(tables, tree, len(players), self._background, weights, room)
            if (room := room - len(patterns.rows)) < 0:
                raise UnsupportedTrees(f"the background has over {MOST_PATTERNS:,} patterns")
            pairs = pair_terms[np.ix_(players, players)] if len(pair_terms) else pair_terms
            terms = np.append(players, pairs[np.triu_indices(len(pairs), 1)])
            self._trees.append((tree, len(players), terms, distinct, patterns))

        n_terms = int(player_of_column.max()) + 1 + comb(len(pair_terms), 2)
        self._shape = (len(ensemble.intercept), n_terms)
        self._player_of_column = player_of_column
        self._first = background.rows[0]
        self._varies = differ(background.rows, self._first).any(axis=0)
        self._offset = OffsetCredit(problem.model, player_of_column, background)
        self.chunk_rows = int(np.clip(BATCH_CELLS // np.prod(self._shape), 1, _CHUNK_ROWS))

    def solve(self, rows: FloatArray) -> Estimate:
        cells, credit = self._lookups.cells(rows), np.zeros((*self._shape, len(rows)))
        tables, background = self._lookups.tables, self._background
        for tree, n_players, terms, distinct, patterns in self._trees:
            stop_if_abandoned()
            shares = _shares(n_players, len(terms))
            add_credit(tables, tree, background, distinct, patterns, cells, shares, terms, credit)
        # Worths are summed in different orders, which would leave rounding for a constant player.
        n_players = self._player_of_column.max() + 1
        membership = self._player_of_column == np.arange(n_players)[:, None]
        credit[:, :n_players] *= membership @ (differ(rows, self._first) | self._varies).T
        self._offset.add(credit.T, rows)
        return Estimate.exact(credit.T)


def _tree(
    ensemble: Ensemble, lookups: CompiledLookups, root: int, player_of_column: IntArray
) -> tuple[Tree, IntArray]:
    """The tree at `root`, and its players."""
    tables, node = lookups.tables, root
    splits: list[tuple[int, int, int]] = []
    parts: list[AnyArray] = []
    while (column := int(ensemble.feature[node])) >= 0:
        threshold = ensemble.threshold[node]
        if column < len(player_of_column):
            splits.append((-1, 0, 0))
            above = not ensemble.missing_left[node]
            parts.append(np.array([(threshold, 0, column, -1, above)], dtype=FACTOR))
        else:
            plane = lookups.inputs.searchsorted(column)
            lookup = int(tables.plane_start.searchsorted(plane, "right")) - 1
            last_left = int(ensemble.edges[column].searchsorted(threshold)) + 1
            splits.append((lookup, tables.bin_start[plane], last_left))
            parts.append(tables.factors[slice(*tables.factor_start[lookup : lookup + 2])])
        node = ensemble.left[node]
    # The root's split sets the highest bit. Joined as bytes, which is far quicker for records.
    splits, parts = splits[::-1], parts[::-1]
    factors = np.frombuffer(bytearray().join(part.tobytes() for part in parts), dtype=FACTOR)
    players, places = np.unique(player_of_column[factors["column"]], return_inverse=True)
    if len(players) > _MOST_PLAYERS:
        raise UnsupportedTrees(f"a tree reads over {_MOST_PLAYERS} features")
    ends = np.cumsum([0, *map(len, parts)])
    sides = 1 << places
    read = np.bitwise_or.reduceat(sides, ends[:-1])
    table = np.column_stack([splits, ends[:-1], ends[1:], read]).astype(np.int64)
    value = np.array(ensemble.value[node : node + (1 << len(parts))], order="C")
    return Tree(table.view(_SPLIT)[:, 0], factors, sides, value), players


@cache
def _shares(n_players: int, n_terms: int) -> FloatArray:
    """Coalitions x terms: the weight of each coalition's worth in each value, and each pair's."""
    orderings = WithPairs(n_players) if n_terms > n_players else Nested.flat(n_players)
    return np.ascontiguousarray(orderings.terms()[1][:, :n_terms])
