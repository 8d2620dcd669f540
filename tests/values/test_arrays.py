"""Rows that are arrays, against Shapley values summed from the definition."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import flowshap as fs
from tests.values.twins import over_orderings

SMALL, LARGE = (6, 3), (30, 30, 3)
"""One is flattened, and the other is coded by segment."""


def job(shape, n_background=5, n_segments=4, seed=0):
    random = np.random.default_rng(seed)
    weights = random.normal(size=(np.prod(shape), 3)) / np.sqrt(np.prod(shape))

    def model(rows):
        assert rows.shape[1:] == shape and rows.dtype == np.float32
        return np.tanh(rows.reshape(len(rows), -1) @ weights).prod(axis=1)

    rows = random.normal(size=(3 + n_background, *shape)).astype(np.float32)
    groups = random.permutation(np.arange(np.prod(shape)) % n_segments).reshape(shape)
    return model, rows[:3], rows[3:], groups


def by_definition(model, row, background, groups, weights=None):
    def worth(known):
        mixed = np.where(np.isin(groups, list(known)), row, background)
        return np.average(model(mixed), weights=weights)

    return over_orderings(worth, np.unique(groups).tolist())


@given(st.sampled_from([SMALL, LARGE, (7,), (2100,)]), st.integers(1, 5), st.integers(0, 99))
def test_values_are_shapley_values_spread_over_the_cells(shape, n_segments, seed):
    model, X, background, groups = job(shape, 3, n_segments, seed)
    weights = [1, 2, 4]
    result = fs.explain(model, X, background, groups=groups, weights=weights, approach="marginal")
    truth = by_definition(model, X[1], background, groups, weights)
    np.testing.assert_allclose(result.by_segment().values[1], truth, atol=1e-9)
    np.testing.assert_allclose(
        result[1].values, (truth / np.bincount(groups.ravel()))[groups], atol=1e-9
    )
    assert result.shape == result.values.shape == result.interval()[0].shape == X.shape
    np.testing.assert_array_equal(result.data, X)


@pytest.mark.parametrize("shape", [SMALL, LARGE])
def test_sampled_values_hold_the_truth_and_repeat_in_any_batch(shape):
    model, X, background, groups = job(shape, 12, 6)
    settings = {"groups": groups, "method": "sampled", "budget": 1000, "tol": 0}
    explainer = fs.Explainer(model, background, **settings)
    result = explainer(X).by_segment()
    gap = np.abs(result.values[2] - by_definition(model, X[2], background, groups))
    assert (gap < 4 * result.error_std[2]).all() and result.info["approach"] == "marginal"
    alone = fs.explain(model, X[2], background[::-1], **settings).by_segment()
    np.testing.assert_allclose(alone.values[0], result.values[2], atol=1e-12)


def test_a_segment_that_never_changes_gets_nothing():
    model, X, background, groups = job(LARGE)
    X[:, groups == 2] = background[:, groups == 2] = 1
    result = fs.explain(model, X, background, groups=groups, method="sampled", budget=300, tol=0)
    assert not result[:, "segment 2"].values.any() and not result[:, "segment 2"].error_std.any()


def test_a_dependence_model_credits_a_step_that_the_model_ignores():
    """With a correlation of 0.8, the ignored step gets 0.4 of its own value."""
    pairs = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 4000)
    row = np.ones((1, 2, 1))
    result = fs.explain(lambda x: x[:, 1, 0], row, pairs[..., None], approach="gaussian")
    np.testing.assert_allclose(result.values[0, :, 0], [0.4, 0.6], atol=0.04)


@pytest.mark.parametrize(
    ("shape", "labels", "names"),
    [
        ((4, 2), ["wind", "heat"], ["heat", "wind"]),
        ((4, 2), [[7], [7], [3], [3]], ["segment 3", "segment 7"]),
        ((4, 2), np.arange(4.0) // 2, ["segment 0", "segment 1"]),
        ((3, 2, 2), [[0, 0], [1, 1]], ["segment 0", "segment 1"]),
        ((3,), [1, 0, 1], ["segment 0", "segment 1"]),
        ((1, 2), None, ["[0, 0]", "[0, 1]"]),
    ],
)
def test_labels_broadcast_and_name_the_segments(shape, labels, names):
    X = np.arange(np.prod(shape), dtype=float).reshape(1, *shape)
    result = fs.explain(lambda x: x.reshape(len(x), -1).sum(1), X, np.zeros(shape), groups=labels)
    assert result.feature_names == names
    for position, name in enumerate(names):
        assert result[0, name].values == pytest.approx(X[0][result.segments == position].sum())


def test_a_large_image_with_many_classes_takes_bounded_memory():
    X = np.random.default_rng(0).integers(0, 255, (3, 224, 224, 3), dtype=np.uint8)
    tiles = np.arange(224)[:, None] // 38 * 6 + np.arange(224) // 38

    def model(images):
        assert images.dtype == np.uint8
        return images[:, ::38, ::38, 0].sum(axis=(1, 2))[:, None] * np.arange(200.0)

    tracemalloc.start()
    result = fs.explain(model, X[:1], X[1:], groups=tiles, budget=600, tol=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    truth = X[0, ::38, ::38, 0] - X[1:, ::38, ::38, 0].mean(axis=0)
    np.testing.assert_allclose(result[0, ..., 1].by_segment().values, truth.ravel(), atol=1e-8)
    assert peak < 60e6  # the images that the model saw come to 85 MB


@pytest.mark.parametrize("shape", [SMALL, LARGE])
def test_results_and_explainers_are_saved_joined_and_drawn(shape, tmp_path):
    model, X, background, groups = job(shape)
    explainer = fs.Explainer(model, background, groups=groups)
    result = explainer(X)
    explainer.save(tmp_path / "explainer.flowshap")
    fs.load(tmp_path / "explainer.flowshap", model=model)(X[1:]).save(tmp_path / "rest.flowshap")
    joined = fs.concat([result[:1], fs.load(tmp_path / "rest.flowshap")])
    np.testing.assert_allclose(joined.values, result.values, atol=1e-12)
    np.testing.assert_array_equal(joined.data, X)
    assert len(joined.to_frame()) == 3 * 4
    plot = fs.plots.sequence if shape == SMALL else fs.plots.image
    assert plot(joined[0], tmp_path / "a.png").images[0].get_array().size >= X[0].size
    if shape == SMALL:
        assert "lies in the first row" in fs.report(joined, tmp_path / "a.html").read_text("utf-8")
    with pytest.raises(fs.FlowshapError, match="differ in their segments"):
        fs.concat([result, fs.explain(model, X, background, groups=3 - groups)])


def test_the_picture_tints_the_right_place_by_sign(tmp_path):
    X, halves = np.ones((1, 3, 4, 6)), np.arange(6) // 3
    result = fs.explain(lambda x: x[:, 0, 0, 0] - x[:, 0, 0, 5], X, 0 * X, groups=halves)
    drawn = fs.plots.image(result, tmp_path / "a.png").images[0].get_array()
    redder = drawn[..., 0] > drawn[..., 2]
    assert drawn.shape == (4, 6, 3) and redder[:, :3].all() and not redder[:, 3:].any()


@pytest.mark.parametrize("shape", [SMALL, LARGE])
def test_losses_and_sage_take_arrays(shape):
    model, X, background, groups = job(shape)
    y = model(X)
    losses = fs.explain(model, X, background, groups=groups, y=y, loss="squared")
    table = fs.sage(model, X, y, background, groups=groups).set_index("feature")
    assert losses.values.shape == X.shape
    saved = -losses.by_segment().values.mean(axis=0)
    np.testing.assert_allclose(table.importance[losses.feature_names], saved, atol=1e-9)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"groups": None}, "no `groups`.*2,700 players"),
        ({"groups": np.arange(2700).reshape(LARGE)}, "`groups` has 2,700 players"),
        ({"groups": np.zeros((3, *LARGE), int)}, "one at a time"),
        ({"groups": {"a": [0]}}, "label of its segment"),
        ({"approach": "gaussian"}, 'Use approach="marginal"'),
        ({"features": [0]}, "`features` is for a table"),
        ({"X": np.zeros((2, 3, 30, 30))}, "rows have shape"),
        ({"X": np.zeros((0, *LARGE))}, "no rows in X"),
        ({"background": np.zeros((0, *LARGE))}, "no rows in the background"),
        ({"X": np.full(LARGE, "a")}, "must be numbers"),
    ],
)
def test_bad_input_is_refused_with_the_way_out(changes, message):
    model, X, background, groups = job(LARGE)
    with pytest.raises(fs.FlowshapError, match=message):
        fs.explain(model, **{"X": X, "background": background, "groups": groups} | changes)
