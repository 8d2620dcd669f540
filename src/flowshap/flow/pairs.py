"""From exact credit for pairs of rows to its mean over the background and the noise."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from flowshap.flow.context import FlowContext
from flowshap.flow.incidence import FlowEstimate, PathIncidence
from flowshap.flow.live_edges import live_edges
from flowshap.flow.network import Path
from flowshap.flow.states import Batch
from flowshap.limits import BATCH_CELLS
from flowshap.sampling.estimate import Estimate
from flowshap.sampling.strata import Samples
from flowshap.types import BoolArray, FloatArray, IntArray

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
        self, context: FlowContext, work: PairWork, sample_background: bool = False
    ) -> None:
        self._context, self._work = context, work
        self._lanes = max(1, BATCH_CELLS // work.cells)
        self.design = None
        n_pairs = context.n_background
        if context.network.n_uniforms or sample_background:
            # Work that calls no model still draws on the budget, by the time that it takes.
            affordable = context.problem.options.budget // (4 * n_pairs + _FEWEST_SAMPLES)
            in_kind = min(int(work.nanoseconds / context.row_nanoseconds), affordable)
            cost = work.model_rows or max(in_kind, 1)
            self.design = context.design(0, cost, cover=not sample_background)
            n_pairs = self.design.first_round_size
        self.chunk_rows = max(
            1, min(self._lanes, int(_CHUNK_NANOSECONDS / work.nanoseconds / n_pairs))
        )

    def estimate(
        self,
        records: FloatArray,
        sampled: Callable[[], BoolArray],
        terms: Callable[[FloatArray], FloatArray] = np.asarray,
        watched: slice = slice(None),
    ) -> Estimate:
        """`sampled` tells which of each row's terms can vary between samples, if any are drawn."""
        if self.design is None:
            n_rows = self._context.n_background
            weights = self._context.problem.background.weights[None]
            sums = self._sums(records, np.arange(n_rows), np.empty((n_rows, 0)), weights)
            return Estimate.exact(terms(sums[:, 0]), n_rows * self._work.model_rows)

        def measure(number: int, samples: Samples, active: IntArray) -> tuple[FloatArray, int]:
            points = samples.points()
            sums = self._sums(records[:, active], samples.background, points, samples.weights)
            return terms(sums), len(samples) * self._work.model_rows

        return self.design.estimate(measure, sampled(), watched)

    def _sums(
        self, records: FloatArray, background: IntArray, points: FloatArray, weights: FloatArray
    ) -> FloatArray:
        """Rows x sums x terms x outputs."""
        width, n_rows = records.shape
        step = max(1, self._lanes // n_rows)
        total: FloatArray = np.zeros(())
        for first in range(0, len(background), step):
            part = slice(first, first + step)
            pairs = np.empty((width, 2, n_rows, len(background[part])))
            pairs[:, 0] = records[:, :, None]
            pairs[:, 1] = self._context.background[:, None, background[part]]
            uniforms = np.tile(
                self._context.split(points[part])[0].transpose(1, 0, 2), (1, n_rows, 1)
            )
            credit = self._work.credit(Batch(pairs.reshape(width, 2, -1), uniforms))
            total = total + weights[:, part] @ credit.reshape(n_rows, pairs.shape[-1], -1)
        return np.reshape(total, (n_rows, len(weights), *credit.shape[1:]))


class ExactOrderings:
    def __init__(
        self, context: FlowContext, work: PathWork, sample_background: bool = False
    ) -> None:
        self._context, self._mean = context, PairMean(context, work, sample_background)
        self._incidence = PathIncidence(context.network, work.paths)
        n_sums = 1 + self._mean.design.n_contrasts if self._mean.design else 1
        room = BATCH_CELLS // (n_sums * self._incidence.n_terms * context.n_outputs)
        self.chunk_rows = max(1, min(self._mean.chunk_rows, room))
        sampled = ["noise"] * bool(context.network.n_uniforms) + ["background"] * sample_background
        self.method = f"exact ({work.description})"
        if sampled:
            self.method = (
                f"mixed (exact orderings, sampled {' and '.join(sampled)}; {work.description})"
            )

    def solve(self, records: FloatArray) -> FlowEstimate:
        incidence = self._incidence

        def sampled() -> BoolArray:
            return incidence.sampled(live_edges(self._context, records))

        estimate = self._mean.estimate(records, sampled, incidence.terms, incidence.edges)
        return incidence.finish(estimate)
