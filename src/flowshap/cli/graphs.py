"""`flowshap check` and `flowshap fit graph`, which need no model; and their like in others."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import flowshap as fs
from flowshap.cli import requests
from flowshap.cli.arguments import listed
from flowshap.cli.console import Console
from flowshap.cli.inputs import RunInputs, dialect_of, stated_types
from flowshap.cli.opening import sketch_of
from flowshap.cli.outputs import Outputs, protect, write_each
from flowshap.cli.pictures import picture_settings
from flowshap.cli.tables import as_text
from flowshap.files.data import ColumnSpec, Dataset, infer_together, open_source
from flowshap.files.data.source import Source
from flowshap.files.names import Spelling
from flowshap.graph.check import GraphCheck
from flowshap.graph.settings import DEFAULT_REFITS
from flowshap.models.categories import coded_columns
from flowshap.types import Frame, Name


def run_check(request: requests.Check, paths: Sequence[Path], console: Console) -> None:
    picture = picture_settings(request, paths)
    graph = sketch_of(request.graph).graph(request.mechanisms.value, request.ranks)
    source = open_source(request.data, graph.nodes)
    protect([*request.graph, source.path], paths)
    data, categorical = _graph_data(request, source, graph.nodes)
    found = _checked(
        graph, data.read(), console, alpha=request.alpha, categorical=categorical, seed=request.seed
    )
    print(found)
    write_each(paths, found.missing_edges, partial(graph.plot, **picture), console)


def run_fit_graph(request: requests.FitGraph, paths: Sequence[Path], console: Console) -> None:
    sketch = sketch_of(request.graph, request.equivalent)
    source = open_source(request.data, sketch.names)
    protect([*request.graph, source.path], paths)
    spell = Spelling(source.names).of  # as a model that was trained on the file will have them
    graph = sketch.respelt(spell).graph(str(request.mechanisms or "auto"), request.ranks)
    weights = [spell(request.weights)] if request.weights else []
    data, categorical = _graph_data(request, source, graph.nodes, weights)
    rows = data.read()
    own = rows[weights[0]].to_numpy() if weights else None
    graph = fit_as_asked(graph, rows, request, console, categorical=categorical, weights=own)
    print(as_text(graph.scores, index=False))
    for path in paths:
        graph.save(path)
        console.say(f"Wrote {path}")


def fit_as_asked(
    graph: fs.CausalGraph,
    rows: Frame,
    request: requests.Flow | requests.FitGraph,
    console: Console,
    **settings: Any,
) -> fs.CausalGraph:
    console.say(f"Fitting the graph on {len(rows):,} rows")
    refits = DEFAULT_REFITS if request.refits is None else request.refits
    settings |= {"seed": request.seed, "graphs": request.graphs, "thin": not request.no_thin}
    return graph.fit(rows, refits=refits, progress=console.progress, **settings)


def coded_nodes(graph: fs.CausalGraph, inputs: RunInputs) -> list[Name]:
    coded = {*inputs.categorical, *coded_columns(inputs.model, inputs.features)}
    return [name for name in graph.nodes if name in coded]


def check_for_report(
    graph: fs.CausalGraph, rows: Frame, inputs: RunInputs, seed: int, outputs: Outputs
) -> None:
    """The `--check` of `flow` and `gap`."""
    found = _checked(
        graph, rows, outputs.console, categorical=coded_nodes(graph, inputs), seed=seed
    )
    outputs.report_settings["check"] = found
    print(found, end="\n\n")


def _checked(graph: fs.CausalGraph, rows: Frame, console: Console, **settings: Any) -> GraphCheck:
    console.say(f"Checking the graph on {len(rows):,} rows")
    return graph.check(rows, progress=console.progress, **settings)


def _graph_data(
    request: requests.ReadsData, source: Source, nodes: Sequence[Name], weights: Sequence[Name] = ()
) -> tuple[Dataset, list[Name]]:
    """The nodes' columns where no model says how to read them, and those that hold codes."""
    categorical = [Spelling(nodes).of(name) for name in listed(request.categorical)]
    expected = dict.fromkeys(categorical, ColumnSpec("codes")) | stated_types(request, nodes)
    extra = {name: ColumnSpec("weights") for name in weights if name not in nodes}
    (data,) = infer_together([(source, [*nodes, *extra])], expected | extra, dialect_of(request))
    return data, categorical
