"""Bars in groups: one bar for each class, or for each cohort of rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb

from flowshap.errors import FlowshapError, require_known
from flowshap.plots import dots, look, rows, words
from flowshap.plots.amounts import require_count, require_one_output
from flowshap.plots.canvas import Target, canvas
from flowshap.results.explanation import Explanation
from flowshap.results.flow import FlowExplanation
from flowshap.types import IntArray

_MOST_SERIES = 20
_MOST_VALUES = 6
"""A number with more values than this is split at its median."""
_PITCH = 11


def cohorts_of(result: Explanation | FlowExplanation, cohorts: Any) -> dict[str, IntArray]:
    """Each cohort's rows. `cohorts` is a feature's name, or a label for each row."""
    if np.ndim(cohorts) == 0:
        return _by_feature(result, cohorts)
    if isinstance(cohorts, pd.Series) and not np.array_equal(cohorts.index, result.index):
        if not (cohorts.index.is_unique and pd.Index(result.index).isin(cohorts.index).all()):
            raise FlowshapError(
                "`cohorts` is matched to the rows by its index, which must hold each row's label "
                "once. To match by position, pass cohorts.to_numpy()."
            )
        cohorts = cohorts.loc[result.index]
    if np.shape(cohorts) != (result.n_rows,):
        raise FlowshapError(
            f"`cohorts` is a feature's name, or a label for each of the {result.n_rows:,} rows; "
            f"got the shape {np.shape(cohorts)}."
        )
    labels = cohorts if isinstance(cohorts, pd.Series) else pd.Series(list(cohorts))
    codes, found = pd.factorize(labels, sort=True)
    names = [*map(words.plain, found), words.MISSING]
    return {names[code]: np.flatnonzero(codes == code) for code in np.unique(codes)}


def _by_feature(result: Explanation | FlowExplanation, name: Any) -> dict[str, IntArray]:
    cells = result.cells
    require_known([name], [n for n in cells.names if n not in cells.valueless], "a feature")
    term, title = cells.names.index(name), words.plain(name)
    codes = cells.codes[:, term]
    known = codes[~np.isnan(codes)]
    if cells.labels[term] is not None or len(np.unique(known)) <= _MOST_VALUES:
        return {f"{title} = {text}": own for text, own in dots.levels(result, term)}
    middle = min(np.quantile(known, 0.5, method="lower"), np.unique(known)[-2])
    text = words.cell(cells, name, int(np.argmax(codes == middle)))
    masks = {f"≤ {text}": codes <= middle, f"> {text}": codes > middle, "missing": np.isnan(codes)}
    return {f"{title} {side}": np.flatnonzero(mask) for side, mask in masks.items() if mask.any()}


def grouped_bars(
    series: Mapping[str, Explanation],
    title: str,
    max_display: int | None,
    path: Target,
    ax: Axes | None,
    by_class: bool = False,
) -> Axes:
    """The bars stand side by side, as means of sizes do not add up over classes or cohorts."""
    if not 0 < len(series) <= _MOST_SERIES:
        raise FlowshapError(
            f"plots.bar draws 1 to {_MOST_SERIES} classes or cohorts side by side, not "
            f"{len(series):,}. Choose some, as in result[..., :3], or merge the cohorts."
        )
    results = _alike(list(series.values()))
    first = results[0]
    signed = all(result.n_rows == 1 for result in results)
    credit = np.array([(r.credit if signed else np.abs(r.credit))[..., 0].mean(0) for r in results])
    halves = np.array([result.half_width[..., 0].mean(axis=0) for result in results])
    require_count(max_display, "max_display")
    shown = np.argsort(-np.abs(credit).max(axis=0), kind="stable")[:max_display]
    names = [first.cells.names[term] for term in shown]
    labels = [rows.row_label(n, words.cell(first.cells, n) * (signed and by_class)) for n in names]
    label = words.credit_axis(replace(first, classes=None) if by_class else first, not signed)
    label += words.interval_note(halves[:, shown], first)
    label += rows.rest_note(len(shown), credit.shape[1])
    colors = sorted(look.CATEGORIES, key=lambda c: sum(to_rgb(c)) < 1)  # dark ones hide whiskers
    if len(results) > len(colors):
        colors = [to_hex(c) for c in mpl.colormaps["turbo"](np.linspace(0.05, 0.95, len(results)))]
    key = [(rows.row_label(name), color) for name, color in zip(series, colors, strict=False)]
    width = 420 + max(map(look.text_width, labels)) + max(look.text_width(text) for text, _ in key)
    lines = max(len(results), *(text.count("\n") + 1 for text in labels))
    height = 50 + max(len(labels) * _PITCH * (lines + 0.8), 2 * _PITCH * (len(key) + 1))
    with canvas(ax, path, (width, height)) as ax:
        thickness = 1 / (len(results) + 0.8)
        for number, (_, color) in enumerate(key):
            y = np.arange(len(shown)) + thickness * (number - (len(results) - 1) / 2)
            own, half = credit[number, shown], halves[number, shown]
            ax.barh(y, own, 0.9 * thickness, color=color, linewidth=0)
            rows.draw_intervals(ax, own, y, half)
            for row, amount, margin in zip(y, own, half, strict=True):
                rows.write_beside(ax, row, words.amount(amount, margin, signed))
        rows.mark_zero(ax)
        look.dress(ax, label)
        look.name_rows(ax, labels)
        indent = max(look.text_width(text.get_text(), look.SMALL_SIZE) for text in ax.texts)
        look.legend(ax, title, key, indent + 6)
    return ax


def _alike(results: list[Explanation]) -> list[Explanation]:
    """With their terms in one order."""
    first = results[0]
    for result in results:
        require_one_output(result, "bar")
        if {*result.cells.names} != {*first.cells.names} or result.scale != first.scale:
            raise FlowshapError("Bars side by side need results with the same terms and scale.")
    orders = ([r.cells.names.index(name) for name in first.cells.names] for r in results)
    return [
        replace(result, **result._terms(order), cells=result.cells.select(first.cells.names))
        for result, order in zip(results, orders, strict=True)
    ]
