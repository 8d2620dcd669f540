"""Taking planned walks between many pairs of rows, one variable at a time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from flowshap.arrays import plain
from flowshap.flow.network import ROOT, Network
from flowshap.flow.orderings import REFIT_STATE, PlannedWalks
from flowshap.graph.mechanism import Rule
from flowshap.types import FloatArray, IntArray

if TYPE_CHECKING:
    from flowshap.models.changes import Changes


@dataclass(frozen=True, eq=False)
class Ends:
    """Where walks start and end. An *origin* is a row, and a *draw* is an origin with random
    numbers for its noise. Each planned sample is taken for one pair of draws in each *lane*."""

    values: FloatArray
    """Variables x origins."""
    refits: FloatArray
    """For each origin, the number of the refit that it is run under."""
    origin_of_draw: IntArray
    uniforms: FloatArray
    uniforms_of_draw: IntArray
    """Positions in `uniforms`."""
    draws: IntArray
    """Samples x lanes x (start, end)."""
    outputs: FloatArray
    """Samples x lanes x outputs: the model's at the start."""


def walk(
    network: Network,
    plan: PlannedWalks,
    ends: Ends,
    rules: Mapping[int, Rule],
    predict: Callable[["Changes"], FloatArray],
    n_columns: int,
) -> tuple[FloatArray, IntArray]:
    """The credit, lanes x samples x outputs x paths, and each lane's model rows. `rules` take the
    place of the network's own."""
    from flowshap.flow.walk_kernel import find_changes, read_credit
    from flowshap.models.changes import Changes

    states = _States(network, plan, ends)
    for variable in plan.first_state:
        states.add(variable, rules.get(variable))
    rows, columns, cells, paths, stops = find_changes(
        plan.steps, states.slots, states.pool.view(np.int64), n_columns
    )
    outputs = predict(Changes(rows, columns, cells.view(np.float64), len(paths), n_columns))
    n_paths = network.path_counts[ROOT]
    credit = read_credit(plain(outputs.T), plain(ends.outputs), paths, stops, n_paths)
    return credit, np.diff(stops[..., 1].ravel(), prepend=0).reshape(stops.shape[:2]).sum(axis=0)


def cells_of_a_pair(network: Network) -> int:
    """About the most numbers that `walk` holds in one array for a pair, but for the model's."""
    visits = {ROOT: 1}
    for node in (*network.nodes, network.sink):
        visits[node] = sum(visits[parent] for parent in network.parents[node])
    sizes = {v: 2 * (1 + visits[node]) for node in network.nodes for v in network.computes(node)}
    widest = (
        size * max(len(own.parents), own.fitted.stop - own.fitted.start)
        for variable, size in sizes.items()
        if (own := network.equations.of.get(variable))
    )
    return max(sum(sizes.values()), 2 * visits[network.sink], *widest)


class _States:
    """The value of a pair's state is `pool[slots[sample, lane, state]]`."""

    def __init__(self, network: Network, plan: PlannedWalks, ends: Ends) -> None:
        self._network, self._plan, self._ends = network, plan, ends
        self._draws = ends.draws.astype(np.uint32)
        self._origins = ends.origin_of_draw.astype(np.uint32).take(ends.draws)
        self._size = self._n_origins = len(ends.refits)
        self.slots = np.empty((*ends.draws.shape[:2], plan.n_states), dtype=np.uint32)
        self.pool = np.empty(self.slots.size + (1 + len(plan.first_state)) * self._n_origins)
        self.pool[: self._size], self.slots[..., REFIT_STATE] = ends.refits, self._origins[..., 0]

    def add(self, variable: int, rule: Rule | None) -> None:
        first, self._size = self._size, self._size + self._n_origins
        self.pool[first : self._size] = self._ends.values[variable]
        state = self._plan.first_state[variable]
        if variable not in self._plan.recipes:
            self.slots[..., state : state + 2] = self._origins + np.uint32(first)
            return
        mixes = self._mixes(variable, rule or self._network.equations.of[variable].rule, first)
        self.pool[self._size : self._size + len(mixes)] = mixes
        self._size += len(mixes)

    def _mixes(self, variable: int, rule: Rule, first_slot: int) -> FloatArray:
        from flowshap.flow.walk_kernel import find_mixes

        ends, recipe, n_origins = self._ends, self._plan.recipes[variable], self._n_origins
        equation, (size, n_parents) = self._network.equations.of[variable], recipe.inputs.shape[2:]
        room = self._origins.size * size
        cells = np.empty((n_origins + room, n_parents))
        cells[:n_origins, : len(equation.parents)] = ends.values[equation.parents].T
        cells[:n_origins, len(equation.parents) :] = ends.refits[:, None]
        inputs, draws = np.zeros(room, dtype=np.uint32), np.empty(room, dtype=np.uint32)
        drawn, state = rule.law.n_uniforms, self._plan.first_state[variable]
        n_inputs, n_mixes = find_mixes(
            recipe,
            self._origins,
            self._draws if drawn else self._origins,
            *(n_origins, state, first_slot),
            *(self.slots, self.pool.view(np.int64), cells.view(np.int64), inputs, draws),
        )
        if not n_mixes:
            return np.empty(0)
        fitted, observed = plain(rule.predict(cells[:n_inputs])), ends.values[variable]
        if not self._network.is_noisy(variable):
            return fitted[:, 0].take(inputs[:n_mixes])
        if drawn:
            uniforms = ends.uniforms[:, equation.uniforms].take(ends.uniforms_of_draw, axis=0)
            own = observed.take(ends.origin_of_draw), fitted.take(ends.origin_of_draw, axis=0)
            noise = rule.law.estimate_noise(*own, uniforms)
        else:
            noise = rule.law.estimate_noise(observed, fitted[:n_origins], np.empty((n_origins, 0)))
        return rule.law.mix(fitted, inputs[:n_mixes], noise, draws[:n_mixes])
