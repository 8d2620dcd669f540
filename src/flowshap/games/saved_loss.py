"""The game of a loss: a coalition is worth the loss that its prediction saves against the base."""

import numpy as np

from flowshap.games.base import Coalitions, Game
from flowshap.games.losses import Loss
from flowshap.types import BoolArray, FloatArray, IntArray

_BACK_INSIDE = 0.01


class LossGame:
    def __init__(self, game: Game, loss: Loss, targets: FloatArray, base: FloatArray) -> None:
        """`game` is one of predictions, less `base`. `targets` are its rows' labels."""
        self._game, self._loss, self._targets, self._base = game, loss, targets, base
        self._at_base = loss(base, targets)
        self.total = (self._at_base - loss(base + game.total, targets))[:, None]

    @property
    def exact(self) -> BoolArray:
        return self._game.exact

    def play(self, coalitions: Coalitions, active: IntArray) -> tuple[FloatArray, IntArray]:
        """The loss is that of the mean prediction. Noise in that mean would raise a convex loss,
        so a step to each side, along each replicate's deviation, measures the curvature that is
        taken off, and the slope that gives the replicates their spread."""
        worths, spent = self._game.play(coalitions, active)
        targets, counts = self._targets[active], coalitions.replicates
        error = np.sqrt(coalitions.variance(worths))
        mean = self._in_domain(self._base + coalitions.mean(worths), error, active)
        losses = np.repeat(self._loss(mean, targets), counts, axis=0)[..., None]
        if error.any():
            degrees = np.repeat(np.maximum(counts - 1, 1), counts)[:, None, None]
            step = 0.5 / np.sqrt(degrees * (degrees + 1))  # at most half a standard error
            mean, moves = np.repeat(mean, counts, axis=0), step * coalitions.deviations(worths)
            up, down = (
                self._loss(np.clip(point, *self._loss.domain), targets)[..., None] - losses
                for point in (mean + moves, mean - moves)
            )
            bias = coalitions.mean((up + down) / (2 * degrees * step**2))
            spread = coalitions.deviations((up - down) / (2 * step))
            losses += spread - np.repeat(bias, counts, axis=0)
        return self._at_base[active, None] - losses, spent

    def _in_domain(self, means: FloatArray, error: FloatArray, active: IntArray) -> FloatArray:
        """An estimate can stray where no prediction lies, such as below a probability of 0, and
        the loss is infinite at that edge. So it keeps its own error away from the edge. One with
        no error, as a regression's, comes back a little of the way to the real predictions."""
        low, high = self._loss.domain
        if np.isinf(low):
            return means
        real = np.stack(np.broadcast_arrays(self._base, self._base + self._game.total[active]))
        means = np.where(means < low, low + _BACK_INSIDE * (real.min(axis=0) - low), means)
        if np.isfinite(high):
            means = np.where(means > high, high - _BACK_INSIDE * (high - real.max(axis=0)), means)
        room = np.minimum(error, (high - low) / 2)
        return np.asarray(np.clip(means, low + room, high - room))
