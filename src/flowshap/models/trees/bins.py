"""Cells as one-byte bins, which is all that trees of up to 256 leaves read of them.

The bins of a block of rows lie in *planes*, one for each column that is read. A column with more
bins than a byte can hold takes several.
"""

from typing import NamedTuple, Self

import numpy as np

from flowshap.jit import strict_bare_kernel, strict_kernel
from flowshap.models.changes import Changes
from flowshap.models.trees.bit_masks import WORD, repeat_byte
from flowshap.types import AnyArray, FloatArray, IntArray

BLOCK = 1024
LINE = BLOCK + WORD
"""A plane's length, with room to write past its end."""
GRID = 1024
PLANE = 253
"""Bins per byte. The other three values mean lower, higher and missing."""
HIGHER, MISSING = 254, 255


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
            (column, np.append(-np.inf, ends)[start : start + HIGHER])
            for column, ends in edges.items()
            for start in range(0, len(ends) + 1, PLANE)
        ]
        low, scale = np.zeros(len(planes)), np.ones(len(planes))
        grid = np.full((len(planes), GRID + 1), MISSING, dtype=np.uint8)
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


@strict_kernel
def bin_cells(bins: Bins, cells: FloatArray, first: int, last: int, planes: AnyArray) -> None:
    """Fill `planes`, blocks x planes x `LINE`, for some rows of `cells`, which is columns x rows.
    The planes of any further columns are left as they are."""
    columns, low, scale, grid, first_stride, edges = bins
    places = np.empty(BLOCK, np.uint32)
    for block, start in enumerate(range(first, last, BLOCK)):
        for plane in range(len(columns)):
            if columns[plane] >= len(cells):
                break
            x = cells[columns[plane]][start : min(start + BLOCK, last)]
            own_low, own_scale = low[plane], scale[plane]
            for row in range(len(x)):
                places[row] = _place(x[row], own_low, own_scale)
            line = planes[block, plane]
            _find_bins(x, places, grid[plane], first_stride[plane], edges[plane], line)


@strict_kernel
def bin_changes(
    bins: Bins, changes: Changes, plane_start: IntArray, current: AnyArray
) -> tuple[IntArray, IntArray]:
    """The changes that move a plane from its `current` bin, each as a row, the plane and the bin.
    Those rows leave out any that has the bins of the one before, so each old row's new number comes
    second."""
    _, low, scale, grid, first_stride, edges = bins
    most_planes, least_stride = 0, 1
    for column in range(changes.n_columns):
        most_planes = max(most_planes, plane_start[column + 1] - np.intp(plane_start[column]))
    for stride in first_stride:  # a needless step is quicker than a wrong guess
        least_stride = min(max(least_stride, stride), 2)
    moves = np.empty((len(changes.rows) * most_planes + 1, 3), np.uint32)
    new_row, n_moves, latest, counted = np.empty(changes.n_rows + 1, np.uint32), np.uintp(0), 0, 0
    for change in range(len(changes.rows)):
        row, column, x = changes.rows[change], changes.columns[change], changes.cells[change]
        for plane in range(plane_start[column], plane_start[column + np.uint32(1)]):
            stride = max(first_stride[plane], least_stride)
            passed = np.intp(grid[plane, _place(x, low[plane], scale[plane])])
            while stride:
                passed += stride * (edges[plane, np.uintp(passed + stride - 1)] < x)
                stride >>= 1
            moved, current[plane] = passed != current[plane], passed
            first_in_row = int(moved & (row != counted))
            latest, counted = latest + first_in_row, counted + (row - counted) * first_in_row
            moves[n_moves, 0], moves[n_moves, 1], moves[n_moves, 2] = latest, plane, passed
            n_moves += np.uintp(moved)
        new_row[row] = latest
    return moves[:n_moves], new_row[:-1]


@strict_bare_kernel
def follow_moves(
    moves: IntArray, current: AnyArray, first: int, last: int, planes: AnyArray
) -> int:
    """As `bin_cells`, from the `moves` of those rows on. `current` holds the bins of the row
    before, and is kept up to date. A new bin is written into the rows ahead too, where later moves
    write over it. Returns how many moves it took."""
    move = 0
    for start in range(first, last, WORD):
        at = (start - first) // BLOCK * len(current) * LINE + (start - first) % BLOCK
        for plane in range(len(current)):
            repeat_byte(planes, at + plane * LINE, current[plane])
        while move < len(moves) and moves[np.uintp(move), 0] < start + WORD:
            row, own, new = moves[np.uintp(move)]
            current[own], move = new, move + 1
            repeat_byte(planes, at + own * LINE + row - start, new)
    return move


@strict_bare_kernel
def _place(x: float, low: float, scale: float) -> np.uint32:
    place = (x - low) * scale
    place = 0.0 if place < 0 else place
    place = GRID - 1.0 if place > GRID - 1 else place
    return np.uint32(np.int32(place if place < GRID else float(GRID)))  # NaN comes last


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
