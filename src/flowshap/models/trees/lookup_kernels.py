"""The loops over the tables of `lookups.py`, for prediction and `values/lookup_marginal.py`."""

from typing import NamedTuple

import numpy as np

from flowshap.jit import strict_kernel
from flowshap.models.trees.lookups import LookupCells, PackedLookups
from flowshap.types import AnyArray, FloatArray, IntArray

_ODD = np.uint64(0x9E3779B97F4A7C15)


class Tree(NamedTuple):
    """A symmetric tree. Split i sets bit i of the leaf's number."""

    splits: AnyArray
    factors: AnyArray
    """Those of all its splits."""
    sides: IntArray
    """Beside them: each one's player, as a bit."""
    value: FloatArray
    """Leaves x outputs."""


class Patterns(NamedTuple):
    """For each coalition of a tree's players, the rows that the tree can tell apart by them."""

    start: IntArray
    rows: AnyArray
    leaves: AnyArray
    weights: FloatArray


@strict_kernel
def _places(tables: PackedLookups, lookup: int, keys: AnyArray) -> None:
    """Replace each key by its place in the lookup's bins."""
    table = tables.tables[lookup]
    if lookup < 0 or table["directory"] < 0:
        return
    known, directory = tables.keys[table["start"] :], tables.directories[table["directory"] :]
    for row in range(len(keys)):
        key = keys[row]
        place = np.uint64(directory[key >> table["shift"]])
        while known[place] < key:
            place += np.uint64(1)
        keys[row] = place if known[place] == key else table["n_keys"]


@strict_kernel
def fill_planes(
    tables: PackedLookups, cells: LookupCells, start: int, stop: int, planes: AnyArray
) -> None:
    """The bins of every input, for the rows from `start` to `stop`."""
    keys = np.empty(stop - start, np.uint64)
    for lookup in range(len(tables.tables)):
        for row in range(len(keys)):
            keys[row] = 0
        for at in range(tables.factor_start[lookup], tables.factor_start[lookup + 1]):
            factor = tables.factors[at]
            codes = tables.codes[factor["start"] :]
            if factor["listed"] >= 0:
                levels = cells.levels[factor["listed"]][start:stop]
                for row in range(len(keys)):
                    keys[row] += codes[levels[row]]
                continue
            x, threshold = cells.numbers[factor["column"]][start:stop], factor["threshold"]
            code, missing_above = codes[1], factor["missing_above"]
            for row in range(len(keys)):
                above = (x[row] > threshold) | (missing_above & (x[row] != x[row]))
                keys[row] += code if above else np.uint64(0)
        _places(tables, lookup, keys)
        for plane in range(tables.plane_start[lookup], tables.plane_start[lookup + 1]):
            bins, line = tables.bins[tables.bin_start[plane] :], planes[plane]
            for row in range(len(keys)):
                line[row] = bins[keys[row]]


@strict_kernel
def _codes(tables: PackedLookups, tree: Tree, cells: LookupCells, rows: AnyArray) -> AnyArray:
    """The tree's factors x rows."""
    found = np.empty((len(tree.factors), len(rows)), np.uint64)
    for at in range(len(tree.factors)):
        factor, line = tree.factors[at], found[at]
        codes = tables.codes[factor["start"] :]
        if factor["listed"] >= 0:
            levels = cells.levels[factor["listed"]]
            for row in range(len(rows)):
                line[row] = codes[levels[rows[row]]]
            continue
        numbers, threshold = cells.numbers[factor["column"]], factor["threshold"]
        for row in range(len(rows)):
            x = numbers[rows[row]]
            line[row] = codes[np.uint8((x > threshold) | (factor["missing_above"] & (x != x)))]
    return found


@strict_kernel
def _partial_keys(
    tree: Tree, depth: int, codes: AnyArray, rows: AnyArray, coalition: int, keys: AnyArray
) -> None:
    """The part of one split's key that comes from a coalition's players."""
    for row in range(len(rows)):
        keys[row] = 0
    for at in range(tree.splits[depth]["first"], tree.splits[depth]["last"]):
        if tree.sides[at] & coalition:
            line = codes[at]
            for row in range(len(rows)):
                keys[row] += line[rows[row]]


@strict_kernel
def _decide(
    tables: PackedLookups, tree: Tree, depth: int, keys: AnyArray, leaves: AnyArray
) -> None:
    split = tree.splits[depth]
    _places(tables, split["lookup"], keys)
    bins, last_left = tables.bins[split["bins"] :], split["last_left"]
    for row in range(len(keys)):
        leaves[row] |= np.uint16(bins[keys[row]] > last_left) << np.uint16(depth)


@strict_kernel
def _decided(tree: Tree, coalition: int) -> int:
    """The splits that read none but a coalition's players, as bits."""
    bits = 0
    for depth in range(len(tree.splits)):
        bits |= (tree.splits[depth]["players"] & ~coalition == 0) << depth
    return bits


@strict_kernel
def _number(marks: AnyArray, ids: AnyArray, firsts: AnyArray) -> int:
    """Number the distinct marks, note where each first comes, and return their count."""
    bits = 2
    while 1 << bits < 2 * len(marks):
        bits += 1
    seen, count, last = np.zeros(1 << bits, np.uint32), 0, np.uint64((1 << bits) - 1)
    for row in range(len(marks)):
        slot = marks[row] * _ODD >> np.uint64(64 - bits)
        while seen[slot] and marks[firsts[seen[slot] - 1]] != marks[row]:
            slot = (slot + np.uint64(1)) & last
        if not seen[slot]:
            firsts[count], seen[slot] = row, count + 1
            count += 1
        ids[row] = seen[slot] - 1
    return count


@strict_kernel
def _mix(marks: AnyArray, keys: AnyArray) -> None:
    """Rows with the same 64-bit mark are taken to be alike, as CatBoost takes its own keys."""
    for row in range(len(marks)):
        mark = (marks[row] ^ keys[row]) * _ODD
        marks[row] = mark ^ mark >> np.uint64(29)


@strict_kernel
def _distinct_rows(
    tables: PackedLookups, tree: Tree, cells: LookupCells
) -> tuple[AnyArray, AnyArray, AnyArray, AnyArray]:
    """The rows that the tree can tell apart in any mix; their codes; their leaves; and which of
    them stands for each row."""
    n_rows = cells.numbers.shape[1]
    rows = np.arange(n_rows).astype(np.uint32)
    codes, leaves = _codes(tables, tree, cells, rows), np.zeros(n_rows, np.uint16)
    keys, marks = np.empty(n_rows, np.uint64), np.zeros(n_rows, np.uint64)
    for depth in range(len(tree.splits)):
        split = tree.splits[depth]
        _partial_keys(tree, depth, codes, rows, -1, keys)
        _decide(tables, tree, depth, keys, leaves)
        if split["players"] & (split["players"] - 1):
            for at in range(split["first"], split["last"]):
                _mix(marks, codes[at])
    for row in range(n_rows):
        marks[row] = marks[row] * _ODD + np.uint64(leaves[row])
    ids, firsts = np.empty(n_rows, np.uint32), np.empty(n_rows, np.uint32)
    firsts = firsts[: _number(marks, ids, firsts)]
    return firsts, _codes(tables, tree, cells, firsts), leaves[firsts], ids


@strict_kernel
def _merge(
    tree: Tree, codes: AnyArray, leaves: AnyArray, coalition: int, ids: AnyArray, firsts: AnyArray
) -> int:
    """`_number`, for rows of which only a coalition's cells count: by the splits that those
    decide, and their parts of the keys of the others."""
    decided, marks = _decided(tree, coalition), np.empty(len(leaves), np.uint64)
    for row in range(len(leaves)):
        marks[row] = np.uint64(leaves[row] & decided) * _ODD
    for depth in range(len(tree.splits)):
        for at in range(tree.splits[depth]["first"], tree.splits[depth]["last"]):
            if tree.sides[at] & coalition and not decided >> depth & 1:
                _mix(marks, codes[at])
    return _number(marks, ids, firsts)


@strict_kernel
def tally(
    tables: PackedLookups,
    tree: Tree,
    n_players: int,
    cells: LookupCells,
    row_weights: FloatArray,
    room: int,
) -> tuple[AnyArray, Patterns]:
    """The background's distinct rows, and the patterns among those. It gives up once they are
    more than `room`."""
    distinct, codes, leaves, ids = _distinct_rows(tables, tree, cells)
    merged = np.zeros(len(distinct))
    size = min(len(distinct) << n_players, room + len(distinct))
    for row in range(len(ids)):
        merged[ids[row]] += row_weights[row]
    start, rows = np.zeros((1 << n_players) + 1, np.int64), np.empty(size, np.uint32)
    weights = np.empty(size)
    for coalition in range(1 << n_players):
        own = weights[start[coalition] :]
        count = _merge(tree, codes, leaves, coalition, ids, rows[start[coalition] :])
        start[coalition + 1] = start[coalition] + count
        for index in range(count):
            own[index] = 0
        for row in range(len(distinct)):
            own[ids[row]] += merged[row]
        if start[coalition + 1] > room:
            start[-1] = start[coalition + 1]
            break
    return distinct, Patterns(start, rows[: start[-1]].copy(), leaves, weights[: start[-1]].copy())


@strict_kernel
def add_credit(
    tables: PackedLookups,
    tree: Tree,
    background: LookupCells,
    distinct: AnyArray,
    patterns: Patterns,
    cells: LookupCells,
    shares: FloatArray,
    targets: IntArray,
    credit: FloatArray,
) -> None:
    """Add to `credit`, outputs x places x rows, at `targets`. `shares` is coalitions x targets."""
    _, codes, leaves, ids = _distinct_rows(tables, tree, cells)
    their_codes, n_outputs = _codes(tables, tree, background, distinct), len(credit)
    own_ids, firsts = np.empty(len(leaves), np.uint32), np.empty(len(leaves), np.uint32)
    earned = np.zeros((n_outputs, len(targets), len(leaves)))
    for known in range(len(shares)):
        count = _merge(tree, codes, leaves, known, own_ids, firsts)
        worths = _worths(tables, tree, codes, leaves, firsts[:count], their_codes, patterns, known)
        for output in range(n_outputs):
            for target in range(len(targets)):
                share, line, worth = shares[known, target], earned[output, target], worths[output]
                for row in range(len(line)):
                    line[row] += share * worth[own_ids[row]]
    for output in range(n_outputs):
        for target in range(len(targets)):
            total, line = credit[output, targets[target]], earned[output, target]
            for row in range(len(ids)):
                total[row] += line[ids[row]]


@strict_kernel
def _worths(
    tables: PackedLookups,
    tree: Tree,
    codes: AnyArray,
    leaves: AnyArray,
    rows: AnyArray,
    their_codes: AnyArray,
    patterns: Patterns,
    known: int,
) -> FloatArray:
    """Outputs x rows: the tree's mean over the background, with the known cells from each row."""
    hidden = len(patterns.start) - 2 - known
    part = slice(patterns.start[hidden], patterns.start[hidden + 1])
    lenders, weights, n_splits = patterns.rows[part], patterns.weights[part], len(tree.splits)
    ours, theirs = _decided(tree, known), _decided(tree, hidden)
    own_keys = np.empty((n_splits, len(rows)), np.uint64)
    lent_keys = np.empty((n_splits, len(lenders)), np.uint64)
    for depth in range(n_splits):
        if not (ours | theirs) >> depth & 1:
            _partial_keys(tree, depth, codes, rows, known, own_keys[depth])
            _partial_keys(tree, depth, their_codes, lenders, hidden, lent_keys[depth])
    lent, reached = np.empty(len(lenders), np.uint16), np.empty(len(lenders), np.uint16)
    for other in range(len(lenders)):
        lent[other] = patterns.leaves[lenders[other]] & theirs
    keys, worths = np.empty(len(lenders), np.uint64), np.empty((tree.value.shape[1], len(rows)))
    for row in range(len(rows)):
        for other in range(len(lenders)):
            reached[other] = lent[other] | (leaves[rows[row]] & ours)
        for depth in range(n_splits):
            if not (ours | theirs) >> depth & 1:
                for other in range(len(lenders)):
                    keys[other] = own_keys[depth, row] + lent_keys[depth, other]
                _decide(tables, tree, depth, keys, reached)
        for output in range(len(worths)):
            worth = 0.0
            for other in range(len(lenders)):
                worth += weights[other] * tree.value[reached[other], output]
            worths[output, row] = worth
    return worths
