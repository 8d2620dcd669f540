"""Estimating the mean, over a background, of a function of uniform numbers.

A round is a set of samples with weights for their mean and its contrasts. Those are linear, so
rounds add up. Nothing in a round depends on the explained rows.
"""

from collections.abc import Callable

import numpy as np

from flowshap.data.background import Background
from flowshap.options import Options
from flowshap.sampling.estimate import Estimate, refine
from flowshap.sampling.schedule import Schedule
from flowshap.sampling.sobol import SobolStreams
from flowshap.sampling.strata import Samples, Strata
from flowshap.types import FloatArray, IntArray

Measure = Callable[[int, Samples, IntArray], tuple[FloatArray, IntArray | int]]
"""Given a round's number, its samples and the positions of some rows, returns the samples'
weighted sums, rows x (1 + contrasts) x terms x outputs, and the model rows spent on each row."""


class Design:
    def __init__(
        self,
        background: Background,
        predictions: FloatArray,
        n_dimensions: int,
        sample_cost: int,
        options: Options,
        cover: bool = False,
        cheapest: int | None = None,
    ) -> None:
        """`predictions` are the background's. See `Schedule` for the costs and `cover`."""
        self._cost, self._options = sample_cost, options
        self._plan = plan = Schedule(
            background.weights, predictions.shape[1], options.budget, sample_cost, cover, cheapest
        )
        sobol = SobolStreams(plan.n_streams, 1 + n_dimensions, options.seed)
        self._strata = Strata(background, predictions, plan, sobol)
        self._samples: dict[int, Samples] = {}
        self.n_contrasts, self.first_round_size = plan.n_contrasts, plan.rounds[0].size

    def samples(self, number: int) -> Samples:
        if number not in self._samples:
            self._samples[number] = self._strata.samples(self._plan.rounds[number])
        return self._samples[number]

    def estimate(self, measure: Measure, n_rows: int, watched: slice = slice(None)) -> Estimate:
        """Run rounds for some rows, each until it converges or its budget is spent."""
        rounds = self._plan.rounds
        sums: FloatArray = np.empty(0)

        def step(number: int, active: IntArray) -> tuple[FloatArray, IntArray | int]:
            nonlocal sums
            measured, spent = measure(number, self.samples(number), active)
            if number == 0:
                sums = np.zeros(measured.shape)
            kept = rounds[number].start / rounds[number].stop
            sums[active] = merged = kept * sums[active] + (1 - kept) * measured
            return merged, spent

        dearest = [current.size + self._plan.spare * (not current.covering) for current in rounds]
        spendable = [self._options.budget - size * self._cost for size in dearest]
        return refine(step, n_rows, spendable, self._options.tol, watched)
