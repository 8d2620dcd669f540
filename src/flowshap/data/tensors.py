"""PyTorch tensors as NumPy arrays, without importing PyTorch."""

import sys
from typing import Any

TensorType = tuple[str, str]
"""The names of a tensor's dtype and device."""


def tensor_type(data: Any) -> TensorType | None:
    """None for anything but a tensor."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(data, torch.Tensor):
        return None
    return str(data.dtype).removeprefix("torch."), str(data.device)


def from_tensor(data: Any) -> Any:
    """A tensor on any device as an array; anything else as it is. NumPy has no bfloat16."""
    if (kind := tensor_type(data)) is None:
        return data
    return (data.float() if kind[0] == "bfloat16" else data).numpy(force=True)
