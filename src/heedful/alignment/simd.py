"""Numba intrinsics for pointers and for vectors of 16 floats.

Loops over one sentence are too short for auto-vectorisation, so the kernels vectorise explicitly.
These are portable LLVM vector operations, which LLVM lowers to the processor's instructions.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Protocol

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, models, overload, register_model

LANES = 16

type Values = Sequence[ir.Value]
type Intrinsic = tuple[
    Signature, Callable[[BaseContext, ir.IRBuilder, Signature, Values], ir.Value]
]


class Pointer[T](Protocol):
    """Annotates a C pointer in a kernel. Indices are not checked, and may be negative."""

    def __getitem__(self, index: int) -> T: ...

    def __setitem__(self, index: int, value: object) -> None: ...


class Vector(Protocol):
    """Annotates `LANES` floats in a kernel. A scalar operand is broadcast."""

    def __add__(self, other: Vector | float) -> Vector: ...

    def __mul__(self, other: Vector | float) -> Vector: ...


_INT32 = ir.IntType(32)
_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="heedful.Vector")


_VECTOR_TYPE = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: object, numba_type: types.Type) -> None:
        super().__init__(manager, numba_type, _FLOAT_VECTOR)


def _build_address(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
) -> ir.Value:
    """Return the address of item `args[1]` of the array or pointer `args[0]`."""
    base, base_type = args[0], signature.args[0]
    if isinstance(base_type, types.Array):
        base = context.make_array(base_type)(context, builder, base).data
    return builder.gep(base, [context.cast(builder, args[1], signature.args[1], types.intp)])


def _build_broadcast(builder: ir.IRBuilder, value: ir.Value, lanes: int) -> ir.Value:
    zeros = ir.Constant(ir.VectorType(value.type, lanes), None)
    vector = builder.insert_element(zeros, value, _INT32(0))
    return builder.shuffle_vector(vector, zeros, ir.Constant(ir.VectorType(_INT32, lanes), None))


def _cast_to_vectors(
    context: BaseContext, builder: ir.IRBuilder, value_types: Sequence[types.Type], values: Values
) -> Values:
    return [
        value
        if value_type == _VECTOR_TYPE
        else _build_broadcast(
            builder, context.cast(builder, value, value_type, types.float32), LANES
        )
        for value_type, value in zip(value_types, values, strict=True)
    ]


def _call_llvm_intrinsic(builder: ir.IRBuilder, name: str, *values: ir.Value) -> ir.Value:
    function_type = ir.FunctionType(_FLOAT_VECTOR, [_FLOAT_VECTOR] * len(values))
    symbol = f"llvm.{name}.v{LANES}f32"
    return builder.call(
        cgutils.get_or_insert_function(builder.module, function_type, symbol), values
    )


@intrinsic
def offset_pointer(typing_context: Context, base: types.Type, offset: types.Type) -> Intrinsic:
    """Return a pointer to item `offset` of a contiguous array or of a pointer."""
    return types.CPointer(base.dtype)(base, offset), _build_address


@intrinsic
def simd_load(typing_context: Context, base: types.Type, offset: types.Type) -> Intrinsic:
    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        address = _build_address(context, builder, signature, args)
        return builder.load(builder.bitcast(address, _FLOAT_VECTOR.as_pointer()), align=4)

    return _VECTOR_TYPE(base, offset), generate_code


@intrinsic
def simd_store(
    typing_context: Context, base: types.Type, offset: types.Type, value: types.Type
) -> Intrinsic:
    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        address = _build_address(context, builder, signature, args)
        [vector] = _cast_to_vectors(context, builder, signature.args[2:], args[2:])
        builder.store(vector, builder.bitcast(address, _FLOAT_VECTOR.as_pointer()), align=4)
        return context.get_dummy_value()

    return types.none(base, offset, value), generate_code


def _define_elementwise(build: Callable[..., ir.Value], *operand_types: types.Type) -> Intrinsic:
    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        return build(builder, *_cast_to_vectors(context, builder, signature.args, args))

    return _VECTOR_TYPE(*operand_types), generate_code


@intrinsic
def simd_splat(typing_context: Context, value: types.Type) -> Intrinsic:
    return _define_elementwise(lambda builder, vector: vector, value)


@intrinsic
def simd_fma(
    typing_context: Context, left: types.Type, right: types.Type, addend: types.Type
) -> Intrinsic:
    """Return `left * right + addend`."""
    return _define_elementwise(
        lambda builder, *vectors: _call_llvm_intrinsic(builder, "fmuladd", *vectors),
        left, right, addend,
    )  # fmt: skip


@intrinsic
def simd_sqrt(typing_context: Context, value: types.Type) -> Intrinsic:
    return _define_elementwise(
        lambda builder, vector: _call_llvm_intrinsic(builder, "sqrt", vector), value
    )


@intrinsic
def simd_max(typing_context: Context, left: types.Type, right: types.Type) -> Intrinsic:
    return _define_elementwise(
        lambda builder, *vectors: builder.select(builder.fcmp_ordered(">", *vectors), *vectors),
        left, right,
    )  # fmt: skip


def _overload_operator(operation: Callable[..., object], instruction: str) -> None:
    @intrinsic
    def apply_instruction(
        typing_context: Context, left: types.Type, right: types.Type
    ) -> Intrinsic:
        return _define_elementwise(
            lambda builder, *vectors: getattr(builder, instruction)(*vectors), left, right
        )

    # Numba requires this signature to equal the lambda's, annotations included.
    @overload(operation, jit_options={"_nrt": False, "forceinline": True})
    def select_implementation(left, right):  # type: ignore[no-untyped-def]
        if _VECTOR_TYPE in (left, right):
            return lambda left, right: apply_instruction(left, right)
        return None


_overload_operator(operator.add, "fadd")
_overload_operator(operator.sub, "fsub")
_overload_operator(operator.mul, "fmul")
_overload_operator(operator.truediv, "fdiv")


@intrinsic
def reduce_sum(typing_context: Context, vector: types.Type) -> Intrinsic:
    """Return the sum of the lanes, added in a fixed order."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        sums, distance = args[0], LANES // 2
        while distance:
            lanes = [lane ^ distance for lane in range(LANES)]
            permutation = ir.Constant(ir.VectorType(_INT32, LANES), lanes)
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, permutation))
            distance //= 2
        return builder.extract_element(sums, _INT32(0))

    return types.float32(vector), generate_code


@intrinsic
def compare_greater(typing_context: Context, vector: types.Type, limit: types.Type) -> Intrinsic:
    """Return a bit mask of the lanes that are greater than `limit`."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        mask = builder.fcmp_ordered(">", *_cast_to_vectors(context, builder, signature.args, args))
        return builder.zext(builder.bitcast(mask, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(vector, limit), generate_code


@intrinsic
def compare_keys(
    typing_context: Context, base: types.Type, offset: types.Type, key: types.Type
) -> Intrinsic:
    """Return a bit mask of the eight 32-bit integers at `base[offset]` that equal `key`."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        address = _build_address(context, builder, signature, args)
        pointer = builder.bitcast(address, ir.VectorType(_INT32, 8).as_pointer())
        query = context.cast(builder, args[2], signature.args[2], types.int32)
        keys = builder.load(pointer, align=4)
        mask = builder.icmp_signed("==", keys, _build_broadcast(builder, query, 8))
        return builder.zext(builder.bitcast(mask, ir.IntType(8)), ir.IntType(64))

    return types.int64(base, offset, key), generate_code


@intrinsic
def count_trailing_zeros(typing_context: Context, bits: types.Type) -> Intrinsic:
    return types.int64(bits), lambda _, builder, __, args: builder.cttz(args[0], ir.IntType(1)(1))


@intrinsic
def count_set_bits(typing_context: Context, bits: types.Type) -> Intrinsic:
    return types.int64(bits), lambda _, builder, __, args: builder.ctpop(args[0])
