"""Flow from whole orderings: each sample is one ordering and its reverse at every node."""

from dataclasses import dataclass, replace

import numpy as np

from flowshap.core.design import Samples
from flowshap.core.model import BATCH_CELLS
from flowshap.core.types import FloatArray, IntArray
from flowshap.flow.ledger import FlowEstimate, Ledger
from flowshap.flow.network import ROOT
from flowshap.flow.orderings import Walks, plan_walks
from flowshap.flow.setting import Setting
from flowshap.flow.states import Scene

_CACHED_ARRIVALS = 4_000_000
_CHUNK_NANOSECONDS = 2e8


@dataclass(frozen=True, eq=False)
class _Batch:
    walks: Walks
    origins: IntArray
    """The background rows in use."""
    background: IntArray
    """Each ordering's background row."""
    uniforms: FloatArray
    weights: FloatArray


class WholeOrderings:
    def __init__(self, setting: Setting) -> None:
        self._setting, network = setting, setting.network
        self._n_paths = network.path_counts[ROOT]
        self._ledger = Ledger(network, list(network.paths()))
        self._design = setting.design(len(network.edges), 2 * self._n_paths)
        self._sample_cells = (
            2 * self._n_paths * max(network.equations.width // 2, setting.n_outputs)
        )
        self._batch_size = max(1, BATCH_CELLS // self._sample_cells)
        self._batches: dict[tuple[int, int], _Batch] = {}
        self.method = f"sampled (orderings; {setting.problem.predictor.description})"

        first_round = self._design.first_round_size * 2 * self._n_paths * setting.row_nanoseconds
        sums = (1 + self._design.n_contrasts) * self._ledger.n_terms * setting.n_outputs
        self.chunk_rows = max(1, min(int(_CHUNK_NANOSECONDS / first_round), BATCH_CELLS // sums))

    def solve(self, records: FloatArray, known: FloatArray | None = None) -> FlowEstimate:
        """`known` is credit by path, already exact, to add to what is sampled here."""
        spent = np.zeros(records.shape[1], dtype=np.int64)

        def measure(number: int, samples: Samples, active: IntArray) -> FloatArray:
            shape = (len(active), len(samples.weights), self._n_paths, self._setting.n_outputs)
            sums = np.zeros(shape)
            for first in range(0, len(samples), self._batch_size):
                batch = self._batch(number, samples, first)
                step = max(1, self._batch_size // (len(batch.background) // 2))
                for lane in range(0, len(active), step):
                    rows = active[lane : lane + step]
                    credit, model_rows = self._credit(batch, records[:, rows])
                    sums[lane : lane + step] += credit
                    spent[rows] += model_rows
            if known is not None:
                sums[:, 0] += known[active]
            return self._ledger.terms(sums)

        estimate = self._design.estimate(measure, len(spent), self._ledger.edges)
        return self._ledger.finish(replace(estimate, model_rows=spent))

    def _batch(self, number: int, samples: Samples, first: int) -> _Batch:
        batch = self._batches.get((number, first))
        if batch is not None:
            return batch
        part = samples[first : first + self._batch_size]
        noise, keys = self._setting.split(part.points())
        rows, origins = np.unique(part.background, return_inverse=True)
        sample = np.tile(np.arange(len(part)), 2)
        walks = plan_walks(self._setting.network, np.vstack([keys, -keys]), sample, 1 + origins)
        uniforms = noise.reshape(2 * len(part), 1, noise.shape[2])
        batch = _Batch(walks, rows, part.background[sample], uniforms, part.weights[:, sample] / 2)
        if len(self._batches) * self._batch_size * 2 * self._n_paths < _CACHED_ARRIVALS:
            self._batches[number, first] = batch
        return batch

    def _credit(self, batch: _Batch, records: FloatArray) -> tuple[FloatArray, IntArray]:
        """Weighted sums of credit (lanes x sums x paths x outputs), and each lane's model rows."""
        from flowshap.flow.walk_kernel import changed_rows

        setting, walks, n_lanes = self._setting, batch.walks, records.shape[1]
        origins = np.empty((len(records), 1 + len(batch.origins), n_lanes))
        origins[:, 0], origins[:, 1:] = records, setting.background[:, batch.origins, None]
        table = np.ascontiguousarray(walks.states.table(Scene(origins, batch.uniforms)).T)
        features, n_columns = (
            np.array(setting.network.features),
            len(setting.problem.schema.columns),
        )
        rows, slots = changed_rows(
            table, features, walks.start, walks.state, walks.feature, walks.path, n_columns
        )
        n_orderings = len(batch.background)
        credit = np.zeros((n_lanes * walks.state.size, setting.n_outputs))
        walk = slots // self._n_paths
        if len(slots):
            after = setting.problem.predictor.predict(rows.T)
            before = np.roll(after, 1, axis=0)
            opening = np.flatnonzero(np.diff(walk, prepend=-1))
            before[opening] = setting.problem.predictions[
                batch.background[walk[opening] % n_orderings]
            ]
            credit[slots] = after - before
        sums = batch.weights @ credit.reshape(n_lanes, n_orderings, -1)
        model_rows = np.diff(np.searchsorted(walk, np.arange(n_lanes + 1) * n_orderings))
        return sums.reshape(n_lanes, -1, self._n_paths, setting.n_outputs), model_rows
