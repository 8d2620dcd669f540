"""Losses: how far each row's prediction is from its label.

loss, targets = loss_for("poisson", y, model, model.predict(rows))
loss(predictions, targets)      # rows, or any other leading axes; outputs come last
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from flowshap.errors import FlowshapError, require_known
from flowshap.models.adapter import Model
from flowshap.models.outputs import Labels, kept_classes, sum_to_one
from flowshap.types import AnyArray, BoolArray, FloatArray

LossLike = str | Callable[[Any, Any], Any]
"""One of `NAMES`, or a function of labels and predictions that gives each row's loss."""

NAMES = ("squared", "absolute", "log", "poisson", "gamma", "tweedie:POWER")
_POWERS = {"poisson": 1.0, "gamma": 2.0}
_LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Loss:
    name: str
    formula: Callable[[FloatArray, FloatArray], FloatArray]
    """Of predictions and targets with one shape, outputs last. The outputs' losses are summed."""
    domain: tuple[float, float] = (-math.inf, math.inf)
    """Where predictions have to lie."""

    def __call__(self, predictions: FloatArray, targets: FloatArray) -> FloatArray:
        """The two are broadcast together, and their last axis, the outputs', is dropped."""
        predictions, targets = np.broadcast_arrays(predictions, targets)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            losses = self.formula(predictions, targets)
        if not np.isfinite(losses).all():
            where = tuple(np.argwhere(~np.isfinite(losses))[0])
            prediction, label = (a[where].squeeze().tolist() for a in (predictions, targets))
            raise FlowshapError(
                f"The {self.name} loss is not finite for a prediction of {prediction} and a label "
                f'of {label}. Use a loss that suits every prediction, such as loss="squared".'
            )
        return losses


def require_loss(loss: LossLike | None) -> None:
    """Refuse an unknown loss, before any long work."""
    if loss is not None and not callable(loss) and _power(loss) is None:
        require_known([loss], NAMES, "a loss or a function")


def loss_for(
    loss: LossLike | None, y: Any, model: Model, predictions: FloatArray
) -> tuple[Loss, FloatArray]:
    """The loss, and the labels as rows x outputs: a class is 1 in its own output and 0 in others.
    `predictions` are the model's for the rows of `y`. With no loss named, it is log loss for
    probabilities, unless that is infinite, and otherwise squared error."""
    require_loss(loss)
    if not callable(loss):
        _require_prediction_of_target(model)
    targets = _targets(_by_output_name(y, model), model, predictions.shape)
    is_probability = model.output.scale == "probability"
    if callable(loss):
        name = getattr(loss, "__name__", "custom").replace("<lambda>", "custom")
        domain = (0, 1) if is_probability else (-math.inf, math.inf)
        return Loss(name, partial(_own_loss, loss), domain), targets
    if is_probability and (np.abs(targets - 0.5) > 0.5).any():
        raise FlowshapError("The model gives probabilities, so `y` must hold classes or 0/1.")
    if loss == "absolute":
        return Loss("absolute", _absolute_error), targets
    if loss is not None and (power := _power(loss)) is not None:
        return _deviance(loss, power, predictions, targets), targets
    return _log_or_squared(loss, model, predictions, targets), targets


def _power(name: object) -> float | None:
    """That of a Tweedie deviance, or None for another loss."""
    if not isinstance(name, str) or name.partition(":")[0] != "tweedie":
        return _POWERS.get(str(name))
    power = pd.to_numeric(name.partition(":")[2], errors="coerce")
    if not 1 <= power < math.inf:
        raise FlowshapError(
            f'The Tweedie loss needs its power, from 1 up, as in loss="tweedie:1.5"; not {name!r}.'
        )
    return float(power)


def _deviance(name: str, power: float, predictions: FloatArray, targets: FloatArray) -> Loss:
    if (wrong := targets < 0 if power < 2 else targets <= 0).any():
        least = "from 0 up" if power < 2 else "above 0"
        row = wrong.any(axis=1).argmax()
        raise FlowshapError(f"The {name} loss needs labels {least}, unlike `y` in row {row}.")
    loss = Loss(name, partial(_tweedie_deviance, power), (0, math.inf))
    loss(predictions, targets)
    return loss


def _log_or_squared(
    name: str | None, model: Model, predictions: FloatArray, targets: FloatArray
) -> Loss:
    probabilities = np.isin(targets, (0, 1)).all() and (np.abs(predictions - 0.5) <= 0.5).all()
    if name == "log" and not probabilities:
        raise FlowshapError('loss="log" needs probabilities, and labels that are classes or 0/1.')
    if name == "squared" or not probabilities:
        return Loss("squared", _squared_error)
    exclusive = _exclusive_outputs(model, predictions, targets)
    ruled_out = _chance_of_truth(exclusive, predictions, targets) <= _LEAST_PROBABILITY
    if name == "log" and ruled_out.any():
        raise FlowshapError(
            f"The model gives the true label of row {ruled_out.any(axis=1).argmax()} a probability "
            'of 0, so its log loss is infinite. Use loss="squared", which is the Brier score.'
        )
    if name is None and (ruled_out.any() or np.isin(predictions, (0, 1)).all()):
        return Loss("squared", _squared_error)
    return Loss("log", partial(_log_loss, exclusive), (0, 1))


def _require_prediction_of_target(model: Model) -> None:
    if model.output.predicts_target:
        return
    if model.output.targets:
        raise FlowshapError(
            "A classifier's loss needs its probabilities; a margin will not do. Use "
            'output="probability", or output="prediction" to score the classes that it chooses.'
        )
    raise FlowshapError(
        "A loss compares predictions with `y`, and this output is a margin or a score. Choose "
        "another `output`, or pass a function that predicts `y`."
    )


def _by_output_name(y: Any, model: Model) -> AnyArray:
    names = model.classes
    named = names and isinstance(y, pd.DataFrame) and set(names) == set(y.columns)
    return np.atleast_1d(y[list(names or ())] if named else y)


def _targets(labels: AnyArray, model: Model, shape: tuple[int, ...]) -> FloatArray:
    n_rows, n_outputs = shape
    classes = model.output.targets
    widths = {len(classes), n_outputs} if len(classes) > 1 else {1, n_outputs}
    if labels.ndim not in (1, 2) or len(labels) != n_rows or labels[:1].size not in widths:
        count = "a label" if len(classes) < 2 else f"{len(classes)} labels"
        raise FlowshapError(f"`y` needs {count} for each of the {n_rows} rows, not {labels.shape}.")
    if labels.dtype.names or (model.output.survival and labels[:1].size != n_outputs):
        raise FlowshapError(
            "No loss here allows for censoring. With `times`, give `y` a column for each time, "
            "that holds 1 where the row survived past it and 0 where it did not."
        )
    labels = labels.reshape(n_rows, -1)
    if pd.isna(labels).any():
        row = pd.isna(labels).any(axis=1).argmax()
        raise FlowshapError(f"`y` is missing in row {row}. Leave out the rows without a label.")
    if not classes and labels.shape[1] < n_outputs:
        classes = (model.classes or tuple(range(n_outputs)),)
    if len(classes) == labels.shape[1]:
        return _indicators(labels, classes, n_outputs)
    if labels.dtype.kind not in "biuf" or np.isinf(labels).any():
        raise FlowshapError("`y` must hold finite numbers, as the model names no classes.")
    return np.asarray(labels, dtype=np.float64)


def _indicators(labels: AnyArray, targets: Sequence[Labels], n_outputs: int) -> FloatArray:
    columns = []
    for own, classes in zip(labels.T.tolist(), targets, strict=True):
        require_known(dict.fromkeys(own), classes, "a class of the model")
        width = n_outputs if len(targets) == 1 else len(kept_classes(classes))
        columns.append(np.eye(len(classes))[[classes.index(label) for label in own], -width:])
    return np.hstack(columns)


def _exclusive_outputs(model: Model, predictions: FloatArray, targets: FloatArray) -> BoolArray:
    """Which outputs are among classes that share out one probability. Each of the others is the
    chance of a yes or no of its own."""
    widths = [len(kept_classes(classes)) for classes in model.output.targets]
    exclusive = np.zeros(targets.shape[1], dtype=bool)
    for own in np.split(np.arange(len(exclusive)), np.cumsum(widths[:-1], dtype=int)):
        exclusive[own] = len(own) > 1 and all(sum_to_one(a[:, own]) for a in (predictions, targets))
    return exclusive


def _chance_of_truth(
    exclusive: BoolArray, predictions: FloatArray, targets: FloatArray
) -> FloatArray:
    """For each output; 1 for the exclusive classes that are not the true one."""
    return np.where(targets == 1, predictions, np.where(exclusive, 1, 1 - predictions))


def _squared_error(predictions: FloatArray, targets: FloatArray) -> FloatArray:
    return np.asarray(((predictions - targets) ** 2).sum(axis=-1))


def _absolute_error(predictions: FloatArray, targets: FloatArray) -> FloatArray:
    return np.asarray(np.abs(predictions - targets).sum(axis=-1))


def _log_loss(exclusive: BoolArray, predictions: FloatArray, targets: FloatArray) -> FloatArray:
    right = np.clip(_chance_of_truth(exclusive, predictions, targets), _LEAST_PROBABILITY, 1)
    return np.asarray(-np.log(right).sum(axis=-1))


def _tweedie_deviance(power: float, means: FloatArray, y: FloatArray) -> FloatArray:
    """As scikit-learn scales it. A mean of 0 suits a label of 0 alone; one below 0 gives NaN."""
    means = np.where(means < 0, np.nan, means)
    if power == 1:
        half = np.where(y > 0, y * np.log(y / means), 0) - y + means
    elif power == 2:
        half = np.log(means / y) + y / means - 1
    else:
        a, b = 1 - power, 2 - power
        half = y**b / (a * b) - np.where(y > 0, y * means**a, 0) / a + means**b / b
    return np.asarray(2 * half.sum(axis=-1))


def _own_loss(
    function: Callable[[Any, Any], Any], predictions: FloatArray, targets: FloatArray
) -> FloatArray:
    """The function gets copies with a line for each row, flat where there is one output."""
    *leading, n_outputs = predictions.shape
    n_rows = math.prod(leading)
    shape = (n_rows,) if n_outputs == 1 else (n_rows, n_outputs)
    returned = function(np.array(targets).reshape(shape), np.array(predictions).reshape(shape))
    losses = np.asarray(returned, dtype=np.float64)
    if losses.shape not in ((n_rows,), (n_rows, n_outputs)):
        raise FlowshapError(
            f"`loss` returned shape {losses.shape} for {n_rows} rows. It must give each row's own "
            "loss and not their mean, as `lambda y, prediction: abs(y - prediction)` does."
        )
    return (losses.sum(axis=1) if losses.ndim == 2 else losses).reshape(leading)
