"""Saved explainers: what a service waits for in a new process."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import flowshap as fs
from benchmarks.harness import Table
from examples import adult

SERVICE = """\
import json, sys, time
import lightgbm, pandas
model, rows = lightgbm.Booster(model_file="model.txt"), pandas.read_parquet("rows.parquet")
clock = [time.process_time()]
import flowshap as fs
explainer = fs.load(sys.argv[1], model=model, n_jobs=1)
clock.append(time.process_time())
for _ in range(2):
    values = explainer(rows).values
    clock.append(time.process_time())
print(json.dumps([[b - a for a, b in zip(clock, clock[1:])], values.tolist()]))
"""


def run(data: Path) -> list[Table]:
    import lightgbm

    features, income = adult.load(data)
    features = features.astype(dict.fromkeys(features.select_dtypes(exclude="number"), "category"))
    model = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(features, income).booster_
    row, few = features[:1], features[-100:]
    graph = fs.CausalGraph(adult.causes(list(features)))
    table = Table(
        "Saved explainers",
        f"LightGBM's probability on Adult's {len(features):,} rows, in seconds of one core. They "
        "are the background, or for the flow the rows that its graph is fitted on, with 100 as the "
        "background. A new process that holds the model imports flowshap, loads the file, and "
        "explains one row twice. Kernels are already compiled. The last column is the largest "
        "difference from the values in the process that saved the file.",
        ["explainer", "fit", "save", "file, MB", "import and load", "first row", "again", "gap"],
    )
    makers = {
        "default": lambda: fs.Explainer(model, features),
        "marginal": lambda: fs.Explainer(model, features, approach="marginal"),
        "flow": lambda: fs.FlowExplainer(model, few, graph.fit(features)),
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model.save_model(folder / "model.txt")
        row.to_parquet(folder / "rows.parquet")
        for title, make in makers.items():
            path, start = folder / f"{title}.flowshap", time.process_time()
            explainer, fitted = make(), time.process_time()
            explainer.save(path)
            own = fitted - start, time.process_time() - fitted, path.stat().st_size / 1e6
            expected = explainer(row).values
            command = [sys.executable, "-c", SERVICE, path]
            printed = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout
            seconds, values = json.loads(printed)
            table.add(title, *own, *seconds, float(abs(expected - values).max()))
    return [table]
