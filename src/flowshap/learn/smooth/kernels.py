"""The loops over rows that give each likelihood's derivatives.

A row touches few coefficients, so its part of a design is a short list of positions and values.
"""

import math

import numpy as np

from flowshap.jit import kernel
from flowshap.learn.smooth.packed import Edges, PackedBasis
from flowshap.types import FloatArray, IntArray

_NARROW = 0.01
_ROOT_2, _ROOT_2_PI = math.sqrt(2), math.sqrt(2 * math.pi)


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
        for entry in range(n_location):  # assigning a slice takes numba two seconds to compile
            index[entry] = location.place[row, entry]
        for entry in range(n_scale):
            index[n_location + entry] = scale.place[row, entry]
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
