"""Between bytes and bits, for `WORD` rows at a time. A word's lowest bit is its first row.

These are for kernels. Arrays are contiguous, and places count their items from the start.
"""

from typing import Any

from llvmlite import ir
from numba import types

from flowshap.vectors import intrinsic

WORD = 64
_BYTES, _FLAGS = ir.VectorType(ir.IntType(8), WORD), ir.VectorType(ir.IntType(1), WORD)


def _address(context: Any, builder: Any, kinds: Any, values: Any, held: Any) -> Any:
    """Of what is `held` in the first two of `values`: an array and a place."""
    data = context.make_array(kinds[0])(context, builder, values[0]).data
    place = context.cast(builder, values[1], kinds[1], types.intp)
    return builder.bitcast(builder.gep(data, [place]), held.as_pointer())


def _repeated(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    byte, index = context.cast(builder, value, kind, types.uint8), ir.IntType(32)
    first = builder.insert_element(_BYTES(ir.Undefined), byte, index(0))
    return builder.shuffle_vector(first, first, ir.VectorType(index, WORD)(None))


@intrinsic
def repeat_byte(_: Any, array: Any, place: Any, byte: Any) -> Any:
    """Write it `WORD` times."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature.args, values, _BYTES)
        builder.store(_repeated(context, builder, values[2], byte), address, align=1)

    return types.none(array, place, byte), build


@intrinsic
def bytes_above(_: Any, array: Any, place: Any, shift: Any, floor: Any) -> Any:
    """The word of the bytes that are over `floor`, as signed ones, once `shift` is added."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature.args, values, _BYTES)
        shifted = builder.add(
            builder.load(address, align=1, typ=_BYTES),
            _repeated(context, builder, values[2], shift),
        )
        above = builder.icmp_signed(">", shifted, _repeated(context, builder, values[3], floor))
        return builder.bitcast(above, ir.IntType(WORD))

    return types.uint64(array, place, shift, floor), build


@intrinsic
def join_bits(_: Any, numbers: Any, place: Any, words: Any, first: Any, stride: Any) -> Any:
    """Write `WORD` numbers, whose bits are in the words at `first`, `first + stride` and so on."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        word, n_bits = ir.IntType(WORD), numbers.dtype.bitwidth
        held = ir.VectorType(ir.IntType(n_bits), WORD)
        address, joined = _address(context, builder, signature.args[2:], values[2:], word), held(0)
        for bit in range(n_bits):
            flags = builder.bitcast(builder.load(address, typ=word), _FLAGS)
            joined = builder.select(flags, builder.add(joined, held(1 << bit)), joined)
            address = builder.gep(address, [context.cast(builder, values[4], stride, types.intp)])
        builder.store(joined, _address(context, builder, signature.args, values, held), align=1)

    return types.none(numbers, place, words, first, stride), build
