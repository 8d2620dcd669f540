"""The explained rows' own values, kept with a result for its tables and pictures."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from flowshap.data.schema import Schema
from flowshap.types import FloatArray, IntArray, Name

Labels = tuple[Hashable, ...] | None


@dataclass(frozen=True, eq=False)
class Cells:
    names: tuple[Name, ...]
    codes: FloatArray
    """Rows x columns: numbers, or positions in the column's labels. NaN is missing."""
    labels: tuple[Labels, ...]
    valueless: tuple[Name, ...] = ()
    """Names that stand for no column, such as a group's: their NaN is not a missing value."""

    @classmethod
    def of(cls, schema: Schema, rows: FloatArray) -> Self:
        return cls(schema.names, rows, tuple(column.labels for column in schema.columns))

    def take(self, rows: IntArray | slice) -> Self:
        return replace(self, codes=self.codes[rows])

    def select(self, names: Sequence[Name]) -> Self:
        """The named columns. A name with no column, such as a group's, is missing throughout."""
        position = {name: index for index, name in enumerate(self.names)}
        codes = np.full((len(self.codes), len(names)), np.nan)
        for target, name in enumerate(names):
            if name in position:
                codes[:, target] = self.codes[:, position[name]]
        labels = tuple(self.labels[position[name]] if name in position else None for name in names)
        valueless = tuple(name for name in names if name not in position or name in self.valueless)
        return type(self)(tuple(names), codes, labels, valueless)

    def decoded(self) -> np.ndarray[Any, Any]:
        """Floats if every column is numeric; otherwise objects, with None for a missing label."""
        if all(labels is None for labels in self.labels):
            return self.codes
        cells = self.codes.astype(object)
        for position, labels in enumerate(self.labels):
            if labels is not None:
                lookup = np.fromiter([*labels, None], dtype=object)
                cells[:, position] = lookup[
                    np.fmin(self.codes[:, position], len(labels)).astype(int)
                ]
        return cells
