"""Running a Pipeline's own transformers, for trees that read their output."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from flowshap.models.adapter import Model
from flowshap.models.trees.ensemble import UnsupportedTrees
from flowshap.models.trees.feeds import Feed
from flowshap.models.wrappers import transformed
from flowshap.types import FloatArray, Frame, IntArray


@dataclass(frozen=True, eq=False)
class Transformers:
    model: Model
    steps: list[Any]
    absent_is_missing: bool
    """XGBoost takes the cells that a sparse matrix leaves out for missing, not for 0."""

    def run(self, rows: FloatArray) -> Any:
        return transformed(self.steps, self.model.frame(rows))

    def columns(self, rows: FloatArray, wanted: IntArray) -> FloatArray:
        """Some columns of the output, as a dense matrix."""
        output = self.run(rows)
        if not _is_sparse(output):
            return np.asarray(output, dtype=np.float64)[:, wanted]
        stored = output.tocsr()[:, wanted].tocoo()
        dense = np.full(stored.shape, np.nan if self.absent_is_missing else 0.0, order="F")
        dense[stored.row, stored.col] = stored.data
        return dense


def as_handed_over(feeds: list[Feed], frame: Frame, absent_is_missing: bool = False) -> list[Feed]:
    """`feeds` in the form in which the estimator gets them, of which `frame` is a sample."""
    if len(feeds) != frame.shape[1]:
        raise UnsupportedTrees("its transformers' columns cannot be traced")
    if _is_sparse(frame) and absent_is_missing:
        feeds = [feed.missing_between(0, 0) for feed in feeds]
    dense = isinstance(frame, np.ndarray | pd.DataFrame)
    dtypes = frame.dtypes if isinstance(frame, pd.DataFrame) else [None] * len(feeds)
    kept = [isinstance(dtype, pd.CategoricalDtype) for dtype in dtypes]
    return [
        replace(feed, dense=dense, categories=feed.categories if keep else None)
        for feed, keep in zip(feeds, kept, strict=True)
    ]


def _is_sparse(matrix: Any) -> bool:
    return hasattr(matrix, "tocsr")
