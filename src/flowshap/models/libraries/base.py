"""What flowshap asks of each model library."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np

from flowshap.errors import FlowshapError
from flowshap.models.libraries.catboost_hashes import HashedLabels
from flowshap.models.outputs import Call, Labels, Output, score
from flowshap.types import FloatArray, Frame, Name


class Unlisted(Enum):
    """Why there is no list of a column's labels."""

    UNRECORDED = "the model takes it for categories, but does not keep their names"
    ANY = "every label is as good as another: it is free text, or is dropped"


Recorded = Labels | HashedLabels | Unlisted
Categories = dict[int, Recorded]
"""By the position of an input."""


@dataclass(frozen=True)
class Term:
    """A column's part in an offset."""

    column: Name
    logged: bool = False


@dataclass(frozen=True)
class Library:
    """A fitted estimator, as its library documents it. No subclass imports a library until it
    has one of its models in hand."""

    estimator: Any

    @property
    def title(self) -> str:
        return type(self.estimator).__name__

    @property
    def takes_matrix(self) -> bool:
        """Whether a float matrix tells it all that a frame of numbers does, in much less time."""
        return False

    def outputs(self, trial: Frame) -> list[Output]:
        """At most one on each scale, the default first. `trial` holds a few real rows."""
        raise NotImplementedError

    def survival(self, times: FloatArray) -> Call:
        """The chance of surviving past each time, rows by times."""
        raise FlowshapError(
            f"`times` does not apply: flowshap knows no survival curve for a {self.title}. It "
            "reads those of lifelines and scikit-survival. Leave `times` out, or pass a function "
            "that returns a column for each time."
        )

    def feature_names(self, columns: Sequence[Name]) -> Sequence[Name] | None:
        """The columns that it reads, if it names them. `columns` are those on offer."""
        for attribute in ("feature_names_in_", "feature_names_", "feature_names"):
            own = getattr(self.estimator, attribute, None)
            if own is not None and not callable(own):
                names = [str(name) for name in own]
                positional = names == [str(i) for i in range(len(names))]
                return None if positional and not {*map(str, columns)} >= {*names} else names
        return None

    def categories(self, names: Sequence[Name | None], typed: Collection[int]) -> Categories:
        """The inputs that it takes for categories. Those at `typed` have a category dtype."""
        return {}

    def is_linear(self) -> bool:
        """Whether its margin is a weighted sum of its inputs."""
        return False

    def nonlinear_inputs(self) -> Collection[str] | None:
        """If its margin is a sum of one function for each input, the inputs whose function may
        not be a straight line. Otherwise None."""
        return () if self.is_linear() else None

    def own_offset(self) -> dict[str, Term | None]:
        """What it records of being fitted with an "offset" and an "exposure": the column of each,
        or None if it does not show where the numbers came from."""
        return {}

    def shows_signs_of_offset(self) -> bool:
        """For a library that records none: whether the fit looks as if it began from one."""
        return False

    def was_fitted_with_offset(self) -> bool:
        """False if nothing shows it."""
        return bool(self.own_offset()) or self.shows_signs_of_offset()

    def intercept_replaced(self, terms: Sequence[Term], offsets: FloatArray) -> tuple[float, ...]:
        """For each margin, the intercept whose place an offset took in fitting, though `predict`
        still adds it. Mostly there is none. `offsets` are those of the background."""
        return ()

    def require_followed_until(self, last: float, times: FloatArray) -> None:
        if times.max() > last:
            raise FlowshapError(
                f"`times` holds {times.max():g}, but this {self.title} followed nobody past "
                f"{last:g}. Choose times up to that, in the unit that it was fitted in."
            )


def beyond_chance(step: float, hessian: float, gains: FloatArray) -> bool:
    """Whether a tree gains far more by moving its root by `step` than by a typical split."""
    return bool(len(gains) and step**2 * hessian > 5 * np.median(gains))


class PlainFunction(Library):
    def outputs(self, trial: Frame) -> list[Output]:
        """Only the caller knows its scale, so output="raw" is taken at their word."""
        call = self.estimator
        if not callable(call):
            raise FlowshapError(
                f"The model must be a function or have `predict`; got {self.title}."
            )
        return [Output(call, "prediction"), replace(score(call), link=None, predicts_target=True)]
