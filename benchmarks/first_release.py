"""`explain` and `explain_flow` at `tol=0.01`, beside the first release at that `tol`."""

import io
import json
import os
import pickle
import subprocess
import sys
import tarfile
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

from benchmarks.defaults import JOBS, Job
from benchmarks.harness import Table, ratio
from benchmarks.manual import ROOT

FIRST_RELEASE, ROWS = "9adc431", 64
DATA = "Adult", "NHANES", "bikes", "credit *", "serum *"


def times(source: Path, job: Job) -> dict[str, list[float]]:
    """By call, the seconds and the share that converged, in a process that imports `source`."""
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("first_release_job.py")],
        input=pickle.dumps((job.model, job.rows[-8:], job.rows[:ROWS], job.background, job.causes)),
        env=os.environ | threads | {"PYTHONPATH": str(source)},
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(done.stdout)


def run(data: Path) -> list[Table]:
    table = Table(
        "At `tol=0.01`, beside 0.1.0",
        f"A reused explainer's time for {ROWS} new rows of the default jobs, on one thread. Both "
        "get a budget of 5 million, so that neither saves time by giving up on a row. Only today's "
        "flows have refits. 0.1.0 is read from the git history.",
        ["call", "data", "0.1.0, ms per row", "converged", "now", "converged now", "faster by"],
    )
    archive = subprocess.check_output(["git", "archive", FIRST_RELEASE, "src"], cwd=ROOT)
    with TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
        sources = Path(folder) / "src", ROOT / "src"
        runs = {name: [times(source, JOBS[name](data)) for source in sources] for name in DATA}
    for call in ("explain", "explain_flow"):
        gains = []
        for name, (first, now) in runs.items():
            (before, were_done), (after, done) = first[call], now[call]
            gains.append(before / after)
            cells = 1000 * before / ROWS, f"{were_done:.0%}", 1000 * after / ROWS, f"{done:.0%}"
            table.add(call, name, *cells, ratio(before, after))
        table.add(call, "**geometric mean**", *[None] * 4, ratio(geometric_mean(gains), 1))
    return [table]
