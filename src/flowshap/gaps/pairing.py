"""Pairs of people, one from each group."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from flowshap.gaps.populations import Populations
from flowshap.types import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class PeoplePairs:
    people: IntArray
    """Pairs x 2."""
    weights: FloatArray
    half: IntArray
    """Rounds alternate between two independent halves."""

    @classmethod
    def in_rounds(cls, people: Populations, n_rounds: int, random: np.random.Generator) -> Self:
        rounds = [_coupling(people, random) for _ in range(n_rounds)]
        pairs, weights = (np.concatenate(parts) for parts in zip(*rounds, strict=True))
        half = np.repeat(np.arange(n_rounds) % 2, [len(own) for own, _ in rounds])
        return cls(pairs, weights, half)

    @classmethod
    def drawn(cls, people: Populations, size: int, random: np.random.Generator) -> Self:
        """Of equal weight, and so without every person's own."""
        columns = []
        for side in people.sides:
            places = random.permutation((np.arange(size) + random.random()) / size)
            columns.append(side[np.cumsum(people.weights[side])[:-1].searchsorted(places)])
        return cls(np.column_stack(columns), np.full(size, 1 / size), np.zeros(size, dtype=np.intp))

    def __len__(self) -> int:
        return len(self.people)

    def __getitem__(self, part: slice) -> "PeoplePairs":
        return PeoplePairs(self.people[part], self.weights[part], self.half[part])


def _coupling(people: Populations, random: np.random.Generator) -> tuple[IntArray, FloatArray]:
    """Each group lies around a circle in random order, everyone on an arc as long as their weight,
    and those whose arcs overlap are a pair. Everyone then counts by exactly their weight, so the
    credits add up; and on average a pair has the product of its weights."""
    first, second = (random.permutation(side) for side in people.sides)
    uneven = all(np.ptp(people.weights[side]) for side in people.sides)
    turn = random.random() * uneven  # even weights need none, which halves their pairs
    ends = [np.cumsum(people.weights[side])[:-1] for side in (first, second)]
    cuts = np.sort(np.r_[0, ends[0], turn, (ends[1] + turn) % 1, 1])
    widths = np.diff(cuts)
    real = widths > 1e-6 * people.weights.min()
    middles = (cuts[:-1] + widths / 2)[real]
    pairs = np.c_[
        first[ends[0].searchsorted(middles)], second[ends[1].searchsorted((middles - turn) % 1)]
    ]
    return pairs, widths[real]
