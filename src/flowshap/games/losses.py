"""Losses of predictions that are themselves estimates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from flowshap.errors import FlowshapError, require_known
from flowshap.models.adapter import Model
from flowshap.types import FloatArray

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
    targets = _targets(np.asarray(y), model, predictions.shape)
    probabilities = np.isin(targets, (0, 1)).all() and (np.abs(predictions - 0.5) <= 0.5).all()
    if model.output.scale == "raw" and model.output.classes:
        raise FlowshapError("A classifier's loss needs its probabilities; a margin will not do.")
    if name == "log" and not probabilities:
        raise FlowshapError('loss="log" needs probabilities, and labels that are classes or 0/1.')
    if name == "log" or (name is None and probabilities):
        return Loss("log", _log_loss), targets
    return Loss("squared", _squared_error), targets


def _targets(labels: Any, model: Model, shape: tuple[int, ...]) -> FloatArray:
    n_rows, n_outputs = shape
    if labels.shape not in ((n_rows,), (n_rows, 1), shape):
        raise FlowshapError(f"`y` needs a label for each of the {n_rows} rows, not {labels.shape}.")
    labels = labels.reshape(n_rows, -1)
    if pd.isna(labels).any():
        row = pd.isna(labels).any(axis=1).argmax()
        raise FlowshapError(f"`y` is missing in row {row}. Leave out the rows without a label.")
    classes = model.output.classes
    if classes is None and labels.shape[1] < n_outputs:
        classes = tuple(range(n_outputs))
    if classes is not None and labels.shape[1] == 1:
        listed = labels.ravel().tolist()
        require_known(dict.fromkeys(listed), classes, "a class of the model")
        return np.eye(len(classes))[[classes.index(label) for label in listed], -n_outputs:]
    if labels.dtype.kind not in "biuf" or np.isinf(labels).any():
        raise FlowshapError("`y` must hold finite numbers, as the model names no classes.")
    return np.asarray(labels, dtype=np.float64)


def _squared_error(predictions: FloatArray, noise: FloatArray, targets: FloatArray) -> FloatArray:
    return np.asarray(((predictions - targets) ** 2 - noise).sum(axis=-1))


def _log_loss(predictions: FloatArray, noise: FloatArray, targets: FloatArray) -> FloatArray:
    if targets.shape[1] == 1:
        right, variance = 1 - np.abs(targets - predictions)[..., 0], noise[..., 0]
    else:
        right, variance = (predictions * targets).sum(axis=-1), (noise * targets).sum(axis=-1)
    right = np.clip(right, _LEAST_PROBABILITY, 1)
    return np.asarray(-np.log(right) - np.minimum(variance / right**2, 1) / 2)
