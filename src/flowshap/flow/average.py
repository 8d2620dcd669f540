"""A flow's mean over the background and all that is drawn, with both of its errors.

For the error of the fit, a few samples are run under the fit and under each refit. What differs is
that error, plus some sampling error of the differences, which their contrasts measure.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from flowshap.flow.context import FlowContext
from flowshap.graph.completion import Completions
from flowshap.sampling.design import Design
from flowshap.sampling.estimate import Estimate
from flowshap.sampling.replicates import student_factor
from flowshap.sampling.strata import Samples
from flowshap.types import BoolArray, FloatArray, IntArray

_FEWEST_SAMPLES, _USUAL_SAMPLES, _MOST_SAMPLES = 4, 16, 1_024
"""For each refit."""
_SETS = 4
"""Each set of samples serves a share of the refits. One set for all would be cheaper, but might
hold no sample in which a label is close to changing."""
_FREE_NANOSECONDS = 3e6
"""Per row. Samples that cost less than this under all the refits are not worth sparing."""
_NOISE_ALLOWED = 1.0
"""The differences' own variance, as a share of all the variance that an interval shows."""
_MINOR_TERM = 0.5
"""An interval under this share of its row's widest need be known no better than one that wide."""
_LEAST_SHARE = 0.25
"""Of the spread between refits, so much is put down to the fit even if sampling could explain
it."""
_SHARE_OF_THE_FIT = 0.5
"""By default, sampling stops once each edge's error is this share of that of its fit."""
_SUMS_OF_A_REFIT = 16
_ROUNDING = 1e-9
_STREAM = 32


class Run(NamedTuple):
    samples: Samples | None
    """None is the whole background."""
    refit: int | None = None
    """None is the fit."""


Summed = tuple[Iterable[FloatArray], IntArray | int]
"""For each run, the weighted sums of credit: rows x (1 + contrasts) x terms x outputs. And the
model rows spent on them all."""
Sums = Callable[[Completions, Sequence[Run], Hashable], Summed]
"""The runs are all under the fit, or all under refits. The last argument tells calls apart."""


def in_turn(
    context: FlowContext,
    sums: Callable[[FlowContext, Completions, Samples | None], tuple[FloatArray, IntArray | int]],
) -> Sums:
    """For a method that takes one run at a time."""

    def all_runs(rows: Completions, runs: Sequence[Run], _: Hashable) -> Summed:
        parts = [
            sums(context if refit is None else context.refits[refit], rows, samples)
            for samples, refit in runs
        ]
        return [summed for summed, _ in parts], sum(cost for _, cost in parts)

    return all_runs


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
        n_refits, budget = context.equations.n_refits, context.problem.options.budget
        each = (min(_SETS, n_refits) + n_refits) * model_rows
        self._sizes = _sizes(context, budget // 3 // max(each, 1), nanoseconds)
        whole = [size for size in self._sizes if not design and context.n_background <= 4 * size]
        self._sizes = self._sizes[: len(self._sizes) - len(whole)] + whole[:1]
        self._sets: dict[int, list[Samples | None]] = {size: [None] for size in whole[:1]}
        reserved = each * sum(self._sizes)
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
        none = self._context.background[:0]
        if self._sizes:
            self._gaps(sums, none, self._sizes[0])
        if self.design:
            sums(none, [Run(self.design.samples(0))], 0)

    def estimate(
        self, sums: Sums, rows: Completions, sampled: Callable[[], BoolArray], watched: slice
    ) -> FittedEstimate:
        """`sampled` tells which of each row's terms can vary between samples."""
        context, options = self._context, self._context.problem.options
        fit_error, spent = self._fit_error(sums, rows, watched) if self._sizes else (None, 0)
        if self.design:
            enough: FloatArray | float = 0.0
            if fit_error is not None and not options.tol_given:
                own = fit_error[:, watched]
                enough = _SHARE_OF_THE_FIT * np.maximum(own, _minor(own))
            estimate = self.design.estimate(
                lambda number, samples, active: _once(sums, rows[active], samples, number),
                sampled(),
                watched,
                enough,
                rows.typical[: context.equations.n_observed].T,
            )
        else:
            summed, cost = _once(sums, rows, None, 0)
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
        for stage, size in enumerate(self._sizes):
            *new, cost = self._gaps(sums, rows[active], size)
            spent[active] += cost
            if not stage or self._sets[size][0] is None:
                credit, gaps, noise = new
            else:
                share = size / sum(self._sizes[: stage + 1])
                credit, gaps = credit + share * (new[0] - credit), gaps + share * (new[1] - gaps)
                noise = (1 - share) ** 2 * noise + share**2 * new[2]
            own = error_of_fit(credit, gaps, noise)
            if not stage:
                error = np.empty(own.shape)
            error[active], own = own, own[:, watched]
            largest = np.abs(credit[:, watched]).max(axis=(1, 2), keepdims=True)
            floor = np.maximum(_minor(own), tol * largest / 2)
            unsure = noise[:, watched] > _NOISE_ALLOWED * (own**2 + floor**2)
            going = unsure.any(axis=(1, 2)) | ~own.any(axis=(1, 2))
            if not going.any():
                break
            active, credit, gaps, noise = active[going], credit[going], gaps[:, going], noise[going]
        return error, spent

    def _gaps(
        self, sums: Sums, rows: Completions, size: int
    ) -> tuple[FloatArray, FloatArray, FloatArray, IntArray | int]:
        """The fit's credit, each refit's gap to it, the gaps' own variance, and the model rows."""
        sets, n_refits = self._sets_of(size), self._context.equations.n_refits
        by_set, cost = sums(rows, [Run(samples) for samples in sets], (size, "fit"))
        runs = [Run(sets[refit % len(sets)], refit) for refit in range(n_refits)]
        (by_refit, more), under_fit = sums(rows, runs, (size, "refits")), list(by_set)
        gaps, noise = [], np.zeros(())
        for refit, summed in enumerate(by_refit):
            summed -= under_fit[refit % len(sets)]
            gaps.append(summed[:, 0].copy())
            noise = noise + np.einsum("rc...,rc...->r...", summed[:, 1:], summed[:, 1:])
        credit = np.mean([own[:, 0] for own in under_fit], axis=0)
        return credit, np.array(gaps), noise / n_refits, cost + more

    def _sets_of(self, size: int) -> list[Samples | None]:
        if size not in self._sets:
            own = self._context.with_options(budget=size + self._context.n_outputs)
            self._sets[size] = [
                own.design(self._n_dimensions, 1, purpose=(_STREAM, size, number)).all_samples()
                for number in range(min(_SETS, self._context.equations.n_refits))
            ]
        return self._sets[size]


def _once(
    sums: Sums, rows: Completions, samples: Samples | None, number: int
) -> tuple[FloatArray, IntArray | int]:
    (summed,), cost = sums(rows, [Run(samples)], number)
    return summed, cost


def error_of_fit(
    credit: FloatArray, gaps: FloatArray, noise: FloatArray | float = 0.0
) -> FloatArray:
    """From each refit's gap to the fit's credit, on the first axis, less the gaps' own variance."""
    variance = np.square(gaps).mean(axis=0)
    variance[variance <= (_ROUNDING * np.abs(credit).max(axis=(1, 2), keepdims=True)) ** 2] = 0
    share = 1 - (1 - _LEAST_SHARE) * np.minimum(noise / np.where(variance > 0, variance, 1), 1)
    return np.asarray(np.sqrt(variance * share) * student_factor(len(gaps)))


def _minor(errors: FloatArray) -> FloatArray:
    return np.asarray(_MINOR_TERM * errors.max(axis=(1, 2), keepdims=True))


def _sizes(context: FlowContext, affordable: int, nanoseconds: float) -> list[int]:
    """The samples that a row may get under each refit, stage by stage. They add up."""
    n_refits = context.equations.n_refits
    if not n_refits:
        return []
    free = _FREE_NANOSECONDS / ((_SETS + n_refits) * nanoseconds)
    first = 1 << int(np.log2(np.clip(free, _USUAL_SAMPLES, _MOST_SAMPLES)))
    sizes = [max(min(first, affordable), _FEWEST_SAMPLES + 2 * context.n_outputs)]
    while 3 * sum(sizes) <= min(max(16 * _USUAL_SAMPLES, 4 * free), _MOST_SAMPLES, affordable):
        sizes.append(2 * sum(sizes))
    return sizes
