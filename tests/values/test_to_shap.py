"""shap's own plots, drawn from `Explanation.to_shap()`."""

from dataclasses import replace

import numpy as np
import pytest
import shap
from matplotlib import pyplot as plt

import flowshap as fs
from tests.files.results import refitted
from tests.values.twins import mixed_frame


@pytest.fixture(scope="module")
def result():
    def model(frame):
        return frame.age.fillna(40) / 10 + 3 * (frame.job == "boss")

    frame = mixed_frame(60)
    return fs.explain(
        model, frame[:20], frame, approach="marginal", groups={"g": ["grade", "owner"]}
    )


@pytest.fixture
def axes():
    plt.switch_backend("agg")
    yield plt.gca
    plt.close("all")


def test_it_carries_the_same_numbers(result):
    converted = result.to_shap()
    np.testing.assert_array_equal(converted[3].values, result[3].values)
    np.testing.assert_array_equal(converted[:, "job"].values, result[:, "job"].values)
    assert converted[3].base_values == result[3].base_values


def test_it_carries_both_errors_and_the_interval(result, axes):
    result = refitted(replace(result, error=np.ones(result.error.shape)))
    row = result.to_shap()[3]
    np.testing.assert_allclose(row.error_std**2, 1 + result.fit_std[3] ** 2)
    np.testing.assert_allclose([row.lower_bounds, row.upper_bounds], result[3].interval())
    shap.plots.waterfall(row, show=False)
    for plot in (shap.plots.bar, shap.plots.beeswarm, shap.plots.heatmap):
        plt.figure()
        plot(result.to_shap(), show=False)


@pytest.mark.parametrize("plot", ["bar", "beeswarm", "heatmap"])
def test_summary_plots_name_every_feature(result, axes, plot):
    getattr(shap.plots, plot)(result.to_shap(), show=False)
    labels = {label.get_text() for ax in axes().figure.axes for label in ax.get_yticklabels()}
    assert labels >= set(result.feature_names)


def test_the_waterfall_shows_labels_and_not_codes(result, axes):
    shap.plots.waterfall(result[0].to_shap(), show=False)
    labels = [label.get_text() for label in axes().figure.axes[0].get_yticklabels()]
    assert f"{result[0, 'job'].data} = job" in labels


def test_the_scatter_draws_each_rows_credit(result, axes):
    shap.plots.scatter(result.to_shap()[:, "age"], show=False)
    drawn = np.vstack([dots.get_offsets() for dots in axes().figure.axes[0].collections])
    assert set(np.round(result[:, "age"].values, 6)) <= set(np.round(drawn[:, 1], 6).tolist())
