"""Every feature through every interface, for one row and 10,000, and the time to a first result."""

import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

import flowshap as fs
from benchmarks.command_line import flowshap
from benchmarks.harness import Table, timed
from benchmarks.workloads import BIKE_CAUSES, bike_hours, braid
from examples import adult

MANY = 10_000
SECONDS_TIMED = 1.0
"""Work that takes longer is neither repeated nor, past a quarter of this, enlarged."""

APPROACHES = {"marginal": "marginal", "Gaussian": "gaussian", "copula": "copula", "auto": "auto"}
TIMES = ["function, 1 row", "reused, 1 row", f"reused, {MANY:,} rows", "rows timed"]

SMALL_PROBLEM = """
import numpy as np, pandas as pd, flowshap as fs
X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 6)).cumsum(1), columns=list("abcdef"))
model = lambda rows: rows.a * rows.b + np.sin(rows.c) + rows.d + rows.e * rows.f
"""
BOOSTER = """
import xgboost
model = xgboost.XGBRegressor(n_estimators=20, max_depth=3, n_jobs=1).fit(X, model(X))
"""
FIRST_RESULTS = {
    "flow, fitting the graph": "fs.explain_flow(model, X[:1], X, [('a', 'b'), ('b', 'c')])",
    "values, auto": "fs.explain(model, X[:1], X)",
}


@dataclass(frozen=True)
class Workload:
    model: Any
    features: pd.DataFrame
    graph: fs.CausalGraph
    convert: Callable[[pd.DataFrame], Any] = lambda frame: frame

    def explainer(self, feature: str) -> Any:
        n_background = 100 if feature in ("flow", "marginal") else 1_000
        background = self.convert(self.features[-n_background:])
        if feature == "flow":
            return fs.FlowExplainer(self.model, background, self.graph, n_jobs=1)
        return fs.Explainer(self.model, background, approach=APPROACHES[feature], n_jobs=1)

    def times(self, feature: str) -> tuple[float, float, float, int, str]:
        """The cells under `TIMES`, and the method."""
        row = self.convert(self.features[:1])

        def afresh() -> Any:
            explainer = self.explainer(feature)
            explainer(row)
            return explainer

        fresh, explainer = timed(afresh)
        if fresh < SECONDS_TIMED:
            fresh = min(fresh, timed(afresh)[0])
        reused, result = timed(partial(explainer, row), 3 if fresh < SECONDS_TIMED / 4 else 1)
        count, seconds = 1, reused
        while count == 1 or (count < MANY and seconds < SECONDS_TIMED / 4):
            count = min(MANY, 16 * count)
            call = partial(explainer, self.convert(self.features[:count]))
            seconds, result = timed(call)
        if seconds < SECONDS_TIMED:  # again, now that the plans of later rounds are kept
            seconds = min(seconds, timed(call)[0])
        method = result.method.partition(";")[0].removesuffix(")").replace(" (", ": ")
        return fresh, reused, scaled(reused, seconds, count), count, method


def scaled(one: float, several: float, count: int) -> float:
    """Seconds for `MANY` rows, from those for one and for `count`."""
    return several + max(several - one, 0) * (MANY - count) / (count - 1)


def workloads(data: Path, fitting: Table) -> dict[str, Workload]:
    from xgboost import XGBRegressor

    people, income = adult.load(data)
    hours, rentals = bike_hours(data)
    wide, target, causes = braid(MANY + 1_000, 40)
    booster = partial(XGBRegressor, n_jobs=1, enable_categorical=True)
    found = {}
    for name, model, features, edges in (
        ("Adult", adult.income_model(people, income), people, adult.causes(list(people))),
        ("bikes", booster().fit(hours, rentals), hours, BIKE_CAUSES),
        ("wide", booster(max_depth=4).fit(wide, target), wide, causes),
    ):
        graph, rows = fs.CausalGraph(edges), features.sample(frac=1, random_state=0)
        graph.fit(rows[:300])  # pays for imports
        seconds, fitted = timed(partial(graph.fit, rows[:MANY]))
        checking = timed(partial(graph.check, rows[:MANY]))[0]
        fitting.add(name, features.shape[1], len(graph.mechanisms), seconds, checking)
        found[name] = Workload(model, rows, fitted)
    return found


def by_data(found: dict[str, Workload]) -> Table:
    table = Table(
        "Each feature on each data set",
        "Seconds on one thread with default settings. Adult: a Pipeline of one-hot encoding and "
        "HistGradientBoosting, explained as a probability. Hourly bike sharing: default XGBoost "
        "with categories. Wide: 40 synthetic features, XGBoost of depth 4. Flow and marginal "
        "values have 100 background rows, the others 1,000. Where fewer than "
        f"{MANY:,} rows were timed, the time beyond one row's is scaled. That overstates it where "
        "they are few, as the rows of a batch share work.",
        ["data", "feature", *TIMES, "method"],
    )
    for name, workload in found.items():
        for feature in ("flow", "marginal", "auto"):
            table.add(name, feature, *workload.times(feature))
    return table


def by_interface(bikes: Workload, data: Path, folder: Path) -> list[Table]:
    import polars
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from xgboost import XGBRegressor

    names = ["month", "hour", "workingday", "temp", "feel_temp", "humidity", "windspeed"]
    features = bikes.features[names]
    rentals = bike_hours(data)[1][features.index]
    causes = {node: [p for p in BIKE_CAUSES[node] if p in names] for node in names[3:6]}
    graph = fs.CausalGraph(causes).fit(features[:MANY])
    booster = XGBRegressor(max_depth=4, n_jobs=1).fit(features, rentals)
    pipeline = make_pipeline(StandardScaler(), XGBRegressor(max_depth=4, n_jobs=1))
    usual = Workload(booster, features, graph)
    variants = {
        "booster, pandas": usual,
        "booster, polars": replace(usual, convert=polars.from_pandas),
        "booster, NumPy": replace(usual, convert=pd.DataFrame.to_numpy),
        "Pipeline, pandas": replace(usual, model=pipeline.fit(features, rentals)),
        "function, pandas": replace(usual, model=lambda rows: booster.predict(rows)),
    }
    table = Table(
        "Each feature through each interface",
        "Seconds, as above, on the seven numeric columns of the bike data with XGBoost of depth 4: "
        "bare, after a scaler, and hidden inside a plain function.",
        ["feature", "model and frame", *TIMES, "method"],
    )
    for feature in ("flow", "marginal", "Gaussian"):
        for name, workload in variants.items():
            table.add(feature, name, *workload.times(feature))
    table.add("copula", "booster, pandas", *usual.times("copula"))

    booster.save_model(folder / "model.json")
    features[:MANY].to_csv(folder / "rows.csv", index=False)
    lines = [f"{', '.join(parents)} -> {node}\n" for node, parents in causes.items()]
    (folder / "graph.txt").write_text("".join(lines))
    return [table, by_command(folder)]


def by_command(folder: Path) -> Table:
    table = Table(
        "The same through the command line",
        "Seconds for a whole process, from a CSV file to a CSV file. Flow includes fitting the "
        f"graph on {MANY:,} rows. Where fewer were timed, the time beyond one row's is scaled.",
        ["feature", "1 row", f"{MANY:,} rows", "rows timed"],
    )
    common = "--model model.json --data rows.csv --n-jobs 1 -o out.csv"
    for feature, command, count in (
        ("flow", "flow --graph graph.txt --fit rows.csv --background-rows 0:100", 1_000),
        ("marginal", "explain --approach marginal --background-rows 0:100", MANY),
        ("Gaussian", "explain --approach gaussian --background-rows 0:1000", 1_000),
    ):
        one, more = (flowshap(f"{command} {common} --rows 0:{n}", folder)[0] for n in (1, count))
        table.add(feature, one, scaled(one, more, count), count)
    return table


def cold_start() -> Table:
    table = Table(
        "From a new process to a first result",
        "Seconds for the whole process, with warm caches of bytecode and "
        "kernels: 6 features, 300 background rows, one row explained. The booster's time includes "
        "importing XGBoost, which brings scikit-learn, and training 20 trees.",
        ["work", "plain function", "booster"],
    )

    def seconds(script: str, repeats: int = 2) -> float:
        command = [sys.executable, "-W", "ignore", "-c", script]
        return timed(partial(subprocess.run, command, check=True), repeats)[0]

    seconds(SMALL_PROBLEM + BOOSTER + "; ".join(FIRST_RESULTS.values()), 1)  # fills the caches
    table.add("`import flowshap`", seconds("import flowshap"), None)
    scripts = (SMALL_PROBLEM, SMALL_PROBLEM + BOOSTER)
    table.add("only making the data and model", *(seconds(script, 1) for script in scripts))
    for name, work in FIRST_RESULTS.items():
        table.add(name, *(seconds(script + work) for script in scripts))
    return table


def run(data: Path) -> list[Table]:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    fitting = Table(
        "Fitting and checking a graph",
        f"Seconds for {MANY:,} rows on one thread. A check includes a fit.",
        ["data", "features", "mechanisms", "`fit`", "`check`"],
    )
    start = cold_start()
    with threadpool_limits(1), warnings.catch_warnings(), tempfile.TemporaryDirectory() as folder:
        warnings.simplefilter("ignore", fs.FlowshapWarning)
        found = workloads(data, fitting)
        return [by_data(found), *by_interface(found["bikes"], data, Path(folder)), fitting, start]
