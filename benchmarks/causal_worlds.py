"""Simulated graphs whose counterfactuals are known: each node is a quantile of its own law.

The mechanisms were developed on `TUNING`. The figures in the manual are from `REPORTED`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import comb, expit, logit, ndtr, ndtri

import flowshap as fs

Law = Callable[..., np.ndarray]
"""Takes a row's rank `u`, then its causes by name. It must not fall as `u` rises."""

SOURCES: dict[str, Law] = {
    "flag": lambda u: 1.0 * (u > 0.6),
    "age": lambda u: np.floor(18 + 62 * u),
    "income": lambda u: np.exp(0.7 * ndtri(u)),
    "region": lambda u: np.floor(6 * u**1.5),
}
"""Any other cause is a standard normal. A region is a label."""
REGION_EFFECTS = np.array([0.0, 0.8, -0.6, 0.3, -0.9, 0.5])


@dataclass
class World:
    kind: str
    laws: dict[str, Law]
    model: Callable[[pd.DataFrame], Any] = lambda rows: rows["y"]
    discrete: bool = False
    """Whether a value leaves its rank open."""

    @property
    def causes(self) -> dict[str, list[str]]:
        return {node: list(signature(law).parameters)[1:] for node, law in self.laws.items()}

    def sample(self, n_rows: int, seed: int) -> pd.DataFrame:
        random, data = np.random.default_rng(seed), {}
        for node, causes in self.causes.items():
            for source in (cause for cause in causes if cause not in data):
                data[source] = SOURCES.get(source, ndtri)(random.random(n_rows))
            data[node] = self.laws[node](random.random(n_rows), *(data[c] for c in causes))
        return pd.DataFrame(data)

    def graph(self, data: pd.DataFrame, mechanisms: str = "auto", **settings: Any) -> Any:
        labels = ["region"] * ("region" in data)
        graph = fs.CausalGraph(self.causes, mechanisms=mechanisms)
        return graph.fit(data, categorical=labels, **settings)

    def credit(self, flow: Any, values: Any = None) -> np.ndarray:
        """Rows x the edges between columns."""
        edges = [(cause, node) for node, causes in self.causes.items() for cause in causes]
        return (flow.values if values is None else values)[:, [flow.edges.index(e) for e in edges]]

    def true_credit(self, rows: pd.DataFrame, background: pd.DataFrame) -> np.ndarray:
        """The flow with each node's rank as a column and its law as a function, averaged over
        the ranks that a row's values allow."""
        n_own, n_other = (64, 8) if self.discrete else (1, 1)
        graph = fs.CausalGraph(
            {node: [f"{node} rank", *causes] for node, causes in self.causes.items()},
            mechanisms={node: self._function(node) for node in self.laws},
        )
        rows, background = self._ranked(rows, n_own), self._ranked(background, n_other)
        features = [name for name in rows if not name.endswith(" rank")]
        flow = fs.explain_flow(self.model, rows, background, graph, features=features, tol=0.003)
        credit = self.credit(flow)
        return credit.reshape(-1, n_own, credit.shape[1]).mean(axis=1)

    def _function(self, node: str) -> Callable[[dict[str, np.ndarray]], np.ndarray]:
        names = [f"{node} rank", *self.causes[node]]
        return lambda given: 1.0 * self.laws[node](*(given[name] for name in names))

    def _ranked(self, data: pd.DataFrame, n_copies: int) -> pd.DataFrame:
        copies = data.loc[data.index.repeat(n_copies)].astype(float).reset_index(drop=True)
        sobol = stats.qmc.Sobol(len(self.laws), seed=0).random(1 << 13)[: len(copies)]
        for (node, law), position in zip(self.laws.items(), sobol.T, strict=True):
            causes, value = (
                [copies[c].to_numpy() for c in self.causes[node]],
                copies[node].to_numpy(),
            )
            ends = []
            for below in (np.less, np.less_equal):  # by bisection
                rank = np.full(len(copies), 0.5)
                for step in 0.5 ** np.arange(2, 48):
                    rank += np.where(below(law(rank, *causes), value), step, -step)
                ends.append(rank)
            copies[f"{node} rank"] = ends[0] + position * (ends[1] - ends[0])
        return copies


def mostly_zero(u: np.ndarray, chance: np.ndarray, amount: Callable[..., Any]) -> np.ndarray:
    return np.where(u > 1 - chance, amount(((u - 1 + chance) / chance).clip(1e-12, 1 - 1e-12)), 0)


def poisson(u: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Far quicker than SciPy's quantile, for small means."""
    chance, below, count = np.exp(-mean), np.zeros(len(u)), np.zeros(len(u))
    for k in range(1, int(mean.max() + 8 * np.sqrt(mean.max()) + 10)):
        below += chance
        count, chance = count + (below < u), chance * mean / k
    return count


def negative_binomial(u: np.ndarray, mean: np.ndarray, size: float) -> np.ndarray:
    chance, below, count = (size / (size + mean)) ** size, np.zeros(len(u)), np.zeros(len(u))
    for k in range(1, 150):
        below += chance
        count, chance = count + (below < u), chance * (k - 1 + size) / k * mean / (size + mean)
    return count


def binomial(u: np.ndarray, n: int, p: np.ndarray) -> np.ndarray:
    chances = [comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(n)]
    return 1.0 * (np.cumsum(chances, axis=0) < u).sum(axis=0)


def two_normals(u: np.ndarray, share: np.ndarray, mean: np.ndarray, gap: float) -> np.ndarray:
    """A `share` of the rows lie higher by `gap`. By bisection."""
    found = np.full(len(u), gap / 2)
    for step in 8 * 0.5 ** np.arange(30):
        found += np.where((1 - share) * ndtr(found) + share * ndtr(found - gap) < u, step, -step)
    return mean + found


def weibull(u: np.ndarray, shape: Any) -> np.ndarray:
    return np.asarray((-np.log1p(-u)) ** (1 / shape))


def years(age: np.ndarray) -> np.ndarray:
    return (age - 49) / 18


def effect(region: np.ndarray) -> np.ndarray:
    return REGION_EFFECTS[region.astype(int)]


def log_of_y(rows: pd.DataFrame) -> Any:
    return np.log1p(rows["y"].clip(lower=0))


Z = ndtri
TUNING = [
    World("linear, normal", {"y": lambda u, a, flag: a + flag + Z(u)}),
    World("curved, normal", {"y": lambda u, a, flag: np.sin(2 * a) + a**2 / 2 + flag + 0.7 * Z(u)}),
    World("threshold", {"y": lambda u, age, a: 2.0 * (age >= 65) + a / 2 + 0.7 * Z(u)}),
    World("skewed", {"y": lambda u, a, flag: np.exp(a / 2 + flag / 2 + 0.7 * Z(u))}),
    World("gamma", {"y": lambda u, a, flag: np.exp(0.4 * a + flag / 2) * stats.gamma.ppf(u, 1.5)}),
    World("count", {"y": lambda u, a, flag: poisson(u, np.exp(0.6 * a + flag / 2))}, discrete=True),
    World(
        "large count",
        {"y": lambda u, a, flag: poisson(u, np.exp(3 + a / 5 + flag / 5))},
        discrete=True,
    ),
    World(
        "bounded",
        {"y": lambda u, a, flag: stats.beta.ppf(u, 6 * expit(a - flag), 6 * expit(flag - a))},
    ),
    World("growing spread", {"y": lambda u, a, flag: a + flag + np.exp(0.4 * (a + flag)) * Z(u)}),
    World(
        "spread alone",
        {"y": lambda u, a, flag: np.exp(0.4 * (a + flag)) * Z(u)},
        lambda r: r["y"].abs(),
    ),
    World(
        "mostly zero",
        {
            "y": lambda u, a, flag: mostly_zero(
                u, expit(a + flag - 2), lambda v: np.exp(5 + a / 3 + Z(v))
            )
        },
        log_of_y,
        discrete=True,
    ),
    World(
        "with extra zeros",
        {
            "y": lambda u, a, flag: mostly_zero(
                u, expit(0.5 + flag), lambda v: poisson(v, np.exp(0.8 + a / 2))
            )
        },
        discrete=True,
    ),
    World(
        "claims",
        {
            "y": lambda u, age, flag: mostly_zero(
                u,
                expit(flag - 1.8 - 0.7 * years(age)),
                lambda v: 900 * np.exp(0.3 * years(age)) * weibull(v, 0.8),
            )
        },
        log_of_y,
        discrete=True,
    ),
    World(
        "amounts",
        {
            "y": lambda u, income, flag: mostly_zero(
                u, income / (3 + income), lambda v: (1 + flag) * income**0.5 * weibull(v, 1.5)
            )
        },
        discrete=True,
    ),
    World("cut off", {"y": lambda u, a, flag: np.maximum(a + flag + Z(u) - 0.5, 0)}, discrete=True),
    World("log of a cause", {"y": lambda u, income, flag: np.log(income) / 3 + flag / 2 + Z(u)}),
    World("slight bend", {"y": lambda u, a, flag: a / 2 + 0.2 * np.abs(a) + flag / 2 + Z(u)}),
    World(
        "slight spread",
        {"y": lambda u, a, flag: (a + flag) / 2 + np.exp(0.06 * a + 0.1 * flag) * Z(u)},
    ),
    World("two levels", {"y": lambda u, a, flag: 1.0 * (u > expit(-a - flag))}, discrete=True),
    World(
        "grades",
        {"y": lambda u, a, flag: np.digitize(a + flag + Z(u), [-1, 0, 1, 2])},
        discrete=True,
    ),
    World("heavy tails", {"y": lambda u, a, flag: a / 2 + flag / 2 + stats.t.ppf(u, 3)}),
    World("two peaks", {"y": lambda u, a, flag: (a + flag) / 2 + np.tanh(4 * Z(u)) + 0.4 * Z(u)}),
    World(
        "on or off treatment",
        {
            "y": lambda u, age, flag: two_normals(
                u, expit(years(age) + flag - 1), 6 - years(age) / 3, 4
            )
        },
    ),
    World(
        "part or full time",
        {"y": lambda u, a, b: np.exp(two_normals(u, expit(a - b), b / 2, 3.5) / 4)},
    ),
    World("far apart by a flag", {"y": lambda u, a, flag: 5 * flag + a / 2 + Z(u)}),
    World(
        "two peaks, in shares that vary",
        {"y": lambda u, a, flag: a / 2 + 3 * expit(8 * (logit(u) + a + flag - 0.5)) + Z(u) / 2},
    ),
    World("product", {"y": lambda u, a, b: a * b + a / 2 + Z(u)}),
    World("saturating product", {"y": lambda u, a, b: 2 * np.tanh(a * b) + 0.5 * Z(u)}),
    World("index", {"y": lambda u, a, b, c: 2 * np.tanh(a + b - c) + 0.5 * Z(u)}),
    World("three-way", {"y": lambda u, a, b, flag: a * b * (2 * flag - 1) + 0.7 * Z(u)}),
    World(
        "weak bends", {"y": lambda u, a, b: 0.4 * a + 0.05 * a**2 + 0.3 * b + 0.06 * a * b + Z(u)}
    ),
    World(
        "labels and skew",
        {"y": lambda u, region, income: np.exp(effect(region) / 2 + 0.6 * Z(u)) * income**0.5},
    ),
    World(
        "many causes",
        {
            "y": lambda u, a, b, c, d, e, f, g, flag: np.exp(
                (a - b + np.abs(c) + d / 2 + flag) / 3 + Z(u) / 2
            )
        },
    ),
    World(
        "chain",
        {
            "m": lambda u, a: np.exp(0.6 * a + 0.5 * Z(u)),
            "k": lambda u, m, flag: poisson(u, np.sqrt(m) * (1 + flag)),
            "y": lambda u, k: expit(np.log1p(k) - 1 + 0.6 * Z(u)),
        },
        discrete=True,
    ),
]


REPORTED = [
    World("linear, normal", {"y": lambda u, age, a, flag: years(age) - a / 2 + flag + 1.2 * Z(u)}),
    World("curved, normal", {"y": lambda u, age, a: np.cos(age / 12) + expit(3 * a) * 2 + Z(u)}),
    World("skewed: Weibull", {"y": lambda u, age, flag: np.exp(flag - age / 50) * weibull(u, 0.9)}),
    World(
        "skewed: log-logistic",
        {"y": lambda u, income, flag: income**0.6 * (1 + flag) * (u / (1 - u)) ** 0.3},
    ),
    World(
        "count: negative binomial",
        {"y": lambda u, age, flag: negative_binomial(u, np.exp(years(age) / 2 + 0.6 * flag), 2)},
        discrete=True,
    ),
    World(
        "count: with extra zeros",
        {
            "y": lambda u, age, flag: mostly_zero(
                u,
                expit(0.8 + years(age) / 2 - flag),
                lambda v: negative_binomial(v, np.exp(1 + years(age) / 3), 5),
            )
        },
        discrete=True,
    ),
    World(
        "count: out of eight",
        {"y": lambda u, a, region: binomial(u, 8, expit(0.7 * a + effect(region)))},
        discrete=True,
    ),
    World(
        "bounded: Kumaraswamy",
        {"y": lambda u, a, flag: (1 - (1 - u) ** (1 / (3 - 1.5 * flag))) ** np.exp(-0.5 - a / 2)},
    ),
    World(
        "bounded: capped at both ends",
        {"y": lambda u, age, a: (60 + 20 * years(age) + 15 * a + 25 * Z(u)).clip(0, 100)},
        discrete=True,
    ),
    World(
        "growing spread",
        {"y": lambda u, income, flag: 2 * income + flag + (0.3 + 0.6 * income) * logit(u) / 2},
    ),
    World(
        "mostly zero: claims",
        {
            "y": lambda u, a, flag: mostly_zero(
                u,
                -np.expm1(-np.exp(a / 2 + 0.7 * flag - 1.8)),
                lambda v: np.exp(7 - flag / 2 + 1.1 * Z(v)),
            )
        },
        log_of_y,
        discrete=True,
    ),
    World(
        "mostly zero: amounts",
        {
            "y": lambda u, age, a: mostly_zero(
                u,
                expit(years(age) - 1 + a / 3),
                lambda v: np.exp(a / 2 + years(age) / 5) * weibull(v, 1.2),
            )
        },
        discrete=True,
    ),
    World(
        "two levels, rare",
        {"y": lambda u, age, a: 1.0 * (u > np.exp(-np.exp(0.8 * years(age) + a / 2 - 2)))},
        discrete=True,
    ),
    World("heavy tails, skewed", {"y": lambda u, a, flag: a + flag + (1 - u) ** -0.25 * 3}),
    World(
        "shape that follows a cause",
        {"y": lambda u, a, flag: np.exp(a / 3) * weibull(u, 1 + 2 * flag)},
    ),
    World(
        "two peaks, one of them small",
        {
            "y": lambda u, income, flag: two_normals(
                u, expit(np.log(income) + flag - 2.2), -flag / 2, 5
            )
        },
    ),
    World(
        "interaction: slope by label",
        {"y": lambda u, region, age: np.exp(effect(region) * years(age) / 2 + Z(u) / 2)},
    ),
    World("interaction: the larger cause", {"y": lambda u, a, b: 2 * np.maximum(a, b) + Z(u)}),
    World(
        "ten causes",
        {
            "y": lambda u, age, income, region, flag, a, b, c, d, e, f: (
                np.exp((years(age) + effect(region) + flag + a - np.tanh(b) + c * flag) / 3)
                * income**0.3
                * weibull(u, 2)
            )
        },
    ),
    World(
        "chain of three",
        {
            "pay": lambda u, age, flag: np.exp(0.4 * np.tanh(years(age)) + flag / 3 + Z(u) / 2),
            "used": lambda u, pay: expit(0.3 - 1.2 * np.log(pay) + logit(u) / 2),
            "y": lambda u, used, flag: poisson(u, np.exp(2.5 * used - 1.2 - flag / 2)),
        },
        discrete=True,
    ),
    World(
        "diamond",
        {
            "left": lambda u, a: np.exp(a / 2) * weibull(u, 2),
            "right": lambda u, a, flag: np.abs(a) + flag + logit(u) / 3,
            "y": lambda u, left, right: np.sqrt(left) * np.exp(right / 3 + Z(u) / 4),
        },
    ),
]
