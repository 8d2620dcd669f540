"""Sending each row to the cheapest method that is right for it."""

from dataclasses import dataclass

import numpy as np

from flowshap.engine.problem import Problem
from flowshap.flow.choice import Method, choose_method
from flowshap.flow.context import FlowContext
from flowshap.flow.incidence import FlowEstimate
from flowshap.flow.linear import ClosedForm, is_complete
from flowshap.flow.network import Network
from flowshap.graph import CausalGraph
from flowshap.graph.equations import Equations
from flowshap.results.diagram import Diagram
from flowshap.types import FloatArray, IntArray

_USUAL, _NEW_NOISE, _NOT_LINEAR = range(3)
"""A row's route: it is like the background, has noise where that has none, or rules out the
closed form."""


@dataclass(frozen=True, eq=False)
class SolvedRows(FlowEstimate):
    route: IntArray
    computed: FloatArray
    """The values of the nodes that are in no column."""


class FlowSolver:
    """Most rows are like the background: they have no noise where it has none, and nothing
    missing if the closed form applies. Any others get a method of their own."""

    def __init__(self, problem: Problem, graph: CausalGraph, diagram: Diagram) -> None:
        nodes = graph.shape.ancestors(problem.model.features)
        self.equations = equations = Equations(
            graph.shape, graph.fits, problem.schema, nodes, problem.background.rows
        )
        background = equations.record(problem.background.rows)
        observed = [variable for variable in equations.of if variable < equations.n_observed]
        self._silent = [v for v in observed if equations.lacks_noise(v, background).all()]
        self.general, usual = (
            FlowContext(
                problem, Network(diagram, equations, problem.model.inputs, silent), background
            )
            for silent in ((), self._silent)
        )
        self._usual = choose_method(usual, linear=True)
        self._unusual: dict[bool, Method] = {}
        self.method, self.chunk_rows = self._usual.method, self._usual.chunk_rows
        self.compiled = problem.predictor.compiled

    def solve(self, rows: FloatArray) -> SolvedRows:
        records = self.equations.record(rows)
        routes = self._routes(records)
        parts, places = [], []
        for route in np.unique(routes):
            method, chosen = self._method(route), np.flatnonzero(routes == route)
            for first in range(0, len(chosen), method.chunk_rows):
                places.append(chosen[first : first + method.chunk_rows])
                parts.append(method.solve(records[:, places[-1]]))
        order = np.argsort(np.concatenate(places))
        fields = {
            n: np.concatenate([vars(part)[n] for part in parts])[order] for n in vars(parts[0])
        }
        return SolvedRows(**fields, route=routes, computed=self.equations.computed(records))

    def describe(self, routes: IntArray) -> str:
        methods = dict.fromkeys(self._method(route).method for route in np.unique(routes))
        return next(iter(methods)) if len(methods) == 1 else f"mixed (by row: {', '.join(methods)})"

    def _routes(self, records: FloatArray) -> IntArray:
        routes = np.full(records.shape[1], _USUAL, dtype=np.int8)
        for variable in self._silent:
            routes[~self.equations.lacks_noise(variable, records)] = _NEW_NOISE
        if isinstance(self._usual, ClosedForm):
            routes[~is_complete(self.general.network, records)] = _NOT_LINEAR
        return routes

    def _method(self, route: int) -> Method:
        if route == _USUAL:
            return self._usual
        linear = bool(route == _NEW_NOISE)
        if linear not in self._unusual:
            self._unusual[linear] = choose_method(self.general, linear)
        return self._unusual[linear]
