"""Several numbers as one value in a kernel, held in the processor's vector registers.

numba vectorises a loop by itself, but checks its arrays first and writes each result to memory.
For a short loop that costs more than the arithmetic. Vectors take `+`, `-`, `*`, `/`, `<=` and
`!=` with each other, or with a number on their right. Those of integers take `&`, `|` and `^`.
Indices are not checked.

A vector is `VECTOR_WIDTH` neighbouring numbers of a plain array, or half as many, or one item of an
array from `lane_zeros`. The width of those is part of the array's type, so a kernel serves many.
"""

import operator
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_jitable, register_model

from flowshap.limits import VECTOR_WIDTH
from flowshap.types import AnyArray

_INTEGER = ir.IntType(32)
_LOG_2 = 0.6931471805599453
_CACHE_LINE = 64
intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic


def lane_zeros(shape: tuple[int, ...], width: int) -> AnyArray:
    """An array of float64 vectors. Its field "lanes" holds the numbers, on one more axis."""
    vectors = aligned_empty(shape, [("lanes", np.float64, (width,))])
    vectors["lanes"] = 0
    return vectors


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> AnyArray:
    """An array that starts on a line of the processor's cache, so that no vector spans two."""
    memory = np.empty(prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE, dtype=np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE)


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"vector of {width} {dtype}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Vector) -> None:
        number = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(number, kind.width))


def _held_by(array: Any, width: int) -> _Vector:
    if isinstance(array.dtype, types.Record):
        return _Vector(types.float64, array.dtype.size // 8)
    return _Vector(array.dtype, width)


def _address(context: Any, builder: Any, kinds: Any, values: Any, held: _Vector) -> Any:
    array = context.make_array(kinds[0])(context, builder, values[0])
    pointer = context.get_value_type(held).as_pointer()
    if isinstance(kinds[1], types.Integer):
        offset = context.cast(builder, values[1], kinds[1], types.intp)
        return builder.gep(builder.bitcast(array.data, pointer), [offset])
    parts = zip(cgutils.unpack_tuple(builder, values[1]), kinds[1], strict=True)
    index = [context.cast(builder, part, kind, types.intp) for part, kind in parts]
    first = cgutils.get_item_pointer(context, builder, kinds[0], array, index)
    return builder.bitcast(first, pointer)


def _spread(context: Any, builder: Any, value: Any, kind: Any, like: _Vector) -> Any:
    """A number stands for itself in every lane."""
    if isinstance(kind, _Vector):
        return value
    empty, index = context.get_value_type(like)(ir.Undefined), _INTEGER
    first = builder.insert_element(empty, context.cast(builder, value, kind, like.dtype), index(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(index, like.width)(None))


def _access(width: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        """The numbers from a tuple `index` on, along the last axis. An integer counts whole vectors
        from the array's start."""
        held = _held_by(array, width)

        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            address = _address(context, builder, signature.args, values, held)
            return builder.load(address, align=4, typ=context.get_value_type(held))

        return held(array, index), build

    @intrinsic
    def store(_: Any, array: Any, index: Any, value: Any) -> Any:
        """An array of 32-bit integers gets the whole parts, and one of float32 is rounded to."""
        held = _held_by(array, width)

        def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
            numbers = _spread(context, builder, values[2], value, held)
            if isinstance(value, _Vector) and value != held:
                whole = isinstance(held.dtype, types.Integer)
                convert = builder.fptosi if whole else builder.fptrunc
                numbers = convert(numbers, context.get_value_type(held))
            address = _address(context, builder, signature.args, values, held)
            builder.store(numbers, address, align=4)

        return types.none(array, index, value), build

    return load, store


load, store = _access(VECTOR_WIDTH)
load_half, store_half = _access(VECTOR_WIDTH // 2)


@intrinsic
def where(_: Any, flags: Any, chosen: Any, other: Any) -> Any:
    """For float64."""
    result = _Vector(types.float64, flags.width)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sides = zip(values[1:], (chosen, other), strict=True)
        return builder.select(values[0], *(_spread(context, builder, *s, result) for s in sides))

    return result(flags, chosen, other), build


@intrinsic
def multiply_add(_: Any, vector: Any, factor: Any, added: Any) -> Any:
    """For float64. In one instruction, where the processor has it."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kinds = zip(values, signature.args, strict=True)
        return _call("fmuladd", builder, *(_spread(context, builder, *k, vector) for k in kinds))

    return vector(vector, factor, added), build


@intrinsic
def bit_count(_: Any, word: Any) -> Any:
    """Of one integer."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ctpop(context.cast(builder, values[0], word, types.uint64))

    return types.int64(word), build


def _operation(instructions: Callable[..., Any], result: Any = None) -> Any:
    """Of a vector, and another or a number. `result` maps the vector's type to the outcome's."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return instructions(
                builder, values[0], _spread(context, builder, values[1], right, left)
            )

        return (result(left) if result else left)(left, right), build

    return apply


def _of_one(instructions: Callable[..., Any], result: Any = None) -> Any:
    apply = _operation(lambda builder, own, _: instructions(builder, own), result)
    return register_jitable(forceinline=True)(lambda vector: apply(vector, vector))


def _call(name: str, builder: Any, *values: Any) -> Any:
    vector = values[0].type
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    kind = ir.FunctionType(vector, [vector] * len(values))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _extreme(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _folded(combine: Callable[..., Any]) -> Any:
    def instructions(builder: Any, vector: Any) -> Any:
        while half := vector.type.count // 2:
            index = ir.VectorType(_INTEGER, half)
            halves = (index(list(range(start, start + half))) for start in (0, half))
            vector = combine(builder, *(builder.shuffle_vector(vector, vector, h) for h in halves))
        return builder.extract_element(vector, _INTEGER(0))

    return _of_one(instructions, lambda kind: kind.dtype)


def _count_below(builder: Any, a: Any, b: Any) -> Any:
    flags = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(a.type.count))
    return builder.zext(builder.ctpop(flags), ir.IntType(64))


def _power_of_two(builder: Any, exponents: Any) -> Any:
    integers = ir.VectorType(_INTEGER, n := exponents.type.count)
    biased = builder.add(builder.fptosi(exponents, integers), integers([127] * n))
    return builder.bitcast(builder.shl(biased, integers([23] * n)), exponents.type)


def _exponent(builder: Any, numbers: Any) -> Any:
    integers = ir.VectorType(_INTEGER, n := numbers.type.count)
    biased = builder.lshr(builder.bitcast(numbers, integers), integers([23] * n))
    return builder.sitofp(builder.sub(biased, integers([127] * n)), numbers.type)


maximum, minimum = _operation(_extreme(">")), _operation(_extreme("<"))
below = _operation(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("<", a, b), a.type))
"""1 where the first is less than the second, and otherwise 0."""
count_below = _operation(_count_below, lambda _: types.int64)
total, largest = _folded(ir.IRBuilder.fadd), _folded(_extreme(">"))

# The rest is for float32 alone.
sqrt = _of_one(lambda builder, vector: _call("sqrt", builder, vector))
floor = _of_one(lambda builder, vector: _call("floor", builder, vector))
_two_to, _whole_log2 = _of_one(_power_of_two), _of_one(_exponent)


@register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
def exp(x: Any) -> Any:
    """From -80 to 80."""
    whole = floor(x * (1 / _LOG_2) + 0.5)
    r = x - whole * _LOG_2
    series = (((r * (1 / 720) + 1 / 120) * r + 1 / 24) * r + 1 / 6) * r + 1 / 2
    return ((series * r + 1) * r + 1) * _two_to(whole)


@register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
def log(x: Any) -> Any:
    """From 1e-37 to 1e37."""
    whole = _whole_log2(x * 2**0.5)
    rest = x * _two_to(whole * -1)
    r = (rest - 1) / (rest + 1)
    square = r * r
    return (((square * (2 / 7) + 2 / 5) * square + 2 / 3) * square + 2) * r + whole * _LOG_2


def _define(apply: Any, *operators: Any) -> None:
    def choose(left, right):  # type: ignore[no-untyped-def]  # numba compares the annotations
        return (lambda left, right: apply(left, right)) if isinstance(left, _Vector) else None

    for each in operators:
        overload(each, jit_options={"forceinline": True})(choose)


def _arithmetic(instruction: Callable[..., Any]) -> Any:
    """float64 rounds as written, so that a row's result is the same to the bit at any width."""

    def instructions(builder: Any, a: Any, b: Any) -> Any:
        return instruction(builder, a, b, flags=["contract"] * (a.type.element == ir.FloatType()))

    return _operation(instructions)


def _comparison(instruction: Callable[..., Any], sign: str) -> Any:
    return _operation(
        lambda builder, a, b: instruction(builder, sign, a, b),
        lambda kind: _Vector(types.boolean, kind.width),
    )


_define(_arithmetic(ir.IRBuilder.fadd), operator.add, operator.iadd)
_define(_arithmetic(ir.IRBuilder.fsub), operator.sub, operator.isub)
_define(_arithmetic(ir.IRBuilder.fmul), operator.mul)
_define(_arithmetic(ir.IRBuilder.fdiv), operator.truediv)
_define(_operation(ir.IRBuilder.and_), operator.and_)
_define(_operation(ir.IRBuilder.or_), operator.or_)
_define(_operation(ir.IRBuilder.xor), operator.xor)
_define(_comparison(ir.IRBuilder.fcmp_ordered, "<="), operator.le)
_define(_comparison(ir.IRBuilder.fcmp_unordered, "!="), operator.ne)
