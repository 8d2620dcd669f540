"""Every approach against true conditional values, and the time to train VAEAC."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import flowshap as fs
from benchmarks.harness import Table, rmse, timed
from benchmarks.workloads import california
from benchmarks.worlds import WORLDS, World

BACKGROUND_ROWS, ROWS, SEEDS = 2_000, 40, 3

APPROACHES: dict[str, Any] = {
    **{name: name for name in ("marginal", "gaussian", "copula", "empirical")},
    'empirical, sigma="auto"': fs.Empirical(sigma="auto"),
    **{name: name for name in ("ctree", "categorical", "vine", "vaeac")},
    "regression, separate": "regression",
    "regression, surrogate": fs.Regression(kind="surrogate"),
    "auto": "auto",
}


def errors_in(world: World) -> dict[str, float | str]:
    rows = world.sample(ROWS, seed=SEEDS)
    from_zero = world.true_values(rows, base=0)
    backgrounds = [world.sample(BACKGROUND_ROWS, seed) for seed in range(SEEDS)]
    truth = [from_zero - np.mean(world.model(b)) / rows.shape[1] for b in backgrounds]
    errors: dict[str, float | str] = {}
    for name, approach in APPROACHES.items():
        try:
            explainers = [fs.Explainer(world.model, b, approach=approach) for b in backgrounds]
        except fs.FlowshapError:
            errors[name] = "refused"
        else:
            errors[name] = rmse(
                [explainer(rows).values for explainer in explainers], np.array(truth)
            )
    return errors | {"(the true values' RMS)": rmse(truth)}


def accuracy() -> Table:
    table = Table(
        "Approaches against true values",
        f"RMSE against the true conditional values of a non-linear model of 4 features, on {ROWS} "
        f"new rows, over {SEEDS} backgrounds of {BACKGROUND_ROWS:,} rows, with default settings. "
        "The columns are correlated normals (Gaussian), their exponentials (skewed), "
        "b = a² + noise with two normals (curved), two normals and two labels (mixed), or four "
        "labels. Marginal values answer another question, and are here for scale.",
        ["approach", *WORLDS],
    )
    columns = [errors_in(world) for world in WORLDS.values()]
    for name in columns[0]:
        table.add(name, *(errors[name] for errors in columns))
    return table


def training_time(data: Path) -> Table:
    model, background, others = california(data)
    seconds, explainer = timed(partial(fs.Explainer, model, background, approach="vaeac"))
    table = Table(
        "Training VAEAC",
        "California housing: 5,000 rows of 8 features, default settings, on all cores. The time "
        "includes importing JAX and compiling.",
        ["seconds", "epochs"],
    )
    table.add(seconds, len(explainer(others[:1]).info["training_curve"]))
    return table


def run(data: Path) -> list[Table]:
    cold = training_time(data)
    return [accuracy(), cold]
