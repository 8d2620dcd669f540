"""Fitting a scikit-learn estimator of the caller's."""

from typing import Any

import numpy as np

from flowshap.types import AnyArray, FloatArray

_MOST_REPEATED_CELLS = 50_000_000


def fit_estimator(
    estimator: Any, inputs: Any, target: AnyArray, weights: FloatArray, seed: int
) -> Any:
    """A fitted copy, in which each `random_state` that was None is set from `seed`.

    A weight of 1 is one observation. An estimator that takes no weights gets each row about as
    often as its weight says, and exactly so if the weights are whole.
    """
    from sklearn.base import clone, is_classifier

    fresh = clone(estimator)
    settings = fresh.get_params()
    unseeded = [key for key in settings if key.endswith("random_state") and settings[key] is None]
    # Steps or members that shared one seed would make the same random choices.
    fresh.set_params(**{key: (seed + i) % 2**32 for i, key in enumerate(unseeded)})
    if np.allclose(weights, 1, rtol=1e-9, atol=0):
        fresh.fit(inputs, target)
    elif keyword := _weights_keyword(fresh):
        fresh.fit(inputs, target, **{keyword: weights})
    else:
        affordable = max(len(weights), _MOST_REPEATED_CELLS / inputs.shape[1])
        ends = np.round(weights.cumsum() * min(1, affordable / weights.sum()))
        copies = np.diff(ends, prepend=0).astype(np.intp)
        if is_classifier(fresh):  # it must meet every class
            _, firsts, classes = np.unique(target, return_index=True, return_inverse=True)
            copies[firsts] += np.bincount(classes, copies) == 0
        rows = np.repeat(np.arange(len(copies)), copies)
        fresh.fit(inputs.take(rows, axis=0), target[rows])
    return fresh


def _weights_keyword(estimator: Any) -> str | None:
    """The argument of `fit` by which weights reach the estimator that learns, if there is one."""
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.utils.validation import has_fit_parameter

    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        keyword = _weights_keyword(last)
        return keyword and f"{name}__{keyword}"
    if hasattr(estimator, "refit") and hasattr(estimator, "estimator"):  # a search over settings
        return _weights_keyword(estimator.estimator)
    if isinstance(estimator, TransformedTargetRegressor) and estimator.regressor is not None:
        return _weights_keyword(estimator.regressor)
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None
