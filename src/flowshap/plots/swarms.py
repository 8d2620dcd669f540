"""The beeswarm: every row's credit for every feature."""

from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import to_rgba

from flowshap.plots import dots, look, rows, words
from flowshap.plots.amounts import ranked_terms, require_features
from flowshap.plots.canvas import Target, canvas, size_for_rows
from flowshap.plots.edges import edges_as_terms
from flowshap.results.explanation import Explanation
from flowshap.results.flow import FlowExplanation
from flowshap.types import IntArray

_NAME_SIZE = 7.0
_NAME_INDENT = 6.0
_COMMON = 0.02
"""The share of rows that a level needs to be named."""


@dataclass(frozen=True)
class _Level:
    text: str
    mean: float
    row: int
    side: int
    """1 for a feature's highest level, and -1 for its lowest."""

    @property
    def width(self) -> float:
        return look.text_width(self.text, _NAME_SIZE) + _NAME_INDENT


def beeswarm(
    result: Explanation | FlowExplanation,
    path: Target = None,
    *,
    max_display: int | None = 12,
    ax: Axes | None = None,
) -> Axes:
    """Every row's credit for each feature. Numbers are coloured from low to high. Of a feature's
    common categories, those with the lowest and the highest mean credit are named. A flow's edges
    take the values of their causes; those from noise or a group take their effects'."""
    on_edges = isinstance(result, FlowExplanation)
    result = edges_as_terms(result, values=True)
    require_features(result, "beeswarm")
    cells, credit = result.cells, result.credit[..., 0]
    shown, rest = ranked_terms(result, max_display)
    numeric = [
        t for t in shown if cells.labels[t] is None and cells.names[t] not in cells.valueless
    ]
    swarms, named, grey_labels = [], [], False
    for row, term in enumerate(shown):
        colors = dots.one_color(result.n_rows)
        if term in numeric:
            colors = dots.value_colors(cells.codes[:, term])[0]
        elif cells.labels[term] is not None:
            colors[:] = to_rgba(look.RULE)
            for (text, members), side in zip(_extremes(result, term), (1, -1), strict=False):
                mean = float(credit[members, term].mean())
                colors[members] = to_rgba(look.sign_color(side))
                named.append(_Level(text, mean, row, side))
            grey_labels |= bool((colors == to_rgba(look.RULE)).all(axis=1).any())
        swarms.append(dots.Swarm(rows.row_label(cells.names[term]), credit[:, term], colors))
    if len(rest):
        label, others = rows.rest_label(len(rest)), credit[:, rest].sum(axis=1)
        swarms.append(dots.Swarm(label, others, dots.one_color(result.n_rows)))
    labels = [swarm.label for swarm in swarms]
    width = 300 + 2 * max([40, *(level.width for level in named)])
    size = size_for_rows(labels, width + 60, 50 + 8 * len(labels), look.ROWS_BESIDE_A_KEY)
    with canvas(ax, path, size) as ax:
        note = rows.rest_note(len(shown), result.row_size) * on_edges
        dots.draw_swarms(ax, swarms, words.credit_axis(result) + note)
        _name_levels(ax, named, min(width, look.width_of(ax)))
        if numeric:
            label = "Value of the cause, or else of the effect" if on_edges else "Feature value"
            label += dots.missing_note(cells.codes[:, numeric], grey_labels)
            key = look.color_key(ax, ScalarMappable(cmap=dots.VALUES), label)
            key.set_ticks([0, 1], labels=["low", "high"])
    return ax


def _extremes(result: Explanation, term: int) -> list[tuple[str, IntArray]]:
    """The common levels with the highest and the lowest mean credit."""
    levels = dots.levels(result, term)
    common = [level for level in levels if len(level[1]) >= _COMMON * result.n_rows] or levels
    common.sort(key=lambda level: -result.credit[level[1], term].mean())
    return [common[0], *common[1:][-1:]]


def _name_levels(ax: Axes, levels: list[_Level], width: float) -> None:
    """Names read outwards from their levels, so that two never meet, and the axis grows to hold
    them. `width` is that of the axes, in points."""
    low, high = ax.get_xlim()
    for _ in range(8):  # growing the axis lengthens the names in its units
        ends = [level.mean + level.side * level.width * (high - low) / width for level in levels]
        low, high = min([low, *ends]), max([high, *ends])
    ax.set_xlim(low, high)
    for level in levels:
        ax.annotate(
            level.text,
            (level.mean, level.row - 0.6 * dots.SWARM_SPREAD),
            (_NAME_INDENT * level.side, 0),
            textcoords="offset points",
            ha="left" if level.side > 0 else "right",
            in_layout=False,
            **look.lettering(_NAME_SIZE, look.sign_color(level.side)),
        )
