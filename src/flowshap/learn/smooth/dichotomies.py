"""The chances of some levels, by nested dichotomies: a tree of smooth logistic regressions.

Each split parts the levels that the causes tell apart most, so its log odds stay simple. The
splits' likelihoods are separate, so memory never goes with the levels times the causes' levels.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from flowshap.learn.smooth import penalised
from flowshap.learn.smooth.bootstrap import Bootstrap
from flowshap.learn.smooth.distributions import Distributions, Parts
from flowshap.learn.smooth.penalised import Layout, Posterior
from flowshap.learn.smooth.priors import Causes, Effect
from flowshap.learn.smooth.tables import Tables, design_of
from flowshap.types import BoolArray, FloatArray, IntArray

_PRIOR_ROWS = 10


@dataclass(frozen=True, eq=False)
class Dichotomies:
    tables: Tables
    """The log odds of each split's second side."""
    sides: IntArray
    """Splits x 2. A split keeps its first side under that level's number, and a split comes after
    the one that made its levels."""

    def predict(self, rows: FloatArray) -> FloatArray:
        """Rows x levels."""
        return self._distribution.predict(rows)

    @property
    def parts(self) -> Parts:
        return Parts(self.sides, [self.tables])

    @cached_property
    def _distribution(self) -> Distributions:
        return Distributions([self.parts])


class DichotomiesFit:
    def __init__(self, causes: Causes, level: IntArray, sparing: bool = False) -> None:
        """`level` counts from 0. With `sparing`, every effect must earn its place."""
        self._causes, self._splits, self._sides = causes, [], []
        profiles, mass = causes.profiles(level)
        pending = [np.arange(level.max() + 1)]
        while pending:
            levels = pending.pop()
            second = _second_side(profiles[levels], mass[levels])
            chosen = np.isin(level, levels)
            outcomes = 1.0 * np.isin(level[chosen], levels[second])
            likelihood = _Logistic(causes, chosen, outcomes)
            effects = causes.location(likelihood.rows)
            if sparing:
                effects[1:] = [replace(effect, variance="optional") for effect in effects[1:]]
            self._splits.append((chosen, likelihood, likelihood.fit(effects)))
            self._sides.append((levels[0], levels[second][0]))
            pending += [side for side in (levels[second], levels[~second]) if len(side) > 1]

    @property
    def evidence(self) -> float:
        return sum(posterior.fair_evidence for *_, posterior in self._splits)

    @property
    def has_effects(self) -> bool:
        return any(len(posterior.chosen) > 1 for *_, posterior in self._splits)

    def models(self, bootstrap: Bootstrap) -> list[Dichotomies]:
        """The fit, then each refit."""
        tables = [
            [
                own.tables("location")
                for own in penalised.refits(likelihood, fit, bootstrap.rows(rows))
            ]
            for rows, likelihood, fit in self._splits
        ]
        axes, sides = self._causes.axes, np.array(self._sides)
        return [Dichotomies(Tables.join(axes, own), sides) for own in zip(*tables, strict=True)]


def _second_side(profiles: FloatArray, mass: FloatArray) -> BoolArray:
    """The best cut along the first principal axis of the levels' mean causes."""
    centred = (profiles - mass @ profiles / mass.sum()) * (mass / (mass + _PRIOR_ROWS))[:, None]
    place = centred @ np.linalg.svd(np.sqrt(mass)[:, None] * centred, full_matrices=False)[2][0]
    order = np.argsort(place, kind="stable")
    below, sums = np.cumsum(mass[order])[:-1], np.cumsum((mass * place)[order])[:-1]
    balance = below * (mass.sum() - below)
    parted = sums**2 / balance if place.any() else balance
    second = np.isin(np.arange(len(mass)), order[parted.argmax() + 1 :])
    return np.asarray(second ^ second[0])


class _Logistic:
    def __init__(self, causes: Causes, chosen: BoolArray, outcomes: FloatArray) -> None:
        self._causes, self._outcomes = causes, outcomes
        self.rows, self._weights = causes.rows[chosen], causes.weights[chosen]
        self.by_row: FloatArray = np.zeros(len(outcomes))

    def fit(self, effects: list[Effect]) -> Posterior:
        share = (self._weights @ self._outcomes + 0.5) / (self._weights.sum() + 1)
        start = Posterior(effects, {effects[0].key: np.log([share / (1 - share)])})
        return penalised.fit(self, self._causes, start)

    def arrange(self, layout: Layout) -> None:
        starts = {term: own.start for (_, term), own in layout.items()}
        self._design = design_of(self._causes.axes, starts, self.rows)

    def value(self, theta: FloatArray) -> float:
        return self.derivatives(theta, np.empty((len(self.rows), 0)))[0]

    def derivatives(
        self, theta: FloatArray, multipliers: FloatArray
    ) -> tuple[float, FloatArray, FloatArray]:
        from flowshap.learn.smooth.kernels import logistic

        size = len(theta) if multipliers.shape[1] else 0
        scores, half = np.zeros((size, multipliers.shape[1])), np.zeros((size, size))
        value = logistic(
            self._design,
            self._outcomes,
            self._weights,
            theta,
            multipliers,
            scores,
            half,
            self.by_row,
        )
        return value, scores, half + half.T
