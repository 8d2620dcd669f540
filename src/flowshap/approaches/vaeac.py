"""A variational autoencoder with arbitrary conditioning (Ivanov et al. 2019; Olsen et al. 2022).

One set of networks serves every coalition. JAX trains them. Drawing needs only NumPy, so a fitted
explainer can go to threads and to workers that have no JAX.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from flowshap import limits
from flowshap.approaches import vaeac_networks as nets
from flowshap.approaches.base import Approach, Dependence, Sampler, Training
from flowshap.approaches.essentials import Essentials
from flowshap.approaches.stretches import Stretches
from flowshap.approaches.survey import Survey, refuse_many_levels, require_between, require_extra
from flowshap.options import whole_number
from flowshap.types import BoolArray, FloatArray, IntArray

_CELLS_AT_ONCE = 1 << 17


@dataclass(frozen=True)
class VAEAC(Approach):
    """Hidden features come from a neural model of the whole table. Takes any columns, and missing
    values. The training curve is in the result's `info["training_curve"]`."""

    width: int = 64
    depth: int = 2
    """Hidden layers in each network."""
    latent: int = 8
    learning_rate: float = 0.004
    batch_size: int = 128
    max_epochs: int = 150
    patience: int = 12
    """Training stops after this many epochs without progress on the validation rows."""
    starts: int = 3
    """Random starts. The best after two epochs is continued."""
    validation_share: float = 0.2

    name: ClassVar[str] = "vaeac"

    def __post_init__(self) -> None:
        for name in ("width", "depth", "latent", "batch_size", "max_epochs", "patience", "starts"):
            object.__setattr__(self, name, whole_number(getattr(self, name), name, least=1))
        require_between(self.learning_rate, "learning_rate", 0, 1)
        require_between(self.validation_share, "validation_share", 0, 1)

    def check(self, training: Training) -> None:
        require_extra("vaeac", "jax", "optax")
        refuse_many_levels(self, training, limits.ONE_HOT_LEVELS)

    def fit(self, training: Training) -> Dependence:
        return Essentials(training, partial(_Autoencoder, settings=self), knows_missing=True)


class Coding:
    """A row as features: a normal score per column, then an indicator per class of each column
    that has several (see `Survey.classes`)."""

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.stretches = Stretches(survey.background.rows, survey.counts)
        columns = np.arange(len(survey.columns))
        self._widths = widths = survey.n_classes
        self.owner = np.concatenate([columns, np.repeat(columns, widths * (widths > 1))])
        """The column of each feature."""
        self._first_class = np.searchsorted(self.owner[len(columns) :], columns) + len(columns)
        self._classed = np.flatnonzero(widths > 1)

    def features(self, rows: FloatArray) -> FloatArray:
        features = np.zeros((len(rows), len(self.owner)))
        features[:, : rows.shape[1]] = self.stretches.middles(rows).T * ~self.survey.unordered
        places = (self.survey.classes(rows).T + self._first_class)[:, self._classed]
        np.put_along_axis(features, places, 1, axis=1)
        return features

    def cells(self, columns: IntArray, outputs: FloatArray, uniforms: FloatArray) -> FloatArray:
        """Columns x draws, by inverting the distributions that the decoder's outputs give. Both
        arguments have a line per output or column, and `uniforms` is overwritten."""
        survey, n_columns = self.survey, len(self.survey.columns)
        classes = {}
        for place in np.flatnonzero(self._widths[columns] > 1).tolist():
            first = n_columns + self._first_class[columns[place]]
            logits = outputs[first : first + self._widths[columns[place]]]
            shares = np.exp(logits - logits.max(axis=0)).cumsum(axis=0)
            shares /= shares[-1]
            classes[place] = (uniforms[place] > shares).sum(axis=0)
            # The same uniform number, stretched, then places a number that is not missing.
            uniforms[place] /= np.maximum(shares[0], uniforms[place] * (1 + 1e-12))
        scales = nets.positive(np, outputs[n_columns + columns])
        cells = outputs[columns] + scales * np.log(uniforms / (1 - uniforms))
        for place, column in enumerate(columns.tolist()):
            if survey.unordered[column] and place in classes:
                cells[place] = np.append(survey.columns[column].levels, np.nan)[classes[place]]
                continue
            cells[place] = self.stretches.snap(column, cells[place])[0]
            if place in classes:
                cells[place, classes[place] > 0] = np.nan
        return np.asarray(cells)


class _Autoencoder(Dependence):
    coalition_cost = 64

    def __init__(self, training: Training, settings: VAEAC) -> None:
        from flowshap.approaches.vaeac_training import train

        self.coding, self.latent = Coding(Survey.of(training)), settings.latent
        self.n_uniforms = settings.latent + len(training.columns)
        self.networks: dict[str, nets.Network] = {}
        self._curve: list[tuple[float, float]] = []
        if training.columns:
            players, seed = training.player_of_column, training.seed
            self.networks, self._curve = train(settings, self.coding, players, seed)

    @property
    def info(self) -> dict[str, Any]:
        curve = [
            {"epoch": epoch, "training": training, "validation": validation}
            for epoch, (training, validation) in enumerate(self._curve, start=1)
        ]
        return {"training_curve": curve}

    def given(self, known: BoolArray) -> Sampler:
        return _Decoder(self, ~known)


@dataclass(frozen=True, eq=False)
class _Decoder(Sampler):
    fitted: _Autoencoder
    hidden: BoolArray

    def draw(self, rows: FloatArray, uniforms: FloatArray) -> FloatArray:
        from scipy.special import ndtri

        coding, networks, n_latent = self.fitted.coding, self.fitted.networks, self.fitted.latent
        columns, n_draws = np.flatnonzero(self.hidden), uniforms.shape[1]
        features = np.where(self.hidden[coding.owner], 0, coding.features(rows))
        inputs = np.hstack([features, np.tile(self.hidden, (len(rows), 1))])
        encoded = [part[:, None] for part in nets.encode_masked(np, networks, inputs)]
        noise = np.broadcast_to(ndtri(uniforms[..., :n_latent]), (len(rows), n_draws, n_latent))
        own = np.broadcast_to(uniforms, (len(rows), *uniforms.shape[1:]))[..., n_latent:]
        cells = np.empty((len(columns), len(rows), n_draws))
        # Small blocks keep the activations in the processor's cache.
        block = max(1, _CELLS_AT_ONCE // max(part.shape[-1] for part in encoded))
        for some_rows, some_draws in _blocks(len(rows), n_draws, block):
            mean, scale, skip, direct = (part[some_rows] for part in encoded)
            latents = mean + scale * noise[some_rows, some_draws]
            outputs = nets.decode(np, networks["decoder"], latents, skip, direct)
            chances = own[some_rows, some_draws, : len(columns)].reshape(-1, len(columns))
            drawn = coding.cells(columns, outputs.reshape(len(chances), -1).T, chances.T.copy())
            cells[:, some_rows, some_draws] = drawn.reshape(len(columns), *outputs.shape[:2])
        return cells.transpose(1, 2, 0)


def _blocks(n_rows: int, n_draws: int, size: int) -> list[tuple[slice, slice]]:
    rows_at_once = max(1, size // n_draws)
    return [
        (slice(row, row + rows_at_once), slice(draw, draw + size))
        for row in range(0, n_rows, rows_at_once)
        for draw in range(0, n_draws, size)
    ]
