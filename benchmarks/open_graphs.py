"""Flow on graphs known only in part: its time, its intervals, and what thinning tiers costs."""

import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.linear_model import LinearRegression
from threadpoolctl import threadpool_limits

import flowshap as fs
from benchmarks.harness import Table, ratio, rmse
from examples import nhanes
from flowshap.flow.open.mean import mean_over
from flowshap.results.intervals import half_width

ROWS, TIMED_ROWS, FITTED_ROWS = 100, 10, 1_000
SEEDS = 200


def tiers_of(columns: list[str]) -> list[list[str]]:
    early = [nhanes.SOURCES, ["Poverty index"]]
    return [*early, [name for name in columns if name not in (*early[0], *early[1])]]


def times(data: Path, n_fitted: int = FITTED_ROWS) -> Table:
    from xgboost import XGBRegressor

    table = Table(
        "NHANES with tiers alone",
        "The tiers are age, sex and race; the poverty index; and the other 14 features, gaps "
        f"included. The model is XGBoost of default size. Its {n_fitted:,} training rows are the "
        "background and fit the graph. Settings are the defaults, and times are CPU seconds on one "
        f"thread. {TIMED_ROWS} rows are explained twice, and the second time, which plans "
        f"nothing, is scaled to the rest of the {ROWS}. "
        "The errors are the median row's largest, as a share of its largest credit.",
        [
            *("graph", "edges", "fit, s", "set-up, s", f"{ROWS} rows, s", "in all, s"),
            *("tiers take", "error_std", "fit_std"),
        ],
    )
    features, survival = nhanes.load(data)
    shuffled = features.sample(frac=1, random_state=0)
    background, rows = shuffled[:n_fitted], shuffled[-TIMED_ROWS:]
    model = XGBRegressor(n_jobs=1).fit(background, survival[background.index])
    small = fs.CausalGraph({"Sedimentation rate": ["Age", "Sex"], "Sex": ["Age"]})
    fs.explain_flow(model, rows[:1], background[:300], small, method="sampled")  # loads the kernels
    totals = []

    def add(label: str, graph: fs.CausalGraph) -> fs.CausalGraph:
        clock = [time.process_time()]
        fitted = graph.fit(background)
        clock.append(time.process_time())
        explainer = fs.FlowExplainer(model, background, fitted, n_jobs=1)
        clock.append(time.process_time())
        flow = explainer(rows)
        clock.append(time.process_time())
        explainer(rows)
        *seconds, again = np.diff([*clock, time.process_time()])
        seconds[-1] += again * (ROWS / TIMED_ROWS - 1)
        totals.append(sum(seconds))
        largest = np.abs(flow.values).max(axis=1)
        errors = (np.median(own.max(axis=1) / largest) for own in (flow.error_std, flow.fit_std))
        n_edges = round(np.mean([len(own.edges) for own in fitted.graphs]))
        shares = (f"{error:.1%}" for error in errors)
        table.add(label, n_edges, *seconds, totals[-1], ratio(totals[0], totals[-1]), *shares)
        return fitted

    drawn = add("tiers: 16 drawn graphs", fs.CausalGraph(tiers=tiers_of(list(features))))
    add("the first of those, alone", fs.CausalGraph(drawn.graphs[0].edges))
    add("the paper's graph", fs.CausalGraph(nhanes.causes(list(features))))
    return table


def approximations(data: Path) -> Table:
    table = Table(
        "Drawing graphs and thinning tiers",
        "Source credit for 100 complete rows of NHANES, with a linear model and linear mechanisms, "
        "so that each graph's flow is exact. Errors are RMSEs, over the true credits' RMS. "
        f"Drawing is against all 120 orders of one tier, over {SEEDS} seeds. Thinning is against "
        "the graph with every edge, over 4 random orders within the tiers above, without the two "
        "features that others determine. Both are fitted on 5,000 rows. The allowance for thinning "
        "was tuned on other rows and orders of these data.",
        ["step", "error", "held by the 95% intervals"],
    )
    features, survival = nhanes.load(data)
    rows = features.dropna().drop(columns=["Pulse pressure", "TS"]).sample(5_000, random_state=0)
    rows[["Race", "Sex"]] += np.random.default_rng(0).normal(0, 1e-6, (len(rows), 2))  # as numbers

    def sources(graph: fs.CausalGraph) -> fs.Explanation:
        own = rows[sorted(graph.nodes)]
        model = LinearRegression().fit(own, survival[own.index])
        fitted = graph if graph.columns else graph.fit(own, refits=0)
        flow = fs.explain_flow(model, own[:100], own[:500], fitted)
        return flow.sources()[:, list(own)]

    tier = ["Age", "BMI", "Diastolic BP", "Serum Cholesterol", "Systolic BP"]
    graph = fs.CausalGraph(tiers=[tier], mechanisms="linear")
    each = {tuple(g.edges): sources(g).credit for g in graph.fit(rows, refits=0, graphs=120).graphs}
    truth, means = np.mean(list(each.values()), axis=0), []
    for members in (graph.pick_members(None, seed) for seed in range(SEEDS)):
        values = np.array([each[tuple(own.edges)] for own in members.graphs])
        means.append(mean_over(members, values, np.zeros(values.shape)))
    held = np.mean([np.abs(mean.values - truth) <= half_width(mean.error) for mean in means])
    error = rmse([mean.values for mean in means], truth) / rmse(truth)
    table.add("16 graphs drawn", f"{error:.1%}", f"{held:.1%}")

    random, pairs = np.random.default_rng(0), []
    for _ in range(4):
        order = [str(name) for own in tiers_of(list(rows)) for name in random.permutation(own)]
        graph = fs.CausalGraph(tiers=order, mechanisms="linear")
        thin, whole = sources(graph.fit(rows)), sources(graph.fit(rows, refits=0, thin=False))
        pairs.append([thin.credit, whole.credit, thin.half_width])
    thinned, whole, width = np.swapaxes(pairs, 0, 1)
    held = np.mean(np.abs(thinned - whole) <= width)
    table.add("tiers thinned", f"{rmse(thinned, whole) / rmse(whole):.1%}", f"{held:.1%}")
    return table


def run(data: Path) -> list[Table]:
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        return [times(data), approximations(data)]
