"""Saved graphs and explainers, as users meet them."""

import datetime as dt
import inspect
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge

import flowshap as fs
from flowshap.options import CommonOptions
from tests.approaches.test_contract import Shuffled
from tests.data import dtypes
from tests.files.fitted_samples import OWN, ROWS, SAMPLES, data, line, model
from tests.files.results import assert_same

DATA = data()
ABC = DATA[["a", "b", "c"]]
EDGES = {"b": "a", "c": ["a", "b"]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.flowshap"


def again(explainer, path, model, **arguments):
    explainer.save(path)
    loaded = fs.load(path, model=model, **arguments)
    assert type(loaded) is type(explainer) and vars(loaded).keys() == vars(explainer).keys()
    return loaded


@pytest.mark.parametrize(
    "settings",
    [
        {"groups": {"in": ["a", "b"], "out": ["in"]}, "weights": np.arange(80) % 3, "seed": 7},
        {"order": fs.Owen({"g": ["c", "a"]}), "method": "sampled", "tol": 0.2},
        {"order": fs.Asymmetric(fs.CausalGraph(EDGES, mechanisms=OWN)), "budget": 5_000},
        {"interactions": True, "tol": 0.2},
        {"order": fs.Asymmetric([["a", "b", "c"]]), "features": ["c", "a", "b"]},
    ],
)
def test_the_settings_come_back(path, settings):
    explainer = fs.Explainer(model, ABC, approach="gaussian", **settings)
    assert_same(again(explainer, path, model)(ROWS), explainer(ROWS))


def test_a_named_loss_comes_back_and_a_function_is_passed_at_load(path):
    explainer = fs.Explainer(model, ABC, approach="marginal", loss="absolute")
    expected = explainer(ROWS, [1, 2])
    assert_same(again(explainer, path, model)(ROWS, [1, 2]), expected)

    def absolute(labels, predictions):
        return np.abs(labels - predictions)

    with pytest.raises(fs.FlowshapError, match="own loss function"):
        fs.Explainer(model, ABC, approach="marginal", loss=absolute).save(path)
    loaded = again(fs.Explainer(model, ABC, approach="marginal"), path, model, loss=absolute)
    np.testing.assert_allclose(loaded(ROWS, [1, 2]).values, expected.values)


def test_every_argument_of_an_explainer_is_saved_or_known_to_be_left_out():
    in_background, of_a_machine = {"categorical", "weights"}, {"n_jobs", "progress"}
    rows = ABC.assign(c=np.exp(ABC.c))
    glm = PoissonRegressor().fit(ABC[["a"]], DATA["count"])
    settings = {"offset": "b", "exposure": "c"}
    for explainer in (
        fs.Explainer(glm, rows, approach="marginal", **settings),
        fs.FlowExplainer(glm, rows[:1], fs.CausalGraph(nodes=["a"]), **settings),
    ):
        taken = {*inspect.signature(type(explainer)).parameters, *CommonOptions.__annotations__}
        left_out = taken - {"model", "options"} - explainer._arguments().keys()
        assert left_out == in_background | of_a_machine


@pytest.mark.parametrize("settings", [{"offset": "b", "exposure": "c"}, {"offset": 0.5}])
def test_so_do_an_offset_and_the_output(path, settings):
    rows, glm = ABC.assign(c=np.exp(ABC.c)), PoissonRegressor().fit(ABC[["a"]], DATA["count"])
    for output in ("raw", None):
        explainer = fs.Explainer(glm, rows, approach="marginal", output=output, **settings)
        assert_same(again(explainer, path, glm)(rows[:2]), explainer(rows[:2]))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, pl.from_pandas])
def test_so_do_the_classes_and_the_kind_of_table(path, form):
    rows = form(ABC)
    fitted = LogisticRegression().fit(rows, DATA.job)
    explainer = fs.Explainer(fitted, rows, approach="marginal")
    assert_same(again(explainer, path, fitted)(rows[:2]), explainer(rows[:2]))


@pytest.mark.parametrize("make", [dtypes.pandas_pools, dtypes.polars_pools, dtypes.arrow_pools])
@pytest.mark.filterwarnings("ignore:Column .* which the background does not")
def test_a_loaded_explainer_hands_the_model_every_dtype_unchanged(path, make):
    rng = np.random.default_rng(0)
    pools = make(rng)
    pools.pop("object members", None)  # a class of the caller's, which is refused below
    if make is dtypes.polars_pools:
        own = pl.Categorical(pl.Categories("jobs", physical=pl.UInt8))
        pools["own categories"] = pl.Series(["z", "a"], dtype=own)
    for names in np.array_split(list(pools), len(pools) // 4):
        chosen = {str(name): pools[name] for name in names}
        background, rows = (dtypes.frame_of(chosen, n_rows, rng) for n_rows in (6, 3))

        def exacting(frame, rows=rows):
            assert type(frame) is type(rows) and dtypes.dtypes_of(frame) == dtypes.dtypes_of(rows)
            return dtypes.worth(frame).sum(axis=1)

        loaded = again(fs.Explainer(exacting, background, approach="marginal"), path, exacting)
        truth = dtypes.worth(rows) - dtypes.worth(background).mean(axis=0)
        np.testing.assert_allclose(loaded(rows).values, truth, atol=1e-8, err_msg=str(names))


def test_a_graph_comes_back_whole_and_can_be_fitted_again(path):
    graph = SAMPLES["graph"]()
    graph.save(path)
    loaded, rows = fs.load(path), data(120)[graph.nodes]
    assert (loaded.edges, loaded.groups, loaded.ranks) == (graph.edges, graph.groups, graph.ranks)
    pd.testing.assert_frame_equal(loaded.scores, graph.scores)
    new, old = (fs.explain_flow(model, rows[:1], rows[1:2], g, tol=0.5) for g in (loaded, graph))
    pd.testing.assert_frame_equal(new.to_frame(), old.to_frame(), check_exact=True)
    fs.CausalGraph(EDGES, mechanisms="linear").save(path)
    assert not fs.load(path).fitted and set(fs.load(path).fit(ABC).scores.kind) == {"linear"}


ELSEWHERE = """
import json, sys
import flowshap as fs
from flowshap.approaches import regression
from flowshap.approaches.vine.trees import VineData
from flowshap.graph.learning import GraphFit
from tests.files.fitted_samples import ROWS, model

def refuse(*_, **__):
    raise SystemExit("It fitted something.")

for approach in fs.Approach.__subclasses__():
    approach.fit = refuse
fits = (GraphFit, "model"), (regression, "boost"), (VineData, "tree"), (VineData, "gains")
for owner, name in fits:
    getattr(owner, name), setattr(owner, name, refuse)
print(json.dumps([fs.load(path, model=model)(ROWS).values.tolist() for path in sys.argv[1:]]))
"""


def test_another_process_gets_the_same_values_and_fits_nothing(tmp_path):
    explainers = [
        fs.Explainer(model, DATA[["a", "b", "job", "count"]]),
        fs.FlowExplainer(model, ABC[:4], fs.CausalGraph(EDGES).fit(ABC, refits=4)),
        SAMPLES["regression"](),
        SAMPLES["vine"](),
    ]
    paths = [tmp_path / str(number) for number in range(len(explainers))]
    for explainer, path in zip(explainers, paths, strict=True):
        explainer.save(path)
    command, root = [sys.executable, "-c", ELSEWHERE, *paths], Path(__file__).parents[2]
    printed = subprocess.run(command, cwd=root, stdout=subprocess.PIPE, check=True).stdout
    assert json.loads(printed) == [explainer(ROWS).values.tolist() for explainer in explainers]


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (None, r"not its model \(a LinearRegression\).*model=model"),
        (LinearRegression().fit(ABC[1:], 1e4 + DATA["count"][1:]), "differs in .* of 80"),
        (line(a=1, b=1), "only one of the two reads 'c'"),
        (lambda rows: rows[["a", "b"]], "2 outputs in place of 1"),
        (lambda rows: rows["age"], "does not work with what was passed.*age"),
    ],
)
def test_another_model_is_refused_with_the_cause(path, other, cause):
    fitted = LinearRegression().fit(ABC, 1e4 + DATA["count"])
    again(fs.Explainer(fitted, ABC, approach="marginal"), path, lambda rows: fitted.predict(rows))
    with pytest.raises(fs.FlowshapError, match=cause):
        fs.load(path, model=other)


def test_classes_that_were_renamed_are_refused(path):
    fits = [LogisticRegression().fit(ABC, y) for y in (DATA.job, DATA.job.str.upper())]
    fs.Explainer(fits[0], ABC, approach="marginal").save(path)
    with pytest.raises(fs.FlowshapError, match=r"outputs are 'BOSS'.*were 'boss'"):
        fs.load(path, model=fits[1])


@pytest.mark.parametrize("whole", [False, True], ids=["graph", "explainer"])
def test_own_mechanisms_are_taken_again_and_checked(path, whole):
    graph = fs.CausalGraph(EDGES, mechanisms=OWN)
    explainer = fs.FlowExplainer(model, ABC[:5], graph if whole else graph.fit(ABC))
    (explainer if whole else explainer.graph).save(path)
    for mechanisms, cause in [
        (None, "your own mechanisms for 'b', 'c'"),
        (OWN | {"a": abs}, "'a' is not a node whose mechanism"),
        (OWN | {"b": lambda causes: causes["a"] ** 2.0 + 0.01}, "'b' is not the one.*differs"),
        (OWN | {"b": lambda causes: causes["age"]}, "'b' is not the one.*fails"),
        (OWN | {"c": line(a=1, b=-1.01)}, "'c' is not the one"),
        (OWN | {"c": LinearRegression()}, "the fitted estimator"),
    ]:
        with pytest.raises(fs.FlowshapError, match=cause):
            fs.load(path, model if whole else None, mechanisms=mechanisms)
    loaded = fs.load(path, model if whole else None, mechanisms=OWN)
    loaded = loaded if whole else fs.FlowExplainer(model, ABC[:5], loaded)
    assert_same(loaded(ROWS), explainer(ROWS))


def test_an_open_graph_comes_back_with_its_members_and_range(path):
    graph = fs.CausalGraph(tiers=["a", ["b", "c"]], mechanisms="linear").fit(ABC, refits=4)
    explainer = fs.FlowExplainer(model, ABC[:3], graph)
    loaded = again(explainer, path, model)
    assert loaded.graph.undirected == graph.undirected != []
    assert_same(loaded(ROWS), explainer(ROWS))


def test_a_mechanism_that_only_a_later_candidate_has_is_checked_too(path):
    first = fs.CausalGraph({"c": "a"}, mechanisms="linear", nodes=["b"])
    second, third = (
        fs.CausalGraph({"b": "a"}, mechanisms={"b": own}, nodes=["c"])
        for own in (OWN["b"], line(a=1))
    )
    fs.CausalGraph([first, second]).fit(ABC, refits=0).save(path)
    assert fs.load(path, mechanisms={"b": OWN["b"]}).n_graphs == 2
    with pytest.raises(fs.FlowshapError, match="'b' is not the one"):
        fs.load(path, mechanisms={"b": line(a=1)})
    with pytest.raises(fs.FlowshapError, match="Save each candidate"):
        fs.CausalGraph([second, third]).save(path)


def test_a_function_may_refuse_mixes_of_sources_that_never_occur(path):
    def width(causes):
        return np.sqrt(causes["high"] - causes["low"])

    rows = pd.DataFrame({"low": ABC.a, "high": ABC.a + 0.5})
    fs.CausalGraph({"w": ["low", "high"]}, mechanisms={"w": width}).fit(rows).save(path)
    assert fs.load(path, mechanisms={"w": width}).mechanisms == {"w": width}
    with pytest.raises(fs.FlowshapError, match="'w' is not the one"):
        fs.load(path, mechanisms={"w": lambda causes: causes["high"]})


@pytest.mark.parametrize(
    ("make", "way_out"),
    [
        (lambda: fs.Explainer(model, ABC, approach=Shuffled()), "own approach Shuffled"),
        (
            lambda: fs.Explainer(model, ABC, approach=fs.Regression(Ridge())),
            "Ridge.*Leave `regressor` out",
        ),
        (
            lambda: fs.CausalGraph(EDGES, mechanisms={"c": Ridge()}).fit(ABC, refits=0),
            "'c' is a Ridge.*pass it fitted",
        ),
        (
            lambda: fs.Explainer(model, pd.DataFrame({"a": dtypes.boxed(dtypes.Size)})[:1]),
            "Column 'a'.*Size",
        ),
    ],
)
def test_what_no_file_can_hold_is_refused_and_the_old_file_stays(path, make, way_out):
    path.write_text("earlier")
    with pytest.raises(fs.FlowshapError, match=way_out):
        make().save(path)
    assert path.read_text() == "earlier" and list(path.parent.iterdir()) == [path]


def test_loading_takes_only_the_arguments_that_apply(path):
    explainer = fs.Explainer(model, ABC, approach="gaussian", tol=0.2)
    finer = again(explainer, path, model, tol=0.001, n_jobs=2)(ROWS)
    assert finer.info["tol"] == 0.001 and finer.error_std.sum() < explainer(ROWS).error_std.sum()
    with pytest.raises(fs.FlowshapError, match="'seed' is not an option that loading can change"):
        fs.load(path, model, seed=1)
    for saved in (finer, fs.CausalGraph(EDGES)):
        saved.save(path)
        with pytest.raises(fs.FlowshapError, match="takes no `model`"):
            fs.load(path, model)


@pytest.mark.parametrize("whole", [False, True], ids=["graph", "explainer"])
def test_a_file_holds_only_a_summary_of_the_rows_that_a_graph_was_fitted_on(path, whole):
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 3_000))
    ticks = 1_700_000_000 * 10**9 + rng.integers(10**15, size=len(a))
    rows = pd.DataFrame({"a": a, "b": a + b, "c": a + b + c, "day": ticks.view("M8[ns]")})
    graph = fs.CausalGraph({"g": ["a", "day"]}, {"g": ["b", "c"]}).fit(rows, refits=0)
    (fs.FlowExplainer(model, rows[:5], graph) if whole else graph).save(path)
    with zipfile.ZipFile(path) as archive:
        content = archive.read("arrays.bin")
    seconds = (rows.day - dt.datetime(1970, 1, 1)).to_numpy().astype(np.int64)
    seconds = seconds // 10**9 + seconds % 10**9 / 10**9
    columns = {"a": a, "b": rows.b, "c": rows.c, "day": seconds, "ticks": ticks}
    held = {n: sum(x.tobytes() in content for x in np.asarray(own)) for n, own in columns.items()}
    assert held["a"] >= 256 <= held["day"]  # the quantiles of sources, so the search does find
    assert max(held["a"], held["day"]) < 300 and max(held["b"], held["c"]) < 100
    assert held["ticks"] <= 5 * whole


def test_a_model_that_agrees_only_on_a_lone_background_row_is_refused(path):
    def picky(rows):
        assert (rows.c < 2).all()
        return rows.a * rows.b + rows.c

    row = pd.DataFrame({"a": [0.0], "b": [2.5], "c": [1]})
    loaded = again(fs.Explainer(picky, row, approach="marginal"), path, picky)
    np.testing.assert_allclose(loaded(row.assign(a=2.0)).values, [[5, 0, 0]], atol=1e-12)
    with pytest.raises(fs.FlowshapError, match=r"differs in .* trial rows"):
        fs.load(path, model=lambda rows: picky(rows) + rows.a)
