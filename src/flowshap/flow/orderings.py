"""The depth-first walk, run on symbols for many orderings at once.

Each ordering visits a node once per path that leads to it, so the visits are the same in all of
them and only their times differ. Time is counted in arrivals at the sink.
"""

from dataclasses import dataclass

import numpy as np

from flowshap.flow.network import DRAW, ROOT, Held, Network
from flowshap.flow.states import StateBuilder, States
from flowshap.types import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class PlannedWalks:
    """Each step sets one feature. An arrival at the sink is one step, or one for each member of a
    one-hot block. The arrays are orderings x steps."""

    states: States
    start: IntArray
    """Orderings x features: the states before the first arrival, as positions in the table."""
    state: IntArray
    feature: IntArray
    path: IntArray
    """Positions in `Network.paths()`; -1 for a step that does not complete its arrival."""


@dataclass(frozen=True, eq=False)
class _Visits:
    """Orderings x visits, in order of time."""

    time: IntArray
    first_path: IntArray


def plan_walks(
    network: Network, keys: FloatArray, sample: IntArray, origins: IntArray
) -> PlannedWalks:
    """Ordering i takes each node's children in the order of `keys[i]`, one per edge, and belongs
    to `sample[i]`. Sample s leads from the origin `origins[2s + 1]` to `origins[2s]`."""
    builder = StateBuilder(network, origins)
    delays, path_offsets = _offsets(network, keys)
    at_start = np.zeros((len(keys), 1), dtype=np.intp)
    visits = {ROOT: _Visits(at_start, at_start)}
    # Column 0 is what a node holds at the start, and column v what it holds after visit v.
    history: dict[int, Held] = {ROOT: {DRAW: np.c_[2 * sample + 1, 2 * sample]}}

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
        history[node] = network.recompute(node, received, builder.combine)

    states = builder.finish()
    at_sink, senders, order = arrivals(network.sink)
    held = {f: history[network.node_of(f)][f] + states.spans[f].start for f in network.features}
    start = np.stack([sent[:, 0] for sent in held.values()], axis=1)
    # The features in the order of their nodes, as the arrivals are before they are sorted.
    features = sorted(held, key=network.node_of)
    sizes = np.bincount([network.node_of(f) for f in features])
    n_visits = [held[f].shape[1] - 1 for f in features]
    column = np.cumsum([0, *n_visits[:-1]])
    first, nodes = np.cumsum(sizes) - sizes, network.parents[network.sink]
    own = np.concatenate([column[first[n]] + np.arange(n_visits[first[n]]) for n in nodes])[order]
    steps = sizes[senders].ravel()
    arrival = np.repeat(np.arange(len(steps)), steps)
    member = np.arange(len(arrival)) - (np.cumsum(steps) - steps)[arrival]
    sender, shape = senders.ravel()[arrival], (len(keys), -1)
    columns = own.ravel()[arrival] + member * np.array(n_visits)[first[sender]]
    state = _along(np.hstack([held[f][:, 1:] for f in features]), columns.reshape(shape))
    path = np.where(member == sizes[sender] - 1, at_sink.first_path.ravel()[arrival], -1)
    arrays = (
        start,
        state,
        np.array(features)[first[sender] + member].reshape(shape),
        path.reshape(shape),
    )
    return PlannedWalks(states, *(array.astype(np.int32) for array in arrays))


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
    return np.take_along_axis(array, columns, axis=1)
