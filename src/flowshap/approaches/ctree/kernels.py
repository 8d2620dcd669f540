"""Conditional inference trees, grown only along the paths that explained rows take.

A column spans one dimension per class (see `Encoder.classes`), and each of its cells is a single
entry there: its number, or 1. So a node's cross products cost the same for any number of levels.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from flowshap.jit import kernel
from flowshap.types import BoolArray, FloatArray, IntArray

UNGROWN, LEAF = -2, -1
_SINGULAR = 1e-10
_SMALLEST_SHARE = 0.01
_CLEARLY_MORE = 1 + 1e-9
"""Rounding, which depends on a column's units, must not decide between equal statistics."""


class CTreeData(NamedTuple):
    """The background and the settings. Matrices are columns x rows."""

    cells: FloatArray
    entries: FloatArray
    classes: IntArray
    ranks: IntArray
    """From 1 up, and 0 if missing."""
    counts: FloatArray
    widths: IntArray
    unordered: BoolArray
    min_criterion: float
    min_split: float
    min_bucket: float


class GrowingTree(NamedTuple):
    columns: IntArray
    """The responses, then the inputs."""
    n_responses: Any
    order: IntArray
    """Background rows. Those of a node are `order[start:stop]`, ascending. Unsigned, so
    that numba need not check for negative indices."""
    start: IntArray
    stop: IntArray
    column: IntArray
    """What a node splits on, or `LEAF` or `UNGROWN`."""
    left: IntArray
    """The right child comes next."""
    threshold: FloatArray
    class_left: BoolArray
    """Nodes x classes. It decides for all cells but numbers."""
    n_nodes: IntArray


class _Node(NamedTuple):
    rows: IntArray
    counts: FloatArray
    total: float
    entries: FloatArray
    """The tree's columns x the node's rows, with numbers centred."""
    classes: IntArray
    offsets: IntArray
    """Where each of the tree's columns starts among the dimensions."""
    sums: FloatArray
    squares: FloatArray
    products: FloatArray
    """Centred, and filled only below the diagonal and for pairs that the test reads."""
    precision: FloatArray
    """Per response dimension, one over its variance, or 0 if it has none."""
    fewest: float
    """The least that each side of a split must hold."""


@kernel
def find_leaves(
    sample: CTreeData,
    trees: GrowingTree,
    rows: FloatArray,
    classes: IntArray,
    coalitions: IntArray,
    which: IntArray,
) -> IntArray:
    """Each pair's leaf, counted over the nodes of all trees."""
    leaves = np.empty(len(which), np.int64)
    for pair in range(len(which)):
        own, row, node = coalitions[pair], which[pair], np.int64(0)
        tree = GrowingTree(
            trees.columns[own],
            trees.n_responses[own],
            trees.order[own],
            trees.start[own],
            trees.stop[own],
            trees.column[own],
            trees.left[own],
            trees.threshold[own],
            trees.class_left[own],
            trees.n_nodes[own],
        )
        while True:
            if tree.column[node] == UNGROWN:
                _grow(sample, tree, node)
            column = tree.column[node]
            if column == LEAF:
                break
            kind = classes[column, row]
            if kind or sample.unordered[column]:
                left = tree.class_left[node, kind]
            else:
                left = rows[row, column] <= tree.threshold[node]
            node = tree.left[node] + (0 if left else 1)
        leaves[pair] = own * len(tree.start) + node
    return leaves


@kernel
def _grow(sample: CTreeData, tree: GrowingTree, at: np.int64) -> None:
    tree.column[at] = LEAF
    node = _summarise(sample, tree, tree.order[tree.start[at] : tree.stop[at]])
    n_inputs = len(tree.columns) - tree.n_responses
    if node.total < max(sample.min_split, 2 * node.fewest):
        return
    log_p = _test(node, tree.n_responses)
    for _ in range(2):  # the runner-up gets a turn if the best input has no admissible cut
        best = tree.n_responses
        for place in range(best, len(log_p)):
            if log_p[place] < _CLEARLY_MORE * log_p[best]:
                best = place
        if (1 - math.exp(log_p[best])) ** n_inputs <= sample.min_criterion:
            return
        column = tree.columns[best]
        if sample.unordered[column]:
            found = _split_levels(node, best, tree.class_left[at])
        else:
            found = _split_numbers(sample, tree, node, column, at)
        if found:
            tree.column[at] = column
            _partition(sample, tree, at)
            return
        log_p[best] = 0


@kernel
def _summarise(sample: CTreeData, tree: GrowingTree, rows: IntArray) -> _Node:
    n_columns, n_rows = len(tree.columns), len(rows)
    counts, total = np.empty(n_rows), 0.0
    for i in range(n_rows):
        counts[i] = sample.counts[rows[i]]
        total += counts[i]
    entries, classes = np.empty((n_columns, n_rows)), np.zeros((n_columns, n_rows), np.int32)
    offsets = np.zeros(n_columns + 1, np.int64)
    for place in range(n_columns):
        column = tree.columns[place]
        offsets[place + 1] = offsets[place] + sample.widths[column]
        _gather(sample, column, rows, counts, entries[place], classes[place])
    size, n_responding = offsets[-1], offsets[tree.n_responses]
    sums, squares, products = np.zeros(size), np.zeros(size), np.zeros((size, size))
    fewest = max(sample.min_bucket, _SMALLEST_SHARE * total + 1)
    precision = np.zeros(n_responding)
    node = _Node(
        rows, counts, total, entries, classes, offsets, sums, squares, products, precision, fewest
    )
    for place in range(n_columns):
        for other in range(min(place, tree.n_responses)):
            _add_products(node, place, other)
        _add_products(node, place, place)
        if sample.widths[tree.columns[place]] > 1:  # centred numbers sum to 0
            for i in range(n_rows):
                sums[offsets[place] + classes[place, i]] += counts[i] * entries[place, i]
    for a in range(size):
        squares[a] = products[a, a]
        for b in range(a + 1):
            products[a, b] -= sums[a] * sums[b] / total
        if a < n_responding and products[a, a] > _SINGULAR * squares[a]:
            precision[a] = 1 / products[a, a]
    return node


@kernel
def _gather(
    sample: CTreeData,
    column: int,
    rows: IntArray,
    counts: FloatArray,
    entries: FloatArray,
    classes: IntArray,
) -> None:
    source, source_classes = sample.entries[column], sample.classes[column]
    for i in range(len(rows)):
        entries[i] = source[rows[i]]
    if sample.widths[column] > 1:
        for i in range(len(rows)):
            classes[i] = source_classes[rows[i]]
    if sample.unordered[column]:
        return
    first = 0
    while first < len(rows) - 1 and classes[first]:
        first += 1
    # Measuring from one of the cells keeps a constant column at exactly 0.
    origin, moment, mass = entries[first], 0.0, 0.0
    for i in range(len(rows)):
        count = counts[i] * (classes[i] == 0)
        moment += count * (entries[i] - origin)
        mass += count
    mean = origin + moment / mass
    for i in range(len(rows)):
        entries[i] = 1.0 if classes[i] else entries[i] - mean


@kernel
def _add_products(node: _Node, place: int, other: int) -> None:
    a, b, counts = node.offsets[place], node.offsets[other], node.counts
    first, second, products = node.entries[place], node.entries[other], node.products
    if node.offsets[place + 1] - a == 1 and node.offsets[other + 1] - b == 1:
        product = 0.0
        for i in range(len(counts)):
            product += counts[i] * first[i] * second[i]
        products[a, b] = product
    else:
        down, across = node.classes[place], node.classes[other]
        for i in range(len(counts)):
            products[a + down[i], b + across[i]] += counts[i] * first[i] * second[i]


@kernel
def _test(node: _Node, n_responses: int) -> FloatArray:
    """Each input's log p-value. With the permutation covariance a Kronecker product, the
    quadratic statistic is (rows - 1) x the squared cross products of orthonormal bases."""
    log_p = np.zeros(len(node.offsets) - 1)
    responding, response_factor = _factorise(node, node.offsets[0], node.offsets[n_responses])
    for place in range(n_responses, len(log_p)):
        own, own_factor = _factorise(node, node.offsets[place], node.offsets[place + 1])
        cross, squares = np.empty((len(own), len(responding))), 0.0
        for a in range(len(own)):
            for b in range(len(responding)):
                cross[a, b] = node.products[own[a], responding[b]]
            for earlier in range(a):
                for b in range(len(responding)):
                    cross[a, b] -= own_factor[a, earlier] * cross[earlier, b]
            for b in range(len(responding)):
                cross[a, b] /= own_factor[a, a]
        for a in range(len(own)):
            squares += _solve(response_factor, cross[a])
        log_p[place] = log_chi2_tail((node.total - 1) * squares, cross.size)
    return log_p


@kernel
def _factorise(node: _Node, start: int, stop: int) -> tuple[IntArray, FloatArray]:
    """The dimensions that earlier ones do not determine, and their Cholesky factor."""
    kept, factor = np.empty(stop - start, np.int64), np.empty((stop - start, stop - start))
    rank = 0
    for dimension in range(start, stop):
        if node.squares[dimension] > 0:
            for b in range(rank):
                factor[rank, b] = node.products[dimension, kept[b]]
            rest = node.products[dimension, dimension] - _solve(factor, factor[rank, :rank])
            if rest > _SINGULAR * node.squares[dimension]:
                kept[rank], factor[rank, rank] = dimension, math.sqrt(rest)
                rank += 1
    return kept[:rank], factor


@kernel
def _solve(factor: FloatArray, vector: FloatArray) -> float:
    """Forward substitution in place. Returns the solution's squared length."""
    squares = 0.0
    for a in range(len(vector)):
        rest = vector[a]
        for b in range(a):
            rest -= factor[a, b] * vector[b]
        vector[a] = rest / factor[a, a]
        squares += vector[a] * vector[a]
    return squares


@kernel
def log_chi2_tail(statistic: float, freedom: int) -> float:
    """By the finite series. On the log scale, very strong inputs can still be ranked."""
    half = statistic / 2
    if freedom == 0 or half <= 0:
        return 0.0
    log_half, tail = math.log(half), -math.inf
    if freedom % 2:
        exact = half < 600
        tail = math.log(math.erfc(half**0.5)) if exact else -half - math.log(math.pi * half) / 2
    for step in range(freedom // 2):
        power = step + freedom % 2 / 2
        term = power * log_half - half - math.lgamma(power + 1)
        tail = max(tail, term) + math.log1p(math.exp(-abs(tail - term)))
    return min(tail, 0.0)


@kernel
def _split_numbers(
    sample: CTreeData, tree: GrowingTree, node: _Node, column: int, at: np.int64
) -> bool:
    """Missing cells are tried on each side. If the node has none, they follow the larger."""
    rows, counts, total, fewest = node.rows, node.counts, node.total, node.fewest
    ranks, source, n_missing = np.empty(len(rows), np.int32), sample.ranks[column], 0
    for i in range(len(rows)):
        ranks[i] = source[rows[i]]
        n_missing += ranks[i] == 0
    ascending, best, cut, missing_left = _argsort(ranks), 0.0, 0, False
    for side in range(2 if n_missing else 1):
        order = ascending[side * n_missing :]
        lefts, left = np.empty(len(order)), 0.0
        for step in range(len(order)):
            left += counts[order[step]]
            lefts[step] = left
        gaps = _largest_gaps(node, tree.n_responses, order, lefts)
        for step in range(len(order) - 1):
            left = lefts[step]
            variance = left * (total - left)
            better = gaps[step] > _CLEARLY_MORE * best * variance
            if better and fewest <= left <= total - fewest:  # noqa: SIM102
                if ranks[order[step]] != ranks[order[step + 1]]:
                    best, cut = gaps[step] / variance, rows[order[step]]
                    missing_left = side == 0 if n_missing else 2 * left >= total
    # A threshold of NaN sends only the missing to the left.
    tree.threshold[at], tree.class_left[at, 1] = sample.cells[column, cut], missing_left
    return best > 0


@kernel
def _largest_gaps(node: _Node, n_responses: int, order: IntArray, lefts: FloatArray) -> FloatArray:
    """For each cut of `order`, the largest squared, standardised sum of a centred response."""
    gaps, counts, total = np.zeros(len(order)), node.counts, node.total
    for place in range(n_responses):
        first, last = node.offsets[place], node.offsets[place + 1]
        entries, classes = node.entries[place], node.classes[place]
        if last - first == 1:
            gap, scale = 0.0, node.precision[first]
            for step in range(len(order)):
                gap += counts[order[step]] * entries[order[step]]
                gaps[step] = max(gaps[step], gap * gap * scale)
            continue
        sums, precision = node.sums[first:last], node.precision[first:last]
        left_sums = np.zeros(last - first)
        for step in range(len(order)):
            i, share, largest = order[step], lefts[step] / total, gaps[step]
            left_sums[classes[i]] += counts[i] * entries[i]
            for a in range(last - first):
                largest = max(largest, (left_sums[a] - share * sums[a]) ** 2 * precision[a])
            gaps[step] = largest
    return gaps


@kernel
def _argsort(ranks: IntArray) -> IntArray:
    """By radix, a byte at a time."""
    order, spare, highest = np.empty(len(ranks), np.uint32), np.empty(len(ranks), np.uint32), 0
    for i in range(len(ranks)):
        order[i], highest = i, max(highest, ranks[i])
    shift = 0
    while highest >> shift:
        starts = np.zeros(257, np.uint32)
        for rank in ranks:
            starts[((rank >> shift) & 255) + 1] += 1
        for digit in range(256):
            starts[digit + 1] += starts[digit]
        for row in order:
            digit = (ranks[row] >> shift) & 255
            spare[starts[digit]] = row
            starts[digit] += 1
        order, spare, shift = spare, order, shift + 8
    return order


@kernel
def _split_levels(node: _Node, place: int, class_left: BoolArray) -> bool:
    """Each response dimension proposes an order of the levels, and all of them score its cuts."""
    first, n_levels = node.offsets[place], node.offsets[place + 1] - node.offsets[place]
    size, best = len(node.precision), 0.0
    order, keys = np.empty(n_levels, np.int64), np.empty(n_levels)
    for proposer in range(size):
        if node.precision[proposer] == 0:
            continue
        for level in range(n_levels):
            variance, slot = node.products[first + level, first + level], level
            key = node.products[first + level, proposer] / variance**0.5 if variance > 0 else 0.0
            while slot and keys[slot - 1] > key:
                keys[slot], order[slot] = keys[slot - 1], order[slot - 1]
                slot -= 1
            keys[slot], order[slot] = key, level
        left_sums, left = np.zeros(size), 0.0
        for step in range(n_levels):
            dimension, gap = first + order[step], 0.0
            left += node.sums[dimension]
            for a in range(size):
                left_sums[a] += node.products[dimension, a]
                gap = max(gap, left_sums[a] ** 2 * node.precision[a])
            if node.sums[dimension] > 0 and node.fewest <= left <= node.total - node.fewest:
                score = gap / (left * (node.total - left))
                if score > _CLEARLY_MORE * best:
                    best = score
                    for slot in range(n_levels):
                        class_left[order[slot]] = slot <= step
    return best > 0


@kernel
def _partition(sample: CTreeData, tree: GrowingTree, at: np.int64) -> None:
    start, stop, column, order = tree.start[at], tree.stop[at], tree.column[at], tree.order
    cells, classes, unordered = (
        sample.cells[column],
        sample.classes[column],
        sample.unordered[column],
    )
    threshold, class_left = tree.threshold[at], tree.class_left[at]
    right, middle, n_right = np.empty(stop - start, np.uint32), start, 0
    for i in range(start, stop):
        row = order[i]
        left = class_left[classes[row]] if classes[row] or unordered else cells[row] <= threshold
        order[middle] = right[n_right] = row
        middle, n_right = middle + left, n_right + 1 - left
    for i in range(n_right):
        order[middle + i] = right[i]
    child = tree.left[at] = tree.n_nodes[0]
    tree.n_nodes[0] += 2
    tree.start[child], tree.stop[child], tree.column[child] = start, middle, UNGROWN
    tree.start[child + 1], tree.stop[child + 1], tree.column[child + 1] = middle, stop, UNGROWN
