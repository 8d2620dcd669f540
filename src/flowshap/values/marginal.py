"""Marginal values, where each background row is a game of its own."""

from contextlib import suppress
from functools import partial
from math import ceil

import numpy as np

from flowshap.engine.problem import Problem, Solver
from flowshap.limits import BATCH_CELLS
from flowshap.models.linear import Linear
from flowshap.models.scorecards import Scorecard
from flowshap.models.trees import UnsupportedTrees
from flowshap.sampling.design import Design
from flowshap.sampling.estimate import Estimate
from flowshap.sampling.strata import Samples
from flowshap.types import FloatArray, IntArray
from flowshap.values.coalitions import CoalitionSample
from flowshap.values.conditional import EXACT_ROWS
from flowshap.values.estimator import require_enumerable
from flowshap.values.orderings import Orderings
from flowshap.values.pairs import NO_PAIRS, WithPairs
from flowshap.values.players import Players

_MODEL_ROWS_PER_CHUNK = 1 << 20
_BALANCED_BELOW_TOL = 0.01
_MOST_BALANCED_PAIRS = 12
_BALANCED_PLAYERS = range(3, 65)
_BALANCED_BACKGROUNDS = range(16, 257)
"""A row of these has two replicates. A smaller one gets enough Sobol points to balance itself."""


def marginal_solver(problem: Problem, players: Players, orderings: Orderings) -> Solver | None:
    """None for interactions that must be sampled, as orderings tell little of those."""
    options, n_background = problem.options, len(problem.background)
    pair_terms = orderings.pair_terms if isinstance(orderings, WithPairs) else NO_PAIRS
    if options.method == "sampled" and len(players) > 1:
        return None if orderings.pairs else PermutationMarginal(problem, players, orderings)
    options.refuse_unused_tol()
    if problem.predictor.linear:
        return LinearMarginal(problem, players, problem.predictor.linear)
    if (scorecard := problem.predictor.scorecard) and scorecard.additive:
        return ScorecardMarginal(problem, players, scorecard)
    if problem.predictor.trees and orderings.symmetric:
        from flowshap.values.tree_marginal import TreeMarginal

        with suppress(UnsupportedTrees):
            if problem.predictor.trees.evaluator.lookups:
                from flowshap.values.lookup_marginal import LookupMarginal

                return LookupMarginal(problem, players.of_column, pair_terms)
            return TreeMarginal(problem, players.of_column, pair_terms)
    if options.method == "exact":
        require_enumerable(orderings, n_background, options)
    elif not orderings.at_most(min(EXACT_ROWS, options.budget) // n_background):
        return None if orderings.pairs else PermutationMarginal(problem, players, orderings)
    return EnumeratedMarginal(problem, players, orderings)


class LinearMarginal:
    """A feature adds the same in every ordering."""

    method = "exact (linear model)"
    compiled = True

    def __init__(self, problem: Problem, players: Players, model: Linear) -> None:
        self._background, self._players, self._weights = problem.background, players, model.weights
        self.chunk_rows = max(1, BATCH_CELLS // model.weights.size)

    def solve(self, rows: FloatArray) -> Estimate:
        background, weights = self._background, self._weights
        gaps = np.where(weights.any(axis=1), rows - background.weights @ background.rows, 0)
        credit = np.zeros((len(self._players), len(rows), weights.shape[1]))
        np.add.at(credit, self._players.of_column, gaps.T[:, :, None] * weights[:, None])
        return Estimate.exact(credit.swapaxes(0, 1))


class ScorecardMarginal:
    """In every ordering, a feature adds its own term less the background's mean of that term."""

    method = "exact (scorecard)"

    def __init__(self, problem: Problem, players: Players, scorecard: Scorecard) -> None:
        self._players, self._scorecard, background = players, scorecard, problem.background
        self.compiled = scorecard.standalone
        self.chunk_rows = max(1, BATCH_CELLS // (background.rows.shape[1] * len(problem.base)))
        # Measured from a real row, the term of a column that never varies is exactly 0.
        self._origin = scorecard.terms(background.rows[:1])
        self._means = np.zeros_like(self._origin)
        for start in range(0, len(background), self.chunk_rows):
            part = slice(start, start + self.chunk_rows)
            terms = scorecard.terms(background.rows[part]) - self._origin
            self._means[:, 0] += background.weights[part] @ terms

    def solve(self, rows: FloatArray) -> Estimate:
        gaps = self._scorecard.terms(rows) - self._origin - self._means
        credit = np.zeros((len(self._players), *gaps.shape[1:]))
        np.add.at(credit, self._players.of_column, gaps)
        return Estimate.exact(credit.swapaxes(0, 1))


class EnumeratedMarginal:
    """Every coalition against every background row."""

    def __init__(self, problem: Problem, players: Players, orderings: Orderings) -> None:
        self._problem, self._players = problem, players
        self._coalitions = CoalitionSample.complete(orderings)
        self._cost = len(self._coalitions.masks) * len(problem.background)
        self.method = f"exact (every coalition and background row; {problem.predictor.description})"
        self.compiled = problem.predictor.compiled
        self.chunk_rows = max(1, _MODEL_ROWS_PER_CHUNK // (self._cost + 16))

    def solve(self, rows: FloatArray) -> Estimate:
        problem, predict = self._problem, self._problem.predictor.predict
        background, known = problem.background, self._coalitions.masks[:, self._players.of_column].T
        n_columns, n_coalitions = known.shape
        lenders = np.ascontiguousarray(background.rows.T)[:, None]
        worth = np.empty((n_coalitions * len(rows), len(problem.base)))
        step = max(1, BATCH_CELLS // background.rows.size)
        for start in range(0, len(worth), step):
            coalition, row = np.divmod(np.arange(start, min(start + step, len(worth))), len(rows))
            cells = np.where(known[:, coalition, None], rows.T[:, row, None], lenders)
            centred = predict(cells.reshape(n_columns, -1).T) - problem.base
            by_lender = centred.reshape(len(row), len(background), -1)
            worth[start : start + step] = background.weights @ by_lender
        total = (predict(rows) - problem.base).ravel()
        credit = self._coalitions.credit(worth.reshape(n_coalitions, len(total)), total)
        return Estimate.exact(credit.reshape(len(credit), len(rows), -1).swapaxes(0, 1), self._cost)


class PermutationMarginal:
    """From a background row to the explained row, one player at a time, along an ordering and its
    reverse. Steps that change no cell are skipped."""

    def __init__(self, problem: Problem, players: Players, orderings: Orderings) -> None:
        self._problem, self._players, self._orderings = problem, players, orderings
        self._n_pairs = _pairs_per_sample(problem, orderings)
        self._cost = 2 * self._n_pairs * (len(players) - 1)
        self._design = Design(
            problem.background,
            problem.predictions,
            problem.rare_rows,
            orderings.n_uniforms,
            self._cost,
            problem.options,
            probes=problem.probes(players.of_column),
        )
        self.method = f"sampled (orderings and background rows; {problem.predictor.description})"
        self.compiled = problem.predictor.compiled
        first_round = self._cost * self._design.first_round_size
        self.chunk_rows = max(1, _MODEL_ROWS_PER_CHUNK // 4 // first_round)

    def solve(self, rows: FloatArray) -> Estimate:
        problem = self._problem
        measure = partial(self._measure, rows, problem.predictor.predict(rows))
        sampled = (problem.differs(rows) & problem.predictor.reads) @ self._players.membership.T
        return self._design.estimate(measure, sampled, rows=rows)

    def _measure(
        self, rows: FloatArray, predictions: FloatArray, _: int, samples: Samples, active: IntArray
    ) -> tuple[FloatArray, IntArray]:
        shape = (len(active), len(samples.weights), len(self._players), predictions.shape[1])
        sums, spent = np.zeros(shape), np.zeros_like(active)
        capacity = max(1, BATCH_CELLS // (self._cost * max(rows.shape[1], predictions.shape[1])))
        for first in range(0, len(samples), capacity):
            part = samples[first : first + capacity]
            order = np.argsort(self._places(part.points()))
            step = max(1, capacity // len(part))
            for start in range(0, len(active), step):
                which = active[start : start + step]
                steps, cost = self._walk(rows[which], predictions[which], part.background, order)
                summed = part.weights @ steps.reshape(len(which), len(part), -1)
                sums[start : start + step] += summed.reshape(len(which), *shape[1:])
                spent[start : start + step] += cost
        return sums, spent

    def _places(self, uniforms: FloatArray) -> IntArray:
        """Samples x walks x players."""
        if self._n_pairs == 1:
            return self._orderings.paired_places(uniforms)
        from flowshap.values.balanced import balanced_places

        renamed = self._orderings.places(uniforms)
        places = balanced_places(len(self._players), self._n_pairs)[:, renamed].swapaxes(0, 1)
        return np.ascontiguousarray(np.hstack([places, len(self._players) - 1 - places]))

    def _walk(
        self, rows: FloatArray, predictions: FloatArray, lenders: IntArray, order: IntArray
    ) -> tuple[FloatArray, IntArray]:
        """Each player's mean step, rows x samples x players x outputs, and each row's cost."""
        from flowshap.values.walks import lay_out_walks, read_walks

        problem, of_column = self._problem, self._players.of_column
        origins = np.ascontiguousarray(problem.background.rows[lenders])
        cells, turn, cost = lay_out_walks(np.ascontiguousarray(rows), origins, order, of_column)
        along = problem.predictor.predict(cells.T) if cost.any() else predictions[:0]
        starts = np.ascontiguousarray(problem.predictions[lenders])
        ends = np.ascontiguousarray(predictions)
        return read_walks(np.ascontiguousarray(along), starts, ends, turn), cost


def _pairs_per_sample(problem: Problem, orderings: Orderings) -> int:
    """Several pairs of orderings, chosen to balance each other, beat as many drawn apart. They
    enlarge the first round, so take only as many as the budget or a tight `tol` will use."""
    options, n_players, n_rows = problem.options, orderings.n_players, len(problem.background)
    suited = n_players in _BALANCED_PLAYERS and n_rows in _BALANCED_BACKGROUNDS
    affordable = options.budget // (4 * n_rows * (n_players - 1))
    if not (suited and orderings.symmetric and affordable):
        return 1
    most = _MOST_BALANCED_PAIRS
    if options.tol:
        most = int(np.clip(min(_BALANCED_BELOW_TOL / options.tol, most) ** 2, 1, most))
    return affordable // ceil(affordable / most)
