"""`explain_gap`: why one group's mean prediction, or mean loss, differs from another's."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any, Unpack

import numpy as np

from flowshap.data.schema import Schema
from flowshap.data.table import Table, as_names
from flowshap.engine.explainer import check_sum, settings_of
from flowshap.engine.problem import Problem, background_table, for_rows, model_features
from flowshap.errors import FlowshapError, require_known, warn
from flowshap.games.losses import Loss, LossLike, loss_for, require_loss
from flowshap.gaps.mechanisms import splitting_columns
from flowshap.gaps.outcomes import Losses, Predictions
from flowshap.gaps.populations import Populations, pair_of, pooled, resamplings
from flowshap.gaps.selection import Selection
from flowshap.gaps.solver import GapSolver
from flowshap.graph import CausalGraph
from flowshap.graph.fitting import is_ready
from flowshap.graph.settings import DEFAULT_REFITS, checked_graphs, checked_refits
from flowshap.graph.shape import unused_name
from flowshap.models.categories import coded_columns
from flowshap.models.inputs import documents_as_rows
from flowshap.models.offset import Offset
from flowshap.options import CommonOptions, Options
from flowshap.results.cells import Cells
from flowshap.results.explanation import Explanation
from flowshap.results.flow import FlowExplanation
from flowshap.types import FloatArray, Frame
from flowshap.values.row_loss import require_both

LABEL_NODE = "y given features"
_ROLES = ("the first group", "the second group")


def explain_gap(
    model: Any,
    first: Frame,
    second: Frame,
    graph: Any = None,
    *,
    names: Sequence[object] | None = None,
    y: Any = None,
    loss: LossLike | None = None,
    ids: Any = None,
    refits: int | None = None,
    graphs: int | None = None,
    keep_fit: bool = False,
    **options: Unpack[CommonOptions],
) -> Any:
    """Credit the first group's mean prediction less the second's to the edges of `graph`, as a
    `FlowExplanation` of one row; or with no graph to the features, as an `Explanation`. The
    intervals cover the sampling of both groups' people, the fit and the orderings.

    Args:
        graph: A `CausalGraph`, or the edges to make one from. Fitted or not, its mechanisms are
            learnt from both groups, and one that differs between them credits its node's noise.
        names: The two groups' names.
        y: With `loss`, the labels of each group, to explain the gap in the mean loss.
        ids: Each group's labels for its rows' people, where a person has several rows.
        refits: How often learnt mechanisms are refitted for their error; 0 turns that off.
        graphs: The most graphs that stand for an open one, as in `CausalGraph.fit`.
        keep_fit: Use a fitted graph's mechanisms as they are, for both groups.
        **options: Those of `explain_flow`. `weights` is a pair too, and `budget` is per person.
    """
    require_both(loss, y)
    require_loss(loss)
    if (settings := Options.of(options)).method == "exact":
        raise FlowshapError('A gap is always sampled. Leave method="exact" out, or lower `tol`.')
    on_edges, seed = graph is not None, settings.seed
    graph = graph if isinstance(graph, CausalGraph) else CausalGraph(graph if on_edges else ())
    if keep_fit:
        _require_fit_to_keep(graph)
    factors = resamplings(_count_refits(graph, refits, keep_fit, loss is not None), seed)
    if (graphs := checked_graphs(graphs)) and (keep_fit or not graph.is_open):
        raise FlowshapError("`graphs` is for an open graph that explain_gap fits. Leave it out.")
    weights = options.pop("weights", None)
    tables, rows, problem = _read(model, first, second, graph, keep_fit, options)
    scoring, targets = _labels(tables, rows, problem, loss, y)
    people = Populations.of(tables, rows, targets, weights, ids, seed)
    schema, features = problem.schema, [*problem.model.features]
    names = _names(names, schema, people)
    own = problem.predictor.predict(people.rows)
    check_sum(
        (own - problem.base)[:, None], slice(None), problem.model.predict(people.rows), problem
    )

    if scoring:
        features.append(unused_name(LABEL_NODE, {*schema.names, *graph.nodes, *graph.groups}))
        outcome: Predictions = Losses(problem.predictor, people, scoring, factors, seed)
    else:
        outcome = Predictions(problem.predictor, people)
    selection = _selection(graph, problem, people, own) if graph.nodes and not keep_fit else None
    solver = GapSolver(graph, graphs, schema, people, features, factors, settings, selection)
    estimate = solver.solve(outcome)
    if not estimate.converged.all():
        warn(
            f"The gap's sampling stopped at {estimate.model_rows[0] // len(people):,} model rows "
            "a person, before it was precise enough; its intervals still hold. Raise `budget`."
        )

    classes = None if scoring else problem.model.classes
    errors = zip(classes or count(), people.gap_error(outcome.values).tolist(), strict=False)
    gap = {"names": names, "rows": [len(side) for side in people.sides]}
    info: dict[str, Any] = settings_of(problem) | {
        "people": True,
        "gap": gap | {"error_std": {str(label): error for label, error in errors}},
        **solver.info,
    }
    if isinstance(outcome, Losses):
        info["mechanisms"] += [{"node": features[-1], **record} for record in outcome.records]
    if scoring:
        info = {key: info[key] for key in info if key != "survival"} | {"loss": scoring.name}
    diagram, means = solver.diagram, people.means(outcome.values)
    flow = FlowExplanation(
        **estimate.flow_fields(),
        diagram=diagram,
        baseline=None,
        base=means[1],
        output=means[:1],
        row_converged=estimate.converged,
        row_cost=estimate.model_rows,
        index=np.array([" - ".join(names)]),
        cells=Cells((), np.empty((1, 0)), ()).select(diagram.features),
        method=estimate.method[0],
        scale="loss" if scoring else problem.model.output.scale,
        classes=classes,
        info=info,
        single_row=True,
    )
    if on_edges:
        return flow
    on_features: Explanation = flow.direct()
    return replace(on_features, info=info)


def _selection(
    graph: CausalGraph, problem: Problem, people: Populations, predictions: FloatArray
) -> Selection:
    schema = problem.schema
    # A model that reads the year may part two years by that alone, with nobody chosen.
    if outside := splitting_columns(schema, people) - {*graph.nodes}:
        rows = people.rows.copy()
        for position in (schema.positions[name] for name in outside):
            rows[:, position] = np.nanmin(rows[:, position])
        predictions = problem.predictor.predict(rows)
    return Selection.find(graph.nodes, schema, people, predictions)


def _require_fit_to_keep(graph: CausalGraph) -> None:
    if not graph.columns:
        raise FlowshapError("`keep_fit` is for a graph that graph.fit(data) returned.")
    if graph.allowed.thinned:
        raise FlowshapError(
            "This fit left out the tiers' weak edges, and a gap needs them. Leave `keep_fit` out, "
            "or fit with graph.fit(data, thin=False)."
        )


def _count_refits(graph: CausalGraph, refits: int | None, keep_fit: bool, for_loss: bool) -> int:
    if refits is None:
        fitted = [own.model.n_refits for own in graph.graphs] if graph.columns else []
        if len({*fitted} - {0}) > 1:
            raise FlowshapError("The candidate graphs have different `refits`. Fit them at once.")
        return max(fitted, default=DEFAULT_REFITS)
    if keep_fit or (
        all(map(is_ready, graph.mechanisms.values())) and not graph.ranks and not for_loss
    ):
        raise FlowshapError(
            "`refits` is for mechanisms that explain_gap learns, and there are none here. Leave it "
            "out, or give it to graph.fit."
        )
    return checked_refits(refits)


def _read(
    model: Any,
    first: Frame,
    second: Frame,
    graph: CausalGraph,
    keep_fit: bool,
    options: CommonOptions,
) -> tuple[list[Table], FloatArray, Problem]:
    """Both tables, their encoded rows, and the problem that has all of those as its background."""
    for role, rows in zip(_ROLES, (first, second), strict=True):
        Table(documents_as_rows(model, rows, options.get("features")), role)  # names a bad one
    second, options = for_rows(model, first, second, options)
    lower = background_table(model, second, options.get("features"))
    lower.role, features = _ROLES[1], model_features(model, lower, options)
    upper = Table(documents_as_rows(model, first, features), _ROLES[0], lower.names)
    offset = Offset.of(model, options, lower.names)
    inputs = [*features, *(offset.columns if offset else ())]
    relevant = set(graph.nodes)
    if keep_fit:
        relevant = {name for own in graph.graphs for name in own.model.needed_for(inputs)}
    observed = graph.observed(lower, [node for node in graph.nodes if node in relevant])
    categorical = {*as_names(options.get("categorical", ())), *coded_columns(model, features)}
    graph.require_categorical(as_names(options.get("categorical", ())))
    require_known(inputs, lower.names, f"a column of {lower.role}")
    table = pooled([upper, lower], {*inputs, *observed}, categorical, graph.columns)
    problem = Problem.of(model, table, options | {"features": features}, observed, graph.columns)
    return [upper, lower], problem.schema.encode(table)[0], problem


def _labels(
    tables: Sequence[Table], rows: FloatArray, problem: Problem, loss: LossLike | None, y: Any
) -> tuple[Loss | None, FloatArray]:
    if loss is None:
        return None, np.empty((len(rows), 0))
    parts = np.split(problem.model.predict(rows), [tables[0].n_rows])
    found = []
    for table, labels, predictions in zip(tables, pair_of(y, "y"), parts, strict=True):
        try:
            found.append(loss_for(loss, table.aligned(labels, "y"), problem.model, predictions))
        except FlowshapError as error:
            raise FlowshapError(f"In {table.role}: {error}") from error
    return found[0][0], np.vstack([targets for _, targets in found])


def _names(given: Sequence[object] | None, schema: Schema, people: Populations) -> list[str]:
    """By default, those of a column that has one label in each group."""
    if given is not None:
        names = [str(name) for name in pair_of(given, "names")]
        if names[0] == names[1]:
            raise FlowshapError(f"`names` must tell the groups apart, but both are {names[0]!r}.")
        return names
    for column, cells in zip(schema.columns, people.rows.T, strict=True):
        values = [np.unique(cells[side]) for side in people.sides]
        if max(map(len, values)) == 1 and people.is_split_by(column, cells):
            labels: list[Any] = [column.label(own[0]) for own in values]
            if all(isinstance(label, str) for label in labels):
                return labels
            return [
                f"{column.name} = {x:g}" if type(x) is float else f"{column.name} = {x}"
                for x in labels
            ]
    return ["first group", "second group"]
