"""`explain_forecast`: credit on the lags of series, for each step ahead."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from flowshap.approaches.names import require_approach
from flowshap.data.table import as_names
from flowshap.errors import FlowshapError, require_known
from flowshap.forecast.forecaster import Stage
from flowshap.forecast.history import History, Lags
from flowshap.forecast.lag_models import lag_stages
from flowshap.forecast.statsmodels import is_time_series_result, statsmodels_stages
from flowshap.options import CommonOptions, whole_number
from flowshap.results.concat import joined_info, joined_method
from flowshap.results.explanation import Explanation
from flowshap.types import Frame, IntArray, Name
from flowshap.values.auto import ApproachLike
from flowshap.values.explainer import explain

REST = "trend and earlier values"

_OPTIONS = ("method", "tol", "budget", "categorical", "seed", "n_jobs", "progress")


def explain_forecast(
    model: Any,
    series: Any,
    lags: Lags | None = None,
    horizon: int = 1,
    *,
    at: Any = None,
    background: Any = None,
    exog: Any = None,
    exog_lags: Lags | None = None,
    group_lags: bool = False,
    oldest_first: bool | None = None,
    approach: ApproachLike = "auto",
    **options: Unpack[CommonOptions],
) -> Explanation:
    """Share each forecast, less the mean forecast over the series' history, among the lags. The
    result has a row for each time in `at`, and an output for each step: "horizon 1", and so on.

    Args:
        model: A model of a table of lags, which gives one step or all of them; or the fitted
            result of statsmodels' ARIMA, SARIMAX, AutoReg or VAR.
        series: What is forecast, in order of time: one series, or a column for each.
        lags: 7 for lags 1 to 7, a list, or a dict of those by series. Lag 1 is the last known
            value. It can be left out for statsmodels, and for a model that names its columns.
        at: The last known times of the forecasts to explain; by default the series' last.
        background: Those of the forecasts to compare with; by default all that lack no value.
        exog: Regressors that are known ahead, from the series' first time to `horizon` past `at`.
        exog_lags: As `lags`, but from 0, which is the time that is forecast, and the default.
        group_lags: Whether all the values of one series or regressor act as one player.
        oldest_first: Whether a model with unnamed columns takes each series' oldest lag first.
        options: `method`, `tol`, `budget`, `categorical`, `seed`, `n_jobs` and `progress`.
    """
    require_known(options, _OPTIONS, "an option of explain_forecast")
    require_approach(approach)
    history, horizon = History.of(series, exog), whole_number(horizon, "horizon", least=1)
    coded = as_names(options.get("categorical", ()))
    require_known(coded, [*history.exog], "a column of `exog`")
    explained = np.array([len(history.series) - 1]) if at is None else history.origins(at, "at")
    if not is_time_series_result(model):
        stages = lag_stages(model, history, horizon, lags, exog_lags, oldest_first)
    elif oldest_first is None:
        stages = statsmodels_stages(model, history, horizon, lags, exog_lags)
    else:
        raise FlowshapError("`oldest_first` does not apply to statsmodels. Leave it out.")
    last = stages[-1]
    usable = history.complete(last.cells)
    if last.rest is not None:
        usable &= np.isfinite(last.rest).all(axis=1)
    compared = history.origins(slice(None) if background is None else background, "background")
    if not len(compared := compared[usable[compared]]):
        raise FlowshapError("No time in `background` has all its lags. Choose later or more times.")
    gaps = history.table(last.cells, explained).isna().any(axis=1) | ~usable[explained]
    gap_refusal = FlowshapError(
        f"The forecast from {gaps.idxmax()} has a lag with no value, which flowshap cannot explain "
        "for this model. Fill the gap, or choose other times with `at`."
    )
    if is_time_series_result(model) and gaps.any():
        raise gap_refusal
    parts = []
    for stage in stages:
        rows, others = (_table(history, stage, origins) for origins in (explained, compared))
        settings, shown = _players(stage, [*rows], coded, group_lags)
        if stage.takes_arrays:
            settings["features"], rows, others = [*rows], rows.to_numpy(), others.to_numpy()
        try:
            part = explain(stage.model, rows, others, approach=approach, **(options | settings))
        except ValueError as error:  # the model's own
            if gaps.any() and not isinstance(error, FlowshapError):
                raise gap_refusal from error
            raise
        parts.append(part.rename(shown))
    return _joined(parts, stages, history, explained, type(getattr(model, "_results", model)))


def _table(history: History, stage: Stage, origins: IntArray) -> Frame:
    table = history.table(stage.cells, origins)
    if stage.rest is not None:
        table[list(range(stage.rest.shape[1]))] = stage.rest[origins]
    return table.set_axis(stage.names or table.columns, axis="columns")


def _players(
    stage: Stage, names: list[Name], coded: Sequence[Name], group_lags: bool
) -> tuple[Any, dict[Name, Name]]:
    """The arguments of `explain` that speak of columns, and the names for its result to show."""
    cells = dict(zip(names, stage.cells, strict=False))
    groups: dict[Name, list[Name]] = {REST: names[len(cells) :]} if stage.rest is not None else {}
    for name, cell in cells.items() if group_lags else ():
        groups.setdefault(cell.column, []).append(name)
    settings = {"groups": groups, "categorical": [n for n in cells if cells[n].column in coded]}
    return settings, {} if group_lags else {name: cell.name for name, cell in cells.items()}


def _joined(
    parts: list[Explanation], stages: list[Stage], history: History, origins: IntArray, kind: type
) -> Explanation:
    """The last stage has every player. One that an earlier stage lacks gets 0 there."""
    last, n_series = parts[-1], history.series.shape[1]
    horizon, names = stages[-1].steps[-1], last.feature_names
    credit, error = np.zeros((2, len(last), len(names), n_series * horizon))
    base, output = np.zeros(n_series * horizon), np.zeros((len(last), n_series * horizon))
    for part, stage in zip(parts, stages, strict=True):
        outputs = np.add.outer(horizon * np.arange(n_series), stage.steps).ravel() - 1
        players = np.array([names.index(name) for name in part.feature_names])[:, None]
        credit[:, players, outputs], error[:, players, outputs] = part.credit, part.error
        base[outputs], output[:, outputs] = part.base, part.output
    info = joined_info(parts) | {"model": kind.__name__, "forecast": True}
    info |= {"background_rows": last.info["background_rows"]}
    info.pop("pooled", None)
    index = history.series.index[origins]
    return replace(
        last,
        credit=credit,
        error=error,
        base=base,
        output=output,
        row_converged=np.all([part.row_converged for part in parts], axis=0),
        row_cost=np.sum([part.row_cost for part in parts], axis=0),
        index=index.to_numpy() if index.dtype.kind in "iu" else index.astype(str).to_numpy(str),
        method=joined_method((part.method for part in parts), by="step"),
        classes=tuple(
            f"{cell.column} horizon {cell.offset}" if n_series > 1 else f"horizon {cell.offset}"
            for cell in history.targets(horizon)
        ),
        info=info,
    )
