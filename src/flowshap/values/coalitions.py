"""A set of coalitions, and the linear map from their worths to the players' values.

Worths are coalitions x cases, measured from the empty coalition's; a case is one output of one
row. A sample's contrasts show the error of its choice of coalitions, and of their worths.
"""

from dataclasses import dataclass
from math import comb
from typing import Self

import numpy as np

from flowshap.arrays import first_occurrences
from flowshap.sampling.replicates import batch_contrasts, combine
from flowshap.seeds import generator
from flowshap.types import BoolArray, FloatArray, IntArray
from flowshap.values.orderings import Orderings

_PAIRS_STREAM, _WALKS_STREAM = 11, 12
_PAIRS_PER_SLOPE = 8


@dataclass(frozen=True, eq=False)
class CoalitionSample:
    """Every coalition that the orderings pass through, but the empty and the full one."""

    masks: BoolArray
    coefficients: FloatArray
    """Coalitions x players."""
    of_total: FloatArray
    """Each player's coefficient of the full coalition's worth."""

    @staticmethod
    def complete(orderings: Orderings) -> "CoalitionSample":
        masks, coefficients = orderings.terms()
        return CoalitionSample(masks[1:-1], coefficients[1:-1], coefficients[-1])

    def credit(self, worth: FloatArray, total: FloatArray) -> FloatArray:
        return self.coefficients.T @ worth + np.outer(self.of_total, total)

    def contrasts(
        self, worth: FloatArray, total: FloatArray, noise: FloatArray, owner: IntArray
    ) -> FloatArray:
        """Contrasts x players x cases. `noise` has the contrasts between the worths' own
        replicates, and `owner` the coalition of each."""
        return combine(self.coefficients[owner], noise)


@dataclass(frozen=True, eq=False)
class PairedKernelShap(CoalitionSample):
    """Constrained least squares (KernelSHAP) on coalitions and their complements, drawn without
    replacement within each size. The first half of `masks` is the second half's complement."""

    coverage: FloatArray
    """For each pair, the share of its size's pairs that was drawn."""
    bands: tuple["_SizeBand", ...]

    @staticmethod
    def fewest(n_players: int) -> int:
        return 8 * n_players

    @classmethod
    def draw(cls, n_players: int, n_coalitions: int, seed: int, chance: FloatArray) -> Self:
        """`chance` is the variance that each number of known players leaves, on any scale."""
        sizes = np.arange(1, n_players // 2 + 1)
        halved = np.where(2 * sizes == n_players, 0.5, 1)
        available = halved * [min(comb(n_players, int(size)), 2**60) for size in sizes]
        mass = halved / (sizes * (n_players - sizes))
        left = (chance[sizes] + chance[n_players - sizes]) / chance[0]
        counts = _share_out(n_coalitions // 2, np.sqrt(mass * halved) * left, available)
        drawn = zip(sizes.tolist(), counts.tolist(), strict=True)
        masks = [_distinct_masks(n_players, size, count, seed) for size, count in drawn]
        bands = tuple(
            _SizeBand.of(masks[band], mass[band] / counts[band], halved[band].sum() / halved.sum())
            for band in _bands(counts, available, n_players)
        )
        solution = np.vstack([band.share * band.solution for band in bands]) / 2
        return cls(
            np.vstack(masks + [~block for block in masks]),
            np.vstack([solution, -solution]),
            np.full(n_players, 1 / n_players),
            np.repeat(counts / available, counts),
            bands,
        )

    def contrasts(
        self, worth: FloatArray, total: FloatArray, noise: FloatArray, owner: IntArray
    ) -> FloatArray:
        """The residuals show the noise too, but only for the share of a size that is not drawn."""
        n = len(self.coverage)
        stops = np.cumsum([len(band.design) for band in self.bands])
        parts = zip(self.bands, np.split(worth[:n] - worth[n:], stops[:-1]), strict=True)
        residuals = [band.residuals(gaps) for band, gaps in parts]
        shares = np.sqrt(np.r_[1 - self.coverage, self.coverage[owner % n]])[:, None]
        coefficients = self.coefficients[np.r_[:n, owner]]
        return combine(coefficients, np.vstack([*residuals, noise]) * shares)


@dataclass(frozen=True, eq=False)
class _SizeBand:
    """One regression, over neighbouring sizes. A Shapley value is the mean of a player's slopes at
    all sizes, and with dependent features those differ widely, as do the sizes' mean worths."""

    design: FloatArray
    solution: FloatArray
    """Pairs x players."""
    leverage: FloatArray
    counts: IntArray
    centred: BoolArray
    """For each size, whether it has an intercept. Where both sides of a pair are of one size, its
    sign is arbitrary and it has none."""
    share: float

    @classmethod
    def of(cls, masks: list[BoolArray], weights: FloatArray, share: float) -> Self:
        counts, n_players = np.array([len(block) for block in masks]), masks[0].shape[1]
        centred = np.array([2 * block[0].sum() < n_players for block in masks])
        design = _less_intercepts(np.vstack(masks) - 0.5, counts, centred)
        weighted = design * np.repeat(weights, counts)[:, None]
        gram = design.T @ weighted
        # The design is blind to a common shift, which the total fixes; adding one lets it invert.
        solution = weighted @ np.linalg.inv(gram + gram[0, 0] / n_players)
        leverage = np.einsum("pj,pj->p", design, solution) + np.repeat(centred / counts, counts)
        return cls(design, solution, leverage, counts, centred, share)

    def residuals(self, gaps: FloatArray) -> FloatArray:
        """Each pair's residual, enlarged by what it lost to the fit."""
        fitted = self.design @ (self.solution.T @ gaps)
        left = _less_intercepts(gaps, self.counts, self.centred) - fitted
        return np.asarray(left / np.sqrt(np.maximum(1 - self.leverage, 1e-6))[:, None])


def _less_intercepts(values: FloatArray, counts: IntArray, centred: BoolArray) -> FloatArray:
    means = np.add.reduceat(values, np.cumsum(counts) - counts) * (centred / counts)[:, None]
    return np.asarray(values - np.repeat(means, counts, axis=0))


def _bands(counts: IntArray, available: FloatArray, n_players: int) -> list[slice]:
    """A band closes once it is complete, or has pairs enough to spare for its own slopes."""
    bands, start = [], 0
    for stop in range(1, len(counts)):
        complete = (counts == available)[start:stop].all()
        rest = counts[stop:].sum()
        if (complete and rest >= 3 * n_players) or (
            min(counts[start:stop].sum(), rest) >= _PAIRS_PER_SLOPE * n_players
        ):
            bands.append(slice(start, stop))
            start = stop
    return [*bands, slice(start, None)]


@dataclass(frozen=True, eq=False)
class PermutationSample(CoalitionSample):
    """The coalitions along independent pairs of orderings."""

    before: IntArray
    after: IntArray
    """Pairs x 2 x players: the coalition on each side of a player's step. The two past the end of
    `masks` are the empty and the full one."""
    shared: FloatArray
    """Coefficients for the noise that the pairs' spread misses, as several visit one coalition."""

    @staticmethod
    def fewest(n_players: int) -> int:
        return 8 * (n_players - 1)

    @classmethod
    def draw(cls, orderings: Orderings, n_coalitions: int, seed: int) -> Self:
        m = orderings.n_players
        n = n_coalitions // (2 * (m - 1))
        uniforms = generator(seed, _WALKS_STREAM).random((n, orderings.n_uniforms))
        places = orderings.paired_places(uniforms)
        passed = (places[:, :, None] < np.arange(1, m)[:, None]).reshape(-1, m)
        first, inverse = first_occurrences(passed)
        ends = np.full((n, 2, 1), len(first))
        path = np.concatenate([ends, inverse.reshape(n, 2, -1), ends + 1], axis=2)
        before, after = (np.take_along_axis(path, places + step, axis=2) for step in (0, 1))

        sums, squares = np.zeros((2, len(first) + 2, m))
        for sign, visited in ((-1, before), (1, after)):
            twice = visited[:, :1] == visited[:, 1:]
            np.add.at(sums, (visited, np.arange(m)), sign / 2)
            np.add.at(squares, (visited, np.arange(m)), (1 + twice) / 4)
        shared = (np.sign(sums) * np.sqrt((sums**2 - squares) / (n * (n - 1))))[:-2]
        return cls(passed[first], sums[:-2] / n, sums[-1] / n, before, after, shared)

    def contrasts(
        self, worth: FloatArray, total: FloatArray, noise: FloatArray, owner: IntArray
    ) -> FloatArray:
        padded = np.vstack([worth, np.zeros_like(total), total])
        steps = (padded[self.after] - padded[self.before]).mean(axis=1)
        return np.vstack([batch_contrasts(steps), combine(self.shared[owner], noise)])


def _share_out(n_pairs: int, weights: FloatArray, available: FloatArray) -> IntArray:
    """Pairs per size, in proportion to `weights`. Every single player is always among them."""
    fewest = np.r_[available[0], np.full(len(weights) - 1, 3)]
    low, high = 0.0, n_pairs / float(weights.min())
    for _ in range(50):
        scale = (low + high) / 2
        fits = np.clip(np.floor(scale * weights), fewest, available).sum() <= n_pairs
        low, high = (scale, high) if fits else (low, scale)
    return np.asarray(np.clip(np.floor(low * weights), fewest, available), dtype=np.intp)


def _distinct_masks(n_players: int, size: int, count: int, seed: int) -> BoolArray:
    """The first `count` of a random sequence, so that a larger sample contains a smaller one."""
    if size == 1:
        return np.eye(n_players, dtype=bool)
    stream = generator(seed, _PAIRS_STREAM, size)
    masks = np.empty((0, n_players), dtype=bool)
    while len(masks) < count:
        keys = stream.random((count, n_players))
        drawn = keys < np.partition(keys, size, axis=1)[:, size, None]
        if 2 * size == n_players:
            drawn ^= drawn[:, :1]
        masks = np.vstack([masks, drawn])
        masks = masks[first_occurrences(masks)[0]]
    return masks[:count]
