"""`sage`: how much each feature lowers the model's loss (Covert, Lundberg and Lee, 2020)."""

from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd

from flowshap.data.background import checked_weights
from flowshap.engine.problem import Problem, for_rows
from flowshap.errors import FlowshapError
from flowshap.games.losses import Loss, LossLike, loss_for, require_loss
from flowshap.options import CommonOptions
from flowshap.results.intervals import interval
from flowshap.sampling.parallel import count_workers, map_chunks, progress_bar
from flowshap.sampling.replicates import batch_contrasts, standard_error, unseen_error
from flowshap.seeds import generator
from flowshap.types import FloatArray, Frame
from flowshap.values.auto import ApproachLike
from flowshap.values.conditional import ConditionalSolver
from flowshap.values.context import ValuesContext, refuse_stopping_options
from flowshap.values.explainer import ApproachExplainer
from flowshap.values.orders import Order
from flowshap.values.players import Groups

_FOLDS_STREAM = 16
_FOLDS = 24
_LEAST_DEFAULT_BUDGET = 2048
_DEFAULT_BUDGET_PER_PLAYER = 128
_USUAL_KURTOSIS = 20.0
"""On normal data a row's credit is like a product, which has 9, or a square, which has 15."""
_TAIL_WIDENING, _MOST_WIDENING = 10.0, 3.0
"""Chosen by the coverage on lognormal and gamma amounts."""


def sage(
    model: Any,
    X: Frame,
    y: Any,
    background: Frame,
    *,
    approach: ApproachLike = "auto",
    loss: LossLike | None = None,
    sample_weight: Any = None,
    order: Order | None = None,
    groups: Groups | None = None,
    **options: Unpack[CommonOptions],
) -> Frame:
    """A pandas table of each feature's `importance`, largest first, with its `error_std` and the
    `low` and `high` ends of its 95% interval.

    The importances sum to the mean loss of predicting the background's mean, less the model's own
    mean loss on `X` and `y`. The error covers the sampling of the rows of `X` too.

    Args:
        loss: "squared", "absolute", "log", "poisson", "gamma", "tweedie:1.5" with any power, or a
            function of labels and predictions that gives each row's loss. By default it is log
            loss for probabilities, and otherwise squared error.
        sample_weight: A weight for each row of `X` in the mean loss. `weights` are those of the
            background's rows.
    """
    refuse_stopping_options(options, "sage")
    require_loss(loss)
    background, options = for_rows(model, X, background, options)
    context = ValuesContext.of(model, background, order, groups, options)
    problem = context.problem.with_options(tol=0.0)
    if not problem.options.budget_given:
        budget = max(_LEAST_DEFAULT_BUDGET, _DEFAULT_BUDGET_PER_PLAYER * len(context.players))
        problem = problem.with_options(budget=budget)
    return _Sage(replace(context, problem=problem), approach).table(X, y, loss, sample_weight)


class _Sage(ApproachExplainer):
    """Rows are dealt into folds with draws of their own, so the folds are replicates."""

    def table(self, X: Frame, y: Any, asked: LossLike | None, sample_weight: Any) -> Frame:
        given, rows, problem, _ = self._encode(X)
        y = given.aligned(y, "y")
        weights = given.aligned(sample_weight, "sample_weight")
        weights = checked_weights(weights, len(rows), "sample_weight")
        if np.count_nonzero(weights) < 2:
            raise FlowshapError("`sage` averages over rows; give it at least two.")
        loss, targets = loss_for(asked, y, problem.model, problem.model.predict(rows))
        options, players = problem.options, self._context.players
        in_fixed_order = np.lexsort(np.c_[weights, rows, targets].T)
        in_fixed_order = in_fixed_order[weights[in_fixed_order] > 0]
        shuffled = generator(options.seed, _FOLDS_STREAM).permutation(in_fixed_order)
        parts = np.array_split(shuffled, min(_FOLDS, len(shuffled)))
        folds = [(number, rows[part], targets[part]) for number, part in enumerate(parts)]
        work, values = partial(self._fold, problem, loss), []
        with progress_bar(len(shuffled), options.progress) as bar:
            for fold in map_chunks(work, folds, count_workers(options.n_jobs, False), False):
                values.append(fold[:, players.shown, 0])
                bar.update(len(fold))
        by_row, weights = np.vstack(values), weights[shuffled, None] / weights[shuffled].mean()
        mean = (weights * by_row).mean(axis=0)
        table = pd.DataFrame({"feature": players.shown_names, "importance": mean})
        deviations = weights * (by_row - mean)
        seen = np.maximum(
            standard_error(batch_contrasts(deviations, _FOLDS)), _error_with_tail(deviations)
        )
        unseen = unseen_error(seen, table.importance.abs().max() or 1.0, len(shuffled))
        sampled = players.membership[players.shown] @ problem.differs(rows[shuffled]).any(axis=0)
        table["error_std"] = np.maximum(seen, unseen * sampled)
        table["low"], table["high"] = interval(table["importance"], table["error_std"])
        table.attrs = {"approach": self.approach.name, "loss": loss.name}
        return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)

    def _fold(
        self, problem: Problem, loss: Loss, fold: tuple[int, FloatArray, FloatArray]
    ) -> FloatArray:
        number, rows, targets = fold
        seed = problem.options.seed * _FOLDS + number
        solver = self._build_solver(problem.with_options(seed=seed))
        assert isinstance(solver, ConditionalSolver)
        step = solver.chunk_rows
        chunks = [slice(start, start + step) for start in range(0, len(rows), step)]
        return np.vstack([solver.solve(rows[c], loss, targets[c]).values for c in chunks])


def _error_with_tail(deviations: FloatArray) -> FloatArray:
    """The standard error of each column's mean, widened by its kurtosis. Most samples of a long
    tail lack its largest rows, and so understate both the mean and its error."""
    squares, n_rows = deviations**2, len(deviations)
    total = squares.sum(axis=0)
    kurtosis = n_rows * ((squares / np.where(total > 0, total, 1)) ** 2).sum(axis=0)
    excess = np.maximum(kurtosis - _USUAL_KURTOSIS, 0) / n_rows
    widening = np.minimum(1 + _TAIL_WIDENING * excess, _MOST_WIDENING)
    return np.asarray(np.sqrt(total) / n_rows * widening)
