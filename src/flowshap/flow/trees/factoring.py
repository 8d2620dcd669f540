"""Splitting a network into hubs and the blocks that are independent given them.

A node's random order is the same as each child being served with a chance t, itself uniform. Given
those chances and the indicators that lead to *hubs*, nodes that are not joined except through hubs
have independent states. So a plan grows as the sum of the blocks' sizes, not their product.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from flowshap.flow.indicators import Indicator
from flowshap.flow.network import ROOT, Network, Path


@dataclass(frozen=True, eq=False)
class Block:
    nodes: frozenset[int]
    """Empty for a hub's own edge into the sink, which is a block by itself."""
    features: list[int]


@dataclass(frozen=True, eq=False)
class Factoring:
    network: Network
    hubs: frozenset[int]
    """They include their own ancestors, so a path that leaves them never returns."""

    @classmethod
    def best(cls, network: Network) -> "Factoring":
        """Try the nodes that reach at least so many features as hubs, for each such number."""
        reached: dict[int, set[int]] = {network.sink: set()}
        for node in reversed(network.nodes):
            children = network.children[node]
            own = {node} if network.sink in children else set()
            reached[node] = own.union(*(reached[child] for child in children))
        counts = {node: len(reached[node]) for node in network.nodes}
        cutoffs = {count for count in counts.values() if count > 1} | {len(network.features) + 1}
        options = [
            frozenset(n for n in counts if counts[n] >= cutoff) for cutoff in sorted(cutoffs)
        ]
        return min((cls(network, hubs) for hubs in options), key=lambda option: option.size)

    @cached_property
    def blocks(self) -> list[Block]:
        network = self.network
        joined = {node: {node} for node in network.nodes if node not in self.hubs}
        for cause, effect in network.edges:
            if cause in joined and effect in joined and joined[cause] is not joined[effect]:
                merged = joined[cause] | joined[effect]
                joined.update(dict.fromkeys(merged, merged))
        features: dict[frozenset[int], list[int]] = {}
        for feature in network.features:
            node = network.node_of(feature)
            features.setdefault(frozenset(joined.get(node, {node})), []).append(feature)
        return [Block(nodes - self.hubs, members) for nodes, members in features.items()]

    def stages(self) -> Iterator[Path]:
        """The paths from the root through hubs only, that have a way out into a block."""
        pending: list[Path] = [(ROOT,)]
        while pending:
            stage = pending.pop()
            children = self.network.children[stage[-1]]
            if not self.hubs.issuperset(children):
                yield stage
            pending += [(*stage, child) for child in reversed(children) if child in self.hubs]

    def indicators(self, path: Path, block: int | None) -> list[Indicator]:
        """Those that decide a block's states or, with None, that lead to hubs."""
        taken = set(pairwise(path))
        edges = ((node, child) for node in path for child in self._children.get((node, block), ()))
        return [edge for edge in edges if edge not in taken]

    @cached_property
    def degrees(self) -> list[int]:
        """Per block, the most indicators of one node for it: the degree of its chances in t."""
        return [
            max(len(self._children.get((node, block), ())) for node in (ROOT, *self.hubs))
            for block in range(len(self.blocks))
        ]

    @cached_property
    def slices(self) -> dict[int, int]:
        """How many settings the hubs' indicators have over all stages, by the stage's length."""
        by_length: Counter[int] = Counter()
        reaching = {ROOT: 1}
        while reaching:
            length, onward = len(by_length) + 1, Counter[int]()
            for node, count in reaching.items():
                to_hubs = [child for child in self.network.children[node] if child in self.hubs]
                has_exit = len(to_hubs) < len(self.network.children[node])
                by_length[length] += has_exit * count << len(to_hubs)
                onward.update({hub: count << (len(to_hubs) - 1) for hub in to_hubs})
            reaching = onward
        return dict(by_length)

    @cached_property
    def size(self) -> int:
        """The states that a plan lists, counted without listing them."""
        network, total = self.network, 0
        events = {network.sink: 1}
        for node in reversed([node for node in network.nodes if node not in self.hubs]):
            children = network.children[node]
            events[node] = sum(events[child] for child in children) << (len(children) - 1)
        for number, block in enumerate(self.blocks):
            reaching = Counter({ROOT: 1})
            for node in (ROOT, *sorted(self.hubs)):
                exits, onward = (self._children.get((node, key), ()) for key in (number, None))
                settings = reaching[node] << (len(exits) + len(onward))
                total += settings * (1 + sum(events[c] for c in exits)) * len(block.features)
                for hub in onward:
                    reaching[hub] += settings >> 1
        return total

    @cached_property
    def _children(self) -> dict[tuple[int, int | None], list[int]]:
        """Each node's children, by the block that the edge belongs to."""
        block_of = {
            node: number
            for number, block in enumerate(self.blocks)
            for node in block.nodes or [self.network.node_of(block.features[0])]
        }
        children: dict[tuple[int, int | None], list[int]] = {}
        for node, child in self.network.edges:
            owner = node if child == self.network.sink else child
            children.setdefault((node, None if child in self.hubs else block_of[owner]), []).append(
                child
            )
        return children
