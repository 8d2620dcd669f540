"""Telling from a model's structure that its margin is additive, and what form each term has."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from flowshap.data.table import library_of
from flowshap.models.adapter import Model
from flowshap.models.libraries import library_for
from flowshap.models.linear import is_affine
from flowshap.models.trees import UnsupportedTrees
from flowshap.models.trees.feeds import Feed, below
from flowshap.models.trees.folding import fold
from flowshap.models.wrappers import overridden, unwrap
from flowshap.types import FloatArray

_ENCODERS = ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder")


@dataclass(frozen=True, eq=False)
class Pieces:
    """A term that is a polynomial of at most `degree`, which may change just above each cut."""

    cuts: FloatArray
    degree: int


def term_forms(model: Model) -> dict[int, Pieces | None] | None:
    """The form of each column's term, or None for a term of no known form. None as a whole unless
    the margin is a sum of such terms."""
    steps, final = unwrap(model.source)
    bent = library_for(final).nonlinear_inputs()
    if bent is None or overridden(final, "sklearn"):
        return None
    while steps and is_affine(steps[-1]):  # these only change the weights
        steps = steps[:-1]
    columns = {position: model.schema.columns[position] for position in model.reads}
    trace = _Trace()
    for position, column in columns.items():
        if column.labels is not None or column.times or (bent and str(column.name) in bent):
            trace.formless.add(position)
    try:
        feeds = trace.through(steps, [Feed.of(*entry) for entry in columns.items()])
    except UnsupportedTrees:
        return None
    by_column: dict[int, list[Feed]] = {position: [] for position in trace.handled}
    for feed in feeds:
        by_column.setdefault(feed.column, []).append(feed)
    return {position: trace.form(position, own) for position, own in sorted(by_column.items())}


@dataclass
class _Trace:
    """Follows columns through transformers, and raises `UnsupportedTrees` at one that may mix them.
    A feed that rises is a straight line. Any other is flat between its cuts, or is a spline."""

    handled: set[int] = field(default_factory=set)
    """Columns that some step takes, and so may refuse, even if a later step drops them."""
    formless: set[int] = field(default_factory=set)
    spline_degrees: dict[int, int] = field(default_factory=dict)

    def form(self, column: int, feeds: list[Feed]) -> Pieces | None:
        if column in self.formless:
            return None
        cuts = np.unique([cut for feed in feeds for cut in feed.cuts])
        degree = max(self.spline_degrees.get(column, 0), any(feed.last_cell for feed in feeds))
        return Pieces(cuts[np.abs(cuts) < 1e30], int(degree))

    def through(self, steps: Sequence[Any], feeds: list[Feed]) -> list[Feed]:
        for step in steps:
            if step is not None and step != "passthrough":
                feeds = self._step(step, feeds)
        return feeds

    def _step(self, step: Any, feeds: list[Feed]) -> list[Feed]:
        kind = type(step).__name__ if library_of(step) == "sklearn" else None
        if kind == "Pipeline":
            return self.through([inner for _, inner in step.steps], feeds)
        if kind == "FeatureUnion":
            kept = [inner for _, inner in step.transformer_list if inner != "drop"]
            return [feed for inner in kept for feed in self.through([inner], feeds)]
        if kind == "ColumnTransformer":
            return [
                feed
                for name, inner, _ in step.transformers_
                if inner != "drop"
                for feed in self._branch(step, name, inner, feeds)
            ]
        self.handled.update(feed.column for feed in feeds)
        if kind == "KBinsDiscretizer":
            edges = zip(feeds, step.bin_edges_, strict=True)
            binned = [self._cut(feed, below(own[1:-1])) for feed, own in edges]
            return binned if step.encode == "ordinal" else _repeated(binned, step.n_bins_)
        if kind == "Binarizer":
            ends = np.array([step.threshold], dtype=np.float64)
            return [self._cut(feed, ends) for feed in feeds]
        if kind == "SplineTransformer":
            return self._splines(step, feeds)
        if kind in _ENCODERS:
            self._lose_form([f for f in feeds if f.last_cell or f.column in self.spline_degrees])
            widths = getattr(step, "_n_features_outs", None)
            return _repeated(feeds, widths or len(step.get_feature_names_out()) // len(feeds))
        if kind == "MissingIndicator":
            return [self._lose_form(feeds)[index] for index in step.features_]
        if _maps_cells(kind, step):
            return self._lose_form(feeds)
        return fold([step], feeds)

    def _branch(self, transformer: Any, name: str, step: Any, feeds: list[Feed]) -> list[Feed]:
        chosen = [feeds[index] for index in transformer._transformer_to_input_indices[name]]
        try:
            return self.through([step], chosen) if chosen else []
        except UnsupportedTrees:
            if len({feed.column for feed in chosen}) > 1:
                raise
        # Whatever it does, it sees only one column.
        outputs = transformer.output_indices_[name]
        return self._lose_form(chosen)[:1] * int(outputs.stop - outputs.start)

    def _splines(self, step: Any, feeds: list[Feed]) -> list[Feed]:
        if step.extrapolation == "periodic":
            self._lose_form(feeds)
        splines = zip(feeds, step.bsplines_, strict=True)
        cut = [self._cut(feed, np.append(below(own.t), own.t)) for feed, own in splines]
        for feed in feeds:
            degree = max(step.degree, 1, self.spline_degrees.get(feed.column, 0))
            self.spline_degrees[feed.column] = degree
        return _repeated(cut, step.n_features_out_ // len(feeds))

    def _cut(self, feed: Feed, ends: FloatArray) -> Feed:
        if not feed.last_cell and feed.column in self.spline_degrees:
            self._lose_form([feed])
        return feed.stepped(np.asarray, ends)

    def _lose_form(self, feeds: list[Feed]) -> list[Feed]:
        self.formless.update(feed.column for feed in feeds)
        return feeds


def _maps_cells(kind: str | None, step: Any) -> bool:
    """Whether each output follows from the input in the same place, by no polynomial."""
    if kind == "FunctionTransformer":
        return isinstance(step.func, np.ufunc) and step.func.nin == 1 and not step.func.signature
    clips = kind in ("MinMaxScaler", "MaxAbsScaler") and getattr(step, "clip", False)
    return clips or kind in ("PowerTransformer", "QuantileTransformer")


def _repeated(feeds: list[Feed], widths: Any) -> list[Feed]:
    flat = [replace(feed, last_cell=None, single=False) for feed in feeds]
    return [flat[index] for index in np.repeat(range(len(feeds)), widths)]
