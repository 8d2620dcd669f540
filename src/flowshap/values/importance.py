"""`sage`: how much each feature lowers the model's loss (Covert, Lundberg and Lee, 2020)."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd

from flowshap.approaches.conditionals import Conditionals
from flowshap.engine.explainer import BaseExplainer
from flowshap.engine.problem import Problem, for_rows
from flowshap.errors import FlowshapError, require_known
from flowshap.games.losses import Loss, loss_for
from flowshap.options import CommonOptions
from flowshap.sampling.estimate import interval_factor
from flowshap.sampling.parallel import count_workers, map_chunks, progress_bar
from flowshap.seeds import generator
from flowshap.types import FloatArray, Frame, IntArray
from flowshap.values.auto import ApproachLike, choose
from flowshap.values.conditional import ConditionalSolver
from flowshap.values.estimator import Draws, Game
from flowshap.values.orders import Order
from flowshap.values.players import Groups
from flowshap.values.setting import Setting, refuse_stopping_options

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
    """A pandas table of each feature's `importance` and its `error_std`, largest first.

    The importances sum to the mean loss of predicting the background's mean, less the model's own
    mean loss on `X` and `y`. The loss is log loss for probabilities, and otherwise squared error.
    The error covers the sampling of the rows of `X` too.
    """
    refuse_stopping_options(options, "sage")
    require_known([loss], ("squared", "log", None), "a loss")
    background, options = for_rows(model, X, background, options)
    setting = Setting.of(model, background, order, groups, options)
    return _Sage(setting, approach).table(X, y, loss)


class _Sage(BaseExplainer):
    """Rows are dealt into folds with draws of their own, so the folds' spread shows all error."""

    def __init__(self, setting: Setting, approach: ApproachLike) -> None:
        self._setting, options = setting, setting.problem.options
        self._approach = choose(approach, setting.training, setting.players).approach
        self._conditionals = Conditionals.fit(self._approach, setting.training)
        default = max(_LEAST_DEFAULT_BUDGET, _DEFAULT_BUDGET_PER_PLAYER * len(setting.players))
        options = replace(
            options, tol=0, budget=options.budget if options.budget_given else default
        )
        super().__init__(replace(setting.problem, options=options), setting.array_names)

    def table(self, X: Frame, y: Any, loss_name: str | None) -> Frame:
        _, rows, problem, solver = self._encode(X)
        if len(rows) < 2:
            raise FlowshapError("`sage` averages over rows; give it at least two.")
        loss, targets = loss_for(loss_name, y, problem.model, problem.model.predict(rows))
        options, players = problem.options, self._setting.players
        in_fixed_order = np.lexsort(np.c_[rows, targets].T)
        shuffled = generator(options.seed, _FOLDS_STREAM).permutation(in_fixed_order)
        parts = np.array_split(shuffled, min(_FOLDS, len(rows)))
        folds = [(number, rows[part], targets[part]) for number, part in enumerate(parts)]
        work, n_workers = (
            partial(self._fold, problem, loss),
            count_workers(options.n_jobs, solver.compiled),
        )
        sums = []
        with progress_bar(len(rows), options.progress) as bar:
            for part, summed in zip(
                parts, map_chunks(work, folds, n_workers, solver.compiled), strict=True
            ):
                sums.append(summed[players.shown])
                bar.update(len(part))
        importance = np.sum(sums, axis=0) / len(rows)
        residuals = np.array(sums) - np.outer([len(part) for part in parts], importance)
        spread = residuals.std(axis=0, ddof=1) * np.sqrt(len(parts)) / len(rows)
        table = pd.DataFrame({"feature": players.shown_names, "importance": importance})
        table["error_std"] = spread * interval_factor(len(parts) - 1)
        table.attrs = {"approach": self._approach.name, "loss": loss.name}
        return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)

    def _build_solver(self, problem: Problem) -> ConditionalSolver:
        setting = self._setting
        return ConditionalSolver(
            problem,
            self._conditionals,
            self._approach.name,
            setting.players.membership,
            setting.orderings,
        )

    def _fold(
        self, problem: Problem, loss: Loss, fold: tuple[int, FloatArray, FloatArray]
    ) -> FloatArray:
        number, rows, targets = fold
        options = replace(problem.options, seed=problem.options.seed * _FOLDS + number)
        solver = self._build_solver(replace(problem, options=options))
        summed = np.zeros(len(self._setting.players))
        for start in range(0, len(rows), solver.chunk_rows):
            chunk = slice(start, start + solver.chunk_rows)
            payoff = partial(_LossSaved, loss, targets[chunk], problem.base)
            summed += solver.solve(rows[chunk], payoff).values.sum(axis=(0, 2))
        return summed


class _LossSaved:
    """A game of predictions, paid out as the loss that they save against the base."""

    def __init__(self, loss: Loss, targets: FloatArray, base: FloatArray, game: Game) -> None:
        self._loss, self._targets, self._base, self._game = loss, targets, base, game
        self.total = self._saved(game.total, np.zeros(game.total.shape), targets)

    def play(self, draws: Draws, active: IntArray) -> tuple[FloatArray, FloatArray, IntArray]:
        worth, noise, spent = self._game.play(draws, active)
        saved = self._saved(worth, noise, self._targets[active])
        return saved, np.zeros(saved.shape), spent

    def _saved(self, worth: FloatArray, noise: FloatArray, targets: FloatArray) -> FloatArray:
        at_base = self._loss.of(self._base, np.zeros(len(self._base)), targets)
        return (at_base - self._loss.of(self._base + worth, noise, targets))[..., None]
