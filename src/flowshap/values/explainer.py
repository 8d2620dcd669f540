"""`Explainer` and `explain`: credit on features."""

from typing import Any, Unpack

import numpy as np

from flowshap.approaches.conditionals import Conditionals
from flowshap.approaches.marginal import Marginal
from flowshap.engine.explainer import BaseExplainer
from flowshap.engine.problem import Problem, Solver, for_rows
from flowshap.options import CommonOptions
from flowshap.results.explanation import Explanation
from flowshap.types import Frame
from flowshap.values.auto import ApproachLike, choose
from flowshap.values.conditional import conditional_solver
from flowshap.values.marginal import marginal_solver
from flowshap.values.orders import Order
from flowshap.values.players import Groups
from flowshap.values.setting import Setting


class Explainer(BaseExplainer):
    """Fits an approach once, and is then called on rows. See `explain` for the arguments."""

    def __init__(
        self,
        model: Any,
        background: Frame,
        *,
        approach: ApproachLike = "auto",
        order: Order | None = None,
        groups: Groups | None = None,
        **options: Unpack[CommonOptions],
    ) -> None:
        setting = Setting.of(model, background, order, groups, options)
        self._players, self._orderings = setting.players, setting.orderings
        training = setting.training
        choice = choose(approach, training, setting.players)
        self.approach = choice.approach
        """The approach in use, which is auto's choice if none was given."""
        marginal = type(self.approach) is Marginal
        self._conditionals = None if marginal else Conditionals.fit(self.approach, training)
        self._info: dict[str, Any] = {
            "approach": self.approach.name,
            "order": "symmetric" if order is None else order.name,
            **(self._conditionals.info if self._conditionals else {}),
            **choice.info,
        }
        super().__init__(setting.problem, setting.array_names)

    def __call__(self, X: Frame) -> Explanation:
        run = self._run(X)
        run.check()
        credit, error, shown = run.estimate.values, run.estimate.error, self._players.shown
        if not np.array_equal(shown, np.arange(len(shown))):
            for array in (credit, error):
                array[:] = array[:, shown]
        fields = run.result_fields(**self._info)
        fields["cells"] = fields["cells"].select(self._players.shown_names)
        return Explanation(credit=credit, error=error, **fields)

    def _build_solver(self, problem: Problem) -> Solver:
        if self._conditionals is None:
            return marginal_solver(problem, self._players, self._orderings)
        name = self.approach.name
        return conditional_solver(problem, self._conditionals, name, self._players, self._orderings)


def explain(
    model: Any,
    X: Frame,
    background: Frame,
    *,
    approach: ApproachLike = "auto",
    order: Order | None = None,
    groups: Groups | None = None,
    **options: Unpack[CommonOptions],
) -> Explanation:
    """Share each prediction for `X`, less the mean prediction on `background`, among the features.

    Args:
        approach: What an absent feature means: a name such as "marginal", "gaussian" or "ctree",
            a settings object such as `Empirical(sigma=0.2)`, or a list of those by coalition size.
            "auto" takes the quick approach that does best on held-out background rows.
        order: Which orderings count: all, `Owen(...)` or `Asymmetric(...)`.
        groups: Features that act as one player, by the group's name.
        options: `method`, `output`, `tol`, `budget`, `weights`, `features`, `categorical`,
            `seed`, `n_jobs` and `progress`.
    """
    background, options = for_rows(model, X, background, options)
    return Explainer(model, background, approach=approach, order=order, groups=groups, **options)(X)
