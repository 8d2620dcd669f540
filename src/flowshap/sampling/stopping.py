"""The one loop that runs rounds of samples, and the rule by which a row leaves it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from flowshap.sampling.estimate import Estimate
from flowshap.sampling.replicates import standard_error, unseen_error
from flowshap.types import BoolArray, FloatArray, IntArray

Step = Callable[[int, IntArray], tuple[FloatArray, int | IntArray, BoolArray]]
"""Runs a round for the rows at some positions. Returns their values and contrasts over all rounds
so far, rows x (1 + contrasts) x terms x outputs; the model rows that this round spent; and which
terms are sampled, as rows x terms or rows x 1. The others are exact by their structure."""

_MOST_MISSED = 0.25


@dataclass(frozen=True)
class Checkpoint:
    """What the loop has to know of a round."""

    spendable: int
    """The most model rows that a row may have spent before it."""
    n_samples: int
    """By its end."""
    may_stop: bool
    """Whether the samples are enough to have met the rare background rows."""


def refine(
    step: Step,
    n_rows: int,
    checkpoints: Sequence[Checkpoint],
    tol: float,
    watched: slice = slice(None),
    unit: float = 1.0,
    enough: FloatArray | float = 0.0,
    missed: Callable[[int], FloatArray] | None = None,
) -> Estimate:
    """Run rounds until the error of each of a row's `watched` terms is under `tol`
    times their largest value, or under what is `enough` for that term. With `tol=0` every round is
    run, and that counts as converged.

    What samples that agree may have missed keeps a row going, but does not count against it when
    the budget ends. It is measured by the row's largest value or, if that is 0, by `unit`.

    A row may stop before it has met the rare background rows if what so many samples may have
    `missed` of them is small beside the error that is allowed.
    """
    converged = np.full(n_rows, tol == 0)
    active = np.arange(n_rows)
    model_rows = np.zeros(n_rows, dtype=np.int64)
    for number, checkpoint in enumerate(checkpoints):
        active = active[model_rows[active] <= checkpoint.spendable]
        if not len(active):
            break
        sums, spent, sampled = step(number, active)
        if number == 0:
            values, error = np.empty(sums[:, 0].shape), np.empty(sums[:, 0].shape)
        largest = np.abs(sums[:, 0, watched]).max(axis=(1, 2), keepdims=True)
        size = np.where(largest > 0, largest, unit)
        seen = standard_error(sums[:, 1:], axis=1)
        unseen = unseen_error(seen, size, checkpoint.n_samples) * sampled[:, :, None]
        values[active], error[active] = sums[:, 0], np.maximum(seen, unseen)
        model_rows[active] += spent
        if tol:
            floor = enough if isinstance(enough, float) else enough[active]
            allowed = np.maximum(tol * largest, floor)
            converged[active] = (seen[:, watched] <= allowed).all(axis=(1, 2))
            assured = (unseen[:, watched] <= np.maximum(tol * size, floor)).all(axis=(1, 2))
            safe = checkpoint.may_stop | ~sampled.any(axis=1)
            if missed:
                safe |= missed(checkpoint.n_samples)[active] <= _MOST_MISSED * allowed.min(
                    axis=(1, 2)
                )
            active = active[~(converged[active] & assured & safe)]
    return Estimate(values, error, model_rows, converged)
