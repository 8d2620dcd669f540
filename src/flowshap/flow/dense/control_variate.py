"""A cheap control at how a visit's credit flows on: as if everything below it were linear.

Any control that conserves flow leaves the estimator unbiased; a good one leaves little to sample.
What the linear flow fails to account for takes a fixed shortest route to the model.
"""

from typing import Any

import numpy as np
from scipy import sparse

from flowshap.flow.dense.passes import FlatNetwork
from flowshap.flow.network import DRAW, ROOT, Held
from flowshap.graph.equations import Equations
from flowshap.graph.noise import LabelOverride, LevelNoise
from flowshap.types import AnyArray, FloatArray


def routes(flat: FlatNetwork) -> sparse.csr_array:
    """Diagram edges x (the network's edges, then each node's fixed route to the sink)."""
    network = flat.network
    carries: list[list[int]] = []
    for (cause, effect), head in zip(network.edges, flat.head, strict=True):
        ends = (effect, head) if cause == ROOT else (cause, effect)
        carries.append([network.edge_position(*ends)] if ends[0] != ends[1] else [])
    route: dict[int, list[int]] = {network.sink: []}
    for node in reversed(network.nodes):
        child = min(network.children[node], key=lambda child: len(route[child]))
        route[node] = [network.edge_position(node, child), *route[child]]
    carries += [route.get(node, []) for node in range(network.sink + 1)]
    starts, edges = np.cumsum([0, *map(len, carries)]), [e for edges in carries for e in edges]
    shape = (len(network.diagram.edges), len(carries))
    return sparse.csc_array((np.ones(len(edges)), edges, starts), shape).tocsr()


class LinearControl:
    """The mechanisms' slopes between one explained row and the background."""

    def __init__(self, flat: FlatNetwork, values: FloatArray, references: FloatArray) -> None:
        network, n_slots = flat.network, len(flat.slot_of)
        record = network.equations.record(values[:, None])[:, 0]
        slopes = {
            variable: _slopes(network.equations, variable, record, references)
            for variable in network.variables
            if network.inputs(variable)
        }

        def combine(variable: int, draw: Any, parents: list[AnyArray]) -> FloatArray:
            return slopes[variable] @ np.array(parents) if parents else np.zeros(n_slots)

        steps, unit = np.zeros((n_slots, n_slots)), np.eye(n_slots)
        for node in network.nodes:
            received: list[Held] = [
                {v: unit[flat.slot_of[p, v]] * (v != DRAW) for v in network.holds(p)}
                for p in network.parents[node]
            ]
            for variable, weights in network.recompute(node, received, combine).items():
                steps[:, flat.slot_of[node, variable]] = weights
        self._reach = np.linalg.inv(unit - steps)
        self._features = [flat.slot_of[network.node_of(f), f] for f in network.features]
        self._from, self._to = np.nonzero(steps)
        nodes = flat.slot_node
        pairs = [*zip(nodes[self._from], nodes[self._to], strict=True)]
        pairs += [(nodes[slot], network.sink) for slot in self._features]
        weights = np.r_[steps[self._from, self._to], np.ones(len(self._features))]
        places = ([flat.edge_of[pair] for pair in pairs], range(len(pairs)))
        self._onto_edges = sparse.csr_array((weights, places), (len(flat.cause), len(pairs)))

    def effects(self, gradient: FloatArray) -> FloatArray:
        """From the model's gradient (features x visits x outputs), each slot's total effect."""
        return np.tensordot(self._reach[:, self._features], gradient, 1)

    def credit(self, injected: FloatArray, gradient: FloatArray, effects: FloatArray) -> FloatArray:
        """Edges x visits x outputs, for the changes `injected` at each slot."""
        changes = np.tensordot(self._reach.T, injected, 1)
        carried = np.concatenate(
            [changes[self._from] * effects[self._to], changes[self._features] * gradient]
        )
        credit = self._onto_edges @ carried.reshape(len(carried), -1)
        return np.asarray(credit).reshape(-1, *carried.shape[1:])


def _slopes(
    equations: Equations, variable: int, record: FloatArray, references: FloatArray
) -> FloatArray:
    """Least-squares slopes over the moves that set one parent to a reference row's value."""
    equation = equations.of[variable]
    rule, parents = equation.rule, equation.parents
    if rule.slopes is not None:
        return rule.slopes
    if isinstance(rule.law, LevelNoise | LabelOverride):
        return np.zeros(len(parents))
    moved = np.tile(record[parents], (len(parents), references.shape[1], 1))
    moved[range(len(parents)), :, range(len(parents))] = references[parents]
    fitted, middle = rule.predict(moved.reshape(-1, len(parents))), np.full((1, 1), 0.5)
    noise = rule.law.estimate_noise(record[[variable]], record[None, equation.fitted], middle)
    rise = rule.law.apply(fitted, np.repeat(noise, len(fitted), axis=0)) - record[variable]
    rise, run = rise.reshape(len(parents), -1), references[parents] - record[parents, None]
    ordered = [equations.columns[parent].kind != "unordered" for parent in parents]
    spread = np.nansum(run**2, axis=1)
    return np.asarray(ordered * np.nansum(rise * run, axis=1) / np.where(spread, spread, 1))
