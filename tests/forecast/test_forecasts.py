import json

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor
from statsmodels.tsa.api import SARIMAX, VAR, VARMAX, AutoReg, UnobservedComponents
from statsmodels.tsa.arima.model import ARIMA
from xgboost import XGBRegressor

import flowshap as fs
from flowshap.forecast.lag_models import LagReader
from tests.values.twins import marginal_game, over_orderings

RNG = np.random.default_rng(0)
DAYS = pd.date_range("2024-01-01", periods=123)
PRICE = pd.Series(lfilter([1], [1, -0.7], RNG.normal(size=123)), DAYS, name="price")
SALES = (10 + lfilter([1], [1, -0.6, -0.2], RNG.normal(size=123)) - PRICE)[:120].rename("sales")


def marginal(*arguments, **settings):
    return fs.explain_forecast(*arguments, approach="marginal", **settings)


def test_a_linear_recursion_equals_its_closed_form():
    model = LinearRegression().fit(*fs.lag_table(SALES, 2))
    (a, b), result = model.coef_, marginal(model, SALES, horizon=2)
    gaps = SALES.iloc[-1] - SALES[1:].mean(), SALES.iloc[-2] - SALES[:-1].mean()
    np.testing.assert_allclose(result.values[0], np.c_[[a, b], [a * a + b, a * b]] * np.c_[[*gaps]])
    assert result.feature_names == ["sales_lag_1", "sales_lag_2"]
    assert result.classes == ("horizon 1", "horizon 2") and result.index.tolist() == ["2024-04-29"]
    assert result.method == "exact (linear model)"


def test_gaussian_values_of_an_ar1_give_the_second_lag_half_of_what_it_tells():
    series = lfilter([1], [1, -0.8], RNG.normal(size=20_000))
    result = fs.explain_forecast(lambda r: 0.8 * r[:, 0], series, 2, 3, approach="gaussian")
    second = 0.8 * series[-2] / 2
    truth = np.outer([series[-1] - second, second], 0.8 ** np.arange(1, 4))
    np.testing.assert_allclose(result.values[0], truth, atol=0.06)


def test_a_tree_run_step_by_step_on_sparse_lags_equals_enumeration():
    y, x = SALES.to_numpy()[:30], PRICE.to_numpy()[:32]
    tree = DecisionTreeRegressor(max_depth=4, random_state=0)
    tree.fit(np.c_[y[2:-1], y[:-3], x[3:30]], y[3:])

    def second_step(rows):
        return tree.predict(np.c_[tree.predict(rows[:, [0, 2, 3]]), rows[:, [1, 4]]])

    windows = np.c_[y[2:], y[1:-1], y[:-2], x[3:-1], x[4:]]
    truth = over_orderings(marginal_game(second_step, windows[-1], windows), range(5))
    result = marginal(tree, y, [1, 3], 2, exog=x)
    np.testing.assert_allclose(result.for_class("horizon 2").values[0], truth, atol=1e-12)


def test_a_regressors_later_values_get_nothing_for_an_earlier_step():
    model = LinearRegression().fit(*fs.lag_table(SALES, 1, exog=PRICE))
    result = fs.explain_forecast(model, SALES, horizon=3, exog=PRICE, approach="gaussian")
    ahead = result[0, 1:].values
    assert not np.tril(ahead, -1).any() and ahead[np.triu_indices(3)].all()


def test_several_series_at_once_or_step_by_step_and_grouped():
    both = pd.concat([SALES, PRICE[:120]], axis=1)
    X, y = fs.lag_table(both, 2, 2)
    direct = LinearRegression().fit(X, y)
    result = marginal(direct, both, horizon=2, at=X.index[-3:], group_lags=True)
    np.testing.assert_allclose(result.predictions, direct.predict(X[-3:]))
    assert result.feature_names == ["sales", "price"] and result.classes[2] == "price horizon 1"
    var = LinearRegression().fit(*(part.to_numpy() for part in fs.lag_table(both, 1)))
    first = var.predict(both[-1:].to_numpy())
    stepwise = marginal(var, both, 1, 2).predictions
    np.testing.assert_allclose(stepwise[0], np.r_[first, var.predict(first)].T.ravel())


@pytest.mark.parametrize("spelling", ["lag_{}", "Sales lag{}", "sales(t-{})", "sales.L{}"])
def test_a_models_own_names_say_which_lags_it_reads(spelling):
    X, y = fs.lag_table(SALES, [1, 7], exog=PRICE)
    own = X.set_axis([spelling.format(1), spelling.format(7), "price"], axis=1).iloc[:, ::-1]
    ours, theirs = (
        marginal(LinearRegression().fit(table, y), SALES, horizon=2, exog=PRICE)
        for table in (X, own)
    )
    np.testing.assert_allclose(theirs.values, ours.values, atol=1e-9)


def test_lags_from_the_oldest_are_noticed():
    X, y = fs.lag_table(SALES, 3)
    model = LinearRegression().fit(X.to_numpy()[:, ::-1], y)
    with pytest.raises(fs.FlowshapError, match="oldest_first=True"):
        marginal(model, SALES, 3, 2)
    truth = marginal(LinearRegression().fit(X, y), SALES, 3, 2)
    np.testing.assert_allclose(marginal(model, SALES, 3, 2, oldest_first=True).values, truth.values)


STATSMODELS = {
    "ar": lambda y, x: ARIMA(y, x, (2, 0, 0)),
    "arima with drift": lambda y, x: ARIMA(y, x, (1, 1, 1), trend="t"),
    "seasonal": lambda y, x: SARIMAX(y, x, (1, 0, 0), (0, 1, 1, 4), trend="ct"),
    "level": lambda y, x: UnobservedComponents(y, "llevel", exog=x),
    "varmax": lambda y, x: VARMAX(pd.concat([y, np.sin(y).rename("z")], axis=1), x, (1, 0)),
    "autoreg": lambda y, x: AutoReg(y, [1, 3], "ct", seasonal=True, exog=x),
}


@pytest.mark.filterwarnings("ignore:Non-")
@pytest.mark.parametrize("exog", [None, PRICE], ids=["alone", "exog"])
@pytest.mark.parametrize("kind", STATSMODELS)
def test_credits_sum_to_statsmodels_own_forecasts(kind, exog):
    def until(stop):
        return STATSMODELS[kind](SALES[:stop], exog if exog is None else exog[:stop])

    model = until(100)
    results = model.fit() if kind == "autoreg" else model.filter(model.start_params)
    series = until(120).data.orig_endog
    result = marginal(results, series, horizon=3, exog=exog, at=DAYS[[99, 119]])
    for row, stop in zip(result, (100, 120), strict=True):
        known, ahead = (None, None) if exog is None else (exog[:stop], exog[stop : stop + 3])
        own = results.apply(series[:stop], exog=known).forecast(3, exog=ahead)
        np.testing.assert_allclose(row.base_values + row.values.sum(0), np.ravel(own.T), 1e-6)
    assert ("trend and earlier values" in result.feature_names) == (kind not in ("ar", "varmax"))


@pytest.mark.parametrize(("trend", "exog"), [("c", None), ("ct", PRICE)])
def test_a_var_gives_its_own_coefficients_and_forecast(trend, exog):
    both = pd.concat([SALES, np.sin(SALES).rename("z")], axis=1)
    known, ahead = (None, None) if exog is None else (exog[:120], exog.to_numpy()[120:, None])
    results = VAR(both, known).fit(2, trend=trend)
    result = marginal(results, both, horizon=3, exog=exog)
    own = results.forecast(both.to_numpy(), 3, ahead)
    np.testing.assert_allclose(result.predictions[0], own.T.ravel())
    credit = result.for_class("sales horizon 1").to_frame(wide=True)["z_lag_2"].item()
    assert credit == pytest.approx(results.coefs[1, 0, 1] * (both.z.iloc[-2] - both.z[:-1].mean()))


@pytest.mark.parametrize("times", [DAYS[:120].date, DAYS[:120].astype(str)], ids=["dates", "text"])
def test_dates_of_any_type_put_the_rows_in_order(times):
    model, newest_first = (
        LinearRegression().fit(*fs.lag_table(SALES, 2)),
        SALES.set_axis(times)[::-1],
    )
    for series in (newest_first, newest_first.reset_index()):
        np.testing.assert_array_equal(marginal(model, series).values, marginal(model, SALES).values)
    assert not isinstance(newest_first.index, pd.DatetimeIndex)
    with pytest.raises(fs.FlowshapError, match="not evenly spaced"):
        marginal(model, newest_first.drop(times[5]))


def test_a_missing_lag_that_the_model_refuses_is_named():
    model = LinearRegression().fit(*fs.lag_table(SALES, 2))
    with pytest.raises(fs.FlowshapError, match=r"from 2024-04-29.* has a lag with no value"):
        marginal(model, SALES.mask(SALES.index == DAYS[118]))


def test_a_moving_average_weighs_its_lags_as_exponential_smoothing_does():
    results = ARIMA(SALES, order=(0, 1, 1)).filter([-0.4, 1.0])
    result = marginal(results, SALES, lags=3)
    gaps = [SALES.iloc[-lag] - SALES[3 - lag : 121 - lag].mean() for lag in (1, 2, 3)]
    np.testing.assert_allclose(result.values[0, :3], 0.6 * 0.4 ** np.arange(3) * gaps, 1e-6)


@pytest.mark.parametrize(
    ("series", "settings", "message"),
    [
        (SALES.drop(DAYS[5]), {}, "not evenly spaced"),
        (SALES, {"at": "2030-01-01"}, "must name times"),
        (SALES, {"at": DAYS[0]}, "lacks sales_lag_2"),
        (SALES, {"exog": PRICE[:120]}, "Extend `exog`"),
        (SALES, {"exog": PRICE[5:]}, "lacks 2024-01-01"),
        (SALES, {"lags": None}, "which `lags`"),
        (SALES, {"exog_lags": 2}, "without `exog`"),
        (SALES, {"output": "raw"}, "not an option"),
        (pd.concat([SALES, PRICE], axis=1), {}, "go in `exog`"),
    ],
)
def test_refusals(series, settings, message):
    with pytest.raises(fs.FlowshapError, match=message):
        marginal(lambda r: r["sales_lag_1"], series, **{"lags": 2, "horizon": 2} | settings)


def test_statsmodels_needs_the_series_from_its_fitted_start():
    with pytest.raises(fs.FlowshapError, match="must begin with"):
        marginal(AutoReg(SALES, 1, "ct").fit(), SALES[10:])


@pytest.mark.parametrize("arrays", [False, True])
def test_a_booster_is_spared_most_calls_and_gives_what_it_does_as_a_function(arrays, monkeypatch):
    X, y = fs.lag_table(SALES, 3, exog=PRICE)
    model = XGBRegressor(n_estimators=20, n_jobs=1).fit(X.to_numpy() if arrays else X, y)
    settings = {"lags": 3, "horizon": 3, "exog": PRICE, "method": "exact", "n_jobs": 1}
    hidden = marginal(lambda rows: model.predict(rows, validate_features=False), SALES, **settings)
    asked, call = [], LagReader.__call__
    monkeypatch.setattr(LagReader, "__call__", lambda *a: asked.append(len(a[1][0])) or call(*a))
    result = marginal(model, SALES, **settings)
    np.testing.assert_allclose(result.values, hidden.values, atol=1e-5)
    np.testing.assert_allclose(result.predictions, hidden.predictions, rtol=1e-6)
    assert sum(asked) < hidden.model_rows.sum() / 10


def test_a_forecast_on_a_threshold_takes_the_side_that_the_model_gives_it():
    X, y = fs.lag_table(SALES, 1)
    model = XGBRegressor(n_estimators=20, n_jobs=1).fit(X, y)
    saved = json.loads(model.get_booster().save_raw("json"))
    # Each tree is moved to split right at a forecast, but not between any two real values.
    ahead, real = np.unique(model.predict(X)), np.sort(SALES.to_numpy(np.float32))
    for tree in saved["learner"]["gradient_booster"]["model"]["trees"]:
        for node in np.flatnonzero(np.array(tree["left_children"]) >= 0):
            near = ahead[
                real.searchsorted(ahead) == real.searchsorted(tree["split_conditions"][node])
            ]
            tree["split_conditions"][node] = float([tree["split_conditions"][node], *near][-1])
    model.load_model(bytearray(json.dumps(saved), "utf-8"))
    second = model.predict(model.predict(X)[:, None], validate_features=False)
    result = marginal(model, SALES, horizon=2, at=X.index)
    np.testing.assert_allclose(result.predictions[:, 1], second, rtol=1e-6)
