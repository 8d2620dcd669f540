"""Which features matter, over one row or many."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import FuncNorm

from flowshap.plots import look, rows, words
from flowshap.plots.amounts import ranked_terms, require_features
from flowshap.plots.canvas import Target, canvas, size_for_rows
from flowshap.results.explanation import Explanation
from flowshap.types import FloatArray

_MOST_COLUMNS = 400


def bar(
    result: Explanation,
    path: Target = None,
    *,
    max_display: int | None = 12,
    ax: Axes | None = None,
) -> Axes:
    """One row's credit per feature, or several rows' mean absolute credit."""
    require_features(result, "bar")
    signed = result.n_rows == 1
    bars = rows.bars_of(result, max_display)
    label = words.credit_axis(result, averaged=not signed)
    label += words.interval_note(rows.half_widths(bars), result)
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
