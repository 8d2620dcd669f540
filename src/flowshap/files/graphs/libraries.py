"""The formats that a library reads for us: DOT, GML, GraphML and causal-learn's objects."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from flowshap.data.table import as_name
from flowshap.errors import FlowshapError, require_distinct
from flowshap.files.graphs.sketch import Sketch
from flowshap.types import Name

_SERIAL_NUMBER = re.compile(r"(n|node)?[0-9]+")
_GML_OPENING = re.compile(r"(?m)(^|\s)graph\s*\[")
_GML_NON_NUMBER = re.compile(r'("[^"]*")|(?<=\s)[+-]?(?:NaN|Inf)\b')
_CAUSAL_LEARN_ENDS = {-1: "--", 1: "<>", 2: "oo"}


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
    sketch = Sketch()
    sketch.add_nodes(names.values())
    for edge in edges:
        if "invis" not in (edge.attr.get("style") or ""):  # there for the layout alone
            arrow = _drawn_arrow(edge.attr) if dot.is_directed() else "--"
            sketch.link([names[edge[0]]], arrow, [names[edge[1]]])
    return sketch


def _drawn_arrow(attributes: Any) -> str:
    direction = attributes.get("dir") or "forward"

    def end(shape: str, drawn_in: str, point: str) -> str:
        if direction not in (drawn_in, "both") or attributes.get(shape) == "none":
            return ""
        return "o" if attributes.get(shape) == "odot" else point

    arrow = end("arrowtail", "back", "<") + "-" + end("arrowhead", "forward", ">")
    return "--" if arrow == "-" else arrow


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
    return _from_networkx(graph, text, " (the GML lacks `directed 1`)")


def read_graphml(text: str) -> Sketch:
    import networkx

    try:
        graph = networkx.parse_graphml(text.strip())
    except Exception as error:  # as for GML
        raise FlowshapError(f"The graph is not valid GraphML: {str(error)[:200]}.") from error
    if not all(_SERIAL_NUMBER.fullmatch(node) for node in graph):
        for attributes in graph.nodes.values():
            attributes.clear()  # ids that people chose are the names, as in DOT
    return _from_networkx(graph, text, ' (the GraphML lacks edgedefault="directed")')


def _from_networkx(graph: Any, text: str, if_undirected: str) -> Sketch:
    names = _node_names(graph.nodes, text)
    sketch = Sketch()
    sketch.add_nodes(names.values())
    for a, b in graph.edges():
        sketch.link([names[a]], "->" if graph.is_directed() else "--", [names[b]])
    if sketch.unoriented:
        sketch.unoriented[-1] += if_undirected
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


def read_causal_learn(found: Any) -> Sketch:
    """A search's result or its graph. Entry [i, j] is the mark at i's end of its edge with j."""
    graph: Any = found.get("G") if isinstance(found, dict) else getattr(found, "G", found)
    if not hasattr(graph, "get_node_names"):
        raise FlowshapError(
            f"read_graph takes a path, a graph's text or a causal-learn graph, not a "
            f"{type(found).__name__}. Edges and networkx graphs go to CausalGraph."
        )
    names, ends = list(graph.get_node_names()), np.asarray(graph.graph)
    sketch = Sketch()
    sketch.add_nodes(names)
    for i, j in np.argwhere(np.triu((ends != 0) | (ends.T != 0), 1)):
        left, right = (_CAUSAL_LEARN_ENDS.get(int(end), "??") for end in (ends[i, j], ends[j, i]))
        sketch.link([names[i]], f"{left[0]}-{right[1]}", [names[j]])
    return sketch
