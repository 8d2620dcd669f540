"""Exact marginal values for a sum of trees, at a cost of rows + background."""

import threading
from contextlib import nullcontext
from itertools import pairwise
from math import comb

import numpy as np

from flowshap.engine.problem import Problem
from flowshap.limits import BATCH_CELLS
from flowshap.models.trees import UnsupportedTrees
from flowshap.models.trees.lone_rows import add_lone_credit
from flowshap.models.trees.terms import MOST_PLAYERS_ON_A_PATH, Counts, Terms
from flowshap.sampling.estimate import Estimate
from flowshap.types import FloatArray, IntArray
from flowshap.values.offset_credit import OffsetCredit
from flowshap.values.pairs import NO_PAIRS

_PATTERNS_PER_PART = 1 << 22
_PATTERNS_KEPT = 1 << 24
"""Past this many, the background's patterns are counted again for each chunk of rows."""

_STEPS_PER_CHUNK = 1 << 31
_CHUNK_ROWS = (512, 8192)
"""Longer chunks share more work between rows with one pattern, until they outgrow the cache."""

_PLANNED_AT_ONCE_NANOSECONDS = 2e7
"""A plan that takes longer waits until there are enough rows to repay it."""
_planning_lock = threading.Lock()


class TreeMarginal:
    """Raises `UnsupportedTrees` unless the problem's output is a plain sum of trees."""

    method = "exact (trees)"
    compiled = True

    def __init__(
        self, problem: Problem, player_of_column: IntArray, pair_terms: IntArray = NO_PAIRS
    ) -> None:
        trees, background = problem.predictor.trees, problem.background
        ensemble = trees and trees.beside_offset
        if not ensemble:
            raise UnsupportedTrees("the output is not a plain sum of trees")
        self._ensemble, self._weights = ensemble, background.weights
        self._background = self._cells(background.rows)
        self._pair_terms, n_players = pair_terms, int(player_of_column.max()) + 1
        self._shape = (len(self._ensemble.intercept), n_players + comb(len(pair_terms), 2))

        self._player_of_column = player_of_column
        self._offset = OffsetCredit(problem.model, player_of_column, background)

        sizes = ensemble.leaf_counts[ensemble.roots] - 1
        n_terms = int(sizes.sum())
        width = min(n_players, int(sizes.max()).bit_length() + 1)
        n_patterns = min(len(background), 1 << width)
        # Rough nanoseconds. Both ways give the same bits, so these decide only the speed.
        self._lone_row = float(np.sqrt(sizes).sum()) * (200 + 12 * len(background))
        self._planned_chunk = n_terms * (100 + 3 * n_patterns)
        self._planning: float = n_terms * (500 + 5 * len(background))
        self._parts: list[tuple[Terms, Counts | None]] | None = None
        too_wide = n_players > MOST_PLAYERS_ON_A_PATH < len(ensemble.layers)
        if too_wide or self._planning < _PLANNED_AT_ONCE_NANOSECONDS:
            self._plan()

        affordable = _STEPS_PER_CHUNK // max(1, n_terms * width)
        if n_terms * n_patterns >= 4 * _PATTERNS_KEPT:
            affordable = max(affordable, len(background))
        held = max(1, BATCH_CELLS // (self._shape[0] * self._shape[1]))
        self.chunk_rows = min(int(np.clip(affordable, *_CHUNK_ROWS)), held)

    def solve(self, rows: FloatArray) -> Estimate:
        cells, credit = self._cells(rows), np.zeros((*self._shape, len(rows)))
        background = self._background, self._weights
        excess = len(rows) * self._lone_row - self._planned_chunk
        if excess < self._planning and not len(self._pair_terms):
            self._planning -= max(excess, 0)  # so that many small calls do come to plan
            add_lone_credit(self._ensemble, self._player_of_column, *background, cells, credit)
        else:
            for terms, counts in self._plan():
                terms.add_credit(
                    counts or terms.tally(*background), cells, self._pair_terms, credit
                )
        self._offset.add(credit.T, rows)
        return Estimate.exact(credit.T)

    def _plan(self) -> list[tuple[Terms, Counts | None]]:
        with _planning_lock if self._parts is None else nullcontext():
            if self._parts is None:
                terms = Terms.of(self._ensemble, self._player_of_column)
                if terms.width > MOST_PLAYERS_ON_A_PATH:
                    raise UnsupportedTrees(f"a path reads over {MOST_PLAYERS_ON_A_PATH} features")
                parts, kept, weights = [], 0, self._weights
                for part in _parts(terms, len(weights)):
                    counts = (
                        part.tally(self._background, weights) if kept < _PATTERNS_KEPT else None
                    )
                    kept += len(counts.patterns) if counts else 0
                    parts.append((part, counts))
                self._parts, self._planning = parts, 0
            return self._parts

    def _cells(self, rows: FloatArray) -> FloatArray:
        return np.array(self._ensemble.recode(rows).T, dtype=np.float64, order="C")


def _parts(terms: Terms, n_background: int) -> list[Terms]:
    """Runs of whole trees, each with a bounded count of background patterns."""
    roots, bounds = np.flatnonzero(terms.splits["is_root"]), terms.most_patterns(n_background)
    before = (bounds.cumsum() - bounds)[roots]
    starts = roots[np.unique(before // _PATTERNS_PER_PART, return_index=True)[1]]
    return [terms.part(*ends) for ends in pairwise([*starts, len(bounds)])]
