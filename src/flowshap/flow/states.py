"""How the exact methods plan on symbols, and then evaluate in batches.

The walk never looks at values, so planners run it on symbols. A variable's *state* is a number
that stands for its parents' states and the row whose noise it has. The first two states are
simply the variable's value in each *origin*: 0 is the explained row, and 1 the background row.
Equal states get one number, so each mechanism is then called once, on distinct inputs only.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from flowshap.arrays import as_matrix
from flowshap.flow.network import Network
from flowshap.graph.equations import Equation, Equations
from flowshap.types import AnyArray, FloatArray, IntArray

_N_ORIGINS = 2


@dataclass(frozen=True, eq=False)
class Batch:
    """The numbers behind the symbols, for many *lanes* (pairs of rows) at once."""

    equations: Equations
    """Those that the states were planned on, or a refit of them."""
    records: FloatArray
    """Width x origins x lanes."""
    uniforms: FloatArray
    """Origins x lanes x random numbers."""


class Numbering:
    """Gives each distinct row of integers a number, counting from `first`."""

    def __init__(self, width: int, first: int = 0) -> None:
        self._width = width
        self._numbers: dict[bytes, int] = defaultdict(count(first).__next__)

    def __call__(self, rows: IntArray) -> IntArray:
        keys = np.ascontiguousarray(rows, np.int32).view(f"V{4 * self._width}").ravel().tolist()
        return np.fromiter(map(self._numbers.__getitem__, keys), np.int32, len(keys))

    def rows(self) -> IntArray:
        return np.frombuffer(b"".join(self._numbers), np.int32).reshape(-1, self._width)


def _numbered(parts: Sequence[AnyArray], numbering: Numbering) -> IntArray:
    """A symbol for each combination of some symbols. Where all are one origin's, it is that."""
    rows = np.stack(np.broadcast_arrays(*parts), axis=-1, dtype=np.int32)
    symbols = rows[..., 0].copy()
    mixed = (symbols >= _N_ORIGINS) | (rows != rows[..., :1]).any(axis=-1)
    symbols[mixed] = numbering(rows[mixed])
    return symbols


class StateBuilder:
    def __init__(self, network: Network) -> None:
        self._network = network
        inner = [v for v in network.variables if network.inputs(v)]
        self._inputs = {v: Numbering(len(network.inputs(v)), _N_ORIGINS) for v in inner}
        self._states = {v: Numbering(2, _N_ORIGINS) for v in inner}

    def combine(self, variable: int, origin: Any, parents: list[AnyArray]) -> IntArray:
        """`origin` is that of the noise, if the variable has any."""
        if not parents:
            return np.asarray(origin)
        inputs = _numbered(parents, self._inputs[variable])
        return inputs if origin is None else _numbered([inputs, origin], self._states[variable])

    def finish(self) -> "States":
        recipes, sizes = {}, dict.fromkeys(self._network.variables, _N_ORIGINS)
        for variable, numbering in self._inputs.items():
            inputs, states = numbering.rows(), self._states[variable].rows()
            noisy = self._network.is_noisy(variable)
            recipes[variable] = _Recipe(inputs, noisy, states.astype(np.uint32))
            sizes[variable] += len(states if noisy else inputs)
        starts = np.cumsum([0, *sizes.values()])
        spans = {v: slice(starts[i], starts[i + 1]) for i, v in enumerate(sizes)}
        return States(recipes, spans, int(starts[-1]))


@dataclass(frozen=True, eq=False)
class _Recipe:
    inputs: IntArray
    """Distinct states of the parents: inputs x parents."""
    noisy: bool
    states: IntArray
    """Each one's input, and the origin of its noise."""


@dataclass(frozen=True, eq=False)
class States:
    recipes: dict[int, _Recipe]
    spans: dict[int, slice]
    """Each variable's part of the table."""
    size: int

    def table(self, batch: Batch) -> FloatArray:
        """The value of every state of every variable: states x lanes."""
        table = np.empty((self.size, batch.records.shape[2]))
        for variable, span in self.spans.items():
            values = table[span]
            values[:_N_ORIGINS] = batch.records[variable]
            if len(values) > _N_ORIGINS:
                equation = batch.equations.of[variable]
                values[_N_ORIGINS:] = self._mixed(variable, equation, table, batch)
        return table

    def _mixed(
        self, variable: int, equation: Equation, table: FloatArray, batch: Batch
    ) -> FloatArray:
        recipe, law = self.recipes[variable], equation.rule.law
        fitted = own = np.ascontiguousarray(batch.records[equation.fitted].transpose(1, 2, 0))
        if len(recipe.inputs):
            starts = np.array([self.spans[parent].start for parent in equation.parents])
            cells = table.take((recipe.inputs + starts).T, axis=0).reshape(len(starts), -1)
            new = equation.rule.predict(cells.T).reshape(len(recipe.inputs), *own.shape[1:])
            if not recipe.noisy:
                return new[..., 0]
            fitted = np.concatenate([own, new])
        noise = law.estimate_noise(
            batch.records[variable], own, batch.uniforms[..., equation.uniforms]
        )
        lanes = np.arange(table.shape[1], dtype=np.uint32)
        outputs, draws = (recipe.states.T[..., None] * len(lanes) + lanes).reshape(2, -1)
        return law.mix(as_matrix(fitted), outputs, as_matrix(noise), draws).reshape(-1, len(lanes))
