"""The explained rows' own values, kept with a result for its tables and pictures.

Results get saved and passed on. So these hold nothing of the background, or of rows and columns
that were sliced away: a column lists only the labels that its own rows have.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from flowshap.data.columns import STORED_ZERO
from flowshap.data.labels import is_missing, labels_at, look_up, name_order
from flowshap.data.quantities import LARGEST_EXACT_INTEGER, Quantity
from flowshap.data.schema import Column
from flowshap.data.units import Unit
from flowshap.types import AnyArray, FloatArray, IntArray, Name

Labels = tuple[Hashable, ...] | None


class Shown(NamedTuple):
    """One column of `Cells`."""

    codes: FloatArray
    labels: Labels = None
    ranks: tuple[int, ...] | None = None
    quantity: Quantity | None = None

    def own(self) -> "Shown":
        """Without the labels and exact values that no row has."""
        if self.quantity:
            return self._replace(quantity=self.quantity.only(self.codes))
        if self.labels is None or _are_flags(self.labels):
            return self
        return self.keeping(np.unique(self.codes[~np.isnan(self.codes)]).astype(int).tolist())

    def keeping(self, positions: Sequence[int]) -> "Shown":
        """With the labels at `positions`, in that order. Cells with any other are missing."""
        assert self.labels is not None
        recoded = np.full(len(self.labels), np.nan)
        recoded[positions] = np.arange(len(positions))
        ranks = None if self.ranks is None else tuple(self.ranks[i] for i in positions)
        return Shown(look_up(self.codes, recoded), tuple(self.labels[i] for i in positions), ranks)

    def decoded(self) -> AnyArray:
        if self.quantity:
            return self.quantity.objects(self.codes)
        if self.labels is None:
            return self.codes
        return labels_at(self.codes, self.labels)


@dataclass(frozen=True, eq=False)
class Cells:
    names: tuple[Name, ...]
    codes: FloatArray
    """Rows x columns: numbers, seconds, or positions in the column's labels. NaN is missing."""
    labels: tuple[Labels, ...]
    valueless: tuple[Name, ...] = ()
    """Names that stand for no column, such as a group's: their NaN is not a missing value."""
    ranks: Mapping[Name, tuple[int, ...]] = field(default_factory=dict)
    """For ordered categories, each label's place in the whole order, by which chunks are joined."""
    quantities: Mapping[Name, Quantity] = field(default_factory=dict)
    """For times and very large integers, the way from their codes to their values."""

    @classmethod
    def of(cls, columns: Sequence[Column], rows: FloatArray) -> Self:
        names = tuple(column.name for column in columns)
        if not any(_needs_describing(column) for column in columns):
            return cls(names, rows, (None,) * len(names))
        return cls.gather(names, [_shown(*pair) for pair in zip(columns, rows.T, strict=True)])

    @classmethod
    def gather(
        cls, names: Sequence[Name], columns: Sequence[Shown], valueless: tuple[Name, ...] = ()
    ) -> Self:
        named = dict(zip(names, columns, strict=True))
        return cls(
            tuple(names),
            np.array([column.codes for column in columns]).T,
            tuple(column.labels for column in columns),
            valueless,
            {name: column.ranks for name, column in named.items() if column.ranks is not None},
            {name: column.quantity for name, column in named.items() if column.quantity},
        )

    @property
    def all_floats(self) -> bool:
        """Whether the codes are the values themselves."""
        return not self.quantities and all(labels is None for labels in self.labels)

    def column(self, position: int) -> Shown:
        name, codes = self.names[position], self.codes[:, position]
        return Shown(codes, self.labels[position], self.ranks.get(name), self.quantities.get(name))

    def take(self, rows: IntArray | slice) -> Self:
        taken = replace(self, codes=self.codes[rows].copy())
        if self.all_floats:
            return taken
        columns = [taken.column(position).own() for position in range(len(self.names))]
        return self.gather(self.names, columns, self.valueless)

    def select(self, names: Sequence[Name]) -> Self:
        """The named columns. A name with no column, such as a group's, is missing throughout."""
        position = {name: index for index, name in enumerate(self.names)}
        absent = Shown(np.full(len(self.codes), np.nan))
        columns = [self.column(position[name]) if name in position else absent for name in names]
        valueless = tuple(name for name in names if name not in position or name in self.valueless)
        selected = self.gather(names, columns, valueless)
        return selected if columns else replace(selected, codes=np.empty((len(self.codes), 0)))

    def renamed(self, new: Mapping[Name, Name]) -> Self:
        return self.called([new[name] for name in self.names])

    def called(self, names: Sequence[Name]) -> Self:
        """With a new name for each column in turn, so one that was selected twice can have two."""
        pairs = list(zip(names, self.names, strict=True))
        return replace(
            self,
            names=tuple(names),
            valueless=tuple(new for new, old in pairs if old in self.valueless),
            ranks={new: self.ranks[old] for new, old in pairs if old in self.ranks},
            quantities={new: self.quantities[old] for new, old in pairs if old in self.quantities},
        )

    def decoded(self) -> np.ndarray[Any, Any]:
        """Floats if every column is; otherwise objects, with None for a missing label or time."""
        if self.all_floats:
            return self.codes
        cells = np.empty(self.codes.shape, dtype=object)
        for position in range(len(self.names)):
            cells[:, position] = self.column(position).decoded()
        return cells


def measured(unit: Unit, values: AnyArray, present: AnyArray) -> Shown:
    """A column of the exact `values` of the rows that are `present`."""
    codes = np.full(len(present), np.nan)
    codes[present], quantity = Quantity(unit).encode(unit.cells(values), values)
    return Shown(codes, quantity=quantity)


def _needs_describing(column: Column) -> bool:
    return column.labels is not None or bool(column.storage.quantity or column.storage.stores_zeros)


def _are_flags(labels: Sequence[Hashable]) -> bool:
    """Both booleans stay, so that True is always 1. They tell nothing about any row."""
    return len(labels) == 2 and all(isinstance(label, bool | np.bool_) for label in labels)


def _shown(column: Column, cells: FloatArray) -> Shown:
    if column.labels is not None:
        return _shown_labels(column, cells)
    quantity, present = column.storage.quantity, ~np.isnan(cells)
    if quantity and (column.times or (np.abs(cells) >= LARGEST_EXACT_INTEGER).any()):
        values = quantity.values(cells[present])
        exact = quantity.unboxed(values) if present.any() else None
        if exact and quantity.holds(cells):
            return measured(*exact, present)
        if column.times:
            return Shown(cells, quantity=Quantity(quantity.unit))
    return Shown(np.where(cells == STORED_ZERO, 0, cells))


def _shown_labels(column: Column, cells: FloatArray) -> Shown:
    labels = tuple(x if isinstance(x, Hashable) else _vector_text(x) for x in column.plain_labels)
    if _are_flags(labels[:2]) and all(map(is_missing, labels[2:])):
        return Shown(cells, labels).keeping([0, 1])
    used = np.unique(cells[~np.isnan(cells)]).astype(int).tolist()
    used = [position for position in used if not is_missing(labels[position])]
    dtype = column.storage.dtype
    if column.storage.categories is not None and getattr(
        dtype, "ordered", column.kind == "ordered"
    ):
        return Shown(cells, labels, tuple(range(len(labels)))).keeping(used)
    return Shown(cells, labels).keeping(sorted(used, key=lambda i: name_order(labels[i])))


def _vector_text(vector: Any) -> str:
    return str(np.asarray(vector).tolist())
