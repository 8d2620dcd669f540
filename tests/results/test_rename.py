import numpy as np
import pandas as pd
import pytest

import flowshap as fs
from tests.files.results import assert_same, features, flow


def test_renaming_equals_explaining_under_the_new_names():
    rows = pd.DataFrame(
        {
            "a": [1.0, 2, 4],
            "b": pd.Categorical([*"lhl"], [*"lh"], ordered=True),
            "c": pd.date_range("2024", periods=3),
        }
    )
    new = {"a": "b", "b": "a", "c": "Start date"}
    explain = lambda data: fs.explain(  # noqa: E731
        lambda r: r.iloc[:, 0] * r.iloc[:, 2].dt.day, data, data, approach="marginal"
    )
    renamed, direct = explain(rows).rename(new), explain(rows.rename(columns=new))
    pd.testing.assert_frame_equal(renamed.to_frame(), direct.to_frame())
    assert renamed.cells.ranks == direct.cells.ranks


def test_a_flows_noise_groups_and_paths_follow(tmp_path):
    original = flow()
    renamed = original.rename({"g": "Group", 1: "One", "model": "Risk"})
    assert renamed.edges[1:] == [
        ("Group noise", "Group"),
        ("Group", "One"),
        ("a", "Risk"),
        ("One", "Risk"),
    ]
    assert renamed.diagram.groups == {"Group": ("One",)} and "One" in renamed.baseline.names
    assert renamed.sources().feature_names == ["a", "Group"]
    assert "Group noise -> Group -> One -> Risk" in set(renamed.paths(3).path)
    np.testing.assert_array_equal(renamed.edge("One"), original.edge(1))
    assert original.rename({"g": "G", "g noise": "luck"}).edges[1] == ("luck", "G")
    renamed.save(tmp_path / "renamed.flowshap")
    assert_same(fs.load(tmp_path / "renamed.flowshap"), renamed)
    assert_same(original, flow())


def test_a_function_renames_all_and_a_group_stays_without_a_value():
    renamed = features().rename(repr)
    assert renamed.feature_names == ["0", "'0'", "'group'"]
    assert renamed.cells.valueless == ("'group'",)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"grup": "x"}, "Did you mean 'group'"),
        ({"group": "0"}, "both be called '0'"),
        ({"group": None}, "must be text"),
        (["a", "b", "c"], "a dict"),
    ],
)
def test_refusals(names, message):
    with pytest.raises(fs.FlowshapError, match=message):
        features().rename(names)
