"""The columns that a model reads."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from flowshap.data.table import as_names
from flowshap.models.libraries import library_for
from flowshap.models.libraries.base import Library
from flowshap.models.wrappers import made_by, owner_of, reads_records, reads_text, unwrap
from flowshap.types import Frame, Name


def feature_names(model: Any, columns: Sequence[Name]) -> tuple[Name, ...] | None:
    """The names that the model was fitted on, spelt as in `columns`; None if it has none."""
    steps, final = unwrap(owner_of(model))
    if reads_records(steps):
        return None
    own = (Library(steps[0]) if steps else library_for(final)).feature_names(columns)
    spelling = {str(column): column for column in columns}
    return None if own is None else tuple(spelling.get(str(name), name) for name in own)


def reads_by_name(model: Any) -> bool:
    """scikit-learn's own estimators and Pipelines may pick columns by name once they are fitted on
    a frame. Boosters take an array by position, and its numbers as the codes of categories."""
    steps, final = unwrap(owner_of(model))
    first = steps[0] if steps else final
    booster = any(made_by(first, library) for library in ("xgboost", "lightgbm"))
    return made_by(first, "sklearn") and hasattr(first, "feature_names_in_") and not booster


def takes_text(model: Any) -> bool:
    """Whether it is a Pipeline that was fitted on a sequence of documents."""
    return reads_text(unwrap(owner_of(model))[0])


def documents_as_rows(model: Any, data: Frame, columns: Any = None) -> Frame:
    """A flat sequence is one row to any other model, but is a column to one that takes text.
    It is named as the first of `columns`, if those are known."""
    if not takes_text(model):
        return data
    name = (as_names(columns) or ("text",))[0]
    if isinstance(data, pd.Series):
        return data if name in data.index else data.to_frame(name)
    if isinstance(data, str):
        return pd.DataFrame({name: [data]})
    listed = isinstance(data, list | tuple) and all(isinstance(cell, str) for cell in data)
    flat = listed or len(getattr(data, "shape", ())) == 1
    return pd.DataFrame({name: list(data)}) if flat else data
