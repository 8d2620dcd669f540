"""What each command does. Cheap checks come first, so that a mistake costs no waiting."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import flowshap as fs
from flowshap.cli import requests
from flowshap.cli.chunks import Checkpoints, ChunkedRun
from flowshap.cli.cluster import connected
from flowshap.cli.console import Console, warn
from flowshap.cli.demo import run_demo
from flowshap.cli.inputs import RunInputs, dialect_of, listed, row_range, stated_types
from flowshap.cli.outputs import PICTURES, RESULTS, TABLES, Outputs, claimed, protect
from flowshap.cli.requests import View
from flowshap.cli.tables import Summary, as_text
from flowshap.errors import FlowshapError, require_distinct
from flowshap.files.data import ColumnSpec, infer_together, open_source
from flowshap.files.export import write_table
from flowshap.files.graphs import read_sketch
from flowshap.files.models import load_model
from flowshap.files.names import Spelling
from flowshap.files.saved import load_result
from flowshap.models.categories import coded_columns
from flowshap.types import Frame, Name


def run(request: Any) -> None:
    if isinstance(request, requests.Demo):
        run_demo(Path("flowshap-demo"))
        return
    perform, suffixes = _COMMANDS[type(request)]
    out = request.out
    if isinstance(request, requests.Report):
        out = out or [request.result.with_suffix(".html")]
    with claimed(out, suffixes) as paths:
        perform(request, paths, Console(request.quiet))


def _flow(request: requests.Flow, paths: Sequence[Path], console: Console) -> None:
    inputs, files = _open(request, paths, request.graph, request.fit)
    outputs = Outputs(paths, request.view, request.layout, console)

    def build() -> fs.FlowExplainer:
        graph = _fitted_graph(request, inputs, outputs)
        background, options = inputs.background()
        return fs.FlowExplainer(inputs.model, background, graph, **options)

    _explain_file(request, inputs, files, build, outputs)


def _fitted_graph(request: requests.Flow, inputs: RunInputs, outputs: Outputs) -> fs.CausalGraph:
    graph = inputs.graph(request.mechanisms.value, request.ranks)
    rows, weights = inputs.fitting_rows()
    if len(rows) == 1 and not graph.fitted:
        raise FlowshapError("One row is too few to fit the graph on. Give more with --fit FILE.")
    outputs.console.say(f"Fitting the graph on {len(rows):,} rows")
    coded = {*inputs.categorical, *coded_columns(inputs.model, inputs.features)}
    categorical = [name for name in graph.nodes if name in coded]
    if request.check:
        found = graph.check(rows, categorical=categorical, seed=request.seed)
        outputs.report_settings["check"] = found
        print(found, end="\n\n")
    return graph.fit(
        rows, categorical=categorical, weights=weights, seed=request.seed, refits=request.refits
    )


def _explain(request: requests.Explain, paths: Sequence[Path], console: Console) -> None:
    inputs, files = _open(request, paths, request.asymmetric)
    players = _players(request, inputs)

    def build() -> fs.Explainer:
        background, options = inputs.background()
        console.say(f"Preparing on {len(background):,} background rows")
        return fs.Explainer(
            inputs.model, background, approach=request.approach, **players, **options
        )

    _explain_file(
        request, inputs, files, build, Outputs(paths, View.edges, request.layout, console)
    )


def _compare(request: requests.Compare, paths: Sequence[Path], console: Console) -> None:
    inputs, _ = _open(request, paths, request.asymmetric)
    players = _players(request, inputs)
    scored = inputs.rows
    if inputs.shares_file:
        held = row_range(request.background_rows, inputs.data.n_rows, request.data)
        if max(scored.start, held.start) < min(scored.stop, held.stop):
            raise FlowshapError(
                "Rows that are in the background would flatter the approaches that memorise. Give "
                "another --background, or split the file: --rows :200 --background-rows 200:"
            )
    with connected(request.scheduler) as on_cluster:
        background, options = inputs.background()
        rows = inputs.labelled(inputs.data.cursor().take(scored))
        console.say(f"Scoring on {len(rows):,} rows")
        options["progress"] = False if request.quiet else None
        with on_cluster():
            approaches = listed(request.approach) or None
            table = fs.compare(inputs.model, rows, background, approaches, **players, **options)
    print(as_text(table, index=False))
    _write_each(paths, table, lambda path: fs.plots.save_picture(table, path), console)


def _check(request: requests.Check, paths: Sequence[Path], console: Console) -> None:
    graph = fs.read_graph(request.graph, mechanisms=request.mechanisms.value, ranks=request.ranks)
    source = open_source(request.data, graph.nodes)
    protect([request.graph, source.path], paths)
    categorical = [Spelling(graph.nodes).of(name) for name in listed(request.categorical)]
    expected = dict.fromkeys(categorical, ColumnSpec("codes")) | stated_types(request, graph.nodes)
    (data,) = infer_together([(source, graph.nodes)], expected, dialect_of(request))
    console.say(f"Checking the graph on {data.n_rows:,} rows")
    found = graph.check(
        data.read(), alpha=request.alpha, categorical=categorical, seed=request.seed
    )
    print(found)
    _write_each(paths, found.missing_edges, graph.plot, console)


def _report(request: requests.Report, paths: Sequence[Path], console: Console) -> None:
    protect([request.result], paths)
    result = load_result(request.result)
    if request.view is not View.edges and not isinstance(result, fs.FlowExplanation):
        raise FlowshapError(f"--view is for flows, and {request.result} credits features.")
    rows = row_range(request.rows, result.n_rows, request.result)
    if len(rows) < result.n_rows:
        result = result.rows(slice(rows.start, rows.stop))
    settings = {"title": request.title, "max_rows": request.max_rows}
    outputs = Outputs(paths, request.view, request.layout, console, settings)
    outputs.check_size(result, result.n_rows)
    summary = Summary(request.view)
    summary.add(result)
    print(summary.text(request.top), flush=True)
    outputs.write(lambda: iter([result]), summary.coverage.has_intervals)


_COMMANDS: dict[type, tuple[Callable[..., None], Sequence[str]]] = {
    requests.Flow: (_flow, RESULTS),
    requests.Explain: (_explain, RESULTS),
    requests.Compare: (_compare, TABLES + PICTURES),
    requests.Check: (_check, TABLES + PICTURES),
    requests.Report: (_report, RESULTS),
}
"""Each with the files that it can write."""


def _open(
    request: requests.UsesModel, paths: Sequence[Path], graph: Path | None, fit: str | None = None
) -> tuple[RunInputs, dict[str, Any]]:
    """The inputs, and by option the files that they come from."""
    sketch = None if graph is None else read_sketch(graph)
    if sketch is not None:
        sketch.graph()  # a cycle is refused before a model library is imported
    loaded = load_model(request.model, request.run_pickle_code, request.trust or ())
    # The frames carry names for our own matching; such a model takes them in --features' order.
    warnings.filterwarnings("ignore", "X has feature names, but")
    inputs = RunInputs(request, loaded, sketch, fit)
    files = {"model": loaded.file, **inputs.files, "graph": graph and graph.expanduser()}
    files |= {f"{name}, which the model reads": file for name, file in loaded.also_read.items()}
    protect(files.values(), paths)
    return inputs, files | {"sheet": tuple(inputs.sheets.values()), "model name": loaded.name}


def _explain_file(
    request: requests.Explains,
    inputs: RunInputs,
    files: dict[str, Any],
    build: Callable[[], fs.Explainer | fs.FlowExplainer],
    outputs: Outputs,
) -> None:
    checkpoints = Checkpoints(request, outputs.paths[0], files) if outputs.paths else None
    summary = Summary(outputs.view)
    with connected(request.scheduler) as on_cluster:
        outputs.console.say(f"Reading {request.data}")
        n_rows = len(inputs.rows)
        run = ChunkedRun(build(), on_cluster, inputs, checkpoints)
        for chunk in run.chunks(request.chunk_rows, lambda one: outputs.check_size(one, n_rows)):
            summary.add(chunk)
    if summary.n_unfinished:
        warn(
            f"{summary.n_unfinished:,} of {n_rows:,} rows used up their budget before reaching "
            "the tolerance; their errors still hold. Raise --budget or --tol."
        )
    if checkpoints:
        outputs.write(checkpoints.chunks, summary.coverage.has_intervals)
        checkpoints.discard()
    print(summary.text(request.top))


def _players(request: requests.HasPlayers, inputs: RunInputs) -> dict[str, Any]:
    """The `groups` and `order` arguments."""
    parts = [text.partition("=") for text in request.group or ()]
    for name, _, members in parts:
        if not name.strip() or not listed([members]):
            raise FlowshapError(f"--group {name!r} needs a name and members: weather=temp,hum")
    require_distinct((name.strip() for name, _, _ in parts), "--group")
    groups: dict[Name, list[Name]] = {
        name.strip(): [*map(inputs.spell, listed([members]))] for name, _, members in parts
    }
    if request.owen:
        if request.asymmetric or not groups:
            raise FlowshapError("--owen needs --group, and does not combine with --asymmetric.")
        return {"order": fs.Owen(groups)}
    order = fs.Asymmetric(inputs.graph()) if request.asymmetric else None
    return {"groups": groups or None, "order": order}


def _write_each(
    paths: Sequence[Path], table: Frame, draw: Callable[[Path], Any], console: Console
) -> None:
    for path in paths:
        if path.suffix.lower() in TABLES:
            write_table([table], path)
        else:
            draw(path)
        console.say(f"Wrote {path}")
