"""Workers, clusters, interruptions and installs."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import joblib
import numpy as np
import pytest

import flowshap as fs
from tests.test_rules import METHODS, ROOT, assert_alike, in_small_chunks, people, risk


@pytest.fixture(scope="module")
def client():
    from distributed import Client, LocalCluster

    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "worker_dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        Client(cluster) as client,
    ):
        yield client


class Witness:
    """A model that leaves a file for each process that unpacks it, and may kill one of them."""

    def __init__(self, folder, deadly=False):
        self.folder, self.deadly, self.home, self.calls = folder, deadly, os.getpid(), 0

    def __setstate__(self, state):
        vars(self).update(state, calls=0)
        with (self.folder / f"{os.getpid()}.worker").open("a") as log:
            log.write("unpacked\n")

    def __call__(self, X):
        self.calls += 1
        if self.deadly and os.getpid() != self.home and self.calls == 2:
            try:
                (self.folder / "killed").touch(exist_ok=False)
            except FileExistsError:
                return risk(X)
            os.kill(os.getpid(), signal.SIGKILL)
        return risk(X)


def witnessed(folder, deadly=False, **options):
    model = Witness(folder, deadly)
    return in_small_chunks(
        fs.Explainer(model, people(), approach="marginal", method="sampled", tol=0.05, **options)
    )


def test_a_dask_cluster_gives_the_same_values(client):
    for make in METHODS.values():
        explainer = in_small_chunks(make(people()))
        with joblib.parallel_config(backend="dask"):
            result = explainer(people()[:12])
        assert_alike(result, make(people(), n_jobs=1)(people()[:12]))


def test_a_backend_that_cannot_stream_gives_the_same_values():
    """In a fresh process, as this backend forks."""
    code = """
        import joblib, numpy as np, flowshap as fs
        from flowshap.sampling.parallel import map_chunks

        rows = np.arange(12.0).reshape(6, 2)
        if __name__ == "__main__":
            with joblib.parallel_config(backend="multiprocessing", n_jobs=2):
                result = fs.explain(lambda r: r @ [1, 2], rows, rows, approach="marginal")
                assert list(map_chunks(lambda n: -n, range(150), 2, False)) == [*range(0, -150, -1)]
            np.testing.assert_allclose(result.values, (rows - rows.mean(axis=0)) * [1, 2])
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(code)], check=True)


@pytest.mark.parametrize("deadly", [False, True])
@pytest.mark.parametrize("backend", ["loky", "dask"])
def test_each_worker_unpacks_the_model_once_and_may_die(request, tmp_path, backend, deadly):
    if backend == "dask":
        request.getfixturevalue("client").wait_for_workers(2)
    explainer = witnessed(tmp_path, deadly, n_jobs=2)
    with joblib.parallel_config(backend=backend):
        result = explainer(people()[:60])
    assert_alike(result, witnessed(tmp_path, n_jobs=1)(people()[:60]))
    assert (tmp_path / "killed").exists() == deadly
    assert {log.read_text() for log in tmp_path.glob("*.worker")} == {"unpacked\n"}


def python(code, **settings):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **settings
    )


@pytest.mark.parametrize("model", ["trees()", "risk"])
def test_ctrl_c_stops_work_that_would_take_hours(model):
    process = python(
        f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        from tests.test_rules import *
        endless = dict(method="sampled", tol=0, budget=10**9)
        flow({model}, people(), n_jobs=2, progress=True, **endless)(people())
        """,
        cwd=ROOT,
    )
    try:
        while "%" not in process.stderr.read(1):
            assert process.poll() is None
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(4)
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
    finally:
        process.kill()


def test_an_install_with_nowhere_to_cache_works(tmp_path):
    package = shutil.copytree(
        Path(fs.__file__).parent,
        tmp_path / "flowshap",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    # Permissions do not bind root, so plain files stand where the cache folders would go.
    for folder in [package, *(path for path in package.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    environment = {
        k: v for k, v in os.environ.items() if k not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")
    }
    process = python(
        """
        import numpy as np, flowshap as fs
        flow = fs.explain_flow(lambda X: X.sum(axis=1), [1, 2], np.zeros(2), [], method="sampled")
        print(fs.__file__, flow.values.tolist())
        """,
        cwd=tmp_path,
        env=environment | {"HOME": str(tmp_path / "home")},
    )
    assert process.communicate()[0].split(maxsplit=1) == [
        str(package / "__init__.py"),
        "[[1.0, 2.0]]\n",
    ]


def test_the_warning_of_a_spent_budget_points_at_the_callers_line():
    rows = np.random.default_rng(0).normal(size=(400, 12))
    settings = {"approach": "marginal", "tol": 1e-9, "budget": 6000}
    with pytest.warns(fs.FlowshapWarning, match="used up budget") as caught:
        fs.explain(lambda X: np.sin(X).prod(axis=1), rows[:1], rows, **settings)
    assert caught.pop(fs.FlowshapWarning).filename == __file__
