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


def compounds(link: Link) -> bool:
    """Whether adding log 2 to the margin stands for two periods: it doubles the mean, as under a
    log link, or squares the chance of no event, as under cloglog."""
    margin = np.array([[-1.0], [0.5]])
    with np.errstate(all="ignore"):
        one, two = link(margin), link(margin + np.log(2))
    return not np.allclose(one, two) and (
        np.allclose(two, 2 * one) or np.allclose(1 - two, (1 - one) ** 2)
    )
