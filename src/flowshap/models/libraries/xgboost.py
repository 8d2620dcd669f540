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
from flowshap.models.libraries.base import Categories, Library, Term, Unlisted
from flowshap.models.libraries.xgboost_start import Start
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


class XGBoost(Library):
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
            found = linked(self._predict, "prediction", self._margin, self._link)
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

    @property
    def _link(self) -> Link:
        objective = self.learner["objective"]["name"]
        return (
            np.exp if objective in LOGARITHMIC else sigmoid if objective in LOGISTIC else identity
        )

    def _class_scores(self, objective: str) -> list[Output]:
        """`predict_proba` passes on whatever the objective gives, probability or not."""
        link = softmax if objective.startswith("multi:") else sigmoid
        chances, margin = linked(partial(self._through, link), "probability", self._margin, link)
        if objective == "binary:logitraw":
            return [margin, chances]
        if objective not in LOGISTIC and link is sigmoid:
            return [score(self._margin)]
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

    @cached_property
    def _start(self) -> Start:
        return Start(self.booster, self.learner, self._link)

    def shows_signs_of_offset(self) -> bool:
        return self._start.shows_base_margin()

    def was_fitted_with_offset(self) -> bool:
        return self._start.surely_had_base_margin()

    def intercept_replaced(self, terms: Sequence[Term], offsets: FloatArray) -> tuple[float, ...]:
        matters = np.abs(self._intercept).max() > 1e-6
        replaced = matters and self._start.had_base_margin(terms, offsets)
        return tuple(self._intercept.tolist()) if replaced else ()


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
