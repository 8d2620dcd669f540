"""The formats that a library reads for us: DOT, GML, and causal-learn's objects."""

import re
from typing import Any

import numpy as np

from flowshap.data.table import as_name
from flowshap.errors import FlowshapError
from flowshap.files.graphs.sketch import Sketch

_SERIAL_NUMBER = re.compile(r"(n|node)?[0-9]+")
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
    labels = {node: node.attr.get("label") if numbered else None for node in nodes}
    names = {
        node: str(node if label in (None, "", r"\N") else label) for node, label in labels.items()
    }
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

    try:
        graph = networkx.parse_gml(text, label=None)
        names = {node: as_name(label) for node, label in graph.nodes(data="label") if label}
        names = {node: names.get(node) or as_name(node) for node in graph}
    except Exception as error:  # on odd input the parser lets many kinds of error through
        raise FlowshapError(f"The graph is not valid GML: {str(error)[:200]}.") from error
    sketch = Sketch()
    sketch.add_nodes(names.values())
    for a, b in graph.edges():
        sketch.link([names[a]], "->" if graph.is_directed() else "--", [names[b]])
    if sketch.unoriented:
        sketch.unoriented[-1] += " (the GML lacks `directed 1`)"
    return sketch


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
