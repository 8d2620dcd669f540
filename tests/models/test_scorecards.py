"""Additive models get exact marginal values, and a fast form that predicts as they do."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula
import statsmodels.formula.api as smf
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import SVC

import flowshap as fs
from flowshap.data.table import Table
from flowshap.engine.problem import Problem
from flowshap.models.scorecards import structure
from tests.models.brute_force import assert_explains, marginal

RNG = np.random.default_rng(0)
LOANS = pd.DataFrame(
    {
        "age": RNG.integers(18, 70, 200),
        "debt": RNG.lognormal(size=200),
        "home": RNG.choice(["own", "rent", "other"], 200),
    }
)
RISK = np.sin(LOANS["age"] / 9) + np.log(LOANS["debt"]) + (LOANS["home"] == "rent")
BAD = (RISK + RNG.logistic(size=200) > 0.5).astype(int)
WITH_GAPS = LOANS.assign(debt=LOANS["debt"].mask(LOANS.index % 5 == 0))


def bins(**settings):
    return pre.KBinsDiscretizer(4, quantile_method="averaged_inverted_cdf", **settings)


NUMERIC_STEPS = {
    "bins": lambda: [bins()],
    "scaled bins": lambda: [pre.StandardScaler(), bins(encode="ordinal"), pre.OneHotEncoder()],
    "splines": lambda: [pre.RobustScaler(), pre.SplineTransformer()],
    "straight ends": lambda: [pre.SplineTransformer(degree=2, extrapolation="linear")],
    "periodic": lambda: [pre.SplineTransformer(extrapolation="periodic")],
    "binned splines": lambda: [pre.SplineTransformer(), pre.Binarizer(threshold=0.2)],
    "union": lambda: [make_union(bins(), pre.StandardScaler())],
    "power": lambda: [pre.PowerTransformer()],
    "quantiles": lambda: [pre.QuantileTransformer(n_quantiles=20), bins()],
    "clipped": lambda: [pre.MinMaxScaler(clip=True)],
    "ufunc": lambda: [pre.FunctionTransformer(np.arcsinh)],
}


def scorecard(steps, final=None, data=LOANS, target=BAD):
    numbers = make_pipeline(*steps), ["age", "debt"]
    columns = make_column_transformer(numbers, (pre.OneHotEncoder(), ["home"]))
    return make_pipeline(columns, final or LogisticRegression()).fit(data, target)


def predictor_of(model, data, **options):
    problem = Problem.of(model, Table(data, "the background"), options)
    return problem.predictor, problem.background.rows


@pytest.mark.parametrize("steps", NUMERIC_STEPS)
def test_a_pipeline_is_exact_and_predicts_new_cells_as_the_model_does(steps):
    model = scorecard([SimpleImputer(), *NUMERIC_STEPS[steps]()], data=WITH_GAPS)
    result = marginal(model, WITH_GAPS, output="raw")
    assert result.method == "exact (scorecard)"
    assert_explains(result, model.decision_function, WITH_GAPS, 1e-11)

    predictor, rows = predictor_of(model, WITH_GAPS)
    assert predictor.description == "scorecard"
    rng, rows = np.random.default_rng(1), rows.copy()
    rows[:150, :2] *= rng.choice([-1, 0.3, 1.1, 1e3], size=(150, 2))
    rows[::7, 0] = np.nan
    repeated = np.repeat(rows[:10], 5, axis=0)
    for trial in (rows, repeated, rows[:0]):
        found = pickle.loads(pickle.dumps(predictor)).predict(trial)
        np.testing.assert_allclose(found, predictor.model.predict(trial), atol=1e-10)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_cell_on_an_edge_takes_the_models_bin_without_a_call(dtype, monkeypatch):
    data = LOANS.astype({"age": dtype, "debt": dtype})
    model = scorecard([pre.StandardScaler(), bins()], data=data)
    scaler, binner = model[0].transformers_[0][1]
    edges = scaler.inverse_transform(np.column_stack(binner.bin_edges_)).astype(dtype)
    cells = np.vstack([edges + steps * np.spacing(edges) for steps in range(-3, 4)])
    predictor, rows = predictor_of(model, data)
    rows = np.column_stack([cells, rows[: len(cells), 2]])
    expected = predictor.model.predict(rows)
    monkeypatch.delattr(pre.KBinsDiscretizer, "transform")
    assert predictor.compiled
    np.testing.assert_allclose(predictor.predict(rows), expected, atol=1e-6)


def test_edges_that_are_misread_leave_a_black_box(monkeypatch):
    monkeypatch.setattr(structure, "below", np.asarray)
    assert predictor_of(scorecard([bins()]), LOANS)[0].description == "black box"


def test_cells_that_the_model_refuses_meet_its_own_error():
    model = scorecard([pre.OneHotEncoder()], data=LOANS.assign(debt=LOANS.index % 3))
    predictor, rows = predictor_of(model, LOANS.assign(debt=LOANS.index % 3))
    assert predictor.description == "scorecard"
    with pytest.raises(ValueError, match="unknown categories"):
        predictor.predict(rows + np.array([0, 0.5, 0]))
    predictor, rows = predictor_of(scorecard([bins()]), LOANS)
    with pytest.raises(ValueError, match="NaN"):
        predictor.predict(rows * [1, np.nan, 1])
    predictor, rows = predictor_of(scorecard([pre.SplineTransformer(extrapolation="error")]), LOANS)
    with pytest.raises(ValueError, match="beyond the limits"):
        predictor.predict(rows * [2, 1, 1])


def test_a_label_that_the_background_lacks_and_a_step_of_ones_own():
    data = pd.concat([LOANS[LOANS["home"] == "own"][:1], LOANS[LOANS["home"] != "own"]])
    own = pre.FunctionTransformer(lambda debt: np.hstack([debt**2, debt > 1]))
    columns = make_column_transformer((own, ["debt"]), (pre.TargetEncoder(), ["home"]))
    model = make_pipeline(columns, PCA(2), Ridge()).fit(LOANS, RISK)
    result = marginal(model, data)
    assert result.method == "exact (scorecard)"
    assert result.credit[0, 0] == 0
    assert_explains(result, model.predict, data, 1e-11)


def test_several_classes_weights_and_groups():
    model = scorecard([bins()], target=LOANS.index % 3)
    assert_explains(marginal(model, LOANS, output="raw"), model.decision_function, LOANS, 1e-11)
    options = {"approach": "marginal", "groups": {"both": ["age", "home"]}, "weights": BAD + 0.5}
    fast = fs.explain(model, LOANS[:3], LOANS, output="raw", **options)
    slow = fs.explain(model.decision_function, LOANS[:3], LOANS, method="exact", **options)
    assert fast.method == "exact (scorecard)" and "black box" in slow.method
    np.testing.assert_allclose(fast.credit, slow.credit, atol=1e-11)


@pytest.mark.parametrize("output", ["raw", "prediction"])
def test_a_glm_with_exposure(output):
    model, data = scorecard([bins()], PoissonRegressor(alpha=0.01)), LOANS.assign(years=RISK**2)
    result = marginal(model, data, exposure="years", output=output)
    assert "scorecard" in result.method
    scale = np.log if output == "raw" else np.asarray
    assert_explains(result, lambda x: scale(model.predict(x[[*LOANS]]) * x["years"]), data, 1e-11)


@pytest.mark.parametrize(
    "model",
    [
        lambda: scorecard([pre.PolynomialFeatures()], Ridge()),
        lambda: scorecard([pre.Normalizer()], Ridge()),
        lambda: scorecard([PCA(), bins()], Ridge()),
        lambda: scorecard([bins()], SVC(kernel="linear"), target=LOANS.index % 3),
        # No real row shows this interaction.
        lambda: scorecard(
            [pre.FunctionTransformer(lambda x: x.assign(both=(x["age"] > 90) * x["debt"]))], Ridge()
        ),
    ],
)
def test_steps_that_may_mix_columns_are_never_taken_for_additive(model):
    predictor, _ = predictor_of(model(), LOANS, output="raw")
    assert structure.term_forms(predictor.model) is None


@pytest.mark.parametrize("engine", ["patsy", "formulaic"])
def test_formulas_are_scorecards_unless_a_term_reads_two_columns(engine, monkeypatch):
    monkeypatch.setattr(statsmodels.formula.options, "formula_engine", engine)
    data, additive = LOANS.assign(bad=BAD), "bad ~ age + np.log(debt) + I(debt > 1) + C(home)"
    fits = [
        smf.logit(additive, data).fit(disp=0),
        smf.probit(additive, data).fit(disp=0),
        smf.glm(additive, data, family=sm.families.Poisson()).fit(),
    ]
    for model in fits:
        result = marginal(model, LOANS)
        assert "scorecard" in result.method
        assert_explains(result, model.predict, LOANS, 1e-11)
    result = marginal(model, LOANS, output="raw")
    assert result.method == "exact (scorecard)"
    assert_explains(result, lambda rows: np.log(model.predict(rows)), LOANS, 1e-11)
    for term in ("age:home", "I((age > 60) * debt)", "debt.where(age > 60, 0)"):
        predictor, _ = predictor_of(smf.ols(f"bad ~ age + debt + {term}", data).fit(), LOANS)
        assert structure.term_forms(predictor.model) is None


def test_a_flow_equals_that_of_the_models_own_function():
    model = scorecard([pre.SplineTransformer()])
    graph = fs.CausalGraph([("age", "debt")], mechanisms="linear").fit(LOANS, refits=0)
    fast, slow = (
        fs.explain_flow(own, LOANS[:2], LOANS[:20], graph=graph, method="exact")
        for own in (model, lambda rows: model.predict_proba(rows)[:, 1])
    )
    assert "scorecard" in fast.method
    np.testing.assert_allclose(fast.credit, slow.credit, atol=1e-10)
