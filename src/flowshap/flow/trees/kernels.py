"""Exact path credit of a sum of trees, one pair of rows at a time.

For a pair, a *condition* is the set of one block's entries that get past some splits, as a bit
vector, and a *term* is a value times one condition for each of a few blocks. Splits that all
entries pass the same way add no condition, and leaves with the same conditions merge, so few
terms are left. A term's credit for an event is its change there, times the chances of its other
conditions, integrated over the nodes' chances of having served a child.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from flowshap.flow.trees.leaves import FlatTrees
from flowshap.flow.trees.plan import Plan
from flowshap.jit import kernel
from flowshap.types import AnyArray, FloatArray, IntArray

Four = tuple[float, float, float, float]
"""Points are handled four at a time, in registers: most rules are too short for a loop to pay."""

_NOTHING: Four = (0.0, 0.0, 0.0, 0.0)
_ONE, _TWO, _THREE = np.arange(1, 4, dtype=np.uint64)  # unsigned indices skip numba's wraparound
_MOVED, _NEVER, _ALWAYS = range(3)
_CONDITIONS, _WORDS, _SPLITS, _TERMS = range(4)
"""Places in `LeafTerms.used`."""


class StateBins(NamedTuple):
    """The bins that a pair's states occupy, in rank order, with the missing one last."""

    rank: IntArray
    """Per bin, how many occupied ones are at or below it."""
    n_occupied: IntArray
    has_missing: AnyArray
    vector_at: IntArray
    vectors: AnyArray
    """Per rank, the entries in that bin or, for a numeric column, at or below it."""


class LeafTerms(NamedTuple):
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


class Pool(NamedTuple):
    """One slice's work. For each condition and grade in use, `numbers` holds its chance at each
    point, and then what a change in it is worth there."""

    numbers: FloatArray
    at: IntArray
    """Conditions x grades; -1 if not in use."""
    used: IntArray
    """The (condition, grade) pairs in use."""


def workspace(
    forest: FlatTrees, plan: Plan, n_stacked: int, most_blocks: int
) -> tuple[StateBins, LeafTerms, IntArray]:
    words = plan.rest_words + 2 * plan.event_words
    n_states = plan.state_span[:, 1] - plan.state_span[:, 0]
    n_ranks = np.minimum(np.diff(forest.edge_at) + 1, n_states) + 1
    vector_at = np.cumsum([0, *(n_ranks * words[plan.block_of] * (plan.block_of >= 0))])
    n_columns = len(plan.block_of)
    bins = StateBins(
        np.zeros(len(forest.edges) + n_columns, dtype=np.int32),
        np.zeros(n_columns, dtype=np.int32),
        np.zeros(n_columns, dtype=bool),
        vector_at,
        np.empty(vector_at[-1], dtype=np.uint64),
    )
    room = len(words) + 2 * int(forest.sizes.max()) + min(4096, (1 << 22) // int(words.max()))
    n_slots = 1 << (2 * room).bit_length()
    terms = LeafTerms(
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
    forest: FlatTrees,
    plan: Plan,
    bins: StateBins,
    terms: LeafTerms,
    stack: IntArray,
    table: FloatArray,
    credit: FloatArray,
) -> None:
    """`table` is lanes x states, and `credit` lanes x paths x outputs."""
    for lane in range(len(table)):
        _bin_states(forest, plan, bins, table[lane])
        tree = np.int64(0)  # a literal would make numba compile the callee twice
        while tree < len(forest.roots):
            tree = _collect_terms(forest, plan, bins, terms, stack, tree)
            _credit_terms(plan, terms, credit[lane])


@kernel
def _bin_states(forest: FlatTrees, plan: Plan, bins: StateBins, values: FloatArray) -> None:
    """Fill `bins` from the value of every state."""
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
        bins.n_occupied[column], bins.has_missing[column] = count, missing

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
    forest: FlatTrees, plan: Plan, bins: StateBins, terms: LeafTerms, stack: IntArray, tree: Any
) -> Any:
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
                if not bins.has_missing[column] and (
                    below == 0 or below == bins.n_occupied[column]
                ):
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
    forest: FlatTrees,
    plan: Plan,
    bins: StateBins,
    terms: LeafTerms,
    node: int,
    condition: int,
    slot: Any,
) -> None:
    """Record in `slot` the two conditions that a split makes of one; -1 for an empty side."""
    column, used, block = forest.feature[node], terms.used, terms.block[condition]
    n_words = plan.rest_words[block] + 2 * plan.event_words[block]
    first_bin, count = forest.edge_at[column] + column, bins.n_occupied[column]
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
def _credit_terms(plan: Plan, terms: LeafTerms, credit: FloatArray) -> None:
    """`credit` is paths x outputs."""
    n_conditions, n_terms, conditions = (
        terms.used[_CONDITIONS],
        terms.used[_TERMS],
        terms.conditions,
    )
    n_slices, n_grades = len(plan.table_at), plan.grade_at.shape[1] - 1
    widest = 0
    for number in range(n_slices):
        widest = max(widest, plan.grade_at[number, n_grades])
    pool = Pool(
        np.empty(2 * widest * n_conditions),
        np.full((n_conditions, n_grades), -1),
        np.empty((n_conditions * n_grades, 2), dtype=np.int64),
    )
    status = np.empty((n_conditions, 3), dtype=np.uint64)
    wanted, chosen = np.empty(n_terms, dtype=np.uint64), np.empty(n_terms + 1, dtype=np.int64)

    for first in range(0, n_slices, 64):
        _survey(plan, terms, first, status)
        for output in range(credit.shape[1]):
            for term in range(n_terms):
                moved = never = np.uint64(0)
                for held in range(1, 1 + conditions[term, 0]):
                    moved |= status[conditions[term, held], _MOVED]
                    never |= status[conditions[term, held], _NEVER]
                wanted[term] = (moved & ~never) * np.uint64(terms.value[term, output] != 0)
            for number in range(first, min(first + 64, n_slices)):
                bit, n_chosen = _ONE << np.uint64(number - first), 0
                for term in range(n_terms):
                    chosen[n_chosen] = term
                    n_chosen += (wanted[term] & bit) != 0
                if n_chosen:
                    n_used = _weigh(plan, terms, number, status, chosen[:n_chosen], output, pool)
                    _pay(plan, terms, number, pool, n_used, credit[:, output])


@kernel
def _load(numbers: FloatArray, position: int) -> Four:
    at = np.uint64(position)
    return numbers[at], numbers[at + _ONE], numbers[at + _TWO], numbers[at + _THREE]


@kernel
def _store(numbers: FloatArray, position: int, four: Four) -> None:
    at = np.uint64(position)
    numbers[at], numbers[at + _ONE], numbers[at + _TWO], numbers[at + _THREE] = four


@kernel
def _plus(a: Four, b: Four) -> Four:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]


@kernel
def _times(a: Four, b: Four) -> Four:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2], a[3] * b[3]


@kernel
def _bits(vectors: AnyArray, first: int, stop: int) -> np.uint64:
    """The bits from position `first` on, up to `stop` or the end of their word."""
    count = np.uint64(min(stop - first, 64))
    word: np.uint64 = vectors[np.uint64(first >> 6)]
    return (word >> np.uint64(first & 63)) & (~np.uint64(0) >> (np.uint64(64) - count))


@kernel
def _survey(plan: Plan, terms: LeafTerms, first: int, status: AnyArray) -> None:
    """For 64 slices from `first`, one bit each: whether some event moves a condition and, if
    none does, whether it never or always holds."""
    vectors, rest_at, event_at = terms.vectors, plan.rest_at, plan.event_at
    for condition in range(len(plan.degree), len(status)):
        block, origin = terms.block[condition], 64 * terms.vector_at[condition]
        rests = origin - rest_at[block, 0]
        events = origin + 64 * plan.rest_words[block] - event_at[block, 0]
        later = 64 * plan.event_words[block]
        moved = holds = fails = np.uint64(0)
        for number in range(first, min(first + 64, len(plan.table_at))):
            flips = present = absent = np.uint64(0)
            bit, stop = events + event_at[block, number], events + event_at[block, number + 1]
            while bit < stop:
                flips |= _bits(vectors, bit, stop) ^ _bits(vectors, bit + later, stop + later)
                bit = (bit | 63) + 1
            bit, stop = rests + rest_at[block, number], rests + rest_at[block, number + 1]
            while bit < stop:
                bits = _bits(vectors, bit, stop)
                present |= bits
                # The first word belongs to an empty condition, so it is all ones.
                absent |= bits ^ _bits(vectors, bit & 63, (bit & 63) + stop - bit)
                bit = (bit | 63) + 1
            place = np.uint64(number - first)
            moved |= np.uint64(flips != 0) << place
            holds |= np.uint64(present != 0) << place
            fails |= np.uint64(absent != 0) << place
        status[condition, _MOVED] = moved
        status[condition, _NEVER], status[condition, _ALWAYS] = ~(moved | holds), ~(moved | fails)


@kernel
def _weigh(
    plan: Plan,
    terms: LeafTerms,
    number: int,
    status: AnyArray,
    chosen: IntArray,
    output: int,
    pool: Pool,
) -> int:
    """Add up what a change in each condition is worth to the chosen terms in one slice. Returns
    how many (condition, grade) pairs that took."""
    vectors, conditions, weights, numbers = (
        terms.vectors,
        terms.conditions,
        plan.weights,
        pool.numbers,
    )
    grade_at, here = plan.grade_at[number], _ONE << np.uint64(number & 63)
    factors = np.empty(conditions.shape[1], dtype=np.uint64)
    places = np.empty(conditions.shape[1], dtype=np.int64)
    n_used, free, width = 0, 0, grade_at[-1]
    for term in chosen:
        n_factors = degree = 0
        for held in range(1, 1 + conditions[term, 0]):
            condition = factors[n_factors] = np.uint64(conditions[term, held])
            counts = (status[condition, _ALWAYS] & here) == 0
            n_factors += counts
            degree += counts * plan.degree[terms.block[condition]]
        grade = np.uint64(degree >> 1)
        n_points = grade_at[grade + _ONE] - grade_at[grade]

        for factor in range(n_factors):
            condition = factors[factor]
            places[factor] = pool.at[condition, grade]
            if places[factor] >= 0:
                continue
            places[factor] = pool.at[condition, grade] = free
            pool.used[n_used, 0], pool.used[n_used, 1] = condition, grade
            block, rule = terms.block[condition], plan.table_at[number] + grade_at[grade]
            shift = 64 * terms.vector_at[condition] - plan.rest_at[block, 0]
            for point in range(0, n_points, 4):
                bit, stop = (
                    plan.rest_at[block, number] + shift,
                    plan.rest_at[block, number + 1] + shift,
                )
                chances = _NOTHING
                while bit < stop:
                    bits = _bits(vectors, bit, stop)
                    while bits:
                        row = plan.rest_row[np.uint64(bit - shift) + trailing_zeros(bits)]
                        chances = _plus(chances, _load(weights, rule + row * width + point))
                        bits &= bits - _ONE
                    bit = (bit | 63) + 1
                _store(numbers, free + point, chances)
                _store(numbers, free + n_points + point, _NOTHING)
            n_used, free = n_used + 1, free + n_points + n_points

        for pivot in range(n_factors):
            if not status[factors[pivot], _MOVED] & here:
                continue
            worth, value = places[pivot] + n_points, terms.value[term, output]
            for point in range(0, n_points, 4):
                product = (value, value, value, value)
                for other in range(n_factors - 1):
                    product = _times(
                        product, _load(numbers, places[other + (other >= pivot)] + point)
                    )
                _store(numbers, worth + point, _plus(product, _load(numbers, worth + point)))
    return n_used


@kernel
def _pay(
    plan: Plan, terms: LeafTerms, number: int, pool: Pool, n_used: int, credit: FloatArray
) -> None:
    """Credit each event of a slice with the worth of the conditions that it changes."""
    vectors, weights, numbers, grade_at = (
        terms.vectors,
        plan.weights,
        pool.numbers,
        plan.grade_at[number],
    )
    for index in range(n_used):
        condition, grade = pool.used[index, 0], pool.used[index, 1]
        n_points = grade_at[grade + 1] - grade_at[grade]
        worth, pool.at[condition, grade] = pool.at[condition, grade] + n_points, -1
        block, rule = terms.block[condition], plan.table_at[number] + grade_at[grade]
        for point in range(0, n_points, 4):
            weighted = _times(_load(numbers, worth + point), _load(weights, rule + point))
            _store(numbers, worth + point, weighted)
        shift = 64 * (terms.vector_at[condition] + plan.rest_words[block]) - plan.event_at[block, 0]
        later = 64 * plan.event_words[block]
        bit, stop = plan.event_at[block, number] + shift, plan.event_at[block, number + 1] + shift
        while bit < stop:
            after = _bits(vectors, bit + later, stop + later)
            flips = _bits(vectors, bit, stop) ^ after
            while flips:
                place = trailing_zeros(flips)
                event = np.uint64(bit - shift) + place
                row, sums = rule + plan.event_row[event] * grade_at[-1], _NOTHING
                for point in range(0, n_points, 4):
                    sums = _plus(
                        sums, _times(_load(numbers, worth + point), _load(weights, row + point))
                    )
                total = sums[0] + sums[1] + sums[2] + sums[3]
                sign = 2.0 * np.float64((after >> place) & _ONE) - 1.0
                credit[np.uint64(plan.event_path[event])] += sign * plan.event_chance[event] * total
                flips &= flips - _ONE
            bit = (bit | 63) + 1
