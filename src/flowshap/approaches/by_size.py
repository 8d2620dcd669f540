"""A different approach for each number of known players."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flowshap.approaches.base import Approach, Conditional, Dependence, Training
from flowshap.approaches.catalogue import one_approach
from flowshap.approaches.conditionals import Conditionals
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
class _FittedBySize(Dependence):
    fitted: dict[int, Dependence]
    key_by_size: list[int]
    one_column_each: IntArray
    n_uniforms: int
    coalition_cost: int

    def given(self, known: BoolArray) -> Conditional:
        size = min(max(int(known[self.one_column_each].sum()), 1), len(self.key_by_size))
        return self._conditionals[self.key_by_size[size - 1]].given(known)

    @cached_property
    def _conditionals(self) -> dict[int, Conditionals]:
        return {key: Conditionals(dependence) for key, dependence in self.fitted.items()}
