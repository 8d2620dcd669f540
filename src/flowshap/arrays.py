"""Small jobs on arrays that several packages share."""

from collections.abc import Iterator

import numpy as np

from flowshap.types import BoolArray, FloatArray, IntArray


def plain(array: FloatArray) -> FloatArray:
    """Always the same kind of array, so that each kernel is compiled once."""
    array = np.ascontiguousarray(array, np.float64)
    return array if array.flags.writeable else array.copy()


def as_matrix(array: FloatArray) -> FloatArray:
    """A `plain` matrix, with the last axis as its columns."""
    return plain(array).reshape(-1, array.shape[-1])


def leading_output(predictions: FloatArray) -> int:
    """The column that varies most."""
    return int(np.ptp(predictions, axis=0).argmax())


def first_occurrences(masks: BoolArray) -> tuple[IntArray, IntArray]:
    """Where each distinct mask first stands, in order, and which of those each mask is."""
    first, inverse = _distinct(masks)
    return np.sort(first), np.argsort(np.argsort(first))[inverse]


def by_pattern(masks: BoolArray) -> Iterator[tuple[IntArray, BoolArray]]:
    """For each distinct row of `masks`, where it occurs, and the row."""
    first, inverse = _distinct(masks)
    for pattern, row in enumerate(first):
        yield np.flatnonzero(inverse == pattern), masks[row]


def _distinct(masks: BoolArray) -> tuple[IntArray, IntArray]:
    packed = np.ascontiguousarray(np.packbits(masks, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    return np.unique(keys, return_index=True, return_inverse=True)[1:]
