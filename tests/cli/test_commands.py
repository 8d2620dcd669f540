import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from packaging.version import Version
from sklearn.linear_model import LogisticRegression

import flowshap as fs
from flowshap.limits import Limit
from tests.files.results import refitted

FILES = "--model scorer:predict --data rows.csv --background train.csv"
EXPLAIN = f"explain {FILES} --approach marginal"
FLOW = f"flow {FILES} --graph graph.txt --mechanisms linear"


def predict(rows):
    return rows["a"] * rows["b"] + 2 * (rows["job"] == "=1+1")


def test_explain_equals_python_and_its_table_adds_up(rows, flowshap):
    run = flowshap(f"{EXPLAIN} --id KEY --weights w -o a.flowshap -o a.parquet -o a.csv -o a.xlsx")
    weights = np.arange(60) % 3 + 1
    truth = fs.explain(predict, rows[:100], rows[100:], approach="marginal", weights=weights)
    np.testing.assert_allclose(fs.load("a.flowshap").values, truth.values, atol=1e-12)
    table = pd.read_parquet("a.parquet")
    assert list(table) == ["row", "base", "prediction", "a", "b", "job"]
    assert table["row"][7] == "007"
    np.testing.assert_allclose(table[["base", "a", "b", "job"]].sum(axis=1), predict(rows[:100]))
    for other in (
        pd.read_csv("a.csv", dtype={"row": str}),
        pd.read_excel("a.xlsx", dtype={"row": str}),
    ):
        pd.testing.assert_frame_equal(other, table)
    assert f"{np.abs(truth.values[:, 0]).mean():.4g}" in run.out
    assert "100/100" in run.err
    assert not list(Path().glob("*.parts"))


def test_flow_equals_python_and_writes_every_kind_of_output(rows, flowshap):
    run = flowshap(
        f"{FLOW} --rows 38 --background-rows 0 --check -q -o a.flowshap -o a.svg -o a.html -o a.tsv"
    )
    graph = fs.CausalGraph([("a", "b")], mechanisms="linear").fit(rows[100:])
    truth = fs.explain_flow(predict, rows[38:39], rows[100:101], graph)
    np.testing.assert_allclose(fs.load("a.flowshap").values, truth.values, atol=1e-12)
    table = pd.read_csv("a.tsv", sep="\t", index_col="row")
    assert table.loc[38, "a -> b"] == pytest.approx(truth.edge("a", "b")[0])
    assert "<svg" in Path("a.svg").read_text()
    assert "The graph against the data" in Path("a.html").read_text()
    assert "Missing edges" in run.out
    assert not run.err

    flowshap("report a.flowshap --view total --layout long -o total.csv")
    total = pd.read_csv("total.csv")
    assert total["credit"].tolist() == pytest.approx(truth.total().values[0])
    flowshap("report a.flowshap --view paths -o paths.csv")
    assert pd.read_csv("paths.csv")["path"].tolist() == truth.paths()["path"].tolist()
    flowshap("report a.flowshap --title 'For the board'")
    assert "For the board" in Path("a.html").read_text()


def test_a_report_takes_reasons_and_names_for_the_outputs(rows, flowshap):
    fs.explain(predict, rows[:6], rows[100:110], approach="marginal").save("a.flowshap")
    flowshap("report a.flowshap --reasons lower --output-names score -o a.html")
    page = Path("a.html").read_text("utf-8")
    assert "A lower output is worse" in page and "prediction for score" in page


def test_an_untidy_file_gives_the_clean_file_s_values(rows, flowshap):
    flowshap(f"{FLOW} --rows :5 -o clean.flowshap")
    untidy = rows[:5].rename(columns={"a": " A ", "job": "Job"}).assign(target="é")
    text = "Export für Mai\n\n" + untidy.to_csv(sep=";", decimal=",")
    Path("rows.csv").write_text(text, "cp1252", newline="\r\n")
    Path("graph.txt").write_text("A -> B\n", "utf-16")
    flowshap(f"{FLOW} -o untidy.flowshap")
    assert Path("untidy.flowshap").read_bytes() == Path("clean.flowshap").read_bytes()


def test_sampled_values_come_with_errors_and_one_warning(rows, flowshap):
    run = flowshap(f"{EXPLAIN} --method sampled --budget 300 --tol 1e-6 -o a.csv -o a.flowshap")
    table, saved = pd.read_csv("a.csv"), fs.load("a.flowshap")
    np.testing.assert_allclose(table["b error_std"], saved.error_std[:, 1])
    assert table["converged"].tolist() == saved.converged.tolist()
    assert run.err.count("Warning") == 1
    assert f"{(~saved.converged).sum()} of 100 rows" in run.err


def test_an_exact_flow_shows_and_exports_the_error_of_its_fit(rows, flowshap):
    flowshap(f"{FLOW} --rows :3 --background-rows 0 -o a.flowshap")
    flow = refitted(fs.load("a.flowshap"))
    assert flow.method.startswith("exact")
    flow.save("a.flowshap")
    run = flowshap("report a.flowshap --view total -o a.csv")
    table, total = pd.read_csv("a.csv"), flow.total()[:, "b"]
    low, high = total.interval()
    np.testing.assert_allclose(
        table[["b fit_std", "b low", "b high"]].T, [total.fit_std, low, high]
    )
    one = flowshap("report a.flowshap --view total --rows 2 -o a.csv")
    for text, half in [(run.out, (high - low).mean() / 2), (one.out, (high - low)[2] / 2)]:
        (line,) = (line for line in text.splitlines() if line.startswith("b "))
        assert line.endswith(f" {half:.2g}")
        assert "given the fitted mechanisms" in text
        assert text.count("± marks a 95% interval for the error from fitting") == 1


def test_labels_stay_text_in_a_long_table(rows, flowshap):
    flowshap(f"{EXPLAIN} --layout long -o a.csv")
    table = pd.read_csv("a.csv", keep_default_na=False)
    assert set(table.query("feature == 'job'")["value"]) == {"'=1+1", "NA", "nurse"}


def test_groups_and_orders(rows, flowshap):
    orders = {
        "--group 'both=a, B'": {"groups": {"both": ["a", "b"]}},
        "--group both=a,job --owen": {"order": fs.Owen({"both": ["a", "job"]})},
        "--asymmetric graph.txt": {"order": fs.Asymmetric(fs.CausalGraph([("a", "b")]))},
    }
    for options, arguments in orders.items():
        flowshap(f"{EXPLAIN} --rows :3 {options} -o a.flowshap")
        truth = fs.explain(predict, rows[:3], rows[100:], approach="marginal", **arguments)
        np.testing.assert_allclose(fs.load("a.flowshap").values, truth.values, atol=1e-12)


def test_a_model_without_names_and_with_three_classes(rows, flowshap):
    import joblib

    model = LogisticRegression().fit(rows[["b", "a"]].to_numpy(), rows["job"])
    joblib.dump(model, "m.pkl")
    rows.rename(columns={"a": "base"}).to_parquet("rows.parquet")
    command = "explain --model m.pkl --run-pickle-code --data rows.parquet --approach marginal"
    assert "--features" in flowshap(command, 1).err
    run = flowshap(f"{command} --features b,base --rows :4 --background-sample 9 -o a.parquet")
    table = pd.read_parquet("a.parquet")
    assert table["class"][:3].tolist() == ["=1+1", "NA", "nurse"]
    chances = model.predict_proba(rows[["b", "a"]][:4].to_numpy()).ravel()
    np.testing.assert_allclose(table[["_base", "b", "base"]].sum(axis=1), chances)
    assert "9 distinct in the background" in run.out
    assert "Warning" not in run.err


def test_compare(rows, flowshap):
    run = flowshap(f"compare {FILES} --rows :20 --approach marginal,empirical -o a.csv -o a.png")
    truth = fs.compare(predict, rows[:20], rows[100:], ["marginal", "empirical"])
    assert pd.read_csv("a.csv")["msev"].tolist() == pytest.approx(truth["msev"].tolist())
    assert "empirical" in run.out
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


def test_ranks_reach_the_graph(rows, flowshap):
    Path("graph.txt").write_text("a -> b\n")
    command = "check --graph graph.txt --data rows.csv --mechanisms linear"
    assert "with ranks" in flowshap(f"{command} --ranks").out
    assert "with ranks" not in flowshap(command).out
    assert "with ranks" in flowshap(f"{FLOW} --ranks --check --rows 0").out


def test_refits_can_be_turned_off(rows, flowshap):
    for refits in (0, 4):
        flowshap(f"{FLOW} --refits {refits} --rows 0 -o {refits}.flowshap")
        assert fs.load(f"{refits}.flowshap").fit_std.any() == bool(refits)


def test_check(rows, flowshap):
    Path("graph.txt").write_text("job -> a\njob -> b\n")
    run = flowshap("check --graph graph.txt --data rows.csv --mechanisms linear -o a.csv -o a.svg")
    assert pd.read_csv("a.csv")[["cause", "effect"]].to_numpy().tolist() == [["a", "b"]]
    assert "contradict 1 of 1" in run.out
    assert "job" in Path("a.svg").read_text()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{EXPLAIN} -o rows.csv", "rows.csv is an input"),
        (f"{EXPLAIN} -o link.csv", "link.csv is an input"),
        ("check --graph graph.txt --data rows.csv -o ./rows.csv", "is an input"),
        (f"{EXPLAIN} -o a.doc", "end its name in .csv"),
        (f"{EXPLAIN} -o nowhere/a.csv", "folder does not exist"),
        (f"{EXPLAIN} --rows 100", "rows 0 to 99"),
        (f"{EXPLAIN} --rows 1-5", "names no rows"),
        (f"{EXPLAIN} --id kei", "Did you mean 'key'"),
        (f"{EXPLAIN} --approach gausian", "Did you mean 'gaussian'"),
        (f"{EXPLAIN} --group a,b", "needs a name and members"),
        (f"{EXPLAIN} --owen", "needs --group"),
        (f"{EXPLAIN} --categorical c", "'c' is not"),
        (f"{EXPLAIN} --features a", "names its own features"),
        (f"{EXPLAIN} --data nothing.csv", "nothing.csv does not exist"),
        (f"{EXPLAIN} --model scorer:os.getcwd --features a", "TypeError: "),
        (f"{FLOW} --graph rows.csv", "no edge list and no adjacency matrix"),
        (f"{FLOW} --background one.csv", "--fit"),
        ("compare --model scorer:predict --data rows.csv", "flatter"),
        ("report rows.csv", "not a saved flowshap file"),
    ],
)
def test_an_error_is_one_message_and_loses_nothing(rows, flowshap, command, message):
    Path("link.csv").symlink_to("rows.csv")
    rows[:1].to_csv("one.csv")
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    run = flowshap(f"{command} -q", 1)
    assert run.err.startswith("Error: ")
    assert run.err.count("\n") == 1
    assert message in run.err
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


@pytest.mark.parametrize(
    ("limit", "output"), [("limits.SHEET_LINES", "a.xlsx"), ("limits.DRAWN_CREDITS", "a.png")]
)
def test_an_output_too_large_is_refused_after_the_first_chunk(
    rows, flowshap, monkeypatch, limit, output
):
    monkeypatch.setattr(f"flowshap.{limit}", Limit(99, "of them", ""))
    Path("stop").write_text(str(rows["a"][99]))  # the model fails if it gets to the last row
    assert "the limit is 99" in flowshap(f"{EXPLAIN} -o {output}", 1).err
    assert not list(Path().glob("a.*"))


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "flowshap", "flow", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "--graph" in run.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "pyarrow"}
    if Version(typer.__version__) >= Version("0.35"):  # older ones may load it for any help
        assert "rich" not in imported


def test_demo(tmp_path, monkeypatch, flowshap):
    monkeypatch.chdir(tmp_path)
    run = flowshap("demo")
    flow = fs.load("flowshap-demo/flow.flowshap")
    assert flow.term_labels[np.abs(flow.values[0]).argmax()] in run.out
    assert "Diabetes" in Path("flowshap-demo/report.html").read_text("utf-8")
    assert "for row 0" in Path("flowshap-demo/flow.svg").read_text("utf-8")
