"""CatBoost's categorical inputs, as lookups. `catboost_hashes` says how its keys are made."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from flowshap.models.libraries.catboost_hashes import (
    NO_KEY,
    hashes_in,
    label_text,
    multipliers,
    table_keys,
)
from flowshap.models.trees.ensemble import UnsupportedTrees
from flowshap.models.trees.feeds import Feed
from flowshap.models.trees.levels import Levels
from flowshap.models.trees.lookups import Factor, Lookup
from flowshap.types import AnyArray, FloatArray


class Labels:
    """The text that CatBoost hashes for each level of each of its categorical features."""

    def __init__(self, features: Sequence[int], feeds: Sequence[Feed]) -> None:
        self.texts: dict[int, list[str | None]] = {}
        self.levels: dict[int, Levels] = {}
        for feature in features:
            feed = feeds[feature]
            if feed.levels is None:
                raise UnsupportedTrees("categories that its transformers make")
            texts = self.texts[feature] = list(
                map(label_text, feed.values(feed.levels.cells).tolist())
            )
            if None in texts[:-1]:
                raise UnsupportedTrees("labels that are neither text nor whole numbers")
            self.levels[feed.column] = replace(feed.levels, takes_missing=texts[-1] is not None)

    def pool(self, n_features: int) -> Any:
        """Rows that hold every label. Given them, CatBoost saves each one's hash with the model."""
        from catboost import Pool

        if not self.texts:
            return None
        distinct = list({text or "" for texts in self.texts.values() for text in texts})
        n_rows = -(-len(distinct) // len(self.texts))
        cells = np.zeros((n_rows, n_features), dtype=object)
        labels = np.resize(np.array(distinct, dtype=object), (n_rows, len(self.texts)))
        cells[:, list(self.texts)] = labels
        return Pool(cells, cat_features=list(self.texts), thread_count=1)


class Inputs:
    """What the model's splits read: its numeric features, and then the inputs of `lookups`."""

    def __init__(self, saved: dict[str, Any], labels: Labels, feeds: Sequence[Feed]) -> None:
        self._info, self._feeds = saved["features_info"], feeds
        hashes = hashes_in(saved)
        self._hashes = {
            feature: np.array([hashes[text or ""] for text in texts]).astype(np.int32)
            for feature, texts in labels.texts.items()
        }
        self.levels = dict(labels.levels)
        """Of the columns that are read by level."""
        self.lookups: list[Lookup] = []
        self.splits: list[tuple[int, float, bool]] = []
        """By the model's own numbers for them: the input, the border, and whether NaN goes left."""
        self.combined = any(len(ctr["elements"]) > 1 for ctr in self._listed("ctrs"))
        self._n_inputs = len(feeds)

        for index, described in enumerate(self._listed("float_features")):
            feature = described["flat_feature_index"]
            for border in described["borders"] or ():
                if self.combined and not _keeps_thresholds(feeds[feature]):
                    self._add_test({"float_feature_index": index, "border": border})
                else:
                    self.splits.append((feature, border, not _nan_is_above(described)))
        for index, described in enumerate(self._listed("categorical_features")):
            for value in described.get("values") or ():
                self._add_test({"cat_feature_index": index, "value": value})
        for name, ctrs in groupby(self._listed("ctrs"), lambda ctr: ctr["identifier"]):
            self._add_statistics(list(ctrs), saved["ctr_data"][name])

    def _add(self, lookup: Lookup, borders: list[list[float]]) -> None:
        self.lookups.append(lookup)
        for own in borders:
            self.splits += [(self._n_inputs, border, True) for border in own]
            self._n_inputs += 1

    def _add_test(self, element: dict[str, Any]) -> None:
        passed = np.ones(1, dtype=np.uint64)
        self._add(Lookup((self._factor(element, 1),), passed, np.array([[1.0, 0.0]])), [[0.5]])

    def _add_statistics(self, ctrs: list[dict[str, Any]], table: dict[str, Any]) -> None:
        elements, entries, stride = ctrs[0]["elements"], table["hash_map"], table["hash_stride"]
        factors = tuple(map(self._factor, elements, multipliers(len(elements))))
        keys = table_keys(table)
        order = np.argsort(keys)[: np.count_nonzero(keys != NO_KEY)]
        counts = np.array([[*entries[part::stride], 0] for part in range(1, stride)])
        values = np.array([_statistic(ctr, counts[:, np.append(order, -1)], table) for ctr in ctrs])
        self._add(Lookup(factors, keys[order], values), [ctr["borders"] or [] for ctr in ctrs])

    def _listed(self, name: str) -> list[dict[str, Any]]:
        return self._info.get(name) or []

    def _factor(self, element: dict[str, Any], multiplier: int) -> Factor:
        if "border" in element:
            factor = self._side(element)
        else:
            described = self._listed("categorical_features")[element["cat_feature_index"]]
            feature = described["flat_feature_index"]
            hashes = self._hashes[feature]
            codes = hashes == element["value"] if "value" in element else hashes
            factor = Factor(self._feeds[feature].column, codes, whole="value" not in element)
        return replace(factor, codes=factor.codes.astype(np.uint64) * np.uint64(multiplier))

    def _side(self, element: dict[str, Any]) -> Factor:
        described = self._listed("float_features")[element["float_feature_index"]]
        feed = self._feeds[described["flat_feature_index"]].in_float32()
        border = np.float32(element["border"])

        def above(cells: FloatArray) -> AnyArray:
            inputs = feed.numbers(cells)
            return np.where(np.isnan(inputs), _nan_is_above(described), inputs > border)

        if feed.last_cell and _keeps_thresholds(feed):
            threshold = feed.last_cell(np.array([border], dtype=np.float64))[0]
            return Factor(feed.column, np.arange(2), threshold, above(np.array([np.nan]))[0])
        if feed.levels is None:
            raise UnsupportedTrees("a combination of categories with a number that is recoded")
        return Factor(feed.column, above(self.levels.setdefault(feed.column, feed.levels).cells))


def _keeps_thresholds(feed: Feed) -> bool:
    return feed.last_cell is not None and not len(feed.cuts)


def _nan_is_above(described: dict[str, Any]) -> bool:
    return bool(described["nan_value_treatment"] == "AsTrue")


def _statistic(ctr: dict[str, Any], counts: AnyArray, table: dict[str, Any]) -> FloatArray:
    """`counts` has a line for each class of the target. CatBoost computes in float32."""
    kind, target = ctr["ctr_type"], ctr["target_border_idx"]
    if kind in ("Counter", "FeatureFreq"):
        hits, total = counts[0], table["counter_denominator"]
    elif kind in ("BinarizedTargetMeanValue", "FloatTargetMeanValue"):
        hits, total = counts
    else:
        hits = counts[target] if kind == "Buckets" else counts[target + 1 :].sum(axis=0)
        total = counts.sum(axis=0)
    names = "prior_numerator", "prior_denomerator", "shift", "scale"
    prior_hits, prior_total, shift, scale = (np.float32(ctr[name]) for name in names)
    share = (np.float32(hits) + prior_hits) / (np.float32(total) + prior_total)
    return np.asarray((share + shift) * scale, dtype=np.float64)
