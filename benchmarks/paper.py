"""Table 1 and Figures 6 and 7 of Wang, Wiens and Lundberg, "Shapley Flow" (AISTATS 2021)."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

import flowshap as fs
from benchmarks.harness import Table
from examples import nhanes

OUTPUT = Path("output")
METHODS = ["independent", "on-manifold", "ASV", "Shapley Flow"]
PAPER_TABLE_1 = [(0, 0, 0.8, 1.1), (1.3, 0.8, 0.9, 1.5), (1.5, 1.2, 0.6, 1.1), (0, 0, 0, 0)]
PAPER_FIGURE_6 = {
    "Age": (0.10, -0.26, 0.16),
    "Serum Magnesium": (0.02, 0.20, 0.02),
    "Serum Protein": (-0.09, 0.07, 0),
    "Serum Albumin": (0, -0.14, 0),
    "Serum Cholesterol": (0, -0.15, 0),
    "Systolic BP": (-0.05, -0.05, 0),
    "Diastolic BP": (-0.04, -0.07, 0),
    "Blood pressure": (0, 0, -0.14),
    "Blood protein": (0, 0, -0.08),
}
COMPARED_EDGES = [
    ("Age", "model"),
    ("Systolic BP", "model"),
    ("Diastolic BP", "model"),
    ("Serum Protein", "model"),
    ("Age", "Blood pressure"),
    ("Blood pressure noise", "Blood pressure"),
    ("Age", "Blood protein"),
    ("Blood protein noise", "Blood protein"),
    ("Age", "Poverty index"),
]


def run(data: Path) -> list[Table]:
    features, survival = nhanes.load(data)
    filled = features.fillna(features.mean())
    return [table_1(filled, survival), *figures(nhanes.cox_model(features, survival), filled)]


def table_1(features: pd.DataFrame, survival: pd.Series) -> Table:
    causes = nhanes.causes(list(features))
    real = errors(features, survival.abs(), causes)
    synthetic = errors(*random_linear_graph(np.random.default_rng(0)))
    table = Table(
        "Table 1",
        "Mean absolute error against the true direct and indirect effects in linear models, over "
        "1,000 rows and all features, with one background row. The paper's figure is in brackets.",
        ["method", "NHANES direct", "random direct", "NHANES indirect", "random indirect"],
    )
    for method, theirs in zip(METHODS, PAPER_TABLE_1, strict=True):
        ours = [part[method][kind] for kind in (0, 1) for part in (real, synthetic)]
        table.add(method, *(f"{a:.2g} ({b:g})" for a, b in zip(ours, theirs, strict=True)))
    return table


def random_linear_graph(rng: np.random.Generator) -> tuple[pd.DataFrame, pd.Series, dict]:
    columns, causes = {}, {}
    for node in (f"x{i}" for i in range(10)):
        causes[node] = [earlier for earlier in columns if rng.random() < 0.5]
        terms = [rng.normal() * columns[cause] for cause in causes[node]]
        columns[node] = sum(terms) if terms else rng.normal(size=5_000)
    frame = pd.DataFrame(columns)
    return frame, frame @ rng.normal(size=10), causes


def errors(data: pd.DataFrame, target: pd.Series, causes: dict) -> dict[str, tuple[float, float]]:
    """Each method's error as an estimate of the direct effect, and of the indirect one."""
    model = LinearRegression().fit(data, target)
    mechanisms = {n: LinearRegression().fit(data[c], data[n]) for n, c in causes.items() if c}
    graph = fs.CausalGraph(causes, mechanisms=mechanisms)
    rows, background, names = data[1:1_001], data[:1], list(data)
    direct = model.coef_ * (rows - background.iloc[0]).to_numpy()
    indirect = np.transpose(
        [intervene(model, graph, mechanisms, rows, background, n) for n in names]
    )

    flow = fs.explain_flow(model, rows, background, graph)
    independent = fs.explain(model, rows, background, approach="marginal").values
    on_manifold = fs.explain(model, rows, data[-2_000:], approach="empirical", tol=0, budget=2_000)
    estimates = [
        [independent] * 2,
        [rebased(on_manifold, flow.base).values] * 2,
        [flow.sources()[:, names].values] * 2,
        [flow.direct().values, flow.total()[:, names].values],
    ]
    return {
        method: (np.abs(for_direct - direct).mean(), np.abs(for_indirect - indirect).mean())
        for method, (for_direct, for_indirect) in zip(METHODS, estimates, strict=True)
    }


def rebased(result: "fs.Explanation", base: np.ndarray) -> "fs.Explanation":
    """The paper's on-manifold game gives the empty coalition the one background row's prediction.
    That moves every feature's value by the same amount."""
    shift = (result.base - base) / len(result.feature_names)
    return replace(result, credit=result.credit + shift, base=base)


def intervene(model, graph, mechanisms, rows, background, node) -> np.ndarray:
    """The change in output when one node takes its explained value and its effects follow."""
    world = background.loc[background.index.repeat(len(rows))].assign(**{node: rows[node].array})
    for effect in graph.nodes:
        if effect != node and effect in mechanisms:
            rule, parents = mechanisms[effect], list(mechanisms[effect].feature_names_in_)
            world[effect] += rule.predict(world[parents]) - rule.predict(background[parents])
    return model.predict(world) - model.predict(background)


def additive_graph(features: pd.DataFrame) -> "fs.CausalGraph":
    """The paper's rule: a booster's prediction plus the row's residual. The boosters have the
    settings of the authors' package, and are given fitted, so the flow has no error of the fit."""
    from xgboost import XGBRegressor

    settings = {"n_estimators": 500, "learning_rate": 0.002, "max_depth": 3, "subsample": 0.5}
    causes, given = nhanes.causes(list(features)), {"Pulse pressure": nhanes.pulse_pressure}
    boosters = {
        node: XGBRegressor(**settings).fit(features[parents], features[node])
        for node, parents in causes.items()
        if node not in given
    }
    return fs.CausalGraph(causes, nhanes.GROUPS, given | boosters)


def figures(model: object, features: pd.DataFrame) -> list[Table]:
    import matplotlib.pyplot as plt

    row, background = features.iloc[[38]], features.iloc[[0]]
    flow, default = (
        fs.explain_flow(model, row, background, graph, output="raw")
        for graph in (additive_graph(features), nhanes.fitted_graph(features))
    )
    on_manifold = fs.explain(model, row, features, approach="empirical", output="raw")
    results = {
        "Independent": fs.explain(model, row, background, approach="marginal", output="raw")[0],
        "On-manifold": rebased(on_manifold, flow.base)[0],
        "ASV": flow.sources()[0],
    }
    OUTPUT.mkdir(exist_ok=True)
    flow[0].plot(OUTPUT / "figure-6a.svg")
    fs.plots.side_by_side(results)[0].figure.savefig(OUTPUT / "figure-6b.png", bbox_inches="tight")
    figure_7(model, features).savefig(OUTPUT / "figure-7.png", dpi=130)
    plt.close("all")

    table = Table(
        "Figure 6",
        "Row 38 of NHANES against row 0, on the Cox model's margin, under the paper's rule. The "
        "paper's figure is in brackets; a method that has no such player leaves a gap.",
        ["", *results],
    )
    for name, theirs in PAPER_FIGURE_6.items():
        cells = [
            f"{result[name].values:.2f} ({paper:g})" if name in result.feature_names else None
            for result, paper in zip(results.values(), theirs, strict=True)
        ]
        table.add(name, *cells)
    return [table, beside_the_default(flow[0], default[0])]


def beside_the_default(additive: "fs.FlowExplanation", default: "fs.FlowExplanation") -> Table:
    table = Table(
        "The same row under the default mechanisms",
        "The credit on some edges of the flow. The `±` is a 95% interval for the error of the fit.",
        ["edge", "the paper's rule", "default mechanisms"],
    )
    highs = dict(zip(default.edges, default.interval()[1], strict=True))
    for edge in COMPARED_EDGES:
        credit = default.edge(*edge)
        ours = f"{credit:+.3f} ± {highs[edge] - credit:.3f}"
        table.add(" → ".join(edge), f"{additive.edge(*edge):+.3f}", ours)
    return table


def figure_7(model: object, features: pd.DataFrame) -> object:
    """Why age looks protective on the manifold: risk rises with age, and the row is younger than
    its magnesium would suggest."""
    import matplotlib.pyplot as plt
    import xgboost

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    margin = model.predict(xgboost.DMatrix(features), output_margin=True)
    dots = {"s": 4, "color": "#56B4E9", "alpha": 0.25, "linewidths": 0}
    left.scatter(features["Age"], margin, **dots)
    left.set(
        xlabel="Age", ylabel="Log hazard (the model's margin)", title="(a) Risk rises with age"
    )
    magnesium = features["Serum Magnesium"]
    means = features.groupby(pd.qcut(magnesium, 25, duplicates="drop"), observed=True).mean()
    right.scatter(magnesium, features["Age"], **dots)
    right.plot(means["Serum Magnesium"], means["Age"], color="#E69F00", label="mean age")
    for position, marker, label in ((38, "X", "explained row"), (0, "o", "background row")):
        right.plot(magnesium[position], features["Age"][position], "k" + marker, label=label)
    right.set(xlabel="Serum Magnesium", ylabel="Age", xlim=(1.1, 2.2))
    right.set_title("(b) Age given magnesium")
    right.legend(loc="lower right")
    return figure
