"""Draws a diagram of cards and arrows. All of it scales with the axes, the text included."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.patches import FancyBboxPatch, Patch, PathPatch, Polygon
from matplotlib.path import Path
from matplotlib.text import Text

from flowshap import limits
from flowshap.plots import look, words
from flowshap.plots.canvas import Target, canvas, check_target
from flowshap.plots.layout import Box, Link, Point, head_width, lay_out
from flowshap.plots.look import SMALL_SIZE, TEXT_SIZE, TINY_SIZE, text_width
from flowshap.plots.view import Role

_LINE = 11.0
_PADDING = 6.0
_MARGIN = 6.0
_HEAD_LENGTH = 6.0
_LABEL_INDENT = 4.0
_CARD_CHARACTERS = 22
_LEAST_WIDTH = 300.0


@dataclass(frozen=True)
class Entry:
    label: str
    amount: str
    color: str = look.INK
    bold: bool = False


@dataclass(frozen=True)
class Card:
    title: str
    role: Role = "node"
    value: str = ""
    entries: tuple[Entry, ...] = ()

    @property
    def lines(self) -> list[tuple[str, bool]]:
        """The heading's lines, and whether each is part of the title."""
        title = [(line, True) for line in words.wrapped(self.title, _CARD_CHARACTERS)]
        value = words.wrapped(self.value, _CARD_CHARACTERS + 4) if self.value else []
        return title + [(line, False) for line in value]

    @property
    def size(self) -> Point:
        widths = [text_width(line, _size_of(is_title), is_title) for line, is_title in self.lines]
        widths += [
            text_width(f"{entry.label}   {entry.amount}", SMALL_SIZE, entry.bold)
            for entry in self.entries
        ]
        height = _LINE * len(widths) + (_PADDING if self.entries else 0)
        return max(widths) + 2 * _PADDING, height + 1.5 * _PADDING


@dataclass(frozen=True)
class Arrow:
    start: int
    end: int
    thickness: float = 0.9
    color: str = look.NEUTRAL
    label: str = ""
    margin: str = ""
    heads: tuple[bool, bool] = (False, True)
    """At its start, which must lie to the left, and at its end."""
    dashed: bool = False

    def rightwards(self) -> "Arrow":
        """The same arrow, laid out from the earlier card to the later. So none closes a cycle."""
        if self.start < self.end:
            return self
        return replace(self, start=self.end, end=self.start, heads=self.heads[::-1])

    @property
    def indent(self) -> float:
        return _LABEL_INDENT + _HEAD_LENGTH * self.heads[0]

    @property
    def link(self) -> Link:
        if not self.label:
            return Link(self.start, self.end, self.thickness)
        width = text_width(f"{self.label} ", SMALL_SIZE) + text_width(self.margin, TINY_SIZE)
        return Link(self.start, self.end, self.thickness, width + self.indent, _LINE + 3)


def draw_diagram(
    cards: Sequence[Card],
    arrows: Sequence[Arrow],
    path: Target,
    ax: Axes | None,
    key: Sequence[tuple[str, str]] = (),
    caption: Sequence[str] = (),
) -> Axes:
    """`key` pairs colours with their meanings. It goes below the diagram, with the caption."""
    check_target(path)
    limits.DRAWN_EDGES.check(len(arrows), "The picture")
    arrows = [arrow.rightwards() for arrow in arrows]
    layout = lay_out(
        [card.size for card in cards], [arrow.link for arrow in arrows], cards[-1].role == "model"
    )
    key_widths = [text_width(meaning, SMALL_SIZE) + 34 for _, meaning in key]
    width = max(layout.width, sum(key_widths), _LEAST_WIDTH if caption else 0)
    notes = _fill(caption, width)
    n_lines = len(notes) + bool(key)
    height = layout.height + (_LINE * (n_lines + 1) if n_lines else 0)
    with canvas(ax, path, (width + 4 * _MARGIN, height + 4 * _MARGIN)) as ax:
        ax.set(xlim=(-_MARGIN, width + _MARGIN), ylim=(height + _MARGIN, -_MARGIN), aspect="equal")
        ax.set_axis_off()
        pen = _Pen(ax)
        routed = zip(arrows, layout.routes, strict=True)
        for arrow, route in sorted(routed, key=lambda pair: -pair[0].thickness):
            _draw_arrow(pen, arrow, route)
        for card, box in zip(cards, layout.boxes, strict=True):
            _draw_card(pen, card, box)
        x, y = 0.0, layout.height + 1.5 * _LINE
        for (color, meaning), room in zip(key, key_widths, strict=True):
            pen.stroke(Path([(x, y), (x + 16, y)]), color, 4)
            pen.write(x + 21, y, meaning, SMALL_SIZE)
            x += room
        for number, line in enumerate(notes, start=bool(key)):
            pen.write(0, y + 2 + number * _LINE, line, SMALL_SIZE, look.MUTED)
    return ax


class _Pen(Artist):
    """Adds text and lines whose sizes are in data units. matplotlib fixes those in points, so
    this artist is drawn first and sets them for the size that the axes have by then."""

    def __init__(self, ax: Axes) -> None:
        super().__init__()
        self._ax = ax
        self._texts: list[tuple[Text, float]] = []
        self._patches: list[tuple[Patch, float]] = []
        self.set(zorder=-1, in_layout=False)
        ax.add_artist(self)

    def write(
        self,
        x: float,
        y: float,
        text: str,
        size: float,
        color: str = look.INK,
        bold: bool = False,
        align: str = "left",
    ) -> None:
        """`y` is the middle of the line."""
        style = look.lettering(size, color, bold)
        artist = self._ax.text(x, y + 0.35 * size, text, ha=align, in_layout=False, **style)
        self._texts.append((artist, size))

    def stroke(self, path: Path, color: str, thickness: float, dashed: bool = False) -> None:
        style = "dashed" if dashed else "solid"
        self.add(PathPatch(path, fill=False, edgecolor=color, linestyle=style), thickness)

    def add(self, patch: Patch, thickness: float) -> None:
        patch.set(linewidth=thickness, in_layout=False, clip_on=False, snap=False)
        self._ax.add_artist(patch)
        self._patches.append((patch, thickness))

    def draw(self, renderer: RendererBase) -> None:
        (left, _), (right, _) = self._ax.transData.transform([(0, 0), (1, 0)])
        scale = (right - left) * look.POINTS_PER_INCH / self._ax.figure.dpi
        for text, size in self._texts:
            text.set_fontsize(max(size * scale, 1))
        for patch, thickness in self._patches:
            patch.set_linewidth(thickness * scale)


def _size_of(is_title: bool) -> float:
    return TEXT_SIZE if is_title else SMALL_SIZE


def _fill(sentences: Sequence[str], width: float) -> list[str]:
    """Lines that break between sentences, unless one is too long for a line."""
    lines: list[str] = []
    for sentence in sentences:
        for piece in [sentence] if text_width(sentence, SMALL_SIZE) <= width else sentence.split():
            if lines and text_width(f"{lines[-1]} {piece}", SMALL_SIZE) <= width:
                lines[-1] += f" {piece}"
            else:
                lines.append(piece)
    return lines


def _draw_arrow(pen: _Pen, arrow: Arrow, route: list[Point]) -> None:
    tip_x, tip_y = route[-1]
    neck = tip_x - _HEAD_LENGTH * arrow.heads[1]
    stops = [*route[1:-1], (neck - 1, tip_y)]
    points, codes = [(route[0][0] + _HEAD_LENGTH * arrow.heads[0], route[0][1])], [Path.MOVETO]
    for (x0, y0), (x1, y1) in zip(stops[::2], stops[1::2], strict=True):
        x0 = max(x0, points[0][0])
        points += [(x0, y0), ((x0 + x1) / 2, y0), ((x0 + x1) / 2, y1), (x1, y1)]
        codes += [Path.LINETO, *[Path.CURVE4] * 3]
    line = Path([*points, (neck + 0.2, tip_y)], [*codes, Path.LINETO])
    pen.stroke(line, look.PAPER, arrow.thickness + 1.4)  # sets a line off from those it crosses
    pen.stroke(line, arrow.color, arrow.thickness, arrow.dashed)
    half = head_width(arrow.thickness) / 2
    for (x, y), back in compress(
        [(route[0], _HEAD_LENGTH), (route[-1], -_HEAD_LENGTH)], arrow.heads
    ):
        head = [(x + back, y - half), (x, y), (x + back, y + half)]
        pen.add(Polygon(head, color=arrow.color, zorder=1.5), 0)
    x, y = route[0][0] + arrow.indent, route[0][1] - (arrow.thickness + _LINE) / 2
    if arrow.label:
        pen.write(x, y, arrow.label, SMALL_SIZE)
    if arrow.margin:
        x += text_width(f"{arrow.label} ", SMALL_SIZE)
        pen.write(x, y + 0.5, arrow.margin, TINY_SIZE, look.MUTED)


def _draw_card(pen: _Pen, card: Card, box: Box) -> None:
    is_model = card.role == "model"
    frame = FancyBboxPatch(
        (box.left, box.top),
        box.width,
        box.height,
        boxstyle="round,pad=0,rounding_size=4",
        facecolor=look.PAPER if card.role == "group" else look.PANEL,
        edgecolor={"node": look.RULE, "group": look.MUTED, "model": look.INK}[card.role],
        linestyle=(0, (4, 2.5)) if card.role == "group" else "solid",
        zorder=2,
    )
    pen.add(frame, 1.2 if is_model else 0.7)
    left, right = box.left + _PADDING, box.left + box.width - _PADDING
    y = box.top + (box.height - card.size[1]) / 2 + 0.75 * _PADDING + _LINE / 2
    for line, is_title in card.lines:
        color = look.INK if is_title else look.MUTED
        pen.write((left + right) / 2, y, line, _size_of(is_title), color, is_title, "center")
        y += _LINE
    if card.entries:
        rule = Path([(left, y - _LINE / 2 + _PADDING / 2), (right, y - _LINE / 2 + _PADDING / 2)])
        pen.add(PathPatch(rule, fill=False, edgecolor=look.RULE, zorder=2), 0.5)
        y += _PADDING
    for entry in card.entries:
        label_color = look.INK if entry.bold else look.MUTED
        pen.write(left, y, entry.label, SMALL_SIZE, label_color, entry.bold)
        pen.write(right, y, entry.amount, SMALL_SIZE, entry.color, entry.bold, "right")
        y += _LINE
