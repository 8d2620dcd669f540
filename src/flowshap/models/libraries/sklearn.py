"""scikit-learn, and any estimator that keeps its conventions."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from flowshap.data.table import library_of
from flowshap.errors import FlowshapError
from flowshap.models.libraries.base import Categories, Library, Unlisted
from flowshap.models.links import Link, identity, sigmoid, softmax
from flowshap.models.outputs import (
    Call,
    Labels,
    Output,
    as_labels,
    decisions,
    kept_classes,
    linked,
    of_classes,
    of_targets,
    score,
    second_if_complementary,
)
from flowshap.models.wrappers import is_a, made_by, overridden, unwrap
from flowshap.types import FloatArray, Frame, Name

METHODS = ("predict", "predict_proba", "decision_function")

_LINKS: dict[str, Link] = {
    "IdentityLink": identity,
    "LogLink": np.exp,
    "LogitLink": sigmoid,
    "HalfLogitLink": partial(sigmoid, slope=2.0),
    "MultinomialLogit": softmax,
}
_AVERAGED_TREES = ("BaseDecisionTree", "BaseForest")
_BOOSTED_TREES = ("BaseGradientBoosting", "BaseHistGradientBoosting")


class ScikitLearn(Library):
    def outputs(self, trial: Frame) -> list[Output]:
        model = self.estimator
        if not any(hasattr(model, name) for name in METHODS):
            raise FlowshapError(self._no_prediction())
        if is_a(model, "sklearn", "OutlierMixin") or self._role() == "outlier_detector":
            return [*self._margins(), decisions(model.predict, ((-1, 1),))]
        if targets := targets_of(model):
            return self._classifier(targets)
        if hasattr(model, "predict_proba"):
            chances = Output(model.predict_proba, "probability").then(second_if_complementary)
            return [chances, *self._margins()]
        if self._role() in ("classifier", "clusterer"):
            raise FlowshapError(
                f"This {self.title} predicts labels, which cannot be averaged, and does not list "
                "them. Fit it first, or pass a function such as "
                "`lambda rows: model.predict(rows) == label`."
            )
        return self._regressor() if hasattr(model, "predict") else self._margins()

    def categories(self, names: Sequence[Name | None], typed: Collection[int]) -> Categories:
        model = self.estimator
        if is_a(model, "sklearn", "CategoricalNB"):
            return dict.fromkeys(range(len(names)), Unlisted.UNRECORDED)
        flags = getattr(model, "is_categorical_", None)
        if flags is None or not flags.any():
            return {}
        levels = map(as_labels, category_encoder(model).categories_)
        return dict(zip(np.flatnonzero(flags).tolist(), levels, strict=True))

    def is_linear(self) -> bool:
        package = type(self.estimator).__module__.split(".")[:2]
        stock = package in (["sklearn", "linear_model"], ["sklearn", "svm"])
        return stock and hasattr(self.estimator, "coef_")

    def nonlinear_inputs(self) -> Collection[str] | None:
        model = self.estimator
        votes = is_a(model, "sklearn", "BaseSVC") and len(model.classes_) > 2
        return None if votes and not _scores_pairs(model) else super().nonlinear_inputs()

    def _role(self) -> str | None:
        try:
            return self.estimator.__sklearn_tags__().estimator_type  # type: ignore[no-any-return]
        except AttributeError:
            return getattr(self.estimator, "_estimator_type", None)

    def _no_prediction(self) -> str:
        offered = [name for name in ("score_samples", "transform") if hasattr(self.estimator, name)]
        methods = " or ".join(f"`model.{name}`" for name in offered) or "a function of the rows"
        novelty = ", or fit it with novelty=True" if hasattr(self.estimator, "novelty") else ""
        return (
            f"This {self.title} predicts nothing for new rows. Pass what you want explained: "
            f"{methods}{novelty}."
        )

    def _classifier(self, targets: tuple[Labels, ...]) -> list[Output]:
        model, link = self.estimator, self._link()
        if link and len(targets) == 1:
            found = linked(model.predict_proba, "probability", model.decision_function, link)
        else:
            found = self._margins()
            if hasattr(model, "predict_proba"):
                found.insert(0, Output(model.predict_proba, "probability", link=self._averaged()))
        outputs = [self._named(output, targets) for output in found]
        return (
            [*outputs, decisions(model.predict, targets)] if hasattr(model, "predict") else outputs
        )

    def _named(self, output: Output, targets: tuple[Labels, ...]) -> Output:
        if len(targets) > 1:
            own = self.estimator.classes_
            return of_targets(output.then(partial(_side_by_side, own, targets)), targets)
        if output.scale == "raw" and len(targets[0]) > 2 and _scores_pairs(self.estimator):
            pairs = tuple(f"{one} vs {other}" for one, other in combinations(targets[0], 2))
            return replace(output, names=pairs, targets=targets)
        return of_classes(output, targets[0])

    def _margins(self) -> list[Output]:
        margin = getattr(self.estimator, "decision_function", None)
        return [score(margin)] if margin else []

    def _regressor(self) -> list[Output]:
        model, link = self.estimator, self._link()
        if link is identity and overridden(model, "sklearn"):
            return [Output(model.predict, "prediction")]
        if link:
            return linked(model.predict, "prediction", self._margin(link), link)
        prediction = Output(model.predict, "prediction", link=self._averaged())
        if not _has_no_link(model):
            return [prediction, *self._margins()]
        # Such a model is never fitted with an offset, so one is added only when "raw" is asked for.
        same = replace(score(model.predict), link=prediction.link, predicts_target=True)
        return [prediction, same]

    def _averaged(self) -> Link | None:
        return identity if is_a(self.estimator, "sklearn", *_AVERAGED_TREES) else None

    def _link(self) -> Link | None:
        """From the margin to the mean or the probabilities, for the models that are built so."""
        model = self.estimator
        if is_a(model, "sklearn", "_GeneralizedLinearRegressor", *_BOOSTED_TREES):
            loss = getattr(model, "_base_loss", None) or getattr(model, "_loss", None)
            return _LINKS.get(type(getattr(loss, "link", None)).__name__)
        if is_a(model, "sklearn", "LogisticRegression"):
            return sigmoid if len(model.classes_) == 2 else None
        if is_a(model, "sklearn", "MLPRegressor"):
            return np.exp if getattr(model, "out_activation_", None) == "exp" else None
        return identity if self.is_linear() and not hasattr(model, "classes_") else None

    def _margin(self, link: Link) -> Call:
        model = self.estimator
        if link is identity:
            return model.predict  # type: ignore[no-any-return]
        own = getattr(model, "_linear_predictor", None) or getattr(model, "_raw_predict", None)
        return own or partial(_log_of, model.predict)


def targets_of(model: Any) -> tuple[Labels, ...]:
    """The classes of each label that a model predicts. Clusters count as classes."""
    own = getattr(model, "classes_", None)
    if own is None or not len(own):
        if is_a(model, "sklearn", "BaseMixture"):
            return (tuple(range(model.n_components)),)
        if not is_a(model, "sklearn", "ClusterMixin"):
            return ()
        if hasattr(model, "subcluster_labels_"):
            return (as_labels(np.unique(model.subcluster_labels_)),)
        centres = getattr(model, "cluster_centers_", ())
        return (tuple(range(len(centres))),) if len(centres) else ()
    if np.ndim(own[0]):
        # A label that was never, or always, set in training is still a yes or no.
        listed = map(as_labels, own)
        return tuple((0, 1) if {*classes} < {0, 1} else classes for classes in listed)
    return ((0, 1),) * len(own) if _is_multi_label(model) else (as_labels(own),)


def category_encoder(model: Any) -> Any:
    """The encoder inside a tree model that splits on categories."""
    if is_a(model, "sklearn", "BaseHistGradientBoosting"):
        return model._preprocessor.named_transformers_["encoder"]
    return model._categorical_encoder


def members_of(model: Any) -> list[Any]:
    """The fitted estimators to which a meta-estimator hands its rows."""
    if not made_by(model, "sklearn") or is_a(model, "sklearn", *_AVERAGED_TREES, *_BOOSTED_TREES):
        return []
    if hasattr(model, "calibrated_classifiers_"):
        return [calibrated.estimator for calibrated in model.calibrated_classifiers_]
    if hasattr(model, "estimators_"):
        return list(model.estimators_)
    return [getattr(model, name) for name in ("regressor_", "estimator_") if hasattr(model, name)]


def _has_no_link(model: Any) -> bool:
    """Whether a regressor's prediction is known to be its margin too."""
    model = unwrap(model)[1]
    stock = library_of(model) == "sklearn" or is_a(model, "sklearn", *_AVERAGED_TREES)
    if not stock or overridden(model, "sklearn"):
        return False
    if is_a(model, "sklearn", "TransformedTargetRegressor"):
        return False
    final = [model.final_estimator_] if hasattr(model, "final_estimator_") else []
    own = ScikitLearn(model)._link() in (None, identity)
    return own and all(map(_has_no_link, members_of(model) + final))


def _is_multi_label(model: Any) -> bool:
    binarizer = getattr(model, "_label_binarizer", None) or getattr(model, "label_binarizer_", None)
    if binarizer is not None:
        return str(getattr(binarizer, "y_type_", "")).startswith("multilabel")
    return is_a(model, "sklearn", "RFE") and _is_multi_label(model.estimator_)


def _scores_pairs(model: Any) -> bool:
    """Whether `decision_function` has a column for each pair of classes."""
    model = unwrap(model)[1]
    inner = getattr(model, "final_estimator_", getattr(model, "estimator_", None))
    if inner is not None and not is_a(model, "sklearn", "AdaBoostClassifier"):
        return _scores_pairs(inner)
    return getattr(model, "decision_function_shape", None) == "ovo"


def _side_by_side(own: Any, targets: Sequence[Labels], returned: Any) -> Any:
    """Several labels' probabilities come as one matrix already, or as a list of one for each."""
    if not isinstance(returned, list):
        return returned
    columns = []
    for chances, seen, classes in zip(returned, map(as_labels, own), targets, strict=True):
        for kept in kept_classes(classes):
            columns.append(chances[:, seen.index(kept)] if kept in seen else 0 * chances[:, 0])
    return np.column_stack(columns)


def _log_of(predict: Call, frame: Frame) -> FloatArray:
    return np.asarray(np.log(predict(frame)))
