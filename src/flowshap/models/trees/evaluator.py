"""An ensemble's sum for many rows, each tree by the kernel that suits its size."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from flowshap.models.changes import Changes
from flowshap.models.trees.bins import BLOCK, Bins, bin_cells, bin_changes, follow_moves
from flowshap.models.trees.ensemble import Ensemble
from flowshap.models.trees.lookups import CompiledLookups
from flowshap.models.trees.sweep import MOST_LEAVES, Binner, Sweep
from flowshap.models.trees.walk import Walk
from flowshap.types import AnyArray, FloatArray

_CHUNK_ROWS = 16_384
"""Rows that are turned column-major at a time, where they do not come that way."""


@dataclass(frozen=True, eq=False)
class Evaluator:
    ensemble: Ensemble
    sweep: Sweep | None
    walk: Walk | None
    lookups: CompiledLookups | None = None
    """What gives the columns that symmetric trees read beyond the rows' own."""

    @classmethod
    def of(cls, ensemble: Ensemble, lookups: CompiledLookups | None = None) -> Self:
        roots = ensemble.roots
        if ensemble.value.shape[1] > 1:  # neighbours that add to one output share their lookups
            main_output = np.add.reduceat(np.abs(ensemble.value), roots).argmax(axis=1)
            roots = roots[np.argsort(main_output, kind="stable")]
        small = (ensemble.leaf_counts[roots] <= MOST_LEAVES) | ensemble.symmetric
        return cls(
            ensemble,
            Sweep.of(ensemble, roots[small]) if small.any() else None,
            None if small.all() else Walk.of(ensemble, roots[~small]),
            lookups,
        )

    @property
    def columns(self) -> set[int]:
        """Those of the rows that are read."""
        if lookups := self.lookups:
            return {*self.ensemble.splits} - {*lookups.inputs.tolist()} | lookups.columns
        return {*self.ensemble.splits}

    @property
    def row_nanoseconds(self) -> float:
        cost = 2.0
        if lookups := self.lookups:  # their planes are not binned
            cost += lookups.row_nanoseconds - 2 * len(lookups.inputs)
        if sweep := self.sweep:
            cost += 2 * (len(sweep.bins.columns) + len(sweep.tables))
            cost += 0.003 * len(sweep.steps) + 0.005 * len(sweep.conditions)
        if walk := self.walk:
            cost += 3.0 * walk.n_trees * float(np.log2(len(walk.nodes) / walk.n_trees))
        return cost

    def __call__(self, rows: FloatArray) -> FloatArray:
        """Rows x outputs."""
        if len(rows) > _CHUNK_ROWS and not rows.flags.f_contiguous:
            starts = range(0, len(rows), _CHUNK_ROWS)
            return np.concatenate([self(rows[start : start + _CHUNK_ROWS]) for start in starts])
        rows = np.asfortranarray(rows, dtype=np.float64)
        sums = np.repeat(self.ensemble.intercept[:, None], len(rows), axis=1)
        if self.sweep:
            self.sweep.add(sums, _binner(self.sweep.bins, self.lookups, rows))
        if self.walk:
            self.walk.add(_read_only(self.ensemble.recode(rows).T), sums)
        return sums.T

    @property
    def follows_changes(self) -> bool:
        return not (self.walk or self.lookups)

    def along(self, changes: Changes) -> FloatArray:
        """Rows x outputs, with no need to write the rows out. Only if it `follows_changes`."""
        assert self.sweep
        moves, new_row = bin_changes(
            self.sweep.bins, changes._replace(cells=_read_only(changes.cells.view()))
        )
        sums = np.repeat(self.ensemble.intercept[:, None], int(new_row[-1]) + 1, axis=1)
        self.sweep.add(sums, partial(follow_moves, moves))
        return sums.take(new_row, axis=1).T


def _binner(bins: Bins, lookups: CompiledLookups | None, rows: FloatArray) -> Binner:
    real = partial(bin_cells, bins, _read_only(rows.T))
    if not lookups:
        return real
    from flowshap.models.trees.lookup_kernels import fill_planes

    cells, n_real = lookups.cells(rows), bins.columns.searchsorted(rows.shape[1])

    def with_lookups(first: int, last: int, planes: AnyArray) -> None:
        real(first, last, planes)
        for start, own in zip(range(first, last, BLOCK), planes, strict=False):
            fill_planes(lookups.tables, cells, start, min(start + BLOCK, last), own[n_real:])

    return with_lookups


def _read_only(cells: FloatArray) -> FloatArray:
    """Always so, or numba would compile each kernel once for each kind of array."""
    cells.flags.writeable = False
    return cells
