"""The trees of C-vines, fitted as coalitions need them. Everything is on the normal scale."""

import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import chdtri, ndtr, ndtri

from flowshap.approaches.shared.transforms import NormalScoreBins, redrawn_in_bins
from flowshap.approaches.vine import kernels
from flowshap.seeds import generator
from flowshap.types import BoolArray, FloatArray, IntArray

_SINGULAR = kernels.SINGULAR
_EDGE = 1e-7
_TEST_SIZE = 1e-3
_LEAST_GAIN = 0.02
"""In nats per observation: what a nonparametric pair must add to be worth its noise and cost."""
_COARSE_SHARE = 0.05
_SWEEPS = 24
_FIT_CELLS_PER_UNIT = 8
_GRID_SIZE = 40
_SMOOTHING = 0.5
"""Of the library's bandwidth, which suits a density but blurs a narrow curve's conditionals."""
_NO_TABLES = np.empty((2, 0, *[kernels.TABLE_CELLS + 1] * 2), dtype=np.float32)

Roots = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class VineTree:
    """A pair copula between the root and each column: a slope, or a table if it is curved."""

    root: int
    slopes: FloatArray
    table_of: IntArray
    """-1 for a Gaussian pair."""
    tables: FloatArray
    """The h-functions, and then their inverses."""

    def condition(self, scores: FloatArray, columns: IntArray, root: FloatArray) -> FloatArray:
        """The columns' scores given the root. Roots stay as they are."""
        pairs = -self.slopes[columns], self.table_of[columns], self.tables[0]
        return kernels.apply_pairs(scores, root, *pairs)


def _curved_pair(root: FloatArray, scores: FloatArray, counts: FloatArray) -> FloatArray:
    """A local-likelihood copula's h-function and its inverse, tabulated. Rows are pooled in cells
    finer than the copula's grid, which bounds the cost."""
    import pyvinecopulib as pv

    spreads = np.sqrt(np.array([root, scores]) ** 2 @ counts / counts.sum())
    points = np.array([root, scores]) / spreads[:, None]
    across, down = np.floor(points * _FIT_CELLS_PER_UNIT)
    cell = np.unique(across * 1e4 + down, return_inverse=True)[1]
    mass = np.bincount(cell, counts)
    centres = [np.bincount(cell, counts * axis) / mass for axis in points]
    controls = pv.FitControlsBicop(
        family_set=[pv.BicopFamily.tll],
        # The library sets the bandwidth by the number of cells, not of rows.
        nonparametric_mult=_SMOOTHING * (len(mass) / len(counts)) ** (1 / 3),
        nonparametric_grid_size=_GRID_SIZE,
        weights=mass,
    )
    copula = pv.Bicop.from_data(_uniform(*centres), controls=controls)
    axis = np.linspace(-kernels.TABLE_END, kernels.TABLE_END, kernels.TABLE_CELLS + 1)
    across, down = np.meshgrid(axis / spreads[0], axis, indexing="ij")
    given = _normal(copula.hfunc1(_uniform(across, down / spreads[1])))
    released = _normal(copula.hinv1(_uniform(across, down))) * spreads[1]
    return np.array([given, released]).reshape(2, *across.shape)


def _uniform(*scores: FloatArray) -> FloatArray:
    return np.asarray(ndtr(scores).clip(_EDGE, 1 - _EDGE).reshape(len(scores), -1).T)


def _normal(shares: FloatArray) -> FloatArray:
    return np.asarray(ndtri(shares.clip(_EDGE, 1 - _EDGE)))


def _settled(
    scores: FloatArray, ends: FloatArray, coarse: IntArray, weights: FloatArray, seed: int
) -> FloatArray:
    """Gibbs sweeps that redraw the coarse columns inside their bins, given the others."""
    scores, random = scores.copy(), generator(seed, 2)
    for _ in range(_SWEEPS if len(coarse) else 0):
        covariance = (scores * weights) @ scores.T
        precision = np.linalg.inv(covariance + _SINGULAR * np.eye(len(scores)))
        for column in coarse:
            uniforms = random.random(len(weights))
            scores[column] = redrawn_in_bins(scores, precision, column, ends[:, column], uniforms)
    return scores


@dataclass(frozen=True, eq=False)
class VineData:
    """The background, given some roots. Matrices are columns x rows."""

    spread_out: FloatArray
    """Tied cells spread over their bin, as a draw is before it becomes a value. Where in it
    follows the other columns, so that a regression on these is an ordered probit."""
    middles: FloatArray
    """Tied cells at its middle, as they are when conditioned on."""
    jitter: FloatArray
    """Added to a root's middles, it spreads ties blindly: a copula needs a uniform margin."""
    counts: FloatArray
    observed: FloatArray
    """The counts, or 0 where the cell was missing and has been filled in."""

    @classmethod
    def of(
        cls, bins: NormalScoreBins, rows: FloatArray, counts: FloatArray, gaps: BoolArray, seed: int
    ) -> Self:
        middles = np.ascontiguousarray(bins.middles(rows))
        blind, ends = middles.copy(), bins.ends(rows)
        shares = ndtr(ends)
        widths = shares[1] - shares[0]
        for scores, low, width in zip(blind, shares[0], widths, strict=True):
            # Columns with the same ranks are spread alike, and so stay perfectly dependent.
            random = generator(seed, zlib.crc32(low.tobytes()))
            tied = width > 1.001 * counts / counts.sum()
            scores[tied] = _normal((low + width * random.random(len(low)))[tied])
        coarse = np.flatnonzero(widths.max(axis=1) > _COARSE_SHARE)
        latent = _settled(blind, ends, coarse, counts / counts.sum(), seed)
        observed = np.ascontiguousarray(counts * ~gaps.T)
        return cls(latent, middles, blind - middles, counts, observed)

    def conditioned(self, tree: VineTree) -> Self:
        columns, root = np.arange(len(self.middles)), self.middles[tree.root]
        spread_out = tree.condition(self.spread_out, columns, root)
        middles = tree.condition(self.middles, columns, root)
        return replace(self, spread_out=spread_out, middles=middles)

    def tree(self, roots: Roots, curved: BoolArray) -> VineTree:
        root = roots[-1]
        weighted = self.counts * self.middles[root]
        slopes = self.spread_out @ weighted / (weighted @ self.middles[root])
        slopes[list(roots)] = 0
        tables = np.empty((2, curved.sum(), *[kernels.TABLE_CELLS + 1] * 2), dtype=np.float32)
        for place, column in enumerate(np.flatnonzero(curved).tolist()):
            whole = self.observed[[root, column]].all(axis=0)
            given = (self.middles[root] + self.jitter[root])[whole]
            tables[:, place] = _curved_pair(
                given, self.spread_out[column, whole], self.counts[whole]
            )
        return VineTree(root, slopes, np.where(curved, curved.cumsum() - 1, -1), tables)

    def gains(self, root: int) -> FloatArray:
        """Per column, the information that a Gaussian pair with the root would miss, or 0 if it
        is slight or could be chance: a G-test of the residual against an independent normal."""
        given, n_bins = self.middles[root], kernels.TEST_BINS
        tables = kernels.residual_tables(self.spread_out, self.observed, given, self.observed[root])
        size = np.maximum(tables.sum(axis=(1, 2)), _SINGULAR)
        tables /= size[:, None, None]
        cuts = kernels.TEST_BIN_WIDTH * (np.arange(1, n_bins) - n_bins / 2)
        normal = np.diff(ndtr(cuts), prepend=0, append=1)
        expected = np.maximum(normal[:, None] * tables.sum(axis=1, keepdims=True), _SINGULAR)
        gains = (tables * np.log(np.maximum(tables, _SINGULAR) / expected)).sum(axis=(1, 2))
        # Uneven counts carry less evidence: a row is one point however many it stands for.
        size *= self.counts.sum() / (self.counts @ self.counts)
        freedom = n_bins * (n_bins - 1)
        real = 2 * size * gains > chdtri(freedom, _TEST_SIZE)
        gains -= freedom / (2 * np.maximum(size, 1))
        return np.where(real & (gains > _LEAST_GAIN), gains, 0)


@dataclass(frozen=True, eq=False)
class _Moments:
    """What is kept of the sample after some trees: all that a Gaussian regression needs."""

    trees: list[VineTree]
    covariance: FloatArray
    cross: FloatArray
    """Spread-out columns x middles."""
    variances: FloatArray

    @classmethod
    def of(cls, sample: VineData, trees: list[VineTree]) -> Self:
        weights = sample.counts / sample.counts.sum()
        weighted = (sample.middles * weights).T
        covariance = sample.middles @ weighted + _SINGULAR * np.eye(len(sample.middles))
        variances = np.einsum("cr,cr,r->c", sample.spread_out, sample.spread_out, weights)
        return cls(trees, covariance, sample.spread_out @ weighted, variances)


@dataclass(frozen=True, eq=False)
class Vines:
    """Threads may fit the same tree twice, but always to the same result."""

    sample: VineData
    moments: dict[Roots, _Moments] = field(default_factory=dict)
    gains: dict[Roots, FloatArray] = field(default_factory=dict)

    @cached_property
    def closeness(self) -> FloatArray:
        """Columns x columns: roughly their mutual information."""
        explained = np.minimum(self._moments_after(()).covariance ** 2, 1 - _SINGULAR)
        return np.asarray(np.round(self._gains_after(()) - np.log1p(-explained) / 2, 9))

    def plan(self, at_hand: BoolArray, depth: int) -> tuple[kernels.Plans, kernels.VineNodes]:
        """For a matrix of masks. The trees that they need and that are new are fitted now."""
        paths, nodes = self._latest.get(depth) or self._packed([()], depth)
        while True:
            plans, wanted = kernels.plan_steps(at_hand, self.closeness, nodes)
            if not wanted.any():
                self._latest[depth] = paths, nodes
                return plans, nodes
            new = [(*paths[node], root) for node, root in np.argwhere(wanted).tolist()]
            paths, nodes = self._packed(paths + new, depth)

    @cached_property
    def _latest(self) -> dict[int, tuple[list[Roots], kernels.VineNodes]]:
        return {}

    def _packed(self, paths: list[Roots], depth: int) -> tuple[list[Roots], kernels.VineNodes]:
        n, moments = len(self.closeness), [self._moments_after(roots) for roots in paths]
        numbers = {roots: number for number, roots in enumerate(paths)}
        children, lineage = np.full((len(paths), n), -1), np.full((len(paths), depth), -1)
        gains, slopes = np.zeros((len(paths), n, n)), np.zeros((len(paths), n))
        table_of, tables = np.full((len(paths), n), -1), [_NO_TABLES]
        for number, (roots, own) in enumerate(zip(paths, moments, strict=True)):
            if len(roots) < depth:
                gains[number] = self._gains_after(roots)
            if roots:
                tree, parent = own.trees[-1], numbers[roots[:-1]]
                children[parent, tree.root], lineage[number] = number, lineage[parent]
                lineage[number, len(roots) - 1], slopes[number] = number, tree.slopes
                curved = tree.table_of >= 0
                table_of[number, curved] = table_of.max() + 1 + tree.table_of[curved]
                tables.append(tree.tables)
        return paths, kernels.VineNodes(
            gains,
            children,
            lineage,
            np.array([roots[-1] if roots else -1 for roots in paths]),
            slopes,
            table_of,
            np.concatenate(tables, axis=1),
            np.array([own.covariance for own in moments]),
            np.array([own.cross for own in moments]),
            np.array([own.variances for own in moments]),
        )

    def _sample_after(self, roots: Roots) -> VineData:
        sample = self.sample
        for tree in self._moments_after(roots).trees:
            sample = sample.conditioned(tree)
        return sample

    def _gains_after(self, roots: Roots) -> FloatArray:
        """Columns x candidates for the next root."""
        if roots not in self.gains:
            sample = self._sample_after(roots)
            gains = np.zeros((len(sample.middles),) * 2)
            for root in range(len(gains)):
                gains[:, root] = sample.gains(root)
            np.fill_diagonal(gains, 0)
            gains[list(roots)] = gains[:, list(roots)] = 0
            self.gains[roots] = gains
        return self.gains[roots]

    def _moments_after(self, roots: Roots) -> _Moments:
        if roots not in self.moments:
            sample, trees = self.sample, []
            if roots:
                earlier = roots[:-1]
                sample = self._sample_after(earlier)
                tree = sample.tree(roots, self._gains_after(earlier)[:, roots[-1]] > 0)
                sample, trees = (
                    sample.conditioned(tree),
                    [*self._moments_after(earlier).trees, tree],
                )
            self.moments[roots] = _Moments.of(sample, trees)
        return self.moments[roots]
