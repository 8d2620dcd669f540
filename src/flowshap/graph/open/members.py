"""The complete graphs that stand for an open one: all that it allows, or a sample of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple, TypeVar, cast

import numpy as np

from flowshap.data.labels import name_order
from flowshap.errors import FlowshapError
from flowshap.graph.open.knowledge import AllowedGraph, Knowledge
from flowshap.graph.open.selection import MOST_PATHS, CauseSelection, count_paths
from flowshap.graph.open.statement import BACKWARD, FORWARD, HIDDEN
from flowshap.graph.shape import Shape
from flowshap.sampling.parallel import progress_bar
from flowshap.seeds import generator
from flowshap.types import Edge, FloatArray, Name

Graph = TypeVar("Graph")
Other = TypeVar("Other")

MOST_LISTED, DRAWN = 32, 16
FEWEST_DRAWN = 4
_STREAM = 27


@dataclass(frozen=True, eq=False)
class MemberGraphs(Generic[Graph]):
    graphs: tuple[Graph, ...]
    weights: FloatArray
    drawn: bool
    """Whether they are a sample. Then each two in a row are one replicate."""
    n_allowed: int | None
    """None if they are too many to count."""
    choices: Mapping[Edge, tuple[int, ...]]
    """For each two nodes or groups that the graphs link in different ways, the way in each graph.
    `HIDDEN` stands for no edge."""
    thinned: Mapping[Edge, float] = field(default_factory=dict)
    """The weak edges that were left out of large tiers. Each has the mean over the graphs of its
    partial correlation, which counts as 0 in those that did not drop it."""

    def map(self, change: Callable[[Graph], Other]) -> "MemberGraphs[Other]":
        changed: Any = tuple(map(change, self.graphs))
        return cast(MemberGraphs[Other], replace(self, graphs=changed))

    def fitted(self, fit: Callable[[Graph], Other], progress: bool | None) -> "MemberGraphs[Other]":
        """As `map`, with a bar for the wait."""
        with progress_bar(len(self.graphs), len(self.graphs) > 1 and progress) as bar:
            bar.unit, bar.desc = "graph", "Fitting"

            def counted(graph: Graph) -> Other:
                own = fit(graph)
                bar.update()
                return own

            return self.map(counted)

    @property
    def counts(self) -> dict[str, Any]:
        return {"used": len(self.graphs), "allowed": self.n_allowed, "drawn": self.drawn}

    @property
    def info(self) -> dict[str, Any]:
        """What a result's `info` gains."""
        info: dict[str, Any] = {"graphs": self.counts} if len(self.graphs) > 1 else {}
        return info | {"thinned": True} if self.thinned else info


class Picked(NamedTuple):
    candidate: int
    graph: AllowedGraph


def pick(
    known: Sequence[Knowledge | AllowedGraph], most: int | None, seed: int
) -> MemberGraphs[Picked]:
    """The candidates weigh the same, and so do the graphs that one of them allows."""
    counts = [1 if isinstance(each, AllowedGraph) else each.count for each in known]
    n_allowed = None if None in counts else sum(count or 0 for count in counts)
    if n_allowed and n_allowed <= (most or MOST_LISTED):
        picked = [
            Picked(i, own)
            for i, each in enumerate(known)
            for own in ([each] if isinstance(each, AllowedGraph) else each.all())
        ]
        weights = np.array([1 / (len(counts) * (counts[own.candidate] or 1)) for own in picked])
    else:
        random, n_pairs = generator(seed, _STREAM), (most or DRAWN) // 2

        def draw(each: Knowledge | AllowedGraph, n_pairs: int) -> list[AllowedGraph]:
            return (
                [each] * 2 * n_pairs
                if isinstance(each, AllowedGraph)
                else each.draw(n_pairs, random)
            )

        if len(known) == 1:
            picked = [Picked(0, own) for own in draw(known[0], n_pairs)]
        else:
            owners = random.integers(len(known), size=2 * n_pairs).tolist()
            draws = {i: draw(known[i], owners.count(i))[::2] for i in sorted(set(owners))}
            picked = [Picked(owner, draws[owner].pop()) for owner in owners]
        weights = np.full(len(picked), 1 / len(picked))
    choices = choices_among([own.graph.shape for own in picked])
    return MemberGraphs(tuple(picked), weights, len(picked) != n_allowed, n_allowed, choices)


def joined(
    parts: Sequence[MemberGraphs[Graph]], shape_of: Callable[[Graph], Shape]
) -> MemberGraphs[Graph]:
    """The members of candidates that were fitted one by one."""
    if any(part.drawn for part in parts):
        raise FlowshapError(
            "A fitted candidate holds only a sample of its graphs. Pass the candidates unfitted, "
            "and fit them at once with CausalGraph(candidates).fit(data)."
        )
    graphs = tuple(graph for part in parts for graph in part.graphs)
    weights = np.concatenate([part.weights for part in parts]) / len(parts)
    choices = choices_among([shape_of(graph) for graph in graphs])
    dropped = _mean_of([part.thinned for part in parts], np.full(len(parts), 1 / len(parts)))
    return MemberGraphs(graphs, weights, False, len(graphs), choices, dropped)


def choices_among(shapes: Sequence[Shape]) -> dict[Edge, tuple[int, ...]]:
    arcs = [arcs_of(shape) for shape in shapes]
    pairs = {(a, b) if name_order(a) < name_order(b) else (b, a) for own in arcs for a, b in own}
    ways = {
        pair: tuple(FORWARD if pair in a else BACKWARD if pair[::-1] in a else HIDDEN for a in arcs)
        for pair in sorted(pairs, key=lambda pair: [*map(name_order, pair)])
    }
    return {pair: own for pair, own in ways.items() if len(set(own)) > 1}


def thinned(
    members: MemberGraphs[Picked],
    known: Sequence[Knowledge | AllowedGraph],
    selection: Callable[[], CauseSelection],
) -> MemberGraphs[Picked]:
    """Tiers allow so many edges that few of their paths could be walked. Past a small size, an
    edge that only they allow is kept where the data call for it."""
    optional = [
        {edge for edge in each.optional if edge[1] not in each.given}
        if isinstance(each, Knowledge)
        else set()
        for each in known
    ]
    largest = max(count_paths(own.graph.shape.parents) for own in members.graphs)
    if largest <= MOST_PATHS or not any(optional):
        return members
    chooser, dropped = selection(), []

    def thin(own: Picked) -> Picked:
        thin, weak = chooser.thinned(own.graph.shape, optional[own.candidate])
        dropped.append(weak)
        return own._replace(graph=own.graph._replace(shape=thin))

    members = members.map(thin)
    arcs = set().union(*(arcs_of(own.graph.shape) for own in members.graphs))
    choices = {pair: ways for pair, ways in members.choices.items() if arcs & {pair, pair[::-1]}}
    return replace(members, choices=choices, thinned=_mean_of(dropped, members.weights))


def _mean_of(parts: Sequence[Mapping[Edge, float]], weights: FloatArray) -> dict[Edge, float]:
    edges = dict.fromkeys(edge for part in parts for edge in part)
    return {edge: float(weights @ [part.get(edge, 0.0) for part in parts]) for edge in edges}


def mean_scores(records: MemberGraphs[list[dict[str, Any]]]) -> list[dict[str, Any]]:
    """For each node, over the graphs in which it has causes: its mean score, and its worst
    calibration."""
    by_node: dict[Name, list[tuple[dict[str, Any], float]]] = {}
    for own, weight in zip(records.graphs, records.weights, strict=True):
        for record in own:
            by_node.setdefault(record["node"], []).append((record, weight))
    merged = []
    for listed in by_node.values():
        worst = max((record for record, _ in listed), key=_miscalibration)
        scored = [(r["score"], weight) for r, weight in listed if r["score"] is not None]
        kinds = " or ".join(dict.fromkeys(record["kind"] for record, _ in listed))
        score = float(sum(s * w for s, w in scored) / sum(w for _, w in scored)) if scored else None
        merged.append(worst | {"kind": kinds, "score": score})
    return merged


def _miscalibration(record: Mapping[str, Any]) -> tuple[bool, float]:
    return record["calibrated"] is False, record["miscalibration"] or 0.0


def arcs_of(shape: Shape) -> set[Edge]:
    """With each group as one node."""
    unit = shape.outermost
    edges = ((unit[cause], unit[node]) for node, own in shape.parents.items() for cause in own)
    return {(cause, effect) for cause, effect in edges if cause != effect}
