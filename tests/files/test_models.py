import sys
import warnings

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from flowshap import FlowshapError, FlowshapWarning
from flowshap.files.data import Dialect, infer_together, open_source
from flowshap.files.model_inputs import Hints, expected_inputs
from flowshap.files.models import load_model
from flowshap.models.choice import choose_output
from flowshap.models.inputs import feature_names
from flowshap.models.libraries.xgboost import as_recorded

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "body mass": RANDOM.standard_normal(400),
        "region": pd.Categorical(RANDOM.choice(["NA", "EU", "007"], 400), ["NA", "EU", "007"]),
        "floor": pd.Categorical(RANDOM.choice([30, 20, 10], 400), [30, 20, 10]),
    }
)
TARGET = (
    FRAME["body mass"] + 2 * (FRAME["region"] == "NA") - 2 * (FRAME["floor"] == 10)
    > RANDOM.logistic(size=400)
).astype(int)


def with_xgboost(path):
    model = xgboost.XGBClassifier(enable_categorical=True, early_stopping_rounds=3, n_jobs=1)
    model.fit(FRAME[:300], TARGET[:300], eval_set=[(FRAME[300:], TARGET[300:])], verbose=False)
    model.save_model(path)
    return model.predict_proba(FRAME)


def with_xgboost_booster(path):
    matrix = xgboost.DMatrix(FRAME, TARGET, enable_categorical=True)
    booster = xgboost.train({"objective": "binary:logistic", "nthread": 1}, matrix, 5)
    booster.save_model(path)
    return booster.predict(matrix)[:, None]


def with_lightgbm(path):
    model = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1).fit(FRAME, TARGET)
    model.booster_.save_model(path)
    return model.predict_proba(FRAME)


def with_catboost(path):
    catboost = pytest.importorskip("catboost")
    model = catboost.CatBoostClassifier(5, verbose=0, allow_writing_files=False, thread_count=1)
    rows = FRAME if path.suffix == ".cbm" else FRAME[["body mass"]]
    model.fit(rows, TARGET, cat_features=list(rows)[1:]).save_model(str(path), path.suffix[1:])
    return model.predict_proba(rows)


def with_pipeline(path):
    labels = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    encode = make_column_transformer(
        (labels, ["region"]), (OneHotEncoder(), [2]), remainder=StandardScaler()
    )
    model = make_pipeline(encode, LogisticRegression()).fit(FRAME, TARGET)
    skops.io.dump(model, path)
    return model.predict_proba(FRAME)


def with_pipeline_inside_calibration(path):
    with_pipeline(path)
    pipeline = skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))
    model = CalibratedClassifierCV(pipeline, cv=2).fit(FRAME, TARGET)
    joblib.dump(model, path)
    return model.predict_proba(FRAME)


def with_histogram_trees(path):
    model = HistGradientBoostingClassifier(max_iter=5).fit(FRAME, TARGET)
    joblib.dump(model, path, compress=3)
    return model.predict_proba(FRAME)


def read_for(model, path, categorical=()):
    names = feature_names(model, list(FRAME))
    expected = expected_inputs(model, names, Hints([open_source(path, names)], categorical))
    return infer_together([(open_source(path, names), names)], expected, Dialect())[0].read()


@pytest.mark.parametrize(
    ("train", "name"),
    [
        (with_xgboost, "m.json"),
        (with_xgboost_booster, "m.ubj"),
        (with_lightgbm, "m.txt"),
        (with_catboost, "m.cbm"),
        (with_catboost, "m.json"),
        (with_pipeline, "m.skops"),
        (with_pipeline_inside_calibration, "m.joblib"),
        (with_histogram_trees, "m.joblib"),
    ],
)
def test_a_saved_model_on_a_csv_predicts_as_the_original(tmp_path, train, name):
    truth = train(tmp_path / name)[:, -1]
    trusted = skops.io.get_untrusted_types(file=tmp_path / name) if "skops" in name else ()
    model = load_model(str(tmp_path / name), name.endswith("joblib"), trusted).model
    output = choose_output(model, None)
    assert output.scale == "probability"
    for rows in (FRAME, FRAME[FRAME["region"] == "007"]):  # alone, 007 looks like a number
        rows.to_csv(tmp_path / "a.csv", sep=";", decimal=",")
        found = output.call(read_for(model, tmp_path / "a.csv")).reshape(len(rows), -1)[:, -1]
        np.testing.assert_allclose(found, truth[rows.index], rtol=1e-6)

    damaged = tmp_path / f"cut{name}"
    damaged.write_bytes((tmp_path / name).read_bytes()[:700])
    with pytest.raises(FlowshapError, match="damaged"):
        load_model(str(damaged), run_pickle=True)


def lightgbm_on(frame, tmp_path, **fitting):
    codes = frame.apply(lambda column: column.astype("category").cat.codes)
    model = lightgbm.LGBMRegressor(n_estimators=8, verbose=-1, n_jobs=1)
    model.fit(frame, (codes % 2) @ np.arange(1, frame.shape[1] + 1), **fitting)
    frame.to_csv(tmp_path / "a.csv")
    return lightgbm.Booster(model_str=model.booster_.model_to_string()), model.predict(frame)


def drawn(levels, **kind):
    cells = RANDOM.choice(levels, 300)
    return pd.Categorical(cells, levels, **kind) if kind else cells


@pytest.mark.parametrize("marked", ["auto", ["shop"], ["shop", "ward"], ["tier", "flag"]], ids=str)
def test_lightgbm_s_levels_go_to_the_columns_that_they_fit(tmp_path, marked):
    columns = {
        "shop": drawn([0, 1, 2]),
        "same": drawn(["x"], ordered=False),
        "tier": drawn([30, 10, 20], ordered=True),
        "flag": drawn([0, 1]),
        "ward": drawn([1, 2, 3], ordered=False),
        "kids": drawn([0, 1, 2]),
    }
    model, truth = lightgbm_on(pd.DataFrame(columns), tmp_path, categorical_feature=marked)
    found = read_for(model, tmp_path / "a.csv")
    assert list(found.select_dtypes("category")) == ["same", "tier", "ward"]
    np.testing.assert_array_equal(model.predict(found), truth)


def test_lightgbm_s_columns_must_be_named_where_two_fit(tmp_path):
    frame = pd.DataFrame({"shop": drawn([0, 1, 2]), "tier": drawn([2, 0, 1], ordered=True)})
    model, truth = lightgbm_on(frame, tmp_path, categorical_feature=["shop"])
    with pytest.raises(FlowshapError, match=r"'shop', 'tier'.*--categorical"):
        read_for(model, tmp_path / "a.csv")
    found = read_for(model, tmp_path / "a.csv", ["tier"])
    np.testing.assert_array_equal(model.predict(found), truth)


def xgboost_on(labels, in_file, tmp_path):
    frame = pd.DataFrame({"region": pd.Categorical(labels * 9, labels)})
    model = xgboost.XGBRegressor(n_estimators=8, enable_categorical=True, n_jobs=1)
    model.fit(frame, frame["region"].cat.codes)
    pd.DataFrame({"region": in_file}).to_csv(tmp_path / "a.csv")
    return model, dict(zip(labels, model.predict(frame), strict=False))


@pytest.mark.parametrize(
    "labels",
    [
        ["Nord", "Süd", "West"],
        ["West", "Nord", "Café"],
        ["Köln", "Zürich", "Århus", "Ål", "X"],
        ["東京", "大阪府", "Oslo"],
        ["Север", "Юг", "Восток"],
    ],
)
def test_labels_that_xgboost_has_cut_are_mended_from_any_part_of_the_data(tmp_path, labels):
    for in_file in (labels[::-1], *([label] for label in labels)):
        model, truth = xgboost_on(labels, in_file, tmp_path)
        found = read_for(model, tmp_path / "a.csv")
        assert found["region"].tolist() == in_file
        assert model.predict(found).tolist() == [truth[label] for label in in_file]


def test_lost_labels_that_fit_several_places_are_not_guessed_in_silence(tmp_path):
    labels = ["Алтай", "Крым", "Урал", "Югра"]
    model, truth = xgboost_on(labels, labels[::-1], tmp_path)
    cut = b"".join(as_recorded(labels)) != "".join(labels).encode()  # XGBoost 3.4 keeps them whole
    guess = pytest.warns(FlowshapWarning, match="'Урал', 'Югра', in pandas' usual order")
    with guess if cut else warnings.catch_warnings(action="error", category=FlowshapWarning):
        found = read_for(model, tmp_path / "a.csv")
    assert model.predict(found).tolist() == [truth[label] for label in labels[::-1]]
    model, _ = xgboost_on(["Nord", "Süd", "West"], ["Nord", "Wien"], tmp_path)
    with pytest.raises(FlowshapError, match="'region' .* not ASCII.* 'Wien'" if cut else "'Wien'"):
        read_for(model, tmp_path / "a.csv")
    model, truth = xgboost_on(labels, ["Югра"], tmp_path)
    if cut:
        with pytest.raises(FlowshapError, match=r"'region' .* not ASCII.* 'Югра'"):
            read_for(model, tmp_path / "a.csv")
    else:
        assert model.predict(read_for(model, tmp_path / "a.csv")).tolist() == [truth["Югра"]]


def test_a_forest_takes_numbers_only(tmp_path):
    model = RandomForestClassifier(2).fit(FRAME.assign(region=0), TARGET)
    FRAME.to_csv(tmp_path / "a.csv")
    with pytest.raises(FlowshapError, match="'EU' in column 'region', where the model takes a"):
        read_for(model, tmp_path / "a.csv")


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("name", ["m.pkl", "m.json"])
def test_a_pickle_runs_only_when_asked(tmp_path, name):
    joblib.dump(Marker(tmp_path / "ran"), tmp_path / name)
    with pytest.raises(FlowshapError, match="--run-pickle-code"):
        load_model(str(tmp_path / name))
    assert not (tmp_path / "ran").exists()
    load_model(str(tmp_path / name), run_pickle=True)
    assert (tmp_path / "ran").exists()


def test_skops_lists_what_must_be_trusted(tmp_path):
    skops.io.dump(make_pipeline(SimpleImputer(strategy=own_mean)), tmp_path / "m.skops")
    with pytest.raises(FlowshapError, match=r"--trust \S*own_mean"):
        load_model(str(tmp_path / "m.skops"))


def test_the_missing_package_is_named_and_not_the_format(tmp_path, monkeypatch):
    skops.io.dump(lightgbm.LGBMRegressor(), tmp_path / "m.skops")
    trusted = skops.io.get_untrusted_types(file=tmp_path / "m.skops")
    monkeypatch.setitem(sys.modules, "lightgbm.sklearn", None)
    with pytest.raises(FlowshapError, match=r"pip install lightgbm$"):
        load_model(str(tmp_path / "m.skops"), trusted=trusted)


def own_mean(values):
    return values.mean()


def test_models_from_modules(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "scoring_rules.py").write_text("class Rules:\n    score = abs\n")
    for where in ("scoring_rules", str(tmp_path / "scoring_rules.py")):
        loaded = load_model(f"{where}:Rules.score")
        assert (loaded.model, loaded.file.name) == (abs, "scoring_rules.py")
    for location, message in [
        ("scoring_rules:Rule", "Did you mean 'Rules'"),
        ("no_such_module:f", "Cannot import no_such_module"),
        ("scoring_rules.py", "not a model that flowshap reads"),
        ("m.json", "does not exist"),
    ]:
        with pytest.raises(FlowshapError, match=message):
            load_model(location)
