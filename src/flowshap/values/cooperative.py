"""Shapley values of any cooperative game."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from flowshap import limits
from flowshap.errors import require_distinct, warn
from flowshap.games.function import FunctionGame
from flowshap.options import Method, Options
from flowshap.results.intervals import interval
from flowshap.values.estimator import CoalitionCosts, CoalitionEstimator
from flowshap.values.orders import Order, orderings_of

Player = TypeVar("Player", bound=Hashable)

_EXACT_UP_TO = 1 << 14
_DEFAULT_TOL = 0.01
"""Tighter than for explanations, as a game has no fit whose error would be the larger."""


class Shares(dict[Player, float]):
    """Each player's share, with its standard error in `error_std`."""

    def __init__(self, shares: dict[Player, float], error_std: dict[Player, float]) -> None:
        super().__init__(shares)
        self.error_std = error_std

    def interval(self) -> tuple[dict[Player, float], dict[Player, float]]:
        """The low and the high end of each player's 95% interval."""
        low, high = interval(np.array([*self.values()]), [self.error_std[name] for name in self])
        lows, highs = (dict(zip(self, end.tolist(), strict=True)) for end in (low, high))
        return lows, highs


def shapley(
    value: Callable[[frozenset[Player]], float],
    players: Iterable[Player],
    *,
    order: Order | None = None,
    method: Method = "auto",
    tol: float | None = None,
    budget: int | None = None,
    seed: int = 0,
) -> Shares[Player]:
    """Share `value(everyone) - value(nobody)` among the players.

    Up to 14 players are summed exactly; more are sampled until `tol` (0.01) is met. `budget` is
    the most calls of `value`, besides those two.
    """
    options = Options.of({"method": method, "tol": tol, "budget": budget, "seed": seed})
    options.refuse_unused_tol()
    if not options.tol_given:
        options = replace(options, tol=_DEFAULT_TOL)
    # A set's order would make the draws differ from one process to the next.
    names: list[Any] = (
        sorted(players, key=repr) if isinstance(players, set | frozenset) else [*players]
    )
    require_distinct(names, "`players`")
    if not names:
        return Shares({}, {})
    limits.FEATURES.check(len(names), "The game")
    orderings = orderings_of(order, names, {name: index for index, name in enumerate(names)}, names)
    costs = CoalitionCosts(False, 0 if method == "sampled" else _EXACT_UP_TO, options.budget)
    estimate = CoalitionEstimator(orderings, costs, options).estimate(FunctionGame(value, names))
    if not estimate.converged.all():
        warn(
            f"Sampling stopped at {estimate.model_rows[0]:,} coalitions, before reaching "
            f"tol={options.tol:g}; `error_std` still holds. Raise `budget` or `tol`."
        )
    shares, errors = estimate.values.ravel().tolist(), estimate.error.ravel().tolist()
    return Shares(dict(zip(names, shares, strict=True)), dict(zip(names, errors, strict=True)))
