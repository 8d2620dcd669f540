"""The loops of `rank_noise.RankNoise`.

`curves` is stretches x lines x places, with the lines named below. `segments` has a row for each:
its two ends, which are the same for a point mass, and its stretch or -1. A row of `fitted` holds
the segments' chances, if there are several, then each stretch's location and scale.
"""

import math

import numpy as np

from flowshap.graph.packed_stretch import (
    CEILING,
    CLOSED,
    FLOOR,
    GRID,
    HALF_WIDTH,
    HEIGHTS,
    KNOTS,
    N_GRID,
    N_KNOTS,
    N_VALUES,
    REACH,
    SCORES,
    SETTINGS,
    SLOPES,
    STEP,
    VALUES,
)
from flowshap.jit import special_function, strict_kernel
from flowshap.types import BoolArray, FloatArray

_NARROW = 0.02
_FARTHEST_SCORE = 30.0
_TINY = 1e-300
_ndtri = special_function("ndtri")


@strict_kernel
def _ndtr(score: float) -> float:
    return 0.5 * math.erfc(-score / math.sqrt(2))


@strict_kernel
def _count_below(curves: FloatArray, own: int, line: int, first: int, size: int, x: float) -> int:
    """Among `size` ascending numbers from `first` on. It takes no branch that depends on x."""
    place, size = first, size + 1
    while size > 1:
        half = size >> 1
        place += half * (curves[own, line, np.uintp(place + half - 1)] < x)
        size -= half
    return place - first


@strict_kernel
def _along(curves: FloatArray, own: int, given: int, wanted: int, x: float) -> float:
    """From one line to its twin, by linear interpolation that runs on straight past the ends."""
    size = int(curves[own, SETTINGS, N_KNOTS if given in (KNOTS, HEIGHTS) else N_GRID])
    at = np.uintp(_count_below(curves, own, given, 1, size - 2, x))
    start, base, after = curves[own, given, at], curves[own, wanted, at], at + np.uintp(1)
    slope = (curves[own, wanted, after] - base) / (curves[own, given, after] - start)
    return float(base + slope * (x - start))


@strict_kernel
def _ends(curves: FloatArray, own: int, value: float) -> tuple[float, float]:
    """Of the interval that a value stands for."""
    n_knots, n_values = int(curves[own, SETTINGS, N_KNOTS]), int(curves[own, SETTINGS, N_VALUES])
    least, largest = curves[own, VALUES, 0], curves[own, VALUES, n_values - 1]
    if n_values > 2 and least <= value <= largest:
        place = _count_below(curves, own, KNOTS, 0, n_knots, value)
        return (
            curves[own, KNOTS, place - 1] if place else -np.inf,
            curves[own, KNOTS, place] if place < n_knots else np.inf,
        )
    place = _count_below(curves, own, KNOTS, 1, n_knots - 2, value)
    width = curves[own, KNOTS, place + 1] - curves[own, KNOTS, place]
    half = max(curves[own, SETTINGS, HALF_WIDTH], 1e-3 * width, 2.3e-16 * abs(value))
    return (
        -np.inf if curves[own, SETTINGS, CLOSED] and value == least else value - half,
        np.inf if curves[own, SETTINGS, CLOSED + 1] and value == largest else value + half,
    )


@strict_kernel
def interval_ends(curves: FloatArray, values: FloatArray) -> FloatArray:
    """Rows x 2, in the first stretch."""
    ends = np.empty((len(values), 2))
    for row in range(len(values)):
        ends[row, 0], ends[row, 1] = _ends(curves, 0, values[row])
    return ends


@strict_kernel
def _score_at(curves: FloatArray, own: int, end: float, location: float, scale: float) -> float:
    if math.isinf(end):
        return end
    noise = (_along(curves, own, KNOTS, HEIGHTS, end) - location) / scale
    return _along(curves, own, GRID, SCORES, noise)


@strict_kernel
def _score(
    curves: FloatArray, own: int, value: float, location: float, scale: float, position: float
) -> float:
    """The normal score that lies this share of the way through the chance of a value's interval."""
    lower, upper = _ends(curves, own, value)
    low = _score_at(curves, own, lower, location, scale)
    high = _score_at(curves, own, upper, location, scale)
    if not high - low > _NARROW:
        return low * (1 - position) + high * position
    # The lower tail keeps its digits.
    sign, near, far, share = (
        (-1.0, -low, -high, 1 - position) if low > -high else (1.0, high, low, position)
    )
    if near > -_FARTHEST_SCORE:
        chance = share * _ndtr(near) + (1 - share) * _ndtr(far)
        return sign * _ndtri(max(chance, _TINY), 0)
    part = share + (1 - share) * math.exp((near - far) * (near + far) / 2)
    return sign * (near - math.log(max(part, _TINY)) / near)  # so far out, the tail is exponential


@strict_kernel
def _value(
    curves: FloatArray, own: int, noise: float, location: float, scale: float, observed: float
) -> float:
    """It stays in the range seen, but as far as the row's `observed` value or its causes leave
    it."""
    value = _along(curves, own, HEIGHTS, KNOTS, location + noise * scale)
    n_values, step = int(curves[own, SETTINGS, N_VALUES]), curves[own, SETTINGS, STEP]
    least, largest = curves[own, VALUES, 0], curves[own, VALUES, n_values - 1]
    if value < least or value > largest:
        under = min(location - curves[own, SETTINGS, REACH], 0)
        over = max(location - curves[own, SETTINGS, REACH + 1], 0)
        low = max(least + curves[own, SETTINGS, SLOPES] * under, curves[own, SETTINGS, FLOOR])
        high = min(
            largest + curves[own, SETTINGS, SLOPES + 1] * over, curves[own, SETTINGS, CEILING]
        )
        value = min(max(value, np.fmin(low, observed)), np.fmax(high, observed))
    if n_values > 2 and least <= value <= largest:
        return float(curves[own, VALUES, _count_below(curves, own, KNOTS, 0, n_values - 1, value)])
    if step >= 1:
        return float(least + np.rint((value - least) / step) * step)
    if step:  # dividing by 100 gives 0.07, where times 0.01 does not
        return float(np.rint(value * np.rint(1 / step)) / np.rint(1 / step))
    return value


@strict_kernel
def _holds(segments: FloatArray, segment: int, value: float) -> bool:
    low, high = segments[segment, 0], segments[segment, 1]
    return bool(low < value < high or low == value == high)


@strict_kernel
def _tails(
    segments: FloatArray,
    curves: FloatArray,
    fitted: FloatArray,
    row: int,
    value: float,
    position: float,
) -> tuple[float, float]:
    """The chance below a row's rank and above it, as 1 less the one would lose the other's digits.
    NaN for a value in no segment, which travels with the noise."""
    n_chances = len(segments) * (len(segments) > 1)
    for segment in range(len(segments)):
        if not _holds(segments, segment, value):
            continue
        own, below, above = int(segments[segment, 2]), position, 1 - position
        if own >= 0:
            at = n_chances + 2 * own
            score = _score(curves, own, value, fitted[row, at], fitted[row, at + 1], position)
            tail = _ndtr(max(-abs(score), -_FARTHEST_SCORE))
            below, above = (tail, 1 - tail) if score < 0 else (1 - tail, tail)
        if n_chances:
            below, above = below * fitted[row, segment], above * fitted[row, segment]
        for other in range(n_chances):
            below += fitted[row, other] * (other < segment)
            above += fitted[row, other] * (other > segment)
        return below, above
    return np.nan, np.nan


@strict_kernel
def _quantile(
    segments: FloatArray,
    curves: FloatArray,
    fitted: FloatArray,
    row: int,
    below: float,
    above: float,
    observed: float,
) -> float:
    segment, after = len(segments) - 1, 0.0
    while segment and above >= after + fitted[row, segment]:
        segment, after = segment - 1, after + fitted[row, segment]
    own, n_chances = int(segments[segment, 2]), len(segments) * (len(segments) > 1)
    if own < 0:
        return float(segments[segment, 0])
    above -= after
    for earlier in range(segment):
        below -= fitted[row, earlier]
    tail = min(below, above) / (fitted[row, segment] if n_chances else 1.0)
    score = _ndtri(min(max(tail, _TINY), 0.5), 0)
    noise = _along(curves, own, SCORES, GRID, score if below < above else -score)
    kept, at = observed if _holds(segments, segment, observed) else np.nan, n_chances + 2 * own
    return _value(curves, own, noise, fitted[row, at], fitted[row, at + 1], kept)


@strict_kernel
def estimate_ranks(
    segments: FloatArray, curves: FloatArray, fitted: FloatArray, as_tails: bool, ranks: FloatArray
) -> None:
    """Fill in the first two columns of `ranks` from the next two, a value and a position in its
    interval. They get the chances below and above or, which is quicker for a lone stretch, the
    noise on the mechanism's own scale."""
    for row in range(len(ranks)):
        value, position = ranks[row, 2], ranks[row, 3]
        if as_tails:
            ranks[row, 0], ranks[row, 1] = _tails(segments, curves, fitted, row, value, position)
        else:
            score = _score(curves, 0, value, fitted[row, 0], fitted[row, 1], position)
            ranks[row, 0] = ranks[row, 1] = _along(curves, 0, SCORES, GRID, score)


@strict_kernel
def apply_ranks(
    segments: FloatArray,
    curves: FloatArray,
    fitted: FloatArray,
    as_tails: bool,
    ranks: FloatArray,
    kept: BoolArray,
) -> FloatArray:
    """`ranks` are those of `estimate_ranks`, then the observed value. A row that is `kept`, or has
    no rank, gets that value."""
    values = np.empty(len(fitted))
    for row in range(len(fitted)):
        first, second, observed = ranks[row, 0], ranks[row, 1], ranks[row, 2]
        if kept[row] or first != first:
            values[row] = observed
        elif as_tails:
            values[row] = _quantile(segments, curves, fitted, row, first, second, observed)
        else:
            values[row] = _value(curves, 0, first, fitted[row, 0], fitted[row, 1], observed)
    return values
