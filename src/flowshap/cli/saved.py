"""Saved graphs and explainers as the inputs of a command."""

import zipfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import flowshap as fs
from flowshap.cli.arguments import assignments
from flowshap.cli.inputs import ExplainedRows, dialect_of, load_as_trusted
from flowshap.cli.requests import Apply, FitsGraph, TakesMechanisms
from flowshap.errors import FlowshapError
from flowshap.files import fitted
from flowshap.files.archive import content_of
from flowshap.files.data import ColumnSpec, Dataset, infer_together, open_source
from flowshap.files.fitted.contents import SavedExplainer
from flowshap.files.model_inputs import Hints, described_inputs, expected_inputs
from flowshap.files.models import Loaded
from flowshap.files.names import Spelling
from flowshap.files.paths import existing_file
from flowshap.files.saved import SUFFIX, load
from flowshap.graph import CausalGraph
from flowshap.types import Name

_USES = {
    "result": "flowshap report FILE",
    "graph": "flowshap flow --graph FILE",
    "explainer": "flowshap apply FILE",
}


def holding(path: Path, content: str) -> Path:
    file = existing_file(path, f"saved {content}")
    if (found := content_of(file)) != content:
        raise FlowshapError(f"{file} holds a saved {found}. Use it as in: {_USES.get(found)}")
    return file


def is_saved(path: Path) -> bool:
    """One that was cut short is no ZIP archive any more."""
    return path.suffix.lower() == SUFFIX or zipfile.is_zipfile(path.expanduser())


def given_mechanisms(request: TakesMechanisms) -> dict[Name, Loaded]:
    places = assignments(request.given, "--given", "a node and its mechanism: bmi=module:name")
    loaded = {place: load_as_trusted(place, request) for place in places.values()}
    return {node: loaded[place] for node, place in places.items()}


def saved_graph(path: Path, given: dict[Name, Loaded]) -> CausalGraph:
    graph: CausalGraph = load(holding(path, "graph"), mechanisms=_objects(given))
    return graph


class SavedInputs(ExplainedRows):
    """The explainer knows its columns, and how the model takes each."""

    def __init__(self, request: Apply, given: dict[Name, Loaded]) -> None:
        self.file = holding(request.explainer, "explainer")
        saved = fitted.read(self.file, _objects(given))
        assert isinstance(saved, SavedExplainer)
        self.saved, self._schema = saved, saved.arguments["background"].schema
        self.source = open_source(request.data, self._schema.names)
        self.loaded = load_as_trusted(request.model, request)
        self.request, self._id, self.columns = request, request.id, list(self._schema.names)
        self.spell = Spelling(self.columns).of
        self._dialect = dialect_of(request)

    @cached_property
    def data(self) -> Dataset:
        specs, names = described_inputs(self._schema.columns), list(self.columns)
        # What only the model can say. XGBoost's labels need no mending, as the explainer has them.
        asked = {"XGBoost": Hints(xgboost_file=True), "CatBoost": Hints([self.source])}
        if hints := asked.get(self.loaded.format):
            features = self.saved.arguments["features"]
            for name, own in expected_inputs(self.loaded.model, features, hints).items():
                specs[name] = replace(
                    specs[name], hidden_missing=own.hidden_missing, spellings=own.spellings
                )
        if self._id and (name := self.spell(self._id)) not in names:
            names.append(name)
            specs[name] = ColumnSpec("identifier")
        if self.target is not None and self.target not in names:
            names.append(self.target)
        return infer_together([(self.source, names)], specs, self._dialect)[0]


def _objects(given: dict[Name, Loaded]) -> dict[Name, Any]:
    return {node: loaded.model for node, loaded in given.items()}


def saved_graph_of(
    request: FitsGraph, given: dict[Name, Loaded], **of_the_fit: Any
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
