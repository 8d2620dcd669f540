"""Prediction for trees of up to 256 leaves, on a whole block of rows at once.

Cells become one-byte bins, and a row's place in a tree is one byte too: the leftmost leaf that it
can still reach. Every split is then the same step, taken from the root down: rows that stand at
its leftmost leaf, and whose bin lies in a range, skip the leaves of its left side. A step has no
branch and no lookup, so the processor takes it for 32 rows or more in one go. In a symmetric
tree a row takes the same steps wherever it stands, so one for each depth is enough.
"""

from typing import NamedTuple, Self

import numpy as np

from flowshap.core.jit import strict_kernel
from flowshap.core.types import AnyArray, FloatArray, IntArray
from flowshap.trees.ensemble import Ensemble

MOST_LEAVES = 256

_BLOCK = 1024
_GRID = 1024
_SLOTS = 8
"""Bytes per row that are filled before their values are looked up, all in one pass."""
_PLANE = 253
"""Bins per byte. The other three values mean lower, higher and missing."""
_HIGHER, _MISSING = 254, 255


class Bins(NamedTuple):
    """For each column that is read, an even grid that leaves only a few edges to search."""

    columns: IntArray
    low: FloatArray
    scale: FloatArray
    grid: IntArray
    first_stride: IntArray
    edges: FloatArray
    edge_start: IntArray
    plane_start: IntArray

    @classmethod
    def of(cls, edges: dict[int, FloatArray]) -> Self:
        low, scale = np.zeros(len(edges)), np.ones(len(edges))
        grid = np.zeros((len(edges), _GRID), dtype=np.uint32)
        strides, padded = np.zeros(len(edges), dtype=np.int64), [np.empty(0)]
        for index, ends in enumerate(edges.values()):
            tame = ends[np.abs(ends) < 1e30]
            if len(tame) > 1:
                low[index], scale[index] = tame[0], (_GRID - 1) / (tame[-1] - tame[0] + 1e-100)
            places = ((ends - low[index]) * scale[index]).clip(0, _GRID - 1).astype(np.intp)
            counts = np.bincount(places, minlength=_GRID)
            grid[index, 1:] = counts[:-1].cumsum()
            reach = 1 << max(1, int(counts.max())).bit_length()
            strides[index] = reach // 2
            padded.append(np.concatenate([ends, np.full(reach, np.inf)]))
        return cls(
            np.array(list(edges), dtype=np.int64),
            low,
            scale,
            grid,
            strides,
            np.concatenate(padded),
            np.cumsum([len(ends) for ends in padded]),
            np.cumsum([0, *(len(ends) // _PLANE + 1 for ends in edges.values())]),
        )


class Sweep(NamedTuple):
    bins: Bins
    planes: IntArray
    steps: AnyArray
    """Per step: a shift and a floor that pick out the range, the leaf to leave, and the next."""
    symmetric: bool
    step_start: IntArray
    """By tree."""
    trees_per_slot: int
    """Small trees share a byte, as its digits, and so share one lookup."""
    tables: FloatArray
    """Lookups x slots x leaves."""
    table_output: IntArray
    table_start: IntArray
    """By pass."""

    @classmethod
    def of(cls, ensemble: Ensemble, roots: IntArray) -> Self:
        """For the trees at `roots`."""
        radix = max(2, int(ensemble.leaf_counts[roots].max()))
        per_slot = max((n for n in range(1, 9) if radix**n <= MOST_LEAVES), default=1)
        tree, first_leaf, depth = _places(ensemble, roots)
        bins = Bins.of(ensemble.edges)
        nodes, planes, first, last = _ranges(ensemble, bins)
        order = np.lexsort((depth[nodes], tree[nodes]))
        wanted = (tree >= 0) & ((first_leaf == 0) | (not ensemble.symmetric))
        order = order[wanted[nodes[order]]]
        nodes, first, last = nodes[order], first[order], last[order]
        digit = radix ** (tree[nodes] % per_slot)
        leaves = first_leaf[nodes] * digit, first_leaf[ensemble.right[nodes]] * digit
        # Shifted so that the range ends at 127, it is just the signed bytes above a floor.
        steps = [127 - last, 126 - (last - first), *leaves]
        n_trees = -(-len(roots) // (per_slot * _SLOTS)) * per_slot * _SLOTS
        return cls(
            bins,
            planes[order],
            np.column_stack(steps).astype(np.uint8 if radix <= MOST_LEAVES else np.uint16),
            ensemble.symmetric,
            np.searchsorted(tree[nodes], np.arange(n_trees + 1)),
            per_slot,
            *_tables(ensemble, tree, first_leaf, (n_trees // per_slot, per_slot, radix)),
        )

    def add(self, cells: FloatArray, sums: FloatArray) -> None:
        """Add the trees' values to `sums`, outputs x rows. `cells` is columns x rows."""
        planes = np.empty((self.bins.plane_start[-1], _BLOCK), dtype=np.uint8)
        slots = np.empty((_SLOTS + 1, _BLOCK), dtype=self.steps.dtype)
        fours = slots.ravel().view(f"u{4 * slots.itemsize}")
        found, totals = np.empty(_BLOCK, np.uint32), np.zeros((len(sums), _BLOCK))
        _add(cells, sums, planes, slots, fours, found, totals, *self.bins, *self[1:])


def _places(ensemble: Ensemble, roots: IntArray) -> tuple[IntArray, IntArray, IntArray]:
    """Each node's tree (-1 if not among `roots`), its leftmost leaf there, and its depth."""
    tree = np.full(len(ensemble.feature), -1)
    first_leaf, depth = np.zeros_like(tree), np.zeros_like(tree)
    tree[roots] = np.arange(len(roots))
    for level, nodes in enumerate(ensemble.layers):
        left, right = ensemble.left[nodes], ensemble.right[nodes]
        depth[nodes] = level
        tree[left] = tree[right] = tree[nodes]
        first_leaf[left] = first_leaf[nodes]
        first_leaf[right] = first_leaf[nodes] + ensemble.leaf_counts[left]
    return tree, first_leaf, depth


def _ranges(ensemble: Ensemble, bins: Bins) -> AnyArray:
    """Node, plane, first and last byte of every range of bins that goes right."""
    ranges: list[AnyArray] = [np.empty((4, 0), dtype=np.int64)]
    for plane, (column, nodes) in zip(bins.plane_start, ensemble.splits.items(), strict=False):
        missing_left = ensemble.missing_left[nodes]
        if column not in ensemble.level_counts:
            first = np.searchsorted(ensemble.edges[column], ensemble.threshold[nodes]) + 1
            last = np.where(missing_left, _HIGHER, _MISSING)
            ranges.append(np.array([nodes, plane + first // _PLANE, first % _PLANE + 1, last]))
            continue
        goes_right = ~ensemble.level_table(column)
        for part, start in enumerate(range(0, goes_right.shape[1], _PLANE)):
            levels = goes_right[:, start : start + _PLANE]
            ends = np.diff(levels, axis=1, prepend=False, append=False)
            rows, places = np.nonzero(ends)
            owners = nodes[rows[::2]]
            planes = np.full_like(owners, plane + part)
            ranges.append(np.array([owners, planes, places[::2] + 1, places[1::2]]))
        owners = nodes[~missing_left]
        ranges.append(np.array(np.broadcast_arrays(owners, plane, _MISSING, _MISSING)))
    return np.concatenate(ranges, axis=1)


def _tables(
    ensemble: Ensemble, tree: IntArray, first_leaf: IntArray, shape: tuple[int, int, int]
) -> tuple[FloatArray, IntArray, IntArray]:
    """A table for each pass and each output that it adds to. `shape` is slots, trees in a slot,
    and leaves in a tree."""
    leaves = np.flatnonzero((ensemble.feature < 0) & (tree >= 0))
    n_slots, per_slot, radix = shape
    tables, passes, outputs = [], [], []
    for output, value in enumerate(ensemble.value.T):
        by_tree = np.zeros((n_slots * per_slot, radix))
        by_tree[tree[leaves], first_leaf[leaves]] = value[leaves]
        by_pass = by_tree.reshape(-1, _SLOTS, per_slot, radix)
        used = np.flatnonzero(by_pass.any(axis=(1, 2, 3)))
        table = by_pass[used, :, 0]
        for digit in range(1, per_slot):
            table = by_pass[used, :, digit, :, None] + table[:, :, None, :]
            table = table.reshape(len(used), _SLOTS, radix ** (digit + 1))
        tables.append(table)
        passes.append(used)
        outputs.append(np.full(len(used), output))
    owner = np.concatenate(passes)
    order = np.argsort(owner, kind="stable")
    starts = np.searchsorted(owner[order], np.arange(n_slots // _SLOTS + 1))
    joined = np.ascontiguousarray(np.concatenate(tables)[order])
    return joined, np.concatenate(outputs)[order], starts


@strict_kernel
def _add(
    cells: FloatArray,
    sums: FloatArray,
    planes: AnyArray,
    slots: AnyArray,
    fours: AnyArray,
    found: AnyArray,
    totals: FloatArray,
    columns: IntArray,
    low: FloatArray,
    scale: FloatArray,
    grid: IntArray,
    first_stride: IntArray,
    edges: FloatArray,
    edge_start: IntArray,
    plane_start: IntArray,
    step_planes: IntArray,
    steps: AnyArray,
    symmetric: bool,
    step_start: IntArray,
    trees_per_slot: int,
    tables: FloatArray,
    table_output: IntArray,
    table_start: IntArray,
) -> None:
    for start in range(0, cells.shape[1], _BLOCK):
        stop = min(start + _BLOCK, cells.shape[1])
        for index in range(len(columns)):
            x, ends = cells[columns[index]][start:stop], edges[edge_start[index] :]
            _find_bins(x, low[index], scale[index], grid[index], first_stride[index], ends, found)
            for part in range(plane_start[index + 1] - plane_start[index]):
                _fill_plane(x, found, part * _PLANE - 1, planes[plane_start[index] + part])
        width = (stop - start + 127) // 128 * 128  # whole vectors; the excess is never read
        for sweep in range(len(table_start) - 1):
            trees = step_start[sweep * _SLOTS * trees_per_slot :]
            _find_leaves(planes, step_planes, steps, symmetric, trees, trees_per_slot, slots, width)
            for table in range(table_start[sweep], table_start[sweep + 1]):
                _look_up(tables[table], fours, totals[table_output[table]], width)
        for output in range(len(sums)):
            block = sums[output][start:stop]
            for row in range(len(block)):
                block[row] += totals[output, row]
                totals[output, row] = 0


@strict_kernel
def _find_bins(
    x: FloatArray,
    low: float,
    scale: float,
    grid: IntArray,
    stride: int,
    edges: FloatArray,
    found: AnyArray,
) -> None:
    for row in range(len(x)):
        place = (x[row] - low) * scale
        place = place if place > 0 else 0.0
        found[row] = np.int32(place if place < _GRID - 1 else _GRID - 1.0)
    first_ahead = edges[stride - 1 :]
    for row in range(len(x)):
        passed = grid[found[row]]
        found[row] = passed + stride * (first_ahead[passed] < x[row])
    hop = stride // 2
    while hop:
        ahead = edges[hop - 1 :]
        for row in range(len(x)):
            found[row] += hop * (ahead[found[row]] < x[row])
        hop //= 2


@strict_kernel
def _fill_plane(x: FloatArray, found: AnyArray, offset: int, plane: AnyArray) -> None:
    for row in range(len(x)):
        byte = min(max(np.int32(found[row] - offset), np.int32(0)), np.int32(_HIGHER))
        plane[row] = byte if x[row] == x[row] else np.int32(_MISSING)


@strict_kernel
def _find_leaves(
    planes: AnyArray,
    step_planes: IntArray,
    steps: AnyArray,
    symmetric: bool,
    step_start: IntArray,
    trees_per_slot: int,
    slots: AnyArray,
    width: int,
) -> None:
    """Steps go two at a time, to halve the trips to memory. Taking one twice does no harm."""
    for tree in range(_SLOTS * trees_per_slot):
        slot, shared = tree // trees_per_slot, tree % trees_per_slot > 0
        place, stop = np.uint64(_SLOTS if shared else slot), step_start[tree + 1]
        for row in range(width):
            slots[place, row] = 0
        for a in range(step_start[tree], stop, 2):
            b = min(a + 1, stop - 1)
            plane_a, plane_b = np.uint64(step_planes[a]), np.uint64(step_planes[b])
            shift_a, floor_a, from_a, to_a = steps[a, 0], steps[a, 1], steps[a, 2], steps[a, 3]
            shift_b, floor_b, from_b, to_b = steps[b, 0], steps[b, 1], steps[b, 2], steps[b, 3]
            if symmetric:
                for row in range(width):
                    in_a = np.int8(planes[plane_a, row] + shift_a) > np.int8(floor_a)
                    in_b = np.int8(planes[plane_b, row] + shift_b) > np.int8(floor_b)
                    slots[place, row] |= to_a * in_a | to_b * in_b
                continue
            for row in range(width):
                in_a = np.int8(planes[plane_a, row] + shift_a) > np.int8(floor_a)
                in_b = np.int8(planes[plane_b, row] + shift_b) > np.int8(floor_b)
                leaf = to_a if in_a & (slots[place, row] == from_a) else slots[place, row]
                slots[place, row] = to_b if in_b & (leaf == from_b) else leaf
        if shared:
            for row in range(width):
                slots[slot, row] += slots[_SLOTS, row]


@strict_kernel
def _look_up(table: FloatArray, fours: AnyArray, totals: FloatArray, width: int) -> None:
    """`fours` are the slots, four rows to a number: reading memory is what limits this loop."""
    bits = np.iinfo(fours.dtype).bits // 4
    mask = np.uint64((1 << bits) - 1)
    for four in range(width // 4):
        a = b = c = d = 0.0
        for slot in range(_SLOTS):
            leaves = np.uint64(fours[slot * (_BLOCK // 4) + four])
            a += table[slot, leaves & mask]
            b += table[slot, leaves >> bits & mask]
            c += table[slot, leaves >> 2 * bits & mask]
            d += table[slot, leaves >> 3 * bits]
        totals[4 * four] += a
        totals[4 * four + 1] += b
        totals[4 * four + 2] += c
        totals[4 * four + 3] += d
