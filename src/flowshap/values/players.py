"""Who gets credit: features, or groups of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from flowshap.data.table import as_name, as_names
from flowshap.errors import FlowshapError, require_distinct, require_known
from flowshap.models.adapter import Model
from flowshap.types import BoolArray, IntArray, Name

Groups = Mapping[Name, Sequence[Name]]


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
        of_feature = {feature: position[name] for feature, name in owner.items()}
        shown = list(dict.fromkeys(of_feature[feature] for feature in model.features))
        of_column = np.array(list(of_feature.values()))
        return cls(names, of_column, of_feature | position, np.array(shown))

    def __len__(self) -> int:
        return len(self.names)

    @property
    def shown_names(self) -> list[Name]:
        return [self.names[player] for player in self.shown]

    @property
    def membership(self) -> BoolArray:
        """Players x columns."""
        return np.equal.outer(np.arange(len(self)), self.of_column)


def _owners(groups: Groups, features: Sequence[Name]) -> dict[Name, Name]:
    if not isinstance(groups, Mapping):
        raise FlowshapError(
            "`groups` maps each group's name to its features, as in {'weather': ['temp', 'hum']}."
        )
    members = {as_name(name): as_names(listed) for name, listed in groups.items()}
    require_distinct([feature for listed in members.values() for feature in listed], "`groups`")
    owner = {feature: feature for feature in features}
    for name, listed in members.items():
        require_known(listed, features, "a feature of the model")
        if not listed:
            raise FlowshapError(f"Group {name!r} is empty. List its features, or leave it out.")
        if name in features and name not in listed:
            raise FlowshapError(f"Group {name!r} has the name of a feature outside it. Rename it.")
        owner |= dict.fromkeys(listed, name)
    return owner
