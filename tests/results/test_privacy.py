"""A result holds nothing of the background, or of the rows and columns that were sliced away."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest

import flowshap as fs
from tests.files.results import assert_same

NAMES = [f"secret{number}x" for number in range(30)]
DATA = pd.DataFrame({"a": np.linspace(0, 1, 30), "who": NAMES})
FORMS = {
    "text": DATA,
    "objects": DATA.astype({"who": object}),
    "category": DATA.astype({"who": "category"}),
    "ordered": DATA.astype({"who": pd.CategoricalDtype(NAMES[::-1], ordered=True)}),
}


def model(rows):
    return rows.a


def secrets(result, folder):
    result.save(folder / "r.flowshap")
    content = (folder / "r.flowshap").read_bytes() + pickle.dumps(result)
    return {int(number) for number in re.findall(rb"secret(\d+)x", content)}


@pytest.mark.parametrize("form", FORMS)
def test_a_result_and_its_slices_hold_only_their_own_labels(form, tmp_path):
    data = FORMS[form]
    result = fs.explain(model, data[3:6], data, approach="marginal")
    assert secrets(result, tmp_path) == {3, 4, 5}
    assert secrets(result[1], tmp_path) == {4}
    assert secrets(result[:, "a"], tmp_path) == secrets(result[:0], tmp_path) == set()
    assert result[1].data[1] == result[1:].to_shap().display_data[0, 1] == NAMES[4]


def test_a_flow_holds_a_lone_background_row_and_no_other_that_the_graph_saw(tmp_path):
    data = FORMS["category"].iloc[np.arange(120) % 30]
    graph = fs.CausalGraph([("who", "a")], mechanisms="linear").fit(data)
    flow = fs.explain_flow(model, data[3:6], data[9:10], graph)
    assert secrets(flow[0], tmp_path) == {3, 9}
    assert secrets(flow[0].total(), tmp_path) == {3}
    assert secrets(fs.explain_flow(model, data[3:4], data[9:11], graph), tmp_path) == {3}


@pytest.mark.parametrize("form", FORMS)
def test_saved_chunks_join_with_the_labels_in_the_order_of_one_run(form, tmp_path):
    explainer = fs.Explainer(model, FORMS[form], approach="marginal")
    rows = FORMS[form].iloc[[7, 20, 2, 11, 7]]
    explainer(rows[:2]).save(tmp_path / "r.flowshap")
    joined = fs.concat([fs.load(tmp_path / "r.flowshap"), explainer(rows[2:])])
    assert_same(joined.cells, explainer(rows).cells)
    order = [NAMES[number] for number in (2, 7, 11, 20)]
    assert list(joined.cells.labels[1]) == (order[::-1] if form == "ordered" else order)


def test_true_is_1_for_shap_even_where_no_row_is_false():
    data = DATA.assign(who=DATA.a > 0.5)
    assert fs.explain(model, data[-1:], data, approach="marginal").to_shap().data[0, 1] == 1


def test_the_facts_of_the_default_fit_quote_no_row(tmp_path):
    data = DATA.assign(who=np.array(NAMES)[np.arange(30) % 2], twice=2 * DATA.a)
    result = fs.explain(lambda rows: rows.a, data[:1], data)[:, "a"]
    assert result.info["approach"] == "mixture"
    assert secrets(result, tmp_path) == set()
