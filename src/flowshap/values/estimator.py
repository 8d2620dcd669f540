"""The estimator: rounds of coalitions and draws that are the same for every row.

Each coalition's worth is estimated by two or more independent replicates, and gets draws by its
weight in the result. With many players the set of coalitions grows from round to round too.
"""

from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Literal

import numpy as np

from flowshap import limits
from flowshap.arrays import first_occurrences
from flowshap.errors import FlowshapError
from flowshap.games.base import Coalitions, Game
from flowshap.options import Options
from flowshap.sampling.estimate import Estimate
from flowshap.sampling.replicates import contrasts_of
from flowshap.sampling.stopping import Checkpoint, refine
from flowshap.types import BoolArray, FloatArray, IntArray
from flowshap.values.coalitions import (
    CoalitionSample,
    PairedKernelShap,
    PermutationSample,
)
from flowshap.values.kriging import KrigedSample
from flowshap.values.orderings import Orderings
from flowshap.values.pairs import PairSample, WithPairs

_FIRST_DRAWS = 2048
_FIRST_COALITIONS = 256
_DEGREES_IN_ALL = 96
_MOST_COEFFICIENTS = 1 << 23


@dataclass(frozen=True)
class Pace:
    """How finely draws are shared out over rounds, coalitions and replicates."""

    growth: float
    """Of the draws, from round to round. Less overshoots less, but takes more rounds."""
    least_draws: int
    """For each sampled coalition, on average."""
    degrees: int
    """Of freedom, for the error of each player."""
    norm: Literal[2, 4]
    power: float
    """Draws go by this power of the squared norm of a coalition's coefficients. A high norm favours
    those that weigh on one player, and a row stops by its largest error."""


COARSE_PACE = Pace(growth=1.5, least_draws=16, degrees=12, norm=2, power=0.45)
FINE_PACE = Pace(growth=1.3, least_draws=8, degrees=48, norm=4, power=0.5)
"""For a game in which a coalition takes no Python."""


@dataclass(frozen=True)
class CoalitionCosts:
    drawn: bool
    """Whether worths are noisy, and improve with more draws."""
    all_up_to: int
    """Take every coalition from the start if there are no more than this."""
    most_coalitions: int
    draws_per_coalition: int = 0
    """Sample more coalitions only once those in hand have this many draws each."""
    fewest_draws: int = 0
    """No row stops before it has had this many, over all coalitions."""
    chance: FloatArray | None = None
    """By the number of known players, the share of the variance that is left. By default it falls
    evenly. Draws and coalitions go to the sizes that leave most."""
    kriged: bool = False
    """Whether worths are dear enough to choose each coalition, within the limits of `kriging`."""
    pace: Pace = COARSE_PACE


@dataclass(frozen=True, eq=False)
class _CoalitionRound:
    request: Coalitions
    sample: CoalitionSample
    slots: IntArray
    """Where the sample's coalitions stand in the request."""

    @cached_property
    def _owners(self) -> IntArray:
        return np.repeat(np.argsort(self.slots), self.request.replicates - 1)

    def sums(self, worths: FloatArray, total: FloatArray) -> FloatArray:
        """Rows x (1 + contrasts) x players x outputs, from the replicates that a game returns."""
        counts, cases = self.request.replicates, total.ravel()
        worth = self.request.mean(worths)[self.slots].reshape(-1, len(cases))
        noise = contrasts_of(worths.reshape(-1, len(cases)), counts)
        contrasts = self.sample.contrasts(worth, cases, noise, self._owners)
        sums = np.vstack([self.sample.credit(worth, cases)[None], contrasts])
        return np.moveaxis(sums.reshape(*sums.shape[:2], *total.shape), 2, 0)


class CoalitionEstimator:
    def __init__(self, orderings: Orderings, costs: CoalitionCosts, options: Options) -> None:
        self._orderings, self._costs, self._options = orderings, costs, options
        evenly = np.arange(orderings.n_players, -1.0, -1)
        self._chance = evenly if costs.chance is None else costs.chance
        self._targets = self._schedule()
        self._rounds: dict[int, _CoalitionRound] = {}

    @property
    def complete(self) -> bool:
        """Whether every round has every coalition."""
        return self._orderings.at_most(self._targets[0][0])

    @property
    def most_coalitions(self) -> int:
        if self.complete:
            return len(self._complete.masks)
        return min(self._targets[-1][0], 1 << self._orderings.n_players)

    def prepare(self, n_draws: int) -> None:
        """Build the rounds of up to this many draws now, and not when a row first needs them."""
        self._round(max(0, sum(draws <= n_draws for _, draws in self._targets) - 1))

    def estimate(self, game: Game) -> Estimate:
        def step(number: int, active: IntArray) -> tuple[FloatArray, IntArray, BoolArray]:
            current = self._round(number)
            worths, spent = game.play(current.request, active)
            exact = game.exact[active, None] & self._orderings.at_most(self._targets[number][0])
            return current.sums(worths, game.total[active]), spent, ~exact

        checkpoints = [
            Checkpoint(self._options.budget, draws or count, draws >= self._costs.fewest_draws)
            for count, draws in self._targets
        ]
        return refine(step, len(game.total), checkpoints, self._options.tol)

    @cached_property
    def _complete(self) -> CoalitionSample:
        return CoalitionSample.complete(self._orderings)

    def _schedule(self) -> list[tuple[int, int]]:
        """The most coalitions, and the draws in all, by the end of each round."""
        costs, budget = self._costs, self._options.budget
        first, last = self._coalition_range()
        targets = []
        if costs.drawn:
            if self._orderings.at_most(first):
                draws = max(_FIRST_DRAWS, 4 * len(self._complete.masks))
            else:
                draws = costs.pace.least_draws * first
            count, each = first, max(costs.draws_per_coalition, costs.pace.least_draws)
            wanted = max(draws, costs.fewest_draws * (costs.fewest_draws <= budget))
            while wanted * 1.2 < budget:
                # New draws go to new coalitions, as coming back to one costs about as much.
                count = min(max(count, wanted // each), last) if wanted > draws else count
                targets.append((count, wanted))
                wanted = ceil(wanted * costs.pace.growth)
            count = min(max(count, budget // each), last) if wanted > draws else count
            targets.append((count, budget))
        else:
            doubled = (first << power for power in range((last // first).bit_length()))
            targets = [(count, 0) for count in doubled if count < last] + [(last, 0)]
        return targets if self._options.tol else targets[-1:]

    def _coalition_range(self) -> tuple[int, int]:
        costs, orderings, options = self._costs, self._orderings, self._options
        m, each = orderings.n_players, 2 if costs.drawn else 1
        affordable = min(costs.most_coalitions, options.budget // each)
        if options.method == "exact":
            return (require_enumerable(orderings, each, options),) * 2
        fewest = (PairedKernelShap if orderings.symmetric else PermutationSample).fewest(m)
        fewest = KrigedSample.fewest(m) if costs.kriged else fewest
        first = max(_FIRST_COALITIONS, 10 * m if orderings.symmetric else 32 * m)
        if orderings.pairs:
            fewest = PairSample.fewest(m)
            first = max(first, fewest)
        whole = min(affordable, max(costs.all_up_to, first))
        if orderings.at_most(whole):
            return whole, whole
        if options.budget < each * fewest:
            fewest = len(self._complete.masks) if orderings.at_most(fewest) else fewest
            raise FlowshapError(
                f"budget={options.budget:,} is too small for {m} players. An estimate with an "
                f"error bar takes {each * fewest:,}."
            )
        if costs.drawn:
            affordable = min(affordable, options.budget // 8)
        last = max(fewest, min(affordable, _MOST_COEFFICIENTS // orderings.n_terms))
        return min(first, last), last

    def _round(self, number: int) -> _CoalitionRound:
        # Two threads may build the same round at once, which is harmless.
        if number not in self._rounds:
            self._rounds[number] = self._build_round(number)
        return self._rounds[number]

    def _build_round(self, number: int) -> _CoalitionRound:
        """Each sample of coalitions holds all those of the round before."""
        (count, n_draws), pace = self._targets[number], self._costs.pace
        slots: IntArray
        if number == 0:
            sample = self._sample(count)
            masks, slots = sample.masks, np.arange(len(sample.masks))
            replicates, start = (
                _replicates(sample, self._chance, pace, n_draws),
                np.zeros_like(slots),
            )
        else:
            last = self._round(number - 1)
            sample = last.sample if count == self._targets[number - 1][0] else self._sample(count)
            masks = np.vstack([last.request.masks, sample.masks])
            first, inverse = first_occurrences(masks)
            masks, slots = masks[first], inverse[len(last.slots) :]
            added = (0, len(slots) - len(last.slots))
            replicates = np.pad(last.request.replicates, added, constant_values=1 + bool(n_draws))
            start = np.pad(last.request.stop, added)
        stop = np.maximum(start, 1)
        if n_draws:
            need = _need(sample, self._chance, pace)[np.argsort(slots)]
            stop = _allocate(need, replicates, stop, n_draws, n_draws == self._options.budget)
        return _CoalitionRound(Coalitions(masks, replicates, start, stop), sample, slots)

    def _sample(self, count: int) -> CoalitionSample:
        orderings, seed = self._orderings, self._options.seed
        if orderings.at_most(count):
            return self._complete
        if isinstance(orderings, WithPairs):
            return PairSample.draw(orderings, count, seed, self._chance)
        if self._costs.kriged:
            return KrigedSample.draw(orderings.n_players, count, seed)
        if orderings.symmetric:
            return PairedKernelShap.draw(orderings.n_players, count, seed, self._chance)
        return PermutationSample.draw(orderings, count, seed)


def require_enumerable(orderings: Orderings, cost: int, options: Options) -> int:
    """The most coalitions that method="exact" may take, at `cost` model rows each."""
    limit = limits.COALITIONS_FOR_PAIRS if orderings.pairs else limits.COALITIONS
    affordable = min(limit.most, options.budget // cost)
    if orderings.at_most(affordable):
        return affordable
    raise FlowshapError(
        f'method="exact" is out of reach: {orderings.n_players} players make more than '
        f"{affordable:,} {limit.unit}, which is "
        + (
            f"the limit. {limit.remedy}"
            if affordable == limit.most
            else f"all that budget={options.budget:,} pays for at {cost:,} each. "
            'Raise `budget`, or use method="auto".'
        )
    )


def _need(sample: CoalitionSample, chance: FloatArray, pace: Pace) -> FloatArray:
    """Draws go by a coalition's weight in the result and by how much it leaves to chance."""
    left = chance[np.count_nonzero(sample.masks, axis=1)]
    terms = np.square(sample.coefficients) if pace.norm == 4 else sample.coefficients
    weight = np.einsum("cj,cj->c", terms, terms) ** (2 / pace.norm)
    return np.asarray((weight * left) ** pace.power)


def _replicates(sample: CoalitionSample, chance: FloatArray, pace: Pace, n_draws: int) -> IntArray:
    """Two draw best. A coalition that carries much of some player's error gets more, so that the
    error bar does not rest on one difference."""
    fewest = np.full(len(sample.masks), 2 if n_draws else 1)
    if not n_draws or not len(sample.masks):
        return fewest
    variance = sample.coefficients**2 / _need(sample, chance, pace)[:, None]
    share = (variance / np.maximum(variance.sum(axis=0), 1e-300)).max(axis=1)
    # With few players, stopping hangs on few error bars, and would favour those that came out low.
    degrees = max(pace.degrees, _DEGREES_IN_ALL / sample.masks.shape[1])
    wanted = np.maximum(2, 1 + np.round(degrees * share)).astype(np.intp)
    return wanted if wanted.sum() <= n_draws else fewest


def _allocate(
    need: FloatArray, replicates: IntArray, least: IntArray, n_draws: int, spend_all: bool
) -> IntArray:
    """Draws per replicate: powers of two, which suit Sobol points, in proportion to `need`."""
    # Breaking ties lets some of many equal coalitions double when not all can.
    wish = need / replicates * np.linspace(1, 1 - 1e-6, len(need))
    with np.errstate(divide="ignore"):
        levels = np.log2(wish / wish.max())

    def counts(level: float) -> IntArray:
        return np.asarray(np.maximum(least, 2.0 ** np.floor(level + levels)), dtype=np.intp)

    low, high = 0.0, np.log2(n_draws)
    for _ in range(45):
        middle = (low + high) / 2
        low, high = (middle, high) if counts(middle) @ replicates <= n_draws else (low, middle)
    stop = counts(low)
    if spend_all:
        next_in_line = (counts(high) - stop).argmax()
        stop[next_in_line] += (n_draws - stop @ replicates) // replicates[next_in_line]
    return stop
