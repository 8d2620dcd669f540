"""The beeswarm: every row's credit for every feature."""

from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import to_rgba

from flowshap.core.types import IntArray
from flowshap.plots import dots, look, rows, words
from flowshap.plots.amounts import amounts, require_features, strongest
from flowshap.plots.canvas import Target, canvas, size_for_rows
from flowshap.results.explanation import Explanation

_COMMON = 0.02
"""The share of rows that a level needs to be named."""


def beeswarm(
    result: Explanation,
    path: Target = None,
    *,
    max_display: int | None = 12,
    ax: Axes | None = None,
) -> Axes:
    """Every row's credit for each feature. Numbers are coloured from low to high. Of a feature's
    common categories, those with the lowest and the highest mean credit are named."""
    require_features(result, "beeswarm")
    cells, credit = result.cells, result.credit[..., 0]
    shown, rest = strongest(amounts(result)[0], max_display)
    numeric = [
        t for t in shown if cells.labels[t] is None and cells.names[t] not in cells.valueless
    ]
    swarms, named = [], []
    for row, term in enumerate(shown):
        colors = dots.one_color(result.n_rows)
        if term in numeric:
            colors = dots.value_colors(cells.codes[:, term])[0]
        elif cells.labels[term] is not None:
            colors[:] = to_rgba(look.RULE)
            for (text, members), side in zip(_extremes(result, term), (1, -1), strict=False):
                mean = float(credit[members, term].mean())
                colors[members] = to_rgba(look.sign_color(side))
                named.append((text, mean, row, side))
        swarms.append(dots.Swarm(rows.row_label(cells.names[term]), credit[:, term], colors))
    if len(rest):
        label, others = rows.rest_label(len(rest)), credit[:, rest].sum(axis=1)
        swarms.append(dots.Swarm(label, others, dots.one_color(result.n_rows)))
    labels = [swarm.label for swarm in swarms]
    with canvas(ax, path, size_for_rows(labels, 440, 50 + 8 * len(labels))) as ax:
        dots.draw_swarms(ax, swarms, words.credit_axis(result))
        for level in named:
            _name_level(ax, *level)
        if numeric:
            label = "Feature value" + dots.missing_note(cells.codes[:, numeric])
            key = look.color_key(ax, ScalarMappable(cmap=dots.VALUES), label)
            key.set_ticks([0, 1], labels=["low", "high"])
    return ax


def _extremes(result: Explanation, term: int) -> list[tuple[str, IntArray]]:
    """The common levels with the highest and the lowest mean credit."""
    levels = dots.levels(result, term)
    common = [level for level in levels if len(level[1]) >= _COMMON * result.n_rows] or levels
    common.sort(key=lambda level: -result.credit[level[1], term].mean())
    return [common[0], *common[1:][-1:]]


def _name_level(ax: Axes, text: str, x: float, row: int, side: int) -> None:
    """Above the swarm, reading outwards from the level's mean, so that two names never meet."""
    ax.annotate(
        text,
        (x, row - 0.6 * dots.SWARM_SPREAD),
        (6 * side, 0),
        textcoords="offset points",
        ha="left" if side > 0 else "right",
        **look.lettering(look.TINY_SIZE + 0.5, look.sign_color(side)),
    )
