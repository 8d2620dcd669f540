"""The part of a diagram that can carry credit, with numbered nodes and their variables.

Whatever is not an ancestor of the features in question is a null player, and so is noise that is
zero in both rows. Leaving those out changes no other edge's credit.
"""

import copy
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from flowshap.graph.equations import Equations
from flowshap.results.diagram import Diagram
from flowshap.types import AnyArray, IntArray

ROOT = -1
"""The virtual node that points at every source."""

DRAW = -1
"""What the root and the noise nodes hold in place of a variable: whose noise is in force. Draw
2s is the explained row's, in sample s, and draw 2s + 1 is the background row's."""

Held = dict[int, AnyArray]
"""What a node holds, by variable: numbers, or symbols that stand for them."""

Combine = Callable[[int, Any, list[AnyArray]], AnyArray]
"""Gives a variable from the draw in force (None if it has no noise) and its parents."""

Path = tuple[int, ...]
"""Nodes from the root on."""


class Network:
    def __init__(
        self,
        diagram: Diagram,
        equations: Equations,
        features: Iterable[int],
        silent: Collection[int],
    ) -> None:
        """`features` and `silent` are variables; the latter have no noise."""
        self.diagram, self.equations, self.silent = diagram, equations, silent
        self.features = sorted(features)
        self.sink = len(diagram.nodes) - 1
        number = {name: node for node, name in enumerate(diagram.nodes)}
        self._node_of = [number.get(name, ROOT) for name in equations.nodes]
        self._group_of = {
            number[member]: number[group]
            for group, members in diagram.groups.items()
            for member in members
        }
        self._noise_of = {number[unit]: number[noise] for noise, unit in diagram.noise.items()}
        self._holds: dict[int, set[int]] = {}
        self._computes: dict[int, list[int]] = {}
        self._links: set[tuple[int, int]] = set()
        self.variables = self._connect()

        self.nodes = sorted(self._holds)
        """Causes before effects, without the root and the sink."""
        self.children: dict[int, list[int]] = {n: [] for n in (ROOT, *self.nodes, self.sink)}
        self.parents: dict[int, list[int]] = {n: [] for n in self.children}
        self.edges = sorted(self._links)
        for cause, effect in self.edges:
            self.children[cause].append(effect)
            self.parents[effect].append(cause)

    def cut_to(self, features: Iterable[int]) -> "Network":
        return Network(self.diagram, self.equations, features, self.silent)

    def under(self, equations: Equations) -> "Network":
        """With refitted equations."""
        other = copy.copy(self)
        other.equations = equations
        return other

    def node_of(self, variable: int) -> int:
        return self._node_of[variable]

    def units(self) -> IntArray:
        """For each observed column, the outermost group around it, or else its own node."""
        return np.array([self._chain(column)[-1] for column in range(self.equations.n_observed)])

    def holds(self, node: int) -> list[int]:
        return [DRAW] if node == ROOT else sorted(self._holds[node])

    def computes(self, node: int) -> list[int]:
        return self._computes.get(node, [])

    def inputs(self, variable: int) -> list[int]:
        equation = self.equations.of.get(variable)
        return equation.parents if equation else []

    def is_noisy(self, variable: int) -> bool:
        """Whether the variable needs to know its row: true of sources too."""
        return variable not in self.equations.computed and variable not in self.silent

    def recompute(self, node: int, received: Iterable[Held], combine: Combine) -> Held:
        """What a node holds, given what it last received from each parent."""
        known = {variable: value for held in received for variable, value in held.items()}
        for variable in self.computes(node):
            draw = known[DRAW] if self.is_noisy(variable) else None
            known[variable] = combine(variable, draw, [known[p] for p in self.inputs(variable)])
        return {variable: known[variable] for variable in self._holds[node]}

    @cached_property
    def path_counts(self) -> dict[int, int]:
        counts = {self.sink: 1}
        for node in (*reversed(self.nodes), ROOT):
            counts[node] = sum(counts[child] for child in self.children[node])
        return counts

    def paths(self, start: Path = (ROOT,)) -> Iterator[Path]:
        """Every way to go on from `start` to the sink, depth first."""
        pending = [start]
        while pending:
            path = pending.pop()
            if path[-1] == self.sink:
                yield path
            pending += [(*path, child) for child in reversed(self.children[path[-1]])]

    def route(self, variable: int, receiver: int) -> Path:
        """By which a variable goes from the node that computes it to `receiver`."""
        chain = self._chain(variable)
        return (receiver,) if chain[-1] == receiver else (*reversed(chain), receiver)

    def noise_route(self, variable: int) -> Path:
        """From the root to the node that computes a variable: by its noise, or else by a parent."""
        unit = self._chain(variable)[-1]
        if not self.is_noisy(variable):
            parent = self.inputs(variable)[0]
            return (*self.noise_route(parent), *self.route(parent, unit)[1:])
        return (ROOT, self._noise_of[unit], unit) if unit in self._noise_of else (ROOT, unit)

    def edge_position(self, cause: int, effect: int) -> int:
        return self.diagram.edge_positions[self.diagram.nodes[cause], self.diagram.nodes[effect]]

    def _connect(self) -> list[int]:
        """Link up what the features need, and return the variables involved, causes first."""
        needed = set(self.features)
        for feature in self.features:
            self._deliver(feature, self.sink)
        sources = [v for v in range(len(self._node_of)) if v not in self.equations.of]
        variables = []
        for variable in reversed([*sources, *self.equations.of]):
            if variable not in needed:
                continue
            unit = self._chain(variable)[-1]
            variables.append(variable)
            self._computes.setdefault(unit, []).insert(0, variable)
            for parent in self.inputs(variable):
                needed.add(parent)
                if self._chain(parent)[-1] != unit:
                    self._deliver(parent, unit)
            if self.is_noisy(variable):
                source = self._noise_of.get(unit, unit)
                self._links.add((ROOT, source))
                if source != unit:
                    self._links.add((source, unit))
                    self._holds[source] = {DRAW}
        return variables[::-1]

    def _deliver(self, variable: int, receiver: int) -> None:
        """Carry a variable from the node that computes it, through its groups, to `receiver`."""
        for node in self._chain(variable):
            self._holds.setdefault(node, set()).add(variable)
            self._links.add((node, receiver))
            receiver = node

    def _chain(self, variable: int) -> Sequence[int]:
        """The variable's own node, then the groups around it."""
        chain = [self._node_of[variable]]
        while chain[-1] in self._group_of:
            chain.append(self._group_of[chain[-1]])
        return chain
