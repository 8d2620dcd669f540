"""The one place that decides which of a model's outputs is explained."""

import numbers
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, get_args

import numpy as np

from flowshap.data.table import library_of
from flowshap.errors import FlowshapError, listing, require_known
from flowshap.models.libraries import library_for
from flowshap.models.libraries.base import Library, PlainFunction
from flowshap.models.links import compounds, identity
from flowshap.models.offset import Offset
from flowshap.models.outputs import Output, Scale, per_exposure
from flowshap.models.wrappers import overridden, owner_of, transformed, unwrap
from flowshap.types import Frame

_SCALE_OF_METHOD = {"predict_proba": "probability", "decision_function": "raw"}
_CURVES = ("predict_survival_function", "predict_cumulative_hazard", "predict_hazard")
_MEANINGS = {"raw": "margin", "probability": "probabilities", "prediction": "prediction"}


class NoSuchOutput(FlowshapError):
    """The model has no output on the scale that was asked for."""


def choose_output(
    model: Any,
    scale: str | None,
    trial: Frame = None,
    times: Any = None,
    offset: Offset | None = None,
) -> Output:
    """How to call the model for the requested scale, or for its natural one. `trial` holds a few
    real rows."""
    if scale is not None:
        require_known([scale], get_args(Scale), "an output")
    steps, final = unwrap(owner_of(model))
    library = library_for(final)
    method = None if owner_of(model) is model else model.__name__
    if times is not None:
        moments = _checked_times(times)
        curve = library.survival(np.array(moments, dtype=np.float64))
        if method not in (None, "predict_survival_function"):
            raise FlowshapError(f"`times` does not apply to `{method}`. Pass the model itself.")
        choices = [Output(curve, "probability", names=moments, survival=True)]
    elif method is None:
        choices = library.outputs(trial)
    elif method.startswith(_CURVES):
        raise FlowshapError(
            f"`{method}` gives a whole curve for each row. Pass the model itself, and choose "
            "`times=[...]`."
        )
    elif method == "predict" or method in _SCALE_OF_METHOD:
        choices = _of_method(method, final, library.outputs(trial))
    else:
        steps, choices = [], PlainFunction(model).outputs(trial)
    subject = f"`{library.title}.{method}`" if method else f"a {library.title}"
    output = _on_scale(choices, scale, subject)
    if offset and offset.has_exposure and not _takes_log_of_exposure(output, choices, library):
        output = _times_exposure(output, offset, subject)
    elif offset and (not output.shifted or _has_own_method(final)):
        able = [own.scale for own in choices if own.shifted and not _has_own_method(final)]
        remedy = f"Use output={able[0]!r} to add it to the raw output, or pass" if able else "Pass"
        raise FlowshapError(
            f"An offset is added to the margin, and flowshap does not know how the {output.scale} "
            f"of {subject} follows from one. {remedy} a function that applies the offset itself."
        )
    if offset and len(output.classes or ()) > 2 and output.link and output.names:
        raise FlowshapError(
            f"An offset is one number for each row, but {subject} has a margin for each class. "
            "Pass a function that applies the offsets itself."
        )
    if not steps:
        return output
    with_offset = output.shifted and partial(_after, steps, output.shifted)
    return replace(output, call=partial(_after, steps, output.call), shifted=with_offset)


def _on_scale(choices: Sequence[Output], scale: str | None, subject: str) -> Output:
    for output in choices:
        if scale in (None, output.scale):
            return output
    raise NoSuchOutput(
        f"output={scale!r} does not apply: flowshap knows no {_MEANINGS[str(scale)]} for "
        f"{subject}. The choices are {listing(output.scale for output in choices)}. For anything "
        "else, pass a function that computes it."
    )


def _takes_log_of_exposure(output: Output, choices: Sequence[Output], library: Library) -> bool:
    """Whether it belongs in the margin. With no link to go by, a margin is taken to be a log."""
    mean = next((own for own in choices if own.scale != "raw"), output)
    if mean.scale == "raw" or (mean.link and compounds(mean.link)):
        return True
    if library.was_fitted_with_offset():
        return True
    if output.scale == "raw":
        return output.link is None or (mean.link is None and not output.predicts_target)
    return output.link is None and bool(output.shifted) and not output.targets


def _times_exposure(output: Output, offset: Offset, subject: str) -> Output:
    """For a model without a log link."""
    as_offset = "put the exposure's logarithm in a column, and name that as `offset`"
    if output.scale == "raw" and output.link is identity and output.predicts_target:
        raise NoSuchOutput(
            f"The margin of {subject} is its prediction, so an exposure's logarithm does not add "
            "to it. Leave `output` out to explain the exposure times the prediction. If the model "
            f"predicts a logarithm, {as_offset}."
        )
    if output.scale != "prediction" or output.targets:
        raise FlowshapError(
            f"`exposure` needs a predicted rate, or a log or cloglog link, and the {output.scale} "
            f"output of {subject} has neither. If it was fitted with such an offset, {as_offset}. "
            "Otherwise pass a function, such as one that returns `1 - (1 - chance) ** years`."
        )
    if offset.constant or len(offset.terms) > 1:
        raise FlowshapError(
            f"With no log link, `exposure` multiplies the prediction of {subject}, and cannot go "
            "with an `offset`. Leave one out, or pass a function that applies both."
        )
    return per_exposure(output)


def _of_method(method: str, estimator: Any, outputs: list[Output]) -> list[Output]:
    """What a bound method gives. It stands for that output alone."""
    if method == "predict":
        labels = [own for own in outputs if own.scale == "prediction" and own.targets]
        if not labels and hasattr(estimator, "predict_proba"):
            raise FlowshapError(
                f"`predict` of this {type(estimator).__name__} may give labels, which cannot be "
                "averaged. Pass the model itself, or a function such as "
                "`lambda rows: model.predict(rows) == label`."
            )
        same = [own for own in outputs[1:] if own.scale == "raw" and own.predicts_target]
        return labels or [outputs[0], *same]
    matching = [own for own in outputs if own.scale == _SCALE_OF_METHOD[method]]
    if not matching:
        raise FlowshapError(
            f"With its objective, `{method}` of this {type(estimator).__name__} gives no "
            f"{_MEANINGS[_SCALE_OF_METHOD[method]]}. Pass the model itself."
        )
    output = matching[0]
    if method == "predict_proba" and len(output.targets) < 2:  # with a column for every class
        return [replace(output, call=estimator.predict_proba, names=output.classes, shifted=None)]
    return [output]


def _has_own_method(estimator: Any) -> bool:
    """An offset goes round `predict`, and so would skip what a subclass adds to it."""
    boosters_and_glms = ("xgboost", "lightgbm", "catboost", "sklearn")
    stock = library_of(estimator) == "sksurv" or not hasattr(estimator, "__dict__")
    return not stock and overridden(estimator, *boosters_and_glms) is not None


def _checked_times(times: Any) -> tuple[Any, ...]:
    given = np.ravel(times).tolist()
    valid = all(isinstance(time, numbers.Real) and 0 < float(time) < np.inf for time in given)
    if not given or not valid or len(set(given)) < len(given):
        raise FlowshapError(
            f"`times` must be one or more different numbers above 0, in the unit of the model's "
            f"durations, not {times!r}."
        )
    return tuple(int(time) if time == int(time) else time for time in given)


def _after(steps: list[Any], call: Callable[..., Any], frame: Frame, *offset: Any) -> Any:
    return call(transformed(steps, frame), *offset)
