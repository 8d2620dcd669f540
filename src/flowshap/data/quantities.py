"""Ordered values that floats cannot hold: nanoseconds, Decimals, very large integers, objects.

Each value gets a float cell of its own: the nearest one or, if another value has that, the next
that is free. Most values follow from their cell by a rule. The others are kept beside their
cells, so that the model gets every real value back as it was.
"""

import datetime as dt
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from flowshap.data.units import DAY, Unit, objects, unbox
from flowshap.types import AnyArray, BoolArray, FloatArray, IntArray

LARGEST_EXACT_INTEGER = 2**53

_NONE = np.empty(0)
_CLOCK_STEPS = (DAY, 3_600, 60, 1)
_MOST_PLACES = 12
_FROM_PANDAS = {
    dt.datetime: "to_pydatetime",
    dt.timedelta: "to_pytimedelta",
    np.datetime64: "to_datetime64",
    np.timedelta64: "to_timedelta64",
}


@dataclass(frozen=True, eq=False)
class Quantity:
    unit: Unit
    boxed: type | None = None
    """If the values are Python objects, the type of those that the rule makes."""
    places: int = 0
    """The digits after the point, of Decimals."""
    cells: FloatArray = field(default_factory=_NONE.copy)
    """Ascending: the cells whose values the rule would get wrong."""
    originals: AnyArray = field(default_factory=_NONE.copy)
    """The values of those cells."""
    taken: FloatArray = field(default_factory=_NONE.copy)
    """Ascending: the background's cells, which no other value may be given."""

    @property
    def form(self) -> tuple[Any, ...]:
        """All that the rule depends on."""
        return self.unit, self.boxed, self.places

    @property
    def identity(self) -> tuple[Any, ...]:
        return self.form, self.cells.tobytes(), self._keys(self.originals).tolist()

    def step(self, cells: FloatArray) -> float:
        """The resolution of these cells, such as a day or a cent; 0 if they have none."""
        if self.unit.dtype.kind in "Mm":
            return next((step for step in _CLOCK_STEPS if not (cells % step > 0).any()), 0)
        if self.boxed is Decimal:
            return 10.0**-self.places if self.places <= _MOST_PLACES else 0
        return float(self.boxed in (None, pd.Period) or issubclass(self.boxed, Integral))

    def encode(self, cells: FloatArray, values: AnyArray) -> tuple[FloatArray, Self]:
        """`cells` are the floats nearest to `values`, or NaN. Returns cells that tell the values
        apart, and this quantity or, if it could not give them all back, one that can."""
        present = np.flatnonzero(~np.isnan(cells))
        if self._is_plain(cells[present], values[present]):
            return cells, self
        which, keys = pd.factorize(self._keys(values[present]), sort=True)
        first = present[np.unique(which, return_index=True)[1]]
        nearest, values = cells[first], values[first]
        follows = self._keys(self.values(nearest)) == keys
        if follows.all():
            return cells, self
        kept = pd.Index(self._keys(self.originals)).get_indexer(keys)
        own = np.where(kept < 0, nearest, np.append(self.cells, np.nan)[kept])
        new = np.flatnonzero((kept < 0) & ~(follows & np.isin(nearest, self.taken)))
        new = new[np.argsort(nearest[new], kind="stable")]
        own[new] = _free_cells(nearest[new], np.union1d(self.taken, self.cells))
        new = new[self._keys(self._by_rule(own[new])) != keys[new]]
        cells = cells.copy()
        cells[present] = own[which]
        return cells, self._keeping(own[new], values[new]) if len(new) else self

    def reserving(self, cells: FloatArray) -> Self:
        return replace(self, taken=np.union1d(self.taken, cells[~np.isnan(cells)]))

    def values(self, cells: FloatArray) -> AnyArray:
        """The exact values. Those of missing cells mean nothing."""
        values = self._by_rule(np.nan_to_num(cells))
        if len(self.cells):
            places, found = self._find(cells)
            values[found] = self.originals[places[found]]
        return values

    def holds(self, cells: FloatArray) -> bool:
        """False if integers would have to stand for fractions, or for numbers out of range."""
        if self.boxed or self.unit.is_time:
            return True
        cells = cells[~np.isnan(cells) & ~self._find(cells)[1]]
        return bool((self.unit.cells(self.unit.values(cells)) == cells).all())

    def objects(self, cells: FloatArray) -> AnyArray:
        """The values as Python objects, with None for a missing one."""
        values = self.values(cells)
        return np.where(np.isnan(cells), objects([None]), self.box(values))

    def box(self, values: AnyArray) -> AnyArray:
        return values if self.boxed else self.unit.objects(values)

    def unboxed(self, values: AnyArray) -> tuple[Unit, AnyArray] | None:
        """Values as one array of times or integers, if that is what they are."""
        return unbox(values.tolist()) if self.boxed else (self.unit, values)

    def only(self, cells: FloatArray) -> Self:
        """Without a trace of any value but those of `cells`."""
        places, found = self._find(cells)
        kept = np.unique(places[found])
        return replace(self, cells=self.cells[kept], originals=self.originals[kept], taken=_NONE)

    def _find(self, cells: FloatArray) -> tuple[IntArray, BoolArray]:
        if not len(self.cells):
            return np.zeros(len(cells), dtype=np.intp), np.zeros(len(cells), dtype=bool)
        places = np.minimum(self.cells.searchsorted(cells), len(self.cells) - 1)
        return places, self.cells[places] == cells

    def _keeping(self, cells: FloatArray, values: AnyArray) -> Self:
        cells = np.append(self.cells, cells)
        values = np.append(self.originals.astype(values.dtype), values)
        order = cells.argsort()
        return replace(self, cells=cells[order], originals=values[order])

    def _is_plain(self, cells: FloatArray, values: AnyArray) -> bool:
        """Whether these are Python's own floats or small integers, as in most object arrays."""
        if self.boxed not in (int, float) or len(self.cells):
            return False
        small = self.boxed is float or (np.abs(cells) < LARGEST_EXACT_INTEGER).all()
        return bool(small) and set(map(type, values)) <= {self.boxed}

    def _keys(self, values: AnyArray) -> AnyArray:
        """Equal where values are the same in every way: 1 is not 1.0, nor 0.5 Decimal("0.50")."""
        if self.boxed:
            return objects([repr(value) for value in values])
        return values.astype(np.int64) if values.dtype.kind in "Mm" else values

    def _by_rule(self, cells: FloatArray) -> AnyArray:
        if self.boxed is None:
            return self.unit.values(cells)
        if self.boxed is float:
            return cells.astype(object)
        which, distinct = pd.factorize(cells)
        if not self.unit.is_time:
            return np.asarray(objects([self._number(cell) for cell in distinct.tolist()])[which])
        made = self.unit.objects(self.unit.values(distinct))
        if self.boxed in _FROM_PANDAS:
            made = objects([getattr(item, _FROM_PANDAS[self.boxed])() for item in made])
        return np.asarray(made[which])

    def _number(self, cell: float) -> Any:
        """Of the column's own type, or a float where that type cannot hold the cell."""
        if self.boxed is Decimal:
            shortest = Decimal(repr(cell))
            padded = Decimal(f"{shortest:.{self.places}f}")
            return padded if padded == shortest else shortest
        with suppress(ArithmeticError, TypeError, ValueError), np.errstate(all="ignore"):
            if self.boxed and float(made := self.boxed(cell)) == cell:
                return made
        return cell


def _free_cells(wanted: FloatArray, taken: FloatArray) -> FloatArray:
    """For ascending cells, distinct ones in the same order: each the first that is free from
    its own upwards."""
    starts, used = _serial_numbers(wanted), _serial_numbers(taken)
    turns = np.arange(len(starts))
    among_free = np.maximum.accumulate(starts - used.searchsorted(starts) - turns) + turns
    serials = among_free + (used - np.arange(len(used))).searchsorted(among_free, "right")
    return np.asarray(np.copysign(np.abs(serials).view(np.float64), serials))


def _serial_numbers(cells: FloatArray) -> IntArray:
    """Neighbouring floats get neighbouring integers."""
    sizes = np.abs(cells).view(np.int64)
    return np.where(cells < 0, -sizes, sizes)
