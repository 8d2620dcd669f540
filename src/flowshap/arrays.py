"""Arrays as the kernels take them."""

import numpy as np

from flowshap.types import FloatArray


def plain(array: FloatArray) -> FloatArray:
    """Always the same kind of array, so that each kernel is compiled once."""
    array = np.ascontiguousarray(array, np.float64)
    return array if array.flags.writeable else array.copy()


def as_matrix(array: FloatArray) -> FloatArray:
    """A `plain` matrix, with the last axis as its columns."""
    return plain(array).reshape(-1, array.shape[-1])
