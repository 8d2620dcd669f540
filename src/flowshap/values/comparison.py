"""`compare`: approaches ranked by MSEv."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import Field, fields, is_dataclass
from typing import Any, Unpack

import numpy as np
import pandas as pd

from flowshap.approaches.base import Approach, Training
from flowshap.approaches.conditionals import Conditionals
from flowshap.approaches.names import as_approach
from flowshap.engine.problem import Problem, Solver, for_rows
from flowshap.errors import FlowshapError, require_distinct
from flowshap.games.conditional import GameSpecification
from flowshap.options import CommonOptions
from flowshap.sampling.estimate import Estimate
from flowshap.types import FloatArray, Frame
from flowshap.values.auto import ApproachLike
from flowshap.values.context import ValuesContext, refuse_stopping_options
from flowshap.values.explainer import ApproachExplainer
from flowshap.values.msev import scored_coalitions, squared_gaps
from flowshap.values.orders import Order
from flowshap.values.players import Groups

_DEFAULT_BUDGET = 1 << 14
_MOST_COALITIONS = 256
_MOST_COLUMNS_FOR_TREES = 24


def compare(
    model: Any,
    X: Frame,
    background: Frame,
    approaches: Sequence[ApproachLike] | None = None,
    *,
    order: Order | None = None,
    groups: Groups | None = None,
    **options: Unpack[CommonOptions],
) -> Frame:
    """A pandas table of each approach's MSEv on `X`, best (lowest) first.

    `X` should hold rows that are not in `background`. `error_std` is the standard error over rows.
    `difference` is the gap to the best, and `difference_std` its paired standard error. By default
    the approaches are those that need no long training and suit the columns.
    """
    refuse_stopping_options(options, "compare")
    background, options = for_rows(model, X, background, options)
    options["budget"] = _DEFAULT_BUDGET if options.get("budget") is None else options["budget"]
    context = ValuesContext.of(model, background, order, groups, options)
    if len(context.players) < 2:
        raise FlowshapError("With one feature or group, every approach gives the same values.")
    listed = _listed(approaches, context)
    gaps, seconds = [], []
    for approach in listed.values():
        started = time.perf_counter()
        gaps.append(_Scorer(context, approach).gaps(X))
        seconds.append(time.perf_counter() - started)
    by_row = pd.DataFrame(np.transpose(gaps))
    behind = by_row.sub(by_row[by_row.mean().idxmin()], axis=0)
    table = {
        "approach": list(listed),
        "msev": by_row.mean(),
        "error_std": by_row.sem(),
        "difference": behind.mean(),
        "difference_std": behind.sem(),
        "seconds": seconds,
    }
    return pd.DataFrame(table).sort_values("msev", kind="stable", ignore_index=True)


def _listed(
    approaches: Sequence[ApproachLike] | None, context: ValuesContext
) -> dict[str, ApproachLike]:
    """By label, each checked against the columns before any is fitted."""
    if approaches is None:
        return {name: name for name in _quick_approaches(context.training)}
    if isinstance(approaches, str | Approach) or not len(approaches):
        raise FlowshapError("`approaches` is a list, such as ['gaussian', 'ctree'].")
    labels = [_label(approach) for approach in approaches]
    require_distinct(labels, "`approaches`")
    for approach in approaches:
        if approach != "auto":
            as_approach(approach, also=["auto"]).check(context.training)
    return dict(zip(labels, approaches, strict=True))


def _quick_approaches(training: Training) -> Iterator[str]:
    n_rows, n_columns = training.background.rows.shape
    names = ["marginal", "mixture"]
    if n_rows > n_columns + 1:
        names += ["copula"] if training.needs_positive else ["gaussian", "copula"]
    names += ["categorical", "empirical"]
    if n_columns <= _MOST_COLUMNS_FOR_TREES:
        names.append("ctree")
    for name in names:
        with suppress(FlowshapError):
            as_approach(name).check(training)
            yield name


def _label(approach: Any) -> str:
    """An approach's name, with the settings that are not its defaults."""
    if isinstance(approach, list | tuple):
        return f"[{', '.join(map(_label, approach))}]"
    if not isinstance(approach, Approach):
        return str(approach)
    settings: Sequence[Field[Any]] = fields(approach) if is_dataclass(approach) else ()
    shown = [(s.name, _label(getattr(approach, s.name)), _label(s.default)) for s in settings]
    changed = "; ".join(f"{name}={value}" for name, value, default in shown if value != default)
    return f"{approach.name} ({changed})" if changed else approach.name


class _Scorer(ApproachExplainer):
    def gaps(self, X: Frame) -> FloatArray:
        return self._run(X).estimate.values.ravel()

    def _build_solver(self, problem: Problem) -> Solver:
        return _MsevSolver(problem, self._conditionals, self._context)


class _MsevSolver:
    method = "sampled (MSEv)"
    chunk_rows = 64

    def __init__(self, problem: Problem, fitted: Conditionals, context: ValuesContext) -> None:
        options, predict = problem.options, problem.predictor.predict
        self._masks = scored_coalitions(context.orderings, _MOST_COALITIONS, options.seed)
        self._n_draws = options.budget // len(self._masks)
        self.compiled = problem.predictor.compiled
        if self._n_draws < 2:
            raise FlowshapError(
                f"budget={options.budget:,} is too small: {len(self._masks)} coalitions are "
                "scored, and each takes at least two model rows."
            )
        membership = context.players.membership
        self._spec = GameSpecification(fitted, predict, problem.base, membership, options.seed)

    def solve(self, rows: FloatArray) -> Estimate:
        gaps = squared_gaps(self._spec, rows, self._masks, self._n_draws)
        return Estimate.exact(gaps[:, None, None])
