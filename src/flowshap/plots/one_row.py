"""How one row's credits lead from the base to its prediction."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Polygon

from flowshap.errors import FlowshapError
from flowshap.plots import look, rows, words
from flowshap.plots.amounts import adds_up, counts_twice, require_features
from flowshap.plots.canvas import Target, canvas, size_for_rows
from flowshap.plots.rows import Bar
from flowshap.results.explanation import Explanation
from flowshap.results.intervals import half_width_of_sum

_FORCE_WIDTH = 400.0
_FORCE_LINE = 13.0
_FORCE_BAR = 16.0
_CHEVRON = 4.0


def waterfall(
    result: Explanation,
    path: Target = None,
    *,
    max_display: int | None = 10,
    ax: Axes | None = None,
) -> Axes:
    """One row's credits as steps from the base to the prediction, the strongest first."""
    bars = _steps(result, "waterfall", max_display)
    base, prediction = result.base[0], result.output[0, 0]
    stops = base + np.cumsum([0, *(bar.credit for bar in bars)])
    start, end = map(rows.row_label, result.ends)
    labels = [start, *(bar.label for bar in bars), end]
    last = len(labels) - 1
    with canvas(ax, path, size_for_rows(labels)) as ax:
        places = np.arange(last)
        ax.vlines(stops, places, places + 1, color=look.MUTED, linewidth=0.6, zorder=0.9)
        rows.draw_bars(ax, bars, True, stops[:-1], range(1, last))
        ax.plot([base, prediction], [0, last], "o", color=look.INK, markersize=4.5)
        for row, text in zip((0, last), words.levels(base, prediction), strict=True):
            rows.write_beside(ax, row, text, bold=True)
        look.dress(ax, _output_axis(result, bars))
        look.name_rows(ax, labels)
        for row in (0, last):
            ax.get_yticklabels()[row].set_fontweight("bold")
    return ax


def force(
    result: Explanation, path: Target = None, *, max_display: int | None = 8, ax: Axes | None = None
) -> Axes:
    """One row's credits as forces that meet at the prediction: those that raise it push from the
    left, and those that lower it from the right."""
    bars = _steps(result, "force", max_display)
    base, prediction = result.base[0], result.output[0, 0]
    room = np.inf if ax is None else look.width_of(ax)
    span = sum(abs(bar.credit) for bar in bars) or abs(base) or 1.0
    unit = span / min(_FORCE_WIDTH, 0.45 * room)
    sides = [[bar for bar in bars if bar.credit * sign > 0] for sign in (1, -1)]
    reach = [_reach(side, unit) for side in sides]
    depth = _FORCE_BAR + _FORCE_LINE * (max(map(len, sides)) + 0.6)
    with canvas(ax, path, (sum(reach) + 20, depth + 90)) as ax:
        for side in sides:
            _draw_forces(ax, side, prediction, unit, look.SMALL_SIZE * min(1, room / sum(reach)))
        _mark_levels(ax, base, prediction, *map(words.plain, result.ends))
        look.dress(ax, _output_axis(result, bars))
        ax.grid(visible=False)
        ax.set(xlim=(prediction - reach[0] * unit, prediction + reach[1] * unit))
        ax.set(ylim=(depth, -34), yticks=[])
    return ax


def _steps(result: Explanation, plot: str, max_display: int | None) -> list[Bar]:
    """Bars that sum to the prediction less the base, also when features were sliced away."""
    require_features(result, plot, one_row=True)
    if counts_twice(result):
        raise FlowshapError(
            f"The {words.credit_name(result)} does not add up to the prediction, as plots.{plot} "
            "needs. Use plots.bar, or pass flow.direct() or flow.sources()."
        )
    bars = rows.bars_of(result, max_display)
    if not adds_up(result):
        gap = result.output[0, 0] - result.base[0] - result.credit.sum()
        half = half_width_of_sum(result.half_width) + result.whole_half_width[0]
        bars.append(Bar("features left out", gap, half))
    return bars


def _output_axis(result: Explanation, bars: list[Bar]) -> str:
    name = "mean " * bool(result.compared) + words.scale_name(result)
    view = f", by {words.credit_name(result)}" if "view" in result.info else ""
    return name[0].upper() + name[1:] + view + words.interval_note(rows.half_widths(bars), result)


def _force_label(bar: Bar) -> str:
    name = bar.label.replace("\n", " ")
    return f"{name}:  {words.amount(bar.credit, bar.half_width)}"


def _reach(side: list[Bar], unit: float) -> float:
    """How many points one side's bars and labels extend from the prediction."""
    reach = far = 0.0
    for bar in side:
        length = abs(bar.credit) / unit
        label = look.text_width(_force_label(bar), look.SMALL_SIZE)
        reach = max(reach, far + length / 2 + label + 10)
        far += length
    return max(reach, far + 50)


def _draw_forces(
    ax: Axes, side: list[Bar], prediction: float, unit: float, text_size: float
) -> None:
    """Chevrons from the prediction outwards. Their labels step up, so that no leaders cross."""
    near, point = prediction, 0.0
    for rank, bar in enumerate(side):
        far, sign, color = near - bar.credit, np.sign(bar.credit), look.sign_color(bar.credit)
        notch = sign * min(_CHEVRON * unit, abs(bar.credit) / 2)
        middle = _FORCE_BAR / 2
        front = [(near, 0), (near + point, middle), (near, _FORCE_BAR)]
        back = [(far, _FORCE_BAR), (far + notch, middle), (far, 0)]
        ax.add_patch(Polygon(front + back, facecolor=color, edgecolor=look.PAPER, linewidth=0.7))
        x, y = (near + far) / 2, _FORCE_BAR + _FORCE_LINE * (len(side) - rank)
        ax.plot([x, x, x - sign * 3 * unit], [_FORCE_BAR, y, y], color=color, linewidth=0.6)
        ax.text(
            x - sign * 6 * unit,
            y,
            _force_label(bar),
            ha="right" if sign > 0 else "left",
            va="center",
            **look.lettering(text_size),
        )
        near, point = far, notch


def _mark_levels(ax: Axes, base: float, prediction: float, start: str, end: str) -> None:
    base_text, prediction_text = words.levels(base, prediction)
    ax.vlines([base, prediction], [-4, -18], [0, _FORCE_BAR], [look.MUTED, look.INK], linewidth=0.9)
    backing = {"facecolor": look.PAPER, "linewidth": 0, "pad": 1}
    style = look.lettering(color=look.MUTED)
    ax.text(base, -6, f"{start} {base_text}", ha="center", bbox=backing, **style)
    style = look.lettering(bold=True)
    ax.text(prediction, -20, f"{end} {prediction_text}", ha="center", **style)
