"""Finding the blocks: columns of which one decides something about another.

Two columns are *tied* if their cells fall into groups that go together: a band and the range of
its number, or "no loan" and an amount of 0. A few exceptions do not undo a tie. They become rare
states of the block.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from flowshap.approaches.base import Training
from flowshap.approaches.mixture.one_hot import find_one_hot
from flowshap.approaches.shared.blocks import MOST_LEAD_RANGES, Member, TiedBlock, entropy
from flowshap.data.holdout import copies_of
from flowshap.types import BoolArray, FloatArray, IntArray

_MOST_COPIES, _MOST_OBSERVATIONS = 8192, 16384
_MOST_LEVELS, _MOST_NUMBERS_AS_LEVELS = 1024, 64
_LEAST_EVIDENCE, _SHORTEST_RUN = 10, 4
"""In observations: those outside a tie's largest group, and those in a range of its own."""
_LEAST_GAIN = 12.0
_RESOLVED = 0.75
"""Of two numbers that cut each other, one must have a range to itself for this share of values."""
_MOST_STATES, _MOST_COMMON_STATES, _MOST_GROWTH = 100, 32, 2.0
"""Each state needs rows of its own in every component, so a tie may not multiply them."""


@dataclass(frozen=True, eq=False)
class _RankedVariable:
    """A column, or the one-hot columns of a label."""

    members: tuple[Member, ...]
    values: FloatArray
    """The distinct ones: ascending, and NaN last."""
    ranks: IntArray
    """Each row's place among those."""
    scored: BoolArray
    """Beside `values`."""

    @classmethod
    def of(cls, members: list[Member], cells: FloatArray) -> "_RankedVariable":
        values, ranks = np.unique(cells, return_inverse=True)
        scored = np.isfinite(values) & ~np.isin(values, members[0].cells)
        return cls(tuple(members), values, ranks, scored & bool(len(members[0].ranges)))

    @cached_property
    def levels(self) -> IntArray:
        """Of each value, as a label. If the numbers are many, they share one."""
        together = self.scored & (self.scored.sum() > _MOST_NUMBERS_AS_LEVELS)
        return np.where(together, 0, np.cumsum(~together) - 1 + together.any())

    @property
    def gap(self) -> int:
        """The level of a missing cell, or -1."""
        return int(self.levels[-1]) if np.isnan(self.values[-1]) else -1

    def cuts(self, groups: IntArray, copies: IntArray) -> set[int] | None:
        """The values at which the rows' group changes, or None if it changes too often."""
        kept = self.scored[self.ranks] & (groups >= 0)
        if not kept.any() or not np.ptp(groups[kept]):
            return set()
        width = groups.max() + 1
        pairs, inverse = np.unique((self.ranks * width + groups)[kept], return_inverse=True)
        counts = np.bincount(inverse, copies[kept])
        commonest = np.lexsort([-counts, pairs // width])
        commonest = commonest[_starts(pairs[commonest] // width)]
        ranks, own = np.divmod(pairs[commonest], width)
        runs = _starts(own)
        runs = runs[np.add.reduceat(counts[commonest], runs) >= _SHORTEST_RUN]
        cuts = ranks[runs[_starts(own[runs])]][1:]
        long = np.add.reduceat(counts[commonest], _starts(own)) >= _SHORTEST_RUN
        simple = len(cuts) <= 2 * len(np.unique(own)) and long.any()
        return set(cuts.tolist()) if simple else None

    def classes(self, cuts: set[int]) -> IntArray:
        """Of each row."""
        ranges = len(self.values) + np.searchsorted(sorted(cuts), self.ranks, "right")
        return _joint(np.where(self.scored[self.ranks], ranges, self.ranks))

    def cut_at(self, cuts: frozenset[int]) -> tuple[Member, ...]:
        if not cuts:
            return self.members
        numbers = self.values[self.scored]
        starts = np.r_[0, numbers.searchsorted(self.values[sorted(cuts)])]
        ranges = np.c_[numbers[starts], numbers[np.roll(starts, -1) - 1]]
        return (replace(self.members[0], ranges=ranges),)


class _Tie(NamedTuple):
    evidence: float
    pair: tuple[int, int]
    groups: IntArray
    """Of the second variable's levels."""
    without_gaps: bool


class _Tied(NamedTuple):
    cuts: dict[int, frozenset[int]]
    """By variable."""
    states: IntArray
    """Of each row."""


def find_blocks(training: Training, columns: list[Member]) -> list[TiedBlock]:
    """`columns` hold each column's states, and all its other cells as one range."""
    rows, weights = training.background.rows, training.background.weights
    variables = _variables(training, columns)
    copies = copies_of(training.background, training.columns)
    copies = np.ceil(copies * min(1, _MOST_COPIES / copies.sum())).astype(np.intp)
    tied = [_Tied({i: frozenset()}, own.classes(set())) for i, own in enumerate(variables)]
    least_gain = _LEAST_GAIN + 2 * np.log(len(variables))
    for tie in sorted(_ties(variables, copies), key=lambda tie: -tie.evidence):
        i, j = tie.pair
        first, second = variables[i], variables[j]
        groups = tie.groups[second.levels][second.ranks]
        groups[np.isnan(first.values)[first.ranks] & tie.without_gaps] = -1
        left, right = first.cuts(groups, copies), second.cuts(groups, copies)
        if left is None or right is None:
            continue
        # Two numbers that merely rise together leave chance cuts, and their scores serve better.
        if left and 0 < len(right) < _RESOLVED * (second.scored.sum() - 1):
            continue
        if tied[i] is tied[j] and left <= tied[i].cuts[i] and right <= tied[j].cuts[j]:
            continue
        classes = first.classes(left), second.classes(right)
        if _gain(classes, groups, copies, len(left) + len(right)) < least_gain:
            continue
        parts = (
            _Tied(
                tied[own].cuts | {own: tied[own].cuts[own] | cuts}, _joint(tied[own].states, label)
            )
            for own, cuts, label in zip(tie.pair, (left, right), classes, strict=True)
        )
        if both := _merged(next(parts), next(parts), weights):
            for own in both.cuts:
                tied[own] = both
    return [
        _block([(variables[i], cuts) for i, cuts in sorted(part.cuts.items())], rows)
        for first, part in enumerate(tied)
        if first == min(part.cuts) and len(part.cuts) + len(variables[first].members) > 2
    ]


def _variables(training: Training, columns: list[Member]) -> list[_RankedVariable]:
    rows, variables, flags = training.background.rows, [], set()
    for block in find_one_hot(training.background):
        members = [Member(c, np.unique(rows[:, c]), np.empty((0, 2))) for c in block]
        label = _joint(*(member.classes(rows) for member in members))
        variables.append(
            _RankedVariable.of(members, np.where(np.isnan(rows[:, block[0]]), np.nan, label))
        )
        flags |= set(block)
    plain = [own for own in columns if own.column not in flags]
    return variables + [_RankedVariable.of([own], rows[:, own.column]) for own in plain]


def _ties(variables: list[_RankedVariable], copies: IntArray) -> Iterator[_Tie]:
    """Sort by one variable, and see which levels of another never mingle. Gaps that fall at random
    would hide that, so a pair with gaps is tried without them too."""
    from flowshap.approaches.mixture.rule_kernels import group_levels

    # Shuffled, as the rows come in order of prediction. No result should hang on the seed.
    taken = np.random.default_rng(0).permutation(np.repeat(np.arange(len(copies)), copies))
    taken = taken[:_MOST_OBSERVATIONS]
    labels = []
    for j, own in enumerate(variables):
        if 0 < own.levels.max() < _MOST_LEVELS:
            codes = own.levels[own.ranks[taken]].astype(np.int16)
            labels.append((j, codes, np.bincount(codes, minlength=own.levels.max() + 1), own.gap))
    for i, own in enumerate(variables if labels else []):
        # The numbers stand together, and each state apart.
        keys = (own.ranks + len(own.values) * ~own.scored[own.ranks])[taken]
        order = keys.argsort(kind="stable")
        runs = np.maximum(keys[order], len(own.values) - 1)
        joined, present = np.r_[False, runs[1:] == runs[:-1]], ~np.isnan(own.values[own.ranks])
        n_present, own_gap = np.count_nonzero(present[taken]), own.gap
        for j, codes, counts, gap in labels:
            for without_gaps in (False, True)[: (i != j) * (1 + (max(gap, own_gap) >= 0))]:
                end, skipped = (n_present, gap) if without_gaps else (len(order), -1)
                groups, evidence = group_levels(order[:end], joined, codes, counts, skipped)
                if evidence >= _LEAST_EVIDENCE:
                    yield _Tie(evidence, (i, j), groups, without_gaps)


def _gain(
    classes: tuple[IntArray, IntArray], groups: IntArray, copies: IntArray, n_cuts: int
) -> float:
    """The log likelihood that a tie gains, less what it takes to describe it."""
    counts = copies * (groups >= 0)
    n, n_groups = counts.sum(), len(np.unique(groups[groups >= 0]))
    first, second, both = (entropy(own, counts / n) for own in (*classes, _joint(*classes)))
    n_classes = classes[0].max() + classes[1].max() + 2
    return float(n * (first + second - both) - n_classes * np.log(n_groups) - n_cuts * np.log(n))


def _merged(first: _Tied, second: _Tied, weights: FloatArray) -> _Tied | None:
    states = _joint(first.states, second.states)
    common, *each = (np.exp(entropy(s, weights)) for s in (states, first.states, second.states))
    most = max(_MOST_STATES, 2 * first.states.max(), 2 * second.states.max())
    most_common = min(_MOST_GROWTH * max(each), max(_MOST_COMMON_STATES, 1.2 * max(each)))
    if states.max() > most or common > most_common:
        return None
    cuts = {i: own | first.cuts.get(i, own) for i, own in second.cuts.items()}
    return _Tied(first.cuts | cuts, states)


def _block(parts: list[tuple[_RankedVariable, frozenset[int]]], rows: FloatArray) -> TiedBlock:
    """The number with most ranges leads. Another that the states then settle needs no score."""
    parts.sort(
        key=lambda part: (-(len(part[1]) < MOST_LEAD_RANGES) * len(part[1]), -part[0].scored.sum())
    )
    members = [member for variable, cuts in parts for member in variable.cut_at(cuts)]
    for place, member in enumerate(members):
        if place and len(members[0].ranges) > 1 and not np.ptp(member.ranges, axis=1).any():
            cells = np.unique(member.ends[:, 0])
            members[place] = Member(member.column, cells, np.empty((0, 2)))
    return TiedBlock.of(members, rows)


def _joint(*labels: IntArray) -> IntArray:
    """A number for each combination that occurs, counted from 0."""
    joint = np.zeros_like(labels[0])
    for label in labels:
        joint = np.unique(joint * (label.max() + 1) + label, return_inverse=True)[1]
    return joint


def _starts(labels: IntArray) -> IntArray:
    """Of the runs of equal labels."""
    return np.flatnonzero(np.diff(labels, prepend=-1))
