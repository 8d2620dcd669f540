"""Every feature through the function, a reused explainer and the command line."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import flowshap as fs
from benchmarks.harness import Table, shown
from benchmarks.workloads import BIRTH_CAUSES, BIRTH_ORIGINS, births

MANY, MILLION = 10_000, 1_000_000
LOW_WEIGHT = 2_500
REPEATED_UNDER = 0.3
"""Seconds. Quicker work is timed three times."""

# A process's peak starts at its parent's, so a small launcher stands between.
LAUNCHER = """\
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)
"""

Work = Callable[[int], Any]
"""It takes the number of rows."""


@dataclass(frozen=True)
class Feature:
    name: str
    function: Work
    reused: Callable[[], Work] | None = None
    command: str | Callable[[int], str] | None = None
    """Text has `{n}` for the number of rows."""
    rows: int = MANY
    """How many are timed in place of `MANY`."""
    takes_one: bool = True

    def cells(self) -> list[Any]:
        reused = self.reused and self.reused()
        for n_rows in (1, self.rows // 16) if self.takes_one else ():
            (reused or self.function)(n_rows)  # loads the kernels for few rows and for many
        cells = [self.name]
        for work in (self.function, reused):
            cells += self._one_and_many(work and partial(cpu_seconds, work), self.rows)
        # The rows have to take well over the second by which a process's start varies.
        command = self.command and self._seconds_of_command
        return cells + self._one_and_many(command, min(5 * self.rows, MANY))

    def _seconds_of_command(self, n: int) -> float:
        command = self.command(n) if callable(self.command) else self.command.format(n=n)
        return min(flowshap(command)[0] for _ in range(2 if n == 1 else 1))

    def _one_and_many(self, timer: Callable[[int], float] | None, rows: int) -> list[Any]:
        if timer is None:
            return [None, None]
        one, several = timer(1) if self.takes_one else None, timer(rows)
        if rows == MANY:
            return [one, several]
        scaled = one + (several - one) * (MANY - 1) / (rows - 1)
        return [one, f"{shown(float(f'{scaled:.2g}'))} *"]


def cpu_seconds(work: Work, n_rows: int) -> float:
    seconds: list[float] = []
    while not seconds or (len(seconds) < 3 and min(seconds) < REPEATED_UNDER):
        start = time.process_time()
        work(n_rows)
        seconds.append(time.process_time() - start)
    return min(seconds)


def flowshap(command: str, **environment: str) -> tuple[float, int]:
    """A whole process's seconds and peak megabytes."""
    arguments = [sys.executable, "-c", LAUNCHER, sys.executable, "-m", "flowshap", *command.split()]
    environment = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", **environment}
    finished = subprocess.run(arguments, env=os.environ | environment, capture_output=True)
    if finished.returncode:
        raise RuntimeError(finished.stderr.decode())
    seconds, peak = finished.stdout.split()
    return float(seconds), int(peak) >> (20 if sys.platform == "darwin" else 10)


class Study:
    """The births, models of their weight and graphs, as objects and in the working folder."""

    def __init__(self) -> None:
        self.background, weight = births()
        drawn = np.random.default_rng(0).integers(len(weight), size=MANY)
        self.rows = self.background.iloc[drawn].reset_index(drop=True)
        self.weight = weight.to_numpy()[drawn]
        self.background.to_csv("background.csv", index=False)
        self.rows.assign(weight=self.weight).to_csv("rows.csv", index=False)
        self.models = trained(self.background, weight)
        lines = (f"{', '.join(causes)} -> {node}\n" for node, causes in BIRTH_CAUSES.items())
        Path("graph.txt").write_text("".join(lines))
        tiers = (f"tier: {', '.join(tier)}\n" for tier in (BIRTH_ORIGINS, BIRTH_CAUSES))
        Path("tiers.txt").write_text("".join(tiers))

    def values(
        self, name: str, file: str, rows: int = MANY, flags: str = "", **options: Any
    ) -> Feature:
        if options.get("approach") != "tree_path":
            options["background"], flags = self.background, f"{flags} --background background.csv"
        make = partial(fs.Explainer, self.models[file], n_jobs=1, **options)

        def call(explain: Any, n: int) -> Any:
            return explain(self.rows[:n], y=self.weight[:n] if "loss" in options else None)

        return Feature(
            name,
            partial(call, partial(fs.explain, *make.args, **make.keywords)),
            lambda: partial(call, make()),
            f"explain {on_rows(file)} {flags}",
            rows,
        )

    def flow(self, name: str, graph: str, rows: int, n_background: int | None = None) -> Feature:
        model, background = self.models["xgboost.json"], self.background[:n_background]
        given = background, fs.load(graph)
        return Feature(
            name,
            lambda n: fs.explain_flow(model, self.rows[:n], *given, n_jobs=1),
            lambda: self.called(fs.FlowExplainer(model, *given, n_jobs=1)),
            f"flow {on_rows('xgboost.json')} --graph {graph} --background background.csv "
            f"--background-rows :{len(background)}",
            rows,
        )

    def gap(self, name: str, graph: str | None) -> Feature:
        model = self.models["xgboost.json"]
        given = *by_race(self.rows), graph and fs.read_graph(graph)
        command = f"gap {on_rows('xgboost.json')} --by mrace" + f" --graph {graph}" * bool(graph)
        return Feature(
            name,
            lambda _: fs.explain_gap(model, *given, n_jobs=1),
            None,
            command,
            takes_one=False,
        )

    def called(self, explain: Callable[[pd.DataFrame], Any]) -> Work:
        return lambda n: explain(self.rows[:n])


def by_race(rows: pd.DataFrame) -> list[pd.DataFrame]:
    return [group for _, group in rows.groupby("mrace")]


def on_rows(model_file: str) -> str:
    trust = "--run-pickle-code" if model_file.endswith(".pkl") else ""
    return f"--model {model_file} {trust} --data rows.csv --rows :{{n}} --n-jobs 1 -o out.csv"


def trained(features: pd.DataFrame, weight: pd.Series) -> dict[str, Any]:
    """By the name of its file."""
    from catboost import CatBoostRegressor
    from sklearn.compose import make_column_transformer
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler
    from xgboost import XGBRegressor

    labels = list(features.select_dtypes("category"))
    encoded = partial(make_column_transformer, (OneHotEncoder(), labels))
    binned = KBinsDiscretizer(6, strategy="uniform"), ["mage", "medu", "nprenatal"]
    scaled = make_pipeline(SimpleImputer(), StandardScaler())
    quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    models = {
        "xgboost.json": XGBRegressor(n_jobs=1, enable_categorical=True),
        "catboost.cbm": CatBoostRegressor(cat_features=labels, **quiet),
        "forest.pkl": make_pipeline(
            encoded(remainder="passthrough"), RandomForestRegressor(max_depth=12, random_state=0)
        ),
        "scorecard.pkl": make_pipeline(encoded(binned, remainder=scaled), LogisticRegression()),
    }
    for file, model in models.items():
        model.fit(features, weight < LOW_WEIGHT if file == "scorecard.pkl" else weight)
        if file.endswith(".pkl"):
            Path(file).write_bytes(pickle.dumps(model))
        else:
            model.save_model(file)
    return models


def on_features(study: Study) -> Iterator[Feature]:
    model, booster = study.models["xgboost.json"], "xgboost.json"
    marginal = {"flags": "--approach marginal", "approach": "marginal"}
    yield study.values("default values", booster, 300)
    yield study.values("marginal values", booster, **marginal)
    yield study.values("marginal values, random forest", "forest.pkl", 2_000, **marginal)
    yield study.values("marginal values, CatBoost", "catboost.cbm", **marginal)
    yield study.values(
        "marginal values, scorecard's probability", "scorecard.pkl", 1_000, **marginal
    )
    paths = "--approach tree_path"
    yield study.values("path-dependent values", booster, MANY, paths, approach="tree_path")
    paired = marginal | {"flags": "--approach marginal --interactions", "interactions": True}
    yield study.values("marginal interactions", booster, **paired)
    loss = "--loss squared --target weight"
    yield study.values("each row's loss", booster, 128, loss, loss="squared")
    yield Feature(
        "`sage`",
        lambda n: fs.sage(model, study.rows[:n], study.weight[:n], study.background, n_jobs=1),
        takes_one=False,
    )
    card = partial(fs.reasons, study.models["scorecard.pkl"], adverse="higher", n_jobs=1)
    yield Feature(
        "reasons, scorecard",
        study.called(lambda rows: card(rows, study.background)),
        command=f"reasons {on_rows('scorecard.pkl')} --background background.csv --adverse higher",
    )


def on_graphs(study: Study) -> Iterator[Feature]:
    model, graph = study.models["xgboost.json"], fs.read_graph("graph.txt")
    graph.fit(study.background).save("graph.flowshap")
    files = "--graph graph.txt --data rows.csv"
    fit = f"fit graph {files} -o out.flowshap"
    yield Feature("fit a graph", study.called(graph.fit), None, fit, takes_one=False)
    yield Feature(
        "check a graph", study.called(graph.check), None, f"check {files}", takes_one=False
    )
    yield study.flow("flow, sampled", "graph.flowshap", 32)
    linear = {"nprenatal": ["mage", "medu"], "order": ["mage", "medu"], "medu": ["mage"]}
    fs.CausalGraph(linear, mechanisms="linear").fit(study.background).save("linear.flowshap")
    yield study.flow("flow, exact, against one row", "linear.flowshap", 1_000, n_background=1)
    fs.read_graph("tiers.txt").fit(study.background).save("tiers.flowshap")
    yield study.flow("flow, tiers", "tiers.flowshap", 16)

    def what_if() -> Work:
        explainer = fs.FlowExplainer(model, study.background, fs.load("graph.flowshap"), n_jobs=1)
        return study.called(partial(explainer.what_if, broken=[("medu", "msmoke")]))

    yield Feature("`what_if`", lambda n: what_if()(n), what_if, rows=128)
    yield study.gap("gap, on features", None)
    yield study.gap("gap, on a graph", "graph.txt")
    given = *by_race(study.background), fs.read_graph("tiers.txt")
    yield Feature(
        "gap, on tiers: `graphs=4`, 4,642 rows",
        lambda _: fs.explain_gap(model, *given, graphs=4, n_jobs=1),
        takes_one=False,
    )


def forecasts() -> Iterator[Feature]:
    from statsmodels.datasets import co2
    from xgboost import XGBRegressor

    series = co2.load_pandas().data["co2"].interpolate().diff().dropna().reset_index(drop=True)
    model = XGBRegressor(n_jobs=1).fit(*fs.lag_table(series, lags=7))
    model.save_model("lags.json")
    series.to_csv("series.csv", index=False)
    yield Feature(
        "forecast of 3 steps",
        lambda n: fs.explain_forecast(model, series, horizon=3, at=series.index[-n:], n_jobs=1),
        command=lambda n: (
            "forecast --model lags.json --data series.csv --series co2 --horizon 3 "
            f"--rows {len(series) - n}: --n-jobs 1 -o out.csv"
        ),
        rows=200,
    )


def on_files(study: Study) -> Iterator[Feature]:
    model = study.models["xgboost.json"]
    flow = fs.explain_flow(model, study.rows[:20], study.background, fs.load("graph.flowshap"))
    flow = fs.concat([flow] * (MANY // len(flow)))
    flow.save("flow.flowshap")
    report = "report flow.flowshap --rows :{n} -o"
    yield Feature("flow picture", lambda n: flow[:n].plot("out.png"), None, f"{report} out.png")
    yield Feature(
        "waterfall or beeswarm",
        lambda n: fs.plots.save_picture(flow[:n].direct(), "out.png"),
        command=f"{report} out.png --view direct",
    )
    yield Feature("report", lambda n: fs.report(flow[:n], "out.html"), None, f"{report} out.html")

    def saved_and_loaded(n: int) -> Any:
        flow[:n].save("out.flowshap")
        return fs.load("out.flowshap")

    yield Feature("save and load a flow", saved_and_loaded, None, f"{report} out.flowshap")
    explainer = fs.Explainer(model, study.background)

    def served(n: int) -> Any:
        explainer.save("explainer.flowshap")
        return fs.load("explainer.flowshap", model=model, n_jobs=1)(study.rows[:n])

    apply = f"apply explainer.flowshap {on_rows('xgboost.json')}"
    yield Feature("save, load and call an explainer", served, None, apply, 300)


def extremes(study: Study) -> str:
    """The shortest command, a first one, and a long one."""
    command = f"explain {on_rows('xgboost.json')} --background background.csv"
    first = flowshap(command.format(n=1), NUMBA_CACHE_DIR="compiled")[0]
    header, *lines = Path("rows.csv").read_text().splitlines(keepends=True)
    Path("rows.csv").write_text(header + "".join(lines) * (MILLION // MANY))
    seconds, peak = flowshap(f"{command.format(n=MILLION)} --approach marginal")
    return (
        f"`flowshap --help` takes {flowshap('--help')[0]:.2f} s. The first command after an "
        f"install compiles its kernels, and takes {first:.0f} s for one row's default values. "
        f"Marginal values for a million rows take {seconds:.0f} s and {peak} MB."
    )


def run(data: Path) -> list[Table]:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    quiet, scratch = warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory()
    with threadpool_limits(1), quiet, scratch as folder, chdir(folder):
        study = Study()
        groups = on_features(study), on_graphs(study), forecasts(), on_files(study)
        rows = [feature.cells() for group in groups for feature in group]
        note = (
            "Processor seconds on one thread, on data that no default was tuned on. The 4,642 "
            f"births, with 12 features, are the background, and the {MANY:,} rows are drawn from "
            "them. Models have their default sizes, and are XGBoost unless named; the forest has "
            "depth 12. Flows take a fitted graph of 21 edges, or tiers of 4 and 8 features; the "
            "exact one has 5 edges and linear mechanisms. A gap splits the rows by race, and fits "
            "its graph. Forecasts are of weekly changes in CO2, from 7 lags. A command is a whole "
            "process, from files to a file. A time with * is scaled from 16 to 5,000 rows, which "
            f"overstates it where rows share work.\n\n{extremes(study)}"
        )
    ways = ("function", "reused explainer", "command")
    columns = [f"{way}, {size}" for way in ways for size in ("1 row", f"{MANY:,}")]
    return [Table("Each feature through each interface", note, ["feature", *columns], rows)]
