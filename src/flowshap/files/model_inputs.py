"""What a fitted model says about the columns that it was trained on."""

import json
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from flowshap.data.columns import Twin
from flowshap.data.schema import Column
from flowshap.data.table import library_of
from flowshap.errors import FlowshapError
from flowshap.files.catboost_labels import own_spellings
from flowshap.files.data import ColumnSpec
from flowshap.files.data.reader import distinct_texts
from flowshap.files.data.source import Source
from flowshap.files.lightgbm_columns import category_columns
from flowshap.files.xgboost_labels import mended_labels
from flowshap.models.categories import readers
from flowshap.models.libraries import library_for
from flowshap.models.libraries.catboost import CatBoost
from flowshap.models.libraries.catboost_hashes import HashedLabels
from flowshap.models.libraries.lightgbm import LightGBM
from flowshap.models.libraries.xgboost import XGBoost, trained_categories, whole_labels
from flowshap.models.wrappers import unwrap
from flowshap.types import Name

NUMBERS = ColumnSpec("numbers")


@dataclass(frozen=True)
class Hints:
    """What else tells of the columns, where a model's own record has gaps."""

    sources: Sequence[Source] = ()
    categorical: Collection[Name] = ()
    numeric: Collection[Name] = ()
    xgboost_file: bool = False
    missing: Collection[str] = ()


def expected_inputs(model: Any, names: Sequence[Name], hints: Hints) -> dict[Name, ColumnSpec]:
    """`names` are the model's features, in its order. Those it says nothing about are left out."""
    steps, final = unwrap(model)
    if steps:
        return _through_scikit_learn(model, names)
    library = library_for(final)
    if isinstance(library, XGBoost):
        return _xgboost(library, names, hints)
    if isinstance(library, LightGBM):
        return dict.fromkeys(names, NUMBERS) | category_columns(
            library, names, hints.sources, hints.categorical, hints.numeric
        )
    if isinstance(library, CatBoost):
        return _catboost(library, names, hints)
    return _through_scikit_learn(model, names)


def described_inputs(columns: Iterable[Column]) -> dict[Name, ColumnSpec]:
    """From the columns that a saved graph or explainer was fitted on."""
    specs = {}
    for column in columns:
        labels = [label for label in column.labels or () if not isinstance(label, Twin)]
        if column.labels is None and not column.times:
            # Only a column that is not stated to hold numbers keeps long integers beside gaps.
            specs[column.name] = ColumnSpec() if column.storage.quantity else NUMBERS
        elif all(isinstance(label, bool | np.bool_) for label in labels):
            specs[column.name] = ColumnSpec()
        else:
            specs[column.name] = ColumnSpec("labels", _levels(labels))
    return specs


def count_inputs(model: Any) -> int | None:
    for method in ("num_features", "num_feature"):  # XGBoost's and LightGBM's boosters
        if callable(getattr(model, method, None)):
            return int(getattr(model, method)())
    names = getattr(model, "feature_names_", None)
    return len(names) if names else getattr(model, "n_features_in_", None)


def _through_scikit_learn(model: Any, names: Sequence[Name]) -> dict[Name, ColumnSpec]:
    """The first step that cares about a column's type decides it."""
    expected: dict[Name, ColumnSpec] = {}
    for step, inputs in readers(model, names):
        if library_of(step) == "sklearn":
            for name, spec in zip(inputs, _taken_by(step, len(inputs)), strict=False):
                if name is not None:
                    expected.setdefault(name, spec)
    return expected


def _taken_by(step: Any, n_inputs: int) -> list[ColumnSpec]:
    """Empty if it takes any type, or leaves that to the steps inside it."""
    if hasattr(step, "categories_"):
        closed = getattr(step, "handle_unknown", None) == "error"
        return [ColumnSpec("labels", _levels(own), closed=closed) for own in step.categories_]
    wraps = any(hasattr(step, inner) for inner in ("estimator", "estimators", "regressor"))
    if (
        (wraps and not hasattr(step, "feature_importances_"))
        or any(hasattr(step, sign) for sign in ("func", "transformer_list", "vocabulary_"))
        or getattr(step, "strategy", None) in ("most_frequent", "constant")
    ):
        return []
    specs = [NUMBERS] * n_inputs
    for position, labels in library_for(step).categories([None] * n_inputs, ()).items():
        if isinstance(labels, tuple):
            specs[position] = ColumnSpec("labels", _levels(labels), category=True)
    return specs


def _catboost(library: CatBoost, names: Sequence[Name], hints: Hints) -> dict[Name, ColumnSpec]:
    free = {names[i]: ColumnSpec("labels") for i in library.estimator.get_text_feature_indices()}
    expected = dict.fromkeys(names, NUMBERS) | free
    categories = library.categories(names, ()).items()
    hashed = {names[i]: own for i, own in categories if isinstance(own, HashedLabels)}
    for name, texts in distinct_texts(hints.sources, list(hashed)).items():
        expected[name] = ColumnSpec("labels", spellings=own_spellings(name, hashed[name], texts))
    return expected


def _xgboost(library: XGBoost, names: Sequence[Name], hints: Hints) -> dict[Name, ColumnSpec]:
    booster, knows_missing = library.booster, library.wrapped and not hints.xgboost_file
    types = booster.feature_types or ["q"] * len(names)
    saved = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    model = saved.get("gbtree", saved)["model"]
    hidden = not knows_missing and _met_missing_values(model.get("trees", ()))
    expected = dict.fromkeys(names, ColumnSpec("numbers", hidden_missing=hidden))
    if "c" in types:
        if not (trained := trained_categories(booster)):
            raise FlowshapError(
                "This XGBoost model has categorical features but does not record their "
                "categories. Train it on a frame with XGBoost 3.1 or later, or pass a function "
                "that encodes the columns, as module:name."
            )
        records = {
            n: own or [] for n, kind, own in zip(names, types, trained, strict=True) if kind == "c"
        }
        whole = {name: whole_labels(own) for name, own in records.items()}
        texts = distinct_texts(hints.sources, [name for name in whole if whole[name] is None])
        whole |= {
            name: mended_labels(name, records[name], own - {*hints.missing})
            for name, own in texts.items()
        }
        for name, levels in whole.items():
            expected[name] = ColumnSpec("labels", levels or (), category=True, closed=True)
    return expected


def _met_missing_values(trees: Iterable[dict[str, Any]]) -> bool:
    """Trained with none, every split on a number sends them the same way."""
    sides = set()
    for tree in trees:
        on_number = (np.array(tree["left_children"]) >= 0) & (np.array(tree["split_type"]) == 0)
        sides.update(np.array(tree["default_left"])[on_number].tolist())
    return len(sides) > 1


def _levels(levels: Iterable[Any]) -> tuple[Hashable, ...]:
    return tuple(pd.Index(levels).dropna().tolist())
