"""What each command does. Cheap checks come first, so that a mistake costs no waiting."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import flowshap as fs
from flowshap.cli import requests
from flowshap.cli.approaches import chosen_approach, typed_approaches
from flowshap.cli.arguments import assignments, flag_of, listed, row_range
from flowshap.cli.chunks import Checkpoints, ChunkedRun
from flowshap.cli.cluster import connected
from flowshap.cli.console import Console, warn
from flowshap.cli.demo import run_demo
from flowshap.cli.forecast import forecast
from flowshap.cli.gap import require_two_groups, write_gap
from flowshap.cli.inputs import ExplainedRows, RunInputs, dialect_of, load_as_trusted, stated_types
from flowshap.cli.losses import WithTarget, require_target
from flowshap.cli.outputs import RESULTS, TABLES, Outputs, claimed, protect
from flowshap.cli.pictures import PICTURES, for_nodes, picture_settings
from flowshap.cli.reasons import write_reasons
from flowshap.cli.requests import View
from flowshap.cli.saved import SavedInputs, given_mechanisms, holding, is_saved, saved_graph
from flowshap.cli.tables import Summary, as_text
from flowshap.cli.text import TEXT_RESULTS, explain_texts, report_texts
from flowshap.errors import FlowshapError
from flowshap.files.data import ColumnSpec, Dataset, infer_together, open_source
from flowshap.files.data.source import Source
from flowshap.files.export import write_table
from flowshap.files.fitted import restored
from flowshap.files.graphs import read_sketch
from flowshap.files.graphs.sketch import Sketch
from flowshap.files.models import Loaded
from flowshap.files.names import Spelling
from flowshap.files.saved import SUFFIX, load_result
from flowshap.graph.settings import DEFAULT_REFITS
from flowshap.models.categories import coded_columns
from flowshap.types import Frame, Name

_Plan = tuple[RunInputs, dict[str, Any], Callable[[], fs.Explainer | fs.FlowExplainer]]
"""The inputs, their files, and the long work of making the explainer."""


def run(request: Any) -> None:
    if isinstance(request, requests.Demo):
        run_demo(Path("flowshap-demo"))
        return
    # The frames carry names for our own matching; such a model takes them in --features' order.
    warnings.filterwarnings("ignore", "X has feature names, but")
    perform, suffixes = _COMMANDS[type(request)]
    out = request.out
    if isinstance(request, requests.Report):
        out = out or [request.result.with_suffix(".html")]
    with claimed(out, suffixes) as paths:
        perform(request, paths, Console(request.quiet))


def _flow(request: requests.Flow, paths: Sequence[Path], console: Console) -> None:
    picture = picture_settings(request, paths)
    outputs = Outputs(paths, request.view, request.layout, console, picture=picture)
    _explain_file(request, *_planned_flow(request, outputs), outputs)


def _planned_flow(request: requests.Flow, outputs: Outputs) -> _Plan:
    given = given_mechanisms(request)
    of_the_fit = {
        "graphs": request.graphs,
        "refits": request.refits,
        "no-thin": request.no_thin or None,
    }
    saved = _saved_graph(request, given, fit=None if request.check else request.fit, **of_the_fit)
    inputs, files = _open(request, outputs.paths, request.graph, request.fit, saved)
    if outputs.picture:
        graph = saved or inputs.graph()
        for_nodes(outputs.picture, [*inputs.columns, *graph.nodes, *graph.groups])
    if request.view is View.paths and (saved or inputs.graph()).is_open:
        raise FlowshapError(
            "The graph leaves some edges open, and each graph that it allows has paths of its own. "
            "Take another --view, or give every edge a direction."
        )

    def build() -> fs.FlowExplainer:
        graph = _fitted_graph(request, inputs, outputs, saved)
        background, options = inputs.background()
        return fs.FlowExplainer(inputs.model, background, graph, **options)

    return inputs, files | _files_of(given, outputs.paths), build


def _saved_graph(
    request: requests.FitsGraph, given: dict[Name, Loaded], **of_the_fit: Any
) -> fs.CausalGraph | None:
    """What --graph names, if that is a saved graph. It settles some options, and if it is fitted
    those `of_the_fit` too."""
    path = next(filter(is_saved, request.graph or ()), None)
    if path is None:
        if given:
            raise FlowshapError("--given is for a saved graph, and --graph names none.")
        return None
    if len(request.graph) > 1:
        raise FlowshapError(
            f"{path} is a saved graph, and so cannot be one of several. Pass the candidates' own "
            "files, here or to `flowshap fit graph`."
        )
    saved = saved_graph(path, given)
    settled: dict[str, Any] = {"mechanisms": request.mechanisms, "ranks": request.ranks or None}
    settled |= {"equivalent": request.equivalent or None} | (of_the_fit if saved.columns else {})
    for option, value in settled.items():
        if value is not None:
            raise FlowshapError(f"{path} was saved with its own --{option}. Leave it out.")
    return saved


def _sketch_of(paths: Sequence[Path], equivalent: bool = False) -> Sketch:
    sketches = list(map(read_sketch, paths))
    for sketch in sketches:
        sketch.equivalent |= equivalent
    return Sketch(candidates=sketches) if len(sketches) > 1 else sketches[0]


def _fitted_graph(
    request: requests.Flow, inputs: RunInputs, outputs: Outputs, saved: fs.CausalGraph | None
) -> fs.CausalGraph:
    if saved and saved.columns and not request.check:
        return saved
    graph = saved or inputs.graph(str(request.mechanisms or "auto"), request.ranks)
    rows, weights = inputs.fitting_rows()
    if len(rows) == 1 and not graph.fitted:
        raise FlowshapError("One row is too few to fit the graph on. Give more with --fit FILE.")
    coded = {*inputs.categorical, *coded_columns(inputs.model, inputs.features)}
    categorical = [name for name in graph.nodes if name in coded]
    if request.check:
        found = graph.check(rows, categorical=categorical, seed=request.seed)
        outputs.report_settings["check"] = found
        print(found, end="\n\n")
    if graph.columns:
        return graph
    return _fitted(graph, rows, request, outputs.console, categorical=categorical, weights=weights)


def _fitted(
    graph: fs.CausalGraph,
    rows: Frame,
    request: requests.Flow | requests.FitGraph,
    console: Console,
    **settings: Any,
) -> fs.CausalGraph:
    console.say(f"Fitting the graph on {len(rows):,} rows")
    refits = DEFAULT_REFITS if request.refits is None else request.refits
    settings |= {"seed": request.seed, "graphs": request.graphs, "thin": not request.no_thin}
    return graph.fit(rows, refits=refits, **settings)


def _explain(request: requests.Explain, paths: Sequence[Path], console: Console) -> None:
    require_target(request.loss, request.target)
    outputs = Outputs(paths, View.edges, request.layout, console)
    _explain_file(request, *_planned_explain(request, outputs), outputs)


def _planned_explain(request: requests.Explain, outputs: Outputs) -> _Plan:
    inputs, files = _open(request, outputs.paths, _order_file(request))
    players, approach = _players(request, inputs), chosen_approach(request, inputs.spell)

    players |= {"loss": request.loss, "interactions": request.interactions}
    for option in ("background", "background_rows", "background_sample", "weights"):
        if approach == "tree_path" and getattr(request, option) is not None:
            flag = flag_of(option)
            raise FlowshapError(f"--approach tree_path takes no background. Leave {flag} out.")

    def build() -> fs.Explainer:
        if approach == "tree_path":
            return fs.Explainer(inputs.model, approach=approach, **players, **inputs.options())
        background, options = inputs.background()
        outputs.console.say(f"Preparing on {len(background):,} background rows")
        return fs.Explainer(inputs.model, background, approach=approach, **players, **options)

    return inputs, files, build


def _fit_explainer(
    request: requests.FitFlow | requests.FitExplain, paths: Sequence[Path], console: Console
) -> None:
    """Its options are some of those of the command that it prepares for."""
    outputs = Outputs(paths, View.edges, requests.TableLayout.wide, console)
    if isinstance(request, requests.FitFlow):
        *_, build = _planned_flow(requests.Flow(**vars(request)), outputs)
    else:
        *_, build = _planned_explain(requests.Explain(**vars(request)), outputs)
    explainer = build()
    for path in paths:
        explainer.save(path)
        console.say(f"Wrote {path}, which holds the background's rows")


def _fit_graph(request: requests.FitGraph, paths: Sequence[Path], console: Console) -> None:
    sketch = _sketch_of(request.graph, request.equivalent)
    source = open_source(request.data, sketch.names)
    protect([*request.graph, source.path], paths)
    spell = Spelling(source.names).of  # as a model that was trained on the file will have them
    graph = sketch.respelt(spell).graph(str(request.mechanisms or "auto"), request.ranks)
    weights = [spell(request.weights)] if request.weights else []
    data, categorical = _graph_data(request, source, graph.nodes, weights)
    rows = data.read()
    own = rows[weights[0]].to_numpy() if weights else None
    graph = _fitted(graph, rows, request, console, categorical=categorical, weights=own)
    print(as_text(graph.scores, index=False))
    for path in paths:
        graph.save(path)
        console.say(f"Wrote {path}")


def _apply(request: requests.Apply, paths: Sequence[Path], console: Console) -> None:
    given, picture = given_mechanisms(request), picture_settings(request, paths)
    inputs = SavedInputs(request, given)
    if request.view is not View.edges and "graph" not in inputs.saved.arguments:
        raise FlowshapError(f"--view is for flows, and {request.explainer} credits features.")
    require_target(inputs.saved.arguments.get("loss"), request.target)
    read = {"explainer": inputs.file, "data": inputs.source.path}
    files = _files(inputs.loaded, read, [inputs.source.sheet], paths) | _files_of(given, paths)
    options = {"n_jobs": request.n_jobs, "tol": request.tol, "budget": request.budget}
    explainer = restored(
        inputs.saved, inputs.file, inputs.loaded.model, options | {"progress": False}
    )
    outputs = Outputs(paths, request.view, request.layout, console, picture=picture)
    _explain_file(request, inputs, files, lambda: explainer, outputs)


def _gap(request: requests.Gap, paths: Sequence[Path], console: Console) -> None:
    require_target(request.loss, request.target)
    require_two_groups(request)
    picture = picture_settings(request, paths)
    given = given_mechanisms(request)
    graph = _saved_graph(request, given)
    inputs, _ = _open(request, paths, request.graph or (), saved=graph)
    _files_of(given, paths)
    if request.graph and graph is None:
        graph = inputs.graph(str(request.mechanisms or "auto"), request.ranks)
    nodes = None if graph is None else [*inputs.columns, *graph.nodes, *graph.groups]
    for_nodes(picture, None if request.through else nodes)
    outputs = Outputs(paths, request.view, requests.TableLayout.long, console, picture=picture)
    write_gap(request, inputs, graph, outputs)


def _reasons(request: requests.Reasons, paths: Sequence[Path], console: Console) -> None:
    inputs, _ = _open(request, paths, _order_file(request))
    write_reasons(request, inputs, _players(request, inputs), paths, console)


def _compare(request: requests.Compare, paths: Sequence[Path], console: Console) -> None:
    inputs, _ = _open(request, paths, _order_file(request))
    players = _players(request, inputs)
    scored, approaches = inputs.rows, typed_approaches(request.approach, request) or None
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
        options["progress"] = console.progress
        with on_cluster():
            table = fs.compare(inputs.model, rows, background, approaches, **players, **options)
    print(as_text(table, index=False))
    _write_each(paths, table, lambda path: fs.plots.save_picture(table, path), console)


def _check(request: requests.Check, paths: Sequence[Path], console: Console) -> None:
    picture = picture_settings(request, paths)
    graph = _sketch_of(request.graph).graph(request.mechanisms.value, request.ranks)
    source = open_source(request.data, graph.nodes)
    protect([*request.graph, source.path], paths)
    data, categorical = _graph_data(request, source, graph.nodes)
    console.say(f"Checking the graph on {data.n_rows:,} rows")
    found = graph.check(
        data.read(), alpha=request.alpha, categorical=categorical, seed=request.seed
    )
    print(found)
    _write_each(paths, found.missing_edges, partial(graph.plot, **picture), console)


def _graph_data(
    request: requests.ReadsData, source: Source, nodes: Sequence[Name], weights: Sequence[Name] = ()
) -> tuple[Dataset, list[Name]]:
    """The nodes' columns where no model says how to read them, and those that hold codes."""
    categorical = [Spelling(nodes).of(name) for name in listed(request.categorical)]
    expected = dict.fromkeys(categorical, ColumnSpec("codes")) | stated_types(request, nodes)
    extra = {name: ColumnSpec("weights") for name in weights if name not in nodes}
    (data,) = infer_together([(source, [*nodes, *extra])], expected | extra, dialect_of(request))
    return data, categorical


def _report(request: requests.Report, paths: Sequence[Path], console: Console) -> None:
    protect([request.result], paths)
    picture = picture_settings(request, paths)
    result = load_result(holding(request.result, "result"))
    if request.view is not View.edges and not isinstance(result, fs.FlowExplanation):
        raise FlowshapError(f"--view is for flows, and {request.result} credits features.")
    extras = {
        "reasons": request.reasons and request.reasons.value,
        "output_names": listed(request.output_names) or None,
    }
    is_text = isinstance(result, fs.TextExplanation | fs.TextExplanations)
    if any(extras.values()) and (is_text or all(p.suffix.lower() != ".html" for p in paths)):
        raise FlowshapError("--reasons and --output-names are for a table's report: -o FILE.html.")
    if is_text:
        report_texts(request, result, paths, console)
        return
    rows = row_range(request.rows, result.n_rows, request.result)
    if len(rows) < result.n_rows:
        result = result.rows(slice(rows.start, rows.stop))
    settings = {"title": request.title, "max_rows": request.max_rows, **extras}
    outputs = Outputs(paths, request.view, request.layout, console, settings, picture)
    outputs.show(result, request.top)


_COMMANDS: dict[type, tuple[Callable[..., None], Sequence[str]]] = {
    requests.Flow: (_flow, RESULTS),
    requests.Explain: (_explain, RESULTS),
    requests.Gap: (_gap, RESULTS),
    requests.Reasons: (_reasons, TABLES),
    requests.Forecast: (forecast, RESULTS),
    requests.Text: (explain_texts, TEXT_RESULTS),
    requests.Compare: (_compare, TABLES + PICTURES),
    requests.Check: (_check, TABLES + PICTURES),
    requests.Report: (_report, RESULTS),
    requests.FitGraph: (_fit_graph, (SUFFIX,)),
    requests.FitFlow: (_fit_explainer, (SUFFIX,)),
    requests.FitExplain: (_fit_explainer, (SUFFIX,)),
    requests.Apply: (_apply, RESULTS),
}
"""Each with the files that it can write."""


def _open(
    request: requests.UsesModel,
    paths: Sequence[Path],
    graphs: Sequence[Path],
    fit: str | None = None,
    saved: fs.CausalGraph | None = None,
) -> tuple[RunInputs, dict[str, Any]]:
    """The inputs, and by option the files that they come from."""
    sketch, described = None, saved.columns if saved else ()
    if saved:
        learnt = saved.measured_nodes
        sketch = Sketch(dict.fromkeys([column.name for column in described] or learnt))
    elif graphs:
        sketch = _sketch_of(graphs, isinstance(request, requests.FitsGraph) and request.equivalent)
        sketch.graph()  # a cycle is refused before a model library is imported
    loaded = load_as_trusted(request.model, request)
    inputs = RunInputs(request, loaded, sketch, fit, described)
    named = {f"graph {n}" if n > 1 else "graph": p.expanduser() for n, p in enumerate(graphs, 1)}
    read = {**inputs.files, "graph": None, **named}
    return inputs, _files(loaded, read, inputs.sheets.values(), paths)


def _files(
    loaded: Loaded, read: Mapping[str, Path | None], sheets: Iterable[Any], paths: Sequence[Path]
) -> dict[str, Any]:
    """Refuses to write over any of them."""
    files = {"model": loaded.file, **read}
    files |= {f"{name}, which the model reads": file for name, file in loaded.also_read.items()}
    protect(files.values(), paths)
    return files | {"sheet": tuple(sheets), "model name": loaded.name}


def _files_of(given: Mapping[Name, Loaded], paths: Sequence[Path]) -> dict[str, Any]:
    files = {f"mechanism of {node}": loaded.file for node, loaded in given.items()}
    protect(files.values(), paths)
    return files


def _explain_file(
    request: requests.WritesRows,
    inputs: ExplainedRows,
    files: dict[str, Any],
    build: Callable[[], fs.Explainer | fs.FlowExplainer],
    outputs: Outputs,
) -> None:
    checkpoints = Checkpoints(request, outputs.paths[0], files) if outputs.paths else None
    summary = Summary(outputs.view)
    with connected(request.scheduler) as on_cluster:
        outputs.console.say(f"Reading {request.data}")
        n_rows = len(inputs.rows)
        built: Any = build()
        explainer = built if inputs.target is None else WithTarget(built, inputs.target)
        run = ChunkedRun(explainer, on_cluster, inputs, checkpoints)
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


def _order_file(request: requests.HasPlayers) -> list[Path]:
    return [request.asymmetric] if request.asymmetric else []


def _players(request: requests.HasPlayers, inputs: RunInputs) -> dict[str, Any]:
    """The `groups` and `order` arguments."""
    typed = assignments(request.group, "--group", "a name and members: weather=temp,hum")
    groups: dict[Name, list[Name]] = {
        name: [*map(inputs.spell, listed([members]))] for name, members in typed.items()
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
