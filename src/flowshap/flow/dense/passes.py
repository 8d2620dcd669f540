"""One pass over the graph, in numbers, for many moments of many walks at once."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from flowshap.flow.context import FlowContext
from flowshap.flow.network import DRAW, ROOT, Held, Network
from flowshap.graph.completion import Completions
from flowshap.graph.equations import Equations
from flowshap.sampling.strata import Samples
from flowshap.types import AnyArray, FloatArray, IntArray


class FlatNetwork:
    """A network as arrays. The root's number, -1, is the last place in each array by node.
    A *slot* is one variable as one node holds it."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.n_nodes = network.sink + 2
        self.cause, self.effect = np.array(network.edges).T
        self.n_children = np.bincount(self.cause % self.n_nodes, minlength=self.n_nodes)
        self.first_edge = np.searchsorted(self.cause, [*range(network.sink + 1), ROOT])
        self.edge_of = {edge: number for number, edge in enumerate(network.edges)}
        slots = [(node, v) for node in (ROOT, *network.nodes) for v in network.holds(node)]
        self.slot_of = {slot: number for number, slot in enumerate(slots)}
        self.slot_node = np.array([node for node, _ in slots])
        noise = {node for node, variable in slots if variable == DRAW}
        self.head = np.array([network.children[n][0] if n in noise else n for n in self.effect])
        """The node that each edge leads to, looking through noise nodes, which have one child."""
        nodes = np.array([network.node_of(feature) for feature in network.features])
        self.alone = np.bincount(nodes)[nodes] == 1
        """Per feature, whether it may change by itself, as the members of a block may not."""
        self.branches = np.zeros(self.n_nodes, dtype=bool)
        self.branches[[n for n in network.nodes if network.children[n] != [network.sink]]] = True


@dataclass(frozen=True, eq=False)
class SampledOrderings:
    """The random part of some samples."""

    rank: IntArray
    """Edges x orderings: each edge's place among its siblings. Sample s has ordering 2s and its
    reverse, 2s + 1."""
    dealing: FloatArray
    """Nodes x samples: a uniform with which to deal particles."""
    equations: Equations
    records: FloatArray
    """Width x draws."""
    noise: dict[int, FloatArray]

    @classmethod
    def of(
        cls, context: FlowContext, flat: FlatNetwork, samples: Samples, row: Completions
    ) -> "SampledOrderings":
        uniforms, rest = context.split(samples.points())
        lenders = context.background.values[:, context.lenders(samples.background, uniforms)]
        records = np.repeat(context.equations.record(lenders), 2, axis=1)
        records[:, ::2] = context.records_of(row, uniforms)[..., 0]
        uniforms = uniforms.reshape(records.shape[1], uniforms.shape[2])
        return cls.between(flat, context.equations, records, uniforms, rest)

    @classmethod
    def between(
        cls,
        flat: FlatNetwork,
        equations: Equations,
        records: FloatArray,
        uniforms: FloatArray,
        points: FloatArray,
    ) -> "SampledOrderings":
        """From each draw's record and uniforms, and each sample's numbers for edges and nodes."""
        network, n_edges = flat.network, len(flat.cause)
        order = np.argsort(flat.cause + points[:, :n_edges], axis=1)
        rank = np.repeat(np.argsort(order, axis=1) - flat.first_edge[flat.cause], 2, axis=0)
        rank[1::2] = flat.n_children[flat.cause] - 1 - rank[1::2]
        noise = {
            v: eq.rule.law.estimate_noise(
                records[v], records[eq.fitted].T, uniforms[:, eq.uniforms]
            )
            for v, eq in equations.of.items()
            if v in network.variables and network.is_noisy(v)
        }
        rank = rank.T.astype(np.int16, order="C")
        return cls(rank, points[:, n_edges:].T, equations, records, noise)


def propagate(
    flat: FlatNetwork,
    draws: SampledOrderings,
    ordering: IntArray,
    served: IntArray,
    old: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Every slot's value, and the features as the sink has them. At each moment, the first
    `served` children of each node have its new value, and the others its `old` one."""
    network = flat.network
    held = np.empty(old.shape)
    held[flat.slot_of[ROOT, DRAW]] = ordering & ~1
    behind = draws.rank.take(ordering, axis=1) >= served[flat.cause]
    any_behind = np.asarray(behind.any(axis=1))

    def carried(cause: int, effect: int) -> Held:
        edge = flat.edge_of[cause, effect]
        slots = {v: flat.slot_of[cause, v] for v in network.holds(cause)}
        if not any_behind[edge]:
            return {v: held[slot] for v, slot in slots.items()}
        return {v: np.where(behind[edge], old[slot], held[slot]) for v, slot in slots.items()}

    def combine(variable: int, draw: Any, parents: list[AnyArray]) -> FloatArray:
        if not parents:
            return np.asarray(draws.records[variable].take(draw.astype(np.intp)))
        rule = draws.equations.of[variable].rule
        fitted = rule.predict(np.array(parents).T)
        if draw is None:
            return fitted[:, 0]
        return rule.law.apply(fitted, draws.noise[variable].take(draw.astype(np.intp), axis=0))

    for node in network.nodes:
        received = [carried(parent, node) for parent in network.parents[node]]
        for variable, values in network.recompute(node, received, combine).items():
            held[flat.slot_of[node, variable]] = values
    return held, np.array([carried(network.node_of(f), network.sink)[f] for f in network.features])
