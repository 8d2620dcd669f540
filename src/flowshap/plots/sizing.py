"""Fits a diagram to a page. It gives up words before it lets the text get smaller."""

import math
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Literal

from matplotlib.axes import Axes

from flowshap import limits
from flowshap.errors import FlowshapError
from flowshap.plots import look, words
from flowshap.plots.canvas import Target, check_target
from flowshap.plots.cards import MARGIN, Drawing, draw_diagram
from flowshap.plots.layout import lay_out

PageSize = Literal["column", "page"] | float | None

INCHES = {"column": 3.4, "page": 7.0}
PRINT_POINTS = 7.0

_USUAL_ROOM = 640.0
_LEAST_TEXT_WIDTH = 330.0
_LONGEST_WORD = 14
_LEAST_INCHES, _MOST_INCHES = 2.0, 100.0


@dataclass(frozen=True)
class Style:
    characters: int
    """On a line of a card."""
    thickest: float
    wordy: bool = False
    """Whether labels have their intervals, and names stay in one piece."""

    def wrapped(self, text: str) -> list[str]:
        if self.wordy:
            return words.wrapped(text, self.characters)
        lines = textwrap.wrap(text, self.characters, break_long_words=False)
        longest = max(self.characters, _LONGEST_WORD)
        return [part for line in lines for part in textwrap.wrap(line, longest)] or [""]


STYLES = (Style(24, 13, wordy=True), Style(20, 9), Style(14, 8), Style(10, 7))


def inches_of(size: PageSize) -> float | None:
    inches = INCHES.get(size) if isinstance(size, str) else size
    if size is None or (isinstance(inches, Real) and _LEAST_INCHES <= inches <= _MOST_INCHES):
        return inches
    raise FlowshapError(
        f'`size` is "column" ({INCHES["column"]} inches), "page" ({INCHES["page"]:g}), or a width '
        f"in inches from {_LEAST_INCHES:g} to {_MOST_INCHES:g}; got {size!r}."
    )


def draw_fitted(
    versions: Iterable[Callable[[Style], Drawing]], size: PageSize, path: Target, ax: Axes | None
) -> Axes:
    """The first version is drawn in the roomiest style that fits. The others, which have less in
    them, are tried only to meet a `size`."""
    check_target(path)
    inches, scale, room = inches_of(size), PRINT_POINTS / look.SMALL_SIZE, _USUAL_ROOM
    if inches and ax:
        raise FlowshapError("`size` is for a new figure. With `ax`, the axes set the width.")
    if inches:
        room = inches * look.POINTS_PER_INCH / scale - 2 * MARGIN
    elif ax:
        room = min(room, look.width_of(ax) / scale - 2 * MARGIN)
    narrowest = math.inf
    for version in versions:
        for style in STYLES if inches or ax else STYLES[:1]:
            drawing = version(style)
            limits.DRAWN_EDGES.check(sum(a.start >= 0 for a in drawing.arrows), "The picture")
            nodes, links = [c.node for c in drawing.cards], [a.link for a in drawing.arrows]
            place = partial(lay_out, nodes, links, model=drawing.model is not None, cut=drawing.cut)
            layout = place(room, fill=bool(inches))
            narrowest = min(narrowest, layout.width)
            if layout.width <= room:
                break
        if inches and layout.width <= room:
            return draw_diagram(drawing, layout, room, scale, path, ax)
        if not inches:
            ends = (look.text_width(text, look.SMALL_SIZE, True) for text in drawing.ends)
            least = min(_LEAST_TEXT_WIDTH, room) * bool(drawing.caption)
            width = max(layout.width, least, min(max(ends) + 12, room))
            if width > layout.width:
                layout = place(width, fill=True)
            return draw_diagram(drawing, layout, width, 1.0, path, ax)
    needed = math.ceil(10 * (narrowest + 2 * MARGIN) * scale / look.POINTS_PER_INCH) / 10
    raise FlowshapError(
        f"With text of {PRINT_POINTS:g} points, this picture needs {needed} inches. Pass "
        f"size={needed}, draw fewer edges, or gather nodes into groups."
    )
