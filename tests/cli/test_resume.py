import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import flowshap as fs
from flowshap.cli.outputs import claimed

FILES = "--model scorer:predict --data rows.csv --background train.csv --chunk-rows 20"
FLOW = f"flow {FILES} --graph graph.txt --mechanisms linear --method sampled --tol 0.2"


@pytest.fixture
def interrupted(rows, flowshap):
    """A run whose model failed in the fourth chunk."""
    Path("stop").write_text(str(rows["a"][70]))
    assert "ZeroDivisionError" in flowshap(f"{FLOW} -o a.flowshap", 1).err
    Path("stop").unlink()
    return sorted(Path("a.flowshap.parts").glob("*.flowshap"))


def test_a_killed_run_resumes_and_equals_an_unbroken_one(rows, flowshap):
    flowshap(f"{FLOW} -o whole.flowshap -o whole.csv")
    command = f"{FLOW} -o a.flowshap -o a.csv"
    Path("stop").write_text(str(rows["a"][70]))
    killed = subprocess.run(
        [sys.executable, "-m", "flowshap", *command.split()],
        env=os.environ | {"DIE": "1"},
        capture_output=True,
    )
    assert killed.returncode == -9
    assert not Path("a.flowshap").exists()

    assert not list(Path().rglob(".*"))

    Path("stop").unlink()
    resumed = flowshap(command).err
    assert "Resuming after 60 finished rows" in resumed
    assert "40/40" in resumed
    for suffix in (".flowshap", ".csv"):
        assert Path(f"a{suffix}").read_bytes() == Path(f"whole{suffix}").read_bytes()
    assert sorted(path.name for path in Path().glob("a.*")) == ["a.csv", "a.flowshap"]


def test_other_inputs_or_settings_are_refused(interrupted, flowshap, monkeypatch):
    def refusal(options=""):
        return flowshap(f"{FLOW} {options} -o a.flowshap", 1).err

    assert "another --seed" in refusal("--seed 1")
    for file, option in [
        ("rows.csv", "--data"),
        ("train.csv", "--background"),
        ("graph.txt", "--graph"),
        ("scorer.py", "--model"),
    ]:
        text = Path(file).read_text()
        Path(file).write_text(text + "\n")
        assert f"another {option}" in refusal()
        Path(file).write_text(text)
    monkeypatch.setenv("CHANGE", "1")
    assert "another model" in refusal()
    assert all(chunk.exists() for chunk in interrupted)
    assert "Resuming" not in flowshap(f"{FLOW} --restart -o a.flowshap").err


@pytest.mark.parametrize("torn", [False, True])
@pytest.mark.parametrize("where", ["one kept row", "mixtures of rows"])
def test_a_model_that_changed_only_in_places_is_refused(
    rows, interrupted, flowshap, monkeypatch, where, torn
):
    a, b = rows.loc[47, ["a", "b"]]
    off_the_data = f"abs(a - b) > {(rows['a'] - rows['b']).abs().max() + 1e-6}"
    one_row = f"abs(a - {a}) + abs(b - {b}) < 1e-12"
    monkeypatch.setenv("CHANGE", one_row if where == "one kept row" else off_the_data)
    if torn:
        interrupted[0].write_bytes(b"")
    assert "another model" in flowshap(f"{FLOW} -o a.flowshap", 1).err


@pytest.mark.parametrize("file", ["tariff.py", "loading.txt"])
def test_a_change_in_a_file_that_the_model_reads_is_refused(rows, flowshap, file):
    Path("tariff.py").write_text("RATE = 1")
    Path("loading.txt").write_text("1")
    Path("scorer.py").write_text(
        Path("scorer.py").read_text() + "import tariff\nPath('loading.txt').read_text()"
    )
    Path("stop").write_text(str(rows["a"][70]))
    errors = []
    for _ in range(2):
        errors.append(flowshap(f"{FLOW} -o a.csv", 1).err)
        del sys.modules["scorer"], sys.modules["tariff"]
        Path(file).write_text(Path(file).read_text() + "0")
    assert "ZeroDivisionError" in errors[0]
    assert f"another {file}, which the model reads" in errors[1]


@pytest.mark.parametrize(
    "command",
    [f"{FLOW} -o a.csv --restart", f"{FLOW} -o b.csv -o link.csv", "report b.flowshap -o a.csv"],
)
def test_an_output_belongs_to_one_run_at_a_time(rows, flowshap, command):
    Path("link.csv").symlink_to("a.csv")
    Path("a.csv.parts").mkdir()
    with claimed([Path("a.csv")], [".csv"]):
        assert "Another run is writing" in flowshap(command, 1).err
        assert Path("a.csv.parts").exists()
        assert Path("a.csv.lock").exists()
    assert not list(Path().glob("*.lock"))


def test_what_a_killed_write_left_is_cleared_and_other_files_are_not(rows, flowshap):
    Path("a.csv.0123abcd.unfinished").touch()
    Path("b.csv.lock").write_text("someone's")
    flowshap(f"{FLOW} --rows :2 -o a.csv -o ./x/../a.csv")
    assert [path.name for path in Path().glob("a.*")] == ["a.csv"]
    assert "b.csv.lock is in the way" in flowshap(f"{FLOW} -o b.csv", 1).err
    assert Path("b.csv.lock").read_text() == "someone's"


def test_a_torn_chunk_is_redone_and_free_options_may_change(interrupted, flowshap):
    interrupted[1].write_bytes(b"")
    Path("rows.csv").rename("moved.csv")
    flowshap(f"{FLOW} --data moved.csv --layout long -o a.flowshap -o a.csv")
    flowshap(f"{FLOW} --data moved.csv --chunk-rows 100 -o whole.flowshap")
    np.testing.assert_allclose(fs.load("a.flowshap").values, fs.load("whole.flowshap").values)


def test_a_folder_that_is_not_ours_is_left_alone(rows, flowshap):
    Path("a.csv.parts").mkdir()
    Path("a.csv.parts/notes.txt").touch()
    assert "in the way" in flowshap(f"{FLOW} --restart -o a.csv", 1).err
    assert Path("a.csv.parts/notes.txt").exists()


def test_a_dask_cluster_gives_the_same_values(rows, flowshap):
    from distributed import Client, LocalCluster

    flowshap(f"{FLOW} -o here.flowshap")
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        flowshap(f"{FLOW} --scheduler {cluster.scheduler_address} -o there.flowshap")
        with Client(cluster) as client:
            counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(counts.values()) >= 5
    np.testing.assert_allclose(fs.load("there.flowshap").values, fs.load("here.flowshap").values)
