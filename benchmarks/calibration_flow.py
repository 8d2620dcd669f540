"""How often the flow's 95% intervals hold the exact value."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import flowshap as fs
from benchmarks.defaults import JOBS, Job
from benchmarks.flow import Study
from benchmarks.harness import Table
from tests.flow.worlds import random_world

N_SEEDS, REAL_SEEDS, REAL_ROWS = 50, 12, 8


def run(data: Path) -> list[Table]:
    table = Table(
        "Coverage of the flow's intervals",
        f"The share of edges, over {N_SEEDS} seeds and 2 rows, whose interval of 1.96 `error_std` "
        "holds the exact value (with drawn noise, that of a run 500 times as long). Every edge "
        "counts. But for NHANES, the graphs are small, random and non-linear. The last line is for "
        f"the default jobs below, with {REAL_ROWS} rows each, against the mean of the other seeds.",
        ["what is sampled", "fixed budget", "stopping at `tol`"],
    )
    warnings.simplefilter("ignore", fs.FlowshapWarning)
    world = random_world(5, 5, density=0.7, n_rows=5_003, hidden=0)
    rows, graph = world.data[1:3], world.graph()
    for label, walk in (("orderings", True), ("partial orderings", False)):
        for size in (1, 50, 5_000):
            case = (world.model, rows, world.data[3 : 3 + size], graph)
            with mock.patch("flowshap.flow.choice._can_walk", return_value=walk):
                shares = coverage(case, "sampled", budget=20_000)
            table.add(f"{label}, background of {size:,}", *shares)
    small = random_world(5, 3, density=1, n_rows=20_003, hidden=0)
    case = (small.model, small.data[1:3], small.data[3:], small.graph())
    table.add("the background alone", *coverage(case, "auto", budget=30_000))
    case = categorical_case()
    table.add("categorical noise alone", *coverage(case, "exact", budget=20_000, reference=10**7))
    table.add("noise and orderings", *coverage(case, "sampled", budget=20_000, reference=10**7))
    study = Study.of(data)
    for size in (1, 100):
        case = (study.models["Cox booster"], study.rows[500:502], study.rows[:size], study.graph())
        shares = coverage(case, "sampled", budget=100_000, n_seeds=25, tol=0.01, output="raw")
        table.add(f"orderings on NHANES, background of {size} (25 seeds)", *shares)
    real = Table(
        "Default flows on real tables",
        "The last column is the RMS of miss over `error_std`, in the seed where that is largest.",
        ["data", "coverage", "worst seed"],
        [(name, *among_seeds(flow_of(load(data)))) for name, load in JOBS.items()],
        published=(),
    )
    label = f"{len(JOBS)} real tables, default settings ({REAL_SEEDS} seeds)"
    table.add(label, None, span([row[1] for row in real.rows]))
    return [table, real]


def flow_of(job: Job) -> Callable:
    graph = fs.CausalGraph(job.causes).fit(job.background)
    return partial(fs.explain_flow, job.model, job.rows[:REAL_ROWS], job.background, graph)


def span(shares: list[str]) -> str:
    lowest, *_, highest = sorted(shares, key=lambda share: float(share[:-1]))
    return f"{lowest} to {highest}"


def among_seeds(explain: Callable) -> tuple[str, float]:
    runs, others = [explain(seed=seed) for seed in range(REAL_SEEDS)], REAL_SEEDS - 1
    values, variances = np.array([(run.values, run.error_std**2) for run in runs]).swapaxes(0, 1)
    sampled = variances.min(axis=0) > 0
    values, variances = values[:, sampled], variances[:, sampled]
    misses = values - (values.sum(axis=0) - values) / others
    scores = misses / np.sqrt(variances + (variances.sum(axis=0) - variances) / others**2)
    return f"{(np.abs(scores) <= 1.96).mean():.1%}", float(np.sqrt((scores**2).mean(axis=1).max()))


def coverage(
    case: tuple,
    method: str,
    budget: int,
    reference: int | None = None,
    n_seeds: int = N_SEEDS,
    tol: float = 0.03,
    output: str | None = None,
) -> list[str]:
    explain = partial(fs.explain_flow, *case, output=output)
    long_run = {"tol": 0, "budget": reference, "seed": n_seeds} if reference else {}
    truth = explain(method="exact", **long_run).values
    shares = []
    for stopping in ({"tol": 0, "budget": budget}, {"tol": tol}):
        runs = [explain(method=method, seed=seed, **stopping) for seed in range(n_seeds)]
        errors, misses = np.array([(r.error_std, np.abs(r.values - truth)) for r in runs]).swapaxes(
            0, 1
        )
        shares.append(f"{(misses <= 1.96 * errors).mean():.1%}")
    return shares


def categorical_case() -> tuple:
    rng, n = np.random.default_rng(0), 2_000
    age = rng.normal(size=n)
    job = (np.outer(age, [-1, 0, 1]) + rng.gumbel(size=(n, 3))).argmax(axis=1)
    owner = age + job + rng.logistic(size=n) > 1
    data = pd.DataFrame({"age": age, "job": np.array(list("abc"))[job], "owner": owner})
    graph = fs.CausalGraph({"job": ["age"], "owner": ["age", "job"]}, mechanisms="linear")

    def model(X: pd.DataFrame) -> pd.Series:
        return np.tanh(X.age + X.owner) * (1 + (X.job == "c")) - (X.job == "a")

    return model, data[:2], data[2:7], graph.fit(data)
