"""The flow picture, and a causal graph before it has any credit."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from flowshap.errors import FlowshapError
from flowshap.plots import look, words
from flowshap.plots.canvas import Target
from flowshap.plots.cards import Arrow, Card, Entry, draw_diagram
from flowshap.plots.view import DEFAULT_EDGES, FlowView, ShownNode, flow_view, role_of
from flowshap.results.choices import graphs_used
from flowshap.results.diagram import Diagram, Line
from flowshap.results.flow import FlowExplanation

_THICKEST = 11.0
_THINNEST = 0.6
_LINES = {
    "either": ((False, False), False, "A line with no head may point either way."),
    "perhaps": ((False, True), True, "A dashed arrow is in only some of the graphs."),
    "hidden": ((True, True), True, "Two heads mark a hidden common cause, in some graphs or all."),
}


def flow(
    result: FlowExplanation,
    path: Target = None,
    *,
    max_edges: int | None = DEFAULT_EDGES,
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw one row's credit on the edges of its graph, or several rows' mean absolute credit.

    The `max_edges` strongest edges are arrows (None draws all that carry credit). Each node lists
    its noise and the sums over its other edges; `flow_view` gives the same as plain data.
    `caption=False` leaves out the key and the notes, for a document with a caption of its own.
    """
    view = flow_view(result, max_edges)
    signed = result.n_rows == 1
    place = {node.name: position for position, node in enumerate(view.nodes)}
    cards = [_node_card(result, node) for node in view.nodes[:-1]]
    cards.append(_model_card(result, view.nodes[-1]))
    strongest = max((abs(edge.credit) for edge in view.edges), default=0.0) or 1.0
    arrows = [
        Arrow(
            place[edge.cause],
            place[edge.effect],
            max(_THINNEST, _THICKEST * abs(edge.credit) / strongest),
            look.sign_color(edge.credit) if signed else look.NEUTRAL,
            *words.estimate(edge.credit, edge.half_width, signed),
        )
        for edge in view.edges
    ]
    if not caption:
        return draw_diagram(cards, arrows, path, ax)
    key = [(look.POSITIVE, words.raising(result)), (look.NEGATIVE, "lowers it")]
    if not signed:
        key = [(look.NEUTRAL, f"mean absolute credit over {result.n_rows:,} rows")]
    return draw_diagram(cards, arrows, path, ax, key, _caption(result, view))


def graph(
    diagram: Diagram,
    path: Target = None,
    *,
    sink: bool = True,
    lines: Sequence[Line] = (),
    ax: Axes | None = None,
) -> Axes:
    """Draw a graph without credit or noise. `sink=False` leaves out the model and its edges.
    `lines` are the links that an open graph is not sure of."""
    names = [name for name in diagram.nodes[: None if sink else -1] if name not in diagram.noise]
    if not names:
        raise FlowshapError("The graph has no nodes to draw. Give it an edge.")
    place = {name: position for position, name in enumerate(names)}
    cards = [
        Card(words.plain(name), role_of(diagram, name), "group" if name in diagram.groups else "")
        for name in names
    ]
    arrows = [Arrow(place[a], place[b]) for a, b in diagram.edges if a in place and b in place]
    caption = []
    for kind, (heads, dashed, meaning) in _LINES.items():
        ends = [(place.get(a), place.get(b)) for a, b, own in lines if own == kind]
        drawn = [
            Arrow(a, b, heads=heads, dashed=dashed)
            for a, b in ends
            if a is not None and b is not None
        ]
        arrows += drawn
        caption += [meaning] * bool(drawn)
    return draw_diagram(cards, arrows, path, ax, caption=caption)


def _node_card(result: FlowExplanation, node: ShownNode) -> Card:
    role, value = role_of(result.diagram, node.name), ""
    if role == "group":
        value = "group"
    elif result.n_rows == 1:
        value = words.cell(result.cells, node.name)
        before = "" if result.baseline is None else words.cell(result.baseline, node.name)
        if before and before != value:
            value = f"{before} {words.ARROW} {value}"
    return Card(words.plain(node.name), role, value, _entries(node, result.n_rows == 1))


def _model_card(result: FlowExplanation, node: ShownNode) -> Card:
    signed = result.n_rows == 1
    base, prediction = words.levels(result.base[0], float(result.output.mean()))
    if signed:
        start, end = map(words.plain, result.ends)
        entries = (Entry(start, base), *_entries(node, signed), Entry(end, prediction, bold=True))
    else:  # sizes do not lead from the base to the prediction, so they don't stand between them
        last = Entry("mean prediction", prediction, bold=True)
        label = "base" if result.row_base is None else "mean base"
        entries = (*_entries(node, signed), Entry(label, base), last)
    scale = words.scale_name(result)
    return Card(words.plain(node.name), "model", "" if scale == "prediction" else scale, entries)


def _entries(node: ShownNode, signed: bool) -> tuple[Entry, ...]:
    booked = [
        ("noise in", node.noise, node.noise_half_width),
        ("other in", node.other_in, node.other_in_half_width),
        ("other out", node.other_out, node.other_out_half_width),
    ]
    return tuple(
        Entry(
            label,
            words.amount(credit, half_width, signed),
            look.sign_color(credit) if signed else look.INK,
        )
        for label, credit, half_width in booked
        if credit or half_width
    )


def _caption(result: FlowExplanation, view: FlowView) -> list[str]:
    notes = [f"Width shows credit, in units of the {words.scale_name(result)}."]
    if result.compared:
        notes.insert(0, f"This is {words.plain(result.subject)}: {words.gap(result)}.")
    if result.n_rows == 1 and result.baseline is not None:
        notes.append(f"Values read background {words.ARROW} this row.")
    if any(node.noise or node.noise_half_width for node in view.nodes):
        notes.append("Noise is what a node's causes leave unexplained.")
    if graphs := result.info.get("graphs"):
        notes.append(f"Credit is the mean of {graphs_used(graphs)}, so an edge may run both ways.")
    if view.edges_left_out:
        left_out = words.count(view.edges_left_out, "weaker edge")
        notes.append(f"“Other” sums the {left_out} not drawn.")
    summed = any(node.other_in_half_width or node.other_out_half_width for node in view.nodes)
    single = any(e.half_width for e in view.edges) or any(n.noise_half_width for n in view.nodes)
    notes += result.coverage.notes(summed or single)
    if summed or (single and result.n_rows > 1):
        notes.append(words.WIDE_SIDE)
    if not result.row_converged.all():
        notes.append("Sampling ran out of budget before it reached its tolerance.")
    return notes
