"""One mechanism against the data, in slices of one of its causes.

Dots are the data. Lines are the same figures for values that the mechanism draws from the same
rows' causes, so the two meet wherever it is right, whatever the other causes do.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from matplotlib.transforms import Affine2D, ScaledTranslation, blended_transform_factory

from flowshap.data.encoding import commonest
from flowshap.data.schema import Column
from flowshap.errors import require_known
from flowshap.graph.replay import Replay
from flowshap.plots import look, rows, times, words
from flowshap.plots.canvas import Target, canvas
from flowshap.types import BoolArray, FloatArray, Name

_MOST_SLICES, _ROWS_IN_A_SLICE, _FEWEST_FOR_QUANTILES = 15, 60, 10
_QUANTILES = {"90th percentile": 0.9, "median": 0.5, "10th percentile": 0.1}
_STRIP_GAP, _STRIP_HEIGHT = 16, 68
_HEAVY_MASS = 0.3
"""A value with this share of the rows would hide the others' quantiles, so it gets a strip."""


@dataclass(frozen=True)
class _Slices:
    members: list[BoolArray]
    places: FloatArray
    labels: list[str] | None


def mechanism(
    replay: Replay, path: Target = None, *, cause: Name | None = None, ax: Axes | None = None
) -> Axes:
    """`cause` is by default the one along which the node changes most."""
    node, causes = replay.node, {column.name: column for column in replay.causes}
    require_known([] if cause is None else [cause], causes, f"a cause of {node.name!r}")
    sliced = {n: _slices(causes[n], c) for n, c in zip(causes, replay.cause_cells, strict=True)}
    cause = max(sliced, key=lambda n: _contrast(replay, sliced[n])) if cause is None else cause
    slices, (common,) = sliced[cause], commonest(replay.observed, 1)
    has_mass = not node.categorical and np.mean(replay.observed == common) >= _HEAVY_MASS
    with canvas(ax, path, (520, 300 + 70 * has_mass + 50 * bool(slices.labels))) as ax:
        name = rows.row_label(node.name)
        if node.categorical:
            levels = commonest(replay.observed, len(look.CATEGORIES))
            _draw_shares(ax, replay, slices, levels[-1:] if len(levels) == 2 else levels)
        elif has_mass:
            _draw_quantiles(ax, replay, slices, f"{name}, where not {_text(node, common)}", common)
            top = _strip_above(ax)
            _draw_shares(top, replay, slices, np.array([common]))
            top.tick_params(labelbottom=False)
        else:
            _draw_quantiles(ax, replay, slices, name, np.nan)
        ax.set_xlabel(rows.row_label(cause), **look.lettering())
        if slices.labels:
            slant: Any = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
            slant = slant if sum(map(len, slices.labels)) > 50 else {}
            ax.set_xticks(slices.places, slices.labels, **look.lettering(look.SMALL_SIZE), **slant)
            ax.set_xlim(-0.6, len(slices.labels) - 0.4)
        elif measure := causes[cause].times:
            ax.set_xticks(*times.ticks(measure, slices.places[0], slices.places[-1]))
        title = f"{name}: the data (dots) and the {replay.kind} mechanism (lines)"
        above = 6 + (_STRIP_GAP + _STRIP_HEIGHT) * has_mass
        ax.set_title(
            words.folded(title, 70), loc="left", y=1, pad=above, **look.lettering(bold=True)
        )
    return ax


def _strip_above(ax: Axes) -> Axes:
    """Its height is fixed in points, so that a layout can make room for it."""
    points = Affine2D().scale(1 / look.POINTS_PER_INCH) + ax.figure.dpi_scale_trans
    axes: Any = ax.transAxes
    place = blended_transform_factory(axes, points + ScaledTranslation(0, 1, axes))
    return ax.inset_axes((0, _STRIP_GAP, 1, _STRIP_HEIGHT), transform=place, sharex=ax)


def _slices(cause: Column, cells: FloatArray) -> _Slices:
    if cause.categorical:
        levels = commonest(cells, _MOST_SLICES)
        labels = [words.folded(_text(cause, level), 24) for level in levels]
        return _Slices([cells == level for level in levels], 1.0 * np.arange(len(levels)), labels)
    n_slices = np.clip(len(cells) // _ROWS_IN_A_SLICE, 3, _MOST_SLICES)
    ends = np.quantile(cells, np.arange(1, n_slices) / n_slices, method="lower")
    number = ends.searchsorted(cells)
    members = [number == each for each in np.unique(number)]
    return _Slices(members, np.array([np.median(cells[own]) for own in members]), None)


def _contrast(replay: Replay, slices: _Slices) -> float:
    """How much the slices differ in the share of rows up to each of the node's deciles."""
    below = replay.observed <= np.quantile(replay.observed, np.arange(1, 10) / 10)[:, None]
    below = below - below.mean(axis=1, keepdims=True)
    return float(sum((below[:, own].sum(axis=1) ** 2).sum() / own.sum() for own in slices.members))


def _draw_shares(ax: Axes, replay: Replay, slices: _Slices, levels: FloatArray) -> None:
    for level, color in zip(levels, look.CATEGORIES, strict=False):
        real, drawn = (
            [np.mean(values[..., own] == level) for own in slices.members]
            for values in (replay.observed, replay.drawn)
        )
        _draw_pair(ax, slices, real, drawn, color)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    key = [rows.row_label(_text(replay.node, level)) for level in levels]
    _dress(ax, "Share of rows")
    look.legend(ax, rows.row_label(replay.node.name), list(zip(key, look.CATEGORIES, strict=False)))


def _draw_quantiles(ax: Axes, replay: Replay, slices: _Slices, label: str, apart: float) -> None:
    def quantiles(values: FloatArray) -> FloatArray:
        values = values[values != apart]
        enough = len(values) >= _FEWEST_FOR_QUANTILES
        return np.quantile(values, list(_QUANTILES.values())) if enough else np.full(3, np.nan)

    real, drawn = (
        np.array([quantiles(values[..., own]) for own in slices.members]).T
        for values in (replay.observed, replay.drawn)
    )
    key = list(zip(_QUANTILES, (look.POSITIVE, look.INK, look.NEGATIVE), strict=True))
    for one, other, (_, color) in zip(real, drawn, key, strict=True):
        _draw_pair(ax, slices, one, other, color)
    if measure := replay.node.times:
        ax.set_yticks(*times.ticks(measure, *ax.get_ylim()))
    _dress(ax, label)
    look.legend(ax, "", key)


def _draw_pair(ax: Axes, slices: _Slices, real: Any, drawn: Any, color: str) -> None:
    if slices.labels:
        ax.hlines(drawn, slices.places - 0.35, slices.places + 0.35, color=color, linewidth=1.3)
    else:
        ax.plot(slices.places, drawn, color=color, linewidth=1.3)
    ax.plot(slices.places, real, "o", color=color, markersize=4.5, markeredgecolor=look.PAPER)


def _dress(ax: Axes, y_label: str) -> None:
    look.dress(ax, "")
    ax.grid(visible=False)
    ax.grid(axis="y", color=look.GRID, linewidth=0.6)
    ax.set_ylabel(words.folded(y_label, 45), **look.lettering())


def _text(column: Column, cell: float) -> str:
    label = column.label(cell)
    if isinstance(label, float):
        return words.datum(label)
    return words.plain(words.time(label) if column.times else label)
