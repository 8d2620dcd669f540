"""Indexing a result picks what the same index picks from its values."""

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

import flowshap as fs


@pytest.fixture(scope="module")
def flow():
    iris = load_iris(as_frame=True)
    rows = iris.data.set_axis(list("abcd"), axis=1)
    model = LogisticRegression(max_iter=500).fit(rows, iris.target_names[iris.target])
    graph = fs.CausalGraph([("a", "b")], mechanisms="linear")
    return fs.explain_flow(model, rows[::50], rows, graph, output="raw")


def test_one_row_of_a_flow_stays_one_row(flow):
    for chosen in (flow[1][..., "virginica"], flow[1][:, 2], flow[1, :, 2]):
        assert chosen.shape == (len(flow.edges),)
        np.testing.assert_array_equal(chosen.values, flow.values[1, :, 2])


def test_features_are_chosen_by_any_collection_of_names(flow):
    direct = flow.direct()
    columns = direct.to_frame(wide=True).columns
    for names in (["c", "d"], columns[2:], np.array(["c", "d"])):
        np.testing.assert_array_equal(direct[:, names].values, direct.values[:, 2:])


def test_a_name_in_place_of_a_row_shows_the_right_form(flow):
    with pytest.raises(fs.FlowshapError, match=r"result\[:, 'a'\]"):
        flow.direct()["a"]
