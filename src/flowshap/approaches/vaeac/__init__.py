"""A variational autoencoder with arbitrary conditioning (Ivanov et al. 2019; Olsen et al. 2022).

One set of networks serves every coalition. JAX trains them. Drawing needs only NumPy, so a fitted
explainer can go to threads and to workers that have no JAX.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from flowshap import limits
from flowshap.approaches.base import Approach, Dependence, Sampler, Training
from flowshap.approaches.shared.checks import refuse_many_levels, require_extra
from flowshap.approaches.shared.deduplicated import fit_deduplicated
from flowshap.approaches.shared.transforms import NormalScoreBins
from flowshap.approaches.vaeac import networks as nets
from flowshap.approaches.vaeac.coding import Coding
from flowshap.approaches.vaeac.settings import NetworkSettings
from flowshap.types import BoolArray, FloatArray

_CELLS_AT_ONCE = 1 << 17


@dataclass(frozen=True)
class VAEAC(NetworkSettings, Approach):
    """Hidden features come from a neural model of the whole table. Takes any columns, and missing
    values. The training curve is in the result's `info["training_curve"]`."""

    name: ClassVar[str] = "vaeac"

    def check(self, training: Training) -> None:
        require_extra("vaeac", "jax", "optax")
        refuse_many_levels(self, training, limits.ONE_HOT_LEVELS)

    def fit(self, training: Training) -> Dependence:
        return fit_deduplicated(training, self._fit)

    def _fit(self, training: Training) -> Dependence:
        from flowshap.approaches.vaeac.training import train

        background = training.background
        coding = Coding(training.encoder, NormalScoreBins.fit(background.rows, background.counts))
        networks, curve = train(self, coding, training)
        return _Autoencoder(coding, networks, curve, self.latent + len(training.columns))


@dataclass(frozen=True, eq=False)
class _Autoencoder(Dependence):
    coding: Coding
    networks: dict[str, nets.Network]
    curve: list[dict[str, float]]
    n_uniforms: int
    """One for each latent dimension, then one for each column."""
    coalition_cost = 64

    @property
    def info(self) -> dict[str, Any]:
        return {"training_curve": self.curve}

    def given(self, known: BoolArray) -> Sampler:
        return _Decoder(self, ~known)


@dataclass(frozen=True, eq=False)
class _Decoder(Sampler):
    fitted: _Autoencoder
    hidden: BoolArray

    def draw(self, rows: FloatArray, uniforms: FloatArray) -> FloatArray:
        from scipy.special import ndtri

        coding, networks = self.fitted.coding, self.fitted.networks
        n_latent = self.fitted.n_uniforms - len(self.hidden)
        columns, n_draws = np.flatnonzero(self.hidden), uniforms.shape[1]
        features = np.where(self.hidden[coding.owner], 0, coding.features(rows))
        inputs = np.hstack([features, np.tile(self.hidden, (len(rows), 1))])
        encoded = [part[:, None] for part in nets.encode_masked(np, networks, inputs)]
        wanted, (weights, bias) = coding.outputs_for(self.hidden), networks["decoder"][-1]
        decoder = [*networks["decoder"][:-1], (weights[:, wanted], bias[wanted])]
        encoded[-1] = encoded[-1].compress(wanted, axis=-1)
        noise = np.broadcast_to(ndtri(uniforms[..., :n_latent]), (len(rows), n_draws, n_latent))
        own = np.broadcast_to(uniforms, (len(rows), *uniforms.shape[1:]))[..., n_latent:]
        cells = np.empty((len(columns), len(rows), n_draws))
        # Small blocks keep the activations in the processor's cache.
        block = max(1, _CELLS_AT_ONCE // max(part.shape[-1] for part in encoded))
        for some_rows, some_draws in _blocks(len(rows), n_draws, block):
            mean, scale, skip, direct = (part[some_rows] for part in encoded)
            latents = mean + scale * noise[some_rows, some_draws]
            outputs = nets.decode(np, decoder, latents, skip, direct)
            chances = own[some_rows, some_draws, : len(columns)].reshape(-1, len(columns))
            drawn = coding.cells(columns, outputs.reshape(len(chances), -1).T.copy(), chances.T)
            cells[:, some_rows, some_draws] = drawn.reshape(len(columns), *outputs.shape[:2])
        return cells.transpose(1, 2, 0)


def _blocks(n_rows: int, n_draws: int, size: int) -> list[tuple[slice, slice]]:
    rows_at_once = max(1, size // n_draws)
    return [
        (slice(row, row + rows_at_once), slice(draw, draw + size))
        for row in range(0, n_rows, rows_at_once)
        for draw in range(0, n_draws, size)
    ]
