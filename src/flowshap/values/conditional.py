"""Values under any approach: the estimator, playing that approach's game."""

from dataclasses import replace
from functools import partial

import numpy as np

from flowshap.approaches.base import Regressor, Sampler, Weigher
from flowshap.approaches.conditionals import Conditionals
from flowshap.data.schema import differ
from flowshap.engine.problem import Problem
from flowshap.games.conditional import GameSpecification
from flowshap.games.losses import Loss
from flowshap.games.saved_loss import LossGame
from flowshap.sampling.estimate import Estimate
from flowshap.types import BoolArray, FloatArray
from flowshap.values.context import ValuesContext
from flowshap.values.estimator import (
    FINE_PACE,
    CoalitionCosts,
    CoalitionEstimator,
    require_enumerable,
)
from flowshap.values.orderings import Orderings
from flowshap.values.pilot import left_to_chance

EXACT_ROWS = 1 << 14
"""A sum of no more model rows per explained row than this is not worth sampling."""

_ALL_COALITIONS_UP_TO = 1 << 10
_COALITIONS_ALWAYS_ALLOWED = 1 << 12
_WORTHS_PER_CHUNK = 1 << 21
_WORTHS_PER_PAIR = 128
"""Its contrasts take as much memory."""
_SIZES_TO_PROBE = 20
_DRAWS_PER_RARE_SAMPLE = 16
"""A rare donor may matter only if one feature is known and another is not: in a quarter of the
draws. Unlike strata, draws then miss a rare level by chance, here 1 time in 3,000."""
_BUDGET_FOR_PILOT = 50_000
_PREPARED_DRAWS = 1 << 16


class ConditionalSolver:
    """A player that is the same in the row and the whole background sits the game out, and so
    gets exactly nothing."""

    def __init__(
        self, problem: Problem, context: ValuesContext, conditionals: Conditionals, name: str
    ) -> None:
        membership, orderings = context.players.membership, context.orderings
        context.require_room_to_sample()
        rows = problem.background.rows
        varies = membership @ differ(rows, rows[0]).any(axis=0)
        varies[0] |= not varies.any()
        self._constants, self._constant_columns = rows[0], ~varies @ membership
        lineup = partial(_Lineup, problem, context, conditionals, name)
        self._everyone = self._usual = lineup(np.ones_like(varies), orderings)
        if not varies.all():
            self._usual = lineup(varies, orderings.among(varies))
        self.method = self._everyone.method
        # Where each coalition takes some Python, threads would mostly wait for each other.
        self.compiled = problem.predictor.compiled and conditionals.dependence.compiled
        self.chunk_rows = min(self._everyone.chunk_rows, self._usual.chunk_rows)

    def solve(
        self, rows: FloatArray, loss: Loss | None = None, targets: FloatArray | None = None
    ) -> Estimate:
        """Shares of the prediction or, with a loss and the rows' labels, of the loss it saves."""
        unusual = differ(rows, self._constants) @ self._constant_columns
        whole = None
        for lineup, chosen in ((self._usual, ~unusual), (self._everyone, unusual)):
            if len(which := np.flatnonzero(chosen)):
                game = lineup.spec.game(rows[which])
                if loss and targets is not None:
                    game = LossGame(game, loss, targets[which], lineup.spec.base)
                part = lineup.estimator.estimate(game)
                shape = (len(rows), len(lineup.terms), part.values.shape[2])
                whole = whole or Estimate.exact(np.zeros(shape))
                cells = which[:, None], np.flatnonzero(lineup.terms)
                whole.values[cells], whole.error[cells] = part.values, part.error
                whole.model_rows[which], whole.converged[which] = part.model_rows, part.converged
        assert whole is not None
        return whole


class _Lineup:
    """The game among some of the players, and an estimator to suit its costs."""

    def __init__(
        self,
        problem: Problem,
        context: ValuesContext,
        conditionals: Conditionals,
        name: str,
        playing: BoolArray,
        orderings: Orderings,
    ) -> None:
        self.terms = context.orderings.terms_of(playing)
        membership = context.players.membership[playing]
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
        lends = drawn and any(isinstance(probe, Weigher) for probe in probes)
        rare, batched = context.rare_donors if lends else None, conditionals.batch_sampler

        most = max(_COALITIONS_ALWAYS_ALLOWED, options.budget // conditionals.coalition_cost)
        if summed:
            costs = CoalitionCosts(False, EXACT_ROWS, EXACT_ROWS)
        else:
            all_up_to = _ALL_COALITIONS_UP_TO if drawn else most // 4
            fewest = _DRAWS_PER_RARE_SAMPLE * rare.n_samples if rare else 0
            fewest = batched.fewest_draws if batched else fewest
            costs = CoalitionCosts(drawn, all_up_to, most, conditionals.coalition_cost // 3, fewest)
        self.spec = GameSpecification(
            conditionals, predictor.predict, problem.base, membership, options.seed, summed, rare
        )
        if batched:
            costs = replace(costs, pace=FINE_PACE)
        if batched and n_players > 2 and options.budget >= _BUDGET_FOR_PILOT:
            rows = context.training.background.rows
            chance = left_to_chance(self.spec.game, rows, n_players, options.seed)
            costs = replace(costs, chance=chance)
        self.estimator = CoalitionEstimator(orderings, costs, options)
        if batched:  # so that the first row is as quick as any
            self.estimator.prepare(_PREPARED_DRAWS)
        exact = self.estimator.complete and not drawn
        if exact:
            options.refuse_unused_tol()
        coalitions = "every coalition" if self.estimator.complete else "sampled coalitions"
        how = f"{coalitions}, {name}{' draws' if drawn else ''}; {predictor.description}"
        self.method = f"{'exact' if exact else 'sampled'} ({how})"
        worths = (self.estimator.most_coalitions + 16) * len(problem.base)
        worths += orderings.pairs * _WORTHS_PER_PAIR * orderings.n_terms * len(problem.base)
        most_rows = 4096 if computes else 128 if samples else 32
        if predictor.compiled and not computes:
            # The model is then cheap beside each coalition's own Python, which a chunk shares.
            most_rows = 512 if samples else 32 if conditionals.dependence.compiled else 256
        room = _WORTHS_PER_CHUNK * (2 if batched else 1)  # its kernels make few copies
        self.chunk_rows = int(np.clip(room // worths, 1, most_rows))


def _should_sum(problem: Problem, orderings: Orderings) -> bool:
    """Whether to sum every donor of every coalition. A row may be its own donor too."""
    options, cost = problem.options, len(problem.background) + 1
    if options.method == "exact":
        require_enumerable(orderings, cost, options)
        return True
    return options.method == "auto" and orderings.at_most(min(EXACT_ROWS, options.budget) // cost)
