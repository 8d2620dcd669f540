"""PyTorch modules, and plain functions of tensors."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from flowshap.data.tensors import TensorType, from_tensor, tensor_type
from flowshap.errors import FlowshapError
from flowshap.models.libraries.base import Library, PlainFunction
from flowshap.models.outputs import Output, of_classes, sum_to_one
from flowshap.models.wrappers import as_pandas, is_a
from flowshap.types import AnyArray, Frame

_CELLS_ON_CPU, _CELLS_ELSEWHERE = 1 << 19, 1 << 23
"""In one batch. A network's activations are many times the size of its input."""
_ROWS_ON_CPU = 2048
"""More would push a small network's activations out of the processor's cache."""


class Torch(Library):
    def outputs(self, trial: Frame) -> list[Output]:
        """Only a last layer that makes probabilities tells the scale."""
        call, last = self._forward(_numbers(trial)), self.estimator
        while is_a(last, "torch", "Sequential") and _is_stock(last) and len(last):
            last = last[-1]
        if not (is_a(last, "torch", "Softmax", "Sigmoid") and _is_stock(last)):
            return PlainFunction(call).outputs(trial)
        chances = Output(call, "probability")
        if is_a(last, "torch", "Softmax") and sum_to_one(returned := call(trial)):
            return [of_classes(chances, tuple(range(returned.shape[1])))]
        return [chances]

    def _forward(self, trial: AnyArray) -> "_Forward":
        """Integers may be positions in an embedding or be amounts, and only a call tells."""
        embeds = any(hasattr(layer, "embedding_dim") for layer in self.estimator.modules())
        likely = _Forward(self.estimator, embeds and trial.dtype.kind in "iu")
        if trial.dtype.kind not in "iu":
            return likely
        try:
            likely(trial[:2])
        except (RuntimeError, TypeError) as error:
            other = replace(likely, integers=not likely.integers)
            try:
                other(trial[:2])
            except (RuntimeError, TypeError):
                raise error from None
            return other
        return likely


@dataclass(frozen=True)
class _Forward:
    module: Any
    integers: bool

    def __call__(self, frame: Frame) -> AnyArray:
        import torch

        module, rows = self.module, _numbers(frame)
        if self.integers and rows.dtype.kind == "f" and (rows % 1 != 0).any():
            raise FlowshapError(
                "The module takes integers, but would get fractions or gaps. Give it whole "
                'numbers, and use approach="marginal" or name the columns in `categorical`.'
            )
        own = next((t for t in chain(module.parameters(), module.buffers()) if _real(t)), None)
        device = torch.device("cpu") if own is None else own.device
        dtype = torch.float64 if rows.dtype == np.float64 else torch.get_default_dtype()
        dtype = torch.long if self.integers else dtype if own is None else own.dtype
        cells = rows[0].size
        if self.integers:
            cells *= max(getattr(layer, "embedding_dim", 1) for layer in module.modules())
        step = min(_ROWS_ON_CPU, _CELLS_ON_CPU // cells)
        step = max(1, step if device.type == "cpu" else _CELLS_ELSEWHERE // cells)
        # A batch is a copy, as a layer may work in place; and contiguous, as `view` needs.
        copied = {"copy": True, "memory_format": torch.contiguous_format}
        with evaluating(module):
            batches = torch.from_numpy(np.require(rows, requirements="W")).split(step)
            parts = [_read(module(b.to(device, dtype, **copied)), len(b)) for b in batches]
        return np.concatenate(parts)


@dataclass(frozen=True)
class OnTensors:
    """A plain function whose data came as a tensor, and so gets tensors."""

    function: Any
    kind: TensorType

    def __call__(self, rows: AnyArray) -> Any:
        import torch

        dtype = torch.bfloat16 if self.kind[0] == "bfloat16" else None
        with torch.no_grad():
            return self.function(
                torch.tensor(np.ascontiguousarray(rows), dtype=dtype, device=self.kind[1])
            )


@contextmanager
def evaluating(module: Any) -> Iterator[None]:
    """In evaluation mode and without gradients. Each layer gets its own mode back afterwards."""
    import torch

    modes = [(layer, layer.training) for layer in module.modules()]
    switched = any(training for _, training in modes)
    try:
        if switched:
            module.eval()
        with torch.no_grad():
            yield
    finally:
        if switched:
            module.train(modes[0][1])  # some layers do more than set a flag
            for layer, training in modes:
                layer.training = training


def _is_stock(layer: Any) -> bool:
    return bool(type(layer).forward.__module__.startswith("torch.nn."))


def _real(tensor: Any) -> bool:
    return bool(tensor.is_floating_point())


def _numbers(frame: Frame) -> AnyArray:
    if isinstance(frame, np.ndarray) and frame.dtype.kind in "biuf":
        return frame
    if hasattr(frame, "toarray"):
        return np.asarray(frame.toarray())
    columns = []
    for name, column in as_pandas(frame).items():
        values = np.asarray(column)
        if values.dtype == object:
            with suppress(TypeError, ValueError):
                values = column.to_numpy(np.float64, na_value=np.nan)
        if values.dtype.kind not in "biuf":
            raise FlowshapError(
                f"A PyTorch module takes numbers, but column {name!r} holds {column.dtype}. Give "
                "the numbers that it was trained on, or pass a function that encodes the frame."
            )
        columns.append(values)
    return np.stack(columns, axis=1)


def _read(returned: Any, n_rows: int) -> AnyArray:
    """As rows x outputs. The classifiers of `transformers` wrap their logits in an object."""
    tensor = getattr(returned, "logits", returned)
    if tensor_type(tensor) is None:
        raise FlowshapError(
            f"The module returned a {type(returned).__name__}, and not one tensor. Pass a module "
            "or a function that picks the output to explain."
        )
    if n_rows > 1 and tensor.shape[:1] != (n_rows,):
        raise FlowshapError(
            f"The module returned shape {tuple(tensor.shape)} for {n_rows} rows. It must take and "
            "return rows on the first axis, as with `batch_first=True`."
        )
    return np.reshape(from_tensor(tensor), (n_rows, -1))
