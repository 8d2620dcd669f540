"""An open graph as a picture shows it: the edges of all its graphs, and lines for the rest."""

from flowshap.graph.open.candidates import shared_shape
from flowshap.graph.open.knowledge import AllowedGraph, Knowledge
from flowshap.graph.open.members import MemberGraphs, arcs_of
from flowshap.graph.open.statement import BACKWARD, FORWARD, HIDDEN
from flowshap.graph.shape import Shape
from flowshap.results.diagram import Line


def drawing(
    knowledge: Knowledge | None, members: MemberGraphs[AllowedGraph]
) -> tuple[Shape, list[Line]]:
    shape = shared_shape([own.shape for own in members.graphs])
    arcs = set().union(*(arcs_of(own.shape) for own in members.graphs))
    hidden = [pair for own in members.graphs for pair in own.confounded]
    if knowledge and not members.thinned:  # a sample may lack some of the ways
        shape = knowledge.common.shape
        for link, ways in knowledge.ways_taken.items():
            arcs |= {link[:2]} if FORWARD in ways else set()
            arcs |= {(link.second, link.first)} if BACKWARD in ways else set()
            hidden += [link[:2]] * (HIDDEN in ways)
    place = {name: number for number, name in enumerate(shape.diagram((), ()).nodes)}
    lines = [
        Line(a, b, "either" if (b, a) in arcs else "perhaps")
        for a, b in sorted(arcs - arcs_of(shape), key=lambda arc: (place[arc[0]], place[arc[1]]))
        if (b, a) not in arcs or place[a] < place[b]
    ]
    once = {frozenset(pair): pair for pair in hidden}.values()
    return shape, lines + [Line(a, b, "hidden") for a, b in once]
