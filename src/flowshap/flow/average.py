"""A flow's mean over the background and all that is drawn, with both of its errors.

For the error of the fit, the same few samples are run under the fit and under each refit. What
differs is that error, plus some sampling error of the differences, which their contrasts measure.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from flowshap.flow.context import FlowContext
from flowshap.graph.completion import Completions
from flowshap.sampling.design import Design
from flowshap.sampling.estimate import Estimate
from flowshap.sampling.replicates import student_factor
from flowshap.sampling.strata import Samples
from flowshap.types import BoolArray, FloatArray, IntArray

_SIZES = (32, 256, 1_024)
_FEWEST_DRAWN, _FEWEST_SAMPLES = 64, 4
_FREE_NANOSECONDS = 3e6
"""Per row. Samples that cost less than this under all the refits are not worth sparing."""
_NOISE_ALLOWED = 0.5
"""The differences' own variance, as a share of all the variance that an interval shows."""
_MINOR_TERM = 0.3
"""An interval under this share of its row's widest need be known no better than one that wide."""
_LEAST_SHARE = 0.25
"""Of the spread between refits, so much is put down to the fit even if sampling could explain
it."""
_SHARE_OF_THE_FIT = 0.5
"""By default, sampling stops once its error is this share of the fit's."""
_ROUNDING = 1e-9

Sums = Callable[[FlowContext, Completions, Samples | None, int], tuple[FloatArray, IntArray | int]]
"""Weighted sums of credit, rows x (1 + contrasts) x terms x outputs, and the model rows spent. With
no samples it takes the whole background. The last argument tells sets of samples apart."""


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
        self._context, self._n_dimensions = context, n_dimensions
        budget, each = context.problem.options.budget, (1 + context.equations.n_refits) * model_rows
        self._sizes = _sizes(context, budget // 3 // max(each, 1), nanoseconds)
        whole = [size for size in self._sizes if not design and context.n_background <= 2 * size]
        self._sizes = self._sizes[: len(self._sizes) - len(whole)] + whole[:1]
        self._samples: dict[int, Samples | None] = dict.fromkeys(whole[:1])
        reserved = each * sum(size + 2 * context.n_outputs for size in self._sizes)
        # A budget too small to share still gives a flow, and the refits come on top of it.
        rest = context.with_options(budget=budget - reserved) if 2 * reserved <= budget else context
        self.design = design(rest) if design else None

    @property
    def n_sums(self) -> int:
        """Roughly how many numbers are held at once for each row, term and output."""
        own = 1 + self.design.n_contrasts if self.design else 1
        return max(own, 4 * self._context.equations.n_refits)

    def estimate(
        self, sums: Sums, rows: Completions, sampled: Callable[[], BoolArray], watched: slice
    ) -> FittedEstimate:
        """`sampled` tells which of each row's terms can vary between samples."""
        context, options = self._context, self._context.problem.options
        fit_error, spent = self._fit_error(sums, rows, watched) if self._sizes else (None, 0)
        if self.design:
            enough: FloatArray | float = 0.0
            if fit_error is not None and not options.tol_given:
                enough = _SHARE_OF_THE_FIT * fit_error[:, watched].max(axis=(1, 2))
            estimate = self.design.estimate(
                lambda number, samples, active: sums(context, rows[active], samples, number),
                sampled(),
                watched,
                enough,
            )
        else:
            summed, cost = sums(context, rows, None, 0)
            estimate = Estimate.exact(summed[:, 0], cost)
        fit_error = np.zeros(estimate.error.shape) if fit_error is None else fit_error
        spent = spent + estimate.model_rows
        return FittedEstimate(estimate.values, estimate.error, spent, estimate.converged, fit_error)

    def _fit_error(
        self, sums: Sums, rows: Completions, watched: slice
    ) -> tuple[FloatArray, IntArray]:
        """Take more samples for each row until its intervals are known well enough."""
        active, spent = np.arange(len(rows)), np.zeros(len(rows), dtype=np.int64)
        tol = self._context.problem.options.tol * bool(self.design)
        for size in self._sizes:
            samples, gaps = self._samples_of(size), []
            main, cost = sums(self._context, rows[active], samples, -size)
            spent[active] += cost
            noise = np.zeros(main[:, 0].shape)
            for refit in self._context.refits:
                summed, cost = sums(refit, rows[active], samples, -size)
                summed -= main
                gaps.append(summed[:, 0].copy())
                noise += np.einsum("rc...,rc...->r...", summed[:, 1:], summed[:, 1:])
                spent[active] += cost
            noise /= len(gaps)
            own = error_of_fit(main[:, 0], np.array(gaps), noise)
            if size == self._sizes[0]:
                error = np.empty(own.shape)
            error[active], own = own, own[:, watched]
            largest = np.abs(main[:, 0, watched]).max(axis=(1, 2), keepdims=True)
            floor = np.maximum(_MINOR_TERM * own.max(axis=(1, 2), keepdims=True), tol * largest / 2)
            unsure = noise[:, watched] > _NOISE_ALLOWED * (own**2 + floor**2)
            active = active[unsure.any(axis=(1, 2)) | ~own.any(axis=(1, 2))]
            if not len(active):
                break
        return error, spent

    def _samples_of(self, size: int) -> Samples | None:
        if size not in self._samples:
            own = self._context.with_options(budget=size + self._context.n_outputs)
            self._samples[size] = own.design(self._n_dimensions, 1).all_samples()
        return self._samples[size]


def error_of_fit(
    credit: FloatArray, gaps: FloatArray, noise: FloatArray | float = 0.0
) -> FloatArray:
    """From each refit's gap to the fit's credit, on the first axis, less the gaps' own variance."""
    variance = np.square(gaps).mean(axis=0)
    variance[variance <= (_ROUNDING * np.abs(credit).max(axis=(1, 2), keepdims=True)) ** 2] = 0
    share = np.clip(1 - noise / np.where(variance > 0, variance, 1), _LEAST_SHARE, 1)
    return np.asarray(np.sqrt(variance * share) * student_factor(len(gaps)))


def _sizes(context: FlowContext, affordable: int, nanoseconds: float) -> list[int]:
    """The growing numbers of samples that a row may get under each refit."""
    n_refits, spare = context.equations.n_refits, 2 * context.n_outputs
    if not n_refits:
        return []
    free = _FREE_NANOSECONDS / (n_refits * nanoseconds)
    first = max([_SIZES[0], *(size for size in _SIZES if size <= free)])
    # A few samples of a discrete noise may well miss every jump.
    first = max(first, _FEWEST_DRAWN) if context.n_uniforms else first
    sizes = [first, *(size for size in _SIZES if first < size <= max(_SIZES[1], 4 * free))]
    while len(sizes) > 1 and sum(sizes) + spare * len(sizes) > affordable:
        sizes.pop()
    return [max(min(first, affordable - spare), _FEWEST_SAMPLES + spare), *sizes[1:]]
