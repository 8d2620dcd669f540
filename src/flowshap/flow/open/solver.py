"""Solving an open graph's members on one budget, and joining their answers."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from flowshap.engine.problem import Problem
from flowshap.errors import BudgetError, FlowshapError
from flowshap.flow.average import FittedEstimate
from flowshap.flow.choice import choose_method
from flowshap.flow.context import FlowContext
from flowshap.flow.incidence import MOST_PATHS, PATHS_KEPT, FlowEstimate
from flowshap.flow.open.mean import (
    GraphMean,
    credit_moved,
    credit_rerouted,
    mean_fit_error,
    mean_over,
)
from flowshap.flow.open.union import broken_in, edges_of_choices, terms_of
from flowshap.flow.solver import FlowSolver, Method
from flowshap.flow.what_if import BrokenLinks
from flowshap.graph.open.members import MemberGraphs
from flowshap.graph.structure import StructuralModel
from flowshap.limits import BATCH_CELLS
from flowshap.results.choices import graphs_used
from flowshap.results.diagram import Diagram
from flowshap.results.shares import shares_for
from flowshap.seeds import generator
from flowshap.types import BoolArray, Edge, FloatArray

Build = Callable[[FlowContext, bool], Method[Any]]
Member = tuple[StructuralModel, Diagram]

_STREAM = 28
_LEAST_BUDGET = 30_000
"""For each graph, unless the caller set a budget."""
_SAMPLES_OF_A_REFIT, _FEWEST_MEASURED = 64, 2
_LOOSEST_IF_LISTED = 2
"""A listed graph's own `tol`, as a multiple of the mean's: its values are the range's ends."""
_SHARE_OF_OTHER_ERRORS = 0.5


@dataclass(frozen=True, eq=False)
class RangedEstimate(FittedEstimate):
    below: FloatArray
    above: FloatArray


@dataclass(frozen=True, eq=False)
class MeanFlowEstimate(FlowEstimate):
    below: FloatArray
    above: FloatArray
    node_below: FloatArray
    node_above: FloatArray
    share_below: FloatArray
    share_above: FloatArray
    choice_credit: FloatArray


class MemberSolvers:
    """A solver for each graph, with a seed of its own and its part of the budget."""

    def __init__(
        self,
        problem: Problem,
        members: MemberGraphs[Member],
        builds: Sequence[Build],
        by_path: bool = True,
    ) -> None:
        """`by_path` says whether a sample walks every path, so that refits may be dear."""
        options, n_graphs = problem.options, len(members.graphs)
        if options.method == "exact" and members.drawn:
            raise FlowshapError(
                'method="exact" takes every allowed graph, and these are '
                f'{graphs_used(members.counts)}. Use method="auto", settle some edges, or list '
                "them all with graph.fit(data, graphs=...)."
            )
        self.members, self._options = members, options
        self.measured = _worth_refitting(members.graphs, options.budget if by_path else np.inf)
        budgets = options.budget * (members.weights + self.measured / self.measured.sum()) / 2
        if not options.budget_given:
            budgets = np.maximum(
                budgets, options.budget if options.method == "exact" else _LEAST_BUDGET
            )
        slack = 1 / np.linalg.norm(members.weights)
        tol = options.tol * float(slack if members.drawn else min(slack, _LOOSEST_IF_LISTED))
        seeds = generator(options.seed, _STREAM).integers(1 << 62, size=n_graphs).tolist()
        self.solvers: list[FlowSolver[Any]] = []
        for number, (model, diagram) in enumerate(members.graphs):
            own = problem.with_options(
                budget=max(int(budgets[number]), 1), tol=tol, seed=seeds[number]
            )
            model = model if self.measured[number] else replace(model, n_refits=0)
            try:
                self.solvers.append(FlowSolver(own, model, diagram, builds[number]))
            except BudgetError as error:
                shared = f"budget={options.budget:,} is shared by {n_graphs:,} graphs."
                raise BudgetError(f"{shared} For one of them, {error}") from None
        if members.drawn and options.tol_given:
            self.way_out = "Raise `budget` or `tol`, or draw more with graph.fit(data, graphs=...)."
        self.compiled = problem.predictor.compiled
        self.chunk_rows = min(solver.chunk_rows for solver in self.solvers)
        self.method = _described(members, [solver.method for solver in self.solvers])
        self.equations = max(
            (s.equations for s in self.solvers), key=lambda e: (e.n_refits, e.n_shown)
        )

    def _converged(
        self, parts: Sequence[Any], mean: GraphMean, fit_error: FloatArray, watched: slice
    ) -> BoolArray:
        """By default, sampling within the graphs need only be small beside the other errors. A
        `tol` that was asked for holds for all sampling."""
        arrays = mean.values, mean.error, mean.inner_error, fit_error
        values, error, inner, fit_error = (np.abs(a[:, watched]).max(axis=(1, 2)) for a in arrays)
        options, allowed = self._options, self._options.tol * values
        if options.tol_given and options.tol and self.members.drawn:
            return np.asarray(error <= allowed)
        if not options.tol_given:
            between = np.sqrt(error**2 - inner**2)
            allowed = np.maximum(allowed, np.maximum(_SHARE_OF_OTHER_ERRORS * fit_error, between))
        return np.asarray((inner <= allowed) | np.all([part.converged for part in parts], axis=0))


class FlowMean:
    """Joins the members' estimates, on the union of their diagrams."""

    def __init__(self, members: MemberGraphs[Diagram], union: Diagram) -> None:
        self._members = members
        self.terms = np.array([terms_of(diagram, union) for diagram in members.graphs])
        n_edges, n_nodes = len(union.edges), len(union.nodes) - 1
        self._parts = (
            slice(n_edges),
            slice(n_edges, n_edges + n_nodes),
            slice(n_edges + n_nodes, None),
        )
        self._sources = [n_edges + union.nodes.index(source) for source in union.sources]
        self._links = edges_of_choices(union)

    def of(
        self,
        parts: Sequence[FlowEstimate],
        measured: BoolArray,
        converged: Callable[[GraphMean, FloatArray, slice], BoolArray],
    ) -> MeanFlowEstimate:
        members, (edges, nodes, shares) = self._members, self._parts
        owned = zip(parts, members.graphs, self.terms, strict=True)
        arrays = [_all_terms(part, diagram)[:, :, terms] for part, diagram, terms in owned]
        values, errors, fit_errors = np.stack(arrays, axis=1)
        mean = mean_over(members, values, errors)
        fit_error = mean_fit_error(members, fit_errors, measured, self.terms >= 0)
        no_paths = np.zeros((values.shape[1], PATHS_KEPT, values.shape[3]))
        methods = [_described(members, own) for own in zip(*(p.method for p in parts), strict=True)]
        return MeanFlowEstimate(
            values=mean.values[:, edges],
            share_credit=mean.values[:, shares],
            **{
                f"{prefix}{name}": array[:, part]
                for prefix, part in (("", edges), ("node_", nodes), ("share_", shares))
                for name, array in zip(
                    ("error", "fit_error", "below", "above"),
                    (mean.error, fit_error, mean.below, mean.above),
                    strict=True,
                )
            },
            choice_credit=self._credit_moved(values, errors),
            model_rows=np.sum([part.model_rows for part in parts], axis=0),
            converged=converged(mean, fit_error, edges),
            path_numbers=np.full(no_paths.shape, -1),
            path_credit=no_paths,
            path_error=no_paths,
            path_fit_error=no_paths,
            method=np.array(methods, dtype=object),
        )

    def _credit_moved(self, values: FloatArray, errors: FloatArray) -> FloatArray:
        if not self._members.drawn:
            return credit_moved(self._members, *(a[:, :, self._sources] for a in (values, errors)))
        carried = np.zeros((*values.shape[:2], len(self._links), values.shape[3]))
        for choice, edges in enumerate(self._links):
            carried[:, :, choice] = values[:, :, edges].sum(axis=2)
        return credit_rerouted(self._members, carried)


class MeanFlowSolver(MemberSolvers):
    def __init__(self, problem: Problem, members: MemberGraphs[Member], union: Diagram) -> None:
        members = members.map(lambda member: (member[0], shares_for(member[1], union)))
        super().__init__(problem, members, [choose_method] * len(members.graphs))
        self._mean = FlowMean(members.map(lambda member: member[1]), union)
        room = BATCH_CELLS // (self._mean.terms.size * problem.model.n_outputs)
        self.chunk_rows = max(1, min(self.chunk_rows, room))

    def solve(self, rows: FloatArray) -> MeanFlowEstimate:
        parts: list[FlowEstimate] = [solver.solve(rows) for solver in self.solvers]
        return self._mean.of(parts, self.measured, partial(self._converged, parts))


class MeanWhatIf(MemberSolvers):
    """An edge is broken in the graphs that have it."""

    def __init__(
        self,
        problem: Problem,
        members: MemberGraphs[Member],
        union: Diagram,
        broken: Collection[Edge],
    ) -> None:
        edges = [broken_in(diagram, union, list(broken)) for _, diagram in members.graphs]
        self._present = np.array([[bool(own)] for own in edges])
        super().__init__(problem, members, [partial(BrokenLinks, own) for own in edges], False)

    def solve(self, rows: FloatArray) -> RangedEstimate:
        parts: list[FittedEstimate] = [solver.solve(rows) for solver in self.solvers]
        values, errors, fit_errors = np.stack([(p.values, p.error, p.fit_error) for p in parts], 1)
        mean = mean_over(self.members, values, errors)
        fit_error = mean_fit_error(self.members, fit_errors, self.measured, self._present)
        spent = np.sum([part.model_rows for part in parts], axis=0)
        converged = self._converged(parts, mean, fit_error, slice(None))
        return RangedEstimate(
            mean.values, mean.error, spent, converged, fit_error, mean.below, mean.above
        )


def _described(members: MemberGraphs[Any], methods: Sequence[str]) -> str:
    kinds = {method.partition(" ")[0] for method in methods}
    kind = "sampled" if members.drawn else kinds.pop() if len(kinds) == 1 else "mixed"
    details = dict.fromkeys(method.partition(" ")[2].strip("()") for method in methods)
    return f"{kind} (mean of {graphs_used(members.counts)}; {' or '.join(sorted(details))})"


def _all_terms(estimate: FlowEstimate, diagram: Diagram) -> FloatArray:
    """The values and both errors of the edges, the nodes, the shares, and last a zero."""
    number = {node: place for place, node in enumerate(diagram.nodes)}
    outflow, zero = np.zeros(estimate.node_error.shape), np.zeros(estimate.values[:, :1].shape)
    causes = [number[cause] for cause, _ in diagram.edges]
    np.add.at(outflow.swapaxes(0, 1), causes, estimate.values.swapaxes(0, 1))
    return np.array(
        [
            np.hstack([estimate.values, outflow, estimate.share_credit, zero]),
            np.hstack([estimate.error, estimate.node_error, estimate.share_error, zero]),
            np.hstack(
                [estimate.fit_error, estimate.node_fit_error, estimate.share_fit_error, zero]
            ),
        ]
    )


def _worth_refitting(members: Sequence[Member], budget: float) -> BoolArray:
    """The graphs in which the fit's error is measured: as many as half the budget allows, taking
    first those that bring the most new edges."""
    chosen, seen = np.zeros(len(members), dtype=bool), set[Edge]()
    costs = [
        2 * min(diagram.n_paths, MOST_PATHS) * model.n_refits * _SAMPLES_OF_A_REFIT
        for model, diagram in members
    ]
    for number in range(len(members)):
        left: list[int] = np.flatnonzero(~chosen).tolist()
        best = max(left, key=lambda i: len(set(members[i][1].edges) - seen))
        if number >= _FEWEST_MEASURED and costs @ chosen + costs[best] > budget / 2:
            break
        chosen[best] = True
        seen.update(members[best][1].edges)
    return chosen
