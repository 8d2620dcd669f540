"""How well the default approach fits real data, and what it costs on large tables."""

from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits
from xgboost import XGBRegressor

import flowshap as fs
from benchmarks import workloads
from benchmarks.defaults import BACKGROUND_ROWS, JOBS, ROWS
from benchmarks.harness import Table, timed
from examples import adult


def fit_quality(data: Path) -> Table:
    table = Table(
        "The default approach on real data",
        f"MSEv on up to {ROWS} rows, from `compare` with a budget of 4,096. The rival is the "
        "best of the other quick approaches. The last column is the standard error of the gap.",
        ["data", "default", "rival", "its MSEv", "default above the rival", "standard error"],
    )
    for name, load in JOBS.items():
        job = load(data)
        scores = fs.compare(job.model, job.rows, job.background, budget=4096, n_jobs=1)
        (ours,) = scores[scores.approach == "mixture"].itertuples()
        rival = next(scores[scores.approach != "mixture"].itertuples())
        gap, error = ours.msev / rival.msev - 1, max(ours.difference_std, rival.difference_std)
        shares = f"{gap:+.1%}", f"{error / rival.msev:.1%}"
        table.add(name, ours.msev, rival.approach, rival.msev, *shares)
    return table


def size(data: Path) -> Table:
    table = Table(
        "Large backgrounds",
        "The default for 30,000 rows of Adult, and for a booster on synthetic features. One row "
        "is explained, on one thread.",
        ["data", "background rows", "features", "set-up, s", "the row, s", "model rows"],
    )
    job, (wide, target, _) = JOBS["Adult"](data), workloads.braid(BACKGROUND_ROWS + 1, 500)
    booster = XGBRegressor(n_jobs=1, max_depth=4, colsample_bytree=0.3).fit(wide[1:], target[1:])
    cases = {
        "Adult": (job.model, adult.load(data)[0].astype(job.rows.dtypes)[:30_001]),
        "synthetic": (booster, wide),
    }
    for name, (model, rows) in cases.items():
        set_up, explainer = timed(partial(fs.Explainer, model, rows[1:], n_jobs=1))
        seconds, result = timed(partial(explainer, rows[:1]))
        table.add(name, *rows[1:].shape, set_up, seconds, int(result.model_rows[0]))
    return table


def run(data: Path) -> list[Table]:
    with threadpool_limits(1):
        return [fit_quality(data), size(data)]
