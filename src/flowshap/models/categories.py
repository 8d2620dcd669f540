"""Which columns a model takes for categories, and the labels that it was fitted on."""

from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd

from flowshap.data.schema import Column
from flowshap.models.libraries import library_for
from flowshap.models.libraries.base import Recorded, Unlisted
from flowshap.models.libraries.sklearn import members_of
from flowshap.models.outputs import as_labels
from flowshap.models.wrappers import is_a, owner_of, reads_text, unwrap
from flowshap.types import Name

Known = dict[Name, Recorded]
Traced = list[Name | None]
"""For each input of a step, the caller's column that reaches it unchanged, if any does."""


def coded_columns(model: Any, names: Sequence[Name]) -> set[Name]:
    """Those of the model's features, given in its order, that it takes for categories."""
    known = _Tracer(()).of(owner_of(model), list(names))
    return {name for name, labels in known.items() if labels is not Unlisted.ANY}


def known_labels(model: Any, columns: Sequence[Column]) -> Known:
    """What the model knows of the labels of its features, which are given in its order. Those
    that it says nothing about are left out."""
    typed = {column.name for column in columns if column.storage.categories is not None}
    return _Tracer(typed).of(owner_of(model), [column.name for column in columns])


def readers(model: Any, names: Sequence[Name]) -> list[tuple[Any, Traced]]:
    """Each transformer and estimator inside the model that some column reaches unchanged, in the
    order in which they run, with its inputs."""
    tracer = _Tracer(())
    tracer.of(model, list(names))
    return tracer.readers


class _Tracer:
    """Follows columns through Pipelines and meta-estimators to whatever encodes them."""

    def __init__(self, typed: Collection[Name]) -> None:
        self._typed = typed
        self._known: Known = {}
        self.readers: list[tuple[Any, Traced]] = []

    def of(self, model: Any, inputs: Traced) -> Known:
        steps, final = unwrap(model)
        inputs = self._through(steps, inputs)
        if all(name is None for name in inputs):
            return self._known
        self.readers.append((final, inputs))
        typed = [position for position, name in enumerate(inputs) if name in self._typed]
        for position, labels in library_for(final).categories(inputs, typed).items():
            self._note(inputs[position : position + 1], labels)
        if is_a(final, "sklearn", "RFE"):
            inputs = self._step(final, inputs)
        subsets = getattr(final, "estimators_features_", None)
        for index, member in enumerate(members_of(final)):
            self.of(member, inputs if subsets is None else [inputs[i] for i in subsets[index]])
        return self._known

    def _note(self, names: Traced, labels: Recorded) -> None:
        """A column may be read twice. A list of labels says most, and free text least."""
        for name in names:
            earlier = None if name is None else self._known.get(name, Unlisted.ANY)
            if isinstance(earlier, tuple) and isinstance(labels, tuple):
                labels = tuple(dict.fromkeys(earlier + labels))
            if name is not None and (isinstance(labels, tuple) or earlier is Unlisted.ANY):
                self._known[name] = labels

    def _through(self, steps: Sequence[Any], inputs: Traced) -> Traced:
        if reads_text(steps):
            self._note(inputs, Unlisted.ANY)
            return []
        for step in steps:
            inputs = self._step(step, inputs)
        return inputs

    def _step(self, step: Any, inputs: Traced) -> Traced:
        """Nothing comes out of a step that is not known to leave columns as they are."""
        if step is None or isinstance(step, str):
            return [] if step == "drop" else inputs
        if len(inputs) != getattr(step, "n_features_in_", len(inputs)):
            return []
        if hasattr(step, "steps"):
            return self._through([inner for _, inner in step.steps], inputs)
        if is_a(step, "sklearn", "ColumnTransformer"):
            return self._by_column(step, inputs)
        self.readers.append((step, inputs))
        if is_a(step, "sklearn", "FeatureUnion"):
            for _, inner in step.transformer_list:
                self._through([inner], inputs)
        elif is_a(step, "sklearn", "_BaseEncoder"):
            for name, labels in zip(inputs, step.categories_, strict=True):
                self._note([name], as_labels(pd.Index(labels)))
        elif is_a(step, "sklearn", "SimpleImputer"):
            flags = len(step.indicator_.features_) if step.add_indicator else 0
            kept = zip(inputs, pd.notna(step.statistics_), strict=True)
            return [*(name for name, keep in kept if keep), *[None] * flags]
        elif is_a(step, "sklearn", "SelectorMixin"):
            return [inputs[index] for index in step.get_support(indices=True)]
        elif is_a(step, "sklearn", "FunctionTransformer") and step.func is None:
            return inputs
        return []

    def _by_column(self, transformer: Any, inputs: Traced) -> Traced:
        outputs: Traced = []
        unread = set(inputs)
        for label, step, _ in transformer.transformers_:
            own = [inputs[index] for index in transformer._transformer_to_input_indices[label]]
            place = transformer.output_indices_[label]
            if width := place.stop - place.start:
                unread -= set(own)
                traced = self._through([step], own)
                outputs += traced if len(traced) == width else [None] * width
        self._note(list(unread), Unlisted.ANY)
        return outputs
