"""Prediction for trees of up to 256 leaves, on a whole block of rows at once.

Cells become one-byte bins, and a row's place in a tree is one byte too: the leftmost leaf that it
can still reach. Every split is then the same step, taken from the root down: rows that stand at
its leftmost leaf, and whose bin lies in a range, skip the leaves of its left side. A step has no
branch and no lookup, so the processor takes it for 32 rows or more in one go. In a symmetric
tree a row takes the same steps wherever it stands, so one for each depth is enough.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from flowshap.jit import strict_kernel
from flowshap.models.trees.ensemble import Ensemble
from flowshap.types import AnyArray, FloatArray, IntArray

MOST_LEAVES = 256
BLOCK = 1024
GRID = 1024
SLOTS = 8
"""Bytes per row that are filled before their values are looked up, all in one pass."""

_PLANE = 253
"""Bins per byte. The other three values mean lower, higher and missing. A column with more bins
takes several planes of bytes."""
_HIGHER, _MISSING = 254, 255

Fill = Callable[[int, int, AnyArray], None]
"""Takes the ends of a block of rows, and the planes to write its bins in."""


class Bins(NamedTuple):
    """For each plane, its column's edges, and an even grid that leaves only a few to search."""

    columns: IntArray
    low: FloatArray
    scale: FloatArray
    grid: AnyArray
    first_stride: IntArray
    edges: FloatArray

    @classmethod
    def of(cls, edges: dict[int, FloatArray]) -> Self:
        planes = [
            (column, np.append(-np.inf, ends)[start : start + _HIGHER])
            for column, ends in edges.items()
            for start in range(0, len(ends) + 1, _PLANE)
        ]
        low, scale = np.zeros(len(planes)), np.ones(len(planes))
        grid = np.full((len(planes), GRID + 1), _MISSING, dtype=np.uint8)
        strides, padded = np.ones(len(planes), dtype=np.int64), np.full((len(planes), 512), np.inf)
        for plane, (_, ends) in enumerate(planes):
            tame = ends[np.abs(ends) < 1e30]
            if len(tame):  # the first place is left to minus infinity
                scale[plane] = (GRID - 3) / (tame[-1] - tame[0] + 1e-9 * abs(tame[0]) + 1e-30)
                low[plane] = tame[0] - 1.5 / scale[plane]
            with np.errstate(over="ignore"):  # a wild edge takes the first or last place
                places = ((ends - low[plane]) * scale[plane]).clip(0, GRID - 1).astype(np.intp)
            counts = np.bincount(places, minlength=GRID)
            grid[plane, :GRID] = counts.cumsum() - counts
            strides[plane] = 1 << int(counts.max()).bit_length() - 1
            padded[plane, : len(ends)] = ends
        columns = np.array([column for column, _ in planes], dtype=np.int64)
        return cls(columns, low, scale, grid, strides, padded)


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
        nodes, planes, first, last = _ranges(ensemble, bins.columns)
        order = np.lexsort((depth[nodes], tree[nodes]))
        wanted = (tree >= 0) & ((first_leaf == 0) | (not ensemble.symmetric))
        order = order[wanted[nodes[order]]]
        nodes, first, last = nodes[order], first[order], last[order]
        digit = radix ** (tree[nodes] % per_slot)
        leaves = first_leaf[nodes] * digit, first_leaf[ensemble.right[nodes]] * digit
        # Shifted so that the range ends at 127, it is just the signed bytes above a floor.
        steps = [127 - last, 126 - (last - first), *leaves]
        n_trees = -(-len(roots) // (per_slot * SLOTS)) * per_slot * SLOTS
        return cls(
            bins,
            planes[order],
            np.column_stack(steps).astype(np.uint8 if radix <= MOST_LEAVES else np.uint16),
            ensemble.symmetric,
            np.searchsorted(tree[nodes], np.arange(n_trees + 1)),
            per_slot,
            *_tables(ensemble, tree, first_leaf, (n_trees // per_slot, per_slot, radix)),
        )

    def add(self, cells: FloatArray, sums: FloatArray, fill: Fill | None = None) -> None:
        """Add the trees' values to `sums`, outputs x rows. `cells` is columns x rows. The planes
        of any further columns are left to `fill`."""
        planes = np.empty((len(self.bins.columns), BLOCK), dtype=np.uint8)
        slots = np.empty((SLOTS + 1, BLOCK), dtype=self.steps.dtype)
        fours = slots.ravel().view(f"u{4 * slots.itemsize}")
        places, totals = np.empty(BLOCK, np.uint32), np.zeros((len(sums), BLOCK))
        n_rows = cells.shape[1]
        for first in range(0, n_rows, BLOCK) if fill else [0]:
            last = min(first + BLOCK, n_rows) if fill else n_rows
            if fill:
                fill(first, last, planes[self.bins.columns.searchsorted(len(cells)) :])
            _add_trees(self, cells, first, last, sums, planes, slots, fours, places, totals)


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


def _ranges(ensemble: Ensemble, plane_columns: IntArray) -> AnyArray:
    """Node, plane, first and last byte of every range of bins that goes right."""
    ranges: list[AnyArray] = [np.empty((4, 0), dtype=np.int64)]
    for column, nodes in ensemble.splits.items():
        plane, missing_left = plane_columns.searchsorted(column), ensemble.missing_left[nodes]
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
        by_pass = by_tree.reshape(-1, SLOTS, per_slot, radix)
        used = np.flatnonzero(by_pass.any(axis=(1, 2, 3)))
        table = by_pass[used, :, 0]
        for digit in range(1, per_slot):
            table = by_pass[used, :, digit, :, None] + table[:, :, None, :]
            table = table.reshape(len(used), SLOTS, radix ** (digit + 1))
        tables.append(table)
        passes.append(used)
        outputs.append(np.full(len(used), output))
    owner = np.concatenate(passes)
    order = np.argsort(owner, kind="stable")
    starts = np.searchsorted(owner[order], np.arange(n_slots // SLOTS + 1))
    joined = np.ascontiguousarray(np.concatenate(tables)[order])
    return joined, np.concatenate(outputs)[order], starts


@strict_kernel
def _add_trees(
    sweep: Sweep,
    cells: FloatArray,
    first: int,
    last: int,
    sums: FloatArray,
    planes: AnyArray,
    slots: AnyArray,
    fours: AnyArray,
    places: AnyArray,
    totals: FloatArray,
) -> None:
    columns, low, scale, grid, first_stride, edges = sweep.bins
    for start in range(first, last, BLOCK):
        stop = min(start + BLOCK, last)
        for plane in range(len(columns)):
            if columns[plane] >= len(cells):
                break
            x = cells[columns[plane]][start:stop]
            _find_places(x, low[plane], scale[plane], places)
            _find_bins(x, places, grid[plane], first_stride[plane], edges[plane], planes[plane])
        width = (stop - start + 127) // 128 * 128  # whole vectors; the excess is never read
        for number in range(len(sweep.table_start) - 1):
            _find_leaves(sweep, number, planes, slots, width)
            for table in range(sweep.table_start[number], sweep.table_start[number + 1]):
                _look_up(sweep.tables[table], fours, totals[sweep.table_output[table]], width)
        for output in range(len(sums)):
            block = sums[output][start:stop]
            for row in range(len(block)):
                block[row] += totals[output, row]
                totals[output, row] = 0


@strict_kernel
def _find_places(x: FloatArray, low: float, scale: float, places: AnyArray) -> None:
    for row in range(len(x)):
        place = (x[row] - low) * scale
        place = 0.0 if place < 0 else place
        place = GRID - 1.0 if place > GRID - 1 else place
        places[row] = np.int32(place if place < GRID else float(GRID))  # NaN comes last


@strict_kernel
def _find_bins(
    x: FloatArray, places: AnyArray, grid: AnyArray, stride: int, edges: FloatArray, bins: AnyArray
) -> None:
    """A binary search that starts from the count of edges before the cell's place in the grid."""
    if stride == 1:
        for row in range(len(x)):
            passed = grid[places[row]]
            bins[row] = passed + (edges[passed] < x[row])
        return
    for row in range(len(x)):
        bins[row] = grid[places[row]]
    while stride:
        ahead = edges[stride - 1 :]
        for row in range(len(x)):
            bins[row] += stride * (ahead[bins[row]] < x[row])
        stride //= 2


@strict_kernel
def _find_leaves(sweep: Sweep, number: int, planes: AnyArray, slots: AnyArray, width: int) -> None:
    """One pass. Steps go two at a time, to halve the trips to memory. Taking one twice does no
    harm."""
    steps, trees_per_slot = sweep.steps, sweep.trees_per_slot
    step_start = sweep.step_start[number * SLOTS * trees_per_slot :]
    for tree in range(SLOTS * trees_per_slot):
        slot, shared = tree // trees_per_slot, tree % trees_per_slot > 0
        place, stop = np.uint64(SLOTS if shared else slot), step_start[tree + 1]
        for row in range(width):
            slots[place, row] = 0
        for a in range(step_start[tree], stop, 2):
            b = min(a + 1, stop - 1)
            plane_a, plane_b = np.uint64(sweep.planes[a]), np.uint64(sweep.planes[b])
            shift_a, floor_a, from_a, to_a = steps[a, 0], steps[a, 1], steps[a, 2], steps[a, 3]
            shift_b, floor_b, from_b, to_b = steps[b, 0], steps[b, 1], steps[b, 2], steps[b, 3]
            if sweep.symmetric:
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
                slots[slot, row] += slots[SLOTS, row]


@strict_kernel
def _look_up(table: FloatArray, fours: AnyArray, totals: FloatArray, width: int) -> None:
    """`fours` are the slots, four rows to a number: reading memory is what limits this loop."""
    bits = np.iinfo(fours.dtype).bits // 4
    mask = np.uint64((1 << bits) - 1)
    for four in range(width // 4):
        a = b = c = d = 0.0
        for slot in range(SLOTS):
            leaves = np.uint64(fours[slot * (BLOCK // 4) + four])
            a += table[slot, leaves & mask]
            b += table[slot, leaves >> bits & mask]
            c += table[slot, leaves >> 2 * bits & mask]
            d += table[slot, leaves >> 3 * bits]
        totals[4 * four] += a
        totals[4 * four + 1] += b
        totals[4 * four + 2] += c
        totals[4 * four + 3] += d
