"""What a gap is the difference of: predictions, or their losses.

For a loss, a mixed row needs a label. Its own person's would not suit its other features, so the
label has a mechanism like any node's, and what travels with the person is the label's noise.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

from flowshap import limits
from flowshap.data.schema import Column, Schema
from flowshap.data.table import Table
from flowshap.games.losses import Loss
from flowshap.gaps.mechanisms import flag_column, splitting_columns
from flowshap.gaps.populations import Populations
from flowshap.graph.fitting import fit_node
from flowshap.graph.learners import Task
from flowshap.graph.mechanism import Rule, plain_column
from flowshap.models.predictor import Predictor
from flowshap.types import BoolArray, FloatArray, IntArray

Sink = Callable[[FloatArray], FloatArray]
"""From columns x rows to rows x outputs. For a loss, the last column says which *draw*, one
person in one pair, the label's noise comes from."""

_LEAST_CHANCE = 1e-4


class Predictions:
    n_refits = n_uniforms = 0

    def __init__(self, predictor: Predictor, people: Populations) -> None:
        self.predictor, self.n_columns = predictor, people.rows.shape[1]
        self.values = predictor.predict(people.rows)
        """Each person's own."""

    def sink(self, draws: IntArray, uniforms: FloatArray, refit: int | None) -> Sink:
        """`draws` are people, with some random numbers each."""
        return lambda columns: self.predictor.predict(columns.T)


class Losses(Predictions):
    def __init__(
        self,
        predictor: Predictor,
        people: Populations,
        loss: Loss,
        resamplings: FloatArray,
        seed: int,
    ) -> None:
        super().__init__(predictor, people)
        predictions, targets = self.values, people.targets
        self._loss, self._in_first, self.n_columns = loss, people.in_first, self.n_columns + 1
        self.values = loss(predictions, targets)[:, None]
        self._causes = _LabelCauses.of(predictor, people)
        self._cells = cells = self._causes.cells(people.rows, predictions, people.in_first)
        one_hot = np.isin(targets, (0, 1)).all() and (targets.sum(axis=1) == 1).all()
        self._classes = np.eye(targets.shape[1]) if one_hot and targets.shape[1] > 1 else None
        self._labels = targets if self._classes is None else 1.0 * targets.argmax(axis=1)[:, None]
        parents, factors = self._causes.columns(predictions.shape[1]), resamplings[people.cluster]
        self.n_refits, self._rules = factors.shape[1], list[dict[int | None, Rule]]()
        self.records: list[dict[str, Any]] = []
        """How well each label's mechanism fits."""
        for labels in self._labels.T:
            node = _label_column(labels, self._classes is not None)
            task = Task(parents, cells, labels, people.fitting_weights, factors, seed)
            fit = fit_node("auto", node, task, False, ())
            self.records.append({"kind": fit.kind, **asdict(fit.scores)})
            refits = (None, *range(self.n_refits))
            self._rules.append({refit: fit.rule(node, parents, cells, refit) for refit in refits})
        self.n_uniforms = sum(self._share_of_uniforms(rules) for rules in self._rules)

    def sink(self, draws: IntArray, uniforms: FloatArray, refit: int | None) -> Sink:
        noises, first = [], 0
        for rules, labels in zip(self._rules, self._labels.T, strict=True):
            law, fitted = rules[refit].law, rules[refit].predict(self._cells[draws])
            own = uniforms[:, first : first + law.n_uniforms]
            noises.append((rules[refit], law.estimate_noise(labels[draws], fitted, own)))
            first += self._share_of_uniforms(rules)
        return partial(self._losses, noises, self._in_first[draws])

    def _losses(
        self, noises: list[tuple[Rule, FloatArray]], in_first: BoolArray, columns: FloatArray
    ) -> FloatArray:
        rows, draw = columns[:-1].T, columns[-1].astype(np.intp)
        predictions = self.predictor.predict(rows)
        cells = self._causes.cells(rows, predictions, in_first[draw])
        labels = np.column_stack(
            [rule.law.apply(rule.predict(cells), noise[draw]) for rule, noise in noises]
        )
        targets = labels if self._classes is None else self._classes[labels[:, 0].astype(np.intp)]
        return self._loss(predictions, targets)[:, None]

    @staticmethod
    def _share_of_uniforms(rules: dict[int | None, Rule]) -> int:
        return max(rule.law.n_uniforms for rule in rules.values())


@dataclass(frozen=True, eq=False)
class _LabelCauses:
    """The prediction, which holds all that the model has learnt; the features, for what it has
    missed; whether each is missing; and the group, unless a feature tells it."""

    features: list[Column]
    positions: list[int]
    fills: FloatArray
    gappy: BoolArray
    is_probability: bool
    by_group: bool

    @classmethod
    def of(cls, predictor: Predictor, people: Populations) -> "_LabelCauses":
        model, missing = predictor.model, np.isnan(people.rows)
        columns = model.schema.columns
        positions = [
            position
            for position in sorted(model.inputs)
            if len(columns[position].levels) <= min(limits.LEVELS.most, len(people) // 2)
            and not missing[:, position].all()
        ]
        features = [columns[position] for position in positions]
        fills = [np.nanquantile(people.rows[:, p], 0.5, method="lower") for p in positions]
        splitting = splitting_columns(model.schema, people)
        return cls(
            features,
            positions,
            np.array(fills),
            np.asarray(missing[:, positions].any(axis=0)),
            model.output.scale == "probability",
            splitting.isdisjoint(column.name for column in features),
        )

    def columns(self, n_outputs: int) -> list[Column]:
        flags = [flag_column("flag")] * (int(self.gappy.sum()) + self.by_group)
        return [*[plain_column("prediction")] * n_outputs, *self.features, *flags]

    def cells(self, rows: FloatArray, predictions: FloatArray, in_first: BoolArray) -> FloatArray:
        if self.is_probability:
            chances = predictions.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
            predictions = np.log(chances / (1 - chances))
        features = rows[:, self.positions]
        missing = np.isnan(features)
        filled = np.where(missing, self.fills, features)
        parts = [predictions, filled, missing[:, self.gappy], *[in_first] * self.by_group]
        return np.column_stack(parts)


def _label_column(labels: FloatArray, is_class: bool) -> Column:
    whole = labels.astype(np.int64) if not (labels % 1).any() else labels
    schema, _ = Schema.read(Table(whole[:, None], "`y`", ["y"]), ["y"], ["y"] * is_class)
    return schema.columns[0]
