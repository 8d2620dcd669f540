"""Compiled tree prediction beside each library's own."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import Table, ratio, timed
from benchmarks.workloads import nhanes
from examples import adult
from flowshap.data.table import Table as Rows
from flowshap.engine.problem import Problem
from flowshap.models.predictor import Predictor

N_ROWS = 30_000


def regressors() -> Iterator[tuple[str, Any]]:
    from catboost import CatBoostRegressor
    from lightgbm import LGBMRegressor
    from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
    from xgboost import XGBRegressor

    for trees, depth in ((1000, 3), (100, 3), (200, 6), (100, 10)):
        settings = {"n_estimators": trees, "max_depth": depth, "learning_rate": 0.05, "n_jobs": 1}
        yield f"XGBoost, {trees:,} trees of depth {depth}", XGBRegressor(**settings)
    lightgbm = partial(LGBMRegressor, verbose=-1, n_jobs=1)
    yield "LightGBM, 100 trees of depth 3", lightgbm(max_depth=3)
    yield "LightGBM, 100 trees of depth 6", lightgbm(max_depth=6, num_leaves=64)
    yield "LightGBM, 100 trees of 31 leaves", lightgbm()
    histogram = HistGradientBoostingRegressor(early_stopping=False)
    yield "HistGradientBoosting, 100 trees of 31 leaves", histogram
    catboost = CatBoostRegressor(500, verbose=False, allow_writing_files=False, thread_count=1)
    yield "CatBoost, 500 trees of depth 6", catboost
    yield (
        "Random forest, 20 trees of depth 15",
        RandomForestRegressor(20, max_depth=15, random_state=0),
    )
    yield "Random forest, 20 trees of any depth", RandomForestRegressor(20, random_state=0)


def measure(model: Any, own: Any, frame: Any) -> tuple[float, float, float, str, float]:
    problem = Problem.of(model, Rows(frame[:256], "the background"), {})
    rows, schema = problem.schema.encode(Rows(frame, "X"))
    problem = problem.widened(schema)
    reading, predictor = timed(lambda: Predictor.of(problem.model, problem.background.rows), 3)
    assert predictor.compiled, predictor.obstacle
    ours, found = timed(lambda: predictor.predict(rows), 7)
    theirs, expected = timed(lambda: own(frame), 3)
    gap = np.abs(found[:, 0] - expected).max() / np.abs(expected).max()
    return reading * 1e3, ours / N_ROWS * 1e9, theirs / N_ROWS * 1e9, ratio(theirs, ours), gap


def run(data: Path) -> list[Table]:
    table = Table(
        "Compiled prediction",
        f"{N_ROWS:,} rows of NHANES (the Pipeline: Adult) on one thread, the best of several runs. "
        "Each library gets the memory order that suits it. Reading includes the check against the "
        "model. The gap is the largest difference as a share of the largest output.",
        ["model", "reading, ms", "flowshap, ns a row", "library, ns a row", "faster", "gap"],
    )
    features, survival = nhanes(data)
    matrix = features.to_numpy(dtype=float)
    rows = np.resize(matrix, (N_ROWS, matrix.shape[1]))
    with threadpool_limits(1):
        for name, model in regressors():
            model.fit(matrix, survival)
            by_column = name.startswith("CatBoost")
            own = partial(model.predict, thread_count=1) if by_column else model.predict
            table.add(name, *measure(model, own, np.asfortranarray(rows) if by_column else rows))
        people, income = adult.load(data)
        pipeline = adult.income_model(people, income)
        cells = measure(
            pipeline, lambda frame: pipeline.predict_proba(frame)[:, 1], people[:N_ROWS]
        )
        table.add("Pipeline: one-hot, HistGradientBoosting", *cells)
    return [table]
