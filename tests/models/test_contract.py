"""Every estimator of scikit-learn, and every objective of the three boosters, on every scale: each
is explained on the output that its result names, or is refused with a way out."""

import inspect
import re
from functools import partial

import lightgbm
import numpy as np
import pytest
import xgboost
from scipy.special import expit, softmax
from sklearn.base import is_classifier, is_regressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils import all_estimators, get_tags

import flowshap as fs
from tests.models.brute_force import assert_explains, marginal, table

pytestmark = pytest.mark.filterwarnings("ignore", "error::flowshap.FlowshapWarning")

X = table()
SIGNAL = (X.a * X.b + X.c).to_numpy()
RANKS = SIGNAL.argsort().argsort()
TARGETS = {
    "number": SIGNAL,
    "numbers": np.c_[SIGNAL, X.a],
    "share": SIGNAL / 20,
    "binary": RANKS // 30,
    "three": RANKS // 20,
    "two labels": (X[["a", "b"]] > 1.5).to_numpy(int),
    "three labels": (X > 1.5).to_numpy(int),
}


def assert_contract(model, truths, default, data=X):
    """`truths` has a function for each scale that must be offered; the others must be refused."""
    for scale in ("prediction", "probability", "raw"):
        if scale in truths:
            result = marginal(model, data, output=None if scale == default else scale)
            assert result.scale == scale
            assert_explains(result, truths[scale], data)
            yield result
        else:
            with pytest.raises(fs.FlowshapError, match=r"[Pp]ass (a function|what you want)"):
                marginal(model, data, output=scale)


def of_kept_classes(scores, raw=False):
    if isinstance(scores, list):
        return np.column_stack([own[:, 1] for own in scores])
    if scores.shape[1:] == (2,):
        return scores[:, 1] - scores[:, 0] if raw else scores[:, 1]
    return scores


def chosen(model, classes, rows):
    return of_kept_classes(np.reshape(model.predict(rows), (-1, 1)) == np.array(classes))


# ---- scikit-learn

SCORING = ("predict", "predict_proba", "decision_function", "score_samples")
ESTIMATORS = {n: kind for n, kind in all_estimators() if any(hasattr(kind, m) for m in SCORING)}
SMALL = {
    "n_estimators": 3,
    "max_iter": 20,
    "cv": 2,
    "n_clusters": 3,
    "n_components": 2,
    "random_state": 0,
    "hidden_layer_sizes": 4,
    "min_samples_leaf": 3,
    "max_subpopulation": 50,
    "Cs": 2,
    "radius": 9,
    "novelty": True,
}
SETTINGS = {
    "AffinityPropagation": {"max_iter": 200},
    "GridSearchCV": {"param_grid": {"C": [1]}},
    "RandomizedSearchCV": {"param_distributions": {"C": [1]}, "n_iter": 1},
    "Pipeline": {"steps": [("last", LogisticRegression())]},
    "LinearDiscriminantAnalysis": {"n_components": 1},
    "OrthogonalMatchingPursuitCV": {"max_iter": 2},
    "RANSACRegressor": {"estimator": None},
    "RFE": {"n_features_to_select": 2},
}
LOG_LINK = ("PoissonRegressor", "GammaRegressor")


def build(name):
    kind = ESTIMATORS[name]
    parameters = inspect.signature(kind).parameters
    inner = Ridge() if "Regressor" in name else LogisticRegression()
    settings = {key: value for key, value in SMALL.items() if key in parameters}
    if "estimators" in parameters:
        settings["estimators"] = [("one", inner)]
    elif "estimator" in parameters and not name.startswith(("Ada", "Bagging")):
        settings["estimator"] = inner
    if name == "FrozenEstimator":
        inner.fit(X, TARGETS["three"])
    return kind(**settings | SETTINGS.get(name, {}))


def targets_for(model):
    tags = get_tags(model)
    if not is_classifier(model) and type(model).__name__ != "ClassifierChain":
        several = tags.target_tags.multi_output or "PLS" in type(model).__name__
        one = tags.target_tags.single_output and type(model).__name__ not in ("CCA", "PLSCanonical")
        return ["number"] * one + ["numbers"] * (several or not one)
    labels = tags.classifier_tags.multi_label or not tags.target_tags.single_output
    one = ["binary", "three"][: 1 + tags.classifier_tags.multi_class]
    return one * tags.target_tags.single_output + ["two labels", "three labels"] * labels


def classifier_truths(model, classes):
    """`classes` is None for several labels, which are each an output."""

    def scores(method, rows):
        own = getattr(model, method)(rows)
        as_it_is = classes is None and not isinstance(own, list)
        return own if as_it_is else of_kept_classes(own, method == "decision_function")

    methods = {"probability": "predict_proba", "raw": "decision_function"}
    truths = {scale: partial(scores, m) for scale, m in methods.items() if hasattr(model, m)}
    return truths | {"prediction": partial(chosen, model, classes) if classes else model.predict}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_of_scikit_learn(name):
    data = X[["a"]] if name == "IsotonicRegression" else X
    data = data.astype(int) if name == "CategoricalNB" else data
    for target in targets_for(build(name)):
        model, y = build(name), TARGETS[target]
        y = y * 10 + 5 if target in ("binary", "three") else y  # codes that are no positions
        model.fit(data, y)
        classes = None
        if not hasattr(model, "predict"):
            truths = {}
        elif is_regressor(model):
            truths = {"prediction": model.predict, "raw": model.predict}
            if name in LOG_LINK:
                truths["raw"] = lambda rows, model=model: np.log(model.predict(rows))
            if name == "TransformedTargetRegressor":
                del truths["raw"]
        else:
            if get_tags(model).estimator_type == "outlier_detector":
                classes = (-1, 1)
            elif not hasattr(model, "classes_"):
                classes = tuple(range(model.predict(data).max() + 1))
            elif y.ndim == 1:
                classes = tuple(np.unique(y))
            truths = classifier_truths(model, classes)
        for result in assert_contract(model, truths, next(iter(truths), None), data):
            if classes and classes != (-1, 1):
                assert result.classes == (classes[1:] if len(classes) == 2 else classes)


# ---- the boosters


def same(margin):
    return margin


def normalised(margin):
    return softmax(margin, axis=1)


def listed_by(fit, pattern):
    """Both libraries name all their objectives when they are given one that they lack."""
    with pytest.raises(Exception, match="no such") as raised:
        fit("no such")
    return re.findall(pattern, str(raised.value))


def through(link, margin):
    return lambda rows: link(margin(rows))


XGBOOST = {
    "reg:squarederror": ("number", same),
    "reg:linear": ("number", same),
    "reg:squaredlogerror": ("number", same),
    "reg:pseudohubererror": ("number", same),
    "reg:absoluteerror": ("number", same),
    "reg:quantileerror": ("number", same),
    "reg:logistic": ("share", expit),
    "reg:gamma": ("number", np.exp),
    "reg:tweedie": ("number", np.exp),
    "count:poisson": ("number", np.exp),
    "survival:cox": ("number", np.exp),
    "survival:aft": ("number", np.exp),
    "rank:ndcg": ("binary", same),
    "rank:map": ("binary", same),
    "rank:pairwise": ("binary", same),
    "binary:logistic": ("binary", expit),
    "binary:logitraw": ("binary", expit),
    "binary:hinge": ("binary", None),
    "multi:softmax": ("three", normalised),
    "multi:softprob": ("three", normalised),
}


def xgboost_objectives():
    return listed_by(lambda o: xgboost.XGBRegressor(objective=o).fit(X, SIGNAL), "candidate: (.*)")


@pytest.mark.parametrize("objective", sorted(xgboost_objectives()))
def test_every_objective_of_xgboost(objective):
    target, link = XGBOOST.get(objective, ("number", same))
    y, family = TARGETS[target], objective.partition(":")[0]
    settings = {"objective": objective, "max_depth": 3, "min_child_weight": 0, "nthread": 1}
    settings |= {"num_class": 3} if family == "multi" else {}
    settings |= {"quantile_alpha": [0.1, 0.9]} if "quantile" in objective else {}
    settings |= {"expectile_alpha": [0.1]} if "expectile" in objective else {}
    matrix = xgboost.DMatrix(X, y, label_lower_bound=y, label_upper_bound=y)
    booster = xgboost.train(settings, matrix, 3)

    def margin(rows):
        return booster.predict(xgboost.DMatrix(rows), output_margin=True)

    classifies = family in ("binary", "multi")
    scale = "probability" if classifies else "prediction"
    truths = {"raw": margin} | ({scale: through(link, margin)} if link else {})
    default = "raw" if objective in ("binary:hinge", "binary:logitraw") else scale
    if default == scale and objective != "multi:softmax":
        np.testing.assert_allclose(truths[scale](X), booster.predict(matrix), rtol=1e-5)
    results = list(assert_contract(booster, truths, default))
    assert results[-1].method == "exact (trees)"
    assert "quantile" not in objective or results[0].classes == (0.1, 0.9)

    wrappers = [xgboost.XGBRegressor(), xgboost.XGBClassifier()] if classifies else []
    for wrapper in wrappers or [
        xgboost.XGBRanker() if family == "rank" else xgboost.XGBRegressor()
    ]:
        wrapper.set_params(**settings)._Booster = booster
        if isinstance(wrapper, xgboost.XGBClassifier):
            wrapper.n_classes_ = y.max() + 1
            truths["prediction"] = partial(chosen, wrapper, np.unique(y))
        if (objective, type(wrapper)) != ("binary:logistic", xgboost.XGBRegressor):
            list(assert_contract(wrapper, truths, default))


LIGHTGBM = {
    **dict.fromkeys(["regression", "regression_l1", "huber", "fair"], ("number", same)),
    **dict.fromkeys(["quantile", "mape"], ("number", same)),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], ("number", np.exp)),
    **dict.fromkeys(["lambdarank", "rank_xendcg"], ("three", same)),
    "cross_entropy": ("share", expit),
    "cross_entropy_lambda": ("share", lambda margin: np.log1p(np.exp(margin))),
    "binary": ("binary", expit),
    "multiclass": ("three", normalised),
    "multiclassova": ("three", expit),
}
SMALL_LIGHTGBM = {"n_estimators": 3, "min_child_samples": 3, "verbose": -1, "n_jobs": 1}


@pytest.mark.parametrize("forest", [False, True])
@pytest.mark.parametrize("objective", LIGHTGBM)
def test_every_objective_of_lightgbm(objective, forest):
    target, link = LIGHTGBM[objective]
    classifies, ranks = objective.startswith(("binary", "multi")), "rank" in objective
    kind = "Classifier" if classifies else "Ranker" if ranks else "Regressor"
    settings = {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1} if forest else {}
    model = getattr(lightgbm, f"LGBM{kind}")(objective=objective, **SMALL_LIGHTGBM, **settings)
    model.fit(X, TARGETS[target], **({"group": [30, 30]} if ranks else {}))

    def margin(rows):
        return model.predict(rows, raw_score=True) / (3 if forest else 1)

    scale = "probability" if classifies else "prediction"
    truths = {"raw": margin, scale: model.booster_.predict}
    np.testing.assert_allclose(link(margin(X)), model.booster_.predict(X))
    for result in assert_contract(model.booster_, truths, scale):
        assert "trees" in result.method
    if classifies:
        truths["prediction"] = partial(chosen, model, model.classes_)
    list(assert_contract(model, truths, scale))


def test_lightgbm_with_an_objective_of_ones_own_has_only_a_margin():
    def logistic(y, margin):
        return expit(margin) - y, expit(margin) * expit(-margin)

    model = lightgbm.LGBMClassifier(objective=logistic, **SMALL_LIGHTGBM).fit(X, TARGETS["binary"])
    for given in (model, model.booster_):
        list(assert_contract(given, {"raw": partial(model.predict, raw_score=True)}, "raw"))


CATBOOST = {
    **dict.fromkeys(["RMSE", "LogCosh", "Lq:q=3", "MAE", "Quantile", "MAPE"], ("number", same)),
    **dict.fromkeys(["Expectile:alpha=0.3", "Huber:delta=1", "RMSPE"], ("number", same)),
    **dict.fromkeys(["MultiRMSE", "MultiRMSEWithMissingValues"], ("numbers", same)),
    **dict.fromkeys(["Poisson", "Tweedie:variance_power=1.5"], ("number", np.exp)),
    **dict.fromkeys(["Cox", "LogLinQuantile"], ("number", np.exp)),
    "SurvivalAft": ("interval", np.exp),
    "MultiQuantile:alpha=0.1,0.9": ("number", same),
    "RMSEWithUncertainty": ("number", lambda m: np.c_[m[:, 0], np.exp(2 * m[:, 1])]),
    **dict.fromkeys(["Logloss", "CrossEntropy"], ("binary", expit)),
    "Focal:focal_alpha=0.3;focal_gamma=2": ("binary", expit),
    "MultiClass": ("three", normalised),
    "MultiClassOneVsAll": ("three", expit),
    **dict.fromkeys(["MultiLogloss", "MultiCrossEntropy"], ("two labels", expit)),
    **dict.fromkeys(["PairLogit", "PairLogitPairwise", "YetiRank"], ("ranks", same)),
    **dict.fromkeys(["YetiRankPairwise", "QueryRMSE", "QuerySoftMax"], ("ranks", same)),
    **dict.fromkeys(["GroupQuantile", "StochasticFilter", "LambdaMart"], ("ranks", same)),
    "StochasticRank:metric=NDCG": ("ranks", same),
}
SMALL_CATBOOST = {"iterations": 3, "depth": 3, "verbose": 0, "thread_count": 1}


@pytest.fixture
def catboost():
    return pytest.importorskip("catboost")


def fit_catboost(kind, loss, y=SIGNAL, **data):
    settings = {"loss_function": loss, "allow_writing_files": False, **SMALL_CATBOOST}
    return (kind(settings) if kind.__name__ == "CatBoost" else kind(**settings)).fit(X, y, **data)


def test_catboost_trains_with_no_other_loss(catboost):
    """It lists its metrics among them, and losses that need a GPU or the caller's own code."""
    tested = {loss.partition(":")[0] for loss in CATBOOST}
    fit = partial(fit_catboost, catboost.CatBoost)
    others = set(listed_by(fit, r"'(\w+)'[,.]")) - tested
    assert len(others) > 20
    for loss in others - {"PythonUserDefinedPerObject", "PythonUserDefinedMultiTarget"}:
        with pytest.raises(catboost.CatBoostError):
            fit(loss, y=TARGETS["binary"], group_id=np.arange(60) // 10)


@pytest.mark.parametrize("loss", CATBOOST)
def test_every_loss_of_catboost(catboost, loss):
    target, link = CATBOOST[loss]
    classifies = target in ("binary", "three", "two labels")
    y = {**TARGETS, "interval": np.c_[SIGNAL, SIGNAL + 1], "ranks": TARGETS["binary"]}[target]
    if target == "ranks":
        model = fit_catboost(catboost.CatBoostRanker, loss, y, group_id=np.arange(60) // 10)
    else:
        kind = catboost.CatBoostClassifier if classifies else catboost.CatBoostRegressor
        model = fit_catboost(kind, loss, y)
    margin = partial(catboost.CatBoost.predict, model)
    scale = "probability" if classifies else "prediction"
    truths = {"raw": margin, scale: through(link, margin)}
    # A sum is a plain CatBoost, whose `predict` is always the margin.
    summed = catboost.sum_models([model, model], weights=[0.5, 0.5])
    list(assert_contract(summed, truths, scale if link is same else "raw"))
    if classifies:
        labels = partial(chosen, model, np.unique(y)) if y.ndim == 1 else model.predict
        truths["prediction"] = labels
    gives_margin = link is not same and np.array_equal(model.predict(X), margin(X))
    results = list(assert_contract(model, truths, "raw" if gives_margin else scale))
    assert results[-1].method == "exact (trees)"
