"""The game of a loss: a coalition is worth the loss that its prediction saves against the base."""

import numpy as np

from flowshap.games.base import Coalitions, Game
from flowshap.games.losses import Loss
from flowshap.types import BoolArray, FloatArray, IntArray


class LossGame:
    def __init__(self, game: Game, loss: Loss, targets: FloatArray, base: FloatArray) -> None:
        """`game` is one of predictions, less `base`. `targets` are its rows' labels."""
        self._game, self._loss, self._targets, self._base = game, loss, targets, base
        self.total = self._saved(game.total, np.zeros(game.total.shape), targets)

    @property
    def exact(self) -> BoolArray:
        return self._game.exact

    def play(self, coalitions: Coalitions, active: IntArray) -> tuple[FloatArray, IntArray]:
        """The mean is the loss at the mean prediction, and the spread is the replicates' own."""
        worths, spent = self._game.play(coalitions, active)
        targets = self._targets[active]
        mean = self._saved(coalitions.mean(worths), coalitions.variance(worths), targets)
        spread = coalitions.deviations(self._saved(worths, np.zeros(worths.shape), targets))
        return np.repeat(mean, coalitions.replicates, axis=0) + spread, spent

    def _saved(self, worth: FloatArray, noise: FloatArray, targets: FloatArray) -> FloatArray:
        at_base = self._loss.of(self._base, np.zeros(len(self._base)), targets)
        return (at_base - self._loss.of(self._base + worth, noise, targets))[..., None]
