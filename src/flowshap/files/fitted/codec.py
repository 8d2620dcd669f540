"""Fitted objects as JSON and one run of bytes, and back.

Each array and each object of a known kind is one *entry*, listed after all that it holds, so what
was shared stays shared. Any other value is written in place: as itself if JSON has it, and else as
a list of a tag and its parts.
"""

import math
from collections.abc import Callable, Sequence
from typing import IO, Any

import numpy as np

from flowshap.files.archive import require
from flowshap.files.fitted.kinds import fields_of, kind_of, make
from flowshap.files.fitted.plain import BUILDERS, parts_of
from flowshap.types import AnyArray

_ARRAY_KINDS = "biufcmMSU"


class Unsavable(Exception):
    def __init__(self, item: Any) -> None:
        self.item = item
        self.holders: list[Any] = []
        """The objects around it, from the inside out."""


class Packer:
    def __init__(
        self, arrays: IO[bytes], outside: Sequence[Any], prepare: Callable[[Any], Any]
    ) -> None:
        """Objects that stay `outside` the file are written as their positions there. Each object
        that becomes an entry passes through `prepare` first."""
        self.entries: list[dict[str, Any]] = []
        self._arrays, self._prepare = arrays, prepare
        # Each object is held too, or another could be given its id.
        self._met = {id(item): (["outside", i], item) for i, item in enumerate(outside)}

    def pack(self, item: Any) -> Any:
        plain = type(item) in (str, int, bool, type(None))
        if plain or (type(item) is float and math.isfinite(item)):
            return item
        if id(item) in self._met:
            return self._met[id(item)][0]
        if type(item) is np.ndarray and item.dtype.kind in _ARRAY_KINDS:
            self.entries.append(self._array(item))
        elif kind := kind_of(item):
            self.entries.append(self._object(kind, item))
        elif parts := parts_of(item):
            return [parts[0], *map(self.pack, parts[1])]
        else:
            raise Unsavable(item)
        self._met[id(item)] = ["entry", len(self.entries) - 1], item
        return self.pack(item)

    def _array(self, array: AnyArray) -> dict[str, Any]:
        """The order in memory is kept, as the last digit of a product can depend on it."""
        order: Any = "F" if np.isfortran(array) else "C"
        self._arrays.write(array.tobytes(order))
        return {"array": array.dtype.str, "shape": array.shape, "order": order}

    def _object(self, kind: str, item: Any) -> dict[str, Any]:
        fields = fields_of(self._prepare(item))
        try:
            return {"kind": kind, "fields": {name: self.pack(v) for name, v in fields.items()}}
        except Unsavable as error:
            error.holders.append(item)
            raise


class Unpacker:
    def __init__(self, arrays: bytes, outside: Sequence[Any]) -> None:
        self._arrays, self._start = arrays, 0
        self._made: list[Any] = []
        self._builders: dict[str, Callable[..., Any]] = BUILDERS | {
            "entry": self._made.__getitem__,
            "outside": outside.__getitem__,
        }

    def last_of(self, entries: Sequence[dict[str, Any]]) -> Any:
        for entry in entries:
            self._made.append(self._array(entry) if "array" in entry else self._object(entry))
        require(self._start == len(self._arrays), "bytes that belong to no array")
        return self._made[-1]

    def _unpack(self, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        tag, *parts = value
        return self._builders[tag](*map(self._unpack, parts))

    def _array(self, entry: dict[str, Any]) -> AnyArray:
        dtype, shape, order = np.dtype(entry["array"]), entry["shape"], entry["order"]
        require(dtype.kind in _ARRAY_KINDS and min(shape, default=0) >= 0, "a wrong array")
        flat = np.frombuffer(self._arrays, dtype, math.prod(shape), self._start)
        self._start += flat.nbytes
        return flat.copy().reshape(shape, order=order)

    def _object(self, entry: dict[str, Any]) -> Any:
        stored = {name: self._unpack(value) for name, value in entry["fields"].items()}
        return make(entry["kind"], stored)
