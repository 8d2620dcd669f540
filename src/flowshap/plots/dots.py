"""The pieces of a plot that has a dot per row."""

from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgba

from flowshap.plots import look, rows, words
from flowshap.results.base import Result
from flowshap.types import FloatArray, IntArray

# Not the colours of the signs, as these stand for a feature's value.
VALUES = ListedColormap(mpl.colormaps["viridis"](np.linspace(0.05, 0.92, 256)))
_SWARM_BINS = 100
SWARM_SPREAD = 0.36
_VECTOR_DOTS = 300


@dataclass(frozen=True)
class Swarm:
    label: str
    credit: FloatArray
    colors: FloatArray
    half_width: FloatArray | None = None


def one_color(n_rows: int) -> FloatArray:
    return np.tile(to_rgba(look.NEUTRAL), (n_rows, 1))


def value_colors(values: FloatArray) -> tuple[FloatArray, tuple[float, float]]:
    """A colour per row, and the values at the ends of the scale, which outliers don't stretch."""
    known = values[np.isfinite(values)]
    low, high = np.percentile(known, [5, 95], method="nearest") if len(known) else (0, 1)
    if low == high:
        low, high = known.min(), known.max()
    colors = VALUES((values - low) / (high - low) if high > low else np.full(len(values), 0.5))
    colors[np.isnan(values)] = to_rgba(look.RULE)
    return colors, (float(low), float(high))


def missing_note(values: FloatArray, grey_labels: bool = False) -> str:
    meaning = "missing, or another label" if grey_labels else "missing"
    return f" (grey: {meaning})" if np.isnan(values).any() else ""


def levels(result: Result, term: int) -> list[tuple[str, IntArray]]:
    """Each level's label and rows, the most frequent first."""
    _, level_of_row, counts = np.unique(
        result.cells.codes[:, term], return_inverse=True, return_counts=True
    )
    members = np.split(np.argsort(level_of_row, kind="stable"), np.cumsum(counts)[:-1])
    name = result.cells.names[term]
    found = [(words.cell(result.cells, name, int(chosen[0])), chosen) for chosen in members]
    return sorted(found, key=lambda level: -len(level[1]))


def draw_swarms(ax: Axes, swarms: list[Swarm], label: str) -> None:
    span = max(s.credit.max() for s in swarms) - min(s.credit.min() for s in swarms) or 1.0
    n_rows = max(len(swarm.credit) for swarm in swarms)
    for row, swarm in enumerate(swarms):
        y = row + _swarm_offsets(swarm.credit / span)
        seen = uncovered(swarm.credit / span * 500, y * 40)
        if swarm.half_width is not None and swarm.half_width.any():
            x, half = swarm.credit[seen], swarm.half_width[seen]
            ax.hlines(y[seen], x - half, x + half, **interval_style(n_rows))
        ax.scatter(swarm.credit[seen], y[seen], c=swarm.colors[seen], **dot_style(n_rows))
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
    return steps * SWARM_SPREAD / max(np.abs(steps).max(), 4)  # type: ignore[no-any-return]


def uncovered(x: FloatArray, y: FloatArray) -> IntArray:
    """One dot for each cell of a grid much finer than a dot. The others would be hidden, and
    would only slow the drawing. They come shuffled, so that no colour tends to lie on top."""
    shuffled = np.random.default_rng(1).permutation(len(x))
    cells = (np.round(x) + 1j * np.round(y))[shuffled]
    return shuffled[np.sort(np.unique(cells, return_index=True)[1])]


def dot_style(n_rows: int) -> dict[str, Any]:
    area = float(np.clip(150 / np.sqrt(n_rows), 4, 16))
    return {"s": area, "linewidths": 0, "zorder": 2, "rasterized": n_rows > _VECTOR_DOTS}


def interval_style(n_rows: int) -> dict[str, Any]:
    return {"color": look.RULE, "linewidth": 0.6, "zorder": 1, "rasterized": n_rows > _VECTOR_DOTS}
