"""The one form that data takes inside flowshap: a float matrix, rows by columns.

A column of numbers holds its numbers, and one of dates or durations their seconds. Any other
column holds positions in its `labels`. NaN is missing in all. Columns stand in name order and
unordered labels are sorted, so that no result depends on how the caller arranged a frame.
"""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from flowshap.data.columns import RawColumn, Storage, read_column
from flowshap.data.labels import (
    Labels,
    as_positions,
    is_missing,
    keeps_objects,
    labels_at,
    look_up,
    name_order,
    plain,
    sort_of,
)
from flowshap.data.quantities import Quantity
from flowshap.data.segments import Segments
from flowshap.data.table import FRAMES, SPARSE, Table
from flowshap.data.tensors import TensorType
from flowshap.data.units import Unit
from flowshap.data.widening import NoCommonDtype, fit_into
from flowshap.data.writers import WRITERS
from flowshap.errors import FlowshapError, require_known
from flowshap.types import AnyArray, BoolArray, FloatArray, Frame, Name

Kind = Literal["numeric", "ordered", "unordered"]


@dataclass(frozen=True)
class Column:
    name: Name
    kind: Kind
    """Two-valued columns count as ordered."""
    levels: tuple[float, ...]
    """For a categorical column, the cells seen when the schema was made, in ascending order."""
    labels: tuple[Hashable, ...] | None
    """What cells stand for, or None if they are numbers or times. Labels first met in
    explained rows come last and are not among the `levels`."""
    storage: Storage
    step: float = 0
    """Real cells are multiples of this, unless it is 0: 1 for integers, 86,400 for whole days."""

    @property
    def categorical(self) -> bool:
        return self.kind != "numeric"

    @property
    def times(self) -> Quantity | None:
        """For a column of dates, durations or periods, the way from its cells to those."""
        quantity = self.storage.quantity
        return quantity if self.labels is None and quantity and quantity.unit.is_time else None

    @property
    def plain_labels(self) -> list[Any]:
        """As the caller wrote them. Two may compare equal, and one may mark missing cells."""
        return [plain(label) for label in self.labels or ()]

    def label(self, cell: float) -> Hashable:
        if np.isnan(cell):
            return None
        if self.labels is not None:
            return plain(self.labels[int(cell)])  # type: ignore[no-any-return]
        quantity = self.storage.quantity
        return quantity.objects(np.array([cell]))[0] if quantity else float(cell)

    def as_labels(self, cells: FloatArray) -> AnyArray:
        """Objects, with None for a missing cell."""
        return labels_at(cells, self.plain_labels)

    def as_times(self, cells: FloatArray) -> Any:
        """For a user's function: a pandas index of timestamps, dates, durations or periods."""
        times = self.times
        assert times is not None
        if times.boxed:
            return pd.Index(times.objects(cells).tolist())
        return times.unit.index(times.values(cells)).where(~np.isnan(cells))

    def from_times(self, values: AnyArray, role: str) -> FloatArray:
        """The cells of times that a user's function gave."""
        raw = replace(read_column(values, Storage(values.dtype)), loose=True)
        return self.encode(raw, role)[0]

    def encode(self, raw: RawColumn, role: str) -> tuple[FloatArray, Self]:
        """The cells of `raw`, and this column widened, if need be, to hold them."""
        plain_floats = raw.finite and self.labels is None and not raw.storage.stores_zeros
        if plain_floats and raw.storage.number_type is self.storage.number_type:
            return raw.cells, self
        storage, labels = _noting_gaps(self.storage, raw, self.labels is not None), self.labels
        if labels is None:
            cells, storage = self._encode_quantities(raw, storage, role)
        else:
            cells, labels = as_positions(raw.as_labels(), labels, storage)
            if not keeps_objects(raw, storage):
                self._refuse_strangers(labels[len(self.labels or ()) :], role)
        if storage is self.storage and len(labels or ()) == len(self.labels or ()):
            return cells, self
        return cells, replace(self, labels=labels, storage=storage)

    def _encode_quantities(
        self, raw: RawColumn, storage: Storage, role: str
    ) -> tuple[FloatArray, Storage]:
        if not keeps_objects(raw, storage) or all(map(is_missing, raw.labels or ())):
            raw = raw.as_quantities()
        if raw.labels is not None:
            present = [plain(label) for label in raw.labels if not is_missing(label)]
            stranger = min(present, key=lambda label: not isinstance(label, str | bool))
            raise FlowshapError(
                f"Column {self.name!r} should hold {storage.sort}, but {role} has {stranger!r} "
                "in it. Give the column one dtype in all your data."
            )
        if raw.storage.sort != storage.sort and not np.isnan(raw.cells).all():
            raise FlowshapError(
                f"Column {self.name!r} should hold {storage.sort}, but {role} has "
                f"{raw.storage.sort} in it. Give the column one dtype in all your data."
            )
        try:
            return fit_into(raw, storage)
        except NoCommonDtype:
            raise FlowshapError(
                f"Column {self.name!r} is {storage.dtype} in the background and "
                f"{raw.storage.dtype} in {role}, and neither dtype holds the values of both. "
                "Give the column one dtype in all your data."
            ) from None

    def _refuse_strangers(self, new: Sequence[Hashable], role: str) -> None:
        """The column's dtype would turn a label of another sort into something else: "no" into
        True, or 1 into "1.0"."""
        sorts = {sort_of(x) for x in self.plain_labels if not is_missing(x)} if new else set()
        for label in map(plain, new):
            if sorts and not is_missing(label) and sort_of(label) not in sorts:
                raise FlowshapError(
                    f"Column {self.name!r} should hold {' or '.join(sorted(sorts))}, but {role} "
                    f"has {label!r} in it. Give the column one dtype in all your data."
                )


@dataclass(frozen=True, eq=False)
class Schema:
    columns: tuple[Column, ...]
    library: str
    tensor: TensorType | None = None
    """Where the data came as a tensor."""
    segments: Segments | None = None
    """Where the columns stand for rows that are arrays."""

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
                rows[position], column = _stored_as(earlier[name], raw).encode(raw, table.role)
            else:
                rows[position], column = _describe(name, raw, table.role, name in categorical)
            columns.append(_reserving(column, rows[position]))
        return cls(tuple(columns), table.library, table.tensor, table.segments), rows.T

    @cached_property
    def names(self) -> tuple[Name, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def positions(self) -> dict[Name, int]:
        return {name: position for position, name in enumerate(self.names)}

    @property
    def capacity(self) -> list[tuple[Any, ...]]:
        """All that `encode` can widen."""
        return [(column.labels, *column.storage.identity) for column in self.columns]

    @property
    def sparse(self) -> bool:
        return self.library in SPARSE

    def encode(self, table: Table) -> tuple[FloatArray, Self]:
        """The table's rows, and this schema or, if they hold new labels, a wider one."""
        if table.sparse and not self.sparse:
            raise FlowshapError(
                f"{table.role} is sparse, but the background is not. To XGBoost a cell that is "
                "left out is missing and not 0, so give both in the form that the model takes."
            )
        if self._all_doubles and (doubles := table.doubles(self.names)) is not None:
            return doubles, self
        columns, rows = [], np.empty((len(self.columns), table.n_rows))
        for position, column in enumerate(self.columns):
            raw = table.column(column.name)
            if not table.named and self.library in FRAMES:  # an array has one dtype for all columns
                raw = replace(raw, loose=True)
            rows[position], widened = column.encode(raw, table.role)
            columns.append(widened)
        unchanged = all(new is old for new, old in zip(columns, self.columns, strict=True))
        return rows.T, self if unchanged else replace(self, columns=tuple(columns))

    def decode(self, rows: FloatArray, positions: Sequence[int]) -> Frame:
        """A new frame, as the caller would hold it, with the columns at `positions`."""
        names = [self.names[position] for position in positions]
        if self._all_doubles:
            matrix = rows.T[list(positions)].T
            if self.library == "numpy":
                return matrix
            return pd.DataFrame(matrix, columns=names, copy=False)
        columns = [self._decode_column(position, rows[:, position]) for position in positions]
        return WRITERS[self.library].frame(names, columns)

    def describe_row(self, row: FloatArray) -> str:
        cells = zip(self.columns, row, strict=True)
        return ", ".join(f"{column.name}={column.label(cell)!r}" for column, cell in cells)

    def _decode_column(self, position: int, cells: FloatArray) -> Any:
        column, writer = self.columns[position], WRITERS[self.library]
        storage = column.storage
        if column.labels is None:
            if storage.quantity and storage.quantity.holds(cells):
                return writer.exact(cells, storage.quantity, storage)
            return writer.numbers(cells, storage)
        if storage.number_type is not None:  # such as flags that this data holds as integers
            return writer.numbers(look_up(cells, np.array(column.labels, np.float64)), storage)
        codes = np.fmin(cells, len(column.labels)).astype(np.intp)  # missing comes last
        return writer.take(self._native_levels[position], codes)

    @cached_property
    def _native_levels(self) -> dict[int, Any]:
        return {
            position: WRITERS[self.library].levels(column.plain_labels, column.storage)
            for position, column in enumerate(self.columns)
            if column.labels is not None and column.storage.number_type is None
        }

    @cached_property
    def _all_doubles(self) -> bool:
        dtypes = [column.storage.dtype for column in self.columns]
        doubles = all(isinstance(dtype, np.dtype) and dtype == np.float64 for dtype in dtypes)
        return doubles and not self.sparse and all(column.labels is None for column in self.columns)


def differ(one: FloatArray, other: FloatArray) -> BoolArray:
    """Cell by cell, where missing equals missing and differs from every value."""
    return np.asarray((one != other) & ~(np.isnan(one) & np.isnan(other)))


def _noting_gaps(storage: Storage, raw: RawColumn, labelled: bool) -> Storage:
    """A column with no missing cells so far takes the marker of the first that it meets."""
    theirs = raw.storage
    if storage.has_missing or not theirs.has_missing:
        return storage
    missing = storage.missing
    if storage.holds_objects and theirs.holds_objects:
        missing = theirs.missing
    elif storage.library == theirs.library and storage.library in ("polars", "pyarrow"):
        missing = None if labelled else theirs.missing
    if not labelled and missing is storage.missing:
        return storage
    return replace(storage, has_missing=True, missing=missing)


def _describe(
    name: Name, raw: RawColumn, role: str, categorical: bool
) -> tuple[FloatArray, Column]:
    labels: Labels | None = None if raw.labels is None else ()
    if raw.ordered:
        flags = raw.storage.categories is None
        labels = _flags_like(raw.labels or ()) if flags else raw.labels
    cells, column = Column(name, "numeric", (), labels, raw.storage).encode(raw, role)
    seen = np.unique(cells)
    seen = seen[~np.isnan(seen)]
    if labels is None:
        quantity, number_type = column.storage.quantity, column.storage.number_type
        whole = number_type is not None and number_type.kind in "iu"
        column = replace(column, step=quantity.step(seen) if quantity else float(whole))
    if raw.ordered or len(seen) == 2:
        return cells, replace(column, kind="ordered", levels=tuple(seen.tolist()))
    if labels is not None or categorical:
        return cells, replace(column, kind="unordered", levels=tuple(seen.tolist()))
    return cells, column


def _flags_like(labels: Sequence[Hashable]) -> tuple[Hashable, ...]:
    """Both booleans, in the column's own type."""
    kind: Any = bool if any(type(label) is bool for label in labels) else np.bool_
    return kind(False), kind(True)


def _reserving(column: Column, cells: FloatArray) -> Column:
    quantity = column.storage.quantity
    if quantity is None:
        return column
    return replace(column, storage=replace(column.storage, quantity=quantity.reserving(cells)))


def _stored_as(column: Column, raw: RawColumn) -> Column:
    """A column described on other data, to be handed to the model the way `raw` is held."""
    ours, theirs = column.storage, raw.storage
    if column.labels is None and theirs.categories is not None:
        raise FlowshapError(
            f"Column {column.name!r} held plain {ours.sort} when the graph was fitted, but is a "
            "category now. Fit the graph on data with the same dtypes."
        )
    if column.labels is not None:
        return replace(column, storage=_labels_stored_as(column, raw))
    if raw.labels is None and theirs.sort == ours.sort:
        if ours.quantity and theirs.quantity and ours.quantity.form == theirs.quantity.form:
            theirs = replace(theirs, quantity=ours.quantity)  # so that both give the same cells
        return replace(column, storage=theirs)
    if column.times is None and raw.labels is not None:  # such as booleans, or only missing cells
        return replace(column, storage=replace(theirs, quantity=None))
    if ours.library == theirs.library or column.times is None:
        return column
    unit = column.times.unit
    dtype = WRITERS[theirs.library].dtype(unit)
    storage = Storage(dtype, quantity=Quantity(unit), library=theirs.library)
    return replace(column, storage=storage)


def _labels_stored_as(column: Column, raw: RawColumn) -> Storage:
    ours, theirs = column.storage, replace(raw.storage, quantity=None)
    if raw.labels is not None or theirs.holds_objects:
        return theirs
    # `raw` cannot tell how the model takes its labels if its cells are all missing, or are the
    # numbers of a lone row.
    tells = not np.isnan(raw.cells).all() and not raw.loose
    if ours.library == theirs.library and (ours.categories is not None or not tells):
        return ours
    if raw.storage.quantity and raw.storage.quantity.unit.is_time:
        return theirs
    if all(isinstance(label, Real) for label in column.labels or ()):
        return theirs
    dtype = WRITERS[theirs.library].dtype(Unit(np.dtype(object)))
    return Storage(dtype, has_missing=True, library=theirs.library)
