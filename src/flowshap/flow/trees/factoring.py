"""Splitting a network into hubs and the blocks that are independent given them.

A node's random order is the same as each child being served with a chance t, itself uniform. Given
those chances and the coins that lead to *hubs*, nodes that are not joined except through hubs
have independent states. So a plan grows as the sum of the blocks' sizes, not their product.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from flowshap.flow.coins import Coin, coins_on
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

    def block_of(self, coin: Coin) -> int | None:
        """The block whose states a coin decides; None if it leads to a hub."""
        cause, effect = coin
        return (
            self._block_of.get(cause if effect == self.network.sink else effect)
            if effect not in self.hubs
            else None
        )

    def stages(self) -> Iterator[Path]:
        """The paths from the root through hubs only, that have a way out into a block."""
        pending: list[Path] = [(ROOT,)]
        while pending:
            stage = pending.pop()
            children = self.network.children[stage[-1]]
            if not self.hubs.issuperset(children):
                yield stage
            pending += [(*stage, child) for child in reversed(children) if child in self.hubs]

    def coins(self, path: Path, block: int | None) -> list[Coin]:
        return [coin for coin in coins_on(self.network, path) if self.block_of(coin) == block]

    @cached_property
    def degrees(self) -> list[int]:
        """Per block, the most coins that one node has for it: the degree of its chances in t."""
        counts = [self._coin_counts[node] for node in (ROOT, *self.hubs)]
        return [max(count[block] for count in counts) for block in range(len(self.blocks))]

    @cached_property
    def slices(self) -> dict[int, int]:
        """How many settings of the hubs' coins there are over all stages, by the stage's length."""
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
                children = network.children[node]
                coins = self._coin_counts[node][number] + self._coin_counts[node][None]
                settings = reaching[node] << coins
                exits = [child for child in children if self.block_of((node, child)) == number]
                total += (
                    settings * (1 + sum(events[child] for child in exits)) * len(block.features)
                )
                reaching.update({child: settings >> 1 for child in children if child in self.hubs})
        return total

    @cached_property
    def _block_of(self) -> dict[int, int]:
        return {
            node: number
            for number, block in enumerate(self.blocks)
            for node in block.nodes or [self.network.node_of(block.features[0])]
        }

    @cached_property
    def _coin_counts(self) -> dict[int, Counter[int | None]]:
        children = self.network.children
        return {n: Counter(self.block_of((n, c)) for c in children[n]) for n in (ROOT, *self.hubs)}
