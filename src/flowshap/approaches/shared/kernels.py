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
    GRID_CELLS,
    GRID_END,
    LEVELS,
    NO_SPREAD,
    OBSERVED,
    SPAN,
    WIDTH,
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
from flowshap.vectors import below, load, maximum, minimum, store

_SINGLE = np.float32
_INDEX = np.uint32
"""Unsigned, so that numba need not allow for counting from the end."""
_NEGLIGIBLE = -12.0
"""The log of a component's weight, beside the heaviest one's."""
_CONTROLLED = 1 / 256
"""Lighter components go without the control, whose mean costs a look-up for each score."""
_CURVE_STEPS = CURVE_CELLS / (2 * CURVE_END)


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
    stops: IntArray,
    uniforms: FloatArray,
    rows: CodedRows,
    columns: Columns,
    transforms: Transforms,
    tables: ComponentTables,
    control: Control,
    proposal: Proposal,
    work: Workspace,
    draws: Draws,
) -> None:
    """Fill `draws`. See `BatchSampler`."""
    cells, several, start = draws.cells, tables.n_components > 1, 0
    for column in range(len(cells)):
        for row in range(len(rows.cells)):
            cell = rows.cells[row, column]
            for t in range(uniforms.shape[1]):
                cells[column, row, t] = cell
    for coalition, stop in enumerate(stops):
        mask, k, size, last = known[coalition], 0, 0, -1
        shown, hidden = _sides(columns, mask, work.sides)
        while start < stop:
            end = min(start + SPAN, stop)
            own = uniforms[0, start:end]
            for turn, row in enumerate(rows.order):
                fresh = turn == 0 or len(uniforms) > 1
                if fresh:
                    own = uniforms[row % len(uniforms), start:end]
                    _draw_alike(own, hidden, columns, tables, proposal, work.normals, work.states)
                changed = last < 0 or _other_gaps(rows, row, last, columns.score, shown)
                last = row
                if changed:
                    k, size = _arrange(rows.scores[row], columns.score, shown, hidden, work.places)
                    if several:
                        _factorise(tables, k, size, work)
                    else:
                        _factorise_one(tables.only_covariance, k, size, work)
                    _round_spreads(k, size, work)
                if several:
                    _correlate(k, size, len(own) * (fresh or changed), work)
                    _condition(rows.scores[row], tables.means, k, size, work)
                else:
                    _correlate_one(k, size, len(own) * (fresh or changed), work)
                    _condition_one(rows.scores[row], tables.means, k, size, work)
                _weigh_columns(rows.states[row], rows.effects[row], shown, hidden, tables, work)
                _restrict(rows.cells[row], mask, columns, work.allowed)
                _weigh_blocks(columns, tables, proposal, control, work)
                n_heavy, work.ratios[: len(own)] = 1, 1.0
                if several:
                    _normalise(tables.members, work.weights, work.chances)
                    n_heavy = _pick(proposal, own, work)
                mean = _control_mean(control.curves, tables.score_scales, k, size, n_heavy, work)
                out, picked = cells[:, row, start:end], work.picked[: len(own)]
                for t, c in enumerate(picked):
                    work.controls[t] = work.levels[c] - mean
                _draw_scores(k, size, picked, columns, transforms, tables, control, work, out)
                _draw_states(k, hidden, picked, columns, tables, control, proposal, work, out)
                _draw_blocks(mask, own, columns, tables, control, proposal, work, out)
                for t, c in enumerate(picked):
                    unit = control.unit * (work.weights[c] >= _CONTROLLED)
                    draws.controls[row, _INDEX(start + t)] = work.controls[t] * unit
                    draws.ratios[row, _INDEX(start + t)] = work.ratios[t]
            start = end


@inlined_kernel
def _sides(columns: Columns, mask: BoolArray, sides: AnyArray) -> tuple[AnyArray, AnyArray]:
    """The known and the hidden columns, but for those in blocks."""
    n_shown = n_hidden = 0
    for column in columns.by_influence:
        plain = columns.flags[column, 0] == columns.flags[column, 1]
        sides[0, n_shown], sides[1, n_hidden] = column, column
        n_shown += plain and mask[column]
        n_hidden += plain and not mask[column]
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
    normals: AnyArray,
    states: AnyArray,
) -> None:
    """What does not depend on the row: normal numbers, and the state that each component would
    draw. The first uniform number picks the component. The hidden columns take the rest in turn."""
    quantiles, running = tables.normal_quantiles, proposal.running_chances
    i, stated, number, last = 0, 0, int(tables.n_components > 1), len(quantiles) - 1 - 1e-9
    for column in hidden:
        if columns.score[column] >= 0:
            for t in range(len(uniforms)):
                share = uniforms[t, number]
                at = np.sqrt(np.sqrt(2 * min(share, 1 - share))) * last
                left = _INDEX(at)
                tail = quantiles[left] + (at - left) * (quantiles[left + 1] - quantiles[left])
                normals[t, i] = np.copysign(tail, share - 0.5)
            i, number = i + 1, number + 1
        first, end = columns.first_state[column], columns.first_state[column + 1]
        if end > first:
            for c in range(0, running.shape[1], WIDTH):
                for t in range(len(uniforms)):
                    passed = load(running, (first, c)) * 0 + first
                    for state in range(first, end - 1):
                        passed += below(load(running, (state, c)), uniforms[t, number])
                    store(states, (t, stated, c), passed)
            stated, number = stated + 1, number + 1


@inlined_kernel
def _factorise(tables: ComponentTables, k: int, size: int, work: Workspace) -> None:
    """Each component's Cholesky factor, with the k known scores first, so that it holds both the
    gain and the spread. Their part of its diagonal is inverted. `priors` get the part of its log
    weight that is the same for every row."""
    places, factor, priors, variances = work.places, work.factor, work.priors, work.stretch
    for c in range(0, len(priors), WIDTH):
        prior = load(tables.log_shares, (c,))
        for j in range(size):
            rest = load(tables.covariances, (places[j], places[j], c))
            for m in range(min(j, k)):
                rest -= load(factor, (j, m, c)) * load(factor, (j, m, c))
            variance = rest
            for m in range(k, j):
                rest -= load(factor, (j, m, c)) * load(factor, (j, m, c))
            store(variances, (j, c), variance - rest + maximum(rest, 1e-6))
            pivot = vectors.sqrt(maximum(rest, 1e-6))
            inverse = (pivot * 0 + 1) / pivot
            store(factor, (j, j, c), inverse if j < k else pivot)
            if j < k:
                prior += vectors.log(inverse)
            for i in range(j + 1, size):
                rest = load(tables.covariances, (places[j], places[i], c))
                for m in range(j):
                    rest -= load(factor, (i, m, c)) * load(factor, (j, m, c))
                store(factor, (i, j, c), rest * inverse)
        store(priors, (c,), prior)


@inlined_kernel
def _correlate(k: int, size: int, n: int, work: Workspace) -> None:
    factor, normals, noise = work.factor, work.normals, work.noise
    for c in range(0, factor.shape[2] * (n > 0), WIDTH):
        for i in range(k, size):
            for t in range(n):
                shift = load(factor, (i, k, c)) * normals[t, 0]
                for j in range(1, i - k + 1):
                    shift += load(factor, (i, k + j, c)) * normals[t, j]
                store(noise, (t, i, c), shift)


@inlined_kernel
def _condition(scores: FloatArray, means: AnyArray, k: int, size: int, work: Workspace) -> None:
    """The first k `centres` become the known scores' standardised surprises, and the rest the
    hidden scores' means. `weights` get the log weights that the scores give."""
    places, factor, centres = work.places, work.factor, work.centres
    for c in range(0, len(work.priors), WIDTH):
        weight = load(work.priors, (c,))
        for i in range(size):
            centre = load(means, (places[i], c))
            for j in range(min(i, k)):
                centre += load(factor, (i, j, c)) * load(centres, (j, c))
            if i < k:
                centre = (centre * -1 + scores[places[i]]) * load(factor, (i, i, c))
                weight -= centre * centre * 0.5
            else:
                store(work.steps, (i, c), _step(centre))
            store(centres, (i, c), centre)
        store(work.weights, (c,), weight)


@inlined_kernel
def _step(centre: Any) -> Any:
    return minimum(maximum((centre + CURVE_END) * _CURVE_STEPS, 0), CURVE_CELLS - 1)


@inlined_kernel
def _factorise_one(covariance: FloatArray, k: int, size: int, work: Workspace) -> None:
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
        if j >= k:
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
            shift = load(lower, (k, i)) * normals[t, 0]
            for j in range(1, min(i + WIDTH, size) - k):
                shift += load(lower, (k + j, i)) * normals[t, j]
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
def _restrict(row: FloatArray, mask: BoolArray, columns: Columns, allowed: BoolArray) -> None:
    """The states that each one-hot block's known columns allow."""
    starts, flags = columns.block_starts, columns.flags
    for block in range(len(starts) - 1):
        members = columns.block_members[starts[block] : starts[block + 1]]
        first, end = columns.first_state[members[0]], columns.first_state[members[0] + 1]
        allowed[first:end] = True
        for level, column in enumerate(members):
            if mask[column] and row[column] == flags[column, 1]:
                allowed[first:end] = False
                allowed[first + level] = True
                break
            allowed[first + level] = not (mask[column] and row[column] == flags[column, 0])
        if np.isnan(columns.state_cells[end - 1]):  # the label may be missing, in all its columns
            n_known = n_gaps = 0
            for column in members:
                n_known += mask[column]
                n_gaps += mask[column] and np.isnan(row[column])
            if n_known and n_gaps == n_known:
                allowed[first:end] = False
            allowed[end - 1] = n_gaps == n_known


@inlined_kernel
def _weigh_blocks(
    columns: Columns, tables: ComponentTables, proposal: Proposal, control: Control, work: Workspace
) -> None:
    """`masses` get the chance of each block's allowed states, and `tilted` the proposal's. The
    blocks' part is added to the components' log `weights` and to the control's `expected` value."""
    masses, weights, expected = work.masses, work.weights, work.expected
    for block in range(len(masses)):
        leader = columns.block_members[columns.block_starts[block]]
        for c in range(0, len(weights), WIDTH):
            effect = load(masses, (block, c)) * 0
            mass = proposed = effect + 1e-36
            for state in range(columns.first_state[leader], columns.first_state[leader + 1]):
                if work.allowed[state]:
                    mass += load(tables.chances, (state, c))
                    proposed += load(proposal.chances, (state, c))
                    effect += load(tables.chances, (state, c)) * control.of_state[state]
            store(masses, (block, c), mass)
            store(work.tilted, (block, c), proposed)
            effect = effect / mass * load(tables.scales, (leader, c))
            store(expected, (c,), load(expected, (c,)) + effect)
            if tables.n_components > 1:
                store(weights, (c,), load(weights, (c,)) + vectors.log(mass))


@inlined_kernel
def _draw_blocks(
    mask: BoolArray,
    uniforms: FloatArray,
    columns: Columns,
    tables: ComponentTables,
    control: Control,
    proposal: Proposal,
    work: Workspace,
    cells: FloatArray,
) -> None:
    """Each block takes one of the last uniform numbers."""
    starts, left, drawn, picked = columns.block_starts, work.left, work.drawn, work.picked
    n = len(uniforms)
    for block in range(len(work.masses)):
        members = columns.block_members[starts[block] : starts[block + 1]]
        first, end = columns.first_state[members[0]], columns.first_state[members[0] + 1]
        for t in range(n):
            left[t], drawn[t] = uniforms[t, -1 - block] * work.tilted[block, picked[t]], -1
        for state in range(first, end):
            if work.allowed[state]:
                for t in range(n):
                    drawn[t] = state if left[t] >= 0 else drawn[t]
                    left[t] -= proposal.chances[state, picked[t]]
        for t in range(n):
            state, c = drawn[t], picked[t]
            if state >= 0:
                work.controls[t] += control.of_state[state] * tables.scales[members[0], c]
                sought = work.tilted[block, c] / work.masses[block, c]
                work.ratios[t] *= proposal.ratios[state, c] * sought
        gap = end - 1 if np.isnan(columns.state_cells[end - 1]) else end
        for level, column in enumerate(members):
            if not mask[column]:
                for t in range(n):
                    flag = columns.flags[column, np.intp(drawn[t] == first + level)]
                    cells[column, t] = np.nan if drawn[t] == gap else flag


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
