"""Draws a diagram of cards and arrows. All of it scales with the axes, the text included."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.patches import FancyBboxPatch, Patch, PathPatch, Polygon
from matplotlib.path import Path
from matplotlib.text import Text

from flowshap.plots import look
from flowshap.plots.canvas import Target, canvas
from flowshap.plots.layout import (
    FLARE,
    HEAD_LENGTH,
    LINE,
    Box,
    Course,
    Layout,
    Link,
    Point,
    Slot,
)
from flowshap.plots.look import SMALL_SIZE, text_width

MARGIN = 4.0

_PADDING = 5.0
_KEY_MARK = 14.0
_CIRCLE = 0.5523
"""How far a cubic's handles reach in a quarter circle."""


@dataclass(frozen=True)
class Card:
    title: Sequence[str]
    value: Sequence[str] = ()
    """Both are lines."""
    group: bool = False
    source: bool = False
    focus: bool = False
    after_cut: bool = False

    @property
    def node(self) -> Slot:
        widths = [text_width(line, SMALL_SIZE, True) for line in self.title]
        widths += [text_width(line, SMALL_SIZE) for line in self.value]
        size = max(widths) + 2 * _PADDING, LINE * len(widths) + _PADDING
        return Slot(*size, self.source, self.after_cut)


@dataclass(frozen=True)
class Arrow:
    start: int
    end: int
    """Cards' positions, or the ends that `layout` names."""
    thickness: float = 0.9
    color: str = look.NEUTRAL
    label: tuple[str, str, str] = ("", "", "")
    """An amount, between two quieter texts."""
    quiet: bool = False
    heads: tuple[bool, bool] = (False, True)
    dashed: bool = False
    bundled: bool = False

    @property
    def link(self) -> Link:
        width = sum(_advance(text) for text in self.label)
        bundle = (self.heads, self.dashed) if self.bundled else None
        return Link(self.start, self.end, self.thickness, width, bundle)


@dataclass(frozen=True)
class Drawing:
    cards: Sequence[Card]
    arrows: Sequence[Arrow]
    model: str | None = None
    ends: tuple[str, str] = ("", "")
    """What stands above the model's bar, and below it."""
    heading: str = ""
    key: Sequence[tuple[str, str]] = ()
    """Colours, with their meanings."""
    caption: Sequence[str] = ()
    cut: bool = False


def draw_diagram(
    drawing: Drawing, layout: Layout, width: float, scale: float, path: Target, ax: Axes | None
) -> Axes:
    """`width` is that of the text, which may be more than the layout's. A new figure has `scale`
    points to each of their units."""
    heading = _fill(drawing.heading.split(), width, bold=True)
    above, below = (_fill(text.split(), width, bold=True) for text in drawing.ends)
    notes = _fill(" ".join(drawing.caption).split(), width)
    key = _key_places(drawing.key, width)
    top = -LINE * (len(heading) + len(above) + 0.6 * bool(heading) + 0.3 * bool(above))
    key_top = layout.height + LINE * (len(below) + 0.3 * bool(below))
    notes_top = key_top + LINE * (key[-1][1] + 1.8 if key else 0.6 * bool(notes))
    bottom = notes_top + LINE * len(notes)
    size = (scale * (width + 2 * MARGIN), scale * (bottom - top + 2 * MARGIN))
    is_new = ax is None
    with canvas(ax, path, size) as ax:
        if is_new:  # the axes fill the figure, so that points are points
            ax.figure.set_layout_engine("none")  # type: ignore[union-attr]
            ax.set_position((0, 0, 1, 1))
        ax.set(xlim=(-MARGIN, width + MARGIN), ylim=(bottom + MARGIN, top - MARGIN), aspect="equal")
        ax.set_axis_off()
        pen = _Pen(ax)
        if layout.cut:
            _draw_cut(pen, layout, layout.cut)
        _draw_arrows(pen, drawing.arrows, layout)
        for card, box in zip(drawing.cards, layout.boxes, strict=True):
            _draw_card(pen, card, box)
        if drawing.model is not None and (bar := layout.bar):
            pen.frame(bar, look.INK, look.INK)
            middle = (bar.left + bar.width / 2, bar.height / 2)
            pen.write(middle, drawing.model, look.PAPER, True, "center", upright=True)
        pen.lines((0, top), heading, bold=True)
        pen.lines((layout.width, -LINE * (len(above) + 0.3)), above, align="right")
        pen.lines((layout.width, key_top - LINE * len(below)), below, bold=True, align="right")
        for (color, meaning), (x, line) in zip(drawing.key, key, strict=True):
            y = key_top + LINE * (line + 1.1)
            pen.stroke(Path([(x, y), (x + _KEY_MARK - 4, y)]), color, 4)
            pen.write((x + _KEY_MARK, y), meaning)
        pen.lines((0, notes_top), notes, look.MUTED)
    return ax


class _Pen(Artist):
    """Adds text and lines whose sizes are in data units. matplotlib fixes those in points, so
    this artist is drawn first and sets them for the size that the axes have by then."""

    def __init__(self, ax: Axes) -> None:
        super().__init__()
        self._ax = ax
        self._texts: list[Text] = []
        self._patches: list[tuple[Patch, float]] = []
        self.set(zorder=-1, in_layout=False)
        ax.add_artist(self)

    def write(
        self,
        place: Point,
        text: str,
        color: str = look.INK,
        bold: bool = False,
        align: str = "left",
        upright: bool = False,
    ) -> None:
        """`place` is at the middle of the line's height."""
        x, y = np.add(place, np.roll((0, 0.35 * SMALL_SIZE), upright))
        style = look.lettering(SMALL_SIZE, color, bold)
        style |= {"rotation": 90 * upright, "rotation_mode": "anchor"}
        self._texts.append(self._ax.text(x, y, text, ha=align, in_layout=False, **style))

    def lines(
        self,
        corner: Point,
        lines: Sequence[str],
        color: str = look.INK,
        bold: bool = False,
        align: str = "left",
    ) -> None:
        for number, line in enumerate(lines):
            self.write((corner[0], corner[1] + LINE * (number + 0.5)), line, color, bold, align)

    def stroke(self, path: Path, color: str, thickness: float, dashed: bool = False) -> None:
        style = "dashed" if dashed else "solid"
        self.add(PathPatch(path, fill=False, edgecolor=color, linestyle=style), thickness)

    def frame(
        self, box: Box, fill: str, line: str, thickness: float = 0.7, dashed: bool = False
    ) -> None:
        frame = FancyBboxPatch(
            (box.left, box.top),
            box.width,
            box.height,
            boxstyle="round,pad=0,rounding_size=3",
            facecolor=fill,
            edgecolor=line,
            linestyle=(0, (4, 2.5)) if dashed else "solid",
            zorder=2,
        )
        self.add(frame, thickness)

    def add(self, patch: Patch, thickness: float) -> None:
        patch.set(linewidth=thickness, in_layout=False, clip_on=False, snap=False)
        self._ax.add_artist(patch)
        self._patches.append((patch, thickness))

    def draw(self, renderer: RendererBase) -> None:
        (left, _), (right, _) = self._ax.transData.transform([(0, 0), (1, 0)])
        scale = (right - left) * look.POINTS_PER_INCH / self._ax.figure.dpi
        for text in self._texts:
            text.set_fontsize(max(SMALL_SIZE * scale, 1))
        for patch, thickness in self._patches:
            patch.set_linewidth(thickness * scale)


def _advance(text: str) -> float:
    """The width of a label's part, with the space after it."""
    return text_width(text, SMALL_SIZE) + 2.5 if text else 0.0


def _fill(words: Sequence[str], width: float, bold: bool = False) -> list[str]:
    lines: list[str] = []
    used = math.inf
    for word in words:
        for piece in _pieces(word, width, bold):
            length = text_width(piece, SMALL_SIZE, bold) + 0.4 * SMALL_SIZE
            if used + length <= width:
                lines[-1], used = f"{lines[-1]} {piece}", used + length
            else:
                lines.append(piece)
                used = length
    return lines


def _pieces(word: str, width: float, bold: bool) -> list[str]:
    if len(word) < 2 or text_width(word, SMALL_SIZE, bold) <= width:
        return [word]
    half = len(word) // 2
    return _pieces(word[:half], width, bold) + _pieces(word[half:], width, bold)


def _key_places(key: Sequence[tuple[str, str]], width: float) -> list[tuple[float, int]]:
    places, x, line = [], 0.0, 0
    for _, meaning in key:
        length = _KEY_MARK + text_width(meaning, SMALL_SIZE)
        if x and x + length > width:
            x, line = 0.0, line + 1
        places.append((x, line))
        x += length + LINE
    return places


def _draw_cut(pen: _Pen, layout: Layout, corner: Point) -> None:
    (x, y), right, bottom = corner, layout.width + 2, layout.height + 2
    border = [(-2.0, y), (x, y), (x, -2.0)]
    shade = [*border, (right, -2.0), (right, bottom), (-2.0, bottom)]
    pen.add(Polygon(shade, color=look.SHADE, zorder=0), 0)
    pen.add(PathPatch(Path(border), fill=False, edgecolor=look.INK, ls="dashed", zorder=1.8), 1.1)


def _draw_arrows(pen: _Pen, arrows: Sequence[Arrow], layout: Layout) -> None:
    """From the top down, so that a line which runs down lies under those that turn across it."""
    routed = sorted(zip(arrows, layout.routes, strict=True), key=lambda pair: pair[1].points[0][0])
    for arrow, route in reversed(routed):
        line = _line(arrow, route)
        if arrow.dashed:  # hides the dashes of the lines that it shares a stretch with
            pen.stroke(line, look.PAPER, arrow.thickness + 0.3)
        elif len(route.points) > 2 and not arrow.bundled and not layout.cut:
            pen.stroke(line, look.PAPER, arrow.thickness + 2)
        pen.stroke(line, arrow.color, arrow.thickness, arrow.dashed)
        for has_head, (tip, before) in zip(
            arrow.heads, (route.points[:2], route.points[:-3:-1]), strict=True
        ):
            if has_head:
                back = np.sign(np.subtract(before, tip))
                neck, side = tip + HEAD_LENGTH * back, back[::-1] * (arrow.thickness / 2 + FLARE)
                head = np.array([neck - side, tip, neck + side])
                pen.add(Polygon(head, color=arrow.color, zorder=1.5), 0)
        x, y = route.label
        x -= (arrow.link.label_width - 2.5) * (route.align == "right")
        for place, text in enumerate(arrow.label):
            if text:
                pen.write((x, y), text, look.INK if place == 1 and not arrow.quiet else look.MUTED)
            x += _advance(text)


def _line(arrow: Arrow, route: Course) -> Path:
    """It stops inside the heads."""
    points = np.array(route.points)
    inwards = np.sign([points[1] - points[0], points[-2] - points[-1]])
    first, last = points[[0, -1]] + (HEAD_LENGTH - 0.3) * inwards * np.c_[list(arrow.heads)]
    if len(points) == 2:
        return Path([first, last])
    turn, handles = (points[1] - route.radius * share * inwards for share in (1, 1 - _CIRCLE))
    codes = [Path.MOVETO, Path.LINETO, *[Path.CURVE4] * 3, Path.LINETO]
    return Path([first, turn[0], *handles, turn[1], last], codes)


def _draw_card(pen: _Pen, card: Card, box: Box) -> None:
    line = look.INK if card.focus else look.MUTED if card.group else look.RULE
    fill = look.PAPER if card.group else look.PANEL
    pen.frame(box, fill, line, 1.5 if card.focus else 0.7, card.group)
    top = box.top + (box.height - LINE * (len(card.title) + len(card.value))) / 2
    pen.lines((box.left + _PADDING, top), card.title, bold=True)
    pen.lines((box.left + _PADDING, top + LINE * len(card.title)), card.value, look.MUTED)
