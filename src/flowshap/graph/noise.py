"""How a node's value comes from its mechanism's output and its noise.

Each law can infer, from an observed value and the mechanism's output for the same row, the noise
that reproduces it, and can apply that noise to another output. A value that the mechanism could
not have produced (missing, or a level that it never saw) travels with the noise.

Outputs and noise have one more axis than values, the last.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from flowshap.types import BoolArray, FloatArray, IntArray

_SMALLEST_PROBABILITY = 1e-12


class NoiseLaw(Protocol):
    @property
    def n_uniforms(self) -> int:
        """How many random numbers `estimate_noise` takes; 0 if the noise is determined."""

    def estimate_noise(
        self, observed: FloatArray, fitted: FloatArray, uniforms: FloatArray
    ) -> FloatArray: ...

    def apply(self, fitted: FloatArray, noise: FloatArray) -> FloatArray: ...


class AdditiveNoise:
    """The noise is the residual."""

    n_uniforms = 0

    def estimate_noise(
        self, observed: FloatArray, fitted: FloatArray, uniforms: FloatArray
    ) -> FloatArray:
        return np.stack([observed, fitted[..., 0]], axis=-1)

    def apply(self, fitted: FloatArray, noise: FloatArray) -> FloatArray:
        # Shifting the observed value, rather than adding a residual, returns it to the last bit
        # when the parents have not moved. A model may well have a threshold there.
        observed, own = noise[..., 0], noise[..., 1]
        shift = fitted[..., 0] - own
        shift[(np.abs(shift) <= 1e-14 * np.abs(own)) | np.isnan(own)] = 0
        return observed + shift


class LabelOverride:
    """For a rule that gives labels: a row that breaks the rule keeps its own label."""

    n_uniforms = 0

    def estimate_noise(
        self, observed: FloatArray, fitted: FloatArray, uniforms: FloatArray
    ) -> FloatArray:
        return np.stack([observed, observed != fitted[..., 0]], axis=-1)

    def apply(self, fitted: FloatArray, noise: FloatArray) -> FloatArray:
        return np.where(noise[..., 1], noise[..., 0], fitted[..., 0])


@dataclass(frozen=True, eq=False)
class OrdinalNoise:
    """For ordered levels: a uniform inside the level's part of the cumulative distribution."""

    levels: FloatArray
    n_uniforms = 1

    def estimate_noise(
        self, observed: FloatArray, fitted: FloatArray, uniforms: FloatArray
    ) -> FloatArray:
        level, known = _locate(observed, self.levels)
        shares = _probabilities(fitted)
        upper = np.take_along_axis(shares.cumsum(axis=-1), level, axis=-1)
        quantile = upper - uniforms * np.take_along_axis(shares, level, axis=-1)
        return np.stack([observed, known, quantile[..., 0]], axis=-1)

    def apply(self, fitted: FloatArray, noise: FloatArray) -> FloatArray:
        bounds = _probabilities(fitted).cumsum(axis=-1)[..., :-1]
        level = np.count_nonzero(bounds < noise[..., 2:], axis=-1)
        return np.where(noise[..., 1], self.levels[level], noise[..., 0])


@dataclass(frozen=True, eq=False)
class GumbelMaxNoise:
    """For unordered levels: each has an exponential clock that runs at its probability, and the
    first to ring wins. This is the Gumbel-max trick without the logarithms."""

    levels: FloatArray

    @property
    def n_uniforms(self) -> int:
        return len(self.levels)

    def estimate_noise(
        self, observed: FloatArray, fitted: FloatArray, uniforms: FloatArray
    ) -> FloatArray:
        from flowshap.graph.noise_kernels import set_clocks

        level, known = _locate(observed, self.levels)
        noise = np.empty((*observed.shape, 2 + len(self.levels)))
        noise[..., 0], noise[..., 1] = observed, known
        waits = np.negative(np.log(uniforms), out=np.empty(fitted.shape))
        set_clocks(level.ravel(), _rows(fitted), _rows(waits), _SMALLEST_PROBABILITY, _rows(noise))
        return noise

    def apply(self, fitted: FloatArray, noise: FloatArray) -> FloatArray:
        from flowshap.graph.noise_kernels import run_races

        winners = np.empty(fitted.shape[:-1], dtype=np.intp)
        run_races(_rows(fitted), _rows(noise), _SMALLEST_PROBABILITY, winners.ravel())
        return np.where(noise[..., 1], self.levels[winners], noise[..., 0])


def _rows(array: FloatArray) -> FloatArray:
    """Always the same kind of array, so that each kernel is compiled once."""
    return np.require(array, requirements=["C", "W"]).reshape(-1, array.shape[-1])


def _probabilities(fitted: FloatArray) -> FloatArray:
    floored = np.maximum(fitted, _SMALLEST_PROBABILITY)
    return np.asarray(floored / floored.sum(axis=-1, keepdims=True))


def _locate(observed: FloatArray, levels: FloatArray) -> tuple[IntArray, BoolArray]:
    level = np.minimum(np.searchsorted(levels, observed), len(levels) - 1)
    return level[..., None], levels[level] == observed
