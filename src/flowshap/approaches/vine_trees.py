"""The trees of C-vines, fitted as coalitions need them. Everything is on the normal scale."""

import zlib
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import chdtri, ndtr, ndtri

from flowshap.approaches.stretches import Stretches
from flowshap.core.sobol import generator
from flowshap.core.types import BoolArray, FloatArray, IntArray

_SINGULAR = 1e-9
_EDGE = 1e-7
_TEST_BINS, _TEST_BIN_WIDTH = 8, 0.55
_TEST_SIZE = 1e-3
_LEAST_GAIN = 0.02
"""In nats per observation: what a nonparametric pair must add to be worth its noise and cost."""
_FIT_BINS_PER_UNIT = 10
_GRID_SIZE = 48
_SMOOTHING = 0.5

Roots = tuple[int, ...]


@dataclass(frozen=True)
class GaussianPair:
    slope: float

    def condition(self, scores: FloatArray, root: FloatArray) -> FloatArray:
        return scores - self.slope * root

    def release(self, scores: FloatArray, root: FloatArray) -> FloatArray:
        return scores + self.slope * root


@dataclass(frozen=True, eq=False)
class CurvedPair:
    """A local-likelihood copula of (root, column)."""

    copula: Any
    root_spread: float
    spread: float

    @classmethod
    def of(cls, scores: FloatArray, root: FloatArray, counts: FloatArray) -> Self:
        """Rows are pooled in cells finer than the copula's grid, so the cost is bounded."""
        import pyvinecopulib as pv

        spreads = np.sqrt(np.array([root, scores]) ** 2 @ counts / counts.sum())
        points = np.array([root, scores]) / spreads[:, None]
        across, down = np.floor(points * _FIT_BINS_PER_UNIT)
        cell = np.unique(across * 1e4 + down, return_inverse=True)[1]
        mass = np.bincount(cell, counts)
        centres = np.array([np.bincount(cell, counts * axis) / mass for axis in points])
        controls = pv.FitControlsBicop(
            family_set=[pv.BicopFamily.tll],
            # The library sets the bandwidth by the number of cells, not of observations.
            nonparametric_mult=_SMOOTHING * min(len(mass) / counts.sum(), 1) ** (1 / 3),
            nonparametric_grid_size=_GRID_SIZE,
            weights=mass,
        )
        return cls(pv.Bicop.from_data(_uniform(centres).T, controls=controls), *spreads)

    def condition(self, scores: FloatArray, root: FloatArray) -> FloatArray:
        return self._apply(self.copula.hfunc1, scores / self.spread, root)

    def release(self, scores: FloatArray, root: FloatArray) -> FloatArray:
        return self.spread * self._apply(self.copula.hinv1, scores, root)

    def _apply(self, function: Any, scores: FloatArray, root: FloatArray) -> FloatArray:
        points = np.array(np.broadcast_arrays(_uniform(root / self.root_spread), _uniform(scores)))
        shares = function(points.reshape(2, -1).T).reshape(points.shape[1:])
        return np.asarray(ndtri(shares.clip(_EDGE, 1 - _EDGE)))


def _uniform(scores: FloatArray) -> FloatArray:
    return np.asarray(ndtr(scores).clip(_EDGE, 1 - _EDGE))


@dataclass(frozen=True, eq=False)
class Tree:
    root: int
    pairs: dict[int, GaussianPair | CurvedPair]

    def condition(self, scores: dict[int, FloatArray]) -> dict[int, FloatArray]:
        """Each column given the root. Roots stay as they are."""
        root = scores[self.root]
        return {
            column: self.pairs[column].condition(own, root) if column in self.pairs else own
            for column, own in scores.items()
        }


@dataclass(frozen=True, eq=False)
class Sample:
    """The background, given some roots. Matrices are columns x rows."""

    spread_out: FloatArray
    """Tied cells spread over their stretch, as a draw is before it becomes a value."""
    middles: FloatArray
    """Tied cells at its middle, as they are when conditioned on."""
    counts: FloatArray
    present: BoolArray

    @classmethod
    def of(
        cls,
        stretches: Stretches,
        rows: FloatArray,
        counts: FloatArray,
        present: BoolArray,
        seed: int,
    ) -> Self:
        middles = stretches.scores(rows, np.arange(rows.shape[1]))
        spread_out = middles.copy()
        for scores, low, high in zip(spread_out, *ndtr(stretches.ends(rows)), strict=True):
            # Columns with the same ranks are spread alike, and so stay perfectly dependent.
            random = generator(seed, zlib.crc32(low.tobytes()))
            tied = high - low > 1.001 * counts / counts.sum()
            tied |= counts > 1.001
            shares = low + (high - low) * random.random(len(low))
            scores[tied] = ndtri(shares[tied].clip(_EDGE, 1 - _EDGE))
        return cls(spread_out, middles, counts, present)

    def conditioned(self, tree: Tree) -> Self:
        spread_out, middles = self.spread_out.copy(), self.middles.copy()
        root = self.middles[tree.root]
        for column, pair in tree.pairs.items():
            untied = np.array_equal(middles[column], spread_out[column])
            middles[column] = own = pair.condition(middles[column], root)
            spread_out[column] = own if untied else pair.condition(spread_out[column], root)
        return replace(self, spread_out=spread_out, middles=middles)

    def tree(self, root: int, curved: BoolArray, columns: IntArray) -> Tree:
        weighted = self.counts * self.middles[root]
        slopes = self.spread_out @ weighted / (weighted @ self.middles[root])
        pairs: dict[int, GaussianPair | CurvedPair] = {}
        for column in columns.tolist():
            if curved[column]:
                whole = self.present[column] & self.present[root]
                scores = self.spread_out[[column, root]][:, whole]
                pairs[column] = CurvedPair.of(scores[0], scores[1], self.counts[whole])
            else:
                pairs[column] = GaussianPair(float(slopes[column]))
        return Tree(root, pairs)

    def gains(self, root: int) -> FloatArray:
        """Per column, the information that a Gaussian pair with the root would miss, or 0 if it
        is slight or could be chance: a G-test of the residual against an independent normal."""
        counts = self.counts * (self.present & self.present[root])
        size = np.maximum(counts.sum(axis=1), _SINGULAR)
        scores, given = self.spread_out, self.spread_out[root]
        variance = np.maximum(counts @ given**2 / size, _SINGULAR)
        residuals = scores - ((counts * scores) @ given / size / variance)[:, None] * given
        left = (counts * residuals**2).sum(axis=1) / size
        residuals /= np.sqrt(np.maximum(left, _SINGULAR))[:, None]
        cells = _bins(residuals) * _TEST_BINS + _bins(given / np.sqrt(variance[root]))
        cells += _TEST_BINS**2 * np.arange(len(scores))[:, None]
        tables = np.bincount(cells.ravel(), counts.ravel(), len(scores) * _TEST_BINS**2)
        tables = tables.reshape(-1, _TEST_BINS, _TEST_BINS) / size[:, None, None]
        cuts = _TEST_BIN_WIDTH * (np.arange(1, _TEST_BINS) - _TEST_BINS / 2)
        normal = np.diff(ndtr(cuts), prepend=0, append=1)
        expected = np.maximum(normal[:, None] * tables.sum(axis=1, keepdims=True), _SINGULAR)
        gains = (tables * np.log(np.maximum(tables, _SINGULAR) / expected)).sum(axis=(1, 2))
        # Rows that stand for many observations were spread only once.
        size = np.minimum(size, np.count_nonzero(counts, axis=1))
        freedom = _TEST_BINS * (_TEST_BINS - 1)
        real = 2 * size * gains > chdtri(freedom, _TEST_SIZE)
        gains -= freedom / (2 * np.maximum(size, 1))
        real &= (gains > _LEAST_GAIN) & (left > _SINGULAR) & (self.middles[root].std() > 1e-4)
        return np.where(real, gains, 0)


def _bins(scores: FloatArray) -> IntArray:
    return (scores / _TEST_BIN_WIDTH + _TEST_BINS / 2).clip(0, _TEST_BINS - 1).astype(np.intp)


@dataclass(frozen=True, eq=False)
class _Stage:
    """What is kept of the sample after some trees: all that a Gaussian regression needs."""

    trees: list[Tree]
    covariance: FloatArray
    cross: FloatArray
    """Spread-out columns x middles."""
    variances: FloatArray


class Vines:
    """Threads may fit the same stage twice, but always to the same result."""

    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self._stages: dict[Roots, _Stage] = {(): _stage(sample, [])}
        self._gains: dict[Roots, FloatArray] = {}
        correlations = np.minimum(self._stages[()].covariance ** 2, 1 - _SINGULAR)
        self.closeness = np.round(self._gains_after(()) - np.log1p(-correlations) / 2, 9)
        """Columns x columns: roughly their mutual information."""

    def regression(
        self, column: int, at_hand: BoolArray, depth: int
    ) -> tuple[list[Tree], IntArray, FloatArray, float]:
        """A column's vine on those at hand: its trees, and then the columns, slopes and residual
        spread of the Gaussian rest."""
        roots: Roots = ()
        while len(roots) < depth:
            gains = self._gains_after(roots)[column] * at_hand
            if not gains.any():
                break
            roots += (int(gains.argmax()),)
        stage, used = self._stage_after(roots), np.flatnonzero(at_hand)
        covariance = stage.covariance[used][:, used] + _SINGULAR * np.eye(len(used))
        slopes = np.linalg.solve(covariance, stage.cross[column, used])
        left = stage.variances[column] - slopes @ stage.cross[column, used]
        return stage.trees, used, slopes, float(np.sqrt(left) if left > 100 * _SINGULAR else 0)

    def _sample_after(self, roots: Roots) -> Sample:
        sample = self._sample
        for tree in self._stage_after(roots).trees:
            sample = sample.conditioned(tree)
        return sample

    def _others(self, roots: Roots) -> IntArray:
        return np.setdiff1d(np.arange(len(self._sample.middles)), roots)

    def _gains_after(self, roots: Roots) -> FloatArray:
        """Columns x candidates for the next root."""
        if roots not in self._gains:
            sample = self._sample_after(roots)
            gains = np.zeros((len(sample.middles),) * 2)
            for root in self._others(roots):
                gains[:, root] = sample.gains(root)
            self._gains[roots] = gains
        return self._gains[roots]

    def _stage_after(self, roots: Roots) -> _Stage:
        if roots not in self._stages:
            earlier, root = roots[:-1], roots[-1]
            sample, curved = self._sample_after(earlier), self._gains_after(earlier)[:, root] > 0
            tree = sample.tree(root, curved, self._others(roots))
            trees = [*self._stage_after(earlier).trees, tree]
            self._stages[roots] = _stage(sample.conditioned(tree), trees)
        return self._stages[roots]


def _stage(sample: Sample, trees: list[Tree]) -> _Stage:
    weights = sample.counts / sample.counts.sum()
    weighted = (sample.middles * weights).T
    variances = sample.spread_out**2 @ weights
    return _Stage(trees, sample.middles @ weighted, sample.spread_out @ weighted, variances)
