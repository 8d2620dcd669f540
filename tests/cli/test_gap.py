from pathlib import Path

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
        "--through a --check --title Nurses -o gap.flowshap -o routes.csv -o gap.html"
    )
    routes, own = (
        fs.load("gap.flowshap").through("a"),
        rows[:100].eval("a * b").groupby(rows.job).mean(),
    )
    assert routes.feature_names == ["direct", "via b", "total"] and "via b" in done.out
    assert (routes.predictions, routes.base_values) == pytest.approx((own.nurse, own.NA))
    assert pd.read_csv("routes.csv").feature.tolist() == routes.feature_names
    assert done.out.index("via b") < done.out.index("\ntotal") and "through('a')" in done.out
    page = Path("gap.html").read_text("utf-8")
    assert "<h1>Nurses</h1>" in page and "The graph against the data" in page
    assert "The credits add up." in page


def test_a_file_without_a_header_and_a_title_without_a_report_are_named(rows, flowshap):
    rows.to_csv("bare.csv", index=False, header=False)
    assert "add a line of column names" in flowshap(f"{GAP} --data bare.csv --by job", 1).err
    assert "-o report.html" in flowshap(f"{GAP} --data rows.csv --by job --title A", 1).err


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
