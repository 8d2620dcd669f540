"""A causal graph, before it has any credit."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from flowshap.errors import FlowshapError
from flowshap.plots import words
from flowshap.plots.canvas import Target
from flowshap.plots.cards import Arrow, Card, Drawing
from flowshap.plots.layout import MODEL
from flowshap.plots.sizing import PageSize, Style, draw_fitted
from flowshap.results.diagram import Diagram, Line

# The rows follow the earlier arrows, so those with a direction come first.
_LINES = {
    "perhaps": ((False, True), True, "A dashed arrow is in only some of the graphs."),
    "either": ((False, False), False, "A line with no head may point either way."),
    "hidden": ((True, True), True, "Two heads mark a hidden common cause, in some graphs or all."),
}


def graph(
    diagram: Diagram,
    path: Target = None,
    *,
    sink: bool = True,
    lines: Sequence[Line] = (),
    size: PageSize = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a graph without credit or noise. One line runs down from each cause, and a branch of it
    turns off to each effect. `sink=False` leaves out the model and its edges. `lines` are the links
    that an open graph is not sure of, and `size` is as in `plots.flow`."""
    import networkx as nx

    names = [name for name in diagram.nodes[:-1] if name not in diagram.noise]
    if not names:
        raise FlowshapError("The graph has no nodes to draw. Give it an edge.")
    place = {name: position for position, name in enumerate(names)}
    place |= {diagram.sink: MODEL} if sink else {}
    edges = [(place[a], place[b]) for a, b in diagram.edges if a in place and b in place]
    arrows = [Arrow(*edge, bundled=True) for edge in edges]
    caption, downwards = [], nx.DiGraph(edges)
    downwards.add_nodes_from(place.values())
    for kind, (heads, dashed, meaning) in _LINES.items():
        ends = [(place[a], place[b]) for a, b, own in lines if own == kind and {a, b} <= {*place}]
        for pair in ends:
            start, end = pair if kind == "perhaps" else sorted(pair)
            # An arrow that runs upwards would get a second head from a line that it shared.
            upwards = kind == "perhaps" and nx.has_path(downwards, end, start)
            if kind == "perhaps" and not upwards:
                downwards.add_edge(start, end)
            arrows.append(Arrow(start, end, heads=heads, dashed=dashed, bundled=not upwards))
        caption += [meaning] * bool(ends)

    def drawing(style: Style) -> Drawing:
        cards = []
        for name in names:
            group = name in diagram.groups
            cards.append(Card(style.wrapped(words.plain(name)), ["group"] * group, group, True))
        return Drawing(cards, arrows, words.plain(diagram.sink) if sink else None, caption=caption)

    return draw_fitted([drawing], size, path, ax)
