"""How long the plots take to write, and the report to write and open."""

import re
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import flowshap as fs
from benchmarks.harness import Table, timed
from examples import nhanes
from tests.reporting.chromium import find_chromium, launched


def run(data: Path) -> list[Table]:
    features, survival = nhanes.load(data)
    filled = features.fillna(features.mean())
    model, graph = nhanes.cox_model(features, survival), nhanes.fitted_graph(filled)
    flow = fs.explain_flow(model, filled, filled.iloc[[0]], graph, output="raw", progress=False)
    with TemporaryDirectory() as folder:
        return [plots(flow, Path(folder)), reports(flow, Path(folder))]


def plots(flow: fs.FlowExplanation, folder: Path) -> Table:
    note = "NHANES. Drawing and writing a PNG file; the best of three runs."
    table = Table("Plots", note, ["plot", "rows", "seconds"])
    direct = flow.direct()
    results = {"flow": flow[38], "waterfall": direct[38], "force": direct[38]}
    for name, result in (
        results | dict.fromkeys(["bar", "beeswarm", "scatter", "heatmap"], direct)
    ).items():
        seconds, _ = timed(partial(getattr(fs.plots, name), result, folder / "plot.png"), 3)
        table.add(name, len(result), seconds)
    return table


def reports(flow: fs.FlowExplanation, folder: Path) -> Table:
    note = (
        "The NHANES flow. Opening is the first load in a new tab of headless Chromium, until the "
        "page is drawn. The summary covers all rows, and as many as fit are embedded."
    )
    table = Table(
        "The report", note, ["rows", "embedded", "MB", "seconds to write", "seconds to open"]
    )
    for n_rows in (1_000, len(flow)):
        seconds, path = timed(partial(fs.report, flow[:n_rows], folder / "report.html"))
        held = re.search(r"holds the data of ([\d,]+)", path.read_text("utf-8"))[1]
        table.add(n_rows, held, path.stat().st_size / 1e6, seconds, seconds_to_open(path))
    return table


def seconds_to_open(path: Path) -> float | str:
    chromium = find_chromium()
    if chromium is None:
        return "no Chromium"
    with launched(chromium) as browser:
        page = browser.new_page(offline=True)
        page.goto(path.as_uri())
        drawn = "new Promise(done => requestAnimationFrame(() => done(performance.now())))"
        return page.evaluate(drawn) / 1000
