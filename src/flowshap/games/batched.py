"""The game of a `BatchSampler`: no Python for each coalition, and a control variate."""

from collections.abc import Callable

import numpy as np

from flowshap.approaches.base import BatchSampler
from flowshap.games.base import Coalitions, grown
from flowshap.games.points import CoalitionPoints
from flowshap.types import BoolArray, FloatArray, IntArray

_PIECE_CELLS = 1 << 19
_STEEPEST, _LEAST_RATIO = 2.0, 1e-6


class BatchedGame:
    def __init__(
        self,
        sampler: BatchSampler,
        predict: Callable[[FloatArray], FloatArray],
        base: FloatArray,
        membership: BoolArray,
        seed: int,
        rows: FloatArray,
    ) -> None:
        self._sampler, self._predict, self._base = sampler, predict, base
        self._membership, self._seed, self._rows = membership, seed, rows
        self.total = predict(rows) - base
        self.exact = np.zeros(len(rows), dtype=bool)
        self._sums = np.zeros((0, len(rows), len(base) + 2))
        """Replicates of all coalitions x rows x the outputs, the control and the ratio."""

    def play(self, coalitions: Coalitions, active: IntArray) -> tuple[FloatArray, IntArray]:
        if not len(coalitions.masks):
            self.exact[:] = True
            return self._sums[:, active, :-2], np.zeros(len(active), dtype=np.intp)
        self._sums = grown(self._sums, int(coalitions.replicates.sum()))
        rows, sums = self._rows[active], self._sums[:, active]
        points = CoalitionPoints(coalitions, self._sampler.n_uniforms, self._seed)
        player, playing = self._membership.argmax(axis=0), self._membership.any(axis=0)
        for slots, replicates, uniforms in points.batches(max(1, _PIECE_CELLS // rows.size)):
            stops = np.flatnonzero(np.diff(slots, append=-1)) + 1
            known = coalitions.masks[slots[stops - 1]][:, player] & playing
            cells, controls, ratios = self._sampler.draw_batch(
                known, stops, rows, uniforms[None], True
            )
            drawn = self._predict(cells.reshape(len(cells), -1).T) - self._base
            starts = np.flatnonzero(np.diff(replicates, prepend=-1))
            for output, values in enumerate([*drawn.T.reshape(-1, *ratios.shape), controls, 1]):
                added = np.add.reduceat(values * ratios, starts, axis=1)
                sums[replicates[starts], :, output] += added.T
        self._sums[:, active] = sums
        means = sums / np.repeat(coalitions.stop, coalitions.replicates)[:, None, None]
        spent = coalitions.replicates @ (coalitions.stop - coalitions.start)
        return _controlled(coalitions, _reweighted(coalitions, means)), np.full(len(active), spent)


def warm_up(sampler: BatchSampler, rows: FloatArray) -> None:
    """Make one draw, which loads the sampler's kernels and Sobol's tables."""
    one, known = np.ones(1, dtype=np.intp), np.zeros((1, rows.shape[1]), dtype=bool)
    points = CoalitionPoints(Coalitions(known, one, 0 * one, one), sampler.n_uniforms, 0)
    sampler.draw_batch(known, one, rows, next(points.batches(1))[2][None], True)


def _reweighted(coalitions: Coalitions, means: FloatArray) -> FloatArray:
    """Each replicate's ratios fall short of a mean of 1 by chance. The shortfall is filled with the
    other replicates' estimate, which adds no bias and next to no noise."""
    totals = np.add.reduceat(means, coalitions.first)
    others = np.repeat(totals, coalitions.replicates, axis=0) - means
    shortfall = (1 - means[..., -1:]) / np.maximum(others[..., -1:], _LEAST_RATIO)
    return np.asarray(means[..., :-1] + shortfall * others[..., :-1])


def _controlled(coalitions: Coalitions, means: FloatArray) -> FloatArray:
    """The worths less what the control says of their errors. Each row has its own slope, as a
    probability near 0 hardly follows the control. A coalition's slope comes from the replicates
    of the others, so it adds no bias and hides no error."""
    deviations = coalitions.deviations(means)
    products = coalitions.mean(deviations * deviations[..., -1:]) * coalitions.stop[:, None, None]
    others = products.sum(axis=0) - products
    # The floor is for a control that varies by rounding alone.
    floor = 1e-9 * (means[..., -1:] ** 2).sum(axis=0) + np.finfo(float).tiny
    slopes = np.clip(others[..., :-1] / (others[..., -1:] + floor), -_STEEPEST, _STEEPEST)
    slopes = np.repeat(slopes, coalitions.replicates, axis=0)
    return np.asarray(means[..., :-1] - slopes * means[..., -1:])
