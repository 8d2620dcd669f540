"""Adverse reasons against a scorecard's own points, and each row's loss against exact values."""

from pathlib import Path

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LinearRegression

import flowshap as fs
from benchmarks.harness import Table, rmse
from benchmarks.workloads import nhanes_regressor


def run(data: Path) -> list[Table]:
    return [wrong_reasons(), loss_intervals(data)]


def wrong_reasons() -> Table:
    table = Table(
        "Reasons on which the applicant beats the reference",
        "A linear score of 8 normal features, correlated by 0.3, with weights of both signs. The "
        "better 60% of 3,000 applicants are approved, and 200 of the others get up to 4 reasons. "
        "A reason is wrong if the applicant's term is above the approved mean.",
        ["reasons from", "applicants with a wrong reason", "largest error in points"],
    )
    rng = np.random.default_rng(0)
    people = rng.multivariate_normal(np.zeros(8), 0.3 + 0.7 * np.eye(8), 3000)
    weights = np.array([1.0, 0.8, -0.7, 0.5, 0.4, -0.3, 0.2, 0.1])
    score = people @ weights
    model, passed = LinearRegression().fit(people, score), score > np.quantile(score, 0.4)
    declined, approved = people[~passed][:200], people[passed]
    truth = (approved.mean(axis=0) - declined) * weights

    values = -fs.explain(model, declined, approved).values
    row, feature = np.nonzero((values > 0) & (values >= np.sort(values)[:, [-4]]))
    found = fs.reasons(model, declined, approved)
    for name, rows, features, points in (
        ("the default `explain`", row, feature, values[row, feature]),
        ("`reasons`", found["row"], found["feature"].astype(int), found["points"]),
    ):
        own = truth[rows, features]
        share = len(np.unique(rows[own < 0])) / len(declined)
        table.add(name, f"{share:.0%}", float(np.abs(points - own).max()))
    return table


def loss_intervals(data: Path) -> Table:
    table = Table(
        "Each row's loss",
        "Default settings against exact values, for 15 rows under each of 16 seeds. Labels are "
        "drawn from the model. The trees are the NHANES model's first 30, with 300 background "
        "rows, its last 11 features as one group, and its output as log-odds or as a log mean. The "
        "logistic model has 5 normal features, correlated by 0.6, and its truth is from 200,000 "
        "draws a row.",
        ["model", "approach", "loss", "intervals that hold", "error / size", "model rows"],
    )
    trees, people = nhanes_regressor(data)
    rng, rows = np.random.default_rng(0), people.to_numpy(np.float64)
    rows, booster = rows[rng.permutation(len(rows))[:315]], trees.get_booster()
    groups = {"rest": list(range(rows.shape[1] - 11, rows.shape[1]))}
    normal = rng.multivariate_normal(np.zeros(5), 0.6 + 0.4 * np.eye(5), 2015)

    def margin(cells: np.ndarray) -> np.ndarray:
        return booster.inplace_predict(cells, iteration_range=(0, 30), validate_features=False)

    usual, spread = margin(rows).mean(), margin(rows).std()
    cases = [
        ("trees", "marginal", "log", lambda r: expit(2 * (margin(r) - usual) / spread - 2), rows),
        ("trees", "marginal", "poisson", lambda r: np.exp((margin(r) - usual) / spread), rows),
        ("logistic", "gaussian", "log", lambda r: expit(r @ [1.5, 1, -1, 1, 0] - 4), normal),
        ("logistic", "mixture", "log", lambda r: expit(r @ [1.5, 1, -1, 1, 0] - 4), normal),
    ]
    for name, approach, loss, model, cells in cases:
        X, background, means = cells[:15], cells[15:], model(cells[:15])
        y = rng.poisson(means) if loss == "poisson" else rng.random(15) < means
        given = {"y": y, "loss": loss, "approach": approach}
        given |= {"groups": groups} if name == "trees" else {}
        found = [fs.explain(model, X, background, seed=seed, **given) for seed in range(16)]
        errors, sizes, held = [], [], []
        for seed, result in enumerate(found):
            if seed == 0 or approach == "mixture":  # whose fit follows the seed
                exact = {"method": "exact"} if name == "trees" else {"tol": 0, "budget": 200_000}
                truth = fs.explain(model, X, background, seed=seed, **given, **exact).values
            low, high = result.interval()
            held.append((low <= truth) & (truth <= high))
            errors.append(rmse(result.values, truth))
            sizes.append(rmse(truth))
        cost = int(np.mean([result.model_rows for result in found]))
        table.add(name, approach, loss, f"{np.mean(held):.1%}", sum(errors) / sum(sizes), cost)
    return table
