"""Two questions about a mechanism: how much do its causes explain, and is it calibrated?

A calibrated mechanism gives the rows ranks that are uniform whatever their causes. One that
explains little may be calibrated, and its credits are then small and true. One that explains much
may not be, and its credits are then off.
"""

from dataclasses import dataclass

import numpy as np

from flowshap.data.background import evenly_spaced
from flowshap.data.encoding import commonest
from flowshap.graph.learners import Task
from flowshap.graph.mechanism import Rule
from flowshap.graph.noise import AdditiveNoise, LabelOverride, LevelNoise
from flowshap.types import BoolArray, FloatArray

COLUMNS = ("node", "kind", "score", "metric", "calibrated", "miscalibration")
_TOLERATED = 0.03
_FALSE_ALARMS = 0.01
_RANGES = np.array([[0, 0.1], [0, 0.25], [0, 0.5], [0.75, 1], [0.9, 1], [0.25, 0.75], [0.1, 0.9]])
_MOST_SLICES, _FEWEST_IN_A_SLICE = 6, 30
_ROWS_FOR_MEANS, _RANKS_FOR_MEANS = 2_000, 64


@dataclass(frozen=True)
class Scores:
    score: float | None = None
    """The share of the variance, or of the log loss, that the causes explain."""
    metric: str | None = None
    calibrated: bool | None = None
    miscalibration: float | None = None
    """The largest gap between the share of rows that a range of ranks should hold, and does."""


def given_score(rule: Rule, task: Task) -> tuple[float | None, str]:
    """For a mechanism that was not fitted on these rows."""
    if not isinstance(rule.law, LabelOverride | LevelNoise):
        return explained(rule, task, task)
    fitted = rule.predict(task.cells)
    guess = (
        rule.law.levels[fitted.argmax(axis=1)] if isinstance(rule.law, LevelNoise) else fitted[:, 0]
    )
    return float(np.average(guess == task.values, weights=task.weights)), "accuracy"


def explained(rule: Rule, task: Task, fitted_on: Task) -> tuple[float | None, str]:
    """One minus the loss, relative to that of a guess that ignores the causes; and its name."""
    if task.levels is None:
        if not isinstance(rule.law, AdditiveNoise):
            task = task.rows(evenly_spaced(np.arange(len(task.target)), _ROWS_FOR_MEANS))
        guesses = _means(rule, task.cells), np.average(fitted_on.target, weights=fitted_on.weights)
        losses = [(task.target - guess) ** 2 for guess in guesses]
    else:
        lower, upper = rule.law.ranks(task.values, rule.predict(task.cells))
        mass = np.bincount(fitted_on.target.astype(int), fitted_on.weights)
        usual = mass[task.target.astype(int)] / fitted_on.weights.sum()
        losses = [-np.log(np.maximum(chances, 1e-12)) for chances in (upper - lower, usual)]
    own, blind = (float(task.weights @ loss) for loss in losses)
    return 1 - own / blind if blind else None, "R²" if task.levels is None else "pseudo-R²"


def calibration(rule: Rule, task: Task) -> tuple[bool, float]:
    """Whether no slice of a cause clearly misses by more than is tolerated, and the worst miss.
    A tied value counts by the part of its interval of ranks that lies in a range."""
    from scipy.special import ndtri

    lower, upper = rule.law.ranks(task.values, rule.predict(task.cells))
    lower = np.minimum(lower, 1 - 1e-9)
    below = ((_RANGES[..., None] - lower) / np.maximum(upper - lower, 1e-9)).clip(0, 1)
    inside, due = below[:, 1] - below[:, 0], np.diff(_RANGES)[:, 0]
    slices = _slices(task)
    misses, errors = np.empty((2, len(slices), len(due)))
    for number, rows in enumerate(slices):
        share = task.weights[rows] / task.weights[rows].sum()
        misses[number] = np.abs(inside[:, rows] @ share - due)
        errors[number] = np.sqrt(due * (1 - due) * (share @ share))
    excess = (misses - _TOLERATED) / errors
    calibrated = excess.max() < -ndtri(_FALSE_ALARMS / excess.size)
    return bool(calibrated), float(misses.flat[excess.argmax()])


def _slices(task: Task) -> list[BoolArray]:
    """All the rows, then those with each common level, or in each fifth, of each cause."""
    slices = []
    for parent, cells in zip(task.parents, task.cells.T, strict=True):
        if not parent.categorical:
            cells = 1.0 * np.quantile(cells, np.arange(1, 5) / 5).searchsorted(cells)
        slices += [cells == level for level in commonest(cells, _MOST_SLICES, _FEWEST_IN_A_SLICE)]
    return [np.ones(len(task.target), dtype=bool), *slices]


def _means(rule: Rule, cells: FloatArray) -> FloatArray:
    fitted = rule.predict(cells)
    if isinstance(rule.law, AdditiveNoise):
        return fitted[:, 0]
    ranks = np.tile((np.arange(_RANKS_FOR_MEANS) + 0.5) / _RANKS_FOR_MEANS, len(cells))
    values = rule.law.quantile(np.repeat(fitted, _RANKS_FOR_MEANS, axis=0), ranks)
    return np.asarray(values.reshape(len(cells), -1).mean(axis=1))
