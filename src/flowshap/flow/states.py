"""Plan on symbols, then evaluate in batches.

The walk never looks at values, so planners run it on symbols. A variable's *state* is a number
that stands for its parents' states and the row whose noise it has. The first few states are
simply the variable's value in each *origin*: 0 is the explained row, the others background rows.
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

PAIR = np.array([0, 1])
"""The origins of the two draws when there is one background row."""


@dataclass(frozen=True, eq=False)
class Batch:
    """The numbers behind the symbols, for many *lanes* (rows, or pairs of rows) at once."""

    equations: Equations
    """Those that the states were planned on, or a refit of them."""
    records: FloatArray
    """Width x origins x lanes."""
    uniforms: FloatArray
    """Draws x lanes (or 1) x random numbers."""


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


def side_by_side(columns: Sequence[AnyArray]) -> tuple[IntArray, tuple[int, ...]]:
    """Broadcast symbols as the columns of one matrix, and the shape that its rows stand for."""
    shape = np.broadcast_shapes(*(column.shape for column in columns))
    rows = np.empty((*shape, len(columns)), dtype=np.int32)
    for position, column in enumerate(columns):
        rows[..., position] = column
    return rows.reshape(-1, len(columns)), shape


class StateBuilder:
    def __init__(self, network: Network, origin_of_draw: IntArray = PAIR) -> None:
        self._network, self._origin_of_draw = network, origin_of_draw
        _, first_draws = np.unique(origin_of_draw, return_index=True)
        self._n_origins = len(first_draws)
        self._first_draw = first_draws[origin_of_draw]
        inner = [v for v in network.variables if network.inputs(v)]
        self._inputs = {v: Numbering(len(network.inputs(v)), self._n_origins) for v in inner}
        self._states = {v: Numbering(2, self._n_origins) for v in inner}

    def combine(self, variable: int, draw: Any, parents: list[AnyArray]) -> IntArray:
        if not parents:
            return np.asarray(self._origin_of_draw[draw])
        rows, shape = side_by_side(parents)
        inputs = rows[:, 0].copy()
        mixed = (inputs >= self._n_origins) | (rows != rows[:, :1]).any(axis=1)
        inputs[mixed] = self._inputs[variable](rows[mixed])
        if draw is None:
            return inputs.reshape(shape)
        if not self._network.equations.of[variable].rule.law.n_uniforms:
            draw = self._first_draw[draw]  # every draw from a row is the same
        rows, shape = side_by_side([inputs.reshape(shape), draw])
        states = rows[:, 0].copy()
        mixed = states != self._origin_of_draw[rows[:, 1]]
        states[mixed] = self._states[variable](rows[mixed])
        return states.reshape(shape)

    def finish(self) -> "States":
        recipes, sizes = {}, dict.fromkeys(self._network.variables, self._n_origins)
        for variable, numbering in self._inputs.items():
            inputs, states = numbering.rows(), self._states[variable].rows()
            draws, draw_of_state = np.unique(states[:, 1], return_inverse=True)
            noisy = self._network.is_noisy(variable)
            origins = self._origin_of_draw[draws]
            recipes[variable] = _Recipe(inputs, noisy, states[:, 0], draw_of_state, draws, origins)
            sizes[variable] += len(states if noisy else inputs)
        starts = np.cumsum([0, *sizes.values()])
        spans = {v: slice(starts[i], starts[i + 1]) for i, v in enumerate(sizes)}
        return States(recipes, spans, int(starts[-1]))


@dataclass(frozen=True, eq=False)
class _Recipe:
    inputs: IntArray
    """Distinct states of the parents: inputs x parents."""
    noisy: bool
    input_of_state: IntArray
    draw_of_state: IntArray
    """Positions in `draws`."""
    draws: IntArray
    origins: IntArray


@dataclass(frozen=True, eq=False)
class States:
    recipes: dict[int, _Recipe]
    spans: dict[int, slice]
    """Each variable's part of the table."""
    size: int

    def table(self, batch: Batch) -> FloatArray:
        """The value of every state of every variable: states x lanes."""
        _, n_origins, n_lanes = batch.records.shape
        table = np.empty((self.size, n_lanes))
        for variable, span in self.spans.items():
            values = table[span]
            values[:n_origins] = batch.records[variable]
            if len(values) > n_origins:
                equation = batch.equations.of[variable]
                values[n_origins:] = self._mixed(variable, equation, table, batch)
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
        observed = batch.records[variable][recipe.origins]
        uniforms = batch.uniforms[recipe.draws, :, equation.uniforms]
        noise = law.estimate_noise(observed, own.take(recipe.origins, axis=0), uniforms)
        lanes = np.arange(table.shape[1], dtype=np.uint32)
        outputs, draws = (
            (places.astype(np.uint32)[:, None] * len(lanes) + lanes).ravel()
            for places in (recipe.input_of_state, recipe.draw_of_state)
        )
        return law.mix(as_matrix(fitted), outputs, as_matrix(noise), draws).reshape(-1, len(lanes))
