"""The game of an approach: a coalition is worth the expected prediction, given its features."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from zlib import crc32

import numpy as np

from flowshap.approaches.base import Donors, Regressor, Sampler, Weigher
from flowshap.approaches.conditionals import Conditionals, Routed
from flowshap.arrays import plain
from flowshap.games.base import Coalitions, Game, grown
from flowshap.games.batched import BatchedGame
from flowshap.games.points import CoalitionPoints
from flowshap.limits import BATCH_CELLS
from flowshap.sampling.rare_rows import RareRows
from flowshap.types import AnyArray, BoolArray, FloatArray, IntArray

_PIECE_CELLS = BATCH_CELLS // 2
_DONOR_BYTES = 1 << 27
_MOST_DONORS = 1 << 23
"""From one call, were every row of the table to lend to every pair."""
_BLOCK = 64
"""Coalitions whose weighers are built and kept together."""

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
        if isinstance(routed := self.conditionals.dependence, Routed):
            own = self.predict(rows)

            def predict(asked: FloatArray) -> FloatArray:
                return own if asked is rows else self.predict(asked)

            # Seeds apart, as each game numbers its coalitions' points from the first.
            games = [
                replace(self, conditionals=part, predict=predict, seed=self.seed + number).game(
                    rows
                )
                for number, part in enumerate(routed.parts)
            ]
            return RoutedGame(games, lambda masks: routed.route(masks @ self.membership))
        return ConditionalGame(self, rows)


class RoutedGame:
    """Each coalition is played in one of several games."""

    def __init__(self, games: list[Game], route: Callable[[BoolArray], IntArray]) -> None:
        self._games, self._route, self.total = games, route, games[0].total

    @property
    def exact(self) -> BoolArray:
        return np.asarray(np.all([game.exact for game in self._games], axis=0))

    def play(self, coalitions: Coalitions, active: IntArray) -> tuple[FloatArray, IntArray]:
        masks, n = coalitions.masks, coalitions.replicates
        worths, spent = np.empty((n.sum(), *self.total[active].shape)), np.zeros_like(active)
        route = self._route(masks)
        for number, game in enumerate(self._games):
            own = route == number
            part = Coalitions(masks[own], n[own], coalitions.start[own], coalitions.stop[own])
            worths[np.repeat(own, n)], cost = game.play(part, active)
            spent += cost
        return worths, spent


class ConditionalGame:
    """Donors are found for a block of coalitions at once. Samplers and regressors are asked for
    one coalition at a time."""

    def __init__(self, spec: GameSpecification, rows: FloatArray) -> None:
        self._spec, self._rows = spec, np.array(rows, order="C")
        self.total = np.ascontiguousarray(spec.predict(rows) - spec.base)
        self._means = np.zeros((0, *self.total.shape))
        """Replicates of all coalitions x rows x outputs."""
        self._settled = np.zeros((0, len(rows)), dtype=bool)
        """Coalitions x rows whose worth is exact."""
        self._donors: dict[int, list[tuple[IntArray, IntArray, Donors]]] = {}
        self._donor_bytes = 0
        self._table: tuple[FloatArray, FloatArray] | None = None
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
        spec, conditionals = self._spec, self._spec.conditionals
        known = coalitions.masks @ spec.membership
        points = CoalitionPoints(coalitions, conditionals.n_uniforms, spec.seed)
        wanted = np.zeros_like(self._settled)
        wanted[:, active] = (coalitions.stop > coalitions.start)[:, None]
        wanted &= ~self._settled
        singly = [] if conditionals.batch_weigher else np.flatnonzero(wanted.any(axis=1)).tolist()
        for slot in singly:
            conditional, which = conditionals.given(known[slot]), np.flatnonzero(wanted[slot])
            if isinstance(conditional, Weigher):
                continue
            wanted[slot] = False
            means = self._means[coalitions.first[slot] :][: coalitions.replicates[slot]]
            if isinstance(conditional, Regressor):
                means[:, which] = conditional.expect(self._rows[which]) - spec.base
                self._settled[slot, which] = True
                continue
            assert isinstance(conditional, Sampler)
            start, stop = coalitions.start[slot], coalitions.stop[slot]
            self._spent[which] += len(means) * (stop - start)
            means[:, which] *= start / stop
            for uniforms in points.pieces(slot, _PIECE_CELLS // (len(which) * known.shape[1])):
                hidden = conditional.draw(self._rows[which], uniforms[None])
                add = partial(self._add_draws, means, which, stop)
                yield self._mixed(which, known[slot], hidden), add
        if wanted.any():
            yield from self._donor_jobs(coalitions, known, wanted, points)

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

    def _donor_jobs(
        self, coalitions: Coalitions, known: BoolArray, wanted: BoolArray, points: CoalitionPoints
    ) -> Iterator[Job]:
        from flowshap.games.donor_kernel import PAIR, mix_donors

        n_draws = coalitions.replicates * (coalitions.stop - coalitions.start)
        uniforms = np.concatenate(
            [np.array(u[:, 0]) for *_, u in points.batches(_PIECE_CELLS >> 6)]
        )
        by_coalition = np.zeros(len(known), dtype=PAIR)
        by_coalition["coalition"], by_coalition["known"] = range(len(known)), known.mean(axis=1)
        by_coalition["point"] = n_draws.cumsum() - n_draws
        by_coalition["replicate"] = coalitions.first
        by_coalition["n_replicates"] = coalitions.replicates
        by_coalition["earlier"], by_coalition["draws"] = coalitions.start, coalitions.stop
        step = max(1, _PIECE_CELLS // 2 // known.shape[1])
        for slots, which, donors in self._weighed(known, wanted):
            pairs, sizes = by_coalition.take(slots), donors.stop - donors.start
            summed = (sizes <= n_draws[slots]) | self._spec.sum_donors
            sizes = np.where(summed, sizes, n_draws[slots])
            ends = sizes.cumsum()
            pairs["row"], pairs["start"], pairs["stop"] = which, donors.start, donors.stop
            pairs["begin"], pairs["end"], pairs["point"][summed] = ends - sizes, ends, -1
            self._settled[slots, which] = summed
            np.add.at(self._spent, which, sizes)
            lenders = self._lenders(donors)
            for low in range(0, ends[-1], step):
                high = min(low + step, int(ends[-1]))
                part = pairs[ends.searchsorted(low, "right") : ends.searchsorted(high) + 1]
                cells, ratios = mix_donors(part, low, high, known, self._rows, *lenders, uniforms)
                yield cells, partial(self._add_donors, part, low, ratios)

    def _weighed(
        self, known: BoolArray, wanted: BoolArray
    ) -> Iterator[tuple[IntArray, IntArray, Donors]]:
        """The wanted pairs of a coalition and a row, with their donors. Weighing can cost more than
        the model does, so later rounds reuse what fits in memory."""
        conditionals, rows = self._spec.conditionals, self._rows
        informative = conditionals.dependence.informative(rows)
        starts = np.unique(np.flatnonzero(wanted.any(axis=1)) // _BLOCK) * _BLOCK
        # Threads that all began with one block would wait for each other to grow its trees.
        for start in np.roll(starts, crc32(rows.tobytes()) % len(starts)).tolist():
            for slots, which, donors in self._donors.setdefault(start, []):
                if (again := wanted[slots, which]).any():
                    wanted[slots, which] = False
                    yield slots[again], which[again], donors.take(again)
            block = slice(start, start + _BLOCK)
            left = np.array(np.nonzero(wanted[block]))
            while left.size:
                n_pairs = _MOST_DONORS // len(self._table[0]) if self._table else 0
                (places, which), left = np.hsplit(left, [max(n_pairs, _BLOCK)])
                donors = conditionals.weigh(known[block], rows, informative, places, which)
                if self._donor_bytes < _DONOR_BYTES and not self._spec.sum_donors:
                    self._donor_bytes += (
                        donors.index.nbytes + donors.weights.nbytes + 32 * len(which)
                    )
                    self._donors[start].append((start + places, which, donors))
                yield start + places, which, donors

    def _lenders(
        self, donors: Donors
    ) -> tuple[FloatArray, IntArray, FloatArray, FloatArray, FloatArray]:
        """The arguments of `mix_donors` that describe them."""
        if self._table is None or self._table[0] is not donors.table:
            self._table = donors.table, np.array(donors.table.T, dtype=float, order="C")
        rare, zeros = self._spec.rare, np.zeros(len(donors.table))
        boost, chances = (
            (rare.boost, rare.chances) if rare and len(rare.boost) == len(zeros) else (zeros,) * 2
        )
        index = np.require(donors.index, np.intp, ["C", "W"])
        return self._table[1], index, plain(donors.weights), boost, chances

    def _add_donors(
        self, pairs: AnyArray, low: int, ratios: FloatArray, predictions: FloatArray
    ) -> None:
        from flowshap.games.donor_kernel import add_worths

        centred = np.ascontiguousarray(predictions - self._spec.base)
        add_worths(pairs, low, ratios, self.total, self._means, centred)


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
        parts = [cells for cells, _ in batch]
        predictions = predict((np.hstack(parts) if len(parts) > 1 else parts[0]).T)
        start = 0
        for cells, receive in batch:
            receive(predictions[start : start + cells.shape[1]])
            start += cells.shape[1]
