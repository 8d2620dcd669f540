"""A row keeps its rank: its noise is u = F(value | causes), and under other causes its value is
the u-quantile there.

A column's range is cut into *segments*: its point masses and the *stretches* between them, or on
either side of a valley. The mechanism's output is the chance of each segment, then each stretch's
location and scale.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flowshap.graph.noise import as_rows, fingerprint, unmoved
from flowshap.graph.packed_stretch import pack
from flowshap.graph.resolution import Resolution
from flowshap.learn.smooth.transformation import Transformation
from flowshap.types import FloatArray


@dataclass(frozen=True, eq=False)
class Stretch:
    model: Transformation
    resolution: Resolution
    reach: FloatArray
    """The least and the largest location among the rows of the fit."""

    @property
    def lines(self) -> list[FloatArray]:
        """As `packed_stretch` orders them."""
        (settings, *lines), model = self.resolution.lines, self.model
        grid, scores = model.shape
        slopes = (np.diff(model.knots) / np.maximum(np.diff(model.heights), 1e-100))[[0, -1]]
        settings = np.concatenate([settings, [len(grid)], self.reach, slopes])
        return [settings, *lines, model.heights, grid, scores]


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
        """The rank in two numbers, the value, and the fingerprint of the mechanism's output."""
        from flowshap.graph.rank_kernels import estimate_ranks

        noise = np.empty((*observed.shape, 4))
        noise[..., 3] = uniforms[..., 0] if self.n_uniforms else self.tie_position
        noise[..., 2], rows, fitted = observed, as_rows(noise), as_rows(fitted)
        estimate_ranks(*self._packed, fitted, len(self.point_masses) > 1, rows)
        rows[:, 3] = fingerprint(fitted)
        if self.strays:
            rows[np.isin(rows[:, 2], self.strays), 0] = np.nan
        return noise

    def apply(self, fitted: FloatArray, noise: FloatArray) -> FloatArray:
        from flowshap.graph.rank_kernels import apply_ranks

        shape, fitted, noise = fitted.shape[:-1], as_rows(fitted), as_rows(noise)
        kept, as_tails = unmoved(fitted, noise[:, 3]), len(self.point_masses) > 1
        return apply_ranks(*self._packed, fitted, as_tails, noise, kept).reshape(shape)

    def ranks(self, observed: FloatArray, fitted: FloatArray) -> tuple[FloatArray, FloatArray]:
        from flowshap.graph.rank_kernels import estimate_ranks

        ends = np.empty((2, len(observed), 4))
        ends[..., 2], ends[..., 3] = observed, [[1e-300], [1.0]]
        for end in ends:
            estimate_ranks(*self._packed, as_rows(fitted), True, end)
        return np.nan_to_num(ends[0, :, 0]), np.nan_to_num(ends[1, :, 0], nan=1)

    def quantile(self, fitted: FloatArray, ranks: FloatArray) -> FloatArray:
        from flowshap.graph.rank_kernels import apply_ranks

        noise = np.column_stack([ranks, 1 - ranks, np.full(len(ranks), np.nan)])
        kept = np.zeros(len(ranks), dtype=bool)
        return apply_ranks(*self._packed, as_rows(fitted), True, noise, kept)

    @cached_property
    def _packed(self) -> tuple[FloatArray, FloatArray]:
        points, wide = self.point_masses, np.isnan(self.point_masses)
        ends = np.r_[-np.inf, np.where(wide, self.valley, points), np.inf]
        low, high = (np.where(wide, beside, points) for beside in (ends[:-2], ends[2:]))
        segments = np.column_stack([low, high, np.where(wide, wide.cumsum() - 1, -1)])
        return segments, pack([stretch.lines for stretch in self.stretches])
