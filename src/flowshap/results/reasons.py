"""From credit on features to each row's adverse reasons."""

from typing import Literal

import numpy as np
import pandas as pd

from flowshap.data.units import objects
from flowshap.errors import FlowshapError, listing, require_known
from flowshap.options import whole_number
from flowshap.results.base import Result
from flowshap.results.intervals import interval
from flowshap.results.renaming import NewNames, new_names
from flowshap.types import BoolArray, FloatArray, Frame, IntArray

Direction = Literal["higher", "lower"]
"""Which outputs are worse for the person."""

SIGNS = {"higher": 1.0, "lower": -1.0}
_ROUNDING = 1e-9


def reasons_table(
    result: Result,
    adverse: Direction,
    k: int = 4,
    labels: NewNames | None = None,
    marginal: Result | None = None,
) -> Frame:
    """A pandas table with a line for each of a row's `k` strongest adverse features.

    A result that is not marginal needs its `marginal` twin, which says where the row does worse
    than the reference. Its own credit also moves to features that merely go with those.
    """
    k, checked = whole_number(k, "k", least=1), result if marginal is None else marginal
    require_known([adverse], SIGNS, "a direction that can be adverse")
    _require_marginal_output(checked)
    names = result.cells.names
    shown = new_names({} if labels is None else labels, names, {})
    points, half = SIGNS[adverse] * result.credit[..., 0], result.half_width[..., 0]
    allowed = _surely_adverse(result, adverse) & _surely_adverse(checked, adverse)
    # In single precision, so that rounding does not decide between equals.
    order = np.argsort(-np.where(allowed, points, 0).astype(np.float32), kind="stable")[:, :k]
    row, place = np.nonzero(np.take_along_axis(allowed, order, axis=1))
    term = order[row, place]
    error = np.hypot(result.error, result.fit_error)[row, term, 0]
    low, high = interval(points[row, term], error)
    rivals = np.where(SIGNS[adverse] * checked.credit[..., 0] > 0, points, -np.inf)
    table = pd.DataFrame(
        {
            "row": result.index[row],
            "rank": place + 1,
            "reason": objects(list(shown.values()))[term],
            "feature": objects(names)[term],
            "value": result.cells.decoded()[row, term],
            "points": points[row, term],
            "error_std": error,
            "low": low,
            "high": high,
            "tied": _tied(rivals, half + _rounding(result), order)[row, place],
        }
    )
    table.attrs = {"adverse": adverse, "scale": result.scale, "method": result.method}
    return table


def _require_marginal_output(result: Result) -> None:
    if result.info.get("approach") != "marginal":
        raise FlowshapError(
            'Reasons need marginal values, from approach="marginal": other credit can fall on a '
            "feature on which the row beats the reference. fs.reasons takes any approach, and "
            "leaves such features out."
        )
    if len(labels := result.output_labels) > 1:
        raise FlowshapError(
            f"Reasons are for one output, and there are {len(labels)}: {listing(labels)}. Choose "
            f'one: fs.explain(..., approach="marginal").for_class({labels[0]!r}).reasons(...).'
        )


def _rounding(result: Result) -> FloatArray:
    """For each row, the credit that may be nothing but rounding."""
    largest = np.abs(result.credit[..., 0]).max(axis=1, keepdims=True, initial=0)
    return np.asarray(_ROUNDING * largest + _ROUNDING**1.5 * np.abs(result.output))


def _surely_adverse(result: Result, adverse: Direction) -> BoolArray:
    least = SIGNS[adverse] * result.credit[..., 0] - result.half_width[..., 0]
    return np.asarray(least > _rounding(result))


def _tied(points: FloatArray, reach: FloatArray, order: IntArray) -> BoolArray:
    """For each listed place, whether its interval meets that of another feature, listed or not."""
    rows, tied = np.arange(len(points))[:, None], np.zeros(order.shape, dtype=bool)
    for place, term in enumerate(order.T[..., None]):
        own = np.maximum(points[rows, term], 0)
        tied[:, place] = (np.abs(points - own) <= reach + reach[rows, term]).sum(axis=1) > 1
    return tied
