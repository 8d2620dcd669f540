"""Exact marginal values for a sum of trees, at a cost of rows + background."""

from itertools import pairwise

import numpy as np

from flowshap.engine.problem import Problem
from flowshap.limits import BATCH_CELLS
from flowshap.models.trees import UnsupportedTrees
from flowshap.models.trees.terms import MOST_PLAYERS_ON_A_PATH, Counts, Terms
from flowshap.sampling.estimate import Estimate
from flowshap.types import FloatArray, IntArray

_PATTERNS_PER_PART = 1 << 22
_PATTERNS_KEPT = 1 << 24
"""Past this many, the background's patterns are counted again for each chunk of rows."""

_STEPS_PER_CHUNK = 1 << 31
_CHUNK_ROWS = (512, 8192)
"""Longer chunks share more work between rows with one pattern, until they outgrow the cache."""


class TreeMarginal:
    """Raises `UnsupportedTrees` unless the problem's output is a plain sum of trees."""

    method = "exact (trees)"
    compiled = True

    def __init__(self, problem: Problem, player_of_column: IntArray) -> None:
        trees, background = problem.predictor.trees, problem.background
        ensemble = trees and trees.beside_offset
        if not ensemble:
            raise UnsupportedTrees("the output is not a plain sum of trees")
        self._ensemble, self._weights = ensemble, background.weights
        terms = Terms.of(self._ensemble, player_of_column)
        if terms.width > MOST_PLAYERS_ON_A_PATH:
            raise UnsupportedTrees(f"a path reads over {MOST_PLAYERS_ON_A_PATH} features")
        self._background = self._cells(background.rows)
        self._shape = (len(self._ensemble.intercept), int(player_of_column.max()) + 1)

        self._model, self._player_of_column = problem.model, player_of_column
        self._mean_offsets = [self._weights @ added for _, added in self._offsets(background.rows)]

        self._parts: list[tuple[Terms, Counts | None]] = []
        kept = 0
        for part in _parts(terms, len(background)):
            counts = part.tally(self._background, self._weights) if kept < _PATTERNS_KEPT else None
            kept += len(counts.patterns) if counts else 0
            self._parts.append((part, counts))

        affordable = _STEPS_PER_CHUNK // max(1, int(terms.splits["width"].sum()))
        if kept >= _PATTERNS_KEPT:
            affordable = max(affordable, len(background))
        held = max(1, BATCH_CELLS // (self._shape[0] * self._shape[1]))
        self.chunk_rows = min(int(np.clip(affordable, *_CHUNK_ROWS)), held)

    def solve(self, rows: FloatArray) -> Estimate:
        cells, credit = self._cells(rows), np.zeros((*self._shape, len(rows)))
        for terms, counts in self._parts:
            terms.add_credit(counts or terms.tally(self._background, self._weights), cells, credit)
        for (column, added), mean in zip(self._offsets(rows), self._mean_offsets, strict=True):
            credit[:, self._player_of_column[column]] += added - mean
        return Estimate.exact(credit.T)

    def _offsets(self, rows: FloatArray) -> list[tuple[int, FloatArray]]:
        """A term of the offset adds the same in every ordering."""
        offset = self._model.offset
        return offset.parts(self._model.schema, rows) if offset else []

    def _cells(self, rows: FloatArray) -> FloatArray:
        return np.array(self._ensemble.recode(rows).T, dtype=np.float64, order="C")


def _parts(terms: Terms, n_background: int) -> list[Terms]:
    """Runs of whole trees, each with a bounded count of background patterns."""
    roots, bounds = np.flatnonzero(terms.splits["is_root"]), terms.most_patterns(n_background)
    before = (bounds.cumsum() - bounds)[roots]
    starts = roots[np.unique(before // _PATTERNS_PER_PART, return_index=True)[1]]
    return [terms.part(*ends) for ends in pairwise([*starts, len(bounds)])]
