"""Estimating the mean, over a background, of a function of uniform numbers.

A round is a set of samples with weights for their mean and its contrasts. Those are linear, so
rounds add up. Nothing in a round depends on the explained rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from flowshap.data.background import Background
from flowshap.options import Options
from flowshap.sampling.estimate import Estimate
from flowshap.sampling.probes import Probes
from flowshap.sampling.rare_rows import RareRows
from flowshap.sampling.schedule import Schedule
from flowshap.sampling.sobol import SobolStreams
from flowshap.sampling.stopping import refine
from flowshap.sampling.strata import Samples, Strata
from flowshap.types import BoolArray, FloatArray, IntArray

FEWEST_DRAWN, _FREE_MODEL_ROWS = 128, 4_096
"""A first round has at least so many samples, and more if they are this cheap."""

Measure = Callable[[int, Samples, IntArray], tuple[FloatArray, IntArray | int]]
"""Given a round's number, its samples and the positions of some rows, returns the samples'
weighted sums, rows x (1 + contrasts) x terms x outputs, and the model rows spent on each row."""


class Design:
    def __init__(
        self,
        background: Background,
        predictions: FloatArray,
        rare: RareRows,
        n_dimensions: int,
        sample_cost: int,
        options: Options,
        cover: bool = False,
        cheapest: int | None = None,
        probes: Probes | None = None,
        purpose: Sequence[int] = (),
    ) -> None:
        """`predictions` are the background's. See `Schedule` for the costs and `cover`. With
        `probes`, a row to which no rare background row matters may stop without meeting them."""
        self._tol, self._unit = options.tol, float(np.ptp(predictions, axis=0).max()) or 1.0
        shares, n_outputs = background.weights, predictions.shape[1]
        schedule = partial(
            Schedule,
            shares,
            n_outputs,
            2 * rare.n_samples,
            cost=sample_cost,
            cover=cover,
            cheapest=cheapest,
            finely=bool(options.tol),
        )
        plan, self._probes = schedule(options.budget), None
        first, at_once = max(FEWEST_DRAWN, _FREE_MODEL_ROWS // sample_cost), plan.rounds[0].size
        spared = (at_once - first) * sample_cost
        if probes and options.tol and 2 * first <= at_once and 2 * probes.cost <= spared:
            probed = schedule(options.budget - probes.cost, first_drawn=first)
            if not probed.rounds[0].covering:
                plan, self._probes = probed, probes
        self._plan = plan
        sobol = SobolStreams(plan.n_streams, 1 + n_dimensions, options.seed, purpose)
        self._strata = Strata(background, predictions, rare, plan, sobol)
        self._samples: dict[int, Samples] = {}
        self.n_contrasts, self.first_round_size = plan.n_contrasts, plan.rounds[0].size

    def samples(self, number: int) -> Samples:
        if number not in self._samples:
            self._samples[number] = self._strata.samples(self._plan.rounds[number])
        return self._samples[number]

    def all_samples(self) -> Samples:
        """Those that the last round's estimate rests on, at once and uncalibrated."""
        last = self._plan.rounds[-1]
        size = last.size * last.stop // (last.stop - last.start)
        return self._strata.samples(replace(last, start=0, size=size), calibrated=False)

    def estimate(
        self,
        measure: Measure,
        sampled: BoolArray,
        watched: slice = slice(None),
        enough: FloatArray | float = 0.0,
        rows: FloatArray | None = None,
    ) -> Estimate:
        """Run rounds for some rows, each until it converges or its budget is spent. `sampled` is
        rows x terms, and false where a term is known to be the same in every possible sample.
        The encoded `rows` are for the probes."""
        rounds = self._plan.rounds
        sums: FloatArray = np.empty(0)

        def step(number: int, active: IntArray) -> tuple[FloatArray, IntArray | int, BoolArray]:
            nonlocal sums
            measured, spent = measure(number, self.samples(number), active)
            if number == 0:
                sums = np.zeros(measured.shape)
            kept = rounds[number].start / rounds[number].stop
            sums[active] = merged = kept * sums[active] + (1 - kept) * measured
            return merged, spent, sampled[active]

        settings = len(sampled), self._plan.checkpoints, self._tol, watched, self._unit, enough
        if not self._probes or rows is None:
            return refine(step, *settings)
        estimate = refine(step, *settings, self._probes(rows).missed)
        return replace(estimate, model_rows=estimate.model_rows + self._probes.cost)
