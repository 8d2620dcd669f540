"""CatBoost: numbers are cast to float32, and `x > border` goes right."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from flowshap.models.libraries.catboost_hashes import exported
from flowshap.models.trees.ensemble import UnsupportedTrees
from flowshap.models.trees.feeds import Feed
from flowshap.models.trees.readers.catboost_statistics import Inputs, Labels
from flowshap.models.trees.reading import Reading, join_trees
from flowshap.types import FloatArray, IntArray

_MOST_LEAVES = 4_000_000
"""Symmetric trees are spelt out node by node, at many times their saved size."""

Tree = tuple[IntArray, IntArray, FloatArray, FloatArray]
"""Each node's split (-1 at a leaf), left child (the right one follows it), values and cover."""


def read(model: Any, feeds: Sequence[Feed]) -> Reading:
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise UnsupportedTrees("CatBoost features of text or embeddings")
    if model.get_tree_leaf_counts().sum() > _MOST_LEAVES:
        raise UnsupportedTrees(f"over {_MOST_LEAVES:,} leaves")
    labels = Labels(model.get_cat_feature_indices(), feeds)
    saved = exported(model, labels.pool(len(feeds)))
    scale, bias = saved["scale_and_bias"]
    parts = [_symmetric(tree) for tree in saved.get("oblivious_trees", ())]
    parts += [_nested(tree, len(bias)) for tree in saved.get("trees", ())]
    split, left, value, cover = map(np.concatenate, zip(*parts, strict=True))
    inputs = Inputs(saved, labels, feeds)
    feature, border, missing_left = map(np.array, zip(*inputs.splits, (-1, 0.0, True), strict=True))
    trees = join_trees(
        np.array([len(part[0]) for part in parts]),
        feature=feature[split],
        threshold=border.astype(np.float32)[split],
        missing_left=missing_left[split],
        left=left,
        right=left + 1,
        value=scale * value,
        intercept=np.array(bias),
        cover=cover,
    )
    trees = replace(trees, symmetric="oblivious_trees" in saved)
    feeds = [feed.in_float32() for feed in feeds]
    if inputs.combined:
        return Reading(trees, feeds, lookups=inputs.lookups, levels=inputs.levels)
    feeds += [feed for lookup in inputs.lookups for feed in lookup.feeds(inputs.levels)]
    return Reading(trees, feeds, levels=inputs.levels)


def _symmetric(tree: dict[str, Any]) -> Tree:
    """Split i sets bit i of the leaf's number, so the last split is the root."""
    splits = (tree["splits"] or [])[::-1]
    n_leaves, widths = 2 ** len(splits), 2 ** np.arange(len(splits) + 1)
    leaves = np.reshape(tree["leaf_values"], (n_leaves, -1))
    return (
        np.repeat([*(split["split_index"] for split in splits), -1], widths),
        2 * np.arange(2 * n_leaves - 1) + 1,
        np.vstack([np.zeros((n_leaves - 1, leaves.shape[1])), leaves]),
        np.append(np.zeros(n_leaves - 1), tree.get("leaf_weights") or np.zeros(n_leaves)),
    )


def _nested(root: dict[str, Any], width: int) -> Tree:
    nodes, left = [root], []
    for node in nodes:
        left.append(len(nodes))
        if "split" in node:
            nodes += [node["left"], node["right"]]
    return (
        np.array([node["split"]["split_index"] if "split" in node else -1 for node in nodes]),
        np.array(left),
        np.array([np.full(width, node.get("value", 0.0)) for node in nodes]),
        np.array([node.get("weight", 0.0) for node in nodes]),
    )
