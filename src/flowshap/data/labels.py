"""Matching a column's labels with those that the schema knows."""

import re
from collections.abc import Hashable, Sequence
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from flowshap.data.columns import RawColumn, Storage, Twin
from flowshap.data.units import objects
from flowshap.types import AnyArray, FloatArray

Labels = tuple[Hashable, ...]


def plain(label: Hashable) -> Any:
    """A label as the caller wrote it."""
    return label.value if isinstance(label, Twin) else label


def name_order(name: Hashable) -> tuple[Any, ...]:
    """A sort key for names and labels of any mix of types, with x2 before x10."""
    if isinstance(name, Twin):
        return (2, name.key)
    if isinstance(name, int | float):
        return (0, name, type(name).__name__)
    parts = re.split(r"([0-9]{1,18})", str(name))
    return (1, [int(part) if i % 2 else part for i, part in enumerate(parts)], str(name))


def look_up(codes: FloatArray, table: FloatArray) -> FloatArray:
    """`table[codes]`, with NaN where a code is missing or past the table's end."""
    return np.append(table, np.nan)[np.fmin(codes, len(table)).astype(np.intp)]


def labels_at(codes: FloatArray, labels: Sequence[Hashable]) -> AnyArray:
    """Objects, with None where a code is missing."""
    return np.asarray(objects([*labels, None])[np.fmin(codes, len(labels)).astype(np.intp)])


def as_positions(raw: RawColumn, labels: Labels, storage: Storage) -> tuple[FloatArray, Labels]:
    """Positions in `labels`, which grow by any that are new."""
    own: Sequence[Hashable] = raw.labels or ()
    if keeps_objects(raw, storage):
        own = _with_twins(own, labels, storage.missing)
    elif raw.storage.has_missing and raw.storage.categories is None:
        own = [None if is_missing(label) else label for label in own]
    known = {None, *labels}
    labels += tuple(sorted({label for label in own if label not in known}, key=name_order))
    position = {label: float(index) for index, label in enumerate(labels)}
    return look_up(raw.cells, np.array([position.get(label, np.nan) for label in own])), labels


def keeps_objects(raw: RawColumn, storage: Storage) -> bool:
    """Whether these are objects that the caller chose, and that reach the model as they are."""
    return storage.holds_objects and raw.storage.holds_objects and not raw.loose


def is_missing(label: Hashable) -> bool:
    return not isinstance(label, str) and pd.isna(label) is True


def sort_of(label: Hashable) -> str:
    if isinstance(label, bool | np.bool_):
        return "booleans"
    if isinstance(label, Number):
        return "numbers"
    return "text" if isinstance(label, str) else "dates or other objects"


def _with_twins(own: Sequence[Hashable], labels: Labels, missing: Any) -> list[Hashable]:
    """None stands for the column's own marker of missing cells."""
    first = {label: label for label in labels}
    others = [label for label in own if not isinstance(label, str) and not is_missing(label)]
    for label in sorted(others, key=lambda label: _type_of(label).__name__, reverse=True):
        first.setdefault(label, label)

    def told_apart(label: Hashable) -> Hashable:
        if is_missing(label):
            return None if _type_of(label) is _type_of(missing) else Twin.of(label)
        same = isinstance(label, str) or _type_of(first[label]) is _type_of(label)
        return label if same else Twin.of(label)

    return [told_apart(label) for label in own]


def _type_of(label: Hashable) -> type:
    """NumPy's numbers and booleans count as Python's."""
    return type(label.item() if isinstance(label, np.number | np.bool_) else label)
