"""How each method's time and memory grow with the job, and what a second core gives."""

import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import flowshap as fs
from benchmarks.harness import Table, ratio, timed
from benchmarks.workloads import braid, curved

MANY = 100_000
TRAINING_ROWS = 2_000


@dataclass(frozen=True)
class Job:
    approach: str
    """Or "flow"."""
    rows: int
    long_rows: int
    """A few seconds' work."""
    budget: int | None = 8_000
    """None for an exact method."""
    background: int = 200
    features: int = 10
    plain_function: bool = False
    n_jobs: int = 1

    def explainer(self) -> Any:
        booster, features, graph = world(self.features)
        model = curved if self.plain_function else booster
        background = features[: self.background]
        sampled = {"method": "sampled", "tol": 0, "budget": self.budget}
        options = (sampled if self.budget else {"method": "exact"}) | {"n_jobs": self.n_jobs}
        if self.approach == "flow":
            return fs.FlowExplainer(model, background, graph, **options)
        return fs.Explainer(model, background, approach=self.approach, **options)

    def work(self) -> Callable[[], Any]:
        rows = braid(self.rows, self.features)[0]
        return lambda: self.explainer()(rows)


JOBS = {
    "flow, exact for trees": Job("flow", 10, 200, None),
    "flow, sampled": Job("flow", 60, 2_000),
    "marginal, exact for trees": Job("marginal", 10_000, 1_000_000, None),
    "marginal, sampled": Job("marginal", 100, 3_000),
    "Gaussian": Job("gaussian", 64, 2_000),
    "empirical": Job("empirical", 16, 512),
    "ctree": Job("ctree", 16, 1_024),
}


@cache
def world(n_features: int) -> tuple[Any, pd.DataFrame, fs.CausalGraph]:
    from xgboost import XGBRegressor

    features, target, causes = braid(TRAINING_ROWS, n_features)
    booster = XGBRegressor(n_estimators=50, max_depth=3, n_jobs=1).fit(features, target)
    return booster, features, fs.CausalGraph(causes, mechanisms="linear").fit(features)


def traced(work: Callable[[], Any]) -> tuple[float, float]:
    """Megabytes allocated at the peak, and still held by the outcome."""
    tracemalloc.start()
    try:
        outcome = work()
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    del outcome
    return peak / 1e6, held / 1e6


def growth() -> Table:
    table = Table(
        "Ten times the job",
        "A fresh explainer on one thread: 10 synthetic features, 200 background rows and 50 "
        "XGBoost trees of depth 3. Sampled methods spend a fixed 8,000 model rows on each row. "
        "Each factor is of time, then of peak allocated memory, result included.",
        ["method", "rows", "seconds", "MB", "10x rows", "10x background", "10x features"],
    )
    for name, job in JOBS.items():
        work = job.work()
        seconds, megabytes = timed(work, 3)[0], traced(work)[0]
        factors = []
        for axis in ("rows", "background", "features"):
            work = replace(job, **{axis: 10 * getattr(job, axis)}).work()
            peak = traced(work)[0]
            factors.append(f"{timed(work)[0] / seconds:.1f}x, {peak / megabytes:.1f}x")
        table.add(name, job.rows, seconds, megabytes, *factors)
    return table


def many_rows() -> Table:
    table = Table(
        f"{MANY:,} rows",
        "Peak allocated memory beyond the input. To be quick these take 5 features. Exact "
        "methods have one background row; sampled ones have 20, and 200 model rows for each row.",
        ["method", "result, MB", "working memory, MB"],
    )
    for name, job in JOBS.items():
        small = replace(job, background=20 if job.budget else 1, budget=job.budget and 200)
        peak, held = traced(replace(small, rows=MANY, features=5).work())
        table.add(name, held, peak - held)
    return table


def two_cores() -> Table:
    table = Table(
        "Two cores",
        "Seconds for a reused explainer on the first table's problem, once its workers have "
        "started. Flow, marginal and Gaussian values of trees run in threads, and the rest "
        "in processes.",
        ["method", "rows", "one core", "two cores", "speed-up"],
    )
    in_processes = {
        f"{name}, plain function": replace(JOBS[name], plain_function=True, long_rows=600)
        for name in ("flow, sampled", "marginal, sampled")
    }
    for name, job in (JOBS | in_processes).items():
        rows = braid(job.long_rows, job.features)[0]
        seconds, values = [], []
        for n_jobs in (1, 2):
            explainer = replace(job, n_jobs=n_jobs).explainer()
            explainer(rows if n_jobs > 1 else rows[:2])  # starts and warms every worker
            taken, result = timed(partial(explainer, rows))
            seconds.append(taken)
            values.append(result.values)
        np.testing.assert_allclose(*values, atol=1e-9)
        table.add(name, len(rows), *seconds, ratio(*seconds))
    return table


def run(data: Path) -> list[Table]:
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", fs.FlowshapWarning)
        return [growth(), many_rows(), two_cores()]
