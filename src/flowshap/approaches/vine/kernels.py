"""Pair copulas on the normal scale: applied, screened, and drawn from for many coalitions."""

from typing import NamedTuple

import numpy as np

from flowshap.jit import inlined_kernel, kernel
from flowshap.types import AnyArray, BoolArray, FloatArray, IntArray

TABLE_END, TABLE_CELLS = 4.5, 72
"""A curved pair is tabulated over the root's and the column's scores, from minus to plus this."""
TEST_BINS, TEST_BIN_WIDTH = 8, 0.55
SINGULAR = 1e-9
GUIDE_CELLS = 2048

_AT_ONCE = 128
"""Pairs of a row and a draw, across which the loops are vectorised."""


class VineNodes(NamedTuple):
    """A *node* is a sequence of roots, with the tree of its last. The first node has none."""

    gains: FloatArray
    """Nodes x columns x candidates for the next root."""
    children: IntArray
    """By the next root; -1 if it is not fitted yet."""
    lineage: IntArray
    """The nodes from its first root to its last, and then -1."""
    roots: IntArray
    slopes: FloatArray
    table_of: IntArray
    tables: AnyArray
    covariances: FloatArray
    crosses: FloatArray
    variances: FloatArray


class Plans(NamedTuple):
    n_at_hand: IntArray
    columns: IntArray
    """Coalitions x columns: those at hand, and then the rest as they are drawn."""
    nodes: IntArray
    """Beside those that are drawn."""


class ScoreBins(NamedTuple):
    """The bins of all columns in one list. A column's last bin stops at infinity."""

    stops: FloatArray
    values: FloatArray
    middles: FloatArray
    guides: IntArray
    """Columns x evenly spaced scores: the first bin that does not stop below it."""


@kernel
def apply_pairs(
    scores: FloatArray,
    root: FloatArray,
    slopes: FloatArray,
    table_of: IntArray,
    tables: FloatArray,
) -> FloatArray:
    """Each line of `scores` plus its slope times the root or, if it has a table, looked up."""
    result = np.empty_like(scores)
    for line in range(len(scores)):
        _apply_pair(scores[line], root, slopes[line], table_of[line], tables, result[line])
    return result


@inlined_kernel
def _apply_pair(
    scores: FloatArray,
    root: FloatArray,
    slope: float,
    place: int,
    tables: AnyArray,
    result: FloatArray,
) -> None:
    if place < 0:
        for i in range(len(root)):
            result[i] = scores[i] + slope * root[i]
        return
    table = tables[place]
    for i in range(len(root)):
        a, across = _locate(root[i])
        b, down = _locate(scores[i])
        near = table[a, b] + down * (table[a, b + 1] - table[a, b])
        far = table[a + 1, b] + down * (table[a + 1, b + 1] - table[a + 1, b])
        result[i] = near + across * (far - near)


@kernel
def plan_steps(
    at_hand: BoolArray, closeness: FloatArray, nodes: VineNodes
) -> tuple[Plans, BoolArray]:
    """Each step draws the hidden column that goes most closely with one at hand, and takes as roots
    those that gain it most. The plans hold only if none of the nodes' children are still wanted."""
    n, wanted = len(closeness), np.zeros(nodes.children.shape, dtype=np.bool_)
    counts, nearest = np.zeros(len(at_hand), dtype=np.intp), np.empty(n)
    plans = Plans(counts, np.empty(at_hand.shape, np.intp), np.zeros(at_hand.shape, np.intp))
    for coalition in range(len(at_hand)):
        mask, columns, nearest[:] = at_hand[coalition].copy(), plans.columns[coalition], 0
        for column in range(n):
            columns[counts[coalition]] = column
            counts[coalition] += mask[column]
        for step in range(n):
            if step >= counts[coalition]:
                column, node = int(nearest.argmax()), 0
                while node >= 0:
                    root, most = -1, 0.0
                    for other in range(n):
                        if mask[other] and nodes.gains[node, column, other] > most:
                            root, most = other, nodes.gains[node, column, other]
                    if root < 0:
                        break
                    wanted[node, root], node = (
                        nodes.children[node, root] < 0,
                        nodes.children[node, root],
                    )
                columns[step], plans.nodes[coalition, step], mask[column] = column, node, True
            for other in range(n):
                nearest[other] = (
                    -1 if mask[other] else max(nearest[other], closeness[other, columns[step]])
                )
    return plans, wanted


@kernel
def draw_steps(
    plans: Plans,
    nodes: VineNodes,
    bins: ScoreBins,
    origin: IntArray,
    known: BoolArray,
    usable: BoolArray,
    stops: IntArray,
    rows: IntArray,
    cells_of_rows: FloatArray,
    middles: FloatArray,
    normals: FloatArray,
    cells: FloatArray,
) -> None:
    """Fill the hidden `cells` of some `rows`, which have the same `usable` columns. `origin` leads
    from those columns to the vine's. A hidden copy follows the first known one."""
    n, start = plans.columns.shape[1], 0
    scores, values, carried = (
        np.empty((n, _AT_ONCE)),
        np.empty((n, _AT_ONCE)),
        np.empty((n, _AT_ONCE)),
    )
    slopes, factors, drawn = np.empty((n, n + 1)), np.empty((2, n, n)), np.empty(_AT_ONCE)
    roots, at = np.empty((nodes.lineage.shape[1], _AT_ONCE)), np.empty((2, _AT_ONCE), np.uint32)
    for coalition, stop in enumerate(stops):
        k, columns, own = (
            plans.n_at_hand[coalition],
            plans.columns[coalition],
            plans.nodes[coalition],
        )
        _regress(k, columns, own, nodes, factors, slopes)
        for first in range(0, len(rows) * (stop - start), _AT_ONCE):
            size = min(_AT_ONCE, len(rows) * (stop - start) - first)
            for i in range(size):
                turn, t = divmod(first + i, stop - start)
                at[0, i], at[1, i] = rows[turn], start + t
            for column in range(len(origin) - 1, -1, -1):
                for i in range(size * (known[coalition, column] and usable[column])):
                    scores[origin[column], i] = middles[column, at[0, i]]
                    values[origin[column], i] = cells_of_rows[at[0, i], column]
            for step in range(k, n):
                for i in range(size):
                    row = at[0, i] if len(normals) > 1 else np.uint32(0)
                    drawn[i] = slopes[step, n] * normals[row, at[1, i], step - k]
                _draw_step(
                    columns[: step + 1],
                    own[step],
                    nodes,
                    slopes[step],
                    scores,
                    carried,
                    roots,
                    drawn[:size],
                )
                _snap(columns[step], drawn[:size], bins, scores, values)
            for column in range(len(origin)):
                for i in range(size * (origin[column] >= 0 and not known[coalition, column])):
                    cells[column, at[0, i], at[1, i]] = values[origin[column], i]
        start = stop


@inlined_kernel
def _regress(
    k: int,
    columns: IntArray,
    own: IntArray,
    nodes: VineNodes,
    factors: FloatArray,
    slopes: FloatArray,
) -> None:
    """Each step's slopes on the columns before it, with its spread last. The Cholesky factor of the
    first node, which most steps use, and that of the latest other grow from step to step."""
    n_first = n_other = other = 0
    for step in range(k, len(columns)):
        node, column, line = own[step], columns[step], slopes[step]
        factor, covariance = factors[int(node > 0)], nodes.covariances[node]
        for i in range(n_other * (node == other) if node else n_first, step):
            for j in range(i + 1):
                rest = covariance[columns[i], columns[j]]
                for m in range(j):
                    rest -= factor[i, m] * factor[j, m]
                factor[i, j] = rest / factor[j, j] if j < i else np.sqrt(max(rest, SINGULAR))
        n_first, n_other, other = (n_first, step, node) if node else (step, n_other, other)
        left = nodes.variances[node, column]
        for i in range(step):
            rest = nodes.crosses[node, column, columns[i]]
            for m in range(i):
                rest -= factor[i, m] * line[m]
            line[i] = rest / factor[i, i]
            left -= line[i] ** 2
        for i in range(step - 1, -1, -1):
            line[i] = slope = line[i] / factor[i, i]
            for m in range(i):
                line[m] -= factor[i, m] * slope
        line[-1] = np.sqrt(left) if left > 100 * SINGULAR else 0.0


@inlined_kernel
def _draw_step(
    columns: IntArray,
    node: int,
    nodes: VineNodes,
    slopes: FloatArray,
    scores: FloatArray,
    carried: FloatArray,
    roots: FloatArray,
    drawn: FloatArray,
) -> None:
    """Carry the scores at hand down the trees, regress, and carry the draw back up. `drawn` comes
    with the noise, and is for the last of the `columns`."""
    depth, size = 0, len(drawn)
    for tree in nodes.lineage[node]:
        if tree >= 0:
            for i in range(size):
                roots[depth, i] = scores[nodes.roots[tree], i]
            for column in columns[:-1]:
                slope, table = -nodes.slopes[tree, column], nodes.table_of[tree, column]
                _apply_pair(
                    scores[column],
                    roots[depth, :size],
                    slope,
                    table,
                    nodes.tables[0],
                    carried[column],
                )
            scores, depth = carried, depth + 1
    for place, column in enumerate(columns[:-1]):
        line, slope = scores[column], slopes[place]
        for i in range(size):
            drawn[i] += slope * line[i]
    for level in range(depth - 1, -1, -1):
        tree, column = nodes.lineage[node, level], columns[-1]
        slope, table = nodes.slopes[tree, column], nodes.table_of[tree, column]
        _apply_pair(drawn, roots[level, :size], slope, table, nodes.tables[1], drawn)


@inlined_kernel
def _snap(
    column: int, drawn: FloatArray, bins: ScoreBins, scores: FloatArray, values: FloatArray
) -> None:
    """To the values whose bins hold the draws, and those bins' middles."""
    for i, score in enumerate(drawn):
        cell = min(max((score / TABLE_END + 1) * (GUIDE_CELLS / 2), 0.0), GUIDE_CELLS - 1.0)
        place = np.uint32(bins.guides[column, np.uint32(cell)])
        while bins.stops[place] < score:
            place += np.uint32(1)
        values[column, i], scores[column, i] = bins.values[place], bins.middles[place]


@inlined_kernel
def _locate(score: float) -> tuple[int, float]:
    place = min(max((score / TABLE_END + 1) * TABLE_CELLS / 2, 0.0), TABLE_CELLS - 1e-9)
    return int(place), place - int(place)


@kernel
def residual_tables(
    scores: FloatArray, counts: FloatArray, given: FloatArray, root_counts: FloatArray
) -> FloatArray:
    """For each column, counts by its residual from a line on the root and by the root. `counts`
    are 0 for missing cells. The table is empty if the root leaves nothing to explain."""
    tables = np.zeros((len(scores), TEST_BINS, TEST_BINS))
    shared = np.empty(len(given))
    for column in range(len(scores)):
        own, size, root_squares, products, squares = scores[column], 0.0, 0.0, 0.0, 0.0
        for i in range(len(given)):
            shared[i] = count = min(counts[column, i], root_counts[i])
            size += count
            root_squares += count * given[i] * given[i]
            products += count * given[i] * own[i]
            squares += count * own[i] * own[i]
        slope = products / root_squares
        left = squares - slope * products
        if left > 1e-9 * size and root_squares > 1e-9 * size:
            down, across = (size / left) ** 0.5, (size / root_squares) ** 0.5
            for i in range(len(given)):
                residual = own[i] - slope * given[i]
                tables[column, _bin(residual * down), _bin(given[i] * across)] += shared[i]
    return tables


@kernel
def _bin(score: float) -> int:
    return int(min(max(score * (1 / TEST_BIN_WIDTH) + TEST_BINS / 2, 0.0), TEST_BINS - 1.0))
