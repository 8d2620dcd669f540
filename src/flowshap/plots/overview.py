"""Which features matter, over one row or many."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import FuncNorm

from flowshap.errors import FlowshapError
from flowshap.plots import look, rows, words
from flowshap.plots.amounts import ranked_terms, require_features, require_result
from flowshap.plots.canvas import Target, canvas, size_for_rows
from flowshap.plots.edges import edges_as_terms
from flowshap.plots.series import cohorts_of, grouped_bars
from flowshap.results.explanation import Explanation
from flowshap.results.flow import FlowExplanation
from flowshap.types import FloatArray

_MOST_COLUMNS = 400


def bar(
    result: Explanation | FlowExplanation | Mapping[Any, Explanation | FlowExplanation],
    path: Target = None,
    *,
    cohorts: Any = None,
    max_display: int | None = 12,
    ax: Axes | None = None,
) -> Axes:
    """One row's credit per feature or edge, or several rows' mean absolute credit.

    Several classes get a bar each. So do `cohorts`, which is a feature's name or a label for each
    row, and the results in a dict from names to results.
    """
    if isinstance(result, Mapping):
        if cohorts is not None:
            raise FlowshapError("A dict of results names its own cohorts. Leave `cohorts` out.")
        named = {str(name): edges_as_terms(own) for name, own in result.items()}
        return grouped_bars(named, "", max_display, path, ax)
    require_result(result, "plots.bar")
    terms = edges_as_terms(result)
    if cohorts is not None:
        named = {
            f"{name} ({words.count(len(own), 'row')})": terms.rows(own)
            for name, own in cohorts_of(result, cohorts).items()
        }
        return grouped_bars(named, "", max_display, path, ax)
    if len(result.base) > 1:
        named = {str(label): terms.for_class(label) for label in result.output_labels}
        return grouped_bars(named, words.output_kind(result), max_display, path, ax, by_class=True)
    signed = result.n_rows == 1
    bars = rows.bars_of(terms, max_display)
    label = words.credit_axis(terms, averaged=not signed)
    label += words.interval_note(rows.half_widths(bars), result)
    label += "" if terms is result else rows.rest_note(len(bars), terms.row_size)
    return rows.bar_chart(bars, signed, label, path, ax)


def heatmap(
    result: Explanation,
    path: Target = None,
    *,
    max_display: int | None = 12,
    ax: Axes | None = None,
) -> Axes:
    """Credit by feature and row, with the rows in the order of their predictions. Where there are
    more rows than can be told apart, a column is the mean of its neighbours. Colour follows
    the square root, so that one dominant feature does not bleach the others."""
    require_features(result, "heatmap")
    shown, rest = ranked_terms(result, max_display)
    order = np.argsort(result.output[:, 0], kind="stable")
    credit = result.credit[order, :, 0]
    grid = credit[:, shown].T
    labels = [rows.row_label(result.cells.names[term]) for term in shown]
    if len(rest):
        grid = np.vstack([grid, credit[:, rest].sum(axis=1)])
        labels.append(rows.rest_label(len(rest)))
    bounds = (
        np.linspace(0, result.n_rows, min(result.n_rows, _MOST_COLUMNS) + 1).round().astype(int)
    )
    grid = np.add.reduceat(grid, bounds[:-1], axis=1) / np.diff(bounds)

    with canvas(ax, path, size_for_rows(labels, 440, 70, look.ROWS_BESIDE_A_KEY)) as ax:
        lanes = np.arange(len(labels) + 1) - 0.5
        top = float(np.abs(grid).max()) or 1.0
        norm = FuncNorm((partial(_signed_power, 0.5), partial(_signed_power, 2)), -top, top)
        mesh = ax.pcolormesh(bounds, lanes, grid, cmap=look.SIGNS, norm=norm, rasterized=True)
        ax.hlines(lanes, 0, result.n_rows, color=look.PAPER, linewidth=1.5)
        label = f"{words.count(result.n_rows, 'row')}, ordered by {words.scale_name(result)}"
        if len(bounds) <= result.n_rows:
            label += f" and averaged in {_MOST_COLUMNS} columns"
        look.dress(ax, label)
        ax.grid(visible=False)
        look.name_rows(ax, labels)
        ticks = np.unique(np.linspace(0, result.n_rows - 1, 5).round().astype(int))
        predictions = result.output[order[ticks], 0]
        span = predictions[-1] - predictions[0]
        ax.set_xticks(ticks + 0.5, [words.levels(p, p + span)[0] for p in predictions])
        marks = [float(f"{share * top:.1g}") for share in (-0.65, -0.15, 0, 0.15, 0.65)]
        key = look.color_key(ax, mesh, words.credit_name(result).capitalize())
        key.set_ticks(marks, labels=[words.number(mark, trim=True) for mark in marks])
    return ax


def _signed_power(power: float, values: FloatArray) -> FloatArray:
    return np.sign(values) * np.abs(values) ** power
