"""Which columns a LightGBM model takes as pandas categories.

The model keeps a list of levels for each such column, in order, but not the columns' names. Its
mark of a categorical feature is no guide: an ordered category lacks it, and a column of integers
can have it. So the lists are matched to the columns by the range of values that the model saw in
each, and by the cells of the data.
"""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from flowshap.errors import FlowshapError, listing
from flowshap.files.data import ColumnSpec
from flowshap.files.data.numbers import MISSING_WORDS
from flowshap.files.data.source import Source
from flowshap.files.names import loosely
from flowshap.models.libraries.lightgbm import LightGBM
from flowshap.types import Name

_CLEAR_LEAD = 0.1
"""By this share of a column's cells, one matching must fit better than any other."""
_KEPT_MATCHINGS = 32

_Matching = tuple[float, tuple[int, ...]]
"""A misfit, and the column of each list."""


@dataclass(frozen=True)
class _Feature:
    marked: bool
    seen: tuple[float, float] | None
    """The least and greatest value or code in training. None if no tree can use the feature."""
    texts: Any
    numbers: Any

    def misfit(self, levels: Sequence[Hashable]) -> float:
        """The share of cells that fit as plain numbers, less the share that are levels."""
        low, high = self.seen or (-np.inf, np.inf)
        if self.seen and not (low % 1 == high % 1 == 0 and low >= 0 and high < len(levels)):
            return np.inf
        known = self.texts.isin([loosely(level) for level in levels]) | self.numbers.isin(
            [level for level in levels if isinstance(level, int | float)]
        )
        return float(self.numbers.between(low, high).sum() - known.sum()) / max(len(known), 1)


def category_columns(
    model: LightGBM,
    names: Sequence[Name],
    sources: Sequence[Source],
    categorical: Collection[Name],
    numeric: Collection[Name],
) -> dict[Name, ColumnSpec]:
    lists = model.booster.pandas_categorical or []
    if not lists:
        return {}
    features = _features(model, names, sources)
    # The user's word settles a tie, and the mark chooses among matchings that predict alike.
    leanings = [
        np.inf if name in numeric else -2 * _CLEAR_LEAD * (name in categorical) - 1e-4 * own.marked
        for name, own in zip(names, features, strict=True)
    ]
    misfits = np.array([[own.misfit(levels) for own in features] for levels in lists]) + leanings
    matchings = _best_matchings(misfits)
    if not matchings:
        raise FlowshapError(
            f"This LightGBM model has {len(lists)} category columns, and its features cannot all "
            "be matched to them. Check --numeric, or pass a function that sets the types, as "
            "module:name."
        )

    def effect(columns: Sequence[int]) -> set[tuple[int, tuple[Hashable, ...]]]:
        """Levels that equal their codes change nothing, nor does a feature that is not used."""
        return {
            (column, tuple(levels))
            for column, levels in zip(columns, lists, strict=True)
            if features[column].seen and levels != list(range(len(levels)))
        }

    least, best = matchings[0]
    for misfit, rival in matchings[1:]:
        if misfit < least + _CLEAR_LEAD and effect(rival) != effect(best):
            unsure = [names[column] for column in sorted({*best} ^ {*rival})]
            raise FlowshapError(
                "This LightGBM model does not say which of its columns were pandas categories, "
                f"and the data fit each of {listing(unsure)}. Pass those that were to "
                "--categorical, or the others to --numeric."
            )
    return {
        names[column]: ColumnSpec(
            "labels", tuple(levels), category=True, ordered=not features[column].marked
        )
        for column, levels in zip(best, lists, strict=True)
    }


def _features(model: LightGBM, names: Sequence[Name], sources: Sequence[Source]) -> list[_Feature]:
    samples = [source.first_cells(names) for source in sources]
    features = []
    for name, info in zip(names, model.feature_infos, strict=True):
        marked = not info.startswith("[")
        values = [] if info == "none" else [float(text) for text in info.strip("[]").split(":")]
        seen = (0 if marked else min(values), max(values)) if values else None
        cells = (cell for sample in samples for cell in sample.get(name, ()))
        texts = pd.Series([loosely(cell) for cell in cells], dtype=object)
        texts = texts[~texts.isin(["", *MISSING_WORDS])]
        written = texts.replace({"true": "1", "false": "0"}).str.replace(",", ".")
        features.append(_Feature(marked, seen, texts, pd.to_numeric(written, errors="coerce")))
    return features


def _best_matchings(misfits: Any) -> list[_Matching]:
    """The best ways to give each list, a line of `misfits`, a later column than the last."""
    by_length: list[list[_Matching]] = [[(0.0, ())], *([] for _ in misfits)]
    for column in range(misfits.shape[1]):
        for last in np.flatnonzero(np.isfinite(misfits[:, column]))[::-1]:
            longer = [(s + misfits[last, column], (*own, column)) for s, own in by_length[last]]
            by_length[last + 1] = sorted(by_length[last + 1] + longer)[:_KEPT_MATCHINGS]
    return by_length[-1]
