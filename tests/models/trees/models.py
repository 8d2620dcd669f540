"""Small fitted models of every library, and the data that they were fitted on."""

import inspect
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, tree

from flowshap.data.table import Table
from flowshap.engine.problem import Problem

N_ROWS = 600


@cache
def data():
    """Columns out of name order, and categories out of sorted order."""
    rng = np.random.default_rng(0)
    cities = [f"city {i}" for i in rng.permutation(70)]
    frame = pd.DataFrame(
        {
            "z": rng.normal(size=N_ROWS),
            "gappy": np.where(rng.random(N_ROWS) < 0.2, np.nan, rng.normal(size=N_ROWS)),
            "zeros": rng.normal(size=N_ROWS) * (rng.random(N_ROWS) < 0.6),
            "count": rng.integers(0, 9, N_ROWS),
            "city": pd.Categorical(rng.choice(cities, N_ROWS), categories=cities),
            "size": pd.Categorical(rng.choice([30, 10, 20, None], N_ROWS), categories=[30, 10, 20]),
        }
    )
    effects = rng.normal(size=70)
    signal = (
        frame["z"] * frame["gappy"].fillna(2)
        + np.where(frame["zeros"] == 0, 2, frame["zeros"])
        + effects[frame["count"]]
        + effects[frame["city"].cat.codes]
        + effects[frame["size"].cat.codes]
    ).to_numpy()
    targets = {
        "number": signal,
        "offset": signal + 1000,
        "positive": np.exp(signal / 4),
        "pair": np.c_[signal, frame["z"]],
        "binary": (signal > np.median(signal)).astype(int),
        "rare": (signal > np.quantile(signal, 0.95)).astype(int),
        "three": np.digitize(signal, np.quantile(signal, [0.33, 0.66])),
    }
    return frame, targets


def columns(kind):
    frame = data()[0]
    numeric = frame[["z", "gappy", "zeros", "count"]]
    return {
        "mixed": frame,
        "numeric": numeric,
        "complete": numeric.drop(columns="gappy"),
        "array": numeric.to_numpy(),
        "float32": numeric.astype("float32"),
    }[kind]


def xgboost(kind="XGBRegressor", **settings):
    settings = {"n_estimators": 8, "n_jobs": 1, "enable_categorical": True, **settings}
    return getattr(pytest.importorskip("xgboost"), kind)(**settings)


def lightgbm(kind="LGBMRegressor", **settings):
    small = {"min_child_samples": 5, "min_data_per_group": 5, "cat_smooth": 1}
    settings = {"n_estimators": 8, "n_jobs": 1, "verbose": -1, **small, **settings}
    return getattr(pytest.importorskip("lightgbm"), kind)(**settings)


def catboost(kind="CatBoostRegressor", **settings):
    quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    return getattr(pytest.importorskip("catboost"), kind)(iterations=8, **quiet, **settings)


def histogram(kind="Regressor", **settings):
    settings = {"max_iter": 8, "min_samples_leaf": 5, "random_state": 0, **settings}
    return getattr(ensemble, f"HistGradientBoosting{kind}")(**settings)


def scikit(kind, **settings):
    made = getattr(ensemble, kind, None) or getattr(tree, kind)
    accepted = inspect.signature(made).parameters
    if not accepted.keys() >= settings.keys():
        pytest.skip("this scikit-learn has no categorical forests")
    size = {"n_estimators": 5} if "n_estimators" in accepted else {}
    return made(**{"random_state": 0, **size, **settings})


def _stopped_xgboost(x, y):
    model = xgboost(n_estimators=60, learning_rate=0.9, early_stopping_rounds=3)
    model.fit(x[:400], y[:400], eval_set=[(x[400:], y[400:])], verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    return model


def _stopped_lightgbm(x, y):
    library = pytest.importorskip("lightgbm")
    booster = library.train(
        {"learning_rate": 0.9, "verbose": -1, "num_threads": 1},
        library.Dataset(x[:400], y[:400]),
        valid_sets=[library.Dataset(x[400:], y[400:])],
        callbacks=[library.early_stopping(3, verbose=False)],
        keep_training_booster=True,
    )
    assert booster.best_iteration < booster.current_iteration()
    return booster


def _native_xgboost(x, y):
    return xgboost("XGBClassifier").fit(x, y).get_booster()


def _native_lightgbm(x, y):
    return lightgbm("LGBMClassifier").fit(x, y).booster_


def _xgboost_on_codes(x, y):
    return xgboost(feature_types=["q", "q", "q", "c"], max_cat_to_onehot=1).fit(x, y)


def _lightgbm_on_codes(x, y):
    return lightgbm().fit(x, y, categorical_feature=[3])


def _fit(make, *args, **settings):
    return lambda x, y: make(*args, **settings).fit(x, y)


_BAGGED = {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}
_PRUNED = {"tree_method": "exact", "gamma": 20, "enable_categorical": False}
_TYPED = {"categorical_features": "from_dtype"}

CASES = {
    "xgboost": (_fit(xgboost), "mixed", "offset"),
    "xgboost array": (_fit(xgboost, max_depth=3), "array", "number"),
    "xgboost stumps": (_fit(xgboost, max_depth=1, n_estimators=70), "numeric", "number"),
    "xgboost float32": (_fit(xgboost, max_depth=2), "float32", "number"),
    "xgboost rare": (_fit(xgboost, "XGBClassifier"), "mixed", "rare"),
    "xgboost three": (_fit(xgboost, "XGBClassifier"), "mixed", "three"),
    "xgboost pair": (_fit(xgboost), "numeric", "pair"),
    "xgboost poisson": (_fit(xgboost, objective="count:poisson"), "numeric", "positive"),
    "xgboost cox": (_fit(xgboost, objective="survival:cox"), "numeric", "positive"),
    "xgboost dart": (_fit(xgboost, booster="dart", rate_drop=0.5), "numeric", "number"),
    "xgboost forest": (_fit(xgboost, "XGBRFClassifier"), "numeric", "three"),
    "xgboost pruned": (_fit(xgboost, **_PRUNED), "complete", "number"),
    "xgboost missing 0": (_fit(xgboost, missing=0), "numeric", "number"),
    "xgboost stopped": (_stopped_xgboost, "mixed", "number"),
    "xgboost native": (_native_xgboost, "mixed", "binary"),
    "xgboost native three": (_native_xgboost, "array", "three"),
    "xgboost codes": (_xgboost_on_codes, "array", "number"),
    "lightgbm": (_fit(lightgbm), "mixed", "offset"),
    "lightgbm float32": (_fit(lightgbm), "float32", "number"),
    "lightgbm rare": (_fit(lightgbm, "LGBMClassifier", sigmoid=0.7), "mixed", "rare"),
    "lightgbm three": (_fit(lightgbm, "LGBMClassifier"), "array", "three"),
    "lightgbm ova": (_fit(lightgbm, "LGBMClassifier", objective="ova"), "array", "three"),
    "lightgbm tweedie": (_fit(lightgbm, objective="tweedie"), "numeric", "positive"),
    "lightgbm root": (_fit(lightgbm, reg_sqrt=True), "numeric", "number"),
    "lightgbm dart": (_fit(lightgbm, boosting_type="dart", skip_drop=0), "mixed", "number"),
    "lightgbm forest": (_fit(lightgbm, "LGBMClassifier", **_BAGGED), "numeric", "binary"),
    "lightgbm missing 0": (_fit(lightgbm, zero_as_missing=True), "numeric", "number"),
    "lightgbm no splits": (_fit(lightgbm, min_child_samples=N_ROWS), "numeric", "number"),
    "lightgbm stopped": (_stopped_lightgbm, "mixed", "number"),
    "lightgbm native": (_native_lightgbm, "mixed", "three"),
    "lightgbm codes": (_lightgbm_on_codes, "array", "number"),
    "catboost": (_fit(catboost), "numeric", "offset"),
    "catboost missing high": (_fit(catboost, nan_mode="Max"), "array", "number"),
    "catboost rare": (_fit(catboost, "CatBoostClassifier"), "numeric", "rare"),
    "catboost three": (_fit(catboost, "CatBoostClassifier"), "numeric", "three"),
    "catboost poisson": (_fit(catboost, loss_function="Poisson"), "numeric", "positive"),
    "catboost shallow": (_fit(catboost, depth=2), "numeric", "number"),
    "catboost deep": (_fit(catboost, depth=10), "numeric", "number"),
    "catboost depthwise": (_fit(catboost, grow_policy="Depthwise"), "numeric", "number"),
    "histogram": (_fit(histogram), "mixed", "offset"),
    "histogram float32": (_fit(histogram), "float32", "number"),
    "histogram rare": (_fit(histogram, "Classifier"), "mixed", "rare"),
    "histogram three": (_fit(histogram, "Classifier", early_stopping=True), "array", "three"),
    "histogram gamma": (_fit(histogram, loss="gamma"), "numeric", "positive"),
    "histogram codes": (_fit(histogram, categorical_features=[3]), "array", "number"),
    "boosting": (_fit(scikit, "GradientBoostingRegressor"), "complete", "offset"),
    "boosting three": (_fit(scikit, "GradientBoostingClassifier"), "complete", "three"),
    "boosting exponential": (
        _fit(scikit, "GradientBoostingClassifier", loss="exponential"),
        "complete",
        "rare",
    ),
    "boosting stopped": (
        _fit(scikit, "GradientBoostingRegressor", n_estimators=99, n_iter_no_change=1, tol=0.1),
        "complete",
        "number",
    ),
    "tree": (_fit(scikit, "DecisionTreeClassifier"), "numeric", "binary"),
    "forest": (_fit(scikit, "RandomForestRegressor"), "numeric", "offset"),
    "forest pair": (_fit(scikit, "RandomForestRegressor", max_depth=12), "array", "pair"),
    "forest three": (_fit(scikit, "RandomForestClassifier"), "numeric", "three"),
    "forest categories": (_fit(scikit, "RandomForestRegressor", **_TYPED), "mixed", "number"),
    "extra": (_fit(scikit, "ExtraTreesClassifier"), "numeric", "three"),
    "extra categories": (_fit(scikit, "ExtraTreesRegressor", **_TYPED), "mixed", "number"),
}


@cache
def fitted(name):
    """A model and its training rows."""
    fit, kind, target = CASES[name]
    return fit(columns(kind), data()[1][target]), columns(kind)


def scales(name):
    """The values of `output` that a case has."""
    averaged = name.startswith(("tree", "forest", "extra"))
    return [None] if averaged else [None, "raw"]


def problem_of(model, background, **options):
    return Problem.of(model, Table(background, "the background"), options)


def encoded(problem, frame):
    rows, schema = problem.schema.encode(Table(frame, "X"))
    assert schema is problem.schema
    return rows


def beside_thresholds(problem, rows):
    """Real rows with one cell moved onto a threshold, or a float32 or float64 step from it."""
    ensemble, rng = problem.predictor.trees.evaluator.ensemble, np.random.default_rng(1)
    moved = [rows]
    for column, edges in ensemble.edges.items():
        if problem.schema.columns[column].labels is None:
            edges = rng.permutation(edges[np.abs(edges) < 1e30])[:150]
            single = edges.astype(np.float32)
            steps = [np.nextafter(e, way) for e in (edges, single) for way in (-np.inf, np.inf)]
            cells = np.repeat(np.concatenate([edges, single, *steps, [0, -0.5, -1, 99]]), 3)
            moved.append(rows[rng.integers(len(rows), size=len(cells))])
            moved[-1][:, column] = cells
    return np.concatenate(moved)
