"""Fitting on only the columns that carry something of their own.

A constant column, or a copy of another, is degenerate for a fitted density and would get credit
by chance. Here they are left out of the fit and filled in afterwards, exactly.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from flowshap.approaches.base import Conditional, Dependence, Regressor, Sampler, Training
from flowshap.approaches.marginal import Marginal
from flowshap.data.encoding import Encoder
from flowshap.types import BoolArray, FloatArray, IntArray


def fit_deduplicated(training: Training, fit: Callable[[Training], Dependence]) -> Dependence:
    """`fit` gives samplers or regressors, which can condition on a cell being missing."""
    if not training.encoder.varies.any():
        return Marginal().fit(training)
    origin, distinct = distinct_columns(training)
    inner, constants = fit(distinct), training.background.rows[0]
    sizes = inner.n_uniforms, inner.coalition_cost
    return _Deduplicated(inner, training.encoder, origin, constants, *sizes)


def distinct_columns(training: Training) -> tuple[IntArray, Training]:
    """Each column's place among the distinct ones, or -1 for a constant; and those alone."""
    rows = training.background.rows
    places: dict[tuple[str, bytes], int] = {}
    origin = np.full(len(training.columns), -1)
    for position in np.flatnonzero(training.encoder.varies):
        key = training.columns[position].kind, rows[:, position].tobytes()
        origin[position] = places.setdefault(key, len(places))
    kept = (origin == np.arange(len(places))[:, None]).argmax(axis=1)
    return origin, replace(
        training,
        columns=tuple(training.columns[position] for position in kept),
        background=replace(training.background, rows=rows[:, kept]),
        predict=lambda own: training.predict(np.where(origin < 0, rows[0], own[:, origin])),
        player_of_column=np.unique(training.player_of_column[kept], return_inverse=True)[1],
        linear=None,
    )


@dataclass(frozen=True, eq=False)
class _Deduplicated(Dependence):
    inner: Dependence
    encoder: Encoder
    origin: IntArray
    """Each column's place among those of `inner`, or -1 for a constant."""
    constants: FloatArray
    n_uniforms: int
    coalition_cost: int

    @property
    def info(self) -> dict[str, Any]:
        return self.inner.info

    def informative(self, rows: FloatArray) -> BoolArray:
        return self.encoder.familiar(rows)

    def given(self, known: BoolArray) -> Conditional:
        source = np.full(self.origin.max() + 1, -1)
        for position in np.flatnonzero(known & self.encoder.varies)[::-1]:
            source[self.origin[position]] = position
        inner = self.inner.given(source >= 0)
        if isinstance(inner, Regressor):
            return _DeduplicatedRegressor(inner, source)
        assert isinstance(inner, Sampler)
        return _DeduplicatedSampler(inner, source, self.origin[~known], self.constants[~known])


@dataclass(frozen=True, eq=False)
class _DeduplicatedRegressor(Regressor):
    inner: Regressor
    source: IntArray

    def expect(self, rows: FloatArray) -> FloatArray:
        return self.inner.expect(rows[:, self.source])


@dataclass(frozen=True, eq=False)
class _DeduplicatedSampler(Sampler):
    inner: Sampler
    source: IntArray
    """The known column that gives each of those of `inner`, or -1."""
    origin: IntArray
    """Over the hidden columns, as are the `constants`."""
    constants: FloatArray

    def draw(self, rows: FloatArray, uniforms: FloatArray) -> FloatArray:
        own, hidden = rows[:, self.source], self.source < 0
        drawn = self.inner.draw(own, uniforms) if hidden.any() else np.empty(0)
        cells = np.empty((len(self.constants), len(rows), uniforms.shape[1]))
        for place, origin in enumerate(self.origin):
            if origin < 0:
                cells[place] = self.constants[place]
            elif hidden[origin]:
                cells[place] = drawn[:, :, np.count_nonzero(hidden[:origin])]
            else:
                cells[place] = own[:, origin, None]
        return cells.transpose(1, 2, 0)
