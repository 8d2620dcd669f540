"""An offset is added to the margin, and is a feature like any other."""

import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import flowshap as fs
from tests.models.brute_force import assert_explains, marginal, table

DATA = table(400, ["a", "b", "years"]).eval("log_years = log(years)")
X, OFFSET = DATA[["a", "b"]], DATA.log_years
COST = np.random.default_rng(0).poisson(2 * DATA.years * np.exp(DATA.a / 2))


def with_xgboost(offset=OFFSET, objective="reg:tweedie", **settings):
    model = xgboost.XGBRegressor(n_estimators=4, max_depth=3, objective=objective, **settings)
    model.set_params(learning_rate=0.8, n_jobs=1).fit(X, COST, base_margin=offset)
    return model, lambda rows, added: model.predict(rows, base_margin=added)


def with_xgboost_booster():
    model, truth = with_xgboost()
    return model.get_booster(), truth


def with_dart():
    model = with_xgboost(booster="dart", rate_drop=0.5)[0]
    return model, lambda r, added: model.get_booster().predict(
        xgboost.DMatrix(r, base_margin=added)
    )


def with_lightgbm(offset=OFFSET, objective="poisson", y=COST, **settings):
    model = lightgbm.LGBMRegressor(
        n_estimators=4, objective=objective, verbose=-1, n_jobs=1, **settings
    )
    model.fit(X, y, init_score=offset)
    return model, lambda rows, added: model.predict(rows) * np.exp(added)


def with_catboost():
    catboost = pytest.importorskip("catboost")
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    model = catboost.CatBoostRegressor(4, loss_function="Poisson", **quiet)
    model.fit(X, COST, baseline=OFFSET)
    return model, lambda rows, added: model.predict(rows) * np.exp(added)


def with_a_glm():
    model = PoissonRegressor().fit(X, COST / DATA.years, sample_weight=DATA.years)
    return model, lambda rows, added: model.predict(rows) * np.exp(added)


def with_a_pipeline():
    model = make_pipeline(PolynomialFeatures(), with_xgboost()[0])
    model.fit(X, COST, xgbregressor__base_margin=OFFSET)
    return model, lambda rows, added: model.predict(rows, base_margin=added)


@pytest.mark.parametrize(
    ("fit", "method"),
    [
        (with_xgboost, "exact (trees)"),
        (with_xgboost_booster, "exact (trees)"),
        (with_dart, "exact (trees)"),
        (with_lightgbm, "exact (trees)"),
        (with_catboost, "exact (trees)"),
        (with_a_glm, "exact (linear model)"),
        (with_a_pipeline, "compiled trees"),
    ],
)
def test_the_mean_and_the_margin_equal_the_librarys_own(fit, method):
    model, truth = fit()
    mean = marginal(model, DATA, offset="log_years")
    assert list(mean.feature_names) == ["a", "b", "log_years"]
    assert mean.info["offset"] == "log_years"
    assert_explains(mean, lambda r: truth(r[["a", "b"]], r.log_years), DATA)
    margin = marginal(model, DATA, offset="log_years", output="raw")
    assert method in margin.method and np.abs(margin.values[0, :2]).max() > 1e-3
    assert_explains(margin, lambda r: np.log(truth(r[["a", "b"]], r.log_years)), DATA)
    for output, scale in (("prediction", np.asarray), ("raw", np.log)):
        result = marginal(model, DATA, exposure="years", output=output)
        assert_explains(result, lambda r, f=scale: f(truth(r[["a", "b"]], np.log(r.years))), DATA)
    assert_explains(marginal(model, DATA, offset=0.0), lambda r: truth(r, np.zeros(len(r))), DATA)


def of_rates(objective="count:poisson", scale=20, **settings):
    model = xgboost.XGBRegressor(n_estimators=8, max_depth=3, objective=objective, **settings)
    return model.set_params(n_jobs=1).fit(X, COST / DATA.years / scale, sample_weight=DATA.years)


def times_years(predict):
    return lambda rows: rows.years * predict(rows[["a", "b"]])


@pytest.mark.parametrize("objective", ["count:poisson", "reg:tweedie"])
def test_xgboost_keeps_its_intercept_if_it_had_no_base_margin(objective):
    model = of_rates(objective)
    result = marginal(model, DATA, exposure="years")
    assert_explains(result, times_years(model.predict), DATA)
    assert_explains(marginal(model, DATA, offset=0.0), model.predict, DATA)
    paths = fs.explain(model, DATA[:1], approach="tree_path", exposure="years")
    np.testing.assert_allclose(np.exp(paths.predictions), result.predictions, rtol=1e-5)


def test_the_background_settles_what_subsampling_hides():
    model = of_rates(subsample=0.7)
    result = fs.explain(model, DATA[:3], DATA, approach="marginal", exposure="years")
    np.testing.assert_allclose(result.predictions, times_years(model.predict)(DATA[:3]), rtol=1e-5)


def test_a_base_margin_near_the_targets_mean_is_found():
    added = OFFSET + np.log(1.05 * COST.sum() / DATA.years.sum())
    model = xgboost.XGBRegressor(n_estimators=8, max_depth=2, objective="count:poisson")
    model.fit(X, COST, base_margin=added)
    truth = model.predict(X[:1], base_margin=[0.0])
    np.testing.assert_allclose(marginal(model, DATA, offset=0.0).predictions, truth, rtol=1e-5)


@pytest.mark.parametrize("settings", [{"base_score": 0.3}, {"subsample": 0.7}, None])
def test_a_start_that_cannot_be_told_must_be_marked(settings, tmp_path):
    if settings is None:  # expected counts, which sum to the observed ones
        added = OFFSET + np.log(COST.sum() / DATA.years.sum())
        model = with_xgboost(added, "count:poisson")[0]
        truth = model.predict(X[:1], base_margin=[0.0])
    else:
        model = of_rates(**settings)
        truth = model.predict(X[:1])
    with pytest.raises(fs.FlowshapError, match="fitted_with_base_margin=True"):
        marginal(model, DATA, offset=0.0)
    model.get_booster().set_attr(fitted_with_base_margin=settings is None)
    model.save_model(tmp_path / "model.json")
    loaded = xgboost.Booster(model_file=tmp_path / "model.json")
    np.testing.assert_allclose(marginal(loaded, DATA, offset=0.0).predictions, truth, rtol=1e-5)


def test_the_margin_of_a_custom_objective_is_not_taken_for_a_rate():
    model = with_xgboost(objective=lambda y, margin: (np.exp(margin) - y, np.exp(margin)))[0]
    with pytest.raises(fs.FlowshapError, match="cannot tell"):
        marginal(model, DATA, exposure="years")


@pytest.mark.parametrize("objective", ["reg:squarederror", "reg:logistic"])
def test_an_exposure_stays_in_a_margin_that_was_fitted_with_it(objective):
    model = xgboost.XGBRegressor(n_estimators=8, max_depth=3, objective=objective)
    model.fit(X, COST > 12, base_margin=OFFSET)
    result = marginal(model, DATA, exposure="years")
    assert_explains(result, lambda r: model.predict(r[list(X)], base_margin=np.log(r.years)), DATA)


@pytest.mark.parametrize(
    "model",
    [
        of_rates("reg:squarederror", subsample=0.7),
        with_lightgbm(None, "regression")[0],
        LinearRegression().fit(X, COST),
        make_pipeline(PolynomialFeatures(), LinearRegression()).fit(X, COST),
        RandomForestRegressor(2, max_depth=3).fit(X, COST),
        lambda rows: rows.a * rows.b,
    ],
)
def test_with_no_log_link_an_exposure_multiplies_the_prediction(model):
    result = marginal(model, DATA[["a", "b", "years"]], exposure="years")
    assert result.info["exposure"] == "years" and "offset" not in result.info
    assert_explains(result, times_years(getattr(model, "predict", model)), DATA)


@pytest.mark.parametrize("as_function", [False, True])
def test_and_does_so_in_flows_losses_reasons_and_saved_explainers(as_function, tmp_path):
    line, data = LinearRegression().fit(X, COST), DATA[["a", "b", "years"]]
    model = (lambda rows: line.predict(rows)) if as_function else line
    graph = fs.CausalGraph([("a", "years")], mechanisms={"years": lambda p: 0 * p["a"] + 0.01})
    runs = []
    for given, options in ((model, {"exposure": "years"}), (times_years(line.predict), {})):
        flow = fs.explain_flow(given, data[:2], data[2:5], graph, **options)
        sage = fs.sage(given, data[:4], COST[:4], data[4:9], approach="marginal", **options)
        reasons = fs.reasons(given, data[:4], data[4:30], adverse="higher", **options)
        fs.Explainer(given, data[4:9], approach="marginal", **options).save(tmp_path / "saved")
        again = fs.load(tmp_path / "saved", model=given)(data[:2])
        runs.append(
            np.r_[flow.values.ravel(), sage.importance, reasons.points, again.values.ravel()]
        )
    np.testing.assert_allclose(*runs, atol=1e-9)


def test_a_column_may_be_both_a_feature_and_the_offset():
    model = xgboost.XGBRegressor(n_estimators=3, objective="count:poisson")
    model.fit(DATA, COST, base_margin=OFFSET)
    result = marginal(model, DATA, offset="log_years", output="raw")
    assert result.method == "exact (trees)"
    assert_explains(
        result, lambda r: model.predict(r, base_margin=r.log_years, output_margin=True), DATA
    )


def test_the_default_approach_draws_no_exposure_below_zero():
    data = DATA[["a", "b"]].assign(years=DATA.a + DATA.b / 2)
    result = fs.explain(with_a_glm()[0], data[:1], data, exposure="years", tol=0.2)
    assert result.info["approach"] == "mixture" and np.isfinite(result.values).all()
    compared = fs.compare(with_a_glm()[0], data[:2], data, exposure="years", budget=100)
    assert {"copula", "gaussian"} & set(compared.approach) == {"copula"}


def test_a_model_without_names_is_not_handed_the_offset():
    model = LogisticRegression().fit(X.to_numpy(), DATA.a > 1)
    rows = np.c_[OFFSET, X]
    result = fs.explain(model, rows[:3], rows, approach="marginal", offset=0)
    odds = np.exp(model.decision_function(rows[:3, 1:]) + rows[:3, 0])
    np.testing.assert_allclose(result.predictions, odds / (1 + odds))
    data = DATA[["a", "log_years", "b"]]
    result = marginal(lambda r: r.sum(axis=1) ** 2, data, offset="log_years", output="raw")
    assert_explains(result, lambda r: (r.a + r.b) ** 2 + r.log_years, data)


def test_flow_sage_and_compare_equal_those_of_a_function_that_adds_it():
    model, truth = with_xgboost()
    data = DATA[["a", "b", "log_years"]]
    graph = fs.CausalGraph([("a", "log_years")], mechanisms={"log_years": lambda p: p["a"] / 3})
    runs = []
    for given, options in (
        (model, {"offset": "log_years"}),
        (lambda rows: truth(rows[["a", "b"]], rows.log_years), {}),
    ):
        flow = fs.explain_flow(given, data[:2], data[2:5], graph, **options)
        sage = fs.sage(given, data[:4], COST[:4], data[4:9], approach="marginal", **options)
        msev = fs.compare(given, data[:4], data[4:30], ["marginal"], budget=200, **options).msev
        runs.append([*flow.values.ravel(), *sage.importance, *msev])
    np.testing.assert_allclose(*runs, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("fit", [with_xgboost, with_lightgbm])
@pytest.mark.parametrize("subsample", [1, 0.5])
def test_a_booster_that_was_fitted_with_an_offset_says_so(fit, subsample):
    settings = {"subsample": subsample} | ({"subsample_freq": 1} if fit is with_lightgbm else {})
    with pytest.warns(fs.FlowshapWarning, match="fitted with an offset"):
        marginal(fit(**settings)[0], DATA)
    for seed in range(4):
        marginal(fit(None, random_state=seed, **settings)[0], DATA)


@pytest.mark.parametrize("objective", ["binary", "regression"])
def test_a_start_at_zero_is_not_taken_for_an_offset(objective):
    balanced = DATA.a > DATA.a.median()
    y = balanced if objective == "binary" else 2 * balanced - 1
    marginal(with_lightgbm(None, objective, y, subsample=0.5, subsample_freq=1)[0], DATA)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lambda rows: rows.a, {"offset": "log_years"}, "output='raw'"),
        (RandomForestRegressor(2).fit(X, COST), {"offset": "log_years"}, "does not know how"),
        (LinearRegression().fit(X, COST), {"exposure": "years", "output": "raw"}, "Leave `output`"),
        (LinearRegression().fit(X, COST), {"exposure": "years", "offset": 1.0}, "cannot go with"),
        (LogisticRegression().fit(X, COST > 3), {"exposure": "years"}, "log or cloglog"),
        (with_a_glm()[0], {"offset": "log_year"}, "Did you mean 'log_years'"),
        (with_a_glm()[0], {"offset": OFFSET}, "name of a column"),
        (with_a_glm()[0], {"exposure": "log_years"}, "above 0"),
        (with_a_glm()[0], {"offset": "gappy"}, "missing values"),
        (with_a_glm()[0], {"offset": "label"}, "column of numbers"),
        (xgboost.XGBClassifier(n_estimators=1).fit(X, COST % 3), {"offset": 1.0}, "each class"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(fs.FlowshapError, match=message):
        fs.explain(model, *[DATA.assign(gappy=DATA.a.shift(), label="x")] * 2, **options)
