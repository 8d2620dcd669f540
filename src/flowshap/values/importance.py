"""`sage`: how much each feature lowers the model's loss (Covert, Lundberg and Lee, 2020)."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd

from flowshap.engine.problem import Problem, for_rows
from flowshap.errors import FlowshapError, require_known
from flowshap.games.losses import Loss, loss_for
from flowshap.options import CommonOptions, Options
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


def sage(
    model: Any,
    X: Frame,
    y: Any,
    background: Frame,
    *,
    approach: ApproachLike = "auto",
    loss: Literal["squared", "log"] | None = None,
    order: Order | None = None,
    groups: Groups | None = None,
    **options: Unpack[CommonOptions],
) -> Frame:
    """A pandas table of each feature's `importance`, largest first, with its `error_std` and the
    `low` and `high` ends of its 95% interval.

    The importances sum to the mean loss of predicting the background's mean, less the model's own
    mean loss on `X` and `y`. The loss is log loss for probabilities, and otherwise squared error.
    The error covers the sampling of the rows of `X` too.
    """
    refuse_stopping_options(options, "sage")
    require_known([loss], ("squared", "log", None), "a loss")
    background, options = for_rows(model, X, background, options)
    context = ValuesContext.of(model, background, order, groups, options)
    if options.get("budget") is None:
        options["budget"] = max(
            _LEAST_DEFAULT_BUDGET, _DEFAULT_BUDGET_PER_PLAYER * len(context.players)
        )
    problem = replace(context.problem, options=Options.of(options | {"tol": 0}))
    return _Sage(replace(context, problem=problem), approach).table(X, y, loss)


class _Sage(ApproachExplainer):
    """Rows are dealt into folds with draws of their own, so the folds are replicates."""

    def table(self, X: Frame, y: Any, loss_name: str | None) -> Frame:
        given, rows, problem, _ = self._encode(X)
        y = given.aligned(y, "y")
        if len(rows) < 2:
            raise FlowshapError("`sage` averages over rows; give it at least two.")
        loss, targets = loss_for(loss_name, y, problem.model, problem.model.predict(rows))
        options, players = problem.options, self._context.players
        in_fixed_order = np.lexsort(np.c_[rows, targets].T)
        shuffled = generator(options.seed, _FOLDS_STREAM).permutation(in_fixed_order)
        parts = np.array_split(shuffled, min(_FOLDS, len(rows)))
        folds = [(number, rows[part], targets[part]) for number, part in enumerate(parts)]
        work, values = partial(self._fold, problem, loss), []
        with progress_bar(len(rows), options.progress) as bar:
            for fold in map_chunks(work, folds, count_workers(options.n_jobs, False), False):
                values.append(fold[:, players.shown, 0])
                bar.update(len(fold))
        by_row = np.vstack(values)
        table = pd.DataFrame({"feature": players.shown_names, "importance": by_row.mean(axis=0)})
        seen = standard_error(batch_contrasts(by_row, _FOLDS))
        unseen = unseen_error(seen, table.importance.abs().max() or 1.0, len(rows))
        sampled = players.membership[players.shown] @ problem.differs(rows).any(axis=0)
        table["error_std"] = np.maximum(seen, unseen * sampled)
        table["low"], table["high"] = interval(table["importance"], table["error_std"])
        table.attrs = {"approach": self.approach.name, "loss": loss.name}
        return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)

    def _fold(
        self, problem: Problem, loss: Loss, fold: tuple[int, FloatArray, FloatArray]
    ) -> FloatArray:
        number, rows, targets = fold
        options = replace(problem.options, seed=problem.options.seed * _FOLDS + number)
        solver = self._build_solver(replace(problem, options=options))
        assert isinstance(solver, ConditionalSolver)
        step = solver.chunk_rows
        chunks = [slice(start, start + step) for start in range(0, len(rows), step)]
        return np.vstack([solver.solve(rows[c], loss, targets[c]).values for c in chunks])
