"""A background that has been read already, as a saved explainer holds it."""

from dataclasses import dataclass

from flowshap.data.background import Background
from flowshap.data.schema import Schema
from flowshap.data.table import Table
from flowshap.types import Name


@dataclass(eq=False)
class EncodedBackground(Table):
    """It stands in for the caller's table, and names all of that one's columns. It has cells only
    for the schema's."""

    names: tuple[Name, ...]
    schema: Schema
    background: Background

    def __post_init__(self) -> None:
        self.role, self.library = "the saved background", self.schema.library
        self.n_rows = int(self.background.size)
