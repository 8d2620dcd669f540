"""A function of some columns as a sum of small tables, read by linear interpolation.

An *axis* places one column among its knots or levels. A *term* is a table over no axis (the
intercept), one (a main effect) or two (an interaction).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import Self

import numpy as np

from flowshap.learn.smooth.packed import LEVELS, PackedBasis, PackedTerms
from flowshap.types import BoolArray, FloatArray, IntArray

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
        from flowshap.learn.smooth.kernels import product_of_forms

        return product_of_forms(_owned(self.forms), _owned(rows.T), 0, len(rows))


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

        return evaluate(*self._packed, _owned(rows.T)).T

    def output(self, line: int) -> dict[Term, FloatArray]:
        """One output's tables, as `join` takes them."""
        tables = np.split(self.coefficients[line], self._starts[1:])
        return dict(zip(self.terms, tables, strict=True))

    @cached_property
    def _starts(self) -> IntArray:
        sizes = [prod(len(self.axes[axis].knots) for axis in term) for term in self.terms]
        return np.cumsum([0, *sizes[:-1]])

    @cached_property
    def _packed(self) -> tuple[PackedTerms, FloatArray, BoolArray]:
        starts = self._starts
        packed = _pack(self.axes, dict(zip(self.terms, starts, strict=True)))
        used = np.logical_or.reduceat(self.coefficients.T != 0, starts)
        owners = starts.searchsorted(packed.entries[:, 0], "right") - 1
        return packed, _owned(self.coefficients), np.ascontiguousarray(used[owners])


def design_of(axes: Sequence[Axis], starts: Mapping[Term, int], rows: FloatArray) -> PackedBasis:
    """`starts` say where each term's table begins among the parameters."""
    from flowshap.learn.smooth.kernels import design

    return PackedBasis(*design(_pack(axes, starts), _owned(rows.T)))


def along(cells: FloatArray, knots: FloatArray, values: FloatArray) -> FloatArray:
    """Linear interpolation that runs on straight past the ends."""
    from flowshap.learn.smooth.kernels import interpolate

    return interpolate(*map(_owned, (np.ravel(cells), knots, values))).reshape(np.shape(cells))


def _pack(axes: Sequence[Axis], starts: Mapping[Term, int]) -> PackedTerms:
    used = sorted({axis for term in starts for axis in term})
    forms = [own for axis in used if (own := axes[axis].forms) is not None]
    derived = iter(range(-len(forms), 0))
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
        np.cumsum([0, *map(len, forms)], dtype=np.intp),
        np.vstack(forms) if forms else np.empty((0, 0)),
    )


def _owned(array: FloatArray) -> FloatArray:
    """Always the same kind of array, so that each kernel is compiled once."""
    array = np.ascontiguousarray(array, np.float64)
    return array if array.flags.writeable else array.copy()
