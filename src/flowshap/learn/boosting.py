"""Gradient-boosted trees that stop early. scikit-learn grows them, and only arrays are kept."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from flowshap.errors import FlowshapError
from flowshap.models.trees.ensemble import Ensemble
from flowshap.models.trees.feeds import Feed
from flowshap.models.trees.readers.sklearn import read_histogram_boosting
from flowshap.types import FloatArray

if TYPE_CHECKING:
    from flowshap.models.trees.evaluator import Evaluator

MOST_LEVELS = 255
"""In an unordered input: scikit-learn's limit."""
_OUTPUTS_PER_ENSEMBLE = 32
_ROWS_TO_CHECK = 64


class Examples(NamedTuple):
    inputs: FloatArray
    """NaN is missing, and unordered levels are counted from 0."""
    target: FloatArray
    weights: FloatArray


@dataclass(frozen=True, eq=False)
class BoostedTrees:
    ensembles: tuple[Ensemble, ...]
    """Each gives some of the outputs: in just one, memory would go with the classes squared."""
    helps: bool
    """Whether the held-out loss ended below that of a constant."""

    def predict(self, inputs: FloatArray) -> FloatArray:
        """Rows x outputs: the target, or the logits of classes (of the second, if they are two)."""
        parts = [evaluate(inputs) for evaluate in self._evaluators]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    @cached_property
    def _evaluators(self) -> "list[Evaluator]":
        from flowshap.models.trees.evaluator import Evaluator

        return [Evaluator.of(ensemble) for ensemble in self.ensembles]


def boost(
    training: Examples,
    held_out: Examples,
    seed: int,
    *,
    classify: bool = False,
    level_counts: Mapping[int, int] | None = None,
    unit: float = 1.0,
    **settings: Any,
) -> BoostedTrees:
    """Add trees until the loss on `held_out` stops falling.

    `level_counts` are by unordered input. A regression's target is fitted in multiples of `unit`.
    `settings` are those of scikit-learn's histogram boosters.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    levels = dict(level_counts or {})
    model = (HistGradientBoostingClassifier if classify else HistGradientBoostingRegressor)(
        categorical_features=list(levels) or None,
        early_stopping=True,
        n_iter_no_change=5,
        random_state=seed % 2**32,
        **settings,
    )
    model.fit(
        training.inputs,
        training.target / unit,
        training.weights if np.ptp(training.weights) else None,  # equal weights slow it down
        X_val=held_out.inputs,
        y_val=held_out.target / unit,
        sample_weight_val=held_out.weights,
    )
    firsts = range(0, model.n_trees_per_iteration_, _OUTPUTS_PER_ENSEMBLE)
    trees = BoostedTrees(
        tuple(_read(model, first, levels, unit) for first in firsts),
        bool(model.validation_score_[-1] > model.validation_score_[0]),
    )
    rows = held_out.inputs[:_ROWS_TO_CHECK]
    expected = (model.decision_function if classify else model.predict)(rows)
    if not np.allclose(trees.predict(rows).ravel() / unit, expected.ravel()):
        raise FlowshapError(
            "flowshap cannot read the boosted trees of this release of scikit-learn. Install the "
            "one that constraints.txt names."
        )
    return trees


def _read(model: Any, first: int, level_counts: dict[int, int], unit: float) -> Ensemble:
    part, outputs = copy.copy(model), slice(first, first + _OUTPUTS_PER_ENSEMBLE)
    part._predictors = [stage[outputs] for stage in model._predictors]
    part._baseline_prediction = model._baseline_prediction[:, outputs]
    part.n_trees_per_iteration_ = len(part._predictors[0])
    feeds = [Feed(position) for position in range(model.n_features_in_)]
    trees = read_histogram_boosting(part, feeds).over_columns(level_counts)
    return replace(trees, value=unit * trees.value, intercept=unit * trees.intercept)
