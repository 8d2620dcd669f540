"""Flow on graphs with too many paths for even one whole ordering.

The joint credit of all paths through a child costs just one pass over the graph. So a visit to a
node is split among its children exactly, and only some of those visits are split further. The
credit of a visit that is not goes by a fixed shortest route to the model. A visit that is split,
with chance q, counts as (fixed route) + (its split - fixed route) / q, whose mean is its split.
Both terms carry the same total, so every sample adds up and conserves flow.

Each sample has a number of *walkers*, dealt among the children in proportion to how much each
changes; a visit is split if a walker reaches it. That bounds the cost of a sample.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from flowshap.core.design import Samples
from flowshap.core.model import BATCH_CELLS
from flowshap.core.types import AnyArray, FloatArray, IntArray
from flowshap.flow.enumeration import model_input
from flowshap.flow.ledger import FlowEstimate, Ledger
from flowshap.flow.network import DRAW, ROOT, Held, Network
from flowshap.flow.setting import Setting

_ALL = np.iinfo(np.int16).max
_EVEN_SHARE = 0.1
"""Dealt evenly among the children that change at all, in case their effects cancel."""


def dearest_descent(network: Network) -> int:
    """The most model rows that one walker can cost, below the root."""
    cost = {network.sink: 0}
    for node in reversed(network.nodes):
        children = network.children[node]
        below = max(cost[child] for child in children)
        cost[node] = 0 if children == [network.sink] else len(children) + 1 + below
    return max(cost[source] for source in network.children[ROOT])


@dataclass(frozen=True, eq=False)
class _Visits:
    """Visits to be split. Visits are on the last axis of each array."""

    node: IntArray
    sample: IntArray
    weight: FloatArray
    walkers: IntArray
    served: IntArray
    """Per node, how many of its children have its new value."""
    old: FloatArray
    """Per slot, the value that the other children still have."""

    def __getitem__(self, chosen: Any) -> "_Visits":
        return _Visits(*(array[..., chosen] for array in vars(self).values()))


@dataclass(frozen=True, eq=False)
class _Draws:
    """The random part of some samples, for one explained row."""

    rank: IntArray
    """Edges x samples: each edge's place among its siblings."""
    edge_at: IntArray
    """The inverse: the edge in each place."""
    dealing: FloatArray
    """Nodes x samples: a uniform with which to deal the walkers."""
    records: FloatArray
    noise: dict[int, FloatArray]


class Descents:
    chunk_rows = 1

    def __init__(self, setting: Setting) -> None:
        self._setting, network = setting, setting.network
        self._ledger = Ledger(network, None)
        self.method = f"sampled (partial orderings; {setting.problem.predictor.description})"
        # The root's number, -1, is the last row of each array by node.
        self._cause, self._effect = np.array(network.edges).T
        self._n_children = np.bincount(self._cause % (network.sink + 2), minlength=network.sink + 2)
        self._first_edge = np.searchsorted(self._cause, [*range(network.sink + 1), ROOT])
        self._edge_of = {edge: number for number, edge in enumerate(network.edges)}
        slots = [(node, v) for node in (ROOT, *network.nodes) for v in network.holds(node)]
        self._slot_of = {slot: number for number, slot in enumerate(slots)}
        self._slot_node = np.array([node for node, _ in slots])
        self._splits = np.zeros(network.sink + 2, dtype=bool)
        self._splits[[n for n in network.nodes if network.children[n] != [network.sink]]] = True
        self._onto_edges = self._routes()

        at_root, descent = len(network.children[ROOT]) + 1, dearest_descent(network)
        affordable = setting.problem.options.budget // (512 * max(descent, 1))
        self._walkers = int(np.clip(affordable, 1, 4 * at_root))
        self._design = setting.design(
            len(network.edges) + len(self._splits),
            at_root + self._walkers * descent,
            cheapest=at_root,
        )
        self._row_cells = len(slots) + len(self._splits) // 4 + len(network.edges) // 8

    def solve(self, records: FloatArray) -> FlowEstimate:
        spent = np.zeros(records.shape[1], dtype=np.int64)
        step = max(
            1, 4 * BATCH_CELLS // (self._walkers * self._row_cells + self._onto_edges.shape[1])
        )

        def measure(number: int, samples: Samples, active: IntArray) -> FloatArray:
            shape = (
                len(active),
                len(samples.weights),
                self._onto_edges.shape[1],
                self._setting.n_outputs,
            )
            sums = np.zeros(shape)
            for first in range(0, len(samples), step):
                part = samples[first : first + step]
                for position, row in enumerate(active):
                    credit, model_rows = self._descend(self._draws(part, records[:, row]))
                    sums[position] += np.tensordot(part.weights, credit, 1)
                    spent[row] += model_rows
            return self._ledger.terms(
                np.einsum("et,rstk->rsek", self._onto_edges, sums, optimize=True)
            )

        estimate = self._design.estimate(measure, len(spent), self._ledger.edges, spent)
        return self._ledger.finish(replace(estimate, model_rows=spent))

    def _routes(self) -> FloatArray:
        """Diagram edges x (the network's edges, then each node's fixed route to the sink)."""
        network = self._setting.network
        matrix = np.zeros((len(network.diagram.edges), len(network.edges) + network.sink + 1))
        for number, (cause, effect) in enumerate(network.edges):
            if cause != ROOT:
                matrix[network.edge_position(cause, effect), number] = 1
        routes, length = matrix[:, len(network.edges) :], {network.sink: 0}
        for node in reversed(network.nodes):
            child = min(network.children[node], key=length.__getitem__)
            length[node] = length[child] + 1
            routes[:, node] = routes[:, child]
            routes[network.edge_position(node, child), node] = 1
        return matrix

    def _draws(self, samples: Samples, record: FloatArray) -> _Draws:
        network, n_edges = self._setting.network, len(self._cause)
        uniforms, rest = self._setting.split(samples.points())
        edge_at = np.argsort(self._cause + rest[:, :n_edges], axis=1)
        rank = np.argsort(edge_at, axis=1) - self._first_edge[self._cause]
        records = np.repeat(self._setting.background[:, samples.background], 2, axis=1)
        records[:, ::2] = record[:, None]
        uniforms = uniforms.reshape(records.shape[1], uniforms.shape[2])
        noise = {
            v: eq.rule.law.infer(records[v], records[eq.fitted].T, uniforms[:, eq.uniforms])
            for v, eq in network.equations.of.items()
            if v in network.variables and network.is_noisy(v)
        }
        return _Draws(rank.T.astype(np.int16), edge_at.T, rest[:, n_edges:].T, records, noise)

    def _descend(self, draws: _Draws) -> tuple[FloatArray, int]:
        """Samples x (edges, then routes) x outputs, and the model rows spent."""
        n = draws.rank.shape[1]
        credit = np.zeros((n, self._onto_edges.shape[1], self._setting.n_outputs))
        old = np.zeros((len(self._slot_of), n))
        old[self._slot_of[ROOT, DRAW]] = 2 * np.arange(n) + 1
        served = np.full((len(self._splits), n), _ALL, dtype=np.int16)
        visits = _Visits(
            np.full(n, ROOT), np.arange(n), np.ones(n), np.full(n, self._walkers), served, old
        )
        model_rows = 0
        while len(visits.node):
            ends = np.cumsum(self._n_children[visits.node] + 1)
            block = ends // max(1, BATCH_CELLS // self._row_cells)
            below = [self._split(visits[block == b], draws, credit) for b in np.unique(block)]
            fields = zip(*(vars(part).values() for part in below), strict=True)
            visits = _Visits(*(np.concatenate(arrays, axis=-1) for arrays in fields))
            model_rows += int(ends[-1])
        return credit, model_rows

    def _split(self, visits: _Visits, draws: _Draws, credit: FloatArray) -> _Visits:
        """Credit each visit's children, and return the visits to them that are split in turn."""
        n_children = self._n_children[visits.node]
        owner = np.repeat(np.arange(len(n_children)), n_children + 1)
        place = np.arange(len(owner)) - np.searchsorted(owner, owner)
        moments = visits[owner]
        moments.served[moments.node, np.arange(len(owner))] = place
        held, inputs = self._propagate(moments, draws)
        n_columns = len(self._setting.problem.schema.columns)
        outputs = self._setting.problem.predictor.predict(
            model_input(inputs, self._setting.network, n_columns)
        )

        after = np.flatnonzero(place > 0)
        owner, sample, weight = owner[after], moments.sample[after], moments.weight[after]
        edge = draws.edge_at[self._first_edge[moments.node[after]] + place[after] - 1, sample]
        child, gain = self._effect[edge], outputs[after] - outputs[after - 1]
        own_slots = self._slot_node[:, None] == child
        changed = (own_slots & _differ(held[:, after], held[:, after - 1])).any(axis=0)
        starts = np.cumsum(n_children) - n_children
        sizes = [np.abs(gain).T, np.abs(np.nan_to_num(inputs[:, after] - inputs[:, after - 1]))]
        expected = visits.walkers[owner] * _shares(
            sizes, changed & self._splits[child], starts, owner
        )
        walkers = _deal(expected, starts, owner, draws.dealing[visits.node, visits.sample])
        chosen = walkers > 0
        boost = np.divide(1, np.minimum(expected, 1), out=np.zeros(len(chosen)), where=chosen)

        np.add.at(credit, (sample, edge), weight[:, None] * gain)
        np.add.at(
            credit, (sample, len(self._cause) + child), (weight * (1 - boost))[:, None] * gain
        )
        below = moments[after[chosen]]
        old = np.where(own_slots[:, chosen], held[:, after[chosen] - 1], below.old)
        weight = below.weight * boost[chosen]
        return replace(below, node=child[chosen], weight=weight, walkers=walkers[chosen], old=old)

    def _propagate(self, moments: _Visits, draws: _Draws) -> tuple[FloatArray, FloatArray]:
        """One pass over the graph: every slot's value, and the features as the sink has them."""
        network = self._setting.network
        behind = draws.rank[:, moments.sample] >= moments.served[self._cause]
        held = np.empty(moments.old.shape)
        held[self._slot_of[ROOT, DRAW]] = 2 * moments.sample

        def carried(cause: int, effect: int) -> Held:
            stale = behind[self._edge_of[cause, effect]]
            slots = {v: self._slot_of[cause, v] for v in network.holds(cause)}
            if not stale.any():
                return {v: held[slot] for v, slot in slots.items()}
            return {v: np.where(stale, moments.old[slot], held[slot]) for v, slot in slots.items()}

        def combine(variable: int, draw: Any, parents: list[AnyArray]) -> FloatArray:
            if not parents:
                return np.asarray(draws.records[variable, draw.astype(np.intp)])
            rule = network.equations.of[variable].rule
            fitted = rule.predict(np.stack(parents).T)
            if draw is None:
                return fitted[:, 0]
            return rule.law.apply(fitted, draws.noise[variable][draw.astype(np.intp)])

        for node in network.nodes:
            received = [carried(parent, node) for parent in network.parents[node]]
            for variable, values in network.recompute(node, received, combine).items():
                held[self._slot_of[node, variable]] = values
        inputs = [carried(network.node_of(f), network.sink)[f] for f in network.features]
        return held, np.stack(inputs)


def _differ(new: FloatArray, old: FloatArray) -> AnyArray:
    return np.asarray((new != old) & ~(np.isnan(new) & np.isnan(old)))


def _shares(
    sizes: list[FloatArray], eligible: AnyArray, starts: IntArray, owner: IntArray
) -> FloatArray:
    """Each child's share of its visit's walkers. Each of `sizes` is measures x children."""

    def normalised(values: FloatArray) -> FloatArray:
        values = values * eligible
        totals = np.add.reduceat(values, starts, axis=-1)
        return np.asarray(values * (1 / np.where(totals > 0, totals, 1))[..., owner])

    shares = sum(normalised(normalised(size).sum(axis=0)) for size in sizes) / len(sizes)
    return normalised(shares + _EVEN_SHARE * normalised(np.ones(len(owner))))


def _deal(expected: FloatArray, starts: IntArray, owner: IntArray, uniform: FloatArray) -> IntArray:
    """Systematic sampling: each child gets its expected count, rounded up or down."""
    before = np.cumsum(expected) - expected
    lower = before - before[starts][owner] + uniform[owner]
    return (np.floor(lower + expected) - np.floor(lower)).astype(np.intp)
