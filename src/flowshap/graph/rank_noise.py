"""A row keeps its rank: its noise is u = F(value | causes), and under other causes its value is
the u-quantile there.

A column's range is cut into *segments*: its point masses and the *stretches* between them, or on
either side of a valley. The mechanism's output is the chance of each segment, then each stretch's
location and scale.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from flowshap.graph.noise import fingerprint, unmoved
from flowshap.graph.resolution import Resolution
from flowshap.learn.smooth.transformation import Transformation
from flowshap.types import BoolArray, FloatArray

_NARROW = 0.02
_FARTHEST_SCORE = 30.0


@dataclass(frozen=True, eq=False)
class Stretch:
    model: Transformation
    resolution: Resolution
    reach: FloatArray
    """The least and the largest location among the rows of the fit."""

    def scores(self, values: FloatArray, fitted: FloatArray) -> FloatArray:
        """2 x rows: the normal scores at the ends of each value's interval."""
        ends = np.array(self.resolution.ends(values))
        scores = self.model.score(self.model.noise_of(np.where(np.isinf(ends), 0, ends), fitted))
        return np.where(np.isinf(ends), ends, scores)

    def score(self, values: FloatArray, fitted: FloatArray, position: FloatArray) -> FloatArray:
        """The score that lies this share of the way through each interval's probability."""
        from scipy.special import log_ndtr, ndtri_exp

        low, high = self.scores(values, fitted)
        wide = high - low > _NARROW
        scores = np.where(wide, 0, low) * (1 - position) + np.where(wide, 0, high) * position
        low, high, position = low[wide], high[wide], position[wide]
        flip = low > -high  # the lower tail keeps its digits
        near, far = (log_ndtr(np.where(flip, -a, b)) for a, b in ((low, high), (high, low)))
        share = np.where(flip, 1 - position, position)
        found = ndtri_exp(near + np.log(np.fmax(share + (1 - share) * np.exp(far - near), 1e-300)))
        scores[wide] = np.where(flip, -found, found)
        return scores

    def value(self, noise: FloatArray, fitted: FloatArray, own: FloatArray | float) -> FloatArray:
        """It stays in the range seen, but as far as the row's `own` value or its causes leave
        it."""
        model, (floor, ceiling) = self.model, self.resolution.limits
        values, ends = model.value_of(noise, fitted), self.resolution.values[[0, -1]]
        outside = np.flatnonzero((values < ends[0]) | (values > ends[1]))
        location, own = fitted[outside, 0], np.broadcast_to(own, values.shape)[outside]
        slopes = (np.diff(model.knots) / np.diff(model.heights))[[0, -1]]
        low = np.maximum(ends[0] + slopes[0] * np.minimum(location - self.reach[0], 0), floor)
        high = np.minimum(ends[1] + slopes[1] * np.maximum(location - self.reach[1], 0), ceiling)
        values[outside] = np.clip(values[outside], np.fmin(low, own), np.fmax(high, own))
        return self.resolution.rounded(values)


@dataclass(frozen=True, eq=False)
class RankNoise:
    point_masses: FloatArray
    """Per segment, in ascending order; NaN for a stretch."""
    stretches: tuple[Stretch, ...]
    n_uniforms: int
    tie_position: float = 0.5
    """Where a row's rank is taken inside a light tie, which is not worth drawing."""
    valley: float = np.nan
    """Where two stretches meet with no point mass between them."""
    strays: tuple[float, ...] = ()
    """Far-out values that the fit left out. They have no rank, and travel with the noise."""

    def estimate_noise(
        self, observed: FloatArray, fitted: FloatArray, uniforms: FloatArray
    ) -> FloatArray:
        shape, values, fitted = observed.shape, observed.ravel(), _flat(fitted)
        drawn = uniforms[..., 0] if self.n_uniforms else self.tie_position
        position = np.broadcast_to(drawn, shape).ravel()
        if len(self.point_masses) == 1:
            (stretch,) = self.stretches
            noise = [stretch.model.noise_at(stretch.score(values, fitted, position))]
        else:
            noise = [*self._tails(values, fitted, position)]
        if self.strays:
            noise[0][np.isin(values, self.strays)] = np.nan
        return np.stack([values, fingerprint(fitted), *noise], axis=-1).reshape(*shape, -1)

    def apply(self, fitted: FloatArray, noise: FloatArray) -> FloatArray:
        shape, fitted, (own, mark, *rank) = fitted.shape[:-1], _flat(fitted), _flat(noise).T
        if len(self.point_masses) == 1:
            values = self.stretches[0].value(rank[0], fitted, own)
        else:
            values = self._quantile(fitted, rank[0], rank[1], own)
        return np.where(unmoved(fitted, mark) | np.isnan(rank[0]), own, values).reshape(shape)

    def ranks(self, observed: FloatArray, fitted: FloatArray) -> tuple[FloatArray, FloatArray]:
        lower, upper = (
            self._tails(observed, fitted, np.full(len(observed), end))[0] for end in (1e-300, 1.0)
        )
        return np.nan_to_num(lower), np.nan_to_num(upper, nan=1)

    def quantile(self, fitted: FloatArray, ranks: FloatArray) -> FloatArray:
        return self._quantile(fitted, ranks, 1 - ranks, np.full(len(ranks), np.nan))

    def _tails(
        self, values: FloatArray, fitted: FloatArray, position: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """The chance below each row's rank and above it, as 1 less the one would lose the other's
        digits. NaN for a value in no segment, which travels with the noise."""
        from scipy.special import ndtr

        lower, upper = np.full((2, len(values)), np.nan)
        for segment, (stretch, before, chance, after, own) in enumerate(self._segments(fitted)):
            rows = np.flatnonzero(self._holds(segment, values))
            below, above = position[rows], 1 - position[rows]
            if stretch:
                score = stretch.score(values[rows], own[rows], below)
                below, above = (ndtr(s.clip(-_FARTHEST_SCORE)) for s in (score, -score))
            lower[rows] = before[rows] + chance[rows] * below
            upper[rows] = after[rows] + chance[rows] * above
        return lower, upper

    def _quantile(
        self, fitted: FloatArray, lower: FloatArray, upper: FloatArray, observed: FloatArray
    ) -> FloatArray:
        from scipy.special import ndtri

        values, left = np.full(len(fitted), np.nan), ~np.isnan(lower)
        for segment, (stretch, before, chance, after, own) in enumerate(self._segments(fitted)):
            rows = np.flatnonzero(left & (upper >= after))
            left[rows], values[rows] = False, self.point_masses[segment]
            if stretch:
                below, above = lower[rows] - before[rows], upper[rows] - after[rows]
                score = ndtri(np.clip(np.minimum(below, above) / chance[rows], 1e-300, 0.5))
                noise = stretch.model.noise_at(np.where(below < above, score, -score))
                kept = np.where(self._holds(segment, observed[rows]), observed[rows], np.nan)
                values[rows] = stretch.value(noise, own[rows], kept)
        return values

    def _segments(
        self, fitted: FloatArray
    ) -> Iterator[tuple[Stretch | None, FloatArray, FloatArray, FloatArray, FloatArray]]:
        """Each one's stretch, the chances before, in and after it, and its location and scale."""
        n = len(self.point_masses)
        chances = np.ones((1, len(fitted))) if n == 1 else np.ascontiguousarray(fitted[:, :n].T)
        stretches, column = iter(self.stretches), n * (n > 1)
        for segment, point in enumerate(self.point_masses):
            before, after = chances[:segment].sum(axis=0), chances[segment + 1 :].sum(axis=0)
            stretch = next(stretches) if np.isnan(point) else None
            yield stretch, before, chances[segment], after, fitted[:, column : column + 2]
            column += 2 * bool(stretch)

    def _holds(self, segment: int, values: FloatArray) -> BoolArray:
        ends = [-np.inf, *self.point_masses.tolist(), np.inf][segment : segment + 3]
        point, (below, above) = ends[1], (self.valley if np.isnan(e) else e for e in ends[::2])
        return np.asarray(
            (below < values) & (values < above) if np.isnan(point) else values == point
        )


def _flat(array: FloatArray) -> FloatArray:
    return array.reshape(-1, array.shape[-1])
