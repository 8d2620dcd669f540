"""Path-dependent values and interactions beside XGBoost, shap, shapiq and woodelf-explainer."""

from collections.abc import Callable
from copy import copy
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import flowshap as fs
from benchmarks.harness import Table, ratio, timed
from benchmarks.workloads import nhanes, nhanes_regressor

MANY_ROWS, BACKGROUND_ROWS = 10_000, 1_000
SECONDS_TIMED = 0.25
"""A peer that takes a row at a time is timed for about this long."""

Explain = Callable[[pd.DataFrame], Any]


class Job(NamedTuple):
    model: Any
    pairs: bool
    background: pd.DataFrame | None = None


def ours(job: Job) -> Explain:
    approach = "tree_path" if job.background is None else "marginal"
    explainer = fs.Explainer(
        job.model, job.background, approach=approach, interactions=job.pairs, n_jobs=1
    )
    return lambda rows: getattr(explainer(rows), "interactions" if job.pairs else "values")


def with_xgboost(job: Job) -> Explain | None:
    import xgboost

    if job.background is not None or not hasattr(job.model, "get_booster"):
        return None
    booster, kind = job.model.get_booster(), "pred_interactions" if job.pairs else "pred_contribs"
    return lambda rows: booster.predict(xgboost.DMatrix(rows, nthread=1), **{kind: True})


def with_shap(job: Job) -> Explain | None:
    import shap

    if job.background is not None:
        return None
    explainer = shap.TreeExplainer(job.model)
    return explainer.shap_interaction_values if job.pairs else explainer.shap_values


def with_shapiq(job: Job) -> Explain | None:
    if not find_spec("shapiq"):
        return None
    from shapiq import TreeExplainer

    settings: dict[str, Any] = {"index": "SII", "max_order": 2} if job.pairs else {}
    if job.background is not None:
        settings |= {"mode": "interventional", "reference_dataset": job.background.to_numpy()}
    explainer = TreeExplainer(job.model, backend="shapiq", **settings)
    return lambda rows: [explainer.explain(row) for row in rows.to_numpy()]


def our_seconds(job: Job, rows: pd.DataFrame) -> list[float]:
    reused = ours(job)
    seconds = [timed(partial(reused, rows[:n]), 50 if n == 1 else 3)[0] for n in (1, 100)]
    return [*seconds, timed(lambda: ours(job)(rows), 1 if seconds[1] > 0.03 else 3)[0]]


def by_rows(make: Callable[[Job], Explain | None], job: Job, rows: pd.DataFrame) -> list[Any]:
    """For a peer whose time grows with the rows."""
    setup, explain = timed(partial(make, job))
    if explain is None:
        return [None] * 3
    one = timed(partial(explain, rows[:1]))[0]
    one = timed(partial(explain, rows[:1]), int(np.clip(SECONDS_TIMED / one, 1, 50)))[0]
    few = int(np.clip(SECONDS_TIMED / one, 3, 100))
    each = (timed(partial(explain, rows[:few]))[0] - one) / (few - 1)
    return [one, one + 99 * each, setup + one + (len(rows) - 1) * each]


def by_trees(job: Job, rows: pd.DataFrame) -> list[Any]:
    """For woodelf-explainer, whose time grows with the trees."""
    from woodelf import WoodelfExplainer

    model, n_trees = copy(job.model), job.model.n_estimators
    if hasattr(model, "estimators_"):
        model.estimators_, model.n_estimators = model.estimators_[:1], 1
    explainer = WoodelfExplainer(model, job.background)
    method = explainer.shap_interaction_values if job.pairs else explainer.shap_values

    def seconds(n_rows: int, n_timed: int) -> float:
        work = partial(method, rows[:n_rows], tree_limit=n_timed, verbose=False)
        return timed(work)[0] * n_trees / n_timed

    if hasattr(job.model, "get_booster"):
        many = seconds(len(rows), n_trees)
        return [seconds(1, 10), seconds(100, 10), many]
    return [None, None, seconds(len(rows), 1)]


def gap_to_shap(job: Job, rows: pd.DataFrame) -> float | None:
    peer = with_shap(job)
    return peer and float(np.abs(ours(job)(rows[:2]) - peer(rows[:2])).max())


def speed(data: Path) -> Table:
    from sklearn.ensemble import RandomForestRegressor

    table = Table(
        "Each peer's seconds",
        "The jobs are those above. The gap to shap is the largest over 2 rows.",
        [
            *("model", "credit", "rows", "flowshap", "XGBoost", "shap", "shapiq"),
            *("woodelf-explainer", "faster than the best", "gap to shap"),
        ],
        published=(),
    )
    booster, features = nhanes_regressor(data)
    forest = RandomForestRegressor(20, max_depth=12, random_state=0).fit(*nhanes(data))
    rows = features.iloc[np.arange(MANY_ROWS) % len(features)].reset_index(drop=True)
    for name, model in (("booster", booster), ("forest", forest)):
        for kind, job in (
            ("path values", Job(model, False)),
            ("path interactions", Job(model, True)),
            ("marginal interactions", Job(model, True, features[-BACKGROUND_ROWS:])),
        ):
            gap, seconds = gap_to_shap(job, rows), our_seconds(job, rows)
            peers = [by_rows(make, job, rows) for make in (with_xgboost, with_shap, with_shapiq)]
            times = zip((1, 100, MANY_ROWS), seconds, *peers, by_trees(job, rows), strict=True)
            for n_rows, own, *others in times:
                best = min(filter(None, others), default=None)
                shown_gap = gap if n_rows == 1 else None
                table.add(name, kind, n_rows, own, *others, best and ratio(best, own), shown_gap)
    return table


def summary(times: Table) -> Table:
    table = Table(
        "Path-dependent values, and interactions for trees",
        "The last three columns say how many times as fast flowshap is as the best of XGBoost, "
        "shap, shapiq and woodelf-explainer, on NHANES and one thread. The booster is XGBoost's "
        "200 trees of depth 6, and the forest is scikit-learn's 20 trees of depth 12. Explainers "
        f"are reused for 1 and 100 rows, and fresh for {MANY_ROWS:,}. Marginal interactions have "
        f"{BACKGROUND_ROWS:,} background rows. Past one row, the first three peers are timed on up "
        "to 100 rows and scaled. woodelf-explainer is timed whole on the booster for "
        f"{MANY_ROWS:,} rows, and otherwise on some of the trees and scaled.",
        ["model", "credit", f"{MANY_ROWS:,} rows, s", "1 row", "100 rows", f"{MANY_ROWS:,} rows"],
    )
    for first in range(0, len(times.rows), 3):
        sizes = times.rows[first : first + 3]
        model, credit, _, seconds, *_ = sizes[-1]
        table.add(model, credit, seconds, *(faster for *_, faster, _gap in sizes))
    return table


def run(data: Path) -> list[Table]:
    with threadpool_limits(1):
        times = speed(data)
    return [summary(times), times]
