"""The error of the fit, from a few samples that are run under the fit and under each refit.

What differs is that error, plus some sampling error of the differences, which their contrasts
measure. Each *stage* doubles a row's samples, until its intervals are known well enough.
"""

from typing import NamedTuple

import numpy as np

from flowshap.flow.context import FlowContext
from flowshap.flow.runs import SampleRun, Sums
from flowshap.graph.completion import Completions
from flowshap.sampling.design import FEWEST_DRAWN
from flowshap.sampling.replicates import student_factor
from flowshap.sampling.strata import Samples
from flowshap.types import BoolArray, FloatArray, IntArray

_FEWEST_SAMPLES, _USUAL_SAMPLES, _MOST_IF_DEAR, _MOST_SAMPLES = 4, 16, 128, 1_024
"""For each refit."""
_SETS = 4
"""Each set of samples serves a share of the refits. One set for all would be cheaper, but might
hold no sample in which a label is close to changing."""
_FREE_NANOSECONDS = 2e6
"""Per row. Samples that cost less than this under all the refits are not worth sparing."""
_NOISE_ALLOWED = 2.0
"""The differences' own variance, over all the variance that an interval shows. It bounds the worst
of many rough estimates, so most lie far under it."""
_MINOR_TERM = 0.5
"""An interval under this share of its row's widest need be known no better than one that wide."""
_LEAST_SHARE = 0.25
"""Of the spread between refits, so much is put down to the fit even if sampling could explain it.
Less would narrow the intervals of overfitted trees, but those of counts and labels would miss."""
_SHARE_OF_THE_FIT = 0.5
"""By default, sampling stops once each edge's error is this share of that of its fit."""
_ROUNDING = 1e-9
_STREAM = 32


class _StageSums(NamedTuple):
    """Each is rows x terms x outputs."""

    credit: FloatArray
    spread: FloatArray
    """The variance of one sample's credit."""
    gaps: FloatArray
    """Each refit's gap to the credit, on one more axis before the others."""
    noise: FloatArray
    """The gaps' own variance."""

    def after(self, earlier: "_StageSums") -> "_StageSums":
        """The two together. They have the same number of samples."""
        credit, spread, gaps, noise = ((a + b) / 2 for a, b in zip(self, earlier, strict=True))
        return _StageSums(credit, spread, gaps, noise / 2)


class FitError:
    def __init__(
        self,
        context: FlowContext,
        n_dimensions: int,
        model_rows: int,
        nanoseconds: float,
        exact: bool,
    ) -> None:
        """The costs are one sample's. An `exact` method can also take the whole background."""
        self._context, self._n_dimensions, self._exact = context, n_dimensions, exact
        n_refits, budget = context.equations.n_refits, context.problem.options.budget
        each = (min(_SETS, n_refits) + n_refits) * model_rows
        sizes = _sizes(context, budget // 3 // max(each, 1), nanoseconds)
        drawn = [size for size in sizes if not exact or context.n_background > 4 * size]
        self._sizes, self._sets = sizes[: len(drawn) + 1], dict[int, list[Samples]]()
        self._whole = len(drawn)
        """The stage, if there is one, that takes the whole background and so is the last."""
        self.reserved = each * sum(self._sizes)
        """The most model rows that a row may spend."""

    def rehearse(self, sums: Sums) -> None:
        self._run(sums, self._context.background[:0], 0)

    def enough(self, errors: FloatArray) -> FloatArray | float:
        """The sampling error that will do for the watched terms, given their errors of the fit."""
        if self._context.problem.options.tol_given:
            return 0.0
        return np.asarray(_SHARE_OF_THE_FIT * np.maximum(errors, _minor(errors)))

    def estimate(
        self, sums: Sums, rows: Completions, watched: slice
    ) -> tuple[FloatArray, IntArray]:
        """And the model rows spent."""
        active, spent = np.arange(len(rows)), np.zeros(len(rows), dtype=np.int64)
        so_far: _StageSums | None = None
        for number in range(len(self._sizes)):
            stage, cost = self._run(sums, rows[active], number)
            spent[active] += cost
            stage = stage.after(so_far) if so_far and number != self._whole else stage
            own = error_of_fit(stage.credit, stage.gaps, stage.noise)
            if not number:
                error = np.empty(own.shape)
            error[active] = own
            going = self._is_unsure(
                own[:, watched], _StageSums(*(a[..., watched, :] for a in stage))
            )
            if not going.any():
                break
            active, so_far = active[going], _StageSums(*(a[..., going, :, :] for a in stage))
        return error, spent

    def _is_unsure(self, errors: FloatArray, stage: _StageSums) -> BoolArray:
        """Per row, whether the gaps' noise is large beside all else that an interval shows."""
        shown = errors**2 + _minor(errors) ** 2
        if not self._exact and (tol := self._context.problem.options.tol):
            asked = tol * np.abs(stage.credit).max(axis=(1, 2), keepdims=True)
            allowed = np.maximum(asked, self.enough(errors)) ** 2
            needs = np.divide(stage.spread, allowed, np.zeros(errors.shape), where=allowed > 0)
            n_samples = np.maximum(needs.max(axis=(1, 2), keepdims=True), FEWEST_DRAWN)
            shown = np.maximum(shown, errors**2 + (asked / 2) ** 2) + stage.spread / n_samples
        unsure = (stage.noise > _NOISE_ALLOWED * shown).any(axis=(1, 2))
        return np.asarray(unsure | ~errors.any(axis=(1, 2)))

    def _run(self, sums: Sums, rows: Completions, number: int) -> tuple[_StageSums, IntArray | int]:
        sets, n_refits = self._sets_of(number), self._context.equations.n_refits
        by_set, cost = sums(rows, [SampleRun(samples) for samples in sets], (number, "fit"))
        runs = [SampleRun(sets[refit % len(sets)], refit) for refit in range(n_refits)]
        (by_refit, more), under_fit = sums(rows, runs, (number, "refits")), list(by_set)
        gaps, noise = [], np.zeros(())
        for refit, summed in enumerate(by_refit):
            summed -= under_fit[refit % len(sets)]
            gaps.append(summed[:, 0].copy())
            noise = noise + _variance(summed)
        credit = np.mean([own[:, 0] for own in under_fit], axis=0)
        spread = np.mean([_variance(own) for own in under_fit], axis=0) * self._sizes[number]
        return _StageSums(credit, spread, np.array(gaps), noise / n_refits), cost + more

    def _sets_of(self, number: int) -> list[Samples]:
        if number == self._whole:
            return [Samples.whole(self._context.problem.background)]
        if number not in self._sets:
            own = self._context.with_options(budget=self._sizes[number] + self._context.n_outputs)
            self._sets[number] = [
                own.design(
                    self._n_dimensions, 1, probed=False, purpose=(_STREAM, number, each)
                ).all_samples()
                for each in range(min(_SETS, self._context.equations.n_refits))
            ]
        return self._sets[number]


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


def _variance(summed: FloatArray) -> FloatArray:
    return np.asarray(np.einsum("rc...,rc...->r...", summed[:, 1:], summed[:, 1:]))


def _sizes(context: FlowContext, affordable: int, nanoseconds: float) -> list[int]:
    """The samples that each stage adds under each refit."""
    free = _FREE_NANOSECONDS / ((_SETS + context.equations.n_refits) * nanoseconds)
    first = 1 << int(np.log2(np.clip(free, _USUAL_SAMPLES, _MOST_SAMPLES)))
    sizes = [max(min(first, affordable), _FEWEST_SAMPLES + 2 * context.n_outputs)]
    while 2 * sum(sizes) <= min(max(_MOST_IF_DEAR, 4 * free), _MOST_SAMPLES, affordable):
        sizes.append(sum(sizes))
    return sizes
