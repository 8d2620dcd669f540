"""A gap's credit: the mean flow over pairs of people, in rounds that each use everyone once."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from math import ceil
from typing import NamedTuple

import numpy as np

from flowshap.data.schema import differ
from flowshap.errors import FlowshapError
from flowshap.flow.average import FittedEstimate
from flowshap.flow.incidence import FlowEstimate
from flowshap.flow.live_edges import edges_carrying
from flowshap.gaps.outcomes import Losses
from flowshap.gaps.pair_flows import PairFlows
from flowshap.gaps.pairing import PeoplePairs
from flowshap.gaps.populations import Populations
from flowshap.gaps.tally import GapErrors, RefitShifts, Tally
from flowshap.options import Options
from flowshap.sampling.parallel import count_workers, map_chunks, progress_bar
from flowshap.sampling.replicates import contrasts_of, unseen_error
from flowshap.seeds import generator
from flowshap.types import BoolArray, FloatArray, IntArray

_PAIRING_STREAM, _ORDERING_STREAM = 42, 43
_FEWEST_PAIRS, _PAIRS_FOR_A_CLUSTER = 1_024, 8
_REFIT_BATCHES = 16
_CHEAP_PAIR = 256
"""Model rows. The refits get more of such pairs than they strictly need."""
_SHARE_OF_THE_DATA = 0.5
"""By default, sampling stops once its error is this share of that from the people and the fit."""
_MINOR_TERM = 0.4
"""An interval under this share of the widest need be known no better than one that wide."""
_NEGLIGIBLE = 0.003
_MOST_DOUBLINGS = 5
"""Unless a budget is given."""


class _Chunk(NamedTuple):
    pairs: IntArray
    first: int
    """Its place among all the pairs."""
    stream: tuple[int, ...]


class GapEstimator:
    def __init__(
        self, flows: PairFlows, people: Populations, options: Options, slack: float
    ) -> None:
        """In a mean over graphs, each may be less precise by the factor `slack`."""
        self._slack = slack
        self._flows, self._people, self._options = flows, people, options
        self._compiled, self._spent = flows.outcome.predictor.compiled, 0
        n_clusters = int(np.count_nonzero(people.cluster_weights))
        fewest = max(_FEWEST_PAIRS, _PAIRS_FOR_A_CLUSTER * n_clusters)
        self._first_rounds = 2 * ceil(fewest / max(map(len, people.sides)) / 2)
        # A refit moves few of a label's draws, and the fewer the more people it was fitted on.
        unit = 16 * _REFIT_BATCHES
        self._refit_pairs = unit * max(
            3 if flows.cost <= _CHEAP_PAIR else 1, ceil(16 * np.sqrt(len(people)) / unit)
        )

    def estimate(self, resamplings: FloatArray) -> list[FlowEstimate]:
        """Twice, with the error of the pairs as `error`. The first has as its `fit_error` that of
        the people and the fit together, and the second that of the fit alone."""
        flows, people, options = self._flows, self._people, self._options
        tally, n_rounds = Tally(people, flows.incidence.terms), self._first_rounds
        for step in count():
            random = generator(options.seed, _PAIRING_STREAM, step + 1)
            pairs = PeoplePairs.in_rounds(people, n_rounds, random)
            if not step:
                self._require_budget(len(pairs))
                refits = self._refit_shifts(resamplings) if flows.n_refits else None
            before = self._spent
            for part, credit in self._by_chunk(_credit_of_chunk, pairs, step + 1):
                tally.add(part, credit)
            errors, n_rounds = tally.errors(refits), self._first_rounds << step
            converged = self._is_precise(errors)
            coming = max(self._spent - before, len(pairs)) * (2 if step else 1)
            over = self._spent + coming > options.budget * len(people)
            if converged or over or (step == _MOST_DOUBLINGS and not options.budget_given):
                break
        size = float(np.abs(errors.values).max() or np.ptp(flows.outcome.values))
        unseen = unseen_error(np.hypot(errors.chance, errors.data), size, tally.n_pairs)
        error = np.maximum(errors.chance, unseen * self._live_terms()[:, None])
        spent, done = np.array([self._spent]), np.array([converged or not options.tol])
        method = f"sampled (pairs of people, {flows.name}; {flows.outcome.predictor.description})"
        common = errors.values[None], error[None], spent, done
        estimates = (FittedEstimate(*common, own[None]) for own in (errors.data, errors.fit))
        return [flows.incidence.finish(estimate, method) for estimate in estimates]

    def _require_budget(self, n_pairs: int) -> None:
        flows, options = self._flows, self._options
        n_pairs += self._refit_pairs * (flows.n_refits and 1 + flows.n_refits)
        least = ceil(n_pairs * flows.cost / len(self._people))
        if options.budget_given and options.budget < least:
            raise FlowshapError(
                f"This gap may take {least:,} model rows for each person and graph at the least, "
                f"and `budget` leaves {options.budget:,}. Raise `budget`, or leave it out."
            )

    def _refit_shifts(self, resamplings: FloatArray) -> RefitShifts:
        flows, random = self._flows, generator(self._options.seed, _PAIRING_STREAM, 0)
        pairs = PeoplePairs.drawn(self._people, self._refit_pairs, random)
        sums = sum(own for _, own in self._by_chunk(_shifts_of_chunk, pairs, 0))
        shifts = flows.incidence.terms(np.asarray(sums)) * _REFIT_BATCHES / len(pairs)
        contrasts = contrasts_of(shifts.reshape(len(shifts), -1)).reshape(-1, *shifts.shape[1:])
        return RefitShifts(
            shifts.mean(axis=0), (contrasts**2).sum(axis=0).mean(axis=0), resamplings
        )

    def _by_chunk(
        self, work: Callable[..., tuple[FloatArray, int]], pairs: PeoplePairs, step: int
    ) -> Iterator[tuple[PeoplePairs, FloatArray]]:
        options, size = self._options, self._flows.chunk_pairs
        parts = [pairs[first : first + size] for first in range(0, len(pairs), size)]
        chunks = [
            _Chunk(part.people, number * size, (options.seed, _ORDERING_STREAM, step, number))
            for number, part in enumerate(parts)
        ]
        n_workers = count_workers(options.n_jobs, self._compiled)
        results = map_chunks(partial(work, self._flows), chunks, n_workers, self._compiled)
        with progress_bar(len(pairs), options.progress) as bar:
            bar.unit = "pair"
            for part, (credit, spent) in zip(parts, results, strict=True):
                self._spent += spent
                bar.update(len(part))
                yield part, credit

    def _is_precise(self, errors: GapErrors) -> bool:
        options, edges = self._options, self._flows.incidence.edges
        chance, data = errors.chance[edges] / self._slack, errors.data[edges]
        largest = np.abs(errors.values[edges]).max()
        if options.tol_given:
            return bool(options.tol and chance.max() <= options.tol * largest)
        enough = _SHARE_OF_THE_DATA * np.maximum(data, _MINOR_TERM * data.max())
        return bool((chance <= np.maximum(enough, _NEGLIGIBLE * largest)).all())

    def _live_terms(self) -> BoolArray:
        flows, values = self._flows, self._flows.completions.values
        differs, read = differ(values, values[:, :1]).any(axis=1), flows.outcome.predictor.reads
        if isinstance(flows.outcome, Losses):  # the label may depend on any feature
            read = np.ones(flows.outcome.n_columns, dtype=bool)
        live = edges_carrying(flows.network, np.reshape(differs, (-1, 1)), read)
        return np.asarray(flows.incidence.live_terms(live)[0])


def _credit_of_chunk(flows: PairFlows, chunk: _Chunk) -> tuple[FloatArray, int]:
    return next(flows.credits(chunk.pairs, generator(*chunk.stream), [None]))


def _shifts_of_chunk(flows: PairFlows, chunk: _Chunk) -> tuple[FloatArray, int]:
    """Batches x refits x terms x outputs: how far each refit moves the sum of a batch's credit."""
    batch = (chunk.first + np.arange(len(chunk.pairs))) % _REFIT_BATCHES
    members = 1.0 * (batch == np.arange(_REFIT_BATCHES)[:, None])
    fits = flows.credits(chunk.pairs, generator(*chunk.stream), [None, *range(flows.n_refits)])
    sums, costs = zip(*((np.tensordot(members, own, 1), cost) for own, cost in fits), strict=True)
    return np.stack(sums[1:], axis=1) - sums[0][:, None], sum(costs)
