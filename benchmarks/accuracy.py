"""Every approach against true conditional values."""

import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import flowshap as fs
from benchmarks.harness import Table, rmse
from benchmarks.rule_worlds import RULE_WORLDS, RuleWorld
from benchmarks.worlds import WIDE_WORLDS, WORLDS, World

BACKGROUND_ROWS, ROWS, SEEDS = 2_000, 40, 3
TRUE_SIZE = "(the true values' RMS)"

APPROACHES: dict[str, Any] = {
    **{name: name for name in ("marginal", "mixture", "gaussian", "copula", "empirical")},
    'empirical, sigma="auto"': fs.Empirical(sigma="auto"),
    **{name: name for name in ("ctree", "categorical", "vine", "vaeac")},
    "regression, separate": "regression",
    "regression, surrogate": fs.Regression(kind="surrogate"),
    "auto": "auto",
}


WIDE_ROWS, WIDE_BUDGET = 12, 100_000
WIDE_APPROACHES = {
    name: name for name in ("marginal", "gaussian", "copula", "empirical", "regression", "auto")
}
RULE_ROWS = 20
RULE_APPROACHES = {
    name: name for name in ("marginal", "gaussian", "copula", "empirical", "ctree", "auto")
}


def errors_in(
    world: World | RuleWorld, approaches: dict[str, Any], n_rows: int, **options: Any
) -> dict[str, float | str]:
    rows = world.sample(n_rows, seed=SEEDS)
    from_zero = world.true_values(rows, base=0)
    backgrounds = [world.sample(BACKGROUND_ROWS, seed) for seed in range(SEEDS)]
    truth = [from_zero - np.mean(world.model(b)) / rows.shape[1] for b in backgrounds]
    errors: dict[str, float | str] = {}
    for name, approach in approaches.items():
        try:
            explainers = [
                fs.Explainer(world.model, b, approach=approach, **options) for b in backgrounds
            ]
        except fs.FlowshapError:
            errors[name] = "refused"
        else:
            errors[name] = rmse(
                [explainer(rows).values for explainer in explainers], np.array(truth)
            )
    return errors | {TRUE_SIZE: rmse(truth)}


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
    return filled(table, [errors_in(world, APPROACHES, ROWS) for world in WORLDS.values()])


def wide_accuracy() -> Table:
    table = Table(
        "Wider tables against true values",
        f"The same for 12 and 30 features, on {WIDE_ROWS} rows, with a budget of {WIDE_BUDGET:,}. "
        "The columns are normal and skewed (monotone), or also curved and labels (untidy). The "
        "true values are themselves a mean over 3,000 orderings.",
        ["approach", *WIDE_WORLDS],
    )
    errors = partial(errors_in, approaches=WIDE_APPROACHES, n_rows=WIDE_ROWS, budget=WIDE_BUDGET)
    with warnings.catch_warnings(action="ignore", category=fs.FlowshapWarning):
        return filled(table, [errors(world) for world in WIDE_WORLDS.values()])


def rule_accuracy() -> Table:
    table = Table(
        "Columns that follow from others",
        f"The same on {RULE_ROWS} rows, for 4 to 6 features with rules among them: two numbers "
        "with their bands (bands); pay in a range for each job (pay by job); a sum of three parts "
        "(total); a label with its number, and a flag for a positive amount (education); a rate "
        "and a fee by kind of loan (products); amounts that are missing or 0 by tenure (gaps); BMI "
        "with its flag (ratio); and one measure in two units, with a ratio (units). The default "
        "was designed on the first three. Gaps and ratio each led to one change, and the rest to "
        "none.",
        ["approach", *RULE_WORLDS],
    )
    return filled(table, [errors_in(w, RULE_APPROACHES, RULE_ROWS) for w in RULE_WORLDS.values()])


def filled(table: Table, columns: list[dict[str, float | str]]) -> Table:
    for name in columns[0]:
        table.add(name, *(errors[name] for errors in columns))
    return table


def summary(tables: list[Table]) -> Table:
    table = Table(
        "Feature values against true values",
        "The error is the RMSE against the true conditional values of a non-linear model, as a "
        f"share of their RMS, over {SEEDS} simulated backgrounds of {BACKGROUND_ROWS:,} rows. The "
        "first five worlds have 4 features. The next four have 12 or 30, and a budget of "
        f"{WIDE_BUDGET:,} in place of the default. The default was developed with those nine in "
        "view. The last eight have columns that follow from others, such as bands, totals and "
        "ratios. The default was designed on bands, pay by job and total; gaps and ratio each led "
        "to one change, and the other three to none. Marginal values, which shap gives, answer "
        "another question, and are here for scale. The topic prints every approach's error.",
        ["world", "default", "best other approach", "its error", "marginal values"],
    )
    for each in tables:
        approaches, *worlds = zip(*each.rows, strict=True)
        for world, column in zip(each.columns[1:], worlds, strict=True):
            errors = {a: e for a, e in zip(approaches, column, strict=True) if e != "refused"}
            size = errors.pop(TRUE_SIZE)
            rival = min(sorted(errors.keys() - {"auto", "mixture", "marginal"}), key=errors.get)
            shares = {name: f"{error / size:.1%}" for name, error in errors.items()}
            table.add(world, shares["auto"], rival, shares[rival], shares["marginal"])
    return table


def run(data: Path) -> list[Table]:
    tables = [accuracy(), wide_accuracy(), rule_accuracy()]
    return [summary(tables), *(replace(table, published=()) for table in tables)]
