"""How one input of the trees follows from one column of the schema.

Casts, imputers, scalers and encoders each wrap a feed in another. Knowing the whole chain lets
a split on the input be restated, exactly, as a split on the column.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Self

import numpy as np
import pandas as pd

from flowshap.data.columns import STORED_ZERO
from flowshap.data.schema import Column
from flowshap.data.units import objects
from flowshap.models.trees.levels import Levels
from flowshap.types import AnyArray, FloatArray

Map = Callable[[AnyArray], AnyArray]

_NO_CUTS = np.empty(0)


@dataclass(frozen=True, eq=False)
class Feed:
    column: int
    values: Map = np.asarray
    """The input for each cell: numbers, or labels as objects. NaN is missing."""
    last_cell: Map | None = np.asarray
    """If the input rises with the cell, the largest cell whose input is at most each number."""
    cuts: FloatArray = field(default_factory=_NO_CUTS.copy)
    """The cells after which the input may jump. If it does not rise, it is flat between them."""
    categories: tuple[Hashable, ...] | None = None
    """Set while the input is still a frame's column of a category dtype. New labels come last."""
    single: bool = False
    """Whether the input is held as float32, so that a scaler computes in float32 too."""
    dense: bool = True
    """Whether the estimator gets it in a NumPy array or pandas frame, not sparse or as Arrow."""
    levels: Levels | None = None
    """The column's, if it is categorical."""

    @classmethod
    def of(cls, position: int, column: Column) -> Self:
        storage = column.storage
        if storage.single_precision and storage.stores_zeros:
            return replace(cls(position).through(_round_to_stored_float32), single=True)
        if column.labels is None:
            return cls(position).in_float32() if storage.single_precision else cls(position)
        # scikit-learn tells None from NaN, and only pandas' own dtypes always hand it NaN.
        native = isinstance(storage.dtype, pd.api.extensions.ExtensionDtype)
        labels = objects([*column.plain_labels, np.nan if native else storage.missing])
        listed = storage.categories
        return cls(
            position,
            lambda cells: labels[np.fmin(cells, len(labels) - 1).astype(np.intp)],
            last_cell=None,
            categories=None if listed is None else (*dict.fromkeys([*listed, *labels[:-1]]),),
        )

    def numbers(self, cells: FloatArray) -> FloatArray:
        return as_numbers(self.values(cells))

    def through(self, rising: Map, inverse: Map | None = None) -> Self:
        """After a function that never falls. `inverse` saves a search for `last_cell`."""
        last_cell, invert = self.last_cell, inverse or partial(_search, rising)
        return replace(
            self,
            values=lambda cells: rising(self.numbers(cells)),
            last_cell=last_cell and (lambda top: last_cell(invert(top))),
        )

    def in_float32(self) -> Self:
        return replace(self.through(_round_to_float32, _last_rounding_to), single=True)

    def stepped(self, step: Map, ends: FloatArray = _NO_CUTS) -> Self:
        """After a function that changes only just above each of `ends`."""
        return type(self)(self.column, lambda x: step(self.values(x)), None, self._cuts_at(ends))

    def looked_up(self, table: Mapping[Hashable, float], default: float) -> Self:
        """After a lookup. The key `np.nan` stands for every NaN."""

        def look_up(inputs: AnyArray) -> FloatArray:
            return np.array([table.get(as_key(label), default) for label in inputs.tolist()])

        numbers = np.array([key for key in table if isinstance(key, Real)], dtype=np.float64)
        return self.stepped(look_up, np.append(below(numbers), numbers))

    def coded(self, known: Iterable[Hashable], unknown: float = np.nan) -> Self:
        """As positions in `known`. A missing input stays missing."""
        codes = {label: float(code) for code, label in enumerate(known) if not pd.isna(label)}
        return self.looked_up(codes | dict.fromkeys([None, np.nan], np.nan), unknown)

    def missing_between(self, low: float, high: float) -> Self:
        def blank(cells: FloatArray) -> FloatArray:
            inputs = self.numbers(cells)
            return np.where((low <= inputs) & (inputs <= high), np.nan, inputs)

        return replace(self, values=blank, cuts=self._cuts_at(np.array([below(low), high])))

    def _cuts_at(self, ends: FloatArray) -> FloatArray:
        return np.append(self.cuts, self.last_cell(ends)) if self.last_cell else self.cuts


def as_key(label: Hashable) -> Hashable:
    return np.nan if isinstance(label, float) and label != label else label


def as_numbers(inputs: AnyArray) -> FloatArray:
    return np.asarray(inputs, dtype=np.float64)


def below(numbers: FloatArray | float) -> FloatArray:
    """The next float down, which turns `x < t` into `x <= below(t)`."""
    return np.asarray(np.nextafter(numbers, -np.inf))


def _round_to_float32(numbers: FloatArray) -> FloatArray:
    return numbers.astype(np.float32).astype(np.float64)


def _round_to_stored_float32(numbers: FloatArray) -> FloatArray:
    """A sparse matrix stores a cell that rounds to 0, so it stays apart from those left out."""
    rounded = _round_to_float32(numbers)
    return np.where(rounded == 0, np.sign(numbers) * STORED_ZERO, rounded)


def _last_rounding_to(top: FloatArray) -> FloatArray:
    """The largest float64 that is at most `top` once rounded to float32."""
    low = top.astype(np.float32)
    low = np.where(low > top, np.nextafter(low, np.float32(-np.inf)), low)
    halfway = (low.astype(np.float64) + np.nextafter(low, np.float32(np.inf))) / 2
    return np.where(halfway.astype(np.float32) > low, below(halfway), halfway)


def _search(rising: Map, top: FloatArray) -> FloatArray:
    """The largest x with `rising(x) <= top`, found one bit at a time."""
    distinct, inverse = np.unique(top, return_inverse=True)
    # Magnitudes ascend with their bits, so each sign is searched from its own low end.
    negative = ~(rising(np.zeros(len(distinct))) <= distinct)
    bits = np.where(negative, np.int64(-1), np.int64(0))
    for shift in range(62, -1, -1):
        trial = bits ^ (1 << shift)
        x = trial.view(np.float64)
        bits = np.where(np.where(np.isnan(x), negative, rising(x) <= distinct), trial, bits)
    found = bits.view(np.float64)
    return np.where(np.isnan(found), -np.inf, found)[inverse]
