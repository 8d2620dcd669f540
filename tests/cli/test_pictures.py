"""The options that shape a flow's picture."""

from pathlib import Path

import pytest

from tests.cli.test_commands import FLOW
from tests.plots.results import features, linear_flow


def test_each_option_draws_what_python_draws(tmp_path, monkeypatch, flowshap):
    monkeypatch.chdir(tmp_path)
    (flow := linear_flow()).save("a.flowshap")
    for options, settings in {
        "--focus A --indirect": {"focus": "a", "indirect": True},
        "--cut b,d --size column": {"cut": ["b", "d"], "size": "column"},
        "--max-edges 3 --size 4.5": {"max_edges": 3, "size": 4.5},
        "--cut b,d,": {"cut": ["b", "d"]},
    }.items():
        flowshap(f"report a.flowshap --rows 2 -o cli.svg {options}")
        flow[2].plot("python.svg", **settings)
        assert Path("cli.svg").read_bytes() == Path("python.svg").read_bytes()


def test_a_run_and_a_check_take_them_too(rows, flowshap):
    flowshap(f"{FLOW} --rows 38 --background-rows 0 --refits 0 -o a.svg --focus a")
    assert "Credit through a, for row 38" in Path("a.svg").read_text("utf-8")
    flowshap("check --graph graph.txt --data rows.csv --mechanisms linear -o b.svg --size 3")
    assert 'width="216pt"' in Path("b.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{FLOW} -o a.svg --focus jobb", "Did you mean 'job'"),
        (f"{FLOW} -o a.csv --indirect", "--out flow.svg"),
        (f"{FLOW} -o a.svg --cut a --focus b", "leave --focus"),
        (f"{FLOW} -o a.svg --view direct --size page", "leave --view out"),
        (f"{FLOW} -o a.svg --size A4", "width in inches"),
        ("report values.flowshap -o a.svg --focus age", "picture of a flow"),
    ],
)
def test_mistakes_are_refused_before_any_work(rows, flowshap, command, message):
    features().save("values.flowshap")
    run = flowshap(command, code=1)
    assert message in run.err and "Fitting" not in run.err
