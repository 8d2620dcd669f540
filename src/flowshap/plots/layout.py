"""Places boxes in columns from left to right and routes the links between them, as plain data.

Graphviz chooses the columns and the order within each. It never sees a name, so nothing needs
escaping. Each link then gets its own port on both boxes, and a lane through every column that it
passes. Lengths are in points, and y grows downwards.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from scipy.optimize import isotonic_regression

Point = tuple[float, float]

_BOX_GAP = 12.0
_LANE_GAP = 2.0
_PORT_MARGIN = 4.0
_SWEEPS = 40
_MOST_SLACK, _LEAST_SLACK = 200.0, 0.2
_LANE_PULL = 6.0


@dataclass(frozen=True)
class Link:
    start: int
    end: int
    thickness: float
    label_width: float = 0.0
    label_height: float = 0.0
    """A label sits on top of the level stretch with which its link leaves."""


@dataclass(frozen=True)
class Box:
    left: float
    top: float
    width: float
    height: float


@dataclass(frozen=True)
class Layout:
    boxes: list[Box]
    routes: list[list[Point]]
    """Per link, the ends of its level stretches. A curve joins each stretch to the next."""
    width: float
    height: float


@dataclass(eq=False)
class _Slot:
    """A box, or a link's lane through a column."""

    column: int
    y: float
    width: float
    height: float
    gap: float
    arriving: list["_Hop"] = field(default_factory=list)
    leaving: list["_Hop"] = field(default_factory=list)


@dataclass(eq=False)
class _Hop:
    """A link's step to the next column. Ports are offsets from the slots' centres."""

    link: Link
    start: _Slot
    end: _Slot
    start_port: float = 0.0
    end_port: float = 0.0

    @property
    def drop(self) -> float:
        return self.end.y + self.end_port - self.start.y - self.start_port

    def pull(self, slack: float) -> float:
        """How hard it tries to lie level. Past `slack` it gives way, so that as the slack shrinks
        many links end up exactly level, instead of all nearly so. Long links bend least."""
        between_lanes = not (self.start.width or self.end.width)
        return self.link.thickness * (_LANE_PULL if between_lanes else 1) / (abs(self.drop) + slack)


def lay_out(sizes: Sequence[Point], links: Sequence[Link], sink: bool = False) -> Layout:
    """`sizes` are the boxes' least widths and heights. With `sink`, the last box has the last
    column to itself."""
    boxes, chains = _slots(sizes, links, sink)
    lanes = [hop.end for chain in chains for hop in chain[:-1]]
    columns: list[list[_Slot]] = [[] for _ in range(max(box.column for box in boxes) + 1)]
    for slot in sorted(boxes + lanes, key=lambda slot: slot.y):
        columns[slot.column].append(slot)
    for box in boxes:
        _spread_ports(box)
    for slack in np.geomspace(_MOST_SLACK, _LEAST_SLACK, _SWEEPS):
        for column in (*columns, *reversed(columns)):
            _settle(column, slack)
    top = min(slot.y - slot.height / 2 for slot in boxes + lanes)
    for slot in boxes + lanes:
        slot.y -= top

    lefts, widths, turns = _column_extents(columns)
    routes = []
    for chain in chains:
        first = chain[0].start
        route = [(lefts[first.column] + widths[first.column], first.y + chain[0].start_port)]
        for hop in chain:
            route.append((turns[hop.start.column], route[-1][1]))
            route.append((lefts[hop.end.column], hop.end.y + hop.end_port))
        routes.append(route)
    return Layout(
        [Box(lefts[b.column], b.y - b.height / 2, widths[b.column], b.height) for b in boxes],
        routes,
        width=lefts[-1] + widths[-1],
        height=max(slot.y + slot.height / 2 for slot in boxes + lanes),
    )


def _slots(
    sizes: Sequence[Point], links: Sequence[Link], sink: bool
) -> tuple[list[_Slot], list[list[_Hop]]]:
    centres, traces = _graphviz(len(sizes), links, sink)
    xs = sorted({x for x, _ in centres})
    boxes = [
        _Slot(xs.index(x), y, *size, _BOX_GAP) for (x, y), size in zip(centres, sizes, strict=True)
    ]
    chains = []
    for link, trace in zip(links, traces, strict=True):
        start, end = boxes[link.start], boxes[link.end]
        trace_x, trace_y = zip(*sorted(trace), strict=True)
        lanes = [
            _Slot(c, float(np.interp(xs[c], trace_x, trace_y)), 0, link.thickness, _LANE_GAP)
            for c in range(start.column + 1, end.column)
        ]
        chain = [_Hop(link, *ends) for ends in pairwise([start, *lanes, end])]
        for hop in chain:
            hop.start.leaving.append(hop)
            hop.end.arriving.append(hop)
        chains.append(chain)
    return boxes, chains


def _graphviz(
    n_boxes: int, links: Sequence[Link], sink: bool
) -> tuple[list[Point], list[list[Point]]]:
    """The boxes' centres and points along each link."""
    import pygraphviz

    def point(text: str) -> Point:
        x, y = text.split(",")
        return float(x), -float(y)

    # Only the order is used, so Graphviz's slow fine positioning is cut short.
    dot = pygraphviz.AGraph(directed=True, rankdir="LR", splines="polyline", nslimit=1)
    dot.node_attr.update(shape="box", label="", fixedsize=True)
    dot.add_nodes_from(range(n_boxes))
    for link in links:
        dot.add_edge(link.start, link.end, dir="none")
    if sink:
        dot.add_subgraph([n_boxes - 1], rank="sink")
    dot.layout("dot")
    centres = [point(dot.get_node(box).attr["pos"]) for box in range(n_boxes)]
    traces = [dot.get_edge(link.start, link.end).attr["pos"].split() for link in links]
    return centres, [[point(text) for text in trace] for trace in traces]


def _spread_ports(box: _Slot) -> None:
    """Stack the links on both sides in the order of their far ends, and grow to hold them."""
    leaving = sorted(box.leaving, key=lambda hop: hop.end.y)
    rooms = [hop.link.thickness + hop.link.label_height + _LANE_GAP for hop in leaving]
    for hop, bottom in zip(leaving, np.cumsum(rooms) - sum(rooms) / 2, strict=True):
        hop.start_port = float(bottom) - (hop.link.thickness + _LANE_GAP) / 2
    box.height = max(box.height, sum(rooms) + _PORT_MARGIN)

    arriving = sorted(box.arriving, key=lambda hop: hop.start.y)
    rooms = [head_width(hop.link.thickness) + _LANE_GAP for hop in arriving]
    box.height = max(box.height, sum(rooms) + 2 * _PORT_MARGIN)
    for hop, room, bottom in zip(arriving, rooms, np.cumsum(rooms) - sum(rooms) / 2, strict=True):
        hop.end_port = float(bottom) - room / 2


def head_width(thickness: float) -> float:
    """How wide a link's arrowhead is."""
    return thickness + 4


def _settle(column: list[_Slot], slack: float) -> None:
    """Move a column's slots to where their links lie most level, keeping order and distance.
    Less the distances, that is a least-squares fit that must not decrease."""
    steps = [(a.height + b.height + a.gap + b.gap) / 2 for a, b in pairwise(column)]
    offsets = np.cumsum([0.0, *steps])
    wishes, weights = [], []
    for slot in column:
        pulls = [(hop.drop, hop.pull(slack)) for hop in slot.leaving]
        pulls += [(-hop.drop, hop.pull(slack)) for hop in slot.arriving]
        weight = sum(strength for _, strength in pulls) or 1e-6
        wishes.append(slot.y + sum(drop * strength for drop, strength in pulls) / weight)
        weights.append(weight)
    fitted = isotonic_regression(np.array(wishes) - offsets, weights=weights).x
    for slot, y in zip(column, fitted + offsets, strict=True):
        slot.y = float(y)


def _column_extents(columns: list[list[_Slot]]) -> tuple[list[float], list[float], list[float]]:
    """Each column's left edge and width, and where its links have cleared their labels."""
    lefts, widths, turns = [], [], []
    left = 0.0
    for column in columns:
        hops = [hop for slot in column for hop in slot.leaving]
        width = max(slot.width for slot in column)
        labels = max((hop.link.label_width for hop in hops if hop.start.width), default=0.0)
        steepest = max((abs(hop.drop) for hop in hops), default=0.0)
        lefts.append(left)
        widths.append(width)
        turns.append(left + width + labels)
        left = turns[-1] + min(30 + 0.3 * steepest, 220)
    return lefts, widths, turns
