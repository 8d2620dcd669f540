"""Sending each row to the cheapest method that is right for it.

Most rows are like the background: they have no noise where it has none, no gaps where it has none,
and nothing missing if the closed form applies. Any others get a method of their own.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from flowshap.arrays import by_pattern
from flowshap.engine.problem import Problem
from flowshap.flow.context import FlowContext
from flowshap.flow.linear import is_complete, is_linear
from flowshap.flow.network import Network
from flowshap.graph.completion import Completions, is_uncertain
from flowshap.graph.equations import Equations
from flowshap.graph.structure import StructuralModel
from flowshap.results.diagram import Diagram
from flowshap.sampling.estimate import Estimate
from flowshap.types import AnyArray, FloatArray, IntArray, Name

Outcome = TypeVar("Outcome", bound=Estimate, covariant=True)


class Method(Protocol[Outcome]):
    @property
    def method(self) -> str: ...

    @property
    def chunk_rows(self) -> int: ...

    def solve(self, rows: Completions) -> Outcome: ...


class _Route(NamedTuple):
    """How a row differs from the background."""

    new_gaps: frozenset[Name] | None = None
    """If it has any, those whose chance has causes."""
    new_noise: bool = False
    not_linear: bool = False
    uncertain: bool = False


@dataclass(frozen=True, eq=False)
class _Bound:
    """The equations for one pattern of gaps, and the background under them."""

    equations: Equations
    background: Completions
    silent: list[int]


class FlowSolver(Generic[Outcome]):
    def __init__(
        self,
        problem: Problem,
        model: StructuralModel,
        diagram: Diagram,
        build: Callable[[FlowContext, bool], Method[Outcome]],
    ) -> None:
        """`build` is told whether its rows allow the closed form."""
        self._problem, self._model, self._diagram, self._build = problem, model, diagram, build
        names, gaps = (
            problem.schema.names,
            np.asarray(np.isnan(problem.background.rows).any(axis=0)),
        )
        self._gappy = {name for name, missing in zip(names, gaps, strict=True) if missing}
        self._bound: dict[frozenset[Name] | None, _Bound] = {}
        self._methods: dict[_Route, Method[Outcome]] = {}
        self.equations = self._bound_for(None).equations
        fits = [model.fits[n] for n in model.needed_for(problem.model.features) if n in model.fits]
        causes = {name for fit in fits for name in fit.inputs}
        self._vanishing = ~gaps & [
            name in model.fits and bool(model.fits[name].gaps) for name in names
        ]
        self._watched = self._vanishing | (~gaps & [name in causes for name in names])
        usual = self._context(_Route())
        self._linear, self._network = is_linear(usual), usual.network
        self._methods[_Route()] = method = build(usual, True)
        self.method, self.chunk_rows = method.method, method.chunk_rows
        self.compiled = problem.predictor.compiled

    def solve(self, rows: FloatArray) -> Outcome:
        parts, places, seed = [], [], self._problem.options.seed
        for route, chosen in self._routes(rows):
            method, equations = self._method(route), self._bound_for(route.new_gaps).equations
            for first in range(0, len(chosen), method.chunk_rows):
                places.append(chosen[first : first + method.chunk_rows])
                parts.append(method.solve(Completions.of(equations, rows[places[-1]], seed)))
        order = np.argsort(np.concatenate(places))
        fields: dict[str, AnyArray] = {
            n: np.concatenate([vars(part)[n] for part in parts])[order] for n in vars(parts[0])
        }
        return type(parts[0])(**fields)

    def _routes(self, rows: FloatArray) -> Iterator[tuple[_Route, IntArray]]:
        missing, names = np.isnan(rows), self._problem.schema.names
        gaps = np.c_[missing @ self._watched, missing[:, self._vanishing]]
        vanishing = [name for name, may in zip(names, self._vanishing, strict=True) if may]
        for chosen, flags in by_pattern(gaps):
            any_gaps, *which = flags.tolist()
            new = (
                frozenset(n for n, gap in zip(vanishing, which, strict=True) if gap)
                if any_gaps
                else None
            )
            bound = self._bound_for(new)
            values, traits = (
                bound.equations.variables(rows[chosen]),
                np.zeros((3, len(chosen)), dtype=bool),
            )
            for variable in bound.silent:
                traits[0] |= ~bound.equations.lacks_noise(variable, values)
            if self._linear:
                traits[1] = any_gaps or ~is_complete(self._network, values)
            traits[2] = is_uncertain(bound.equations, values)
            for among, pattern in by_pattern(traits.T):
                yield _Route(new, *pattern.tolist()), chosen[among]

    def _method(self, route: _Route) -> Method[Outcome]:
        if route not in self._methods:
            self._methods[route] = self._build(self._context(route), not route.not_linear)
        return self._methods[route]

    def _context(self, route: _Route) -> FlowContext:
        bound, problem = self._bound_for(route.new_gaps), self._problem
        silent = () if route.new_noise else bound.silent
        network = Network(self._diagram, bound.equations, problem.model.inputs, silent)
        return FlowContext(problem, network, bound.background, route.uncertain)

    def _bound_for(self, new_gaps: frozenset[Name] | None) -> _Bound:
        """A column goes missing under other causes only if the background or the row has such a
        gap: a model that has met none may not take one."""
        if new_gaps not in self._bound:
            problem, rows = self._problem, self._problem.background.rows
            incomplete = self._gappy if new_gaps is None else problem.schema.names
            vanishing = self._gappy | (new_gaps or set())
            equations = Equations(
                self._model, problem.schema, problem.model.features, rows, incomplete, vanishing
            )
            background = Completions.of_many(equations, rows, problem.options.seed)
            silent = equations.silent(background.values)
            self._bound[new_gaps] = _Bound(equations, background, silent)
        return self._bound[new_gaps]
