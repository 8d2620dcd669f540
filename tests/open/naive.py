"""The graphs that a statement allows, by trying every way to draw each link."""

from itertools import combinations, product

import networkx as nx
import numpy as np
import pandas as pd

WAYS = {"->": ["->"], "<->": ["<->"], "--": ["->", "<-"], "o->": ["->", "<->"]}
WAYS["o-o"] = ["->", "<-", "<->"]
d_separated = getattr(nx, "is_d_separator", None) or nx.d_separated  # its name before 3.3


def drawings(nodes, links):
    """(edges, hidden pairs) with no cycle, and no path between two nodes with a hidden cause."""
    for ways in product(*(WAYS[sign] for _, sign, _ in links)):
        drawn = [(a, way, b) for (a, _, b), way in zip(links, ways, strict=True)]
        edges = frozenset((a, b) if way == "->" else (b, a) for a, way, b in drawn if way != "<->")
        hidden = [(a, b) for a, way, b in drawn if way == "<->"]
        graph = with_latents(nodes, edges, ())
        joined = (nx.has_path(graph, a, b) or nx.has_path(graph, b, a) for a, b in hidden)
        if nx.is_directed_acyclic_graph(graph) and not any(joined):
            yield edges, hidden


def with_latents(nodes, edges, hidden):
    graph = nx.DiGraph([*edges, *((pair, node) for pair in hidden for node in pair)])
    graph.add_nodes_from(nodes)
    return graph


def independences(nodes, edges, hidden=()):
    """Markov equivalent graphs are those for which these are the same."""
    graph = with_latents(nodes, edges, hidden)
    return {
        (a, b, given)
        for a, b in combinations(nodes, 2)
        if not graph.has_edge(a, b) and not graph.has_edge(b, a)
        for size in range(len(nodes) - 1)
        for given in combinations([node for node in nodes if node not in (a, b)], size)
        if d_separated(graph, {a}, {b}, set(given))
    }


def linear_data(n_rows, weights, seed=0):
    """`weights` go by (cause, effect), the causes first. The noise is uniform."""
    random = np.random.default_rng(seed)
    names = dict.fromkeys(name for pair in weights for name in pair)
    data = pd.DataFrame({name: random.uniform(-1.7, 1.7, n_rows) for name in names})
    for (cause, effect), weight in weights.items():
        data[effect] += weight * data[cause]
    return data
