"""ONNX Runtime's sessions, with one matrix as input or one input for each column."""

import copyreg
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from flowshap.errors import FlowshapError, listing
from flowshap.models.libraries.base import Library, PlainFunction
from flowshap.models.outputs import (
    ROUNDING,
    Output,
    of_classes,
    score,
    second_if_complementary,
    sum_to_one,
)
from flowshap.models.wrappers import as_pandas
from flowshap.types import Frame, Name

_DTYPES = {"float": "float32", "double": "float64", "string": "object"}


class Onnx(Library):
    def outputs(self, trial: Frame) -> list[Output]:
        """Converters call any classifier's scores "probabilities", so the numbers must tell."""
        copyreg.pickle(type(self.estimator), _how_to_reopen)
        declared = self.estimator.get_outputs()
        numeric = [own.name for own in declared if "float" in own.type or "double" in own.type]
        if len(numeric) != 1:
            raise FlowshapError(
                f"This session has {len(numeric) or 'no'} outputs of real numbers among "
                f"{listing(own.name for own in declared)}. Pass a function that runs it and "
                "returns the one to explain."
            )
        call = partial(self._run, numeric[0])
        if len(declared) == 1 and declared[0].type.startswith("tensor"):
            return PlainFunction(call).outputs(trial)
        returned = call(trial)
        scores = np.asarray(returned, dtype=np.float64).reshape(len(returned), -1)
        if scores.min() < -ROUNDING or not sum_to_one(scores):
            # They may be for pairs of classes, or be distances, so they get no names.
            return [replace(score(call), link=None, shifted=None).then(np.asarray)]
        chances = Output(call, "probability")
        if isinstance(returned, pd.DataFrame):
            return [of_classes(chances, tuple(returned.columns))]
        return [chances.then(second_if_complementary)]

    def feature_names(self, columns: Sequence[Name]) -> Sequence[Name] | None:
        """Converters replace with _ whatever a name in C could not hold."""
        spelling = {_as_identifier(column): column for column in columns}
        spelling |= {str(column): column for column in columns}
        inputs = self.estimator.get_inputs()
        if len(inputs) == 1 and (
            inputs[0].name not in spelling or inputs[0].shape[1:] not in ([], [1])
        ):
            return None
        return [spelling.get(own.name, own.name) for own in inputs]

    def _run(self, name: str, frame: Frame) -> Any:
        inputs, rows = self.estimator.get_inputs(), as_pandas(frame)
        parts = [rows] if len(inputs) == 1 else [rows.iloc[:, [i]] for i in range(len(inputs))]
        feed = {own.name: _as_tensor(own, part) for own, part in zip(inputs, parts, strict=True)}
        if inputs[0].shape[:1] == [1]:  # exported for one row at a time
            feeds = [{key: part[[i]] for key, part in feed.items()} for i in range(len(rows))]
            returned = [self.estimator.run([name], one)[0][0] for one in feeds]
        else:
            returned = self.estimator.run([name], feed)[0]
        return pd.DataFrame(returned) if isinstance(returned[0], dict) else np.asarray(returned)


def _how_to_reopen(session: Any) -> tuple[Any, ...]:
    """A session cannot be pickled as it is, and `n_jobs` sends the model to other processes."""
    graph = session._model_bytes or session._model_path
    return type(session), (graph, None, session.get_providers())


def _as_identifier(name: Name) -> str:
    return "".join(letter if letter.isalnum() else "_" for letter in str(name))


def _as_tensor(declared: Any, columns: Frame) -> Any:
    kind = declared.type.removeprefix("tensor(").removesuffix(")")
    width = declared.shape[1] if len(declared.shape) == 2 else None
    if isinstance(width, int) and width != columns.shape[1]:
        raise FlowshapError(
            f"The session's input {declared.name!r} takes {width} columns, but there are "
            f"{columns.shape[1]}. List them in its order with `features=[...]`."
        )
    tensor = columns.to_numpy(dtype=_DTYPES.get(kind, kind))
    return tensor.ravel() if len(declared.shape) == 1 else tensor
