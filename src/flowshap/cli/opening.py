"""Opening the model, graphs and data that a command names, none of which it may write over."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import flowshap as fs
from flowshap.cli import requests
from flowshap.cli.inputs import RunInputs, load_as_trusted
from flowshap.cli.outputs import protect
from flowshap.files.graphs import read_sketch
from flowshap.files.graphs.sketch import Sketch
from flowshap.files.models import Loaded
from flowshap.types import Name


def open_inputs(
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
        sketch = sketch_of(graphs, isinstance(request, requests.FitsGraph) and request.equivalent)
        sketch.graph()  # a cycle is refused before a model library is imported
    loaded = load_as_trusted(request.model, request)
    inputs = RunInputs(request, loaded, sketch, fit, described)
    named = {f"graph {n}" if n > 1 else "graph": p.expanduser() for n, p in enumerate(graphs, 1)}
    read = {**inputs.files, "graph": None, **named}
    return inputs, files_read(loaded, read, inputs.sheets.values(), paths)


def sketch_of(paths: Sequence[Path], equivalent: bool = False) -> Sketch:
    sketches = list(map(read_sketch, paths))
    for sketch in sketches:
        sketch.equivalent |= equivalent
    return Sketch(candidates=sketches) if len(sketches) > 1 else sketches[0]


def files_read(
    loaded: Loaded, read: Mapping[str, Path | None], sheets: Iterable[Any], paths: Sequence[Path]
) -> dict[str, Any]:
    """Refuses to write over any of them."""
    files = {"model": loaded.file, **read}
    files |= {f"{name}, which the model reads": file for name, file in loaded.also_read.items()}
    protect(files.values(), paths)
    return files | {"sheet": tuple(sheets), "model name": loaded.name}


def mechanism_files(given: Mapping[Name, Loaded], paths: Sequence[Path]) -> dict[str, Any]:
    files = {f"mechanism of {node}": loaded.file for node, loaded in given.items()}
    protect(files.values(), paths)
    return files
