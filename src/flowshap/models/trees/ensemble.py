"""One form for every library's trees."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from flowshap.types import BoolArray, FloatArray, IntArray


class UnsupportedTrees(Exception):
    """A tree model that cannot be read faithfully. It is called as a black box instead."""


@dataclass(frozen=True, eq=False)
class Ensemble:
    """`intercept` plus one leaf's `value` from each tree. Arrays run over the nodes of all trees.

    Each library's casts and comparisons are folded into the thresholds, so one rule holds for a
    float64 cell x: if x is NaN, go left when `missing_left`; else at a numeric split go left when
    `x <= threshold`; else go left when `left_levels[level_start + int(x)]`.
    """

    roots: IntArray
    feature: IntArray
    """The column that a node splits on, or -1 at a leaf."""
    threshold: FloatArray
    missing_left: BoolArray
    level_start: IntArray
    """-1 at a numeric split."""
    left_levels: BoolArray
    left: IntArray
    right: IntArray
    value: FloatArray
    """Nodes x outputs; read at leaves only."""
    intercept: FloatArray
    level_counts: dict[int, int] = field(default_factory=dict)
    """How many levels each column has that is split by level. No column has both kinds of split."""
    cuts: dict[int, FloatArray] = field(default_factory=dict)
    """Columns of numbers that are split by level, as when the model takes them for categories.
    There x stands for the count of cuts below the cell: see `recode`."""
    symmetric: bool = False
    """Whether every tree is complete and asks one question at each depth."""
    cover: FloatArray | None = None
    """The weight of the training rows that reached each node, if the model records it. It is read
    at leaves only."""

    def recode(self, rows: FloatArray) -> FloatArray:
        """The rows as the splitting rule reads them."""
        if not self.cuts:
            return rows
        recoded = np.array(rows, order="F")
        for column, cuts in self.cuts.items():
            cells = rows[:, column]
            recoded[:, column] = np.where(np.isnan(cells), np.nan, np.searchsorted(cuts, cells))
        return recoded

    @cached_property
    def layers(self) -> list[IntArray]:
        """The splitting nodes at each depth, from the roots down."""
        layers, nodes = [], self.roots
        while len(nodes := nodes[self.feature[nodes] >= 0]):
            layers.append(nodes)
            nodes = np.concatenate([self.left[nodes], self.right[nodes]])
        return layers

    @cached_property
    def leaf_counts(self) -> IntArray:
        """How many leaves are at or under each node."""
        from flowshap.models.trees.layout import count_leaves

        return count_leaves(self.roots, self.feature, self.left, self.right)

    @cached_property
    def splits(self) -> dict[int, IntArray]:
        """The nodes that split on each column that is read."""
        nodes = np.flatnonzero(self.feature >= 0)
        feature = self.feature[nodes]
        counts = np.bincount(feature)
        # Narrow integers are sorted by radix.
        nodes = nodes[np.argsort(feature.astype(np.min_scalar_type(len(counts))), kind="stable")]
        columns = np.flatnonzero(counts)
        parts = np.split(nodes, counts[columns].cumsum())[:-1]
        return dict(zip(columns.tolist(), parts, strict=True))

    @cached_property
    def edges(self) -> dict[int, FloatArray]:
        """For each column that is read, the ends of its bins: cells with the same count of edges
        below them take the same way at every node. At a split by level, that count is the level."""
        by_level = {column: np.arange(n - 1) + 0.5 for column, n in self.level_counts.items()}
        by_level |= self.cuts
        return {
            column: by_level[column] if column in by_level else np.unique(self.threshold[nodes])
            for column, nodes in self.splits.items()
        }

    def level_table(self, column: int) -> BoolArray:
        """Whether each of a column's `splits` sends each level left."""
        starts = self.level_start[self.splits[column]]
        return self.left_levels.take(starts[:, None] + np.arange(self.level_counts[column]))
