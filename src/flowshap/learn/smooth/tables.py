"""A function of some columns as a sum of small tables, read by linear interpolation.

An *axis* places one column among its knots or levels. A *term* is a table over no axis (the
intercept), one (a main effect) or two (an interaction).
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import Self

import numpy as np

from flowshap.learn.smooth.packed import LEVELS, PackedBasis, PackedTerms
from flowshap.types import BoolArray, FloatArray

Term = tuple[int, ...]
"""Positions of axes."""


@dataclass(frozen=True, eq=False)
class Axis:
    column: int
    mode: int
    knots: FloatArray
    forms: FloatArray | None = None
    """If set, the axis is not of one column but of a product of linear forms in them all. Each
    form is a line of slopes and then an intercept."""

    def cells(self, rows: FloatArray) -> FloatArray:
        if self.forms is None:
            return rows[:, self.column]
        cells = np.ones(len(rows))
        for *slopes, intercept in self.forms:
            cells *= sum((w * rows[:, i] for i, w in enumerate(slopes) if w), intercept)
        return cells


@dataclass(frozen=True, eq=False)
class Tables:
    axes: tuple[Axis, ...]
    terms: tuple[Term, ...]
    coefficients: FloatArray
    """Outputs x the terms' tables, end to end."""

    @classmethod
    def join(cls, axes: Sequence[Axis], outputs: Sequence[Mapping[Term, FloatArray]]) -> Self:
        """Each output gives the tables that it has."""
        sizes = {term: len(table) for own in outputs for term, table in own.items()}
        terms = tuple(sorted(sizes))
        lines = [[own.get(term, np.zeros(sizes[term])) for term in terms] for own in outputs]
        return cls(tuple(axes), terms, np.array([np.concatenate(line) for line in lines]))

    def predict(self, rows: FloatArray) -> FloatArray:
        """Rows x outputs."""
        from flowshap.learn.smooth.kernels import evaluate

        cells = _cells(self.axes, self.terms, rows)
        packed, used = self._packed
        return evaluate(packed, _owned(self.coefficients), used, cells).T

    @cached_property
    def _packed(self) -> tuple[PackedTerms, BoolArray]:
        sizes = [prod(len(self.axes[axis].knots) for axis in term) for term in self.terms]
        starts = np.cumsum([0, *sizes[:-1]])
        packed = _pack(self.axes, dict(zip(self.terms, starts, strict=True)))
        used = np.logical_or.reduceat(self.coefficients.T != 0, starts)
        return packed, np.ascontiguousarray(
            used[starts.searchsorted(packed.entries[:, 0], "right") - 1]
        )


def design_of(axes: Sequence[Axis], starts: Mapping[Term, int], rows: FloatArray) -> PackedBasis:
    """`starts` say where each term's table begins among the parameters."""
    from flowshap.learn.smooth.kernels import design

    return PackedBasis(*design(_pack(axes, starts), _cells(axes, starts, rows)))


def along(cells: FloatArray, knots: FloatArray, values: FloatArray) -> FloatArray:
    """Linear interpolation that runs on straight past the ends."""
    from flowshap.learn.smooth.kernels import interpolate

    return interpolate(*map(_owned, (np.ravel(cells), knots, values))).reshape(np.shape(cells))


def _used(terms: Iterable[Term]) -> list[int]:
    return sorted({axis for term in terms for axis in term})


def _cells(axes: Sequence[Axis], terms: Iterable[Term], rows: FloatArray) -> FloatArray:
    """Columns x rows, then a line for each axis in use that is of no one column."""
    derived = [axes[axis].cells(rows) for axis in _used(terms) if axes[axis].forms is not None]
    return _owned(np.vstack([rows.T, *derived]) if derived else rows.T)


def _pack(axes: Sequence[Axis], starts: Mapping[Term, int]) -> PackedTerms:
    used = _used(starts)
    derived = iter(range(-sum(axes[axis].forms is not None for axis in used), 0))
    lines = [axes[axis].column if axes[axis].forms is None else next(derived) for axis in used]
    corners = {-1: [(-1, 0)]} | {
        axis: [(place, side) for side in range(1 if axes[axis].mode == LEVELS else 2)]
        for place, axis in enumerate(used)
    }
    entries = []
    for term, start in starts.items():
        first, second = (-1, -1, *term)[-2:]
        stride = len(axes[second].knots) if term else 0
        for (a, side_a), (b, side_b) in product(corners[first], corners[second]):
            entries.append((start + stride * side_a + side_b, stride, a, side_a, b, side_b))
    knots = [axes[axis].knots for axis in used]
    return PackedTerms(
        np.array(lines, dtype=np.intp),
        np.array([axes[axis].mode for axis in used], dtype=np.intp),
        np.cumsum([0, *map(len, knots)], dtype=np.intp),
        np.concatenate([np.empty(0), *knots]),
        np.array(entries, dtype=np.intp),
    )


def _owned(array: FloatArray) -> FloatArray:
    """Always the same kind of array, so that each kernel is compiled once."""
    array = np.ascontiguousarray(array, np.float64)
    return array if array.flags.writeable else array.copy()
