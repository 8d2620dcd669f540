"""Synthetic tables in which some columns follow from others, with known conditional values.

Each column is a function of a few *latents*, which are normal and share one factor. Columns with a
latent in common form a family, and families are independent given the factor. A family's latents
are held as weighted particles, which are moved or dropped to agree with its known cells.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from inspect import signature
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import factorial, ndtri
from scipy.stats import qmc

FACTORS = np.linspace(-4.5, 4.5, 31)
PARTICLES, DRAWS, WIDER = 1 << 12, 1 << 11, 1.3


@dataclass(frozen=True, eq=False)
class RuleWorld:
    loadings: dict[str, float]
    """Each latent's correlation with the factor."""
    columns: dict[str, Callable[..., Any]]
    """Arguments name the latents. A column that is continuous rises or falls with the last of them
    that no earlier column fixes."""
    labels: list[str]
    model: Callable[[Any], Any]

    def sample(self, n_rows: int, seed: int) -> pd.DataFrame:
        factor, *noise = np.random.default_rng(seed).normal(size=(len(self.loadings) + 1, n_rows))
        own = zip(self.loadings.items(), noise, strict=True)
        latents = {name: w * factor + (1 - w**2) ** 0.5 * e for (name, w), e in own}
        frame = pd.DataFrame({name: self._cells(name, latents) for name in self.columns})
        return frame.astype(dict.fromkeys(self.labels, "category"))

    def true_values(self, rows: pd.DataFrame, base: float) -> np.ndarray:
        """Shapley's formula over the true conditional expectations, from the given base."""
        n = len(self.columns)
        masks = (np.arange(1, 1 << n)[:, None] >> np.arange(n)) & 1
        others = masks.sum(axis=1, keepdims=True) - masks
        shares = (2 * masks - 1) * factorial(others) * factorial(n - 1 - others) / factorial(n)
        worths = [self._worths(row, masks) for _, row in rows.astype(float).iterrows()]
        return (np.array(worths) - base) @ shares

    @cached_property
    def _latents_of(self) -> dict[str, list[str]]:
        return {name: list(signature(rule).parameters) for name, rule in self.columns.items()}

    @cached_property
    def _families(self) -> list[tuple[str, ...]]:
        families: list[set[str]] = []
        for own in map(set, self._latents_of.values()):
            joined = own.union(*(family for family in families if family & own))
            families = [family for family in families if not family & own] + [joined]
        return [tuple(sorted(family)) for family in families]

    def _cells(self, name: str, latents: dict[str, Any]) -> Any:
        return self.columns[name](*(latents[latent] for latent in self._latents_of[name]))

    def _worths(self, row: pd.Series, masks: np.ndarray) -> list[float]:
        given = cache(lambda family, known: self._given(family, row[list(known)]))
        points, worths = _points(len(self._families) + 1, DRAWS), []
        for mask in masks:
            known = [name for name, on in zip(self.columns, mask, strict=True) if on]
            parts = [
                given(family, tuple(k for k in known if self._latents_of[k][0] in family))
                for family in self._families
            ]
            posterior = np.exp(-(FACTORS**2) / 2) * np.prod([part[0] for part in parts], axis=0)
            factor = posterior.cumsum().searchsorted(points[0] * posterior.sum())
            cells = {}
            for (_, running, own), uniforms in zip(parts, points[1:], strict=True):
                picked = running.searchsorted(factor + uniforms) % (len(running) // len(FACTORS))
                cells |= {name: column[picked] for name, column in own.items()}
            worths.append(np.mean(self.model(SimpleNamespace(**cells))))
        return worths

    def _given(self, family: tuple[str, ...], known: pd.Series) -> tuple[Any, Any, dict[str, Any]]:
        """For each factor, the likelihood of the known cells and the particles' running weights,
        which start at its own number. Then the particles' cells."""
        latents = dict(zip(family, WIDER * ndtri(_points(len(family), PARTICLES)), strict=True))
        free, weights, atoms = set(family), np.ones(PARTICLES), []
        for name, cell in known.items():
            loose = [latent for latent in self._latents_of[name] if latent in free]
            if np.isnan(cell) or cell == round(cell) or not loose:
                atoms.append(name)
            else:
                weights *= self._solve(name, cell, loose[-1], latents)
                free.remove(loose[-1])
        for name in atoms:
            weights *= np.isclose(self._cells(name, latents), known[name], 1e-5, equal_nan=True)
        kept = np.flatnonzero(weights)[: PARTICLES if free else 1]
        latents = {name: values[kept] for name, values in latents.items()}
        logs = np.log(weights[kept])
        for name, values in latents.items():
            w = self.loadings[name]
            logs = logs - (values - w * FACTORS[:, None]) ** 2 / (2 - 2 * w**2)
            logs += (name in free) * (values / WIDER) ** 2 / 2
        running = np.exp(np.maximum(logs - logs.max(), -200)).cumsum(axis=1)
        mine = [name for name, own in self._latents_of.items() if own[0] in family]
        return (
            running[:, -1],
            (running / running[:, -1:] + np.arange(len(FACTORS))[:, None]).ravel(),
            {name: self._cells(name, latents) for name in mine},
        )

    def _solve(self, name: str, cell: float, latent: str, latents: dict[str, Any]) -> Any:
        """Move a latent until the column has this cell. Returns the Jacobian, or 0 if it cannot."""

        def gap(values: Any) -> Any:
            return self._cells(name, latents | {latent: values}) - cell

        at, step = np.zeros(PARTICLES), 4.0
        direction = np.sign(gap(at + 1) - gap(at))
        for _ in range(30):
            at, step = at - step * np.nan_to_num(np.sign(gap(at)) * direction), step / 2
        latents[latent], slope = at, np.abs(gap(at + 1e-5) - gap(at))
        reached = np.abs(gap(at)) < slope / 100
        return np.divide(1e-5, slope, np.zeros(PARTICLES), where=reached)


@cache
def _points(n_dimensions: int, n: int) -> np.ndarray:
    return qmc.Sobol(n_dimensions, seed=0).random(n).T


def _band(values: Any, cuts: list[float], codes: list[float] | None = None) -> Any:
    place = np.digitize(values, cuts)
    return place if codes is None else np.take(codes, place)


def _job(j: Any) -> Any:
    return _band(j, [-0.4, 0.5], [1, 2, 0])


def _product(p: Any) -> Any:
    return _band(p, [-0.8, -0.1, 0.7], [2, 0, 3, 1])


def _years(e: Any) -> Any:
    return 8 + _band(e, [-1.6, -1.1, -0.7, 0, 0.5, 0.8, 1.4, 2])


def _tenure(t: Any) -> Any:
    return _band(t, [-0.3, 0.6], [1, 0, 2])


def _bmi(h: Any, w: Any) -> Any:
    return 75 * np.exp(0.18 * w) / (1.7 + 0.09 * h) ** 2


RULE_WORLDS = {
    "bands": RuleWorld(
        {"a": 0.8, "s": 0.7, "i": 0.8, "d": -0.5},
        {
            "age": lambda a: 45 + 12 * a,
            "band": lambda a: _band(a, [-1.2, -0.4, 0.4, 1.3]),
            "score": lambda s: 650 + 60 * s,
            "grade": lambda s: _band(s, [-0.8, 0.1, 1], [3, 2, 1, 0]),
            "income": lambda i: np.exp(i / 2),
            "debt": lambda d: d,
        },
        ["band", "grade"],
        lambda x: x.age / 20 + (x.band == 1) - 1.5 * (x.grade == 3) + np.tanh(x.debt) * x.income,
    ),
    "pay by job": RuleWorld(
        {"j": 0.6, "p": 0.3, "h": 0.2, "a": 0.8},
        {
            "job": lambda j: _job(j),
            "pay": lambda j, p: np.take([1, 2, 6], _job(j)) + 0.1 * p,
            "hours": lambda j, h: np.take([2, -1, 0], _job(j)) + 0.7 * h,
            "age": lambda a: a,
        },
        ["job"],
        lambda x: x.pay / 2 + x.hours / 2 + np.tanh(x.age),
    ),
    "total": RuleWorld(
        {"a": 0.6, "b": 0.3, "c": -0.3, "d": 0.7},
        {
            "cards": lambda a: np.exp(0.7 * a),
            "loans": lambda b: 2 * np.exp(0.5 * b),
            "other": lambda c: np.exp(0.6 * c),
            "total": lambda a, c, b: np.exp(0.7 * a) + 2 * np.exp(0.5 * b) + np.exp(0.6 * c),
            "income": lambda d: d,
        },
        [],
        lambda x: (
            3 * np.tanh(x.total / 2 - 2)
            - np.log(x.cards.clip(0.05))
            + np.tanh(x.income) * x.other / 2
        ),
    ),
    "education": RuleWorld(
        {"e": 0.7, "a": 0.5, "g": 0.7, "z": 0.6},
        {
            "years": lambda e: _years(e),
            "education": lambda e: _years(e) * 4 % 9,
            "age": lambda a: a,
            "gain": lambda z, g: (z > 0.5) * np.exp(g / 2),
            "has_gain": lambda z: (z > 0.5) * 1,
        },
        ["education"],
        lambda x: x.years / 3 + (x.education == 3) + x.has_gain * np.tanh(x.age) + x.gain / 2,
    ),
    "products": RuleWorld(
        {"p": 0.6, "r": -0.5, "f": 0.4, "s": 0.8},
        {
            "loan": lambda p: _product(p),
            "rate": lambda p, r: np.take([3, 4.5, 19, 4], _product(p)) + 0.4 * r,
            "fee": lambda p, f: np.take([1, 9, 3, 27], _product(p)) * np.exp(f / 10),
            "score": lambda s: s,
        },
        ["loan"],
        lambda x: x.rate / 5 + x.fee / 10 - np.tanh(x.score) * (1 + (x.loan == 0)),
    ),
    "gaps": RuleWorld(
        {"t": 0.6, "m": 0.7, "r": 0.5, "i": 0.8},
        {
            "tenure": lambda t: _tenure(t),
            "mortgage": lambda t, m: np.where(_tenure(t) == 0, np.exp(m / 2), np.nan),
            "rent": lambda t, r: (_tenure(t) == 1) * np.exp(r / 3),
            "income": lambda i: i,
        },
        ["tenure"],
        lambda x: np.nan_to_num(x.mortgage, nan=-1) + 2 * x.rent - x.income * (x.tenure != 2),
    ),
    "ratio": RuleWorld(
        {"h": 0.6, "w": 0.8, "p": 0.5},
        {
            "height": lambda h: 1.7 + 0.09 * h,
            "weight": lambda w: 75 * np.exp(0.18 * w),
            "bmi": lambda h, w: _bmi(h, w),
            "obese": lambda h, w: (_bmi(h, w) > 30) * 1,
            "pressure": lambda p: p,
        },
        [],
        lambda x: x.bmi / 5 + x.obese * (1 + np.tanh(x.pressure)) + 3 * x.height,
    ),
    "units": RuleWorld(
        {"t": 0.8, "v": 0.8, "k": 0.7},
        {
            "celsius": lambda t: 37 + t,
            "fahrenheit": lambda t: 98.6 + 1.8 * t,
            "value": lambda v: np.exp(v / 2),
            "loan": lambda k: 0.7 * np.exp(k / 2),
            "to_value": lambda v, k: 0.7 * np.exp((k - v) / 2),
        },
        [],
        lambda x: x.celsius + np.tanh(x.fahrenheit - 100) + 2 * (x.to_value > 0.9) + x.loan,
    ),
}
