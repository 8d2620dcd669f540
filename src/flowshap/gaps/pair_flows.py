"""The flow between the two people of each pair, for one ordering and its reverse."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from flowshap.flow.dense.control_variate import LinearControl, routes
from flowshap.flow.dense.descent import Descent, walk_costs
from flowshap.flow.dense.passes import FlatNetwork, SampledOrderings
from flowshap.flow.incidence import MOST_PATHS, PathIncidence
from flowshap.flow.network import ROOT, Network
from flowshap.gaps.outcomes import Losses, Predictions, Sink
from flowshap.gaps.walks import Walks
from flowshap.graph.completion import Completions
from flowshap.graph.equations import Equations
from flowshap.limits import BATCH_CELLS
from flowshap.types import FloatArray, IntArray

_PARTICLES = 8
_WORTH_OF_A_WALK = 4
"""A whole ordering is preferred until it costs this many times a partial one."""
_MOST_IN_A_CHUNK = 2_048


class PairFlows(ABC):
    name: str
    incidence: PathIncidence
    cost: int
    """The most model rows for a pair."""
    _cells: int

    def __init__(self, network: Network, completions: Completions, outcome: Predictions) -> None:
        self.network, self.completions, self.outcome = network, completions, outcome
        self._flat = FlatNetwork(network)
        self.n_refits = max(network.equations.n_refits, outcome.n_refits)
        self.n_outputs = outcome.values.shape[1]

    @staticmethod
    def of(network: Network, completions: Completions, outcome: Predictions) -> "PairFlows":
        n_paths, partial_cost = network.path_counts[ROOT], _descent_cost(network)
        walk = n_paths <= MOST_PATHS and 2 * n_paths <= _WORTH_OF_A_WALK * partial_cost
        return (_WalkedPairs if walk else _DescendedPairs)(network, completions, outcome)

    @property
    def chunk_pairs(self) -> int:
        return max(1, min(BATCH_CELLS // self._cells, _MOST_IN_A_CHUNK))

    def credits(
        self, pairs: IntArray, random: np.random.Generator, refits: Sequence[int | None]
    ) -> Iterator[tuple[FloatArray, int]]:
        """For each fit, pairs x (paths, or edges and shares) x outputs, and the model rows spent.
        All the fits get the same orderings and random numbers.

        Draw 2p is the first person of pair p, and draw 2p + 1 the second."""
        flat, fitted = self._flat, self.network.equations
        draws, n_own = pairs.ravel(), fitted.n_uniforms
        uniforms = random.random((len(draws), n_own + self.outcome.n_uniforms)).clip(1e-12)
        values = self.completions.values[:, self.completions[draws].pick(random.random(len(draws)))]
        if isinstance(self.outcome, Losses):
            values[self.outcome.n_columns - 1] = np.arange(len(draws))
        points = random.random((len(pairs), len(flat.cause) + flat.n_nodes))
        for refit in refits:
            equations = fitted if refit is None or not fitted.n_refits else self._refitted[refit]
            records, noise = equations.record(values), uniforms[:, :n_own]
            sink = self.outcome.sink(draws, uniforms[:, n_own:], refit)
            sampled = SampledOrderings.between(flat, equations, records, noise, points)
            yield self._credit(sampled, sink, self.outcome.values[pairs[:, 1]])

    @cached_property
    def _refitted(self) -> list[Equations]:
        equations = self.network.equations
        return [equations.refitted(refit) for refit in range(equations.n_refits)]

    def _outputs(self, sink: Sink, features: FloatArray) -> FloatArray:
        columns = np.zeros((self.outcome.n_columns, features.shape[1]))
        columns[self.network.features] = features
        return sink(columns) if features.size else np.empty((0, self.n_outputs))

    @abstractmethod
    def _credit(
        self, draws: SampledOrderings, sink: Sink, starts: FloatArray
    ) -> tuple[FloatArray, int]:
        """`starts` are the second people's own outcomes."""


class _WalkedPairs(PairFlows):
    name = "orderings"

    def __init__(self, network: Network, completions: Completions, outcome: Predictions) -> None:
        super().__init__(network, completions, outcome)
        self._n_paths = network.path_counts[ROOT]
        self.incidence, self.cost = PathIncidence(network, list(network.paths())), 2 * self._n_paths
        self._cells = self._n_paths * self.n_outputs + 2 * network.equations.width

    def _credit(
        self, draws: SampledOrderings, sink: Sink, starts: FloatArray
    ) -> tuple[FloatArray, int]:
        credit, spent = np.zeros((len(starts), self._n_paths, self.n_outputs)), 0
        for arrivals in Walks(self._flat, draws).arrivals():
            pair, moved = arrivals.walk // 2, np.flatnonzero(~arrivals.opening)
            features = np.array([values.take(moved) for values in arrivals.held.values()])
            outputs = starts[pair]
            outputs[moved] = self._outputs(sink, features)
            gains = outputs[moved] - outputs[moved - 1]
            np.add.at(credit, (pair[moved], arrivals.path[moved]), gains / 2)
            spent += len(moved)
        return credit, spent


class _DescendedPairs(PairFlows):
    name = "partial orderings"

    def __init__(self, network: Network, completions: Completions, outcome: Predictions) -> None:
        super().__init__(network, completions, outcome)
        flat = self._flat
        self._routes, self.incidence = routes(flat), PathIncidence(network, None)
        self.cost = _descent_cost(network)
        self._cells = 2 * (_PARTICLES * len(flat.slot_of) + self._routes.shape[0] * self.n_outputs)
        references = completions[:: -(-len(completions) // _PARTICLES)].typical
        self._control = LinearControl(flat, references[:, references.shape[1] // 2], references)

    def _credit(
        self, draws: SampledOrderings, sink: Sink, starts: FloatArray
    ) -> tuple[FloatArray, int]:
        predict = partial(self._outputs, sink)
        descent = Descent(predict, self.n_outputs, self._flat, self._control, draws, self._routes)
        descent.run(_PARTICLES)
        return descent.credit, descent.model_rows


def _descent_cost(network: Network) -> int:
    at_root, per_particle = walk_costs(network)
    return at_root + _PARTICLES * per_particle
