"""The contract between a game and an estimator."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from flowshap.types import AnyArray, BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Coalitions:
    """A request to bring each replicate of each coalition from `start` to `stop` draws. A later
    request lists the earlier coalitions first, and may add more."""

    masks: BoolArray
    """Coalitions x players."""
    replicates: IntArray
    start: IntArray
    stop: IntArray

    @cached_property
    def first(self) -> IntArray:
        """Where each coalition's replicates begin, in a list of all."""
        return np.cumsum(self.replicates) - self.replicates

    @cached_property
    def sizes(self) -> IntArray:
        return np.asarray(np.count_nonzero(self.masks, axis=1))

    def mean(self, worths: FloatArray) -> FloatArray:
        """From replicates x rows x outputs to coalitions x rows x outputs."""
        return np.asarray(np.add.reduceat(worths, self.first) / self.replicates[:, None, None])

    def deviations(self, worths: FloatArray) -> FloatArray:
        return worths - np.repeat(self.mean(worths), self.replicates, axis=0)

    def variance(self, worths: FloatArray) -> FloatArray:
        """That of each coalition's mean."""
        degrees = np.maximum(self.replicates - 1, 1)[:, None, None]
        return np.asarray(self.mean(self.deviations(worths) ** 2) / degrees)


class Game(Protocol):
    """The coalitions' worths for some rows, measured from the empty coalition's."""

    @property
    def total(self) -> FloatArray:
        """The full coalition's worth: rows x outputs."""

    @property
    def exact(self) -> BoolArray:
        """For each row, whether all of its worths so far were computed and not drawn."""

    def play(self, coalitions: Coalitions, active: IntArray) -> tuple[FloatArray, IntArray]:
        """Independent replicates of each coalition's worth, from all draws so far, as replicates x
        active rows x outputs; and the model rows that this call spent on each row."""


def grown(array: AnyArray, length: int) -> AnyArray:
    """With zeros added on the first axis, for the coalitions that a request adds."""
    added = np.zeros((length - len(array), *array.shape[1:]), dtype=array.dtype)
    return np.concatenate([array, added]) if len(added) else array
