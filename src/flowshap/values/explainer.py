"""`Explainer` and `explain`: credit on features."""

from typing import Any, Unpack, cast

import numpy as np

from flowshap import limits
from flowshap.approaches.base import Approach
from flowshap.approaches.marginal import Marginal
from flowshap.data.table import Table
from flowshap.engine.explainer import BaseExplainer, Run
from flowshap.engine.problem import Problem, Solver, for_rows
from flowshap.errors import FlowshapError
from flowshap.games.losses import LossLike, require_loss
from flowshap.options import CommonOptions
from flowshap.results.explanation import Explanation
from flowshap.results.interactions import InteractionExplanation
from flowshap.types import FloatArray, Frame
from flowshap.values.arrays import approach_for, over_cells
from flowshap.values.auto import ApproachLike, FittedApproach, choose
from flowshap.values.conditional import ConditionalSolver
from flowshap.values.context import ValuesContext
from flowshap.values.marginal import marginal_solver
from flowshap.values.orders import Order, settled
from flowshap.values.pairs import credit_fields, require_symmetric
from flowshap.values.players import Groups
from flowshap.values.row_loss import LossRun, require_both, row_losses
from flowshap.values.tree_path import PathSolver, TreePath, takes_tree_path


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
        background: Frame = None,
        *,
        approach: ApproachLike = "auto",
        order: Order | None = None,
        groups: Groups | None = None,
        loss: LossLike | None = None,
        interactions: bool = False,
        **options: Unpack[CommonOptions],
    ) -> None:
        require_loss(loss)
        require_symmetric(interactions, order)
        self._loss, self._interactions, self._paths = loss, bool(interactions), None
        self._info: dict[str, Any] = {"order": "symmetric" if order is None else order.name}
        if takes_tree_path(approach, background, order=order, loss=loss):
            self._paths = TreePath(model, groups, self._interactions, options)
            self.approach = cast(Approach, self._paths)
            self._info |= {"approach": TreePath.name, "background_rows": 0}
            return
        context = ValuesContext.of(model, background, order, groups, options)
        super().__init__(context.with_pairs(approach) if interactions else context, approach)
        self._order = settled(order, self._context.orderings)
        self._info |= {"approach": self.approach.name} | self._conditionals.info | self._choice.info

    def __call__(self, X: Frame, y: Any = None) -> Explanation:
        """`y` holds the rows' labels, for an explainer that has a `loss`."""
        require_both(self._loss, y)
        _, rows, problem, solver = encoded = self._encode(X)
        players = solver.players if isinstance(solver, PathSolver) else self._context.players
        if self._interactions:
            size = len(rows) * len(players) ** 2 * len(problem.base)
            limits.INTERACTIONS.check(size, "With rows x features x features x outputs, the result")
        run = Run.of(*encoded) if y is None else LossRun.with_labels(*encoded, self._loss, y)
        run.check(slice(len(players)))
        fields = run.result_fields(**self._info)
        fields["cells"] = fields["cells"].select(players.shown_names)
        if not problem.schema.segments and (groups := players.groups(problem.schema.names)):
            fields["info"]["groups"] = {str(g): list(map(str, own)) for g, own in groups.items()}
        if self._interactions:
            paired = InteractionExplanation(**credit_fields(run.estimate, players.shown), **fields)
            return over_cells(paired, problem.schema.segments, X)
        credit, error = run.estimate.values, run.estimate.error
        if not np.array_equal(players.shown, np.arange(len(players))):
            for array in (credit, error):
                array[:] = array[:, players.shown]
        result = Explanation(credit=credit, error=error, **fields)
        return over_cells(result, problem.schema.segments, X)

    def losses_for(self, X: Frame, y: Any) -> FloatArray:
        """The loss that is explained, rows x 1, with no credit computed."""
        return row_losses(*self._encode(X)[:3], self._loss, y)[2]

    def _encode(self, data: Frame) -> tuple[Table, FloatArray, Problem, Solver]:
        return self._paths.encode(data) if self._paths else super()._encode(data)

    def _arguments(self) -> dict[str, Any]:
        if self._paths:
            raise FlowshapError(
                'approach="tree_path" fits nothing, so there is nothing to save. Where the model '
                'is loaded, call fs.Explainer(model, approach="tree_path").'
            )
        choice, groups = self._choice, self._context.players.groups(self._problem.schema.names)
        fitted = FittedApproach(choice.approach, choice.conditionals.dependence, choice.info)
        own = {"approach": fitted, "order": self._order, "groups": groups, "loss": self._loss}
        return super()._arguments() | own | {"interactions": self._interactions}

    def _build_solver(self, problem: Problem) -> Solver:
        solver = None
        if type(self.approach) is Marginal and self._loss is None:
            solver = marginal_solver(problem, self._context.players, self._context.orderings)
        return solver or super()._build_solver(problem)


def explain(
    model: Any,
    X: Frame,
    background: Frame = None,
    *,
    approach: ApproachLike = "auto",
    order: Order | None = None,
    groups: Groups | None = None,
    y: Any = None,
    loss: LossLike | None = None,
    interactions: bool = False,
    **options: Unpack[CommonOptions],
) -> Explanation:
    """Share each prediction for `X`, less the mean prediction on `background`, among the features.

    Args:
        approach: What an absent feature means: a name such as "marginal", "gaussian" or "ctree",
            a settings object such as `Empirical(sigma=0.2)`, or a list of those by coalition size.
            "auto" is "mixture", or "marginal" if held-out rows show no dependence.
            "tree_path" gives a tree model's path-dependent values, and takes no background.
        order: Which orderings count: all, `Owen(...)` or `Asymmetric(...)`.
        groups: Features that act as one player, by the group's name. Where groups nest, the
            outermost is the player. For sequences and images, an array that gives each cell of a
            row the label of its segment.
        y: Each row's label, with `loss`.
        loss: Share each row's loss instead, less the loss that the mean prediction has for its
            label. It takes the names and functions that `sage` does.
        interactions: Also split each value into a main effect and pairwise interactions.
        options: `method`, `output`, `offset`, `exposure`, `times`, `tol`, `budget`, `weights`,
            `features`, `categorical`, `seed`, `n_jobs` and `progress`.
    """
    require_both(loss, y)
    if background is not None:
        background, options = for_rows(model, X, background, options)
    return Explainer(
        model,
        background,
        approach=approach,
        order=order,
        groups=groups,
        loss=loss,
        interactions=interactions,
        **options,
    )(X, y)
