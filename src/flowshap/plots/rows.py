"""The pieces of a plot that has one row per feature."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from flowshap.plots import look, words
from flowshap.plots.amounts import amounts, ranked_terms, sum_of
from flowshap.plots.canvas import Target, canvas, size_for_rows
from flowshap.results.explanation import Explanation
from flowshap.types import FloatArray

BAR_HEIGHT = 0.64

_LABEL_CHARACTERS = 40


@dataclass(frozen=True)
class Bar:
    label: str
    credit: float
    half_width: float = 0.0


def half_widths(bars: Iterable[Bar]) -> FloatArray:
    return np.array([bar.half_width for bar in bars])


def row_label(name: object, value: str = "") -> str:
    text = words.plain(name) + (f" = {value}" if value else "")
    return words.folded(text, _LABEL_CHARACTERS)


def rest_label(how_many: int) -> str:
    return f"sum of {words.count(how_many, 'other')}"


def rest_note(n_shown: int, n_terms: int) -> str:
    """To follow the label of an axis, where the weaker terms are left out."""
    return f". The {n_shown:,} strongest of {n_terms:,}" if n_shown < n_terms else ""


def bars_of(result: Explanation, max_display: int | None) -> list[Bar]:
    """The strongest features, then the sum of the rest. One row's labels hold its values."""
    credit, half_width = amounts(result)
    shown, rest = ranked_terms(result, max_display)
    bars = []
    for term in shown:
        name = result.cells.names[term]
        value = words.cell(result.cells, name) if result.n_rows == 1 else ""
        bars.append(Bar(row_label(name, value), credit[term], half_width[term]))
    if len(rest):
        bars.append(Bar(rest_label(len(rest)), *sum_of(result, rest)))
    return bars


def bar_chart(bars: Sequence[Bar], signed: bool, label: str, path: Target, ax: Axes | None) -> Axes:
    labels = [bar.label for bar in bars]
    with canvas(ax, path, size_for_rows(labels)) as ax:
        draw_bars(ax, bars, signed)
        mark_zero(ax)
        look.dress(ax, label)
        look.name_rows(ax, labels)
    return ax


def draw_bars(
    ax: Axes,
    bars: Sequence[Bar],
    signed: bool,
    starts: FloatArray | float = 0.0,
    rows: Sequence[int] | None = None,
) -> None:
    """Bars with their 95% intervals, and their amounts in a column on the right."""
    rows = range(len(bars)) if rows is None else rows
    credit = np.array([bar.credit for bar in bars])
    colors = [look.sign_color(value) if signed else look.NEUTRAL for value in credit]
    ax.use_sticky_edges = not signed
    ax.barh(rows, credit, BAR_HEIGHT, left=starts, color=colors, linewidth=0)
    draw_intervals(ax, starts + credit, np.array(rows), half_widths(bars))
    for row, bar in zip(rows, bars, strict=True):
        write_beside(ax, row, words.amount(bar.credit, bar.half_width, signed))


def draw_intervals(ax: Axes, x: FloatArray, y: FloatArray, half_width: FloatArray) -> None:
    drawn = half_width > 0
    if drawn.any():
        style = {"ecolor": look.INK, "elinewidth": 0.8, "capsize": 2, "capthick": 0.8}
        ax.errorbar(x[drawn], y[drawn], xerr=half_width[drawn], fmt="none", **style)  # type: ignore[arg-type]


def write_beside(ax: Axes, row: float, text: str, bold: bool = False, indent: float = 0) -> None:
    ax.annotate(
        text,
        (1, row),
        (6 + indent, 0),
        xycoords=ax.get_yaxis_transform(),
        textcoords="offset points",
        va="center",
        annotation_clip=False,
        **look.lettering(look.SMALL_SIZE, bold=bold),
    )


def mark_zero(ax: Axes) -> None:
    ax.axvline(0, color=look.MUTED, linewidth=0.7, zorder=0.9)
