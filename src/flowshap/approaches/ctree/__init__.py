"""Conditional inference trees (Hothorn et al. 2006; Redelmeier et al. 2020).

Each coalition has a tree from its known columns to all the hidden ones. A node splits only while
a permutation test finds them dependent, and the rows of a leaf lend their hidden cells.
"""

import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from flowshap import limits
from flowshap.approaches.base import (
    Approach,
    Dependence,
    Donors,
    MatchingWeigher,
    Training,
    Weighers,
)
from flowshap.approaches.shared.checks import refuse_many_levels, require_between
from flowshap.data.background import Background
from flowshap.data.encoding import Encoder
from flowshap.options import whole_number
from flowshap.types import BoolArray, FloatArray, IntArray

if TYPE_CHECKING:
    from flowshap.approaches.ctree.kernels import CTreeData


@dataclass(frozen=True)
class CTree(Approach):
    """Hidden features come from the background rows in the same leaf of a conditional inference
    tree. Takes any columns, and missing values."""

    min_criterion: float = 0.95
    """A node splits if one minus its p-value, adjusted for the number of inputs, exceeds this."""
    min_split: int = 20
    """The fewest observations in a node that splits."""
    min_bucket: int = 7
    """The fewest observations in a leaf."""

    name: ClassVar[str] = "ctree"

    def __post_init__(self) -> None:
        require_between(self.min_criterion, "min_criterion", 0, 1)
        whole_number(self.min_split, "min_split", least=2)
        whole_number(self.min_bucket, "min_bucket", least=1)

    def check(self, training: Training) -> None:
        refuse_many_levels(self, training, limits.CTREE_LEVELS)

    def fit(self, training: Training) -> Dependence:
        from flowshap.approaches.ctree.kernels import CTreeData

        encoder, rows = training.encoder, training.background.rows
        cells = np.ascontiguousarray(rows.T)
        ranks = np.array([np.unique(column, return_inverse=True)[1] + 1 for column in cells])
        sample = CTreeData(
            cells,
            np.ascontiguousarray(np.where(encoder.unordered, 1.0, encoder.standardise(rows)).T),
            encoder.classes(rows),
            np.where(np.isnan(cells), 0, ranks).astype(np.int32),
            training.background.counts,
            encoder.n_classes,
            encoder.unordered,
            *map(float, (self.min_criterion, self.min_split, self.min_bucket)),
        )
        return _Forest(training.background, encoder, sample)


@dataclass(frozen=True, eq=False)
class _Forest(MatchingWeigher):
    background: Background
    encoder: Encoder
    sample: "CTreeData"

    def given_batch(self, known: BoolArray) -> Weighers:
        return _CoalitionTrees(self, known.copy())


class _CoalitionTrees(Weighers):
    """A tree for each coalition. They grow as rows arrive, to the same shape in any order."""

    def __init__(self, forest: _Forest, known: BoolArray) -> None:
        from flowshap.approaches.ctree.kernels import LEAF, UNGROWN, GrowingTree

        self._forest, self._known, self._growing = forest, known, threading.Lock()
        sample, varying = forest.sample, np.flatnonzero(forest.encoder.varies)
        inputs, n_trees, n_rows = known[:, varying], len(known), len(forest.background)
        capacity = 2 * int(min(n_rows, forest.background.size / sample.min_bucket)) + 1
        start, stop, column, left = np.zeros((4, n_trees, capacity), dtype=np.int32)
        stop[:, 0] = n_rows
        column[:, 0] = np.where(inputs.any(axis=1) & ~inputs.all(axis=1), UNGROWN, LEAF)
        width = sample.widths[varying[inputs.any(axis=0)]].max(initial=2)
        self._trees = GrowingTree(
            np.ascontiguousarray(varying[np.argsort(inputs, axis=1, kind="stable")]),
            np.count_nonzero(~inputs, axis=1),
            np.tile(np.arange(n_rows, dtype=np.uint32), (n_trees, 1)),
            start,
            stop,
            column,
            left,
            np.zeros((n_trees, capacity)),
            np.zeros((n_trees, capacity, width), dtype=bool),
            np.ones((n_trees, 1), dtype=np.int32),
        )
        """Each field has a line for each tree."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _CoalitionTrees, (self._forest, self._known)

    @property
    def nbytes(self) -> int:
        return sum(np.asarray(part).nbytes for part in self._trees)

    def weigh(self, rows: FloatArray, coalitions: IntArray, which: IntArray) -> Donors:
        from flowshap.approaches.ctree.kernels import find_leaves

        forest, trees = self._forest, self._trees
        rows, classes = np.array(rows, dtype=np.float64, order="C"), forest.encoder.classes(rows)
        with self._growing:
            reached = find_leaves(forest.sample, trees, rows, classes, coalitions, which)
        leaves, leaf_of_pair = np.unique(reached, return_inverse=True)
        ends = trees.stop.take(leaves) + leaves // trees.stop.shape[1] * len(forest.background)
        sizes = trees.stop.take(leaves) - trees.start.take(leaves)
        stop = sizes.cumsum()
        index = trees.order.take(np.arange(stop[-1]) + np.repeat(ends - stop, sizes))
        ranges = (stop - sizes)[leaf_of_pair], stop[leaf_of_pair]
        index = index.astype(np.intp)
        return Donors(forest.background.rows, index, forest.background.counts[index], *ranges)
