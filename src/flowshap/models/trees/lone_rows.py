"""The credit of `terms.py` for a few rows, with no plan.

A lone row needs only the terms that some mix of it and a background row reaches, which in a deep
tree are few. So the background goes down each tree beside the row, and a background row is dropped
where it fails a player that the row fails too. Sums are taken in the same order as in
`term_kernels.py`, so a row gets the same values to the bit either way.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from flowshap.jit import strict_kernel
from flowshap.models.trees.ensemble import Ensemble
from flowshap.models.trees.term_kernels import MERGED_BITS
from flowshap.models.trees.terms import MOST_PLAYERS_ON_A_PATH, SHARE, terms_per_run
from flowshap.types import AnyArray, BoolArray, FloatArray, IntArray
from flowshap.vectors import bit_count

_SHELVES = 34
"""A shelf is taken on entering a smaller side, which at least halves the leaves."""


def add_lone_credit(
    ensemble: Ensemble,
    player_of_column: IntArray,
    background: FloatArray,
    weights: FloatArray,
    cells: FloatArray,
    credit: FloatArray,
) -> None:
    """Add to `credit`, outputs x players x rows. Cells are recoded, columns x rows."""
    rule = ensemble.threshold, ensemble.missing_left, ensemble.level_start, ensemble.left_levels
    shape = ensemble.feature, ensemble.left, ensemble.right, ensemble.leaf_counts
    seen = np.zeros(1 << min(credit.shape[1], MERGED_BITS), dtype=np.uint32)
    run = terms_per_run(ensemble, player_of_column)
    for row, own in enumerate(cells.T):
        sums, earned = np.zeros((2, *credit.shape[:2]))
        data = np.array(own), background, weights, player_of_column
        _add_row(
            ensemble.roots, *shape, *rule, ensemble.value, *data, seen, SHARE, run, sums, earned
        )
        credit[:, :, row] += earned


@strict_kernel
def _add_row(
    roots: IntArray,
    feature: IntArray,
    left: IntArray,
    right: IntArray,
    leaves: IntArray,
    threshold: FloatArray,
    missing_left: BoolArray,
    level_start: IntArray,
    left_levels: BoolArray,
    value: FloatArray,
    row: FloatArray,
    background: FloatArray,
    weights: FloatArray,
    player_of_column: IntArray,
    seen: AnyArray,
    share: FloatArray,
    run_length: int,
    sums: FloatArray,
    credit: FloatArray,
) -> None:
    def goes_left(node: int, x: float) -> Any:
        if x != x:
            return missing_left[node]
        start = level_start[node]
        return x <= threshold[node] if start < 0 else left_levels[start + np.int64(x)]

    ranks, summed = np.empty(_SHELVES, np.int64), np.empty(MOST_PLAYERS_ON_A_PATH, np.int64)

    def stands_for(node: int) -> int:
        while feature[node] >= 0:
            node = right[node] if leaves[left[node]] <= leaves[right[node]] else left[node]
        return node

    def close_run(n_summed: int) -> None:
        for output in range(len(credit)):
            for place in range(n_summed):
                credit[output, summed[place]] += sums[output, summed[place]]
                sums[output, summed[place]] = 0.0

    n_background, none = len(weights), np.uint64(0)
    lenders = np.empty((_SHELVES, n_background + 1), np.uint32)
    patterns = np.empty((_SHELVES, n_background + 1), np.uint64)
    nodes, leaf = np.empty(_SHELVES, np.int64), np.empty(_SHELVES, np.int64)
    counts, widths = np.empty(_SHELVES, np.int64), np.empty(_SHELVES, np.int64)
    owns, players = np.empty(_SHELVES, np.uint64), np.empty(MOST_PLAYERS_ON_A_PATH, np.int64)
    distinct, merged = np.empty(n_background, np.uint64), np.empty(n_background)
    earned = np.empty(MOST_PLAYERS_ON_A_PATH)
    for root in roots:
        for lender in range(n_background):
            lenders[0, lender], patterns[0, lender] = lender, 0
        nodes[0], leaf[0], counts[0] = root, stands_for(root), n_background
        shelf, widths[0], owns[0] = 0, 0, 0
        ranks[0], run, n_summed = 0, 0, 0
        while shelf >= 0:
            node = nodes[shelf]
            if feature[node] < 0 or not counts[shelf]:
                shelf -= 1
                continue
            column, width, place = feature[node], widths[shelf], 0
            while place < width and players[place] != player_of_column[column]:
                place += 1
            players[place], width = player_of_column[column], max(width, place + 1)
            bit, inner = np.uint64(1) << np.uint64(place), shelf + 1
            smaller_left = leaves[left[node]] <= leaves[right[node]]
            fails = none if goes_left(node, row[column]) == smaller_left else bit
            own, own_larger = owns[shelf] | fails, owns[shelf] | (fails ^ bit)
            n_smaller, n_larger = 0, 0
            for at in range(counts[shelf]):
                who, pattern = lenders[shelf, at], patterns[shelf, at]
                fails = none if goes_left(node, background[column, who]) == smaller_left else bit
                lenders[inner, n_smaller], patterns[inner, n_smaller] = who, pattern | fails
                lenders[shelf, n_larger], patterns[shelf, n_larger] = who, pattern | (fails ^ bit)
                n_smaller += (pattern | fails) & own == 0
                n_larger += (pattern | (fails ^ bit)) & own_larger == 0
            nodes[inner] = left[node] if smaller_left else right[node]
            nodes[shelf] = right[node] if smaller_left else left[node]
            counts[inner], owns[inner], widths[inner] = n_smaller, own, width
            counts[shelf], owns[shelf], widths[shelf] = n_larger, own_larger, width
            rank = ranks[shelf]
            ranks[inner], ranks[shelf] = rank + 1, rank + leaves[nodes[inner]]
            if not n_smaller:
                continue
            if rank // run_length != run:
                close_run(n_summed)
                run, n_summed = rank // run_length, 0
            for place in range(width):
                summed[n_summed + place] = players[place]
            n_summed += width

            n_distinct = 0
            for at in range(n_smaller):
                pattern = patterns[inner, at]
                index = np.int64(seen[pattern]) - 1 if width <= MERGED_BITS else -1
                if index < 0:
                    index, n_distinct = n_distinct, n_distinct + 1
                    distinct[index], merged[index] = pattern, 0.0
                    if width <= MERGED_BITS:
                        seen[pattern] = n_distinct
                merged[index] += weights[lenders[inner, at]]
            for place in range(width):
                earned[place] = 0.0
            m, lost = bit_count(own), 0.0
            for index in range(n_distinct):
                bits = distinct[index]
                if width <= MERGED_BITS:
                    seen[bits] = 0
                n = bit_count(bits)
                lost += merged[index] * share[n, m]
                while bits:
                    earned[trailing_zeros(bits)] += merged[index] * share[m, n]
                    bits &= bits - np.uint64(1)
            leaf[inner] = stands_for(nodes[inner])
            for output in range(len(credit)):
                gain = value[leaf[inner], output] - value[leaf[shelf], output]
                for place in range(width):
                    known = own >> np.uint64(place) & np.uint64(1)
                    sums[output, players[place]] += gain * (-lost if known else earned[place])
            shelf = inner
        close_run(n_summed)
