"""A control variate for sampled orderings, where a precise flow against one row is asked for.

Each explained row gets a *stand-in* for the model. Under each setting of a few sources, the
*leads*, it adds up one effect for each other feature. An effect needs only the network of its own
feature and the leads, so its flow can be enumerated. Where the sampled orderings miss that flow,
they miss the model's likewise. A poor stand-in costs model rows. Its one slope is fitted on the
same samples, but over all the edges, and so adds next to no bias.
"""

from functools import partial
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from flowshap.data.schema import differ
from flowshap.flow.average import Control
from flowshap.flow.context import FlowContext
from flowshap.flow.enumeration import count_events, events_on
from flowshap.flow.incidence import PathIncidence
from flowshap.flow.network import ROOT, Network
from flowshap.flow.states import Batch, StateBuilder
from flowshap.graph.completion import Completions
from flowshap.limits import BATCH_CELLS
from flowshap.options import DEFAULT_TOL
from flowshap.sampling.strata import Samples
from flowshap.types import FloatArray, IntArray

_MOST_LEADS, _MOST_EVENTS = 3, 50_000
_ROWS_PER_EFFECT = 192
"""The most model rows, over all the settings of the leads."""
_SAMPLES_IT_MAY_COST, _SAMPLES_IT_MUST_LEAVE = 32, 8
_STEEPEST_FOR_ERRORS = 0.75
"""A quarter of the samples' own spread stays in the error bar, for the rare steps in which the
model parts from a close stand-in."""


class StandIn:
    def __init__(
        self, context: FlowContext, incidence: PathIncidence, leads: list[int], others: list[int]
    ) -> None:
        self._context, self._incidence = context, incidence
        self._leads, self._others = leads, others
        self._events = _EffectEvents(context.network, leads, others)
        spans, n_settings = self._events.states.spans, 1 << len(leads)
        sizes = (n_settings * int(spans[f].stop - spans[f].start) for f in others)
        self.most_rows = n_settings + sum(min(size, _ROWS_PER_EFFECT) for size in sizes)
        self.cells = 4 * self._events.size * context.n_outputs
        self._excess: dict[int, sparse.csr_array] = {}

    @classmethod
    def if_worthwhile(
        cls, context: FlowContext, incidence: PathIncidence, sample_cost: int
    ) -> Self | None:
        network, options = context.network, context.problem.options
        left = max(2 * options.budget // 3, _SAMPLES_IT_MUST_LEAVE * sample_cost)
        affordable = min(options.budget - left, _SAMPLES_IT_MAY_COST * sample_cost)
        if context.n_background > 1 or options.tol >= DEFAULT_TOL or affordable <= 0:
            return None
        units = network.units()  # the members of a group are never parted
        free = [f for f in network.features if np.count_nonzero(units == units[f]) == 1]
        sources = [f for f in free if not network.inputs(f)]
        sources.sort(key=lambda f: -network.path_counts[network.node_of(f)])
        leads = sources[:_MOST_LEADS]
        others = [f for f in free if f not in leads]
        n_events = sum(count_events(network.cut_to([*leads, f])) for f in others)
        if not (leads and 0 < n_events <= _MOST_EVENTS):
            return None
        stand_in = cls(context, incidence, leads, others)
        return stand_in if stand_in.most_rows <= affordable else None

    def fit(self, rows: Completions) -> tuple[Control, IntArray]:
        """And each row's model rows. A feature that is not set has the background's value."""
        context, events, leads = self._context, self._events, self._leads
        spans, table = events.states.spans, self._state_table(rows)
        starts = np.array([spans[lead].start for lead in leads])
        moves = differ(table[starts], table[starts + 1])
        stands_for, owner = np.indices(table.shape)[0], np.full(len(table), leads[0])
        most = _ROWS_PER_EFFECT >> moves.sum(axis=0)
        for feature in self._others:
            span = spans[feature]
            stands_for[span] = span.start + _representatives(table[span], most)
            owner[span] = feature

        # A lead that is the same in both rows has one setting.
        settings = events.settings[..., None] & (1 << np.arange(len(leads))) @ moves
        at = (settings * len(table) + stands_for[events.places]) * len(rows) + np.arange(len(rows))
        wanted = np.zeros((1 << len(leads), *table.shape), dtype=bool)
        wanted.ravel()[at] = True
        setting, place, lane = np.nonzero(wanted)
        cells = context.background.typical.repeat(len(lane), axis=1)
        cells[owner[place], np.arange(len(lane))] = table[place, lane]
        for bit, lead in enumerate(leads):
            cells[lead] = table[starts[bit] + (setting >> bit & 1), lane]
        outputs = np.empty((wanted.size, context.n_outputs))
        outputs[wanted.ravel()] = context.predict(cells[context.network.features])
        before, after = outputs.take(at, axis=0)
        return partial(self._controlled, after - before), np.bincount(lane)

    def _state_table(self, rows: Completions) -> FloatArray:
        """Any noise that would be drawn is held at its middle."""
        context, equations = self._context, self._context.equations
        pair = (equations.record(own.typical) for own in (rows, context.background))
        records = np.stack(np.broadcast_arrays(*pair), axis=1)
        middle = np.full((2, len(rows), context.n_uniforms // 2), 0.5)
        return self._events.states.table(Batch(equations, records, middle))

    def _controlled(
        self, rises: FloatArray, number: int, samples: Samples, active: IntArray, sums: FloatArray
    ) -> FloatArray:
        """`rises` are events x rows x outputs. One slope serves all of a row's terms, so that they
        still add up."""
        if number not in self._excess:
            self._excess[number] = self._events.excess(samples, self._context)
        by_path = self._excess[number] @ rises[:, active].reshape(len(rises), -1)
        by_path = by_path.reshape(len(samples.weights), -1, len(active), rises.shape[2])
        missed = self._incidence.terms(by_path.transpose(2, 0, 1, 3))
        own, model = (each[:, 1:, self._incidence.edges] for each in (missed, sums))
        squares, products = ((own * other).sum((1, 2, 3), keepdims=True) for other in (own, model))
        slope = np.divide(products, squares, np.zeros(squares.shape), where=squares > 0)
        missed[:, :1] *= slope.clip(0, 1)
        missed[:, 1:] *= slope.clip(0, _STEEPEST_FOR_ERRORS)
        return np.asarray(sums - missed)


class _PathEvents(NamedTuple):
    """The events of one path in one effect's network."""

    path: int
    feature: int
    times: int
    """How often the effect counts in the stand-in."""
    settings: IntArray
    """The leads' states, as bits."""
    states: IntArray
    chances: FloatArray


class _EffectEvents:
    """The events of every path of every effect's network, on one axis."""

    def __init__(self, network: Network, leads: list[int], others: list[int]) -> None:
        builder, lead_bits = StateBuilder(network), 1 << np.arange(len(leads))
        path_number = {path: number for number, path in enumerate(network.paths())}
        edge_number = {edge: number for number, edge in enumerate(network.edges)}
        runs: list[_PathEvents] = []
        rivals = []
        # Every effect holds that of the leads, so the first, the leads' own, takes out the surplus.
        for feature, times in [(leads[0], 1 - len(others)), *((f, 1) for f in others)]:
            cut = network.cut_to({*leads, feature})
            for path in cut.paths():
                indicators, states, chances = events_on(cut, builder, path)
                following = dict(pairwise(path))
                for bit, (node, child) in enumerate(indicators):
                    edges = edge_number[node, child], edge_number[node, following[node]]
                    rivals.append((*edges, len(runs), 1 << bit))
                settings = lead_bits @ states[:, np.searchsorted(cut.features, leads)]
                own = states[:, cut.features.index(feature)] * (feature in others)
                runs.append(_PathEvents(path_number[path], feature, times, settings, own, chances))
        self.states, sizes = builder.finish(), np.array([len(run.chances) for run in runs])
        self.settings = np.hstack([run.settings for run in runs])
        self.places = np.hstack([self.states.spans[run.feature].start + run.states for run in runs])
        """These two are before and after x events. The places are in the states' table."""
        self.size, self._chances = int(sizes.sum()), np.hstack([run.chances for run in runs])
        self._firsts, self._lasts = sizes.cumsum() - sizes, sizes.cumsum() - 1
        paths, counts = np.repeat([(run.path, run.times) for run in runs], sizes, axis=0).T
        self._onto_paths = sparse.csr_array(
            (counts, (paths, np.arange(self.size))), (network.path_counts[ROOT], self.size)
        )
        self._rival_edges, self._own_edges, owners, bits = np.array(rivals).T
        self._bits = sparse.csr_array(
            (bits, (np.arange(len(bits)), owners)), (len(bits), len(runs))
        )

    def excess(self, samples: Samples, context: FlowContext) -> sparse.csr_array:
        """((1 + contrasts) x paths) x events: how much more the samples meet each than is due."""
        excess = -np.outer(samples.weights.sum(axis=1), self._chances)
        step = max(1, BATCH_CELLS // len(self._own_edges))
        for part in (samples[first : first + step] for first in range(0, len(samples), step)):
            keys = context.split(part.points())[1]
            served = (keys[:, self._rival_edges] < keys[:, self._own_edges]) @ self._bits
            met = np.hstack([self._firsts + served, self._lasts - served])  # and in reverse
            for own, weights in zip(excess, part.weights, strict=True):
                own += np.bincount(met.ravel(), weights.repeat(met.shape[1]) / 2, self.size)
        return sparse.vstack([self._onto_paths * own for own in excess], format="csr")


def _representatives(values: FloatArray, most: IntArray) -> IntArray:
    """For states x lanes, the middle state of each one's cluster. A lane's values are parted at
    their widest gaps, and `most` is its limit on clusters."""
    order = np.argsort(values, axis=0, kind="stable")
    ascending = np.take_along_axis(values, order, axis=0)
    gaps = np.nan_to_num(np.diff(ascending, axis=0), nan=np.finfo(float).max)
    gaps *= differ(ascending[1:], ascending[:-1])
    cuts = (gaps > 0) & (np.argsort(-gaps, axis=0, kind="stable").argsort(axis=0) < most - 1)
    cuts, rank = np.pad(cuts, ((1, 1), (0, 0)), constant_values=True), np.indices(values.shape)[0]
    first = np.maximum.accumulate(np.where(cuts[:-1], rank, 0))
    last = np.minimum.accumulate(np.where(cuts[1:], rank, len(values))[::-1])[::-1]
    chosen = np.empty_like(order)
    np.put_along_axis(chosen, order, np.take_along_axis(order, (first + last) // 2, axis=0), axis=0)
    return chosen
