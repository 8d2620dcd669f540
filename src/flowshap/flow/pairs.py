"""From exact credit for pairs of rows to its mean over the background and the noise."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

import numpy as np

from flowshap.flow.average import Average
from flowshap.flow.context import FlowContext
from flowshap.flow.incidence import FlowEstimate, PathIncidence
from flowshap.flow.network import Path
from flowshap.flow.runs import Sums, in_turn
from flowshap.flow.states import Batch
from flowshap.graph.completion import Completions
from flowshap.limits import BATCH_CELLS
from flowshap.sampling.design import Design
from flowshap.sampling.strata import Samples
from flowshap.types import FloatArray

_CHUNK_NANOSECONDS = 1e8
_FEWEST_SAMPLES = 256


class PairWork(Protocol):
    """The costs are for one pair of an explained and a background row."""

    model_rows: int
    cells: int
    nanoseconds: float

    def credit(self, batch: Batch) -> FloatArray:
        """Lanes x terms x outputs."""


class PathWork(PairWork, Protocol):
    """Its terms are paths."""

    description: str

    @property
    def paths(self) -> Sequence[Path]: ...


class PairMean:
    """Exact, unless noise is drawn or `sample_background` allows a large one to be sampled."""

    def __init__(
        self,
        context: FlowContext,
        work: PairWork,
        sample_background: bool = False,
        terms: Callable[[FloatArray], FloatArray] = np.asarray,
    ) -> None:
        self._context, self._work, self._terms = context, work, terms
        self._lanes = max(1, BATCH_CELLS // work.cells)
        exact = not (context.n_uniforms or sample_background)
        design = None if exact else partial(self._design, cover=not sample_background)
        self.average = Average(context, 0, work.model_rows, work.nanoseconds, design)
        n_pairs = (
            self.average.design.first_round_size if self.average.design else context.n_background
        )
        self.chunk_rows = max(
            1, min(self._lanes, int(_CHUNK_NANOSECONDS / work.nanoseconds / n_pairs))
        )

    def _design(self, rest: FlowContext, cover: bool) -> Design:
        work, budget = self._work, rest.problem.options.budget
        # Work that calls no model still draws on the budget, by the time that it takes.
        affordable = budget // (4 * rest.n_background + _FEWEST_SAMPLES)
        cost = work.model_rows or max(
            min(int(work.nanoseconds / rest.row_nanoseconds), affordable), 1
        )
        # A budget that just covers the background must go on doing so.
        return (self._context if cover and 2 * cost > affordable else rest).design(
            0, cost, cover=cover
        )

    @property
    def sums(self) -> Sums:
        return in_turn(self._context, self._sums)

    def _sums(
        self, context: FlowContext, rows: Completions, samples: Samples
    ) -> tuple[FloatArray, int]:
        equations, n_rows = context.equations, len(rows)
        chosen, weights = samples.background, samples.weights
        noise = context.split(samples.points())[0]
        step = max(1, self._lanes // n_rows)
        total: FloatArray = np.zeros(())
        for part in (slice(first, first + step) for first in range(0, len(chosen), step)):
            pairs = np.empty((equations.width, 2, n_rows, len(chosen[part])))
            pairs[:, 0] = context.records_of(rows, noise[part]).transpose(0, 2, 1)
            lenders = context.lenders(chosen[part], noise[part])
            pairs[:, 1] = equations.record(context.background.values[:, lenders])[:, None]
            uniforms = np.tile(noise[part].transpose(1, 0, 2), (1, n_rows, 1))
            credit = self._work.credit(Batch(equations, pairs.reshape(len(pairs), 2, -1), uniforms))
            total = total + weights[:, part] @ credit.reshape(n_rows, pairs.shape[-1], -1)
        sums = np.reshape(total, (n_rows, len(weights), *credit.shape[1:]))
        return self._terms(sums), len(chosen) * self._work.model_rows


class ExactOrderings:
    def __init__(
        self, context: FlowContext, work: PathWork, sample_background: bool = False
    ) -> None:
        self._context, self._incidence = context, PathIncidence(context.network, work.paths)
        self._mean = PairMean(context, work, sample_background, self._incidence.terms)
        room = BATCH_CELLS // (
            self._mean.average.n_sums * self._incidence.n_terms * context.n_outputs
        )
        self.chunk_rows = max(1, min(self._mean.chunk_rows, room))
        sampled = ["noise"] * bool(context.n_uniforms) + ["background"] * sample_background
        self.method = f"exact ({work.description})"
        if sampled:
            self.method = (
                f"mixed (exact orderings, sampled {' and '.join(sampled)}; {work.description})"
            )

    def solve(self, rows: Completions) -> FlowEstimate:
        mean = self._mean
        return self._incidence.averaged(mean.average, mean.sums, rows, self._context, self.method)
