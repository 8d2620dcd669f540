"""XGBoost's boosters and their wrappers. The objective says what `predict` returns."""

import json
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from flowshap.data.table import library_of
from flowshap.models.libraries.base import Categories, Library, Unlisted, beyond_chance
from flowshap.models.links import Link, identity, sigmoid, softmax
from flowshap.models.outputs import (
    Labels,
    Output,
    as_labels,
    decisions,
    linked,
    of_classes,
    of_labels,
    score,
)
from flowshap.types import FloatArray, Frame, Name

LOGISTIC = ("binary:logistic", "reg:logistic")
LOGARITHMIC = ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft")
_START_AT_THE_MEAN = ("reg:squarederror", "count:poisson", "reg:gamma", "reg:tweedie")
_LARGE_STEP = 0.4
"""On the log scale. A first tree that is this far from the level may not split at all."""


class XGBoost(Library):
    offset_replaces_intercept = True

    @property
    def booster(self) -> Any:
        return self.estimator.get_booster() if self.wrapped else self.estimator

    @property
    def wrapped(self) -> bool:
        return hasattr(self.estimator, "get_booster")

    @cached_property
    def learner(self) -> Any:
        return json.loads(self.booster.save_config())["learner"]

    @property
    def takes_matrix(self) -> bool:
        """A subclass may expect a frame. For any other booster, a wrapper insists on names."""
        stock = library_of(self.estimator) == "xgboost"
        own_method = {"predict", "predict_proba"} & vars(self.estimator).keys()
        plain = self.learner["gradient_booster"]["name"] == "gbtree"
        return stock and plain and not own_method and "c" not in (self.booster.feature_types or ())

    def outputs(self, trial: Frame) -> list[Output]:
        objective, sizes = self.learner["objective"]["name"], self.learner["learner_model_param"]
        classifier = hasattr(self.estimator, "predict_proba")
        # A regressor with the logistic objective predicts a share, and has no classes.
        regressor = self.wrapped and not classifier and objective in LOGISTIC
        if regressor or not (classifier or objective.startswith(("binary:", "multi:"))):
            link: Link = np.exp if objective in LOGARITHMIC else identity
            link = sigmoid if objective in LOGISTIC else link
            found = linked(self._predict, "prediction", self._margin, link, self._shifted)
            return [replace(output, names=self._quantiles()) for output in found]
        found = self._class_scores(objective)
        if (n_labels := int(sizes["num_target"])) > 1:
            found = [of_labels(output, n_labels) for output in found]
        else:
            classes = getattr(self.estimator, "classes_", range(max(2, int(sizes["num_class"]))))
            found = [of_classes(output, as_labels(classes)) for output in found]
        return (
            [*found, decisions(self.estimator.predict, found[0].targets)] if classifier else found
        )

    def _class_scores(self, objective: str) -> list[Output]:
        """`predict_proba` passes on whatever the objective gives, probability or not."""
        link = softmax if objective.startswith("multi:") else sigmoid
        chances, margin = linked(
            partial(self._through, link), "probability", self._margin, link, self._shifted
        )
        if objective == "binary:logitraw":
            return [margin, chances]
        if objective not in LOGISTIC and link is sigmoid:
            return [score(self._margin, self._shifted)]
        own = getattr(self.estimator, "predict_proba", self._predict if link is sigmoid else None)
        return [replace(chances, call=own or chances.call), margin]

    def _quantiles(self) -> Labels | None:
        listed = self.learner["objective"].get("quantile_loss_param", {}).get("quantile_alpha", "")
        levels = tuple(round(float(level), 6) for level in listed.strip("[]()").split(",") if level)
        several = int(self.learner["learner_model_param"]["num_target"]) == len(levels) > 1
        return levels if several else None

    def _predict(self, frame: Frame, margin: bool = False) -> Any:
        if self.wrapped:
            return self.estimator.predict(frame, **({"output_margin": True} if margin else {}))
        import xgboost

        matrix = xgboost.DMatrix(frame, enable_categorical=True)
        named = hasattr(frame, "columns")
        return self.estimator.predict(matrix, output_margin=margin, validate_features=named)

    def _margin(self, frame: Frame) -> Any:
        return self._predict(frame, margin=True)

    def _through(self, link: Link, frame: Frame) -> FloatArray:
        return link(np.asarray(self._margin(frame), dtype=np.float64))

    def _shifted(self, frame: Frame, offset: FloatArray) -> FloatArray:
        """What `base_margin=offset` means. For dart, the wrappers' own `predict` gets it wrong."""
        margin = np.reshape(self._margin(frame), (len(offset), -1))
        return np.asarray(margin - self._intercept + offset[:, None])

    @cached_property
    def _intercept(self) -> FloatArray:
        import xgboost

        def margin(start: FloatArray | None) -> Any:
            row = xgboost.DMatrix(np.zeros((1, self.booster.num_features())), base_margin=start)
            return self.booster.predict(row, output_margin=True, validate_features=False)

        whole = margin(None).astype(np.float64)
        return np.ravel(whole - margin(0 * whole))

    def categories(self, names: Sequence[Name | None], typed: Collection[int]) -> Categories:
        coded = [i for i, kind in enumerate(self.booster.feature_types or ()) if kind == "c"]
        trained = trained_categories(self.booster) if coded else []
        whole = {i: whole_labels(own) for i, own in enumerate(trained) if own}
        return {i: whole.get(i) or Unlisted.UNRECORDED for i in coded}

    def shows_signs_of_offset(self) -> bool:
        """Boosting begins at the target's mean, so the first tree has no level to make up, unless
        a `base_margin` took the mean's place. Subsampling leaves one no larger than chance."""
        learner, booster = self.learner, self.booster
        sizes = learner["learner_model_param"]
        if (
            learner["objective"]["name"] not in _START_AT_THE_MEAN
            or learner["gradient_booster"]["name"] == "gblinear"
            or (sizes.get("boost_from_average"), sizes["num_target"]) != ("1", "1")
            or np.ravel(json.loads(sizes["base_score"]))[0] == 0.5  # the start in old releases
            or not booster.num_boosted_rounds()
        ):
            return False
        saved = json.loads(booster[:1].save_raw("json"))["learner"]["gradient_booster"]
        tree = saved.get("gbtree", saved)["model"]["trees"][0]
        gains = np.array(tree["loss_changes"])[np.array(tree["left_children"]) >= 0]
        step, logarithmic = tree["base_weights"][0], learner["objective"]["name"] in LOGARITHMIC
        far_off = logarithmic and abs(step) > _LARGE_STEP
        return far_off or beyond_chance(step, tree["sum_hessian"][0], gains)


def trained_categories(booster: Any) -> list[Any]:
    """For each input, its categories in training or None; empty if the booster keeps none. Text
    comes as bytes, which need not be whole labels: see `as_recorded`."""
    if not hasattr(booster, "get_categories"):
        return []
    stored = booster.get_categories(export_to_arrow=True)
    return [
        own and (own.cast(pa.binary()) if pa.types.is_string(own.type) else own).to_pylist()
        for _, own in (() if stored.empty() else stored.to_arrow())
    ]


def as_recorded(labels: Sequence[Hashable], by_pandas: bool = True) -> list[Any]:
    """What XGBoost makes of a frame's list of categories, in training and in prediction alike.
    Some releases join pandas' labels as UTF-8, and cut that by their lengths in characters."""
    if not by_pandas or all(str(label).isascii() for label in labels):
        return [label.encode() if isinstance(label, str) else label for label in labels]
    import xgboost

    frame = pd.DataFrame({"labels": pd.Categorical(labels, labels)})
    return list(trained_categories(xgboost.DMatrix(frame, enable_categorical=True, nthread=1))[0])


def whole_labels(recorded: list[Any]) -> Labels | None:
    """The labels of a record that was not cut in the wrong places."""
    try:
        labels = [own.decode() if isinstance(own, bytes) else own for own in recorded]
    except UnicodeDecodeError:
        return None
    distinct = len(set(labels)) == len(labels)
    return tuple(labels) if distinct and as_recorded(labels) == recorded else None
