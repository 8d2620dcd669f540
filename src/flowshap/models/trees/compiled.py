"""Finding the trees in a model, and checking them against it."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from flowshap.limits import BATCH_CELLS
from flowshap.models.adapter import Model
from flowshap.models.links import Link, identity
from flowshap.models.trees.check import own_outputs, takes_new_numbers
from flowshap.models.trees.ensemble import Ensemble, UnsupportedTrees
from flowshap.models.trees.feeds import Feed
from flowshap.models.trees.folding import fold
from flowshap.models.trees.levels import Levels
from flowshap.models.trees.lookups import CompiledLookups
from flowshap.models.trees.readers import find_reader
from flowshap.models.trees.reading import Reading
from flowshap.models.trees.transformers import Transformers, as_handed_over
from flowshap.models.wrappers import made_by, unwrap
from flowshap.types import BoolArray, FloatArray

if TYPE_CHECKING:
    from flowshap.models.changes import Changes
    from flowshap.models.trees.evaluator import Evaluator

_TRANSFORMER_NANOSECONDS = 50.0
"""A typical cost for each column of a row."""

_SURPRISES = (AttributeError, LookupError, TypeError, ValueError)
"""Readers rely on private attributes and file formats, which any release may change."""

Read = Callable[[list[Feed], bool], Reading]
"""Takes the estimator's inputs, and whether they follow from the schema's own columns."""


@dataclass(frozen=True, eq=False)
class CompiledTrees:
    evaluator: "Evaluator"
    link: Link | None
    transform: Callable[[FloatArray], FloatArray] | None = None
    """From encoded rows to the trees' inputs, where that cannot be folded into the splits."""
    transform_width: int = 0
    offset: Callable[[FloatArray], FloatArray] | None = None
    """What is added to the trees' sum in each row."""
    levels: dict[int, Levels] = field(default_factory=dict)
    """For some columns, the only cells that the trees were read for."""
    own_predict: Callable[[FloatArray], FloatArray] | None = None
    """For the rows that have another. The model gives its own answer, or its own error."""
    rounding: float = 0
    """The furthest that `predict` was allowed to lie from the model's own output."""

    @property
    def ensemble(self) -> Ensemble | None:
        """Set when the model's output is this ensemble's plain sum over the schema's columns,
        whatever numbers they hold."""
        any_number = all(levels.labelled for levels in self.levels.values())
        return self.beside_offset if any_number and not self.offset else None

    @property
    def beside_offset(self) -> Ensemble | None:
        """Set when the output is this ensemble's plain sum plus the offset, if there is one."""
        plain = not (self.link or self.transform or self.evaluator.lookups)
        return self.evaluator.ensemble if plain else None

    @property
    def standalone(self) -> bool:
        """False if `predict` still has to run a Pipeline's own transformers."""
        return self.transform is None

    @property
    def row_nanoseconds(self) -> float:
        """The cost of one row, estimated from the trees' shapes and never from a clock."""
        link = 8.0 * len(self.evaluator.ensemble.intercept) if self.link else 0.0
        return (
            self.evaluator.row_nanoseconds + link + _TRANSFORMER_NANOSECONDS * self.transform_width
        )

    def predict(self, rows: FloatArray) -> FloatArray:
        """Rows x outputs. A row's result does not depend on the others."""
        sums = self.margin(rows)
        outputs = self.link(sums) if self.link else sums
        if self.own_predict and (unlisted := self.unlisted(rows)).any():
            outputs[unlisted] = self.own_predict(rows[unlisted])
        return outputs

    @property
    def follows_changes(self) -> bool:
        """Whether it takes the rows of a walk as they come, and not written out."""
        listed = all(own.labelled and own.takes_missing for own in self.levels.values())
        return listed and self.evaluator.follows_changes and not (self.transform or self.offset)

    def along(self, changes: "Changes") -> FloatArray:
        sums = self.evaluator.along(changes)
        return self.link(sums) if self.link else sums

    def unlisted(self, rows: FloatArray) -> BoolArray:
        """Which rows have a cell that the trees were not read for."""
        found = np.zeros(len(rows), dtype=bool)
        for column, levels in self.levels.items():
            found |= levels.lack(rows[:, column])
        return found

    def margin(self, rows: FloatArray) -> FloatArray:
        sums = self._sums(rows)
        return sums + self.offset(rows)[:, None] if self.offset else sums

    def _sums(self, rows: FloatArray) -> FloatArray:
        if self.transform is None or not len(rows):
            return self.evaluator(rows)
        size = max(256, BATCH_CELLS // self.transform_width)
        batches = (rows[start : start + size] for start in range(0, len(rows), size))
        return np.concatenate([self.evaluator(self.transform(batch)) for batch in batches])


def is_bare_tree_model(model: Any) -> bool:
    """Whether it is a library's own trees, with no code of the caller's before or after them."""
    steps, estimator = unwrap(model)
    with suppress(UnsupportedTrees):
        return not steps and find_reader(estimator) is not None
    return False


def compile_trees(model: Model, rows: FloatArray, sample: FloatArray) -> CompiledTrees | None:
    """None if the model is not a tree model. Raises `UnsupportedTrees` if it is one that cannot
    be read, or whose reading differs from its own output on `sample`. The reading holds for every
    category in `rows`."""
    steps, estimator = unwrap(model.source)
    reader = find_reader(estimator)
    if reader is None:
        return None
    if model.output.link is None:
        raise UnsupportedTrees("this output is not its trees' sum through a link")

    @cache
    def levels(position: int) -> Levels | None:
        column = model.schema.columns[position]
        return Levels.of(column, rows[:, position]) if column.categorical else None

    def read(feeds: list[Feed], of_columns: bool) -> Reading:
        if of_columns:
            feeds = [replace(feed, levels=levels(feed.column)) for feed in feeds]
        reading = reader(estimator, feeds)
        if model.offset and model.offset.replaced:
            trees = replace(reading.trees, intercept=np.zeros_like(reading.trees.intercept))
            return replace(reading, trees=trees)
        return reading

    # Warnings would be about rows that the caller never made.
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            return _compile(model, sample, read, steps, made_by(estimator, "xgboost"))
        except _SURPRISES as error:
            raise UnsupportedTrees(f"its trees cannot be read: {type(error).__name__}") from error


def _compile(
    model: Model, sample: FloatArray, read: Read, steps: list[Any], absent_is_missing: bool
) -> CompiledTrees:
    feeds = [Feed.of(position, model.schema.columns[position]) for position in model.reads]
    if not steps:
        if model.schema.sparse and absent_is_missing:
            feeds = [feed.missing_between(0, 0) for feed in feeds]
        dense = model.schema.library in ("numpy", "pandas")
        feeds = [replace(feed, dense=dense) for feed in feeds]
        return _over_columns(model, sample, read(feeds, True))
    transformers = Transformers(model, steps, absent_is_missing)
    output = transformers.run(sample[:1])
    with suppress(UnsupportedTrees, *_SURPRISES):
        inputs = as_handed_over(fold(steps, feeds), output, absent_is_missing)
        folded = _over_columns(model, sample, read(inputs, True))
        if takes_new_numbers(model, sample, folded.evaluator.ensemble):
            return folded
    inputs = as_handed_over([Feed(index) for index in range(output.shape[1])], output)
    return _after_transformers(transformers, sample, read(inputs, False))


def _over_columns(model: Model, sample: FloatArray, reading: Reading) -> CompiledTrees:
    columns = model.schema.columns
    counts = {i: len(c.labels) for i, c in enumerate(columns) if c.labels is not None}
    n_looked_up = sum(len(lookup.values) for lookup in reading.lookups)
    feeds = [*reading.feeds, *map(Feed, range(len(columns), len(columns) + n_looked_up))]
    ensemble, lookups = replace(reading, feeds=feeds).over_columns(counts), None
    if max(ensemble.splits, default=0) >= len(columns):
        if not ensemble.symmetric:
            raise UnsupportedTrees("combinations of categories in trees that are not symmetric")
        lookups = CompiledLookups.of(reading.lookups, reading.levels, len(columns), ensemble.edges)
    return _checked(model, sample, ensemble, reading, lookups)


def _after_transformers(
    transformers: Transformers, sample: FloatArray, reading: Reading
) -> CompiledTrees:
    """Only the columns that the trees read are made dense: there may be very many others."""
    model = transformers.model
    wanted = np.unique([0, *(reading.feeds[index].column for index in reading.trees.splits)])
    feeds = [replace(feed, column=int(wanted.searchsorted(feed.column))) for feed in reading.feeds]
    ensemble = replace(reading, feeds=feeds).over_columns({})
    run, width = partial(transformers.columns, wanted=wanted), max(len(wanted), len(model.reads))
    return _checked(model, sample, ensemble, reading, None, run, width)


def _checked(
    model: Model,
    sample: FloatArray,
    ensemble: Ensemble,
    reading: Reading,
    lookups: CompiledLookups | None,
    transform: Callable[[FloatArray], FloatArray] | None = None,
    width: int = 0,
) -> CompiledTrees:
    from flowshap.models.trees.evaluator import Evaluator

    link = None if model.output.link is identity else model.output.link
    offset = partial(model.offset.total, model.schema) if model.offset else None
    evaluator, levels = Evaluator.of(ensemble, lookups), reading.levels
    compiled = CompiledTrees(evaluator, link, transform, width, offset, levels)
    # The rounding of the library's own sum. A link turns the margin's error into a share.
    share = max(1e-11, reading.precision * (4 + 2 * len(ensemble.roots) ** 0.5))
    trials = list(own_outputs(model, sample, None if transform else ensemble, levels))
    # Over all trials, as a sample of one row may be predicted close to 0.
    size = max(np.abs(expected).max() for _, expected in trials)
    rounding = 0.0
    for rows, expected in trials:
        found = compiled.predict(rows)
        if found.shape != expected.shape:
            raise UnsupportedTrees("its output is not that of its trees")
        tolerance = share * max(1.0, np.abs(compiled.margin(rows)).max()) if link else share
        if not np.abs(found - expected).max() <= tolerance * size:
            raise UnsupportedTrees("its trees, as read, differ from its own output")
        rounding = max(rounding, tolerance * size)
    return replace(compiled, own_predict=model.predict if levels else None, rounding=rounding)
