"""The command line: a million rows' time and memory, and the cost of starting."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.harness import Table, timed
from benchmarks.workloads import california

ROWS = 1_000_000

GRAPH = """\
Latitude, Longitude -> MedInc
MedInc -> AveRooms -> AveBedrms
"""

# A process's peak starts at its parent's, so a small launcher stands between.
LAUNCHER = """\
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def flowshap(command: str, folder: Path, **environment: str) -> tuple[float, int]:
    """Seconds and peak megabytes."""
    arguments = [sys.executable, "-c", LAUNCHER, sys.executable, "-m", "flowshap", *command.split()]
    seconds, finished = timed(
        lambda: subprocess.run(
            arguments, cwd=folder, env=os.environ | environment, capture_output=True, text=True
        )
    )
    if finished.returncode:
        raise RuntimeError(finished.stderr)
    return seconds, int(finished.stdout) >> (20 if sys.platform == "darwin" else 10)


def write_inputs(data: Path, folder: Path) -> None:
    import xgboost

    model, training, others = california(data)
    model.save_model(folder / "deep.json")
    shallow = xgboost.XGBRegressor(n_estimators=100, max_depth=3, n_jobs=1)
    shallow.fit(training, model.predict(training)).save_model(folder / "shallow.json")
    training.to_csv(folder / "train.csv", index=False)
    (folder / "graph.txt").write_text(GRAPH)
    rows = others.sample(ROWS, replace=True, random_state=0)
    rows += 0.01 * others.std().to_numpy() * np.random.default_rng(0).standard_normal(rows.shape)
    table = pa.Table.from_pandas(rows.round(4), preserve_index=False)
    pyarrow.csv.write_csv(table, folder / "rows.csv")
    pyarrow.parquet.write_table(table, folder / "rows.parquet")


def run(data: Path) -> list[Table]:
    marginal = "explain --model deep.json --background train.csv --approach marginal"
    flow = "flow --model shallow.json --graph graph.txt --background train.csv --background-rows 0"
    large = Table(
        "A million rows through the command line",
        "California housing, resampled with a little noise. Marginal values: 100 XGBoost trees of "
        "depth 6 and 5,000 background rows. Flow: 100 trees of depth 3, a graph of 4 edges and one "
        "background row. Times include starting, reading, checkpoints and writing.",
        ["run", "from", "to", "seconds", "peak MB"],
    )
    start = Table(
        "Starting the command line",
        "Whole processes. `--help` is the best of five.",
        ["command", "seconds", "peak MB"],
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_inputs(data, folder)
        help_command = [sys.executable, "-m", "flowshap", "--help"]
        seconds, _ = timed(lambda: subprocess.run(help_command, capture_output=True), repeats=5)
        start.add("`--help`", seconds, flowshap("--help", folder)[1])
        for label in ("`demo`, with its first compilation", "`demo`, again"):
            start.add(label, *flowshap("demo", folder, NUMBA_CACHE_DIR=str(folder / "compiled")))
        for label, command in (("marginal values", marginal), ("flow", flow)):
            flowshap(f"{command} --data train.csv --rows 0", folder)  # fills the compile cache
            start.add(
                f"{label}, one row", *flowshap(f"{command} --data train.csv --rows 0", folder)
            )
        for label, command, suffix in (
            ("marginal values", marginal, "csv"),
            ("flow, with `--refits 0`", f"{flow} --refits 0", "parquet"),
        ):
            figures = flowshap(f"{command} --data rows.{suffix} -o out.{suffix}", folder)
            large.add(label, suffix, suffix, *figures)
    return [large, start]
