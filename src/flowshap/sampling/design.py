"""Estimating the mean, over a background, of a function of uniform numbers.

A round is a set of samples with weights for their mean and its contrasts. Those are linear, so
rounds add up. Nothing in a round depends on the explained rows.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from flowshap.data.background import Background
from flowshap.options import Options
from flowshap.sampling.estimate import Estimate
from flowshap.sampling.rare_rows import RareRows
from flowshap.sampling.schedule import Schedule
from flowshap.sampling.sobol import SobolStreams
from flowshap.sampling.stopping import refine
from flowshap.sampling.strata import Samples, Strata
from flowshap.types import BoolArray, FloatArray, IntArray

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
    ) -> None:
        """`predictions` are the background's. See `Schedule` for the costs and `cover`."""
        self._tol, self._unit = options.tol, float(np.ptp(predictions, axis=0).max()) or 1.0
        shares, n_outputs = background.weights, predictions.shape[1]
        self._plan = plan = Schedule(
            shares, n_outputs, 2 * rare.n_samples, options.budget, sample_cost, cover, cheapest
        )
        sobol = SobolStreams(plan.n_streams, 1 + n_dimensions, options.seed)
        self._strata = Strata(background, predictions, rare, plan, sobol)
        self._samples: dict[int, Samples] = {}
        self.n_contrasts, self.first_round_size = plan.n_contrasts, plan.rounds[0].size

    def samples(self, number: int) -> Samples:
        if number not in self._samples:
            self._samples[number] = self._strata.samples(self._plan.rounds[number])
        return self._samples[number]

    def all_samples(self) -> Samples:
        """Those that the last round's estimate rests on, at once."""
        last = self._plan.rounds[-1]
        size = last.size * last.stop // (last.stop - last.start)
        return self._strata.samples(replace(last, start=0, size=size))

    def estimate(
        self,
        measure: Measure,
        sampled: BoolArray,
        watched: slice = slice(None),
        enough: FloatArray | float = 0.0,
    ) -> Estimate:
        """Run rounds for some rows, each until it converges or its budget is spent. `sampled` is
        rows x terms, and false where a term is known to be the same in every possible sample."""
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

        checkpoints = self._plan.checkpoints
        return refine(step, len(sampled), checkpoints, self._tol, watched, self._unit, enough)
