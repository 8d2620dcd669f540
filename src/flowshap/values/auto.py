"""The default approach: the quick one that best predicts held-out background rows."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from flowshap.approaches.base import Approach, Training
from flowshap.approaches.conditionals import Conditionals
from flowshap.approaches.marginal import Marginal
from flowshap.approaches.names import as_approach
from flowshap.data.background import Background
from flowshap.data.holdout import hold_out
from flowshap.errors import FlowshapError, FlowshapWarning
from flowshap.games.conditional import GameSpecification
from flowshap.seeds import generator
from flowshap.types import FloatArray
from flowshap.values.msev import scored_coalitions, squared_gaps
from flowshap.values.orderings import Nested
from flowshap.values.players import Players

ApproachLike = str | Approach | Sequence[str | Approach]
Fold = tuple[Training, FloatArray, FloatArray]
"""What is left to fit on, the held-out rows, and their weights."""

_HOLD_OUT_STREAM = 15
_FEWEST_ROWS = 10
_MOST_HELD_OUT = 512
_FOLDS = 5
_COALITIONS = 48
_ROWS_PER_COALITION = 64
_DRAWS = 16
_MOST_COLUMNS_FOR_TREES = 24


@dataclass(frozen=True)
class Choice:
    approach: Approach
    info: dict[str, Any] = field(default_factory=dict)
    """Why, if the choice was automatic."""


def choose(given: ApproachLike, training: Training, players: Players) -> Choice:
    if given != "auto":
        return Choice(as_approach(given, also=["auto"]))
    background = training.background
    if len(players) == 1 or len(background) == 1:  # every approach gives the same values
        return Choice(Marginal(), {"approach_scores": {}})
    if background.size < _FEWEST_ROWS:
        _warn_of_few_rows(background)
        return Choice(Marginal(), {"approach_scores": {}})
    candidates = {approach.name: approach for approach in quick_approaches(training)}
    folds, guarded = _folds(training), partial(_guarded, training.predict)
    scores, rejections = {}, {}
    for name, approach in candidates.items():
        try:
            scores[name] = _held_out_score(
                approach, folds, replace(training, predict=guarded), players
            )
        except _Rejected as rejection:
            rejections[name] = rejection.args[0]
    if not scores:
        raise next(iter(rejections.values()))
    size = max(map(abs, scores.values())) or 1
    best = min(scores, key=lambda name: round(scores[name] / size, 6))  # the simplest of equals
    info: dict[str, Any] = {"approach_scores": scores}
    if rejections:
        info["approaches_rejected"] = {name: _reason(error) for name, error in rejections.items()}
    return Choice(candidates[best], info)


def quick_approaches(training: Training) -> list[Approach]:
    """Those that need no long training and suit the columns, simplest first."""
    n_rows, n_columns = training.background.rows.shape
    names = ["marginal"]
    if n_rows * (1 - 1 / _FOLDS) > n_columns + 1:
        names += ["copula"] if training.needs_positive else ["gaussian", "copula"]
    names += ["categorical", "empirical"]
    if n_columns <= _MOST_COLUMNS_FOR_TREES:
        names.append("ctree")
    return [approach for approach in map(as_approach, names) if _suits(approach, training)]


def _suits(approach: Approach, training: Training) -> bool:
    try:
        approach.check(training)
    except FlowshapError:
        return False
    return True


class _Rejected(Exception):
    """The model failed on an approach's draws, as one that expects whole numbers may."""


def _reason(error: Exception) -> str:
    """Without the error's own text, which may quote a background row."""
    ours = isinstance(error, FlowshapError)
    fault = "gave no usable number" if ours else f"raised {type(error).__name__}"
    return f"The model {fault} on its draws. Ask for the approach by name to see the error."


def _guarded(predict: Callable[[FloatArray], FloatArray], rows: FloatArray) -> FloatArray:
    try:
        with np.errstate(all="ignore"):
            return predict(rows)
    except Exception as error:
        raise _Rejected(error) from error


def _held_out_score(
    approach: Approach, folds: Sequence[Fold], training: Training, players: Players
) -> float:
    """Each block of coalitions meets other rows, so that many rows are seen for few draws."""
    masks = scored_coalitions(Nested.flat(len(players)), _COALITIONS, training.seed)
    base, total = training.background.weights @ training.predictions, 0.0
    for rest, rows, shares in folds:
        conditionals = Conditionals(approach.fit(rest))
        n_blocks = min(len(masks), -(-len(rows) * len(folds) // _ROWS_PER_COALITION), len(rows))
        for block in range(n_blocks):
            own, seed = slice(block, None, n_blocks), training.seed + block
            spec = GameSpecification(conditionals, training.predict, base, players.membership, seed)
            total += float(shares[own] @ squared_gaps(spec, rows[own], masks[own], _DRAWS))
    return total / sum(float(shares.sum()) for _, _, shares in folds)


def _folds(training: Training) -> list[Fold]:
    """A small background is cross-validated, as one fold of it would say little."""
    background = training.background
    stream = generator(training.seed, _HOLD_OUT_STREAM)
    n_folds = min(_FOLDS, int(np.ceil(_FOLDS * _MOST_HELD_OUT / 4 / background.size)))
    folds = []
    for part in hold_out(background, training.columns, [1 / _FOLDS] * n_folds, stream):
        held = stream.permutation(np.flatnonzero(part))[:_MOST_HELD_OUT]
        if len(held) and (part < background.counts).any():
            folds.append((training.without(part), background.rows[held], part[held]))
    return folds


def _warn_of_few_rows(background: Background) -> None:
    cells = np.nan_to_num(background.rows - background.rows[0])
    rank = np.linalg.matrix_rank(cells / np.maximum(np.abs(cells).max(axis=0), 1e-300))
    warnings.warn(
        f"The background's {len(cells)} distinct rows (rank {rank}, for {cells.shape[1]} features) "
        "are too few to learn their dependence, so these are marginal values. Give at least "
        f'{_FEWEST_ROWS} rows, or pass approach="marginal".',
        FlowshapWarning,
        stacklevel=2,
    )
