"""What a CatBoost model keeps of its labels.

A label is known by a 32-bit hash of its text. A split either tests for one hash, or compares a
statistic of the training rows (a "CTR") that share a row's labels in some columns, and its side of
some other splits. Those make a key, one after another: `key = M * (key + M * code)`, modulo 2^64.
"""

import json
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from numbers import Real
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from flowshap.types import AnyArray

_M = 0x4906BA494954CB65
NO_KEY = 2**64 - 1


def label_text(label: Any) -> str | None:
    """None for a label that CatBoost refuses."""
    if isinstance(label, str):
        return label
    if isinstance(label, bytes):
        return label.decode()
    whole = isinstance(label, Real | np.bool_) and not label % 1
    return str(int(label)) if whole else None


def exported(model: Any, pool: Any = None) -> Any:
    """With the hash of each label in `pool`."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json", pool=pool)
        return json.loads(path.read_bytes())


def hashes_in(saved: dict[str, Any]) -> dict[str, int]:
    listed = saved["features_info"].get("cat_features_hash") or ()
    return {entry["value"]: entry["hash"] for entry in listed}


def multipliers(n_elements: int) -> list[int]:
    """A key is the sum of its elements' codes, each times one of these."""
    return [pow(_M, n_elements - place + 1, 2**64) for place in range(n_elements)]


def table_keys(table: dict[str, Any]) -> AnyArray:
    """`NO_KEY` marks an empty place."""
    return np.array(list(map(int, table["hash_map"][:: table["hash_stride"]])), dtype=np.uint64)


@dataclass(frozen=True)
class _HashTable:
    """The hashes that a model holds for one feature. A hash is held if, times `multiplier`, it
    comes within `reach` of one of the ascending `keys`."""

    keys: AnyArray
    multiplier: int = 1
    reach: int = 0
    complete: bool = True

    def holds(self, hashes: AnyArray) -> list[bool | None]:
        low = hashes.astype(np.uint64) * np.uint64(self.multiplier) - np.uint64(self.reach)
        above = self.keys[np.searchsorted(self.keys, low) % len(self.keys)]
        absent = False if self.complete else None
        return [True if held else absent for held in above - low <= np.uint64(2 * self.reach)]


@dataclass(eq=False)
class Record:
    """Reads the model only when it is first asked, as that takes long."""

    model: Any

    @cached_property
    def tables(self) -> dict[int, _HashTable]:
        if self.model.get_text_feature_indices() or self.model.get_embedding_feature_indices():
            return {}  # CatBoost cannot export these
        saved = exported(self.model)
        features = saved["features_info"].get("categorical_features") or ()
        tables = {own["flat_feature_index"]: _table_of(own, saved) for own in features}
        return {feature: table for feature, table in tables.items() if table}


@dataclass(eq=False)
class HashedLabels:
    """A feature's labels, which cannot be listed but can be asked for."""

    record: Record
    feature: int
    _answers: dict[str | None, bool | None] = field(default_factory=lambda: {None: None})

    def met(self, labels: Sequence[Hashable]) -> list[bool | None]:
        """Whether the model was trained on each; None where it cannot tell."""
        texts = list(map(label_text, labels))
        if new := [text for text in set(texts) if text is not None and text not in self._answers]:
            table = self.record.tables.get(self.feature)
            answers = table.holds(_hashes(new)) if table else [None] * len(new)
            self._answers.update(zip(new, answers, strict=True))
        return [self._answers[text] for text in texts]


def _table_of(feature: dict[str, Any], saved: dict[str, Any]) -> _HashTable | None:
    """A statistic has a key for every label, where one-hot splits name only those they test."""
    if tested := feature.get("values"):
        return _HashTable(np.sort(np.array(tested).astype(np.uint64)), complete=False)
    ctrs = saved["features_info"].get("ctrs") or ()
    for ctr in sorted(ctrs, key=lambda ctr: len(ctr["elements"])):
        labels, sides = {}, np.zeros(1, dtype=np.uint64)
        for element, factor in zip(ctr["elements"], multipliers(len(ctr["elements"])), strict=True):
            if "border" in element or "value" in element:
                sides = np.append(sides, sides + np.uint64(factor))
            else:
                labels[element["cat_feature_index"]] = factor
        own = labels.pop(feature["feature_index"], None)
        if own is not None and len(labels) < 2:
            # With this label's part taken off a key, what is left is 0 or another 32-bit hash.
            inverse = pow(next(iter(labels.values()), 1), -1, 2**64)
            keys = table_keys(saved["ctr_data"][ctr["identifier"]])
            keys = (keys[keys != NO_KEY, None] - sides) * np.uint64(inverse)
            return _HashTable(np.unique(keys), own * inverse % 2**64, 2**31 * len(labels))
    return None


def _hashes(texts: Sequence[str]) -> AnyArray:
    from catboost import Pool

    pool = Pool([[text] for text in texts], cat_features=[0], thread_count=1)
    hashes = hashes_in(exported(_least_model(), pool))
    return np.array([hashes[text] for text in texts]).astype(np.int32)


@cache
def _least_model() -> Any:
    """CatBoost shows its hashes only in the export of a model, and any model will do."""
    from catboost import CatBoostRegressor

    model = CatBoostRegressor(1, verbose=False, allow_writing_files=False, thread_count=1)
    return model.fit([["a"], ["b"]], [0, 1], cat_features=[0])
