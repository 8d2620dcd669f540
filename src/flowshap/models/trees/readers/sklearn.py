"""scikit-learn: `x <= t` and a set of categories go left. Only the histogram boosters read
float64; the other trees cast their inputs to float32."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from flowshap.models.libraries.sklearn import category_encoder, targets_of
from flowshap.models.outputs import as_labels, kept_classes
from flowshap.models.trees.ensemble import Ensemble, UnsupportedTrees
from flowshap.models.trees.feeds import Feed
from flowshap.models.trees.reading import (
    CodeSets,
    Reading,
    by_output,
    join_trees,
    require_small_table,
)
from flowshap.types import AnyArray, FloatArray, IntArray

_HASHED = 2


def read_histogram_boosting(model: Any, feeds: Sequence[Feed]) -> Reading:
    predictors = [predictor for stage in model._predictors for predictor in stage]
    nodes, sizes = _joined([predictor.nodes for predictor in predictors])
    width = model.n_trees_per_iteration_
    on_set = (nodes["is_categorical"] == 1) & (nodes["is_leaf"] == 0)
    trees = join_trees(
        sizes,
        feature=np.where(nodes["is_leaf"], -1, nodes["feature_idx"].astype(np.int64)),
        threshold=np.where(on_set, np.nan, nodes["num_threshold"]),
        missing_left=nodes["missing_go_to_left"],
        left=nodes["left"],
        right=nodes["right"],
        value=by_output(nodes["value"], sizes, np.arange(len(sizes)) % width, width),
        intercept=np.ravel(model._baseline_prediction),
        cover=nodes["count"],
    )
    if model.is_categorical_ is None:
        return Reading(trees, feeds)
    bitsets = [predictor.raw_left_cat_bitsets for predictor in predictors]
    starts = np.cumsum([0, *map(len, bitsets[:-1])])
    words = np.concatenate(bitsets)[(np.repeat(starts, sizes) + nodes["bitset_idx"])[on_set]]
    # The categorical columns are moved to the front.
    inputs = _coded(model, feeds)
    inputs = [inputs[index] for index in np.argsort(~model.is_categorical_, kind="stable")]
    return Reading(trees, inputs, CodeSets.of_bitsets(np.flatnonzero(on_set), words))


def read_boosting(model: Any, feeds: Sequence[Feed]) -> Reading:
    if model.init not in (None, "zero"):
        raise UnsupportedTrees("an estimator as `init`")
    members, width = model.estimators_.ravel(), model.estimators_.shape[1]
    nodes, sizes = _joined([_nodes(member) for member in members])
    value = model.learning_rate * np.concatenate([tree.tree_.value[:, 0, 0] for tree in members])
    value = by_output(value, sizes, np.arange(len(sizes)) % width, width)
    intercept = model._raw_predict_init(np.zeros((1, model.n_features_in_), dtype=np.float32))[0]
    trees = _exact_trees(nodes, sizes, value, intercept)
    return Reading(trees, [feed.in_float32() for feed in feeds])


def read_forest(model: Any, feeds: Sequence[Feed]) -> Reading:
    """A forest, or one tree. A classifier's leaves hold probabilities, so neither has a link."""
    members = getattr(model, "estimators_", [model])
    nodes, sizes = _joined([_nodes(member) for member in members])
    value = np.concatenate([tree.tree_.value for tree in members])
    value = _of_kept_classes(model, value) if hasattr(model, "classes_") else value[:, :, 0]
    trees = _exact_trees(nodes, sizes, value / len(members), np.zeros(1))
    if getattr(model, "is_categorical_", None) is None:
        return Reading(trees, [feed.in_float32() for feed in feeds])
    inputs = [feed.in_float32() for feed in _coded(model, feeds)]
    on_set = (trees.feature >= 0) & model.is_categorical_[trees.feature]
    trees = replace(trees, threshold=np.where(on_set, np.nan, trees.threshold))
    return Reading(trees, inputs, sets=_forest_sets(nodes, np.flatnonzero(on_set), model))


def _of_kept_classes(model: Any, value: FloatArray) -> FloatArray:
    """From nodes x labels x classes to nodes x outputs."""
    seen = model.classes_ if model.n_outputs_ > 1 else [model.classes_]
    columns = [
        value[:, label, own.index(kept)] if kept in own else np.zeros(len(value))
        for label, (own, classes) in enumerate(
            zip(map(as_labels, seen), targets_of(model), strict=True)
        )
        for kept in kept_classes(classes)
    ]
    return np.column_stack(columns)


def _forest_sets(nodes: "_Fields", on_set: IntArray, model: Any) -> CodeSets:
    """Extra trees keep no set, but a seed: a code goes left if its hash with that is odd."""
    words = nodes["left_cat_bitset"][on_set]
    if not (nodes["split_kind"][on_set] == _HASHED).any():
        return CodeSets.of_bitsets(on_set, words)
    n_codes = max(map(len, model._categorical_encoder.categories_))
    require_small_table(len(on_set) * n_codes)
    mixed = words[:, :1] ^ np.arange(n_codes, dtype=np.uint32)
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1)):
        mixed = (mixed ^ (mixed >> shift)) * np.uint32(factor)
    rows, codes = np.nonzero(mixed & 1)
    return CodeSets(on_set[rows], codes)


def _nodes(member: Any) -> AnyArray:
    return np.asarray(member.tree_.__getstate__()["nodes"])


def _joined(records: list[AnyArray]) -> tuple["_Fields", IntArray]:
    return _Fields(records), np.array([len(tree) for tree in records])


@dataclass(frozen=True, eq=False)
class _Fields:
    """All trees' nodes. Only the fields that are asked for are copied."""

    records: list[AnyArray]

    def __getitem__(self, name: str) -> AnyArray:
        return np.concatenate([tree[name] for tree in self.records])


def _exact_trees(
    nodes: _Fields, sizes: IntArray, value: FloatArray, intercept: FloatArray
) -> Ensemble:
    return join_trees(
        sizes,
        feature=nodes["feature"],
        threshold=nodes["threshold"],
        missing_left=nodes["missing_go_to_left"],
        left=nodes["left_child"],
        right=nodes["right_child"],
        value=value,
        intercept=intercept,
        cover=nodes["weighted_n_node_samples"],
    )


def _coded(model: Any, feeds: Sequence[Feed]) -> list[Feed]:
    """Categories become their sorted positions, and unknown ones count as missing."""
    known = iter(category_encoder(model).categories_)
    return [
        feed.coded(next(known).tolist()) if categorical else feed
        for feed, categorical in zip(feeds, model.is_categorical_, strict=True)
    ]
