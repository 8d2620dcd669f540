"""`compare`: approaches ranked by MSEv."""

import time
from collections.abc import Sequence
from dataclasses import Field, dataclass, fields, is_dataclass
from typing import Any, Unpack

import numpy as np
import pandas as pd

from flowshap.approaches.base import Approach
from flowshap.approaches.conditionals import Conditionals
from flowshap.approaches.names import as_approach
from flowshap.engine.explainer import BaseExplainer
from flowshap.engine.problem import Problem, Solver, for_rows
from flowshap.errors import FlowshapError, require_distinct
from flowshap.options import CommonOptions
from flowshap.sampling.estimate import Estimate
from flowshap.types import BoolArray, FloatArray, Frame
from flowshap.values.auto import ApproachLike, choose, quick_approaches
from flowshap.values.game import Rules
from flowshap.values.msev import scored_coalitions, squared_gaps
from flowshap.values.orders import Order
from flowshap.values.players import Groups
from flowshap.values.setting import Setting, refuse_stopping_options

_DEFAULT_BUDGET = 1 << 14
_MOST_COALITIONS = 256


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
    the approaches are those that "auto" chooses among.
    """
    refuse_stopping_options(options, "compare")
    background, options = for_rows(model, X, background, options)
    options["budget"] = _DEFAULT_BUDGET if options.get("budget") is None else options["budget"]
    setting = Setting.of(model, background, order, groups, options)
    if len(setting.players) < 2:
        raise FlowshapError("With one feature or group, every approach gives the same values.")
    listed = _listed(approaches, setting)
    gaps, seconds = [], []
    for approach in listed.values():
        started = time.perf_counter()
        gaps.append(_Scorer(setting, approach).gaps(X))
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


def _listed(approaches: Sequence[ApproachLike] | None, setting: Setting) -> dict[str, ApproachLike]:
    """By label, each checked against the columns before any is fitted."""
    if approaches is None:
        return {approach.name: approach for approach in quick_approaches(setting.training)}
    if isinstance(approaches, str | Approach) or not len(approaches):
        raise FlowshapError("`approaches` is a list, such as ['gaussian', 'ctree'].")
    labels = [_label(approach) for approach in approaches]
    require_distinct(labels, "`approaches`")
    for approach in approaches:
        if approach != "auto":
            as_approach(approach, also=["auto"]).check(setting.training)
    return dict(zip(labels, approaches, strict=True))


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


class _Scorer(BaseExplainer):
    def __init__(self, setting: Setting, approach: ApproachLike) -> None:
        self._setting, training = setting, setting.training
        chosen = choose(approach, training, setting.players).approach
        self._conditionals = Conditionals.fit(chosen, training)
        super().__init__(setting.problem, setting.array_names)

    def gaps(self, X: Frame) -> FloatArray:
        return self._run(X).estimate.values.ravel()

    def _build_solver(self, problem: Problem) -> Solver:
        options, predictor = problem.options, problem.predictor
        masks = scored_coalitions(self._setting.orderings, _MOST_COALITIONS, options.seed)
        if options.budget < 2 * len(masks):
            raise FlowshapError(
                f"budget={options.budget:,} is too small: {len(masks)} coalitions are scored, "
                "and each takes at least two model rows."
            )
        membership = self._setting.players.membership
        rules = Rules(self._conditionals, predictor.predict, problem.base, membership, options.seed)
        return _Gaps(rules, masks, options.budget // len(masks), predictor.compiled)


@dataclass(frozen=True, eq=False)
class _Gaps:
    rules: Rules
    masks: BoolArray
    n_draws: int
    compiled: bool
    method = "sampled (MSEv)"
    chunk_rows = 64

    def solve(self, rows: FloatArray) -> Estimate:
        gaps = squared_gaps(self.rules, rows, self.masks, self.n_draws)
        return Estimate.exact(gaps[:, None, None])
