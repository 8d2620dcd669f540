"""Labels in the explained rows that the model has not met, such as typos.
Most models take one for missing, or for the reference level, and say nothing."""

from collections.abc import Collection, Hashable, Sequence
from numbers import Real

import numpy as np

from flowshap.data.labels import is_missing
from flowshap.data.schema import Column, Schema
from flowshap.errors import FlowshapError, nearest, warn
from flowshap.models.adapter import Model
from flowshap.models.libraries.base import Unlisted
from flowshap.models.libraries.catboost_hashes import HashedLabels
from flowshap.types import FloatArray


def check_labels(model: Model, background: FloatArray, schema: Schema, rows: FloatArray) -> None:
    """`schema` is that of `rows`, and so may hold more labels than the model's."""
    for position in model.reads:
        usual, column = model.schema.columns[position], schema.columns[position]
        if not usual.categorical:
            continue
        own = model.known_labels.get(column.name, Unlisted.UNRECORDED)
        cells = np.unique(rows[:, position])
        if isinstance(own, HashedLabels):
            cells, own = _ask_model(own, column, cells[~np.isnan(cells)]), Unlisted.UNRECORDED
        cells = np.setdiff1d(cells, usual.levels)
        new = [_label(column, cell) for cell in cells[~np.isnan(cells)]]
        if not (new := [label for label in new if not is_missing(label)]):
            continue
        seen = [_label(usual, cell) for cell in usual.levels]
        if isinstance(own, tuple):
            _refuse_unknown(column, new, {*own}, seen)
        elif own is Unlisted.UNRECORDED and (usual.labels is not None or usual.kind == "unordered"):
            _warn_of_unknown(column, new, usual.labels or seen, background[:, position])


def _ask_model(own: HashedLabels, column: Column, cells: FloatArray) -> FloatArray:
    """Warns of the labels that it never saw. Returns the cells of which it cannot tell."""
    labels = [_label(column, cell) for cell in cells]
    answers = own.met(labels)
    if unknown := [label for label, met in zip(labels, answers, strict=True) if met is False]:
        usual = [_label(column, cell) for cell in column.levels]
        known = [label for label, met in zip(usual, own.met(usual), strict=True) if met]
        warn(
            f"{_holds(column, unknown)}, which the model was not fitted on. Check its spelling and "
            f"any leading zeros. {_hint(unknown[0], known)}".rstrip()
        )
    return cells[[met is None for met in answers]]


def _refuse_unknown(
    column: Column, new: list[Hashable], own: Collection[Hashable], seen: list[Hashable]
) -> None:
    if unknown := [label for label in new if label not in own]:
        raise FlowshapError(
            f"{_holds(column, unknown)}, which neither the background nor the model knows. "
            f"{_hint(unknown[0], [*seen, *own])} If it is meant, add a row that holds it to the "
            "background; a weight of 0 keeps that row out of the result."
        )


def _warn_of_unknown(
    column: Column, new: list[Hashable], known: Collection[Hashable], background: FloatArray
) -> None:
    declared = set(known)
    unknown = [label for label in new if _is_name(label) and label not in declared]
    counts = np.unique(background, return_counts=True)[1]
    if 2 * np.count_nonzero(counts == 1) > len(background):
        # Among names, notes or a handful of rows, new labels are the rule. A respelling is not.
        plain = {_plain(label) for label in known}
        unknown = [label for label in unknown if _plain(label) in plain]
    if unknown:
        warn(
            f"{_holds(column, unknown)}, which the background does not, and flowshap cannot tell "
            f"whether the model knows it. {_hint(unknown[0], known)}"
        )


def _label(column: Column, cell: float) -> Hashable:
    label = column.label(cell)
    return int(label) if isinstance(label, float) and label.is_integer() else label


def _plain(label: Hashable) -> str:
    return "".join(str(label).casefold().split())


def _holds(column: Column, unknown: Sequence[Hashable]) -> str:
    others = f" (one of {len(unknown):,} new labels)" if len(unknown) > 1 else ""
    return f"Column {column.name!r} of X holds {unknown[0]!r}{others}"


def _hint(label: Hashable, known: Collection[Hashable]) -> str:
    numbers = [own for own in known if isinstance(own, Real) and own == own]
    if isinstance(label, Real) and numbers:
        closest: object = min(numbers, key=lambda own: abs(float(own) - float(label)))
    else:
        closest = nearest(label, [own for own in known if own == own], cutoff=0)
    return "" if closest is None else f"The nearest known label is {closest!r}."


def _is_name(label: Hashable) -> bool:
    """Only text and codes can be mistyped."""
    return isinstance(label, str | int) and not isinstance(label, bool)
