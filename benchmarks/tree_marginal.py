"""Exact marginal values for trees, beside shap, woodelf-explainer and shapiq."""

from collections.abc import Callable
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import flowshap as fs
from benchmarks.harness import Table, ratio, timed
from benchmarks.workloads import nhanes, nhanes_regressor

PAIRS_TIMED = 10_000
"""A peer whose cost is rows x background is timed on about this many pairs."""

Explain = Callable[[Any, pd.DataFrame, pd.DataFrame], np.ndarray]


def ours(model: Any, rows: pd.DataFrame, background: pd.DataFrame) -> np.ndarray:
    return fs.explain(model, rows, background, approach="marginal", n_jobs=1).values


def with_shap(model: Any, rows: pd.DataFrame, background: pd.DataFrame) -> np.ndarray:
    import shap

    whole = shap.maskers.Independent(background, max_samples=len(background))
    explainer = shap.TreeExplainer(model, whole, feature_perturbation="interventional")
    return explainer.shap_values(rows, check_additivity=False)


def with_woodelf(model: Any, rows: pd.DataFrame, background: pd.DataFrame) -> np.ndarray:
    from woodelf import WoodelfExplainer

    return WoodelfExplainer(model, background).shap_values(rows, verbose=False)


def with_shapiq(model: Any, rows: pd.DataFrame, background: pd.DataFrame) -> Any:
    from shapiq import TreeExplainer

    reference = background.to_numpy(dtype=float)
    explainer = TreeExplainer(
        model, mode="interventional", reference_dataset=reference, backend="shapiq"
    )
    return [explainer.explain(row) for row in rows.to_numpy(dtype=float)]


def by_pairs(explain: Explain, model: Any, rows: pd.DataFrame, background: pd.DataFrame) -> float:
    """Seconds for all the rows, from one row and from a few."""
    one = timed(lambda: explain(model, rows[:1], background), 5 if len(rows) == 1 else 2)[0]
    if len(rows) == 1:
        return one
    few = PAIRS_TIMED // len(background)
    several = timed(lambda: explain(model, rows[:few], background))[0]
    return one + (several - one) / (few - 1) * (len(rows) - 1)


def by_trees(model: Any, rows: pd.DataFrame, background: pd.DataFrame) -> float:
    """Seconds for woodelf-explainer: for a forest, from its first tree."""
    if not hasattr(model, "estimators_"):
        return timed(lambda: with_woodelf(model, rows, background))[0]
    first = copy(model)
    first.estimators_, first.n_estimators = model.estimators_[:1], 1
    return timed(lambda: with_woodelf(first, rows, background))[0] * model.n_estimators


def run(data: Path) -> list[Table]:
    from sklearn.ensemble import RandomForestRegressor

    job = ["model", "rows x background", "flowshap, s", "shap, s (scaled)"]
    margin = "faster than the best peer"
    table = Table(
        "Exact marginal values for trees",
        "Times are for a fresh explainer on NHANES, on one thread. The peers are shap, shapiq and "
        f"woodelf-explainer. Past one row, the first two are timed on {PAIRS_TIMED:,} pairs of "
        "rows and scaled. On the forest, the third is timed on one tree and scaled. "
        "shap's values for the forest depart from an enumeration with its own `predict`, and "
        "flowshap's do not.",
        [*job, "woodelf-explainer, s", "shapiq, s", margin, "largest gap to shap in 10 rows"],
        published=[*job, margin],
    )
    with threadpool_limits(1):
        booster, features = nhanes_regressor(data)
        forest = RandomForestRegressor(30, max_depth=15, random_state=0).fit(*nhanes(data))
        small = [(1, 100), (1000, 100)]
        for name, model, sizes in (
            ("XGBoost, 200 trees of depth 6", booster, [*small, (9000, 900)]),
            ("Random forest, 30 trees of depth 15", forest, small),
        ):
            for n_rows, n_background in sizes:
                work = (model, features[-n_rows:], features[:n_background])
                few = (model, features[-10:], features[:n_background])
                gap = np.abs(ours(*few) - with_shap(*few)).max()
                seconds = timed(partial(ours, *work), 5 if n_rows == 1 else 2)[0]
                peers = [by_pairs(with_shap, *work), by_trees(*work), by_pairs(with_shapiq, *work)]
                size = f"{n_rows:,} x {n_background:,}"
                table.add(name, size, seconds, *peers, ratio(min(peers), seconds), gap)
    return [table]
