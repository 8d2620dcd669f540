"""Path-dependent credit for CatBoost's splits on several columns at once, as CatBoost gives it.

Each set of categories that a split reads is a player of its own, whose credit its members then
share equally. An earlier split that the combination also takes in gets none of that credit.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from flowshap.models.trees import Ensemble
from flowshap.models.trees.lookup_kernels import fill_planes
from flowshap.models.trees.lookups import CompiledLookups
from flowshap.types import FloatArray, IntArray
from flowshap.values.pairs import NO_PAIRS


class Combinations:
    def __init__(
        self, ensemble: Ensemble, lookups: CompiledLookups, player_of_column: IntArray, pairs: bool
    ) -> None:
        self._lookups, n_columns = lookups, len(player_of_column)
        self._edges = [np.append(ensemble.edges[column], np.inf) for column in lookups.inputs]
        feature = ensemble.feature.copy()
        looked_up = feature >= n_columns
        feature[looked_up] = n_columns + lookups.inputs.searchsorted(feature[looked_up])
        self.ensemble = replace(ensemble, feature=feature)
        """Over the columns, and then the `inputs`."""

        alone = np.eye(player_of_column.max() + 1, dtype=bool)[player_of_column]
        by_input = np.vstack([alone, *(alone[own].any(axis=0) for own in lookups.categories)])
        sets, self.player_of_input = np.unique(by_input, axis=0, return_inverse=True)
        self._shares = sparse.csr_array(sets / sets.sum(axis=1, keepdims=True))
        self.pair_terms = self._add_pairs() if pairs else NO_PAIRS
        self.n_terms: int = self._shares.shape[0]

    def inputs(self, rows: FloatArray) -> FloatArray:
        """For each row and statistic, a number that takes the same way at every split."""
        bins = np.empty((len(self._edges), len(rows)), dtype=np.uint8)
        fill_planes(self._lookups.tables, self._lookups.cells(rows), 0, len(rows), bins)
        return np.array([edges[own - 1] for edges, own in zip(self._edges, bins, strict=True)]).T

    def shared(self, credit: FloatArray) -> FloatArray:
        """From the sets' terms to the players', both as rows x terms x outputs."""
        by_term = self._shares.T @ credit.swapaxes(0, 1).reshape(self.n_terms, -1)
        return np.asarray(by_term.reshape(len(by_term), len(credit), -1).swapaxes(0, 1))

    def _add_pairs(self) -> IntArray:
        """Only sets that meet in a tree get a term. The players' matrix of interactions is the
        sets', shared out along both of its axes."""
        trees, shares = self.ensemble, self._shares
        n_sets, splits = shares.shape[0], np.flatnonzero(trees.feature >= 0)
        places = (
            trees.roots.searchsorted(splits, "right"),
            self.player_of_input[trees.feature[splits]],
        )
        in_tree = sparse.csr_array((np.ones(len(splits)), places), (len(trees.roots) + 1, n_sets))
        one, other = sparse.triu(in_tree.T @ in_tree, 1).nonzero()
        terms = np.zeros((n_sets, n_sets), dtype=np.int64)
        terms[one, other] = terms[other, one] = n_sets + np.arange(len(one))
        first, second = np.triu_indices(shares.shape[1], 1)
        within, between = (
            s[:, first] * s[:, second] for s in (shares, shares[one] - shares[other])
        )
        self._shares = sparse.block_array([[shares, 2 * within], [None, -between]], format="csr")
        return terms
