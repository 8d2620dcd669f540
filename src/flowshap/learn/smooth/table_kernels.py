"""The loops that read tables of coefficients, a block of rows at a time."""

from math import factorial

import numpy as np

from flowshap.jit import strict_bare_kernel, strict_inlined_kernel, strict_kernel
from flowshap.learn.smooth.packed import (
    FLAT_ENDS,
    LEVELS,
    OUTPUT_LANES,
    PackedTerms,
    PackedVersions,
)
from flowshap.limits import VECTOR_WIDTH
from flowshap.types import AnyArray, BoolArray, FloatArray, IntArray
from flowshap.vectors import load, maximum, minimum, store, where

_BLOCK = 5 * VECTOR_WIDTH
"""No power of two, at which a block's lines would all compete for one place in the cache."""
_FEW_KNOTS = 12
_MOST_LOG, _LEAST_LOG = 40.0, -700.0
_LEAST_ODDS = float(np.exp(-_MOST_LOG))
_LOG_2_HIGH, _LOG_2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_SERIES = tuple(1 / factorial(power) for power in range(13, -1, -1))
_ROUNDER = 1.5 * 2.0**52
"""Adding it leaves the nearest whole number in a float's last bits."""


@strict_kernel
def _count_below(knots: FloatArray, cells: FloatArray, counts: IntArray) -> None:
    """For each cell, how many of the ascending knots are at most it. All cells take each step of
    the search together, so that none waits for its own last comparison."""
    counts[:], size = 0, len(knots)
    if size <= _FEW_KNOTS:
        for knot in knots:
            for row in range(len(cells)):
                counts[row] += knot <= cells[row]
        return
    size += 1
    while size > 1:
        half = size >> 1
        for row in range(len(cells)):
            counts[row] += half * (knots[np.uintp(counts[row] + half - 1)] <= cells[row])
        size -= half


@strict_kernel
def interpolate(cells: FloatArray, knots: FloatArray, values: FloatArray) -> FloatArray:
    """A piecewise-linear function that runs on straight past its ends."""
    found, place = np.empty(len(cells)), np.empty(_BLOCK, dtype=np.intp)
    slopes = (values[1:] - values[:-1]) / (knots[1:] - knots[:-1])
    for first in range(0, len(cells), _BLOCK):
        line, own = cells[first : first + _BLOCK], found[first:]
        _count_below(knots[1:-1], line, place)
        for row in range(len(line)):
            at = np.uintp(place[row])
            own[row] = values[at] + slopes[at] * (line[row] - knots[at])
    return found


@strict_bare_kernel
def multiply_forms(forms: FloatArray, cells: FloatArray, n_rows: int, room: FloatArray) -> None:
    """For the first rows of `cells`, which is columns x rows. The product goes in `room[0]`."""
    for row in range(n_rows):
        room[0, row] = 1
    for form in range(len(forms)):
        for row in range(n_rows):
            room[1, row] = forms[form, -1]
        for column in range(forms.shape[1] - 1):
            slope = forms[form, column]
            for row in range(n_rows * (slope != 0)):
                room[1, row] += slope * cells[column, row]
        for row in range(n_rows):
            room[0, row] *= room[1, row]


@strict_bare_kernel
def _locate(
    terms: PackedTerms,
    wanted: BoolArray,
    rows: FloatArray,
    lines: FloatArray,
    place: IntArray,
    share: FloatArray,
) -> None:
    """For each `wanted` axis and a block of rows, a knot beside the cell, and the shares of that
    knot and the next. Both are 0 for a missing cell or an unknown level. The last axis is a
    constant. `lines` is room for the columns and two more."""
    n_rows, n_columns = rows.shape
    for column in range(n_columns):
        for row in range(n_rows):
            lines[column, row] = rows[row, column]
    for axis in range(len(terms.column)):
        if not wanted[axis]:
            continue
        knots = terms.knots[terms.knot_start[axis] : terms.knot_start[axis + 1]]
        column, mode = terms.column[axis], terms.mode[axis]
        if column < 0:
            forms = terms.forms[terms.form_start[column - 1] : terms.form_start[column]]
            multiply_forms(forms, lines, n_rows, lines[n_columns:])
            column = n_columns
        least, most = (0.0, 1.0) if mode == FLAT_ENDS else (-np.inf, np.inf)
        last = len(knots) - 1 - (mode != LEVELS)
        for row in range(0, n_rows, VECTOR_WIDTH):
            x = load(lines, (column, row))
            missing = x != x
            at, below = where(missing, last, last), where(missing, knots[last], knots[last])
            above = where(missing, knots[-1], knots[-1])
            for knot in range(last - 1, -1, -1):
                end = knots[knot + (mode != LEVELS)]
                within = x <= end
                at, below = where(within, knot, at), where(within, knots[knot], below)
                above = where(within, end, above)
            store(place, (axis, row), at)
            if mode == LEVELS:
                store(share, (axis, 0, row), where(x != below, 0.0, 1.0))
                continue
            way = minimum(maximum((x - below) / (above - below), least), most)
            store(share, (axis, 0, row), where(missing, 0.0, way * -1.0 + 1.0))
            store(share, (axis, 1, row), where(missing, 0.0, way))


@strict_kernel
def _room(terms: PackedTerms, n_columns: int) -> tuple[FloatArray, IntArray, FloatArray]:
    """The last three arguments of `_locate`."""
    n_axes = len(terms.column) + 1
    place, share = np.zeros((n_axes, _BLOCK), np.int32), np.empty((n_axes, 2, _BLOCK))
    for row in range(_BLOCK):
        share[-1, 0, row] = 1
    return np.zeros((n_columns + 2, _BLOCK)), place, share


@strict_kernel
def design(terms: PackedTerms, rows: FloatArray) -> tuple[IntArray, FloatArray]:
    """Rows x entries: the coefficients that each row reads, and by how much."""
    (lines, place, share), every = _room(terms, rows.shape[1]), np.ones(len(terms.column), np.bool_)
    index = np.empty((len(rows), len(terms.entries)), dtype=np.int32)
    value = np.empty(index.shape)
    for first in range(0, len(rows), _BLOCK):
        _locate(terms, every, rows[first : first + _BLOCK], lines, place, share)
        for entry, (start, stride, a, side_a, b, side_b) in enumerate(terms.entries):
            for row in range(min(_BLOCK, len(rows) - first)):
                index[first + row, entry] = start + stride * place[a, row] + place[b, row]
                value[first + row, entry] = share[a, side_a, row] * share[b, side_b, row]
    return index, value


@strict_kernel
def evaluate(terms: PackedTerms, versions: PackedVersions, rows: FloatArray) -> FloatArray:
    """The result of `Distributions.predict`."""
    lines, place, share = _room(terms, rows.shape[1])
    index = np.empty((len(terms.entries), _BLOCK), np.uint32)
    value, fitted = np.empty(index.shape), np.empty((len(rows), versions.width))
    by_row = np.empty(_BLOCK, versions.coefficients.dtype)
    sums = np.empty((versions.coefficients.shape[1] * OUTPUT_LANES, _BLOCK))
    chances, first = np.empty((versions.sides.shape[1] + 1, _BLOCK)), 0
    while first < len(rows):
        last, version = min(first + _BLOCK, len(rows)), 0
        if len(versions.sizes) > 1:
            version, stop, last = int(rows[first, -1]), last, first
            while last < stop and rows[last, -1] == version:
                last += 1
        _locate(terms, versions.axes[version], rows[first:last], lines, place, share)
        n_entries = _weigh(
            terms, versions.entries[version], last - first, place, share, index, value
        )
        tables, n_outputs = versions.coefficients[version], versions.sizes[version, 1]
        numbers = by_row.view(np.float64)
        _add_up(tables, n_outputs, index[:n_entries], value, by_row[: last - first], numbers, sums)
        _assemble(versions, version, sums, chances, fitted[first:last])
        first = last
    return fitted


@strict_inlined_kernel
def _weigh(
    terms: PackedTerms,
    wanted: BoolArray,
    n_rows: int,
    place: IntArray,
    share: FloatArray,
    index: IntArray,
    value: FloatArray,
) -> int:
    """As `design`, but entries x rows, for the `wanted` entries. Returns their number."""
    count = 0
    for entry in range(len(terms.entries)):
        if not wanted[entry]:
            continue
        start, stride, a, side_a, b, side_b = terms.entries[entry]
        at_a, at_b, of_a, of_b = place[a], place[b], share[a, side_a], share[b, side_b]
        for row in range(0, n_rows, VECTOR_WIDTH):
            store(value, (count, row), load(of_a, (row,)) * load(of_b, (row,)))
        for row in range(n_rows):
            index[count, row] = start + stride * at_a[row] + at_b[row]
        count += 1
    return count


@strict_inlined_kernel
def _add_up(
    tables: AnyArray,
    n_outputs: int,
    index: IntArray,
    value: FloatArray,
    by_row: AnyArray,
    numbers: FloatArray,
    sums: FloatArray,
) -> None:
    """Fill in `sums`, outputs x rows. `by_row` is room for vectors, which are the `numbers`."""
    for first in range(0, n_outputs, OUTPUT_LANES):
        table = tables[first // OUTPUT_LANES]
        for row in range(len(by_row)):
            total = load(table, 0) * 0.0
            for entry in range(len(index)):
                total += load(table, index[entry, row]) * value[entry, row]
            store(by_row, row, total)
        for lane in range(min(OUTPUT_LANES, n_outputs - first)):
            line = sums[first + lane]
            for row in range(len(by_row)):
                line[row] = numbers[row * OUTPUT_LANES + lane]


@strict_inlined_kernel
def _assemble(
    versions: PackedVersions,
    version: int,
    sums: FloatArray,
    chances: FloatArray,
    fitted: FloatArray,
) -> None:
    n_splits, n_outputs = versions.sizes[version]
    n_rows, n_levels = len(fitted), n_splits + (n_splits > 0)
    for output in range(n_outputs):
        line = sums[output]
        for row in range(n_rows if output < n_splits or (output - n_splits) % 2 else 0):
            line[row] = _exp(max(min(line[row], _MOST_LOG), _LEAST_LOG))
    for row in range(n_rows):
        chances[0, row] = 1
    for split in range(n_splits):
        kept, parted = versions.sides[version, split]
        odds, stays, leaves = sums[split], chances[kept], chances[parted]
        for row in range(n_rows):
            own = max(odds[row], _LEAST_ODDS)
            stays[row] /= 1 + own
            leaves[row] = stays[row] * own
    n_filled = n_levels + n_outputs - n_splits
    for output in range(n_filled):
        line = chances[output] if output < n_levels else sums[output - n_levels + n_splits]
        for row in range(n_rows):
            fitted[row, output] = line[row]
    for output in range(n_filled, fitted.shape[1]):
        for row in range(n_rows):
            fitted[row, output] = version


@strict_inlined_kernel
def _exp(x: float) -> float:
    """Good to the last bits, and plain arithmetic, so that a loop takes many rows at once."""
    rounded = x * (1 / (_LOG_2_HIGH + _LOG_2_LOW)) + _ROUNDER
    whole = rounded - _ROUNDER
    r = x - whole * _LOG_2_HIGH - whole * _LOG_2_LOW
    series = 0.0
    for coefficient in _SERIES:
        series = series * r + coefficient
    return float(
        series * np.int64(np.float64(rounded).view(np.int64) + 1023 << 52).view(np.float64)
    )
