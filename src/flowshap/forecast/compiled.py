"""A tree model of lags, run step by step from its compiled trees."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from flowshap.data.table import Table
from flowshap.engine.problem import Problem
from flowshap.models.categories import coded_columns
from flowshap.models.trees import CompiledTrees, is_bare_tree_model
from flowshap.types import FloatArray, Frame

Step = Callable[[Sequence[Any]], FloatArray]
"""From a column for each of the model's inputs to rows x series."""


@dataclass(frozen=True, eq=False)
class CompiledStep:
    """The trees' sum differs from the model's own by rounding, and a later step may split between
    the two. So a forecast that is so close to a threshold comes from the model itself, as does one
    from a missing lag, which the model may refuse."""

    own: Step
    trees: CompiledTrees
    order: list[int]
    """For each column that the trees read, its place among the inputs."""
    doubtful: FloatArray
    """The ends of the stretches around the thresholds, ascending."""

    @classmethod
    def of(cls, model: Any, own: Step, trial: Frame, takes_arrays: bool) -> Self | None:
        """`trial` holds real inputs. None unless the model is bare trees on plain numbers."""
        names = list(trial)
        plain = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in trial.dtypes)
        if not (plain and is_bare_tree_model(model)) or coded_columns(model, names):
            return None
        rows = trial.to_numpy(np.float64) if takes_arrays else trial.astype(np.float64)
        problem = Problem.of(model, Table(rows, "the lags", names), {"features": names})
        if (trees := problem.predictor.trees) is None:
            return None
        thresholds = np.unique(np.concatenate([[], *trees.evaluator.ensemble.edges.values()]))
        apart = np.diff(thresholds, prepend=-np.inf, append=np.inf) > 2 * trees.rounding
        low, high = thresholds[apart[:-1]] - trees.rounding, thresholds[apart[1:]] + trees.rounding
        return cls(
            own, trees, list(map(names.index, problem.schema.names)), np.c_[low, high].ravel()
        )

    def __call__(self, columns: Sequence[Any]) -> FloatArray:
        cells = np.array([columns[place] for place in self.order], dtype=np.float64)
        forecasts = self.trees.predict(cells.T)
        close = (self.doubtful.searchsorted(forecasts) % 2).any(axis=1)
        if (asked := close | ~np.isfinite(cells).all(axis=0)).any():
            forecasts[asked] = self.own([column[asked] for column in columns])
        return forecasts
