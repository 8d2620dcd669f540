"""What default settings cost on real data, beside shap's TreeExplainer."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import flowshap as fs
from benchmarks import workloads
from benchmarks.harness import Table, ratio, timed
from examples import adult, nhanes

BACKGROUND_ROWS, ROWS, SINGLE_ROWS, PRECISE_ROWS = 5_000, 200, 20, 30
FLOW_ROWS, PRECISE_FLOW_ROWS = 100, 16
FLOW_VARIANTS = "no refits", "`tol=0.01`", "plain function"

CALIFORNIA_CAUSES = {
    "Longitude": ["Latitude"],
    "HouseAge": ["Latitude", "Longitude"],
    "MedInc": ["Latitude", "Longitude"],
    "AveRooms": ["MedInc", "HouseAge"],
    "AveBedrms": ["AveRooms"],
    "AveOccup": ["MedInc", "AveRooms"],
    "Population": ["HouseAge", "AveOccup"],
}

INSURANCE_CAUSES = {
    "idp": ["lncoins"],
    "fmde": ["lncoins", "idp"],
    "lpi": ["lncoins", "idp", "fmde"],
    "physlm": ["disea"],
    "health": ["disea", "physlm"],
}
MARRIAGE_CAUSES = {
    "yrs_married": ["age", "educ"],
    "children": ["yrs_married", "religious"],
    "occupation": ["educ"],
    "occupation_husb": ["educ", "age"],
    "affairs": ["yrs_married", "religious"],
}


@dataclass(frozen=True, eq=False)
class Job:
    """A booster of default size, the rows that it was fitted on, and others to explain."""

    model: Any
    background: pd.DataFrame
    rows: pd.DataFrame
    causes: dict[str, list[str]]
    """A plausible causal graph, as `CausalGraph` takes it."""

    @classmethod
    def of(cls, model: Any, features: pd.DataFrame, target: Any, causes: dict) -> "Job":
        order = np.random.default_rng(0).permutation(len(features))
        fitted, others = np.split(order, [min(BACKGROUND_ROWS, int(0.71 * len(order)))])
        background, rows = features.iloc[fitted], features.iloc[others[:ROWS]]
        return cls(model.fit(background, np.asarray(target)[fitted]), background, rows, causes)


def _xgboost(kind: str = "XGBRegressor") -> Any:
    import xgboost

    return getattr(xgboost, kind)(n_jobs=1, enable_categorical=True)


def _adult(data: Path) -> Job:
    import lightgbm

    features, income = adult.load(data)
    features = features.astype(dict.fromkeys(features.select_dtypes(exclude="number"), "category"))
    model = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1)
    return Job.of(model, features, income == ">50K", adult.causes(list(features)))


def _nhanes(data: Path) -> Job:
    features, survival = nhanes.load(data)
    return Job.of(_xgboost(), features, survival, nhanes.causes(list(features)))


def _bikes(data: Path) -> Job:
    return Job.of(_xgboost(), *workloads.bike_hours(data), workloads.BIKE_CAUSES)


def _california(data: Path) -> Job:
    table = pd.read_csv(data / "california_housing.csv")
    return Job.of(_xgboost(), table.iloc[:, :-1], table["MedHouseVal"], CALIFORNIA_CAUSES)


def _insurance(data: Path) -> Job:
    """Visits to a doctor in the RAND Health Insurance Experiment. The plan's terms set the most
    that a family pays and its incentive, and disease shapes how people rate their health."""
    from statsmodels.datasets import randhie

    table = randhie.load_pandas().data
    flags, ratings = ["hlthg", "hlthf", "hlthp"], ["excellent", "good", "fair", "poor"]
    health = pd.Categorical.from_codes((table[flags] @ [1, 2, 3]).astype(int), ratings)
    features = table.drop(columns=["mdvis", *flags]).assign(health=health)
    return Job.of(_xgboost(), features, table["mdvis"], INSURANCE_CAUSES)


def _marriages(data: Path) -> Job:
    """How 6,366 women rated their marriages, in the Redbook survey of 1974 (Fair, 1978)."""
    from statsmodels.datasets import fair

    table = fair.load_pandas().data
    features = table.drop(columns="rate_marriage")
    jobs = dict.fromkeys(["occupation", "occupation_husb"], int)
    features = features.astype(jobs).astype(dict.fromkeys(jobs, "category"))
    return Job.of(_xgboost(), features, table["rate_marriage"], MARRIAGE_CAUSES)


def _breast_cancer(data: Path) -> Job:
    """Each measure's mean causes its error, and the two its worst. Size follows the radius."""
    from sklearn.datasets import load_breast_cancer

    features, benign = load_breast_cancer(return_X_y=True, as_frame=True)
    causes = {"mean perimeter": ["mean radius"], "mean area": ["mean radius"]}
    causes["mean concave points"] = ["mean radius", "mean concavity"]
    causes["mean concavity"] = ["mean compactness"]
    for measure in (name.removeprefix("mean ") for name in features.columns[:10]):
        causes[f"{measure} error"] = [f"mean {measure}"]
        causes[f"worst {measure}"] = [f"mean {measure}", f"{measure} error"]
    return Job.of(_xgboost("XGBClassifier"), features, benign, causes)


JOBS: dict[str, Callable[[Path], Job]] = {
    "Adult": cache(_adult),
    "NHANES": cache(_nhanes),
    "bikes": cache(_bikes),
    "California": cache(_california),
    "insurance": cache(_insurance),
    "marriages": cache(_marriages),
    "breast cancer": cache(_breast_cancer),
}


def shap_seconds(job: Job) -> float:
    """For each row."""
    import shap

    with warnings.catch_warnings(action="ignore"):
        explainer = shap.TreeExplainer(job.model)
        return timed(partial(explainer.shap_values, job.rows), 3)[0] / len(job.rows)


def measure(job: Job, build: Callable[..., Any]) -> list[Any]:
    """A line under `COLUMNS`. `build` takes options, and returns an explainer of the job."""
    set_up, explainer = timed(partial(build, n_jobs=1))
    alone = [timed(partial(explainer, job.rows[i : i + 1]))[0] for i in range(SINGLE_ROWS)]
    together = timed(partial(explainer, job.rows[:SINGLE_ROWS]))[0] / SINGLE_ROWS
    seconds, result = timed(partial(explainer, job.rows))
    each, theirs = seconds / len(job.rows), shap_seconds(job)
    return [
        *(set_up, 1000 * each, 1000 * theirs, ratio(each, theirs)),
        *(round(result.model_rows.mean()), f"{result.converged.mean():.1%}"),
        *(1000 * alone[0], 1000 * float(np.mean(alone)), 1000 * together),
    ]


COLUMNS = [
    *("set-up, s", "ms per row", "shap, ms per row", "times shap", "model rows per row"),
    *("converged", "first row alone, ms", "rows alone, ms each", "those together, ms each"),
]


def feature_values(data: Path) -> Table:
    table = Table(
        "`explain` with default settings",
        f"Boosters of default size (LightGBM for Adult, otherwise XGBoost; probabilities for Adult "
        f"and breast cancer), with their {BACKGROUND_ROWS:,} training rows as the background (403 "
        f"for breast cancer), on up to {ROWS} other rows and one thread. shap is "
        "`TreeExplainer(model)`, which takes no background and ignores dependence. Rows alone are "
        f"the first {SINGLE_ROWS} calls of a new explainer. The last columns take {PRECISE_ROWS} "
        "rows, at `tol=0.01` and with the model's own `predict` as a plain function. The defaults "
        "were tuned on Adult, NHANES, bikes and breast cancer, and the flow's on California too. "
        "Insurance led to one change in the flow's stop; marriages led to none.",
        ["data", *COLUMNS, "`tol=0.01`, ms per row", "converged", "plain function, ms per row"],
    )
    for name, load in JOBS.items():
        job = load(data)
        build, few = partial(fs.Explainer, job.model, job.background), job.rows[:PRECISE_ROWS]
        fs.explain(job.model, few[:1], job.background[:200], n_jobs=1)
        plain = fs.Explainer(partial(_predict, job.model), job.background, n_jobs=1)
        with warnings.catch_warnings(action="ignore", category=fs.FlowshapWarning):
            seconds, precise = timed(partial(build(tol=0.01, n_jobs=1), few))
        others = 1000 * seconds / len(few), f"{precise.converged.mean():.0%}"
        as_function = 1000 * timed(partial(plain, few))[0] / len(few)
        table.add(name, *measure(job, build), *others, as_function)
    return table


def flows(data: Path) -> Table:
    table = Table(
        "`explain_flow` with default settings",
        f"The same jobs, on {FLOW_ROWS} rows, with a plausible graph for each. The set-up includes "
        "fitting it on the background, and the times and model rows include the 16 refits. The "
        f"last columns take {PRECISE_FLOW_ROWS} rows: with `refits=0`, at `tol=0.01`, and with the "
        "model's own `predict` as a plain function.",
        ["data", *COLUMNS, *(f"{name}, ms per row" for name in FLOW_VARIANTS)],
    )
    for name, load in JOBS.items():
        job = replace(load(data), rows=load(data).rows[:FLOW_ROWS])
        fs.explain_flow(job.model, job.rows[:1], job.background[:300], job.causes, n_jobs=1)
        line = measure(job, partial(fs.FlowExplainer, job.model, job.background, job.causes))
        graph, bare = (fs.CausalGraph(job.causes).fit(job.background, refits=n) for n in (16, 0))
        build = partial(fs.FlowExplainer, background=job.background, graph=graph, n_jobs=1)
        for explainer in (
            build(job.model, graph=bare),
            build(job.model, tol=0.01),
            build(partial(_predict, job.model)),
        ):
            with warnings.catch_warnings(action="ignore", category=fs.FlowshapWarning):
                seconds = timed(partial(explainer, job.rows[:PRECISE_FLOW_ROWS]))[0]
            line.append(1000 * seconds / PRECISE_FLOW_ROWS)
        table.add(name, *line)
    return table


def _predict(model: Any, rows: pd.DataFrame) -> Any:
    return model.predict_proba(rows)[:, 1] if hasattr(model, "classes_") else model.predict(rows)


def fit_quality(data: Path) -> Table:
    table = Table(
        "The default approach on real data",
        f"MSEv on the same {ROWS} rows, from `compare` with a budget of 4,096. The rival is the "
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
    booster = _xgboost().set_params(max_depth=4, colsample_bytree=0.3).fit(wide[1:], target[1:])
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
        return [feature_values(data), flows(data), fit_quality(data), size(data)]
