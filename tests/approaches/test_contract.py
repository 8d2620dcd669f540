"""What every approach must do, seen through `Explainer`."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, is_dataclass
from functools import cache

import numpy as np
import pandas as pd
import pytest

import flowshap as fs
from tests.values.twins import assert_adds_up, correlated, mixed_frame


@dataclass(frozen=True)
class Shuffled(fs.Approach):
    """A user's own approach: each hidden column is drawn alone from the background."""

    name = "shuffled"

    def fit(self, training):
        return Columns(training.background)


class Columns(fs.Dependence):
    def __init__(self, background):
        self.background, self.n_uniforms = background, background.rows.shape[1]

    def given(self, known):
        return HiddenColumns(self.background, np.flatnonzero(~known))


@dataclass
class HiddenColumns(fs.Sampler):
    background: object
    hidden: np.ndarray

    def draw(self, rows, uniforms):
        bounds = np.cumsum(self.background.weights)[:-1]
        picked = np.searchsorted(bounds, uniforms[..., self.hidden])
        drawn = self.background.rows[picked, self.hidden]
        return np.broadcast_to(drawn, (len(rows), *drawn.shape[1:]))


MIXED = mixed_frame()
APPROACHES = {
    **{name: name for name in ("marginal", "gaussian", "copula", "empirical", "ctree", "auto")},
    **{name: name for name in ("categorical", "vine")},
    "mixture": fs.Mixture(components=4),
    "vaeac": fs.VAEAC(max_epochs=20, starts=1),
    "regression": fs.Regression(kind="surrogate"),
    "by size": ["empirical", "ctree"],
    "causal": fs.Causal([["age", "job"], ["grade", "owner", "visits"]], approach="ctree"),
    "own": Shuffled(),
}
REFUSALS = {"gaussian": "job", "copula": "job", "vine": "job", "categorical": "age"}
SLOW = ("vaeac", "regression", "vine")
every = pytest.mark.parametrize("name", APPROACHES)
quick = pytest.mark.parametrize("name", [name for name in APPROACHES if name not in SLOW])


def frame_for(name):
    """The mixed frame, with what an approach refuses turned into what it takes."""
    if name == "categorical":
        return MIXED.assign(age=MIXED.age.round(-1), visits=MIXED.visits.clip(upper=3))
    if name in REFUSALS:
        return MIXED.assign(job=MIXED.job.replace("cook", "vet"))
    return MIXED


def model(frame):
    """Complains of any dtype or level that the data do not have."""
    for column in ("job", "grade", "owner"):
        assert frame[column].dtype == MIXED[column].dtype
    assert set(frame.job.dropna().unique()) <= {"boss", "cook", "vet", "pilot"}
    assert not (frame.grade == "none").any()
    visits = frame.visits.to_numpy(dtype=float, na_value=2)
    assert frame.visits.dtype == "Int64" or (visits % 1).any()
    boss = (frame.job == "boss").to_numpy(dtype=bool)
    age = frame.age.fillna(40).to_numpy()
    return age / 10 * (1 + frame.owner) + 2 * boss + frame.grade.cat.codes * visits / 3


def build(name, background=None, function=model, **settings):
    categorical = ["age", "visits"] if name == "categorical" else []
    background = frame_for(name) if background is None else background
    settings = {"method": "sampled", "tol": 0.03, "categorical": categorical} | settings
    return fs.Explainer(function, background, approach=APPROACHES[name], **settings)


@cache
def fitted(name):
    explainer, frame = build(name), frame_for(name)
    rows = pd.concat([frame[:6], *(frame[frame[c].isna()][:1] for c in ("age", "job", "visits"))])
    return explainer, rows, explainer(rows)


@pytest.mark.parametrize(("name", "column"), REFUSALS.items())
def test_a_refusal_names_the_column_and_an_approach_that_works(name, column):
    with pytest.raises(fs.FlowshapError, match=f"'{column}'.*approach='mixture'"):
        fs.Explainer(model, MIXED, approach=name)


@every
def test_it_adds_up_to_the_model_from_the_backgrounds_mean(name):
    _, rows, result = fitted(name)
    assert result.feature_names == list(rows)
    assert_adds_up(result, model(rows))
    assert result.base_values[0] == pytest.approx(model(frame_for(name)).mean())
    assert result.converged.all()
    assert result.method.startswith("sampled") or not result.error_std.any()


@every
def test_a_row_gets_the_same_values_alone_and_in_any_batch(name):
    explainer, rows, result = fitted(name)
    for chosen in ([7], [8, 2, 6, 0, 2]):
        again = explainer(rows.iloc[chosen, ::-1])
        np.testing.assert_allclose(again.values, result.values[chosen], atol=1e-5)
        np.testing.assert_allclose(again.error_std, result.error_std[chosen], atol=1e-5)


@every
def test_it_can_be_pickled_and_called_from_threads(name):
    explainer, rows, result = fitted(name)
    copy = pickle.loads(pickle.dumps(explainer))
    with ThreadPoolExecutor(2) as pool:
        parts = list(pool.map(copy, [rows[:2], rows[2:4]]))
    np.testing.assert_allclose(np.vstack([p.values for p in parts]), result.values[:4], atol=1e-5)


@pytest.mark.parametrize("name", [name for name in APPROACHES if name != "own"])
def test_it_can_be_saved_and_loaded(name, tmp_path):
    explainer, rows, result = fitted(name)
    explainer.save(tmp_path / "saved")
    again = fs.load(tmp_path / "saved", model=model)(rows[-2:])
    np.testing.assert_allclose(again.values, result.values[-2:], atol=1e-5)
    assert (again.method, again.info) == (result.method, result.info)


def foreign_parts(item, path="fit"):
    """Where anything is held but arrays, plain values and frozen dataclasses of such."""
    if is_dataclass(item) and type(item).__dataclass_params__.frozen:
        parts = {field.name: getattr(item, field.name) for field in fields(item)}
    elif isinstance(item, dict | list | tuple):
        parts = item if isinstance(item, dict) else dict(enumerate(item))
    elif isinstance(item, np.ndarray):
        return [path] if item.dtype.hasobject else []
    else:
        return [] if isinstance(item, str | int | float | None) else [path]
    return [found for key in parts for found in foreign_parts(parts[key], f"{path}.{key}")]


@pytest.mark.parametrize("name", [name for name in APPROACHES if name != "auto"])
def test_a_built_in_approach_is_fitted_to_arrays_and_plain_values(name):
    dependence = fitted(name)[0]._conditionals.dependence
    assert foreign_parts(dependence) == (["fit"] if name == "own" else [])


@pytest.mark.parametrize("kind", ["auto", "linear", "trees"])
def test_so_is_a_built_in_mechanism(kind):
    edges = {"age": ["job", "grade"], "job": ["owner"], "grade": ["visits"], "one": ["age"]}
    graph = fs.CausalGraph(edges, mechanisms=kind).fit(MIXED.assign(one=1))
    assert len(graph.model.fits) == 4 and foreign_parts(graph.model) == []


@every
def test_a_label_that_the_background_lacks_is_explained(name):
    explainer, rows, result = fitted(name)
    rows = rows[:2].copy()
    rows.loc[rows.index[1], "job"] = "pilot"
    with pytest.warns(fs.FlowshapWarning, match="pilot"):
        widened = explainer(rows)
    assert_adds_up(widened, model(rows))
    np.testing.assert_allclose(widened.values[0], result.values[0], atol=1e-5)


@quick
def test_the_backgrounds_arrangement_and_a_columns_units_do_not_matter(name):
    _, rows, result = fitted(name)
    background = frame_for(name).sample(frac=1, random_state=0).iloc[:, ::-1]
    explainer = build(
        name,
        background.assign(age=background.age * 2.0**-30),
        lambda frame: model(frame.assign(age=frame.age * 2.0**30)),
    )
    again = explainer(rows[:3].assign(age=rows.age[:3] * 2.0**-30))
    np.testing.assert_allclose(again[:, list(rows)].values, result.values[:3], atol=1e-6)


@quick
def test_weights_are_shares_with_no_unit(name):
    frame = frame_for(name)
    weights = 1 + (np.arange(len(frame)) < 50)
    weighted, scaled = (build(name, weights=w)(frame[:2]) for w in (weights, 0.3 * weights))
    np.testing.assert_allclose(scaled.values, weighted.values, atol=1e-9)
    np.testing.assert_allclose(weighted.base, np.mean(model(pd.concat([frame, frame[:50]]))))


@quick
def test_the_budget_holds_and_the_cost_is_reported(name):
    counted = []
    explainer = build(name, None, lambda f: counted.append(len(f)) or model(f), tol=0, budget=900)
    counted.clear()
    spent = explainer(frame_for(name)[:1]).model_rows[0]
    assert 0 < spent <= 900
    assert sum(counted) - spent == 2  # the row itself, for the result and for the solver


@pytest.mark.parametrize("name", [n for n in APPROACHES if n not in ("marginal", "own", "causal")])
def test_duplicates_share_equally_and_a_constant_gets_nothing(name):
    data = correlated(300, 2)
    data = (data > 0) * 1.0 if name == "categorical" else data
    data = np.c_[data, data[:, 0], np.full(len(data), 7.0)]
    rows = data[np.argsort(data[:, 0])[[30, 270]]]

    def both_outputs(cells):
        return np.c_[cells[:, 0] + cells[:, 3] * cells[:, 1] / 14, cells[:, 1]]

    result = fs.explain(both_outputs, rows, data, approach=APPROACHES[name])
    assert_adds_up(result, both_outputs(rows))
    assert not result.values[:, 3].any()
    # Neighbours and leaves blur what a known duplicate says.
    within = 0.3 if name in ("empirical", "ctree", "by size") else 0.03
    np.testing.assert_allclose(result.values[:, 0], result.values[:, 2], atol=within)
