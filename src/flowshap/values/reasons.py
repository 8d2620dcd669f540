"""`reasons`: why each row did worse than a reference group."""

from collections.abc import Hashable, Mapping
from typing import Any, Unpack

import numpy as np
import pandas as pd

from flowshap.approaches.names import require_approach
from flowshap.data.background import evenly_spaced
from flowshap.data.groups import read_groups
from flowshap.engine.problem import Problem, background_table, for_rows
from flowshap.errors import FlowshapError, listing, require_known, warn
from flowshap.models.choice import NoSuchOutput, choose_output
from flowshap.options import CommonOptions, Options, whole_number
from flowshap.results.explanation import Explanation
from flowshap.results.reasons import SIGNS, Direction, reasons_table
from flowshap.results.renaming import NewNames, new_names
from flowshap.types import FloatArray, Frame, Name
from flowshap.values.adverse_side import FEWEST_DECLINED, adverse_side
from flowshap.values.auto import ApproachLike
from flowshap.values.explainer import Explainer
from flowshap.values.orders import Order

_TOL = 0.01
"""Finer than `explain`'s, as ranks hang on the gaps between credits."""
_ROWS_TO_COMPARE = 256


def reasons(
    model: Any,
    declined: Frame,
    reference: Frame,
    k: int = 4,
    *,
    adverse: Hashable | None = None,
    labels: NewNames | None = None,
    groups: Mapping[Name, Any] | None = None,
    approach: ApproachLike = "marginal",
    order: Order | None = None,
    **options: Unpack[CommonOptions],
) -> Frame:
    """A pandas table of the `k` features that count most against each `declined` row, beside the
    `reference` group. A row with fewer adverse features gets fewer lines.

    Its columns are `row`, `rank`, `reason`, `feature`, `value`, `points`, their `error_std`, `low`
    and `high`, and `tied`, which marks a rank that is within error of another feature's.

    Args:
        adverse: "lower" for a score, "higher" for a risk, or a classifier's adverse class. If it
            is left out, ten or more declined rows must lie clearly to one side of the reference.
        labels: The wording of each feature's or group's reason.
        groups: Features that make one reason, by the group's name.
        options: Those of `explain`. By default `output` is the model's margin, if it has one,
            and `tol` is 0.01.
    """
    whole_number(k, "k", least=1)
    Options.of(options)  # or Explainer would take those of its own that mean nothing here
    require_approach(approach)
    group_names = list(read_groups({} if groups is None else groups))
    reference, options = for_rows(model, declined, reference, options)
    if options.get("tol") is None and options.get("method") != "exact":
        options["tol"] = _TOL
    players: dict[str, Any] = {"groups": groups, "order": order}
    explainer = _on_additive_scale(model, reference, players, options)
    problem, names = explainer._problem, explainer._context.players.shown_names
    columns = background_table(model, reference, options.get("features")).names
    labels = _of_players(labels, names, [*columns, *group_names])
    direction, chosen = _direction(adverse, problem, explainer.predictions_for(declined))

    def explained(explainer: Explainer) -> Explanation:
        result = explainer(declined)
        return result if chosen is None else result.for_class(chosen)

    result = marginal = explained(explainer)
    if approach != "marginal":
        options["output"] = problem.model.output.scale
        result = explained(Explainer(model, reference, approach=approach, **players, **options))
    table = reasons_table(result, direction, k, labels, marginal)
    if missing := len(result) - np.count_nonzero(table["rank"] == 1):
        first = result.index[~np.isin(result.index, table["row"])][:5].tolist()
        warn(
            f"{missing:,} of {len(result):,} rows have no reason, as no feature surely counts "
            f"against them beside the reference. The first are: {listing(first)}."
        )
    return table


def _on_additive_scale(
    model: Any, reference: Frame, players: dict[str, Any], options: CommonOptions
) -> Explainer:
    """The margin, unless it does not rise with the model's usual output, which is what `adverse`
    speaks of. One class's margin among several does not, and nor does that of an inverse link."""
    if options.get("output") is None:
        raw: CommonOptions = options | {"output": "raw"}
        try:
            explainer = Explainer(model, reference, approach="marginal", **players, **raw)
            if _margin_serves(explainer._problem):
                return explainer
        except NoSuchOutput:
            pass
    return Explainer(model, reference, approach="marginal", **players, **options)


def _margin_serves(problem: Problem) -> bool:
    model, rows = problem.model, problem.background.rows
    multiplied = model.offset and model.offset.has_exposure and model.output.predicts_target
    if model.n_outputs > 1 or multiplied:
        return False
    frame = model.frame(evenly_spaced(rows, _ROWS_TO_COMPARE))
    outputs = choose_output(model.source, None, frame), model.output
    usual, margin = (np.ravel(output.call(frame)).astype(np.float64) for output in outputs)
    return bool((usual - usual.mean()) @ (margin - margin.mean()) >= 0)


def _of_players(labels: NewNames | None, players: list[Name], others: list[Name]) -> NewNames:
    """A data dictionary also words columns that are in a group, or that the model does not read."""
    if isinstance(labels, Mapping | pd.Series):
        given = dict(labels.items())
        require_known(given, dict.fromkeys([*players, *others]), "a feature or a group")
        labels = {name: label for name, label in given.items() if name in players}
    return new_names({} if labels is None else labels, players, {})


def _direction(
    adverse: Hashable | None, problem: Problem, predictions: FloatArray
) -> tuple[Direction, Hashable | None]:
    """Which way is adverse and, of several classes, for which."""
    model = problem.model
    classes, outputs = model.output.classes or (), model.classes or ()
    if adverse is not None:
        require_known([adverse], [*classes, *SIGNS], "a class or a direction that can be adverse")
    if adverse in classes and model.n_outputs > 1:
        return "higher", adverse
    if model.n_outputs > 1:
        labels = outputs or range(model.n_outputs)
        raise FlowshapError(
            f"Reasons are for one output, and the model has {len(labels)}: {listing(labels)}. "
            + (
                f"Name the adverse class, as in adverse={classes[0]!r}."
                if classes
                else "Pass a function that returns the one that decides."
            )
        )
    if adverse in classes:
        return ("higher" if adverse == classes[-1] else "lower"), None
    if adverse is not None:
        return ("higher" if adverse == "higher" else "lower"), None
    if side := adverse_side(predictions[:, 0], problem.predictions[:, 0], problem.background):
        return side, None
    way = (
        f"Name the adverse class: adverse={classes[0]!r} or adverse={classes[-1]!r}."
        if classes
        else 'Pass adverse="lower" for a score where high is good, or adverse="higher" for a risk.'
    )
    raise FlowshapError(
        f"The declined rows do not show which way is adverse: that takes {FEWEST_DECLINED} or "
        f"more, which lie clearly to one side of the reference. {way}"
    )
