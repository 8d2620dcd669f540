"""Fitting on only the columns that carry something of their own.

A constant column, or a copy of another, is degenerate for a fitted density and would get credit
by chance. Here they are left out of the fit and filled in afterwards, exactly.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from flowshap.approaches.base import Conditional, Dependence, Regressor, Sampler, Training
from flowshap.approaches.survey import Survey
from flowshap.types import BoolArray, FloatArray, IntArray


class Essentials(Dependence):
    def __init__(
        self, training: Training, fit: Callable[[Training], Dependence], *, knows_missing: bool
    ) -> None:
        """`fit` gives samplers or regressors, and may get no columns at all. `knows_missing` says
        whether they can condition on a cell being missing."""
        self._survey, self._knows_missing = Survey.of(training), knows_missing
        rows = training.background.rows
        self.first_row = rows[0]
        self.essential_of = np.full(len(training.columns), -1)
        places: dict[tuple[str, bytes], int] = {}
        kept: list[int] = []
        for position in np.flatnonzero(self._survey.varies).tolist():
            key = training.columns[position].kind, rows[:, position].tobytes()
            if key not in places:
                places[key] = len(kept)
                kept.append(position)
            self.essential_of[position] = places[key]
        self.inner = fit(
            replace(
                training,
                columns=tuple(training.columns[position] for position in kept),
                background=replace(training.background, rows=rows[:, kept]),
                predict=lambda essential: training.predict(self._widen(essential)),
                player_of_column=training.player_of_column[kept],
                linear=None,
            )
        )
        self.n_uniforms, self.coalition_cost = self.inner.n_uniforms, self.inner.coalition_cost

    @property
    def info(self) -> dict[str, Any]:
        return self.inner.info

    def informative(self, rows: FloatArray) -> BoolArray:
        familiar = self._survey.familiar(rows)
        return familiar if self._knows_missing else familiar & ~np.isnan(rows)

    def given(self, known: BoolArray) -> Conditional:
        source = np.full(self.essential_of.max() + 1, -1)
        for position in np.flatnonzero(known & self._survey.varies)[::-1]:
            source[self.essential_of[position]] = position
        inner = self.inner.given(source >= 0)
        if isinstance(inner, Regressor):
            return _Expected(inner, source)
        assert isinstance(inner, Sampler)
        return _Drawn(inner, source, self.essential_of[~known], self.first_row[~known])

    def _widen(self, essential: FloatArray) -> FloatArray:
        rows = np.tile(self.first_row, (len(essential), 1))
        varies = self._survey.varies
        rows[:, varies] = essential[:, self.essential_of[varies]]
        return rows


class _Expected(Regressor):
    def __init__(self, inner: Regressor, source: IntArray) -> None:
        self._inner, self._source = inner, source

    @property
    def nbytes(self) -> int:
        return self._inner.nbytes

    def expect(self, rows: FloatArray) -> FloatArray:
        return self._inner.expect(rows[:, self._source])


class _Drawn(Sampler):
    def __init__(
        self, inner: Sampler, source: IntArray, essential_of: IntArray, constants: FloatArray
    ) -> None:
        """`source` is the known column that gives each essential one, or -1. The last two run
        over the hidden columns."""
        self._inner, self._source = inner, source
        self._essential_of, self._constants = essential_of, constants

    @property
    def nbytes(self) -> int:
        return self._inner.nbytes

    def draw(self, rows: FloatArray, uniforms: FloatArray) -> FloatArray:
        essential, hidden = rows[:, self._source], self._source < 0
        drawn = self._inner.draw(essential, uniforms) if hidden.any() else np.empty(0)
        cells = np.empty((len(self._constants), len(rows), uniforms.shape[1]))
        for place, origin in enumerate(self._essential_of):
            if origin < 0:
                cells[place] = self._constants[place]
            elif hidden[origin]:
                cells[place] = drawn[:, :, np.count_nonzero(hidden[:origin])]
            else:
                cells[place] = essential[:, origin, None]
        return cells.transpose(1, 2, 0)
