"""Columns that a rule ties together, such as a number and its band, or a label's one-hot flags.

A block is modelled as one label. Its states are the combinations of its members' classes that
occur, so no draw breaks the rule, whichever members are known.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flowshap.approaches.shared.layout import FAR, Blocks
from flowshap.approaches.shared.transforms import MarginalTransform
from flowshap.types import AnyArray, BoolArray, FloatArray, IntArray

MOST_LEAD_RANGES = 64


@dataclass(frozen=True, eq=False)
class Member:
    """A column's *classes* are some single cells, and then ranges of the cells that have scores."""

    column: int
    cells: FloatArray
    """Ascending, and NaN last."""
    ranges: FloatArray
    """Ascending: the lowest and the highest cell of each."""

    @property
    def ends(self) -> FloatArray:
        """Each class's lowest and highest cell."""
        return np.vstack([np.c_[self.cells, self.cells], self.ranges])

    def classes(self, rows: FloatArray, seen: BoolArray | None = None) -> IntArray:
        """-1 for a cell unlike any in the fit. A number between two ranges joins the nearer."""
        own = rows[:, self.column]
        place = self.cells.searchsorted(own)
        borders = self.ranges[:-1, 1] / 2 + self.ranges[1:, 0] / 2
        ranged = (np.isfinite(own) if seen is None else seen[:, self.column]) & bool(
            len(self.ranges)
        )
        others = np.where(ranged, len(self.cells) + borders.searchsorted(own), -1)
        return np.where(self.cells.searchsorted(own, "right") > place, place, others)

    def score_ends(self, transform: MarginalTransform | None) -> FloatArray:
        """Each class's lowest and highest score. A single cell leaves the score free."""
        ends = np.tile([-FAR, FAR], (len(self.cells) + len(self.ranges), 1))
        if transform:
            cuts = transform.scores[2 * transform.values.searchsorted(self.ranges[1:, 0])]
            ends[len(self.cells) : -1, 1] = ends[len(self.cells) + 1 :, 0] = cuts
        return ends


@dataclass(frozen=True, eq=False)
class TiedBlock:
    members: tuple[Member, ...]
    classes: AnyArray
    """States x members, in ascending order."""

    @classmethod
    def of(cls, members: Sequence[Member], rows: FloatArray) -> "TiedBlock":
        classes = np.array([member.classes(rows) for member in members]).T
        _, first = np.unique(_keys(classes), return_index=True)
        return cls(tuple(members), classes[first].astype(np.int32))

    @property
    def led(self) -> bool:
        """Whether the first member is a *lead*: a number whose score decides among the states, so
        that the block follows other numbers as smoothly as that one does."""
        return 1 < len(self.members[0].ranges) <= MOST_LEAD_RANGES

    @property
    def n_followers(self) -> int:
        """The members with scores, but for the lead."""
        return sum(len(member.ranges) > 0 for member in self.members[self.led :])

    def states(self, rows: FloatArray) -> IntArray:
        """-1 for a combination that does not occur."""
        keys = _keys(np.array([member.classes(rows) for member in self.members]).T)
        place = np.minimum(self._keys.searchsorted(keys), len(self._keys) - 1)
        return np.where(self._keys[place] == keys, place, -1)

    def information(self, rows: FloatArray, weights: FloatArray) -> float:
        """The log likelihood that a row gains by the block, over independent members."""
        states = self.states(rows)
        apart = [entropy(own[states], weights) for own in self.classes.T]
        return sum(apart) - entropy(states, weights)

    @cached_property
    def _keys(self) -> AnyArray:
        return _keys(self.classes)


def entropy(labels: AnyArray, weights: FloatArray) -> float:
    shares = np.bincount(labels, weights)
    return float(-shares @ np.log(np.maximum(shares, 1e-300)))


def packed(blocks: Sequence[TiedBlock], transforms: dict[int, MarginalTransform]) -> Blocks:
    """`transforms` are by column."""
    members = [member for block in blocks for member in block.members]
    first_class = np.cumsum([0, *(len(member.ends) for member in members)])
    of_states = [own for block in blocks for own in block.classes.T]
    class_of = [first + own for first, own in zip(first_class, of_states, strict=False)]
    bits = np.zeros((first_class[-1], max(map(len, class_of), default=0) // 64 + 1), np.uint64)
    for own in class_of:
        word, bit = np.divmod(np.arange(len(own), dtype=np.uint64), np.uint64(64))
        np.bitwise_or.at(bits, (own, word), np.uint64(1) << bit)
    score_ends = [member.score_ends(transforms.get(member.column)) for member in members]
    return Blocks(
        np.cumsum([0, *(len(block.members) for block in blocks)]),
        np.array([block.led for block in blocks], dtype=bool),
        np.array([member.column for member in members], dtype=np.intp),
        np.array([len(member.ranges) for member in members], dtype=np.intp),
        first_class,
        np.cumsum([0, *map(len, class_of)]),
        np.concatenate([np.empty(0, np.intp), *class_of]),
        bits,
        np.vstack([np.empty((0, 2)), *(member.ends for member in members)]),
        np.vstack([np.empty((0, 2)), *score_ends]),
    )


def _keys(classes: AnyArray) -> AnyArray:
    """One for each line, which sort as the lines do."""
    lines = np.ascontiguousarray(classes + 1, dtype=">u4")
    return lines.view(f"V{4 * lines.shape[1]}").ravel()
