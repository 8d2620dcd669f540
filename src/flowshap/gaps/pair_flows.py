"""The flow between the two people of each pair, for one ordering and its reverse."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from flowshap.flow.dense.control_variate import LinearControl, routes
from flowshap.flow.dense.descent import Descent, walk_costs
from flowshap.flow.dense.passes import FlatNetwork, SampledOrderings
from flowshap.flow.incidence import MOST_PATHS, PathIncidence
from flowshap.flow.network import ROOT, Network
from flowshap.flow.orderings import PlannedWalks, plan_walks
from flowshap.flow.states import Batch
from flowshap.gaps.outcomes import Losses, Predictions, Sink
from flowshap.gaps.pairing import LANES
from flowshap.graph.completion import Completions
from flowshap.graph.equations import Equations
from flowshap.limits import BATCH_CELLS
from flowshap.types import FloatArray, IntArray

_PARTICLES = 8
_WORTH_OF_A_WALK = 4
"""A whole ordering is preferred until it costs this many times a partial one."""
_MOST_IN_A_CHUNK = 2_048

Run = Callable[[Equations, FloatArray, FloatArray, Sink], tuple[FloatArray, int]]
"""From the draws' records and random numbers, the pairs' credit and the model rows spent. Draw 2p
is the first person of pair p, and draw 2p + 1 the second."""


class PairFlows(ABC):
    name: str
    incidence: PathIncidence
    cost: int
    """The most model rows for a pair."""
    _cells: int

    def __init__(self, network: Network, completions: Completions, outcome: Predictions) -> None:
        self.network, self.completions, self.outcome = network, completions, outcome
        equations = network.equations
        self._refitted = [equations.refitted(refit) for refit in range(equations.n_refits)]
        self.n_refits = max(equations.n_refits, outcome.n_refits)
        self.n_outputs = outcome.values.shape[1]

    @staticmethod
    def of(network: Network, completions: Completions, outcome: Predictions) -> "PairFlows":
        n_paths, partial_cost = network.path_counts[ROOT], _descent_cost(network)
        walk = n_paths <= MOST_PATHS and 2 * n_paths <= _WORTH_OF_A_WALK * partial_cost
        return (_WalkedPairs if walk else _DescendedPairs)(network, completions, outcome)

    @property
    def chunk_pairs(self) -> int:
        return LANES * max(1, min(BATCH_CELLS // self._cells, _MOST_IN_A_CHUNK) // LANES)

    def credit(
        self, pairs: IntArray, random: np.random.Generator, refits: Sequence[int | None]
    ) -> tuple[FloatArray, int]:
        """Fits x pairs x (paths, or edges and shares) x outputs, and the model rows spent. All the
        fits get the same orderings and random numbers."""
        draws, n_own = pairs.ravel(), self.network.equations.n_uniforms
        uniforms = random.random((len(draws), n_own + self.outcome.n_uniforms)).clip(1e-12)
        values = self.completions.values[:, self.completions[draws].pick(random.random(len(draws)))]
        if isinstance(self.outcome, Losses):
            values[self.outcome.n_columns - 1] = np.arange(len(draws))
        run, credits, spent = self._plan(pairs, random), [], 0
        for refit in refits:
            same = refit is None or not self._refitted
            equations = self.network.equations if same else self._refitted[refit or 0]
            sink = self.outcome.sink(draws, uniforms[:, n_own:], refit)
            credit, cost = run(equations, equations.record(values), uniforms[:, :n_own], sink)
            credits.append(credit)
            spent += cost
        return np.array(credits), spent

    @abstractmethod
    def _plan(self, pairs: IntArray, random: np.random.Generator) -> Run: ...


class _WalkedPairs(PairFlows):
    name = "orderings"

    def __init__(self, network: Network, completions: Completions, outcome: Predictions) -> None:
        super().__init__(network, completions, outcome)
        self._n_paths = network.path_counts[ROOT]
        self.incidence, self.cost = PathIncidence(network, list(network.paths())), 2 * self._n_paths
        self._cells = self.cost * max(network.equations.width // 2, self.n_outputs)

    def _plan(self, pairs: IntArray, random: np.random.Generator) -> Run:
        keys = random.random((len(pairs) // LANES, len(self.network.edges))) - 0.5
        sample, origins = np.tile(np.arange(len(keys)), 2), np.arange(2 * len(keys))
        walks = plan_walks(self.network, np.vstack([keys, -keys]), sample, origins)
        starts = self.outcome.values[pairs[:, 1].reshape(-1, LANES)[sample].T.ravel()]
        return partial(self._run, walks, starts)

    def _run(
        self,
        walks: PlannedWalks,
        starts: FloatArray,
        equations: Equations,
        records: FloatArray,
        uniforms: FloatArray,
        sink: Sink,
    ) -> tuple[FloatArray, int]:
        from flowshap.flow.walk_kernel import changed_rows

        n_paths, n_samples = self._n_paths, len(uniforms) // (2 * LANES)
        draws = np.arange(len(uniforms)).reshape(n_samples, LANES, 2)
        by_origin = draws.transpose(0, 2, 1).reshape(-1, LANES)
        batch = Batch(equations, records.take(by_origin, axis=1), uniforms[by_origin])
        table = np.ascontiguousarray(walks.states.table(batch).T)
        steps = walks.start, walks.state, walks.feature, walks.path
        features = np.array(self.network.features)
        columns, slots = changed_rows(table, features, *steps, self.outcome.n_columns, n_paths)
        credit = np.zeros((len(starts) * n_paths, self.n_outputs))
        if len(slots):
            after, walk = sink(columns), slots // n_paths
            opens = np.diff(walk, prepend=-1)[:, None] > 0
            credit[slots] = after - np.where(opens, starts[walk], np.roll(after, 1, axis=0))
        both_ways = credit.reshape(LANES, 2, n_samples, n_paths, -1).mean(axis=1)
        return both_ways.swapaxes(0, 1).reshape(-1, n_paths, self.n_outputs), len(slots)


class _DescendedPairs(PairFlows):
    name = "partial orderings"

    def __init__(self, network: Network, completions: Completions, outcome: Predictions) -> None:
        super().__init__(network, completions, outcome)
        self._flat = flat = FlatNetwork(network)
        self._routes, self.incidence = routes(flat), PathIncidence(network, None)
        self.cost = _descent_cost(network)
        self._cells = 2 * (_PARTICLES * len(flat.slot_of) + self._routes.shape[0] * self.n_outputs)
        references = completions[:: -(-len(completions) // _PARTICLES)].typical
        self._control = LinearControl(flat, references[:, references.shape[1] // 2], references)

    def _plan(self, pairs: IntArray, random: np.random.Generator) -> Run:
        return partial(
            self._run, random.random((len(pairs), len(self._flat.cause) + self._flat.n_nodes))
        )

    def _run(
        self,
        points: FloatArray,
        equations: Equations,
        records: FloatArray,
        uniforms: FloatArray,
        sink: Sink,
    ) -> tuple[FloatArray, int]:
        def predict(features: FloatArray) -> FloatArray:
            columns = np.zeros((self.outcome.n_columns, features.shape[1]))
            columns[self.network.features] = features
            return sink(columns) if features.size else np.empty((0, self.n_outputs))

        draws = SampledOrderings.between(self._flat, equations, records, uniforms, points)
        descent = Descent(predict, self.n_outputs, self._flat, self._control, draws, self._routes)
        descent.run(_PARTICLES)
        return descent.credit, descent.model_rows


def _descent_cost(network: Network) -> int:
    at_root, per_particle = walk_costs(network)
    return at_root + _PARTICLES * per_particle
