"""What a picture needs of a result: the right kind, one output, and an amount per term."""

import math
from collections.abc import Hashable
from numbers import Integral
from typing import TypeVar

import numpy as np

from flowshap.errors import FlowshapError, listing
from flowshap.models.outputs import ROUNDING
from flowshap.results.base import Result
from flowshap.results.explanation import Explanation
from flowshap.results.flow import FlowExplanation
from flowshap.results.intervals import half_width_of_sum
from flowshap.results.texts import TextExplanations
from flowshap.types import FloatArray, IntArray

R = TypeVar("R", bound=Result)


def require_result(result: object, user: str) -> None:
    if isinstance(result, TextExplanations):
        raise FlowshapError(f"{user} draws one text. Choose it with result[0], or use fs.report.")
    if not isinstance(result, Result):
        raise FlowshapError(
            f"{user} takes what fs.explain or fs.explain_flow returns; "
            f"got a {type(result).__name__}."
        )
    if not result.credit.size:
        raise FlowshapError(f"{user} has nothing to show: the result is empty.")


def require_one_output(result: Result, plot: str) -> None:
    require_result(result, f"plots.{plot}")
    labels = result.output_labels
    if len(labels) > 1:
        raise FlowshapError(
            f"plots.{plot} draws one class, and this result has {len(labels)}: {listing(labels)}. "
            f"Choose one with result.for_class({labels[0]!r})."
        )


def require_features(result: Explanation, plot: str, one_row: bool = False) -> None:
    if isinstance(result, FlowExplanation):
        raise FlowshapError(
            f"plots.{plot} draws credit on features, and a flow has it on edges. "
            "Pass flow.direct() or flow.sources(), or draw the edges with flow.plot()."
        )
    require_one_output(result, plot)
    if one_row and result.n_rows > 1:
        raise FlowshapError(
            f"plots.{plot} draws one row, and this result has {result.n_rows:,}. "
            "Choose one with result[0], or use plots.bar or plots.beeswarm for all of them."
        )


def one_class(result: R, label: Hashable) -> R:
    """As `for_class`, but a regressor's only output is not given a label."""
    return result if len(result.base) == 1 else result.for_class(label)


def likeliest_class(result: R) -> R:
    """The result for the output with the highest mean prediction."""
    return one_class(result, result.output_labels[int(result.output.mean(axis=0).argmax())])


def amounts(result: Result) -> tuple[FloatArray, FloatArray]:
    """One row's credit per term, or several rows' mean absolute credit, and half of its interval.
    Rows share their draws and their mechanisms, so their errors do not average out."""
    credit, half_width = result.credit[..., 0], result.half_width[..., 0].mean(axis=0)
    return (credit[0] if result.n_rows == 1 else np.abs(credit).mean(axis=0)), half_width


def counts_twice(result: Result) -> bool:
    """Whether it is a view in which a path may count in several terms."""
    return result.info.get("view") in ("total", "through", "share", "edges")


def adds_up(result: Result) -> bool:
    """Whether each row's terms sum to its prediction less the base."""
    gap = result.output - result.bases - result.credit.sum(axis=1)
    allowed = ROUNDING * np.abs(result.credit).sum(axis=1) + 1e-6 * np.abs(result.output)
    return not counts_twice(result) and bool((np.abs(gap) <= allowed).all())


def sum_of(result: Result, terms: IntArray) -> tuple[float, float]:
    """The sum of some terms' `amounts`, and half of an interval that errs on the wide side."""
    credit, half_width = amounts(result)
    whole = result.whole_half_width[0] if result.n_rows == 1 and adds_up(result) else math.inf
    others = np.delete(half_width, terms)
    return float(credit[terms].sum()), half_width_of_sum(half_width[terms], others, whole)


def require_count(count: int | None, setting: str, least: int = 1) -> None:
    if count is not None and (not isinstance(count, Integral) or count < least):
        raise FlowshapError(
            f"`{setting}` must be a whole number from {least} up, or None; got {count!r}."
        )


def ranked_terms(result: Result, max_display: int | None) -> tuple[IntArray, IntArray]:
    """As `strongest`, but a node's total comes before its parts, and is never among the rest.
    Edges have no rest, as their sum means nothing."""
    sizes = amounts(result)[0]
    if result.info.get("view") == "edges":
        require_count(max_display, "max_display")
        order = strongest(sizes, None)[0]
        return order[:max_display], order[:0]
    if result.info.get("view") == "through":
        sizes = np.where(np.array(result.term_labels) == "total", np.inf, sizes)
    return strongest(sizes, max_display)


def strongest(sizes: FloatArray, max_display: int | None) -> tuple[IntArray, IntArray]:
    """The terms to draw, strongest first, and the rest. A rest takes one of the places."""
    require_count(max_display, "max_display")
    order = np.argsort(-np.abs(sizes), kind="stable")
    n_shown = len(order) if max_display is None or len(order) <= max_display else max_display - 1
    return order[: max(n_shown, 1)], order[max(n_shown, 1) :]
