"""The cells that a categorical column is known to hold."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from flowshap.data.schema import Column
from flowshap.types import BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Levels:
    """CatBoost keeps only the hashes of its labels, so a reading holds for the cells that it was
    given, and for no others."""

    cells: FloatArray
    """Ascending, and NaN last."""
    labelled: bool
    """Whether cells are positions in a list of labels, and so are all here."""
    takes_missing: bool = True

    @classmethod
    def of(cls, column: Column, real: FloatArray) -> Self:
        if column.labels is not None:
            return cls(np.append(np.arange(len(column.labels)), np.nan), True)
        return cls(np.unique(np.concatenate([column.levels, real, [np.nan]])), False)

    def positions(self, cells: FloatArray) -> IntArray:
        """A cell that is not listed gets the last."""
        if self.labelled:
            return np.fmin(cells, len(self.cells) - 1).astype(np.intp)
        return np.asarray(self._index.get_indexer(cells) % len(self.cells))

    def lack(self, cells: FloatArray) -> BoolArray:
        gaps = np.isnan(cells)
        lacking = gaps if self.labelled else self._index.get_indexer(cells) < 0
        return lacking & ~gaps if self.takes_missing else lacking

    @cached_property
    def _index(self) -> Any:
        index = pd.Index(self.cells[:-1])
        index.get_indexer(index)  # builds its hash table, which threads must not race to do
        return index
