"""How much the rare background rows that a small sample misses could matter to a row.

Meeting every rare level and tail takes thousands of samples. Mixing one row of each with the
explained row takes a few hundred model rows, and shows whether any of them moves the output
further than ordinary rows do.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from flowshap.data.background import Background
from flowshap.limits import BATCH_CELLS
from flowshap.sampling.rare_rows import RareRows
from flowshap.seeds import generator
from flowshap.types import FloatArray, IntArray

_HALVES = 3
"""Random splits of the other columns between the two rows. Each is taken both ways round."""
_ORDINARY = (0.025, 0.975)
_STREAM = 31


@dataclass(frozen=True, eq=False)
class Stakes:
    """What hangs on each kind of rare row, for some explained rows."""

    amounts: FloatArray
    """Rows x kinds: its weight times how far it takes the output beyond the ordinary."""
    shares: FloatArray
    firsts: IntArray
    """Where each column's kinds start."""

    def missed(self, n_samples: int) -> FloatArray:
        """Per row, the most that so many samples can be expected to miss in any one column."""
        unmet = self.amounts * np.exp(-n_samples * self.shares)
        return np.asarray(np.add.reduceat(unmet, self.firsts, axis=1).max(axis=1, initial=0))


class Probes:
    def __init__(
        self,
        background: Background,
        predictions: FloatArray,
        rare: RareRows,
        units: IntArray,
        predict: Callable[[FloatArray], FloatArray],
        seed: int,
    ) -> None:
        """Columns with the same number in `units` are never parted."""
        self._kinds, self._predict = rare.kinds, predict
        self._lenders, self._own = background.rows[rare.kinds.rows], predictions[rare.kinds.rows]
        self._ordinary = np.quantile(
            predictions, _ORDINARY, axis=0, weights=background.weights, method="inverted_cdf"
        )
        self._units, self._seed = np.unique(units, return_inverse=True)[1], seed
        self.cost = 1 + (1 + 2 * _HALVES) * len(self._lenders)

    def __call__(self, rows: FloatArray) -> Stakes:
        kinds, units = self._kinds, self._units
        rare = units[kinds.columns, None] == units
        coins = generator(self._seed, _STREAM).random((_HALVES, len(rare), len(units))) < 0.5
        lent = np.concatenate([rare[None], rare | coins[..., units], rare | ~coins[..., units]])
        parts = np.array_split(rows, min(len(rows), 1 + len(rows) * lent.size // BATCH_CELLS))
        beyond = []
        for part in parts:
            mixed = np.where(lent[:, :, None], self._lenders[:, None], part)
            outputs = self._predict(np.vstack([part, mixed.reshape(-1, len(units))]))
            own, outputs = np.split(outputs, [len(part)])
            outputs = outputs.reshape(*mixed.shape[:3], own.shape[1])
            over = np.maximum(outputs.max(axis=0), self._own[:, None])
            under = np.minimum(outputs.min(axis=0), self._own[:, None])
            low, high = np.minimum(self._ordinary[0], own), np.maximum(self._ordinary[1], own)
            beyond.append(np.maximum(over - high, low - under).max(axis=2, initial=0).T)
        firsts = np.flatnonzero(np.diff(kinds.columns, prepend=-1))
        return Stakes(np.vstack(beyond) * kinds.shares, kinds.shares, firsts)
