"""The prediction if some links broke: their edges keep the background row's value."""

from collections.abc import Collection

import numpy as np

from flowshap.flow.average import FittedEstimate
from flowshap.flow.context import FlowContext
from flowshap.flow.live_edges import live_edges
from flowshap.flow.network import DRAW, ROOT, Held
from flowshap.flow.pairs import PairMean
from flowshap.flow.states import Batch, StateBuilder
from flowshap.graph.completion import Completions
from flowshap.types import Edge, FloatArray


class BrokenLinks:
    """Its one term is the change in the prediction."""

    method = "what if"
    model_rows = 2

    def __init__(self, broken: Collection[Edge], context: FlowContext, _: bool) -> None:
        self._context, network = context, context.network
        builder, names = StateBuilder(network), network.diagram.nodes
        held: dict[int, Held] = {ROOT: {DRAW: np.array(0)}}

        def carried(cause: int, effect: int) -> Held:
            if cause != ROOT and (names[cause], names[effect]) in broken:
                return dict.fromkeys(held[cause], np.array(1))
            return held[cause]

        for node in network.nodes:
            received = [carried(parent, node) for parent in network.parents[node]]
            held[node] = network.recompute(node, received, builder.combine)
        self._states = builder.finish()
        self._inputs = np.array(
            [
                self._states.spans[f].start
                + np.array([0, carried(network.node_of(f), network.sink)[f]])
                for f in network.features
            ]
        )
        self._broken = [network.diagram.edge_positions[edge] for edge in broken]
        self.cells = 4 * network.equations.width
        self.nanoseconds = self.model_rows * context.row_nanoseconds
        self._mean = PairMean(context, self)
        self.chunk_rows = self._mean.chunk_rows

    def credit(self, batch: Batch) -> FloatArray:
        intact, broken = np.split(self._context.predict(self._states.table(batch)[self._inputs]), 2)
        return (broken - intact)[:, None]

    def solve(self, rows: Completions) -> FittedEstimate:
        live = live_edges(self._context, rows)[:, self._broken].any(axis=1, keepdims=True)
        return self._mean.average.estimate(
            self._mean.sums, rows, lambda: np.asarray(live), slice(None)
        )
