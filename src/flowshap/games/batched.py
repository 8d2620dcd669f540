"""The game of a `BatchSampler`: no Python for each coalition, and a control variate."""

from collections.abc import Callable

import numpy as np

from flowshap.approaches.base import BatchSampler
from flowshap.games.base import Coalitions, grown
from flowshap.games.points import CoalitionPoints
from flowshap.types import BoolArray, FloatArray, IntArray

_PIECE_CELLS = 1 << 19
_STEEPEST = 2.0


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
        self._sums = np.zeros((0, len(rows), len(base) + 1))
        """Replicates of all coalitions x rows x the outputs and then the control."""

    def play(self, coalitions: Coalitions, active: IntArray) -> tuple[FloatArray, IntArray]:
        self.exact[:] = not len(coalitions.masks)
        self._sums = grown(self._sums, int(coalitions.replicates.sum()))
        rows, sums = self._rows[active], self._sums[:, active]
        points = CoalitionPoints(coalitions, self._sampler.n_uniforms, self._seed)
        player, playing = self._membership.argmax(axis=0), self._membership.any(axis=0)
        for slots, replicates, uniforms in points.batches(max(1, _PIECE_CELLS // rows.size)):
            stops = np.flatnonzero(np.diff(slots, append=-1)) + 1
            known = coalitions.masks[slots[stops - 1]][:, player] & playing
            cells, controls = self._sampler.draw_batch(known, stops, rows, uniforms[None])
            drawn = self._predict(cells.reshape(len(cells), -1).T) - self._base
            starts = np.flatnonzero(np.diff(replicates, prepend=-1))
            for output, values in enumerate([*drawn.T, controls]):
                added = np.add.reduceat(values.reshape(len(rows), -1), starts, axis=1)
                sums[replicates[starts], :, output] += added.T
        self._sums[:, active] = sums
        means = sums / np.repeat(coalitions.stop, coalitions.replicates)[:, None, None]
        spent = coalitions.replicates @ (coalitions.stop - coalitions.start)
        return _controlled(coalitions, means), np.full(len(active), spent)


def warm_up(sampler: BatchSampler, rows: FloatArray) -> None:
    """Make one draw, which loads the sampler's kernels and Sobol's tables."""
    one, known = np.ones(1, dtype=np.intp), np.zeros((1, rows.shape[1]), dtype=bool)
    points = CoalitionPoints(Coalitions(known, one, 0 * one, one), sampler.n_uniforms, 0)
    sampler.draw_batch(known, one, rows, next(points.batches(1))[2][None])


def _controlled(coalitions: Coalitions, means: FloatArray) -> FloatArray:
    """The worths less what the control says of their errors. Each row has its own slope, as a
    probability near 0 hardly follows the control. A coalition's slope comes from the replicates
    of the others, so it adds no bias and hides no error."""
    if not len(means):
        return means[..., :-1]
    deviations = coalitions.deviations(means)
    products = coalitions.mean(deviations * deviations[..., -1:]) * coalitions.stop[:, None, None]
    others = products.sum(axis=0) - products
    # The floor is for a control that varies by rounding alone.
    floor = 1e-9 * (means[..., -1:] ** 2).sum(axis=0) + np.finfo(float).tiny
    slopes = np.clip(others[..., :-1] / (others[..., -1:] + floor), -_STEEPEST, _STEEPEST)
    slopes = np.repeat(slopes, coalitions.replicates, axis=0)
    return np.asarray(means[..., :-1] - slopes * means[..., -1:])
