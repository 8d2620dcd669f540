"""The scatter plot: how one feature's credit follows its value."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba

from flowshap.data.quantities import Quantity
from flowshap.errors import FlowshapError, require_known
from flowshap.plots import dots, look, rows, times, words
from flowshap.plots.amounts import amounts, require_features, require_one_output
from flowshap.plots.canvas import Target, canvas, size_for_rows
from flowshap.plots.edges import edge_as_feature
from flowshap.plots.pairs import partner_of
from flowshap.results.explanation import Explanation
from flowshap.results.flow import FlowExplanation
from flowshap.types import Edge, FloatArray, Name

_MOST_LEVELS = 25


def scatter(
    result: Explanation | FlowExplanation,
    path: Target = None,
    *,
    feature: Name | None = None,
    edge: Edge | str | None = None,
    color: Name | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One feature's credit against its value: by default, the strongest that has values.
    `color` names a second feature to colour the dots by, or is "auto" for the one that interacts
    with it most. Of a flow it draws an `edge`, or a `feature`'s edge into the model, against the
    value of the cause; an edge from noise or a group is drawn against its effect's."""
    if edge is not None and (feature is not None or not isinstance(result, FlowExplanation)):
        raise FlowshapError("`edge` is for a flow, and takes the place of `feature`.")
    if isinstance(result, FlowExplanation):
        require_one_output(result, "scatter")
        result, feature = edge_as_feature(result, feature if edge is None else edge)
    require_features(result, "scatter")
    cells = result.cells
    valued = [name for name in cells.names if name not in cells.valueless]
    if not valued:
        raise FlowshapError("Groups and edges have no values to plot against. Use plots.beeswarm.")
    automatic = color == "auto" and color not in valued
    color = None if automatic else color
    require_known([n for n in (feature, color) if n is not None], valued, "a feature with values")
    if feature is None:
        sizes = dict(zip(cells.names, np.abs(amounts(result)[0]), strict=True))
        feature = max(valued, key=sizes.__getitem__)
    term = cells.names.index(feature)
    if automatic and (partner := partner_of(result, term)) is not None:
        color = cells.names[partner]
    colors = dots.one_color(result.n_rows)
    if color is not None:
        colors, explain_colors = _coloring(result, color)
    label = words.credit_axis(result) + words.interval_note(result.half_width[:, term, 0], result)
    by_level = [] if cells.labels[term] is None else _level_swarms(result, term, colors)
    size = (400.0 if color is None else 450.0, 300.0)
    if by_level:
        least_rows = 2 if color is None else 2 * look.ROWS_BESIDE_A_KEY
        size = size_for_rows([swarm.label for swarm in by_level], size[0], 70, least_rows)
    if color is not None:
        key = [color, *(cells.labels[cells.names.index(color)] or ())]
        size = (size[0] + max(look.text_width(rows.row_label(text)) for text in key), size[1])
    with canvas(ax, path, size) as ax:
        if by_level:
            dots.draw_swarms(ax, by_level, label)
            ax.set_title(rows.row_label(feature), loc="left", **look.lettering(bold=True))
        else:
            _draw_against_numbers(ax, result, term, colors, label)
        if color is not None:
            explain_colors(ax)
    return ax


def _coloring(result: Explanation, name: Name) -> tuple[FloatArray, Callable[[Axes], object]]:
    """Each row's colour by the named feature, and a function that draws the key."""
    term, title = result.cells.names.index(name), rows.row_label(name)
    codes = result.cells.codes[:, term]
    if result.cells.labels[term] is None:
        colors, span = dots.value_colors(codes)
        scale = ScalarMappable(Normalize(*span), dots.VALUES)

        def draw_key(ax: Axes) -> None:
            key = look.color_key(ax, scale, title + dots.missing_note(codes))
            if measure := _times_of(result, term):
                places, texts = times.ticks(measure, *span)
                key.set_ticks(places.tolist(), labels=texts)

        return colors, draw_key
    levels = dots.levels(result, term)
    colors, key = np.tile(to_rgba(look.RULE), (result.n_rows, 1)), []
    for (text, members), color in zip(levels, look.CATEGORIES, strict=False):
        colors[members] = to_rgba(color)
        key.append((rows.row_label(text), color))
    if len(levels) > len(key):
        key.append((words.count(len(levels) - len(key), "rarer level"), look.RULE))
    return colors, lambda ax: look.legend(ax, title, key)


def _times_of(result: Explanation, term: int) -> Quantity | None:
    quantity = result.cells.column(term).quantity
    return quantity if quantity and quantity.unit.is_time else None


def _level_swarms(result: Explanation, term: int, colors: FloatArray) -> list[dots.Swarm]:
    credit, half = result.credit[:, term, 0], result.half_width[:, term, 0]
    levels = dots.levels(result, term)
    shown = sorted(levels[:_MOST_LEVELS], key=lambda level: -credit[level[1]].mean())
    if rare := [members for _, members in levels[_MOST_LEVELS:]]:
        shown.append((words.count(len(rare), "rarer level"), np.concatenate(rare)))
    return [dots.Swarm(rows.row_label(text), credit[i], colors[i], half[i]) for text, i in shown]


def _draw_against_numbers(
    ax: Axes, result: Explanation, term: int, colors: FloatArray, label: str
) -> None:
    x = result.cells.codes[:, term].copy()
    credit, half = result.credit[:, term, 0], result.half_width[:, term, 0]
    missing = ~np.isfinite(x)
    known = np.unique(x[~missing])
    low, high = (known[0], known[-1]) if len(known) else (0.0, 0.0)
    span = high - low or 1.0
    aside = low - 0.16 * span
    x[missing] = aside + 0.025 * span * np.random.default_rng(0).uniform(-1, 1, missing.sum())
    seen = dots.uncovered(x / span * 500, credit / (np.ptp(credit) or 1.0) * 350)
    if half.any():
        ends = (credit - half)[seen], (credit + half)[seen]
        ax.vlines(x[seen], *ends, **dots.interval_style(result.n_rows))
    ax.scatter(x[seen], credit[seen], c=colors[seen], **dots.dot_style(result.n_rows))
    ax.axhline(0, color=look.MUTED, linewidth=0.7, zorder=0.9)
    look.dress(ax, rows.row_label(result.cells.names[term]))
    ax.grid(axis="y", color=look.GRID, linewidth=0.6)
    ax.set_ylabel(words.folded(label, 55), **look.lettering())
    measure = _times_of(result, term)
    if measure and len(known):
        ax.set_xticks(*times.ticks(measure, low, high))
    elif len(known) <= 6:
        ax.set_xticks(known, [words.datum(v) for v in known])
    if missing.any():
        ticks = [tick for tick in ax.get_xticks() if low - 0.03 * span <= tick <= high]
        texts = [words.number(round(tick / span, 9) * span, 6, trim=True) for tick in ticks]
        if measure:
            texts = [text.get_text() for text in ax.get_xticklabels()]
        kind = "not finite" if np.isinf(result.cells.codes[:, term]).any() else words.MISSING
        ax.set_xticks([aside, *ticks], [kind, *texts])
        ax.axvline(low - 0.08 * span, color=look.RULE, linewidth=0.7, linestyle=":")
