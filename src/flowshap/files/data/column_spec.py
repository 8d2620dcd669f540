"""What a model takes in a column."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ColumnSpec:
    kind: Literal["unknown", "numbers", "labels", "codes", "identifier"] = "unknown"
    """ "codes" are categories that may be written as numbers or as text."""
    levels: tuple[Hashable, ...] = ()
    """The labels that the model was trained on, if it says."""
    category: bool = False
    """Whether the model needs pandas' category dtype."""
    closed: bool = False
    """Whether the model refuses labels outside `levels`."""
    ordered: bool = False

    @property
    def numeric_levels(self) -> bool:
        return bool(self.levels) and all(type(level) in (int, float) for level in self.levels)
