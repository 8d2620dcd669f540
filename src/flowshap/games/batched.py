"""The game of a `BatchSampler`: no Python for each coalition, and a control variate."""

from collections.abc import Callable
from functools import partial

import numpy as np

from flowshap.approaches.base import BatchSampler, Draws
from flowshap.games.base import Coalitions, grown
from flowshap.games.points import CoalitionPoints
from flowshap.seeds import generator
from flowshap.types import BoolArray, FloatArray, IntArray

_PILOT_STREAM = 32
_PILOT_SIZES, _PILOT_MASKS, _PILOT_ROWS = 10, 24, 16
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
        self.exact[:] = False
        self._sums = grown(self._sums, int(coalitions.replicates.sum()))
        rows, sums = self._rows[active], self._sums[:, active]
        points = CoalitionPoints(coalitions, self._sampler.n_uniforms, self._seed)
        draw = partial(_draw, self._sampler, coalitions.masks, self._membership)
        for slots, replicates, uniforms in points.batches(max(1, _PIECE_CELLS // rows.size)):
            cells, controls, ratios = draw(slots, rows, uniforms)
            drawn = self._predict(cells.reshape(len(cells), -1).T) - self._base
            starts = np.flatnonzero(np.diff(replicates, prepend=-1))
            for output, values in enumerate([*drawn.T.reshape(-1, *ratios.shape), controls, 1]):
                added = np.add.reduceat(values * ratios, starts, axis=1)
                sums[replicates[starts], :, output] += added.T
        self._sums[:, active] = sums
        means = sums / np.repeat(coalitions.stop, coalitions.replicates)[:, None, None]
        spent = coalitions.replicates @ (coalitions.stop - coalitions.start)
        return _controlled(coalitions, _reweighted(coalitions, means)), np.full(len(active), spent)


def left_to_chance(
    sampler: BatchSampler, membership: BoolArray, background: FloatArray, seed: int
) -> FloatArray:
    """For each number of known players from none to all, about what share of the prediction's
    variance is left. It is judged by the controls, so it costs no model rows."""
    n = len(membership)
    sizes = np.unique(np.geomspace(1, n + 1, _PILOT_SIZES).round()) - 1
    places = generator(seed, _PILOT_STREAM).random((len(sizes), _PILOT_MASKS, n)).argsort()
    masks = (places < sizes[:, None, None]).reshape(-1, n)
    ones, rows = (
        np.ones(len(masks), dtype=np.intp),
        background[:: -(-len(background) // _PILOT_ROWS)],
    )
    request, squares = Coalitions(masks, ones, 0 * ones, 4 * ones), np.zeros(len(sizes))
    for slots, _, uniforms in CoalitionPoints(request, sampler.n_uniforms, seed).batches(256):
        controls = _draw(sampler, masks, membership, slots, rows, uniforms).controls
        squares += np.bincount(slots // _PILOT_MASKS, (controls**2).mean(axis=0), len(sizes))
    evenly = np.linspace(1, 0, n + 1)
    if not 0 < squares[0] < np.inf:
        return evenly
    measured = np.interp(np.arange(n + 1), sizes, np.minimum.accumulate(squares / squares[0]))
    # The controls miss interactions. Rounding keeps the plan from depending on a column's units.
    return np.asarray(0.95 * measured.round(3) + 0.05 * evenly)


def _draw(
    sampler: BatchSampler,
    masks: BoolArray,
    membership: BoolArray,
    slots: IntArray,
    rows: FloatArray,
    uniforms: FloatArray,
) -> Draws:
    """`slots` are the coalition of each point."""
    stops = np.flatnonzero(np.diff(slots, append=-1)) + 1
    known = masks[slots[stops - 1]][:, membership.argmax(axis=0)] & membership.any(axis=0)
    return sampler.draw_batch(known, stops, rows, uniforms[None], True)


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
