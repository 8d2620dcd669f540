"""`flowshap gap`: two groups, from two files or from one column, and the gap between them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import flowshap as fs
from flowshap.cli.arguments import flag_of, listed
from flowshap.cli.cluster import connected
from flowshap.cli.console import Console
from flowshap.cli.graphs import check_for_report
from flowshap.cli.inputs import RunInputs
from flowshap.cli.losses import require_target
from flowshap.cli.opening import mechanism_files, open_inputs
from flowshap.cli.outputs import Outputs
from flowshap.cli.pictures import for_nodes, picture_settings
from flowshap.cli.requests import Gap, TableLayout, View
from flowshap.cli.saved import given_mechanisms, saved_graph_of
from flowshap.errors import FlowshapError, listing, require_known
from flowshap.types import Frame, Name

_FOR_GRAPHS = (
    "through",
    "mechanisms",
    "ranks",
    "given",
    "graphs",
    "equivalent",
    "keep_fit",
    "check",
)


def run_gap(request: Gap, paths: Sequence[Path], console: Console) -> None:
    require_target(request.loss, request.target)
    _require_two_groups(request)
    picture = picture_settings(request, paths)
    given = given_mechanisms(request)
    graph = saved_graph_of(request, given)
    inputs, _ = open_inputs(request, paths, request.graph or (), saved=graph)
    mechanism_files(given, paths)
    if request.graph and graph is None:
        graph = inputs.graph(str(request.mechanisms or "auto"), request.ranks)
    nodes = None if graph is None else [*inputs.columns, *graph.nodes, *graph.groups]
    for_nodes(picture, None if request.through else nodes)
    outputs = Outputs(
        paths, request.view, TableLayout.long, console, {"title": request.title}, picture
    )
    _write_gap(request, inputs, graph, outputs)


def _require_two_groups(request: Gap) -> None:
    others = (request.background, request.background_rows, request.background_sample)
    if request.by and any(other is not None for other in others):
        raise FlowshapError(
            "--by finds both groups in --data, so leave the --background options out."
        )
    if not request.by and request.background is None and request.background_rows is None:
        raise FlowshapError(
            "Name the second group: its file with --background, or a column of --data with --by."
        )
    if request.names and len(listed(request.names)) != 2:
        raise FlowshapError("--names takes the two groups' names, as in --names women,men.")
    given = ["view"] if request.view is not View.edges else []
    given += [option for option in _FOR_GRAPHS if getattr(request, option)]
    if given and not request.graph:
        raise FlowshapError(f"{flag_of(given[0])} is for a gap on a graph. Give one with --graph.")
    if request.through and request.view is not View.edges:
        raise FlowshapError("--through is a view of its own, so leave --view out.")


def _write_gap(
    request: Gap, inputs: RunInputs, graph: fs.CausalGraph | None, outputs: Outputs
) -> None:
    first, names = inputs.data.cursor().take(inputs.rows), listed(request.names)
    if request.by:
        (first, second), names = _split(first, inputs.spell(request.by), names)
    else:
        second = inputs.background_rows()
    options: dict[str, Any] = {**inputs.options(), "progress": outputs.console.progress}
    for option, given in (("weights", request.weights), ("y", request.target), ("ids", request.id)):
        options[option] = given and [rows[inputs.spell(given)] for rows in (first, second)]
    if request.view is View.paths and graph is not None and graph.is_open:
        raise FlowshapError("An open graph has no one set of paths. Take another --view.")
    through = request.through and inputs.spell(request.through)
    if graph is not None and through and not str(through).endswith(" noise"):
        require_known([through], [*inputs.columns, *graph.groups], "a node of the graph")
    if graph is not None and request.check:
        both = pd.concat([first, second], ignore_index=True)
        check_for_report(graph, both, inputs, request.seed, outputs)
    outputs.console.say(f"Comparing {len(first):,} rows with {len(second):,}")
    with connected(request.scheduler) as on_cluster, on_cluster():
        gap = fs.explain_gap(
            inputs.model,
            first.filter(inputs.columns),
            second.filter(inputs.columns),
            graph,
            names=names or None,
            loss=request.loss,
            refits=request.refits,
            graphs=request.graphs,
            keep_fit=request.keep_fit,
            **options,
        )
    replace(outputs, through=through).show(gap, request.top)


def _split(rows: Frame, by: Name, names: list[str]) -> tuple[list[Frame], list[str]]:
    """A value is typed as text, whatever the file's column is read as."""
    cells = rows[by]
    values = {_as_typed(value): value for value in cells.dropna().unique()}
    if not names and len(values) != 2:
        raise FlowshapError(
            f"--by {by} has {len(values):,} values: {listing(sorted(values))}. Choose two, the "
            "first group's and the second's, with --names A,B."
        )
    if not names and cells.isna().any():
        raise FlowshapError(
            f"--by {by} is missing in row {cells.isna().idxmax()}. To leave such rows out, choose "
            f"the two groups with --names {','.join(sorted(values))}."
        )
    names = names or sorted(values)
    spelt = {text.casefold(): text for text in values}
    found = [name if name in values else spelt.get(name.casefold(), name) for name in names]
    require_known(found, values, f"a value of --by {by}")
    if not any(map(str.isalpha, "".join(names))):  # a bare code would pass for an amount
        names = [f"{by} = {name}" for name in names]
    return [rows[cells.isin([values[text]])] for text in found], names


def _as_typed(value: object) -> str:
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return f"{value:.0f}" if whole else str(value)
