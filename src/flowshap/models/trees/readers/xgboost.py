"""XGBoost: inputs are cast to float32, `x < t` goes left, and a set of categories goes right."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from flowshap.models.libraries.xgboost import (
    LOGARITHMIC,
    LOGISTIC,
    XGBoost,
    as_recorded,
    trained_categories,
)
from flowshap.models.trees.ensemble import Ensemble, UnsupportedTrees
from flowshap.models.trees.feeds import Feed, below
from flowshap.models.trees.reading import CodeSets, Reading, by_output, join_trees
from flowshap.types import AnyArray, FloatArray, IntArray

_NUMBER_TYPES = {b"d": ">f4", b"D": ">f8", b"U": "u1", b"i": "i1", b"I": ">i2", b"l": ">i4"}


def read(model: Any, feeds: Sequence[Feed]) -> Reading:
    library = XGBoost(model)
    booster, learner, wrapped = library.booster, library.learner, library.wrapped
    if learner["gradient_booster"]["name"] == "gblinear":
        raise UnsupportedTrees("a linear booster")
    if wrapped and booster.attr("best_iteration") is not None:
        booster = booster[: int(booster.attr("best_iteration")) + 1]
    saved = bytes(booster.save_raw("ubj"))
    if re.search(rb"size_leaf_vectorSL\0{7}(?!\x01[01])", saved):
        raise UnsupportedTrees("leaves that hold vectors")
    objective = learner["objective"]["name"]
    trees = _trees(saved, _intercept(learner["learner_model_param"], objective))
    sets = _sets(saved, trees.roots) if np.isnan(trees.threshold).any() else CodeSets()
    missing = model.missing if wrapped and model.missing is not None else np.nan
    inputs = _inputs(booster, feeds, float(np.float32(missing)))
    for index in np.unique(trees.feature[np.isnan(trees.threshold)]):
        codes = np.unique(sets.codes[trees.feature[sets.nodes] == index])
        inputs[index] = inputs[index].stepped(np.floor, below(np.append(codes, codes + 1.0)))
    return Reading(trees, inputs, sets, float(np.finfo(np.float32).eps))


def _arrays(saved: bytes, key: str) -> tuple[AnyArray, IntArray]:
    """Every array of numbers under `key` in the binary JSON, joined, and their lengths. Picking
    these out is several times faster than parsing the model as text."""
    parts = saved.split(_name(key) + b"[$")[1:]  # each goes on: type, "#L", length, numbers
    dtype = np.dtype(_NUMBER_TYPES.get(parts[0][:1] if parts else b"", ">i8"))
    lengths = np.frombuffer(b"".join([part[3:11] for part in parts]), ">i8").astype(np.int64)
    ends = (11 + lengths * dtype.itemsize).tolist()
    numbers = b"".join([part[11:end] for part, end in zip(parts, ends, strict=True)])
    return np.frombuffer(numbers, dtype), lengths


def _name(key: str) -> bytes:
    return b"L" + len(key).to_bytes(8) + key.encode()


def _scalars(saved: bytes, key: str) -> FloatArray:
    """The one list under `key`, in which each number carries its own type."""
    found, rest = saved.partition(_name(key) + b"[#L")[1:]
    if not found:
        return _arrays(saved, key)[0].astype(np.float64)
    numbers, position = [], 8
    for _ in range(int.from_bytes(rest[:8])):
        kind = _NUMBER_TYPES.get(rest[position : position + 1], ">i8")
        number = np.frombuffer(rest, kind, 1, position + 1)
        numbers.append(number[0])
        position += 1 + number.itemsize
    return np.array(numbers, dtype=np.float64)


def _trees(saved: bytes, intercept: FloatArray) -> Ensemble:
    left, sizes = _arrays(saved, "left_children")
    right = _arrays(saved, "right_children")[0]
    conditions = _arrays(saved, "split_conditions")[0].astype(np.float64)
    on_set = _arrays(saved, "split_type")[0] == 1
    drop_weights = _scalars(saved, "weight_drop")
    value = conditions * np.repeat(drop_weights, sizes) if len(drop_weights) else conditions
    several = len(intercept) > 1
    outputs = _scalars(saved, "tree_info") if several else np.zeros(len(sizes))
    trees = join_trees(
        sizes,
        feature=np.where(left < 0, -1, _arrays(saved, "split_indices")[0]),
        threshold=np.where(on_set, np.nan, below(conditions)),
        missing_left=(_arrays(saved, "default_left")[0] == 1) != on_set,
        left=np.where(on_set, right, left),
        right=np.where(on_set, left, right),
        value=by_output(value, sizes, outputs.astype(np.int64), len(intercept)),
        intercept=intercept,
        cover=_arrays(saved, "sum_hessian")[0],
    )
    # Pruning leaves behind leaves that nothing points to.
    reached = np.zeros(len(left) + 1, dtype=bool)
    reached[np.concatenate([trees.roots, trees.left, trees.right])] = True
    return replace(trees, value=trees.value * reached[:-1, None])


def _sets(saved: bytes, roots: IntArray) -> CodeSets:
    nodes, counts = _arrays(saved, "categories_nodes")
    nodes = np.repeat(nodes + np.repeat(roots, counts), _arrays(saved, "categories_sizes")[0])
    return CodeSets(nodes, _arrays(saved, "categories")[0].astype(np.int64))


def _inputs(booster: Any, feeds: Sequence[Feed], missing: float) -> list[Feed]:
    """A frame's categories are recoded to those of training, where the booster knows them."""
    inputs = list(feeds)
    framed = [index for index, feed in enumerate(feeds) if feed.categories is not None]
    trained = trained_categories(booster) if framed else []
    for index in framed:
        feed, known = feeds[index], trained[index] if trained else None
        labels = feed.categories or ()
        if known:
            # Labels that are cut alike all get the code of the first.
            codes = {own: code for code, own in reversed(list(enumerate(known)))}
            recorded = zip(labels, as_recorded(labels, feed.dense), strict=True)
            table = {label: codes.get(own, -1.0) for label, own in recorded}
            inputs[index] = feed.looked_up(table | dict.fromkeys([None, np.nan], np.nan), -1)
        else:
            inputs[index] = feed.coded(labels, unknown=-1)
    inputs = [feed.in_float32() for feed in inputs]
    return inputs if np.isnan(missing) else [f.missing_between(missing, missing) for f in inputs]


def _intercept(parameters: dict[str, str], objective: str) -> FloatArray:
    width = max(int(parameters["num_class"]), int(parameters["num_target"]))
    score = np.float32(json.loads(parameters["base_score"])) * np.ones(width)
    if objective in LOGISTIC:
        return np.log(score / (1 - score))
    return np.log(score) if objective in LOGARITHMIC else score
