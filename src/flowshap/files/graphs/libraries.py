"""The formats that a library reads for us: DOT, GML, GraphML and graph objects. And Pajek's."""

import re
from collections.abc import Mapping
from typing import Any

from flowshap import limits
from flowshap.data.table import as_name
from flowshap.errors import FlowshapError, listing, require_distinct
from flowshap.files.graphs.sketch import Sketch
from flowshap.types import Name

_SERIAL_NUMBER = re.compile(r"(n|node)?[0-9]+")
_GML_OPENING = re.compile(r"(?m)(^|\s)graph\s*\[")
_GML_NON_NUMBER = re.compile(r'("[^"]*")|(?<=\s)[+-]?(?:NaN|Inf)\b')
_PAJEK_PARTS = {"*vertices": "", "*arcs": "->", "*edges": "--"}


def read_dot(text: str) -> Sketch:
    import pygraphviz

    try:
        dot = pygraphviz.AGraph(string=text)
        nodes, edges = dot.nodes(), dot.edges()
    except (ValueError, TypeError) as error:
        raise FlowshapError(
            "The graph is not valid DOT. Check its braces, and put quotes around names with "
            'spaces, dots or hyphens, as in "hours-per-week".'
        ) from error
    # Programs number their nodes and put the names in labels; people use labels for display.
    numbered = all(_SERIAL_NUMBER.fullmatch(node) for node in nodes)
    names = _node_names({str(node): dict(node.attr) if numbered else {} for node in nodes}, text)
    # causal-learn numbers its nodes, and spells out both ends of every edge.
    spelt = all(edge.attr.get(end) for edge in edges for end in ("arrowtail", "arrowhead"))
    discovered = bool(edges) and numbered and spelt
    sketch = Sketch(equivalent=discovered or _is_set(dot.graph_attr.get("equivalent")))
    sketch.add_nodes(names.values())
    for node in nodes:
        sketch.place([names[node]], node.attr.get("tier"))
    for edge in edges:
        if "invis" not in (edge.attr.get("style") or ""):  # there for the layout alone
            arrow = _drawn_arrow(edge.attr) if dot.is_directed() else "--"
            sketch.link_by_kind(names[edge[0]], arrow, names[edge[1]], edge.attr)
    return sketch


def _is_set(flag: Any) -> bool:
    return str(flag).lower() in ("1", "1.0", "true", "yes")


def _drawn_arrow(attributes: Any) -> str:
    direction = attributes.get("dir") or "forward"

    def end(shape: str, drawn_in: str, point: str) -> str:
        if direction not in (drawn_in, "both") or attributes.get(shape) == "none":
            return ""
        return "o" if attributes.get(shape) == "odot" else point

    return end("arrowtail", "back", "<") + "-" + end("arrowhead", "forward", ">")


def read_gml(text: str) -> Sketch:
    import networkx

    # igraph writes NaN for a missing attribute, and repeated edges without announcing them.
    plain = _GML_NON_NUMBER.sub(lambda found: found[1] or '""', text)
    if not re.search(r"\smultigraph\s+[01]\s", plain):
        plain = _GML_OPENING.sub(r"\g<0> multigraph 1 ", plain, count=1)
    try:
        graph = networkx.parse_gml(plain, label=None)
    except Exception as error:  # on odd input the parser lets many kinds of error through
        raise FlowshapError(f"The graph is not valid GML: {str(error)[:200]}.") from error
    return _from_networkx(graph, _node_names(graph.nodes, text), "Add `directed 1` to the GML")


def read_graphml(text: str) -> Sketch:
    import networkx

    try:
        graph = networkx.parse_graphml(text.strip())
    except Exception as error:  # as for GML
        raise FlowshapError(f"The graph is not valid GraphML: {str(error)[:200]}.") from error
    # Ids that people chose are the names, as in DOT.
    numbered = all(_SERIAL_NUMBER.fullmatch(node) for node in graph)
    names = _node_names({node: own if numbered else {} for node, own in graph.nodes.items()}, text)
    return _from_networkx(graph, names, 'Give the GraphML edgedefault="directed"')


def _from_networkx(graph: Any, names: Mapping[Any, Name], way_out: str) -> Sketch:
    """A graph that is undirected as a whole has most likely lost its directions by mistake."""
    if graph.edges and not graph.is_directed():
        edges = listing((f"{names[a]} -- {names[b]}" for a, b in graph.edges()), 10)
        raise FlowshapError(
            f"None of the graph's edges has a direction: {edges}. {way_out}, and give an edge that "
            'may point either way the attribute kind="undirected".'
        )
    sketch = Sketch(equivalent=_is_set(graph.graph.get("equivalent")))
    sketch.add_nodes(names.values())
    for node, attributes in graph.nodes.items():
        sketch.place([names[node]], attributes.get("tier"))
    for a, b, attributes in graph.edges(data=True):
        sketch.link_by_kind(names[a], "->", names[b], attributes)
    return sketch


def _node_names(nodes: Mapping[Any, Mapping[str, Any]], text: str) -> dict[Any, Name]:
    """igraph keeps a node's name in `name`, and a `label` is for display. Others use `label`."""
    by_igraph = re.search(r'(?:Creator "|Created by )igraph', text)
    keys = ("name", "label") if by_igraph else ("label", "name")
    names = {
        node: as_name(next((own[k] for k in keys if own.get(k) not in (None, "", r"\N")), node))
        for node, own in nodes.items()
    }
    require_distinct(names.values(), "the graph's nodes")
    return names


def read_pajek(text: str) -> Sketch:
    """Its nodes are numbered from 1, and igraph lists them only if they have an `id`."""
    sketch, sign, names = Sketch(), "", dict[str, Name]()
    for number, line in enumerate(text.split("\n"), 1):
        words = [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|(\S+)', line)]
        if not words or words[0].startswith("%") or words[0].lower() == "*network":
            continue
        if words[0].lower() in _PAJEK_PARTS:
            sign = _PAJEK_PARTS[words[0].lower()]
            if not sign and words[1:] and words[1].isdecimal():
                limits.NODES.check(int(words[1]), "The graph")
                names = {str(node + 1): node for node in range(int(words[1]))}
        elif not names.keys() >= set(words[: 1 + bool(sign)]) or (sign and len(words) < 2):
            raise FlowshapError(
                f"Line {number} of the Pajek graph, {line.strip()[:80]!r}, is not a numbered "
                "vertex, arc or edge. Save the graph as GraphML."
            )
        elif sign:
            sketch.link([names[words[0]]], sign, [names[words[1]]])
        elif len(words) > 1:
            names[words[0]] = words[1]
    require_distinct(names.values(), "the graph's nodes")
    sketch.add_nodes(names.values())
    return sketch


def read_network(graph: Any) -> Sketch:
    """A graph of networkx or igraph."""
    if hasattr(graph, "to_networkx"):
        graph = graph.to_networkx()
        names = _node_names(graph.nodes, "Created by igraph")
    else:
        names = {node: as_name(node) for node in graph}
    return _from_networkx(graph, names, "Make the graph a directed one")
