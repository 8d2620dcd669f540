"""Which shares of its edges a flow keeps.

A node's *share* of an edge is the credit of the paths that pass first the node and then the edge.
Many shares are the very paths of some edge, or of another share, and take no room of their own.
"""

from dataclasses import replace
from itertools import count

from flowshap.results.diagram import Diagram, Share
from flowshap.seeds import generator

_PRIME = (1 << 61) - 1
_MOST_FOR_ALL_EDGES, _MOST_FOR_FEATURES = (4, 256), (16, 4_096)
"""Terms: so many for each edge, and so many more."""
_MOST_CELLS = 1 << 23
"""Rows x terms x outputs. Past this, a flow has no more terms for its shares than it has edges."""
_MOST_PAIRS = 200_000


def with_shares(diagram: Diagram, n_cells: int = 1) -> Diagram:
    """With the nodes' shares of all edges, of those into the model, or of none: the most that is
    affordable in a flow of `n_cells` rows x outputs."""
    n_edges = len(diagram.edges)
    room = _room(diagram, n_cells)
    for exits_only, (each, more) in ((False, _MOST_FOR_ALL_EDGES), (True, _MOST_FOR_FEATURES)):
        find = _shares if diagram.n_graphs == 1 else _shares_of_mean
        traced = replace(diagram, shares=find(diagram, exits_only))
        if traced.shares and traced.n_share_terms <= min(room, each * n_edges + more):
            return traced
    return replace(diagram, shares=())


def affordable(diagram: Diagram, n_cells: int) -> Diagram:
    """The diagram itself, unless its shares are too many for `n_cells` rows x outputs."""
    fits = diagram.n_share_terms <= _room(diagram, n_cells)
    return diagram if fits else with_shares(diagram, n_cells)


def shares_for(member: Diagram, mean: Diagram) -> Diagram:
    """One graph of a mean, with the shares that the mean keeps."""
    exits_only = all(mean.edges[share.edge][1] == mean.sink for share in mean.own_shares)
    return replace(member, shares=_shares(member, exits_only) if mean.own_shares else ())


def _room(diagram: Diagram, n_cells: int) -> int:
    return max(len(diagram.edges), _MOST_CELLS // n_cells)


def _shares_of_mean(diagram: Diagram, exits_only: bool) -> tuple[Share, ...]:
    """Each graph has its own paths, so every share but of a node's own edges is a term."""
    useful, pairs = diagram.ancestors([diagram.sink]), list[tuple[int, int]]()
    for node, name in enumerate(diagram.nodes[:-1]):
        reached = diagram.descendants(name)
        pairs += [
            (node, edge)
            for edge, (cause, effect) in enumerate(diagram.edges)
            if cause in reached and effect in useful
            if effect == diagram.sink or cause == name or not exits_only
        ]
        if len(pairs) > _MOST_PAIRS:
            return ()
    pairs.sort(key=lambda pair: diagram.edges[pair[1]][1] != diagram.sink)
    terms = count(len(diagram.edges))
    return tuple(
        Share(node, edge, edge if diagram.edges[edge][0] == diagram.nodes[node] else next(terms))
        for node, edge in pairs
    )


def _shares(diagram: Diagram, exits_only: bool) -> tuple[Share, ...]:
    """Sets of paths are told apart by a fingerprint: with a random number on each edge, the sum
    over the paths of their edges' product."""
    place = {name: node for node, name in enumerate(diagram.nodes)}
    edges = [(place[cause], place[effect]) for cause, effect in diagram.edges]
    marks = generator(0).integers(1, _PRIME, len(edges)).tolist()
    sink, leaving = len(place) - 1, [list[int]() for _ in place]
    for edge, (cause, _) in enumerate(edges):
        leaving[cause].append(edge)

    onward, pairs = {sink: 1}, list[tuple[int, int, int]]()
    for node in reversed(range(sink)):
        onward[node] = sum(marks[e] * onward[edges[e][1]] for e in leaving[node]) % _PRIME
    inward = dict.fromkeys((place[source] for source in diagram.sources), 1)
    for node in range(sink):
        reached = {node: inward[node]}
        for cause in filter(reached.__contains__, range(node, sink)):
            for edge in leaving[cause] if onward[cause] else ():
                effect, mark = edges[edge][1], reached[cause] * marks[edge] % _PRIME
                reached[effect] = (reached.get(effect, 0) + mark) % _PRIME
                if onward[effect] and (effect == sink or cause == node or not exits_only):
                    pairs.append((node, edge, mark * onward[effect] % _PRIME))
        for edge in leaving[node]:
            effect = edges[edge][1]
            inward[effect] = (inward.get(effect, 0) + inward[node] * marks[edge]) % _PRIME
        if len(pairs) > _MOST_PAIRS:
            return ()

    terms = {mark: edge for node, edge, mark in reversed(pairs) if edges[edge][0] == node}
    # The edges into the model come first, so that keeping only them keeps the first terms.
    pairs.sort(key=lambda pair: edges[pair[1]][1] != sink)
    new = dict.fromkeys(mark for *_, mark in pairs if mark not in terms)
    terms |= {mark: term for term, mark in enumerate(new, len(edges))}
    return tuple(Share(node, edge, terms[mark]) for node, edge, mark in pairs)
