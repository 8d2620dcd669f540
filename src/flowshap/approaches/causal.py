"""Causal Shapley values (Heskes et al., 2020): known features are set, not observed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from flowshap.approaches.base import Approach, Dependence, Regressor, Sampler, Training
from flowshap.approaches.conditionals import Conditionals, draw
from flowshap.approaches.names import as_approach
from flowshap.data.table import as_names
from flowshap.errors import FlowshapError, listing, require_distinct, require_known
from flowshap.types import BoolArray, FloatArray, Name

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
        approach: str | Approach = "gaussian",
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
        "Use 'gaussian' or 'ctree'."
    )


@dataclass(frozen=True, eq=False)
class _CausalChain(Dependence):
    source: Dependence
    members: BoolArray
    confounding: tuple[bool, ...]
    n_uniforms: int
    coalition_cost: int

    @cached_property
    def _conditionals(self) -> Conditionals:
        return Conditionals(self.source)

    def given(self, known: BoolArray) -> Sampler:
        steps, earlier = [], np.zeros_like(known)
        for component, confounded in zip(self.members, self.confounding, strict=True):
            if (component & ~known).any():
                informing = earlier if confounded else earlier | (component & known)
                steps.append((informing, component & ~known))
            earlier = earlier | component
        return _Intervention(self._conditionals, known, steps)


@dataclass(frozen=True, eq=False)
class _Intervention(Sampler):
    source: Conditionals
    known: BoolArray
    steps: list[tuple[BoolArray, BoolArray]]
    """The columns to condition on, and those to draw."""

    def draw(self, rows: FloatArray, uniforms: FloatArray) -> FloatArray:
        n_draws = uniforms.shape[1]
        cells = np.repeat(rows, n_draws, axis=0)
        for number, (informing, wanted) in enumerate(self.steps):
            # Dealing the numbers out in turn gives each step some of the best ones.
            own = uniforms[..., number :: len(self.steps)][..., : self.source.n_uniforms]
            conditional, kept = self.source.given(informing), wanted[~informing]
            if number == 0:
                drawn = draw(conditional, informing, rows, own)
                cells[:, wanted] = drawn[..., kept].reshape(len(cells), -1)
                continue
            each = np.broadcast_to(own, (len(rows), *own.shape[1:])).reshape(len(cells), 1, -1)
            for start in range(0, len(cells), _ROWS_PER_DRAW):
                part = slice(start, start + _ROWS_PER_DRAW)
                drawn = draw(conditional, informing, cells[part], each[part])
                cells[part, wanted] = drawn[:, 0, kept]
        return cells[:, ~self.known].reshape(len(rows), n_draws, -1)
