"""For columns that are all categorical: the background as a table of cell probabilities."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from flowshap.approaches.base import ITSELF, Approach, Dependence, Donors, Training, Weigher
from flowshap.approaches.shared.checks import require_between
from flowshap.data.background import Background
from flowshap.data.encoding import Encoder
from flowshap.types import AnyArray, BoolArray, FloatArray, IntArray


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
        for column, varies in zip(training.columns, training.encoder.varies, strict=True):
            if varies and not column.categorical:
                self.refuse(column, "is numeric (if it holds codes, name it in `categorical`)")

    def fit(self, training: Training) -> Dependence:
        levels = tuple(np.append(column.levels, np.nan) for column in training.columns)
        return _CellTable(training.background, training.encoder, levels, float(self.epsilon))


@dataclass(frozen=True, eq=False)
class _CellTable(Dependence):
    background: Background
    encoder: Encoder
    levels: tuple[FloatArray, ...]
    epsilon: float

    def informative(self, rows: FloatArray) -> BoolArray:
        return self.encoder.familiar(rows)

    def given(self, known: BoolArray) -> "_Matches":
        known = known & self.encoder.varies
        keys = self.keys(self.background.rows, known)
        order = np.argsort(keys, kind="stable").astype(np.int32)
        distinct, starts = np.unique(keys[order], return_index=True)
        return _Matches(self, known, order, distinct, np.append(starts, len(keys)))

    @cached_property
    def whole_rows(self) -> "_Matches":
        return self.given(self.encoder.varies)

    def keys(self, rows: FloatArray, columns: BoolArray) -> AnyArray:
        """One sortable item per row, equal where the rows agree in the columns."""
        positions = np.flatnonzero(columns)
        codes = np.zeros((len(rows), max(len(positions), 1)), dtype=np.uint16)
        for place, position in enumerate(positions):
            cells, levels = rows[:, position], self.levels[position]
            found = levels.searchsorted(cells)
            codes[:, place] = np.where(np.isnan(cells) | (levels[found] == cells), found + 1, 0)
        return codes.view(f"S{codes[0].nbytes}")[:, 0]


@dataclass(frozen=True, eq=False)
class _Matches(Weigher):
    table: _CellTable
    known: BoolArray
    order: IntArray
    """The background's rows, by key."""
    keys: AnyArray
    bounds: IntArray

    def find(self, rows: FloatArray) -> tuple[IntArray, IntArray]:
        """Where each row's matches start in `order`, and how many they are."""
        keys = self.table.keys(rows, self.known)
        first = self.bounds[self.keys.searchsorted(keys)]
        return first, self.bounds[self.keys.searchsorted(keys, "right")] - first

    def weigh(self, rows: FloatArray) -> Donors:
        table, background = self.table, self.table.background
        if not self.known.any():
            return Donors.everyone(background, len(rows))
        (first, n_matches), new = self.find(rows), table.whole_rows.find(rows)[1] == 0
        sizes = n_matches + new
        stop = sizes.cumsum()
        start = stop - sizes
        places = np.arange(stop[-1]) + np.repeat(first - start, sizes)
        index = self.order.take(places, mode="clip").astype(np.intp)
        weights = background.counts[index]
        index[stop[new] - 1], weights[stop[new] - 1] = ITSELF, table.epsilon
        return Donors(background.rows, index, weights, start, stop)
