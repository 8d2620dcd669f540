"""The game of an approach: a coalition is worth the expected prediction, given its features."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from flowshap.approaches.base import Donors, Regressor, Sampler, Weigher
from flowshap.approaches.conditionals import Conditionals, lend, pick
from flowshap.games.base import Coalitions, Game, grown
from flowshap.games.batched import BatchedGame
from flowshap.games.points import CoalitionPoints
from flowshap.limits import BATCH_CELLS
from flowshap.sampling.rare_rows import RareRows
from flowshap.types import BoolArray, FloatArray, IntArray

_PIECE_CELLS = BATCH_CELLS // 2
_DONOR_BYTES = 1 << 27

Job = tuple[FloatArray, Callable[[FloatArray], None]]
"""Cells for the model, columns x rows, and what to do with its predictions."""


@dataclass(frozen=True, eq=False)
class GameSpecification:
    """All of a game but its rows."""

    conditionals: Conditionals
    predict: Callable[[FloatArray], FloatArray]
    base: FloatArray
    membership: BoolArray
    """Players x columns."""
    seed: int
    sum_donors: bool = False
    """Sum every set of donors, not only those that are no larger than their draws."""
    rare: RareRows | None = None
    """Of the training background, if rare donors are to be sought out."""

    def game(self, rows: FloatArray) -> Game:
        if sampler := self.conditionals.batch_sampler:
            return BatchedGame(sampler, self.predict, self.base, self.membership, self.seed, rows)
        return ConditionalGame(self, rows)


class ConditionalGame:
    """It asks for one coalition's conditional at a time."""

    def __init__(self, spec: GameSpecification, rows: FloatArray) -> None:
        self._spec, self._rows = spec, rows
        self.total = spec.predict(rows) - spec.base
        self._means = np.zeros((0, *self.total.shape))
        """Replicates of all coalitions x rows x outputs."""
        self._settled = np.zeros((0, len(rows)), dtype=bool)
        """Coalitions x rows whose worth is exact."""
        self._donors: dict[int, tuple[IntArray, Donors]] = {}
        self._donor_bytes = 0
        self._spent = np.zeros(len(rows), dtype=np.int64)

    @property
    def exact(self) -> BoolArray:
        return np.asarray(self._settled.all(axis=0))

    def play(self, coalitions: Coalitions, active: IntArray) -> tuple[FloatArray, IntArray]:
        self._spent[:] = 0
        self._means = grown(self._means, int(coalitions.replicates.sum()))
        self._settled = grown(self._settled, len(coalitions.masks))
        _run(self._jobs(coalitions, active), self._spec.predict)
        return self._means[:, active], self._spent[active]

    def _jobs(self, coalitions: Coalitions, active: IntArray) -> Iterator[Job]:
        spec = self._spec
        points = CoalitionPoints(coalitions, spec.conditionals.n_uniforms, spec.seed)
        for slot in np.flatnonzero(coalitions.stop > coalitions.start).tolist():
            which = active[~self._settled[slot, active]]
            if not len(which):
                continue
            known = coalitions.masks[slot] @ spec.membership
            means = self._means[coalitions.first[slot] :][: coalitions.replicates[slot]]
            conditional = spec.conditionals.given(known)
            if isinstance(conditional, Regressor):
                means[:, which] = conditional.expect(self._rows[which]) - spec.base
                self._settled[slot, which] = True
                continue
            n_draws = len(means) * (coalitions.stop[slot] - coalitions.start[slot])
            if isinstance(conditional, Weigher):
                donors = self._weigh(slot, conditional, which)
                small = (donors.stop - donors.start <= n_draws) | spec.sum_donors
                self._settled[slot, which[small]] = True
                yield from self._summed(donors.take(small), which[small], known, means)
                which = which[~small]
                draw = partial(self._draw_donors, donors.take(~small), ~known)
            else:
                assert isinstance(conditional, Sampler)
                draw = partial(_draw_cells, conditional)
            if len(which):
                self._spent[which] += n_draws
                means[:, which] *= coalitions.start[slot] / coalitions.stop[slot]
                most = _PIECE_CELLS // (len(which) * len(known))
                for uniforms in points.pieces(slot, most):
                    hidden, ratios = draw(self._rows[which], uniforms)
                    add = partial(self._add_draws, means, which, coalitions.stop[slot])
                    if ratios is not None:
                        guess = spec.base + self.total[which, None] * known.mean()
                        add = partial(_reweighted, add, ratios, guess)
                    yield self._mixed(which, known, hidden), add

    def _draw_donors(
        self, donors: Donors, hidden: BoolArray, rows: FloatArray, uniforms: FloatArray
    ) -> tuple[FloatArray, FloatArray | None]:
        """The hidden cells, and each draw's weight over its chance."""
        from flowshap.games.donor_kernel import draw_donors

        rare = self._spec.rare
        if rare is None or len(rare.boost) != len(donors.table):
            return pick(donors, hidden, rows, uniforms[None]), None
        index, start, stop = (
            np.ascontiguousarray(a, dtype=np.intp)
            for a in (donors.index, donors.start, donors.stop)
        )
        weights, shares = (np.ascontiguousarray(a, float) for a in (donors.weights, uniforms[:, 0]))
        drawn, ratios = draw_donors(index, weights, start, stop, rare.boost, rare.chances, shares)
        return lend(donors.table, drawn, rows, hidden), ratios

    def _weigh(self, slot: int, weigher: Weigher, which: IntArray) -> Donors:
        """Weighing can cost more than the model does, so later rounds reuse what fits in memory."""
        if slot in self._donors:
            earlier, donors = self._donors[slot]
            return donors.take(np.searchsorted(earlier, which))
        donors = weigher.weigh(self._rows[which])
        if self._donor_bytes < _DONOR_BYTES and not self._spec.sum_donors:
            self._donor_bytes += donors.index.nbytes + donors.weights.nbytes
            self._donors[slot] = which, donors
        return donors

    def _summed(
        self, donors: Donors, which: IntArray, known: BoolArray, means: FloatArray
    ) -> Iterator[Job]:
        if not len(which):
            return
        sizes = donors.stop - donors.start
        self._spent[which] += sizes
        means[:, which] = 0
        owner = np.repeat(np.arange(len(which)), sizes)
        entry = np.arange(len(owner)) + (donors.stop - np.cumsum(sizes))[owner]
        shares = donors.weights[entry] / np.bincount(owner, donors.weights[entry])[owner]
        step = max(1, _PIECE_CELLS // len(known))
        for start in range(0, len(owner), step):
            piece = slice(start, start + step)
            rows = which[owner[piece]]
            hidden = lend(donors.table, donors.index[entry[piece], None], self._rows[rows], ~known)
            yield self._mixed(rows, known, hidden), partial(self._add, means, rows, shares[piece])

    def _mixed(self, which: IntArray, known: BoolArray, hidden: FloatArray) -> FloatArray:
        cells = np.empty((len(known), *hidden.shape[:2]))
        cells[known] = self._rows[which].T[known, :, None]
        cells[~known] = hidden.transpose(2, 0, 1)
        return cells.reshape(len(known), -1)

    def _add_draws(
        self, means: FloatArray, which: IntArray, n_draws: int, predictions: FloatArray
    ) -> None:
        centred = (predictions - self._spec.base).reshape(
            len(which), len(means), -1, means.shape[2]
        )
        means[:, which] += centred.sum(axis=2).swapaxes(0, 1) / n_draws

    def _add(
        self, means: FloatArray, rows: IntArray, shares: FloatArray, predictions: FloatArray
    ) -> None:
        starts = np.flatnonzero(np.diff(rows, prepend=-1))
        weighted = shares[:, None] * (predictions - self._spec.base)
        means[:, rows[starts]] += np.add.reduceat(weighted, starts)


def _draw_cells(
    sampler: Sampler, rows: FloatArray, uniforms: FloatArray
) -> tuple[FloatArray, FloatArray | None]:
    return sampler.draw(rows, uniforms[None]), None


def _reweighted(
    add: Callable[[FloatArray], None], ratios: FloatArray, guess: FloatArray, drawn: FloatArray
) -> None:
    """The ratios' mean is 1, so no guess at the worth adds bias. A close one adds least noise."""
    add(guess + ratios[:, :, None] * (drawn.reshape(*ratios.shape, -1) - guess))


def _run(jobs: Iterator[Job], predict: Callable[[FloatArray], FloatArray]) -> None:
    """Call the model on many small jobs at once."""
    while True:
        batch, size = [], 0
        for job in jobs:
            batch.append(job)
            size += job[0].size
            if size >= _PIECE_CELLS // 2:
                break
        if not batch:
            return
        predictions = predict(np.concatenate([cells for cells, _ in batch], axis=1).T)
        start = 0
        for cells, receive in batch:
            receive(predictions[start : start + cells.shape[1]])
            start += cells.shape[1]
