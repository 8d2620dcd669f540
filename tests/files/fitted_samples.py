"""The sample files of saved graphs and explainers, which between them hold every kind.

    python -m tests.files.fitted_samples [NAME ...]

writes them for the current format version. Never run it once that version is released: the files
stand for those that users have saved.
"""

import json
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

import flowshap as fs
from flowshap.files.fitted.kinds import VERSION

FOLDER = Path(__file__).with_name(f"fitted_{VERSION}")
ROWS = pd.DataFrame(
    {
        "a": [0.8, -1.1],
        "b": [0.3, 1.6],
        "c": [1.5, -0.2],
        "count": [3, 0],
        "job": ["vet", "cook"],
        "grade": pd.Categorical(["high", "low"], ["low", "mid", "high"], ordered=True),
        "north": [1, 0],
        "south": [0, 1],
        "day": pd.to_datetime(["2024-03-01", "2024-01-09"]).tz_localize("Europe/Oslo"),
        "fee": [Decimal("1.50"), Decimal("0.25")],
        "mark": pd.Series([1.0, "one"], dtype=object),
        "one": [1.0, 1.0],
    }
)


def model(rows):
    """Of whichever columns it gets."""
    total = np.zeros(len(rows))
    for name, column in rows.items():
        if name in ("job", "grade", "mark"):
            column = column.astype(object).map(lambda label: len(str(label)))
        total = total + (column.dt.month if name == "day" else column.astype(float).fillna(0))
    return total + total**2 / 20


def line(**slopes):
    fitted = LinearRegression()
    fitted.coef_, fitted.intercept_ = np.array([*slopes.values()], dtype=float), 0.5
    fitted.feature_names_in_, fitted.n_features_in_ = np.array([*slopes], object), len(slopes)
    return fitted


OWN = {"b": lambda causes: causes["a"] ** 2, "c": line(a=1, b=-1)}
ARGUMENTS = {
    "gaussian": {"model": line(a=1, b=2, c=-1)},
    "flow": {"model": model, "mechanisms": OWN},
    "arrays": {"model": lambda rows: rows.mean(axis=(1, 2)) ** 2},
}
"""What `load` takes, where that is more than `model`."""


SEQUENCES = (np.arange(3 * 2002) % 5).astype(np.uint8).reshape(3, 1001, 2)


def data(n_rows=80):
    rng = np.random.default_rng(0)
    a, noise = rng.normal(size=n_rows), rng.normal(size=(5, n_rows))
    region = np.digitize(a + noise[2], [-0.5, 0.5])
    frame = ROWS.sample(n_rows, replace=True, random_state=0).reset_index(drop=True)
    return frame.assign(
        a=a,
        b=a**2 + noise[0] / 4,
        c=a + noise[1],
        count=rng.poisson(np.exp(a / 2)),
        job=np.where(a + noise[3] > 0.5, "boss", rng.choice(["cook", "vet"], n_rows)),
        grade=pd.Categorical.from_codes(np.digitize(a + noise[4], [-1, 1]), dtype=ROWS.grade.dtype),
        north=1 * (region == 0),
        south=1 * (region == 1),
        day=frame.day + pd.to_timedelta(rng.integers(0, 90, n_rows), "D"),
        mark=pd.Series([1, 1.0, "one", 1] * (n_rows // 4), dtype=object),
    )


def _explainer(columns, approach, n_rows=80, **settings):
    return lambda: fs.Explainer(model, data(n_rows)[columns.split()], approach=approach, **settings)


def _graph():
    rows = data(120)
    rows["c"] = rows.c.mask(rows.a > 0.8)
    graph = fs.CausalGraph(
        dict.fromkeys(["b", "c", "pair", "region", "one", "fee"], "a") | {"grade": "day"},
        groups={"pair": ["job", "count"], "region": ["north", "south"]},
        mechanisms={"b": "trees", "grade": "linear"},
        ranks=["b"],
    )
    return graph.fit(rows, refits=4)


def _flow():
    rows = data(200).assign(fee=lambda rows: rows.a + np.random.default_rng(1).normal(size=200))
    graph = fs.CausalGraph({"b": "a", "c": ["a", "b"], "fee": "a"}, mechanisms=OWN)
    return fs.FlowExplainer(model, rows[["a", "b", "c", "fee"]][:3], graph.fit(rows, refits=4))


def _derived():
    rows = data(200).assign(b=lambda x: x.a.abs())
    rows = rows.assign(north=1 * ((rows.a > 0.5) | (rows.job == "cook")))
    rows = rows.assign(c=rows.c.mask(rows.index % 9 == 1), south=1 * (rows.index % 9 == 1))
    graph = fs.CausalGraph({"b": "a", "north": ["a", "job"], "south": "c"}).fit(rows)
    return fs.FlowExplainer(model, rows[["a", "b", "c", "job", "north", "south"]][:3], graph)


SAMPLES = {
    "graph": _graph,
    "flow": _flow,
    "derived": _derived,
    "arrays": lambda: fs.Explainer(ARGUMENTS["arrays"]["model"], SEQUENCES, groups=[0, 1]),
    "open": lambda: fs.FlowExplainer(
        model,
        data()[["a", "b", "c"]][:3],
        fs.CausalGraph(tiers=["a", ["b", "c"]], mechanisms="linear").fit(data(), refits=0),
    ),
    "marginal": _explainer("day fee mark a", "marginal", order=fs.Owen({"g": ["a", "fee"]})),
    "mixture": _explainer("a count job north south", fs.Mixture(components=2, members=1)),
    "tied": lambda: fs.Explainer(
        model,
        data().assign(c=lambda x: x.a - x.b, north=lambda x: 1 * (x.a > 0))[
            ["a", "b", "c", "north"]
        ],
        approach=fs.Mixture(components=2, members=1),
    ),
    "causal": _explainer(
        "a b count",
        fs.Causal(["a", ["b", "count"]], True, "gaussian"),
        order=fs.Asymmetric(["a", ["b", "count"]]),
    ),
    "gaussian": lambda: fs.Explainer(
        ARGUMENTS["gaussian"]["model"], data()[["a", "b", "c"]], approach="gaussian"
    ),
    "few_rows": _explainer("a count grade", "marginal", 8),
    "copula": _explainer("a count", "copula"),
    "by_size": _explainer("a b job", ["empirical", "ctree"]),
    "categorical": _explainer("job grade north", "categorical"),
    "vine": _explainer("a b", "vine", 300),
    "vaeac": _explainer("a job one", fs.VAEAC(width=8, latent=2, max_epochs=5, starts=1)),
    "regression": _explainer("a grade", "regression"),
}


def explainer_from(path):
    if path.stem != "graph":
        return fs.load(path, **ARGUMENTS.get(path.stem, {"model": model}))
    graph = fs.load(path)
    return fs.FlowExplainer(model, ROWS[graph.nodes][1:], graph, tol=0.2)


def answer_of(path):
    explainer = explainer_from(path)
    return (
        explainer(SEQUENCES[:1] + 1).by_segment() if path.stem == "arrays" else explainer(ROWS[:1])
    )


def write(name):
    """The file, and beside it what it explains the first of the `ROWS` by."""
    path = FOLDER / f"{name}.flowshap"
    SAMPLES[name]().save(path)
    result = answer_of(path)
    answer = {"values": result.values.tolist(), "error_std": result.error_std.tolist()}
    path.with_suffix(".json").write_text(json.dumps(answer) + "\n")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for sample in sys.argv[1:] or SAMPLES:
        write(sample)
