"""How a budget is spent: the strata, their replicates, and the rounds.

A small background is covered whole in every round. A large one is sampled until covering it is
as cheap.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np

from flowshap.errors import BudgetError
from flowshap.sampling.stopping import Checkpoint
from flowshap.types import FloatArray

_MOST_STRATA = 32
_FEWEST_CONTRASTS = 15
_FEWEST_SAMPLES = 32
_LARGEST_COVERED_AT_ONCE = 256
_SMALLEST_FINE_ROUND = 128


@dataclass(frozen=True)
class Round:
    covering: bool
    start: int
    stop: int
    """Samples so far per replicate of each background row (covering) or stratum (not)."""
    size: int
    repeated: int = 0
    """If set, each background row is taken once, and only this many of them a second time."""


class Schedule:
    def __init__(
        self,
        shares: FloatArray,
        n_outputs: int,
        fewest_drawn: int,
        budget: int,
        cost: int,
        cover: bool = False,
        cheapest: int | None = None,
        first_drawn: int | None = None,
        finely: bool = False,
    ) -> None:
        """`shares` are the background's weights. With `cover` it is never sampled, and otherwise
        `fewest_drawn` times to meet its rare rows, if the budget allows: at once, or in rounds that
        start with `first_drawn`. One sample costs `cost` model rows or, if `cheapest` is given,
        anything between the two. With `finely`, later rounds add less than the samples so far."""
        self._fewest_drawn, self._first_drawn = fewest_drawn, first_drawn or fewest_drawn
        self._finely = finely
        # Calibration may add a background row per output to each round.
        self._spare = min(n_outputs, len(shares) - 1)
        affordable, at_best = budget // cost, budget // (cheapest or cost)
        fewest = 2 * len(shares) + self._spare if cover else 2 + 2 * self._spare
        if affordable < fewest:
            raise BudgetError(
                f"budget={budget:,} is too small: an estimate with an error bar takes at "
                f"least {fewest * cost:,} model rows per explained row."
            )
        usable = affordable - self._spare
        if cheapest:  # a row stops at the first round that it may not afford, so keep them small
            usable = min(usable, max(8, usable // 3))
        self.n_strata = min(_MOST_STRATA, len(shares), usable // 2)
        # Among a few strata, one may hold most of the variance and must have contrasts enough.
        wanted = _FEWEST_CONTRASTS * (2 if 1 < self.n_strata <= _FEWEST_CONTRASTS else 1)
        self.n_replicates = min(1 + ceil(wanted / self.n_strata), usable // self.n_strata)
        self.n_streams = self.n_strata * self.n_replicates
        self.n_contrasts = self.n_streams - self.n_strata

        cover |= len(shares) <= _LARGEST_COVERED_AT_ONCE
        repeated = affordable - len(shares)
        enough = max(self.n_contrasts, len(shares) / 4) <= repeated < len(shares)
        if cover and enough and np.ptp(shares) <= shares.min() and at_best == affordable:
            self.rounds = [Round(True, 0, 1, affordable, repeated)]
        else:
            self.rounds = self._doubling(len(shares), affordable, cover, at_best)
        self.checkpoints = [self._checkpoint(current, budget, cost) for current in self.rounds]

    def _checkpoint(self, current: Round, budget: int, cost: int) -> Checkpoint:
        dearest = (current.size + (0 if current.covering else self._spare)) * cost
        so_far = current.size * current.stop // (current.stop - current.start)
        return Checkpoint(
            budget - dearest, so_far, current.covering or so_far >= self._fewest_drawn
        )

    def _doubling(self, n_rows: int, affordable: int, cover: bool, at_best: int) -> list[Round]:
        """Double the samples each round or two, then spend what is left. If cheap samples may
        stretch the budget to `at_best`, rounds stay small."""
        one_cover = n_rows * self.n_replicates
        covering = cover and one_cover <= affordable
        largest = affordable if at_best == affordable else affordable // 4
        left = min(at_best, 64 * affordable)
        # Covering starts afresh. After small first rounds, that pays only for a row that goes far.
        worth = 2 if self._first_drawn == self._fewest_drawn else 1 / 2
        rounds: list[Round] = []
        done = 0
        while True:
            drawn = max(self.n_streams * done, self._first_drawn)
            if not covering and one_cover <= min(left, largest, worth * drawn):
                covering, done = True, 0
            unit = one_cover if covering else self.n_streams
            left -= 0 if covering else self._spare
            fewest = _FEWEST_SAMPLES if covering else self._first_drawn
            more = done or 1 << (ceil(fewest / unit) - 1).bit_length()
            if self._finely and done * unit >= 2 * _SMALLEST_FINE_ROUND:
                more = max(1, 1 << done.bit_length() >> 2)
            more = min(more, left // unit)
            more = min(more, max(1, largest // unit))
            if more < 1:
                return rounds
            rounds.append(Round(covering, done, done + more, more * unit))
            done, left = done + more, left - more * unit
