"""The flow between the two people of each pair, for one ordering and its reverse."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from flowshap.flow.dense.control_variate import LinearControl, routes
from flowshap.flow.dense.descent import Descent, walk_costs
from flowshap.flow.dense.passes import FlatNetwork, SampledOrderings
from flowshap.flow.incidence import MOST_PATHS, PathIncidence
from flowshap.flow.network import ROOT, Network
from flowshap.flow.walks import Walker, Walks
from flowshap.gaps.outcomes import Losses, Predictions, Sink
from flowshap.graph.completion import Completions
from flowshap.graph.draws import NoiseDraws
from flowshap.graph.equations import Equations
from flowshap.limits import BATCH_CELLS
from flowshap.types import FloatArray, IntArray

_PARTICLES = 8
_WORTH_OF_A_WALK = 4
"""A whole ordering is preferred until it costs this many times a partial one."""
_MOST_IN_A_CHUNK = 2_048

_UnderFit = Callable[[int | None, Sink], tuple[FloatArray, int]]
"""The pairs' credit under the fit or a refit, and the model rows spent."""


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
        run = self._runner(values, uniforms[:, :n_own], points, self.outcome.values[pairs[:, 1]])
        for refit in refits:
            sink = self.outcome.sink(draws, uniforms[:, n_own:], refit)
            yield run(refit if fitted.n_refits else None, sink)

    @abstractmethod
    def _runner(
        self, values: FloatArray, uniforms: FloatArray, points: FloatArray, starts: FloatArray
    ) -> _UnderFit:
        """`values` and `uniforms` are the draws', and `points` order each pair's walk. `starts` are
        the second people's own outcomes."""


class _WalkedPairs(PairFlows):
    name = "orderings"

    def __init__(self, network: Network, completions: Completions, outcome: Predictions) -> None:
        super().__init__(network, completions, outcome)
        self._n_paths = network.path_counts[ROOT]
        self.incidence, self.cost = PathIncidence(network, list(network.paths())), 2 * self._n_paths
        self._cells = self._n_paths * self.n_outputs + 2 * network.equations.width
        self._walker = Walker(network, outcome.n_columns)

    def _runner(
        self, values: FloatArray, uniforms: FloatArray, points: FloatArray, starts: FloatArray
    ) -> _UnderFit:
        from flowshap.models.changes import written_out

        delays = self._walker.routes.delays(points[:, : len(self.network.edges)])
        each = np.arange(len(uniforms), dtype=np.uint32)
        pairs, draws = each.reshape(-1, 1, 2)[..., ::-1].copy(), NoiseDraws(each, uniforms, each)

        def run(refit: int | None, sink: Sink) -> tuple[FloatArray, int]:
            (credit,), (spent,) = self._walker.credit(
                Walks(
                    delays, pairs, starts[:, None], draws, values, np.full(len(each), refit or 0.0)
                ),
                {} if refit is None else self.network.equations.joint_refits,
                lambda changes: np.concatenate([sink(batch) for batch in written_out(changes)]),
            )
            return credit.swapaxes(1, 2), int(spent)

        return run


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

    def _runner(
        self, values: FloatArray, uniforms: FloatArray, points: FloatArray, starts: FloatArray
    ) -> _UnderFit:
        def run(refit: int | None, sink: Sink) -> tuple[FloatArray, int]:
            flat, predict = self._flat, partial(self._outputs, sink)
            equations = self.network.equations if refit is None else self._refitted[refit]
            records = equations.record(values)
            draws = SampledOrderings.between(flat, equations, records, uniforms, points)
            descent = Descent(predict, self.n_outputs, flat, self._control, draws, self._routes)
            descent.run(_PARTICLES)
            return descent.credit, descent.model_rows

        return run

    @cached_property
    def _refitted(self) -> list[Equations]:
        equations = self.network.equations
        return [equations.refitted(refit) for refit in range(equations.n_refits)]

    def _outputs(self, sink: Sink, features: FloatArray) -> FloatArray:
        columns = np.zeros((self.outcome.n_columns, features.shape[1]))
        columns[self.network.features] = features
        return sink(columns) if features.size else np.empty((0, self.n_outputs))


def _descent_cost(network: Network) -> int:
    at_root, per_particle = walk_costs(network)
    return at_root + _PARTICLES * per_particle
