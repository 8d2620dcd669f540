"""The loops over rows: reading tables of coefficients, and each likelihood's derivatives.

A row touches few coefficients, so its part of a design is a short list of positions and values.
"""

import math

import numpy as np

from flowshap.jit import kernel, strict_kernel
from flowshap.learn.smooth.packed import FLAT_ENDS, LEVELS, Edges, PackedBasis, PackedTerms
from flowshap.types import BoolArray, FloatArray, IntArray

_BLOCK, _FEW_KNOTS = 256, 12
_NARROW = 0.01
_ROOT_2, _ROOT_2_PI = math.sqrt(2), math.sqrt(2 * math.pi)


@strict_kernel
def _count_below(knots: FloatArray, cells: FloatArray, counts: IntArray) -> None:
    """For each cell, how many of the ascending knots are at most it. All cells take each step of
    the search together, so that none waits for its own last comparison."""
    counts[:], size = 0, len(knots)
    if size <= _FEW_KNOTS:
        for knot in knots:
            for row in range(len(cells)):
                counts[row] += knot <= cells[row]
        return
    size += 1
    while size > 1:
        half = size >> 1
        for row in range(len(cells)):
            counts[row] += half * (knots[np.uintp(counts[row] + half - 1)] <= cells[row])
        size -= half


@strict_kernel
def product_of_forms(forms: FloatArray, cells: FloatArray, first: int, n_rows: int) -> FloatArray:
    """For some rows of `cells`, which is columns x rows."""
    products, sums = np.ones(n_rows), np.empty(n_rows)
    for form in forms:
        sums[:] = form[-1]
        for column in range(len(form) - 1):
            slope, line = form[column], cells[column, first:]
            for row in range(n_rows * (slope != 0)):
                sums[row] += slope * line[row]
        for row in range(n_rows):
            products[row] *= sums[row]
    return products


@strict_kernel
def _locate(
    terms: PackedTerms, cells: FloatArray, first: int, place: IntArray, share: FloatArray
) -> None:
    """For each axis and some rows, the knot at or below the cell, and the shares of that knot and
    the next. Both are 0 for a missing cell or an unknown level. The last axis is a constant."""
    n_rows = min(_BLOCK, cells.shape[1] - first)
    for axis in range(len(terms.column)):
        knots = terms.knots[terms.knot_start[axis] : terms.knot_start[axis + 1]]
        column, mode = terms.column[axis], terms.mode[axis]
        if column < 0:
            forms = terms.forms[terms.form_start[column - 1] : terms.form_start[column]]
            line = product_of_forms(forms, cells, first, n_rows)
        else:
            line = cells[column, first : first + n_rows]
        at, lower, upper = place[axis], share[axis, 0], share[axis, 1]
        if mode == LEVELS:
            _count_below(knots[1:], line, at)
            for row in range(n_rows):
                lower[row] = knots[np.uintp(at[row])] == line[row]
            continue
        _count_below(knots[1:-1], line, at)
        least, most = (0.0, 1.0) if mode == FLAT_ENDS else (-np.inf, np.inf)
        for row in range(n_rows):
            cell, below, above = line[row], knots[np.uintp(at[row])], knots[np.uintp(at[row] + 1)]
            way = min(max((cell - below) / (above - below), least), most)
            lower[row], upper[row] = (1 - way, way) if cell == cell else (0.0, 0.0)
    place[-1], share[-1, 0] = 0, 1


@strict_kernel
def design(terms: PackedTerms, cells: FloatArray) -> tuple[IntArray, FloatArray]:
    """Rows x entries: the coefficients that each row reads, and by how much."""
    n_rows, n_axes = cells.shape[1], len(terms.column) + 1
    place, share = np.empty((n_axes, _BLOCK), dtype=np.intp), np.empty((n_axes, 2, _BLOCK))
    index = np.empty((n_rows, len(terms.entries)), dtype=np.int32)
    value = np.empty(index.shape)
    for first in range(0, n_rows, _BLOCK):
        _locate(terms, cells, first, place, share)
        for entry, (start, stride, a, side_a, b, side_b) in enumerate(terms.entries):
            for row in range(min(_BLOCK, n_rows - first)):
                index[first + row, entry] = start + stride * place[a, row] + place[b, row]
                value[first + row, entry] = share[a, side_a, row] * share[b, side_b, row]
    return index, value


@strict_kernel
def evaluate(
    terms: PackedTerms, coefficients: FloatArray, used: BoolArray, cells: FloatArray
) -> FloatArray:
    """Outputs x rows, from outputs x coefficients and columns x rows. `used` is entries x outputs,
    and false where an output lacks the entry's term."""
    n_rows, n_axes = cells.shape[1], len(terms.column) + 1
    place, share = np.empty((n_axes, _BLOCK), dtype=np.intp), np.empty((n_axes, 2, _BLOCK))
    index, value = np.empty(_BLOCK, dtype=np.uintp), np.empty(_BLOCK)
    sums = np.zeros((len(coefficients), n_rows))
    for first in range(0, n_rows, _BLOCK):
        _locate(terms, cells, first, place, share)
        count = min(_BLOCK, n_rows - first)
        for entry, (start, stride, a, side_a, b, side_b) in enumerate(terms.entries):
            for row in range(count):
                index[row] = start + stride * place[a, row] + place[b, row]
                value[row] = share[a, side_a, row] * share[b, side_b, row]
            for output in range(len(coefficients)):
                table, line = coefficients[output], sums[output, first:]
                for row in range(count * used[entry, output]):
                    line[row] += table[index[row]] * value[row]
    return sums


@strict_kernel
def assemble(sums: FloatArray, sides: IntArray, least_odds: float) -> FloatArray:
    """The result of `dichotomies.distribution`, from odds, scales and locations by rows."""
    n_splits, n_rows = len(sides), sums.shape[1]
    n_levels, n_scales = n_splits + (n_splits > 0), (len(sums) - n_splits) // 2
    fitted, chances = np.empty((n_rows, n_levels + 2 * n_scales)), np.empty((n_splits + 1, _BLOCK))
    for first in range(0, n_rows, _BLOCK):
        count, chances[0] = min(_BLOCK, n_rows - first), 1
        for split in range(n_splits):
            odds = sums[split, first:]
            kept, parted = chances[sides[split, 0]], chances[sides[split, 1]]
            for row in range(count):
                own = max(odds[row], least_odds)
                kept[row] /= 1 + own
                parted[row] = kept[row] * own
        block = fitted[first:]
        for level in range(n_levels):
            for row in range(count):
                block[row, level] = chances[level, row]
        for pair in range(n_scales):
            scale, location = sums[n_splits + pair, first:], sums[pair - n_scales, first:]
            for row in range(count):
                block[row, n_levels + 2 * pair] = location[row]
                block[row, n_levels + 2 * pair + 1] = scale[row]
    return fitted


@strict_kernel
def interpolate(cells: FloatArray, knots: FloatArray, values: FloatArray) -> FloatArray:
    """A piecewise-linear function that runs on straight past its ends."""
    found, place = np.empty(len(cells)), np.empty(_BLOCK, dtype=np.intp)
    slopes = (values[1:] - values[:-1]) / (knots[1:] - knots[:-1])
    for first in range(0, len(cells), _BLOCK):
        line, own = cells[first : first + _BLOCK], found[first:]
        _count_below(knots[1:-1], line, place)
        for row in range(len(line)):
            at = np.uintp(place[row])
            own[row] = values[at] + slopes[at] * (line[row] - knots[at])
    return found


@kernel
def _dot(rows: PackedBasis, row: int, theta: FloatArray) -> float:
    total = 0.0
    for entry in range(rows.place.shape[1]):
        total += theta[np.uintp(rows.place[row, entry])] * rows.value[row, entry]
    return total


@kernel
def _accumulate(
    index: IntArray,
    terms: FloatArray,
    weight: float,
    multipliers: FloatArray,
    scores: FloatArray,
    information: FloatArray,
) -> None:
    """Add one row's score, `terms[0]`, under each multiplier, and half of its information: the
    sum of the outer products of the other two `terms`. The transpose is the other half."""
    for a in range(len(index)):
        at = np.uintp(index[a])
        for replicate in range(len(multipliers)):
            scores[at, replicate] += weight * terms[0, a] * multipliers[replicate]
        first, second = weight * terms[1, a], weight * terms[2, a]
        for b in range(np.uintp(a)):
            information[at, np.uintp(index[b])] += first * terms[1, b] + second * terms[2, b]
        information[at, at] += (first * terms[1, a] + second * terms[2, a]) / 2


@kernel
def logistic(
    location: PackedBasis,
    outcomes: FloatArray,
    weights: FloatArray,
    theta: FloatArray,
    multipliers: FloatArray,
    scores: FloatArray,
    information: FloatArray,
    by_row: FloatArray,
) -> float:
    """The log-likelihood of a logistic regression. Given `multipliers` (rows x replicates), it
    adds up `scores` and `information` too, and `by_row` gets each row's score for its location."""
    total, terms = 0.0, np.zeros((3, location.place.shape[1]))
    for row in range(len(outcomes)):
        logit = _dot(location, row, theta)
        odds = math.exp(-abs(logit))
        total += weights[row] * (outcomes[row] * logit - max(logit, 0) - math.log1p(odds))
        if multipliers.shape[1]:
            residual = outcomes[row] - (1 if logit > 0 else odds) / (1 + odds)
            spread = math.sqrt(odds) / (1 + odds)
            by_row[row] = weights[row] * residual
            for entry, value in enumerate(location.value[row]):
                terms[0, entry], terms[1, entry] = residual * value, spread * value
            index = location.place[row]
            _accumulate(index, terms, weights[row], multipliers[row], scores, information)
    return total


@kernel
def _normal_interval(low: float, high: float, by_end: FloatArray) -> float:
    """The log of a normal's mass between two ends. `by_end` gets its derivative by each end, and
    then the two factors of its information."""
    middle, width = (low + high) / 2, high - low
    near, far, sign = (low, high, 0) if middle > 0 else (-high, -low, 1)
    if width < _NARROW:  # the difference of two tails would be mostly rounding
        per_width = 1 / width if width > 1e-13 else 0.0
        by_end[0, 0], by_end[0, 1] = -per_width - middle / 2, per_width - middle / 2
        by_end[1, 0], by_end[1, 1], by_end[2, 0], by_end[2, 1] = 0.5, 0.5, -per_width, per_width
        return math.log(max(width, 1e-13) / _ROOT_2_PI) - middle**2 / 2
    if near < 25:
        mass = _ROOT_2_PI * (math.erfc(near / _ROOT_2) - math.erfc(far / _ROOT_2)) / 2
        at_near, at_far, shift = math.exp(-(near**2) / 2), math.exp(-(far**2) / 2), 0.0
    else:  # so far out, the tail is an exponential's
        at_near, at_far, shift = 1.0, math.exp((near - far) * (near + far) / 2), near**2 / 2
        mass = 1 / (near + 1 / near) - at_far / (far + 1 / far)
    at_near, at_far = at_near / mass, at_far / mass
    by_end[0, sign], by_end[0, 1 - sign] = (2 * sign - 1) * at_near, (1 - 2 * sign) * at_far
    first = math.sqrt(max(at_near * (at_near - near), 1e-300))
    shared = -at_near * at_far / first
    by_end[1, sign], by_end[1, 1 - sign], by_end[2, sign] = first, shared, 0
    by_end[2, 1 - sign] = math.sqrt(max(at_far * (at_far + far) - shared**2, 0.0))
    return math.log(mass / _ROOT_2_PI) - shift


@kernel
def transformation(
    location: PackedBasis,
    scale: PackedBasis,
    edges: Edges,
    noise_knots: FloatArray,
    weights: FloatArray,
    theta: FloatArray,
    multipliers: FloatArray,
    scores: FloatArray,
    information: FloatArray,
    by_row: FloatArray,
) -> float:
    """As `logistic`, for P(Y <= y) = Φ(g((h(y) - location) / scale)), where each row's y lies
    between two `edges`. `theta` ends in h's height and rise by bin, then g and its slope at
    `noise_knots`. The location's first entry is its intercept. The information is Gauss and
    Newton's, which is never negative."""
    n_location, n_scale, n_knots = location.place.shape[1], scale.place.shape[1], len(noise_knots)
    n_linear, slopes_at, inner = n_location + n_scale, len(theta) - n_knots, noise_knots[1:-1]
    index, terms = np.empty(n_linear + 10, dtype=np.int32), np.empty((3, n_linear + 10))
    z, by_end, total = np.empty(2), np.empty((3, 2)), 0.0
    # The derivatives of each end: by the location, the scale, and five parameters of h and g.
    slopes, places = np.empty((2, 7)), np.empty((2, 5), dtype=np.int32)
    for row in range(len(weights)):
        centre = _dot(location, row, theta)
        shrink = math.exp(-min(max(_dot(scale, row, theta), -30.0), 30.0))
        for end in range(2):
            at, upper = edges.knot[row, end], edges.share[row, end]
            noise = (theta[at] - centre + upper * theta[at + 1]) * shrink
            knot = np.searchsorted(inner, noise, "right")
            width, past = noise_knots[knot + 1] - noise_knots[knot], noise - noise_knots[knot]
            inside, own = min(max(past / width, 0.0), 1.0), slopes_at + knot
            of_next = inside * (past - inside * width / 2)
            z[end] = theta[own - n_knots] + (past - of_next) * theta[own] + of_next * theta[own + 1]
            z[end] = 1e6 * (2 * end - 1) if edges.open[row, end] else z[end]
            steepness = theta[own] + inside * (theta[own + 1] - theta[own])
            slopes[end, 0], slopes[end, 1] = -steepness * shrink, -steepness * noise
            places[end, 0], slopes[end, 2] = at, steepness * shrink
            places[end, 1], slopes[end, 3] = at + 1, steepness * shrink * upper
            places[end, 2], slopes[end, 4] = own - n_knots, 1
            places[end, 3], slopes[end, 5] = own, past - of_next
            places[end, 4], slopes[end, 6] = own + 1, of_next
        total += weights[row] * _normal_interval(z[0], z[1], by_end)
        if not multipliers.shape[1]:
            continue
        index[:n_location], index[n_location:n_linear] = location.place[row], scale.place[row]
        for part in range(3):
            low, high, line = by_end[part, 0], by_end[part, 1], terms[part]
            per_location = low * slopes[0, 0] + high * slopes[1, 0]
            per_scale = low * slopes[0, 1] + high * slopes[1, 1]
            for entry in range(n_location):
                line[entry] = per_location * location.value[row, entry]
            for entry in range(n_scale):
                line[n_location + entry] = per_scale * scale.value[row, entry]
            size = n_linear
            for entry in range(5):
                index[size], line[size] = places[0, entry], low * slopes[0, 2 + entry]
                if places[1, entry] != places[0, entry]:  # else their large parts cancel here
                    size += 1
                    index[size], line[size] = places[1, entry], 0
                line[size] += high * slopes[1, 2 + entry]
                size += 1
        by_row[row] = weights[row] * terms[0, 0]
        _accumulate(index[:size], terms, weights[row], multipliers[row], scores, information)
    return total
