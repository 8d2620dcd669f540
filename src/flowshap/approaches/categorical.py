"""For columns that are all categorical: the background as a table of cell probabilities."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from flowshap.approaches.base import ITSELF, Approach, Dependence, Donors, Training, Weigher
from flowshap.approaches.survey import Survey, require_between
from flowshap.types import AnyArray, BoolArray, FloatArray


@dataclass(frozen=True)
class Categorical(Approach):
    """Hidden features come from the background rows that match all the known ones. Missing is a
    level like any other."""

    epsilon: float = 0.001
    """The count with which an explained row joins the table, if it is not there already."""

    name: ClassVar[str] = "categorical"

    def __post_init__(self) -> None:
        require_between(self.epsilon, "epsilon", 0, np.inf)

    def check(self, training: Training) -> None:
        for column, varies in zip(training.columns, Survey.of(training).varies, strict=True):
            if varies and not column.categorical:
                self.refuse(column, "is numeric (if it holds codes, name it in `categorical`)")

    def fit(self, training: Training) -> Dependence:
        return _Table(Survey.of(training), self.epsilon)


class _Table(Dependence):
    def __init__(self, survey: Survey, epsilon: float) -> None:
        self.survey, self.epsilon = survey, epsilon
        self._keys = np.sort(self.keys(survey.background.rows, survey.varies))

    def informative(self, rows: FloatArray) -> BoolArray:
        return self.survey.familiar(rows)

    def given(self, known: BoolArray) -> Weigher:
        return _Matches(self, known & self.survey.varies)

    def holds(self, rows: FloatArray) -> BoolArray:
        keys = self.keys(rows, self.survey.varies)
        return np.searchsorted(self._keys, keys) < np.searchsorted(self._keys, keys, "right")

    def keys(self, rows: FloatArray, columns: BoolArray) -> AnyArray:
        """One sortable item per row, equal where the rows agree in the columns."""
        positions = np.flatnonzero(columns)
        codes = np.zeros((len(rows), max(len(positions), 1)), dtype=np.uint16)
        for place, position in enumerate(positions):
            cells, levels = rows[:, position], self.survey.columns[position].levels
            found = np.searchsorted(levels, cells)
            seen = np.isnan(cells) | (np.append(levels, np.nan)[found] == cells)
            codes[:, place] = np.where(seen, found + 1, 0)
        return codes.view(f"S{codes[0].nbytes}")[:, 0]


class _Matches(Weigher):
    def __init__(self, table: _Table, known: BoolArray) -> None:
        keys = table.keys(table.survey.background.rows, known)
        self._table, self._known = table, known
        self._order = np.argsort(keys, kind="stable").astype(np.int32)
        self._keys, starts = np.unique(keys[self._order], return_index=True)
        self._bounds = np.append(starts, len(keys))

    def weigh(self, rows: FloatArray) -> Donors:
        table, survey = self._table, self._table.survey
        if not self._known.any():
            return Donors.everyone(survey.background, len(rows))
        keys = table.keys(rows, self._known)
        first = self._bounds[np.searchsorted(self._keys, keys)]
        n_matches = self._bounds[np.searchsorted(self._keys, keys, "right")] - first
        new = ~table.holds(rows)
        sizes = n_matches + new
        stop = sizes.cumsum()
        start = stop - sizes
        places = np.arange(stop[-1]) + np.repeat(first - start, sizes)
        index = self._order.take(places, mode="clip").astype(np.intp)
        weights = survey.counts[index]
        index[stop[new] - 1], weights[stop[new] - 1] = ITSELF, table.epsilon
        return Donors(survey.background.rows, index, weights, start, stop)
