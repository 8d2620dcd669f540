"""One reader for each library. None of them imports its library: the model is already loaded."""

from collections.abc import Callable, Sequence
from typing import Any

from flowshap.models.trees.ensemble import UnsupportedTrees
from flowshap.models.trees.feeds import Feed
from flowshap.models.trees.readers import catboost, lightgbm, sklearn, xgboost
from flowshap.models.trees.reading import Reading
from flowshap.models.wrappers import is_a, overridden

Reader = Callable[[Any, Sequence[Feed]], Reading]
"""Takes the estimator and its inputs. The trees that it finds sum to the margin."""

_READERS: dict[tuple[str, str], Reader] = {
    ("xgboost", "Booster"): xgboost.read,
    ("xgboost", "XGBModel"): xgboost.read,
    ("lightgbm", "Booster"): lightgbm.read,
    ("lightgbm", "LGBMModel"): lightgbm.read,
    ("catboost", "CatBoost"): catboost.read,
    ("sklearn", "BaseHistGradientBoosting"): sklearn.read_histogram_boosting,
    ("sklearn", "BaseGradientBoosting"): sklearn.read_boosting,
    ("sklearn", "BaseDecisionTree"): sklearn.read_forest,
    ("sklearn", "ForestRegressor"): sklearn.read_forest,
    ("sklearn", "ForestClassifier"): sklearn.read_forest,
}


def find_reader(estimator: Any) -> Reader | None:
    for (library, kind), reader in _READERS.items():
        if is_a(estimator, library, kind):
            # No check on a few rows could show that someone's own method changes nothing.
            if method := overridden(estimator, library, "sklearn"):
                raise UnsupportedTrees(f"{type(estimator).__name__} has its own {method}")
            return reader
    return None
