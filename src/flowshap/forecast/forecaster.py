"""What `explain_forecast` needs of any kind of model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from flowshap.forecast.history import Lagged
from flowshap.types import FloatArray, Name


@dataclass(frozen=True, eq=False)
class Stage:
    """A model of a table, which forecasts some of the steps for every series."""

    model: Any
    cells: Sequence[Lagged]
    steps: Sequence[int]
    """The outputs are each series' steps in turn."""
    names: Sequence[Name] = ()
    """What the model calls the cells, if not by their own names."""
    takes_arrays: bool = False
    rest: FloatArray | None = None
    """Origins x series: what the forecast holds besides the cells. These are further columns."""


def in_stages(
    cells: Sequence[Lagged],
    horizon: int,
    stage: Callable[[list[Lagged], list[int]], Stage],
    apart: bool = False,
) -> list[Stage]:
    """A regressor's later values must get no credit for an earlier step, however much they tell of
    it. So with those, or if asked to be `apart`, each step is a game of its own."""
    steps, last = list(range(1, horizon + 1)), max((cell.offset for cell in cells), default=0)
    if last < horizon and not apart:
        return [stage(list(cells), steps)]
    lead = max(0, last - horizon)
    return [stage([c for c in cells if c.offset <= step + lead], [step]) for step in steps]


def linear_model(weights: FloatArray, intercept: FloatArray, names: Sequence[Name]) -> Any:
    """A model that the explainers know for linear. `weights` are columns x outputs."""
    from sklearn.linear_model import LinearRegression

    model = LinearRegression()
    model.coef_, model.intercept_ = weights.T, intercept
    model.feature_names_in_, model.n_features_in_ = np.array(names, dtype=object), len(names)
    return model
