"""How one input of the trees follows from one column of the schema.

Casts, imputers, scalers and encoders each wrap a feed in another. Knowing the whole chain lets
a split on the input be restated, exactly, as a split on the column.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from flowshap.core.schema import Column
from flowshap.core.types import AnyArray, FloatArray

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
    """Set while the input is still a frame's column of a category dtype."""

    @classmethod
    def of(cls, position: int, column: Column) -> Self:
        if column.labels is None:
            feed = cls(position)
            return feed.in_float32() if column.storage.single_precision else feed
        labels = np.fromiter([*column.labels, np.nan], dtype=object)
        return cls(
            position,
            lambda cells: labels[np.fmin(cells, len(labels) - 1).astype(np.intp)],
            last_cell=None,
            categories=column.storage.categories,
        )

    def numbers(self, cells: FloatArray) -> FloatArray:
        return np.asarray(self.values(cells), dtype=np.float64)

    def through(self, rising: Map, inverse: Map | None = None) -> Self:
        """After a function that never falls. `inverse` saves a search for `last_cell`."""
        last_cell, invert = self.last_cell, inverse or (lambda top: _search(rising, top))
        return replace(
            self,
            values=lambda cells: rising(self.numbers(cells)),
            last_cell=last_cell and (lambda top: last_cell(invert(top))),
            categories=None,
        )

    def in_float32(self) -> Self:
        return self.through(_round_to_float32, _last_rounding_to)

    def stepped(self, step: Map, ends: FloatArray = _NO_CUTS) -> Self:
        """After a function that changes only just above each of `ends`."""
        return type(self)(self.column, lambda x: step(self.values(x)), None, self._cuts_at(ends))

    def coded(self, known: Iterable[Hashable], unknown: float = np.nan) -> Self:
        """As positions in `known`. A missing input stays missing."""
        positions = {label: float(code) for code, label in enumerate(known) if not pd.isna(label)}

        def code(inputs: AnyArray) -> FloatArray:
            codes = [positions.get(label, unknown) for label in inputs.tolist()]
            return np.where(pd.isna(inputs), np.nan, codes)

        numbers = np.array(list(positions) if self.last_cell else [], dtype=np.float64)
        return self.stepped(code, np.append(below(numbers), numbers))

    def missing_between(self, low: float, high: float) -> Self:
        def blank(cells: FloatArray) -> FloatArray:
            inputs = self.numbers(cells)
            return np.where((low <= inputs) & (inputs <= high), np.nan, inputs)

        return replace(self, values=blank, cuts=self._cuts_at(np.array([below(low), high])))

    def _cuts_at(self, ends: FloatArray) -> FloatArray:
        return np.append(self.cuts, self.last_cell(ends)) if self.last_cell else self.cuts


def below(numbers: FloatArray | float) -> FloatArray:
    """The next float down, which turns `x < t` into `x <= below(t)`."""
    return np.asarray(np.nextafter(numbers, -np.inf))


def _round_to_float32(numbers: FloatArray) -> FloatArray:
    return numbers.astype(np.float32).astype(np.float64)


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
