"""Exact path credit of a sum of trees, one pair of rows at a time.

For a pair, a *condition* is the set of one block's entries that get past some splits, as a bit
vector, and a *term* is a value times one condition for each of a few blocks. Splits that all
entries pass the same way add no condition, and leaves with the same conditions merge, so few
terms are left. A term's credit for an event is its change there, times the chances of its other
conditions, integrated over the nodes' chances of having served a child.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from flowshap.core.jit import kernel
from flowshap.core.types import AnyArray, FloatArray, IntArray
from flowshap.flow.trees.leaves import Forest
from flowshap.flow.trees.plan import Plan

_ONE = np.uint64(1)
_NONE, _ALL, _SOME = 0, 1, 2
_CONDITIONS, _WORDS, _SPLITS, _TERMS = range(4)


class Bins(NamedTuple):
    """The bins that a pair's states occupy, in rank order, with the missing one last."""

    rank: IntArray
    """Per bin, how many occupied ones are at or below it."""
    count: IntArray
    has_missing: AnyArray
    vector_at: IntArray
    vectors: AnyArray
    """Per rank, the entries in that bin or, for a numeric column, at or below it."""


class Terms(NamedTuple):
    used: IntArray
    block: IntArray
    """Per condition. The first are each block's empty condition, which every entry meets."""
    vector_at: IntArray
    vectors: AnyArray
    split_key: IntArray
    split_sides: IntArray
    """A hash table from (condition, split) to the conditions to its left and right."""
    term_key: AnyArray
    term_of: IntArray
    conditions: IntArray
    """Per term, their count and then the conditions."""
    value: FloatArray


def workspace(
    forest: Forest, plan: Plan, n_stacked: int, most_blocks: int
) -> tuple[Bins, Terms, IntArray]:
    words = plan.rest_words + 2 * plan.event_words
    n_states = plan.state_span[:, 1] - plan.state_span[:, 0]
    n_ranks = np.minimum(np.diff(forest.edge_at) + 1, n_states) + 1
    vector_at = np.cumsum([0, *(n_ranks * words[plan.block_of] * (plan.block_of >= 0))])
    n_columns = len(plan.block_of)
    bins = Bins(
        np.zeros(len(forest.edges) + n_columns, dtype=np.int32),
        np.zeros(n_columns, dtype=np.int32),
        np.zeros(n_columns, dtype=bool),
        vector_at,
        np.empty(vector_at[-1], dtype=np.uint64),
    )
    room = len(words) + 2 * int(forest.sizes.max()) + min(4096, (1 << 22) // int(words.max()))
    n_slots = 1 << (2 * room).bit_length()
    terms = Terms(
        np.zeros(4, dtype=np.int64),
        np.empty(room, dtype=np.int32),
        np.empty(room, dtype=np.int64),
        np.empty(room * int(words.max()), dtype=np.uint64),
        np.empty(n_slots, dtype=np.int64),
        np.empty((n_slots, 2), dtype=np.int32),
        np.empty(n_slots, dtype=np.uint64),
        np.empty(n_slots, dtype=np.int32),
        np.empty((room, 1 + most_blocks), dtype=np.int32),
        np.empty((room, forest.value.shape[1])),
    )
    return bins, terms, np.empty((n_stacked, 2 + most_blocks), dtype=np.int32)


@kernel
def add_credit(
    forest: Forest,
    plan: Plan,
    bins: Bins,
    terms: Terms,
    stack: IntArray,
    table: FloatArray,
    credit: FloatArray,
) -> None:
    """`table` is lanes x states, and `credit` lanes x paths x outputs."""
    for lane in range(len(table)):
        _bin_states(forest, plan, bins, table[lane])
        tree = 0
        while tree < len(forest.roots):
            tree = _collect_terms(forest, plan, bins, terms, stack, tree)
            _integrate(plan, terms, credit[lane])


@kernel
def _bin_states(forest: Forest, plan: Plan, bins: Bins, values: FloatArray) -> None:
    edges, rank, vectors, entry_state = forest.edges, bins.rank, bins.vectors, plan.entry_state
    place = np.empty(len(values), dtype=np.int64)
    for column in range(len(plan.block_of)):
        block = plan.block_of[column]
        if block < 0:
            continue
        first_edge = forest.edge_at[column]
        n_edges, first_bin = forest.edge_at[column + 1] - first_edge, first_edge + column
        states = range(plan.state_span[column, 0], plan.state_span[column, 1])
        for number in range(n_edges + 1):
            rank[first_bin + number] = 0
        missing = False
        for state in states:
            value, low, span = values[state], 0, n_edges + 1
            while span > 1:
                half = span >> 1
                low += half * (edges[first_edge + low + half - 1] < value)
                span -= half
            place[state] = low
            if value == value:
                rank[first_bin + low] = 1
            else:
                missing = True
        count = 0
        for number in range(n_edges + 1):
            count += rank[first_bin + number]
            rank[first_bin + number] = count
        bins.count[column], bins.has_missing[column] = count, missing

        n_words, at = plan.rest_words[block] + 2 * plan.event_words[block], bins.vector_at[column]
        for state in states:
            own = rank[first_bin + place[state]] - 1 if values[state] == values[state] else count
            place[state] = at + own * n_words
        for word in range(at, at + (count + 1) * n_words):
            vectors[word] = 0
        first_entry = plan.entry_at[column]
        for word in range(n_words):
            for bit in range(64):
                target = (
                    place[np.uint64(entry_state[np.uint64(first_entry + 64 * word + bit)])] + word
                )
                vectors[np.uint64(target)] |= _ONE << np.uint64(bit)
        if not forest.by_level[column]:
            for word in range(at + n_words, at + count * n_words):
                vectors[np.uint64(word)] |= vectors[np.uint64(word - n_words)]


@kernel
def _mixed(number: int) -> np.uint64:
    bits = (np.uint64(number) + _ONE) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0xD6E8FEB86659FD93)
    return bits ^ (bits >> np.uint64(29))


@kernel
def _collect_terms(
    forest: Forest, plan: Plan, bins: Bins, terms: Terms, stack: IntArray, tree: int
) -> int:
    """Walk trees from `tree` on while there is room for their terms; return the next one.
    A line of `stack` is a node, a count, and that many conditions."""
    used, n_blocks, mask = terms.used, len(plan.degree), len(terms.split_key) - 1
    feature, left, right, rank = forest.feature, forest.left, forest.right, bins.rank
    used[:] = 0
    terms.split_key[:] = -1
    terms.term_of[:] = -1
    for block in range(n_blocks):
        terms.block[block], terms.vector_at[block] = block, used[_WORDS]
        for _ in range(plan.rest_words[block] + 2 * plan.event_words[block]):
            terms.vectors[used[_WORDS]] = ~np.uint64(0)
            used[_WORDS] += 1
    used[_CONDITIONS] = n_blocks

    while tree < len(forest.roots):
        if max(used[_CONDITIONS], used[_SPLITS], used[_TERMS]) + 2 * forest.sizes[tree] > len(
            terms.block
        ):
            break
        stack[0, 0], stack[0, 1], top = forest.roots[tree], 0, 0
        tree += 1
        while top >= 0:
            node = stack[top, 0]
            if node < 0:
                top -= 1
                continue
            column, n_held = feature[node], stack[top, 1]
            if column < 0:
                key = np.uint64(0)  # a sum of 64-bit hashes stands for the set of conditions
                for held in range(n_held):
                    key += _mixed(stack[top, 2 + held])
                slot = np.int64(key >> np.uint64(20)) & mask
                while terms.term_of[slot] >= 0 and terms.term_key[slot] != key:
                    slot = (slot + 1) & mask
                if terms.term_of[slot] < 0:
                    term = used[_TERMS]
                    terms.term_of[slot], terms.term_key[slot] = term, key
                    used[_TERMS] += 1
                    for held in range(n_held + 1):
                        terms.conditions[term, held] = stack[top, 1 + held]
                    for output in range(forest.value.shape[1]):
                        terms.value[term, output] = 0
                for output in range(forest.value.shape[1]):
                    terms.value[terms.term_of[slot], output] += forest.value[node, output]
                top -= 1
                continue

            first_bin, split = forest.edge_at[column] + column, -2 - np.int64(node)
            if not forest.by_level[column]:
                below = rank[first_bin + forest.last_left_bin[node]]
                if not bins.has_missing[column] and (below == 0 or below == bins.count[column]):
                    stack[top, 0] = left[node] if below else right[node]
                    continue
                split = 2 * (first_bin + column + below) + (
                    bins.has_missing[column] & forest.missing_left[node]
                )
            block, place = plan.block_of[column], 0
            while place < n_held and terms.block[stack[top, 2 + place]] != block:
                place += 1
            condition = stack[top, 2 + place] if place < n_held else block
            lookup = split * len(terms.block) + condition
            slot = np.int64(_mixed(lookup) >> np.uint64(20)) & mask
            while terms.split_key[slot] != -1 and terms.split_key[slot] != lookup:
                slot = (slot + 1) & mask
            if terms.split_key[slot] == -1:
                terms.split_key[slot] = lookup
                _split_condition(forest, plan, bins, terms, node, condition, slot)
            to_left, to_right = terms.split_sides[slot, 0], terms.split_sides[slot, 1]
            if to_left < 0 or to_right < 0:
                stack[top, 0] = left[node] if to_right < 0 else right[node]
                continue
            stack[top, 1] = n_held = max(n_held, place + 1)
            for held in range(1, 2 + n_held):
                stack[top + 1, held] = stack[top, held]
            stack[top, 0], stack[top, 2 + place] = right[node], to_right
            top += 1
            stack[top, 0], stack[top, 2 + place] = left[node], to_left
    return tree


@kernel
def _split_condition(
    forest: Forest, plan: Plan, bins: Bins, terms: Terms, node: int, condition: int, slot: int
) -> None:
    """Record in `slot` the two conditions that a split makes of one; -1 for an empty side."""
    column, used, block = forest.feature[node], terms.used, terms.block[condition]
    n_words = plan.rest_words[block] + 2 * plan.event_words[block]
    first_bin, count = forest.edge_at[column] + column, bins.count[column]
    own = bins.vectors[bins.vector_at[column] :]
    whole = terms.vectors[terms.vector_at[condition] :]
    left, right = terms.vectors[used[_WORDS] :], terms.vectors[used[_WORDS] + n_words :]

    missing, taken = own[count * n_words :], ~np.uint64(0) * np.uint64(forest.missing_left[node])
    for word in range(n_words):
        left[word] = missing[word] & taken
    first, last = forest.last_left_bin[node], forest.last_left_bin[node]
    if forest.by_level[column]:
        first, last = 0, forest.edge_at[column + 1] - forest.edge_at[column]
    seen = 0
    for number in range(first, last + 1):
        rank = bins.rank[first_bin + number]
        if rank > seen and (
            not forest.by_level[column] or forest.left_levels[forest.level_start[node] + number]
        ):
            entries = own[(rank - 1) * n_words :]
            for word in range(n_words):
                left[word] |= entries[word]
        seen = rank
    any_left = any_right = np.uint64(0)
    for word in range(n_words):
        left[word], right[word] = whole[word] & left[word], whole[word] & ~left[word]
        any_left, any_right = any_left | left[word], any_right | right[word]

    used[_SPLITS] += 1
    if any_left == 0 or any_right == 0:
        terms.split_sides[slot, 0] = condition if any_left else -1
        terms.split_sides[slot, 1] = condition if any_right else -1
        return
    for side in range(2):
        new = terms.split_sides[slot, side] = used[_CONDITIONS]
        terms.block[new], terms.vector_at[new] = block, used[_WORDS]
        used[_CONDITIONS] += 1
        used[_WORDS] += n_words


@kernel
def _moved_conditions(plan: Plan, terms: Terms) -> AnyArray:
    """Slices x conditions: whether any event of the slice changes the condition."""
    moved = np.zeros((len(plan.table_at), terms.used[_CONDITIONS]), dtype=np.bool_)
    for condition in range(len(plan.degree), moved.shape[1]):
        block = terms.block[condition]
        before, n_words = (
            terms.vector_at[condition] + plan.rest_words[block],
            plan.event_words[block],
        )
        first, stop = plan.event_at[block, 0], plan.event_at[block, -1]
        for word in range(n_words):
            flips = terms.vectors[before + word] ^ terms.vectors[before + n_words + word]
            while flips:
                event = first + 64 * word + np.int64(trailing_zeros(flips))
                moved[plan.event_slice[min(event, stop - 1)], condition] = True
                flips &= flips - _ONE
    return moved


@kernel
def _bits(vectors: AnyArray, first: int, stop: int) -> np.uint64:
    """The bits from position `first` on, up to `stop` or the end of their word."""
    bits = vectors[first >> 6] >> np.uint64(first & 63)
    return bits if stop - first >= 64 else bits & ((_ONE << np.uint64(stop - first)) - _ONE)  # type: ignore[no-any-return]


@kernel
def _integrate(plan: Plan, terms: Terms, credit: FloatArray) -> None:
    moved = _moved_conditions(plan, terms)
    vectors, conditions, weights = terms.vectors, terms.conditions, plan.weights
    n_conditions, n_grades = moved.shape[1], plan.grade_at.shape[1] - 1
    widest = 0
    for number in range(len(moved)):
        widest = max(widest, plan.grade_at[number, -1])
    # Per condition and grade in use: its chances at the points, then the credit of a change in it.
    pool = np.empty(2 * widest * n_conditions)
    product = np.empty(widest)
    pool_at = np.full((n_conditions, n_grades), -1)
    opened = np.empty((n_conditions * n_grades, 2), dtype=np.int64)
    status, status_slice = np.empty(n_conditions, dtype=np.int8), np.full(n_conditions, -1)
    factors = np.empty(conditions.shape[1], dtype=np.int64)

    for task in range(len(moved) * credit.shape[1]):
        number, output = divmod(task, credit.shape[1])
        width, n_opened, pool_used = plan.grade_at[number, -1], 0, 0
        for term in range(terms.used[_TERMS]):
            wanted = False
            for held in range(conditions[term, 0]):
                wanted |= moved[number, conditions[term, 1 + held]]
            if not wanted or terms.value[term, output] == 0:
                continue

            n_factors = degree = 0
            for held in range(conditions[term, 0]):
                condition = conditions[term, 1 + held]
                block = terms.block[condition]
                if not moved[number, condition]:
                    if status_slice[condition] != number:
                        shift = 64 * terms.vector_at[condition] - plan.rest_at[block, 0]
                        bit, stop = (
                            plan.rest_at[block, number] + shift,
                            plan.rest_at[block, number + 1] + shift,
                        )
                        some = others = False
                        while bit < stop:
                            end = min(stop, (bit | 63) + 1)
                            bits = _bits(vectors, bit, end)
                            some |= bits != 0
                            others |= bits != ~np.uint64(0) >> np.uint64(64 - (end - bit))
                            bit = end
                        status[condition] = _SOME if some and others else _ALL if some else _NONE
                        status_slice[condition] = number
                    if status[condition] == _NONE:
                        n_factors = 0
                        break
                    if status[condition] == _ALL:
                        continue
                factors[n_factors] = condition
                n_factors, degree = n_factors + 1, degree + plan.degree[block]
            grade = degree // 2
            n_points = np.uint64(plan.grade_at[number, grade + 1] - plan.grade_at[number, grade])
            rule = plan.table_at[number] + plan.grade_at[number, grade]

            for factor in range(n_factors):
                condition = factors[factor]
                if pool_at[condition, grade] >= 0:
                    continue
                pool_at[condition, grade], at = pool_used, np.uint64(pool_used)
                opened[n_opened, 0], opened[n_opened, 1] = condition, grade
                n_opened, pool_used = n_opened + 1, pool_used + 2 * np.int64(n_points)
                for point in range(n_points + n_points):
                    pool[at + point] = 0
                block = terms.block[condition]
                shift = 64 * terms.vector_at[condition] - plan.rest_at[block, 0]
                bit, stop = (
                    plan.rest_at[block, number] + shift,
                    plan.rest_at[block, number + 1] + shift,
                )
                while bit < stop:
                    bits = _bits(vectors, bit, stop)
                    while bits:
                        rest = bit - shift + np.int64(trailing_zeros(bits))
                        row = np.uint64(rule + plan.rest_row[rest] * width)
                        for point in range(n_points):
                            pool[at + point] += weights[row + point]
                        bits &= bits - _ONE
                    bit = (bit | 63) + 1

            for pivot in range(n_factors):
                if not moved[number, factors[pivot]]:
                    continue
                for point in range(n_points):
                    product[point] = terms.value[term, output]
                for factor in range(n_factors):
                    if factor != pivot:
                        at = np.uint64(pool_at[factors[factor], grade])
                        for point in range(n_points):
                            product[point] *= pool[at + point]
                at = np.uint64(pool_at[factors[pivot], grade]) + n_points
                for point in range(n_points):
                    pool[at + point] += product[point]

        for index in range(n_opened):
            condition, grade = opened[index, 0], opened[index, 1]
            n_points = np.uint64(plan.grade_at[number, grade + 1] - plan.grade_at[number, grade])
            at, pool_at[condition, grade] = np.uint64(pool_at[condition, grade]) + n_points, -1
            if not moved[number, condition]:
                continue
            block, rule = (
                terms.block[condition],
                plan.table_at[number] + plan.grade_at[number, grade],
            )
            for point in range(n_points):
                pool[at + point] *= weights[np.uint64(rule) + point]
            shift = (
                64 * (terms.vector_at[condition] + plan.rest_words[block]) - plan.event_at[block, 0]
            )
            later = 64 * plan.event_words[block]
            bit, stop = (
                plan.event_at[block, number] + shift,
                plan.event_at[block, number + 1] + shift,
            )
            while bit < stop:
                after = _bits(vectors, bit + later, stop + later)
                flips = _bits(vectors, bit, stop) ^ after
                while flips:
                    place = trailing_zeros(flips)
                    event = bit - shift + np.int64(place)
                    row, total = np.uint64(rule + plan.event_row[event] * width), 0.0
                    for point in range(n_points):
                        total += pool[at + point] * weights[row + point]
                    sign = 1.0 if (after >> place) & _ONE else -1.0
                    credit[plan.event_path[event], output] += (
                        sign * plan.event_chance[event] * total
                    )
                    flips &= flips - _ONE
                bit = (bit | 63) + 1
