"""Causal Shapley values (Heskes et al., 2020): known features are set, not observed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from flowshap.approaches.base import Approach, BatchSampler, Dependence, Draws, Regressor, Training
from flowshap.approaches.conditionals import Conditionals, draw
from flowshap.approaches.names import as_approach
from flowshap.arrays import by_pattern
from flowshap.data.table import as_names
from flowshap.errors import FlowshapError, listing, require_distinct, require_known
from flowshap.types import BoolArray, FloatArray, IntArray, Name

_ROWS_PER_DRAW = 2048
"""Every draw is a row to condition on next, and a weigher holds many donors for each."""


@dataclass(frozen=True, init=False)
class Causal(Approach):
    """`components` list every feature, causes first. An absent feature is drawn by `approach`,
    given all earlier components, and never given a later one. The known features of its own
    component inform it too, unless `confounding` puts their dependence down to a common cause."""

    name = "causal"
    components: tuple[tuple[Name, ...], ...]
    confounding: tuple[bool, ...]
    approach: Approach

    def __init__(
        self,
        components: Sequence[Name | Sequence[Name]],
        confounding: bool | Sequence[bool] = False,
        approach: str | Approach = "mixture",
    ) -> None:
        chain = as_components(components)
        flags = np.atleast_1d(confounding)
        if flags.dtype != bool or np.shape(confounding) not in ((), (len(chain),)):
            raise FlowshapError(
                f"`confounding` is True or False, or one of those for each of the {len(chain)} "
                f"components, not {confounding!r}."
            )
        object.__setattr__(self, "components", chain)
        object.__setattr__(self, "confounding", tuple(np.resize(flags, len(chain)).tolist()))
        object.__setattr__(self, "approach", as_approach(approach))

    def check(self, training: Training) -> None:
        features = [column.name for column in training.columns]
        listed = [name for component in self.components for name in component]
        require_known(listed, features, "a feature of the model")
        if left_out := [name for name in features if name not in listed]:
            raise FlowshapError(
                f"The causal components leave out {listing(left_out)}. Put every feature in one; "
                "those that nothing else causes go in the first."
            )
        if self.approach.name == "regression":
            raise _draws_nothing(self.approach)
        self.approach.check(training)

    def fit(self, training: Training) -> Dependence:
        features = [column.name for column in training.columns]
        # A draw conditions on parts of groups, and a linear model's shortcut draws nothing.
        plain = replace(training, linear=None, player_of_column=np.arange(len(features)))
        source = self.approach.fit(plain)
        if isinstance(source.given(np.zeros(len(features), dtype=bool)), Regressor):
            raise _draws_nothing(self.approach)
        members = np.array([[name in part for name in features] for part in self.components])
        n_uniforms = source.n_uniforms * len(members)
        return _CausalChain(source, members, self.confounding, n_uniforms, source.coalition_cost)


def as_components(components: Sequence[Name | Sequence[Name]]) -> tuple[tuple[Name, ...], ...]:
    if not isinstance(components, list | tuple) or not components:
        raise FlowshapError(
            "Give the components as a list, causes first, as in [['age'], ['bmi', 'bp']]."
        )
    chain = tuple(as_names(component) for component in components)
    require_distinct([name for component in chain for name in component], "the components")
    return chain


def _draws_nothing(approach: Approach) -> FlowshapError:
    return FlowshapError(
        f"Causal needs an approach that draws features, and {approach.name!r} does not. "
        "Use 'mixture'."
    )


@dataclass(frozen=True, eq=False)
class _CausalChain(BatchSampler):
    source: Dependence
    members: BoolArray
    confounding: tuple[bool, ...]
    n_uniforms: int
    coalition_cost: int

    @cached_property
    def _conditionals(self) -> Conditionals:
        return Conditionals(self.source)

    @property
    def compiled(self) -> bool:
        return self.source.compiled

    def draw_batch(
        self, known: BoolArray, stops: IntArray, rows: FloatArray, uniforms: FloatArray, tilt: bool
    ) -> Draws:
        """Coalitions that know the same part of a component draw the rest of it together."""
        cells = np.repeat(rows[:, None], uniforms.shape[1], axis=1)
        coalition_of_draw = np.repeat(np.arange(len(known)), np.diff(stops, prepend=0))
        # Dealing the numbers out in turn gives each step some of the best ones.
        drawing = ~known @ self.members.T
        turns, n_turns = drawing.cumsum(axis=1) - 1, drawing.sum(axis=1)
        earlier = np.zeros_like(known[0])
        for number, component in enumerate(self.members):
            first = turns[:, number, None] == 0
            for alike, pattern in by_pattern(np.hstack([component & ~known, first])):
                if (wanted := pattern[:-1]).any():
                    informing = earlier | (component & ~wanted & (not self.confounding[number]))
                    at = np.flatnonzero(np.isin(coalition_of_draw, alike))
                    own = coalition_of_draw[at, None]
                    dealt = turns[own, number] + n_turns[own] * np.arange(self.source.n_uniforms)
                    given = rows[:, None] if pattern[-1] else cells[:, at]
                    drawn = self._draw(informing, given, uniforms[:, at[:, None], dealt])
                    cells[:, at[:, None], np.flatnonzero(wanted)] = drawn[..., wanted[~informing]]
            earlier = earlier | component
        shape = cells.shape[:2]
        return Draws(
            np.ascontiguousarray(cells.transpose(2, 0, 1)), np.zeros(shape), np.ones(shape)
        )

    def _draw(self, informing: BoolArray, given: FloatArray, uniforms: FloatArray) -> FloatArray:
        """`given` is rows x (1 or draws) x columns."""
        conditional = self._conditionals.given(informing)
        if given.shape[1] == 1:
            return draw(conditional, informing, given[:, 0], uniforms)
        rows = given.reshape(-1, len(informing))
        each = np.broadcast_to(uniforms, (len(given), *uniforms.shape[1:])).reshape(
            len(rows), 1, -1
        )
        parts = (slice(at, at + _ROWS_PER_DRAW) for at in range(0, len(rows), _ROWS_PER_DRAW))
        drawn = [draw(conditional, informing, rows[part], each[part]) for part in parts]
        return np.concatenate(drawn).reshape(*given.shape[:2], -1)
