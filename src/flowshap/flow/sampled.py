"""Flow from whole orderings: each sample is one ordering and its reverse at every node."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from flowshap.flow.average import Average
from flowshap.flow.context import FlowContext
from flowshap.flow.incidence import FlowEstimate, PathIncidence
from flowshap.flow.network import ROOT
from flowshap.flow.orderings import PlannedWalks, plan_walks
from flowshap.flow.states import Batch
from flowshap.graph.completion import Completions
from flowshap.graph.equations import Equations
from flowshap.limits import BATCH_CELLS
from flowshap.sampling.strata import Samples
from flowshap.types import FloatArray, IntArray

_CACHED_ARRIVALS = 4_000_000
_CHUNK_NANOSECONDS, _FEWEST_IN_A_CHUNK = 4e8, 4


@dataclass(frozen=True, eq=False)
class _SamplePlan:
    walks: PlannedWalks
    lenders: IntArray
    """The background's completions in use."""
    background: IntArray
    """Each ordering's background row."""
    noise: FloatArray
    weights: FloatArray
    records: dict[Equations, FloatArray] = field(default_factory=dict)
    """The lenders', under the fit and each refit that they have been run under."""


class WholeOrderings:
    def __init__(self, context: FlowContext) -> None:
        self._context, network = context, context.network
        self._n_paths = network.path_counts[ROOT]
        self._incidence = PathIncidence(network, list(network.paths()))
        n_keys, cost = len(network.edges), 2 * self._n_paths
        design = partial(FlowContext.design, n_dimensions=n_keys, sample_cost=cost)
        self._average = Average(context, n_keys, cost, cost * context.row_nanoseconds, design)
        assert self._average.design
        self._sample_cells = (
            2 * self._n_paths * max(network.equations.width // 2, context.n_outputs)
        )
        self._batch_size = max(1, BATCH_CELLS // self._sample_cells)
        self._plans: dict[tuple[Hashable, int], _SamplePlan] = {}
        self.method = f"sampled (orderings; {context.problem.predictor.description})"

        first_round = self._average.design.first_round_size * cost * context.row_nanoseconds
        sums = self._average.n_sums * self._incidence.n_terms * context.n_outputs
        wanted = max(_FEWEST_IN_A_CHUNK, int(_CHUNK_NANOSECONDS / first_round))
        self.chunk_rows = max(1, min(wanted, BATCH_CELLS // sums))
        self._average.rehearse(self._sums)

    def solve(self, rows: Completions) -> FlowEstimate:
        return self._incidence.averaged(self._average, self._sums, rows, self._context, self.method)

    def _sums(
        self, context: FlowContext, rows: Completions, samples: Samples | None, number: Hashable
    ) -> tuple[FloatArray, IntArray]:
        assert samples is not None
        sums = np.zeros((len(rows), len(samples.weights), self._n_paths, context.n_outputs))
        spent = np.zeros(len(rows), dtype=np.int64)
        for first in range(0, len(samples), self._batch_size):
            planned = self._plan(number, samples, first)
            if context.equations not in planned.records:
                values = context.background.values[:, planned.lenders]
                planned.records[context.equations] = context.equations.record(values)
            lenders = planned.records[context.equations]
            # Mechanisms take more rows at once than the model can, as their states are fewer.
            step = max(1, BATCH_CELLS // planned.walks.states.cells(context.equations))
            few = max(1, self._batch_size // len(planned.noise))
            uniforms = planned.noise.reshape(2 * len(planned.noise), 1, planned.noise.shape[2])
            for lane in range(0, len(rows), step):
                own = context.records_of(rows[lane : lane + step], planned.noise)
                records = np.hstack([own, np.repeat(lenders[..., None], own.shape[2], axis=2)])
                table = planned.walks.states.table(Batch(context.equations, records, uniforms)).T
                for at in range(0, len(table), few):
                    credit, cost = self._credit(planned, np.ascontiguousarray(table[at : at + few]))
                    lanes = slice(lane + at, lane + at + len(cost))
                    sums[lanes] += credit
                    spent[lanes] += cost
        return self._incidence.terms(sums), spent

    def _plan(self, number: Hashable, samples: Samples, first: int) -> _SamplePlan:
        planned = self._plans.get((number, first))
        if planned is not None:
            return planned
        part = samples[first : first + self._batch_size]
        noise, keys = self._context.split(part.points())
        lenders, lender = np.unique(
            self._context.lenders(part.background, noise), return_inverse=True
        )
        own = np.arange(len(part)) * self._context.imputes_rows
        origins, sample = np.c_[own, own[-1] + 1 + lender].ravel(), np.tile(np.arange(len(part)), 2)
        walks = plan_walks(self._context.network, np.vstack([keys, -keys]), sample, origins)
        planned = _SamplePlan(
            walks, lenders, part.background[sample], noise, part.weights[:, sample] / 2
        )
        if sum(plan.walks.state.size for plan in list(self._plans.values())) < _CACHED_ARRIVALS:
            self._plans[number, first] = planned
        return planned

    def _credit(self, planned: _SamplePlan, table: FloatArray) -> tuple[FloatArray, IntArray]:
        """Weighted sums of credit (lanes x sums x paths x outputs), and each lane's model rows."""
        from flowshap.flow.walk_kernel import changed_rows

        context, walks, n_lanes = self._context, planned.walks, len(table)
        features, n_columns = (
            np.array(context.network.features),
            len(context.problem.schema.columns),
        )
        rows, slots = changed_rows(
            table,
            features,
            walks.start,
            walks.state,
            walks.feature,
            walks.path,
            n_columns,
            self._n_paths,
        )
        n_orderings = len(planned.background)
        credit = np.zeros((n_lanes * n_orderings * self._n_paths, context.n_outputs))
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
