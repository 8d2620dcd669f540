"""The caller's model, background, groups and order, read and checked."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from flowshap import limits
from flowshap.approaches.base import Training
from flowshap.approaches.marginal import Marginal
from flowshap.data.segments import is_segmented
from flowshap.engine.problem import Problem, background_table
from flowshap.errors import FlowshapError
from flowshap.options import CommonOptions
from flowshap.sampling.rare_rows import RareRows
from flowshap.sampling.strata import by_prediction
from flowshap.types import Frame, Name
from flowshap.values.arrays import segmented_table, with_default_budget
from flowshap.values.orderings import Orderings
from flowshap.values.orders import Order, orderings_of
from flowshap.values.pairs import pairs_of
from flowshap.values.players import Groups, Players


@dataclass(frozen=True, eq=False)
class ValuesContext:
    problem: Problem
    players: Players
    orderings: Orderings
    array_names: tuple[Name, ...]

    @classmethod
    def of(
        cls,
        model: Any,
        background: Frame,
        order: Order | None,
        groups: Groups | None,
        options: CommonOptions,
    ) -> Self:
        if is_segmented(background, groups):
            table, groups = segmented_table(model, background, groups, options)
        else:
            table = background_table(model, background, options.get("features"))
        problem = with_default_budget(Problem.of(model, table, options))
        players = Players.of(problem.model, groups)
        orderings = orderings_of(order, players.names, players.of_name, table.names)
        return cls(problem, players, orderings, table.names)

    def with_pairs(self, approach: object) -> Self:
        """For interactions. Too many players are refused now, before the approach is fitted."""
        context = replace(self, orderings=pairs_of(self.players))
        fitted = getattr(approach, "approach", approach)
        if fitted != "marginal" and type(fitted) is not Marginal:
            context.require_room_to_sample()
        return context

    def require_room_to_sample(self) -> None:
        if self.orderings.pairs:
            limits.SAMPLED_PAIRS.check(len(self.players), "For sampled interactions, the model")

    @cached_property
    def training(self) -> Training:
        problem, background = self.problem, self.problem.background
        predictions = problem.predictions
        order = by_prediction(predictions)
        return Training(
            problem.schema.columns,
            replace(background, rows=background.rows[order], weights=background.weights[order]),
            predictions[order],
            problem.predictor.predict,
            self.players.of_column,
            problem.options.seed,
            None if problem.options.method == "sampled" else problem.predictor.linear,
            needs_positive=bool(problem.model.offset and problem.model.offset.has_exposure),
        )

    @cached_property
    def rare_donors(self) -> RareRows:
        return RareRows.of(self.training.background, self.problem.schema.columns)


def refuse_stopping_options(options: CommonOptions, function: str) -> None:
    for name in ("method", "tol"):
        if name in options:
            raise FlowshapError(
                f"`{name}` does not apply to {function}, whose precision `budget` sets. "
                "Leave it out."
            )
