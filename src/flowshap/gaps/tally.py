"""Sums of the pairs' credit, and the errors that follow from them.

A pair's credit is an effect of its first person, plus one of its second, plus a rest (a two-way
analysis of variance, here between clusters of people). Other people would bring other effects, so
their spread gives the error from sampling people. The rest is all that the pairings and orderings
leave to chance.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from flowshap.flow.fit_error import error_of_fit
from flowshap.gaps.pairing import PeoplePairs
from flowshap.gaps.populations import N_CLUSTERS, Populations
from flowshap.sampling.replicates import standard_error, student_factor
from flowshap.types import FloatArray

_BATCHES = 64
_RIDGE = 1e-10
_LEAST_SHARE = 0.1
"""Of the spread between resamplings, so much is put down to the data even if chance could explain
it."""


class RefitShifts(NamedTuple):
    """How each refit moves the terms."""

    shifts: FloatArray
    """Refits x terms x outputs."""
    noise: FloatArray
    """Their own variance, as they come from a sample of pairs."""
    resamplings: FloatArray
    """Clusters x refits."""


class GapErrors(NamedTuple):
    """Each is terms x outputs."""

    values: FloatArray
    chance: FloatArray
    """The standard error from the pairings, orderings and drawn noise."""
    data: FloatArray
    """That from the people and the fit together."""
    fit: FloatArray


class Tally:
    def __init__(self, people: Populations, terms: Callable[[FloatArray], FloatArray]) -> None:
        self._people, self._terms, self.n_pairs = people, terms, 0
        self._couplings = np.zeros((2, N_CLUSTERS, N_CLUSTERS))
        self._batches = np.zeros((_BATCHES, 4 * N_CLUSTERS))
        """Each batch of pairs' weight on each half's clusters of each group."""
        self._sums: FloatArray = np.zeros(())
        """For each half, group and cluster; then for each batch."""

    def add(self, pairs: PeoplePairs, credit: FloatArray) -> None:
        clusters, place = self._people.cluster[pairs.people].T, np.arange(len(pairs))
        cells = (2 * pairs.half + np.arange(2)[:, None]) * N_CLUSTERS + clusters
        batch = (self.n_pairs + place) % _BATCHES
        np.add.at(self._couplings, (pairs.half, *clusters), pairs.weights)
        np.add.at(self._batches, (batch, cells), pairs.weights)
        lines = np.r_[cells.ravel(), 4 * N_CLUSTERS + batch], np.tile(place, 3)
        shape = 4 * N_CLUSTERS + _BATCHES, len(pairs)
        onto_sums = sparse.csr_array((np.tile(pairs.weights, 3), lines), shape)
        summed = onto_sums @ credit.reshape(len(pairs), -1)
        summed = summed.reshape(-1, *credit.shape[1:])
        self._sums = np.add(summed, self._sums, out=summed)
        self.n_pairs += len(pairs)

    def errors(self, refits: RefitShifts | None) -> GapErrors:
        weights, n_rounds = self._people.cluster_weights, self._couplings.sum()
        sums = self._terms(self._sums) / n_rounds
        shape = sums.shape[1:]
        by_cluster, by_batch = np.split(sums.reshape(len(sums), -1), [-_BATCHES])
        halves = 2 * by_cluster.reshape(2, 2, N_CLUSTERS, -1)
        effects = np.array(list(map(_effects, 2 * self._couplings / n_rounds, halves)))
        means = halves[:, 0].sum(axis=1)
        fitted = (effects + means[:, None, None] / 2).reshape(4 * N_CLUSTERS, -1)
        freedom = 1 - 2 * np.count_nonzero(weights) / self.n_pairs
        chance = standard_error(by_batch - self._batches @ fitted / n_rounds) / np.sqrt(freedom)

        own, stray = (weights[..., None] * (effects[0] + sign * effects[1]) / 2 for sign in (1, -1))
        variance, noise = ((part.sum(axis=0) ** 2).sum(axis=0) for part in (own, stray))
        values, fit = means.mean(axis=0).reshape(shape), np.zeros(shape)
        widening: FloatArray | float = 1.0
        if refits:
            variance, widening = _with_refits(own, variance, weights, refits)
            fit = error_of_fit(values[None], refits.shifts[:, None], refits.noise[None])[0]
        data = np.sqrt(np.maximum(variance - noise, _LEAST_SHARE * variance)) * widening
        data = data.reshape(shape) * self._people.small_sample_factor
        return GapErrors(values, chance.reshape(shape), data, np.minimum(fit, data))


def _effects(coupling: FloatArray, sums: FloatArray) -> FloatArray:
    """Groups x clusters x terms, by least squares, each with a mean of 0."""
    weights = np.array([coupling.sum(axis=1), coupling.sum(axis=0)])
    roots = np.sqrt(weights)[..., None]
    scale = np.divide(1, roots, out=np.zeros(roots.shape), where=roots > 0)
    first, second = (sums - weights[..., None] * sums[0].sum(axis=0)) * scale
    link = coupling * scale[0] * scale[1].T
    normal = (1 + _RIDGE) * np.eye(len(link)) - link.T @ link + roots[1] * roots[1].T
    second = np.linalg.solve(normal, second - link.T @ first)
    return np.asarray(np.array([first - link @ second, second]) * scale)


def _with_refits(
    own: FloatArray, variance: FloatArray, weights: FloatArray, refits: RefitShifts
) -> tuple[FloatArray, FloatArray]:
    """The variance from the people and the fit together, and Student's factor for it.

    A resampling moves the mean over people and the fit at once, and the two often cancel. The
    people's part is known far better than a few resamplings tell, so it is their control variate.
    The refits' shifts are first shrunk by the share of them that is noise, which would else pass
    for such a cancelling.
    """
    factors = refits.resamplings / (weights @ refits.resamplings)[:, None] - 1
    people = np.einsum("gcr,gct->rt", factors, own)
    shifts, noise = refits.shifts.reshape(people.shape), refits.noise.ravel()
    spread = (shifts**2).mean(axis=0)
    signal = np.divide(spread - noise, spread, out=np.zeros(noise.shape), where=spread > noise)
    whole = people + signal * shifts
    size = (people**2).sum(axis=0)
    slope = np.divide((whole * people).sum(axis=0), size, out=np.ones(size.shape), where=size > 0)
    rest = ((whole - slope * people) ** 2).mean(axis=0) + signal * noise
    variance = slope**2 * variance + rest
    share = np.divide(rest, variance, out=np.zeros(rest.shape), where=variance > 0)
    return variance, 1 + share * (student_factor(len(people) - 1) - 1)
