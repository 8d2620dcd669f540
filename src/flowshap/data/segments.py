"""Rows that are arrays, such as sequences and images, as the columns of a table.

A row of few cells is flattened, so that every approach can model it. A larger one would take too
much memory that way. It gets a column for each segment, which numbers the segment's contents.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from flowshap import limits
from flowshap.data.tensors import from_tensor
from flowshap.errors import FlowshapError
from flowshap.types import AnyArray, Frame, IntArray


@dataclass(frozen=True, eq=False)
class Segments:
    of_cell: IntArray
    """Shaped as one row: the position of each cell's segment in `names`."""
    names: tuple[str, ...]
    contents: tuple[AnyArray, ...] | None = None
    """For large rows, each segment's distinct contents, as codes x cells."""

    @classmethod
    def of(cls, shape: tuple[int, ...], groups: Any) -> Self:
        """`groups` holds a label for each cell of a row. Without it, each cell is a segment."""
        size = int(np.prod(shape))
        if groups is None:
            limits.SEGMENTS.check(size, f"With no `groups`, a row of shape {shape}")
            names, of_cell = [str(list(cell)) for cell in np.ndindex(shape)], np.arange(size)
        else:
            labels, of_cell = np.unique(_labels(groups, shape), return_inverse=True)
            limits.SEGMENTS.check(len(labels), "`groups`")
            names = [x if isinstance(x, str) else f"segment {x}" for x in labels.tolist()]
        segments = cls(of_cell.reshape(shape).astype(np.int32), tuple(names))
        if size <= limits.FEATURES.most:
            return segments
        return replace(segments, contents=tuple(np.empty((0, n), bool) for n in segments.sizes))

    @cached_property
    def sizes(self) -> IntArray:
        return np.bincount(self.of_cell.ravel())

    @property
    def columns(self) -> list[IntArray]:
        """Those of each segment in the table."""
        return self._cells if self.contents is None else [*np.arange(len(self.names))[:, None]]

    def rows_of(self, data: Frame, role: str) -> AnyArray:
        """As rows x the shape of a row, also where `data` is one row alone."""
        array, shape = as_array(data, role), self.of_cell.shape
        if shape not in (array.shape, array.shape[1:]):
            raise FlowshapError(
                f"The background's rows have shape {shape}, but {role} has shape {array.shape}. "
                "Give both with rows on the first axis, and the same shape after it."
            )
        return array.reshape(-1, *shape)

    def to_table(self, data: Frame, role: str) -> tuple[AnyArray, Self]:
        """Rows x columns, and the segments that turn those back into arrays."""
        flat = self.rows_of(data, role).reshape(-1, self.of_cell.size)
        if self.contents is None or not len(flat):
            return flat, self
        pairs = zip(self.contents, self._cells, strict=True)
        codes, contents = zip(*(_coded(known, flat[:, own]) for known, own in pairs), strict=True)
        return np.array(codes, dtype=np.float64).T, replace(self, contents=contents)

    def to_arrays(self, table: Frame) -> Frame:
        if self.contents is not None:
            pairs = zip(self.contents, table.T.astype(np.intp), strict=True)
            table = np.hstack([own[codes] for own, codes in pairs]).take(self._places, axis=1)
        return table if self.of_cell.ndim == 1 else table.reshape(-1, *self.of_cell.shape)

    @cached_property
    def _cells(self) -> list[IntArray]:
        return np.split(np.argsort(self.of_cell, None, "stable"), np.cumsum(self.sizes)[:-1])

    @cached_property
    def _places(self) -> IntArray:
        return np.argsort(np.concatenate(self._cells))


def count_axes(data: Any) -> int:
    """Of an array, a tensor, or a list of those; 0 for anything else."""
    if isinstance(data, list | tuple):
        return 1 + count_axes(data[0]) if data else 1
    return len(data.shape) if hasattr(data, "dtype") and not hasattr(data, "tocsc") else 0


def is_segmented(background: Frame, groups: Any) -> bool:
    """Whether its rows have several axes, or have one and come with an array of labels."""
    labelled = groups is not None and not isinstance(groups, Mapping)
    return count_axes(background) > (0 if labelled else 2)


def with_row_axis(background: Frame, rows: Frame) -> Frame:
    """For explained rows of several axes, a background of one row may lack the first."""
    return [background] if count_axes(background) < count_axes(rows) else background


def as_array(data: Frame, role: str) -> AnyArray:
    parts = [*map(from_tensor, data)] if isinstance(data, list | tuple) else from_tensor(data)
    try:
        array: AnyArray = np.asarray(parts)
    except ValueError:
        raise FlowshapError(f"The rows of {role} differ in shape. Pad them to one.") from None
    if array.dtype.kind not in "biuf":
        raise FlowshapError(f"The cells of {role} must be numbers, but have dtype {array.dtype}.")
    return array


def _labels(groups: Any, shape: tuple[int, ...]) -> AnyArray:
    """Labels are broadcast as in NumPy. Failing that they may match the first axes, as those of an
    image's pixels do where its channels come last."""
    labels = np.asarray(from_tensor(groups))
    if labels.dtype.kind == "f" and np.isfinite(labels).all() and not (labels % 1).any():
        labels = labels.astype(np.int64)
    if labels.dtype == object and all(isinstance(label, str) for label in labels.flat):
        labels = labels.astype(str)
    if labels.dtype.kind not in "biuU" or not labels.ndim:
        raise FlowshapError(
            f"For rows of shape {shape}, `groups` is an array that gives each cell the label of "
            "its segment, as a whole number or as text."
        )
    for tried in (labels, labels.reshape(labels.shape + (1,) * (len(shape) - labels.ndim))):
        try:
            return np.broadcast_to(tried, (1, *shape)).reshape(shape)
        except ValueError:
            continue
    raise FlowshapError(
        f"`groups` has shape {labels.shape}, which does not broadcast to a row's, {shape}. All "
        "rows share one set of segments, so explain rows that have their own one at a time."
    )


def _coded(known: AnyArray, given: AnyArray) -> tuple[IntArray, AnyArray]:
    """The codes of `given`, and the contents that they number: the known ones, then the new ones
    in a fixed order. Equal contents share a code, so that swapping them costs no model row."""
    _, first, inverse = np.unique(_as_bytes(given), return_index=True, return_inverse=True)
    contents = np.vstack([known, given[first]])
    _, earliest, which = np.unique(_as_bytes(contents), return_index=True, return_inverse=True)
    return earliest[which][len(known) + inverse], contents


def _as_bytes(lines: AnyArray) -> AnyArray:
    return np.ascontiguousarray(lines).view(f"V{lines.shape[1] * lines.itemsize}").ravel()
