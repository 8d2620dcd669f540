"""Marginal values of a plain function: model rows spent for a given error, beside the peers."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import flowshap as fs
from benchmarks.harness import Table, ratio, rmse
from benchmarks.workloads import nhanes_regressor

ROWS, BACKGROUND_ROWS, SEEDS = 16, 100, 2
COALITIONS_PER_FEATURE = 24

Predict = Callable[[np.ndarray], np.ndarray]


class Counted:
    def __init__(self, model: Any) -> None:
        self._booster, self.rows = model.get_booster(), 0

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        self.rows += len(rows)
        return self._booster.inplace_predict(np.asarray(rows), validate_features=False)


def shap_permutation(predict: Predict, rows: np.ndarray, background: np.ndarray) -> np.ndarray:
    import shap

    return shap.PermutationExplainer(predict, background, seed=0)(rows, silent=True).values


def shap_kernel(predict: Predict, rows: np.ndarray, background: np.ndarray) -> np.ndarray:
    import shap

    np.random.seed(0)  # noqa: NPY002 (it has no other seed)
    # Its default keeps only ten features, which would count against it.
    return shap.KernelExplainer(predict, background).shap_values(rows, l1_reg=False, silent=True)


def lightshap_any(predict: Predict, rows: np.ndarray, background: np.ndarray) -> np.ndarray:
    from lightshap import explain_any

    return explain_any(predict, rows, background, random_state=0, verbose=False).shap_values


def shapiq_estimator(
    name: str, predict: Predict, rows: np.ndarray, background: np.ndarray, **settings: Any
) -> np.ndarray:
    from shapiq import approximator

    def game(row: np.ndarray, coalitions: np.ndarray) -> np.ndarray:
        mixed = np.where(coalitions[:, None], row, background).reshape(-1, len(row))
        return predict(mixed).reshape(len(coalitions), -1).mean(axis=1, dtype=float)

    values, n = [], rows.shape[1]
    for seed, row in enumerate(rows):
        estimator = getattr(approximator, name)(n, random_state=seed, **settings)
        found = estimator.approximate(COALITIONS_PER_FEATURE * n, partial(game, row))
        values.append([found[(feature,)] for feature in range(n)])
    return np.array(values)


PEERS = {
    "shap Permutation": shap_permutation,
    "shap Kernel": shap_kernel,
    "lightshap": lightshap_any,
    "shapiq LeverageSHAP": partial(shapiq_estimator, "LeverageSHAP"),
    "shapiq OddSHAP": partial(shapiq_estimator, "OddSHAP"),
    "shapiq ProxySHAP": partial(shapiq_estimator, "ProxySHAP", index="SV", max_order=1),
}


def compare(title: str, note: str, model: Any, data: Any) -> Table:
    background, rows = data[:BACKGROUND_ROWS], data[BACKGROUND_ROWS : BACKGROUND_ROWS + ROWS]
    truth = fs.explain(model, rows, background, approach="marginal").values
    rows, background = np.array(rows, dtype=float), np.array(background, dtype=float)
    ours = []

    def cheapest_with(error: float) -> tuple[int, float]:
        one_pass = 2 * (rows.shape[1] - 1) * BACKGROUND_ROWS
        for step, passes in enumerate([1.33, 1.6, 2, 4, 6, 8, 10, 12, 14, 16, 20, 24, 48]):
            if step == len(ours):
                predict, settings = Counted(model), {"tol": 0, "budget": int(passes * one_pass)}
                explain = partial(fs.explain, predict, rows, background, approach="marginal")
                values = [explain(seed=seed, **settings).values for seed in range(SEEDS)]
                ours.append((predict.rows // (SEEDS * ROWS), rmse(values, truth)))
            if ours[step][1] <= error:
                break
        return ours[step]

    saving = "fewer rows at equal error (tuned budget)"
    table = Table(
        title,
        f"{note} It is passed as a plain function, with {BACKGROUND_ROWS} background rows, and "
        f"every row that it is called on is counted. Errors are RMSEs over {ROWS} explained rows "
        f"against exact values, whose RMS is {rmse(truth):.3g}. Peers have their defaults, but for "
        f"Kernel's feature selection; shapiq gets {COALITIONS_PER_FEATURE} coalitions per feature. "
        f"flowshap gets the smallest budget, from a ladder, as accurate over {SEEDS} seeds. "
        "The last column interpolates between the ladder's rungs, and never past its ends.",
        [
            "peer",
            "its model rows",
            "its RMSE",
            "our model rows",
            "our RMSE",
            "fewer rows",
            saving,
        ],
        published=["peer", "its model rows", "its RMSE", saving],
    )
    for name, peer in PEERS.items():
        predict = Counted(model)
        with warnings.catch_warnings(action="ignore"):
            error = rmse(peer(predict, rows, background), truth)
        spent, own_error = cheapest_with(error)
        theirs = predict.rows // ROWS
        costs, errors = np.log(sorted(ours, key=lambda rung: rung[1])).T
        equal = np.exp(np.interp(np.log(error), errors, costs))
        table.add(name, theirs, error, spent, own_error, ratio(theirs, spent), ratio(theirs, equal))
    return table


def wide() -> tuple[Any, np.ndarray]:
    import xgboost

    rng = np.random.default_rng(0)
    data = rng.normal(size=(5000, 60)) + 0.5 * rng.normal(size=(5000, 1))
    terms = np.sin(data) + np.roll(data, 1, axis=1) * (np.roll(data, 2, axis=1) > 0)
    target = terms @ (1 / np.arange(1, 61)) + 0.1 * rng.normal(size=5000)
    model = xgboost.XGBRegressor(n_estimators=100, max_depth=6, learning_rate=0.1, n_jobs=1)
    return model.fit(data, target), data


def run(data: Path) -> list[Table]:
    with threadpool_limits(1):
        real = compare(
            "Marginal values of a plain function",
            "The model is 200 trees of depth 6 on the 18 features of NHANES.",
            *nhanes_regressor(data),
        )
        synthetic = compare(
            "Marginal values of a plain function of 60 features",
            "The model is 100 trees of depth 6 on correlated synthetic data with interactions.",
            *wide(),
        )
    return [real, replace(synthetic, published=())]
