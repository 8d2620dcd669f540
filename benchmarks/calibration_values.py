"""How often the 95% intervals of feature-level values hold the truth."""

import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import flowshap as fs
from benchmarks.calibration_flow import REAL_ROWS, REAL_SEEDS, among_seeds, span
from benchmarks.defaults import JOBS
from benchmarks.harness import Table
from flowshap.approaches.conditionals import Conditionals
from flowshap.approaches.names import as_approach
from flowshap.results.intervals import Z95

N_ROWS = 12


class FittedOnce(fs.Approach):
    """Keeps the first fit, so that a seed changes only the sampling."""

    def __init__(self, approach: Any) -> None:
        self.approach, self.fitted = as_approach(approach), None
        self.name = self.approach.name

    def fit(self, training: fs.Training) -> fs.Dependence:
        if self.fitted is None:
            conditionals = Conditionals.fit(self.approach, training)
            self.fitted = conditionals.batch_sampler or Cached(conditionals)
        return self.fitted


class Cached(fs.Dependence):
    def __init__(self, conditionals: Conditionals) -> None:
        self.conditionals = conditionals
        self.n_uniforms, self.coalition_cost = conditionals.n_uniforms, conditionals.coalition_cost

    def given(self, known: np.ndarray) -> Any:
        return self.conditionals.given(known)


def model(rows: np.ndarray) -> np.ndarray:
    """Steps, kinks and interactions of every order."""
    steps = (rows[:, :-1] > 0.3) * np.clip(rows[:, 1:], -1, 2)
    return rows[:, 0] + steps.sum(axis=1) + 2 * np.tanh(rows.sum(axis=1) / 3)


@dataclass(frozen=True)
class Case:
    label: str
    approach: Any
    n_features: int = 5
    n_background: int = 3000
    n_seeds: int = 80
    budget: int = 2000
    tol: float = 0.01
    order: Any = None
    discrete: bool = False
    tied: bool = False

    def coverage(self) -> list[float | None]:
        """At a fixed budget, then with the stopping rule."""
        rng = np.random.default_rng(0)
        size = (N_ROWS + self.n_background, self.n_features)
        data = rng.normal(size=size) + 0.7 * rng.normal(size=(size[0], 1))
        data = np.round(data) if self.discrete else data
        if self.tied:
            data[:, 1], data[:, 4] = np.digitize(data[:, 0], [-1, 0, 1]), data[:, 2] + data[:, 3]
            data[:, 5] *= data[:, 6] > 0
            data[:, 6] = data[:, 6] > 0
        shared = {
            "approach": "marginal" if self.approach == "marginal" else FittedOnce(self.approach),
            "order": self.order,
            "categorical": range(self.n_features) if self.discrete else (),
        }

        def explain(**settings: Any) -> fs.Explanation:
            return fs.explain(model, data[:N_ROWS], data[N_ROWS:], **shared, **settings)

        truth = explain(method="exact", budget=10**8) if self._sums else None
        truth = truth or explain(method="exact", tol=0, budget=200 * self.budget, seed=10**6)
        held = []
        for settings in ({"tol": 0, "budget": self.budget}, {"tol": self.tol}):
            runs = [explain(method="sampled", seed=s, **settings) for s in range(self.n_seeds)]
            gaps = np.abs([run.values - truth.values for run in runs])
            errors = np.array([run.error_std for run in runs])
            summed = (errors == 0) & (gaps < 1e-12)  # a row that goes on ends by summing its donors
            inside = (gaps <= Z95 * np.hypot(errors, truth.error_std))[~summed]
            held.append(float(inside.mean()) if inside.size else None)
        return held

    @property
    def _sums(self) -> bool:
        return self.approach in ("marginal", "empirical", "ctree", "categorical")


WIDE = {"n_features": 12, "n_seeds": 20, "budget": 8000, "tol": 0.02}
CASES = [
    Case("marginal, 100 background rows", "marginal", 8, 100, budget=6000),
    Case("marginal, balanced orderings", "marginal", 8, 100, 40, budget=20_000, tol=0.004),
    Case("marginal, one pass and a part", "marginal", 8, 100, budget=2100, tol=0.005),
    Case("marginal, sampled background", "marginal", tol=0.02),
    Case("marginal, Owen", "marginal", 8, 100, budget=6000, order=fs.Owen({"g": [0, 2, 3]})),
    Case("gaussian", "gaussian"),
    Case("gaussian, 2 features", "gaussian", 2, n_seeds=300, budget=500, tol=0.001),
    Case("gaussian, asymmetric", "gaussian", order=fs.Asymmetric([[0], [1, 2], [3, 4]])),
    Case("gaussian, sampled coalitions", "gaussian", **WIDE),
    Case(
        "gaussian, sampled orderings",
        "gaussian",
        **WIDE | {"tol": 0.05},
        order=fs.Asymmetric([0, 1]),
    ),
    Case("mixture", fs.Mixture(8)),
    Case("mixture, labels", fs.Mixture(8), discrete=True),
    Case("mixture, sampled coalitions", fs.Mixture(8), **WIDE),
    Case("mixture, a band, a total and a flag", fs.Mixture(8), 7, n_seeds=40, tol=0.02, tied=True),
    Case("copula", "copula"),
    Case("causal", fs.Causal([[0], [1, 2], [3, 4]], [False, True, False], "gaussian")),
    Case("empirical", "empirical"),
    Case("ctree", "ctree"),
    Case("categorical", "categorical", discrete=True),
    Case("vine", "vine", n_background=1000, n_seeds=40),
    Case("vaeac", "vaeac", n_background=1000, n_seeds=40),
]


def run(data: Path) -> list[Table]:
    table = Table(
        "Calibration of feature-level values",
        f"The share of 95% intervals that hold the truth, over seeds, {N_ROWS} rows and all "
        "features, for a function with steps and interactions on correlated normal data. The truth "
        "is the exact sum where there is one, and otherwise every coalition with 200 times the "
        "draws. Each approach is fitted once. Values that were summed exactly are left out. The "
        f"last two lines are for the default jobs below, with {REAL_ROWS} rows each, against the "
        f"mean of the other {REAL_SEEDS - 1} seeds.",
        ["estimator", "features", "seeds", "fixed budget", "stopping at `tol`"],
        published=["estimator", "fixed budget", "stopping at `tol`"],
    )
    with warnings.catch_warnings(action="error", category=fs.FlowshapWarning):
        for case in CASES:
            shares = ["all summed" if s is None else f"{s:.1%}" for s in case.coverage()]
            table.add(case.label, case.n_features, case.n_seeds, *shares)
    real = Table("Default values on real tables", "", ["data", "one fit", "refitted"], published=())
    for name, load in JOBS.items():
        job = load(data)
        explain = partial(fs.explain, job.model, job.rows[:REAL_ROWS], job.background)
        once = partial(explain, approach=FittedOnce("mixture"))
        real.add(name, among_seeds(once)[0], among_seeds(explain)[0])
    for column, fits in ((1, "one fit of the mixture"), (2, "fitted anew with each seed")):
        shares = span([row[column] for row in real.rows])
        table.add(f"{len(JOBS)} real tables, {fits}", None, REAL_SEEDS, None, shares)
    return [table, real]
