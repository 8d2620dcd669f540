"""Refusing columns and settings before any fitting."""

import numbers
from importlib.util import find_spec
from typing import Any

import numpy as np

from flowshap.approaches.base import Approach, Training
from flowshap.errors import FlowshapError


def refuse_unordered(approach: Approach, training: Training) -> None:
    for column in training.columns:
        if column.kind == "unordered" and len(column.levels) > 2:
            approach.refuse(column, f"has {len(column.levels)} levels in no order")


def refuse_many_levels(approach: Approach, training: Training, most: int) -> None:
    unordered = [column for column in training.columns if column.kind == "unordered"]
    total = sum(len(column.levels) for column in unordered)
    if total > most:
        widest = max(unordered, key=lambda column: len(column.levels))
        reason = (
            f"has {len(widest.levels):,} levels: the unordered columns have {total:,} in all, "
            f"and the limit is {most:,}"
        )
        approach.refuse(widest, reason, instead="empirical")


def require_between(value: Any, name: str, low: float, high: float) -> None:
    if not (isinstance(value, numbers.Real) and low < float(value) < high):
        bounds = f"above {low:g}" + (f" and below {high:g}" if np.isfinite(high) else "")
        raise FlowshapError(f"`{name}` must be a number {bounds}, not {value!r}.")


def require_extra(extra: str, *modules: str) -> None:
    absent = [module for module in modules if find_spec(module) is None]
    if absent:
        raise FlowshapError(
            f"approach={extra!r} needs {' and '.join(absent)}. In a clone of flowshap, run: "
            f'pip install ".[{extra}]"'
        )
