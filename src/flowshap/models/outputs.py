"""What each model library calls its feature names, its margin and its probabilities."""

import json
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from flowshap.errors import FlowshapError, require_known
from flowshap.types import Frame, Name

Scale = Literal["prediction", "probability", "raw"]


@dataclass(frozen=True)
class Output:
    call: Callable[[Frame], Any]
    scale: Scale
    classes: tuple[Hashable, ...] | None = None


def made_by(model: object, library: str) -> bool:
    return any(base.__module__.partition(".")[0] == library for base in type(model).__mro__)


def overridden(model: object, *libraries: str) -> str | None:
    """A predicting method of these libraries that a subclass, or the object itself, replaces."""
    kinds = type(model).__mro__
    stock = [kind for kind in kinds if kind.__module__.partition(".")[0] in libraries]
    for owner in (model, *(kind for kind in kinds if kind not in stock)):
        for name in vars(owner):
            predicts = "predict" in name or name in ("decision_function", "_preprocess_X")
            if predicts and any(name in vars(kind) for kind in stock):
                return name
    return None


def unwrap(model: Any) -> tuple[list[Any], Any]:
    """The transformers and the final estimator inside Pipelines and search objects."""
    if not made_by(model, "sklearn") or overridden(model, "sklearn", "imblearn"):
        return [], model
    if hasattr(model, "best_estimator_"):
        return unwrap(model.best_estimator_)
    if hasattr(model, "steps"):
        *steps, last = [step for _, step in model.steps]
        inner, final = unwrap(last)
        # Resamplers have no transform: they act only while fitting.
        return [step for step in steps if hasattr(step, "transform")] + inner, final
    return [], model


def feature_names(model: Any, columns: Sequence[Name]) -> tuple[Name, ...] | None:
    """The names that the model was fitted on, spelt as in `columns`; None if it has none."""
    steps, final = unwrap(model)
    first = steps[0] if steps else final
    if made_by(first, "lightgbm"):
        names = getattr(first, "booster_", first).feature_name()
        if names == [f"Column_{i}" for i in range(len(names))]:
            return None
        spelling = {str(column).replace(" ", "_"): column for column in columns}
        return tuple(spelling.get(name, name) for name in names)
    for attribute in ("feature_names_in_", "feature_names_", "feature_names"):
        own = getattr(first, attribute, None)
        if own is not None and not callable(own):
            spelling = {str(column): column for column in columns}
            names = [str(name) for name in own]
            positional = names == [str(i) for i in range(len(names))]
            if positional and not spelling.keys() >= set(names):
                return None
            return tuple(spelling.get(name, name) for name in names)
    return None


def choose_output(model: Any, output: str | None) -> Output:
    """How to call the model for the requested scale, or for its natural one."""
    if output is not None:
        require_known([output], ("raw", "probability"), "an output")
    steps, final = unwrap(model)
    calls, classes = _calls(final)
    scale: Any = output or next(iter(calls))
    if scale not in calls:
        missing = "margin" if scale == "raw" else "probabilities"
        raise FlowshapError(
            f"output={output!r} does not apply: flowshap knows no {missing} for a "
            f"{type(final).__name__}. Leave `output` out, or pass a function that computes it."
        )
    call = partial(_through, steps, calls[scale]) if steps else calls[scale]
    return Output(call, scale, classes)


def _through(steps: list[Any], call: Callable[[Frame], Any], frame: Frame) -> Any:
    for step in steps:
        frame = step.transform(frame)
    return call(frame)


Calls = tuple[dict[str, Callable[[Frame], Any]], tuple[Hashable, ...] | None]


def _calls(model: Any) -> Calls:
    """The model's outputs by scale, the default first, and its class labels."""
    if made_by(model, "xgboost") and hasattr(model, "inplace_predict"):
        return _xgboost_booster_calls(model)
    if made_by(model, "lightgbm") and hasattr(model, "dump_model"):
        return _lightgbm_booster_calls(model)
    if not hasattr(model, "predict"):
        if not callable(model):
            raise FlowshapError(
                f"The model must be a function or have `predict`; got {type(model).__name__}."
            )
        return {"prediction": model, "raw": model}, None
    margin = _margin(model)
    raw = {} if margin is None else {"raw": margin}
    labels = getattr(model, "classes_", None)
    classes = None if labels is None or not len(labels) else tuple(np.asarray(labels).tolist())
    if classes and hasattr(model, "get_booster") and _has_several_targets(model.get_booster()):
        classes = None
    if hasattr(model, "predict_proba"):
        return {"probability": model.predict_proba, **raw}, classes
    if classes and raw:
        return raw, classes
    return {"prediction": model.predict, "raw": margin or model.predict}, None


def _margin(model: Any) -> Callable[[Frame], Any] | None:
    if made_by(model, "xgboost"):
        return partial(model.predict, output_margin=True)
    if made_by(model, "lightgbm"):
        return partial(model.predict, raw_score=True)
    if made_by(model, "catboost"):
        return partial(model.predict, prediction_type="RawFormulaVal")
    for method in ("decision_function", "_linear_predictor"):
        if hasattr(model, method):
            return getattr(model, method)  # type: ignore[no-any-return]
    return model._raw_predict if hasattr(model, "_predictors") else None


def _xgboost_booster_calls(booster: Any) -> Calls:
    learner = json.loads(booster.save_config())["learner"]
    objective = learner["objective"]["name"]
    predict = partial(_xgboost_predict, booster, False)
    margin = partial(_xgboost_predict, booster, True)
    if objective.startswith("multi:"):
        classes = tuple(range(int(learner["learner_model_param"]["num_class"])))
        return {"probability": partial(_softmax_of, margin), "raw": margin}, classes
    if objective == "binary:logistic":
        labels = None if _has_several_targets(booster) else (0, 1)
        return {"probability": predict, "raw": margin}, labels
    return {"prediction": predict, "raw": margin}, None


def _has_several_targets(booster: Any) -> bool:
    parameters = json.loads(booster.save_config())["learner"]["learner_model_param"]
    return int(parameters["num_target"]) > 1


def _xgboost_predict(booster: Any, margin: bool, frame: Frame) -> Any:
    import xgboost

    matrix = xgboost.DMatrix(frame, enable_categorical=True)
    named = not isinstance(frame, np.ndarray)
    return booster.predict(matrix, output_margin=margin, validate_features=named)


def _softmax_of(margin: Callable[[Frame], Any], frame: Frame) -> Any:
    from scipy.special import softmax

    return softmax(np.asarray(margin(frame), dtype=np.float64), axis=1)


def _lightgbm_booster_calls(booster: Any) -> Calls:
    objective = str(booster.dump_model(num_iteration=1).get("objective"))
    margin = partial(booster.predict, raw_score=True)
    if objective.startswith(("binary", "multiclass")):
        classes = tuple(range(max(2, booster.num_model_per_iteration())))
        return {"probability": booster.predict, "raw": margin}, classes
    return {"prediction": booster.predict, "raw": margin}, None
