"""Prediction for trees of up to 256 leaves, on a whole block of rows at once.

A set of rows is a *mask*, with one bit for each. Number a tree's leaves from the left. Each split
parts two neighbours, and has the mask of the rows that end on the right of that boundary: those
beyond the split's whole subtree, and those that reach the subtree and meet the split's condition.
So a split takes one AND and one OR for 1,024 rows. Each boundary flips one bit of a leaf's Gray
code, which then looks up its value. In a symmetric tree, each depth's condition is a bit of the
leaf's number.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from flowshap.jit import strict_bare_kernel
from flowshap.models.trees.bins import BLOCK, HIGHER, LINE, MISSING, PLANE, Bins
from flowshap.models.trees.bit_masks import WORD, bytes_above, join_bits
from flowshap.models.trees.ensemble import Ensemble
from flowshap.types import AnyArray, BoolArray, FloatArray, IntArray
from flowshap.vectors import aligned_empty, load, store

MOST_LEAVES = 256
SLOTS = 8
"""Codes per row that are found before their values are looked up, all in one pass."""

_WORDS, _BLOCKS_AT_ONCE = BLOCK // WORD, 16
_NONE, _ALL, _BITS, _BOUNDARIES, _CONDITIONS = 0, 1, 2, 18, 18 + MOST_LEAVES
"""Where each kind of mask starts. The bits and boundaries are those of one slot at a time."""

Binner = Callable[[int, int, AnyArray], None]
"""Takes the ends of some rows, and the blocks of planes to write their bins in."""


class Sweep(NamedTuple):
    """Small trees share a *slot*, each with some bits of its code, and so share one lookup."""

    bins: Bins
    conditions: AnyArray
    """Each distinct range of bins: its plane, and a shift and a floor that pick it out."""
    steps: AnyArray
    """Four masks: the first becomes the second, or the third and the fourth."""
    step_start: IntArray
    """By slot."""
    bit_start: IntArray
    """Slots x (bits + 1): the boundaries that flip each bit."""
    tables: FloatArray
    """Lookups x slots x codes."""
    table_output: IntArray
    table_start: IntArray
    """By pass."""

    @classmethod
    def of(cls, ensemble: Ensemble, roots: IntArray) -> Self:
        """For the trees at `roots`."""
        tree_bits = max(1, int(ensemble.leaf_counts[roots].max() - 1).bit_length())
        per_slot, slot_bits = max(1, 8 // tree_bits), 8 if tree_bits <= 8 else 16
        n_slots = -(-len(roots) // (per_slot * SLOTS)) * SLOTS
        tree, first_leaf, depth = _places(ensemble, roots)
        wanted = (tree >= 0) & (ensemble.feature >= 0)
        splits = np.flatnonzero(wanted & ((first_leaf == 0) | (not ensemble.symmetric)))

        slot, digit = np.divmod(tree[splits], per_slot)
        boundary = first_leaf[ensemble.right[splits]]
        bit = slot * slot_bits + digit * tree_bits + np.log2(boundary & -boundary).astype(np.intp)
        order = np.argsort(bit, kind="stable")
        starts = bit[order].searchsorted(
            np.arange(n_slots)[:, None] * slot_bits + np.arange(slot_bits + 1)
        )
        mask = np.full(len(tree), -1)
        mask[splits[order]] = _BOUNDARIES + np.arange(len(order)) - starts[slot[order], 0]

        bins = Bins.of(ensemble.edges)
        nodes, condition, conditions = _conditions(ensemble, bins.columns, mask >= 0)
        order = np.lexsort((nodes, depth[nodes], tree[nodes] // per_slot))
        nodes, condition = nodes[order], condition[order]
        reaching, beyond = _bounds(ensemble, mask)[:, nodes]
        # A split with several ranges of bins adds one at a time.
        base = np.where(np.diff(nodes, prepend=-1), beyond, mask[nodes])
        code = first_leaf if ensemble.symmetric else first_leaf ^ (first_leaf >> 1)
        return cls(
            bins,
            conditions,
            np.column_stack([mask[nodes], base, reaching, condition]).astype(np.uint32),
            np.searchsorted(tree[nodes] // per_slot, np.arange(n_slots + 1)),
            _BOUNDARIES + starts - starts[:, :1],
            *_tables(ensemble, tree, code, (n_slots, per_slot, 1 << tree_bits)),
        )

    def add(self, sums: FloatArray, binner: Binner) -> None:
        """Add the trees' values to `sums`, outputs x rows."""
        n_rows, span = sums.shape[1], _BLOCKS_AT_ONCE * BLOCK
        n_blocks = -(-min(n_rows, span) // BLOCK)
        planes = aligned_empty((n_blocks, len(self.bins.columns), LINE), np.uint8)
        masks = aligned_empty((_CONDITIONS + len(self.conditions), _WORDS), np.uint64)
        masks[_NONE], masks[_ALL] = 0, ~np.uint64(0)
        size = self.bit_start.shape[1] // 8
        codes, totals = aligned_empty((SLOTS * BLOCK,), f"u{size}"), np.zeros((len(sums), BLOCK))
        work = planes, masks, masks.view(np.uint32), codes, codes.view(f"u{4 * size}"), totals
        for first in range(0, n_rows, span):
            binner(first, min(first + span, n_rows), planes)
            _add_trees(self, first, min(first + span, n_rows), sums, *work)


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
            last = np.where(missing_left, HIGHER, MISSING)
            ranges.append(np.array([nodes, plane + first // PLANE, first % PLANE + 1, last]))
            continue
        goes_right = ~ensemble.level_table(column)
        for part, start in enumerate(range(0, goes_right.shape[1], PLANE)):
            levels = goes_right[:, start : start + PLANE]
            ends = np.diff(levels, axis=1, prepend=False, append=False)
            rows, places = np.nonzero(ends)
            owners = nodes[rows[::2]]
            planes = np.full_like(owners, plane + part)
            ranges.append(np.array([owners, planes, places[::2] + 1, places[1::2]]))
        owners = nodes[~missing_left]
        ranges.append(np.array(np.broadcast_arrays(owners, plane, MISSING, MISSING)))
    return np.concatenate(ranges, axis=1)


def _conditions(
    ensemble: Ensemble, plane_columns: IntArray, wanted: BoolArray
) -> tuple[IntArray, IntArray, AnyArray]:
    """The node of each range and its mask, and then `Sweep.conditions`."""
    ranges = _ranges(ensemble, plane_columns)
    nodes, plane, first, last = ranges[:, wanted[ranges[0]]]
    # Shifted so that the range ends at 127, it is just the signed bytes above a floor.
    keys = plane << 16 | (127 - last) % 256 << 8 | (126 - (last - first)) % 256
    distinct, condition = np.unique(keys, return_inverse=True)
    all_left = np.flatnonzero(wanted & (np.bincount(nodes, minlength=len(wanted)) == 0))
    return (
        np.concatenate([nodes, all_left]),
        np.concatenate([_CONDITIONS + condition, np.full(len(all_left), _NONE)]),
        np.column_stack([distinct >> 16, distinct >> 8 & 255, distinct & 255]).astype(np.uint32),
    )


def _bounds(ensemble: Ensemble, mask: IntArray) -> IntArray:
    """For each node, the masks of the boundaries on the left and on the right of its subtree."""
    bounds = np.repeat([[_ALL], [_NONE]], len(mask), axis=1)
    for nodes in () if ensemble.symmetric else ensemble.layers:
        left, right = ensemble.left[nodes], ensemble.right[nodes]
        bounds[0, left], bounds[1, right] = bounds[:, nodes]
        bounds[1, left] = bounds[0, right] = mask[nodes]
    return bounds


def _tables(
    ensemble: Ensemble, tree: IntArray, code: IntArray, shape: tuple[int, int, int]
) -> tuple[FloatArray, IntArray, IntArray]:
    """A table for each pass and each output that it adds to. `shape` is slots, trees in a slot,
    and codes in a tree."""
    leaves = np.flatnonzero((ensemble.feature < 0) & (tree >= 0))
    n_slots, per_slot, radix = shape
    tables, passes, outputs = [], [], []
    for output, value in enumerate(ensemble.value.T):
        by_tree = np.zeros((n_slots * per_slot, radix))
        by_tree[tree[leaves], code[leaves]] = value[leaves]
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


@strict_bare_kernel
def _add_trees(
    sweep: Sweep,
    first: int,
    last: int,
    sums: FloatArray,
    planes: AnyArray,
    words: AnyArray,
    masks: AnyArray,
    codes: AnyArray,
    fours: AnyArray,
    totals: FloatArray,
) -> None:
    """`words` and `masks` are the same memory, as are `codes` and `fours`."""
    conditions, table_start = sweep.conditions, sweep.table_start
    for block, start in enumerate(range(first, last, BLOCK)):
        n_rows = min(BLOCK, last - start)
        n_words = -(-n_rows // WORD)  # the excess is never read
        for number in range(len(conditions)):
            at = (block * planes.shape[1] + np.intp(conditions[number, 0])) * LINE
            shift, floor = conditions[number, 1], conditions[number, 2]
            for word in range(n_words):
                above = bytes_above(planes, at + word * WORD, shift, floor)
                words[_CONDITIONS + number, word] = above
        for number in range(len(table_start) - 1):
            for slot in range(SLOTS):
                _find_bits(sweep, number * SLOTS + slot, masks)
                for word in range(n_words):
                    at = slot * BLOCK + word * WORD
                    join_bits(codes, at, words, _BITS * _WORDS + word, _WORDS)
            for table in range(table_start[number], table_start[number + 1]):
                _look_up(sweep.tables[table], fours, totals[sweep.table_output[table]], n_rows)
        for output in range(len(sums)):
            own = sums[output][start:]
            for row in range(n_rows):
                own[row] += totals[output, row]
                totals[output, row] = 0


@strict_bare_kernel
def _find_bits(sweep: Sweep, slot: int, masks: AnyArray) -> None:
    steps, bit_start = sweep.steps, sweep.bit_start[slot]
    for step in range(np.uintp(sweep.step_start[slot]), np.uintp(sweep.step_start[slot + 1])):
        met = load(masks, steps[step, 2]) & load(masks, steps[step, 3])
        store(masks, steps[step, 0], load(masks, steps[step, 1]) | met)
    for bit in range(len(bit_start) - 1):
        flipped = load(masks, _NONE)
        for boundary in range(bit_start[bit], bit_start[bit + 1]):
            flipped = flipped ^ load(masks, boundary)
        store(masks, _BITS + bit, flipped)


@strict_bare_kernel
def _look_up(table: FloatArray, fours: AnyArray, totals: FloatArray, n_rows: int) -> None:
    """`fours` are the codes, four rows to a number: reading memory is what limits this loop."""
    bits = np.iinfo(fours.dtype).bits // 4
    mask = np.uint64((1 << bits) - 1)
    for four in range(-(-n_rows // 4)):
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
