"""Asking a model that records no types which form it takes, where cells allow two: whether 01234
is a code or a number, and whether it wants a date or the text of one."""

import warnings
from collections.abc import Callable, Mapping
from functools import cache
from itertools import chain, combinations, islice
from typing import Any

import numpy as np
import pandas as pd

from flowshap.files.data.forms import Form
from flowshap.types import FloatArray, Frame, Name

Predict = Callable[[Frame], Any]

_MOST_TRIALS = 64


def choose_forms(
    forms: Mapping[Name, tuple[Form, ...]], sample: Callable[[int], Frame], predict: Predict
) -> dict[Name, Form]:
    """The likelier form stands unless the model fails on it, or is blind to it and gives other
    results for the other. `sample(0)` gives rows with every column's first form, and `sample(-1)`
    with its last."""
    rows = cache(sample)

    def outputs(
        switched: frozenset[Name], changed: Mapping[Name, Any] | None = None
    ) -> FloatArray | None:
        frame = rows(0).copy()
        for name in switched:
            frame[name] = rows(-1)[name]
        for name, cells in (changed or {}).items():
            frame[name] = cells
        return _attempt(predict, frame)

    names = list(forms)
    subsets = chain.from_iterable(combinations(names, size) for size in range(len(names) + 1))
    trials = map(frozenset, chain(islice(subsets, _MOST_TRIALS), [names]))
    switched = next((trial for trial in trials if outputs(trial) is not None), None)
    if switched is None:  # the model's own error will follow, and says more
        return {name: own[0] for name, own in forms.items()}
    for name in [name for name in names if name not in switched]:
        first, cells = outputs(switched), rows(0)[name]
        rolled = cells.array.take(np.roll(np.arange(len(cells)), 1))
        if not _agree(first, outputs(switched, {name: rolled})):
            continue
        second = outputs(switched | {name})
        if second is None or _agree(first, second):
            continue
        # These rows may all be alike to the model, as when all are of one month or one region.
        if _agree(first, outputs(switched, {name: _unlike(cells)})):
            switched |= {name}
    return {name: own[name in switched] for name, own in forms.items()}


def _unlike(cells: Any) -> Any:
    steps = 1 + np.arange(len(cells)) % 9
    if cells.dtype.kind == "M":
        return cells + pd.to_timedelta(steps * (-1) ** steps * 10_007, unit="h")
    return cells + steps if cells.dtype.kind in "iuf" else steps.astype(str) + cells


def _attempt(predict: Predict, frame: Frame) -> FloatArray | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            outputs = np.asarray(predict(frame), dtype=np.float64)
    except Exception:  # the user's own code
        return None
    return outputs if np.isfinite(outputs).all() else None


def _agree(one: FloatArray | None, other: FloatArray | None) -> bool:
    return one is not None and other is not None and np.array_equal(one, other)
