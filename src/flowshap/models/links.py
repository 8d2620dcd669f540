"""From a model's margin, rows by outputs, to what it predicts."""

from collections.abc import Callable

import numpy as np

from flowshap.types import FloatArray

Link = Callable[[FloatArray], FloatArray]


def identity(margin: FloatArray) -> FloatArray:
    return margin


def sigmoid(margin: FloatArray, slope: float = 1.0) -> FloatArray:
    return np.asarray(1 / (1 + np.exp(np.minimum(-slope * margin, 700))))


def softmax(margin: FloatArray) -> FloatArray:
    odds = np.exp(margin - margin.max(axis=1, keepdims=True))
    # Added class by class: NumPy's own sum rounds differently for one row than for many.
    return np.asarray(odds / sum(odds.T, np.zeros(len(odds)))[:, None])
