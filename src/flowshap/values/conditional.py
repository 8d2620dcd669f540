"""Values under any approach: the estimator, playing that approach's game."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from flowshap.approaches.base import Regressor, Sampler
from flowshap.approaches.conditionals import Conditionals
from flowshap.data.schema import differ
from flowshap.engine.problem import Problem, Solver
from flowshap.sampling.estimate import Estimate
from flowshap.types import BoolArray, FloatArray
from flowshap.values.estimator import Costs, Estimator, Game, require_enumerable
from flowshap.values.game import ConditionalGame, Rules
from flowshap.values.orderings import Orderings
from flowshap.values.players import Players

EXACT_ROWS = 1 << 14
"""A sum of no more model rows per explained row than this is not worth sampling."""

_ALL_COALITIONS_UP_TO = 1 << 10
_COALITIONS_ALWAYS_ALLOWED = 1 << 12
_WORTHS_PER_CHUNK = 1 << 21
_SIZES_TO_PROBE = 20


def conditional_solver(
    problem: Problem, conditionals: Conditionals, name: str, players: Players, orderings: Orderings
) -> Solver:
    membership, rows = players.membership, problem.background.rows
    solver = ConditionalSolver(problem, conditionals, name, membership, orderings)
    varies = membership @ differ(rows, rows[0]).any(axis=0)
    if varies.all() or not varies.any():
        return solver
    rest = ConditionalSolver(
        problem, conditionals, name, membership[varies], orderings.among(varies)
    )
    return _WithoutConstants(solver, rest, varies, ~varies @ membership, rows[0])


class ConditionalSolver:
    compiled = False
    """Each coalition takes some Python, so threads would mostly wait for each other."""

    def __init__(
        self,
        problem: Problem,
        conditionals: Conditionals,
        name: str,
        membership: BoolArray,
        orderings: Orderings,
    ) -> None:
        options, predictor, n_players = problem.options, problem.predictor, len(membership)
        sizes = np.unique(np.linspace(1, n_players - 1, _SIZES_TO_PROBE).astype(int))
        probes = [
            conditionals.given(np.asarray(membership[:size].any(axis=0)))
            for size in sizes[: n_players - 1]
        ]
        samples = any(isinstance(probe, Sampler) for probe in probes)
        computes = all(isinstance(probe, Regressor) for probe in probes)
        summed = not (samples or computes) and _should_sum(problem, orderings)
        drawn = not (computes or summed)

        most = max(_COALITIONS_ALWAYS_ALLOWED, options.budget // conditionals.coalition_cost)
        if summed:
            costs = Costs(False, EXACT_ROWS, EXACT_ROWS)
        else:
            all_up_to = _ALL_COALITIONS_UP_TO if drawn else most // 4
            costs = Costs(drawn, all_up_to, most, conditionals.coalition_cost // 4)
        self._estimator = Estimator(orderings, costs, options)
        self._rules = Rules(
            conditionals, predictor.predict, problem.base, membership, options.seed, summed
        )
        exact = self._estimator.complete and not drawn
        if exact:
            options.refuse_unused_tol()
        coalitions = "every coalition" if self._estimator.complete else "sampled coalitions"
        how = f"{coalitions}, {name}{' draws' if drawn else ''}; {predictor.description}"
        self.method = f"{'exact' if exact else 'sampled'} ({how})"
        worths = (self._estimator.most_coalitions + 16) * len(problem.base)
        most_rows = 4096 if computes else 128 if samples else 32
        if predictor.compiled and not computes:
            # The model is then cheap beside each coalition's own Python, which a chunk shares.
            most_rows = 512 if samples else 256
        self.chunk_rows = int(np.clip(_WORTHS_PER_CHUNK // worths, 1, most_rows))

    def solve(
        self, rows: FloatArray, payoff: Callable[[Game], Game] = lambda game: game
    ) -> Estimate:
        return self._estimator.estimate(payoff(ConditionalGame(self._rules, rows)))


@dataclass(frozen=True, eq=False)
class _WithoutConstants:
    """A player that is the same in the row and the whole background gets exactly nothing."""

    everyone: Solver
    rest: Solver
    varies: BoolArray
    constant_columns: BoolArray
    constants: FloatArray

    @property
    def method(self) -> str:
        return self.everyone.method

    @property
    def chunk_rows(self) -> int:
        return min(self.everyone.chunk_rows, self.rest.chunk_rows)

    @property
    def compiled(self) -> bool:
        return self.everyone.compiled

    def solve(self, rows: FloatArray) -> Estimate:
        unusual = differ(rows, self.constants) @ self.constant_columns
        whole = None
        for solver, which, playing in (
            (self.rest, ~unusual, self.varies),
            (self.everyone, unusual, np.ones_like(self.varies)),
        ):
            if which.any():
                part = solver.solve(rows[which])
                shape = (len(rows), len(playing), part.values.shape[2])
                whole = whole or Estimate.exact(np.zeros(shape))
                cells = np.ix_(which, playing)
                whole.values[cells], whole.error[cells] = part.values, part.error
                whole.model_rows[which], whole.converged[which] = part.model_rows, part.converged
        assert whole is not None
        return whole


def _should_sum(problem: Problem, orderings: Orderings) -> bool:
    """Whether to sum every donor of every coalition. A row may be its own donor too."""
    options, cost = problem.options, len(problem.background) + 1
    if options.method == "exact":
        return require_enumerable(orderings, cost, options) > 0
    return options.method == "auto" and orderings.at_most(min(EXACT_ROWS, options.budget) // cost)
