"""Fitting one node's mechanism and its refits, and scoring it on rows that it has not seen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from flowshap import limits
from flowshap.data.holdout import deal
from flowshap.data.schema import Column
from flowshap.errors import FlowshapError
from flowshap.graph.derived.fallbacks import Fallback, find_fallbacks
from flowshap.graph.derived.formula_search import find_formula
from flowshap.graph.derived.rules import find_rule
from flowshap.graph.given import FittedEstimator, Function, parents_schema
from flowshap.graph.learners import (
    ConstantMechanism,
    EstimatorMechanism,
    LinearMechanism,
    Task,
    TreeMechanism,
)
from flowshap.graph.mechanism import Mechanism, Rule
from flowshap.graph.noise import AdditiveNoise, LabelOverride
from flowshap.graph.resolution import strays
from flowshap.graph.scores import Scores, calibration, explained, given_score
from flowshap.graph.smooth import NearlyLinear, RankedMechanism, fit_smooth
from flowshap.graph.support import within_support
from flowshap.learn.estimators import fit_estimator
from flowshap.learn.smooth.dichotomies import Dichotomies
from flowshap.models.wrappers import made_by
from flowshap.sampling.parallel import one_blas_thread
from flowshap.seeds import generator
from flowshap.types import BoolArray, FloatArray, Name

_FEWEST_ROWS = 10
_HELD_OUT_SHARE = 0.2
_DECIMALS = 6
_EXACT = 1e-7
"""Residuals under this share of a column's spread are rounding."""


@dataclass(frozen=True, eq=False)
class Fit:
    mechanism: Mechanism
    kind: str
    inputs: tuple[Name, ...]
    """The variables that it reads."""
    refits: tuple[Mechanism, ...] = ()
    """Under each resampling of the rows. There are none if it was given, or is exact."""
    scores: Scores = Scores()  # noqa: RUF009
    residuals: AdditiveNoise | None = None
    """What an additive mechanism's noise was like, by which missing values are imputed."""
    gaps: tuple[Dichotomies, ...] = ()
    """If being missing has causes, its model and then the refits."""
    fallbacks: tuple[Fallback, ...] = ()

    def rule(
        self, node: Column, parents: Sequence[Column], sample: FloatArray, refit: int | None = None
    ) -> Rule:
        mechanism = self.mechanism if refit is None or not self.refits else self.refits[refit]
        rule = mechanism.bind(node, parents, sample)
        if self.residuals and isinstance(rule.law, AdditiveNoise):
            return replace(rule, law=self.residuals)
        return rule


def is_ready(specification: Any) -> bool:
    """Whether a mechanism can be used as it is, with nothing to fit."""
    if isinstance(specification, str):
        return False
    if not made_by(specification, "sklearn") and not made_by(specification, "catboost"):
        return True
    if hasattr(specification, "is_fitted"):
        return bool(specification.is_fitted())
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(specification)
    except NotFittedError:
        return False
    return True


def as_given(specification: Any, inputs: tuple[Name, ...]) -> Fit:
    if hasattr(specification, "predict"):
        return Fit(FittedEstimator(specification), type(specification).__name__, inputs)
    return Fit(Function(specification), "function", inputs)


def fit_node(
    specification: Any, node: Column, task: Task, ranks: bool, beside: Sequence[tuple[int, ...]]
) -> Fit:
    """`task` has the rows in which the node and its causes are present. With `ranks`, an additive
    mechanism keeps ranks instead. `beside` are a group's earlier members among the causes."""
    inputs = tuple(parent.name for parent in task.parents)
    if is_ready(specification) and not ranks:
        return _scored(as_given(specification, inputs), node, task)
    task = _checked(specification, node, task)
    if (specification == "auto" or np.ptp(task.target) == 0) and (exact := _exact(node, task)):
        return exact

    held = _held_out(task)
    versions: list[Mechanism]  # the fit, the fit without the held rows, and the refits
    whole = task
    if specification == "auto":
        kept: tuple[float, ...] = ()
        if task.levels is None and (stray := strays(task.values, task.cells)).any():
            kept, task = tuple(np.unique(task.values[stray])), task.rows(~stray)
            held = _held_out(task)
        smooth, linear = fit_smooth(node, task, held)
        kind, versions = "smooth", [version.keeping(kept) for version in smooth]
        if linear and not kept:
            kind, lines = _additive_versions("linear", node, task, held)
            versions = [*lines[:2], *map(NearlyLinear, smooth[2:], lines[2:])]
    else:
        kind, versions = _additive_versions(specification, node, task, held)
    if ranks and specification != "auto":
        kind, versions = _ranked(kind, versions, node, task, held)
    if beside:
        versions = within_support(versions, task.parents, whole.cells, whole.values, beside)
    main, trial, *refits = versions
    flexible = specification not in ("auto", "linear")
    return _scored(Fit(main, kind, inputs, tuple(refits)), node, task, trial, held, flexible)


def fit_with_fallbacks(node: Column, task: Task) -> Fit | None:
    """For a computed column that has a value of its own where a cause is missing. `task` has all
    the rows in which the node is present."""
    complete = task.rows(np.flatnonzero(~np.isnan(task.cells).any(axis=1)))

    def exact(part: Task) -> Fit | None:
        return None if _has_too_few_rows(part) else _exact(node, _checked("auto", node, part))

    def find(part: Task) -> Mechanism | None:
        return found.mechanism if (found := exact(part)) else None

    if len(complete.target) == len(task.target) or not (fit := exact(complete)):
        return None
    if not (fallbacks := find_fallbacks(fit.mechanism, node, task, find)):
        return None
    if isinstance(fit.mechanism, ConstantMechanism) and np.ptp(task.target):
        fit = replace(fit, kind="rule", scores=Scores(calibrated=True, miscalibration=0.0))
    return replace(fit, fallbacks=fallbacks)


def _additive_versions(
    specification: Any, node: Column, task: Task, held: BoolArray
) -> tuple[str, list[Mechanism]]:
    """The kind; and the fit, the fit without the `held` rows, and the refits."""
    if is_ready(specification):
        given = as_given(specification, ())
        return given.kind, [given.mechanism] * (2 + task.resamplings.shape[1])
    learn: Callable[[Task], Mechanism]
    if specification == "trees":
        main, *refits = (TreeMechanism.fit(t.rows(~held), t.rows(held)) for t in task.resampled())
        return "trees", [main, main, *refits]
    if isinstance(specification, str):
        kind, learn = "linear", LinearMechanism.fit
    else:
        is_pipeline = hasattr(specification, "steps")
        fit = partial(_learn_pipeline, node) if is_pipeline else EstimatorMechanism.fit
        kind, learn = type(specification).__name__, partial(fit, specification)
    own, *resampled = task.resampled()
    return kind, [learn(each) for each in (own, task.rows(~held), *resampled)]


def _ranked(
    kind: str, versions: list[Mechanism], node: Column, task: Task, held: BoolArray
) -> tuple[str, list[Mechanism]]:
    """The node's distribution, given the mean that each version predicts."""
    rule = versions[0].bind(node, task.parents, task.cells)
    if not isinstance(rule.law, AdditiveNoise):  # a classifier keeps ranks by itself
        return kind, versions
    on_mean = replace(task, parents=[RankedMechanism.MEAN], cells=rule.predict(task.cells))
    if _exact_line(on_mean):
        return kind, versions
    shapes, _ = fit_smooth(node, on_mean, held)
    # Under one resampling, both parts would make up for the same rows, and so count them twice.
    shifted = [*shapes[:2], *shapes[3:], *shapes[2:3]]
    return f"{kind} with ranks", [RankedMechanism(*p) for p in zip(versions, shifted, strict=True)]


def _scored(
    fit: Fit,
    node: Column,
    task: Task,
    trial: Mechanism | None = None,
    held: BoolArray | None = None,
    flexible: bool = False,
) -> Fit:
    """`trial` has not seen the `held` rows. A `flexible` fit's own rows would flatter its ranks."""
    if len(np.unique(task.target)) < 2:
        return fit
    rule = fit.rule(node, task.parents, task.cells)
    if trial is None or held is None:
        (score, metric), judged, own = given_score(rule, task), task, rule
    else:
        own = trial.bind(node, task.parents, task.cells)
        score, name = explained(own, task.rows(held), task.rows(~held))
        metric = f"held-out {name}"
        judged, own = (task.rows(held), own) if flexible else (task, rule)
    if isinstance(rule.law, LabelOverride):
        return replace(fit, scores=Scores(score, metric))
    if isinstance(rule.law, AdditiveNoise):
        residuals = judged.values - own.predict(judged.cells)[:, 0]
        spread = float(task.values.std())
        fit = replace(fit, residuals=AdditiveNoise.of(residuals, judged.weights, spread))
        if np.ptp(residuals) <= _EXACT * spread:
            return replace(fit, scores=Scores(score, metric, True, 0.0))
        own = replace(own, law=fit.residuals or own.law)
    return replace(fit, scores=Scores(score, metric, *calibration(own, judged)))


@one_blas_thread()
def _exact(node: Column, task: Task) -> Fit | None:
    """A mechanism that needs no noise, if there is one."""
    inputs = tuple(parent.name for parent in task.parents)
    if np.ptp(task.target) == 0:
        return Fit(ConstantMechanism(float(task.values[0])), "constant", inputs)
    if line := _exact_line(task):
        return _scored(Fit(line, "linear", inputs), node, task, line, _held_out(task))
    if formula := find_formula(node, task):
        fit = Fit(formula, "formula", inputs)
    elif rule := find_rule(task, may_list=node.categorical):
        fit = Fit(rule, "rule", inputs)
    elif formula := find_formula(node, task, branching=True):
        fit = Fit(formula, "formula", inputs)
    else:
        return None
    score = given_score(fit.rule(node, task.parents, task.cells), task)
    return replace(fit, scores=Scores(*score, True, 0.0))


def _exact_line(task: Task) -> LinearMechanism | None:
    if task.levels is not None:
        return None
    line = LinearMechanism.fit(task)
    error = np.abs(task.target - line.predict(task.cells)[:, 0]).max()
    if error > _EXACT * task.target.std() or len(task.target) < 2 * line.n_terms:
        return None
    # A copy or a plain sum must give 0 for 0, and not a trace below it.
    tidy = replace(
        line,
        coefficients=line.coefficients.round(_DECIMALS),
        effects=line.effects.round(_DECIMALS),
        intercept=line.intercept.round(_DECIMALS),
    )
    if np.abs(task.target - tidy.predict(task.cells)[:, 0]).max() <= error:
        line = tidy
    return replace(line, whole=not (task.target % 1).any())


def _has_too_few_rows(task: Task) -> bool:
    return len(task.target) < max(_FEWEST_ROWS, len(task.parents) + 2)


def _checked(specification: Any, node: Column, task: Task) -> Task:
    """The task as a classification, if that is what the node and the specification make it."""
    if _has_too_few_rows(task):
        raise FlowshapError(
            f"Too few rows ({len(task.target)}) have a value of {node.name!r} to fit its "
            "mechanism. Fit the graph on more with graph.fit(data), and pass the graph that this "
            "returns; for a gap, with keep_fit=True."
        )
    for column in (node, *task.parents):
        limits.LEVELS.check(len(column.levels), f"Column {column.name!r}")
    node_decides = isinstance(specification, str) or is_ready(specification)
    if not (node.categorical if node_decides else hasattr(specification, "predict_proba")):
        if node.labels is not None:
            raise FlowshapError(
                f"{node.name!r} holds labels, so its mechanism must be a classifier with "
                f"`predict_proba`, not a {type(specification).__name__}."
            )
        return task
    task = task.classified()
    n_levels = int(task.target.max()) + 1
    limits.LEVELS.check(n_levels, f"Column {node.name!r}")
    if n_levels == len(task.target):
        raise FlowshapError(
            f"{node.name!r} has another label in every row, so no mechanism can be learnt for "
            "it. Leave identifiers out of the graph, and give dates a date dtype."
        )
    return task


def _held_out(task: Task) -> BoolArray:
    """A random fifth of the rows, leaving every level a row to train on."""
    copies = np.ones(len(task.target), dtype=np.intp)
    if task.levels is not None:
        copies[np.unique(task.target, return_index=True)[1]] = 0
    return np.asarray(deal(copies, [_HELD_OUT_SHARE], generator(task.seed))[0] > 0)


def _learn_pipeline(node: Column, pipeline: Any, task: Task) -> Mechanism:
    """A Pipeline does its own encoding, so it gets the parents as they are."""
    frame = parents_schema(task.parents).decode(task.cells, range(len(task.parents)))
    target: Any = task.target
    if task.levels is not None:
        labels = np.array([node.label(level) for level in task.levels])
        target = labels[task.target.astype(int)]
    return FittedEstimator(fit_estimator(pipeline, frame, target, task.weights, task.seed))
