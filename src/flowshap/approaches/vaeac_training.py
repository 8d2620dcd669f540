"""Training VAEAC's networks with JAX. It is imported only to fit."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from flowshap.approaches import vaeac_networks as nets
from flowshap.approaches.vaeac_networks import Array, Network
from flowshap.core.errors import FlowshapError
from flowshap.core.sobol import generator
from flowshap.core.types import FloatArray, IntArray

if TYPE_CHECKING:
    from flowshap.approaches.vaeac import VAEAC, Coding

_STEPS_PER_EPOCH = 100
_TRIAL_EPOCHS = 2
_VALIDATION_ROWS = 2_048
_IMPORTANCE_DRAWS = 8
_AVERAGING = 0.99
"""The weights that are judged and kept are a moving average, which removes the steps' jitter."""
_LEAST_PROGRESS = 1e-3
_FAR = 30.0

Networks = dict[str, Network]
Batch = dict[str, Array]


@dataclass(frozen=True, eq=False)
class Lessons:
    """The background, ready to be dealt out in masked batches."""

    coding: "Coding"
    rows: FloatArray
    player_of_column: IntArray
    latent: int

    def __post_init__(self) -> None:
        coding = self.coding
        ends = coding.stretches.ends(self.rows).clip(-_FAR, _FAR).transpose(0, 2, 1)
        tables = {
            "features": coding.features(self.rows),
            "middle": ends.mean(axis=0),
            "half": np.maximum(ends[1] - ends[0], 1e-6) / 2,
            "is_number": ~np.isnan(self.rows) & ~coding.survey.unordered,
        }
        vars(self)["tables"] = {
            name: jnp.asarray(table, jnp.float32) for name, table in tables.items()
        } | {"owner": jnp.asarray(coding.owner, jnp.int32)}

    def deal(self, weights: FloatArray, shape: tuple[int, ...], draws: int, random: Any) -> Batch:
        """Rows by weight, each with a coalition whose size is uniform."""
        n = int(np.prod(shape))
        steps = (np.arange(n) + random.random()) / n * weights.sum()
        rows = random.permutation(np.searchsorted(weights.cumsum()[:-1], steps)).reshape(shape)
        players, player_of_column = np.unique(self.player_of_column, return_inverse=True)
        ranks = random.random((*shape, len(players))).argsort(axis=-1)
        hidden = (ranks <= random.integers(len(players), size=(*shape, 1)))[..., player_of_column]
        noise = random.standard_normal((*shape, draws, self.latent), np.float32)
        return {"rows": rows.astype(np.int32), "hidden": hidden.astype(np.float32), "noise": noise}


def train(
    settings: "VAEAC", lessons: Lessons, seed: int
) -> tuple[Networks, list[tuple[float, float]]]:
    """The networks of the best epoch, and each epoch's training and validation loss."""
    survey, tables, random = lessons.coding.survey, vars(lessons)["tables"], generator(seed)
    held = survey.hold_out(settings.validation_share, random)
    kept = survey.counts - held
    if not (held.any() and kept.any()):
        held = kept = survey.counts
    validation = lessons.deal(held, (_VALIDATION_ROWS,), _IMPORTANCE_DRAWS, random)
    # An epoch is one pass over the rows, but within bounds that keep early stopping prompt.
    n_steps = int(
        np.clip(kept.sum() // settings.batch_size, _STEPS_PER_EPOCH // 2, _STEPS_PER_EPOCH)
    )
    n_columns = len(survey.columns)

    def advance(run: _Run, rate: float) -> None:
        batches = lessons.deal(kept, (n_steps, settings.batch_size), 1, random)
        run.state, loss = _epoch(run.state, tables, batches, rate, n_columns)
        run.record(
            float(loss), float(_validation_loss(run.state[1], tables, validation, n_columns))
        )

    runs = [_Run(_initial(settings, lessons.coding, random)) for _ in range(settings.starts)]
    for run in runs:
        for _ in range(min(_TRIAL_EPOCHS, settings.max_epochs)):
            advance(run, settings.learning_rate)
    run = min(runs, key=lambda trial: trial.least_loss)
    rate = settings.learning_rate
    while len(run.curve) < settings.max_epochs and run.stalled < settings.patience:
        if run.stalled and run.stalled % 4 == 0:
            rate /= 2
        advance(run, rate)
    if run.best is None:
        raise FlowshapError("VAEAC's training diverged. Lower `learning_rate`.")
    return jax.tree.map(partial(np.array, dtype=np.float64), run.best), run.curve


class _Run:
    def __init__(self, networks: Networks) -> None:
        networks = jax.tree.map(jnp.asarray, networks)
        self.state = networks, networks, _OPTIMISER.init(networks), jnp.zeros((), jnp.float32)
        self.curve: list[tuple[float, float]] = []
        self.best: Networks | None = None
        self.least_loss, self.stalled = np.inf, 0

    def record(self, training: float, validation: float) -> None:
        self.curve.append((training, validation))
        self.stalled = 0 if validation < self.least_loss - _LEAST_PROGRESS else self.stalled + 1
        if validation < self.least_loss:
            self.best, self.least_loss = self.state[1], validation


_OPTIMISER = optax.chain(optax.clip_by_global_norm(5.0), optax.scale_by_adam())


def _initial(settings: "VAEAC", coding: "Coding", random: np.random.Generator) -> Networks:
    n_columns, width, depth = len(coding.survey.columns), settings.width, settings.depth
    n_in, n_latent = len(coding.owner) + n_columns, settings.latent
    skips = [np.zeros((width + n_in, size), np.float32) for size in (width, n_in)]
    return {
        "full": nets.initial(n_in, width, depth, 2 * n_latent, random),
        "masked": nets.initial(n_in, width, depth, 2 * n_latent, random),
        "decoder": nets.initial(n_latent, width, depth, n_in, random),
        "skips": [(weights, weights[0]) for weights in skips],
    }


def _terms(networks: Networks, tables: Batch, batch: Batch, n_columns: int) -> tuple[Array, ...]:
    """Per row and draw, the log-likelihood of the hidden cells and the log ratio of the latent's
    densities under the full and masked encoders; and per row, that ratio's mean."""
    rows, hidden, noise = batch["rows"], batch["hidden"], batch["noise"]
    features, hidden_features = tables["features"][rows], hidden[:, tables["owner"]]
    masked = jnp.concatenate([features * (1 - hidden_features), hidden], axis=-1)
    prior_mean, prior_scale, skip, direct = nets.encode_masked(jnp, networks, masked)
    full = nets.activations(jnp, networks["full"], jnp.concatenate([features, hidden], axis=-1))
    # The full encoder works in the masked one's units, so that it starts out equal to it.
    shift, scale = nets.latent(jnp, nets.affine(networks["full"][-1], full))
    standard = shift[:, None] + scale[:, None] * noise
    latents = prior_mean[:, None] + prior_scale[:, None] * standard
    outputs = nets.decode(jnp, networks["decoder"], latents, skip[:, None], direct[:, None])
    location, raw, logits = jnp.split(outputs, [n_columns, 2 * n_columns], axis=-1)

    middle, half = tables["middle"][rows][:, None], tables["half"][rows][:, None]
    numbers = _log_logistic_mass(middle, half, location, nets.positive(jnp, raw))
    likelihood = (numbers * (tables["is_number"][rows] * hidden)[:, None]).sum(axis=-1)
    if logits.shape[-1]:
        owner = tables["owner"][n_columns:]
        same = (owner[:, None] == jnp.arange(n_columns)).astype(logits.dtype)
        logits = logits.clip(-_FAR, _FAR)
        log_shares = logits - jnp.log(jnp.exp(logits) @ same @ same.T)
        chosen = (features * hidden_features)[:, None, n_columns:]
        likelihood += (log_shares * chosen).sum(axis=-1)
    log_scale = jnp.log(scale)
    ratio = ((standard**2 - noise**2) / 2 - log_scale[:, None]).sum(axis=-1)
    divergence = ((shift**2 + scale**2 - 1) / 2 - log_scale).sum(axis=-1)
    return likelihood, ratio, divergence


def _log_logistic_mass(middle: Array, half: Array, location: Array, scale: Array) -> Array:
    """The log probability of a stretch, less a constant that would swamp the training curve."""
    centre, reach = (middle - location) / scale, half / scale
    ends = jax.nn.softplus(centre - reach) + jax.nn.softplus(-centre - reach)
    return jnp.log(-jnp.expm1(-2 * reach) / jnp.minimum(2 * half, 1)) - ends


@partial(jax.jit, static_argnums=4)
def _epoch(
    state: Any, tables: Batch, batches: Batch, rate: float, n_columns: int
) -> tuple[Any, Array]:
    def loss(networks: Networks, batch: Batch) -> Array:
        likelihood, _, divergence = _terms(networks, tables, batch, n_columns)
        return divergence.mean() - likelihood.mean()

    def step(state: Any, batch: Batch) -> tuple[Any, Array]:
        networks, average, moments, count = state
        value, gradients = jax.value_and_grad(loss)(networks, batch)
        updates, moments = _OPTIMISER.update(gradients, moments)
        networks = jax.tree.map(lambda old, change: old - rate * change, networks, updates)
        fresh = jnp.maximum(1 - _AVERAGING, 5 / (5 + count))
        average = optax.incremental_update(networks, average, fresh)
        return (networks, average, moments, count + 1), value

    state, values = jax.lax.scan(step, state, batches)
    return state, values.mean()


@partial(jax.jit, static_argnums=3)
def _validation_loss(networks: Networks, tables: Batch, batch: Batch, n_columns: int) -> Array:
    """Minus the importance-weighted bound."""
    likelihood, ratio, _ = _terms(networks, tables, batch, n_columns)
    return jnp.log(ratio.shape[1]) - jax.nn.logsumexp(likelihood - ratio, axis=1).mean()
