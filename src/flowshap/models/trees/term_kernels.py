"""The loops of `terms.py`, which explains them and lays out their arrays."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from flowshap.jit import strict_kernel
from flowshap.types import AnyArray, BoolArray, FloatArray, IntArray

MERGED_BITS = 20
"""Longer patterns seldom repeat, and are not merged."""


@strict_kernel
def _descend(split: AnyArray, left_levels: BoolArray, x: FloatArray, shelves: AnyArray) -> None:
    """From the patterns at a node, those at its larger side, in place, and at its smaller side."""
    here, smaller = shelves[split["shelf"]], shelves[split["shelf"] + 1]
    if split["is_root"]:
        for row in range(len(x)):
            here[row] = 0
    bit, none = np.uint64(1) << np.uint64(split["bit"]), np.uint64(0)
    if_left, if_right = (none, bit) if split["smaller_left"] else (bit, none)
    threshold, start, missing_left = split["threshold"], split["level_start"], split["missing_left"]
    if start < 0:
        for row in range(len(x)):
            left = (x[row] <= threshold) | (missing_left & (x[row] != x[row]))
            fails = if_left if left else if_right
            smaller[row], here[row] = here[row] | fails, here[row] | (fails ^ bit)
    else:
        for row in range(len(x)):
            left = left_levels[start + np.int64(x[row])] if x[row] == x[row] else missing_left
            fails = if_left if left else if_right
            smaller[row], here[row] = here[row] | fails, here[row] | (fails ^ bit)


@strict_kernel
def _merge(
    patterns: AnyArray, width: int, seen: AnyArray, distinct: AnyArray, ids: AnyArray
) -> int:
    """Number the distinct patterns, and return how many there are. `seen` is left all zero."""
    if width > MERGED_BITS:
        for row in range(len(patterns)):
            distinct[row], ids[row] = patterns[row], row
        return len(patterns)
    count = 0
    for row in range(len(patterns)):
        pattern = patterns[row]
        if not seen[pattern]:
            distinct[count] = pattern
            count += 1
            seen[pattern] = count
        ids[row] = seen[pattern] - 1
    for index in range(count):
        seen[distinct[index]] = 0
    return count


@strict_kernel
def tally_patterns(
    splits: AnyArray,
    left_levels: BoolArray,
    cells: FloatArray,
    row_weights: FloatArray,
    shelves: AnyArray,
    seen: AnyArray,
    distinct: AnyArray,
    ids: AnyArray,
    start: IntArray,
    patterns: AnyArray,
    weights: FloatArray,
) -> None:
    for term in range(len(splits)):
        split, first = splits[term], np.uint64(start[term])
        _descend(split, left_levels, cells[split["column"]], shelves)
        count = _merge(shelves[split["shelf"] + 1], split["width"], seen, distinct, ids)
        start[term + 1] = start[term] + count
        for index in range(count):
            patterns[start[term] + index] = distinct[index]
        for row in range(len(ids)):
            weights[first + ids[row]] += row_weights[row]


@strict_kernel
def _index(patterns: AnyArray, width: int, failing: AnyArray, sizes: AnyArray) -> None:
    """Set out, in words of 64 patterns, which fail each player, and last which do not exist."""
    for word in range(len(patterns) // 64 + 1):
        count = min(64, len(patterns) - 64 * word)
        for bit in range(width):
            members = np.uint64(0)
            for index in range(count):
                fails = (np.uint64(patterns[64 * word + index]) >> np.uint64(bit)) & np.uint64(1)
                members |= fails << np.uint64(index)
            failing[word, bit] = members
        failing[word, width] = ~np.uint64(0) << np.uint64(count) if count < 64 else np.uint64(0)
    for index in range(len(patterns)):
        sizes[index] = _bit_count(np.uint64(patterns[index]))


@strict_kernel
def _bit_count(bits: np.uint64) -> int:
    count = 0
    while bits:
        bits &= bits - np.uint64(1)
        count += 1
    return count


@strict_kernel
def add_term_credit(
    splits: AnyArray,
    gains: FloatArray,
    left_levels: BoolArray,
    start: IntArray,
    all_patterns: AnyArray,
    all_weights: FloatArray,
    cells: FloatArray,
    credit: FloatArray,
    shelves: AnyArray,
    seen: AnyArray,
    distinct: AnyArray,
    ids: AnyArray,
    players: IntArray,
    failing: AnyArray,
    sizes: AnyArray,
    table: FloatArray,
    share: FloatArray,
) -> None:
    for term in range(len(splits)):
        split = splits[term]
        width, players[split["bit"]] = split["width"], split["player"]
        _descend(split, left_levels, cells[split["column"]], shelves)
        count = _merge(shelves[split["shelf"] + 1], width, seen, distinct, ids)
        patterns = all_patterns[start[term] : start[term + 1]]
        _index(patterns, width, failing, sizes)
        weights = all_weights[start[term] :]
        _tabulate(distinct[:count], width, patterns, weights, failing, sizes, share, table)
        for output in range(gains.shape[1]):
            gain = gains[term, output]
            for bit in range(width if gain else 0):
                earned, total = table[bit], credit[output, players[bit]]
                for row in range(len(ids)):
                    total[row] += gain * earned[ids[row]]


@strict_kernel
def _tabulate(
    distinct: AnyArray,
    width: int,
    patterns: AnyArray,
    weights: FloatArray,
    failing: AnyArray,
    sizes: AnyArray,
    share: FloatArray,
    table: FloatArray,
) -> None:
    """Each player's share of the gain, for each of the explained rows' `distinct` patterns."""
    one = np.uint64(1)
    for bit in range(width):
        for index in range(len(distinct)):
            table[bit, index] = 0.0
    for index in range(len(distinct)):
        own, lost = np.uint64(distinct[index]), 0.0
        m = np.uint64(_bit_count(own))
        for word in range(len(patterns) // 64 + 1):
            barred, bits = failing[word, width], own
            while bits:
                barred |= failing[word, trailing_zeros(bits)]
                bits &= bits - one
            partners = ~barred
            while partners:
                other = np.uint64(64 * word) + trailing_zeros(partners)
                partners &= partners - one
                lost += weights[other] * share[sizes[other], m]
                earned, bits = weights[other] * share[m, sizes[other]], np.uint64(patterns[other])
                while bits:
                    table[trailing_zeros(bits), index] += earned
                    bits &= bits - one
        while own:
            table[trailing_zeros(own), index] = -lost
            own &= own - one
