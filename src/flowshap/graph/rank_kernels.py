"""The loops of `rank_noise.RankNoise`.

`settings` holds each version's number of segments, and its position in a tie. `segments` is
versions x segments x 4: the two ends, which are the same for a point mass, its stretch or -1, and
where that stretch's location and scale are in a row of `fitted`. Such a row starts with the
segments' chances, if there are several. `curves` is stretches x lines x places.
"""

import math

import numpy as np

from flowshap.graph.noise import ROUNDING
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
from flowshap.jit import special_function, strict_inlined_kernel, strict_kernel
from flowshap.types import FloatArray, IntArray

_BLOCK = 256
_NARROW = 0.02
_FARTHEST_SCORE = 30.0
_TINY = 1e-300
_ndtri = special_function("ndtri")


@strict_inlined_kernel
def _ndtr(score: float) -> float:
    return 0.5 * math.erfc(-score / math.sqrt(2))


@strict_inlined_kernel
def _count_below(curves: FloatArray, own: int, line: int, first: int, size: int, x: float) -> int:
    """Among `size` ascending numbers from `first` on. It takes no branch that depends on x."""
    place, size = first, size + 1
    while size > 1:
        half = size >> 1
        place += half * (curves[own, line, np.uintp(place + half - 1)] < x)
        size -= half
    return place - first


@strict_inlined_kernel
def _size(curves: FloatArray, own: int, line: int) -> int:
    return int(curves[own, SETTINGS, N_KNOTS if (line == KNOTS) | (line == HEIGHTS) else N_GRID])


@strict_inlined_kernel
def _beside(curves: FloatArray, own: int, given: int, wanted: int, x: float, passed: int) -> float:
    """From one line to its twin, by linear interpolation that runs on straight past the ends. So
    many numbers of the line lie below x."""
    after = np.uintp(min(max(int(passed), 1), _size(curves, own, given) - 1))
    at = after - np.uintp(1)
    start, base = curves[own, given, at], curves[own, wanted, at]
    slope = (curves[own, wanted, after] - base) / (curves[own, given, after] - start)
    return float(base + slope * (x - start))


@strict_inlined_kernel
def _along(curves: FloatArray, own: int, given: int, wanted: int, x: float) -> float:
    passed = _count_below(curves, own, given, 0, _size(curves, own, given), x)
    return _beside(curves, own, given, wanted, x, passed)


@strict_inlined_kernel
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


@strict_inlined_kernel
def _score_at(curves: FloatArray, own: int, end: float, location: float, scale: float) -> float:
    if math.isinf(end):
        return end
    noise = (_along(curves, own, KNOTS, HEIGHTS, end) - location) / scale
    return _along(curves, own, GRID, SCORES, noise)


@strict_inlined_kernel
def _interval(
    curves: FloatArray, own: int, value: float, location: float, scale: float
) -> tuple[float, float, float, float]:
    """The normal scores of a value's two ends. Then, if they are not close, the chance beyond the
    one that is nearer the middle, and beyond the other: the smaller tail keeps its digits."""
    lower, upper = _ends(curves, own, value)
    low = _score_at(curves, own, lower, location, scale)
    high = _score_at(curves, own, upper, location, scale)
    if not high - low > _NARROW:
        return low, high, np.nan, np.nan
    near, far = (-low, -high) if low > -high else (high, low)
    return low, high, _ndtr(near), _ndtr(far)


@strict_inlined_kernel
def _rank(
    interval: tuple[float, float, float, float], position: float, as_tails: bool
) -> tuple[float, float]:
    """This share of the way through an interval's chance: the chances below and above, or else
    the normal score twice."""
    low, high, beyond_near, beyond_far = interval
    sign, near, far, share = (
        (-1.0, -low, -high, 1 - position) if low > -high else (1.0, high, low, position)
    )
    if beyond_near != beyond_near:
        score = low * (1 - position) + high * position
    elif near > -_FARTHEST_SCORE:
        chance = max(share * beyond_near + (1 - share) * beyond_far, _TINY)
        if as_tails:
            return (chance, 1 - chance) if sign > 0 else (1 - chance, chance)
        score = sign * _ndtri(chance, 0)
    else:  # so far out, the tail is exponential
        part = share + (1 - share) * math.exp((near - far) * (near + far) / 2)
        score = sign * (near - math.log(max(part, _TINY)) / near)
    if not as_tails:
        return score, score
    tail = _ndtr(max(-abs(score), -_FARTHEST_SCORE))
    return (tail, 1 - tail) if score < 0 else (1 - tail, tail)


@strict_inlined_kernel
def _count_each(
    curves: FloatArray, line: int, size: int, owns: IntArray, cells: FloatArray, counts: IntArray
) -> None:
    """How many of a line's numbers, up to `size`, lie below each cell in its own stretch. All
    cells take each step of the search together, so that none waits for its own last comparison."""
    half = 1
    while 2 * half <= size:
        half *= 2
    for cell in range(len(owns)):
        counts[cell] = 0
    while half:
        for cell in range(len(owns)):
            ahead = counts[cell] + np.uint32(half)
            passed = curves[owns[cell], line, np.uintp(ahead - np.uint32(1))] < cells[cell]
            counts[cell] = ahead if passed else counts[cell]
        half >>= 1


@strict_inlined_kernel
def _value(
    curves: FloatArray, own: int, height: float, passed: int, location: float, observed: float
) -> float:
    """At this `height` of h, which has `passed` so many knots. It stays in the range seen, but as
    far as the row's `observed` value or its causes leave it."""
    value = _beside(curves, own, HEIGHTS, KNOTS, height, passed)
    n_values, step = int(curves[own, SETTINGS, N_VALUES]), curves[own, SETTINGS, STEP]
    least, largest = curves[own, VALUES, 0], curves[own, VALUES, np.uintp(n_values - 1)]
    if (value < least) | (value > largest):
        under = min(location - curves[own, SETTINGS, REACH], 0)
        over = max(location - curves[own, SETTINGS, REACH + 1], 0)
        low = max(least + curves[own, SETTINGS, SLOPES] * under, curves[own, SETTINGS, FLOOR])
        high = min(
            largest + curves[own, SETTINGS, SLOPES + 1] * over, curves[own, SETTINGS, CEILING]
        )
        value = min(max(value, np.fmin(low, observed)), np.fmax(high, observed))
    if n_values > 2 and least <= value <= largest:  # the knots are the cuts between the values
        return float(curves[own, VALUES, passed])
    if step >= 1:
        return float(least + np.rint((value - least) / step) * step)
    if step:  # dividing by 100 gives 0.07, where times 0.01 does not
        return float(np.rint(value * np.rint(1 / step)) / np.rint(1 / step))
    return value


@strict_inlined_kernel
def _holds(segments: FloatArray, version: np.uintp, segment: int, value: float) -> bool:
    low, high = segments[version, segment, 0], segments[version, segment, 1]
    return bool((low < value) & (value < high) | (low == value) & (value == high))


@strict_inlined_kernel
def _version(settings: FloatArray, fitted: FloatArray, row: int) -> tuple[np.uintp, int]:
    """And its number of segments."""
    version = np.uintp(int(fitted[row, -1]) if len(settings) > 1 else 0)
    return version, int(settings[version, 0])


@strict_kernel
def estimate_ranks(
    settings: FloatArray,
    segments: FloatArray,
    curves: FloatArray,
    fitted: FloatArray,
    always_tails: bool,
    ranks: FloatArray,
) -> None:
    """Fill in the first two columns of `ranks` from the next two, a value and a position in its
    interval, which may be left to the version. They get the chances below and above, as 1 less the
    one would lose the other's digits; or, which is quicker for a lone stretch, the noise on the
    mechanism's own scale. A value in no segment gets NaN, and travels with the noise."""
    known, interval = (-1, 0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 0.0)
    for row in range(len(ranks)):
        (version, n_segments), segment = _version(settings, fitted, row), 0
        value, position = ranks[row, 2], ranks[row, 3]
        position = position if position == position else settings[version, 1]
        while segment < n_segments and not _holds(segments, version, segment, value):
            segment += 1
        if segment == n_segments:
            ranks[row, 0] = ranks[row, 1] = np.nan
            continue
        own, at = int(segments[version, segment, 2]), int(segments[version, segment, 3])
        below, above, as_tails = position, 1 - position, always_tails or n_segments > 1
        if own >= 0:
            # Many draws from one row come together.
            location, scale = fitted[row, at], fitted[row, at + 1]
            if known != (own, value, location, scale):
                known = own, value, location, scale
                interval = _interval(curves, own, value, location, scale)
            below, above = _rank(interval, position, as_tails)
            if not as_tails:
                below = above = _along(curves, own, SCORES, GRID, below)
        if n_segments > 1:
            below *= fitted[row, segment]
            above *= fitted[row, segment]
            for other in range(n_segments):
                below += fitted[row, other] * (other < segment)
                above += fitted[row, other] * (other > segment)
        ranks[row, 0] = below
        ranks[row, 1] = above


@strict_kernel
def apply_ranks(
    settings: FloatArray,
    segments: FloatArray,
    curves: FloatArray,
    fitted: FloatArray,
    fingerprints: FloatArray,
    outputs: IntArray,
    always_tails: bool,
    ranks: FloatArray,
    draws: IntArray,
) -> FloatArray:
    """For pairs of a row of `fitted` and one of `ranks`: those of `estimate_ranks`, the observed
    value, and the fingerprint that went with it. A pair with that fingerprint, or with no rank,
    gets that value."""
    values, cells = np.empty(len(draws)), np.empty((2, _BLOCK))
    pairs, owns = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK, np.uint32)
    places, counts = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK, np.uint32)
    noise, heights, most_knots = cells[0], cells[1], 0
    for own in range(len(curves)):
        most_knots = max(most_knots, _size(curves, own, KNOTS))
    some_tails = always_tails or segments.shape[1] > 1
    for first in range(0, len(draws), _BLOCK):
        # Those that land in a stretch are listed, and the others have their values.
        count = np.uintp(0)
        for pair in range(np.uintp(first), np.uintp(min(first + _BLOCK, len(draws)))):
            row, draw = outputs[pair], draws[pair]
            below, above, observed = ranks[draw, 0], ranks[draw, 1], ranks[draw, 2]
            kept = abs(fingerprints[row] - ranks[draw, 3]) <= ROUNDING * abs(ranks[draw, 3])
            kept |= below != below
            version, n_segments = _version(settings, fitted, row)
            segment = np.uintp(0)
            if always_tails or n_segments > 1:
                segment, below = _within_segment(fitted, row, n_segments, below, above)
            own = int(segments[version, segment, 2])
            values[pair] = observed if kept else segments[version, segment, 0]
            pairs[count], owns[count], places[count], noise[count] = pair, own, segment, below
            count += np.uintp((own >= 0) & (not kept))
        if some_tails:
            for item in range(count):
                tail = noise[item]
                heights[item] = math.copysign(_ndtri(min(max(abs(tail), _TINY), 0.5), 0), tail)
            n_grid = _size(curves, 0, GRID) if count else 0
            _count_each(curves, SCORES, n_grid, owns[:count], heights, counts)
        for item in range(count):
            row, own_noise = outputs[pairs[item]], noise[item]
            version, n_segments = _version(settings, fitted, row)
            if always_tails or n_segments > 1:
                own_noise = _beside(curves, owns[item], SCORES, GRID, heights[item], counts[item])
            at = np.uintp(int(segments[version, places[item], 3]))
            noise[item] = fitted[row, at]
            heights[item] = fitted[row, at] + own_noise * fitted[row, at + np.uintp(1)]
        _count_each(curves, HEIGHTS, most_knots, owns[:count], heights, counts)
        for item in range(count):
            pair = pairs[item]
            observed = ranks[draws[pair], 2]
            if some_tails:
                version, _ = _version(settings, fitted, outputs[pair])
                observed = observed if _holds(segments, version, places[item], observed) else np.nan
            values[pair] = _value(
                curves, owns[item], heights[item], counts[item], noise[item], observed
            )
    return values


@strict_inlined_kernel
def _within_segment(
    fitted: FloatArray, row: int, n_segments: int, below: float, above: float
) -> tuple[np.uintp, float]:
    """The segment that holds a rank, and the rank's smaller tail inside it: negative if that is the
    lower one."""
    segment, after = n_segments - 1, 0.0
    for later in range(n_segments - 1, 0, -1):
        beyond = after + fitted[row, np.uintp(later)]
        passed = (segment == later) & (above >= beyond)
        after = beyond if passed else after
        segment -= passed
    above -= after
    for earlier in range(n_segments - 1):
        below -= fitted[row, earlier] * (earlier < segment)
    own = np.uintp(segment)
    tail = max(min(below, above), _TINY) / (fitted[row, own] if n_segments > 1 else 1.0)
    return own, -tail if below < above else tail
