"""A row keeps its rank: its noise is u = F(value | causes), and under other causes its value is
the u-quantile there.

A column's range is cut into *segments*: its point masses and the *stretches* between them, or on
either side of a valley. The mechanism's output is the chance of each segment, then each stretch's
location and scale.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flowshap.arrays import as_matrix, plain
from flowshap.graph.noise import Law, fingerprint
from flowshap.graph.packed_stretch import pack
from flowshap.graph.resolution import Resolution
from flowshap.learn.smooth.transformation import Transformation
from flowshap.types import FloatArray, IntArray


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


class _Ranks(Law, ABC):
    """The law in one version or in several. Then a mechanism's output ends in which."""

    @property
    @abstractmethod
    def versions(self) -> Sequence["RankNoise"]: ...

    def estimate_noise(
        self, observed: FloatArray, fitted: FloatArray, uniforms: FloatArray
    ) -> FloatArray:
        """The rank in two numbers, the value, and the fingerprint of the mechanism's output."""
        from flowshap.graph.rank_kernels import estimate_ranks

        noise, first = np.empty((*observed.shape, 4)), self.versions[0]
        noise[..., 2], noise[..., 3] = observed, uniforms[..., 0] if first.n_uniforms else np.nan
        rows, fitted = as_matrix(noise), as_matrix(fitted)
        estimate_ranks(*self._packed, fitted, False, rows)
        rows[:, 3] = fingerprint(fitted)
        if first.strays:
            rows[np.isin(rows[:, 2], first.strays), 0] = np.nan
        return noise

    def mix(
        self, fitted: FloatArray, outputs: IntArray, noise: FloatArray, draws: IntArray
    ) -> FloatArray:
        from flowshap.graph.rank_kernels import apply_ranks

        fitted = plain(fitted)
        prints = fingerprint(fitted)
        return apply_ranks(*self._packed, fitted, prints, outputs, False, noise, draws)

    def ranks(self, observed: FloatArray, fitted: FloatArray) -> tuple[FloatArray, FloatArray]:
        from flowshap.graph.rank_kernels import estimate_ranks

        ends = np.empty((len(observed), 2, 4))
        ends[..., 2], ends[..., 3] = observed[:, None], [1e-300, 1.0]
        estimate_ranks(*self._packed, plain(fitted.repeat(2, axis=0)), True, as_matrix(ends))
        return np.nan_to_num(ends[:, 0, 0]), np.nan_to_num(ends[:, 1, 0], nan=1)

    def quantile(self, fitted: FloatArray, ranks: FloatArray) -> FloatArray:
        from flowshap.graph.rank_kernels import apply_ranks

        unknown, every = np.full(len(ranks), np.nan), np.arange(len(ranks), dtype=np.uint32)
        noise = np.column_stack([ranks, 1 - ranks, unknown, unknown])
        return apply_ranks(*self._packed, plain(fitted), unknown, every, True, noise, every)

    @cached_property
    def _packed(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        versions, first = self.versions, 0
        settings = np.array([(len(own.point_masses), own.tie_position) for own in versions])
        segments = np.zeros((len(versions), int(settings[:, 0].max()), 4))
        for own, lines in zip(versions, segments, strict=True):
            points, wide = own.point_masses, np.isnan(own.point_masses)
            ends = np.r_[-np.inf, np.where(wide, own.valley, points), np.inf]
            low, high = (np.where(wide, beside, points) for beside in (ends[:-2], ends[2:]))
            location = len(points) * (len(points) > 1) + 2 * (stretch := wide.cumsum() - 1)
            lines[: len(points)] = np.c_[low, high, np.where(wide, first + stretch, -1), location]
            first += len(own.stretches)
        curves = pack([stretch.lines for own in versions for stretch in own.stretches])
        return settings, segments, curves


@dataclass(frozen=True, eq=False)
class RankNoise(_Ranks):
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

    @property
    def versions(self) -> Sequence["RankNoise"]:
        return [self]


class RefittedRanks(_Ranks):
    def __init__(self, refits: Sequence[RankNoise]) -> None:
        self._refits, self.n_uniforms = refits, refits[0].n_uniforms

    @property
    def versions(self) -> Sequence[RankNoise]:
        return self._refits
