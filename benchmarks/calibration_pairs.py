"""The coverage of sampled interactions' intervals."""

from functools import partial
from pathlib import Path

import numpy as np

import flowshap as fs
from benchmarks.harness import Table, rmse
from benchmarks.workloads import california, nhanes_regressor
from flowshap.results.intervals import half_width

SEEDS = 4


def run(data: Path) -> list[Table]:
    table = Table(
        "Sampled interactions",
        f"How often the 95% interval holds the truth, at the default `tol`, over {SEEDS} seeds. "
        "The truth is the exact result for trees where the approach is marginal, and otherwise a "
        "run with another seed and 20 times the model rows. Errors are of `interactions`, off its "
        "diagonal, and the size is the root mean square of the truth there.",
        [
            *("data", "approach", "rows", "model rows each", "size", "RMSE"),
            *("pairs covered", "main effects covered", "values covered"),
        ],
    )
    booster, features = nhanes_regressor(data)
    whole = features.dropna()
    prices, homes, others = california(data)
    for name, model, rows, background, approach in (
        ("NHANES, 18 features", booster, features[:12], features[-1000:], "marginal"),
        ("NHANES, 18 features", booster, whole[:4], whole[-1000:], "gaussian"),
        ("California, 8 features", prices, others[:24], homes, "marginal"),
        ("California, 8 features", prices, others[:12], homes, "gaussian"),
    ):
        explain = partial(fs.explain, model, rows, background, approach=approach, interactions=True)
        runs = [explain(method="sampled", seed=seed, n_jobs=1) for seed in range(SEEDS)]
        cost = int(np.mean([found.model_rows for found in runs]))
        longer = {} if approach == "marginal" else {"tol": 0, "budget": 20 * cost, "seed": SEEDS}
        truth, pairs = explain(n_jobs=1, **longer), ~np.eye(rows.shape[1], dtype=bool)
        errors = np.concatenate([found.interactions - truth.interactions for found in runs])
        held = np.abs(errors) <= half_width(np.concatenate([one.interaction_std for one in runs]))
        values = np.array([abs(one.credit - truth.credit) <= one.half_width for one in runs])
        shares = [f"{own.mean():.1%}" for own in (held[:, pairs], held[:, ~pairs], values)]
        sizes = rmse(truth.interactions[:, pairs]), rmse(errors[:, pairs])
        table.add(name, approach, len(rows), cost, *sizes, *shares)
    return [table]
