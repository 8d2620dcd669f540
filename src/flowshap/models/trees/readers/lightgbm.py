"""LightGBM: inputs stay float64, and both `x <= t` and a set of categories go left."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from flowshap.models.libraries.lightgbm import LightGBM
from flowshap.models.trees.ensemble import UnsupportedTrees
from flowshap.models.trees.feeds import Feed, as_numbers, below
from flowshap.models.trees.reading import CodeSets, Reading, by_output, join_trees
from flowshap.types import AnyArray, FloatArray, IntArray

_ZERO = float(np.float32(1e-35))
"""In a dense matrix, LightGBM reads any number up to this size as 0."""

_ON_SET, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8


def read(model: Any, feeds: Sequence[Feed]) -> Reading:
    booster = LightGBM(model).booster
    text = booster.model_to_string().partition("\nend of trees")[0]
    if "\nis_linear=1" in text:
        raise UnsupportedTrees("linear leaves")
    leaves = _numbers(text, "num_leaves", np.int64)
    sizes, width = 2 * leaves - 1, booster.num_model_per_iteration()
    # Each tree's splits come first, then its leaves.
    is_split = np.repeat(np.tile([True, False], len(leaves)), np.c_[leaves - 1, leaves].ravel())

    def per_node(numbers: AnyArray, fill: int = 0) -> AnyArray:
        spread = np.full(len(is_split), fill, dtype=numbers.dtype)
        spread[is_split] = numbers
        return spread

    def children(key: str) -> IntArray:
        child = _numbers(text, key, np.int64)
        return per_node(np.where(child < 0, np.repeat(leaves - 1, leaves - 1) + ~child, child))

    feature = per_node(_numbers(text, "split_feature", np.int64), fill=-1)
    kind = per_node(_numbers(text, "decision_type", np.int64))
    threshold = per_node(_numbers(text, "threshold", np.float64))
    on_set, has_default = kind & _ON_SET > 0, kind & (_ZERO_IS_MISSING | _NAN_IS_MISSING) > 0
    value, cover = np.zeros((2, len(is_split)))
    value[~is_split] = _numbers(text, "leaf_value", np.float64)
    counts = _numbers(text, "leaf_count", np.float64)
    if len(counts) == leaves.sum():
        cover[~is_split] = counts
    if "\naverage_output\n" in text:
        value /= len(leaves) // width
    trees = join_trees(
        sizes,
        feature=feature,
        threshold=np.where(on_set, np.nan, _clear_of_zero(threshold, feeds[0].dense)),
        missing_left=~on_set & np.where(has_default, kind & _DEFAULT_LEFT > 0, threshold >= 0),
        left=children("left_child"),
        right=children("right_child"),
        value=by_output(value, sizes, np.arange(len(sizes)) % width, width),
        intercept=np.zeros(width),
        cover=cover,
    )
    sets = _sets(text, np.flatnonzero(on_set))
    inputs = _inputs(booster, feeds)
    for index in np.unique(feature[on_set]):
        codes = np.unique(sets.codes[feature[sets.nodes] == index])
        ends = np.append(below(np.append(codes, codes + 1.0)), -1)
        inputs[index] = inputs[index].stepped(lambda x: np.trunc(as_numbers(x)), ends)
    for index in np.unique(feature[~on_set & (kind & _ZERO_IS_MISSING > 0)]):
        inputs[index] = inputs[index].missing_between(-_ZERO, _ZERO)
    return Reading(trees, inputs, sets)


def _lines(text: str, key: str) -> list[str]:
    return re.findall(f"\n{key}=(.*)", text)


def _numbers(text: str, key: str, dtype: type) -> AnyArray:
    return np.fromstring(" ".join(_lines(text, key)).strip(), dtype, sep=" ")


def _clear_of_zero(threshold: FloatArray, dense: bool) -> FloatArray:
    beside = np.where(threshold < 0, below(-_ZERO), _ZERO)
    return np.where(dense & (np.abs(threshold) <= _ZERO), beside, threshold)


def _sets(text: str, nodes: IntArray) -> CodeSets:
    if not len(nodes):
        return CodeSets()
    bounds = [np.array(line.split(), dtype=np.int64) for line in _lines(text, "cat_boundaries")]
    lengths = np.concatenate([np.diff(tree) for tree in bounds])
    words = _numbers(text, "cat_threshold", np.int64)
    used = np.flatnonzero(words)
    bits = CodeSets.of_bitsets(used, words[used, None])
    ends = np.cumsum(lengths)
    owner = np.searchsorted(ends, bits.nodes, side="right")
    return CodeSets(nodes[owner], 32 * (bits.nodes - (ends - lengths)[owner]) + bits.codes)


def _inputs(booster: Any, feeds: Sequence[Feed]) -> list[Feed]:
    """A frame's category columns take, in order, the lists of categories met in training."""
    trained = iter(booster.pandas_categorical or ())
    return [
        feed if feed.categories is None else feed.coded(next(trained, feed.categories))
        for feed in feeds
    ]
