"""One thing that a model can be asked for, and what its numbers mean."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from flowshap.errors import FlowshapError, listing
from flowshap.models.links import Link, identity
from flowshap.types import FloatArray, Frame

Scale = Literal["prediction", "probability", "raw"]
Labels = tuple[Hashable, ...]
Call = Callable[[Frame], Any]
Shifted = Callable[[Frame, FloatArray], Any]

ROUNDING = 1e-4
"""Gaps below this share of the output's size are put down to float32 arithmetic."""


@dataclass(frozen=True)
class Output:
    call: Call
    scale: Scale
    names: Labels | None = None
    """One for each column that `call` returns."""
    targets: tuple[Labels, ...] = ()
    """A classifier's classes, for each label that it predicts."""
    link: Link | None = None
    """From the sum of the model's trees or weights to this output, if that is how it is made."""
    shifted: Shifted | None = None
    """The same output, with an offset for each row added to the margin."""
    predicts_target: bool = True
    """False for a margin or score, which no loss can compare with the target."""
    survival: bool = False
    """Whether it is the chance of surviving past each of `names`."""
    scaled: bool = False
    """Whether `shifted` multiplies it by the exposure, as no margin has room for that."""

    @property
    def classes(self) -> Labels | None:
        """All the classes of a classifier of one label."""
        return self.targets[0] if len(self.targets) == 1 else None

    def then(self, step: Callable[[Any], Any]) -> "Output":
        shifted = self.shifted and partial(_then, step, self.shifted)
        return replace(self, call=partial(_then, step, self.call), shifted=shifted)


def linked(call: Call, scale: Scale, margin: Call, link: Link) -> list[Output]:
    """An output that is `link` of a margin, and that margin."""
    shift = partial(_plus_offset, margin)
    plain = link is identity and scale == "prediction"
    return [
        Output(call, scale, link=link, shifted=partial(_then, link, shift)),
        Output(margin, "raw", link=identity, shifted=shift, predicts_target=plain),
    ]


def score(call: Call) -> Output:
    """A margin with no link to go with it."""
    shift = partial(_plus_offset, call)
    return Output(call, "raw", link=identity, shifted=shift, predicts_target=False)


def per_exposure(rate: Output) -> Output:
    """With the link goes every fast form that would add the offset to a sum."""
    return replace(rate, link=None, shifted=partial(_times_exposure, rate.call), scaled=True)


def of_classes(output: Output, classes: Labels) -> Output:
    """An output with a column for each class. Of two classes, only the second is kept."""
    if len(classes) != 2:
        return replace(output, names=classes, targets=(classes,))
    second = output.then(partial(_second_class, output.scale == "raw"))
    return replace(second, names=classes[1:], targets=(classes,))


def of_labels(output: Output, count: int) -> Output:
    """An output with a column for each of several yes-or-no labels."""
    return replace(output, targets=((0, 1),) * count)


def of_targets(output: Output, targets: tuple[Labels, ...]) -> Output:
    """An output with a column for each of the `kept_classes` of each label."""
    if len(targets) == 1:
        return replace(output, names=kept_classes(targets[0]), targets=targets)
    names = [f"{i}: {kept}" for i, classes in enumerate(targets) for kept in kept_classes(classes)]
    one_each = len(names) == len(targets)
    return replace(output, names=None if one_each else tuple(names), targets=targets)


def kept_classes(classes: Labels) -> Labels:
    return classes[1:] if len(classes) == 2 else classes


def decisions(predict: Call, targets: tuple[Labels, ...]) -> Output:
    """Labels cannot be averaged, but whether each one is chosen can."""
    return of_targets(Output(predict, "prediction").then(partial(_chosen, targets)), targets)


def as_labels(labels: Any) -> Labels:
    return tuple(labels.tolist() if hasattr(labels, "tolist") else labels)


def sum_to_one(chances: FloatArray) -> bool:
    return not (np.abs(chances.sum(axis=1) - 1) > ROUNDING).any()


def fits_float32(numbers: FloatArray) -> bool:
    """As they do if a model computed them in single precision."""
    with np.errstate(over="ignore"):
        return np.array_equal(numbers.astype(np.float32), numbers)


def last_digits(*outputs: FloatArray) -> float:
    """The share of their size by which two runs of one computation may differ."""
    return 4e-7 if any(map(fits_float32, outputs)) else 1e-10


def second_if_complementary(returned: Any) -> Any:
    """For probabilities whose classes are not named: two that sum to 1 are of one label."""
    chances = np.asarray(returned)
    return chances[:, 1] if chances.shape[1:] == (2,) and sum_to_one(chances) else returned


def _then(step: Callable[[Any], Any], call: Callable[..., Any], *arguments: Any) -> Any:
    return step(call(*arguments))


def _plus_offset(margin: Call, frame: Frame, offset: FloatArray) -> FloatArray:
    margins = np.asarray(margin(frame), dtype=np.float64).reshape(len(offset), -1)
    return margins + offset.reshape(len(offset), -1)


def _times_exposure(rate: Call, frame: Frame, offset: FloatArray) -> FloatArray:
    rates = np.asarray(rate(frame), dtype=np.float64).reshape(len(offset), -1)
    return np.asarray(rates * np.exp(offset)[:, None])


def _second_class(raw: bool, returned: Any) -> Any:
    pairs = np.asarray(returned)
    if pairs.shape[1:] != (2,):
        return pairs
    return pairs[:, 1].astype(np.float64) - pairs[:, 0] if raw else pairs[:, 1]


def _chosen(targets: Sequence[Labels], returned: Any) -> FloatArray:
    labels = returned.toarray() if hasattr(returned, "toarray") else np.asarray(returned)
    if labels.size != len(labels) * len(targets):
        raise FlowshapError(
            f"The model's `predict` gave shape {labels.shape}, which is not one class for each "
            "label. Choose another `output`, or pass a function that returns the number to explain."
        )
    columns = []
    for own, classes in zip(labels.reshape(len(labels), -1).T, targets, strict=True):
        codes, distinct = pd.factorize(own, use_na_sentinel=False)
        if unknown := [label for label in distinct.tolist() if label not in classes]:
            raise FlowshapError(
                f"The model predicted {unknown[0]!r}, which is not among its classes, "
                f"{listing(classes)}. Pass a function that returns the number to explain."
            )
        table = [[label == kept for kept in kept_classes(classes)] for label in distinct.tolist()]
        columns.append(np.array(table, dtype=np.float64)[codes])
    return np.hstack(columns)
