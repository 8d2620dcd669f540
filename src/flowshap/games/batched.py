"""The game of a `BatchSampler`: no Python for each coalition, and a control variate."""

from collections.abc import Callable

import numpy as np

from flowshap.approaches.base import BatchSampler, Drawer
from flowshap.arrays import plain
from flowshap.games.base import Coalitions
from flowshap.games.points import CoalitionPoints
from flowshap.types import BoolArray, FloatArray, IntArray

_PIECE_CELLS = 1 << 19
_PLAYERS_PER_BAND = 5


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
        self._player, self._playing = membership.argmax(axis=0), membership.any(axis=0)
        self._seed, self._rows = seed, rows
        self.total = predict(rows) - base
        self.exact = np.zeros(len(rows), dtype=bool)
        self._sums = [np.zeros((len(base) + 2, 0))] * len(rows)
        """For each row: the outputs, the control and the ratio x replicates of all coalitions."""
        self._drawer: tuple[IntArray, Drawer] | None = None

    def play(self, coalitions: Coalitions, active: IntArray) -> tuple[FloatArray, IntArray]:
        from flowshap.games.batched_kernels import MOST_BANDS, add_draws, corrected_means

        self.exact[:] = not len(coalitions.masks)
        sums = np.zeros((len(active), len(self._base) + 2, coalitions.replicates.sum()))
        for own, row in zip(sums, active.tolist(), strict=True):
            own[:, : self._sums[row].shape[1]], self._sums[row] = self._sums[row], own
        rows = self._rows[active]
        if self._drawer is None or not np.array_equal(self._drawer[0], active):
            self._drawer = active.copy(), self._sampler.for_rows(rows, True)
        points = CoalitionPoints(coalitions, self._sampler.n_uniforms, self._seed)
        for slots, replicates, uniforms in points.batches(max(1, _PIECE_CELLS // rows.size)):
            stops = np.append(np.flatnonzero(slots[1:] != slots[:-1]) + 1, len(slots))
            known = coalitions.masks[slots[stops - 1]][:, self._player] & self._playing
            (cells, controls, ratios), starts = self._drawer[1](known, stops, uniforms[None])
            drawn = self._predict(cells.T).T
            parts = map(plain, (drawn, controls, ratios))
            add_draws(sums, replicates, stops, starts, self._base, *parts)
        spent = coalitions.replicates @ (coalitions.stop - coalitions.start)
        counts, draws = np.array([coalitions.replicates, coalitions.stop], dtype=np.intp)
        n_players = coalitions.masks.shape[1]
        n_bands = min(max(n_players // _PLAYERS_PER_BAND, 1), MOST_BANDS)
        bands = np.sqrt(coalitions.sizes / (n_players + 1)) * n_bands
        return corrected_means(sums, counts, draws, bands.astype(np.intp)), np.full(
            len(active), spent
        )
