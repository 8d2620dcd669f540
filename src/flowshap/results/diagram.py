"""The graph that a flow runs on, as plain names."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

from flowshap.data.table import as_names
from flowshap.errors import FlowshapError, require_known, suggestion
from flowshap.types import Edge, Name


class Share(NamedTuple):
    """Where a flow keeps the credit of the paths that pass first a node and then an edge."""

    node: int
    edge: int
    term: int
    """Counted through the edges, and on through the shares that are no edge's own credit."""


class OpenChoice(NamedTuple):
    """Two nodes that an open graph's members link in different ways, and each way's weight."""

    first: int
    second: int
    forward: float
    backward: float
    no_edge: float


class Line(NamedTuple):
    """A link in the picture of an open graph that is not a sure edge."""

    first: Name
    second: Name
    kind: Literal["either", "perhaps", "hidden"]
    """One causes the other; the first may cause the second; or they may share a hidden cause."""


@dataclass(frozen=True)
class Diagram:
    nodes: tuple[Name, ...]
    """Causes before effects, with noise and group nodes. The last is the model."""
    edges: tuple[Edge, ...]
    noise: Mapping[Name, Name]
    """For each noise node, the node or group that it feeds."""
    groups: Mapping[Name, tuple[Name, ...]]
    shares: tuple[Share, ...] = field(default=(), compare=False, repr=False)
    """See `results.shares`."""
    n_graphs: int = 1
    """The diagram of a mean over several graphs has the edges of all. So some may run against the
    order of its nodes and close cycles, and it has no paths to count."""
    choices: tuple[OpenChoice, ...] = ()

    @property
    def sink(self) -> Name:
        return self.nodes[-1]

    @cached_property
    def edge_positions(self) -> dict[Edge, int]:
        return {edge: position for position, edge in enumerate(self.edges)}

    @cached_property
    def sources(self) -> tuple[Name, ...]:
        effects = {effect for _, effect in self.edges}
        return tuple(node for node in self.nodes if node not in effects)

    @cached_property
    def features(self) -> tuple[Name, ...]:
        return tuple(cause for cause, effect in self.edges if effect == self.sink)

    @cached_property
    def children(self) -> dict[Name, list[Name]]:
        children: dict[Name, list[Name]] = {node: [] for node in self.nodes}
        for cause, effect in self.edges:
            children[cause].append(effect)
        return children

    @cached_property
    def path_counts(self) -> dict[Name, int]:
        """How many paths lead from each node to the model."""
        counts = {self.sink: 1}
        for node in reversed(self.nodes[:-1]):
            counts[node] = sum(counts[child] for child in self.children[node])
        return counts

    @property
    def n_paths(self) -> int:
        return sum(self.path_counts[source] for source in self.sources)

    @cached_property
    def own_shares(self) -> list[Share]:
        """A share for each term beyond the edges, in the terms' order."""
        beyond = {share.term: share for share in self.shares if share.term >= len(self.edges)}
        return [beyond[term] for term in sorted(beyond)]

    @property
    def n_share_terms(self) -> int:
        return len(self.own_shares)

    def descendants(self, node: Name) -> set[Name]:
        """The node, and all that it leads to."""
        return _reached([node], self.children)

    def ancestors(self, nodes: Iterable[Name]) -> set[Name]:
        """The nodes, and all that leads to them."""
        parents: dict[Name, list[Name]] = {node: [] for node in self.nodes}
        for cause, effect in self.edges:
            parents[effect].append(cause)
        return _reached(nodes, parents)

    def before_cut(self, upstream: Iterable[Name]) -> set[Name]:
        """The sources, and the named nodes with their causes."""
        named = as_names(upstream)
        require_known(named, self.nodes[:-1], "a node that a cut can follow")
        return self.ancestors([*named, *self.sources])

    @property
    def names(self) -> tuple[Name, ...]:
        """The nodes, and the groups with their members, which need not be nodes."""
        members = (member for members in self.groups.values() for member in members)
        return tuple(dict.fromkeys([*self.nodes, *self.groups, *members]))

    def renamed(self, new: Mapping[Name, Name]) -> Self:
        return replace(
            self,
            nodes=tuple(new[node] for node in self.nodes),
            edges=tuple((new[cause], new[effect]) for cause, effect in self.edges),
            noise={new[noise]: new[fed] for noise, fed in self.noise.items()},
            groups={new[name]: tuple(new[m] for m in own) for name, own in self.groups.items()},
        )

    def position(self, cause: Name, effect: Name | None = None) -> int:
        """Where an edge stands in `edges`. Without `effect`, the edge into the model."""
        edge = (cause, self.sink if effect is None else effect)
        require_known(edge, self.nodes, "a node of this flow")
        if edge not in self.edge_positions:
            hint = suggestion(edge[1], self.children[cause])
            raise FlowshapError(f"There is no edge from {cause!r} to {edge[1]!r}. {hint}")
        return self.edge_positions[edge]

    def path(self, number: int) -> tuple[Name, ...]:
        """A path from a source to the model. Paths are numbered depth first."""
        path: list[Name] = []
        choices = list(self.sources)
        while choices:
            for node in choices:
                if number < self.path_counts[node]:
                    break
                number -= self.path_counts[node]
            path.append(node)
            choices = self.children[node]
        return tuple(path)


def _reached(starts: Iterable[Name], neighbours: Mapping[Name, list[Name]]) -> set[Name]:
    found, pending = set[Name](), list(starts)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += neighbours[node]
    return found
