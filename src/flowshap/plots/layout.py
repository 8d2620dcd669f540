"""Places a diagram's boxes and links, as plain data. reporting/assets/layout.js is its twin.

Each box has a row to itself, below its causes and to their right. A link between boxes runs down
from its cause and turns right into its effect. A link into the model runs straight across to a bar
on the right. So no link passes under a box, every label has a stretch of its own, and the columns
can slide over each other to fit a narrow page. y grows downwards.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Literal

Point = tuple[float, float]

MODEL, NOISE, REST = -1, -2, -3
"""The ends of links that are no box: the model's bar, a node's noise, and edges not drawn."""

LINE = 10.0
HEAD_LENGTH = 5.0
FLARE = 2.0
"""How far an arrowhead stands out on each side."""
BAR_WIDTH = 14.0

_ROW_GAP = 8.0
_GAP = 2.0
_INSET = 6.0
_STUB = 9.0
_DROP = 13.0
_LEAST_RUN = 14.0
_MOST_RADIUS = 20.0
_AIR = 16.0


@dataclass(frozen=True)
class Slot:
    """The least room that a box needs, and where it belongs."""

    width: float
    height: float
    source: bool = False
    after_cut: bool = False


@dataclass(frozen=True, eq=False)
class Link:
    start: int
    end: int
    thickness: float
    label_width: float = 0.0
    bundle: Hashable = None
    """Links of one bundle share a line where they share an end."""

    @property
    def is_rest(self) -> bool:
        return REST in (self.start, self.end)


@dataclass
class Box:
    left: float = 0.0
    top: float = 0.0
    width: float = 0.0
    height: float = 0.0

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def bottom(self) -> float:
        return self.top + self.height


@dataclass(frozen=True)
class Course:
    points: list[Point]
    """From the link's start to its end, with at most one corner."""
    label: Point
    align: Literal["left", "right"] = "right"
    radius: float = 0.0


@dataclass(frozen=True)
class Layout:
    boxes: list[Box]
    bar: Box | None
    routes: list[Course]
    cut: Point | None
    """The corner of the cut. What lies above it and to its left comes before the cut."""
    width: float
    height: float


@dataclass(eq=False)
class _Row:
    node: Slot
    box: Box = field(default_factory=Box)
    place: int = -1
    column: int = 0
    causes: list["_Row"] = field(default_factory=list)
    lanes: list["_Lane"] = field(default_factory=list)
    passing: list["_Lane"] = field(default_factory=list)
    """The lanes of earlier rows that reach this one, or go past it."""
    arriving: list[Link] = field(default_factory=list)
    leaving: list[Link] = field(default_factory=list)
    """Only those to the right: into the model, and the rest."""
    noise: Link | None = None


@dataclass(eq=False)
class _Lane:
    """A line down from a box."""

    owner: _Row
    links: dict[Link, _Row]
    thickness: float
    offset: float = 0.0

    @property
    def x(self) -> float:
        return self.owner.box.left + self.offset

    @property
    def last(self) -> int:
        return max(row.place for row in self.links.values())


def lay_out(
    nodes: Sequence[Slot],
    links: Sequence[Link],
    room: float,
    model: bool,
    fill: bool = False,
    cut: bool = False,
) -> Layout:
    """`links` come strongest first. The columns stand as far apart as fits in a width of `room`;
    the result is wider only if nothing fits. With `fill`, the model's bar ends at `room`."""
    rows = [_Row(node) for node in nodes]
    _connect(rows, links)
    order = _ordered(rows, links)
    _assign_lanes(order)
    for tenths in range(10, -1, -1):
        reach, width = _place_across(order, links, tenths / 10, model, cut)
        if width <= room:
            break
    ends = {row.column: row.box.right for row in sorted(order, key=lambda row: row.box.right)}
    for row in order:
        row.box.width = ends[row.column] - row.box.left
    width = max(width, room) if fill and model else width
    bar = Box(width - BAR_WIDTH, 0.0, BAR_WIDTH) if model else None
    routes, height, cut_y = _place_down(order, width - BAR_WIDTH)
    for link in links:
        if (link.start, link.end) == (REST, MODEL):
            y = height + _height_of(link) / 2 + _GAP
            routes[link] = _stub_into(width - BAR_WIDTH, y)
            height += _height_of(link) + 2 * _GAP
    if bar:
        bar.height = height = max(height, 4 * LINE)
    corner = (reach + _GAP, height + _GAP if cut_y is None else cut_y) if cut else None
    for link in links:
        if min(link.start, link.end) >= 0 and rows[link.start].place > rows[link.end].place:
            routes[link].points.reverse()
    return Layout([row.box for row in rows], bar, [routes[k] for k in links], corner, width, height)


def _connect(rows: list[_Row], links: Sequence[Link]) -> None:
    """A link that would close a cycle is laid out from its end, and so points upwards."""
    for link in links:
        if link.start == NOISE:
            rows[link.end].noise = link
        elif link.start == REST:
            if link.end != MODEL:
                rows[link.end].arriving.append(link)
        elif link.end < 0:
            rows[link.start].leaving.append(link)
        else:
            upper, lower = rows[link.start], rows[link.end]
            if _leads_to(lower, upper):
                upper, lower = lower, upper
            lower.causes.append(upper)
            lower.arriving.append(link)
            shared = (own for own in upper.lanes if next(iter(own.links)).bundle == link.bundle)
            if link.bundle is not None and (lane := next(shared, None)):
                lane.links[link] = lower
            else:
                upper.lanes.append(_Lane(upper, {link: lower}, link.thickness))


def _leads_to(cause: _Row, effect: _Row) -> bool:
    found, pending = set(), [effect]
    while pending:
        if (row := pending.pop()) not in found:
            found.add(row)
            pending += row.causes
    return cause in found


def _ordered(rows: list[_Row], links: Sequence[Link]) -> list[_Row]:
    """Sources first. Then each route is followed to its end, which keeps the lanes short."""
    ends = [rows[end] for link in links for end in (link.start, link.end) if end >= 0]
    waiting, order = list(dict.fromkeys([*ends, *rows])), list[_Row]()

    def priority(row: _Row) -> tuple[bool, int]:
        if _is_source(row):
            return False, len(rows) * (bool(row.lanes) - 3)
        return row.node.after_cut, -max((cause.place for cause in row.causes), default=-1)

    while waiting:
        ready = (row for row in waiting if all(cause.place >= 0 for cause in row.causes))
        row = min(ready, key=priority)
        row.place = len(order)
        order.append(row)
        waiting.remove(row)
    return order


def _is_source(row: _Row) -> bool:
    return row.node.source and not row.causes


def _assign_lanes(order: list[_Row]) -> None:
    """The lane that goes furthest lies leftmost, so that those of one box never cross."""
    for row in order:
        if not _is_source(row):
            row.column = 1 + max((lane.owner.column for lane in row.passing), default=0)
        x = _INSET
        for lane in sorted(row.lanes, key=lambda lane: -lane.last):
            lane.offset = x + lane.thickness / 2
            x += lane.thickness + _GAP + 3 * _GAP * (next(iter(lane.links)).bundle is not None)
            for later in order[row.place + 1 : lane.last + 1]:
                later.passing.append(lane)
        row.box.width = max(row.node.width, x + _INSET)


def _place_across(
    order: list[_Row], links: Sequence[Link], spread: float, model: bool, cut: bool
) -> tuple[float, float]:
    """Returns where the last box ends, and the whole width. At a `spread` of 1, no column starts
    before the last has ended."""

    def cleared(row: _Row) -> float:
        return max((lane.x + lane.thickness / 2 for lane in row.passing), default=0.0)

    left, right, rights = 0.0, 0.0, {}
    for number in sorted({row.column for row in order}):
        column = [row for row in order if row.column == number]
        if number == 0:
            for row in column:
                row.box.left = cleared(row) + _INSET * bool(row.passing)
            right = max(row.box.right for row in column)
        else:
            runs = [max([_LEAST_RUN, *map(_run_of, row.arriving)]) for row in column]
            least = max(cleared(row) + run for row, run in zip(column, runs, strict=True))
            left = max(least, left + spread * (right - left + _AIR))
            right = left + max(row.box.width for row in column)
            for row in column:
                row.box.left = left
        rights[number] = right
    ends = {row: rights[row.column] for row in order}
    for row in order:
        if row.noise:
            ends[row] = max(ends[row], row.box.left + _INSET + _run_of(row.noise))
    reach = max(ends.values(), default=0.0)
    runs = [(reach if cut else ends[r]) + _run_of(link) for r in order for link in r.leaving]
    if not model:
        return reach, max([reach, *runs])
    runs += [_run_of(link) for link in links if (link.start, link.end) == (REST, MODEL)]
    return reach, max([reach + _LEAST_RUN, *runs]) + spread * _AIR + BAR_WIDTH


def _run_of(link: Link) -> float:
    """The width that a link needs for its label."""
    if link.start == NOISE:
        return link.thickness + link.label_width + 4 * _GAP
    return link.label_width + 2 * _INSET + (_STUB - _INSET) * link.is_rest


def _height_of(link: Link) -> float:
    label = LINE * bool(link.label_width)
    if link.is_rest:
        return max(link.thickness + _GAP, label)
    return link.thickness + 2 * FLARE + label


def _stub_into(x: float, y: float) -> Course:
    return Course([(x - _STUB, y), (x, y)], (x - _STUB - _GAP, y))


def _place_down(order: list[_Row], bar: float) -> tuple[dict[Link, Course], float, float | None]:
    """Returns the routes, the height, and where the cut passes."""
    routes, y, cut = {}, -_GAP, None
    for row in order:
        if row.node.after_cut and cut is None:
            cut = y + _ROW_GAP
            y += _ROW_GAP
        y += _ROW_GAP
        box = row.box
        if noise := row.noise:
            x, y = box.left + _INSET + FLARE + noise.thickness / 2, y + _DROP - _GAP
            label = (x + noise.thickness / 2 + FLARE + _GAP, y - _DROP / 2)
            routes[noise] = Course([(x, y - _DROP), (x, y)], label, "left")
        lanes = {link: lane for lane in row.passing for link in lane.links}
        # The nearest lane arrives uppermost, so that it crosses none of the others.
        arriving = sorted(row.arriving, key=lambda link: -lanes[link].x if link in lanes else 1)
        ports = {link if link.bundle is None else link.bundle: link for link in arriving}
        sides = [[*ports.values()], row.leaving]
        box.top, box.height = y, max(row.node.height, *map(_side_height, sides))
        into, out = (_ports(side, box) for side in sides)
        for link in arriving:
            port = into[ports[link if link.bundle is None else link.bundle]]
            if link.start == REST:
                routes[link] = _stub_into(box.left, port)
            else:
                routes[link] = _elbow(link, lanes[link], box.left, port)
        for link, port in out.items():
            if link.end == REST:
                end = box.right + _STUB
                routes[link] = Course([(box.right, port), (end, port)], (end + _GAP, port), "left")
            else:
                routes[link] = Course([(box.right, port), (bar, port)], _above(link, bar, port))
        y = box.bottom
    return routes, max(y, 0.0), cut


def _side_height(links: list[Link]) -> float:
    """The first label may stand partly above the box."""
    above = any(link.label_width and not link.is_rest for link in links[:1])
    return sum(map(_height_of, links)) - _INSET * above


def _ports(links: list[Link], box: Box) -> dict[Link, float]:
    """The height at which each link meets a side of the box."""
    ports, y = {}, box.bottom - (box.height - _side_height(links)) / 2
    y -= sum(map(_height_of, links))
    for link in links:
        y += _height_of(link)
        ports[link] = y - (_height_of(link) if link.is_rest else link.thickness + 2 * FLARE) / 2
    return ports


def _above(link: Link, x: float, y: float) -> Point:
    return x - HEAD_LENGTH, y - (link.thickness + LINE) / 2 - 0.5


def _elbow(link: Link, lane: _Lane, x: float, y: float) -> Course:
    top = lane.owner.box.bottom
    free = x - lane.x - HEAD_LENGTH - link.label_width
    radius = min(free, y - top - HEAD_LENGTH, LINE if link.bundle is not None else _MOST_RADIUS)
    return Course([(lane.x, top), (lane.x, y), (x, y)], _above(link, x, y), radius=radius)
