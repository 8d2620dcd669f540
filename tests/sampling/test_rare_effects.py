"""What few samples meet: rare background rows, and terms on which all samples agree."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingRegressor

import flowshap as fs

N_ROWS, N_RARE = 8_000, 4
KINDS = {
    "level": lambda rows: rows["trade"] == "diver",
    "code": lambda rows: rows["ward"] == 2,
    "gap": lambda rows: rows["weight"].isna(),
    "tail": lambda rows: rows["age"] < -6,
}
GRAPH = fs.CausalGraph([("age", "pulse")], mechanisms={"pulse": lambda causes: causes["age"] / 2})


@pytest.fixture(scope="module")
def people():
    """Nobody takes the drug, so the rare rows predict like all others."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(N_ROWS, 3)), columns=["age", "pulse", "weight"])
    frame["trade"] = rng.choice(["baker", "clerk", "nurse"], N_ROWS)
    frame["ward"], frame["drug"] = rng.choice([0, 1, 3, 4], N_ROWS), 0.0
    rare = rng.choice(np.arange(1, N_ROWS), (4, N_RARE), replace=False)
    frame.loc[rare[0], "trade"], frame.loc[rare[1], "ward"] = "diver", 2
    frame.loc[rare[2], "weight"], frame.loc[rare[3], "age"] = np.nan, -7 - rng.random(N_RARE)
    return frame.astype({"trade": "category"})


def drug_credit(route, model, row, background, **options):
    if route == "flow":
        result = fs.explain_flow(model, row, background, GRAPH, **options)
        term = result.edges.index(("drug", "model"))
    else:
        approach = {"orderings": "marginal", "donors": ["marginal", "marginal"]}[route]
        result = fs.explain(model, row, background, approach=approach, **options)
        term = result.feature_names.index("drug")
    return result.values[0, term], result.error_std[0, term]


@pytest.mark.parametrize("route", ["orderings", "donors", "flow"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_rare_row_that_matters_only_when_mixed_is_found(people, route, kind):
    def model(rows):
        return rows["pulse"] + 1_000 * KINDS[kind](rows) * rows["drug"]

    row, truth = people[:1].assign(drug=1.0, pulse=4.0), 1_000 * N_RARE / N_ROWS / 2
    for seed in range(3):
        value, error = drug_credit(route, model, row, people, seed=seed, tol=0.02)
        assert abs(value - truth) <= 3 * error < truth


def test_rare_donors_are_drawn_often_without_bias(people):
    def model(rows):
        return rows["pulse"] + 1_000 * KINDS["code"](rows) * rows["drug"]

    row, fixed = people[:1].assign(drug=1.0), {"tol": 0, "budget": 2_000}
    runs = [drug_credit("donors", model, row, people, seed=s, **fixed)[0] for s in range(20)]
    assert np.mean(runs) == pytest.approx(0.25, abs=0.1)
    assert np.std(runs) < 0.2


def test_sage_finds_a_rare_donor(people):
    """Given the drug but not the trade, the prediction is 0.5 and right; otherwise it is 0."""

    def model(rows):
        return 1_000.0 * KINDS["level"](rows) * rows["drug"]

    background = people[["trade", "drug", "pulse"]]
    rows = background[:48].assign(drug=1.0)
    for seed in range(4):
        labels = np.full(48, 0.5)
        table = fs.sage(model, rows, labels, background, approach="marginal", seed=seed)
        drug = table.set_index("feature").loc["drug"]
        assert abs(drug.importance - 0.125) <= 3 * drug.error_std < 0.06


def additive(rows):
    return rows[:, :-1].sum(axis=1)


@pytest.mark.parametrize("n_background", [1, 50, 3_000])
def test_samples_that_agree_give_a_small_error_and_converge(n_background):
    data = np.random.default_rng(0).normal(size=(2 + n_background, 16))
    data[:, 0] = 1
    result = fs.explain(
        additive, data[:2], data[2:], approach="marginal", method="sampled", tol=0.01
    )
    assert not result.error_std[:, 0].any() and result.error_std[:, 1:].all()
    assert result.converged.all() and (result.model_rows < 100_000).all()
    assert (result.error_std.max(axis=1) <= 0.01 * np.abs(result.values).max(axis=1)).all()


def test_a_row_does_not_stop_because_its_first_samples_agreed():
    """One coalition stands out, and 1 pair of orderings in 33 passes through it."""

    def model(rows):
        return rows.sum(axis=1) + 20 * ((rows[:, :2] == 1).all(axis=1) & (rows.sum(axis=1) == 2))

    shared = {"X": np.ones((1, 12)), "background": np.zeros((1, 12)), "approach": "marginal"}
    truth = fs.explain(model, **shared, method="exact").values[0, 0]
    for seed in range(12):
        result = fs.explain(model, **shared, method="sampled", seed=seed, tol=0.008)
        assert abs(result.values[0, 0] - truth) <= 4 * result.error_std[0, 0] < truth - 1


def test_a_column_that_no_tree_reads_is_exactly_nothing():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=[*"abc"])
    model = GradientBoostingRegressor(n_estimators=5).fit(data.assign(c=0.0), data.a * data.b)
    graph = fs.CausalGraph([("a", "b"), ("a", "c")], mechanisms="linear").fit(data)
    for form, known in ((model, True), (lambda rows: model.predict(rows), False)):
        result = fs.explain(form, data[:1], data[1:9], approach="marginal", method="sampled")
        assert (result.error_std[0] == 0).tolist() == [False, False, known]
        flow = fs.explain_flow(form, data[:1], data[1:9], graph, method="sampled")
        assert (flow.error_std[0] == 0).tolist() == [known and "c" in edge for edge in flow.edges]


@pytest.mark.parametrize("whole_orderings", [True, False])
def test_only_edges_below_no_change_are_exact(monkeypatch, whole_orderings):
    monkeypatch.setattr("flowshap.flow.choice._can_walk", lambda _: whole_orderings)
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), columns=[*"abc"])
    graph = fs.CausalGraph({"c": ["a", "b"]}, mechanisms="linear").fit(data)
    rows = pd.concat([data[1:2].assign(a=data.a[0]), data[:1]])
    flow = fs.explain_flow(lambda X: X.sum(axis=1), rows, data[:1], graph, method="sampled")
    assert (flow.error_std[0] == 0).tolist() == [cause == "a" for cause, _ in flow.edges]
    assert not flow.error_std[1].any() and flow.converged.all()


def test_drawn_noise_that_changes_nothing_is_not_called_exact():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.normal(size=400)})
    data["kind"] = np.where(data.a + rng.normal(size=400) > 0, "up", "down")
    graph = fs.CausalGraph([("a", "kind")], mechanisms="linear").fit(data)
    flow = fs.explain_flow(lambda X: X.a, data[:2], data[2:5], graph, tol=0.01)
    assert not flow.method.startswith("exact") and flow.converged.all()
    assert flow.error_std.all() and flow.error_std.max() <= 0.01 * np.abs(flow.values).max()


def test_coalitions_and_folds_that_agree_give_an_error():
    shares = fs.shapley(len, range(20))
    assert all(0 < error <= 0.01 for error in shares.error_std.values())
    assert not any(fs.shapley(len, range(5)).error_std.values())
    data = np.random.default_rng(0).normal(size=(40, 3))
    table = fs.sage(additive, data, additive(data), data, approach="marginal")
    assert table.importance.iloc[-1] == pytest.approx(0) and table.error_std.min() > 1e-3


@pytest.mark.parametrize("route", ["orderings", "flow"])
def test_only_a_row_to_which_rare_rows_matter_goes_on_to_meet_them(people, route):
    """The effect needs two cells of the rare row, so its rare cell alone would not show it."""
    rng = np.random.default_rng(1)
    others = {name: rng.normal(size=N_ROWS) for name in "pqrstu"}
    background = people.assign(deep=KINDS["level"](people) | (rng.random(N_ROWS) < 0.3), **others)

    def model(rows):
        usual = np.tanh(rows["pulse"]) * (2 + np.tanh(rows["p"]))
        return usual + 2_000 * KINDS["level"](rows) * rows["deep"] * rows["drug"]

    rows = background[:2].assign(drug=[1.0, 0.0], deep=False)
    rows["pulse"] = 4.0
    if route == "flow":
        result = fs.explain_flow(model, rows, background, GRAPH, tol=0.05)
        value, error = result.edge("drug")[0], result.direct()[0, "drug"].error_std
    else:
        result = fs.explain(model, rows, background, approach="marginal", tol=0.05)
        value, error = result[0, "drug"].values, result[0, "drug"].error_std
    truth = 2_000 * N_RARE / N_ROWS / 3
    assert abs(value - truth) <= 3 * error < truth
    assert result.model_rows[0] > 4 * result.model_rows[1]
