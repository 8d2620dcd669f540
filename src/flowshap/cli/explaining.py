"""`flowshap flow`, `explain` and `apply`, and saving an explainer with `flowshap fit`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import flowshap as fs
from flowshap.cli import requests
from flowshap.cli.approaches import chosen_approach, chosen_players, order_file
from flowshap.cli.arguments import flag_of
from flowshap.cli.chunks import Checkpoints, ChunkedRun
from flowshap.cli.cluster import connected
from flowshap.cli.console import Console, warn
from flowshap.cli.graphs import check_for_report, coded_nodes, fit_as_asked
from flowshap.cli.inputs import ExplainedRows, RunInputs
from flowshap.cli.losses import WithTarget, require_target
from flowshap.cli.opening import files_read, mechanism_files, open_inputs
from flowshap.cli.outputs import Outputs
from flowshap.cli.pictures import for_nodes, picture_settings
from flowshap.cli.requests import View
from flowshap.cli.saved import SavedInputs, given_mechanisms, saved_graph_of
from flowshap.cli.tables import Summary
from flowshap.errors import FlowshapError
from flowshap.files.fitted import restored

_Plan = tuple[RunInputs, dict[str, Any], Callable[[], fs.Explainer | fs.FlowExplainer]]
"""The inputs, their files, and the long work of making the explainer."""


def run_flow(request: requests.Flow, paths: Sequence[Path], console: Console) -> None:
    picture = picture_settings(request, paths)
    outputs = Outputs(
        paths, request.view, request.layout, console, {"title": request.title}, picture
    )
    _explain_file(request, *_planned_flow(request, outputs), outputs)


def _planned_flow(request: requests.Flow, outputs: Outputs) -> _Plan:
    given = given_mechanisms(request)
    of_the_fit = {
        "graphs": request.graphs,
        "refits": request.refits,
        "no-thin": request.no_thin or None,
    }
    saved = saved_graph_of(request, given, fit=None if request.check else request.fit, **of_the_fit)
    inputs, files = open_inputs(request, outputs.paths, request.graph, request.fit, saved)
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

    return inputs, files | mechanism_files(given, outputs.paths), build


def _fitted_graph(
    request: requests.Flow, inputs: RunInputs, outputs: Outputs, saved: fs.CausalGraph | None
) -> fs.CausalGraph:
    if saved and saved.columns and not request.check:
        return saved
    graph = saved or inputs.graph(str(request.mechanisms or "auto"), request.ranks)
    rows, weights = inputs.fitting_rows()
    if len(rows) == 1 and not graph.fitted:
        raise FlowshapError("One row is too few to fit the graph on. Give more with --fit FILE.")
    if not graph.columns:
        settings = {"categorical": coded_nodes(graph, inputs), "weights": weights}
        graph = fit_as_asked(graph, rows, request, outputs.console, **settings)
    if request.check:
        check_for_report(graph, rows, inputs, request.seed, outputs)
    return graph


def run_explain(request: requests.Explain, paths: Sequence[Path], console: Console) -> None:
    require_target(request.loss, request.target)
    outputs = Outputs(paths, View.edges, request.layout, console, {"title": request.title})
    _explain_file(request, *_planned_explain(request, outputs), outputs)


def _planned_explain(request: requests.Explain, outputs: Outputs) -> _Plan:
    inputs, files = open_inputs(request, outputs.paths, order_file(request))
    players, approach = chosen_players(request, inputs), chosen_approach(request, inputs.spell)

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


def run_fit_explainer(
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


def run_apply(request: requests.Apply, paths: Sequence[Path], console: Console) -> None:
    given, picture = given_mechanisms(request), picture_settings(request, paths)
    inputs = SavedInputs(request, given)
    if request.view is not View.edges and "graph" not in inputs.saved.arguments:
        raise FlowshapError(f"--view is for flows, and {request.explainer} credits features.")
    require_target(inputs.saved.arguments.get("loss"), request.target)
    read = {"explainer": inputs.file, "data": inputs.source.path}
    files = files_read(inputs.loaded, read, [inputs.source.sheet], paths) | mechanism_files(
        given, paths
    )
    options = {"n_jobs": request.n_jobs, "tol": request.tol, "budget": request.budget}
    explainer = restored(
        inputs.saved, inputs.file, inputs.loaded.model, options | {"progress": False}
    )
    outputs = Outputs(
        paths, request.view, request.layout, console, {"title": request.title}, picture
    )
    _explain_file(request, inputs, files, lambda: explainer, outputs)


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
