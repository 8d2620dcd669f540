"""A control variate for how a visit's credit flows on: as if everything below it were linear.

Any control that conserves flow leaves the estimator unbiased; a good one leaves little to sample.
What the linear flow fails to account for takes a fixed shortest route to the model.
"""

from collections import defaultdict
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from flowshap.flow.dense.passes import FlatNetwork
from flowshap.flow.network import DRAW, ROOT, Held
from flowshap.graph.equations import Equations
from flowshap.graph.noise import LabelOverride, LevelNoise
from flowshap.types import AnyArray, FloatArray


def routes(flat: FlatNetwork) -> sparse.csr_array:
    """The diagram's edges and own shares x (the network's edges, then each node's fixed route to
    the sink). A route counts for the shares of the nodes along it."""
    network, diagram = flat.network, flat.network.diagram
    carries: list[list[int]] = []
    for (cause, effect), head in zip(network.edges, flat.head, strict=True):
        ends = (effect, head) if cause == ROOT else (cause, effect)
        carries.append([network.edge_position(*ends)] if ends[0] != ends[1] else [])
    term_of = {(node, edge): term for node, edge, term in diagram.own_shares}
    route: dict[int, list[int]] = {network.sink: []}
    shared: dict[int, list[int]] = {network.sink: []}
    for node in reversed(network.nodes):
        child = min(network.children[node], key=lambda child: len(route[child]))
        # The root's edge to a noise node has carried the credit on to the node that it feeds.
        first = [] if network.holds(node) == [DRAW] else [network.edge_position(node, child)]
        route[node] = first + route[child]
        shared[node] = [term_of[node, e] for e in route[node] if (node, e) in term_of]
        shared[node] += shared[child]
    carries += [route.get(node, []) + shared.get(node, []) for node in range(network.sink + 1)]
    starts, edges = np.cumsum([0, *map(len, carries)]), [e for edges in carries for e in edges]
    shape = (len(diagram.edges) + diagram.n_share_terms, len(carries))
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
        self._prepare_shares(flat, pairs, weights)

    def _prepare_shares(
        self, flat: FlatNetwork, pairs: list[tuple[int, int]], weights: FloatArray
    ) -> None:
        """A share is a sum of products: the change in a slot of its node, times what a unit there
        sends along a step of its edge. A noise node's change is what the root injects."""
        network, starts = flat.network, np.r_[self._from, self._features].astype(np.intp)
        steps_of: dict[int, list[int]] = defaultdict(list)
        for step, pair in enumerate(pairs):
            steps_of[network.edge_position(*pair)].append(step)
        slots_of: dict[int, list[int]] = defaultdict(list)
        for node in network.nodes:
            is_noise = network.holds(node) == [DRAW]
            holder = network.children[node][0] if is_noise else node
            slots = (flat.slot_of[holder, v] for v in network.holds(holder))
            slots_of[node] = [slot + is_noise * len(flat.slot_of) for slot in slots]
        products = [
            (term, slot, step)
            for term, (node, edge, _) in enumerate(network.diagram.own_shares)
            for slot in slots_of[node]
            for step in steps_of[edge]
        ]
        terms, self._slots, self._steps = np.array(products, dtype=np.intp).reshape(-1, 3).T
        sent = self._reach[self._slots % len(flat.slot_of), starts[self._steps]]
        self._onto_shares = sparse.csr_array(
            (sent * weights[self._steps], (terms, np.arange(len(terms)))),
            (network.diagram.n_share_terms, len(terms)),
        )

    def effects(self, gradient: FloatArray) -> FloatArray:
        """From the model's gradient (features x visits x outputs), each slot's total effect."""
        return np.tensordot(self._reach[:, self._features], gradient, 1)

    def credit(
        self, injected: FloatArray, gradient: FloatArray, effects: FloatArray, at_root: bool
    ) -> tuple[FloatArray, FloatArray]:
        """Edges x visits x outputs, for the changes `injected` at each slot; and the same for the
        shares of the nodes that lie below a visit."""
        changes = np.tensordot(self._reach.T, injected, 1)
        worth = np.concatenate([effects[self._to], gradient])
        carried = np.concatenate([changes[self._from], changes[self._features]]) * worth
        shared = np.concatenate([changes, injected * at_root])[self._slots] * worth[self._steps]
        return mapped(self._onto_edges, carried), mapped(self._onto_shares, shared)


def mapped(matrix: sparse.csr_array, array: FloatArray) -> FloatArray:
    """The matrix applied along the array's first axis."""
    flat = array.reshape(len(array), prod(array.shape[1:]))
    return np.asarray(matrix @ flat).reshape(matrix.shape[0], *array.shape[1:])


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
