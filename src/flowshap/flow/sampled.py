"""Flow from whole orderings: each sample is one ordering and its reverse at every node."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from flowshap.flow.average import Average
from flowshap.flow.context import FlowContext
from flowshap.flow.incidence import FlowEstimate, PathIncidence
from flowshap.flow.network import ROOT
from flowshap.flow.runs import SampleRun, Summed
from flowshap.flow.stand_in import StandIn
from flowshap.flow.walks import Walker, Walks
from flowshap.graph.completion import Completions
from flowshap.graph.draws import NoiseDraws
from flowshap.limits import BATCH_CELLS
from flowshap.sampling.design import FEWEST_DRAWN, Design
from flowshap.types import FloatArray, IntArray

_MOST_IDLE = 16
"""Steps that change nothing leave their part of the budget to more samples, up to so many times."""
_CACHED_NUMBERS = 16_000_000
_CHUNK_NANOSECONDS, _FEWEST_IN_A_CHUNK = 4e8, 4


@dataclass(frozen=True, eq=False)
class _SampleBatch:
    """Some samples of one or more runs, with all that does not depend on the explained rows."""

    delays: IntArray
    shares: list[tuple[int, slice, FloatArray]]
    """Each run's number, its samples here, and their weights."""
    refits: FloatArray
    lenders: IntArray
    """The completions of the samples' background rows."""
    outputs: FloatArray
    noise: FloatArray


class WholeOrderings:
    def __init__(self, context: FlowContext) -> None:
        self._context, network, predictor = context, context.network, context.problem.predictor
        self._n_paths = network.path_counts[ROOT]
        self._walker = Walker(network, context.equations.n_observed)
        self._incidence = PathIncidence(network, list(network.paths()))
        n_keys, cost = len(network.edges), 2 * self._n_paths
        design = partial(_design, n_keys, cost)
        self._stand_in = stand_in = StandIn.if_worthwhile(context, self._incidence, cost)
        budget = context.problem.options.budget
        rest = context.with_options(budget=budget - stand_in.most_rows) if stand_in else context
        self._average = Average(rest, n_keys, cost, cost * context.row_nanoseconds, design)
        assert self._average.design
        self._n_pairs = max(
            1, BATCH_CELLS // max(cost * max(4, context.n_outputs), context.equations.width)
        )
        self._batches: dict[tuple[Hashable, int], _SampleBatch] = {}
        self._n_cached = 0
        self.method = f"sampled (orderings; {predictor.description})"

        first_round = self._average.design.first_round_size * cost * context.row_nanoseconds
        sums = self._average.n_sums * self._incidence.n_terms * context.n_outputs
        sums = max(sums, stand_in.cells if stand_in else 0)
        wanted = max(_FEWEST_IN_A_CHUNK, int(_CHUNK_NANOSECONDS / first_round))
        self.chunk_rows = max(1, min(wanted, BATCH_CELLS // sums))
        self._average.rehearse(self._sums)

    def solve(self, rows: Completions) -> FlowEstimate:
        control, spent = self._stand_in.fit(rows) if self._stand_in else (None, 0)
        flow = self._incidence.averaged(
            self._average, self._sums, rows, self._context, self.method, control
        )
        return replace(flow, model_rows=flow.model_rows + spent)

    def _sums(self, rows: Completions, runs: Sequence[SampleRun], key: Hashable) -> Summed:
        context, sets = self._context, [run.samples for run in runs if run.samples]
        rules = {} if runs[0].refit is None else context.equations.joint_refits
        predict, shape = context.problem.predictor.along, (context.n_outputs, self._n_paths)
        sums = [np.zeros((len(rows), len(samples.weights), *shape)) for samples in sets]
        spent = np.zeros(len(rows), dtype=np.int64)
        for first in range(0, sum(map(len, sets)), self._n_pairs):
            batch = self._batch(runs, key, first)
            step = max(1, self._n_pairs // len(batch.noise))
            for lanes in (slice(lane, lane + step) for lane in range(0, len(rows), step)):
                credit, cost = self._walker.credit(self._walks(batch, rows[lanes]), rules, predict)
                credit = credit.reshape(*credit.shape[:2], -1)
                for run, part, weights in batch.shares:
                    sums[run][lanes] += (weights @ credit[:, part]).reshape(len(cost), -1, *shape)
                spent[lanes] += cost
        return (self._incidence.terms(own.swapaxes(2, 3)) for own in sums), spent

    def _batch(self, runs: Sequence[SampleRun], key: Hashable, first: int) -> _SampleBatch:
        if (key, first) in self._batches:
            return self._batches[key, first]
        context, shares, refits, parts = self._context, [], [], []
        for number, (run, start, stop) in enumerate(_spans(runs)):
            low, high = max(start, first), min(stop, first + self._n_pairs)
            if run.samples and low < high:
                parts.append(run.samples[low - start : high - start])
                shares.append((number, slice(low - first, high - first), parts[-1].weights))
                refits.append(np.full(high - low, run.refit or 0.0))
        noise, keys = context.split(np.vstack([part.points() for part in parts]))
        background = np.concatenate([part.background for part in parts])
        batch = _SampleBatch(
            self._walker.routes.delays(keys),
            shares,
            np.concatenate(refits).astype(np.float64),
            context.lenders(background, noise),
            context.problem.predictions[background],
            noise,
        )
        if self._n_cached < _CACHED_NUMBERS:
            self._batches[key, first] = batch
            self._n_cached += batch.delays.size + noise.size
        return batch

    def _walks(self, batch: _SampleBatch, rows: Completions) -> Walks:
        """The origins and the draws are the background rows', and then the explained rows'."""
        n_samples, n_lanes = len(batch.noise), len(rows)
        samples, lanes = np.arange(n_samples), np.arange(n_lanes)
        if self._context.imputes_rows:
            refits, turn, chosen = batch.refits, samples, rows.pick(batch.noise[:, 0, -1:]).ravel()
        else:
            refits, turn = np.unique(batch.refits, return_inverse=True)
            chosen = np.tile(rows.first, len(refits))
        pairs = np.empty((n_samples, n_lanes, 2), dtype=np.uint32)
        pairs[..., 0], pairs[..., 1] = samples[:, None], (1 + lanes) * n_samples + samples[:, None]
        origins = np.append(samples, n_samples + turn * n_lanes + lanes[:, None])
        lines = np.append(2 * samples + 1, np.tile(2 * samples, n_lanes))
        uniforms = batch.noise.reshape(2 * n_samples, batch.noise.shape[2])
        return Walks(
            batch.delays,
            pairs,
            batch.outputs[:, None].repeat(n_lanes, axis=1),
            NoiseDraws(origins.astype(np.uint32), uniforms, lines.astype(np.uint32)),
            np.hstack([self._context.background.values[:, batch.lenders], rows.values[:, chosen]]),
            np.append(batch.refits, refits.repeat(n_lanes)),
        )


def _design(n_keys: int, cost: int, context: FlowContext) -> Design:
    # Each round must fit what is left at full cost, so a small budget would be cut too finely.
    options = context.problem.options
    stretches = options.tol and options.budget >= 4 * FEWEST_DRAWN * cost
    return context.design(n_keys, cost, cheapest=max(1, cost // _MOST_IDLE) if stretches else None)


def _spans(runs: Sequence[SampleRun]) -> Iterator[tuple[SampleRun, int, int]]:
    """Each run, and where its samples lie among them all."""
    ends = pairwise(accumulate((len(run.samples or ()) for run in runs), initial=0))
    return ((run, *own) for run, own in zip(runs, ends, strict=True))
