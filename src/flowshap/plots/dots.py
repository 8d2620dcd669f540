"""Plots with a dot per row, which show how credit follows a feature's value."""

from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, to_rgba

from flowshap.core.errors import FlowshapError, require_known
from flowshap.core.types import FloatArray, IntArray, Name
from flowshap.plots import look, rows, words
from flowshap.plots.amounts import amounts, require_features, strongest
from flowshap.plots.canvas import Target, canvas, size_for_rows
from flowshap.results.base import Z95
from flowshap.results.explanation import Explanation

# Not the colours of the signs, as these stand for a feature's value.
_VALUES = ListedColormap(mpl.colormaps["viridis"](np.linspace(0.05, 0.92, 256)))
_SWARM_WIDTH = 380
_SWARM_BINS = 100
_SWARM_SPREAD = 0.36
_MOST_LEVELS = 25
_VECTOR_DOTS = 300


@dataclass(frozen=True)
class _Swarm:
    label: str
    credit: FloatArray
    colors: FloatArray
    error: FloatArray | None = None


def beeswarm(
    result: Explanation,
    path: Target = None,
    *,
    max_display: int | None = 12,
    ax: Axes | None = None,
) -> Axes:
    """Every row's credit for each feature. Numbers are coloured from low to high, and categories
    are named at their mean credit, the most frequent first, as far as there is room."""
    require_features(result, "beeswarm")
    cells, credit = result.cells, result.credit[..., 0]
    shown, rest = strongest(amounts(result)[0], max_display)
    numeric = [
        t for t in shown if cells.labels[t] is None and cells.names[t] not in cells.valueless
    ]
    uncolored = _one_color(result.n_rows)
    swarms = [
        _Swarm(
            rows.row_label(cells.names[term]),
            credit[:, term],
            _value_colors(cells.codes[:, term])[0] if term in numeric else uncolored,
        )
        for term in shown
    ]
    if len(rest):
        swarms.append(_Swarm(rows.rest_label(len(rest)), credit[:, rest].sum(axis=1), uncolored))
    labels = [swarm.label for swarm in swarms]
    size = size_for_rows(labels, _SWARM_WIDTH + 60, 50 + 9 * len(labels))
    with canvas(ax, path, size) as ax:
        _draw_swarms(ax, swarms, words.credit_axis(result))
        for row, term in enumerate(shown):
            if cells.labels[term] is not None:
                _name_levels(ax, result, term, row)
        if numeric:
            gaps = np.isnan(cells.codes[:, numeric]).any()
            label = "Feature value" + (" (pale grey: missing)" if gaps else "")
            key = look.color_key(ax, ScalarMappable(cmap=_VALUES), label)
            key.set_ticks([0, 1], labels=["low", "high"])
    return ax


def scatter(
    result: Explanation,
    path: Target = None,
    *,
    feature: Name | None = None,
    color: Name | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One feature's credit against its value: by default, the strongest that has values.
    `color` names a second feature to colour the dots by."""
    require_features(result, "scatter")
    cells = result.cells
    valued = [name for name in cells.names if name not in cells.valueless]
    if not valued:
        raise FlowshapError("Groups and edges have no values to plot against. Use plots.beeswarm.")
    require_known([n for n in (feature, color) if n is not None], valued, "a feature with values")
    if feature is None:
        sizes = dict(zip(cells.names, np.abs(amounts(result)[0]), strict=True))
        feature = max(valued, key=sizes.__getitem__)
    term = cells.names.index(feature)
    colors = _one_color(result.n_rows)
    if color is not None:
        colors, span = _value_colors(cells.codes[:, cells.names.index(color)])
    label = words.credit_axis(result) + rows.interval_note(result.error[:, term, 0])
    by_level = [] if cells.labels[term] is None else _level_swarms(result, term, colors)
    size = size_for_rows([swarm.label for swarm in by_level], 400, 70) if by_level else (420, 290)
    with canvas(ax, path, size) as ax:
        if by_level:
            _draw_swarms(ax, by_level, label)
            ax.set_title(rows.row_label(feature), loc="left", **look.lettering(bold=True))
        else:
            _draw_against_numbers(ax, result, term, colors, label)
        if color is not None:
            _explain_colors(ax, result, color, span)
    return ax


def _one_color(n_rows: int) -> FloatArray:
    return np.tile(to_rgba(look.NEUTRAL), (n_rows, 1))


def _value_colors(values: FloatArray) -> tuple[FloatArray, tuple[float, float]]:
    """A colour per row, and the values at the ends of the scale, which outliers don't stretch."""
    known = values[np.isfinite(values)]
    low, high = np.percentile(known, [5, 95], method="nearest") if len(known) else (0, 1)
    if low == high:
        low, high = known.min(), known.max()
    colors = _VALUES((values - low) / (high - low) if high > low else np.full(len(values), 0.5))
    colors[np.isnan(values)] = to_rgba(look.RULE)
    return colors, (float(low), float(high))


def _explain_colors(ax: Axes, result: Explanation, name: Name, span: tuple[float, float]) -> None:
    term = result.cells.names.index(name)
    codes = result.cells.codes[:, term]
    note = " (pale grey: missing)" if np.isnan(codes).any() else ""
    scale = ScalarMappable(mpl.colors.Normalize(*span), _VALUES)
    key = look.color_key(ax, scale, rows.row_label(name) + note)
    labels = result.cells.labels[term]
    if labels is not None:
        seen = np.unique(codes[(codes >= span[0]) & (codes <= span[1])])
        seen = seen[:: len(seen) // _MOST_LEVELS + 1]
        texts = [rows.row_label(labels[int(code)]) for code in seen]
        key.set_ticks(seen.tolist(), labels=texts, **look.lettering(look.SMALL_SIZE, look.MUTED))


def _levels(result: Explanation, term: int) -> list[tuple[str, IntArray]]:
    """Each level's label and rows, the most frequent first."""
    _, level_of_row, counts = np.unique(
        result.cells.codes[:, term], return_inverse=True, return_counts=True
    )
    members = np.split(np.argsort(level_of_row, kind="stable"), np.cumsum(counts)[:-1])
    name = result.cells.names[term]
    levels = [(words.cell(result.cells, name, int(chosen[0])), chosen) for chosen in members]
    return sorted(levels, key=lambda level: -len(level[1]))


def _level_swarms(result: Explanation, term: int, colors: FloatArray) -> list[_Swarm]:
    credit, error = result.credit[:, term, 0], result.error[:, term, 0]
    levels = _levels(result, term)
    shown = sorted(levels[:_MOST_LEVELS], key=lambda level: -credit[level[1]].mean())
    if rare := [members for _, members in levels[_MOST_LEVELS:]]:
        shown.append((words.count(len(rare), "rarer level"), np.concatenate(rare)))
    return [_Swarm(rows.row_label(text), credit[i], colors[i], error[i]) for text, i in shown]


def _name_levels(ax: Axes, result: Explanation, term: int, row: int) -> None:
    left, right = ax.get_xlim()
    width = ax.bbox.width * look.POINTS_PER_INCH / ax.figure.dpi
    unit = (right - left) / min(width, _SWARM_WIDTH)
    taken: list[tuple[float, float]] = []
    for text, members in _levels(result, term)[:_MOST_LEVELS]:
        mean = result.credit[members, term, 0].mean()
        half = (look.text_width(text, look.TINY_SIZE) / 2 + 2) * unit
        x = min(max(mean, left + half), right - half)
        if 2 * half < right - left and all(abs(x - other) > half + room for other, room in taken):
            taken.append((x, half))
            ax.vlines(mean, row - _SWARM_SPREAD, row, color=look.INK, linewidth=0.5)
            style = look.lettering(look.TINY_SIZE)
            ax.text(x, row - _SWARM_SPREAD - 0.04, text, ha="center", in_layout=False, **style)


def _draw_swarms(ax: Axes, swarms: list[_Swarm], label: str) -> None:
    span = max(s.credit.max() for s in swarms) - min(s.credit.min() for s in swarms) or 1.0
    n_rows = max(len(swarm.credit) for swarm in swarms)
    for row, swarm in enumerate(swarms):
        y = row + _swarm_offsets(swarm.credit / span)
        seen = _uncovered(swarm.credit / span * 500, y * 40)
        if swarm.error is not None and swarm.error.any():
            x, reach = swarm.credit[seen], Z95 * swarm.error[seen]
            ax.hlines(y[seen], x - reach, x + reach, **_interval_style(n_rows))
        ax.scatter(swarm.credit[seen], y[seen], c=swarm.colors[seen], **_dot_style(n_rows))
    rows.mark_zero(ax)
    look.dress(ax, label)
    look.name_rows(ax, [swarm.label for swarm in swarms])
    ax.set_ylim(top=-0.75)


def _swarm_offsets(x: FloatArray) -> FloatArray:
    """Dots at about the same place step aside in turns, in an order unrelated to the rows'."""
    shuffled = np.random.default_rng(0).permutation(len(x))
    bins = np.round(x * _SWARM_BINS)
    order = shuffled[np.argsort(bins[shuffled], kind="stable")]
    rank = np.empty(len(x))
    rank[order] = np.arange(len(x)) - np.searchsorted(bins[order], bins[order])
    steps = np.ceil(rank / 2) * np.where(rank % 2, 1, -1)
    return steps * _SWARM_SPREAD / max(np.abs(steps).max(), 4)  # type: ignore[no-any-return]


def _uncovered(x: FloatArray, y: FloatArray) -> IntArray:
    """One dot for each cell of a grid much finer than a dot. The others would be hidden, and
    would only slow the drawing. They come shuffled, so that no colour tends to lie on top."""
    shuffled = np.random.default_rng(1).permutation(len(x))
    cells = (np.round(x) + 1j * np.round(y))[shuffled]
    return shuffled[np.sort(np.unique(cells, return_index=True)[1])]


def _dot_style(n_rows: int) -> dict[str, Any]:
    area = float(np.clip(150 / np.sqrt(n_rows), 4, 16))
    return {"s": area, "linewidths": 0, "zorder": 2, "rasterized": n_rows > _VECTOR_DOTS}


def _interval_style(n_rows: int) -> dict[str, Any]:
    return {"color": look.RULE, "linewidth": 0.6, "zorder": 1, "rasterized": n_rows > _VECTOR_DOTS}


def _draw_against_numbers(
    ax: Axes, result: Explanation, term: int, colors: FloatArray, label: str
) -> None:
    x = result.cells.codes[:, term].copy()
    credit, reach = result.credit[:, term, 0], Z95 * result.error[:, term, 0]
    missing = ~np.isfinite(x)
    known = np.unique(x[~missing])
    low, high = (known[0], known[-1]) if len(known) else (0.0, 0.0)
    span = high - low or 1.0
    aside = low - 0.16 * span
    x[missing] = aside + 0.025 * span * np.random.default_rng(0).uniform(-1, 1, missing.sum())
    seen = _uncovered(x / span * 500, credit / (np.ptp(credit) or 1.0) * 350)
    if reach.any():
        ends = (credit - reach)[seen], (credit + reach)[seen]
        ax.vlines(x[seen], *ends, **_interval_style(result.n_rows))
    ax.scatter(x[seen], credit[seen], c=colors[seen], **_dot_style(result.n_rows))
    ax.axhline(0, color=look.MUTED, linewidth=0.7, zorder=0.9)
    look.dress(ax, rows.row_label(result.cells.names[term]))
    ax.grid(axis="y", color=look.GRID, linewidth=0.6)
    ax.set_ylabel("\n".join(words.wrapped(label, 48)), **look.lettering())
    if len(known) <= 6:
        ax.set_xticks(known, [words.number(v, words.VALUE_DIGITS, trim=True) for v in known])
    if missing.any():
        ticks = [tick for tick in ax.get_xticks() if low - 0.03 * span <= tick <= high]
        texts = [words.number(round(tick / span, 9) * span, 6, trim=True) for tick in ticks]
        ax.set_xticks([aside, *ticks], [words.MISSING, *texts])
        ax.axvline(low - 0.08 * span, color=look.RULE, linewidth=0.7, linestyle=":")
