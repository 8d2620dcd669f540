"""CatBoost with categories, and a scorecard, each beside the same model as a black box."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, SplineTransformer
from threadpoolctl import threadpool_limits

import flowshap as fs
from benchmarks.defaults import BACKGROUND_ROWS, Job
from benchmarks.harness import Table, ratio, timed
from examples import adult

EXACT_ROWS, BLACK_BOX_ROWS = 2_000, 5


def jobs(data: Path) -> dict[str, tuple[Job, Any, Any]]:
    """Each with its margin and its probability as plain functions."""
    from catboost import CatBoostClassifier

    features, income = adult.load(data)
    labels = list(features.select_dtypes(exclude="number"))
    features[labels] = features[labels].fillna("unknown")
    fit = partial(Job.of, features=features, target=income == ">50K")
    causes = adult.causes(list(features))
    quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    boosted = fit(CatBoostClassifier(cat_features=labels, **quiet), causes=causes)
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), labels),
        (SplineTransformer(), ["Age", "hours-per-week"]),
        remainder=KBinsDiscretizer(8, strategy="uniform"),
    )
    card = fit(make_pipeline(columns, LogisticRegression(max_iter=1000)), causes=causes)
    return {
        "CatBoost": (
            boosted,
            partial(boosted.model.predict, prediction_type="RawFormulaVal", thread_count=1),
            lambda rows: boosted.model.predict_proba(rows, thread_count=1)[:, 1],
        ),
        "scorecard": (
            card,
            lambda rows: card.model.decision_function(rows),
            lambda rows: card.model.predict_proba(rows)[:, 1],
        ),
    }


def _compare(
    job: Job, build: Any, plain: Any, n_rows: int = BLACK_BOX_ROWS, **options: Any
) -> list[Any]:
    rows, few = job.background[:n_rows], job.background[:BLACK_BOX_ROWS]
    build(job.model, **options)(rows[:1])
    set_up, fast = timed(partial(build, job.model, **options))
    seconds, ours = timed(partial(fast, rows))
    alone = timed(partial(fast, rows[:1]))[0]
    slow, theirs = timed(partial(build(plain), few))
    gap = np.abs(ours.values[: len(few)] - theirs.values).max() / np.abs(theirs.values).max()
    times = 1000 * seconds / n_rows, 1000 * alone, 1000 * slow / len(few)
    return [ours.method.partition(" ")[0], set_up, *times, ratio(times[2], times[0]), f"{gap:.1%}"]


def run(data: Path) -> list[Table]:
    table = Table(
        "CatBoost with categories, and a scorecard",
        f"Adult, with the {BACKGROUND_ROWS:,} training rows as the background, on one thread. "
        "CatBoost has its default 1,000 trees of depth 6. The scorecard is a logistic regression "
        "on one-hot labels, splines and bins. The black box is the same model passed as a plain "
        f"function. Exact values are timed on {EXACT_ROWS:,} rows, and all else on the same "
        f"{BLACK_BOX_ROWS}. The gap between the two is the largest, as a share of the largest "
        "credit. Flows use one fitted graph, which the set-up leaves out.",
        [
            *("model", "call", "method", "set-up, s", "ms per row", "a row alone, ms"),
            *("black box, ms per row", "speed-up", "gap"),
        ],
    )
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        graph = None
        for name, (job, margin, probability) in jobs(data).items():
            graph = graph or fs.CausalGraph(job.causes).fit(job.background)
            values = partial(fs.Explainer, background=job.background, n_jobs=1)
            flow = partial(fs.FlowExplainer, background=job.background, graph=graph, n_jobs=1)
            marginal = partial(values, approach="marginal")
            exact = _compare(job, marginal, margin, EXACT_ROWS, output="raw")
            table.add(name, "marginal values of the margin", *exact)
            table.add(name, "default `explain`", *_compare(job, values, probability))
            table.add(name, "default `explain_flow`", *_compare(job, flow, probability))
    return [table]
