"""The default approach: the mixture, unless it finds the features independent."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from flowshap.approaches.base import Approach, Dependence, Training
from flowshap.approaches.conditionals import Conditionals
from flowshap.approaches.marginal import Marginal
from flowshap.approaches.mixture import Mixture
from flowshap.approaches.names import as_approach
from flowshap.data.background import Background
from flowshap.errors import warn

ApproachLike = str | Approach | Sequence[str | Approach]

_FEWEST_ROWS = 10
_CHANCE_GAIN = 2.0
"""In log likelihood, over all held-out observations."""


@dataclass(frozen=True)
class Choice:
    approach: Approach
    conditionals: Conditionals
    info: dict[str, Any]
    """Why, if the choice was automatic."""

    @classmethod
    def fit(cls, approach: Approach, training: Training, **info: Any) -> "Choice":
        return cls(approach, Conditionals.fit(approach, training), info)


@dataclass(frozen=True, eq=False)
class FittedApproach:
    """A choice as a file holds it."""

    approach: Approach
    dependence: Dependence
    info: dict[str, Any]


def choose(given: ApproachLike | FittedApproach, training: Training) -> Choice:
    if isinstance(given, FittedApproach):
        return Choice(given.approach, Conditionals(given.dependence), given.info)
    if given != "auto":
        return Choice.fit(as_approach(given, also=["auto", "tree_path"]), training)
    background, scores = training.background, {}
    # With one player or one row, every approach gives the same values.
    if training.n_players > 1 and len(background) > 1:
        if background.size < _FEWEST_ROWS:
            _warn_of_few_rows(background)
        else:
            mixture = Conditionals.fit(Mixture(), training)
            gain = mixture.info["held_out_gain"]
            scores = {"marginal": 0.0, "mixture": -gain}
            if gain * background.size > _CHANCE_GAIN:
                return Choice(Mixture(), mixture, {"approach_scores": scores})
    return Choice.fit(Marginal(), training, approach_scores=scores)


def _warn_of_few_rows(background: Background) -> None:
    cells = np.nan_to_num(background.rows - background.rows[0])
    rank = np.linalg.matrix_rank(cells / np.maximum(np.abs(cells).max(axis=0), 1e-300))
    warn(
        f"The background's {len(cells)} distinct rows (rank {rank}, for {cells.shape[1]} features) "
        "are too few to learn their dependence, so these are marginal values. Give at least "
        f'{_FEWEST_ROWS} rows, or pass approach="marginal".'
    )
