"""Taking planned walks between many pairs of rows, one variable at a time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from flowshap.arrays import plain
from flowshap.flow.network import ROOT, Network
from flowshap.flow.orderings import REFIT_STATE, PlannedWalks
from flowshap.graph.mechanism import Rule
from flowshap.graph.noise import Draws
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
    draws: Draws
    pairs: IntArray
    """Samples x lanes x the draws of the start and the end."""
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
        self._draws, self._origins = ends.pairs.astype(np.uint32), ends.draws.rows.take(ends.pairs)
        self.slots = np.empty((*ends.pairs.shape[:2], plan.n_states), dtype=np.uint32)
        # The pool starts with the origins' values, and then their refits.
        self._size, self._n_origins = ends.values.size + len(ends.refits), len(ends.refits)
        self.pool = np.empty(self._size + self.slots.size)
        self._values = self.pool[: self._size].reshape(-1, self._n_origins)
        self._values[:-1], self._values[-1] = ends.values, ends.refits
        self.slots[..., REFIT_STATE] = self._origins[..., 0] + np.uint32(ends.values.size)

    def add(self, variable: int, refitted: Rule | None) -> None:
        from flowshap.flow.walk_kernel import find_mixes

        state, recipe = self._plan.first_state[variable], self._plan.recipes.get(variable)
        if not recipe:
            self.slots[..., state : state + 2] = self._origins + np.uint32(
                variable * self._n_origins
            )
            return
        equation = self._network.equations.of[variable]
        rule, observed = refitted or equation.rule, self._values[variable]
        cells, inputs, draws, slots, self._size = find_mixes(
            recipe,
            self._origins,
            self._draws if rule.law.n_uniforms else self._origins,
            self._values.view(np.int64),
            np.array([*equation.parents, *[-1] * bool(refitted), variable]),
            state,
            self._size,
            self.slots,
            self.pool.view(np.int64),
        )
        if not len(slots):
            return
        fitted = plain(rule.predict(cells.view(np.float64)))
        if not self._network.is_noisy(variable):
            self.pool.put(slots, np.append(observed, fitted[len(observed) :, 0]).take(inputs))
            return
        own, every = fitted[: self._n_origins], self._ends.draws
        if rule.law.n_uniforms:
            noise = rule.law.draw(
                observed, own, every._replace(uniforms=every.uniforms[:, equation.uniforms])
            )
        else:
            noise = rule.law.estimate_noise(observed, own, np.empty((len(own), 0)))
        self.pool.put(slots, rule.law.mix(fitted, inputs, noise, draws))
