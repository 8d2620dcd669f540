"""Shapley Flow on NHANES, beside the authors' package."""

import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import flowshap as fs
from benchmarks.flow_peer import shapflow_credit
from benchmarks.harness import Table, ratio, rmse, timed
from examples import nhanes

PAPER_ORDERINGS = 10_000


@dataclass(eq=False)
class Study:
    rows: pd.DataFrame
    background: pd.DataFrame
    causes: dict[str, list[str]]
    mechanisms: dict[str, Any]
    models: dict[str, Any]

    @classmethod
    def of(cls, data: Path) -> "Study":
        import lightgbm
        import xgboost

        features, survival = nhanes.load(data)
        filled, causes = features.fillna(features.mean()), nhanes.causes(list(features))
        regressor = partial(xgboost.XGBRegressor, n_estimators=100, max_depth=3, learning_rate=0.05)
        mechanisms = {
            node: regressor().fit(filled[parents], filled[node])
            for node, parents in causes.items()
            if node != "Pulse pressure"
        }
        models = {
            "Cox booster": nhanes.cox_model(features, survival),
            "default XGBoost": xgboost.XGBRegressor().fit(filled, survival).get_booster(),
            "default LightGBM": lightgbm.LGBMRegressor(verbose=-1).fit(filled, survival).booster_,
        }
        return cls(filled[1:], filled[:1], causes, mechanisms, models)

    def graph(self) -> "fs.CausalGraph":
        given = self.mechanisms | {"Pulse pressure": nhanes.pulse_pressure}
        return fs.CausalGraph(self.causes, mechanisms=given)

    def function(self, name: str) -> Callable[[pd.DataFrame], np.ndarray]:
        import xgboost

        model = self.models[name]
        if isinstance(model, xgboost.Booster):
            return lambda rows: model.predict(xgboost.DMatrix(rows), output_margin=True)
        return lambda rows: model.predict(rows)

    def ours(self, model: Any, n_rows: int, **options: Any) -> "fs.FlowExplanation":
        rows = self.rows[:n_rows]
        return fs.explain_flow(model, rows, self.background, self.graph(), output="raw", **options)

    def theirs(self, name: str, n_rows: int, n_orderings: int) -> dict[tuple[str, str], Any]:
        from shapflow.flow import create_xgboost_f

        function = self.function(name)
        mechanisms = {
            node: create_xgboost_f(self.causes[node], regressor.get_booster())
            for node, regressor in self.mechanisms.items()
        }
        mechanisms["Pulse pressure"] = np.subtract

        def model(*columns: np.ndarray) -> np.ndarray:
            return function(pd.DataFrame(dict(zip(self.rows, columns, strict=True))))

        rows = self.rows[:n_rows]
        return shapflow_credit(model, rows, self.background, self.causes, mechanisms, n_orderings)

    def orderings_for_one_percent(self, name: str, exact: "fs.FlowExplanation") -> int:
        """The mean squared error of a single ordering gives that of any number."""
        squares = []
        for _ in range(30):
            credit = self.theirs(name, len(exact), 1)
            values = np.transpose([credit.get(e, np.zeros(len(exact))) for e in exact.edges])
            squares.append(rmse(values, exact.values) ** 2)
        return round(np.mean(squares) / (0.01 * rmse(exact.values)) ** 2)

    def budget_for_one_percent(self, name: str, exact: "fs.FlowExplanation") -> int:
        """Raise the budget by a twentieth at a time, until it is enough."""
        budget = 4_000
        while True:
            flow = self.ours(self.models[name], len(exact), method="sampled", tol=0, budget=budget)
            if rmse(flow.values, exact.values) <= 0.01 * rmse(exact.values):
                return budget
            budget = round(1.05 * budget)


@cache
def seconds_per_ordering(study: Study, name: str, n_rows: int) -> float:
    one, five = (timed(partial(study.theirs, name, n_rows, n), 3)[0] for n in (1, 5))
    return (five - one) / 4


def run(data: Path) -> list[Table]:
    np.random.seed(0)  # noqa: NPY002 - shapflow draws from the global state
    study = Study.of(data)
    return [at_equal_error(study), in_orderings(study)]


def at_equal_error(study: Study) -> Table:
    outcome = ["shapflow, s (scaled)", "flowshap, s", "its error", "faster by"]
    table = Table(
        "Flow beside shapflow, at an error of 1%",
        "NHANES has 18 features and 14 XGBoost mechanisms. Both sides get one background row, the "
        "same given mechanisms and both cores, "
        "and shapflow calls them through its own XGBoost wrapper. "
        "The error is the RMSE against the exact result, as a share of "
        "the credits' RMS. shapflow's orderings come from the error of 30 single orderings on 100 "
        "rows, and its time from 4 orderings, scaled. flowshap's time is a fresh explainer's. "
        "For a plain function its budget is tuned: raised until the error is under 1%. Its "
        "control variate was designed on this job, whose trees have depth 3. Deeper trees and "
        "networks gain little from it.",
        ["model", "rows against one", "shapflow orderings", *outcome],
        published=["model", "rows against one", *outcome],
    )
    for name, model in study.models.items():
        exact = study.ours(model, 1_000, method="exact")
        n_orderings = study.orderings_for_one_percent(name, exact[:100])
        for n_rows in (100, 1_000) if name == "Cox booster" else (1_000,):
            peer = n_orderings * seconds_per_ordering(study, name, n_rows)
            runs = {name: partial(study.ours, model, n_rows)}
            if name == "Cox booster":
                budget = study.budget_for_one_percent(name, exact[:n_rows])
                plain = partial(study.ours, study.function(name), n_rows, tol=0, budget=budget)
                runs[f"{name} as a plain function, tuned budget"] = plain
            for label, work in runs.items():
                seconds, flow = timed(work, 3 if label == name else 1)
                error = rmse(flow.values, exact.values[:n_rows]) / rmse(exact.values[:n_rows])
                shown = "exact" if flow.method.startswith("exact") else f"{error:.2%}"
                table.add(label, n_rows, n_orderings, peer, seconds, shown, ratio(peer, seconds))
    return table


def in_orderings(study: Study) -> Table:
    table = Table(
        "Exact flow beside the paper's setting",
        "The job is the one above, with the Cox booster. The Shapley Flow paper draws "
        f"{PAPER_ORDERINGS:,} orderings, and shapflow's time for those is scaled from 4.",
        ["task", "flowshap, s", "in shapflow orderings", "faster by (scaled)", "peak MB"],
        published=["task", "flowshap, s", "faster by (scaled)"],
    )
    name = "Cox booster"
    model, graph = study.models[name], study.graph()
    explainer = fs.FlowExplainer(model, study.background, graph, output="raw")
    tasks = [
        ("1,000 rows against one, fresh explainer", 1_000, partial(study.ours, model, 1_000)),
        ("1 row against one, reused explainer", 1, partial(explainer, study.rows[:1])),
    ]
    for label, n_rows, work in tasks:
        seconds, peer = timed(work, 5)[0], seconds_per_ordering(study, name, n_rows)
        table.add(label, seconds, seconds / peer, ratio(PAPER_ORDERINGS * peer, seconds), None)
    tracemalloc.start()
    rows, background = study.rows[:1_000], study.rows[1_000:1_100]
    seconds, _ = timed(lambda: fs.explain_flow(model, rows, background, graph, output="raw"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    table.add("1,000 rows against 100", seconds, None, None, peak / 1e6)
    return table
