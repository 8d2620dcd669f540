"""What each model library says of its models: a module for each."""

from typing import Any

from flowshap.models.libraries.base import Library, PlainFunction
from flowshap.models.libraries.catboost import CatBoost
from flowshap.models.libraries.lifelines import Lifelines
from flowshap.models.libraries.lightgbm import LightGBM
from flowshap.models.libraries.onnx import Onnx
from flowshap.models.libraries.sklearn import METHODS, ScikitLearn
from flowshap.models.libraries.sksurv import ScikitSurvival
from flowshap.models.libraries.statsmodels import Statsmodels
from flowshap.models.libraries.torch import Torch
from flowshap.models.libraries.xgboost import XGBoost
from flowshap.models.wrappers import made_by

_BY_PACKAGE: dict[str, type[Library]] = {
    "xgboost": XGBoost,
    "lightgbm": LightGBM,
    "catboost": CatBoost,
    "statsmodels": Statsmodels,
    "lifelines": Lifelines,
    "sksurv": ScikitSurvival,
    "onnxruntime": Onnx,
    "torch": Torch,
}


def library_for(estimator: Any) -> Library:
    """Any other object with a predicting method is taken to keep scikit-learn's conventions."""
    for package, library in _BY_PACKAGE.items():
        if made_by(estimator, package):
            return library(estimator)
    predicts = made_by(estimator, "sklearn") or any(hasattr(estimator, name) for name in METHODS)
    own_function = callable(estimator) and not hasattr(estimator, "predict")
    return ScikitLearn(estimator) if predicts and not own_function else PlainFunction(estimator)
