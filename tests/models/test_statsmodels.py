import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula
import statsmodels.formula.api as smf
from scipy.special import logit
from scipy.stats import norm
from statsmodels.miscmodels.ordinal_model import OrderedModel

import flowshap as fs
from tests.models.brute_force import assert_explains, marginal, table

RNG = np.random.default_rng(1)
DATA = table(150, ["a", "blood pressure", "years"]).assign(
    grade=RNG.integers(1, 4, 150),
    region=RNG.choice(["north", "south"], 150),
    y=lambda d: (d.a + RNG.normal(size=150) > 1.5) * 1,
    count=lambda d: RNG.poisson(d.years * d.a),
    log=0.0,
)
X = DATA[["a", "blood pressure"]]


@pytest.fixture(params=["patsy", "formulaic"])
def engine(request, monkeypatch):
    monkeypatch.setattr(statsmodels.formula.options, "formula_engine", request.param)


def test_a_formula_reads_its_own_columns_and_knows_its_levels(engine):
    model = smf.ols("y ~ np.log(a) * C(grade) + Q('blood pressure') + region", DATA).fit()
    result = marginal(model, DATA[DATA.columns[::-1]])
    assert list(result.feature_names) == ["a", "blood pressure", "grade", "region"]
    assert_explains(result, model.predict, DATA)
    for wrong, nearest in (({"grade": 4}, "3"), ({"region": "suoth"}, "'south'")):
        with pytest.raises(fs.FlowshapError, match=f"nearest known label is {nearest}"):
            fs.explain(model, DATA[:1].assign(**wrong), DATA, approach="marginal")


@pytest.mark.parametrize(
    ("fit", "scale", "link"),
    [
        (lambda: smf.logit("y ~ a + years", DATA).fit(disp=0), "probability", logit),
        (lambda: smf.probit("y ~ a + years", DATA).fit(disp=0), "probability", norm.ppf),
        (lambda: smf.poisson("count ~ a + years", DATA).fit(disp=0), "prediction", np.log),
        (lambda: glm("y ~ a + years", sm.families.Binomial()), "probability", logit),
        (lambda: glm("a ~ y + years", sm.families.Gamma()), "prediction", np.reciprocal),
        (lambda: smf.gee("count ~ a", "grade", DATA).fit(), "prediction", np.asarray),
        (lambda: smf.quantreg("count ~ a", DATA).fit(), "prediction", np.asarray),
        (lambda: smf.ols("count ~ a", DATA).fit_regularized(), "prediction", np.asarray),
    ],
)
@pytest.mark.filterwarnings("ignore:The InversePower link")
def test_the_mean_and_the_link_scale(fit, scale, link):
    model = fit()
    mean, margin = marginal(model, DATA), marginal(model, DATA, output="raw")
    assert (mean.scale, margin.method) == (scale, "exact (linear model)")
    assert_explains(mean, model.predict, DATA)
    assert_explains(margin, lambda rows: link(model.predict(rows)), DATA)
    assert_explains(marginal(model.predict, DATA), model.predict, DATA)


def glm(formula, family, data=DATA, **settings):
    return smf.glm(formula, data, family=family, **settings).fit()


def test_a_term_that_bends_beyond_the_background_is_not_taken_for_linear():
    model = smf.ols("y ~ a + np.maximum(a, 50)", DATA.assign(a=DATA.a**4)).fit()
    assert "linear" not in marginal(model, DATA).method


def test_a_binomial_formula_on_labels_predicts_the_first_of_them():
    data = DATA.assign(ill=DATA.y == 1)
    model = glm("ill ~ a", sm.families.Binomial(), data)
    assert marginal(model, data).classes == (False,)
    assert fs.sage(model, data, data.ill, data, approach="marginal").importance.sum() > 0.05


@pytest.mark.parametrize("hold", [lambda d: d, pl.from_pandas, lambda d: d[list(X)].to_numpy()])
def test_a_design_matrix_gets_its_columns_by_name_and_its_constant(hold):
    model = sm.Logit(DATA.y, sm.add_constant(X)).fit(disp=0)
    rows = hold(DATA[DATA.columns[::-1]])
    result = fs.explain(model, rows[:1], rows[1:7], approach="marginal")
    assert_explains(result, lambda r: model.predict(sm.add_constant(r)), DATA)


@pytest.mark.parametrize("removed", [False, True])
def test_a_parameter_that_is_no_column_and_a_result_without_its_data(removed):
    model = sm.NegativeBinomial(DATA["count"], sm.add_constant(X)).fit(disp=0)
    if removed:
        model.remove_data()
    result = marginal(model, DATA[DATA.columns[::-1]])
    assert_explains(result, lambda rows: model.predict(sm.add_constant(rows)), DATA)


def test_a_design_matrix_without_names():
    design = sm.add_constant(X.to_numpy())
    model = sm.OLS(DATA.y, design).fit()
    for rows in (design, design[:, 1:]):
        result = fs.explain(model, rows[:2], rows, approach="marginal")
        np.testing.assert_allclose(result.predictions, model.predict(design[:2]))


def test_several_classes_keep_their_labels():
    data = DATA.assign(grade=DATA.grade * 5)
    nominal = smf.mnlogit("grade ~ a", data).fit(disp=0)
    ordinal = OrderedModel(data.grade, X, distr="logit").fit(disp=0)
    for model in (nominal, ordinal):
        result = marginal(model, data)
        assert (result.scale, result.classes) == ("probability", (5, 10, 15))
        assert_explains(result, model.predict, data)


@pytest.mark.parametrize("own", [{"exposure": DATA.years}, {"offset": np.log(DATA.years)}])
@pytest.mark.parametrize("kind", ["glm", "poisson"])
def test_its_own_exposure_is_found_in_the_frame(own, kind):
    family = {"family": sm.families.Poisson()} if kind == "glm" else {}
    gappy = DATA.assign(a=DATA.a.mask(DATA.index == 20))
    model = getattr(smf, kind)("count ~ a", gappy, **family, **own).fit(disp=0)
    result = marginal(model, DATA)
    assert result.info["offset"] == "log(years)"
    assert_explains(result, lambda rows: model.predict(rows, exposure=rows.years), DATA)
    assert_explains(marginal(model, DATA, offset=0.0), model.predict, DATA)
    with pytest.raises(fs.FlowshapError, match="from 'years'"):
        marginal(model, X)
    with pytest.raises(fs.FlowshapError, match="exposure='years'"):
        marginal(model, DATA, offset="years")


def test_an_exposure_that_cannot_be_found_must_be_named():
    model = sm.Poisson(DATA["count"], sm.add_constant(X), exposure=DATA.years).fit(disp=0)
    with pytest.raises(fs.FlowshapError, match="fitted with an offset"):
        marginal(model, DATA)
    result = marginal(model, DATA, exposure="years")
    assert_explains(result, lambda r: model.predict(sm.add_constant(r[list(X)])) * r.years, DATA)


@pytest.mark.parametrize("logged", [False, True])
def test_naming_one_of_offset_and_exposure_keeps_the_other(logged, tmp_path):
    data = DATA.assign(load=np.linspace(0.5, 1.5, len(DATA)))
    offset = np.log(data.load) if logged else data.load
    own = {"family": sm.families.Poisson(), "offset": offset, "exposure": DATA.years}
    model = smf.glm("count ~ a", data, **own).fit()
    for named in ({}, {"exposure": "years"}, *([] if logged else [{"offset": "load"}])):
        fs.Explainer(model, data, approach="marginal", **named).save(tmp_path / "saved")
        again = fs.load(tmp_path / "saved", model=model)(data[:1])
        for result in (marginal(model, data, **named), again):
            np.testing.assert_allclose(result.predictions, model.fittedvalues[:1])
    result = marginal(model, DATA, exposure="years", offset=0.0)
    assert_explains(result, lambda rows: model.predict(rows, exposure=rows.years), DATA)
    unnamed = sm.GLM(DATA["count"], sm.add_constant(DATA[["a"]]), **own).fit()
    with pytest.raises(fs.FlowshapError, match="both an offset and an exposure"):
        marginal(unnamed, DATA, exposure="years")


def test_an_exposure_compounds_a_chance_under_cloglog_alone():
    links = sm.families.links
    model = smf.glm("y ~ a", DATA, family=sm.families.Binomial(links.CLogLog())).fit()
    result = marginal(model, DATA, exposure="years")
    assert_explains(result, lambda rows: 1 - (1 - model.predict(rows)) ** rows.years, DATA)
    with pytest.raises(fs.FlowshapError, match="log or cloglog"):
        marginal(smf.probit("y ~ a", DATA).fit(disp=0), DATA, exposure="years")


def test_proportional_hazards_give_the_log_hazard_ratio():
    model = smf.phreg("years ~ a", DATA, status=DATA.y).fit()
    result = marginal(model, DATA)
    assert result.scale == "raw"
    assert_explains(result, lambda rows: rows.a * model.params[0], DATA)


def test_refusals():
    with pytest.raises(fs.FlowshapError, match="not fitted"):
        marginal(smf.ols("y ~ a", DATA), DATA)
    with pytest.raises(fs.FlowshapError, match="more than a table"):
        marginal(sm.tsa.AutoReg(DATA.a, 1).fit(), DATA)
    inflated = sm.ZeroInflatedPoisson(DATA["count"], X).fit(disp=0)
    assert_explains(marginal(inflated, DATA), inflated.predict, DATA)
    with pytest.raises(fs.FlowshapError, match="no margin"):
        marginal(inflated, DATA, output="raw")
