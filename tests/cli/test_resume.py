import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import flowshap as fs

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

    Path("stop").write_text(str(rows["a"][50]))  # so redoing a finished chunk would fail
    assert "Resuming after 60 finished rows" in flowshap(command).err
    for suffix in (".flowshap", ".csv"):
        assert Path(f"a{suffix}").read_bytes() == Path(f"whole{suffix}").read_bytes()
    assert not Path("a.flowshap.parts").exists()


def test_other_inputs_or_settings_are_refused(interrupted, flowshap, monkeypatch):
    def refusal(options=""):
        return flowshap(f"{FLOW} {options} -o a.flowshap", 1).err

    assert "another --seed" in refusal("--seed 1")
    for file, option in [
        ("rows.csv", "--data"),
        ("graph.txt", "--graph"),
        ("scorer.py", "--model"),
    ]:
        text = Path(file).read_text()
        Path(file).write_text(text + "\n")
        assert f"another {option}" in refusal()
        Path(file).write_text(text)
    monkeypatch.setenv("SHIFT", "x")
    assert "another model" in refusal()
    assert all(chunk.exists() for chunk in interrupted)
    assert "Resuming" not in flowshap(f"{FLOW} --restart -o a.flowshap").err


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
