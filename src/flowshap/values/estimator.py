"""The estimator: rounds of coalitions and draws that are the same for every row.

Each coalition's worth is estimated by two or more independent replicates, and gets draws by its
weight in the result. With many players the set of coalitions grows from round to round too.
"""

from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Protocol

import numpy as np

from flowshap import limits
from flowshap.errors import FlowshapError
from flowshap.options import Options
from flowshap.sampling.estimate import Estimate, refine
from flowshap.types import BoolArray, FloatArray, IntArray
from flowshap.values.orderings import Orderings
from flowshap.values.stages import Pairs, Stage, Walks, first_occurrences

_FIRST_DRAWS = 2048
_GROWTH = 1.5
_LEAST_DRAWS = 16
"""For each sampled coalition, on average."""
_FIRST_COALITIONS = 256
_DEGREES_PER_PLAYER, _DEGREES_IN_ALL = 12, 96
_MOST_COEFFICIENTS = 1 << 23


@dataclass(frozen=True, eq=False)
class Draws:
    """Bring each replicate of each coalition from `start` to `stop` draws. A later request lists
    the earlier coalitions first, and may add more."""

    masks: BoolArray
    replicates: IntArray
    start: IntArray
    stop: IntArray


class Game(Protocol):
    """The coalitions' worths for some rows, measured from the empty coalition's."""

    @property
    def total(self) -> FloatArray:
        """The full coalition's worth: rows x outputs."""

    def play(self, draws: Draws, active: IntArray) -> tuple[FloatArray, FloatArray, IntArray]:
        """Worths so far and their variances, coalitions x active rows x outputs, and the model
        rows that this call spent on each row."""


@dataclass(frozen=True)
class Costs:
    drawn: bool
    """Whether worths are noisy, and improve with more draws."""
    all_up_to: int
    """Take every coalition from the start if there are no more than this."""
    most_coalitions: int
    draws_per_coalition: int = 0
    """Sample more coalitions only once those in hand have this many draws each."""


@dataclass(frozen=True, eq=False)
class _Round:
    draws: Draws
    stage: Stage
    slots: IntArray
    """Where the stage's coalitions stand in `draws`."""


class Estimator:
    def __init__(self, orderings: Orderings, costs: Costs, options: Options) -> None:
        self._orderings, self._costs, self._options = orderings, costs, options
        self._targets = self._schedule()
        self._rounds: dict[int, _Round] = {}

    @property
    def complete(self) -> bool:
        """Whether every round has every coalition."""
        return self._orderings.at_most(self._targets[0][0])

    @property
    def most_coalitions(self) -> int:
        return len(self._complete.masks) if self.complete else self._targets[-1][0]

    def estimate(self, game: Game) -> Estimate:
        def step(number: int, active: IntArray) -> tuple[FloatArray, FloatArray, IntArray]:
            current = self._round(number)
            worth, noise, spent = game.play(current.draws, active)
            total = game.total[active].ravel()
            worth, noise = (a[current.slots].reshape(-1, len(total)) for a in (worth, noise))
            # Fourth powers of very large or small outputs would leave the range of a float.
            size = np.maximum(np.abs(worth).max(axis=0, initial=0), np.abs(total))
            size[size == 0] = 1
            replicates = current.draws.replicates[current.slots]
            error = current.stage.error(worth / size, total / size, noise / size / size, replicates)
            credit, error = (
                array.reshape(len(array), len(active), -1).swapaxes(0, 1)
                for array in (current.stage.credit(worth, total), error * size)
            )
            return credit, error, spent

        return refine(step, len(game.total), len(self._targets), self._options.tol)

    @cached_property
    def _complete(self) -> Stage:
        return Stage.complete(self._orderings)

    def _schedule(self) -> list[tuple[int, int]]:
        """The most coalitions, and the draws in all, by the end of each round."""
        costs, budget = self._costs, self._options.budget
        first, last = self._coalition_range()
        targets = []
        if costs.drawn:
            if self._orderings.at_most(first):
                draws = max(_FIRST_DRAWS, 4 * len(self._complete.masks))
            else:
                draws = _LEAST_DRAWS * first
            count = first
            while draws * 1.2 < budget:
                targets.append((count, draws))
                draws = ceil(draws * _GROWTH)
                if min(draws, budget) >= 2 * count * max(costs.draws_per_coalition, _LEAST_DRAWS):
                    count = min(2 * count, last)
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
        fewest = (Pairs if orderings.symmetric else Walks).fewest(m)
        first = max(_FIRST_COALITIONS, 10 * m if orderings.symmetric else 32 * m)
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
        last = max(fewest, min(affordable, _MOST_COEFFICIENTS // m))
        return min(first, last), last

    def _round(self, number: int) -> _Round:
        # Two threads may build the same round at once, which is harmless.
        if number not in self._rounds:
            self._rounds[number] = self._build_round(number)
        return self._rounds[number]

    def _build_round(self, number: int) -> _Round:
        count, n_draws = self._targets[number]
        slots: IntArray
        if number == 0:
            stage = self._stage(count)
            masks, slots = stage.masks, np.arange(len(stage.masks))
            replicates = _replicates(stage, n_draws)
            start = np.zeros(len(masks), dtype=np.intp)
        else:
            last = self._round(number - 1)
            stage = last.stage if count == self._targets[number - 1][0] else self._stage(count)
            masks = np.vstack([last.draws.masks, stage.masks])
            first, inverse = first_occurrences(masks)
            masks, slots = masks[first], inverse[len(last.draws.masks) :]
            added = (0, len(masks) - len(last.draws.masks))
            replicates = np.pad(last.draws.replicates, added, constant_values=2)
            start = np.pad(last.draws.stop, added)
        stop = np.maximum(start, 1)
        if self._costs.drawn:
            need = np.zeros(len(masks))
            need[slots] = _need(stage)
            stop = _allocate(need, replicates, stop, n_draws, n_draws == self._options.budget)
        return _Round(Draws(masks, replicates, start, stop), stage, slots)

    def _stage(self, count: int) -> Stage:
        orderings, seed = self._orderings, self._options.seed
        if orderings.at_most(count):
            return self._complete
        if orderings.symmetric:
            return Pairs.draw(orderings.n_players, count, seed)
        return Walks.draw(orderings, count, seed)


def require_enumerable(orderings: Orderings, cost: int, options: Options) -> int:
    """The most coalitions that method="exact" may take, at `cost` model rows each."""
    limit = limits.COALITIONS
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


def _need(stage: Stage) -> FloatArray:
    """Draws go by a coalition's weight in the result and by how much it leaves to chance."""
    hidden = np.count_nonzero(~stage.masks, axis=1)
    return np.asarray(
        (np.einsum("cj,cj->c", stage.coefficients, stage.coefficients) * hidden) ** 0.45
    )


def _replicates(stage: Stage, n_draws: int) -> IntArray:
    """Two draw best. A coalition that carries much of some player's error gets more, so that the
    error bar does not rest on one difference."""
    fewest = np.full(len(stage.masks), 2)
    if not n_draws or not len(stage.masks):
        return fewest
    variance = stage.coefficients**2 / _need(stage)[:, None]
    share = (variance / np.maximum(variance.sum(axis=0), 1e-300)).max(axis=1)
    # With few players, stopping hangs on few error bars, and would favour those that came out low.
    degrees = max(_DEGREES_PER_PLAYER, _DEGREES_IN_ALL / stage.masks.shape[1])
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
