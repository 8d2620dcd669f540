"""LightGBM's boosters and their wrappers. The objective says what `predict` returns."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from flowshap.models.libraries.base import Categories, Library, Unlisted, beyond_chance
from flowshap.models.links import Link, identity, sigmoid, softmax
from flowshap.models.outputs import Output, as_labels, decisions, linked, of_classes, score
from flowshap.types import FloatArray, Frame, Name

_LOGARITHMIC = ("poisson", "gamma", "tweedie")
_OF_CLASSES = ("binary", "multiclass", "multiclassova")


class LightGBM(Library):
    @property
    def booster(self) -> Any:
        return self.estimator if hasattr(self.estimator, "dump_model") else self.estimator.booster_

    @cached_property
    def _first_round(self) -> str:
        return str(self.booster.model_to_string(num_iteration=1))

    def _line(self, key: str) -> str:
        found = re.search(f"\n{key}=(.*)", self._first_round)
        return found[1] if found else ""

    @property
    def feature_infos(self) -> list[str]:
        """For each input, what training saw: "[low:high]", codes joined by ":", or "none"."""
        return self._line("feature_infos").split()

    def _parameter(self, key: str) -> str:
        found = re.search(rf"\n\[{key}: (.*)\]", self._first_round)
        return found[1] if found else ""

    def outputs(self, trial: Frame) -> list[Output]:
        model, width = self.estimator, self.booster.num_model_per_iteration()
        objective, *settings = self._line("objective").split() or ["custom"]
        link, classifier = _link(objective, settings), hasattr(model, "predict_proba")
        if objective == "custom" and not classifier:
            return [replace(score(self._margin), predicts_target=width == 1)]
        if not classifier and (objective not in _OF_CLASSES or (width == 1 and self._wrapped)):
            return linked(model.predict, "prediction", self._margin, link)
        classes = as_labels(getattr(model, "classes_", range(max(2, width))))
        if objective not in (*_OF_CLASSES, "cross_entropy"):
            # `predict_proba` would pass on scores that are no probabilities.
            return [of_classes(score(self._margin), classes)]
        chances = model.predict_proba if classifier else model.predict
        found = linked(chances, "probability", self._margin, link)
        if objective == "multiclassova":
            found = [replace(output, names=classes, targets=(classes,)) for output in found]
        else:
            found = [of_classes(output, classes) for output in found]
        return [*found, decisions(model.predict, (classes,))] if classifier else found

    @property
    def _wrapped(self) -> bool:
        return self.booster is not self.estimator

    @cached_property
    def _rounds_averaged(self) -> int:
        """In forest mode `raw_score` is the trees' sum, but the link is applied to their mean."""
        if "\naverage_output\n" not in self._first_round:
            return 1
        best = self.booster.best_iteration
        return int(best if best > 0 else self.booster.current_iteration())

    def _margin(self, frame: Frame) -> Any:
        return self.estimator.predict(frame, raw_score=True) / self._rounds_averaged

    def feature_names(self, columns: Sequence[Name]) -> Sequence[Name] | None:
        names = self.booster.feature_name()
        if names == [f"Column_{i}" for i in range(len(names))]:
            return None
        spelling = {str(column).replace(" ", "_"): column for column in columns}
        return [spelling.get(name, name) for name in names]

    def categories(self, names: Sequence[Name | None], typed: Collection[int]) -> Categories:
        """A frame's category columns take, in order, the lists of categories met in training."""
        found: Categories = {
            i: Unlisted.UNRECORDED
            for i, own in enumerate(self.feature_infos)
            if own[0] != "[" and own != "none"
        }
        lists = self.booster.pandas_categorical or ()
        if len(lists) == len(typed):
            found |= dict(zip(sorted(typed), map(tuple, lists), strict=True))
        return found

    def shows_signs_of_offset(self) -> bool:
        """The first tree takes in the target's mean, which resets its shrinkage to 1, unless an
        `init_score` took the mean's place or the mean's margin was exactly 0."""
        objective = self._line("objective").partition(" ")[0]
        if objective not in ("regression", "binary", "cross_entropy", *_LOGARITHMIC):
            return False
        plain = (
            self._parameter("boost_from_average") == "1" and self._parameter("boosting") == "gbdt"
        )
        if not plain or self._line("shrinkage") in ("1", ""):
            return False
        if objective in _LOGARITHMIC:
            return abs(float(self._line("internal_value").partition(" ")[0] or 0)) > 1e-6
        # Balanced classes or a centred target start at 0 too, so the level must be beyond chance.
        level, weight = (self._line(f"internal_{key}").split()[:1] for key in ("value", "weight"))
        if not level or float(self._parameter("scale_pos_weight") or 1) != 1:
            return False
        gains = np.array(self._line("split_gain").split(), dtype=np.float64)
        step = float(level[0]) / float(self._line("shrinkage"))
        return beyond_chance(step, float(weight[0]), gains)


def _link(objective: str, settings: Sequence[str]) -> Link:
    if "sqrt" in settings:
        return _signed_square
    if objective in ("binary", "multiclassova", "cross_entropy"):
        slopes = [setting.removeprefix("sigmoid:") for setting in settings if "sigmoid" in setting]
        return partial(sigmoid, slope=float(slopes[0]) if slopes else 1.0)
    if objective in _LOGARITHMIC:
        return np.exp
    links: dict[str, Link] = {"multiclass": softmax, "cross_entropy_lambda": _softplus}
    return links.get(objective, identity)


def _signed_square(margin: FloatArray) -> FloatArray:
    return margin * np.abs(margin)


def _softplus(margin: FloatArray) -> FloatArray:
    return np.asarray(np.logaddexp(0, margin))
