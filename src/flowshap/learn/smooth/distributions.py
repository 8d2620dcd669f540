"""A node's distribution given its causes, ready to run, in one version or in several.

All the parts of all the versions are read as one set of tables, so that each cause is placed on
its axes once.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from flowshap.arrays import plain
from flowshap.learn.smooth.packed import OUTPUT_LANES, PackedVersions
from flowshap.learn.smooth.tables import Tables, pack, starts_of
from flowshap.types import FloatArray, IntArray


class Parts(NamedTuple):
    sides: IntArray
    """Those of the `Dichotomies` that give its levels' chances. It may have none."""
    tables: Sequence[Tables]
    """The dichotomies' own, if there are any, and then those of a location and a log scale."""


class Distributions:
    def __init__(self, versions: Sequence[Parts], tagged: bool = False) -> None:
        """With `tagged`, a result ends in its version's number."""
        from flowshap.vectors import lane_zeros

        parts = [tables for version in versions for tables in version.tables]
        # They share one list of axes, which only ever grew.
        axes = max((part.axes for part in parts), key=len)
        starts, end = starts_of(axes, sorted({term for part in parts for term in part.terms}))
        sizes = np.array(
            [(len(v.sides), sum(len(part.coefficients) for part in v.tables)) for v in versions]
        )
        n_vectors = -(-sizes[:, 1].max() // OUTPUT_LANES)
        tables = np.zeros((len(versions), n_vectors * OUTPUT_LANES, end))
        sides = np.zeros((len(versions), sizes[:, 0].max(), 2), dtype=np.intp)
        for number, version in enumerate(versions):
            sides[number, : len(version.sides)], first = version.sides, 0
            for part in version.tables:
                own, last = starts_of(axes, part.terms)
                lines = tables[number, first : (first := first + len(part.coefficients))]
                for term, (start, stop) in zip(own, pairwise([*own.values(), last]), strict=True):
                    at = starts[term]
                    lines[:, at : at + stop - start] = part.coefficients[:, start:stop]

        self._terms = terms = pack(axes, starts)
        firsts = np.array(list(starts.values()))
        has_term = np.logical_or.reduceat(tables.any(axis=1), firsts, axis=1)
        entries = has_term.take(firsts.searchsorted(terms.entries[:, 0], "right") - 1, axis=1)
        reads = (terms.entries[:, [2, 4], None] == np.arange(len(terms.column))).any(axis=1)
        vectors = lane_zeros((len(versions), n_vectors, end), OUTPUT_LANES)
        vectors["lanes"] = tables.reshape(len(versions), n_vectors, -1, end).swapaxes(2, 3)
        width = int((sizes[:, 1] + (sizes[:, 0] > 0)).max()) + tagged
        self._versions = PackedVersions(vectors, entries @ reads, entries, sizes, sides, width)

    def predict(self, rows: FloatArray) -> FloatArray:
        """Rows x (the levels' chances, if there are any, then each location and its scale). Among
        several versions, a row's last cell picks one. It is quickest if like ones come together."""
        from flowshap.learn.smooth.table_kernels import evaluate

        return evaluate(self._terms, self._versions, plain(rows))
