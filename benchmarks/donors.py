"""The approaches that take absent features from background rows, on one thread and two."""

import warnings
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

import flowshap as fs
from benchmarks.defaults import JOBS
from benchmarks.harness import Table, ratio, timed

ROWS = 64
CASES = [(name, "empirical") for name in ("Adult", "NHANES", "bikes")]
CASES += [("Adult", "ctree"), ("bikes", "ctree")]


def run(data: Path) -> list[Table]:
    table = Table(
        "The empirical and ctree approaches",
        f"The jobs of the default settings, with a fresh explainer for {ROWS} rows. The last "
        "column is one of those rows again, alone. Most of ctree's time goes into growing its "
        "trees, which later rows share.",
        [
            *("data", "approach", "model rows per row", "one thread, ms per row"),
            *("two threads, ms per row", "speed-up", "a row again, ms"),
        ],
    )
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for name, approach in CASES:
            job = JOBS[name](data)
            rows = job.rows[:ROWS]
            fs.explain(job.model, rows[:1], job.background[:200], approach=approach, budget=2000)
            build = partial(fs.Explainer, job.model, job.background, approach=approach)
            two = timed(partial(build(n_jobs=2), rows))[0]
            explainer = build(n_jobs=1)
            one, result = timed(partial(explainer, rows))
            alone = timed(partial(explainer, rows[:1]))[0]
            times = 1000 * one / ROWS, 1000 * two / ROWS, ratio(one, two), 1000 * alone
            table.add(name, approach, round(result.model_rows.mean()), *times)
    return [table]
