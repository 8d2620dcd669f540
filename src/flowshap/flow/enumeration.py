"""Exact flow for any model: every set of served children on every path, with its chance."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from flowshap.flow.context import FlowContext
from flowshap.flow.indicators import Indicator, Snapshot, chance, indicators_on, served_counts
from flowshap.flow.network import ROOT, Network, Path
from flowshap.flow.states import Batch, Numbering, StateBuilder
from flowshap.limits import BATCH_CELLS
from flowshap.types import FloatArray, IntArray

MOST_EVENTS = 2_500_000


def count_events(network: Network) -> int:
    """Paths times sets: the size of the plan, and about the most model rows for a pair of rows."""
    events = {network.sink: 1}
    for node in (*reversed(network.nodes), ROOT):
        children = network.children[node]
        events[node] = sum(events[child] for child in children) << (len(children) - 1)
    return events[ROOT]


class Events(NamedTuple):
    """A path's last step, under each setting of its indicators."""

    indicators: list[Indicator]
    states: IntArray
    """Before and after x features x settings."""
    chances: FloatArray


def events_on(network: Network, builder: StateBuilder, path: Path) -> Events:
    indicators = indicators_on(network, path)
    snapshot = Snapshot(network, builder).extended(path, indicators, network.nodes)
    states = np.array([snapshot.at_sink(network.features, crossed) for crossed in (False, True)])
    return Events(indicators, states, chance(*served_counts(path, indicators)))


class Enumeration:
    def __init__(self, context: FlowContext) -> None:
        self._context, network = context, context.network
        self.paths = list(network.paths())
        builder, numbering = StateBuilder(network), Numbering(len(network.features))
        inputs, weights = [], []
        for path in self.paths:
            _, (before, after), weight = events_on(network, builder, path)
            inputs.append(np.c_[numbering(before.T), numbering(after.T)].ravel())
            weights.append(np.c_[-weight, weight].ravel())
        self._states = builder.finish()
        starts = [self._states.spans[feature].start for feature in network.features]
        self._inputs = numbering.rows() + np.array(starts, dtype=np.int32)
        ends = np.cumsum([0, *map(len, inputs)])
        self._weights = sparse.csr_array((np.concatenate(weights), np.concatenate(inputs), ends))

        self.description = f"enumeration; {context.problem.predictor.description}"
        self.model_rows = len(self._inputs)
        self.cells = self.model_rows * network.equations.width // 2
        self.nanoseconds = self.model_rows * context.row_nanoseconds

    def credit(self, batch: Batch) -> FloatArray:
        table = self._states.table(batch)
        n_lanes = table.shape[1]
        step = max(1, BATCH_CELLS // (n_lanes * self._inputs.shape[1]))
        batches = (self._inputs[at : at + step] for at in range(0, len(self._inputs), step))
        outputs = np.concatenate([self._context.predict(table[batch.T]) for batch in batches])
        outputs = outputs.reshape(len(self._inputs), -1)
        # Credit is a difference of outputs, so their common part would only add rounding.
        credit = self._weights @ (outputs - outputs[0])
        return np.asarray(credit).reshape(len(self.paths), n_lanes, -1).transpose(1, 0, 2)
