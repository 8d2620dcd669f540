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


def power_of(value: float) -> int:
    return math.floor(math.log10(abs(value))) if value and math.isfinite(value) else 0


def last_place(value: float, half: float) -> int:
    """The power of ten at which both an amount and its ± end. That leaves the ± two digits and the
    amount three at most, or five if the ± would else have none."""
    own = power_of(value or half)
    return max(min(max(own - 2, power_of(half) - 1), power_of(half)), own - 4)


def rounded_at(value: float, place: int) -> float:
    """Whole digits all stay."""
    scale = 10.0 ** min(max(-place, 0), 300)
    return math.copysign(float(np.floor(abs(value) * scale + 0.5)) / scale, value) + 0.0


def printed(value: float, half: float, sign: str = "", like: float = 0.0) -> tuple[str, str]:
    """An amount and its ±, if it has one, for a terminal. `sign` is "+" to show that of a gain.
    It ends in the same place as an amount that it is `like`."""
    if not half > 0:
        return f"{value:{sign}.4g}", ""
    place = last_place(like or value, half)
    if abs(place) > 7 or not rounded_at(half, place):
        return f"{value:{sign}.4g}", f"{half:.2g}"
    decimals = max(-place, 0)
    return f"{value:{sign}z.{decimals}f}", f"{half:.{decimals}f}"
