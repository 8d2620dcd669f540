"""`Explainer` and `explain`: credit on features."""

from typing import Any, Unpack

import numpy as np

from flowshap.approaches.marginal import Marginal
from flowshap.data.table import Table
from flowshap.engine.explainer import BaseExplainer
from flowshap.engine.problem import Problem, Solver, for_rows
from flowshap.games.losses import LossLike, require_loss
from flowshap.options import CommonOptions
from flowshap.results.explanation import Explanation
from flowshap.types import FloatArray, Frame
from flowshap.values.arrays import approach_for, over_cells
from flowshap.values.auto import ApproachLike, FittedApproach, choose
from flowshap.values.conditional import ConditionalSolver
from flowshap.values.context import ValuesContext
from flowshap.values.marginal import marginal_solver
from flowshap.values.orders import Order, settled
from flowshap.values.players import Groups
from flowshap.values.row_loss import LossRun, require_both, row_losses


class ApproachExplainer(BaseExplainer):
    """What `explain`, `sage` and `compare` share: an approach, chosen and fitted once."""

    def __init__(self, context: ValuesContext, approach: ApproachLike) -> None:
        approach = approach_for(context.problem.schema.segments, approach)
        self._context, self._choice = context, choose(approach, context.training)
        self.approach = self._choice.approach
        """The approach in use, which is auto's choice if none was given."""
        self._conditionals = self._choice.conditionals
        super().__init__(context.problem, context.array_names)

    def _build_solver(self, problem: Problem) -> Solver:
        return ConditionalSolver(problem, self._context, self._conditionals, self.approach.name)

    def _encode(self, data: Frame) -> tuple[Table, FloatArray, Problem, Solver]:
        if (known := self._problem.schema.segments) is None:
            return super()._encode(data)
        flat, segments = known.to_table(data, "X")
        table, rows, problem, solver = super()._encode(flat)
        if segments is not known:
            solver = self._build_solver(problem := problem.with_segments(segments))
        return table, rows, problem, solver


class Explainer(ApproachExplainer):
    """Fits an approach once, and is then called on rows. See `explain` for the arguments."""

    def __init__(
        self,
        model: Any,
        background: Frame,
        *,
        approach: ApproachLike = "auto",
        order: Order | None = None,
        groups: Groups | None = None,
        loss: LossLike | None = None,
        **options: Unpack[CommonOptions],
    ) -> None:
        require_loss(loss)
        self._loss = loss
        super().__init__(ValuesContext.of(model, background, order, groups, options), approach)
        self._order = settled(order, self._context.orderings)
        self._info: dict[str, Any] = {
            "approach": self.approach.name,
            "order": "symmetric" if order is None else order.name,
            **self._conditionals.info,
            **self._choice.info,
        }

    def __call__(self, X: Frame, y: Any = None) -> Explanation:
        """`y` holds the rows' labels, for an explainer that has a `loss`."""
        require_both(self._loss, y)
        run = self._run(X) if y is None else LossRun.with_labels(*self._encode(X), self._loss, y)
        players = self._context.players
        run.check()
        credit, error = run.estimate.values, run.estimate.error
        if not np.array_equal(players.shown, np.arange(len(players))):
            for array in (credit, error):
                array[:] = array[:, players.shown]
        fields = run.result_fields(**self._info)
        fields["cells"] = fields["cells"].select(players.shown_names)
        result = Explanation(credit=credit, error=error, **fields)
        return over_cells(result, self._problem.schema.segments, X)

    def losses_for(self, X: Frame, y: Any) -> FloatArray:
        """The loss that is explained, rows x 1, with no credit computed."""
        return row_losses(*self._encode(X)[:3], self._loss, y)[2]

    def _arguments(self) -> dict[str, Any]:
        choice, groups = self._choice, self._context.players.groups(self._problem.schema.names)
        fitted = FittedApproach(choice.approach, choice.conditionals._dependence, choice.info)
        own = {"approach": fitted, "order": self._order, "groups": groups, "loss": self._loss}
        return super()._arguments() | own

    def _build_solver(self, problem: Problem) -> Solver:
        if type(self.approach) is Marginal and self._loss is None:
            return marginal_solver(problem, self._context.players, self._context.orderings)
        return super()._build_solver(problem)


def explain(
    model: Any,
    X: Frame,
    background: Frame,
    *,
    approach: ApproachLike = "auto",
    order: Order | None = None,
    groups: Groups | None = None,
    y: Any = None,
    loss: LossLike | None = None,
    **options: Unpack[CommonOptions],
) -> Explanation:
    """Share each prediction for `X`, less the mean prediction on `background`, among the features.

    Args:
        approach: What an absent feature means: a name such as "marginal", "gaussian" or "ctree",
            a settings object such as `Empirical(sigma=0.2)`, or a list of those by coalition size.
            "auto" is "mixture", or "marginal" if held-out rows show no dependence.
        order: Which orderings count: all, `Owen(...)` or `Asymmetric(...)`.
        groups: Features that act as one player, by the group's name. Where groups nest, the
            outermost is the player. For sequences and images, an array that gives each cell of a
            row the label of its segment.
        y: Each row's label, with `loss`.
        loss: Share each row's loss instead, less the loss that the mean prediction has for its
            label. It takes the names and functions that `sage` does.
        options: `method`, `output`, `offset`, `exposure`, `times`, `tol`, `budget`, `weights`,
            `features`, `categorical`, `seed`, `n_jobs` and `progress`.
    """
    require_both(loss, y)
    background, options = for_rows(model, X, background, options)
    return Explainer(
        model, background, approach=approach, order=order, groups=groups, loss=loss, **options
    )(X, y)
