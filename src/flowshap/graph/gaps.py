"""Being missing, as a two-level part of a node.

A node with gaps has two variables. Its *complete* value comes from its mechanism, and is what its
effects receive. Its *shown* value is that or missing, and is what the model receives.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from flowshap.arrays import plain
from flowshap.graph.mechanism import Rule
from flowshap.graph.noise import Law
from flowshap.learn.smooth.dichotomies import Dichotomies
from flowshap.learn.smooth.distributions import Distributions
from flowshap.types import FloatArray


@dataclass(frozen=True, eq=False)
class GapNoise(Law):
    """The output is the complete value, then the chance of a gap if that has causes. If it has
    none, being missing travels with the noise."""

    n_uniforms: int

    def estimate_noise(
        self, observed: FloatArray, fitted: FloatArray, uniforms: FloatArray
    ) -> FloatArray:
        if not self.n_uniforms:
            return 1.0 * np.isnan(observed)[..., None]
        lower, upper = self.ranks(observed, fitted)
        return (lower + uniforms[..., 0] * (upper - lower))[..., None]

    def apply(self, fitted: FloatArray, noise: FloatArray) -> FloatArray:
        missing = noise[..., 0] < fitted[..., 1] if self.n_uniforms else noise[..., 0]
        return np.where(missing, np.nan, fitted[..., 0])

    def ranks(self, observed: FloatArray, fitted: FloatArray) -> tuple[FloatArray, FloatArray]:
        missing, chance = np.isnan(observed), fitted[..., 1] if self.n_uniforms else 0.5
        return np.where(missing, 0, chance), np.where(missing, chance, 1)

    def quantile(self, fitted: FloatArray, ranks: FloatArray) -> FloatArray:
        return self.apply(fitted, ranks[:, None] * self.n_uniforms)


def gap_inputs(cells: FloatArray) -> FloatArray:
    """What being missing depends on, from the cells that `gap_rule` reads: the causes, and whether
    each of them is missing too."""
    from flowshap.graph.noise_kernels import flag_gaps

    return flag_gaps(plain(cells), (cells.shape[1] - 1) // 2)


def gap_rule(models: Sequence[Dichotomies]) -> Rule:
    """It reads the complete value and, given a model, the complete causes and the shown ones.
    Among several models, a last cell picks one."""
    if not models:
        return Rule(np.asarray, GapNoise(0))
    chances = Distributions([model.parts for model in models])
    return Rule(partial(_with_chance, chances), GapNoise(1))


def _with_chance(chances: Distributions, cells: FloatArray) -> FloatArray:
    fitted = chances.predict(gap_inputs(cells))
    fitted.clip(1e-12, 1 - 1e-12, out=fitted)
    fitted[:, 0] = cells[:, 0]
    return fitted
