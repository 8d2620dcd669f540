"""Pairwise interactions, against their definition."""

from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest

import flowshap as fs
from flowshap.values.pairs import PairSample, WithPairs
from tests.models.trees.models import catboost, columns, data, fitted
from tests.values.twins import interaction_matrix


def marginal_game(predict, row, background, members):
    def worth(players):
        mixed = background.copy()
        for name in (name for player in players for name in members[player]):
            mixed[name] = row[name].iloc[[0] * len(mixed)].set_axis(mixed.index)
        return np.asarray(predict(mixed), dtype=float).mean(axis=0)

    return worth


def curved(frame):
    x = np.asarray(frame, dtype=float)
    return x[:, 0] * x[:, 1] + np.tanh(x[:, 1:4].sum(axis=1)) + x[:, -1] ** 2


def normal_rows(n_rows, n_features, seed=0):
    cells = np.random.default_rng(seed).normal(size=(n_rows, n_features))
    return pd.DataFrame(cells, columns=[f"x{n_features - i:02}" for i in range(n_features)])


@pytest.mark.parametrize(
    ("case", "groups"),
    [("lightgbm", {"place": ["city", "size"]}), ("forest pair", None), ("tree", None)],
)
def test_marginal_interactions_of_trees_equal_brute_force(case, groups):
    model, rows = fitted(case)
    rows = pd.DataFrame(rows)
    found = fs.explain(
        model, rows[:2], rows[2:30], approach="marginal", interactions=True, groups=groups
    )
    assert found.method == "exact (trees)" and not found.interaction_std.any()
    predict = (lambda x: model.predict_proba(x)[:, 1]) if case == "tree" else model.predict
    members = [(groups or {}).get(name, [name]) for name in found.feature_names]
    game = marginal_game(predict, rows[1:2], rows[2:30], members)
    np.testing.assert_allclose(
        found[1].interactions, interaction_matrix(game, len(members)), 0, 1e-9
    )
    np.testing.assert_allclose(found.interactions.sum(axis=2), found.values, 0, 1e-9)


def test_marginal_interactions_of_combined_categories_equal_the_general_path():
    rows = columns("mixed")[["z", "count", "city"]].assign(level=data()[0]["count"].astype(str))
    model = catboost(cat_features=["city", "level"], max_ctr_complexity=3)
    model.fit(rows, data()[1]["number"])
    found, slow = (
        fs.explain(own, rows[:3], rows[:40], approach="marginal", interactions=True)
        for own in (model, lambda frame: model.predict(frame))
    )
    assert found.method == "exact (trees)" != slow.method
    np.testing.assert_allclose(found.interactions, slow.interactions, 0, 1e-9)


def test_a_row_has_the_same_interactions_in_any_batch():
    model, rows = fitted("forest")
    explainer = fs.Explainer(model, rows[:50], approach="marginal", interactions=True)
    np.testing.assert_array_equal(
        explainer(rows).interactions[7], explainer(rows[7:8])[0].interactions
    )


def test_a_function_is_enumerated_where_that_is_cheap():
    rows = normal_rows(12, 5)
    found = fs.explain(curved, rows[:1], rows[1:], approach="marginal", interactions=True)
    game = marginal_game(curved, rows[:1], rows[1:], [[name] for name in rows])
    assert found.method.startswith("exact")
    np.testing.assert_allclose(found.interactions[0], interaction_matrix(game, 5), 0, 1e-12)


def test_a_linear_model_has_main_effects_alone():
    from sklearn.linear_model import LinearRegression

    rows = normal_rows(30, 60)
    model = LinearRegression().fit(rows, curved(rows))
    found = fs.explain(model, rows[:2], rows, approach="marginal", interactions=True)
    np.testing.assert_array_equal(found.interactions[1], np.diag(found.values[1]))


@pytest.mark.parametrize("n_players", [11, 12])
def test_sampled_coalitions_are_exact_for_a_game_of_pairs(n_players):
    sample = PairSample.draw(WithPairs(n_players), 900, 0, np.arange(n_players, -1.0, -1))
    pairs = np.triu(np.random.default_rng(0).normal(size=(n_players, n_players)))
    worth = np.einsum("ci,ij,cj->c", sample.masks, pairs, sample.masks)[:, None]
    found = sample.credit(worth, np.array([pairs.sum()]))[n_players:, 0]
    expected = np.r_[pairs[np.triu_indices(n_players, 1)], np.diag(pairs)]
    assert len(sample.masks) < 2**n_players - 2
    np.testing.assert_allclose(found, expected, 0, 1e-5)


@pytest.mark.parametrize(("n_features", "n_rows"), [(5, 3000), (12, 50)])
def test_sampled_intervals_hold(n_features, n_rows):
    rows = normal_rows(n_rows, n_features)

    def model(frame):
        return curved(frame) + 3 * np.tanh(np.asarray(frame).mean(axis=1) * 2) ** 2

    settings = {"approach": "marginal", "interactions": True}
    exact = fs.explain(model, rows[:3], rows[3:], method="exact", **settings)
    covered, scores = [], []
    for seed in range(4):
        found = fs.explain(model, rows[:3], rows[3:], method="sampled", seed=seed, **settings)
        np.testing.assert_allclose(found.interactions.sum(axis=2), found.values, 0, 1e-9)
        np.testing.assert_array_equal(found.interactions, found.interactions.swapaxes(1, 2))
        low, high = found.interaction_interval()
        covered.append((low <= exact.interactions) & (exact.interactions <= high))
        scores.append((found.interactions - exact.interactions) / found.interaction_std)
    assert np.mean(covered) > 0.92
    assert 0.7 < np.std(scores) < 1.15


def test_dependent_features_interact_under_a_conditional_approach():
    """With one copy known, the other adds nothing, so the two share a negative interaction."""
    rows = normal_rows(2000, 3)
    rows["x02"] = 0.8 * rows["x03"] + 0.6 * rows["x02"]
    found = fs.explain(lambda x: x["x03"], rows[:4], rows, approach="gaussian", interactions=True)
    slope = rows.cov().loc["x03", "x02"] / rows["x02"].var()
    expected = -slope * (rows["x02"] - rows["x02"].mean())[:4] / 2
    np.testing.assert_allclose(found.interactions[:, 0, 1], expected, 0, 0.03)


def test_a_constant_feature_and_a_loss_fit_in():
    rows = normal_rows(20, 5).assign(x03=1.0)
    found = fs.explain(
        curved, rows[:2], rows, approach="marginal", interactions=True, y=[0, 1], loss="squared"
    )
    worth = marginal_game(curved, rows[1:2], rows, [[name] for name in rows])
    expected = interaction_matrix(lambda players: (worth(players) - 1) ** 2, 5)
    np.testing.assert_allclose(found.interactions[1], expected, 0, 1e-9)


@pytest.fixture(scope="module")
def sampled():
    rows = normal_rows(40, 4)
    both = lambda x: pd.DataFrame({"a": curved(x), "b": x["x01"] * x["x02"]})  # noqa: E731
    return fs.explain(
        both, rows[:3], rows, approach="marginal", method="sampled", interactions=True
    )


def test_slices_keep_the_interactions(sampled):
    whole = sampled.interactions
    assert whole.shape == sampled.interaction_std.shape == (3, 4, 4, 2)
    np.testing.assert_array_equal(sampled[1, :, "b"].interactions, whole[1, ..., 1])
    np.testing.assert_array_equal(sampled[:, [3, 0]].interactions, whole[:, [3, 0]][:, :, [3, 0]])
    np.testing.assert_array_equal(sampled[:, "x03"].interactions, whole[:, 1, 1])
    joined = fs.concat([sampled[:1], sampled[1:]])
    np.testing.assert_array_equal(joined.interaction_std, sampled.interaction_std)
    assert "strongest interactions" in repr(sampled[0, :, "a"]) and repr(sampled[:0])


def test_pairs_add_up_and_make_a_table(sampled):
    renamed = sampled.rename({"x04": "first"})
    pairs = renamed.pairs()
    np.testing.assert_allclose(pairs.base_values + pairs.values.sum(axis=1), sampled.predictions)
    assert pairs.feature_names[4] == "first \N{MULTIPLICATION SIGN} x03"
    table = renamed.to_frame(interactions=True).set_index(["row", "feature", "other", "class"])
    assert len(table) == 3 * (4 + comb(4, 2)) * 2
    for i, j in combinations(range(4), 2):
        line = table.loc[2, renamed.feature_names[i], renamed.feature_names[j], "b"]
        assert line["credit"] == 2 * sampled.interactions[2, i, j, 1]
        assert line["error_std"] == 2 * sampled.interaction_std[2, i, j, 1]


def test_results_and_explainers_are_saved_whole(sampled, tmp_path):
    sampled.save(tmp_path / "result.flowshap")
    loaded = fs.load(tmp_path / "result.flowshap")
    np.testing.assert_array_equal(loaded.interaction_interval(), sampled.interaction_interval())
    model, rows = fitted("tree")
    explainer = fs.Explainer(model, rows[:20], approach="marginal", interactions=True)
    explainer.save(tmp_path / "explainer.flowshap")
    again = fs.load(tmp_path / "explainer.flowshap", model=model)
    np.testing.assert_array_equal(again(rows[:3]).interactions, explainer(rows[:3]).interactions)


def test_shap_takes_the_interactions(sampled):
    pytest.importorskip("shap")
    converted = sampled[..., "a"].to_shap(interactions=True)
    np.testing.assert_array_equal(converted.values, sampled.interactions[..., 0])
    assert converted.feature_names == sampled.feature_names


def test_refusals():
    wide, rows = normal_rows(20, 51), normal_rows(20, 4)
    for approach in ("auto", "marginal"):
        with pytest.raises(fs.FlowshapError, match="51 features; the limit is 50"):
            fs.Explainer(curved, wide, approach=approach, interactions=True)
    with pytest.raises(fs.FlowshapError, match="do not combine with `order`"):
        fs.Explainer(curved, rows, order=fs.Owen({"g": ["x01", "x02"]}), interactions=True)
    with pytest.raises(fs.FlowshapError, match="limit is 250,000,000"):
        explainer = fs.Explainer(
            curved, wide.iloc[:1, :50].values, approach="marginal", interactions=True
        )
        explainer(np.zeros((100_001, 50)))
    with pytest.raises(AttributeError, match="interactions=True"):
        _ = fs.explain(curved, rows[:1], rows, approach="marginal").interactions


def test_sequences_give_the_interactions_of_their_segments():
    rows = np.random.default_rng(0).normal(size=(6, 3, 2))
    segments = np.array([["early"] * 2, ["early"] * 2, ["late"] * 2])
    found = fs.explain(
        lambda x: x[:, 0, 0] * x[:, 2, 1],
        rows[:2],
        0 * rows[:1],
        groups=segments,
        interactions=True,
    )
    np.testing.assert_allclose(found.interactions[:, 0, 1], rows[:2, 0, 0] * rows[:2, 2, 1] / 2)


@pytest.mark.parametrize("approach", ["marginal", "gaussian", "tree_path"])
def test_one_player_has_only_a_main_effect(approach):
    model, rows = fitted("boosting")
    background = None if approach == "tree_path" else rows
    found = fs.explain(
        model, rows[:2], background, approach=approach, groups={"all": [*rows]}, interactions=True
    )
    np.testing.assert_allclose(found.interactions[:, 0], found.values)
