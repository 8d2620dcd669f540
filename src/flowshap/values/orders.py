"""Which orderings of the players count."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, ClassVar

import numpy as np

from flowshap.approaches.causal import as_components
from flowshap.data.groups import read_groups
from flowshap.errors import FlowshapError, listing, require_known
from flowshap.graph import CausalGraph
from flowshap.types import BoolArray, Name
from flowshap.values.orderings import Nested, Orderings, Tree
from flowshap.values.precedence import Precedence

_PLAYER = "a feature or a group in `groups`"


class Order(ABC):
    name: ClassVar[str]

    @abstractmethod
    def orderings(self, names: Sequence[Name], player_of: Mapping[Name, int]) -> Orderings:
        """`names` are the players. `player_of` knows them, and the features inside groups."""

    def check(self, columns: Sequence[Name]) -> None:  # noqa: B027
        """Refuse misspelt names, given all columns, even those that the model does not read."""


class Owen(Order):
    """The members of a group enter together, so each group's credits sum to its credit as one
    player. A member may be another group, by name or in place, and a feature in no group stands
    alone:

        Owen({"weather": ["wind", {"heat": ["temp", "felt"]}]})
    """

    name = "owen"

    def __init__(self, groups: Mapping[Name, Any]) -> None:
        self.groups = read_groups(groups)

    def __repr__(self) -> str:
        return f"Owen({self.groups!r})"

    def orderings(self, names: Sequence[Name], player_of: Mapping[Name, int]) -> Orderings:
        placed: set[Name] = set()

        def branch(group: Name) -> Tree:
            # A name that is both a player's and a group's stands, as a member, for the player.
            inner = [m for m in self.groups[group] if m in self.groups and m not in names]
            players = [member for member in self.groups[group] if member not in inner]
            require_known(players, names, _PLAYER)
            placed.add(group)
            return _branch([*map(branch, inner), *(player_of[name] for name in players)])

        listed = {member for members in self.groups.values() for member in members}
        grouped = [branch(group) for group in self.groups if group not in listed or group in names]
        if stray := self.groups.keys() - placed:
            raise FlowshapError(f"These groups hold themselves: {listing(sorted(stray, key=str))}.")
        tree = _branch([*grouped, *(player_of[name] for name in names if name not in listed)])
        return Nested(tree if isinstance(tree, tuple) else (tree,))


class Asymmetric(Order):
    """Causes enter before their effects, and so get the credit for what they predict (Frye et al.,
    2020). Takes a chain of components, causes first, or a `CausalGraph`. Every allowed ordering
    counts equally, and a feature that is not named may enter anywhere."""

    name = "asymmetric"

    def __init__(self, causes: CausalGraph | Sequence[Name | Sequence[Name]]) -> None:
        self.causes = causes if isinstance(causes, CausalGraph) else as_components(causes)

    def __repr__(self) -> str:
        return f"Asymmetric({self.causes!r})"

    def check(self, columns: Sequence[Name]) -> None:
        if isinstance(graph := self.causes, CausalGraph) and not graph.columns:
            require_known(graph.measured_nodes, columns, "a column, but the graph names it")

    def orderings(self, names: Sequence[Name], player_of: Mapping[Name, int]) -> Orderings:
        if isinstance(self.causes, CausalGraph):
            before = _from_graph(self.causes, player_of, len(names))
        else:
            before = _from_chain(self.causes, player_of, len(names))
        np.fill_diagonal(before, False)
        for middle in range(len(names)):
            before[before[:, middle]] |= before[middle]
        if before.diagonal().any():
            tangled = list(compress(names, before.diagonal()))
            raise FlowshapError(
                f"No ordering is allowed: {listing(tangled)} must each come before another. "
                "Split the group whose features lie on both sides of another feature."
            )
        return SettledPrecedence(before).orderings(names, player_of)


@dataclass(frozen=True, eq=False)
class SettledPrecedence(Order):
    """What `Asymmetric` came to among the players, with no trace of a graph or its fit."""

    before: BoolArray
    name = "asymmetric"

    def orderings(self, names: Sequence[Name], player_of: Mapping[Name, int]) -> Orderings:
        return Precedence(self.before) if self.before.any() else Nested.flat(len(names))


def settled(order: Order | None, orderings: Orderings) -> Order | None:
    if not isinstance(order, Asymmetric):
        return order
    free = np.zeros((orderings.n_players,) * 2, dtype=bool)
    return SettledPrecedence(orderings.before if isinstance(orderings, Precedence) else free)


def orderings_of(
    order: object, names: Sequence[Name], player_of: Mapping[Name, int], columns: Sequence[Name]
) -> Orderings:
    if order is None:
        return Nested.flat(len(names))
    if not isinstance(order, Order):
        raise FlowshapError(f"`order` must be Owen(...) or Asymmetric(...), not {order!r}.")
    order.check(columns)
    return order.orderings(names, player_of)


def _branch(parts: list[Tree]) -> Tree:
    """Sorted, so that no draw depends on the order in which members were listed."""
    return parts[0] if len(parts) == 1 else tuple(sorted(parts, key=_first_leaf))


def _first_leaf(tree: Tree) -> int:
    return tree if isinstance(tree, int) else _first_leaf(tree[0])


def _from_chain(
    components: Sequence[Sequence[Name]], player_of: Mapping[Name, int], n_players: int
) -> BoolArray:
    before = np.zeros((n_players, n_players), dtype=bool)
    earlier: list[int] = []
    for component in components:
        require_known(component, player_of, _PLAYER)
        players = [player_of[name] for name in component]
        before[np.ix_(earlier, players)] = True
        earlier += players
    return before


def _from_graph(graph: CausalGraph, player_of: Mapping[Name, int], n_players: int) -> BoolArray:
    """Order passes through the nodes that are no players, too."""
    before = np.zeros((n_players, n_players), dtype=bool)
    above: dict[Name, set[int]] = {}
    for node in graph.nodes:
        earlier = set().union(*(above[parent] for parent in graph.parents(node)))
        if node in player_of:
            before[list(earlier), player_of[node]] = True
            earlier = {player_of[node]}
        above[node] = earlier
    return before
