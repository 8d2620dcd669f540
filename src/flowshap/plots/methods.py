"""Methods set against each other, and the tables of `compare` and `sage`."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from flowshap.errors import FlowshapError, listing
from flowshap.plots import look, rows, words
from flowshap.plots.amounts import amounts, require_features, strongest, sum_of
from flowshap.plots.canvas import Target, canvas, check_target, finish, new_figure, size_for_rows
from flowshap.plots.rows import Bar
from flowshap.results.explanation import Explanation
from flowshap.results.intervals import half_width, half_width_of_sum
from flowshap.types import Frame, Name

_PANEL_WIDTH = 200
_SAGE_COLUMNS = ("feature", "importance", "error_std")
_MSEV_COLUMNS = ("approach", "msev", "error_std", "difference", "difference_std", "seconds")


def side_by_side(
    results: Mapping[str, Explanation],
    path: Target = None,
    *,
    max_display: int | None = 10,
    axes: Sequence[Axes] | None = None,
) -> list[Axes]:
    """One row's credit under several methods: a panel for each title, on one scale and with the
    features in one order. A method that has no credit for a feature leaves its place blank."""
    _require_comparable(results, axes)
    check_target(path)
    sizes: dict[Name, float] = {}
    values: dict[Name, str] = {}
    for result in results.values():
        for name, credit in zip(result.cells.names, result.credit.ravel(), strict=True):
            sizes[name] = max(sizes.get(name, 0.0), abs(float(credit)))
            values[name] = values.get(name) or words.cell(result.cells, name)
    names = list(sizes)
    shown, rest = strongest(np.array(list(sizes.values())), max_display)
    places = {names[term]: place for place, term in enumerate(shown)}
    labels = [rows.row_label(name, values[name]) for name in places]
    labels += ["sum of the others"] if len(rest) else []

    if axes is None:
        margins = sum(45 for result in results.values() if result.half_width.any())
        size = size_for_rows(labels, _PANEL_WIDTH * len(results) + margins, 80)
        axes = list(new_figure(size, path).subplots(1, len(results), squeeze=False)[0])
    for ax, (title, result) in zip(axes, results.items(), strict=True):
        _draw_panel(ax, result, places)
        ax.set_title(words.folded(words.plain(title), 24), **look.lettering(bold=True))
        look.name_rows(ax, labels)
        ax.tick_params(labelleft=ax is axes[0])
    limits = [limit for ax in axes for limit in ax.get_xlim()]
    for ax in axes:
        ax.set_xlim(min(limits), max(limits))
        finish(ax, path if ax is axes[-1] else None)
    return list(axes)


def msev(table: Frame, path: Target = None, *, ax: Axes | None = None) -> Axes:
    """The table from `fs.compare`, best first. Intervals are those of each approach's paired
    difference from the best, so one that stays clear of the dashed line is worse beyond chance."""
    _require_table(table, _MSEV_COLUMNS, "plots.msev takes the table from fs.compare")
    table = table.sort_values("msev", kind="stable")
    labels = [rows.row_label(name) for name in table["approach"]]
    scores, places = table["msev"].to_numpy(float), np.arange(len(table), dtype=float)
    with canvas(ax, path, size_for_rows(labels, 500, 70)) as ax:
        ax.axvline(scores[0], color=look.MUTED, linewidth=0.7, linestyle="--")
        rows.draw_intervals(ax, scores, places, half_width(table["difference_std"].to_numpy(float)))
        colors = [look.INK] + [look.NEUTRAL] * (len(table) - 1)
        ax.scatter(scores, places, 30, colors, linewidths=0, zorder=3)
        _write_columns(ax, table)
        look.dress(
            ax, "MSEv (lower is better), with 95% intervals. Whiskers are for the gap to the best"
        )
        look.name_rows(ax, labels)
    return ax


def importance(
    table: Frame, path: Target = None, *, max_display: int | None = 12, ax: Axes | None = None
) -> Axes:
    """The table from `fs.sage`: how much each feature lowers the loss."""
    _require_table(table, _SAGE_COLUMNS, "plots.importance takes the table from fs.sage")
    every = [
        Bar(rows.row_label(line.feature), line.importance, half_width(line.error_std))
        for line in table.itertuples()
    ]
    shown, rest = strongest(table["importance"].to_numpy(float), max_display)
    bars = [every[term] for term in shown]
    if len(rest):
        summed = sum(every[term].credit for term in rest)
        half = half_width_of_sum(rows.half_widths(every)[rest])
        bars.append(Bar(rows.rest_label(len(rest)), summed, half))
    loss = f"{table.attrs.get('loss', '')} loss".strip()
    label = f"Fall in {loss}{words.interval_note(rows.half_widths(bars))}"
    return rows.bar_chart(bars, False, label, path, ax)


def _require_table(table: Frame, columns: Sequence[str], expectation: str) -> None:
    absent = [name for name in columns if name not in getattr(table, "columns", ())]
    if absent or not len(table):
        problem = f"lacks {listing(absent)}" if absent else "is empty"
        raise FlowshapError(f"{expectation}; this one {problem}.")


def _write_columns(ax: Axes, table: Frame) -> None:
    lines = list(table.itertuples())
    columns = {
        "MSEv": [
            words.amount(line.msev, half_width(line.error_std), signed=False) for line in lines
        ],
        "gap to best": [
            words.amount(line.difference, half_width(line.difference_std)) for line in lines
        ],
        "seconds": [words.number(line.seconds, 2) for line in lines],
    }
    indent = 4.0
    for heading, texts in columns.items():
        for row, text in enumerate([heading, *texts], start=-1):
            rows.write_beside(ax, max(row, -0.8), text, bold=row < 0, indent=indent)
        indent += max(look.text_width(text) for text in [heading, *texts]) + 8


def _require_comparable(results: Mapping[str, Explanation], axes: Sequence[Axes] | None) -> None:
    if not isinstance(results, Mapping) or not results:
        raise FlowshapError(
            "plots.side_by_side takes a title for each result, such as "
            "{'marginal': first[0], 'gaussian': second[0]}."
        )
    for result in results.values():
        require_features(result, "side_by_side", one_row=True)
    if axes is not None and len(axes) != len(results):
        raise FlowshapError(f"Give one axes per result: {len(results)}, not {len(axes)}.")


def _draw_panel(ax: Axes, result: Explanation, places: Mapping[Name, int]) -> None:
    credit, half = amounts(result)
    bars, others = {}, []
    for term, name in enumerate(result.cells.names):
        if name in places:
            bars[places[name]] = Bar("", credit[term], half[term])
        else:
            others.append(term)
    if others:
        bars[len(places)] = Bar("", *sum_of(result, np.array(others)))
    rows.draw_bars(ax, list(bars.values()), True, rows=list(bars))
    rows.mark_zero(ax)
    note = words.interval_note(rows.half_widths(bars.values()), result)
    label = f"Credit ({words.scale_name(result)}){note}"
    look.dress(ax, label, characters=28)
    ax.locator_params(axis="x", nbins=4)
