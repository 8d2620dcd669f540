"""What a graph's text says, before it is checked as a causal graph."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from flowshap import limits
from flowshap.errors import FlowshapError
from flowshap.graph import CausalGraph
from flowshap.types import Edge, Name

FORWARD = ("->", "-->", "=>", "→", "⟶")
BACKWARD = ("<-", "<--", "←", "⟵")

_MOST_LISTED = 30


@dataclass
class Sketch:
    nodes: dict[Name, None] = field(default_factory=dict)
    edges: dict[Edge, None] = field(default_factory=dict)
    groups: dict[Name, Sequence[Name]] = field(default_factory=dict)
    unoriented: list[str] = field(default_factory=list)

    def add_nodes(self, nodes: Iterable[Name]) -> None:
        self.nodes.update(dict.fromkeys(nodes))

    def link(self, left: Sequence[Name], arrow: str, right: Sequence[Name]) -> None:
        """An edge from each name on one side to each on the other."""
        limits.EDGES.check(len(left) * len(right), "One statement of the graph")
        for a in left:
            for b in right:
                if arrow in FORWARD or arrow in BACKWARD:
                    self.edges[(a, b) if arrow in FORWARD else (b, a)] = None
                else:
                    self.unoriented.append(f"{a} {arrow} {b}")
        limits.EDGES.check(len(self.edges) + len(self.unoriented), "The graph")

    @property
    def names(self) -> list[Name]:
        """Every node but the groups."""
        lists = (self.nodes, *self.edges, *self.groups.values())
        named = dict.fromkeys(name for names in lists for name in names)
        return [name for name in named if name not in self.groups]

    def respelt(self, spell: Callable[[Name], Name]) -> "Sketch":
        def own(name: Name) -> Name:
            return name if name in self.groups else spell(name)

        return Sketch(
            dict.fromkeys(map(own, self.nodes)),
            {(own(cause), own(effect)): None for cause, effect in self.edges},
            {group: [own(name) for name in members] for group, members in self.groups.items()},
            self.unoriented,
        )

    def graph(self, mechanisms: Any = "auto", ranks: Any = False) -> CausalGraph:
        if self.unoriented:
            rest = len(self.unoriented) - _MOST_LISTED
            listed = "; ".join(self.unoriented[:_MOST_LISTED]) + (f"; and {rest} more" * (rest > 0))
            raise FlowshapError(
                f"These edges have no single direction: {listed}. Credit flows from cause to "
                "effect, so write each as `cause -> effect`. Where neither causes the other and "
                "they share a hidden cause, drop the edge and put both in one group."
            )
        if not self.names:
            raise FlowshapError("The graph is empty. Write one `cause -> effect` on each line.")
        return CausalGraph(list(self.edges), self.groups, mechanisms, list(self.nodes), ranks=ranks)
