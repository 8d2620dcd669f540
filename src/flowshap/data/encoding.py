"""From cells to what a learner can take: complete numbers, classes and indicators.

A cell has a *number* unless its column is unordered, and always has a *class*. An unordered
column has a class for each level, and any other column one for all its numbers. Missing, if it
occurred in the fit, is one more. A label that is new since the fit counts as missing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from flowshap.data.schema import Column, differ
from flowshap.types import BoolArray, FloatArray, IntArray

_MOST_DENSE_INDICATORS = 32
_TINY = np.finfo(float).tiny


@dataclass(frozen=True, eq=False)
class Encoder:
    """Arrays run over the columns."""

    levels: dict[int, FloatArray]
    """Of the columns of labels or unordered codes: ascending, and ending in NaN."""
    unordered: BoolArray
    ceiling: FloatArray
    """A cell above it is a new label."""
    incomplete: BoolArray
    varies: BoolArray
    """Whether any two cells differ. Missing differs from every value."""
    mean: FloatArray
    spread: FloatArray

    @classmethod
    def fit(
        cls,
        columns: Sequence[Column],
        rows: FloatArray,
        weights: FloatArray,
        most_levels: int | None = None,
    ) -> Self:
        """With `most_levels`, an unordered column keeps only its commonest levels."""
        levels = {}
        for position, column in enumerate(columns):
            if column.kind == "unordered" and most_levels:
                levels[position] = np.append(commonest(rows[:, position], most_levels), np.nan)
            elif column.kind == "unordered" or column.labels is not None:
                levels[position] = np.append(column.levels, np.nan)
        return cls(
            levels,
            np.array([column.kind == "unordered" for column in columns], dtype=bool),
            np.array([np.inf if c.labels is None else len(c.labels) - 1.0 for c in columns]),
            np.asarray(np.isnan(rows).any(axis=0)),
            np.asarray(differ(rows, rows[0]).any(axis=0)),
            *mean_and_spread(rows, weights),
        )

    def fill(self, rows: FloatArray) -> FloatArray:
        """The rows, or a copy with the column's mean for each missing cell."""
        present = rows <= self.ceiling
        return rows if present.all() else np.where(present, rows, self.mean)

    def standardise(self, rows: FloatArray) -> FloatArray:
        return (self.fill(rows) - self.mean) / self.spread

    def seen(self, rows: FloatArray) -> BoolArray:
        """Which cells are neither missing nor a level that the fit lacked."""
        seen = np.isfinite(rows)
        for position, levels in self.levels.items():
            seen[:, position] = self._level_of(rows, position) < len(levels) - 1
        return seen

    def familiar(self, rows: FloatArray) -> BoolArray:
        """The cells like some of the fit's, missing ones included, in the columns that vary."""
        return np.asarray((self.seen(rows) | (np.isnan(rows) & self.incomplete)) & self.varies)

    def codes(self, rows: FloatArray) -> FloatArray:
        """For trees: numbers as they are, unordered levels counted from 0, and NaN for missing."""
        codes = rows.copy(order="F") if self.levels else rows
        for position, levels in self.levels.items():
            cells, level = rows[:, position], self._level_of(rows, position)
            kept = level if self.unordered[position] else cells
            codes[:, position] = np.where(level < len(levels) - 1, kept, np.nan)
        return codes

    @cached_property
    def level_counts(self) -> dict[int, int]:
        """By unordered column."""
        return {i: len(levels) - 1 for i, levels in self.levels.items() if self.unordered[i]}

    @cached_property
    def n_classes(self) -> IntArray:
        present = [self.level_counts.get(position, 1) for position in range(len(self.mean))]
        return np.asarray(np.maximum(np.array(present, dtype=np.intp) + self.incomplete, 1))

    def classes(self, rows: FloatArray) -> IntArray:
        """Columns x rows: the class of each familiar cell, and some valid class for the rest."""
        classes = np.array(np.isnan(rows.T), dtype=np.int32, order="C")
        for position in self.level_counts:
            classes[position] = self.levels[position].searchsorted(rows[:, position])
        return np.minimum(classes, self.n_classes[:, None] - 1, out=classes)

    @cached_property
    def indicator_columns(self) -> IntArray:
        """The column of each indicator. Each class has one, but for the class of numbers."""
        return np.repeat(np.arange(len(self.mean)), self.n_classes - ~self.unordered)

    def hot(self, rows: FloatArray) -> Iterator[IntArray]:
        """For each column with indicators, which is set in each row. It is -1, for none, at a
        number, and at a missing cell if the fit met none."""
        for position, places in self._indicator_places.items():
            if self.unordered[position]:
                yield places.take(self._level_of(rows, position))
            else:
                yield np.where(rows[:, position] <= self.ceiling[position], -1, places[0])

    @cached_property
    def _indicator_places(self) -> dict[int, IntArray]:
        owners = self.indicator_columns
        return {i: np.append(np.flatnonzero(owners == i), -1) for i in np.unique(owners).tolist()}

    def indicators(self, rows: FloatArray) -> FloatArray:
        """Rows x indicators."""
        indicators = np.zeros((len(rows), len(self.indicator_columns) + 1))
        for places in self.hot(rows):
            indicators[np.arange(len(rows)), places] = 1
        return indicators[:, :-1]

    @cached_property
    def design_columns(self) -> IntArray:
        """The column of each term of the `design`."""
        return np.concatenate([np.flatnonzero(~self.unordered), self.indicator_columns])

    def design(self, rows: FloatArray, *, scaled: bool = True, dense: bool = False) -> Any:
        """The numbers, then the indicators. Unless `dense`, it is sparse if those are many."""
        numbers = (self.standardise(rows) if scaled else self.fill(rows))[:, ~self.unordered]
        width = len(self.indicator_columns)
        if dense or width <= _MOST_DENSE_INDICATORS + numbers.shape[1]:
            return np.hstack([numbers, self.indicators(rows)]) if width else numbers
        from scipy.sparse import csr_array, hstack

        places = np.array(list(self.hot(rows)), dtype=np.int32)
        at = np.nonzero(places >= 0)[1].astype(np.int32), places[places >= 0]
        indicators = csr_array((np.ones(len(at[0])), at), shape=(len(rows), width))
        return hstack([csr_array(numbers), indicators], format="csr")

    def _level_of(self, rows: FloatArray, position: int) -> IntArray:
        """Positions in a column's `levels`; that of their closing NaN for any other cell."""
        cells, levels = rows[:, position], self.levels[position]
        if self.ceiling[position] == len(levels) - 2:  # every label is a level
            return np.asarray(np.fmin(cells, len(levels) - 1), dtype=np.intp)
        found = levels.searchsorted(cells)
        return np.where(levels[found] == cells, found, len(levels) - 1)


def mean_and_spread(rows: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Of each column's cells that are present. A constant has its own value, and a spread of 1."""
    present = ~np.isnan(rows)
    mass = np.maximum(weights @ present, _TINY)
    lowest = np.nan_to_num(np.fmin.reduce(rows))
    mean = lowest + weights @ np.where(present, rows - lowest, 0) / mass
    centred = np.where(present, rows - mean, 0)
    reach = np.maximum(np.abs(centred).max(axis=0), _TINY)  # against overflow
    spread = reach * np.sqrt(weights @ (centred / reach) ** 2 / mass)
    return mean, np.where(spread == 0, 1, spread)


def commonest(cells: FloatArray, most: int, fewest_rows: int = 1) -> FloatArray:
    """Up to `most` of the values that occur, ascending."""
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    chosen = np.argsort(-counts, kind="stable")[:most]
    return np.sort(values[chosen[counts[chosen] >= fewest_rows]])
