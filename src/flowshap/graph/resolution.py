"""Which values a numeric node can take: its range, its steps and its point masses."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from flowshap.graph.packed_stretch import pack
from flowshap.learn.smooth.priors import far_out, knots_for
from flowshap.learn.smooth.transformation import Intervals
from flowshap.types import BoolArray, FloatArray

_MOST_STEPS, _MOST_KNOTS = 128, 48
_COARSE = 0.1
"""Two rows of a coarse column have the same value with at least this chance."""
_WIDEST_COUNT = 7.0
"""Under noise of this many steps, rounding a count would cost more than a few percent."""
_HEAVY, _HEAVY_AT_AN_END, _POINT_MASS = 0.2, 0.05, 0.02
_VALLEY_BINS, _LEAST_PEAK, _LEAST_DEPTH = 256, 0.05, 0.15
_FEWEST_TIES, _MOST_POINT_MASSES = 5, 3
_BEYOND_ANY_TAIL = 100.0


@dataclass(frozen=True, eq=False)
class Ties:
    """What a column's repeated values call for."""

    point_masses: FloatArray
    drawn: bool
    """Whether ties are so heavy that a row's rank must be drawn inside its value's interval."""
    stepwise: bool
    """Whether the column takes only the values that were seen."""

    @classmethod
    def of(cls, values: FloatArray, noise_spread: float, categorical: bool) -> Self:
        distinct, counts = np.unique(values, return_counts=True)
        shares, at_end = counts / counts.sum(), np.isin(distinct, distinct[[0, -1]])
        # Among many round numbers, as in blood pressures, none is a point mass.
        rival = np.sort(shares[~at_end])[-2:-1].sum()
        stands_out = (shares >= _POINT_MASS) & (at_end | (shares >= 3 * rival))
        heavy = shares >= np.where(at_end, _HEAVY_AT_AN_END, _HEAVY)
        real = counts >= _FEWEST_TIES
        few = len(distinct) <= min(_MOST_STEPS, len(values) / 2)
        coarse = few and shares @ shares >= _COARSE
        count = noise_spread < _WIDEST_COUNT * lattice_step(distinct)
        drawn = bool(categorical or coarse or count or (heavy & real).any())
        masses = np.flatnonzero((stands_out | heavy | far_out(distinct)) & real)
        strongest = np.sort(masses[np.argsort(-shares[masses], kind="stable")[:_MOST_POINT_MASSES]])
        return cls(distinct[strongest], drawn, categorical or (drawn and few))


@dataclass(frozen=True, eq=False)
class Resolution:
    """Each value stands for an interval. One at a closed end stands for all beyond it."""

    values: FloatArray
    """All the values if the column is stepwise, and else the least and the largest."""
    knots: FloatArray
    half_width: float
    """Of a rounded value's interval."""
    step: float
    """Between whole numbers or cents; 0 for any others."""
    closed: tuple[bool, bool]
    limits: tuple[float, float]
    """What not even causes beyond all those seen can push a value past."""

    @classmethod
    def of(cls, values: FloatArray, stepwise: bool, closed: tuple[bool, bool], unit: float) -> Self:
        """`unit` is the step that the column's dtype has, such as a cent."""
        distinct, counts = np.unique(values, return_counts=True)
        low, high = float(distinct[0]), float(distinct[-1])
        step, ordinary = lattice_step(distinct) or unit, np.sort(counts)[:-_MOST_POINT_MASSES]
        tied = 2 * ordinary[ordinary > 1].sum() >= ordinary.sum()
        finest = 1e-6 * float(np.ptp(np.quantile(distinct, [0.25, 0.75])))
        half = max(float(np.median(np.diff(distinct))) if tied else step, finest) / 2
        floor = low if counts[0] > 2 or low == 0 else low / 100 if low > 0 else -np.inf
        ceiling = high if counts[-1] > 2 or high == 0 else high / 100 if high < 0 else np.inf
        if low >= 0 and (0.9 < high <= 1 or 90 < high <= 100):  # a share
            ceiling = min(ceiling, 1 if high <= 1 else 100)
        if step >= 1:
            floor, ceiling = np.ceil(floor), np.floor(ceiling)
        if stepwise and len(distinct) > 2:
            cuts = (distinct[1:] + distinct[:-1]) / 2
            return cls(distinct, cuts, half, step, (True, True), (floor, ceiling))
        knots = knots_for(distinct, counts / counts.sum(), _MOST_KNOTS)
        knots = knots[np.r_[True, np.diff(knots) > finest]]
        return cls(np.array([low, high]), knots, half, step, closed, (floor, ceiling))

    @cached_property
    def stepwise(self) -> bool:
        return len(self.values) > 2

    def within_range(self) -> Self:
        return replace(self, limits=(float(self.values[0]), float(self.values[-1])))

    @property
    def lines(self) -> list[FloatArray]:
        """The first lines of its stretch, as `packed_stretch` orders them."""
        sizes = len(self.values), len(self.knots)
        settings = np.array([*sizes, self.half_width, self.step, *self.limits, *self.closed])
        return [settings, self.values, self.knots]

    def intervals(self, values: FloatArray) -> Intervals:
        from flowshap.graph.rank_kernels import interval_ends

        ends = interval_ends(pack([self.lines]), np.array(values, dtype=np.float64))
        return Intervals(values, ends, self.knots, self.stepwise)


def strays(values: FloatArray, causes: FloatArray) -> BoolArray:
    """The rows with a far-out value that is too rare to have a chance of its own, and that neither
    a long tail nor a cause accounts for."""
    distinct, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    no_tail = (counts > 1) | (np.sign(distinct) * np.sign(np.median(distinct)) < 0)
    far = (far_out(distinct) & no_tail) | far_out(distinct, _BEYOND_ANY_TAIL)
    found = (far & (counts < _FEWEST_TIES))[inverse]
    for cells in causes.T if found.any() else ():
        levels, level, sizes = np.unique(cells, return_inverse=True, return_counts=True)
        mostly_far = 2 * np.bincount(level, far[inverse]) > sizes
        found &= ~(far_out(levels) | (mostly_far & (sizes > 1)))[level]
    return np.asarray(found)


def valley(values: FloatArray) -> float:
    """A place that no row has: the deepest dip between two clear peaks or else the middle, as the
    causes may blur the peaks."""
    from scipy.ndimage import gaussian_filter1d

    low, first, last, high = np.quantile(values, [0.01, _LEAST_PEAK, 1 - _LEAST_PEAK, 0.99])
    counts, edges = np.histogram(values, _VALLEY_BINS, (low, high))
    # Wider than the steps of rounded values, whose gaps are no valleys.
    step = np.median(np.diff(np.unique(values))) / (edges[1] - edges[0])
    width = max(_VALLEY_BINS / 7 / len(values) ** 0.2, 2 * step)
    density = gaussian_filter1d(1.0 * counts, width, mode="nearest") + 1e-9
    peaks = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    depth = np.where((first < edges[:-1]) & (edges[1:] < last), 1 - density / peaks, 0)
    place = edges[depth.argmax()] if depth.max() > _LEAST_DEPTH else np.median(values)
    return float(values[values <= place].max() + values[values > place].min()) / 2


def lattice_step(distinct: FloatArray) -> float:
    """The largest step between ascending whole numbers; 0 if they are not whole, or too large for
    that to mean anything."""
    if (distinct % 1).any() or np.abs(distinct).max() >= 2**53:
        return 0.0
    return float(np.gcd.reduce(np.diff(distinct).astype(np.int64)))
