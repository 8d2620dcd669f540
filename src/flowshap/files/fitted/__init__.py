"""Saved graphs and explainers. docs/formats.md states the format, and docs/files.md what it holds.

An explainer is saved as its constructor's arguments, with the background encoded and the approach
or graph fitted. So loading plans anew for the model that is passed, and fits nothing.
"""

import os
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from flowshap import __version__
from flowshap.approaches.base import Approach, Dependence
from flowshap.approaches.by_size import BySize
from flowshap.approaches.causal import Causal
from flowshap.approaches.regression import Regression
from flowshap.approaches.vine import Vine
from flowshap.data.encoded import EncodedBackground
from flowshap.data.schema import Column
from flowshap.engine.explainer import BaseExplainer
from flowshap.errors import FlowshapError, require_known
from flowshap.files import archive as container
from flowshap.files.archive import require
from flowshap.files.fitted import outside
from flowshap.files.fitted.codec import Packer, Unpacker, Unsavable
from flowshap.files.fitted.contents import SavedExplainer, SavedGraph
from flowshap.files.fitted.kinds import VERSION
from flowshap.flow.explainer import FlowExplainer
from flowshap.graph import CausalGraph
from flowshap.types import Name
from flowshap.values.explainer import Explainer

_ENTRIES, _ARRAYS = "entries.json", "arrays.bin"
_CONTENTS = {"graph": SavedGraph, "explainer": SavedExplainer}
_FREE_OPTIONS = ("n_jobs", "progress", "tol", "budget", "loss")
"""No fit depends on these."""


def save_graph(graph: CausalGraph, path: str | os.PathLike[str]) -> None:
    _write(path, "graph", SavedGraph(graph, tuple(outside.trials_of(graph, None))), graph, None)


def save_explainer(explainer: BaseExplainer, path: str | os.PathLike[str]) -> None:
    arguments, problem = explainer._arguments(), explainer._problem
    graph, background = arguments.get("graph"), arguments["background"]
    if callable(arguments.get("loss")):
        raise FlowshapError(
            "Your own loss function cannot be saved. Make the explainer without it, and pass it "
            "to flowshap.load(path, model=model, loss=...)."
        )
    if isinstance(explainer, Explainer) and _fits_on_demand(explainer.approach):
        rows = problem.background.rows
        explainer._solver.solve(rows[[np.isnan(rows).sum(axis=1).argmin()]])
    saved = SavedExplainer(
        arguments,
        problem.model.info["model"],
        problem.predictions,
        outside.output_names(problem),
        (*(outside.trials_of(graph, background) if graph else ()), *outside.model_trials(problem)),
    )
    _write(path, "explainer", saved, graph, background)


def load_fitted(
    file: Path, model: Any, mechanisms: Mapping[Name, Any], options: Any
) -> CausalGraph | BaseExplainer:
    require_known(options, _FREE_OPTIONS, "an option that loading can change")
    saved = read(file, mechanisms)
    if isinstance(saved, SavedGraph):
        outside.check_mechanisms(saved.graph, saved.trials, file)
        return saved.graph
    return restored(saved, file, model, options)


def read(file: Path, mechanisms: Mapping[Name, Any]) -> SavedGraph | SavedExplainer:
    with container.reading(file) as archive:
        header = container.read_json(archive, container.HEADER, file)
        container.checked_version(header, VERSION, file)
        given = outside.taken_again(header["mechanisms"], mechanisms, file)
        unpacker = Unpacker(archive.read(archive.NameToInfo[_ARRAYS]), given)
        saved: SavedGraph | SavedExplainer = unpacker.last_of(
            container.read_json(archive, _ENTRIES, file)
        )
        require(type(saved) is _CONTENTS[header["holds"]], "a wrong header")
        return saved


def restored(
    saved: SavedExplainer, file: Path, model: Any, options: Any
) -> Explainer | FlowExplainer:
    outside.check_features(saved, model, file)
    arguments = saved.arguments | {key: v for key, v in options.items() if v is not None}
    if graph := arguments.get("graph"):
        outside.check_mechanisms(graph, saved.trials, file)
    try:
        explainer = (FlowExplainer if graph else Explainer)(model, **arguments)
    except MemoryError:
        raise
    except Exception as error:  # the caller's own model
        cause = error if isinstance(error, FlowshapError) else f"{type(error).__name__}: {error}"
        raise FlowshapError(
            f"The explainer in {file} was saved with a {saved.model_type}, and does not work with "
            f"what was passed. {cause}"
        ) from error
    outside.check_predictions(saved, explainer._problem, file)
    return explainer


def _write(
    path: str | os.PathLike[str],
    holds: str,
    saved: object,
    graph: CausalGraph | None,
    background: EncodedBackground | None,
) -> None:
    own = outside.own_mechanisms(graph) if graph else {}
    nodes = outside.nodes_sharing(own)
    given = [own[first] for first, *_ in nodes]
    header = {"holds": holds, "version": VERSION, "written_by": __version__, "mechanisms": nodes}
    with container.writing(path) as archive:
        container.write_json(archive, container.HEADER, header)
        with archive.open(zipfile.ZipInfo(_ARRAYS), "w", force_zip64=True) as arrays:
            packer = Packer(arrays, given, partial(_without_other_rows, background))
            try:
                packer.pack(saved)
            except Unsavable as error:
                raise FlowshapError(_refusal(error)) from None
        container.write_json(archive, _ENTRIES, packer.entries)


def _without_other_rows(background: EncodedBackground | None, item: Any) -> Any:
    """A column of times or very long numbers remembers every value that it was described on. Only
    those of its levels and of the background are needed."""
    if not isinstance(item, Column) or item.storage.quantity is None:
        return item
    cells = np.array(item.levels)
    if background and item.name in background.schema.positions:
        cells = np.r_[cells, background.background.rows[:, background.schema.positions[item.name]]]
    quantity = item.storage.quantity.only(cells).reserving(cells)
    return replace(item, storage=replace(item.storage, quantity=quantity))


def _fits_on_demand(approach: Approach) -> bool:
    """Whether it fits for each coalition when that is first met."""
    if isinstance(approach, BySize):
        return any(map(_fits_on_demand, approach.approaches))
    if isinstance(approach, Causal):
        return _fits_on_demand(approach.approach)
    return isinstance(approach, Regression | Vine)


def _refusal(error: Unsavable) -> str:
    item = error.item
    name = (item if isinstance(item, type) else type(item)).__name__
    for holder in error.holders:
        if isinstance(holder, Column):
            return (
                f"Column {holder.name!r} cannot be saved, as no file can hold its {name}. "
                "Turn it into text, numbers, dates or a category of those, and let the model "
                "convert it."
            )
        if isinstance(holder, Regression):
            return (
                f"A regression with your own {name} cannot be saved, as only pickle could restore "
                "its copies. Leave `regressor` out."
            )
    if isinstance(item, Approach | Dependence):
        return (
            f"Your own approach {name} cannot be saved, as restoring it would run code. Use one of "
            "flowshap's, or make the explainer again where it is needed."
        )
    return (
        f"A {name} cannot be saved, as restoring it would run code. Use one of flowshap's own in "
        "its place, or make the explainer again where it is needed."
    )
