"""Conditional values on California housing, beside shapiq."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import flowshap as fs
from benchmarks.calibration_values import FittedOnce
from benchmarks.harness import Table, ratio, rmse, timed
from benchmarks.workloads import california

APPROACHES = ["gaussian", "copula", "empirical", "ctree"]
PEER_ROWS, ROWS = 10, 200
BUDGETS = [1000 * step for step in (4, 6, 7, 8, 9, 10, 12, 15, 18, 22, 30)]


def shapiq_values(model: Any, rows: Any, background: Any) -> np.ndarray:
    from shapiq import ExactComputer
    from shapiq.imputer import GaussianImputer

    values = []
    for seed, row in enumerate(rows.to_numpy()):
        game = GaussianImputer(
            model.predict, background.to_numpy(), row, sample_size=1000, random_state=seed
        )
        found = ExactComputer(n_players=len(row), game=game)("SV")
        values.append([found[(feature,)] for feature in range(len(row))])
    return np.array(values)


def speed(model: Any, background: Any, others: Any) -> Table:
    def explain(approach: Any, n_rows: int, **settings: Any) -> fs.Explanation:
        rows = others[:n_rows]
        return fs.explain(model, rows, background, approach=approach, n_jobs=1, **settings)

    shapiq_values(model, others[:1], background)
    seconds, theirs = timed(partial(shapiq_values, model, others[:PEER_ROWS], background))
    per_row = seconds / PEER_ROWS
    table = Table(
        "Conditional values",
        f"California housing: 8 features, 100 trees of depth 6, 5,000 background rows, one thread. "
        f"shapiq takes 1,000 draws for each coalition, on {PEER_ROWS} rows; its error leaves out "
        "the shift from its different base value. flowshap gets the smallest budget, from a "
        f"ladder, whose RMSE is no larger on those same rows, over 6 seeds, and is timed from a "
        f"fresh explainer on {ROWS} rows ({PEER_ROWS} for ctree, whose time is then mostly that of "
        "growing its trees). The truth is a run of 500,000 model rows. shapiq is run with its "
        "Gaussian imputer alone, so the other approaches are timed to its error but have no ratio.",
        ["approach", "model rows per row", "RMSE", "ms per row", "faster by (tuned budget)"],
    )
    for approach in APPROACHES:
        fitted = FittedOnce(approach)
        truth = explain(fitted, PEER_ROWS, tol=0, budget=500_000, seed=99).values
        if approach == "gaussian":
            gaps = theirs - truth
            target = rmse(gaps - gaps.mean(axis=1, keepdims=True))
            table.add("shapiq gaussian", 254_000, target, 1000 * per_row, "1x")
        for budget in BUDGETS:
            runs = [explain(fitted, PEER_ROWS, tol=0, budget=budget, seed=s) for s in range(6)]
            if (error := rmse([run.values for run in runs], truth)) <= target:
                break
        n_rows = PEER_ROWS if approach == "ctree" else ROWS
        seconds, result = timed(partial(explain, approach, n_rows, tol=0, budget=budget), 3)
        ours = seconds / n_rows
        against = ratio(per_row, ours) if approach == "gaussian" else None
        spent = round(result.model_rows.mean())
        table.add(approach, spent, error, 1000 * ours, against)
    return table


def run(data: Path) -> list[Table]:
    with threadpool_limits(1):
        return [speed(*california(data))]
