"""From the files that a command names to a model, a graph and frames that fit each other."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np

from flowshap.cli.arguments import listed, row_range
from flowshap.cli.requests import (
    ChoosesMethod,
    DecimalMark,
    Gap,
    LoadsModel,
    ReadsData,
    ReadsFile,
    RunsRows,
    Text,
    UsesModel,
)
from flowshap.data.schema import Column
from flowshap.errors import FlowshapError, listing, require_distinct, require_known
from flowshap.files.data import ColumnSpec, Dataset, Dialect, infer_together, open_source
from flowshap.files.graphs.sketch import Sketch
from flowshap.files.model_inputs import (
    NUMBERS,
    Hints,
    count_inputs,
    described_inputs,
    expected_inputs,
)
from flowshap.files.models import Loaded, load_model
from flowshap.files.names import Spelling
from flowshap.graph import CausalGraph
from flowshap.models.choice import choose_output
from flowshap.models.inputs import feature_names
from flowshap.models.offset import Offset
from flowshap.options import CommonOptions
from flowshap.types import Frame, Name


def _number(text: str, option: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise FlowshapError(f"{option} takes numbers, not {text!r}.") from None


def load_as_trusted(location: str, request: LoadsModel | Text) -> Loaded:
    """A model or mechanism, as far as --trust and --run-pickle-code allow."""
    return load_model(location, request.run_pickle_code, request.trust or ())


def dialect_of(request: ReadsFile) -> Dialect:
    marks = {DecimalMark.point: ".", DecimalMark.comma: ",", None: None}
    order: Any = request.dates and request.dates.value
    dashes: Any = request.dashes and request.dashes.value
    return Dialect(marks[request.decimal], tuple(request.missing or ()), order, dashes)


def named_columns(option: Iterable[str] | None, columns: Sequence[Name]) -> list[Name]:
    names = [*map(Spelling(columns).of, listed(option))]
    require_known(names, columns, "a column that this run reads")
    return names


def stated_types(request: ReadsData, columns: Sequence[Name]) -> dict[Name, ColumnSpec]:
    """What --text and --numeric say."""
    text, numeric = named_columns(request.text, columns), named_columns(request.numeric, columns)
    require_distinct([*set(text), *set(numeric)], "--text and --numeric")
    return dict.fromkeys(text, ColumnSpec("text")) | dict.fromkeys(numeric, NUMBERS)


class ExplainedRows(ABC):
    """The rows of --data, read on first use."""

    request: RunsRows
    columns: list[Name]
    spell: Callable[[Name], Name]
    _id: str | None

    @property
    @abstractmethod
    def data(self) -> Dataset: ...

    @property
    def target(self) -> Name | None:
        """The column of labels, for a loss."""
        name = getattr(self.request, "target", None)
        return name and self.spell(name)

    @cached_property
    def rows(self) -> range:
        return row_range(self.request.rows, self.data.n_rows, self.data.source.title)

    def labelled(self, frame: Frame) -> Frame:
        """Rows as an explainer takes them, with the id column as their index."""
        columns = dict.fromkeys([*self.columns, *filter(None, [self.target])])
        return frame[[*columns]].set_index(frame[self.spell(self._id)] if self._id else frame.index)


class RunInputs(ExplainedRows):
    """Making one opens the files and matches their columns."""

    request: UsesModel

    def __init__(
        self,
        request: UsesModel,
        loaded: Loaded,
        sketch: Sketch | None,
        fit: str | None = None,
        described: Sequence[Column] = (),
    ) -> None:
        """`described` are the columns that a saved graph was fitted on."""
        self.request, self.model, self._described = request, loaded.model, described
        self._xgboost_file = loaded.format == "XGBoost"
        background = request.background or request.data
        locations = {"data": request.data, "background": background, "fit": fit or background}
        nodes = [] if sketch is None else sketch.names
        hints = [*(feature_names(self.model, ()) or listed(request.features)), *nodes]
        opened = {place: open_source(place, hints) for place in dict.fromkeys(locations.values())}
        self._sources = {role: opened[place] for role, place in locations.items()}
        self._id = getattr(request, "id", None)
        self.features = self._model_features(nodes)
        in_file = map(Spelling(self.features).of, self._sources["background"].names)
        self._output = self._output_options(offered := list(in_file))
        offset = Offset.of(self.model, self._output, offered)
        self._offset_columns = offset.columns if offset else ()
        read = [*self.features, *self._offset_columns]
        self._sketch = (sketch or Sketch()).respelt(Spelling(read).of)
        self.columns = list(dict.fromkeys([*read, *self._sketch.names]))
        self.spell = Spelling(self.columns).of
        self.categorical = [self.spell(name) for name in listed(request.categorical)]
        self.files = {role: source.path for role, source in self._sources.items()}
        self.sheets = {role: source.sheet for role, source in self._sources.items()}

    def graph(self, mechanisms: str = "auto", ranks: bool = False) -> CausalGraph:
        """With its nodes spelt as the model spells them."""
        return self._sketch.graph(mechanisms, ranks)

    @property
    def shares_file(self) -> bool:
        """Whether the background comes from the same table as the explained rows."""
        same_sheet = self.sheets["data"] == self.sheets["background"]
        return same_sheet and self.files["data"].samefile(self.files["background"])

    @property
    def data(self) -> Dataset:
        return self._datasets["data"]

    def fitting_rows(self) -> tuple[Frame, Any]:
        """The whole file, whichever of its rows serve as the background; and their weights."""
        return self._with_weights(self._datasets["fit"].read())

    def background(self) -> tuple[Frame, CommonOptions]:
        """The background, and the options that every explainer takes."""
        frame, weights = self._with_weights(self.background_rows())
        return frame, self.options() | {"weights": weights}

    def background_rows(self) -> Frame:
        request, dataset = self.request, self._datasets["background"]
        rows = row_range(request.background_rows, dataset.n_rows, dataset.source.title)
        sample, chosen = request.background_sample, None
        if sample is not None and sample < len(rows):
            random = np.random.default_rng(request.seed)
            chosen = rows.start + np.sort(random.choice(len(rows), sample, replace=False))
        return dataset.cursor().take(rows, chosen)

    def options(self) -> CommonOptions:
        request = self.request
        options: dict[str, Any] = {
            "features": self.features,
            "categorical": self.categorical,
            **self._output,
            "budget": request.budget,
            "seed": request.seed,
            "n_jobs": request.n_jobs,
            "progress": False,
        }
        if isinstance(request, ChoosesMethod):
            options |= {"method": request.method.value, "tol": request.tol}
        if isinstance(request, Gap):
            options["tol"] = request.tol
        return cast(CommonOptions, options)

    def _output_options(self, columns: Sequence[Name]) -> CommonOptions:
        request = self.request
        offset, exposure = (
            n and Spelling(columns).of(n) for n in (request.offset, request.exposure)
        )
        constant = offset not in columns and re.fullmatch(r"-?[0-9]+(\.[0-9]*)?", str(offset))
        scale: Any = request.scale and request.scale.value
        return {
            "output": scale,
            "offset": float(constant[0]) if constant else offset,
            "exposure": exposure,
            "times": [_number(time, "--times") for time in listed(request.times)] or None,
        }

    def _with_weights(self, frame: Frame) -> tuple[Frame, Any]:
        name = self.request.weights and self.spell(self.request.weights)
        weights = frame[name].to_numpy() if name in frame else None
        return frame.filter(self.columns), weights

    def _model_features(self, nodes: Sequence[Name]) -> list[Name]:
        source, given = self._sources["data"], listed(self.request.features)
        if own := feature_names(self.model, [*source.names, *nodes]):
            if given and set(map(Spelling(own).of, given)) != set(own):
                raise FlowshapError("The model names its own features. Leave --features out.")
            return list(own)
        features: list[Name] = [*given] or self._columns_in_order()
        if (n_inputs := count_inputs(self.model)) not in (None, len(features)):
            raise FlowshapError(
                f"The model takes {n_inputs} columns and does not name them, but "
                f"there are {len(features)}: {listing(features)}. List them in the model's order "
                "with --features."
            )
        return features

    def _columns_in_order(self) -> list[Name]:
        """For a model that names none: the background's. That may have further columns than the
        explained rows, such as the outcome."""
        request = self.request
        named = (self._id, getattr(request, "target", None), request.weights)
        options = [name for name in (*named, request.offset, request.exposure) if name]

        def columns(role: str) -> list[str]:
            names = self._sources[role].column_names
            aside = set(map(Spelling(names).of, options))
            return [name for name in names if name not in aside]

        data, background = columns("data"), columns("background")
        in_data = Spelling(data).positions
        shared: list[Name] = [name for name in background if in_data(name)]
        return shared if len(shared) >= len(data) else [*background]

    def _predict(self, rows: Frame) -> Any:
        scale, times, rows = self._output["output"], self._output["times"], rows[self.features]
        return choose_output(self.model, scale, rows, times).call(rows)

    @cached_property
    def _datasets(self) -> dict[str, Dataset]:
        extra = [self.spell(name) for name in (self._id, self.target) if name]
        stated = stated_types(self.request, list(dict.fromkeys([*self.columns, *extra])))
        sources = [self._sources[role] for role in ("data", "background")]
        numeric = [name for name, spec in stated.items() if spec.numeric]
        hints = Hints(
            sources, self.categorical, numeric, self._xgboost_file, self.request.missing or ()
        )
        expected = expected_inputs(self.model, self.features, hints)
        expected = described_inputs(self._described) | expected
        expected = dict.fromkeys(self.categorical, ColumnSpec("codes")) | expected
        expected = dict.fromkeys(self._offset_columns, NUMBERS) | expected
        names = {source: list(self.columns) for source in sources}
        names.setdefault(self._sources["fit"], self._sketch.names)
        extras = (
            (self._id, "data", ColumnSpec("identifier")),
            (self.target, "data", ColumnSpec()),
            (self.request.weights, "background", ColumnSpec("weights")),
            (getattr(self.request, "by", None), "data", ColumnSpec("text")),
        )
        for given, role, kind in extras:
            if given and (name := self.spell(given)) not in self.columns:
                # A gap's two groups are alike in all that they need.
                for source in sources if isinstance(self.request, Gap) else [self._sources[role]]:
                    names[source] += [name] * (name not in names[source])
                expected[name] = kind
        # Levels that the model records are more than these options can say.
        expected |= {n: spec for n, spec in stated.items() if not expected.get(n, spec).levels}
        wanted, dialect = list(names.items()), dialect_of(self.request)
        datasets = infer_together(wanted, expected, dialect, self._predict, self.features)
        by_source = dict(zip(names, datasets, strict=True))
        return {role: by_source[source] for role, source in self._sources.items()}
