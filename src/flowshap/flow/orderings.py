"""The depth-first walk, planned for many orderings at once.

Each ordering visits a node once per path that leads to it, so the visits are the same in all of
them and only their times differ. Time is counted in arrivals at the sink. A *sample* is an ordering
and its reverse. A variable has a *state* at the start and after each visit to its node, and a
sample's states are numbered.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from flowshap.flow.network import DRAW, ROOT, Held, Network
from flowshap.types import AnyArray, FloatArray, IntArray

REFIT_STATE = 0
"""It holds the number of the refit that a sample runs under."""
ENDS_VISIT, TURNS_NOISE = 1, 2
"""What an event may do."""


class Recipe(NamedTuple):
    """How a variable's states come about, in each sample's two orderings."""

    inputs: IntArray
    """The states that it is computed from: (orderings x (1 + visits)) x parents."""
    events: IntArray
    """Samples x 2 x events x 6: a parent's old and new state, the line of `inputs` and the
    variable's state that follow, what else the event does, and whether the noise is the end's."""


class Steps(NamedTuple):
    """A sample's first ordering leads from the start to the end, and its second is walked
    backwards from there. Each step sets one feature. An arrival at the sink is one step, or one for
    each member of a one-hot block. The last three arrays are samples x steps."""

    features: IntArray
    start: IntArray
    """Each feature's state before the first step."""
    state: IntArray
    feature: IntArray
    path: IntArray
    """Positions in `Network.paths()`; -1 for a step that does not complete its arrival."""


@dataclass(frozen=True, eq=False)
class PlannedWalks:
    first_state: dict[int, int]
    """By variable, causes first. A source has two states: the start's value and the end's."""
    n_states: int
    recipes: dict[int, Recipe]
    steps: Steps


@dataclass(frozen=True, eq=False)
class _Visits:
    """Orderings x visits, in order of time."""

    time: IntArray
    first_path: IntArray


class _Planner:
    """Its arrays have the orderings first, each sample's two together."""

    def __init__(self, refitted: Collection[int]) -> None:
        self._refitted, self.n_states = refitted, REFIT_STATE + 1
        self.first_state: dict[int, int] = {}
        self.recipes: dict[int, Recipe] = {}

    def combine(self, variable: int, at_end: Any, parents: list[AnyArray]) -> IntArray:
        first = self.first_state[variable] = self.n_states
        if not parents:
            self.n_states += 2
            return np.asarray(first + at_end)
        n_orderings, size = parents[0].shape
        inputs = np.full(
            (n_orderings, size, len(parents) + (variable in self._refitted)), REFIT_STATE, np.uint32
        )
        for position, states in enumerate(parents):
            inputs[..., position] = states
        stepped = inputs[:, 1:] != inputs[:, :-1]
        if at_end is None:  # the last step stands in for the noise's turn, to reach the end's value
            at_end = (inputs == inputs[:, -1:]).all(axis=2)
        stepped = np.dstack([stepped, at_end[:, 1:] != at_end[:, :-1]])
        states = np.zeros((n_orderings, size), dtype=np.uint32)
        np.cumsum(stepped.any(axis=2), axis=1, out=states[:, 1:])
        states += (first + size * (np.arange(n_orderings) % 2)).astype(np.uint32)[:, None]

        visit, parent = np.divmod(np.flatnonzero(stepped), stepped.shape[2])
        visit += visit // (size - 1) + 1
        turns, cell = parent == inputs.shape[2], visit * inputs.shape[2] + parent % inputs.shape[2]
        events = np.empty((len(visit), 6), dtype=np.uint32)
        events[:, 0], events[:, 1] = inputs.take(cell - inputs.shape[2] * ~turns), inputs.take(cell)
        events[:, 2], events[:, 3], events[:, 5] = visit, states.take(visit), at_end.take(visit)
        events[:, 4] = ENDS_VISIT * (np.diff(visit, append=-1) != 0) + TURNS_NOISE * turns
        self.recipes[variable] = Recipe(
            inputs.reshape(-1, inputs.shape[2]), events.reshape(n_orderings // 2, 2, -1, 6)
        )
        self.n_states += 2 * size
        return states


def plan_walks(network: Network, keys: FloatArray, refitted: Collection[int] = ()) -> PlannedWalks:
    """Sample i takes each node's children in the order of `keys[i]`, one per edge. The `refitted`
    variables get the number of the refit as a last parent."""
    keys, planner = np.stack([keys, -keys], axis=1).reshape(2 * len(keys), -1), _Planner(refitted)
    delays, path_offsets = _offsets(network, keys)
    at_start = np.zeros((len(keys), 1), dtype=np.intp)
    visits = {ROOT: _Visits(at_start, at_start)}
    # Column 0 is what a node holds at the start, and column v what it holds after visit v.
    history: dict[int, Held] = {ROOT: {DRAW: np.hstack([at_start, at_start + 1])}}

    def arrivals(node: int) -> tuple[_Visits, IntArray, IntArray]:
        parents = network.parents[node]
        time = np.hstack([visits[p].time + delays[p, node] for p in parents])
        paths = np.hstack([visits[p].first_path + path_offsets[p, node] for p in parents])
        order = np.argsort(time, axis=1)
        senders = np.repeat(parents, [visits[p].time.shape[1] for p in parents])[order]
        return _Visits(_along(time, order), _along(paths, order)), senders, order

    for node in network.nodes:
        visits[node], senders, _ = arrivals(node)
        received = []
        for parent in network.parents[node]:
            latest = np.hstack([at_start, np.cumsum(senders == parent, axis=1)])
            received.append({v: _along(states, latest) for v, states in history[parent].items()})
        history[node] = network.recompute(node, received, planner.combine)

    held = {f: history[network.node_of(f)][f] for f in network.features}
    steps = _steps(network, held, *arrivals(network.sink))
    return PlannedWalks(planner.first_state, planner.n_states, planner.recipes, steps)


def _steps(
    network: Network, held: Held, at_sink: _Visits, senders: IntArray, order: IntArray
) -> Steps:
    # The features in the order of their nodes, as the arrivals are before they are sorted.
    features = sorted(held, key=network.node_of)
    sizes = np.bincount([network.node_of(f) for f in features])
    n_visits = [held[f].shape[1] - 1 for f in features]
    column = np.cumsum([0, *n_visits[:-1]])
    first, nodes = np.cumsum(sizes) - sizes, network.parents[network.sink]
    own = np.concatenate([column[first[n]] + np.arange(n_visits[first[n]]) for n in nodes])[order]
    # Backwards, a step undoes a visit, and so sets the state that came before it.
    states = np.hstack([held[f][:, 1:] for f in features])
    states[1::2] = np.hstack([held[f][1::2, :-1] for f in features])
    paths = at_sink.first_path
    for array in (own, senders, paths):
        array[1::2] = array[1::2, ::-1].copy()

    counts = sizes[senders].ravel()
    arrival = np.repeat(np.arange(len(counts)), counts)
    member = np.arange(len(arrival)) - (np.cumsum(counts) - counts)[arrival]
    sender, shape = senders.ravel()[arrival], (len(order) // 2, -1)
    columns = own.ravel()[arrival] + member * np.array(n_visits)[first[sender]]
    path = np.where(member == sizes[sender] - 1, paths.ravel()[arrival], -1)
    return Steps(
        np.array(features, dtype=np.uint32),
        np.array([held[f][0, 0] for f in features], dtype=np.uint32),
        _along(states, columns.reshape(len(order), -1)).reshape(shape).astype(np.uint32),
        np.array(features, dtype=np.uint32)[first[sender] + member].reshape(shape),
        path.reshape(shape).astype(np.int32),
    )


def _offsets(
    network: Network, keys: FloatArray
) -> tuple[dict[tuple[int, int], IntArray], dict[tuple[int, int], int]]:
    """For each edge, the paths under the siblings that come before it: in each ordering (as a
    column), and in the fixed order that numbers the paths."""
    delays: dict[tuple[int, int], IntArray] = {}
    path_offsets, first = {}, 0
    for node in (ROOT, *network.nodes):
        children = network.children[node]
        sizes = np.array([network.path_counts[child] for child in children])
        order = np.argsort(keys[:, first : first + len(children)], axis=1)
        waited = np.empty_like(order)
        np.put_along_axis(waited, order, np.cumsum(sizes[order], axis=1) - sizes[order], axis=1)
        for position, child in enumerate(children):
            delays[node, child] = waited[:, position : position + 1]
            path_offsets[node, child] = int(sizes[:position].sum())
        first += len(children)
    return delays, path_offsets


def _along(array: IntArray, columns: IntArray) -> IntArray:
    return array.take(columns + np.arange(len(array))[:, None] * array.shape[1])
