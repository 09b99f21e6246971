"""SIMD vectors for Numba: sixteen floats in registers, with `+`, `*` and division by a number.

Numba vectorises a loop over an array, but keeps no running sum in registers across an outer loop, which is
what a sparse product needs.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

SIMD_WIDTH = 16
_CACHE_LINE = 8  # In floats.
_VECTOR = ir.VectorType(ir.DoubleType(), SIMD_WIDTH)


def padded(size: int) -> int:
    """The next multiple of SIMD_WIDTH."""
    return -(-size // SIMD_WIDTH) * SIMD_WIDTH


def aligned_empty(*shape: int) -> np.ndarray:
    """An array that starts on a cache line, so that a load touches two lines and not three."""
    size = math.prod(shape)
    memory = np.empty(size + _CACHE_LINE)
    start = -memory.ctypes.data // memory.itemsize % _CACHE_LINE
    return memory[start : start + size].reshape(shape)


class _SimdType(types.Type):
    pass


_simd = _SimdType("Simd")
register_model(_SimdType)(lambda manager, vector: models.PrimitiveModel(manager, vector, _VECTOR))


def _intrinsic(definition: Callable[..., Any]) -> Any:
    """A definition takes Numba's types, and returns a signature with a function that emits LLVM code."""
    return intrinsic(definition)


@_intrinsic
def splat(_: Any, number: Any) -> Any:
    """A vector with the number in every place."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), values[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), SIMD_WIDTH)(None))

    return _simd(types.float64), emit


@_intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column : column + SIMD_WIDTH]` of a C-ordered matrix, unchecked."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=8)

    return _simd(array, types.intp, types.intp), emit


@_intrinsic
def store(_: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    """Write `vector` to the entries that `load` reads."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, array, *values[:3]), align=8)

    return types.none(array, types.intp, types.intp, _simd), emit


def _address(context: Any, builder: Any, array_type: Any, array: Any, row: Any, column: Any) -> Any:
    assert (array_type.dtype, array_type.ndim, array_type.layout) == (types.float64, 2, "C")
    fields = context.make_array(array_type)(context, builder, array)
    first = cgutils.get_item_pointer(context, builder, array_type, fields, [row, column])
    return builder.bitcast(first, _VECTOR.as_pointer())


@_intrinsic
def horizontal_sum(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), _VECTOR])
        reduce = cgutils.get_or_insert_function(
            builder.module, kind, f"llvm.vector.reduce.fadd.v{SIMD_WIDTH}f64"
        )
        return builder.call(reduce, [ir.DoubleType()(-0.0), values[0]], fastmath=["reassoc"])

    return types.float64(_simd), emit


def _define(operators: list[Callable[..., Any]], instruction: str) -> None:
    @_intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return getattr(builder, instruction)(*values, flags=["contract"])

        return _simd(_simd, _simd), emit

    for function in operators:
        overload(function)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _simd else None)


_define([operator.add, operator.iadd], "fadd")
_define([operator.mul], "fmul")
overload(operator.truediv)(lambda a, b: (lambda a, b: a * splat(1 / b)) if a == _simd else None)
