"""What is known of a column before its cells are read."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from flowshap.files.data.dates import readings

Kind = Literal["unknown", "numbers", "labels", "codes", "text", "identifier", "weights"]


@dataclass(frozen=True)
class ColumnSpec:
    kind: Kind = "unknown"
    """ "codes" are categories that may be written as numbers or as text. "labels" keep a type that
    the file states, and "text" does not."""
    levels: tuple[Hashable, ...] = ()
    """The labels that the model was trained on, if it says."""
    category: bool = False
    """Whether the model needs pandas' category dtype."""
    closed: bool = False
    """Whether the model refuses labels outside `levels`."""
    ordered: bool = False
    hidden_missing: bool = False
    """Whether the model may take a number such as -999 for missing, and does not say which."""
    spellings: Mapping[str, str] = field(default_factory=dict)
    """The model's own text for some cells, where it cannot list its `levels`."""

    @property
    def numeric_levels(self) -> bool:
        return bool(self.levels) and all(type(level) in (int, float) for level in self.levels)

    @property
    def numeric(self) -> bool:
        return self.kind in ("numbers", "weights") or self.numeric_levels

    @property
    def textual(self) -> bool:
        return self.kind in ("labels", "text", "identifier") and not self.numeric_levels

    @cached_property
    def dated_levels(self) -> dict[Hashable, Hashable]:
        """Levels that are the text of dates, by their date, if their order is clear."""
        found = set(readings(map(str, self.levels)).values())
        dated: dict[Hashable, Hashable] = (
            dict(zip(found.pop(), self.levels, strict=True)) if len(found) == 1 else {}
        )
        return dated if len(dated) == len(self.levels) else {}
