"""What it costs to fit a graph, and how steady the fit is."""

import tracemalloc
import warnings
from functools import partial
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import flowshap as fs
from benchmarks.harness import Table, ratio, timed
from examples import adult, nhanes


def lightgbm_for_each_node(people: pd.DataFrame, causes: dict[str, list[str]]) -> None:
    from lightgbm import LGBMClassifier, LGBMRegressor

    people = people.astype(dict.fromkeys(people.select_dtypes(exclude="number"), "category"))
    for node, parents in causes.items():
        rows = people[people[node].notna()]
        learner = LGBMClassifier if rows[node].dtype == "category" else LGBMRegressor
        learner(n_jobs=1, verbose=-1).fit(rows[parents], rows[node])


def largest_move_between_seeds(data: Path) -> float:
    features, survival = nhanes.load(data)
    model, graph = nhanes.cox_model(features, survival), nhanes.fitted_graph(features)
    explain = partial(fs.explain_flow, model, features[30:50], features[:100], output="raw")
    flows = [explain(graph.fit(features, seed=seed)) for seed in range(3)]
    return max(
        (np.abs(other.values - one.values) / np.maximum(one.interval()[1] - one.values, 1e-9)).max()
        for one, other in permutations(flows, 2)
    )


def megabytes_for_many_levels() -> float:
    random = np.random.default_rng(0)
    code, age = random.integers(900, size=100_000), random.normal(size=100_000)
    cost = np.exp(random.normal(size=900)[code] / 2 + age / 2 + random.normal(size=100_000))
    data = pd.DataFrame({"code": code.astype(str), "age": age, "cost": cost})
    tracemalloc.start()
    fs.CausalGraph({"cost": ["code", "age"]}).fit(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def run(data: Path) -> list[Table]:
    warnings.simplefilter("ignore", fs.FlowshapWarning)
    people = adult.load(data)[0]
    causes = adult.causes(list(people))
    costs = Table(
        "What a fit costs, and how steady it is",
        "On one thread, with default settings, so with the 16 refits.",
        ["measure", "figure"],
    )
    with threadpool_limits(1):
        fs.CausalGraph(causes).fit(people[:500])  # pays for imports
        ours = timed(partial(fs.CausalGraph(causes).fit, people))[0]
        peer = timed(partial(lightgbm_for_each_node, people, causes))[0]
        costs.add(f"seconds to fit the Adult graph on {len(people):,} rows", ours)
        costs.add("as a multiple of training default LightGBM for each node", ratio(ours, peer))
        costs.add(
            "peak MB allocated for a cause of 900 levels and 100,000 rows",
            megabytes_for_many_levels(),
        )
        costs.add(
            "NHANES with its gaps, 20 rows, 3 seeds of the fit: the largest move of any credit, "
            "over its `±`",
            largest_move_between_seeds(data),
        )
    return [costs]
