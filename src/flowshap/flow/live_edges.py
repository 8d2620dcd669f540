"""Which edges can carry credit at all. The others have exactly none, whatever is sampled."""

import numpy as np

from flowshap.data.schema import differ
from flowshap.flow.context import FlowContext
from flowshap.flow.network import DRAW, ROOT, Network
from flowshap.graph.completion import Completions
from flowshap.types import BoolArray


def live_edges(context: FlowContext, rows: Completions) -> BoolArray:
    """Rows x the diagram's edges. An edge is live if something at or above its cause differs
    between the row and the background, and it leads to a feature that the model may read."""
    network = context.network
    differs = differ(rows.typical, context.background.values[:, :1]) | context.varies[:, None]
    differs[network.equations.n_shown :] |= rows.count > 1
    return edges_carrying(network, differs, context.problem.predictor.reads)


def edges_carrying(network: Network, differs: BoolArray, read: BoolArray) -> BoolArray:
    """From the variables that differ (variables x rows), and the features that may be read."""
    changes: dict[int, BoolArray] = {ROOT: np.zeros(differs.shape[1], dtype=bool)}
    for node in network.nodes:
        own = [differs[v] for v in network.computes(node)]
        changes[node] = np.any([*own, *(changes[p] for p in network.parents[node])], axis=0)

    reaching = {network.node_of(feature) for feature in network.features if read[feature]}
    useful = {(node, network.sink) for node in reaching}
    for node in reversed(network.nodes):
        for child in reaching.intersection(network.children[node]):
            useful.add((node, child))
            reaching.add(node)

    live = np.zeros((differs.shape[1], len(network.diagram.edges)), dtype=bool)
    for cause, effect in useful:
        is_noise = network.holds(cause) == [DRAW]
        live[:, network.edge_position(cause, effect)] = changes[effect if is_noise else cause]
    return live
