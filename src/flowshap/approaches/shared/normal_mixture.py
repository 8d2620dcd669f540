"""Components that each have jointly normal scores and independent states.

Given some cells, each component's weight and its normal are closed forms. The Gaussian and the
copula are the case of one component.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Self

import numpy as np

from flowshap.approaches.base import BatchSampler, Draws, Training
from flowshap.approaches.shared.coding import ScoreCoding
from flowshap.approaches.shared.control import fit_control
from flowshap.approaches.shared.layout import (
    Columns,
    Components,
    Control,
    Lookups,
    Proposal,
    Transforms,
)
from flowshap.types import BoolArray, FloatArray, IntArray

_QUANTILES, _DRAWS_IF_RARE = 4096, 8192
_HIGHEST_FLOOR, _MOST_EXTRA_SHARE = 1 / 47, 1 / 16
"""Rare chances are raised to a floor. The second bounds what is lost where none of them matters.
At a power of two, replicates would all meet a rare state equally often, and hide its error."""


@dataclass(frozen=True, eq=False)
class NormalMixture(BatchSampler):
    coding: ScoreCoding
    components: Components
    control: Control
    by_influence: IntArray
    """The first columns follow the fewest Sobol coordinates, and so are integrated best."""
    facts: dict[str, Any]
    n_uniforms: int
    coalition_cost: int

    @classmethod
    def of(
        cls, training: Training, coding: ScoreCoding, components: Components, facts: dict[str, Any]
    ) -> Self:
        control = fit_control(training, coding)
        several = len(components.shares) > 1
        sizes = several + len(coding.scored) + len(coding.states), 96 if several else 64
        components = Components._make(map(np.ascontiguousarray, components))
        return cls(coding, components, control, _by_influence(training, coding), facts, *sizes)

    @property
    def info(self) -> dict[str, Any]:
        return self.facts

    @property
    def fewest_draws(self) -> int:
        tilted = self._proposals[True]
        return _DRAWS_IF_RARE * bool((tilted.ratios < 0.5).any() or (tilted.boosts > 2).any())

    def draw_batch(
        self, known: BoolArray, stops: IntArray, rows: FloatArray, uniforms: FloatArray, tilt: bool
    ) -> Draws:
        from flowshap.approaches.shared.kernels import draw_rows

        scores, states = self.coding.encode(rows)
        order = np.lexsort([np.arange(len(rows)), *np.packbits(np.isnan(scores), axis=1).T])
        # Always so, or numba would compile the kernel once for each kind of array.
        known, rows, uniforms = known.copy(), rows.copy(), np.require(uniforms, float, ("C", "W"))
        fitted = *self._fitted, self._proposals[tilt]
        return Draws(*draw_rows(known, stops, rows, scores, states, order, uniforms, *fitted))

    @cached_property
    def _states_of(self) -> dict[int, slice]:
        first = self.coding.columns.first_state
        return {column: slice(*first[column : column + 2]) for column in self.coding.states}

    @cached_property
    def _fitted(self) -> tuple[Columns, Transforms, Components, Control, Lookups]:
        columns, chances = self.coding.columns, self.components.chances
        effects = np.zeros((len(columns.score), chances.shape[1]))
        for column, own in self._states_of.items():
            effects[column] = self.control.of_state[own] @ chances[own]
        lookups = Lookups(np.log(chances), effects, _normal_quantiles())
        columns = columns._replace(by_influence=self.by_influence)
        return columns, self.coding.transforms.packed, self.components, self.control, lookups

    @cached_property
    def _proposals(self) -> tuple[Proposal, Proposal]:
        """The true chances, and those that seek out rare states and small components."""
        shares = self.components.shares
        overall, floor = self.components.chances @ shares / shares.sum(), _HIGHEST_FLOOR
        while np.maximum(floor - np.r_[overall, shares], 0).sum() > _MOST_EXTRA_SHARE:
            floor /= 1.5
        return self._proposal(overall, 0.0), self._proposal(overall, floor)

    def _proposal(self, overall: FloatArray, floor: float) -> Proposal:
        true = self.components.chances
        chances = np.maximum(true, floor * np.minimum(true / overall[:, None], 1))
        chances = np.where(overall[:, None] < floor, chances, true)
        running = np.empty(true.shape[::-1])
        for own in self._states_of.values():
            chances[own] /= chances[own].sum(axis=0)
            running[:, own] = chances[own].cumsum(axis=0).T
        boosts = np.maximum(floor / self.components.shares, 1).astype(np.float32)
        return Proposal(chances, running, true / chances, boosts, floor)


@cache
def _normal_quantiles() -> FloatArray:
    from scipy.special import ndtri

    return np.asarray(ndtri(np.maximum(np.linspace(0, 1, _QUANTILES) ** 4 / 2, 1e-16)))


def _by_influence(training: Training, coding: ScoreCoding) -> IntArray:
    """Columns by how closely their scores go with the prediction; those with none come last."""
    weights, strength = training.background.weights, np.zeros(len(training.columns))
    centred = training.predictions - weights @ training.predictions
    scores = np.nan_to_num(coding.encode(training.background.rows)[0])
    strength[coding.scored] = np.abs((scores.T * weights) @ centred).max(axis=1)
    # Rounding keeps the order of equals, such as duplicates, from depending on their units.
    return np.argsort(-np.round(strength / (strength.max() or 1), 6), kind="stable")
