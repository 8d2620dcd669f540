"""How a node's value comes from its mechanism's output and its noise.

Each law can infer, from an observed value and the mechanism's output for the same row, the noise
that reproduces it, and can apply that noise to another output. A value that the mechanism could
not have produced (missing, or a level that it never saw) travels with the noise.

Outputs and noise have one more axis than values, the last.
"""

from dataclasses import dataclass
from math import prod
from typing import Protocol, Self

import numpy as np

from flowshap.arrays import as_matrix, plain
from flowshap.graph.draws import NoiseDraws
from flowshap.learn.smooth.tables import along
from flowshap.types import BoolArray, FloatArray, IntArray

ROUNDING = 1e-14
"""A mechanism's output that moves by less than this share has not moved."""
_SMALLEST_PROBABILITY = 1e-12
_SCORES = np.linspace(-3, 3, 25)


class NoiseLaw(Protocol):
    @property
    def n_uniforms(self) -> int:
        """How many random numbers `estimate_noise` takes; 0 if the noise is determined."""

    def estimate_noise(
        self, observed: FloatArray, fitted: FloatArray, uniforms: FloatArray
    ) -> FloatArray: ...

    def draw(self, observed: FloatArray, fitted: FloatArray, draws: NoiseDraws) -> FloatArray:
        """`estimate_noise` for each of the `draws`."""

    def apply(self, fitted: FloatArray, noise: FloatArray) -> FloatArray: ...

    def mix(
        self, fitted: FloatArray, outputs: IntArray, noise: FloatArray, draws: IntArray
    ) -> FloatArray:
        """`apply` for pairs of a row of `fitted` and a row of `noise`."""

    def ranks(self, observed: FloatArray, fitted: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Where each value's part of the cumulative distribution starts and stops."""

    def quantile(self, fitted: FloatArray, ranks: FloatArray) -> FloatArray: ...


class Law:
    """A law writes `estimate_noise` and `apply`. Or, if its kernels can do without copies of the
    rows, `draw` and `mix`."""

    def estimate_noise(
        self, observed: FloatArray, fitted: FloatArray, uniforms: FloatArray
    ) -> FloatArray:
        every = np.arange(observed.size, dtype=np.uint32)
        uniforms = np.broadcast_to(uniforms, (*observed.shape, uniforms.shape[-1]))
        draws = NoiseDraws(every, as_matrix(uniforms), every)
        noise = self.draw(observed.ravel(), as_matrix(fitted), draws)
        return noise.reshape(*observed.shape, noise.shape[1])

    def draw(self, observed: FloatArray, fitted: FloatArray, draws: NoiseDraws) -> FloatArray:
        uniforms = draws.uniforms.take(draws.lines, axis=0)
        return self.estimate_noise(
            observed.take(draws.rows), fitted.take(draws.rows, axis=0), uniforms
        )

    def apply(self, fitted: FloatArray, noise: FloatArray) -> FloatArray:
        every = np.arange(prod(fitted.shape[:-1]), dtype=np.uint32)
        return self.mix(as_matrix(fitted), every, as_matrix(noise), every).reshape(
            fitted.shape[:-1]
        )

    def mix(
        self, fitted: FloatArray, outputs: IntArray, noise: FloatArray, draws: IntArray
    ) -> FloatArray:
        # `take` copies whole rows, several times faster than indexing does.
        return self.apply(fitted.take(outputs, axis=0), noise.take(draws, axis=0))


@dataclass(frozen=True, eq=False)
class AdditiveNoise(Law):
    """The noise is the residual."""

    residuals: FloatArray | None = None
    """Their quantiles at `_SCORES`, if the mechanism has met data. Else they count as 0."""
    blur: float = 0
    """Spreads them a little, so that no value is impossible."""
    n_uniforms = 0

    @classmethod
    def of(cls, residuals: FloatArray, weights: FloatArray, spread: float) -> Self:
        """`spread` is that of the column."""
        from scipy.special import ndtr

        quantiles = np.quantile(residuals, ndtr(_SCORES), weights=weights, method="inverted_cdf")
        quantiles = np.where(np.abs(quantiles) > 1e-9 * spread, quantiles, 0)
        return cls(quantiles, 1e-3 * float(np.ptp(quantiles)) or 1e-2 * spread)

    @property
    def is_nil(self) -> bool:
        return self.residuals is None or not self.residuals.any()

    def estimate_noise(
        self, observed: FloatArray, fitted: FloatArray, uniforms: FloatArray
    ) -> FloatArray:
        return np.stack([observed, fitted[..., 0]], axis=-1)

    def apply(self, fitted: FloatArray, noise: FloatArray) -> FloatArray:
        # Shifting the observed value, rather than adding a residual, returns it to the last bit
        # when the parents have not moved. A model may well have a threshold there.
        observed, own = noise[..., 0], noise[..., 1]
        shift = fitted[..., 0] - own
        shift[(np.abs(shift) <= ROUNDING * np.abs(own)) | np.isnan(own)] = 0
        return observed + shift

    def ranks(self, observed: FloatArray, fitted: FloatArray) -> tuple[FloatArray, FloatArray]:
        from scipy.special import ndtr

        if self.residuals is None:
            return np.zeros(observed.shape), np.ones(observed.shape)
        residual, knots = observed - fitted[:, 0], self.residuals + self.blur * _SCORES
        lower, upper = (
            ndtr(along(residual + self.blur * h, knots, _SCORES)) for h in (-0.01, 0.01)
        )
        return lower, upper

    def quantile(self, fitted: FloatArray, ranks: FloatArray) -> FloatArray:
        from scipy.special import ndtri

        known = self.residuals
        return fitted[:, 0] + (0 if known is None else np.interp(ndtri(ranks), _SCORES, known))


class LabelOverride(Law):
    """For a rule that gives labels: a row that breaks the rule keeps its own label."""

    n_uniforms = 0

    def estimate_noise(
        self, observed: FloatArray, fitted: FloatArray, uniforms: FloatArray
    ) -> FloatArray:
        return np.stack([observed, observed != fitted[..., 0]], axis=-1)

    def apply(self, fitted: FloatArray, noise: FloatArray) -> FloatArray:
        return np.where(noise[..., 1], noise[..., 0], fitted[..., 0])

    def ranks(self, observed: FloatArray, fitted: FloatArray) -> tuple[FloatArray, FloatArray]:
        return np.zeros(observed.shape), np.where(
            observed == fitted[:, 0], 1, _SMALLEST_PROBABILITY
        )

    def quantile(self, fitted: FloatArray, ranks: FloatArray) -> FloatArray:
        return fitted[:, 0]


@dataclass(frozen=True, eq=False)
class LevelNoise(Law):
    """The mechanism's output is the chance of each level."""

    levels: FloatArray

    def ranks(self, observed: FloatArray, fitted: FloatArray) -> tuple[FloatArray, FloatArray]:
        from flowshap.graph.noise_kernels import rank_bounds

        lower, upper = rank_bounds(self._locate(observed), as_matrix(fitted))
        return lower.reshape(observed.shape), upper.reshape(observed.shape)

    def quantile(self, fitted: FloatArray, ranks: FloatArray) -> FloatArray:
        from flowshap.graph.noise_kernels import levels_at

        every, noise = np.arange(len(ranks), dtype=np.uint32), np.column_stack([ranks, ranks])
        return levels_at(plain(self.levels), plain(fitted), every, noise, every)

    def _locate(self, observed: FloatArray) -> IntArray:
        """Each cell's place among the levels, or -1, in one line."""
        cells = observed.ravel()
        level = self.levels[:-1].searchsorted(cells)
        level[self.levels.take(level) != cells] = -1
        return level


class OrdinalNoise(LevelNoise):
    """For ordered levels: a uniform inside the level's part of the cumulative distribution."""

    n_uniforms = 1

    def draw(self, observed: FloatArray, fitted: FloatArray, draws: NoiseDraws) -> FloatArray:
        from flowshap.graph.noise_kernels import draw_ranks

        draws = draws._replace(uniforms=plain(draws.uniforms))
        return draw_ranks(plain(observed), self._locate(observed), plain(fitted), draws)

    def mix(
        self, fitted: FloatArray, outputs: IntArray, noise: FloatArray, draws: IntArray
    ) -> FloatArray:
        from flowshap.graph.noise_kernels import levels_at

        return levels_at(plain(self.levels), plain(fitted), outputs, noise, draws)


class GumbelMaxNoise(LevelNoise):
    """For unordered levels: each has an exponential clock that runs at its probability, and the
    first to ring wins. This is the Gumbel-max trick without the logarithms."""

    @property
    def n_uniforms(self) -> int:
        return len(self.levels)

    def draw(self, observed: FloatArray, fitted: FloatArray, draws: NoiseDraws) -> FloatArray:
        from flowshap.graph.noise_kernels import set_clocks

        waits, winners = -np.log(draws.uniforms), self._locate(observed)
        return set_clocks(
            plain(observed), winners, plain(fitted), draws._replace(uniforms=plain(waits))
        )

    def mix(
        self, fitted: FloatArray, outputs: IntArray, noise: FloatArray, draws: IntArray
    ) -> FloatArray:
        from flowshap.graph.noise_kernels import run_races

        return run_races(plain(self.levels), plain(fitted), outputs, noise, draws)


def fingerprint(fitted: FloatArray) -> FloatArray:
    """One number for all of a mechanism's outputs."""
    from flowshap.graph.noise_kernels import fingerprints

    return fingerprints(as_matrix(fitted)).reshape(fitted.shape[:-1])


def unmoved(fitted: FloatArray, own: FloatArray) -> BoolArray:
    """Whether the outputs have the fingerprint of those for the row's own causes. Its value is
    then returned to the last bit: a model may well have a threshold there."""
    return np.asarray(np.abs(fingerprint(fitted) - own) <= ROUNDING * np.abs(own))
