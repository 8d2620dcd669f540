"""Passes over all nodes, tree by tree. In NumPy they would take longer than a large forest's own
prediction of a thousand rows."""

import numpy as np

from flowshap.jit import strict_kernel
from flowshap.types import AnyArray, BoolArray, FloatArray, IntArray


@strict_kernel
def count_leaves(roots: IntArray, feature: IntArray, left: IntArray, right: IntArray) -> IntArray:
    counts, queue = np.ones(len(feature), np.int64), np.empty(len(feature) + 1, np.int64)
    for root in roots:
        queue[0], done, size = root, 0, np.int64(feature[root] >= 0)
        while done < size:
            for child in (left[queue[done]], right[queue[done]]):
                queue[size] = child
                size += feature[child] >= 0
            done += 1
        for node in queue[:size][::-1]:
            counts[node] = counts[left[node]] + counts[right[node]]
    return counts


@strict_kernel
def lay_out(
    roots: IntArray,
    feature: IntArray,
    left: IntArray,
    right: IntArray,
    threshold: FloatArray,
    missing_left: BoolArray,
    level_start: IntArray,
    place_of_column: IntArray,
    nodes: AnyArray,
) -> AnyArray:
    """Fill in `Walk.nodes`, and return the node that each stands for."""
    order, size = np.empty(len(nodes), np.int64), len(roots)
    for tree in range(len(roots)):
        order[tree], place, following = roots[tree], tree, size
        while place < size:
            node, record = order[place], nodes[place]
            splits = feature[node] >= 0
            by_level = splits and level_start[node] >= 0
            limit = level_start[node] if by_level else threshold[node]
            record["threshold"], record["by_level"] = limit if splits else np.inf, by_level
            record["left"] = size if splits else place
            record["column"] = place_of_column[feature[node]] if splits else 0
            record["missing_right"] = splits and not missing_left[node]
            if splits:
                order[size], order[size + 1] = left[node], right[node]
                size += 2
            place, following = following, following + 1
    return order
