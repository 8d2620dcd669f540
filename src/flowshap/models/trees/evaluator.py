"""An ensemble's sum for many rows, each tree by the kernel that suits its size."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from flowshap.models.trees.ensemble import Ensemble
from flowshap.models.trees.sweep import MOST_LEAVES, Sweep
from flowshap.models.trees.walk import Walk
from flowshap.types import FloatArray

_CHUNK_ROWS = 16_384
"""Rows that are turned column-major at a time, where they do not come that way."""


@dataclass(frozen=True, eq=False)
class Evaluator:
    ensemble: Ensemble
    sweep: Sweep | None
    walk: Walk | None

    @classmethod
    def of(cls, ensemble: Ensemble) -> Self:
        roots = ensemble.roots
        if ensemble.value.shape[1] > 1:  # neighbours that add to one output share their lookups
            main_output = np.add.reduceat(np.abs(ensemble.value), roots).argmax(axis=1)
            roots = roots[np.argsort(main_output, kind="stable")]
        small = (ensemble.leaf_counts[roots] <= MOST_LEAVES) | ensemble.symmetric
        return cls(
            ensemble,
            Sweep.of(ensemble, roots[small]) if small.any() else None,
            None if small.all() else Walk.of(ensemble, roots[~small]),
        )

    @property
    def row_nanoseconds(self) -> float:
        cost = 2.0
        if sweep := self.sweep:
            cost += 2 * len(sweep.bins.columns) + 0.02 * len(sweep.steps) + 2 * len(sweep.tables)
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
            self.sweep.add(_read_only(rows.T), sums)
        if self.walk:
            self.walk.add(_read_only(self.ensemble.recode(rows).T), sums)
        return sums.T


def _read_only(cells: FloatArray) -> FloatArray:
    """Always so, or numba would compile each kernel once for each kind of array."""
    cells.flags.writeable = False
    return cells
