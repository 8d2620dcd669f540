"""The picture to draw when nobody has chosen one."""

import os
from typing import Any

import pandas as pd

from flowshap.errors import FlowshapError
from flowshap.plots.amounts import counts_twice, likeliest_class, require_result
from flowshap.plots.arrays import plot_over_input
from flowshap.plots.diagrams import flow
from flowshap.plots.methods import importance, msev
from flowshap.plots.one_row import waterfall
from flowshap.plots.overview import bar
from flowshap.plots.pairs import interactions
from flowshap.plots.swarms import beeswarm
from flowshap.results.explanation import Explanation
from flowshap.results.flow import FlowExplanation
from flowshap.results.interactions import InteractionExplanation

_ROWS_FOR_A_SWARM = 20


def save_picture(
    result: Explanation | FlowExplanation | pd.DataFrame,
    path: str | os.PathLike[str],
    **settings: Any,
) -> None:
    """Write the flow picture for a flow, a waterfall for one row, bars for a few, a beeswarm for
    many, the interactions where there are any, or the plot of a `compare` or `sage` table. Of
    several classes it takes the one with the highest mean prediction, which the picture names.
    `settings` are those of `plots.flow`.
    """
    if settings and not isinstance(result, FlowExplanation):
        raise FlowshapError(f"`{next(iter(settings))}` is for the picture of a flow.")
    if isinstance(result, pd.DataFrame):
        (importance if "importance" in result.columns else msev)(result, path)
        return
    require_result(result, "plots.save_picture")
    result = likeliest_class(result)
    if isinstance(result, FlowExplanation):
        flow(result, path, **settings)
    elif isinstance(result, InteractionExplanation):
        interactions(result, path)
    elif result.n_rows == 1 and (plot := plot_over_input(result)):
        plot(result, path)
    elif result.n_rows >= _ROWS_FOR_A_SWARM:
        beeswarm(result, path)
    elif result.n_rows == 1 and not counts_twice(result):
        waterfall(result, path)
    else:
        bar(result, path)
