"""Components that each have jointly normal scores and independent states.

Given some cells, each component's weight and its normal are closed forms. The Gaussian and the
copula are the case of one component.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Self

import numpy as np

from flowshap.approaches.base import BatchSampler, Training
from flowshap.approaches.shared.coding import ScoreCoding
from flowshap.approaches.shared.control import fit_control
from flowshap.approaches.shared.layout import Components, Control, Lookups
from flowshap.types import BoolArray, FloatArray, IntArray

_QUANTILES = 4096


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

    def draw_batch(
        self, known: BoolArray, stops: IntArray, rows: FloatArray, uniforms: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        from flowshap.approaches.shared.kernels import draw_rows

        scores, states = self.coding.encode(rows)
        order = np.lexsort([np.arange(len(rows)), *np.packbits(np.isnan(scores), axis=1).T])
        # Always so, or numba would compile the kernel once for each kind of array.
        known, rows, uniforms = known.copy(), rows.copy(), np.require(uniforms, float, ("C", "W"))
        return draw_rows(known, stops, rows, scores, states, order, uniforms, *self._fitted)

    @cached_property
    def _fitted(self) -> tuple[Any, ...]:
        columns, chances = self.coding.columns, self.components.chances
        running = np.empty(chances.shape[::-1])
        effects = np.zeros((len(columns.score), len(running)))
        for column in self.coding.states:
            own = slice(*columns.first_state[column : column + 2])
            running[:, own] = chances[own].cumsum(axis=0).T
            effects[column] = self.control.of_state[own] @ chances[own]
        lookups = Lookups(np.log(chances), running, effects, _normal_quantiles())
        columns = columns._replace(by_influence=self.by_influence)
        return columns, self.coding.transforms.packed, self.components, self.control, lookups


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
