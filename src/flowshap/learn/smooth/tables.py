"""A function of some columns as a sum of small tables, read by linear interpolation.

An *axis* places one column among its knots or levels. A *term* is a table over no axis (the
intercept), one (a main effect) or two (an interaction).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, product
from math import prod
from typing import Self

import numpy as np

from flowshap.arrays import plain
from flowshap.learn.smooth.packed import LEVELS, PackedBasis, PackedTerms
from flowshap.types import FloatArray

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
        from flowshap.learn.smooth.table_kernels import multiply_forms

        room = np.empty((2, len(rows)))
        multiply_forms(plain(self.forms), plain(rows.T), len(rows), room)
        return np.asarray(room[0])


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
        index, value = design_of(self.axes, starts_of(self.axes, self.terms)[0], rows)
        return np.asarray(np.einsum("re,ore->ro", value, self.coefficients[:, index]))


def starts_of(axes: Sequence[Axis], terms: Sequence[Term]) -> tuple[dict[Term, int], int]:
    """Where each term's table begins when they are laid end to end, and where the last ends."""
    sizes = (prod(len(axes[axis].knots) for axis in term) for term in terms)
    *starts, end = accumulate(sizes, initial=0)
    return dict(zip(terms, starts, strict=True)), end


def design_of(axes: Sequence[Axis], starts: Mapping[Term, int], rows: FloatArray) -> PackedBasis:
    """`starts` say where each term's table begins among the parameters."""
    from flowshap.learn.smooth.table_kernels import design

    return PackedBasis(*design(pack(axes, starts), plain(rows)))


def along(cells: FloatArray, knots: FloatArray, values: FloatArray) -> FloatArray:
    """Linear interpolation that runs on straight past the ends."""
    from flowshap.learn.smooth.table_kernels import interpolate

    return interpolate(*map(plain, (np.ravel(cells), knots, values))).reshape(np.shape(cells))


def pack(axes: Sequence[Axis], starts: Mapping[Term, int]) -> PackedTerms:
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
