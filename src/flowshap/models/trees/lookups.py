"""Inputs of the trees that are looked up by several columns at once, as CatBoost's statistics are.

A row's key is a sum, modulo 2^64, of one code from each factor. Where the factors have few
combinations, all are tabulated, and the codes are made the digits of a place in that table.
Otherwise only the keys that the model knows are kept, so the size never passes the model's own.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from math import prod
from typing import NamedTuple, Self

import numpy as np

from flowshap.models.trees.ensemble import UnsupportedTrees
from flowshap.models.trees.feeds import Feed
from flowshap.models.trees.levels import Levels
from flowshap.types import AnyArray, FloatArray, IntArray

MOST_TABULATED = 1 << 14
_MOST_EDGES = 252
"""What one plane of `bins.py` holds."""

_LAST_KEY = np.array([2**64 - 1], dtype=np.uint64)
FACTOR = np.dtype(
    [
        ("threshold", "f8"),
        ("start", "i8"),  # of its codes
        ("column", "i4"),
        ("listed", "i4"),  # the column's place among those with levels, or -1
        ("missing_above", "?"),
    ],
    align=True,
)
_TABLE = np.dtype([("start", "i8"), ("n_keys", "u8"), ("directory", "i8"), ("shift", "u8")])


@dataclass(frozen=True, eq=False)
class Factor:
    column: int
    codes: AnyArray
    """One for each level or, with a threshold, for the cells up to it and for those above."""
    threshold: float | None = None
    missing_above: bool = False
    whole: bool = False
    """Whether it is a categorical column itself, and not the side of a split on some column."""


@dataclass(frozen=True, eq=False)
class Lookup:
    factors: tuple[Factor, ...]
    keys: AnyArray
    """Ascending."""
    values: FloatArray
    """Inputs x keys, and last the value for any other key."""

    def at(self, keys: AnyArray) -> FloatArray:
        places = self.keys.searchsorted(keys)
        return self.values[:, np.where(np.append(self.keys, _LAST_KEY)[places] == keys, places, -1)]

    def feeds(self, levels: dict[int, Levels]) -> list[Feed]:
        """Its inputs, if it has just one factor."""
        (factor,) = self.factors
        listed = levels[factor.column]
        return [
            Feed(factor.column, partial(_by_level, listed, values), None, listed.cells[:-1])
            for values in self.at(factor.codes)
        ]


def _by_level(levels: Levels, values: FloatArray, cells: FloatArray) -> FloatArray:
    return values[levels.positions(cells)]


class PackedLookups(NamedTuple):
    """The lookups as flat arrays, for the kernels. `codes` and `bins` both begin with 0 and 1, so
    that a plain threshold can be taken for a lookup too."""

    factor_start: IntArray
    """By lookup, as are the next two."""
    plane_start: IntArray
    tables: AnyArray
    """`directory` is -1 where a key is its own place."""
    factors: AnyArray
    codes: AnyArray
    keys: AnyArray
    """Each lookup's, from its `start`, and then the highest of all."""
    directories: AnyArray
    """For each value of a key's leading bits, the place of the first key that is no lower."""
    bin_start: IntArray
    """By plane."""
    bins: AnyArray
    """By place: one more than the count of the input's edges below its value."""


class LookupCells(NamedTuple):
    """Columns x rows."""

    numbers: FloatArray
    levels: AnyArray
    """Of the columns that are read by level."""


@dataclass(frozen=True, eq=False)
class CompiledLookups:
    tables: PackedLookups
    levels: dict[int, Levels]
    inputs: IntArray
    """For each plane, the column that the trees know it as. They come after the real ones."""
    categories: list[list[int]]
    """For each plane, the columns of its `whole` factors."""

    @classmethod
    def of(
        cls,
        lookups: Sequence[Lookup],
        levels: dict[int, Levels],
        first: int,
        edges: dict[int, FloatArray],
    ) -> Self:
        """The lookups' inputs are the columns from `first` on. `edges` has those that are read."""
        listed = {column: place for place, column in enumerate(levels)}
        factors: list[Factor] = []
        categories = []
        factor_start, plane_start, inputs, bins = [0], [0], [], [np.arange(2, dtype=np.uint8)]
        keys, directories, tables = [_LAST_KEY], [np.empty(0, np.intp)], []
        for lookup in lookups:
            own, first = range(first, first + len(lookup.values)), first + len(lookup.values)
            if not any(column in edges for column in own):
                continue
            if tabulated := _tabulated(lookup):
                lookup = tabulated
                tables.append((0, 0, -1, 0))
            else:
                bits = len(lookup.keys).bit_length() + 2
                start, directory = sum(map(len, keys)), sum(map(len, directories))
                tables.append((start, len(lookup.keys), directory, 64 - bits))
                lowest = np.arange(1 << bits, dtype=np.uint64) << np.uint64(64 - bits)
                directories.append(lookup.keys.searchsorted(lowest))
                keys.append(np.append(lookup.keys, _LAST_KEY))
            for column, values in zip(own, lookup.values, strict=True):
                if column in edges:
                    if len(edges[column]) > _MOST_EDGES:
                        raise UnsupportedTrees(f"over {_MOST_EDGES} borders on one statistic")
                    inputs.append(column)
                    categories.append([f.column for f in lookup.factors if f.whole])
                    bins.append((1 + edges[column].searchsorted(values)).astype(np.uint8))
            factors += lookup.factors
            factor_start.append(len(factors))
            plane_start.append(len(inputs))
        codes = [np.arange(2, dtype=np.uint64), *(factor.codes for factor in factors)]
        records = [
            (f.threshold, start, f.column, -1, f.missing_above)
            if f.threshold is not None
            else (0.0, start, f.column, listed[f.column], False)
            for f, start in zip(factors, _starts(codes), strict=True)
        ]
        packed = PackedLookups(
            np.array(factor_start),
            np.array(plane_start),
            np.array(tables, dtype=_TABLE),
            np.array(records, dtype=FACTOR),
            np.concatenate(codes),
            np.concatenate(keys),
            np.concatenate(directories).astype(np.uint32),
            _starts(bins),
            np.concatenate(bins),
        )
        return cls(packed, levels, np.array(inputs), categories)

    @property
    def columns(self) -> set[int]:
        return set(self.tables.factors["column"].tolist())

    @property
    def row_nanoseconds(self) -> float:
        return 0.4 * (len(self.tables.factors) + len(self.inputs))

    def cells(self, rows: FloatArray) -> LookupCells:
        found = np.empty((len(self.levels), len(rows)), dtype=np.uint32)
        for line, (column, levels) in zip(found, self.levels.items(), strict=True):
            line[:] = levels.positions(rows[:, column])
        numbers = np.asfortranarray(rows, dtype=np.float64).T
        numbers.flags.writeable = False  # always, or numba would compile for each kind of array
        return LookupCells(numbers, found)


def _tabulated(lookup: Lookup) -> Lookup | None:
    """The same lookup with the keys 0, 1, 2 and so on, if the factors can make few enough."""
    sizes = [len(factor.codes) for factor in lookup.factors]
    if prod(sizes) > MOST_TABULATED:
        return None
    keys = reduce(np.add.outer, [factor.codes for factor in lookup.factors]).ravel()
    factors = tuple(
        replace(factor, codes=np.arange(size, dtype=np.uint64) * prod(sizes[place + 1 :]))
        for place, (factor, size) in enumerate(zip(lookup.factors, sizes, strict=True))
    )
    return Lookup(factors, np.arange(len(keys), dtype=np.uint64), lookup.at(keys))


def _starts(parts: Sequence[AnyArray]) -> IntArray:
    """Of all but the first."""
    return np.cumsum([len(part) for part in parts[:-1]], dtype=np.int64)
