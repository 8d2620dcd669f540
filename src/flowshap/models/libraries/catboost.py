"""CatBoost. The loss says what the sum of the trees means, whichever class holds the model."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from flowshap.models.libraries.base import Categories, Library, Unlisted
from flowshap.models.libraries.catboost_hashes import HashedLabels, Record
from flowshap.models.links import Link, identity, sigmoid, softmax
from flowshap.models.outputs import (
    Labels,
    Output,
    Scale,
    as_labels,
    decisions,
    linked,
    of_classes,
    of_labels,
    score,
)
from flowshap.models.wrappers import is_a
from flowshap.types import FloatArray, Frame, Name

_BINARY = ("Logloss", "CrossEntropy", "Focal")
_MULTI_LABEL = ("MultiLogloss", "MultiCrossEntropy")
_LOGARITHMIC = ("Poisson", "Tweedie")
_PREDICT_A_LOGARITHM = ("Cox", "SurvivalAft", "LogLinQuantile")


class CatBoost(Library):
    def outputs(self, trial: Frame) -> list[Output]:
        model, (loss, settings) = self.estimator, self._loss()
        if loss in (*_BINARY, *_MULTI_LABEL) or self._classes():
            return self._classifier(loss)
        # The default is what its own `predict` gives, and only a regressor's applies the link.
        regressor = is_a(model, "catboost", "CatBoostRegressor")
        if loss in (*_LOGARITHMIC, *_PREDICT_A_LOGARITHM):
            mean, margin = self._linked("Exponent", "prediction", np.exp)
            if loss in _LOGARITHMIC and regressor:
                return [replace(mean, call=model.predict), margin]
            return [margin, mean]
        if loss == "RMSEWithUncertainty":
            moments, margin = self._linked(loss, "prediction", _mean_and_variance)
            found = [
                replace(moments, names=("mean", "variance"), predicts_target=False),
                replace(margin, names=("mean", "log_std")),
            ]
            return found if regressor else found[::-1]
        if loss is None:  # such as a sum of models with different losses
            return [score(self._margin)]
        found = linked(model.predict, "prediction", self._margin, identity)
        if loss == "MultiQuantile":
            levels = tuple(map(float, settings["alpha"].split(",")))
            return [replace(output, names=levels) for output in found]
        return found

    def _classifier(self, loss: str | None) -> list[Output]:
        model, classes = self.estimator, self._classes() or (0, 1)
        found = self._linked(
            "Probability", "probability", softmax if loss == "MultiClass" else sigmoid
        )
        if loss not in (*_BINARY, *_MULTI_LABEL, "MultiClass", "MultiClassOneVsAll"):
            found[0] = replace(found[0], link=None, shifted=None)
        if hasattr(model, "predict_proba"):
            found[0] = replace(found[0], call=model.predict_proba)
        else:
            found.reverse()  # its own `predict` gives the margin
        if loss in _MULTI_LABEL:
            width = np.size(model.get_scale_and_bias()[1])
            names = classes if len(classes) == width else None
            found = [replace(of_labels(output, width), names=names) for output in found]
        elif loss == "MultiClassOneVsAll":
            found = [replace(output, names=classes, targets=(classes,)) for output in found]
        else:
            found = [of_classes(output, classes) for output in found]
        if not hasattr(model, "predict_proba"):
            return found
        return [*found, decisions(model.predict, found[0].targets)]

    def _linked(self, kind: str, scale: Scale, link: Link) -> list[Output]:
        return linked(partial(self._predict, kind), scale, self._margin, link)

    def _loss(self) -> tuple[str | None, dict[str, str]]:
        """A sum of models keeps its loss apart, as it has no parameters."""
        metadata = dict(self.estimator.get_metadata())
        loss = json.loads(metadata.get("params") or "{}").get("loss_function")
        loss = loss or json.loads(metadata.get("loss_function") or "{}")
        return loss.get("type"), loss.get("params", {})

    def _classes(self) -> Labels:
        own = self.estimator.classes_
        return () if own is None else as_labels(own)

    def _predict(self, kind: str, frame: Frame) -> Any:
        if is_a(self.estimator, "catboost", "CatBoostRanker"):
            import catboost

            return catboost.CatBoost.predict(self.estimator, frame, prediction_type=kind)
        return self.estimator.predict(frame, prediction_type=kind)

    def _margin(self, frame: Frame) -> Any:
        return self._predict("RawFormulaVal", frame)

    def categories(self, names: Sequence[Name | None], typed: Collection[int]) -> Categories:
        model, record = self.estimator, Record(self.estimator)
        free = [*model.get_text_feature_indices(), *model.get_embedding_feature_indices()]
        hashed = {i: HashedLabels(record, i) for i in model.get_cat_feature_indices()}
        return {**hashed, **dict.fromkeys(free, Unlisted.ANY)}


def _mean_and_variance(margin: FloatArray) -> FloatArray:
    return np.column_stack([margin[:, 0], np.exp(2 * margin[:, 1])])
