import lifelines
import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import flowshap as fs
from tests.models.brute_force import assert_explains, marginal, table

RNG = np.random.default_rng(1)
DATA = table(80, "ab").assign(
    ward=RNG.integers(0, 3, 80),
    days=lambda d: RNG.exponential(100 / d.a),
    died=RNG.random(80) < 0.8,
)
X = DATA[["a", "b"]]
TIMES = [60, 20.5]


@pytest.mark.parametrize(
    ("fitter", "settings"),
    [
        (lifelines.CoxPHFitter, {}),
        (lifelines.CoxPHFitter, {"strata": "ward"}),
        (lifelines.CoxPHFitter, {"formula": "np.log(a) + C(ward)"}),
        (lifelines.WeibullAFTFitter, {}),
        (lifelines.AalenAdditiveFitter, {}),
    ],
)
def test_lifelines_at_chosen_times(fitter, settings):
    model = fitter().fit(DATA, "days", "died", **settings)

    def survival(rows):
        if fitter is lifelines.AalenAdditiveFitter:
            curves = model.predict_survival_function(rows).clip(upper=1)
            return np.transpose([curves.loc[:time].iloc[-1] for time in TIMES])
        return model.predict_survival_function(rows, times=TIMES).loc[TIMES, rows.index].T

    result = marginal(model, DATA, times=TIMES)
    assert (result.scale, result.classes) == ("probability", (60, 20.5))
    assert "probability of surviving past 60" in repr(result.for_class(60))
    assert_explains(result, survival, DATA)


def test_lifelines_without_times():
    cox = lifelines.CoxPHFitter().fit(DATA, "days", "died")
    result = marginal(cox, DATA)
    assert (result.scale, result.method) == ("raw", "exact (linear model)")
    assert_explains(result, cox.predict_log_partial_hazard, DATA)
    assert_explains(marginal(cox, DATA, output="prediction"), cox.predict_partial_hazard, DATA)
    weibull = lifelines.WeibullAFTFitter().fit(DATA, "days", "died")
    assert_explains(marginal(weibull.predict_median, DATA), weibull.predict_median, DATA)
    for curve in (weibull, weibull.predict_survival_function):
        with pytest.raises(fs.FlowshapError, match="`times="):
            marginal(curve, DATA)


@pytest.mark.parametrize(
    ("module", "name", "settings", "scale"),
    [
        ("linear_model", "CoxPHSurvivalAnalysis", {}, "raw"),
        ("linear_model", "CoxnetSurvivalAnalysis", {"fit_baseline_model": True}, "raw"),
        ("ensemble", "GradientBoostingSurvivalAnalysis", {"n_estimators": 3}, "raw"),
        ("ensemble", "ComponentwiseGradientBoostingSurvivalAnalysis", {"n_estimators": 3}, "raw"),
        ("ensemble", "RandomSurvivalForest", {"n_estimators": 3}, "prediction"),
        ("tree", "SurvivalTree", {}, "prediction"),
    ],
)
def test_scikit_survival(module, name, settings, scale):
    last = getattr(pytest.importorskip(f"sksurv.{module}"), name)(**settings)
    y = DATA[["died", "days"]].to_records(index=False)
    model = make_pipeline(StandardScaler(), last).fit(X, y)
    risk = marginal(model, DATA)
    assert risk.scale == scale
    assert_explains(risk, model.predict, DATA)
    result = marginal(model, DATA, times=TIMES)
    assert_explains(result, lambda r: [f(TIMES) for f in model.predict_survival_function(r)], DATA)
    with pytest.raises(fs.FlowshapError, match="followed nobody past"):
        marginal(model, DATA, times=1e4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"times": []}, "above 0"),
        ({"times": [3, 3]}, "different"),
        ({"times": "30"}, "numbers"),
        ({"times": 1e4}, "followed nobody past"),
        ({"times": 30, "output": "raw"}, "choices are 'probability'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(fs.FlowshapError, match=message):
        marginal(lifelines.CoxPHFitter().fit(DATA, "days", "died"), DATA, **options)


def test_times_apply_only_to_survival_models_and_durations_are_no_labels():
    with pytest.raises(fs.FlowshapError, match="no survival curve"):
        marginal(Ridge().fit(X, DATA.days), DATA, times=30)
    cox = lifelines.CoxPHFitter().fit(DATA, "days", "died")
    for options in ({}, {"times": 30}, {"times": TIMES}):
        with pytest.raises(fs.FlowshapError, match=r"margin or a score|0/1|censoring"):
            fs.sage(cox, DATA, DATA.days, DATA, approach="marginal", **options)
