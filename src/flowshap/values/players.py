"""Who gets credit: features, or groups of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from flowshap.data.groups import read_groups
from flowshap.errors import FlowshapError, require_known
from flowshap.graph.shape import causal_order
from flowshap.models.adapter import Model
from flowshap.types import BoolArray, IntArray, Name

Groups = Mapping[Name, Any] | ArrayLike
"""The members of each group or, for rows that are arrays, each cell's label."""


@dataclass(frozen=True, eq=False)
class Players:
    names: tuple[Name, ...]
    """In the order of the schema's columns, so that no draw depends on a frame's arrangement."""
    of_column: IntArray
    of_name: Mapping[Name, int]
    """The player that each feature or group belongs to."""
    shown: IntArray
    """The players in the order of the model's features."""

    @classmethod
    def of(cls, model: Model, groups: Groups | None) -> Self:
        owner = _owners({} if groups is None else groups, model.schema.names)
        names = tuple(dict.fromkeys(owner.values()))
        position = {name: index for index, name in enumerate(names)}
        of_name = {name: position[player] for name, player in owner.items()}
        shown = list(dict.fromkeys(of_name[feature] for feature in model.features))
        of_column = np.array([of_name[name] for name in model.schema.names])
        return cls(names, of_column, of_name, np.array(shown))

    def __len__(self) -> int:
        return len(self.names)

    def groups(self, columns: Sequence[Name]) -> dict[Name, list[Name]]:
        """Groups that give these players, with none inside another."""
        members: dict[Name, list[Name]] = {name: [] for name in self.names}
        for column, player in zip(columns, self.of_column, strict=True):
            members[self.names[player]].append(column)
        return {name: own for name, own in members.items() if own != [name]}

    @property
    def shown_names(self) -> list[Name]:
        return [self.names[player] for player in self.shown]

    @property
    def membership(self) -> BoolArray:
        """Players x columns."""
        return np.equal.outer(np.arange(len(self)), self.of_column)


def _owners(groups: Groups, features: Sequence[Name]) -> dict[Name, Name]:
    """The player of each feature, and then of each group: the outermost group that holds it."""
    members = read_groups(groups)
    for name, listed in members.items():
        require_known(listed, [*features, *members], "a feature of the model")
        if name in features and name not in listed:
            raise FlowshapError(f"Group {name!r} has the name of a feature outside it. Rename it.")
    # A group may be named after a feature in it, and does not hold itself by that.
    inner = {g: (members.keys() & members[g]) - ({g} & {*features}) for g in members}
    owner = {name: name for name in (*features, *members)}
    for name in reversed([*causal_order(inner, "A group holds itself", "Rename one of them.")]):
        owner |= dict.fromkeys(members[name], owner[name])
    return owner
