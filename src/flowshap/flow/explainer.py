"""The public face of Shapley Flow."""

from collections.abc import Iterable
from functools import partial
from operator import itemgetter
from typing import Any, Unpack

import numpy as np
import pandas as pd

from flowshap.data.table import Table, as_names
from flowshap.data.units import objects
from flowshap.engine.explainer import BaseExplainer, Run
from flowshap.engine.problem import Problem, Solver, background_table, for_rows, model_features
from flowshap.flow.average import FittedEstimate
from flowshap.flow.choice import choose_method
from flowshap.flow.incidence import FlowEstimate
from flowshap.flow.open.solver import MeanFlowEstimate, MeanFlowSolver, MeanWhatIf, RangedEstimate
from flowshap.flow.open.thinning import with_thinning_error
from flowshap.flow.open.union import union_of
from flowshap.flow.solver import FlowSolver
from flowshap.flow.what_if import BrokenLinks
from flowshap.graph import CausalGraph
from flowshap.graph.equations import Equations
from flowshap.graph.shape import as_edge
from flowshap.limits import BATCH_CELLS
from flowshap.models.categories import coded_columns
from flowshap.models.offset import Offset
from flowshap.options import CommonOptions, Options
from flowshap.results.cells import Cells
from flowshap.results.diagram import Diagram
from flowshap.results.flow import FlowExplanation
from flowshap.results.intervals import interval_columns
from flowshap.results.shares import affordable, with_shares
from flowshap.types import Edge, FloatArray, Frame, Name


class FlowExplainer(BaseExplainer):
    """Credits the edges of a causal graph. It plans once, and is then called on rows.

    Args:
        model: A function, an estimator, a Pipeline or a booster.
        background: The row or rows that predictions are compared with.
        graph: A `CausalGraph`, or the edges to make one from. If it has not been fitted, it is
            fitted on the background. The flow of an open graph is the mean over those it allows.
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
        models = self.graph.allowed.map(lambda member: member.model)
        known = {column.name for column in self.graph.columns}
        relevant = set[Name]().union(*(fitted.needed_for(features) for fitted in models.graphs))
        needed = [node for node in self.graph.nodes if node in relevant or node not in known]
        observed = [node for node in self.graph.observed(table, needed) if node in relevant]
        self._members = models.map(
            lambda own: (own, own.shape.diagram(own.nodes_of(features), own.nodes_of(observed)))
        )
        diagrams = self._members.map(itemgetter(1))
        self.diagram = with_shares(union_of(diagrams) if self._is_mean else diagrams.graphs[0])
        problem = Problem.of(model, table, options, observed, self.graph.columns)
        super().__init__(problem, table.names)

    def __call__(self, X: Frame) -> FlowExplanation:
        table, rows, problem, solver = self._encode(X)
        diagram = affordable(self.diagram, len(rows) * problem.model.n_outputs)
        if diagram is not self.diagram:
            solver = self._solver_for(problem, diagram)
        run = Run.of(table, rows, problem, solver)
        run.check(
            [self.diagram.edge_positions[f, self.diagram.sink] for f in self.diagram.features]
        )
        estimate, solver, background = run.estimate, run.solver, run.problem.background
        assert isinstance(estimate, FlowEstimate) and isinstance(
            solver, FlowSolver | MeanFlowSolver
        )
        equations = solver.equations
        baseline = _cells(equations, background.rows) if len(background) == 1 else None
        fields = run.result_fields(mechanisms=self.graph.score_records(), refits=equations.n_refits)
        fields["info"] |= self._members.info
        if isinstance(estimate, MeanFlowEstimate):
            fields |= {n: getattr(estimate, n) for n in (*FlowExplanation.RANGES, "choice_credit")}
        fields["cells"] = _cells(equations, run.rows)
        methods = sorted(set(estimate.method))
        fields["method"] = (
            methods[0] if len(methods) == 1 else f"mixed (by row: {', '.join(methods)})"
        )
        if self._members.thinned and equations.n_refits:
            estimate = with_thinning_error(estimate, diagram, self._members.thinned)
        fields |= estimate.flow_fields()
        return FlowExplanation(**fields, diagram=diagram, baseline=baseline)

    def what_if(self, X: Frame, broken: Iterable[Edge]) -> Frame:
        """A pandas table of each row's prediction, and of what it would be if the `broken` edges
        carried the background's values, as a mean over the background."""
        pairs = [as_edge(edge, "`broken` is a list of (cause, effect) pairs.") for edge in broken]
        edges = {self.diagram.edges[self.diagram.position(*pair)] for pair in pairs}
        given, rows, problem, _ = self._encode(X)
        solver: Solver = (
            MeanWhatIf(problem, self._members, self.diagram, edges)
            if self._is_mean
            else FlowSolver(problem, self.graph.model, self.diagram, partial(BrokenLinks, edges))
        )
        run = Run.of(given, rows, problem, solver)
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
        assert isinstance(run.estimate, FittedEstimate)
        errors = run.estimate.error.ravel(), run.estimate.fit_error.ravel()
        table |= {"change": change} | interval_columns(change, *errors)
        if isinstance(run.estimate, RangedEstimate):
            table["graph_low"] = change - run.estimate.below.ravel()
            table["graph_high"] = change + run.estimate.above.ravel()
        return pd.DataFrame(table)

    @property
    def _is_mean(self) -> bool:
        return len(self._members.graphs) > 1

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"graph": self.graph}

    def _build_solver(self, problem: Problem) -> Solver:
        return self._solver_for(problem, self.diagram)

    def _solver_for(self, problem: Problem, diagram: Diagram) -> Solver:
        if self._is_mean:
            return MeanFlowSolver(problem, self._members, diagram)
        return FlowSolver(problem, self.graph.model, diagram, choose_method)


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
    # Only data can tell whether a group is a one-hot block.
    if not graph.fitted or (graph.groups and not graph.columns and background.n_rows >= 10):
        in_graph = [name for name in graph.nodes if name in categorical or name in coded]
        seed = Options.of(options).seed
        return graph.fit(
            background, categorical=in_graph, weights=options.get("weights"), seed=seed
        )
    graph.require_categorical(categorical)
    return graph


def _cells(equations: Equations, rows: FloatArray) -> Cells:
    shown = equations.columns[: equations.n_shown]
    if len(shown) > equations.n_observed:
        parts = np.array_split(rows, 1 + rows.size // BATCH_CELLS)
        rows = np.vstack([equations.variables(part)[: len(shown)].T for part in parts])
    return Cells.of(shown, rows)
