"""A flow's mean over the background and all that is drawn, with both of its errors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from flowshap.flow.context import FlowContext
from flowshap.flow.fit_error import FitError
from flowshap.flow.runs import SampleRun, Sums
from flowshap.graph.completion import Completions
from flowshap.sampling.design import Design
from flowshap.sampling.estimate import Estimate
from flowshap.sampling.strata import Samples
from flowshap.types import BoolArray, FloatArray, IntArray

_SUMS_OF_A_REFIT = 16

Control = Callable[[int, Samples, IntArray, FloatArray], FloatArray]
"""Given what a `Measure` is given and the sums that it found, returns sums that vary less."""


@dataclass(frozen=True, eq=False)
class FittedEstimate(Estimate):
    fit_error: FloatArray


class Average:
    def __init__(
        self,
        context: FlowContext,
        n_dimensions: int,
        model_rows: int,
        nanoseconds: float,
        design: Callable[[FlowContext], Design] | None,
    ) -> None:
        """The costs are one sample's. `design` gets the context with what the refits leave of the
        budget. Without it, nothing is sampled."""
        self._context, self._fit_error, reserved = context, None, 0
        if context.equations.n_refits:
            self._fit_error = FitError(context, n_dimensions, model_rows, nanoseconds, not design)
            reserved = self._fit_error.reserved
        budget = context.problem.options.budget
        # A budget too small to share still gives a flow, and the refits come on top of it.
        rest = context.with_options(budget=budget - reserved) if 2 * reserved <= budget else context
        self.design = design(rest) if design else None

    @property
    def n_sums(self) -> int:
        """Roughly how many numbers are held at once for each row, term and output."""
        own = 1 + self.design.n_contrasts if self.design else 1
        return max(own, _SUMS_OF_A_REFIT * self._context.equations.n_refits)

    def rehearse(self, sums: Sums) -> None:
        """Run what every row starts with on no rows, so that `sums` can plan it."""
        if self._fit_error:
            self._fit_error.rehearse(sums)
        if self.design:
            sums(self._context.background[:0], [SampleRun(self.design.samples(0))], 0)

    def estimate(
        self,
        sums: Sums,
        rows: Completions,
        sampled: Callable[[], BoolArray],
        watched: slice,
        control: Control | None = None,
    ) -> FittedEstimate:
        """`sampled` tells which of each row's terms can vary between samples."""

        def measure(
            number: int, samples: Samples, active: IntArray
        ) -> tuple[FloatArray, IntArray | int]:
            summed, cost = _once(sums, rows[active], samples, number)
            return control(number, samples, active, summed) if control else summed, cost

        fit = self._fit_error
        fit_error, spent = fit.estimate(sums, rows, watched) if fit else (np.zeros(()), 0)
        if self.design:
            estimate = self.design.estimate(
                measure,
                sampled(),
                watched,
                fit.enough(fit_error[:, watched]) if fit else 0.0,
                rows.typical[: self._context.equations.n_observed].T,
            )
        else:
            summed, cost = _once(sums, rows, Samples.whole(self._context.problem.background), 0)
            estimate = Estimate.exact(summed[:, 0], cost)
        fit_error, spent = fit_error + np.zeros(estimate.error.shape), spent + estimate.model_rows
        return FittedEstimate(estimate.values, estimate.error, spent, estimate.converged, fit_error)


def _once(
    sums: Sums, rows: Completions, samples: Samples, number: int
) -> tuple[FloatArray, IntArray | int]:
    (summed,), cost = sums(rows, [SampleRun(samples)], number)
    return summed, cost
