"""The one 95% interval that every ±, whisker and `low` to `high` stands for."""

import math
from typing import Any

import numpy as np

from flowshap.types import FloatArray

Z95 = 1.959963984540054
"""A 95% interval reaches this many standard errors to each side."""


def half_width(error: Any, fit_error: Any = 0.0) -> Any:
    """What follows a ±. Sampling and the fit err independently, so their variances add."""
    return Z95 * np.hypot(error, fit_error)


def interval(values: Any, error: Any, fit_error: Any = 0.0) -> tuple[Any, Any]:
    half = half_width(error, fit_error)
    return values - half, values + half


def interval_columns(
    values: FloatArray, error: FloatArray, fit_error: FloatArray
) -> dict[str, FloatArray]:
    """The columns that follow a column of `values` in a table."""
    low, high = interval(values, error, fit_error)
    return {"error_std": error, "fit_std": fit_error, "low": low, "high": high}


def half_width_of_sum(summed: Any, others: Any = (), whole: float = math.inf) -> float:
    """A half-width for a sum of terms that holds however their errors are correlated.

    It is at most the sum of the terms' own, `summed`. It is also at most that of a `whole` which
    they make up together with some `others`, plus the others' own.
    """
    return float(min(np.sum(summed), whole + np.sum(others)))
