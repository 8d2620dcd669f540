"""Coalitions chosen to tell most, for a game of few players whose worths are exact but dear.

Only the gap between a coalition's worth and its complement's matters to Shapley values. That gap
is taken for a linear trend plus a Gaussian process of interactions, which weaken with their order.
The estimate is the Shapley value of the surface through the known gaps (universal kriging).
"""

from dataclasses import dataclass
from functools import lru_cache
from math import comb
from typing import Self

import numpy as np

from flowshap.sampling.replicates import combine
from flowshap.seeds import generator
from flowshap.types import FloatArray, IntArray
from flowshap.values.coalitions import CoalitionSample

MOST_PLAYERS, MOST_COALITIONS = 14, 256
"""Later choices crowd into a few sizes, and then miss the error of a rule that counts words."""

_NAMES_STREAM = 41
_DECAY = 0.5
"""An interaction's variance over that of one with a player less."""
_WIDENING = 1.1
"""Real games are rougher in some places than in others, which the process does not foresee. This
factor on the errors was set on other sentences and games than the benchmark's."""
_TREND = 100.0
"""While pairs are chosen, this much variance stands in for an unknown linear trend."""


@dataclass(frozen=True, eq=False)
class KrigedSample(CoalitionSample):
    """The first half of `masks` is the second half's complement."""

    left_out: FloatArray
    """From the gaps, the total's first, to how far the others miss each, in standard deviations."""
    spread: FloatArray
    """Gaps x players: the part of a player's error that each of those misses stands for."""

    @staticmethod
    def fewest(n_players: int) -> int:
        return 4 * n_players

    @classmethod
    def draw(cls, n_players: int, n_coalitions: int, seed: int) -> Self:
        """The seed renames the players, so that no place in a text is favoured."""
        signs, weights, left_out, spread = _plan(n_players, n_coalitions // 2 + 1)
        names = generator(seed, _NAMES_STREAM).permutation(n_players)
        masks, halves = signs[1:, names] > 0, weights[:, names] / 2
        both = np.vstack([masks, ~masks]), np.vstack([halves[1:], -halves[1:]])
        return cls(*both, halves[0], left_out, spread[:, names])

    def contrasts(
        self, worth: FloatArray, total: FloatArray, noise: FloatArray, owner: IntArray
    ) -> FloatArray:
        gaps = np.vstack([total, np.subtract(*np.split(worth, 2))]) / 2
        return combine(self.spread, self.left_out @ gaps)


@lru_cache(maxsize=8)
def _plan(n: int, n_pairs: int) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    signs = _chosen(n, n_pairs)
    system = np.block([[_covariance(signs @ signs.T, n), signs], [signs.T, np.zeros((n, n))]])
    inverse, wanted = np.linalg.inv(system), np.vstack([_with_values(signs), 2 * np.eye(n)])
    solution, precision = inverse @ wanted, inverse[:n_pairs, :n_pairs]
    prior = sum(comb(n - 1, k - 1) * _DECAY**k * (2 / k) ** 2 for k in range(1, n + 1, 2))
    variance = np.maximum(prior - (solution * wanted).sum(axis=0), 0)
    weights = solution[:n_pairs]
    # A miss speaks for the unknown pairs of its own size, and so for fewer as that size fills up.
    sizes = ((n - np.abs(signs.sum(axis=1))) // 2).astype(int)
    available = np.array([comb(n, size) / (1 + (2 * size == n)) for size in sizes])
    spread = weights * np.sqrt(1 - np.bincount(sizes)[sizes] / available + 1e-3)[:, None]
    spread *= _WIDENING * np.sqrt(variance / (spread**2).sum(axis=0))
    return signs, weights, precision / np.sqrt(precision.diagonal())[:, None], spread


def _chosen(n: int, n_pairs: int) -> FloatArray:
    """One side of each pair, as 1 for present and -1 for absent. The full coalition and the single
    players come first, and then always the pair that most lowers the variance of the values."""
    shuffled = np.r_[0, 1 + generator(0, _NAMES_STREAM).permutation((1 << n - 1) - 1)]
    signs = 1.0 - 2 * (shuffled[:, None] >> np.arange(n) & 1)
    signs = signs[np.argsort(np.minimum(n - np.abs(signs.sum(axis=1)), 3), kind="stable")]
    shared = _with_values(signs) + 2 * _TREND * signs
    variance = np.full(len(signs), _covariance(np.array(n), n) + _TREND * n)
    factors, chosen = np.zeros((n_pairs, len(signs))), []
    for step in range(n_pairs):
        gains = np.einsum("cj,cj->c", shared, shared) / variance
        # Many pairs tie, and rounding must not decide between them.
        best = int((gains >= gains.max() * (1 - 1e-6)).argmax()) if step > n else step
        overlap = signs @ signs[best]
        own = _covariance(overlap, n) + _TREND * overlap - factors[:step, best] @ factors[:step]
        factors[step] = own / np.sqrt(own[best])
        shared -= np.outer(own, shared[best] / own[best])
        variance -= factors[step] ** 2
        variance[best] = np.inf
        chosen.append(best)
    return np.asarray(signs[chosen])


def _covariance(overlap: FloatArray, n: int) -> FloatArray:
    """Between two gaps, from the product of their signs."""
    agreed = np.arange(n + 1)
    table = (1 + _DECAY) ** agreed * (1 - _DECAY) ** (n - agreed)
    return np.asarray(((table - table[::-1]) / 2)[((n + overlap) // 2).astype(np.intp)])


def _with_values(signs: FloatArray) -> FloatArray:
    """Each gap's covariance with each player's value, by Owen's integral along the diagonal."""
    nodes, weights = np.polynomial.legendre.leggauss(signs.shape[1])
    factors = 1 + _DECAY * signs[..., None] * nodes
    return np.asarray(_DECAY * signs * ((factors.prod(axis=1, keepdims=True) / factors) @ weights))
