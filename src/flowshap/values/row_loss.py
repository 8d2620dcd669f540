"""Each row's loss, shared among the features: the game of `sage`, before its mean over rows."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from flowshap.data.table import Table
from flowshap.engine.explainer import Run, check_sum, solve_in_chunks
from flowshap.engine.problem import Problem, Solver
from flowshap.errors import FlowshapError
from flowshap.games.losses import Loss, LossLike, loss_for
from flowshap.sampling.estimate import Estimate
from flowshap.types import FloatArray
from flowshap.values.conditional import ConditionalSolver


@dataclass(frozen=True, eq=False)
class LossRun(Run):
    """Its `predictions` are the rows' losses."""

    loss: Loss
    bases: FloatArray

    @classmethod
    def with_labels(
        cls, table: Table, rows: FloatArray, problem: Problem, solver: Any, asked: Any, y: Any
    ) -> Self:
        loss, targets, losses = row_losses(table, rows, problem, asked, y)
        bases = loss(problem.base, targets)[:, None]
        labelled: Solver = _LabelledSolver(solver, loss, targets.shape[1])
        estimate = solve_in_chunks(labelled, np.c_[rows, targets], problem.options)
        return cls(problem, solver, table, rows, losses, estimate, loss, bases)

    def check(self, summed: Any = slice(None)) -> None:
        """The credits sum to the loss of the model's fast form, so that is held against the model
        itself. A steep loss would enlarge their rounding beyond any one tolerance."""
        problem, rows = self.problem, self.rows
        change = problem.predictor.predict(rows) - problem.base
        check_sum(change[:, None], summed, problem.model.predict(rows), problem)
        self.warn_if_unfinished()

    def result_fields(self, **info: Any) -> dict[str, Any]:
        fields = super().result_fields(**info, loss=self.loss.name)
        fields["info"].pop("survival", None)
        return fields | {
            "base": self.bases[0],
            "row_base": self.bases,
            "scale": "loss",
            "classes": None,
        }


def row_losses(
    table: Table, rows: FloatArray, problem: Problem, asked: LossLike | None, y: Any
) -> tuple[Loss, FloatArray, FloatArray]:
    """The loss, its targets, and the model's own loss on each row, as rows x 1."""
    require_both(asked, y)
    predictions = problem.model.predict(rows)
    loss, targets = loss_for(asked, table.aligned(y, "y"), problem.model, predictions)
    return loss, targets, loss(predictions, targets)[:, None]


def require_both(loss: LossLike | None, y: Any) -> None:
    if loss is not None and y is None:
        raise FlowshapError("A loss needs each row's label. Pass them as `y`.")
    if loss is None and y is not None:
        raise FlowshapError(
            '`y` is for explaining a loss, so name one, such as loss="log" for a classifier or '
            'loss="squared". To explain the predictions, leave `y` out.'
        )


class _LabelledSolver:
    """Takes rows with their targets as last columns, so that the two are chunked together."""

    def __init__(self, solver: ConditionalSolver, loss: Loss, n_targets: int) -> None:
        self._solver, self._loss, self._n_targets = solver, loss, n_targets
        self.method, self.chunk_rows = solver.method, solver.chunk_rows
        self.compiled = solver.compiled

    def solve(self, rows: FloatArray) -> Estimate:
        cells, targets = map(np.ascontiguousarray, np.hsplit(rows, [-self._n_targets]))
        saved = self._solver.solve(cells, self._loss, targets)
        return replace(saved, values=0.0 - saved.values)
