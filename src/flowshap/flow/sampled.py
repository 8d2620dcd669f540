"""Flow from whole orderings: each sample is one ordering and its reverse at every node."""

from dataclasses import dataclass

import numpy as np

from flowshap.flow.context import FlowContext
from flowshap.flow.incidence import FlowEstimate, PathIncidence
from flowshap.flow.live_edges import live_edges
from flowshap.flow.network import ROOT
from flowshap.flow.orderings import PlannedWalks, plan_walks
from flowshap.flow.states import Batch
from flowshap.limits import BATCH_CELLS
from flowshap.sampling.strata import Samples
from flowshap.types import FloatArray, IntArray

_CACHED_ARRIVALS = 4_000_000
_CHUNK_NANOSECONDS = 2e8


@dataclass(frozen=True, eq=False)
class _SamplePlan:
    walks: PlannedWalks
    origins: IntArray
    """The background rows in use."""
    background: IntArray
    """Each ordering's background row."""
    uniforms: FloatArray
    weights: FloatArray


class WholeOrderings:
    def __init__(self, context: FlowContext) -> None:
        self._context, network = context, context.network
        self._n_paths = network.path_counts[ROOT]
        self._incidence = PathIncidence(network, list(network.paths()))
        self._design = context.design(len(network.edges), 2 * self._n_paths)
        self._sample_cells = (
            2 * self._n_paths * max(network.equations.width // 2, context.n_outputs)
        )
        self._batch_size = max(1, BATCH_CELLS // self._sample_cells)
        self._plans: dict[tuple[int, int], _SamplePlan] = {}
        self.method = f"sampled (orderings; {context.problem.predictor.description})"

        first_round = self._design.first_round_size * 2 * self._n_paths * context.row_nanoseconds
        sums = (1 + self._design.n_contrasts) * self._incidence.n_terms * context.n_outputs
        self.chunk_rows = max(1, min(int(_CHUNK_NANOSECONDS / first_round), BATCH_CELLS // sums))

    def solve(self, records: FloatArray) -> FlowEstimate:
        def measure(number: int, samples: Samples, active: IntArray) -> tuple[FloatArray, IntArray]:
            shape = (len(active), len(samples.weights), self._n_paths, self._context.n_outputs)
            sums, spent = np.zeros(shape), np.zeros_like(active)
            for first in range(0, len(samples), self._batch_size):
                planned = self._plan(number, samples, first)
                step = max(1, self._batch_size // (len(planned.background) // 2))
                for lane in range(0, len(active), step):
                    lanes = slice(lane, lane + step)
                    credit, model_rows = self._credit(planned, records[:, active[lanes]])
                    sums[lanes] += credit
                    spent[lanes] += model_rows
            return self._incidence.terms(sums), spent

        sampled = self._incidence.sampled(live_edges(self._context, records))
        estimate = self._design.estimate(measure, sampled, self._incidence.edges)
        return self._incidence.finish(estimate)

    def _plan(self, number: int, samples: Samples, first: int) -> _SamplePlan:
        planned = self._plans.get((number, first))
        if planned is not None:
            return planned
        part = samples[first : first + self._batch_size]
        noise, keys = self._context.split(part.points())
        rows, origins = np.unique(part.background, return_inverse=True)
        sample = np.tile(np.arange(len(part)), 2)
        walks = plan_walks(self._context.network, np.vstack([keys, -keys]), sample, 1 + origins)
        uniforms = noise.reshape(2 * len(part), 1, noise.shape[2])
        planned = _SamplePlan(
            walks, rows, part.background[sample], uniforms, part.weights[:, sample] / 2
        )
        if len(self._plans) * self._batch_size * 2 * self._n_paths < _CACHED_ARRIVALS:
            self._plans[number, first] = planned
        return planned

    def _credit(self, planned: _SamplePlan, records: FloatArray) -> tuple[FloatArray, IntArray]:
        """Weighted sums of credit (lanes x sums x paths x outputs), and each lane's model rows."""
        from flowshap.flow.walk_kernel import changed_rows

        context, walks, n_lanes = self._context, planned.walks, records.shape[1]
        origins = np.empty((len(records), 1 + len(planned.origins), n_lanes))
        origins[:, 0], origins[:, 1:] = records, context.background[:, planned.origins, None]
        table = np.ascontiguousarray(walks.states.table(Batch(origins, planned.uniforms)).T)
        features, n_columns = (
            np.array(context.network.features),
            len(context.problem.schema.columns),
        )
        rows, slots = changed_rows(
            table, features, walks.start, walks.state, walks.feature, walks.path, n_columns
        )
        n_orderings = len(planned.background)
        credit = np.zeros((n_lanes * walks.state.size, context.n_outputs))
        walk = slots // self._n_paths
        if len(slots):
            after = context.problem.predictor.predict(rows.T)
            before = np.roll(after, 1, axis=0)
            opening = np.flatnonzero(np.diff(walk, prepend=-1))
            before[opening] = context.problem.predictions[
                planned.background[walk[opening] % n_orderings]
            ]
            credit[slots] = after - before
        sums = planned.weights @ credit.reshape(n_lanes, n_orderings, -1)
        model_rows = np.diff(np.searchsorted(walk, np.arange(n_lanes + 1) * n_orderings))
        return sums.reshape(n_lanes, -1, self._n_paths, context.n_outputs), model_rows
