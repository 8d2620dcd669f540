"""An ensemble as the kernel reads it, and the features that each of its leaves depends on."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from flowshap.models.trees import Ensemble
from flowshap.types import BoolArray, FloatArray, IntArray


class FlatTrees(NamedTuple):
    roots: IntArray
    sizes: IntArray
    """Leaves per tree."""
    feature: IntArray
    last_left_bin: IntArray
    missing_left: BoolArray
    level_start: IntArray
    left_levels: BoolArray
    left: IntArray
    right: IntArray
    """A child is -1 if no leaf under it counts."""
    value: FloatArray
    edge_at: IntArray
    """Per column, where its bins' edges begin in `edges`."""
    edges: FloatArray
    by_level: BoolArray


class Leaves:
    def __init__(self, ensemble: Ensemble, n_columns: int) -> None:
        self.ensemble, self._n_columns = ensemble, n_columns
        reads = np.zeros((len(ensemble.feature), -(-n_columns // 8)), dtype=np.uint8)
        depth = np.zeros(len(reads), dtype=np.int32)
        for level, nodes in enumerate(ensemble.layers, 1):
            byte, bit = np.divmod(ensemble.feature[nodes], 8)
            below = reads[nodes]
            below[np.arange(len(nodes)), byte] |= (1 << bit).astype(np.uint8)
            for children in (ensemble.left[nodes], ensemble.right[nodes]):
                reads[children], depth[children] = below, level
        self.nodes = np.flatnonzero((ensemble.feature < 0) & (depth > 0))
        self.depth, self._reads = depth[self.nodes], reads[self.nodes]
        self.n_features = np.bitwise_count(self._reads).sum(axis=1).astype(np.intp)

    @cached_property
    def feature_sets(self) -> tuple[BoolArray, IntArray]:
        """The distinct sets of features (sets x columns), and each leaf's."""
        packed, set_of_leaf = np.unique(self._reads, axis=0, return_inverse=True)
        sets = np.unpackbits(packed, axis=1, count=self._n_columns, bitorder="little")
        return sets.astype(bool), set_of_leaf.ravel()

    def forest(self, chosen: BoolArray) -> FlatTrees:
        """The trees with only the chosen leaves."""
        ensemble = self.ensemble
        counts = np.zeros(len(ensemble.feature), dtype=np.int64)
        counts[self.nodes[chosen]] = 1
        for nodes in reversed(ensemble.layers):
            counts[nodes] = counts[ensemble.left[nodes]] + counts[ensemble.right[nodes]]
        last_left_bin = np.zeros(len(counts), dtype=np.int32)
        for column, nodes in ensemble.splits.items():
            last_left_bin[nodes] = np.searchsorted(
                ensemble.edges[column], ensemble.threshold[nodes]
            )
        columns = range(self._n_columns)
        edges = [ensemble.edges.get(column, np.empty(0)) for column in columns]
        roots = ensemble.roots[counts[ensemble.roots] > 0]
        left, right = (
            np.where(counts[c] > 0, c, -1).astype(np.int32) for c in (ensemble.left, ensemble.right)
        )
        return FlatTrees(
            roots.astype(np.int32),
            ensemble.leaf_counts[roots],
            ensemble.feature.astype(np.int32),
            last_left_bin,
            ensemble.missing_left.astype(bool),
            ensemble.level_start.astype(np.int64),
            ensemble.left_levels.astype(bool),
            left,
            right,
            np.array(ensemble.value, dtype=np.float64, order="C"),
            np.cumsum([0, *map(len, edges)]),
            np.concatenate(edges).astype(np.float64),
            np.array([column in ensemble.level_counts for column in columns]),
        )
