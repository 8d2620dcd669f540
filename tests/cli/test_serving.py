"""Fit once and explain elsewhere; and approaches with their settings."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import flowshap as fs

MODEL = "--model scorer:predict"
COLUMNS = ["a", "b", "job"]


def scorer():
    return __import__("scorer").predict


@pytest.mark.parametrize(
    "command",
    [
        "explain --approach empirical:sigma=0.3 --weights w --group ab=a,b --owen --seed 3",
        "flow --graph graph.txt --mechanisms linear --refits 4 --background-sample 9",
    ],
)
def test_fitting_and_then_applying_equals_one_run(rows, flowshap, command):
    new = "--data rows.csv --id key --rows 2:9"
    flowshap(f"{command} {MODEL} {new} --background train.csv -o direct.csv")
    assert (
        "holds the background"
        in flowshap(f"fit {command} {MODEL} --data train.csv -o e.flowshap").err
    )
    Path("train.csv").unlink()
    flowshap(f"apply e.flowshap {MODEL} {new} --chunk-rows 4 -o applied.csv")
    pd.testing.assert_frame_equal(pd.read_csv("applied.csv"), pd.read_csv("direct.csv"))


def test_a_saved_graph_serves_a_flow(rows, flowshap):
    Path("shouted.txt").write_text("A -> B\n")
    fit = "--weights w --mechanisms linear --refits 4"
    run = f"flow {MODEL} --data rows.csv --rows :3 --background train.csv"
    assert (
        "linear"
        in flowshap(f"fit graph --graph shouted.txt --data train.csv {fit} -o g.flowshap").out
    )
    flowshap(f"{run} --graph graph.txt {fit} -o direct.csv")
    assert "Fitting" not in flowshap(f"{run} --graph g.flowshap --weights w -o saved.csv").err
    pd.testing.assert_frame_equal(pd.read_csv("saved.csv"), pd.read_csv("direct.csv"))
    for option in ("--mechanisms auto", "--ranks", "--refits 0", "--fit rows.csv"):
        assert option.split()[0] in flowshap(f"{run} --graph g.flowshap {option}", 1).err
    assert "flow --graph FILE" in flowshap(f"apply g.flowshap {MODEL} --data rows.csv", 1).err
    assert "flow --graph FILE" in flowshap("report g.flowshap", 1).err


def test_an_explainer_from_python_reads_a_file_as_its_background_was_typed(rows, flowshap):
    Path("typed.py").write_text(
        "def predict(r):\n"
        "    cut = r.band.cat.codes + r.day.dt.day + r.code.str.len() + r.size_.cat.codes\n"
        "    return cut * r.flag + r.twice\n"
        "def double(causes):\n"
        "    return 2 * causes['a']\n"
    )
    frame = rows[:20].assign(
        band=pd.cut(rows.a[:20], 3),
        day=pd.date_range("2024-01-01", periods=20, tz="Europe/Oslo"),
        code=["007", "12"] * 10,
        size_=pd.Categorical([30, 10, 20, None] * 5, [30, 20, 10], ordered=True),
        flag=rows.b[:20] > 0,
        twice=2 * rows.a[:20],
    )
    frame.to_csv("typed.csv", sep=";", decimal=",", index=False)
    own = {}
    exec(Path("typed.py").read_text(), own)
    graph = fs.CausalGraph({"twice": "a"}, mechanisms={"twice": own["double"]})
    features = ["band", "day", "code", "size_", "flag", "twice"]
    explainer = fs.FlowExplainer(own["predict"], frame[:4], graph, features=features)
    explainer.save("e.flowshap")
    run = "apply e.flowshap --model typed:predict --data typed.csv -o r.flowshap"
    assert "--given twice=module:name" in flowshap(run, 1).err
    flowshap(f"{run} --given twice=typed:double")
    np.testing.assert_allclose(fs.load("r.flowshap").values, explainer(frame).values, atol=1e-9)


def test_the_hint_for_a_mechanism_can_be_pasted_into_a_shell(rows, flowshap):
    graph = fs.CausalGraph({"two a": "a"}, mechanisms={"two a": lambda causes: 2 * causes["a"]})
    graph.fit(rows).save("g.flowshap")
    with pytest.raises(fs.FlowshapError, match="--given 'two a'=module:name"):
        fs.load("g.flowshap")


def test_a_changed_model_or_an_input_as_output_is_refused(rows, flowshap, monkeypatch):
    flowshap(f"fit explain {MODEL} --data train.csv --approach marginal -o e.flowshap")
    run = f"apply e.flowshap {MODEL} --data rows.csv"
    assert "is an input" in flowshap(f"{run} -o e.flowshap", 1).err
    assert "--view is for flows" in flowshap(f"{run} --view total", 1).err
    monkeypatch.setenv("CHANGE", "a / 100")
    assert "is not the function" in flowshap(run, 1).err


@pytest.mark.parametrize(
    ("options", "approach"),
    [
        ("--approach ctree:min-split=9:min_criterion=0.5", fs.CTree(0.5, 9)),
        (
            "--approach 'empirical: max_neighbours=none : eta=0.5, marginal'",
            [fs.Empirical(eta=0.5, max_neighbours=None), "marginal"],
        ),
        (
            "--causal 'A -> b, job' --confounded job --approach empirical:sigma=1",
            fs.Causal(["a", ["b", "job"]], [False, True], fs.Empirical(1)),
        ),
    ],
)
def test_an_approach_takes_its_settings(rows, flowshap, options, approach):
    run = f"explain {MODEL} --data rows.csv --rows :3 --background train.csv"
    flowshap(f"{run} {options} -o r.flowshap")
    expected = fs.explain(scorer(), rows[:3], rows[100:], approach=approach)
    np.testing.assert_allclose(fs.load("r.flowshap").values, expected.values, atol=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--approach empirical:sigm=1", "Did you mean 'sigma'? The choices are 'sigma', 'eta'"),
        ("--approach empirical:eta=2", "`eta`"),
        ("--approach vaeac:width=wide", "`width`"),
        ("--approach copula:depth=2", "There are none"),
        ("--approach empiricl:eta=1", "Did you mean 'empirical'?"),
        ("--approach empirical,sigma=1", "as in empirical:sigma=0.2"),
        ("--approach auto:members=2", "auto takes no settings"),
        ("--approach regression:regressor=scorer:predict", "must be a scikit-learn regressor"),
        ("--approach causal", "--causal"),
        ("--causal 'a -> b'", "leave out 'job'"),
        ("--causal 'a -> b, job' --confounded jb", "Did you mean 'job'?"),
        ("--confounded a", "needs --causal"),
    ],
)
def test_a_wrong_setting_is_refused_with_the_choices(rows, flowshap, options, message):
    assert message in flowshap(f"explain {MODEL} --data rows.csv {options}", 1).err
