"""The loops of `terms.py`, which explains them and lays out their arrays."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from flowshap.jit import strict_kernel
from flowshap.types import AnyArray, BoolArray, FloatArray, IntArray
from flowshap.vectors import bit_count

MERGED_BITS = 20
"""Longer patterns seldom repeat, and are not merged."""
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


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
    patterns: AnyArray, n_rows: int, width: int, seen: AnyArray, distinct: AnyArray, ids: AnyArray
) -> int:
    """Number the distinct patterns, and return how many there are. `seen` is left all zero."""
    if width > MERGED_BITS:
        for row in range(n_rows):
            distinct[row], ids[row] = patterns[row], row
        return n_rows
    count = 0
    for row in range(n_rows):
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
        count = _merge(shelves[split["shelf"] + 1], len(ids), split["width"], seen, distinct, ids)
        start[term + 1] = start[term] + count
        for index in range(count):
            patterns[start[term] + index] = distinct[index]
        for row in range(len(ids)):
            weights[first + ids[row]] += row_weights[row]


@strict_kernel
def _index(patterns: AnyArray, width: int, failing: AnyArray) -> None:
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


@strict_kernel
def _partners(own: np.uint64, patterns: AnyArray, word: int) -> np.uint64:
    """Which of a word of patterns fail none of the same players, without `_index`."""
    found, first = np.uint64(0), np.uint64(64 * word)
    for index in range(np.uint64(min(64, len(patterns) - 64 * word))):
        found |= np.uint64(not np.uint64(patterns[first + index]) & own) << index
    return found


@strict_kernel
def _number_keys(keys: AnyArray, places: AnyArray, distinct: AnyArray, ids: AnyArray) -> int:
    """As `_merge`, for any 64 bits, but `distinct` starts at 1. `places` is a hash table whose size
    is a power of two."""
    for place in range(len(places)):
        places[place] = 0
    count, last = np.uint32(0), np.uint64(len(places) - 1)
    shift = np.uint64(64) - trailing_zeros(np.uint64(len(places)))
    for row in range(len(ids)):
        key = keys[row]
        place = (key * _GOLDEN_RATIO) >> shift
        while places[place] and distinct[places[place]] != key:
            place = (place + np.uint64(1)) & last
        if not places[place]:
            count += np.uint32(1)
            places[place], distinct[count] = count, key
        ids[row] = places[place] - np.uint32(1)
    return int(count)


@strict_kernel
def add_term_credit(
    splits: AnyArray,
    gains: FloatArray,
    left_levels: BoolArray,
    start: IntArray,
    all_patterns: AnyArray,
    all_weights: FloatArray,
    cells: FloatArray,
    pair_terms: IntArray,
    credit: FloatArray,
    shelves: AnyArray,
    seen: AnyArray,
    distinct: AnyArray,
    ids: AnyArray,
    failing: AnyArray,
    table: FloatArray,
    sums: FloatArray,
    sum_of_line: IntArray,
    lists: IntArray,
    words: AnyArray,
    places: AnyArray,
    kind_of_row: AnyArray,
    share: FloatArray,
) -> None:
    """A run of terms at a time: sort the rows into kinds, sum for each kind, and hand the sums out.
    `credit` has a line for each output and each player or pair."""
    n_rows, n_terms, pairs = cells.shape[1], len(credit) // gains.shape[1], len(pair_terms) > 0
    players, lines, summed, keys, kinds = lists[0], lists[1], lists[2], words[0], words[1]
    stop = np.int64(0)
    while stop < len(splits):
        first, used = stop, 0
        for row in range(n_rows):
            keys[row] = 0
        while stop == first or (stop < len(splits) and not splits[stop]["starts_run"]):
            split = splits[stop]
            _descend(split, left_levels, cells[split["column"]], shelves)
            shelf = shelves[split["shelf"] + 1]
            for row in range(n_rows):
                keys[row] |= np.uint64(shelf[row]) << np.uint64(used)
            stop, used = stop + 1, used + split["width"]
        n_kinds, n_sums, used = _number_keys(keys, places, kinds, kind_of_row), 0, 0

        for term in range(first, stop):
            split = splits[term]
            width, players[split["bit"]] = split["width"], split["player"]
            mask = ~np.uint64(0) >> np.uint64(64 - width)
            for kind in range(n_kinds):
                keys[kind] = (kinds[kind + 1] >> np.uint64(used)) & mask
            used += width
            count = _merge(keys, n_kinds, width, seen, distinct, ids)
            theirs, weights = (
                all_patterns[start[term] : start[term + 1]],
                all_weights[start[term] :],
            )
            _tabulate(distinct[:count], width, pairs, theirs, weights, failing, share, table)
            n_lines = width
            for bit in range(width):
                lines[bit] = players[bit]
                for other in range(bit if pairs else 0):
                    lines[n_lines] = pair_terms[players[bit], players[other]]
                    n_lines += 1
            for output in range(gains.shape[1]):
                gain = gains[term, output]
                for index in range(n_lines if gain else 0):
                    line = output * n_terms + lines[index]
                    if sum_of_line[line] < 0:
                        sum_of_line[line], summed[n_sums] = n_sums, line
                        for kind in range(n_kinds):
                            sums[n_sums, kind] = 0.0
                        n_sums += 1
                    earned, total = table[index], sums[sum_of_line[line]]
                    for kind in range(n_kinds):
                        total[kind] += gain * earned[ids[kind]]

        for index in range(n_sums):
            earned, total = sums[index], credit[summed[index]]
            sum_of_line[summed[index]] = -1
            for row in range(n_rows):
                total[row] += earned[kind_of_row[row]]


@strict_kernel
def _tabulate(
    distinct: AnyArray,
    width: int,
    pairs: bool,
    patterns: AnyArray,
    weights: FloatArray,
    failing: AnyArray,
    share: FloatArray,
    table: FloatArray,
) -> None:
    """Each player's share of the gain, and after those each pair's, for each of the explained
    rows' `distinct` patterns. The last lines of `table` are for working in."""
    one, across = np.uint64(1), np.uint64(len(table) - width)
    indexed = len(distinct) > width  # for fewer, the index takes longer than it saves
    if indexed:
        _index(patterns, width, failing)
    for line in range(width * (width + 1) // 2 if pairs else width):
        for index in range(len(distinct)):
            table[line, index] = 0.0
    for index in range(len(distinct)):
        own, lost, both_lose = np.uint64(distinct[index]), 0.0, 0.0
        m = np.uint64(bit_count(own))
        for place in range(width if pairs else 0):
            table[across + np.uint64(place), 0] = 0.0
        for word in range(len(patterns) // 64 + 1):
            if indexed:
                partners, bits = ~failing[word, width], own
                while bits:
                    partners &= ~failing[word, trailing_zeros(bits)]
                    bits &= bits - one
            else:
                partners = _partners(own, patterns, word)
            while partners:
                other = np.uint64(64 * word) + trailing_zeros(partners)
                partners &= partners - one
                n, weight = np.uint64(bit_count(np.uint64(patterns[other]))), weights[other]
                lost += weight * share[n, m]
                earned, bits = weight * share[m, n], np.uint64(patterns[other])
                if pairs and m > one:
                    both_lose += weight * share[n, m - one]
                while bits:
                    bit = trailing_zeros(bits)
                    table[bit, index] += earned
                    bits &= bits - one
                    if pairs:
                        table[across + bit, 0] -= weight * share[m - one, n] if m else 0.0
                        both_earn, later = weight * share[m, n - one], bits
                        while later:
                            table[_pair_line(width, bit, trailing_zeros(later)), index] += both_earn
                            later &= later - one
        bits = own
        while bits:
            bit = trailing_zeros(bits)
            table[bit, index] = -lost
            bits &= bits - one
            for place in range(width if pairs else 0):
                second = np.uint64(place)
                if second != bit:
                    pair = _pair_line(width, min(bit, second), max(bit, second))
                    loses = (own >> second) & one
                    table[pair, index] = both_lose if loses else table[across + second, 0]


@strict_kernel
def _pair_line(width: int, low: np.uint64, high: np.uint64) -> np.uint64:
    return np.uint64(width) + ((high * high - high) >> np.uint64(1)) + low
