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


class Moves(NamedTuple):
    """The changes that take a cell to another bin, plane by plane. Each plane's moves end in a row
    that is never reached."""

    current: IntArray
    """For each plane, the move that holds in the rows that were last followed."""
    rows: IntArray
    bins: AnyArray


@strict_kernel
def bin_cells(bins: Bins, cells: FloatArray, first: int, last: int, planes: AnyArray) -> None:
    """Fill `planes`, blocks x planes x `LINE`, for some rows of `cells`, which is columns x rows.
    The planes of any further columns are left as they are."""
    places = np.empty(BLOCK, np.uint32)
    for block, start in enumerate(range(first, last, BLOCK)):
        for plane, column in enumerate(bins.columns):
            if column < len(cells):
                x = cells[column][start : min(start + BLOCK, last)]
                _find_bins(bins, plane, x, places, planes[block, plane])


@strict_kernel
def bin_changes(bins: Bins, changes: Changes) -> tuple[Moves, IntArray]:
    """A row with the same bins as the one before is left out, and the rest are numbered anew. Each
    old row's new number comes second."""
    starts, rows, cells, n_rows = changes
    room = len(bins.columns)
    for column in bins.columns:
        room += starts[column + 1] - starts[column]
    current = np.empty(len(bins.columns), np.uintp)
    moves = Moves(current, np.empty(room, np.uint32), np.empty(room, np.uint8))
    places, found = np.empty(BLOCK, np.uint32), np.empty(BLOCK, np.uint8)
    new_row, count = np.zeros(n_rows + 2, np.uint32), np.uintp(0)
    for plane, column in enumerate(bins.columns):
        current[plane], before = count, -1
        for start in range(starts[column], starts[column + 1], BLOCK):
            x, own_rows = cells[start : min(start + BLOCK, starts[column + 1])], rows[start:]
            _find_bins(bins, plane, x, places, found)
            for change in range(len(x)):
                moves.rows[count], moves.bins[count] = own_rows[change], found[change]
                count, before = count + np.uintp(found[change] != before), found[change]
        moves.rows[count], count = n_rows + 1, count + np.uintp(1)
    for row in moves.rows[:count]:
        new_row[row] = 1
    new_row[0] = latest = 0
    for row in range(len(new_row)):
        new_row[row] = latest = latest + new_row[row]
    for move in range(count):
        moves.rows[move] = new_row[moves.rows[move]]
    return moves, new_row[:n_rows]


@strict_bare_kernel
def follow_moves(moves: Moves, first: int, last: int, planes: AnyArray) -> None:
    """As `bin_cells`, for the rows that come next. A bin is written into the rows ahead too, where
    later moves write over it."""
    current, rows, bins = moves
    for block, start in enumerate(range(first, last, BLOCK)):
        stop = min(start + BLOCK, last)
        for plane, move in enumerate(current):
            row, line = start, (block * len(current) + plane) * LINE - start
            while row < stop:
                repeat_byte(planes, line + row, bins[move])
                reach, ahead = min(row + WORD, stop), int(rows[move + np.uintp(1)])
                move, row = move + np.uintp(ahead < reach), ahead if ahead < reach else reach
            current[plane] = move


@strict_bare_kernel
def _place(x: float, low: float, scale: float) -> np.uint32:
    place = (x - low) * scale
    place = 0.0 if place < 0 else place
    place = GRID - 1.0 if place > GRID - 1 else place
    return np.uint32(np.int32(place if place < GRID else float(GRID)))  # NaN comes last


@strict_bare_kernel
def _find_bins(bins: Bins, plane: int, x: FloatArray, places: AnyArray, found: AnyArray) -> None:
    """A binary search that starts from the count of edges before the cell's place in the grid."""
    low, scale, stride = bins.low[plane], bins.scale[plane], bins.first_stride[plane]
    grid, edges = bins.grid[plane], bins.edges[plane]
    for row in range(len(x)):
        places[row] = _place(x[row], low, scale)
    if stride == 1:
        for row in range(len(x)):
            passed = grid[places[row]]
            found[row] = passed + (edges[passed] < x[row])
        return
    for row in range(len(x)):
        found[row] = grid[places[row]]
    while stride:
        ahead = edges[stride - 1 :]
        for row in range(len(x)):
            found[row] += stride * (ahead[found[row]] < x[row])
        stride //= 2
