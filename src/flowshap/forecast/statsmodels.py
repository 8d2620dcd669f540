"""statsmodels' ARIMA, other state-space models, AutoReg and VAR.

With its parameters fixed, such a model's forecast is linear in all that came before. So it is a
weighted sum of the chosen lags, plus a rest: the trend, and what older values still add.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from flowshap.errors import FlowshapError
from flowshap.forecast.forecaster import Stage, in_stages, linear_model
from flowshap.forecast.history import History, Lagged, Lags
from flowshap.models.wrappers import is_a
from flowshap.types import FloatArray

Forecasts = Callable[[FloatArray, FloatArray], FloatArray]
"""From series, and regressors that reach `horizon` times further, to origins x series x steps."""

_SETTLING_TIMES = 500
_NEGLIGIBLE = 1e-8


def is_time_series_result(model: Any) -> bool:
    return is_a(getattr(model, "model", None), "statsmodels", "TimeSeriesModel")


def statsmodels_stages(
    results: Any, history: History, horizon: int, lags: Lags | None, exog_lags: Lags | None
) -> list[Stage]:
    y, x = _arrays(results, history, horizon)
    forecasts, memory = _forecasts_of(results, len(y), horizon)
    actual = forecasts(y, x)
    _require_reproduced(results, actual)
    memory = min(memory, len(y))
    default_exog = memory if history.exog.shape[1] else 0
    asked = history.inputs(
        memory if lags is None else lags, default_exog if exog_lags is None else exog_lags
    )
    probed = history.at_every_step(asked, horizon)
    weights = _weights(forecasts, history, y, x, probed)
    chosen = dict.fromkeys(history.series, lags) | dict.fromkeys(history.exog, exog_lags)
    cells = [cell for cell in probed if chosen[cell.column] is not None or weights[cell].any()]

    origins = np.flatnonzero(history.complete(cells) & np.isfinite(actual).all(axis=(1, 2)))
    if not len(origins):
        raise FlowshapError("No time has all the lags that the model reads. Give a longer series.")
    rest, table = np.full(actual.shape, np.nan), history.table(cells, origins)
    rest[origins] = actual[origins]
    for cell in cells:
        rest[origins] -= table[cell.name].to_numpy(np.float64)[:, None, None] * weights[cell]
    rounding = 1e-6 * np.nanstd(y, axis=0)[:, None] + 1e-12 * np.nanmax(np.abs(y))
    varies = not cells or bool((np.ptp(rest[origins], axis=0) > rounding).any())

    def stage(own: list[Lagged], steps: list[int]) -> Stage:
        places, names = np.array(steps) - 1, [cell.name for cell in own]
        level = rest[origins[-1]][:, places].ravel()
        matrix = np.reshape([weights[cell][:, places] for cell in own], (len(own), len(level)))
        if not varies:
            return Stage(linear_model(matrix, level, names), own, steps)
        names += [f"rest of {name}" for name in history.series]
        model = linear_model(np.vstack([matrix, np.eye(len(level))]), 0 * level, names)
        return Stage(model, own, steps, names, rest=rest[:, :, places[0]])

    return in_stages(cells, horizon, stage, apart=varies)


def _arrays(results: Any, history: History, horizon: int) -> tuple[FloatArray, FloatArray]:
    """A trend counts from the first fitted time, so the series has to start there too."""
    model, y = results.model, history.series.to_numpy()
    if not all(dtype.kind in "biuf" for dtype in history.exog.dtypes):
        raise FlowshapError("For a statsmodels model, `exog` must hold numbers.")
    given = history.exog.to_numpy(np.float64)[: len(y) + horizon]
    if len(given) < len(y) or np.isnan(given[: len(y)]).any():
        raise FlowshapError(
            "For a statsmodels model, `exog` needs a value at each time of `series`."
        )
    if getattr(model, "simple_differencing", False):
        raise FlowshapError(
            "With simple_differencing=True the model forecasts differences. Fit it without."
        )
    endog, exog = _fitted_on(model)
    for role, ours, fitted in (("series", y, endog), ("exog", given, exog)):
        if ours.shape[1] != fitted.shape[1]:
            raise FlowshapError(
                f"`{role}` has {ours.shape[1]} columns, but the model was fitted with "
                f"{fitted.shape[1]}."
            )
        shared = slice(min(len(y), len(fitted)))
        if not np.allclose(ours[shared], fitted[shared], 1e-6, 0, equal_nan=True):
            raise FlowshapError(
                f"`{role}` must begin with the values that the model was fitted on, in the same "
                "columns. To forecast other data, pass `model.apply(series, exog)` as the model."
            )
    return y, np.pad(np.nan_to_num(given), ((0, len(y) + horizon - len(given)), (0, 0)))


def _forecasts_of(results: Any, n_times: int, horizon: int) -> tuple[Forecasts, int]:
    """And how many lags the model's equations can reach back."""
    model = results.model
    if is_a(model, "statsmodels", "MLEModel"):
        orders = ("k_ar", "k_ma", "k_diff", "k_seasonal_ar", "k_seasonal_ma")
        if is_a(model, "statsmodels", "SARIMAX"):
            seasonal = model.k_seasonal_diff * model.seasonal_periods
            memory = seasonal + sum(getattr(model, order) for order in orders)
        else:
            memory = model.k_ar + model.k_ma if hasattr(model, "k_ma") else model.k_states
        return partial(_filtered, results, horizon), max(1, memory)
    if is_a(model, "statsmodels", "AutoReg", "VAR") and not is_a(model, "statsmodels", "ARDL"):
        autoregression = Autoregression.of(results, n_times, horizon)
        return autoregression, max(1, autoregression.depth)
    raise FlowshapError(
        f"flowshap cannot read a {type(model).__name__}. Of statsmodels it reads ARIMA, SARIMAX, "
        "VARMAX, UnobservedComponents, AutoReg and VAR. Pass a function of the lags instead."
    )


def _filtered(results: Any, horizon: int, y: FloatArray, x: FloatArray) -> FloatArray:
    """One pass of the Kalman filter, whose state at every origin is then carried forward."""
    longer = np.vstack([y, np.full((horizon, y.shape[1]), np.nan)])
    model = results.model.clone(longer, exog=x if x.size else None)
    system = model.filter(np.asarray(results.params), return_ssm=True)
    if system.design.shape[2] > 1 or system.transition.shape[2] > 1:
        raise FlowshapError(
            "The model's state holds its regression, so its forecast is not linear in `exog`. Fit "
            "it with mle_regression=True and no time-varying coefficients."
        )

    def at(intercept: FloatArray, step: int) -> FloatArray:
        return intercept if intercept.shape[1] == 1 else intercept[:, step : step + len(y)]

    state, steps = system.predicted_state[:, 1 : len(y) + 1], []
    for step in range(1, horizon + 1):
        steps.append(system.design[..., 0] @ state + at(system.obs_intercept, step))
        state = system.transition[..., 0] @ state + at(system.state_intercept, step)
    return np.transpose(steps)


@dataclass(frozen=True, eq=False)
class Autoregression:
    weights: dict[int, FloatArray]
    """By lag: the series that are read x those that are forecast."""
    slopes: FloatArray
    """Regressors x series."""
    trend: FloatArray
    """Times x series: what the constant, trend and seasons add."""
    horizon: int

    @classmethod
    def of(cls, results: Any, n_times: int, horizon: int) -> "Autoregression":
        """The trend is what the model's own predictions hold besides lags and regressors."""
        y, x = _fitted_on(results.model)
        params = np.reshape(np.asarray(results.params), (-1, y.shape[1]))
        more = max(1, n_times + horizon - len(y))
        zeros = np.zeros((more, x.shape[1])) if x.size else None
        if is_a(results.model, "statsmodels", "VAR"):
            weights = {lag: matrix.T for lag, matrix in enumerate(results.coefs, 1)}
            slopes = params[results.k_trend :][: x.shape[1]]
            ahead = results.forecast(y, more, zeros)
        else:
            lags = results.model.ar_lags or []
            own, slopes = np.split(params[len(params) - x.shape[1] - len(lags) :], [len(lags)])
            weights = dict(zip(lags, own[:, None], strict=True))
            ahead = results.forecast(more, exog=zeros)
        fitted, ahead = (
            np.reshape(np.asarray(a), (-1, y.shape[1])) for a in (results.fittedvalues, ahead)
        )
        trend, path = np.vstack([np.nan * y[len(fitted) :], fitted, ahead]), np.vstack([y, ahead])
        trend[: len(y)] -= x @ slopes
        for lag, weight in weights.items():
            trend[lag:] -= path[:-lag] @ weight
        return cls(weights, slopes, trend, horizon)

    @property
    def depth(self) -> int:
        return max(self.weights, default=0)

    def __call__(self, y: FloatArray, x: FloatArray) -> FloatArray:
        n, depth = len(y), self.depth
        padded = np.vstack([np.full((depth, y.shape[1]), np.nan), y])
        path = {-back: padded[depth - back :][:n] for back in range(depth)}
        added = self.trend[: len(x)] + x @ self.slopes
        for step in range(1, self.horizon + 1):
            carried = sum(path[step - lag] @ weight for lag, weight in self.weights.items())
            path[step] = added[step:][:n] + carried
        return np.stack([path[step] for step in range(1, self.horizon + 1)], axis=2)


def _fitted_on(model: Any) -> tuple[FloatArray, FloatArray]:
    """Its series and its regressors, each with a row for each time."""
    endog = np.reshape(model.endog, (len(model.endog), -1))
    exog = np.empty((len(endog), 0)) if model.exog is None else model.exog
    # ARIMA keeps its trend's columns ahead of the regressors.
    return endog, exog[:, model.k_trend :] if is_a(model, "statsmodels", "ARIMA") else exog


def _require_reproduced(results: Any, forecasts: FloatArray) -> None:
    """In the later half of the fitted times, as a filter's start may be set by hand."""
    endog = _fitted_on(results.model)[0]
    own = np.reshape(np.asarray(results.fittedvalues), (-1, endog.shape[1]))
    stop = min(len(endog), len(forecasts))
    times = np.arange(max(1, stop // 2, len(endog) - len(own)), stop)
    gaps = np.abs(forecasts[times - 1, :, 0] - own[times - len(endog)])
    if not (gaps <= 1e-4 * np.nanstd(endog, axis=0) + 1e-9 * np.nanmax(np.abs(endog))).all():
        raise FlowshapError(
            f"flowshap cannot reproduce the fitted values of this {type(results.model).__name__}. "
            "Pass a function of the lags instead."
        )


def _weights(
    forecasts: Forecasts, history: History, y: FloatArray, x: FloatArray, cells: list[Lagged]
) -> dict[Lagged, FloatArray]:
    """How each cell moves the forecasts, series x steps, once the filter has settled."""
    n = min(len(y), _SETTLING_TIMES - min((cell.offset for cell in cells), default=0))
    columns, n_series, horizon = [*history.series, *history.exog], y.shape[1], len(x) - len(y)
    sizes = np.r_[np.nanstd(y, axis=0), x[: len(y)].std(axis=0)]
    sizes[sizes == 0] = 1

    def from_last(data: FloatArray) -> FloatArray:
        return np.asarray(forecasts(data[:n, :n_series], data[:, n_series:])[-1])

    flat, weights = np.zeros((n + horizon, len(columns))), {}
    unmoved = from_last(flat)
    for cell in cells:
        moved, column = flat.copy(), columns.index(cell.column)
        moved[n - 1 + cell.offset, column] = sizes[column]
        change = from_last(moved) - unmoved
        matters = np.abs(change) > _NEGLIGIBLE * sizes[:n_series, None]
        weights[cell] = np.where(matters, change / sizes[column], 0)
    return weights
