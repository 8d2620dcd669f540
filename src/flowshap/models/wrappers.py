"""Telling what an object is without importing its library, and finding the estimator inside."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from flowshap.types import Frame, Name

_SCORES = ("decision_function", "score_samples")


def made_by(model: object, library: str) -> bool:
    return any(_package(base) == library for base in type(model).__mro__)


def is_a(model: object, library: str, *classes: str) -> bool:
    """`isinstance`, by the names of a library's classes."""
    return any(
        base.__name__ in classes and _package(base) == library for base in type(model).__mro__
    )


def _package(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def overridden(model: object, *libraries: str) -> str | None:
    """A predicting method of these libraries that a subclass, or the object itself, replaces."""
    kinds = type(model).__mro__
    stock = [kind for kind in kinds if _package(kind) in libraries]
    for owner in (model, *(kind for kind in kinds if kind not in stock)):
        for name in vars(owner):
            # scikit-learn writes `set_predict_request` and the like into every subclass.
            predicts = "predict" in name and not name.endswith("_request")
            reads = name in (*_SCORES, "_preprocess_X")
            if (predicts or reads) and any(name in vars(kind) for kind in stock):
                return name
    return None


def owner_of(model: Any) -> Any:
    """The estimator behind a bound method such as `model.predict`, or else the model itself."""
    if inspect.ismethod(model) and not inspect.isclass(model.__self__):
        name = getattr(model, "__name__", "")
        # A PyTorch module's own methods keep no convention, so each is a plain function.
        if (name.startswith("predict") or name in _SCORES) and not made_by(model.__self__, "torch"):
            return model.__self__
    return model


def unwrap(model: Any) -> tuple[list[Any], Any]:
    """The transformers and the final estimator inside Pipelines and search objects."""
    if not made_by(model, "sklearn") or overridden(model, "sklearn", "imblearn"):
        return [], model
    if is_a(model, "sklearn", "FrozenEstimator"):
        return unwrap(model.estimator)
    if hasattr(model, "best_estimator_"):
        return unwrap(model.best_estimator_)
    if hasattr(model, "steps"):
        *steps, last = [step for _, step in model.steps]
        inner, final = unwrap(last)
        # Resamplers have no transform: they act only while fitting.
        return [step for step in steps if hasattr(step, "transform")] + inner, final
    return [], model


def reads_text(steps: Sequence[Any]) -> bool:
    """Whether these transformers take a sequence of documents, and not a table."""
    for step in steps:
        if hasattr(step, "steps"):
            return reads_text([inner for _, inner in step.steps])
        if hasattr(step, "transformer_list"):
            return any(reads_text([inner]) for _, inner in step.transformer_list)
        if hasattr(step, "n_features_in_") or not is_a(step, "sklearn", "FunctionTransformer"):
            return is_a(step, "sklearn", "CountVectorizer", "HashingVectorizer")
    return False


def reads_records(steps: Sequence[Any]) -> bool:
    return bool(steps) and is_a(steps[0], "sklearn", "DictVectorizer")


def transformed(steps: Sequence[Any], frame: Frame) -> Any:
    """What the final estimator gets."""
    if reads_text(steps):
        frame = as_pandas(frame).iloc[:, 0]
    elif reads_records(steps):
        frame = as_pandas(frame).to_dict("records")
    for step in steps:
        frame = step.transform(frame)
    return frame


def as_pandas(frame: Frame, names: Sequence[Name] | None = None) -> Frame:
    """For the libraries that take nothing else. `names` name the columns of an array."""
    if isinstance(frame, np.ndarray):
        return pd.DataFrame(frame, columns=names).infer_objects()
    return frame if isinstance(frame, pd.DataFrame) else frame.to_pandas()
