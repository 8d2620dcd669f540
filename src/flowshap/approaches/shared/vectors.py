"""`WIDTH` neighbouring numbers of an array as one value in a kernel, held in vector registers.

numba vectorises a loop by itself, but checks its arrays first and writes each result to memory.
For a loop over a few dozen components that costs more than the arithmetic. Vectors take `+`, `-`,
`*` and `/` with each other, or with a number on their right. Indices are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_jitable, register_model

from flowshap.approaches.shared.layout import WIDTH

_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_LOG_2 = 0.6931471805599453


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"vector of {dtype}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Vector) -> None:
        number = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(number, WIDTH))


def _address(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    array = context.make_array(kinds[0])(context, builder, values[0])
    parts = zip(cgutils.unpack_tuple(builder, values[1]), kinds[1], strict=True)
    index = [context.cast(builder, part, kind, types.intp) for part, kind in parts]
    first = cgutils.get_item_pointer(context, builder, kinds[0], array, index)
    return builder.bitcast(first, context.get_value_type(_Vector(kinds[0].dtype)).as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, array: Any, index: Any) -> Any:
    """The numbers from a tuple `index` on, along the last axis."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature.args, values), align=4)

    return _Vector(array.dtype)(array, index), build


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """An array of 32-bit integers gets the whole parts, and one of float32 is rounded to."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        numbers, wanted = values[2], context.get_value_type(_Vector(array.dtype))
        if array.dtype != vector.dtype:
            whole = isinstance(array.dtype, types.Integer)
            numbers = (builder.fptosi if whole else builder.fptrunc)(numbers, wanted)
        builder.store(numbers, _address(context, builder, signature.args, values), align=4)

    return types.none(array, index, vector), build


def _operation(instructions: Callable[..., Any], result: Any = None) -> Any:
    """Of a vector, and another or a number. `result` maps the vector's type to the outcome's."""

    @intrinsic  # type: ignore[untyped-decorator]
    def apply(_: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            own, other = values
            if not isinstance(right, _Vector):
                number = context.cast(builder, other, right, left.dtype)
                first = builder.insert_element(own, number, _INTEGERS.element(0))
                other = builder.shuffle_vector(first, first, _INTEGERS(None))
            return instructions(builder, own, other)

        return (result(left) if result else left)(left, right), build

    return apply


def _of_one(instructions: Callable[..., Any], result: Any = None) -> Any:
    apply = _operation(lambda builder, own, _: instructions(builder, own), result)
    return register_jitable(forceinline=True)(lambda vector: apply(vector, vector))


def _call(name: str, builder: Any, value: Any) -> Any:
    kind = ir.FunctionType(value.type, [value.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [value])


def _extreme(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _folded(combine: Callable[..., Any]) -> Any:
    def instructions(builder: Any, vector: Any) -> Any:
        while half := vector.type.count // 2:
            index = ir.VectorType(_INTEGERS.element, half)
            halves = (index(list(range(start, start + half))) for start in (0, half))
            vector = combine(builder, *(builder.shuffle_vector(vector, vector, h) for h in halves))
        return builder.extract_element(vector, _INTEGERS.element(0))

    return _of_one(instructions, lambda kind: kind.dtype)


def _count_below(builder: Any, a: Any, b: Any) -> Any:
    flags = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(WIDTH))
    return builder.zext(builder.ctpop(flags), ir.IntType(64))


def _power_of_two(builder: Any, exponents: Any) -> Any:
    biased = builder.add(builder.fptosi(exponents, _INTEGERS), _INTEGERS([127] * WIDTH))
    return builder.bitcast(builder.shl(biased, _INTEGERS([23] * WIDTH)), exponents.type)


def _exponent(builder: Any, numbers: Any) -> Any:
    biased = builder.lshr(builder.bitcast(numbers, _INTEGERS), _INTEGERS([23] * WIDTH))
    return builder.sitofp(builder.sub(biased, _INTEGERS([127] * WIDTH)), numbers.type)


maximum, minimum = _operation(_extreme(">")), _operation(_extreme("<"))
below = _operation(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("<", a, b), a.type))
"""1 where the first is less than the second, and otherwise 0."""
count_below = _operation(_count_below, lambda _: types.int64)
total, largest = _folded(ir.IRBuilder.fadd), _folded(_extreme(">"))

# The rest is for float32 alone.
sqrt = _of_one(lambda builder, vector: _call(f"llvm.sqrt.v{WIDTH}f32", builder, vector))
floor = _of_one(lambda builder, vector: _call(f"llvm.floor.v{WIDTH}f32", builder, vector))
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


def _define(instruction: Callable[..., Any], *operators: Any) -> None:
    apply = _operation(lambda builder, a, b: instruction(builder, a, b, flags=["contract"]))

    def choose(left, right):  # type: ignore[no-untyped-def]  # numba compares the annotations
        return (lambda left, right: apply(left, right)) if isinstance(left, _Vector) else None

    for each in operators:
        overload(each, jit_options={"forceinline": True})(choose)


_define(ir.IRBuilder.fadd, operator.add, operator.iadd)
_define(ir.IRBuilder.fsub, operator.sub, operator.isub)
_define(ir.IRBuilder.fmul, operator.mul)
_define(ir.IRBuilder.fdiv, operator.truediv)
