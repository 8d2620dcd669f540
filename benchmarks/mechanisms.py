"""How true the credit is under learnt mechanisms, and whether its intervals are honest."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import flowshap as fs
from benchmarks.causal_worlds import REPORTED, World
from benchmarks.harness import Table, rmse
from examples import adult

N_ROWS, SEEDS_FOR_ERRORS, SEEDS_FOR_COVERAGE = 24, 6, 24


def misses(world: World, truth: np.ndarray, n_rows: int, n_seeds: int, mechanisms: str = "auto"):
    """Each credit's miss, and the half-width of its interval, over new samples of the world."""
    rows, background, found = world.sample(N_ROWS, 0), world.sample(N_ROWS, 1), []
    for seed in range(n_seeds):
        data = world.sample(n_rows, 1_000 * REPORTED.index(world) + 2 + seed)
        graph = world.graph(data, mechanisms, seed=seed, refits=16 * (mechanisms == "auto"))
        flow = fs.explain_flow(world.model, rows, background, graph, seed=seed, n_jobs=1)
        half = flow.interval()[1] - flow.values
        found.append((np.abs(world.credit(flow) - truth), world.credit(flow, half)))
    return np.swapaxes(found, 0, 1)


def simulated() -> Table:
    table = Table(
        "Flow against known counterfactuals",
        f"No setting was tuned on these simulated graphs. Each explains {N_ROWS} rows against "
        f"{N_ROWS}, with default settings. The error is the RMSE of the credit on edges between "
        f"columns, as a share of the true credits' RMS, over {SEEDS_FOR_ERRORS} fits on 5,000 "
        'rows. The paper\'s rule is the better of `"linear"` and `"trees"`. Coverage is of the '
        f"95% intervals over {SEEDS_FOR_COVERAGE} fits on 1,000 rows, and the width is theirs "
        "over that which would hold 95%.",
        ["world", "error", "error under the paper's rule", "coverage", "width"],
    )
    lines = []
    for world in REPORTED:
        truth = world.true_credit(world.sample(N_ROWS, 0), world.sample(N_ROWS, 1))
        ours, *additive = (
            rmse(misses(world, truth, 5_000, SEEDS_FOR_ERRORS, kind)[0]) / rmse(truth)
            for kind in ("auto", "linear", "trees")
        )
        miss, half = misses(world, truth, 1_000, SEEDS_FOR_COVERAGE)
        needed = np.quantile(miss / np.maximum(half, 1e-12), 0.95)
        lines.append((ours, min(additive), np.mean(miss <= half), 1 / needed))
    names = [*(world.kind for world in REPORTED), "**mean**"]
    for name, (*shares, width) in zip(names, [*lines, np.mean(lines, axis=0)], strict=True):
        table.add(name, *(f"{share:.1%}" for share in shares), f"{width:.2f}")
    return table


def capital_gain(people: pd.DataFrame, income: pd.Series, graph: fs.CausalGraph) -> Table:
    table = Table(
        "The causes of capital gain in Adult",
        "The model is the income model's mean log-odds as a function of capital gain. Up to 1,000 "
        "rows of one group are explained against up to 1,000 of the other, and the credit on the "
        "cause's edge is averaged. The data's own figure is the gap between the groups within "
        "strata of the other causes. Each `±` is 95%; that of the mean credit errs wide.",
        ["cause", "groups", "stratified data", "flow", "flow under the paper's rule"],
    )
    model, gains = adult.income_model(people, income), np.unique(people["Capital gain"])
    curve = [
        model.decision_function(people[:300].assign(**{"Capital gain": g})).mean() for g in gains
    ]

    def log_odds(rows: pd.DataFrame) -> np.ndarray:
        return np.interp(rows["Capital gain"], gains, curve)

    strata = people[["Sex", "Race", "Country"]].astype(str).assign(Age=people["Age"] // 10)
    additive = fs.CausalGraph({"Capital gain": graph.parents("Capital gain")}, mechanisms="trees")
    graphs = graph, additive.fit(people)
    for cause, label, one, other in (
        ("Sex", "women, men", ["Female"], ["Male"]),
        ("Race", "Black, White", ["Black"], ["White"]),
        ("Country", "Mexico, United States", ["Mexico"], ["United-States"]),
        ("Age", "fifties, twenties", [5], [2]),
    ):
        groups = [people[strata[cause].isin(values)] for values in (one, other)]
        gap, half = stratified_gap(*groups, strata.drop(columns=cause), log_odds)
        cells = [f"{gap:+.3f} ± {half:.3f}"]
        rows, background = (g.sample(min(len(g), 1_000), random_state=0) for g in groups)
        for each in graphs:
            flow = fs.explain_flow(log_odds, rows, background, each, features=["Capital gain"])
            edge = flow.edges.index((cause, "Capital gain"))
            mean = flow.values[:, edge].mean()
            cells.append(f"{mean:+.3f} ± {flow.interval()[1][:, edge].mean() - mean:.3f}")
        table.add(cause, label, *cells)
    return table


def stratified_gap(one, other, strata: pd.DataFrame, value) -> tuple[float, float]:
    """Each stratum that holds both groups counts by the mean of its shares of the two."""
    parts = [
        pd.Series(value(group), group.index)
        .groupby([strata.loc[group.index, name] for name in strata])
        .agg(["mean", "var", "size"])
        for group in (one, other)
    ]
    both = pd.concat(parts, axis=1, keys=["one", "other"]).dropna().swaplevel(axis=1)
    share = (both["size"] / both["size"].sum()).mean(axis=1)
    variance = share**2 @ (both["var"] / both["size"]).sum(axis=1)
    return share @ (both["mean"]["one"] - both["mean"]["other"]), 1.96 * np.sqrt(variance)


def run(data: Path) -> list[Table]:
    warnings.simplefilter("ignore", fs.FlowshapWarning)
    people, income = adult.load(data)
    with threadpool_limits(1):
        graph = fs.CausalGraph(adult.causes(list(people))).fit(people)
        return [simulated(), capital_gain(people, income, graph)]
