"""`flowshap demo`: the whole job on data that comes with scikit-learn."""

from functools import partial
from pathlib import Path

import flowshap as fs
from flowshap.cli.console import Console
from flowshap.cli.outputs import RESULTS, Outputs, claimed
from flowshap.cli.requests import TableLayout, View
from flowshap.cli.tables import Summary

_NAMES = {
    "age": "Age",
    "sex": "Sex",
    "bmi": "BMI",
    "bp": "Blood pressure",
    "s2": "LDL",
    "s3": "HDL",
    "s5": "Log triglycerides",
    "s6": "Glucose",
}

_GRAPH = """\
# A plausible graph, for illustration only. It is not medical knowledge.
Age -> BMI, Blood pressure, Lipids, Glucose
Sex -> Blood pressure, Lipids
BMI -> Blood pressure, Lipids, Glucose
group Lipids: LDL, HDL, Log triglycerides
"""

_EXPLAINED_ROWS = 40
_BACKGROUND_ROWS = 50
_PATIENT = 0


def run_demo(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    names = ("flow.svg", "flow.png", "flow.csv", "flow.flowshap", "report.html")
    with claimed([folder / name for name in names], RESULTS) as paths:
        _explain_diabetes(paths, Console())


def _explain_diabetes(paths: list[Path], console: Console) -> None:
    from sklearn.datasets import load_diabetes
    from sklearn.ensemble import HistGradientBoostingRegressor

    console.say("Training a model of how diabetes progresses in a year (Efron et al., 2004)")
    columns, progression = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    patients = columns[list(_NAMES)].rename(columns=_NAMES)
    training = patients[_EXPLAINED_ROWS:]
    model = HistGradientBoostingRegressor(max_depth=3, max_iter=60, random_state=0)
    model.fit(training, progression[_EXPLAINED_ROWS:])

    console.say("Fitting the causal graph and crediting its edges (the first run compiles, too)")
    graph = fs.read_graph(_GRAPH).fit(training)
    background = training.sample(_BACKGROUND_ROWS, random_state=0)
    flow = fs.explain_flow(model, patients[:_EXPLAINED_ROWS], background, graph)

    patient, summary = flow[[_PATIENT]], Summary(View.edges)
    summary.add(patient)
    print(f"Patient {_PATIENT}, against the average patient:", summary.text(top=10), sep="\n")
    print(flush=True)
    settings = {"check": graph.check(training), "title": "Diabetes progression: a flowshap demo"}
    for files, shown, own in ((paths[:2], patient, {}), (paths[2:], flow, settings)):
        outputs = Outputs(files, View.edges, TableLayout.wide, console, own)
        outputs.write(partial(iter, [shown]), summary.coverage.has_intervals)
    console.say(
        f"Open {paths[-1].resolve().as_uri()}#row={_PATIENT} to explore it, and the others."
    )
