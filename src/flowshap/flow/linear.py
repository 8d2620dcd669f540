"""Flow in closed form, for linear mechanisms under a linear model.

The order of the walk is then of no account. An edge carries the change in its cause, times its
coefficient, times the total effect of its head on the output; and the mean over a background is
the flow from its mean row.
"""

from typing import Any

import numpy as np

from flowshap.flow.average import FittedEstimate
from flowshap.flow.context import FlowContext
from flowshap.flow.fit_error import error_of_fit
from flowshap.flow.incidence import MOST_PATHS, FlowEstimate, PathIncidence
from flowshap.flow.network import DRAW, ROOT, Held, Network
from flowshap.graph.completion import Completions
from flowshap.limits import BATCH_CELLS
from flowshap.sampling.estimate import Estimate
from flowshap.types import AnyArray, BoolArray, FloatArray


def is_linear(context: FlowContext) -> bool:
    network = context.network
    rules = [network.equations.of[v].rule for v in network.variables if network.inputs(v)]
    return (
        context.problem.predictor.linear is not None
        and not network.equations.shown_of
        and not network.equations.model.blocks
        and all(rule.slopes is not None for rule in rules)
        and bool(is_complete(network, context.background.values).all())
    )


def is_complete(network: Network, records: FloatArray) -> BoolArray:
    """Per row, whether the linear rules hold for it: nothing missing and no third label."""
    columns = network.equations.columns
    ceilings = [np.inf if columns[v].labels is None else 1 for v in network.variables]
    return np.asarray((ceilings >= records[network.variables].T).all(axis=1))


class ClosedForm:
    method = "exact (closed form; linear model)"

    def __init__(self, context: FlowContext) -> None:
        network, n_variables = context.network, len(context.equations.columns)
        by_path = network.path_counts[ROOT] * n_variables <= min(MOST_PATHS * 16, BATCH_CELLS)
        self._incidence = PathIncidence(network, list(network.paths()) if by_path else None)
        self._flows = [_LinearFlow(own, by_path) for own in (context, *context.refits)]
        cells = len(self._flows) * self._incidence.n_terms * context.n_outputs
        self.chunk_rows = max(1, BATCH_CELLS // cells)

    def solve(self, rows: Completions) -> FlowEstimate:
        credit, *refits = (self._incidence.terms(flow.credit(rows.typical)) for flow in self._flows)
        exact, none = vars(Estimate.exact(credit)), np.zeros(credit.shape)
        fit_error = error_of_fit(credit, np.array(refits) - credit) if refits else none
        return self._incidence.finish(FittedEstimate(**exact, fit_error=fit_error), self.method)


class _LinearFlow:
    def __init__(self, context: FlowContext, by_path: bool) -> None:
        network, linear = context.network, context.problem.predictor.linear
        assert linear is not None
        self._network, self._weights = network, linear.weights
        self._mean = context.background.values @ context.problem.background.weights
        n_variables = len(network.equations.columns)
        self._slopes = np.zeros((n_variables, n_variables))
        self._effects = np.zeros((n_variables, context.n_outputs))
        self._effects[: len(linear.weights)] = linear.weights
        for variable in reversed(network.variables):
            if parents := network.inputs(variable):
                self._slopes[parents, variable] = network.equations.of[variable].rule.slopes
                self._effects[parents] += (
                    self._slopes[parents, variable, None] * self._effects[variable]
                )
        # Credit is linear in the variables' noise, so one pass on unit vectors serves all rows.
        noise = np.eye(n_variables)
        self._per_noise = self._path_credit(noise) if by_path else self._edge_credit(noise)

    def credit(self, records: FloatArray) -> FloatArray:
        variables = self._network.variables
        changes = np.zeros((len(self._slopes), records.shape[1]))
        changes[variables] = records[variables] - self._mean[variables, None]
        noise = changes - self._slopes.T @ changes
        return np.tensordot(noise.T, self._per_noise, 1)

    def _passed_on(self, node: int, received: list[Held], noise: FloatArray) -> Held:
        """The change in what a node holds when it receives some changes and no others."""
        network = self._network
        has_noise = any(DRAW in held for held in received)

        def combine(variable: int, draw: Any, parents: list[AnyArray]) -> FloatArray:
            slopes = self._slopes[network.inputs(variable), variable]
            own = noise[variable] * (has_noise and draw is not None)
            return np.asarray(
                own + sum(s * change for s, change in zip(slopes, parents, strict=True))
            )

        still = {v: np.zeros(1) for parent in network.parents[node] for v in network.holds(parent)}
        return network.recompute(node, [still, *received], combine)

    def _path_credit(self, noise: FloatArray) -> FloatArray:
        network, credit = self._network, []
        pending: list[tuple[int, Held]] = [(ROOT, {DRAW: np.zeros(1)})]
        while pending:
            node, held = pending.pop()
            if node == network.sink:
                ((feature, change),) = held.items()
                credit.append(np.outer(change, self._weights[feature]))
                continue
            for child in reversed(network.children[node]):
                sent = held if child == network.sink else self._passed_on(child, [held], noise)
                pending.append((child, sent))
        return np.stack(credit, axis=1)

    def _edge_credit(self, noise: FloatArray) -> FloatArray:
        """For the edges, then the shares. A node's share of an edge is the change in what it holds
        times the edge's credit for a unit change there, so each of those gets a unit vector too."""
        network, shares, n_variables = self._network, self._network.diagram.own_shares, len(noise)
        sharing = sorted({share.node for share in shares}.intersection(network.nodes))
        slots = [(node, v) for node in sharing for v in network.holds(node) if v != DRAW]
        line_of = {slot: line for line, slot in enumerate(slots, n_variables)}
        unit = np.eye(n_variables + len(slots))
        noise = noise @ unit[:n_variables]
        changes: dict[int, Held] = {ROOT: {DRAW: np.zeros(1)}}
        for node in network.nodes:
            held = self._passed_on(node, [changes[p] for p in network.parents[node]], noise)
            changes[node] = {
                v: change + unit[line_of[node, v]] if (node, v) in line_of else change
                for v, change in held.items()
            }
        credit = self._carried(changes, noise)
        shared = np.zeros((n_variables, len(shares), credit.shape[2]))
        nodes, edges, _ = np.array(shares, dtype=np.intp).reshape(-1, 3).T
        for node in sharing:
            own = np.flatnonzero(nodes == node)
            if DRAW in changes[node]:
                fed = np.array(network.computes(network.children[node][0]))
                shared[np.ix_(fed, own)] = credit[np.ix_(fed, edges[own])]
                continue
            for variable, change in changes[node].items():
                per_unit = credit[line_of[node, variable], edges[own]]
                shared[:, own] += change[:n_variables, None, None] * per_unit
        return np.hstack([credit[:n_variables], shared])

    def _carried(self, changes: dict[int, Held], noise: FloatArray) -> FloatArray:
        network = self._network
        credit = np.zeros((noise.shape[1], len(network.diagram.edges), self._effects.shape[1]))
        outflow: dict[int, FloatArray] = {}
        for node in reversed(network.nodes):
            edges = [network.edge_position(node, child) for child in network.children[node]]
            for edge, child in zip(edges, network.children[node], strict=True):
                computed = network.computes(child)
                if child == network.sink:
                    ((feature, change),) = changes[node].items()
                    credit[:, edge] = np.outer(change, self._weights[feature])
                elif not computed:  # from a group to its member
                    credit[:, edge] = outflow[child]
                elif DRAW in changes[node]:
                    noisy = [variable for variable in computed if network.is_noisy(variable)]
                    credit[:, edge] = noise[noisy].T @ self._effects[noisy]
                else:
                    ((cause, change),) = changes[node].items()
                    credit[:, edge] = np.outer(
                        change, self._slopes[cause, computed] @ self._effects[computed]
                    )
            outflow[node] = credit[:, edges].sum(axis=1)
        return credit
