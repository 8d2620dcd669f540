"""The kernels of `ColumnTransforms` and `NormalMixture`. `layout.py` describes their arrays.

Work is done at the widest level that shares it. A coalition's states and noise are drawn for every
component at once, whatever the row. A row then weighs the components, and looks its draws up.
"""

from typing import Any

import numpy as np

import flowshap.vectors as vectors
from flowshap.approaches.base import Draws
from flowshap.approaches.shared.layout import (
    AFFINE,
    CURVE_CELLS,
    CURVE_END,
    CURVE_SPREADS,
    FAR,
    GRID_CELLS,
    GRID_END,
    LEAST_TAIL,
    LEVELS,
    NO_SPREAD,
    OBSERVED,
    SERIES_DEGREE,
    SERIES_MIDDLE,
    SPAN,
    TAIL_END,
    TAIL_STEPS,
    WIDTH,
    Blocks,
    CodedRows,
    Columns,
    ComponentTables,
    Control,
    Proposal,
    Transforms,
)
from flowshap.approaches.shared.workspace import Workspace
from flowshap.jit import bare_kernel, inlined_kernel, kernel
from flowshap.types import AnyArray, BoolArray, FloatArray, IntArray
from flowshap.vectors import below, maximum, minimum
from flowshap.vectors import load_half as load
from flowshap.vectors import store_half as store

_SINGLE = np.float32
_INDEX = np.uint32
"""Unsigned, so that numba need not allow for counting from the end."""
_NEGLIGIBLE = -12.0
"""The log of a component's weight, beside the heaviest one's."""
_CONTROLLED = 1 / 256
"""Lighter components go without the control, whose mean costs a look-up for each score."""
_CURVE_STEPS = CURVE_CELLS / (2 * CURVE_END)
_LEFT_IN_RANGE = 0.25
"""About the share of a score's variance that is left once its range is known."""


@kernel
def to_scores(
    rows: FloatArray, columns: IntArray, layout: IntArray, numbers: FloatArray
) -> FloatArray:
    result = np.empty((len(columns), len(rows)))
    for position, column in enumerate(columns):
        kind, inverse, values, scores = layout[column]
        for row in range(len(rows)):
            cell = rows[row, column]
            if kind == AFFINE:
                mean, spread = numbers[inverse], numbers[inverse + 1]
                result[position, row] = (cell - mean) / spread
            else:
                below = _count_below(numbers, values, scores, cell)
                on_value = values + below < scores and numbers[values + below] == cell
                result[position, row] = numbers[scores + 2 * below + on_value]
    return result


@kernel
def to_cells(scores: FloatArray, place: int, transforms: Transforms, lattices: FloatArray) -> None:
    """Turn some scores of one column into its cells, in place."""
    _to_cells(scores, place, transforms, lattices)


@inlined_kernel
def _to_cells(scores: FloatArray, place: int, transforms: Transforms, lattices: FloatArray) -> None:
    layout, numbers = transforms
    kind, inverse, values = layout[place, 0], layout[place, 1], layout[place, 2]
    if kind == AFFINE:
        mean, spread = numbers[inverse], numbers[inverse + 1]
        for i in range(len(scores)):
            scores[i] = mean + spread * scores[i]
    elif kind == LEVELS:
        for i in range(len(scores)):
            scores[i] = numbers[values + _count_below(numbers, inverse, values, scores[i])]
    else:
        for i in range(len(scores)):
            at = _on_grid(scores[i])
            left = _INDEX(inverse + np.int32(at))
            scores[i] = numbers[left]
            if kind != OBSERVED:
                scores[i] += (at - np.int32(at)) * (numbers[left + _INDEX(1)] - numbers[left])
    step, low, high = lattices[place, 0], lattices[place, 1], lattices[place, 2]
    if step:
        times, over = max(step, 1.0), np.rint(1 / min(step, 1.0))
        for i in range(len(scores)):
            scores[i] = np.rint(min(max(scores[i], low), high) * over / times) * times / over


@inlined_kernel
def _on_grid(score: float) -> float:
    return min(max((score + GRID_END) * (GRID_CELLS / (2 * GRID_END)), 0.0), GRID_CELLS - 1e-9)


@bare_kernel
def draw_rows(
    known: BoolArray,
    informing: BoolArray,
    stops: IntArray,
    starts: IntArray,
    uniforms: FloatArray,
    rows: CodedRows,
    columns: Columns,
    blocks: Blocks,
    transforms: Transforms,
    tables: ComponentTables,
    control: Control,
    proposal: Proposal,
    work: Workspace,
    draws: Draws,
) -> None:
    """Fill `draws`, as a `Drawer` does. A run whose start is -1 is left out. Of the `known`
    cells, only the `informing` ones are conditioned on."""
    cells, several, start = draws.cells, tables.n_components > 1, 0
    for coalition, stop in enumerate(stops):
        mask, k, size, last = known[coalition], 0, 0, -1
        n_held, n_cut = _list_cut(blocks, mask, work.cut)
        shown, hidden = _sides(columns, blocks, mask, informing[coalition], n_cut, work)
        _write_known(mask, starts[coalition], stop - start, rows, cells)
        first = start
        while start < stop:
            end = min(start + SPAN, stop)
            own = uniforms[0, start:end]
            for turn, row in enumerate(rows.order):
                if starts[coalition, row] < 0:
                    continue
                fresh = turn == 0 or len(uniforms) > 1
                if fresh:
                    own = uniforms[row % len(uniforms), start:end]
                    _draw_alike(own, hidden, columns, tables, proposal, work)
                    work.normals[:n_held] = 0
                changed = last < 0 or _other_gaps(rows, row, last, columns.score, shown)
                last = row
                if changed:
                    k, size = _arrange(rows.scores[row], columns.score, shown, hidden, work.places)
                    if several:
                        _factorise(tables, k, k + n_held, size, work)
                    else:
                        _factorise_one(tables.only_covariance, k, k + n_held, size, work)
                    _copy_pulls(k, size, n_cut, work)
                    _round_spreads(k, size, work)
                if several:
                    _correlate(k, size, len(own) * (fresh or changed), work)
                    _condition(rows.scores[row], tables.means, k, size, work)
                else:
                    _correlate_one(k, size, len(own) * (fresh or changed), work)
                    _condition_one(rows.scores[row], tables.means, k, size, work)
                _weigh_columns(rows.states[row], rows.effects[row], shown, hidden, tables, work)
                if len(blocks.led):
                    _restrict(rows.classes[row], mask, columns, blocks, work)
                    _weigh_blocks(
                        rows.classes[row], mask, columns, blocks, tables, proposal, control, work
                    )
                    _weigh_leads(k, size, n_held, n_cut, columns, blocks, tables, control, work)
                n_heavy, work.ratios[: len(own)] = 1, 1.0
                if several:
                    _normalise(tables.members, work.weights, work.chances)
                    n_heavy = _pick(proposal, own, work)
                mean = _control_mean(control.curves, work.score_scales, k, size, n_heavy, work)
                at = starts[coalition, row] + start - first
                out, picked = cells[:, at : at + len(own)], work.picked[: len(own)]
                for t, c in enumerate(picked):
                    work.controls[t] = work.levels[c] - mean
                if len(blocks.led):
                    _draw_blocks(mask, own, columns, blocks, tables, control, proposal, work)
                    _draw_cut(k, size, n_cut, own, columns, blocks, tables, control, proposal, work)
                _draw_scores(
                    k, size, n_cut, picked, columns, transforms, tables, control, work, out
                )
                _draw_states(k, hidden, picked, columns, tables, control, proposal, work, out)
                _write_members(k, mask, len(own), columns, blocks, work, out)
                for t, c in enumerate(picked):
                    unit = control.unit * (work.weights[c] >= _CONTROLLED) * (len(hidden) > 0)
                    draws.controls[np.uint64(at + t)] = work.controls[t] * unit
                    draws.ratios[np.uint64(at + t)] = work.ratios[t]
            start = end


@inlined_kernel
def _write_known(
    mask: BoolArray, starts: IntArray, n: int, rows: CodedRows, cells: FloatArray
) -> None:
    for column in range(len(mask)):
        for row in rows.order[: len(rows.order) * mask[column]]:
            at, cell = starts[row], rows.cells[row, column]
            for t in range(n * (at >= 0)):
                cells[column, np.uint64(at + t)] = cell


@inlined_kernel
def _list_cut(blocks: Blocks, mask: BoolArray, cut: IntArray) -> tuple[int, int]:
    """Fill `Workspace.cut`. First come the members that are *held*, as something is known of their
    block. Returns how many those are, and how many in all."""
    n_held = n = 0
    for held in (True, False):
        n_held = n
        for block in range(len(blocks.led) * (len(cut) > 0)):
            first, end, known = blocks.first_member[block], blocks.first_member[block + 1], False
            for member in range(first, end):
                known |= mask[blocks.columns[member]]
            for member in range(first, end):
                if (
                    known == held
                    and blocks.n_ranges[member] > 1
                    and not mask[blocks.columns[member]]
                ):
                    cut[n, 0], cut[n, 1], n = member, block, n + 1
    return n_held, n


@inlined_kernel
def _sides(
    columns: Columns,
    blocks: Blocks,
    mask: BoolArray,
    informing: BoolArray,
    n_cut: int,
    work: Workspace,
) -> tuple[AnyArray, AnyArray]:
    """The informing and the hidden columns."""
    sides, n_shown, n_hidden = work.sides, 0, n_cut
    for turn in range(n_cut):
        sides[1, turn] = blocks.columns[work.cut[turn, 0]]
    for column in columns.by_influence:
        listed = mask[column]
        for turn in range(n_cut):
            listed |= sides[1, turn] == column
        sides[0, n_shown], sides[1, n_hidden] = column, column
        n_shown, n_hidden = n_shown + informing[column], n_hidden + (not listed)
    return sides[0, :n_shown], sides[1, :n_hidden]


@inlined_kernel
def _other_gaps(rows: CodedRows, row: int, last: int, score_of: IntArray, shown: AnyArray) -> bool:
    """Whether two rows differ in which of the known columns have a score."""
    if rows.patterns[row] != rows.patterns[last]:
        for column in shown:
            place = score_of[column]
            if place >= 0 and np.isnan(rows.scores[row, place]) != np.isnan(
                rows.scores[last, place]
            ):
                return True
    return False


@inlined_kernel
def _arrange(
    scores: FloatArray, score_of: IntArray, shown: AnyArray, hidden: AnyArray, places: AnyArray
) -> tuple[int, int]:
    """List the k scores that are known and then those to draw. Returns k, and how many in all."""
    size = 0
    for column in shown:
        if score_of[column] >= 0 and not np.isnan(scores[score_of[column]]):
            places[size], size = score_of[column], size + 1
    k = size
    for column in hidden:
        if score_of[column] >= 0:
            places[size], size = score_of[column], size + 1
    return k, size


@inlined_kernel
def _draw_alike(
    uniforms: FloatArray,
    hidden: AnyArray,
    columns: Columns,
    tables: ComponentTables,
    proposal: Proposal,
    work: Workspace,
) -> None:
    """What does not depend on the row: normal numbers, and the state that each component would
    draw. The first uniform number picks the component. The hidden columns take the rest in turn."""
    running, normals, states = proposal.running_chances, work.normals, work.states
    i, stated, number = 0, 0, int(tables.n_components > 1)
    for column in hidden:
        if columns.score[column] >= 0:
            work.numbers[i], i, number = number, i + 1, number + 1
        first, end = columns.first_state[column], columns.first_state[column + 1]
        if end > first:
            for c in range(0, running.shape[1], WIDTH):
                for t in range(len(uniforms)):
                    passed = load(running, (first, c)) * 0 + first
                    for state in range(first, end - 1):
                        passed += below(load(running, (state, c)), uniforms[t, number])
                    store(states, (t, stated, c), passed)
            stated, number = stated + 1, number + 1
    for t in range(len(uniforms)):
        for place in range(i):
            share = uniforms[t, work.numbers[place]]
            normals[place, t] = share - np.floor(share + 0.5)
    _to_normals(normals[:i], len(uniforms), tables.normal_series)


@inlined_kernel
def _to_normals(tails: AnyArray, n: int, series: AnyArray) -> None:
    """In place, from lower tails and negated upper ones. A quantile is nearly a square of the
    fourth root of its tail's logarithm, so a short polynomial in that is as precise as float32."""
    for i in range(len(tails)):
        for t in range(0, n, WIDTH):
            signed = load(tails, (i, t))
            tail = minimum(maximum(maximum(signed, signed * -1), LEAST_TAIL), 0.5)
            root = vectors.sqrt(vectors.sqrt(vectors.log(tail) * -1)) - SERIES_MIDDLE
            size = root * 0
            for power in range(SERIES_DEGREE + 1):
                size = size * root + series[power]
            store(tails, (i, t), size * (below(signed, 0) * 2 - 1))


@inlined_kernel
def _normal_quantile(quantiles: FloatArray, share: float) -> float:
    at = np.sqrt(np.sqrt(2 * min(share, 1 - share))) * (len(quantiles) - 1 - 1e-9)
    left = _INDEX(at)
    tail = quantiles[left] + (at - left) * (quantiles[left + 1] - quantiles[left])
    return np.copysign(tail, share - 0.5)  # type: ignore[no-any-return]


@inlined_kernel
def _factorise(tables: ComponentTables, k: int, free: int, size: int, work: Workspace) -> None:
    """Each component's Cholesky factor, with the k known scores first, so that it holds both the
    gain and the spread. Their part of its diagonal is inverted. `priors` get the part of its log
    weight that is the same for every row. The scores before `free` add no noise for the control."""
    places, factor, priors, variances = work.places, work.factor, work.priors, work.stretch
    for c in range(0, len(priors), WIDTH):
        prior = load(tables.log_shares, (c,))
        for j in range(size):
            rest = load(tables.covariances, (places[j], places[j], c))
            for m in range(min(j, free)):
                rest -= load(factor, (j, m, c)) * load(factor, (j, m, c))
            variance = rest
            for m in range(free, j):
                rest -= load(factor, (j, m, c)) * load(factor, (j, m, c))
            store(variances, (j, c), (variance - rest + maximum(rest, 1e-6)) * (j >= free))
            pivot = vectors.sqrt(maximum(rest, 1e-6))
            inverse = (pivot * 0 + 1) / pivot
            store(factor, (j, j, c), inverse if j < k else pivot)
            if j < k:
                prior += vectors.log(inverse)
            for i in range(j + 1, size, 4):
                _factorise_four(tables.covariances, places[:size], i, j, c, inverse, factor)
        store(priors, (c,), prior)


@inlined_kernel
def _factorise_four(
    covariances: AnyArray, places: AnyArray, i: int, j: int, c: int, inverse: Any, factor: AnyArray
) -> None:
    """Column j of the lines from i on, the last of which may repeat. Taking four at once saves
    trips to memory."""
    last, line = len(places) - 1, covariances[places[j]]
    p, q, r = min(i + 1, last), min(i + 2, last), min(i + 3, last)
    first, second = load(line, (places[i], c)), load(line, (places[p], c))
    third, fourth = load(line, (places[q], c)), load(line, (places[r], c))
    for m in range(j):
        shared = load(factor, (j, m, c))
        first -= load(factor, (i, m, c)) * shared
        second -= load(factor, (p, m, c)) * shared
        third -= load(factor, (q, m, c)) * shared
        fourth -= load(factor, (r, m, c)) * shared
    store(factor, (i, j, c), first * inverse)
    store(factor, (p, j, c), second * inverse)
    store(factor, (q, j, c), third * inverse)
    store(factor, (r, j, c), fourth * inverse)


@inlined_kernel
def _correlate(k: int, size: int, n: int, work: Workspace) -> None:
    """Four draws at a time, which saves trips to memory."""
    factor, normals, noise = work.factor, work.normals, work.noise
    for c in range(0, factor.shape[2] * (n > 0), WIDTH):
        for i in range(k, size):
            for start in range(0, n, 4):
                t = _INDEX(start)
                first = second = third = fourth = load(factor, (i, k, c)) * 0
                for j in range(np.uint64(i - k + 1)):
                    shared = load(factor, (i, np.uint64(k) + j, c))
                    first, second = (
                        first + shared * normals[j, t],
                        second + shared * normals[j, t + 1],
                    )
                    third, fourth = (
                        third + shared * normals[j, t + 2],
                        fourth + shared * normals[j, t + 3],
                    )
                store(noise, (t, i, c), first)
                store(noise, (t + 1, i, c), second)
                store(noise, (t + 2, i, c), third)
                store(noise, (t + 3, i, c), fourth)


@inlined_kernel
def _condition(scores: FloatArray, means: AnyArray, k: int, size: int, work: Workspace) -> None:
    """The first k `centres` become the known scores' standardised surprises, and the rest the
    hidden scores' means. `weights` get the log weights that the scores give."""
    places, factor, centres = work.places, work.factor, work.centres
    for c in range(0, len(work.priors), WIDTH):
        weight = load(work.priors, (c,))
        for i in range(0, k, 2):
            later = min(i + 1, k - 1)
            centre, other = _two_centres(means, i, later, i, c, work)
            centre = (centre * -1 + scores[places[i]]) * load(factor, (i, i, c))
            weight -= centre * centre * 0.5
            store(centres, (i, c), centre)
            if later > i:
                other += load(factor, (later, i, c)) * centre
                other = (other * -1 + scores[places[later]]) * load(factor, (later, later, c))
                weight -= other * other * 0.5
                store(centres, (later, c), other)
        for i in range(k, size, 2):
            later = min(i + 1, size - 1)
            centre, other = _two_centres(means, i, later, k, c, work)
            store(centres, (i, c), centre)
            store(centres, (later, c), other)
            store(work.steps, (i, c), _step(centre))
            store(work.steps, (later, c), _step(other))
        store(work.weights, (c,), weight)


@inlined_kernel
def _two_centres(means: AnyArray, i: int, later: int, n: int, c: int, work: Workspace) -> Any:
    """The means of two scores, given the first n."""
    centre, other = load(means, (work.places[i], c)), load(means, (work.places[later], c))
    for j in range(n):
        surprise = load(work.centres, (j, c))
        centre += load(work.factor, (i, j, c)) * surprise
        other += load(work.factor, (later, j, c)) * surprise
    return centre, other


@inlined_kernel
def _step(centre: Any) -> Any:
    return minimum(maximum((centre + CURVE_END) * _CURVE_STEPS, 0), CURVE_CELLS - 1)


@inlined_kernel
def _factorise_one(covariance: FloatArray, k: int, free: int, size: int, work: Workspace) -> None:
    """For a single component, vectors run down the scores: `lower[j]` is the factor's column j."""
    places, lower, variances = work.places, work.lower, work.stretch
    end = -(-size // WIDTH) * WIDTH
    variances[:] = 0
    for j in range(size):
        first = j // WIDTH * WIDTH
        if j % 4 == 0:
            _start_four_columns(covariance, places[:size], j, lower)
        for i in range(first, end, WIDTH):
            rest = load(lower, (j, i))
            for m in range(j - j % 4, j):
                rest -= load(lower, (m, i)) * lower[m, _INDEX(j)]
            store(lower, (j, i), rest)
        pivot = np.sqrt(max(lower[j, j], 1e-14))
        lower[j, first:j] = 0
        for i in range(first, end, WIDTH):
            store(lower, (j, i), load(lower, (j, i)) * ((j < k or pivot > NO_SPREAD) / pivot))
        if j >= free:
            for i in range(j, size):
                variances[_INDEX(i), 0] += lower[j, _INDEX(i)] ** 2


@inlined_kernel
def _start_four_columns(
    covariance: FloatArray, places: AnyArray, j: int, lower: FloatArray
) -> None:
    """The columns from j on, less the part of all before j. Taking four at once saves trips to
    memory, which limit a wide table."""
    first, size = j // WIDTH * WIDTH, len(places)
    for column in range(j, j + 4):
        lower[column, first : -(-size // WIDTH) * WIDTH] = 0
        for i in range(np.uint64(column), np.uint64(size)):
            lower[_INDEX(column), i] = covariance[places[_INDEX(column)], places[i]]
    for i in range(first, size, WIDTH):
        a, b = load(lower, (j, i)), load(lower, (j + 1, i))
        c, d = load(lower, (j + 2, i)), load(lower, (j + 3, i))
        for m in range(j):
            earlier = load(lower, (m, i))
            a, b = a - earlier * lower[m, _INDEX(j)], b - earlier * lower[m, _INDEX(j + 1)]
            c, d = c - earlier * lower[m, _INDEX(j + 2)], d - earlier * lower[m, _INDEX(j + 3)]
        store(lower, (j, i), a)
        store(lower, (j + 1, i), b)
        store(lower, (j + 2, i), c)
        store(lower, (j + 3, i), d)


@inlined_kernel
def _correlate_one(k: int, size: int, n: int, work: Workspace) -> None:
    lower, normals, noise = work.lower, work.normals, work.noise
    for i in range(k // WIDTH * WIDTH, size, WIDTH):
        for t in range(n * (k < size)):
            shift = load(lower, (k, i)) * normals[0, t]
            for j in range(1, min(i + WIDTH, size) - k):
                shift += load(lower, (k + j, i)) * normals[j, t]
            store(noise, (t, i, 0), shift)


@inlined_kernel
def _condition_one(scores: FloatArray, means: AnyArray, k: int, size: int, work: Workspace) -> None:
    """The first line of `sums` gathers the means, and the second holds the surprises."""
    places, lower, sums = work.places, work.lower, work.sums
    for i in range(size):
        sums[0, i] = means[places[i], 0]
    for first in range(0, size, WIDTH):
        centre = load(sums, (0, first))
        for j in range(min(first + WIDTH, k)):
            if j >= first:
                store(sums, (0, first), centre)
                sums[1, j] = (scores[places[j]] - sums[0, j]) / lower[j, j]
            centre += load(lower, (j, first)) * sums[1, j]
        store(work.centres, (first, 0), centre)
        store(work.steps, (first, 0), _step(centre))


@inlined_kernel
def _round_spreads(k: int, size: int, work: Workspace) -> None:
    """The control meets each score with its centre and spread rounded to whole steps, for which
    its mean is tabulated exactly. `stretch` comes with the variances, and is left with what turns
    a score's noise into such steps."""
    stretch, width = work.stretch, work.stretch.shape[1]
    for c in range(k * width // WIDTH * WIDTH, size * width, WIDTH):
        spread = vectors.sqrt(load(stretch, (0, c))) + 1e-30
        whole = vectors.floor(minimum(spread * _CURVE_STEPS + 0.5, CURVE_SPREADS - 1))
        store(work.spreads, (0, c), whole)
        store(stretch, (0, c), whole / spread)


@inlined_kernel
def _weigh_columns(
    states: IntArray,
    effects: FloatArray,
    shown: AnyArray,
    hidden: AnyArray,
    tables: ComponentTables,
    work: Workspace,
) -> None:
    """Add the known states to the log weights. Start each component's control with the known
    cells, and its expected value with those and the hidden states."""
    for c in range(0, len(work.weights), WIDTH):
        level, weight = load(tables.offsets, (c,)), load(work.weights, (c,))
        for column in shown if tables.n_components > 1 else shown[:0]:
            level += load(tables.scales, (column, c)) * effects[column]
            if states[column] >= 0:
                weight += load(tables.log_chances, (states[column], c))
        store(work.levels, (c,), level)
        store(work.weights, (c,), weight)
        for column in hidden:
            level += load(tables.state_effects, (column, c))
        store(work.expected, (c,), level)


@inlined_kernel
def _normalise(members: AnyArray, weights: AnyArray, work: AnyArray) -> None:
    """From log weights to each member's posterior over its components. Members count equally."""
    n_members, padded = members.shape
    for c in range(0, padded, WIDTH):
        store(work, (c,), maximum(load(weights, (c,)), -1e30))
        store(weights, (c,), load(members, (0, c)) * 0)
    for member in range(n_members):
        peak = load(members, (member, 0)) * 0 - 1e31
        for c in range(0, padded, WIDTH):
            peak = maximum(peak, load(work, (c,)) + (load(members, (member, c)) - 1) * 1e32)
        heaviest = vectors.largest(peak)
        for c in range(0, padded, WIDTH):
            store(weights, (c,), load(weights, (c,)) + load(members, (member, c)) * heaviest)
    for c in range(0, padded, WIDTH):
        behind = minimum(maximum(load(work, (c,)) - load(weights, (c,)), 2 * _NEGLIGIBLE), 0)
        store(work, (c,), vectors.exp(behind) * below(behind * -1, -_NEGLIGIBLE))
        store(weights, (c,), behind * 0)
    for member in range(n_members):
        mass = load(members, (member, 0)) * load(work, (0,))
        for c in range(WIDTH, padded, WIDTH):
            mass += load(members, (member, c)) * load(work, (c,))
        scale = _SINGLE(1) / (vectors.total(mass) * _SINGLE(n_members))
        for c in range(0, padded, WIDTH):
            own = load(members, (member, c)) * load(work, (c,))
            store(weights, (c,), load(weights, (c,)) + own * scale)


@inlined_kernel
def _pick(proposal: Proposal, uniforms: FloatArray, work: Workspace) -> int:
    """A component for each draw. Also lists those that get the control, and returns how many."""
    weights, chances, running, picked = work.weights, work.chances, work.running, work.picked
    for c in range(0, len(weights), WIDTH):
        weight = load(weights, (c,))
        store(
            chances,
            (c,),
            maximum(weight, minimum(weight * load(proposal.boosts, (c,)), proposal.floor)),
        )
    total, n_heavy = _SINGLE(0), np.uint64(0)
    for c in range(len(weights)):
        total += chances[c]
        running[c], work.heavy[n_heavy] = total, c
        n_heavy += np.uint64(weights[c] >= _SINGLE(_CONTROLLED))
    for t in range(len(uniforms)):
        share, passed = _SINGLE(uniforms[t, 0]) * total, 0
        for c in range(0, len(weights), WIDTH):
            passed += vectors.count_below(load(running, (c,)), share)
        picked[t] = passed
        work.ratios[t] = weights[picked[t]] * total / chances[picked[t]]
    return np.intp(n_heavy)  # type: ignore[return-value]


@inlined_kernel
def _control_mean(
    curves: AnyArray, scales: AnyArray, k: int, size: int, n_heavy: int, work: Workspace
) -> float:
    """Over the heavy components. `expected` is their mean but for the hidden scores."""
    places, steps, spreads, weights = work.places, work.steps, work.spreads, work.weights
    mean, mass = 0.0, 1e-300
    for turn in range(n_heavy):
        c = work.heavy[turn]
        own = work.expected[c]
        for i in range(np.uint64(k), np.uint64(size)):
            own += scales[places[i], c] * curves[places[i], spreads[i, c], steps[i, c]]
        mean, mass = mean + np.float64(weights[c]) * own, mass + weights[c]
    return mean / mass


@inlined_kernel
def _draw_scores(
    k: int,
    size: int,
    n_cut: int,
    picked: AnyArray,
    columns: Columns,
    transforms: Transforms,
    tables: ComponentTables,
    control: Control,
    work: Workspace,
    cells: FloatArray,
) -> None:
    """`cells` are columns x draws. A cell that turns out to be a state is set again afterwards."""
    n, last = np.uint64(len(picked)), _SINGLE(CURVE_CELLS - 1)
    for i in range(np.uint64(k), np.uint64(size)):
        place = work.places[i]
        column = _INDEX(tables.scored[place])
        for t in range(n):
            c = picked[t]
            shift = work.noise[t, i, c]
            work.scores[t] = work.centres[i, c] + shift
            step = _SINGLE(np.int32(work.steps[i, c])) + _SINGLE(0.5) + shift * work.stretch[i, c]
            effect = control.curves[place, 0, _INDEX(np.int32(min(max(step, _SINGLE(0)), last)))]
            work.effects[i, t] = effect * tables.scales[column, c]
            work.controls[t] += work.effects[i, t]
        for t in range(len(picked) * (n_cut > 0)):
            work.scores[t] += work.shifts[i, t]
        if transforms.layout[place, 0] == OBSERVED:
            # A loop of its own is short enough for the processor to wait on many look-ups at once.
            for t in range(n):
                rank = tables.grid_ranks[place, _INDEX(np.int32(_on_grid(work.scores[t])))]
                cells[column, t] = tables.grid_values[place, rank]
        else:
            _to_cells(work.scores[: len(picked)], place, transforms, columns.lattices)
            for t in range(n):
                cells[column, t] = work.scores[t]


@inlined_kernel
def _draw_states(
    k: int,
    hidden: AnyArray,
    picked: AnyArray,
    columns: Columns,
    tables: ComponentTables,
    control: Control,
    proposal: Proposal,
    work: Workspace,
    cells: FloatArray,
) -> None:
    i, stated = k - 1, 0
    for column in hidden:
        has_score, end = columns.score[column] >= 0, columns.first_state[column + 1]
        i += has_score
        if end == columns.first_state[column]:
            continue
        scored, line = _INDEX(end - has_score), _INDEX(max(i, 0))
        for t in range(np.uint64(len(picked))):
            c = picked[t]
            state = work.states[t, _INDEX(stated), c]
            effect = control.of_state[state] * tables.scales[column, c]
            work.ratios[t] *= proposal.ratios[state, c]
            if has_score:
                cell, fixed = cells[column, t], columns.state_cells[state]
                cells[column, t] = cell if state == scored else fixed
                work.controls[t] += effect - work.effects[line, t] * (state != scored)
            else:
                cells[column, t] = columns.state_cells[state]
                work.controls[t] += effect
        stated += 1


@inlined_kernel
def _copy_pulls(k: int, size: int, n_cut: int, work: Workspace) -> None:
    for turn in range(n_cut):
        for i in range(k + turn, size):
            for c in range(work.pulls.shape[2]):
                single = len(work.lower) > 0
                pull = work.lower[k + turn, i] if single else work.factor[i, k + turn, c]
                work.pulls[turn, i, c] = max(pull, NO_SPREAD) if i == k + turn else pull


@inlined_kernel
def _states_of(block: int, columns: Columns, blocks: Blocks, work: Workspace) -> Any:
    """A block's column, its first state, and the states that are allowed."""
    column = len(columns.score) - len(blocks.led) + block
    first = columns.first_state[column]
    return column, first, work.allowed[first : first + work.n_allowed[block]]


@inlined_kernel
def _class_in(blocks: Blocks, member: int, state: int) -> Any:
    """`state` is counted within the block."""
    return _INDEX(blocks.classes[_INDEX(blocks.first_entry[member] + state)])


@inlined_kernel
def _has_score(blocks: Blocks, member: int, own: int) -> bool:
    return own >= blocks.first_class[member + 1] - blocks.n_ranges[member]  # type: ignore[no-any-return]


@inlined_kernel
def _restrict(
    classes: IntArray, mask: BoolArray, columns: Columns, blocks: Blocks, work: Workspace
) -> None:
    """List the states that each block's known members allow. In a row that breaks the rule, a
    member that contradicts those before it is passed over."""
    bits = work.bits
    for block in range(len(blocks.led)):
        column, first, _ = _states_of(block, columns, blocks, work)
        n_states, n = columns.first_state[column + 1] - first, 0
        n_words, bits[:] = (n_states + 63) >> 6, ~np.uint64(0)
        for member in range(blocks.first_member[block], blocks.first_member[block + 1]):
            if mask[blocks.columns[member]] and classes[member] >= 0:
                own, left = blocks.bits[classes[member]], np.uint64(0)
                for word in range(n_words):
                    left |= bits[word] & own[word]
                for word in range(n_words * (left > 0)):
                    bits[word] &= own[word]
        for state in range(n_states):
            work.allowed[_INDEX(first + n)] = first + state
            n += bits[state >> 6] >> np.uint64(state & 63) & np.uint64(1) != 0
        work.n_allowed[block] = n


@inlined_kernel
def _weigh_blocks(
    classes: IntArray,
    mask: BoolArray,
    columns: Columns,
    blocks: Blocks,
    tables: ComponentTables,
    proposal: Proposal,
    control: Control,
    work: Workspace,
) -> None:
    """For the blocks with no hidden lead, `masses` get the chance of the allowed states, and
    `tilted` the proposal's."""
    for block in range(len(blocks.led)):
        column, first, allowed = _states_of(block, columns, blocks, work)
        lead = blocks.first_member[block]
        if blocks.led[block] and not mask[blocks.columns[lead]]:
            continue
        for c in range(0, len(work.weights), WIDTH):
            effect = load(work.masses, (block, c)) * 0
            mass = proposed = effect + 1e-36
            for state in allowed:
                mass += load(tables.chances, (state, c))
                proposed += load(proposal.chances, (state, c))
                effect += load(tables.chances, (state, c)) * control.of_state[state]
            store(work.masses, (block, c), mass)
            store(work.tilted, (block, c), proposed)
            effect = effect / mass
            if classes[lead] >= 0:  # the allowed states then share the lead's range
                mass = mass * load(tables.rescalings, (allowed[0], c))
            _add_block(column, c, mass, effect, tables, work)
        for member in range(lead, blocks.first_member[block + 1] * (not blocks.led[block])):
            own = blocks.columns[member]
            if blocks.n_ranges[member] == 1 and not mask[own]:
                for c in range(0, len(work.weights), WIDTH):
                    scored = load(work.masses, (block, c)) * 0
                    for state in allowed:
                        if _has_score(blocks, member, _class_in(blocks, member, state - first)):
                            scored += load(tables.chances, (state, c))
                    scale = scored / load(work.masses, (block, c)) * load(tables.scales, (own, c))
                    store(work.score_scales, (columns.score[own], c), scale)


@inlined_kernel
def _add_block(
    column: int, c: int, mass: Any, effect: Any, tables: ComponentTables, work: Workspace
) -> None:
    """Its part of the components' log `weights`, and of the control's `expected` value."""
    effect = effect * load(tables.scales, (column, c))
    store(work.expected, (c,), load(work.expected, (c,)) + effect)
    if tables.n_components > 1:
        store(work.weights, (c,), load(work.weights, (c,)) + vectors.log(mass))


@inlined_kernel
def _weigh_leads(
    k: int,
    size: int,
    n_held: int,
    n_cut: int,
    columns: Columns,
    blocks: Blocks,
    tables: ComponentTables,
    control: Control,
    work: Workspace,
) -> None:
    """`_weigh_blocks` for the rest. A state's chance follows the part of the lead's normal that
    is in its range. A held lead then counts as known, at its mean in the allowed ranges."""
    pulls, lanes, width = work.pulls, work.lanes, work.pulls.shape[2]
    for turn in range(n_cut):
        lead, block, i = work.cut[turn, 0], work.cut[turn, 1], k + turn
        work.surprises[turn] = 0
        if not blocks.led[block] or lead != blocks.first_member[block]:
            continue
        column, _, allowed = _states_of(block, columns, blocks, work)
        for c in range(width):
            lanes[0, c], lanes[1, c] = work.centres[i, c], pulls[turn, i, c] ** 2
        for earlier in range(turn):
            share = _SINGLE(_LEFT_IN_RANGE if earlier < n_held else 1)
            for c in range(width):
                lanes[1, c] += share * pulls[earlier, i, c] ** 2
        for c in range(0, len(work.weights), WIDTH):
            centre, spread = load(lanes, (0, c)), vectors.sqrt(load(lanes, (1, c)) + 1e-12)
            effect = moment = centre * 0
            mass, inverse = effect + 1e-36, (effect + 1) / spread
            up = tail = density = low_up = low_tail = low_density = effect
            last = np.inf
            for state in allowed:
                low, high = tables.lead_ends[state, 0], tables.lead_ends[state, 1]
                if low == last:
                    low_up, low_tail, low_density = up, tail, density
                else:
                    low_up, low_tail, low_density = _normal_tail((centre * -1 + low) * inverse)
                up, tail, density = _normal_tail((centre * -1 + high) * inverse)
                last = high
                scale = load(tables.chances, (state, c)) * load(tables.rescalings, (state, c))
                own = maximum((up - low_up) + (tail - low_tail), 1e-30) * scale
                mass, effect = mass + own, effect + own * control.of_state[state]
                moment += (low_density - density) * scale
            store(work.block_effects, (block, c), effect / mass)
            _add_block(column, c, mass, effect / mass, tables, work)
            if turn < n_held:
                store(work.surprises, (turn, c), minimum(maximum(moment / mass, -6), 6))
        for j in range(i, size * (turn < n_held)):
            for c in range(width):
                work.centres[j, c] += pulls[turn, j, c] * work.surprises[turn, c]
    for c in range(k * width // WIDTH * WIDTH, size * width * (n_held > 0), WIDTH):
        store(work.steps, (0, c), _step(load(work.centres, (0, c))))


@inlined_kernel
def _normal_tail(scores: Any) -> tuple[Any, Any, Any]:
    """The normal distribution as a step at 0 plus a tail, which keeps far ranges apart; and the
    density. The tail is within 0.5% (Börjesson and Sundberg, 1979)."""
    up, away = below(scores * -1, 0), minimum(maximum(scores, scores * -1), TAIL_END)
    density = vectors.exp(away * away * -0.5) * 0.39894228
    tail = density / (away * 0.656 + vectors.sqrt(away * away + 5.38) * 0.344)
    return up, tail * (up * -2 + 1), density


@inlined_kernel
def _draw_blocks(
    mask: BoolArray,
    uniforms: FloatArray,
    columns: Columns,
    blocks: Blocks,
    tables: ComponentTables,
    control: Control,
    proposal: Proposal,
    work: Workspace,
) -> None:
    """The states of those with no hidden lead. Each block takes one of the last uniform numbers."""
    left, picked, n = work.left, work.picked, len(uniforms)
    for block in range(len(blocks.led)):
        if blocks.led[block] and not mask[blocks.columns[blocks.first_member[block]]]:
            continue
        (column, _, allowed), drawn = _states_of(block, columns, blocks, work), work.drawn[block]
        for t in range(n):
            left[t] = uniforms[t, -1 - block] * work.tilted[block, picked[t]]
        for state in allowed:
            for t in range(n):
                drawn[t] = state if left[t] >= 0 else drawn[t]
                left[t] -= proposal.chances[state, picked[t]]
        for t in range(n):
            state, c = drawn[t], picked[t]
            work.controls[t] += control.of_state[state] * tables.scales[column, c]
            sought = work.tilted[block, c] / work.masses[block, c]
            work.ratios[t] *= proposal.ratios[state, c] * sought


@inlined_kernel
def _draw_cut(
    k: int,
    size: int,
    n_cut: int,
    uniforms: FloatArray,
    columns: Columns,
    blocks: Blocks,
    tables: ComponentTables,
    control: Control,
    proposal: Proposal,
    work: Workspace,
) -> None:
    """Draw each cut score again, within its range and given those before it, and shift the later
    scores to match. A lead first draws its block's state. The control keeps the first draws, as
    only their mean is known."""
    n, several = len(uniforms), int(tables.n_components > 1)
    centres, spreads, befores, shares = (
        work.cut_draws[0],
        work.cut_draws[1],
        work.cut_draws[2],
        work.left,
    )
    work.shifts[k : size * (n_cut > 0)] = 0
    for turn in range(n_cut):
        member, block, i = work.cut[turn, 0], work.cut[turn, 1], np.uint64(k + turn)
        for t in range(np.uint64(n)):
            c, shares[t] = work.picked[t], uniforms[t, several + turn]
            spreads[t], befores[t] = (
                work.pulls[turn, i, c],
                work.surprises[turn, c] + work.normals[turn, t],
            )
            centres[t] = work.centres[i, c] + work.noise[t, i, c] + work.shifts[i, t]
            centres[t] -= spreads[t] * befores[t]
        if blocks.led[block] and member == blocks.first_member[block]:
            _draw_led(block, uniforms, columns, blocks, tables, control, proposal, work)
        first = _states_of(block, columns, blocks, work)[1]
        for t in range(np.uint64(n)):
            own = _class_in(blocks, member, work.drawn[block, t] - first)
            low, high = blocks.scores[own, 0] - centres[t], blocks.scores[own, 1] - centres[t]
            score = _normal_within(tables, low / spreads[t], high / spreads[t], shares[t])
            befores[t] = score - befores[t]
        for j in range(i, np.uint64(size)):
            for t in range(np.uint64(n)):
                work.shifts[j, t] += work.pulls[turn, j, work.picked[t]] * befores[t]


@inlined_kernel
def _draw_led(
    block: int,
    uniforms: FloatArray,
    columns: Columns,
    blocks: Blocks,
    tables: ComponentTables,
    control: Control,
    proposal: Proposal,
    work: Workspace,
) -> None:
    """The states of a block, given its lead's normal. The lead's own uniform number, in `left`,
    picks among the ranges, so that its two draws stay alike. The rest of it places the score."""
    (column, _, allowed), n = _states_of(block, columns, blocks, work), np.uint64(len(uniforms))
    centres, spreads, running = work.cut_draws[0], work.cut_draws[1], work.running_shares
    edges, masses, effects = work.cut_draws[3], work.cut_draws[4], work.cut_draws[5]
    masses[:], effects[:], last, n_unranged = 0, 0, np.inf, 0
    for turn, state in enumerate(allowed):
        low, high = tables.lead_ends[state, 0], tables.lead_ends[state, 1]
        n_unranged += low == -FAR and high == FAR
        for t in range(n * np.uint64(low != last)):
            edges[t] = _normal_share(tables.normal_shares, (low - centres[t]) / spreads[t])
        for t in range(n):
            c, edge = (
                work.picked[t],
                _normal_share(tables.normal_shares, (high - centres[t]) / spreads[t]),
            )
            inside, edges[t] = max(edge - edges[t], 1e-40) * tables.rescalings[state, c], edge
            masses[t] += inside * tables.chances[state, c]
            effects[t] += inside * tables.chances[state, c] * control.of_state[state]
            running[_INDEX(turn + 1), t] = (
                running[_INDEX(turn), t] + inside * proposal.chances[state, c]
            )
        last = high
    for t in range(n):
        c, unranged, total = work.picked[t], running[n_unranged, t], running[len(allowed), t]
        target, place = uniforms[t, -1 - block] * total, _INDEX(0)
        ranged = target >= unranged and n_unranged < len(allowed)
        target = unranged + work.left[t] * (total - unranged) if ranged else target
        for passed in range(1, len(allowed)):
            place += _INDEX(running[_INDEX(passed), t] <= target)
        within = (target - running[place, t]) / (
            running[place + _INDEX(1), t] - running[place, t] + 1e-300
        )
        work.left[t] = within if ranged else work.left[t]
        work.drawn[block, t] = state = allowed[place]
        effect = control.of_state[state] - effects[t] / masses[t] + work.block_effects[block, c]
        work.controls[t] += effect * tables.scales[column, c]
        work.ratios[t] *= proposal.ratios[state, c] * total / masses[t]


@inlined_kernel
def _normal_within(tables: ComponentTables, low: float, high: float, share: float) -> float:
    """A quantile of the standard normal between two ends. A range above 0 is mirrored, as small
    shares are the precise ones."""
    side = 1.0 - 2 * (low > 0)
    start = _normal_share(tables.normal_shares, side * low)
    share = start + (_normal_share(tables.normal_shares, side * high) - start) * share
    score = side * _normal_quantile(tables.normal_quantiles, min(max(share, 0.0), 1 - 1e-12))
    return min(max(score, low), high)


@inlined_kernel
def _normal_share(shares: FloatArray, score: float) -> float:
    at = (min(max(score, -TAIL_END), TAIL_END - 1e-6) + TAIL_END) * TAIL_STEPS
    left = _INDEX(at)
    return shares[left] + (at - left) * (shares[left + 1] - shares[left])  # type: ignore[no-any-return]


@inlined_kernel
def _write_members(
    k: int,
    mask: BoolArray,
    n: int,
    columns: Columns,
    blocks: Blocks,
    work: Workspace,
    cells: FloatArray,
) -> None:
    """The hidden members' cells follow from their blocks' states."""
    for block in range(len(blocks.led)):
        first = _states_of(block, columns, blocks, work)[1]
        for member in range(blocks.first_member[block], blocks.first_member[block + 1]):
            column, i = blocks.columns[member], k
            if mask[column]:
                continue
            # `_weigh_blocks` has allowed for such a score to drop out of the control.
            drops = blocks.n_ranges[member] == 1 and not blocks.led[block]
            while drops and work.places[i] != columns.score[column]:
                i += 1
            for t in range(n):
                own = _class_in(blocks, member, work.drawn[block, t] - first)
                low, high = blocks.cells[own, 0], blocks.cells[own, 1]
                if _has_score(blocks, member, own):
                    cells[column, t] = min(max(cells[column, t], low), high)
                else:
                    cells[column, t] = low
                    work.controls[t] -= work.effects[i, t] if drops else 0


@inlined_kernel
def _count_below(numbers: FloatArray, start: int, stop: int, value: float) -> int:
    low, high = start, stop
    while low < high:
        middle = (low + high) >> 1
        if numbers[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low - start
