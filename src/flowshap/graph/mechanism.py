"""What a mechanism is: a function from a node's parents to its value or its levels' chances."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from flowshap.data.columns import Storage
from flowshap.data.schema import Column
from flowshap.graph.noise import AdditiveNoise, GumbelMaxNoise, NoiseLaw, OrdinalNoise
from flowshap.types import FloatArray, Name


@dataclass(frozen=True, eq=False)
class Rule:
    """A mechanism that is ready to run."""

    predict: Callable[[FloatArray], FloatArray]
    """From rows x parents (encoded) to rows x 1, or rows x levels."""
    law: NoiseLaw
    slopes: FloatArray | None = None
    """Set if `predict` is linear in parents that are present and hold no new label."""


class Mechanism(Protocol):
    def bind(self, node: Column, parents: Sequence[Column], sample: FloatArray) -> Rule:
        """Get ready for columns that may have gained labels since the fit. `sample` holds some
        real rows of the parents."""


def plain_column(name: Name, labels: tuple[str, ...] | None = None) -> Column:
    """For a variable that is in no frame."""
    if labels is None:
        return Column(name, "numeric", (), None, Storage(np.dtype(np.float64)))
    levels = tuple(map(float, range(len(labels))))
    return Column(name, "unordered", levels, labels, Storage(np.dtype(object)))


def law_for(node: Column, levels: Sequence[float] | FloatArray | None) -> NoiseLaw:
    """The law for a regression or, given the `levels` that it tells apart, a classifier."""
    if levels is None:
        return AdditiveNoise()
    ordered = node.kind == "ordered" or len(levels) <= 2
    return (OrdinalNoise if ordered else GumbelMaxNoise)(np.array(levels, dtype=np.float64))


def all_chances(chances: FloatArray) -> FloatArray:
    """A binary classifier gives one probability; the laws take both."""
    return np.c_[1 - chances, chances] if chances.shape[1] == 1 else chances
