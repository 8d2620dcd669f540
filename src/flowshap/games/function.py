"""The game of a caller's function from a set of players to its worth."""

import math
from collections.abc import Callable, Iterable
from itertools import compress
from typing import Any

import numpy as np

from flowshap.errors import FlowshapError
from flowshap.games.base import Coalitions
from flowshap.types import FloatArray, IntArray


class FunctionGame:
    def __init__(self, value: Callable[[frozenset[Any]], float], players: list[Any]) -> None:
        self._value, self._players = value, players
        self._base = self._call(())
        self.total = np.array([[self._call(players) - self._base]])
        self.exact = np.ones(1, dtype=bool)
        self._worths: list[float] = []

    def play(self, coalitions: Coalitions, active: IntArray) -> tuple[FloatArray, IntArray]:
        new = coalitions.masks[len(self._worths) :]
        self._worths += [self._call(compress(self._players, mask.tolist())) for mask in new]
        worths = np.repeat(self._worths, coalitions.replicates) - self._base
        return worths[:, None, None], np.array([len(new)])

    def _call(self, members: Iterable[Any]) -> float:
        coalition = frozenset(members)
        worth = self._value(coalition)
        if np.ndim(worth) or not hasattr(worth, "__float__") or not math.isfinite(worth):
            raise FlowshapError(
                f"`value` must return a finite number, but gave {worth!r} for the coalition "
                f"{{{', '.join(repr(name) for name in self._players if name in coalition)}}}."
            )
        return float(worth)
