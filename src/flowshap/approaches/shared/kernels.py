"""The kernels of `ColumnTransforms` and `NormalMixture`. `layout.py` describes their arrays."""

import numpy as np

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
    Columns,
    Components,
    Control,
    Lookups,
    Proposal,
    Transforms,
)
from flowshap.jit import kernel
from flowshap.types import AnyArray, BoolArray, FloatArray, IntArray

_SINGLE = np.float32
"""For what is held per component. It halves the trips to memory, which limit these loops."""
_NEGLIGIBLE = -12.0
"""The log of a component's weight, beside the heaviest one's."""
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
    layout, numbers = transforms
    kind, inverse, values = layout[place, 0], layout[place, 1], layout[place, 2]
    table = numbers[inverse:]
    if kind == AFFINE:
        mean, spread = table[0], table[1]
        for i in range(len(scores)):
            scores[i] = mean + spread * scores[i]
    elif kind == LEVELS:
        for i in range(len(scores)):
            scores[i] = numbers[values + _count_below(numbers, inverse, values, scores[i])]
    else:
        for i in range(len(scores)):
            at = (scores[i] + GRID_END) * (GRID_CELLS / (2 * GRID_END))
            at = min(max(at, 0.0), GRID_CELLS - 1e-9)
            below = np.uint32(at)
            scores[i] = table[below]
            if kind != OBSERVED:
                scores[i] += (at - below) * (table[below + 1] - table[below])
    step, low, high = lattices[place, 0], lattices[place, 1], lattices[place, 2]
    if step:
        times, over = max(step, 1.0), np.rint(1 / min(step, 1.0))
        for i in range(len(scores)):
            scores[i] = np.rint(min(max(scores[i], low), high) * over / times) * times / over


@kernel
def draw_rows(
    known: BoolArray,
    stops: IntArray,
    rows: FloatArray,
    scores: FloatArray,
    states: IntArray,
    order: IntArray,
    uniforms: FloatArray,
    columns: Columns,
    transforms: Transforms,
    components: Components,
    control: Control,
    lookups: Lookups,
    proposal: Proposal,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The fields of `Draws`. See `BatchSampler`.

    `scores` and `states` are those of `rows`, or NaN and -1 where there is none to condition on.
    `order` keeps the rows that lack the same scores together, as they share their factors.
    """
    n_scores, n_components = shape = components.means.shape
    score_of, first_state, state_cells = columns.score, columns.first_state, columns.state_cells
    running, of_state, curves = proposal.running_chances, control.of_state, control.curves
    cells = np.empty((rows.shape[1], len(rows), uniforms.shape[1]))
    controls, ratios = np.zeros(cells.shape[1:]), np.ones(cells.shape[1:])
    factors = np.empty(n_scores * n_scores * n_components, _SINGLE)
    centres, stretch = np.empty(shape, _SINGLE), np.empty(shape, _SINGLE)
    steps, spreads = np.empty(shape, dtype=np.uint32), np.empty(shape, dtype=np.uint32)
    priors, weights = np.empty(n_components, _SINGLE), np.ones(n_components, _SINGLE)
    work = np.empty(n_components, _SINGLE)
    places = np.empty(n_scores, dtype=np.intp)
    allowed = np.empty(len(state_cells), dtype=np.bool_)
    masses = np.empty((len(columns.block_starts) - 1, n_components))
    tilted = np.empty_like(masses)
    plain = columns.flags[:, 0] == columns.flags[:, 1]
    ranked, start = columns.by_influence[plain[columns.by_influence]], 0
    for coalition, stop in enumerate(stops):
        mask, n = known[coalition], stop - start
        shown, hidden = np.flatnonzero(mask), ranked[~mask[ranked]]
        stated = shown[plain[shown]]
        given, wanted = score_of[shown], score_of[hidden]
        given, wanted = given[given >= 0], wanted[wanted >= 0]
        normals, noise = np.empty((len(wanted), n), _SINGLE), np.empty((len(wanted), n), _SINGLE)
        picked, effects = np.zeros(n, dtype=np.uint32), np.empty(n)
        k, last = 0, -1
        for row in order:
            own, ratio = uniforms[row % len(uniforms), start:stop], ratios[row, start:stop]
            fresh = last < 0 or len(uniforms) > 1
            if fresh:
                _normals(own, hidden, columns, n_components, lookups.normal_quantiles, normals)
            changed = last < 0
            for place in given:
                changed |= np.isnan(scores[row, place]) != np.isnan(scores[last, place])
            if changed:
                k = 0
                for place in given:
                    places[k] = place
                    k += not np.isnan(scores[row, place])
                for i in range(len(wanted)):
                    places[k + i] = wanted[i]
            size, last = k + len(wanted), row
            factor = factors[: size * size * n_components].reshape((size, size, n_components))
            if changed:
                _factorise(components, places[:size], k, factor, priors, work)
                _round_spreads(factor, k, spreads, stretch, work)
            _condition(scores[row], components.means, places[:size], k, factor, centres, work)
            if len(masses):
                _restrict(rows[row], mask, columns, components.chances, allowed, masses)
            if n_components > 1:
                _weigh(
                    states[row], stated, centres[:k], priors, masses, components, lookups, weights
                )
                _pick(weights, proposal, own, work, picked, ratio)
            if n_components > 1 or fresh or changed:
                _correlate(factor, k, picked, normals, noise)

            for column in shown:
                cell, out = rows[row, column], cells[column, row, start:stop]
                for t in range(n):
                    out[t] = cell
            total, expected = controls[row, start:stop], 0.0
            i, number = k, int(n_components > 1)
            for column in hidden:
                out, place = cells[column, row, start:stop], score_of[column]
                first, end = first_state[column], first_state[column + 1]
                if place >= 0:
                    for c in range(n_components):
                        at = (centres[i, c] + CURVE_END) * _CURVE_STEPS
                        steps[i, c] = np.int32(min(max(at, 0.0), CURVE_CELLS - 1.0))
                    for c in range(n_components):
                        chance = components.chances[end - 1, c] if end > first else 1.0
                        expected += weights[c] * chance * curves[place, spreads[i, c], steps[i, c]]
                    for t in range(n):
                        c, shift = picked[t], noise[i - k, t]
                        out[t] = centres[i, c] + shift
                        at = steps[i, c] + 0.5 + shift * stretch[i, c]
                        step = np.uint32(min(max(at, 0.0), CURVE_CELLS - 1.0))
                        effects[t] = curves[place, 0, step]
                    to_cells(out, place, transforms, columns.lattices)
                    i, number = i + 1, number + 1
                if end == first:
                    for t in range(n):
                        total[t] += effects[t]
                    continue
                for c in range(n_components):
                    expected += weights[c] * lookups.state_effects[column, c]
                for t in range(n):
                    state, left = np.uint64(first), np.uint64(end - first)
                    c, share = picked[t], own[t, number]
                    while left > 1:  # a binary search with no branch to mispredict
                        half = left >> np.uint64(1)
                        state += half * np.uint64(running[c, state + half - np.uint64(1)] < share)
                        left -= half
                    scored = (place >= 0) & (state == end - 1)
                    out[t] = out[t] if scored else state_cells[state]
                    total[t] += of_state[state] + (effects[t] if scored else 0.0)
                    ratio[t] *= proposal.ratios[state, c]
                number += 1
            if len(masses):
                expected += _block_effects(
                    columns, components.chances, allowed, masses, of_state, weights
                )
                _restrict(rows[row], mask, columns, proposal.chances, allowed, tilted)
                blocks, out_of_row = (columns, proposal, allowed, masses, tilted), cells[:, row]
                results = out_of_row[:, start:stop], total, ratio
                _draw_blocks(*blocks, of_state, mask, own, picked, *results)
            for t in range(n):
                total[t] -= expected
        start = stop
    return cells, controls, ratios


@kernel
def _normals(
    uniforms: FloatArray,
    hidden: IntArray,
    columns: Columns,
    n_components: int,
    quantiles: FloatArray,
    normals: FloatArray,
) -> None:
    """The first uniform number picks the component. The hidden columns take the rest in turn."""
    i, number, last = 0, int(n_components > 1), len(quantiles) - 1 - 1e-9
    for column in hidden:
        if columns.score[column] >= 0:
            for t in range(len(uniforms)):
                share = uniforms[t, number]
                at = np.sqrt(np.sqrt(2 * min(share, 1 - share))) * last
                below = np.uint32(at)
                tail = quantiles[below] + (at - below) * (quantiles[below + 1] - quantiles[below])
                normals[i, t] = np.copysign(tail, share - 0.5)
            i, number = i + 1, number + 1
        number += columns.first_state[column + 1] > columns.first_state[column]


@kernel
def _factorise(
    components: Components,
    places: IntArray,
    k: int,
    factor: FloatArray,
    priors: FloatArray,
    work: FloatArray,
) -> None:
    """Each component's Cholesky factor, with the k known scores first, so that it holds both the
    gain and the spread. `priors` get the part of its log weight that is the same for every row."""
    covariances, size, n_components = components.covariances, len(places), len(priors)
    if n_components == 1 and size:
        square = np.empty((size, size))
        for i in range(size):
            for j in range(size):
                square[i, j] = covariances[places[i], places[j], 0]
        lower = np.linalg.cholesky(square)
        for i in range(size):
            for j in range(size):
                factor[i, j, 0] = lower[i, j] * (j < k or lower[j, j] > NO_SPREAD)
        return
    for i in range(size):
        for j in range(i + 1):
            first, second = places[i], places[j]
            for c in range(n_components):
                work[c] = covariances[first, second, c]
            for m in range(1, j, 2):
                for c in range(n_components):
                    work[c] -= (
                        factor[i, m - 1, c] * factor[j, m - 1, c]
                        + factor[i, m, c] * factor[j, m, c]
                    )
            if j % 2:
                for c in range(n_components):
                    work[c] -= factor[i, j - 1, c] * factor[j, j - 1, c]
            if j < i:
                for c in range(n_components):
                    factor[i, j, c] = work[c] / factor[j, j, c]
            else:
                for c in range(n_components):
                    factor[i, i, c] = np.sqrt(max(work[c], _SINGLE(1e-6)))
    for c in range(n_components):
        share = np.float64(components.shares[c])
        for i in range(k):
            share /= factor[i, i, c]
        priors[c] = np.log(share)


@kernel
def _round_spreads(
    factor: FloatArray, k: int, spreads: AnyArray, stretch: FloatArray, work: FloatArray
) -> None:
    """The control meets each score with its centre and spread rounded to whole steps, for which
    its mean is tabulated exactly. `stretch` turns a score's noise into such steps."""
    for i in range(k, len(factor)):
        work[:] = 0
        for j in range(k, i + 1):
            for c in range(len(work)):
                work[c] += factor[i, j, c] * factor[i, j, c]
        for c in range(len(work)):
            spread = np.sqrt(work[c]) + _SINGLE(1e-30)
            spreads[i, c] = np.int32(min(spread * _CURVE_STEPS + 0.5, CURVE_SPREADS - 1.0))
            stretch[i, c] = spreads[i, c] / spread


@kernel
def _condition(
    scores: FloatArray,
    means: FloatArray,
    places: IntArray,
    k: int,
    factor: FloatArray,
    centres: FloatArray,
    work: FloatArray,
) -> None:
    """The first k `centres` become the known scores' standardised surprises, and the rest the
    hidden scores' means."""
    n_components = len(work)
    for i, place in enumerate(places):
        n = min(i, k)
        for c in range(n_components):
            work[c] = means[place, c]
        if n_components == 1:
            total = 0.0
            for j in range(n):
                total += factor[i, j, 0] * centres[j, 0]
            work[0] += total
        else:
            for j in range(1, n, 2):  # two at a time, to halve the trips to memory
                for c in range(n_components):
                    work[c] += (
                        factor[i, j - 1, c] * centres[j - 1, c] + factor[i, j, c] * centres[j, c]
                    )
            if n % 2:
                for c in range(n_components):
                    work[c] += factor[i, n - 1, c] * centres[n - 1, c]
        if i < k:
            score = _SINGLE(scores[place])
            for c in range(n_components):
                centres[i, c] = (score - work[c]) / factor[i, i, c]
        else:
            for c in range(n_components):
                centres[i, c] = work[c]


@kernel
def _weigh(
    states: IntArray,
    shown: IntArray,
    surprises: FloatArray,
    priors: FloatArray,
    masses: FloatArray,
    components: Components,
    lookups: Lookups,
    weights: FloatArray,
) -> None:
    """Each member's posterior over its own components. Members count equally."""
    member, log_chances, n_components = components.member, lookups.log_chances, len(weights)
    for c in range(n_components):
        weights[c] = priors[c]
    for i in range(len(surprises)):
        for c in range(n_components):
            weights[c] -= _SINGLE(0.5) * surprises[i, c] * surprises[i, c]
    for column in shown:
        state = states[column]
        if state >= 0:
            for c in range(n_components):
                weights[c] += log_chances[state, c]
    for block in range(len(masses)):
        for c in range(n_components):
            weights[c] += np.log(_SINGLE(masses[block, c]))
    n_members = member.max() + 1
    heaviest, totals = np.full(n_members, -1e300), np.zeros(n_members)
    for c in range(n_components):
        heaviest[member[c]] = max(heaviest[member[c]], weights[c])
    for c in range(n_components):
        behind = weights[c] - heaviest[member[c]]
        weights[c] = np.exp(behind) if behind > _NEGLIGIBLE else 0.0
        totals[member[c]] += weights[c]
    for c in range(n_components):
        weights[c] /= totals[member[c]] * n_members


@kernel
def _pick(
    weights: FloatArray,
    proposal: Proposal,
    uniforms: FloatArray,
    running: FloatArray,
    picked: AnyArray,
    ratios: FloatArray,
) -> None:
    boosts, floor, total = proposal.boosts, _SINGLE(proposal.floor), 0.0
    for c in range(len(weights)):
        total += float(max(weights[c], min(weights[c] * boosts[c], floor)))
        running[c] = total
    for t in range(len(picked)):
        share, passed = _SINGLE(uniforms[t, 0] * total), np.int32(0)
        for c in range(len(weights)):
            passed = np.int32(passed + (running[c] < share))
        picked[t], weight = passed, weights[passed]
        ratios[t] = weight * total / max(weight, min(weight * boosts[passed], floor))


@kernel
def _correlate(
    factor: FloatArray, k: int, picked: AnyArray, normals: FloatArray, noise: FloatArray
) -> None:
    for i in range(len(noise)):
        spread = factor[k + i, k:]
        for t in range(len(picked)):
            noise[i, t] = 0.0 if i % 2 else spread[i, picked[t]] * normals[i, t]
        for j in range(1, i + 1, 2):
            for t in range(len(picked)):
                c = picked[t]
                noise[i, t] += spread[j - 1, c] * normals[j - 1, t] + spread[j, c] * normals[j, t]


@kernel
def _restrict(
    row: FloatArray,
    mask: BoolArray,
    columns: Columns,
    chances: FloatArray,
    allowed: BoolArray,
    masses: FloatArray,
) -> None:
    """The states that each one-hot block's known columns allow, and their chance in all."""
    starts, flags = columns.block_starts, columns.flags
    for block in range(len(masses)):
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
        masses[block] = 1e-36
        for state in range(first, end):
            if allowed[state]:
                for c in range(masses.shape[1]):
                    masses[block, c] += chances[state, c]


@kernel
def _block_effects(
    columns: Columns,
    chances: FloatArray,
    allowed: BoolArray,
    masses: FloatArray,
    of_state: FloatArray,
    weights: FloatArray,
) -> float:
    """The control's mean over the allowed states of the blocks."""
    expected = 0.0
    for block in range(len(masses)):
        leader = columns.block_members[columns.block_starts[block]]
        for state in range(columns.first_state[leader], columns.first_state[leader + 1]):
            if allowed[state]:
                for c in range(len(weights)):
                    expected += of_state[state] * weights[c] * chances[state, c] / masses[block, c]
    return expected


@kernel
def _draw_blocks(
    columns: Columns,
    proposal: Proposal,
    allowed: BoolArray,
    masses: FloatArray,
    tilted: FloatArray,
    of_state: FloatArray,
    mask: BoolArray,
    uniforms: FloatArray,
    picked: AnyArray,
    cells: FloatArray,
    controls: FloatArray,
    ratios: FloatArray,
) -> None:
    """Each block takes one of the last uniform numbers. `tilted` are the proposal's `masses`."""
    starts, flags = columns.block_starts, columns.flags
    left, drawn = np.empty(len(picked)), np.empty(len(picked), dtype=np.intp)
    for block in range(len(masses)):
        members = columns.block_members[starts[block] : starts[block + 1]]
        first, end = columns.first_state[members[0]], columns.first_state[members[0] + 1]
        for t in range(len(picked)):
            left[t], drawn[t] = uniforms[t, -1 - block] * tilted[block, picked[t]], -1
        for state in range(first, end):
            if allowed[state]:
                for t in range(len(picked)):
                    drawn[t] = state if left[t] >= 0 else drawn[t]
                    left[t] -= proposal.chances[state, picked[t]]
        for t in range(len(picked)):
            state, c = drawn[t], picked[t]
            if state >= 0:
                controls[t] += of_state[state]
                ratios[t] *= proposal.ratios[state, c] * tilted[block, c] / masses[block, c]
        gap = end - 1 if np.isnan(columns.state_cells[end - 1]) else end
        for level, column in enumerate(members):
            if not mask[column]:
                for t in range(len(picked)):
                    flag = flags[column, np.intp(drawn[t] == first + level)]
                    cells[column, t] = np.nan if drawn[t] == gap else flag


@kernel
def _count_below(numbers: FloatArray, start: int, stop: int, value: float) -> int:
    low, high = start, stop
    while low < high:
        middle = (low + high) >> 1
        if numbers[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low - start
