"""What a solver returns."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from flowshap.types import BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Estimate:
    values: FloatArray
    """Rows x terms x outputs."""
    error: FloatArray
    model_rows: IntArray
    converged: BoolArray

    @classmethod
    def exact(cls, values: FloatArray, model_rows: int | IntArray = 0) -> Self:
        spent = np.broadcast_to(model_rows, len(values)).astype(np.int64)
        return cls(values, np.zeros(values.shape), spent, np.ones(len(values), dtype=bool))
