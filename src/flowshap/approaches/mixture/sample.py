"""The background as a mixture is fitted to it: observations with states and complete scores."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from flowshap.approaches.base import Training
from flowshap.approaches.mixture.rules import find_blocks
from flowshap.approaches.shared.blocks import Member
from flowshap.approaches.shared.coding import ScoreCoding
from flowshap.approaches.shared.identities import find_identities
from flowshap.approaches.shared.transforms import (
    ColumnTransforms,
    MarginalTransform,
    normal_bins,
    redrawn_in_bins,
)
from flowshap.arrays import leading_output
from flowshap.data.holdout import hold_out
from flowshap.types import BoolArray, FloatArray, IntArray

FOLDS = 5

_POINT_MASS, _SPIKE = 0.1, 4
"""A point mass has this share of its column, and this many times that of the values beside it."""
_COARSE = 0.01
"""A value with this share of its column is a range of scores, not one."""
_MOST_COPIES = 8192
_MOST_SWEEPS, _SWEEP_WORK = 20, 3e8


def mixture_coding(training: Training, *, few_states: bool) -> ScoreCoding:
    """Labels in no order, blocks, gaps, two-valued columns and point masses are states.
    With `few_states`, for a single normal, the last two get scores."""
    rows, counts = training.background.rows, training.background.counts
    columns, transforms = [], {}
    for position, column in enumerate(training.columns):
        values, inverse = np.unique(rows[:, position], return_inverse=True)
        shares = np.bincount(inverse, counts).astype(float)
        is_state = np.isnan(values)
        present = np.where(is_state, 0, shares)
        if not few_states:
            beside = np.maximum(np.r_[0, present[:-1]], np.r_[present[1:], 0])
            is_state |= present >= np.maximum(_POINT_MASS * present.sum(), _SPIKE * beside)
        if column.kind == "unordered" or np.count_nonzero(~is_state) < 3 - few_states:
            columns.append(Member(position, values, np.empty((0, 2))))
        else:
            numbers = values[~is_state]
            columns.append(Member(position, values[is_state], numbers[None, [0, -1]]))
            transforms[position] = MarginalTransform.observed(numbers, shares[~is_state])
    blocks = find_blocks(training, columns)
    members = {member.column: member for block in blocks for member in block.members}
    states = {c.column: c.cells for c in columns if len(c.cells) and c.column not in members}
    columns = [members.get(own.column, own) for own in columns]
    scored = [own.column for own in columns if len(own.ranges)]
    scores = np.array(scored, np.intp), ColumnTransforms(tuple(transforms[c] for c in scored))
    identities = find_identities(training, columns, list(members))
    return ScoreCoding(training.encoder, *scores, states, {}, blocks, identities)


@dataclass(frozen=True, eq=False)
class Observations:
    scores: FloatArray
    states: IntArray
    """Observations x the columns and blocks that have states."""
    counts: FloatArray
    predictions: FloatArray
    folds: IntArray

    @classmethod
    def of(cls, training: Training, coding: ScoreCoding, random: np.random.Generator) -> Self:
        """In random order. A row that recurs is taken several times, with scores of their own."""
        background = training.background
        parts = hold_out(background, training.columns, [1 / FOLDS] * FOLDS, random)
        folds, rows = np.nonzero(parts)
        counts = parts[folds, rows]
        copies = np.maximum(counts * min(1, _MOST_COPIES / background.size) + 1e-6, 1).astype(int)
        taken = random.permutation(np.repeat(np.arange(len(rows)), copies))
        rows, counts = rows[taken], (counts / copies)[taken]
        scores, states = coding.encode(background.rows[rows])
        scores = _completed(scores, counts, random)
        predictions = training.predictions[rows, leading_output(training.predictions)]
        return cls(scores, states[:, coding.stated], counts, predictions, folds[taken])

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, part: slice | BoolArray) -> "Observations":
        return Observations(*(array[part] for array in vars(self).values()))


def _completed(scores: FloatArray, counts: FloatArray, random: np.random.Generator) -> FloatArray:
    """A score for each cell that has none, and one anywhere in its bin for each coarse value.
    They are drawn from the normal that fits the rest, by stochastic EM, which keeps correlations
    that filling in a mean or the bin's middle would weaken."""
    loose = {}
    for place, own in enumerate(scores.T):
        present = ~np.isnan(own)
        _, level = np.unique(own[present], return_inverse=True)
        shares = np.bincount(level, counts[present]).astype(float)
        cuts = np.r_[-np.inf, normal_bins(shares)[0], np.inf]
        ends = np.repeat([[-np.inf], [np.inf]], len(own), axis=1)
        ends[:, present] = cuts[level], cuts[level + 1]
        rough = ~present
        rough[present] = ((shares > _COARSE * shares.sum()) & (np.bincount(level) > 1))[level]
        if rough.any():
            loose[place] = np.flatnonzero(rough), ends[:, rough]
    scores, n = np.nan_to_num(scores), scores.shape[1]
    work = sum(len(at) for at, _ in loose.values()) * (n + 100)
    precision, ridge = np.eye(n), 1 + n / 4
    for _ in range(int(np.clip(_SWEEP_WORK / work, 2, _MOST_SWEEPS)) if loose else 0):
        for place, (at, ends) in loose.items():
            uniforms = random.random(len(at))
            scores[at, place] = redrawn_in_bins(scores[at].T, precision, place, ends, uniforms)
        scatter = (scores.T * counts) @ scores + ridge * np.eye(n)
        precision = np.linalg.inv(scatter / (counts.sum() + ridge))
    return scores
