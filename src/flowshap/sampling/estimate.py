"""What a solver returns, and the rule by which sampling stops."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from flowshap.sampling.replicates import standard_error
from flowshap.types import BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Estimate:
    values: FloatArray
    """Rows x terms x outputs."""
    error: FloatArray
    model_rows: IntArray
    converged: BoolArray

    @classmethod
    def exact(cls, values: FloatArray, model_rows: int | IntArray = 0) -> Self:
        spent = np.broadcast_to(model_rows, len(values)).astype(np.int64)
        return cls(values, np.zeros(values.shape), spent, np.ones(len(values), dtype=bool))


Step = Callable[[int, IntArray], tuple[FloatArray, int | IntArray]]
"""Runs a round for the rows at some positions. Returns their values and contrasts over all rounds
so far, rows x (1 + contrasts) x terms x outputs, and the model rows that this round spent."""


def refine(
    step: Step, n_rows: int, spendable: Sequence[int], tol: float, watched: slice = slice(None)
) -> Estimate:
    """Run rounds until each row's largest error, among the `watched` terms, is under `tol`
    times its largest value. With `tol=0` every round is run, and that counts as converged.

    `spendable` has, for each round, the most model rows that a row may have spent to enter it.
    """
    converged = np.full(n_rows, tol == 0)
    active = np.arange(n_rows)
    model_rows = np.zeros(n_rows, dtype=np.int64)
    for number, most in enumerate(spendable):
        active = active[model_rows[active] <= most]
        if not len(active):
            break
        sums, spent = step(number, active)
        if number == 0:
            values, error = np.empty(sums[:, 0].shape), np.empty(sums[:, 0].shape)
        values[active], error[active] = sums[:, 0], standard_error(sums[:, 1:], axis=1)
        model_rows[active] += spent
        if tol:
            largest = np.abs(sums[:, 0, watched]).max(axis=(1, 2))
            converged[active] = error[active, watched].max(axis=(1, 2)) <= tol * largest
            active = active[~converged[active]]
    return Estimate(values, error, model_rows, converged)
