"""Sampling partial orderings.

The joint credit of all paths through a child costs just one pass over the graph. So a visit to a
node is split among its children exactly, but only some of those visits are split further (Russian
roulette); for the others a control variate stands in. A visit that is split, with chance q, counts
as control + (split - control) / q, whose mean is its split. Both carry the same total, so every
sample adds up and conserves flow.

Each sample has a number of *particles*, dealt among the children by how much each changes; a visit
is split if a particle reaches it. That bounds the cost of a sample.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from flowshap.data.schema import differ
from flowshap.flow.average import Average
from flowshap.flow.context import FlowContext
from flowshap.flow.dense.control_variate import LinearControl, mapped, routes
from flowshap.flow.dense.passes import FlatNetwork, SampledOrderings, propagate
from flowshap.flow.incidence import FlowEstimate, PathIncidence
from flowshap.flow.network import DRAW, ROOT, Network
from flowshap.flow.runs import in_turn
from flowshap.graph.completion import Completions
from flowshap.limits import BATCH_CELLS
from flowshap.sampling.strata import Samples
from flowshap.types import BoolArray, FloatArray, IntArray

_ALL = np.iinfo(np.int16).max
_DEALT_BY = (0.33, 0.33, 0.32, 0.02)
"""The shares of particles that go by what the control misses, by the change in the output before
any of it cancels, by the change in the features, and evenly, so that every change has a chance."""
_REFERENCE_ROWS = 8
_FEWEST_SAMPLES = 128
"""Particles are as many as leave the budget room for this many of the dearest samples."""


def walk_costs(network: Network) -> tuple[int, int]:
    """The most model rows that it takes to split the root, and that one particle adds."""
    below, cost = {network.sink: set[int]()}, {network.sink: 0}
    for node in (*reversed(network.nodes), ROOT):
        children = network.children[node]
        below[node] = set[int]().union(
            *(below[c] if c != network.sink else {node} for c in children)
        )
        own = len(children) + 1 + len(below[node])
        skipped = children == [network.sink] or network.holds(node) == [DRAW]
        cost[node] = max(cost[child] for child in children) + (0 if skipped else own)
    return 2 * own, 2 * cost[ROOT]


@dataclass(frozen=True, eq=False)
class _OpenVisits:
    """Visits to be split. They are on the last axis of each array, each next to its twin: the
    visit by the same path in the reverse ordering."""

    node: IntArray
    ordering: IntArray
    weight: FloatArray
    particles: IntArray
    served: IntArray
    """Per node, how many of its children have its new value."""
    old: FloatArray
    """Per slot, the value that the other children still have."""
    passed: BoolArray
    """Per node, whether it is on the visit's path."""

    def take(self, positions: IntArray) -> "_OpenVisits":
        return _OpenVisits(*(array.take(positions, axis=-1) for array in vars(self).values()))


class _Families:
    """Items that come in runs, one run per visit, on the last axis of an array."""

    def __init__(self, sizes: IntArray) -> None:
        self.starts = np.cumsum(sizes) - sizes
        self.owner = np.repeat(np.arange(len(sizes)), sizes)
        self.place = np.arange(len(self.owner)) - self.starts[self.owner]

    def shares(self, amounts: FloatArray) -> FloatArray:
        totals = np.add.reduceat(amounts, self.starts, axis=-1)
        return np.asarray(amounts / np.where(totals > 0, totals, 1).take(self.owner, axis=-1))

    def deal(self, expected: FloatArray, uniform: FloatArray) -> IntArray:
        """Systematic sampling: each item gets its expected count, rounded up or down."""
        before = np.cumsum(expected) - expected
        lower = before + (uniform - before[self.starts])[self.owner]
        return np.asarray(np.floor(lower + expected) - np.floor(lower), dtype=np.intp)


class PartialOrderings:
    chunk_rows = 1

    def __init__(self, context: FlowContext) -> None:
        self._context, network = context, context.network
        self._flat = flat = FlatNetwork(network)
        self._incidence, self._routes = PathIncidence(network, None), routes(flat)
        self.method = f"sampled (partial orderings; {context.problem.predictor.description})"
        at_root, per_particle = walk_costs(network)
        affordable = context.problem.options.budget // (_FEWEST_SAMPLES * max(per_particle, 1))
        self._particles = int(np.clip(affordable, 1, 2 * at_root))
        n_keys, cost = len(network.edges) + flat.n_nodes, at_root + self._particles * per_particle
        cheapest = 2 * len(network.children[ROOT]) + 2
        design = partial(
            FlowContext.design, n_dimensions=n_keys, sample_cost=cost, cheapest=cheapest
        )
        self._average = Average(context, n_keys, cost, cost * context.row_nanoseconds, design)

    def solve(self, rows: Completions) -> FlowEstimate:
        background = self._context.background
        references = background[:: -(-len(background) // _REFERENCE_ROWS)].typical
        controls = {
            first: LinearControl(self._flat, values, references)
            for first, values in zip(rows.first, rows.typical.T, strict=True)
        }
        sums = in_turn(self._context, partial(self._sums, controls))
        return self._incidence.averaged(self._average, sums, rows, self._context, self.method)

    def _sums(
        self,
        controls: dict[int, LinearControl],
        context: FlowContext,
        rows: Completions,
        samples: Samples,
    ) -> tuple[FloatArray, IntArray]:
        flat, n_terms = self._flat, self._routes.shape[0]
        step = max(1, 2 * BATCH_CELLS // (self._particles * len(flat.slot_of) + n_terms))
        sums = np.zeros((len(rows), len(samples.weights), n_terms, context.n_outputs))
        spent = np.zeros(len(rows), dtype=np.int64)
        for part in (samples[first : first + step] for first in range(0, len(samples), step)):
            for row, first in enumerate(rows.first):
                draws = SampledOrderings.of(context, flat, part, rows[row : row + 1])
                walk = Descent(
                    context.predict, context.n_outputs, flat, controls[first], draws, self._routes
                )
                walk.run(self._particles)
                sums[row] += np.tensordot(part.weights, walk.credit, 1)
                spent[row] += walk.model_rows
        return self._incidence.terms(sums), spent


class Descent:
    """Some samples, followed from the root down, a level at a time."""

    def __init__(
        self,
        predict: Callable[[FloatArray], FloatArray],
        n_outputs: int,
        flat: FlatNetwork,
        control: LinearControl,
        draws: SampledOrderings,
        routes: sparse.csr_array,
    ) -> None:
        self._model, self._flat, self._control, self._draws = predict, flat, control, draws
        self._routes, shares = routes, flat.network.diagram.own_shares
        self._sharer, self._shared, _ = np.array(shares, dtype=np.intp).reshape(-1, 3).T
        self.credit = np.zeros((draws.rank.shape[1] // 2, routes.shape[0], n_outputs))
        """Samples x (the diagram's edges, then its own shares) x outputs."""
        self.model_rows = 0

    def run(self, particles: int) -> None:
        flat, n = self._flat, 2 * len(self.credit)
        old = np.zeros((len(flat.slot_of), n))
        old[flat.slot_of[ROOT, DRAW]] = np.arange(n) | 1
        served = np.full((flat.n_nodes, n), _ALL, dtype=np.int16)
        start = np.full(n, ROOT), np.arange(n), np.full(n, 0.5), np.full(n, particles)
        visits = _OpenVisits(*start, served, old, np.zeros(served.shape, dtype=bool))
        at_once = max(2_000, BATCH_CELLS // (8 * len(flat.slot_of)))
        while len(visits.node):
            block = np.repeat(np.cumsum(flat.n_children[visits.node] + 1)[1::2] // at_once, 2)
            below = [self._split(visits.take(np.flatnonzero(block == b))) for b in np.unique(block)]
            fields = zip(*(vars(part).values() for part in below), strict=True)
            visits = _OpenVisits(*(np.concatenate(arrays, axis=-1) for arrays in fields))

    def _split(self, visits: _OpenVisits) -> _OpenVisits:
        """Credit each visit's children, and return the visits to them that are split in turn."""
        flat, draws = self._flat, self._draws
        n_children = flat.n_children[visits.node]
        times, children = _Families(n_children + 1), _Families(n_children)
        moments = visits.take(times.owner)
        moments.served[moments.node, np.arange(len(times.owner))] = times.place
        held, inputs = propagate(flat, draws, moments.ordering, moments.served, moments.old)
        outputs = self._predict(inputs)

        # What serving each child does: to the output, the features and the child's own slots.
        owner, weight = children.owner, visits.weight[children.owner]
        edge = flat.first_edge[visits.node][owner] + children.place
        after = times.starts[owner] + draws.rank[edge, visits.ordering[owner]] + 1
        head, gain = flat.head[edge], outputs[after] - outputs[after - 1]
        shifts = np.abs(np.nan_to_num(np.diff(inputs).take(after - 1, axis=1)))
        slot, child = np.nonzero(flat.slot_node[:, None] == head)
        old, new = held[slot, after[child] - 1], held[slot, after[child]]
        moved = np.bincount(child, differ(new, old), len(head)) > 0

        gradient = self._gradient(inputs, outputs, times, times.starts + n_children // 2)
        effects, change = self._control.effects(gradient), np.nan_to_num(new - old)[:, None]
        unexplained = gain.copy()
        np.subtract.at(unexplained, child, change * effects[slot, owner[child]])
        gross = np.sqrt(np.einsum("fc,fck->kc", shifts**2, (gradient**2).take(owner, axis=1)))
        sizes = [
            size * (moved & flat.branches[head])
            for size in (abs(unexplained.T), gross, shifts, 1.0)
        ]
        split, particles, boost = self._deal(visits, children, sizes)

        controlled = (weight * (1 - boost))[:, None]
        injected = np.zeros(effects.shape)
        injected[slot, owner[child]] = change * controlled[child]
        flow, shared = self._control.credit(injected, gradient, effects, visits.node[0] == ROOT)
        flow[edge, owner] += weight[:, None] * gain
        routed = np.zeros((flat.network.sink + 1, *flow.shape[1:]))
        routed[flat.effect[edge], owner] = controlled * unexplained
        self._book(visits, np.concatenate([flow, routed]), shared)

        moments.old[slot, after[child]] = old
        below = moments.take(after[split])
        below.passed[[flat.effect[edge[split]], head[split]], np.arange(len(split))] = True
        return replace(below, node=head[split], weight=(weight * boost)[split], particles=particles)

    def _book(self, visits: _OpenVisits, carried: FloatArray, shared: FloatArray) -> None:
        """Add what each visit put on the network's edges and routes, and on the shares of the nodes
        below it. All of it is also the share of each node on its path."""
        credit = mapped(self._routes, carried)
        shared += credit[self._shared] * visits.passed[self._sharer, :, None]
        credit[len(credit) - len(shared) :] += shared
        samples, firsts = np.unique(visits.ordering // 2, return_index=True)
        self.credit[samples] += np.add.reduceat(credit, firsts, axis=1).transpose(1, 0, 2)

    def _deal(
        self, visits: _OpenVisits, children: _Families, sizes: list[FloatArray]
    ) -> tuple[IntArray, IntArray, FloatArray]:
        """The children that get particles, alike for twins; their particles; and for every child
        1 / q if it got any, else 0. Each of `sizes` has measures of how much a child changes."""
        shares = np.zeros(len(children.owner))
        for size, part in zip(sizes, _DEALT_BY, strict=True):
            shares += part * children.shares(children.shares(np.atleast_2d(size)).sum(axis=0))
        twin = children.starts[children.owner ^ 1] + children.place
        expected = visits.particles[children.owner] * children.shares(shares + shares[twin])
        particles = children.deal(expected, self._draws.dealing[visits.node, visits.ordering // 2])
        forward = np.flatnonzero((particles > 0) & (children.owner % 2 == 0))
        split = np.c_[forward, twin[forward]].ravel()
        boost = np.zeros(len(shares))
        boost[split] = 1 / np.minimum(expected[split], 1)
        return split, np.repeat(particles[forward], 2), boost

    def _gradient(
        self, inputs: FloatArray, outputs: FloatArray, times: _Families, middle: IntArray
    ) -> FloatArray:
        """Features x visits x outputs: secants from the middle of each visit to the farthest value
        that a feature takes during it, so that the model sees only values that occur."""
        low, high = (
            extreme.reduceat(inputs, times.starts, axis=1) for extreme in (np.fmin, np.fmax)
        )
        centre = inputs[:, middle]
        far = np.where(high - centre > centre - low, high, low)
        feature, visit = np.nonzero((np.abs(far - centre) > 0) & self._flat.alone[:, None])
        probes = centre.take(visit, axis=1)
        probes[feature, np.arange(len(visit))] = far[feature, visit]
        rise = self._predict(probes) - outputs[middle[visit]]
        gradient = np.zeros((*centre.shape, outputs.shape[1]))
        gradient[feature, visit] = rise / (far - centre)[feature, visit, None]
        return gradient

    def _predict(self, inputs: FloatArray) -> FloatArray:
        self.model_rows += inputs.shape[1]
        return self._model(inputs)
