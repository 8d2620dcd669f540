"""A different approach for each number of known players."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flowshap.approaches.base import Approach, Conditional, Dependence, Training
from flowshap.approaches.conditionals import Conditionals
from flowshap.approaches.names import as_approach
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
        object.__setattr__(self, "approaches", tuple(map(as_approach, approaches)))

    def check(self, training: Training) -> None:
        n_players = len(np.unique(training.player_of_column))
        if len(self.approaches) > max(1, n_players - 1):
            raise FlowshapError(
                f"{len(self.approaches)} approaches are listed by size, but {n_players} players "
                f"make only {n_players - 1} sizes of coalition. Shorten the list."
            )
        for approach in self.approaches:
            approach.check(training)

    def fit(self, training: Training) -> Dependence:
        fitted: list[Conditionals] = []
        for size, approach in enumerate(self.approaches):
            first = self.approaches.index(approach)
            fitted.append(fitted[first] if first < size else Conditionals(approach.fit(training)))
        return _Dispatch(fitted, np.unique(training.player_of_column, return_index=True)[1])


class _Dispatch(Dependence):
    def __init__(self, fitted: list[Conditionals], one_column_each: IntArray) -> None:
        self._fitted, self._one_column_each = fitted, one_column_each
        self.n_uniforms = max(conditionals.n_uniforms for conditionals in fitted)
        self.coalition_cost = fitted[-1].coalition_cost

    def given(self, known: BoolArray) -> Conditional:
        size = int(known[self._one_column_each].sum())
        return self._fitted[min(max(size, 1), len(self._fitted)) - 1].given(known)
