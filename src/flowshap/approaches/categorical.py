"""For columns that are all categorical: the background as a table of cell probabilities."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from flowshap.approaches.base import (
    ITSELF,
    Approach,
    Dependence,
    Donors,
    MatchingWeigher,
    Training,
    Weighers,
)
from flowshap.approaches.shared.checks import require_between
from flowshap.data.background import Background
from flowshap.data.encoding import Encoder
from flowshap.types import AnyArray, BoolArray, FloatArray, IntArray

_MOST_COALITIONS = 255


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
class _CellTable(MatchingWeigher):
    background: Background
    encoder: Encoder
    levels: tuple[FloatArray, ...]
    epsilon: float

    def given_batch(self, known: BoolArray) -> "_Matches":
        known = known & self.encoder.varies
        assert len(known) <= _MOST_COALITIONS
        numbers = np.arange(len(known), dtype=np.uint64)[:, None]
        keys = (known.astype(np.uint64) @ self._own_digits.T + numbers).ravel()
        order = np.argsort(keys, kind="stable")
        distinct, starts = np.unique(keys[order], return_index=True)
        rows = (order % len(self.background)).astype(np.int32)
        return _Matches(self, known, rows, distinct, np.append(starts, len(keys)))

    @cached_property
    def whole_rows(self) -> "_Matches":
        return self.given_batch(self.encoder.varies[None])

    @cached_property
    def _own_digits(self) -> AnyArray:
        return self.digits(self.background.rows)

    def digits(self, rows: FloatArray) -> AnyArray:
        """Each cell's share of a key, which is their sum over the known columns, plus the number
        of the coalition. Past 2^64 cells it is a hash, which is why the bases are odd."""
        digits, place = np.empty(rows.shape, dtype=np.uint64), _MOST_COALITIONS
        for position, levels in enumerate(self.levels):
            cells = rows[:, position]
            found = levels.searchsorted(cells)
            digits[:, position] = np.where(np.isnan(cells) | (levels[found] == cells), found + 1, 0)
            digits[:, position] *= np.uint64(place)
            place = place * (len(levels) + 1 | 1) % 2**64
        return digits


@dataclass(frozen=True, eq=False)
class _Matches(Weighers):
    table: _CellTable
    known: BoolArray
    order: IntArray
    """The background's rows, once for each coalition, by key."""
    keys: AnyArray
    bounds: IntArray

    def find(self, digits: AnyArray, coalitions: IntArray) -> tuple[IntArray, IntArray]:
        """Where each pair's matches start in `order`, and how many they are."""
        keys = (digits * self.known[coalitions]).sum(axis=1) + coalitions.astype(np.uint64)
        first = self.bounds[self.keys.searchsorted(keys)]
        return first, self.bounds[self.keys.searchsorted(keys, "right")] - first

    def weigh(self, rows: FloatArray, coalitions: IntArray, which: IntArray) -> Donors:
        table, background = self.table, self.table.background
        digits = table.digits(rows)
        first, n_matches = self.find(digits[which], coalitions)
        new = table.whole_rows.find(digits, np.zeros(len(rows), dtype=np.intp))[1] == 0
        new = new[which] & self.known[coalitions].any(axis=1)
        # Pairs with the same matches share one range.
        _, kept, shared = np.unique((first * 2 + new) * 2 + (n_matches > 0), True, True)
        first, new, sizes = first[kept], new[kept], (n_matches + new)[kept]
        stop = sizes.cumsum()
        start = stop - sizes
        places = np.arange(stop[-1]) + np.repeat(first - start, sizes)
        index = self.order.take(places, mode="clip").astype(np.intp)
        weights = background.counts[index]
        index[stop[new] - 1], weights[stop[new] - 1] = ITSELF, table.epsilon
        return Donors(background.rows, index, weights, start[shared], stop[shared])
