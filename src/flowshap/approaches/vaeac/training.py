"""Training VAEAC's networks with JAX. It is imported only to fit."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from flowshap.approaches.base import Training
from flowshap.approaches.vaeac import networks as nets
from flowshap.approaches.vaeac.coding import Coding
from flowshap.approaches.vaeac.networks import Array, Network
from flowshap.approaches.vaeac.settings import NetworkSettings
from flowshap.data.holdout import hold_out
from flowshap.errors import FlowshapError
from flowshap.seeds import generator
from flowshap.types import FloatArray

_STEPS_PER_EPOCH = 50, 100
"""An epoch is one pass over the rows, but within bounds that keep early stopping prompt."""
_STALLS_PER_HALVING = 4
_WARM_UP_STEPS = 800
"""The divergence's weight rises from 0 to 1 over these. At full weight from the start, the latent
often goes unused: hidden cells are then drawn independently, and training stalls."""
_TRIAL_EPOCHS = 2
_VALIDATION_ROWS = 2_048
_IMPORTANCE_DRAWS = 8
_AVERAGING = 0.99
"""The weights that are judged and kept are a moving average, which removes the steps' jitter."""
_LEAST_PROGRESS = 1e-3
_FAR = 30.0
_NARROWEST_BIN = 2e-3
"""Any narrower, and single precision could not tell its ends apart."""

_OPTIMISER = optax.chain(optax.clip_by_global_norm(5.0), optax.scale_by_adam())

Networks = dict[str, Network]
Batch = dict[str, Array]
Unflatten = Callable[[Array], Networks]
"""The optimiser sees all weights as one vector, which is quicker to compile."""


class _MaskedBatches:
    """The background, ready to be dealt out in masked batches."""

    def __init__(self, coding: Coding, training: Training, latent: int) -> None:
        rows = training.background.rows
        ends = coding.bins.ends(rows).clip(-_FAR, _FAR).transpose(0, 2, 1)
        tables = {
            "features": coding.features(rows),
            "middle": ends.mean(axis=0),
            "half": np.maximum(ends[1] - ends[0], _NARROWEST_BIN) / 2,
            "is_number": ~np.isnan(rows) & ~coding.encoder.unordered,
            "numeric": ~coding.encoder.unordered,
        }
        single = {name: table.astype(np.float32) for name, table in tables.items()}
        self.tables = jax.device_put(single | {"owner": coding.owner.astype(np.int32)})
        self._players = training.player_of_column
        self._latent = latent

    def deal(self, weights: FloatArray, shape: tuple[int, ...], draws: int, random: Any) -> Batch:
        """Rows by weight, each with a coalition whose size is uniform."""
        n = int(np.prod(shape))
        steps = (np.arange(n) + random.random()) / n * weights.sum()
        rows = random.permutation(np.searchsorted(weights.cumsum()[:-1], steps)).reshape(shape)
        n_players = self._players.max() + 1
        ranks = random.random((*shape, n_players)).argsort(axis=-1)
        hidden = (ranks <= random.integers(n_players, size=(*shape, 1)))[..., self._players]
        noise = random.standard_normal((*shape, draws, self._latent), np.float32)
        return {"rows": rows.astype(np.int32), "hidden": hidden.astype(np.float32), "noise": noise}


def train(
    settings: NetworkSettings, coding: Coding, training: Training
) -> tuple[Networks, list[dict[str, float]]]:
    """The networks of the best epoch, and each epoch's training and validation loss."""
    source, random = _MaskedBatches(coding, training, settings.latent), generator(training.seed)
    background = training.background
    [held] = hold_out(background, training.columns, [settings.validation_share], random)
    kept = background.counts - held if (held < background.counts).any() else held
    validation = source.deal(held, (_VALIDATION_ROWS,), _IMPORTANCE_DRAWS, random)
    n_steps = int(np.clip(kept.sum() // settings.batch_size, *_STEPS_PER_EPOCH))

    def advance(run: _TrainingRun) -> None:
        batches = source.deal(kept, (n_steps, settings.batch_size), 1, random)
        run.advance(source.tables, batches, validation)

    starts = (_initial(settings, coding, random) for _ in range(settings.starts))
    runs = [_TrainingRun(networks, float(settings.learning_rate)) for networks in starts]
    for run in runs:
        for _ in range(min(_TRIAL_EPOCHS, settings.max_epochs)):
            advance(run)
    run = min(runs, key=lambda trial: trial.least_loss)
    while len(run.curve) < settings.max_epochs and run.stalled < settings.patience:
        advance(run)
    return run.best_networks(), run.curve


class _TrainingRun:
    def __init__(self, networks: Networks, rate: float) -> None:
        weights, self._unflatten = ravel_pytree(networks)
        self._state = weights, weights, _OPTIMISER.init(weights), jnp.zeros((), jnp.float32)
        self._rate, self._best = rate, None
        self.curve: list[dict[str, float]] = []
        self.least_loss, self.stalled = np.inf, 0

    def advance(self, tables: Batch, batches: Batch, validation: Batch) -> None:
        self._state, training = _epoch(self._unflatten, self._state, tables, batches, self._rate)
        average = self._state[1]
        loss = float(_validation_loss(self._unflatten, average, tables, validation))
        self.curve.append(
            {"epoch": len(self.curve) + 1, "training": float(training), "validation": loss}
        )
        progress = loss < self.least_loss - _LEAST_PROGRESS or self._state[-1] <= _WARM_UP_STEPS
        self.stalled = 0 if progress else self.stalled + 1
        if loss < self.least_loss:
            self._best, self.least_loss = average, loss
        if self.stalled and self.stalled % _STALLS_PER_HALVING == 0:
            self._rate /= 2

    def best_networks(self) -> Networks:
        if self._best is None or not np.isfinite(self.curve[-1]["training"]):
            raise FlowshapError("VAEAC's training diverged. Lower `learning_rate`.")
        as_doubles = partial(np.array, dtype=np.float64)
        return dict(jax.tree.map(as_doubles, self._unflatten(self._best)))


def _initial(settings: NetworkSettings, coding: Coding, random: np.random.Generator) -> Networks:
    n_columns, width, depth = len(coding.bins.each), settings.width, settings.depth
    n_in, n_latent = len(coding.owner) + n_columns, settings.latent
    n_out = len(coding.owner) + (nets.PARAMETERS - 1) * n_columns
    skips = [np.zeros((width + n_in, size), np.float32) for size in (width, n_out)]
    return {
        "full": nets.initial(n_in, width, depth, 2 * n_latent, random),
        "masked": nets.initial(n_in, width, depth, 2 * n_latent, random),
        "decoder": nets.initial(n_latent, width, depth, n_out, random),
        "skips": [(weights, weights[0]) for weights in skips],
    }


def _terms(networks: Networks, tables: Batch, batch: Batch) -> tuple[Array, ...]:
    """Per row and draw, the log-likelihood of the hidden cells and the log ratio of the latent's
    densities under the full and masked encoders; and per row, that ratio's mean."""
    rows, hidden, noise = batch["rows"], batch["hidden"], batch["noise"]
    n_columns = hidden.shape[-1]
    features, hidden_features = tables["features"][rows], hidden[:, tables["owner"]]
    masked = jnp.concatenate([features * (1 - hidden_features), hidden], axis=-1)
    prior_mean, prior_scale, skip, direct = nets.encode_masked(jnp, networks, masked)
    full = nets.activations(jnp, networks["full"], jnp.concatenate([features, hidden], axis=-1))
    # The full encoder works in the masked one's units, so that it starts out equal to it.
    shift, scale = nets.latent(jnp, nets.affine(networks["full"][-1], full))
    standard = shift[:, None] + scale[:, None] * noise
    latents = prior_mean[:, None] + prior_scale[:, None] * standard
    outputs = nets.decode(jnp, networks["decoder"], latents, skip[:, None], direct[:, None])
    raw, logits = jnp.split(outputs, [nets.PARAMETERS * n_columns], axis=-1)

    middle, half = tables["middle"][rows][:, None], tables["half"][rows][:, None]
    numbers = _log_bin_mass(middle, half, jnp.split(raw, nets.PARAMETERS, axis=-1))
    likelihood = (numbers * (tables["is_number"][rows] * hidden)[:, None]).sum(axis=-1)
    if logits.shape[-1]:
        same = (tables["owner"][n_columns:, None] == jnp.arange(n_columns)).astype(logits.dtype)
        logits = logits.clip(-_FAR, _FAR)
        totals = jnp.exp(logits) @ same + tables["numeric"]  # a number has a logit of 0
        likelihood += (logits * (features * hidden_features)[:, None, n_columns:]).sum(axis=-1)
        likelihood -= (jnp.log(totals) * hidden[:, None]).sum(axis=-1)
    log_scale = jnp.log(scale)
    ratio = ((standard**2 - noise**2) / 2 - log_scale[:, None]).sum(axis=-1)
    divergence = ((shift**2 + scale**2 - 1) / 2 - log_scale).sum(axis=-1)
    return likelihood, ratio, divergence


def _log_bin_mass(middle: Array, half: Array, raw: Array) -> Array:
    """The log probability of a bin, less a constant that would swamp the training curve."""
    location, scale, skew, lightness = nets.sinh_arcsinh(jnp, raw)
    t = (jnp.stack([middle - half, middle + half]) - location) / scale
    # Written out, as JAX's own sinh and arcsinh are slow to compile.
    sign = jnp.where(t < 0, -1.0, 1.0)
    rise = jnp.exp(lightness * sign * jnp.log(sign * t + jnp.sqrt(t * t + 1)) - skew)
    low, high = (rise - 1 / rise) / 2
    ends = jax.nn.softplus(low) + jax.nn.softplus(-high)
    return jnp.log(-jnp.expm1(-jnp.maximum(high - low, 1e-9)) / jnp.minimum(2 * half, 1)) - ends


def _train_epoch(
    unflatten: Unflatten, state: Any, tables: Batch, batches: Batch, rate: float
) -> tuple[Any, Array]:
    def loss(weights: Array, batch: Batch, warmth: Array) -> tuple[Array, Array]:
        likelihood, _, divergence = _terms(unflatten(weights), tables, batch)
        penalty, fit = divergence.mean(), likelihood.mean()
        return warmth * penalty - fit, penalty - fit

    def step(state: Any, batch: Batch) -> tuple[Any, Array]:
        weights, average, moments, count = state
        warmth = jnp.minimum(count / _WARM_UP_STEPS, 1)
        gradient, value = jax.grad(loss, has_aux=True)(weights, batch, warmth)
        update, moments = _OPTIMISER.update(gradient, moments)
        weights -= rate * update
        average += jnp.maximum(1 - _AVERAGING, 5 / (5 + count)) * (weights - average)
        return (weights, average, moments, count + 1), value

    state, values = jax.lax.scan(step, state, batches)
    return state, values.mean()


def _judge(unflatten: Unflatten, weights: Array, tables: Batch, batch: Batch) -> Array:
    """Minus the importance-weighted bound."""
    likelihood, ratio, _ = _terms(unflatten(weights), tables, batch)
    return jnp.log(ratio.shape[1]) - jax.nn.logsumexp(likelihood - ratio, axis=1).mean()


_epoch = jax.jit(_train_epoch, static_argnums=0)
_validation_loss = jax.jit(_judge, static_argnums=0)
