"""What several approaches need to know about the background's columns."""

import numbers
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from typing import Any, Self

import numpy as np

from flowshap.approaches.base import Approach, Training
from flowshap.data.background import Background
from flowshap.data.schema import Column, differ
from flowshap.errors import FlowshapError
from flowshap.types import BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Survey:
    columns: tuple[Column, ...]
    background: Background
    counts: FloatArray
    """How many observations each background row stands for."""
    incomplete: BoolArray
    """Per column, whether any cell is missing."""
    varies: BoolArray
    """Per column, whether any two cells differ. Missing differs from every value."""
    standardised: FloatArray
    """Columns x rows, with mean 0 and variance 1 over the cells present, and 0 elsewhere."""
    _mean: FloatArray
    _spread: FloatArray

    @classmethod
    def of(cls, training: Training) -> Self:
        background = training.background
        rows, counts = background.rows, background.weights * background.size
        # Whole counts must be exactly whole, as they are compared with whole-number settings.
        counts = np.where(np.isclose(counts, counts.round(), 1e-9, 0), counts.round(), counts)
        present = ~np.isnan(rows)
        varies = np.asarray(differ(rows, rows[0]).any(axis=0))
        mass = np.maximum(counts @ present, np.finfo(float).tiny)
        lowest = np.nan_to_num(np.fmin.reduce(rows))
        mean = lowest + counts @ np.where(present, rows - lowest, 0) / mass
        centred = np.where(present, rows - mean, 0)
        reach = np.maximum(np.abs(centred).max(axis=0), np.finfo(float).tiny)  # against overflow
        spread = reach * np.sqrt(counts @ (centred / reach) ** 2 / mass)
        spread[spread == 0] = 1
        scaled = np.ascontiguousarray((centred / spread).T)
        incomplete = np.asarray(~present.all(axis=0))
        return cls(training.columns, background, counts, incomplete, varies, scaled, mean, spread)

    def standardise(self, rows: FloatArray) -> FloatArray:
        return np.where(np.isnan(rows), 0, (rows - self._mean) / self._spread)

    def familiar(self, rows: FloatArray) -> BoolArray:
        """The cells that the background can say something about: those of columns that vary,
        unless they are missing, or hold a level, where no background row does."""
        missing = np.isnan(rows)
        familiar = np.isfinite(rows)
        for position, levels in self._levels.items():
            cells = rows[:, position]
            familiar[:, position] = levels[levels.searchsorted(cells)] == cells
        return np.asarray((familiar | (missing & self.incomplete)) & self.varies)

    @cached_property
    def n_classes(self) -> IntArray:
        """An unordered column has a class for each level, and any other column one for all its
        values. Missing, if it occurs, is one more."""
        n_levels = np.array([len(column.levels) for column in self.columns], dtype=np.intp)
        return np.asarray(np.maximum(np.where(self.unordered, n_levels, 1) + self.incomplete, 1))

    def classes(self, rows: FloatArray) -> IntArray:
        """Columns x rows: the class of each familiar cell, and some valid class for the rest."""
        classes = np.array(np.isnan(rows.T), dtype=np.int32, order="C")
        for position in np.flatnonzero(self.unordered).tolist():
            classes[position] = self._levels[position].searchsorted(rows[:, position])
        return np.minimum(classes, self.n_classes[:, None] - 1, out=classes)

    @cached_property
    def _levels(self) -> dict[int, FloatArray]:
        """Of the columns whose other cells mean nothing, each list ending in NaN."""
        return {
            position: np.append(column.levels, np.nan)
            for position, column in enumerate(self.columns)
            if column.labels is not None or column.kind == "unordered"
        }

    @cached_property
    def unordered(self) -> BoolArray:
        return np.array([column.kind == "unordered" for column in self.columns], dtype=bool)

    def hold_out(self, share: float, random: np.random.Generator) -> FloatArray:
        """The part of each row's count that is set aside, observation by observation."""
        pieces = np.ceil(np.minimum(self.counts, 1e12)).astype(np.int64)
        return np.asarray(self.counts * (random.binomial(pieces, share) / pieces))


def refuse_many_levels(approach: Approach, training: Training, most: int) -> None:
    unordered = [column for column in training.columns if column.kind == "unordered"]
    total = sum(len(column.levels) for column in unordered)
    if total > most:
        widest = max(unordered, key=lambda column: len(column.levels))
        reason = (
            f"has {len(widest.levels):,} levels: the unordered columns have {total:,} in all, "
            f"and the limit is {most:,}"
        )
        approach.refuse(widest, reason, instead="empirical")


def require_between(value: Any, name: str, low: float, high: float) -> None:
    if not (isinstance(value, numbers.Real) and low < float(value) < high):
        bounds = f"above {low:g}" + (f" and below {high:g}" if np.isfinite(high) else "")
        raise FlowshapError(f"`{name}` must be a number {bounds}, not {value!r}.")


def require_extra(extra: str, *modules: str) -> None:
    absent = [module for module in modules if find_spec(module) is None]
    if absent:
        raise FlowshapError(
            f"approach={extra!r} needs {' and '.join(absent)}. In a clone of flowshap, run: "
            f'pip install ".[{extra}]"'
        )
