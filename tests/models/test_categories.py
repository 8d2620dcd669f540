"""Integer codes are found from the model, and a label that nothing knows does not pass."""

import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing as pre
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import VotingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import flowshap as fs
from flowshap.models.categories import coded_columns
from flowshap.models.libraries import catboost_hashes
from tests.models.brute_force import table
from tests.models.trees import models

X = table(120, "ab").assign(code=lambda d: (d.a + d.b / 2).astype(int))
Y = X.code % 2 + X.b


def encoding(*steps, column="code", last=None):
    columns = make_column_transformer((make_pipeline(*steps), [column]), remainder="passthrough")
    return make_pipeline(columns, last or Ridge())


MODELS = {
    "one-hot": lambda: encoding(pre.OneHotEncoder()).fit(X, Y),
    "imputed": lambda: encoding(SimpleImputer(add_indicator=True), pre.OrdinalEncoder()).fit(X, Y),
    "target": lambda: encoding(pre.TargetEncoder()).fit(X, Y),
    "bound method": lambda: encoding(pre.OneHotEncoder()).fit(X, Y).predict,
    "vote": lambda: VotingRegressor([("one", encoding(pre.OneHotEncoder()))]).fit(X, Y),
    "wrapped": lambda: TransformedTargetRegressor(encoding(pre.OneHotEncoder())).fit(X, Y),
    "passed through": lambda: encoding(
        pre.StandardScaler(), column="b", last=models.histogram(categorical_features=[2])
    ).fit(X, Y),
    "histogram": lambda: models.histogram(categorical_features=["code"]).fit(X, Y),
    "lightgbm": lambda: models.lightgbm().fit(X, Y, categorical_feature=["code"]),
    "xgboost": lambda: models.xgboost(feature_types=["q", "q", "c"]).fit(X.to_numpy(), Y),
    "catboost": lambda: models.catboost(cat_features=["code"]).fit(X, Y),
}


@pytest.mark.parametrize("name", MODELS)
def test_codes_are_found(name):
    assert coded_columns(MODELS[name](), list(X)) == {"code"}


def test_numbers_are_not_taken_for_codes():
    binned = encoding(pre.FunctionTransformer(np.floor), pre.OneHotEncoder(), column="a")
    for model in (binned, models.lightgbm(), models.xgboost(), Ridge()):
        assert not coded_columns(model.fit(X, Y), list(X))


def test_a_strict_encoder_gets_only_its_codes_from_approaches_and_mechanisms():
    model = MODELS["one-hot"]()
    for explain in (
        lambda m, **options: fs.explain(m, X[:1], X, tol=0.2, **options),
        lambda m, **options: fs.explain_flow(m, X[:1], X, [("a", "code")], tol=0.2, **options),
    ):
        told = explain(lambda rows: model.predict(rows), categorical=["code"])
        np.testing.assert_allclose(explain(model).values, told.values, atol=1e-9)


TOWNS = np.array(["Leeds", "York", "Hull"])
PLACES = X.assign(code=TOWNS[X.code % 3])
BACKGROUND = PLACES[PLACES.code != "Hull"]


def explain(model, label, typed=False, background=BACKGROUND, **options):
    row = PLACES[:1].assign(code=label)
    row, background = (d.astype({"code": "category"}) if typed else d for d in (row, background))
    return fs.explain(model, row, background, approach="marginal", **options)


@pytest.mark.parametrize(
    ("make", "typed"),
    [
        (lambda: encoding(pre.OneHotEncoder(handle_unknown="ignore")), False),
        (models.histogram, True),
        (models.lightgbm, True),
        (models.xgboost, True),
    ],
)
def test_a_typo_is_refused_and_a_label_that_only_the_model_knows_is_not(make, typed):
    model = make().fit(PLACES.astype({"code": "category"}) if typed else PLACES, Y)
    with pytest.raises(fs.FlowshapError, match=r"'code' of X holds 'Hul'.*nearest .* 'Hull'"):
        explain(model, "Hul", typed)
    explain(model, "Hull", typed)


def test_a_new_label_that_is_meant_goes_into_the_background_without_weight():
    model = encoding(pre.OneHotEncoder(handle_unknown="ignore")).fit(PLACES, Y)
    background = pd.concat([BACKGROUND[:1].assign(code="Bath"), BACKGROUND])
    result = explain(model, "Bath", background=background, weights=background.code != "Bath")
    np.testing.assert_allclose(result.base_values, model.predict(BACKGROUND).mean())


def test_a_new_code_is_refused():
    with pytest.raises(fs.FlowshapError, match=r"holds 9, .*nearest known label is 4"):
        fs.explain(MODELS["histogram"](), X[:1].assign(code=9), X, approach="marginal")


def test_a_function_gets_a_warning_unless_new_labels_are_the_rule():
    def model(rows):
        return rows.a + (rows.code == "York")

    with pytest.warns(fs.FlowshapWarning, match=r"'code' of X holds 'Yrok'.*'York'") as caught:
        explain(model, "Yrok")
    assert caught[0].filename == __file__
    named = PLACES.assign(code=[f"case {i}" for i in range(len(PLACES))])
    explain(model, "case 999", background=named)
    with pytest.warns(fs.FlowshapWarning, match="'case 7'"):
        explain(model, "Case 7 ", background=named)


def test_a_column_that_the_model_drops_may_hold_anything():
    model = make_pipeline(make_column_transformer(("passthrough", ["a"])), Ridge()).fit(PLACES, Y)
    assert explain(model, "Yrok").values[0, 2] == pytest.approx(0)


def test_catboost_warns_of_the_labels_that_it_never_saw_and_of_no_others():
    model = models.catboost(cat_features=["code"]).fit(PLACES, Y + 9 * (PLACES.code == "York"))
    explain(model, "Hull")
    for background in (BACKGROUND, PLACES.replace("York", "Yrok")):
        with pytest.warns(fs.FlowshapWarning, match="'Yrok', which the model was not fitted on"):
            explain(model, "Yrok", background=background)


def test_a_label_that_no_one_hot_split_tests_is_not_called_unseen():
    model = models.catboost(cat_features=["code"]).fit(BACKGROUND, BACKGROUND.code == "York")
    for label in ("Leeds", "York"):
        explain(model, label)
    with pytest.warns(fs.FlowshapWarning, match="cannot tell"):
        explain(model, "Hull")


@pytest.mark.parametrize("n_elements", [1, 2, 3])
def test_catboost_s_labels_are_found_in_combinations(monkeypatch, n_elements):
    rows = table(600, "abc")
    rows = rows.assign(
        **{name: (rows[name] * 7 % 5).astype(int).astype(str) + name for name in "ab"}
    )
    target = (rows.a < "2") * (rows.b < "3") * (1 + (rows.c > rows.c.median()))
    model = models.catboost(cat_features=["a", "b"], model_size_reg=0, max_ctr_complexity=4)
    saved = catboost_hashes.exported(model.set_params(iterations=60).fit(rows, target))
    info = saved["features_info"]
    info["ctrs"] = [ctr for ctr in info["ctrs"] if len(ctr["elements"]) == n_elements]
    export = catboost_hashes.exported
    monkeypatch.setattr(
        catboost_hashes,
        "exported",
        lambda own, *pool: saved if own is model else export(own, *pool),
    )
    for position, name in enumerate("ab"):
        labels = catboost_hashes.HashedLabels(catboost_hashes.Record(model), position)
        assert labels.met([f"{i}{name}" for i in range(500)]) == [True] * 5 + [False] * 495
