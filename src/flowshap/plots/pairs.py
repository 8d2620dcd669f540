"""Which features act together."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize

from flowshap.errors import FlowshapError
from flowshap.plots import look, rows, words
from flowshap.plots.amounts import require_count, require_features
from flowshap.plots.canvas import Target, canvas
from flowshap.results.explanation import Explanation
from flowshap.results.interactions import InteractionExplanation
from flowshap.results.intervals import half_width
from flowshap.types import FloatArray, IntArray

_SIZES = LinearSegmentedColormap.from_list("sizes", [look.PAPER, look.CATEGORIES[1]])
_CELL = (46, 28)
"""In points."""
_DARK = 0.55
"""From this share of the strongest colour, text is white."""
_ROWS_PER_STRETCH, _PARTS, _MOST_ROWS = 40, 3, 5_000


def interactions(
    result: Explanation,
    path: Target = None,
    *,
    max_display: int | None = 10,
    ax: Axes | None = None,
) -> Axes:
    """Each pair's whole interaction, with the main effects on the diagonal: one row's, or several
    rows' mean absolute. It shows the features of the strongest pairs, and colours only the pairs,
    which the main effects would bleach."""
    require_features(result, "interactions")
    require_count(max_display, "max_display", least=2)
    if not isinstance(result, InteractionExplanation):
        raise FlowshapError("plots.interactions needs a result made with `interactions=True`.")
    signed, n_features = result.n_rows == 1, len(result.cells.names)
    whole, matrices = 2 - np.eye(n_features), result.pair_credit[..., 0]
    amounts = whole * (matrices[0] if signed else np.abs(matrices).mean(axis=0))
    halves = whole * half_width(result.pair_error[..., 0].mean(axis=0))
    pairs = np.abs(amounts) * (whole - 1)
    shown = np.lexsort((-np.abs(np.diag(amounts)), -pairs.max(axis=1)))[:max_display]
    amounts, halves = amounts[np.ix_(shown, shown)], halves[np.ix_(shown, shown)]
    labels = [rows.row_label(result.cells.names[term]) for term in shown]

    n, margin, top = len(shown), max(map(look.text_width, labels)), float(pairs.max()) or 1.0
    size = (margin + 110 + _CELL[0] * max(n, 5), 0.7 * margin + 60 + _CELL[1] * max(n, 5))
    with canvas(ax, path, size) as ax:
        edges, norm = np.arange(n + 1) - 0.5, Normalize(-top if signed else 0, top)
        below = np.ma.masked_where(~np.tri(n, k=-1, dtype=bool), amounts)
        colors = look.SIGNS if signed else _SIZES
        mesh = ax.pcolormesh(edges, edges, below, cmap=colors, norm=norm, edgecolors=look.PAPER)
        for line, column in np.argwhere(np.tri(n)).tolist():
            amount, half = amounts[line, column], halves[line, column]
            text = words.number(amount if abs(amount) > 1e-9 * top else 0, 2)
            text += f"\n±{words.number(half, 2)}" if half else ""
            dark = line != column and abs(amount) > _DARK * top
            style = look.lettering(look.TINY_SIZE + 0.5, look.PAPER if dark else look.INK)
            ax.text(column, line, text, ha="center", va="center", **style)
            if line == column:
                ax.fill_between(edges[line : line + 2], line - 0.5, line + 0.5, color=look.PANEL)
        note = "Pairs, and main effects on the diagonal" + words.interval_note(halves, result)
        note += f". The {n} of {n_features} features that interact most" * (n < n_features)
        look.dress(ax, note)
        ax.grid(visible=False)
        ax.set_yticks(range(n), labels, **look.lettering())
        slanted = look.lettering()
        slanted |= {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(range(n), labels, **slanted)
        ax.set(xlim=(-0.5, n - 0.5), ylim=(n - 0.5, -0.5))
        name = "Interaction" if signed else "Mean absolute interaction"
        look.color_key(ax, mesh, f"{name} ({words.scale_name(result)})")
    return ax


def partner_of(result: Explanation, term: int) -> int | None:
    """The feature with values that interacts most with the one at `term`. With no interactions to
    go by, it is the one that best explains how the credit differs among rows of like value."""
    cells = result.cells
    others = [i for i, name in enumerate(cells.names) if i != term and name not in cells.valueless]
    if isinstance(result, InteractionExplanation):
        return max(others, key=lambda i: np.abs(result.pair_credit[:, term, i]).sum(), default=None)
    kept = slice(None, None, -(-result.n_rows // _MOST_ROWS))
    codes, credit = cells.codes[kept], result.credit[kept, term, 0]
    n_stretches = max(1, len(codes) // _ROWS_PER_STRETCH)
    stretches = _classes(codes[:, term], n_stretches, cells.labels[term] is not None)
    x = _centred(np.nan_to_num(codes[:, term], posinf=0, neginf=0), stretches)
    spread = _centred(credit, stretches)
    slopes = np.bincount(stretches, x * spread) / np.maximum(np.bincount(stretches, x * x), 1e-300)
    spread -= slopes[stretches] * x

    def variance_left(other: int) -> float:
        """Unbiased, so that many classes are no advantage."""
        parts = _classes(codes[:, other], _PARTS, cells.labels[other] is not None)
        both = np.unique(stretches * (parts.max() + 1) + parts, return_inverse=True)[1]
        free = len(both) - both.max() - 1
        return float((_centred(spread, both) ** 2).sum() / free) if 2 * free > len(both) else np.inf

    return min(others, key=variance_left, default=None)


def _classes(codes: FloatArray, count: int, labelled: bool) -> IntArray:
    """Each label, or each of about `count` ranges, is a class. So are the missing cells."""
    present = codes[np.isfinite(codes)]
    if not labelled and len(np.unique(present)) > count:
        ends = np.quantile(present, np.arange(1, count) / count)
        sides = ends.searchsorted(codes) + ends.searchsorted(codes, "right")
        codes = np.where(np.isfinite(codes), sides, np.nan)
    return np.unique(codes, return_inverse=True)[1]


def _centred(values: FloatArray, classes: IntArray) -> FloatArray:
    return np.asarray(values - (np.bincount(classes, values) / np.bincount(classes))[classes])
