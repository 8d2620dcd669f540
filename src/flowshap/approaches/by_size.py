"""A different approach for each number of known players."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flowshap.approaches.base import Approach, Dependence, Training
from flowshap.approaches.catalogue import one_approach
from flowshap.approaches.conditionals import Conditionals, Routed
from flowshap.errors import FlowshapError
from flowshap.types import BoolArray, IntArray


@dataclass(frozen=True, init=False)
class BySize(Approach):
    """The first approach serves coalitions of one player, the second those of two, and the last
    all that are left: `BySize(["empirical", "empirical", "gaussian"])`."""

    name = "by size"
    approaches: tuple[Approach, ...]

    def __init__(self, approaches: Sequence[str | Approach]) -> None:
        if isinstance(approaches, str) or not approaches:
            raise FlowshapError("BySize takes a list of approaches, one for each coalition size.")
        object.__setattr__(self, "approaches", tuple(map(one_approach, approaches)))

    def check(self, training: Training) -> None:
        n_players = training.n_players
        if len(self.approaches) > max(1, n_players - 1):
            raise FlowshapError(
                f"{len(self.approaches)} approaches are listed by size, but {n_players} players "
                f"make only {n_players - 1} sizes of coalition. Shorten the list."
            )
        for approach in self.approaches:
            approach.check(training)

    def fit(self, training: Training) -> Dependence:
        firsts = [self.approaches.index(approach) for approach in self.approaches]
        fitted = {first: self.approaches[first].fit(training) for first in sorted(set(firsts))}
        one_column_each = np.unique(training.player_of_column, return_index=True)[1]
        n_uniforms = max(dependence.n_uniforms for dependence in fitted.values())
        cost = fitted[firsts[-1]].coalition_cost
        return _FittedBySize(fitted, firsts, one_column_each, n_uniforms, cost)


@dataclass(frozen=True, eq=False)
class _FittedBySize(Routed):
    fitted: dict[int, Dependence]
    key_by_size: list[int]
    one_column_each: IntArray
    n_uniforms: int
    coalition_cost: int

    @cached_property
    def parts(self) -> list[Conditionals]:
        return [Conditionals(self.fitted[key]) for key in sorted(self.fitted)]

    def route(self, known: BoolArray) -> IntArray:
        sizes = known[:, self.one_column_each].sum(axis=1).clip(1, len(self.key_by_size))
        return np.asarray(np.searchsorted(sorted(self.fitted), self.key_by_size)[sizes - 1])
