"""Where a picture goes: the caller's axes or a new figure, and perhaps a file."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from flowshap.errors import FlowshapError
from flowshap.files.atomic import replacing
from flowshap.plots.look import PAPER, POINTS_PER_INCH, text_width

Target: TypeAlias = str | os.PathLike[str] | None
Size: TypeAlias = tuple[float, float]
"""Width and height in points."""

PICTURE_SUFFIXES = (".svg", ".png", ".pdf")

_DPI = 200
_MOST_PIXELS = 40e6
_FIRST_CJK = "\u2e80"
_ROW_HEIGHT = 21


def new_figure(size: Size, path: Target) -> Figure:
    """A figure that is headed for a file stays out of pyplot, which would keep it alive."""
    settings: dict[str, Any] = {
        "figsize": (size[0] / POINTS_PER_INCH, size[1] / POINTS_PER_INCH),
        "layout": "constrained",
        "facecolor": PAPER,
    }
    if path is not None:
        return Figure(**settings)
    from matplotlib import pyplot

    return pyplot.figure(**settings)


@contextmanager
def canvas(ax: Axes | None, path: Target, size: Size) -> Iterator[Axes]:
    """The axes to draw on. The figure is written to `path` afterwards."""
    check_target(path)
    if ax is None:
        ax = new_figure(size, path).add_subplot(facecolor=PAPER)
    yield ax
    finish(ax, path)


def size_for_rows(
    labels: Sequence[str], width: float = 380, extra_height: float = 50, least_rows: int = 2
) -> Size:
    """Room for a plot of `width` beside its row labels."""
    lines = max(label.count("\n") + 1 for label in labels)
    pitch = max(_ROW_HEIGHT, 11 * lines + 4)
    return width + max(map(text_width, labels)), extra_height + pitch * max(len(labels), least_rows)


def check_target(path: Target) -> None:
    if path is None:
        return
    if not isinstance(path, str | os.PathLike):
        raise FlowshapError(
            f"`path` names a file to write; got a {type(path).__name__}. Pass axes as ax=..."
        )
    if Path(path).suffix.lower() not in PICTURE_SUFFIXES:
        raise FlowshapError(
            f"Cannot tell a picture format from {os.fspath(path)!r}. End it in .svg, .png or .pdf."
        )


def finish(ax: Axes, path: Target) -> None:
    figure = ax.get_figure(root=True)
    assert figure is not None
    if figure.get_layout_engine() is None and ax.axison:
        _keep_labels_inside(ax, figure)
    if path is not None:
        with replacing(path) as temporary:
            _write(figure, temporary, Path(path).suffix.lower().lstrip("."))


def _keep_labels_inside(ax: Axes, figure: Figure) -> None:
    """With no layout engine, long labels would run off the figure, so narrow the axes."""
    drawn, box = ax.get_tightbbox(), ax.get_position()
    assert drawn is not None
    drawn = drawn.transformed(figure.transFigure.inverted())
    left = box.x0 + (0.01 - drawn.x0 if drawn.x0 < 0 else 0)
    right = box.x1 - (drawn.x1 - 0.99 if drawn.x1 > 1 else 0)
    if 0 < right - left < box.width:
        ax.set_position((left, box.y0, right - left, box.height))


def _write(figure: Figure, path: Path, kind: str) -> None:
    """Text stays text, the background is opaque, and equal pictures make equal files."""
    width, height = figure.get_size_inches()
    last_character = max("".join(text.get_text() for text in figure.findobj(Text)), default="")
    settings: Any = {
        "svg.fonttype": "none",
        "svg.hashsalt": "flowshap",
        # Publishers ask for TrueType (42), but most CJK fonts cannot be embedded as that.
        "pdf.fonttype": 42 if last_character < _FIRST_CJK else 3,
    }
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
    dpi = min(_DPI, (_MOST_PIXELS / (width * height)) ** 0.5, 60_000 / max(width, height))
    with mpl.rc_context(settings):
        figure.savefig(path, format=kind, dpi=dpi, metadata=undated, facecolor=PAPER)
