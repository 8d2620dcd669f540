"""Which edges can carry credit at all. The others have exactly none, whatever is sampled."""

import numpy as np

from flowshap.data.schema import differ
from flowshap.flow.context import FlowContext
from flowshap.flow.network import DRAW, ROOT
from flowshap.types import BoolArray, FloatArray


def live_edges(context: FlowContext, records: FloatArray) -> BoolArray:
    """Rows x the diagram's edges. An edge is live if something at or above its cause differs
    between the row and the background, and it leads to a feature that the model may read."""
    network, n_variables = context.network, len(context.network.equations.columns)
    cells, background = records[:n_variables], context.background[:n_variables]
    differs = differ(cells, background[:, :1])
    differs |= differ(background, background[:, :1]).any(axis=1, keepdims=True)
    changes: dict[int, BoolArray] = {ROOT: np.zeros(records.shape[1], dtype=bool)}
    for node in network.nodes:
        own = [differs[v] for v in network.computes(node)]
        changes[node] = np.any([*own, *(changes[p] for p in network.parents[node])], axis=0)

    read = context.problem.predictor.reads
    reaching = {network.node_of(feature) for feature in network.features if read[feature]}
    useful = {(node, network.sink) for node in reaching}
    for node in reversed(network.nodes):
        for child in reaching.intersection(network.children[node]):
            useful.add((node, child))
            reaching.add(node)

    live = np.zeros((records.shape[1], len(network.diagram.edges)), dtype=bool)
    for cause, effect in useful:
        is_noise = network.holds(cause) == [DRAW]
        live[:, network.edge_position(cause, effect)] = changes[effect if is_noise else cause]
    return live
