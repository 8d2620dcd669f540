import numpy as np
import pandas as pd
import pytest

import flowshap as fs

GAP = "gap --model scorer:predict"


def test_two_files_give_pythons_gap_in_the_loss(rows, flowshap):
    rows = rows.assign(
        y=rows.a * rows.b + np.sin(rows.index), w=rows.index % 3 + 1, key=rows.index // 2
    )
    first, second = rows[:100], rows[100:]
    first.to_csv("new.csv", index=False)
    second.to_csv("old.csv", index=False, sep=";", decimal=",")
    done = flowshap(
        f"{GAP} --data new.csv --background old.csv --names new,old --weights w --id key "
        "--target y --loss squared --refits 4 -o gap.csv"
    )
    from scorer import predict

    pairs = {
        "y": (first.y, second.y),
        "weights": (first.w, second.w),
        "ids": (first.key, second.key),
    }
    gap = fs.explain_gap(predict, first, second, loss="squared", refits=4, **pairs)
    np.testing.assert_allclose(pd.read_csv("gap.csv").credit, gap.values)
    assert "new (100 rows) less old (60 rows)" in done.out and gap.gap_text() in done.out


def test_a_column_gives_the_groups_and_a_node_its_routes(rows, flowshap):
    done = flowshap(
        f"{GAP} --data rows.csv --by job --names nurse,NA --graph graph.txt --mechanisms linear "
        "--through a -o routes.flowshap"
    )
    routes, own = fs.load("routes.flowshap"), rows[:100].eval("a * b").groupby(rows.job).mean()
    assert routes.feature_names == ["direct", "via b", "total"] and "via b" in done.out
    assert (routes.predictions, routes.base_values) == pytest.approx((own.nurse, own.NA))


def test_codes_are_named_by_their_column(rows, flowshap):
    rows.assign(arm=rows.index % 2).to_csv("arms.csv", index=False)
    assert "arm = 0 (80 rows) less arm = 1" in flowshap(f"{GAP} --data arms.csv --by arm").out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "Name the second group"),
        ("--by job", "has 3 values"),
        ("--by job --names nurse,nurze", "'nurze' is not a value of --by job"),
        ("--by job --background train.csv", "leave the --background"),
        ("--background train.csv --through a", "Give one with --graph"),
        ("--background train.csv --weights w", "'w'"),
        ("--background train.csv --graph graph.txt --through z", "'z' is not a node"),
    ],
)
def test_bad_groups_name_the_cause(rows, flowshap, options, message):
    assert message in flowshap(f"{GAP} --data rows.csv {options}", code=1).err
