"""Prediction for trees of any size: a block of rows descends each tree together, so that the
processor follows many rows at once instead of waiting on one."""

from typing import NamedTuple, Self

import numpy as np

from flowshap.core.jit import strict_kernel
from flowshap.core.types import AnyArray, BoolArray, FloatArray, IntArray
from flowshap.trees.ensemble import Ensemble

_BLOCK = 4096
_NODE = np.dtype(
    [("threshold", "f8"), ("left", "u4"), ("column", "u2"), ("missing_right", "u1"), ("kind", "u1")]
)
_LEAF, _NUMERIC, _BY_LEVEL = 0, 1, 2


class Walk(NamedTuple):
    n_trees: int
    nodes: AnyArray
    """The roots first, and a right child just after its left. A split by level keeps the start of
    its levels as its threshold, and a leaf keeps its row of `value` as its child."""
    left_levels: BoolArray
    value: FloatArray

    @classmethod
    def of(cls, ensemble: Ensemble, roots: IntArray) -> Self:
        """For the trees at `roots`."""
        layers = [roots]
        while len(parents := layers[-1][ensemble.feature[layers[-1]] >= 0]):
            layers.append(
                np.column_stack([ensemble.left[parents], ensemble.right[parents]]).ravel()
            )
        order = np.concatenate(layers)
        level_start, splits = ensemble.level_start[order], ensemble.feature[order] >= 0
        nodes = np.empty(len(order), dtype=_NODE)
        nodes["threshold"] = np.where(level_start < 0, ensemble.threshold[order], level_start)
        nodes["left"] = np.where(
            splits, len(roots) + 2 * splits.cumsum() - 2, (~splits).cumsum() - 1
        )
        nodes["column"] = ensemble.feature[order].clip(0)
        nodes["missing_right"] = ~ensemble.missing_left[order]
        nodes["kind"] = np.where(splits, np.where(level_start < 0, _NUMERIC, _BY_LEVEL), _LEAF)
        return cls(len(roots), nodes, ensemble.left_levels, ensemble.value[order[~splits]])

    def add(self, cells: FloatArray, sums: FloatArray) -> None:
        """Add the trees' values to `sums`, outputs x rows. `cells` is recoded, columns x rows."""
        places, active = np.empty((2, _BLOCK), dtype=np.uint32)
        _add(cells, sums, places, active, *self)


@strict_kernel
def _add(
    cells: FloatArray,
    sums: FloatArray,
    places: AnyArray,
    active: AnyArray,
    n_trees: int,
    nodes: AnyArray,
    left_levels: BoolArray,
    value: FloatArray,
) -> None:
    for start in range(0, cells.shape[1], _BLOCK):
        size, offset = min(_BLOCK, cells.shape[1] - start), np.uint64(start)
        for root in range(n_trees):
            for row in range(size):
                places[row], active[row] = root, row
            n_active = np.uint64(size if nodes[root].kind != _LEAF else 0)
            while n_active:
                kept = np.uint64(0)
                for turn in range(n_active):
                    lane = active[turn]
                    node = nodes[places[lane]]
                    x = cells[node.column, offset + lane]
                    right = np.uint8(x > node.threshold)
                    if node.kind == _BY_LEVEL and x == x:
                        right = np.uint8(not left_levels[np.uint64(node.threshold + x)])
                    child = node.left + (right | (np.uint8(x != x) & node.missing_right))
                    places[lane], active[kept] = child, lane
                    kept += np.uint64(nodes[child].kind != _LEAF)
                n_active = kept
            for output in range(len(sums)):
                totals = sums[output][start:]
                for row in range(size):
                    totals[row] += value[nodes[places[row]].left, output]
