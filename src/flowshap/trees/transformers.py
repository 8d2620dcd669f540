"""Running a Pipeline's own transformers, for trees that read their output."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from flowshap.core.model import Model
from flowshap.core.types import FloatArray, IntArray
from flowshap.trees.ensemble import UnsupportedTrees
from flowshap.trees.feeds import Feed


@dataclass(frozen=True, eq=False)
class Transformers:
    model: Model
    steps: list[Any]
    absent_is_missing: bool
    """XGBoost takes the cells that a sparse matrix leaves out for missing, not for 0."""

    def run(self, rows: FloatArray) -> Any:
        frame = self.model.frame(rows)
        for step in self.steps:
            frame = step.transform(frame)
        return frame

    def columns(self, rows: FloatArray, wanted: IntArray) -> FloatArray:
        """Some columns of the output, as a dense matrix."""
        output = self.run(rows)
        if not _is_sparse(output):
            return np.asarray(output, dtype=np.float64)[:, wanted]
        stored = output.tocsr()[:, wanted].tocoo()
        dense = np.full(stored.shape, np.nan if self.absent_is_missing else 0.0, order="F")
        dense[stored.row, stored.col] = stored.data
        return dense

    def as_handed_over(self, feeds: list[Feed], output: Any) -> list[Feed]:
        """The folded `feeds` in the form that the estimator gets, of which `output` is a sample."""
        if len(feeds) != output.shape[1]:
            raise UnsupportedTrees("its transformers' columns cannot be traced")
        if _is_sparse(output) and self.absent_is_missing:
            feeds = [feed.missing_between(0, 0) for feed in feeds]
        dtypes = output.dtypes if isinstance(output, pd.DataFrame) else [None] * len(feeds)
        return [
            feed if isinstance(dtype, pd.CategoricalDtype) else replace(feed, categories=None)
            for feed, dtype in zip(feeds, dtypes, strict=True)
        ]


def _is_sparse(matrix: Any) -> bool:
    return hasattr(matrix, "tocsr")
