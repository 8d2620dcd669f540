"""The one form that data takes inside flowshap: a float matrix, rows by columns.

A column of numbers holds its numbers. Any other column holds positions in its `labels`. NaN is
missing in both. Columns stand in name order and unordered labels are sorted, so that no result
depends on how the caller happened to arrange a frame.
"""

import re
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Number
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from flowshap.data.table import RawColumn, Storage, Table
from flowshap.data.writers import WRITERS
from flowshap.errors import FlowshapError, require_known
from flowshap.types import BoolArray, FloatArray, Frame, Name

Kind = Literal["numeric", "ordered", "unordered"]


def name_order(name: Hashable) -> tuple[Any, ...]:
    """A sort key for names and labels of any mix of types, with x2 before x10."""
    if isinstance(name, int | float):
        return (0, name)
    parts = re.split(r"([0-9]{1,18})", str(name))
    return (1, [int(part) if i % 2 else part for i, part in enumerate(parts)], str(name))


@dataclass(frozen=True)
class Column:
    name: Name
    kind: Kind
    """Two-valued columns count as ordered."""
    levels: tuple[float, ...]
    """For a categorical column, the cells seen when the schema was made, in ascending order."""
    labels: tuple[Hashable, ...] | None
    """What cells stand for, or None if they are the numbers themselves. Labels first met in
    explained rows come last and are not among the `levels`."""
    storage: Storage

    @property
    def categorical(self) -> bool:
        return self.kind != "numeric"

    def label(self, cell: float) -> Hashable:
        if np.isnan(cell):
            return None
        return float(cell) if self.labels is None else self.labels[int(cell)]

    def encode(self, raw: RawColumn, role: str, library: str) -> tuple[FloatArray, Self]:
        """The cells of `raw`, and this column widened, if need be, to hold them."""
        if self.labels is None:
            cells = raw.cells if raw.labels is None else self._as_numbers(raw, role)
            labels = None
        else:
            cells, labels = _as_positions(raw, self.labels)
            self._refuse_strangers(labels[len(self.labels) :], role)
        storage = self.storage
        if raw.storage.has_missing and not storage.has_missing and labels is not None:
            missing = raw.storage.missing if storage.missing is not None else None
            storage = replace(storage, has_missing=True, missing=missing)
        if storage.single_precision and not np.array_equal(
            cells.astype(np.float32), cells, equal_nan=True
        ):
            storage = replace(storage, dtype=WRITERS[library].double(), single_precision=False)
        if labels == self.labels and storage is self.storage:
            return cells, self
        return cells, replace(self, labels=labels, storage=storage)

    def _refuse_strangers(self, new: Sequence[Hashable], role: str) -> None:
        """The column's dtype would turn a label of another sort into something else: "no" into
        True, or 1 into "1.0"."""
        sorts = {_sort_of(label) for label in self.labels or ()} if new else set()
        for label in new:
            if sorts and _sort_of(label) not in sorts:
                raise FlowshapError(
                    f"Column {self.name!r} should hold {' or '.join(sorted(sorts))}, but {role} "
                    f"has {label!r} in it. Give the column one dtype in all your data."
                )

    def _as_numbers(self, raw: RawColumn, role: str) -> FloatArray:
        labels = raw.labels or ()
        for label in labels:
            if not isinstance(label, int | float):
                raise FlowshapError(
                    f"Column {self.name!r} should hold numbers, but {role} has {label!r} in it."
                )
        return look_up(raw.cells, np.array(labels, dtype=np.float64))


@dataclass(frozen=True, eq=False)
class Schema:
    columns: tuple[Column, ...]
    library: str

    @classmethod
    def read(
        cls,
        table: Table,
        names: Iterable[Name],
        categorical: Collection[Name] = (),
        fitted: Iterable[Column] = (),
    ) -> tuple[Self, FloatArray]:
        """Describe and encode the named columns. Those in `fitted` keep their kind and codes."""
        ordered_names = sorted(set(names), key=name_order)
        require_known(categorical, ordered_names, "a column that is used, so not categorical")
        earlier = {column.name: column for column in fitted}
        columns, rows = [], np.empty((len(ordered_names), table.n_rows))
        for position, name in enumerate(ordered_names):
            raw = table.column(name)
            if name in earlier:
                column = _stored_as(earlier[name], raw)
            else:
                column = _describe(name, raw, name in categorical)
            rows[position], column = column.encode(raw, table.role, table.library)
            columns.append(column)
        return cls(tuple(columns), table.library), rows.T

    @cached_property
    def names(self) -> tuple[Name, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def positions(self) -> dict[Name, int]:
        return {name: position for position, name in enumerate(self.names)}

    @property
    def capacity(self) -> list[tuple[Any, ...]]:
        """All that `encode` can widen."""
        return [
            (c.labels, c.storage.has_missing, type(c.storage.missing), c.storage.single_precision)
            for c in self.columns
        ]

    def encode(self, table: Table) -> tuple[FloatArray, Self]:
        """The table's rows, and this schema or, if they hold new labels, a wider one."""
        columns, rows = [], np.empty((len(self.columns), table.n_rows))
        for position, column in enumerate(self.columns):
            rows[position], widened = column.encode(
                table.column(column.name), table.role, self.library
            )
            columns.append(widened)
        unchanged = all(new is old for new, old in zip(columns, self.columns, strict=True))
        return rows.T, self if unchanged else replace(self, columns=tuple(columns))

    def decode(self, rows: FloatArray, positions: Sequence[int]) -> Frame:
        """A new frame, as the caller would hold it, with the columns at `positions`."""
        names = [self.names[position] for position in positions]
        if self._all_doubles:
            matrix = rows.T[list(positions)].T
            plain = self.library == "numpy"
            return matrix if plain else pd.DataFrame(matrix, columns=names, copy=False)
        columns = [self._decode_column(position, rows[:, position]) for position in positions]
        return WRITERS[self.library].frame(names, columns)

    def describe_row(self, row: FloatArray) -> str:
        cells = zip(self.columns, row, strict=True)
        return ", ".join(f"{column.name}={column.label(cell)!r}" for column, cell in cells)

    def _decode_column(self, position: int, cells: FloatArray) -> Any:
        column, writer = self.columns[position], WRITERS[self.library]
        if column.labels is None:
            return writer.numbers(cells, column.storage)
        codes = np.fmin(cells, len(column.labels)).astype(np.intp)  # missing comes last
        return writer.take(self._native_levels[position], codes)

    @cached_property
    def _native_levels(self) -> dict[int, Any]:
        return {
            position: WRITERS[self.library].levels(column.labels, column.storage)
            for position, column in enumerate(self.columns)
            if column.labels is not None
        }

    @cached_property
    def _all_doubles(self) -> bool:
        dtypes = [column.storage.dtype for column in self.columns]
        plain = all(isinstance(dtype, np.dtype) and dtype == np.float64 for dtype in dtypes)
        return plain and not self._native_levels


def differ(one: FloatArray, other: FloatArray) -> BoolArray:
    """Cell by cell, where missing equals missing and differs from every value."""
    return np.asarray((one != other) & ~(np.isnan(one) & np.isnan(other)))


def look_up(codes: FloatArray, table: FloatArray) -> FloatArray:
    """`table[codes]`, with NaN where a code is missing or past the table's end."""
    return np.append(table, np.nan)[np.fmin(codes, len(table)).astype(np.intp)]


def _sort_of(label: Hashable) -> str:
    if isinstance(label, bool | np.bool_):
        return "booleans"
    if isinstance(label, Number):
        return "numbers"
    return "text" if isinstance(label, str) else "dates or other objects"


def _describe(name: Name, raw: RawColumn, categorical: bool) -> Column:
    labels = raw.labels
    if labels is None:
        seen = np.unique(raw.cells)
    else:
        labels = labels if raw.ordered else tuple(sorted(labels, key=name_order))
        seen = np.unique(_as_positions(raw, labels)[0])
    seen = seen[~np.isnan(seen)]
    if raw.ordered or len(seen) == 2:
        return Column(name, "ordered", tuple(seen.tolist()), labels, raw.storage)
    if labels is not None or categorical:
        return Column(name, "unordered", tuple(seen.tolist()), labels, raw.storage)
    return Column(name, "numeric", (), None, raw.storage)


def _stored_as(column: Column, raw: RawColumn) -> Column:
    """A column described on other data, to be handed to the model the way `raw` is held."""
    if column.labels is None and raw.storage.categories is not None:
        raise FlowshapError(
            f"Column {column.name!r} held plain numbers when the graph was fitted, but is a "
            "category now. Fit the graph on data with the same dtypes."
        )
    if column.labels is not None and raw.labels is None:
        return column  # such as a lone background row whose label is missing
    return replace(column, storage=raw.storage)


def _as_positions(
    raw: RawColumn, labels: tuple[Hashable, ...]
) -> tuple[FloatArray, tuple[Hashable, ...]]:
    """Positions in `labels`, which grow by any that are new."""
    codes, own = raw.cells, raw.labels
    if own is None:
        distinct, inverse = np.unique(codes, return_inverse=True)
        codes = np.where(np.isnan(codes), np.nan, inverse)
        own = tuple(distinct[~np.isnan(distinct)].tolist())
    known = set(labels)
    labels += tuple(sorted((label for label in own if label not in known), key=name_order))
    position = {label: index for index, label in enumerate(labels)}
    return look_up(codes, np.array([position[label] for label in own], np.float64)), labels
