"""The loops of `sweep.py`, which lays out their arrays."""

import numpy as np

from flowshap.jit import strict_kernel
from flowshap.types import AnyArray, FloatArray, IntArray

BLOCK = 1024
GRID = 1024
SLOTS = 8
"""Bytes per row that are filled before their values are looked up, all in one pass."""


@strict_kernel
def add_trees(
    cells: FloatArray,
    sums: FloatArray,
    planes: AnyArray,
    slots: AnyArray,
    fours: AnyArray,
    places: AnyArray,
    totals: FloatArray,
    columns: IntArray,
    low: FloatArray,
    scale: FloatArray,
    grid: IntArray,
    first_stride: IntArray,
    edges: FloatArray,
    step_planes: IntArray,
    steps: AnyArray,
    symmetric: bool,
    step_start: IntArray,
    trees_per_slot: int,
    tables: FloatArray,
    table_output: IntArray,
    table_start: IntArray,
) -> None:
    for start in range(0, cells.shape[1], BLOCK):
        stop = min(start + BLOCK, cells.shape[1])
        for plane in range(len(columns)):
            x = cells[columns[plane]][start:stop]
            _find_places(x, low[plane], scale[plane], places)
            _find_bins(x, places, grid[plane], first_stride[plane], edges[plane], planes[plane])
        width = (stop - start + 127) // 128 * 128  # whole vectors; the excess is never read
        for sweep in range(len(table_start) - 1):
            trees = step_start[sweep * SLOTS * trees_per_slot :]
            _find_leaves(planes, step_planes, steps, symmetric, trees, trees_per_slot, slots, width)
            for table in range(table_start[sweep], table_start[sweep + 1]):
                _look_up(tables[table], fours, totals[table_output[table]], width)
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
    for tree in range(SLOTS * trees_per_slot):
        slot, shared = tree // trees_per_slot, tree % trees_per_slot > 0
        place, stop = np.uint64(SLOTS if shared else slot), step_start[tree + 1]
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
