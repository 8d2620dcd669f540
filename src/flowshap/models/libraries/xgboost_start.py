"""Whether XGBoost began to boost from its intercept or from a `base_margin`. It records an
intercept either way, so only the first trees can tell."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from flowshap.errors import FlowshapError
from flowshap.models.libraries.base import Term, beyond_chance
from flowshap.models.links import Link, identity
from flowshap.types import FloatArray

_MARK = "fitted_with_base_margin"
_REGRESSIONS = ("reg:squarederror", "count:poisson", "reg:gamma", "reg:tweedie")
_START_AT_THE_MEAN = (*_REGRESSIONS, "binary:logistic", "reg:logistic")
_ALIKE = "its first trees would look the same either way"
_ROUNDS = 8
_FEWEST_ROWS = 10
_LARGE_STEP = 0.4
"""On the log scale. A first tree that is this far from the level may not split at all."""


@dataclass(frozen=True)
class Start:
    booster: Any
    learner: Any
    link: Link

    def shows_base_margin(self) -> bool:
        """Fit for a warning. Many classifiers come from releases that began elsewhere."""
        if self._marked is not None:
            return self._marked
        return self._objective in _REGRESSIONS and self._at_the_mean and self._made_up_a_level()

    def surely_had_base_margin(self) -> bool:
        if self._marked is not None:
            return self._marked
        if not self._can_be_read:
            raise _cannot_tell("it is not known to begin at its target's mean")
        return self._left_the_start()

    def had_base_margin(self, terms: Sequence[Term], offsets: FloatArray) -> bool:
        """`offsets` are those of the background, and `terms` say where they came from."""
        if (sure := self.surely_had_base_margin()) or self._marked is not None:
            return sure
        # It began near the mean. A column of offsets may be another model's fit, which does too.
        exposures = all(term.logged for term in terms)
        if exposures and self._began_exactly() and not self._rows_began_apart():
            return False
        if not terms:
            raise _cannot_tell(_ALIKE)
        means = self.link(offsets)
        if len(means) < _FEWEST_ROWS:
            raise _cannot_tell(f"{_ALIKE}, and the background has under {_FEWEST_ROWS} rows")
        if self.link is np.exp:
            # A background is a sample, and may be of one group, whose fits differ the most.
            chance = 3 * max(means.std() / means.mean(), 0.5) / np.sqrt(len(means))
            moved = 0 if self._began_exactly() else 4 * np.abs(self._steps).max()
            if abs(np.log(means.mean() / self._mean)) > chance + moved + (0.2 if exposures else 1):
                return False
        elif abs(means.mean() - self._mean) < means.std() / 2:
            return True  # only on the log scale does a rate's exposure offer another reading
        raise _cannot_tell(_ALIKE)

    @property
    def _marked(self) -> bool | None:
        mark = self.booster.attr(_MARK)
        if mark is not None and mark.lower() not in ("true", "false"):
            raise FlowshapError(f"The booster's `{_MARK}` must be True or False, not {mark!r}.")
        return None if mark is None else bool(mark.lower() == "true")

    @property
    def _objective(self) -> str:
        return str(self.learner["objective"]["name"])

    @property
    def _mean(self) -> float:
        return float(np.ravel(json.loads(self.learner["learner_model_param"]["base_score"]))[0])

    @property
    def _at_the_mean(self) -> bool:
        """Whether the intercept is the mean of the target, and there are trees to go by."""
        sizes = self.learner["learner_model_param"]
        weight = self.learner["objective"].get("reg_loss_param", {}).get("scale_pos_weight", 1)
        return (
            self._objective in _START_AT_THE_MEAN
            and self.learner["gradient_booster"]["name"] != "gblinear"
            and (sizes.get("boost_from_average"), sizes["num_target"]) == ("1", "1")
            and float(weight) == 1
            and self._mean != 0.5  # the start in old releases
            and self.booster.num_boosted_rounds() > 0
        )

    @property
    def _can_be_read(self) -> bool:
        """Before XGBoost 3, the intercept under a link was one step toward the mean."""
        release = json.loads(self.booster.save_config())["version"][0]
        return self._at_the_mean and (release >= 3 or self.link is identity)

    @cached_property
    def _trees(self) -> list[Any]:
        """The first tree of each of the first rounds."""
        rounds = min(_ROUNDS, self.booster.num_boosted_rounds())
        saved = json.loads(self.booster[:rounds].save_raw("json"))["learner"]["gradient_booster"]
        trees = saved.get("gbtree", saved)["model"]["trees"]
        return list(trees[:: len(trees) // rounds])

    @property
    def _steps(self) -> FloatArray:
        """How far each tree would move all rows, if it did not split them."""
        return np.array([tree["base_weights"][0] for tree in self._trees])

    def _made_up_a_level(self) -> bool:
        """From the mean there is none to make up. Subsampling leaves one no larger than chance."""
        tree, step = self._trees[0], self._steps[0]
        gains = np.array(tree["loss_changes"])[np.array(tree["left_children"]) >= 0]
        far_off = self.link is np.exp and abs(step) > _LARGE_STEP
        return bool(far_off) or beyond_chance(step, tree["sum_hessian"][0], gains)

    def _left_the_start(self) -> bool:
        """Even a small level is made up in steps that shrink smoothly, as chance's do not."""
        first, bends = abs(self._steps[0]), np.abs(np.diff(self._steps, 2))
        one_way = (self._steps * self._steps[0] > 0).all()
        if self._made_up_a_level() and (one_way or first > 2 * bends[1:].max(initial=0)):
            return True
        enough = len(self._steps) == _ROUNDS
        return bool(enough and first > 5 * bends.max() and not self._began_exactly())

    def _began_exactly(self) -> bool:
        size = abs(self._mean) if self.link is identity else 1
        return bool(abs(self._steps[0]) < 1e-6 * size)

    def _rows_began_apart(self) -> bool:
        """Expected counts that sum to the observed ones begin exactly at the mean too. Then the
        root's hessian is that of a whole number of rows at the mean, but the others' are not."""
        if self._objective != "count:poisson":
            return False
        damping = float(self.learner["objective"]["poisson_regression_param"]["max_delta_step"])
        rows = np.array(self._trees[0]["sum_hessian"]) / (self._mean * np.exp(damping))
        whole = np.abs(rows - rows.round()) <= 5e-7 * rows
        return bool(whole[0] and not whole.all())


def _cannot_tell(cause: str) -> FlowshapError:
    return FlowshapError(
        "XGBoost does not record whether a model was fitted with `base_margin`, and flowshap "
        f"cannot tell for this one: {cause}. If it was, the offset takes the intercept's place. If "
        "not, as for a model of rates, the intercept stays. Say which with "
        f"`model.get_booster().set_attr({_MARK}=True)`, or False. A saved model keeps the mark."
    )
