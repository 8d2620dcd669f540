"""Several rows as one value in a kernel, which the processor's vector registers then hold.

numba vectorises a long loop by itself, but must write each of its results to memory. Lanes take
`+`, `-`, `*`, `<=` and `!=`, with each other or with a number, and round as numbers do. How many
there are is part of an array's type, so one kernel serves for a few rows and for many.
"""

import operator
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from flowshap.types import AnyArray

_CACHE_LINE = 64
intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic


def lane_zeros(shape: tuple[int, ...], width: int) -> AnyArray:
    """An array for `load` and `store`. Its field "lanes" holds the numbers, on one more axis."""
    dtype = np.dtype([("lanes", np.float64, (width,))])
    memory = np.zeros(prod(shape) * dtype.itemsize + _CACHE_LINE, dtype=np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, width: int, flags: bool = False) -> None:
        self.width, self.flags = width, flags
        super().__init__(f"{width} lanes of {'flags' if flags else 'numbers'}")


def _vector(kind: _Lanes) -> Any:
    return ir.VectorType(ir.IntType(1) if kind.flags else ir.DoubleType(), kind.width)


register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _vector(kind)))


def _held_by(array: Any) -> _Lanes:
    return _Lanes(array.dtype.size // 8)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """The index counts through the whole array, and is not checked."""
    array, index = signature.args[:2]
    start = context.make_array(array)(context, builder, values[0]).data
    start = builder.bitcast(start, _vector(_held_by(array)).as_pointer())
    return builder.gep(start, [context.cast(builder, values[1], index, types.intp)])


def _spread(context: Any, builder: Any, value: Any, kind: Any, width: int) -> Any:
    """A number stands for itself in every lane."""
    if isinstance(kind, _Lanes):
        return value
    empty, index = _vector(_Lanes(width))(ir.Undefined), ir.IntType(32)
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(empty, number, index(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(index, width)(None))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values)
        return builder.load(address, align=8, typ=_vector(signature.return_type))

    return _held_by(array)(array, index), build


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lanes = _spread(context, builder, values[2], value, _held_by(array).width)
        builder.store(lanes, _address(context, builder, signature, values), align=8)

    return types.none(array, index, value), build


@intrinsic
def where(_: Any, flags: Any, chosen: Any, other: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sides = zip(values[1:], (chosen, other), strict=True)
        return builder.select(
            values[0], *(_spread(context, builder, *s, flags.width) for s in sides)
        )

    return _Lanes(flags.width)(flags, chosen, other), build


@intrinsic
def multiply_add(_: Any, lanes: Any, factor: Any, added: Any) -> Any:
    """In one instruction, where the processor has it."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kinds, vector = zip(values, signature.args, strict=True), _vector(lanes)
        name, kind = f"llvm.fmuladd.v{lanes.width}f64", ir.FunctionType(vector, [vector] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(function, [_spread(context, builder, *k, lanes.width) for k in kinds])

    return lanes(lanes, factor, added), build


def _define(operation: Any, instruction: Callable[..., Any], flags: bool = False) -> None:
    """The lanes must stand on the operator's left."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            other = _spread(context, builder, values[1], right, left.width)
            return instruction(builder, values[0], other)

        return _Lanes(left.width, flags)(left, right), build

    def choose(left, right):  # type: ignore[no-untyped-def]  # numba compares the annotations
        return (lambda left, right: apply(left, right)) if isinstance(left, _Lanes) else None

    overload(operation)(choose)


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.le, lambda builder, *sides: builder.fcmp_ordered("<=", *sides), flags=True)
_define(operator.ne, lambda builder, *sides: builder.fcmp_unordered("!=", *sides), flags=True)
