"""A background that has been read already, as a saved explainer holds it."""

from collections.abc import Sequence

from flowshap.data.background import Background
from flowshap.data.schema import Schema
from flowshap.data.table import Table
from flowshap.types import Name


class EncodedBackground(Table):
    """It stands in for the caller's table, and names all of that one's columns. It has cells only
    for the schema's."""

    def __init__(self, names: Sequence[Name], schema: Schema, background: Background) -> None:
        self.names, self.schema, self.background = tuple(names), schema, background
        self.role, self.library = "the saved background", schema.library
        self.n_rows = int(background.size)
