"""What a reader finds in a model, and its restatement over the schema's columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from flowshap.models.trees.ensemble import Ensemble, UnsupportedTrees
from flowshap.models.trees.feeds import Feed
from flowshap.models.trees.levels import Levels
from flowshap.models.trees.lookups import Lookup
from flowshap.types import BoolArray, FloatArray, IntArray

_MOST_TABLE_CELLS = 100_000_000


@dataclass(frozen=True, eq=False)
class CodeSets:
    """The category codes that go left, as pairs of a node and a code. All others go right."""

    nodes: IntArray = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    codes: IntArray = field(default_factory=lambda: np.empty(0, dtype=np.int64))

    @classmethod
    def of_bitsets(cls, nodes: IntArray, words: IntArray) -> Self:
        """From one row of 32-bit words for each node."""
        bits = np.unpackbits(words.astype("<u4").view(np.uint8), axis=1, bitorder="little")
        rows, codes = np.nonzero(bits)
        return cls(nodes[rows], codes)

    def table(self, nodes: IntArray, codes: FloatArray) -> BoolArray:
        """Whether each of the ascending `nodes` sends each code left."""
        wanted = np.isin(self.nodes, nodes) & np.isin(self.codes, codes)
        distinct, inverse = np.unique(codes, return_inverse=True)
        table = np.zeros((len(nodes), len(distinct)), dtype=bool)
        rows = np.searchsorted(nodes, self.nodes[wanted])
        table[rows, np.searchsorted(distinct, self.codes[wanted])] = True
        return table[:, inverse]


@dataclass(frozen=True, eq=False)
class Reading:
    trees: Ensemble
    """Over the estimator's own inputs. A threshold of NaN marks a split on `sets`."""
    feeds: Sequence[Feed]
    sets: CodeSets = field(default_factory=CodeSets)
    precision: float = float(np.finfo(np.float64).eps)
    """Of the library's own sums."""
    lookups: Sequence[Lookup] = ()
    """The inputs that follow those of `feeds`."""
    levels: dict[int, Levels] = field(default_factory=dict)
    """For some columns, the only cells for which the reading holds."""

    def over_columns(self, label_counts: dict[int, int]) -> Ensemble:
        """The same function as splits on the cells. `label_counts` are by column of labels."""
        trees = self.trees
        feature, threshold = trees.feature.copy(), trees.threshold.copy()
        missing_left = trees.missing_left.copy()
        readers: dict[int, list[int]] = {}
        for index, nodes in trees.splits.items():
            feed = self.feeds[index]
            readers.setdefault(feed.column, []).append(index)
            feature[nodes] = feed.column
            missing_left[nodes] = self._go_left(index, np.array([np.nan]))[:, 0]
            if feed.last_cell:
                threshold[nodes] = feed.last_cell(threshold[nodes])

        level_start = np.full(len(feature), -1)
        tables, filled, level_counts, cuts = [np.empty(0, dtype=bool)], 0, {}, {}
        for column, indices in readers.items():
            if column in label_counts:
                cells = np.arange(max(1, label_counts[column]), dtype=np.float64)
            elif (ends := self._cuts(indices, threshold)) is not None:
                cuts[column] = ends
                cells = np.append(ends, np.nextafter(ends[-1], np.inf))
            else:
                continue
            level_counts[column] = len(cells)
            for index in indices:
                nodes = trees.splits[index]
                level_start[nodes] = filled + len(cells) * np.arange(len(nodes))
                filled += len(cells) * len(nodes)
                require_small_table(filled)
                tables.append(self._go_left(index, cells).ravel())
        return replace(
            trees,
            feature=feature,
            threshold=np.where((feature < 0) | (level_start >= 0), 0.0, threshold),
            missing_left=missing_left,
            level_start=level_start,
            left_levels=np.concatenate(tables),
            level_counts=level_counts,
            cuts=cuts,
        )

    def _go_left(self, index: int, cells: FloatArray) -> BoolArray:
        """Whether each split on one input sends each cell left."""
        nodes, inputs = self.trees.splits[index], self.feeds[index].numbers(cells)
        threshold = self.trees.threshold[nodes, None]
        left = inputs <= threshold
        if np.isnan(threshold).any() and not np.isnan(inputs).all():
            left |= self.sets.table(nodes, inputs)
        return np.where(np.isnan(inputs), self.trees.missing_left[nodes, None], left)

    def _cuts(self, indices: list[int], threshold: FloatArray) -> FloatArray | None:
        """Where any split on a column of numbers changes sides; None if thresholds say it all."""
        feeds = {index: self.feeds[index] for index in indices}
        if all(feed.last_cell and not len(feed.cuts) for feed in feeds.values()):
            return None
        ends = [feed.cuts for feed in feeds.values()]
        ends += [threshold[self.trees.splits[i]] for i, feed in feeds.items() if feed.last_cell]
        cuts = np.unique(np.concatenate(ends))
        cuts = cuts[np.abs(cuts) < np.finfo(np.float32).max]
        return cuts if len(cuts) else np.zeros(1)


def require_small_table(cells: int, across: str = "categories") -> None:
    if cells > _MOST_TABLE_CELLS:
        raise UnsupportedTrees(f"too many {across} for a model of its size")


def join_trees(
    sizes: IntArray,
    *,
    feature: IntArray,
    threshold: FloatArray,
    missing_left: BoolArray,
    left: IntArray,
    right: IntArray,
    value: FloatArray,
    intercept: FloatArray,
    cover: FloatArray | None = None,
) -> Ensemble:
    """Trees laid end to end, each with its root first and its children counted from there."""
    if not len(sizes):
        raise UnsupportedTrees("no trees")
    roots = np.cumsum(sizes, dtype=np.int64) - sizes
    offset, leaf = np.repeat(roots, sizes), feature < 0
    return Ensemble(
        roots=roots,
        feature=np.where(leaf, -1, feature).astype(np.int64),
        threshold=np.where(leaf, 0, threshold).astype(np.float64),
        missing_left=missing_left.astype(bool),
        level_start=np.full(len(feature), -1),
        left_levels=np.empty(0, dtype=bool),
        left=np.where(leaf, -1, left + offset),
        right=np.where(leaf, -1, right + offset),
        value=np.where(leaf[:, None], value, 0).astype(np.float64),
        intercept=np.array(np.broadcast_to(intercept, value.shape[1]), dtype=np.float64),
        cover=None if cover is None else np.asarray(cover, dtype=np.float64),
    )


def by_output(value: FloatArray, sizes: IntArray, outputs: IntArray, width: int) -> FloatArray:
    """Nodes x outputs, where each tree adds to just one of the outputs."""
    require_small_table(len(value) * width, "classes")
    spread = np.zeros((len(value), width))
    spread[np.arange(len(value)), np.repeat(outputs, sizes)] = value
    return spread
