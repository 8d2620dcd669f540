from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import flowshap as fs
from tests.files.results import assert_same, features, flow


@pytest.mark.parametrize("make", [features, flow])
def test_rows_join_into_the_whole(make):
    whole, joined = make(), fs.concat(make())
    assert_same(replace(joined, cells=whole.cells), whole)
    assert str(joined.cells.decoded().tolist()) == str(whole.cells.decoded().tolist())


def model(rows):
    return rows["x"] * rows["job"].fillna("").str.len()


BACKGROUND = pd.DataFrame({"x": [1.0, 2, 3], "job": ["a", "bb", "ccc"]})


def test_labels_that_are_new_in_different_chunks_are_merged():
    rows = pd.DataFrame({"x": [1.0, 2, 3, 4], "job": ["zzzz", "a", "yyyyy", None]}, index=[*"pqrs"])
    whole = fs.explain(model, rows, BACKGROUND, approach="marginal")
    chunks = [
        fs.explain(model, part, BACKGROUND, approach="marginal") for part in (rows[:2], rows[2:])
    ]
    joined = fs.concat(chunks)
    assert joined[:, "job"].data.tolist() == ["zzzz", "a", "yyyyy", None]
    assert joined.index.tolist() == [*"pqrs"]
    np.testing.assert_allclose(joined.values, whole.values)


@pytest.mark.parametrize(
    ("other", "difference"),
    [
        (flow(), "kind"),
        (features()[:, :2], "features"),
        (features()[..., "no"], "classes"),
        (replace(features(), scale="raw"), "scale"),
        (replace(features(), info={**features().info, "seed": 8}), "`seed`"),
        (replace(features(), info={**features().info, "gap": {"names": ["a", "b"]}}), "`gap`"),
    ],
)
def test_mismatched_results_are_refused(other, difference):
    with pytest.raises(fs.FlowshapError, match=f"Results 0 and 2 differ in their {difference}"):
        fs.concat([features(), features(), other])


def test_there_must_be_results():
    for wrong in ([], [np.zeros(2)]):
        with pytest.raises(fs.FlowshapError, match="one or more"):
            fs.concat(wrong)


def test_a_partly_sampled_result_does_not_pass_for_exact():
    joined = fs.concat([replace(flow(), method="exact (linear)"), flow()])
    assert joined.method == "mixed (by chunk: exact (linear) or sampled (by hand))"
