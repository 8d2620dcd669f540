"""What a solver returns, and the rule by which sampling stops."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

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


Step = Callable[[int, IntArray], tuple[FloatArray, FloatArray, int | IntArray]]
"""Runs a round for the rows at some positions. Returns their values and errors over all rounds
so far, and the model rows that this round spent on each."""


def refine(
    step: Step,
    n_rows: int,
    n_rounds: int,
    tol: float,
    watched: slice = slice(None),
    exhausted: Callable[[int], BoolArray] | None = None,
) -> Estimate:
    """Run rounds until each row's largest error, among the `watched` terms, is under `tol`
    times its largest value. With `tol=0` every round is run, and that counts as converged.

    Where cost depends on the row, `exhausted` tells which rows cannot afford a round.
    """
    converged = np.full(n_rows, tol == 0)
    active = np.arange(n_rows)
    model_rows = np.zeros(n_rows, dtype=np.int64)
    for round_number in range(n_rounds):
        if exhausted and round_number:
            active = active[~exhausted(round_number)[active]]
        if not len(active):
            break
        new_values, new_error, spent = step(round_number, active)
        if round_number == 0:
            values, error = np.empty(new_values.shape), np.empty(new_values.shape)
        values[active], error[active] = new_values, new_error
        model_rows[active] += spent
        if tol:
            largest = np.abs(new_values[:, watched]).max(axis=(1, 2))
            converged[active] = new_error[:, watched].max(axis=(1, 2)) <= tol * largest
            active = active[~converged[active]]
    return Estimate(values, error, model_rows, converged)


def interval_factor(degrees_of_freedom: float | FloatArray | IntArray) -> FloatArray:
    """Widens an estimated standard error so that 1.96 of them make a 95% interval (Student)."""
    from scipy.special import ndtri, stdtrit

    return np.asarray(stdtrit(degrees_of_freedom, 0.975) / ndtri(0.975))
