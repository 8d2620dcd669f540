"""Prediction for trees of any size. A block of rows descends each tree a depth at a time, with no
branch on the data, so that the processor follows many rows at once instead of waiting on one."""

from typing import NamedTuple, Self

import numpy as np

from flowshap.jit import strict_kernel
from flowshap.models.trees.ensemble import Ensemble
from flowshap.models.trees.layout import lay_out
from flowshap.types import AnyArray, BoolArray, FloatArray, IntArray

_BLOCK = 1024
_FIRST_DESCENT, _LATER_DESCENTS = 10, 4
"""Depths to go down before the rows that have reached a leaf are set aside."""

_NODE = np.dtype(
    [
        ("threshold", "f8"),
        ("left", "u4"),
        ("column", "u2"),
        ("missing_right", "u1"),
        ("by_level", "?"),
    ]
)


class Walk(NamedTuple):
    n_trees: int
    nodes: AnyArray
    """The roots first, and a right child just after its left. A leaf leads back to itself. A split
    by level keeps the start of its levels as its threshold."""
    columns: IntArray
    left_levels: BoolArray
    value: FloatArray

    @classmethod
    def of(cls, ensemble: Ensemble, roots: IntArray) -> Self:
        """For the trees at `roots`."""
        columns = np.array(list(ensemble.splits))
        place_of_column = columns.searchsorted(np.arange(columns[-1] + 1))
        nodes = np.empty((2 * ensemble.leaf_counts[roots] - 1).sum(), dtype=_NODE)
        shape = ensemble.feature, ensemble.left, ensemble.right
        rule = ensemble.threshold, ensemble.missing_left, ensemble.level_start
        order = lay_out(roots, *shape, *rule, place_of_column, nodes)
        value = ensemble.value.take(order, axis=0)
        return cls(len(roots), nodes, columns, ensemble.left_levels, value)

    def add(self, cells: FloatArray, sums: FloatArray) -> None:
        """Add the trees' values to `sums`, outputs x rows. `cells` is recoded, columns x rows."""
        places, lanes, leaves = np.empty((3, _BLOCK), dtype=np.uint32)
        _add(cells, sums, np.empty(len(self.columns) * _BLOCK), places, lanes, leaves, *self)


@strict_kernel
def _add(
    cells: FloatArray,
    sums: FloatArray,
    block: FloatArray,
    places: AnyArray,
    lanes: AnyArray,
    leaves: AnyArray,
    n_trees: int,
    nodes: AnyArray,
    columns: IntArray,
    left_levels: BoolArray,
    value: FloatArray,
) -> None:
    for start in range(0, cells.shape[1], _BLOCK):
        size = min(_BLOCK, cells.shape[1] - start)
        for index in range(len(columns)):
            for row in range(size):
                block[index * _BLOCK + row] = cells[columns[index], start + row]
        for root in range(n_trees):
            for row in range(size):
                places[row], lanes[row] = root, row
            n_active, depths = np.uint64(size), _FIRST_DESCENT
            while n_active:
                for _ in range(depths):
                    _descend(block, places, lanes, n_active, nodes, left_levels)
                kept, depths = np.uint64(0), _LATER_DESCENTS
                for turn in range(n_active):
                    place, lane = places[turn], lanes[turn]
                    leaves[lane], places[kept], lanes[kept] = place, place, lane
                    kept += np.uint64(nodes[place]["left"] != place)
                n_active = kept
            for output in range(len(sums)):
                totals = sums[output][start:]
                for row in range(size):
                    totals[row] += value[leaves[row], output]


@strict_kernel
def _descend(
    block: FloatArray,
    places: AnyArray,
    lanes: AnyArray,
    n_active: np.uint64,
    nodes: AnyArray,
    left_levels: BoolArray,
) -> None:
    any_levels = len(left_levels) > 0
    for turn in range(n_active):
        node = nodes[places[turn]]
        x = block[node["column"] * np.uint64(_BLOCK) + lanes[turn]]
        right = np.uint8(x > node["threshold"])
        if any_levels and node["by_level"] and x == x:
            right = np.uint8(not left_levels[np.uint64(node["threshold"] + x)])
        places[turn] = node["left"] + (right | (np.uint8(x != x) & node["missing_right"]))
