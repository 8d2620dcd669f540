"""The public face of Shapley Flow."""

from collections.abc import Iterable
from typing import Any, Unpack

import numpy as np
import pandas as pd

from flowshap.data.table import Table, as_names
from flowshap.engine.explainer import BaseExplainer, Run
from flowshap.engine.problem import Problem, background_table, for_rows, model_features
from flowshap.errors import FlowshapError
from flowshap.flow.solver import FlowSolver, SolvedRows
from flowshap.flow.what_if import BrokenLinks
from flowshap.graph import CausalGraph
from flowshap.graph.equations import Equations
from flowshap.graph.shape import as_edge
from flowshap.models.categories import coded_columns
from flowshap.models.offset import Offset
from flowshap.options import CommonOptions, Options
from flowshap.results.base import objects
from flowshap.results.cells import Cells
from flowshap.results.flow import FlowExplanation
from flowshap.types import Edge, FloatArray, Frame, Name


class FlowExplainer(BaseExplainer):
    """Credits the edges of a causal graph. It plans once, and is then called on rows.

    Args:
        model: A function, an estimator, a Pipeline or a booster.
        background: The row or rows that predictions are compared with.
        graph: A `CausalGraph`, or the edges to make one from. If it has not been fitted, it is
            fitted on the background.
        **options: `method`, `output`, `offset`, `exposure`, `times`, `features`, `categorical`,
            `weights`, `tol`, `budget`, `seed`, `n_jobs` and `progress`.
    """

    def __init__(
        self, model: Any, background: Frame, graph: Any, **options: Unpack[CommonOptions]
    ) -> None:
        table = background_table(model, background, options.get("features"))
        features = model_features(model, table, options)
        graph = graph if isinstance(graph, CausalGraph) else CausalGraph(graph)
        self.graph = _fitted(graph, table, options, coded_columns(model, features))
        if offset := Offset.of(model, options, table.names):
            features = list(dict.fromkeys([*features, *offset.columns]))
        relevant = self.graph.shape.ancestors(features)
        known = {column.name for column in self.graph.columns}
        needed = [node for node in self.graph.nodes if node in relevant or node not in known]
        observed = [node for node in self.graph.observed(table, needed) if node in relevant]
        self.diagram = self.graph.shape.diagram(features, observed)
        problem = Problem.of(model, table, options, observed, self.graph.columns)
        super().__init__(problem, table.names)

    def __call__(self, X: Frame) -> FlowExplanation:
        run = self._run(X)
        run.check(
            [self.diagram.edge_positions[f, self.diagram.sink] for f in self.diagram.features]
        )
        estimate, solver, background = run.estimate, run.solver, run.problem.background
        assert isinstance(estimate, SolvedRows) and isinstance(solver, FlowSolver)
        equations, baseline = solver.equations, None
        if len(background) == 1:
            baseline = _cells(
                equations, background.rows, equations.computed(solver.general.background)
            )
        fields = run.result_fields(mechanisms=self.graph.score_records())
        fields["cells"] = _cells(equations, run.rows, estimate.computed)
        fields["method"] = solver.describe(estimate.route)
        return FlowExplanation(
            **fields,
            credit=estimate.values,
            error=estimate.error,
            diagram=self.diagram,
            baseline=baseline,
            node_error=estimate.node_error,
            path_numbers=estimate.path_numbers,
            path_credit=estimate.path_credit,
            path_error=estimate.path_error,
        )

    def what_if(self, X: Frame, broken: Iterable[Edge]) -> Frame:
        """A pandas table of each row's prediction, and of what it would be if the `broken` edges
        carried the background's values, as a mean over the background."""
        pairs = [as_edge(edge, "`broken` is a list of (cause, effect) pairs.") for edge in broken]
        edges = {self.diagram.edges[self.diagram.position(*pair)] for pair in pairs}
        given, rows, problem, solver = self._encode(X)
        assert isinstance(solver, FlowSolver)
        run = Run.of(given, rows, problem, BrokenLinks(solver.general, edges))
        run.warn_if_unfinished()
        row, output = np.indices(run.predictions.shape).reshape(2, -1)
        change = run.estimate.values.ravel()
        table = {"row": run.table.index[row]}
        if output.any():
            table["class"] = objects(run.problem.model.classes or range(output[-1] + 1))[output]
        table |= {
            "prediction": run.predictions.ravel(),
            "what_if": run.predictions.ravel() + change,
        }
        return pd.DataFrame(table | {"change": change, "error_std": run.estimate.error.ravel()})

    def _build_solver(self, problem: Problem) -> FlowSolver:
        return FlowSolver(problem, self.graph, self.diagram)


def explain_flow(
    model: Any, X: Frame, background: Frame, graph: Any, **options: Unpack[CommonOptions]
) -> FlowExplanation:
    """Credit each edge of `graph` for how the predictions on `X` differ from the background's.
    The arguments are `FlowExplainer`'s."""
    background, options = for_rows(model, X, background, options)
    return FlowExplainer(model, background, graph, **options)(X)


def _fitted(
    graph: CausalGraph, background: Table, options: CommonOptions, coded: set[Name]
) -> CausalGraph:
    """`coded` are the columns that the model takes for categories."""
    categorical = as_names(options.get("categorical", ()))
    if not graph.fitted:
        in_graph = [name for name in graph.nodes if name in categorical or name in coded]
        seed = Options.of(options).seed
        return graph.fit(
            background, categorical=in_graph, weights=options.get("weights"), seed=seed
        )
    for column in graph.columns:
        if column.name in categorical and not column.categorical:
            raise FlowshapError(
                f"The graph was fitted with {column.name!r} as a number. Name it in "
                "graph.fit(data, categorical=[...]) too."
            )
    return graph


def _cells(equations: Equations, rows: FloatArray, computed: FloatArray) -> Cells:
    return Cells.of(equations.columns, np.hstack([rows, computed]) if computed.size else rows)
