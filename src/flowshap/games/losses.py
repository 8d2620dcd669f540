"""Losses of predictions that are themselves estimates."""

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

_LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Loss:
    name: str
    of: Callable[[FloatArray, FloatArray, FloatArray], FloatArray]
    """Of predictions, their variances and targets, with outputs last. Noise in a prediction would
    raise a convex loss, so its share is taken off."""


def loss_for(
    name: str | None, y: Any, model: Model, predictions: FloatArray
) -> tuple[Loss, FloatArray]:
    """The loss, and the labels as rows x outputs."""
    _require_prediction_of_target(model)
    targets = _targets(_by_output_name(y, model), model, predictions.shape)
    if model.output.scale == "probability" and (np.abs(targets - 0.5) > 0.5).any():
        raise FlowshapError("The model gives probabilities, so `y` must hold classes or 0/1.")
    probabilities = np.isin(targets, (0, 1)).all() and (np.abs(predictions - 0.5) <= 0.5).all()
    if name == "log" and not probabilities:
        raise FlowshapError('loss="log" needs probabilities, and labels that are classes or 0/1.')
    if name == "squared" or not probabilities:
        return Loss("squared", _squared_error), targets
    exclusive = _exclusive_outputs(model, predictions, targets)
    ruled_out = _chance_of_truth(exclusive, predictions, targets) <= _LEAST_PROBABILITY
    if name == "log" and ruled_out.any():
        raise FlowshapError(
            f"The model gives the true label of row {ruled_out.any(axis=1).argmax()} a probability "
            'of 0, so its log loss is infinite. Use loss="squared", which is the Brier score.'
        )
    if name is None and (ruled_out.any() or np.isin(predictions, (0, 1)).all()):
        return Loss("squared", _squared_error), targets
    return Loss("log", partial(_log_loss, exclusive)), targets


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
    return np.asarray(y[list(names or ())] if named else y)


def _targets(labels: AnyArray, model: Model, shape: tuple[int, ...]) -> FloatArray:
    n_rows, n_outputs = shape
    classes = model.output.targets
    widths = {len(classes), n_outputs} if len(classes) > 1 else {1, n_outputs}
    if labels.ndim not in (1, 2) or len(labels) != n_rows or labels[0].size not in widths:
        count = "a label" if len(classes) < 2 else f"{len(classes)} labels"
        raise FlowshapError(f"`y` needs {count} for each of the {n_rows} rows, not {labels.shape}.")
    if labels.dtype.names or (model.output.survival and labels[0].size != n_outputs):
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


def _squared_error(predictions: FloatArray, noise: FloatArray, targets: FloatArray) -> FloatArray:
    return np.asarray(((predictions - targets) ** 2 - noise).sum(axis=-1))


def _log_loss(
    exclusive: BoolArray, predictions: FloatArray, noise: FloatArray, targets: FloatArray
) -> FloatArray:
    right = np.clip(_chance_of_truth(exclusive, predictions, targets), _LEAST_PROBABILITY, 1)
    variance = noise * np.where(exclusive, targets, 1)
    return np.asarray((-np.log(right) - np.minimum(variance / right**2, 1) / 2).sum(axis=-1))
