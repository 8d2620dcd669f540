"""Fitting several mixtures side by side, by expectation-maximisation.

A component's log density is linear in the *terms* of an observation: 1, its scores, their products
and its states. So each step is two matrix products.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from flowshap.approaches.mixture.sample import Observations
from flowshap.approaches.shared.coding import ScoreCoding
from flowshap.approaches.shared.layout import Components
from flowshap.types import FloatArray, IntArray

LEAST_VARIANCE = 1e-4

_BLOCK_ROWS, _BLOCK_CELLS, _KEPT_CELLS = 1024, 1 << 20, 1 << 24
_POOLED_ROWS = 4.0
_POOLED_PER_SCORE = 0.5
"""A component's covariance has this many observations' worth of the pooled one: the first, and the
second for each score."""
_MOST_EMPHASIS = 2
"""A block's state counts again for each number that it switches off or cuts, up to this many.
Components then keep its states apart, which is how such a number gets a normal for each."""
_ROWS_PER_STATE = 0.1
"""Its chances have this many observations' worth of the whole column's, for each state."""


class Members:
    def __init__(
        self, sizes: Sequence[int], everyone: Observations, coding: ScoreCoding, shrinkage: float
    ) -> None:
        """`sizes` are the members' components. Pooled covariances are shrunk to independence by
        the share `shrinkage`."""
        self._member = np.repeat(np.arange(len(sizes)), sizes)
        self._spans = [slice(e - n, e) for e, n in zip(np.cumsum(sizes), sizes, strict=True)]
        self._coding, self._shrinkage = coding, shrinkage
        n_states, n_scores = np.diff(coding.columns.first_state), len(coding.scored)
        each = np.repeat(everyone.counts, everyone.states.shape[1])
        counts = np.bincount(everyone.states.ravel(), each, coding.n_states)
        self._overall = np.maximum(counts / everyone.counts.sum(), 1e-30)[:, None]
        self._state_rows = _ROWS_PER_STATE * np.repeat(n_states, n_states)[:, None]
        extra = np.zeros(len(n_states))
        extra[len(extra) - len(coding.blocks) :] = [block.n_followers for block in coding.blocks]
        self._emphasis = np.repeat(np.minimum(extra, _MOST_EMPHASIS), n_states)[:, None]
        self._overall_masses = coding.masses(np.zeros((n_scores, 1)), np.eye(n_scores)[..., None])

    def single(self, data: Observations) -> Components:
        """One component takes no search."""
        identity = np.eye(data.scores.shape[1])
        covariance = (data.scores.T * data.counts) @ data.scores / data.counts.sum()
        covariance += self._shrinkage * (identity - covariance) + LEAST_VARIANCE * identity
        means = np.zeros((len(identity), 1))
        return Components(self._member, np.ones(1), means, covariance[..., None], self._overall)

    def start(self, data: Observations, random: np.random.Generator) -> Components:
        """Each component around one observation."""
        n, n_scores = len(self._member), data.scores.shape[1]
        seeds = self._seeds(data, random)
        chances = np.repeat(self._overall / 2, n, axis=1)
        chances[data.states[seeds].T, np.arange(n)] += 0.5
        covariances = np.repeat(np.eye(n_scores)[..., None], n, axis=2)
        return Components(self._member, np.ones(n), data.scores[seeds].T, covariances, chances)

    def improve(self, components: Components, data: Observations, n_steps: int) -> Components:
        terms = _DensityTerms(data, len(self._overall))
        for _ in range(n_steps):
            slopes, log_chances = _slopes(components), self._log_chances(components)
            log_chances += self._emphasis * np.log(components.chances)
            moments, states = np.zeros(slopes.shape), np.zeros(log_chances.shape)
            for part, products, indicators in terms:
                shares, _ = self._posterior(slopes @ products + (indicators @ log_chances).T)
                shares *= data.counts[part]
                moments += shares @ products.T
                states += indicators.T @ shares.T
            components = self._maximise(moments, states, data.scores.shape[1])
        return components

    def log_densities(self, components: Components, data: Observations) -> FloatArray:
        """2 x members x observations: of each as a whole, and of its states given its scores."""
        parts = []
        for _, of_scores, of_states in self._logs(components, data):
            whole = self._posterior(of_scores + of_states)[1]
            parts.append([whole, whole - self._posterior(of_scores)[1]])
        return np.dstack(parts)

    def mean_predictions(self, components: Components, data: Observations) -> FloatArray:
        sums = np.zeros((len(self._member), 2))
        for part, of_scores, of_states in self._logs(components, data):
            shares = self._posterior(of_scores + of_states)[0] * data.counts[part]
            sums += np.c_[shares @ data.predictions[part], shares.sum(axis=1)]
        return np.asarray(sums[:, 0] / sums[:, 1])

    def _seeds(self, data: Observations, random: np.random.Generator) -> IntArray:
        """Components that start with the same states may never part. So within a member, a pattern
        of states that is drawn again gives way to the commonest that was not drawn."""
        seeds = random.choice(len(data), len(self._member), p=data.counts / data.counts.sum())
        _, examples, patterns = np.unique(
            data.states, axis=0, return_index=True, return_inverse=True
        )
        commonest = np.argsort(-np.bincount(patterns, data.counts), kind="stable")
        for span in self._spans:
            drawn, firsts = np.unique(patterns[seeds[span]], return_index=True)
            repeats = np.delete(np.arange(span.start, span.stop), firsts)
            missed = commonest[~np.isin(commonest, drawn)][: len(repeats)]
            seeds[repeats[: len(missed)]] = examples[missed]
        return seeds

    def _logs(
        self, components: Components, data: Observations
    ) -> Iterator[tuple[slice, FloatArray, FloatArray]]:
        """Block by block, components x observations: the scores' and the states' part. A band only
        reshapes its number's density, so it counts with the scores."""
        slopes, log_chances = _slopes(components), self._log_chances(components)
        of_bands = np.where(self._overall_masses < 1, log_chances, 0)
        for part, products, indicators in _DensityTerms(data, len(self._overall)):
            of_scores = slopes @ products + (indicators @ of_bands).T
            yield part, of_scores, (indicators @ (log_chances - of_bands)).T

    def _log_chances(self, components: Components) -> FloatArray:
        masses = self._coding.masses(components.means, components.covariances)
        return np.asarray(np.log(components.chances / masses))

    def _posterior(self, logs: FloatArray) -> tuple[FloatArray, FloatArray]:
        densities = np.empty((len(self._spans), logs.shape[1]))
        for member, span in enumerate(self._spans):
            own = logs[span]
            peak = own.max(axis=0)
            own -= peak
            np.exp(np.maximum(own, -40, out=own), out=own)  # the floor keeps off slow denormals
            total = own.sum(axis=0)
            own *= 1 / total
            densities[member] = peak + np.log(total)
        return logs, densities

    def _maximise(self, moments: FloatArray, states: FloatArray, n_scores: int) -> Components:
        square = np.empty((len(moments), n_scores + 1, n_scores + 1))
        upper = np.triu_indices(n_scores + 1)
        square[:, upper[0], upper[1]] = square[:, upper[1], upper[0]] = moments
        counts, sums = square[:, 0, 0], square[:, 0, 1:]
        means = sums / (counts[:, None] + 0.01)
        scatter = square[:, 1:, 1:] - sums[:, :, None] * means[:, None]
        prior, identity = _POOLED_ROWS + _POOLED_PER_SCORE * n_scores, np.eye(n_scores)
        shares = np.empty(len(counts))
        for span in self._spans:
            pooled = scatter[span].sum(axis=0) / counts[span].sum()
            scatter[span] += prior * (pooled + self._shrinkage * (identity - pooled))
            shares[span] = (counts[span] + 0.01) / (counts[span] + 0.01).sum()
        covariances = scatter / (counts[:, None, None] + prior) + LEAST_VARIANCE * identity
        normals = means.T, covariances.transpose(1, 2, 0)
        usual = self._overall * self._coding.masses(*normals) / self._overall_masses
        chances = (states + self._state_rows * usual) / (counts + self._state_rows)
        return Components(self._member, shares, *normals, np.maximum(chances, 1e-30))


def _slopes(components: Components) -> FloatArray:
    """Components x terms: the log of share times density, less a constant."""
    covariances, means = components.covariances.transpose(2, 0, 1), components.means.T
    precisions, n = np.linalg.inv(covariances), means.shape[1] + 1
    square = np.zeros((len(means), n, n))
    square[:, 1:, 1:] = precisions * (np.eye(n - 1) / 2 - 1)
    square[:, 0, 1:] = pulls = np.einsum("kij,kj->ki", precisions, means)
    offsets = np.linalg.slogdet(covariances)[1] + (pulls * means).sum(axis=1)
    square[:, 0, 0] = np.log(components.shares) - offsets / 2
    return square[:, *np.triu_indices(n)]


class _DensityTerms:
    """Block by block: terms x observations of products, and observations x states of indicators.
    They are kept between passes where they fit in memory."""

    def __init__(self, data: Observations, n_states: int) -> None:
        self._data, self._n_states = data, n_states
        self._pairs = np.triu_indices(data.scores.shape[1] + 1)

    def __iter__(self) -> Iterator[tuple[slice, FloatArray, Any]]:
        fits = len(self._data) * len(self._pairs[0]) <= _KEPT_CELLS
        return iter(self._kept) if fits else self._blocks()

    @cached_property
    def _kept(self) -> list[tuple[slice, FloatArray, Any]]:
        return list(self._blocks())

    def _blocks(self) -> Iterator[tuple[slice, FloatArray, Any]]:
        from scipy.sparse import csr_array

        step = min(_BLOCK_ROWS, _BLOCK_CELLS // len(self._pairs[0]))
        for start in range(0, len(self._data), step):
            part = slice(start, start + step)
            scores, states = self._data.scores[part], self._data.states[part]
            padded = np.vstack([np.ones(len(scores)), scores.T])
            starts = np.arange(len(states) + 1) * states.shape[1]
            indicators = csr_array(
                (np.ones(states.size), states.ravel(), starts), (len(states), self._n_states)
            )
            yield part, padded[self._pairs[0]] * padded[self._pairs[1]], indicators
