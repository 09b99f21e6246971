"""SIMD vectors for Numba: sixteen floats in registers, with `+`, `-`, `*` and division by a number.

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
from numpy.typing import DTypeLike

SIMD_WIDTH = 16
_CACHE_LINE = 64  # In bytes.


def padded(size: int) -> int:
    """The next multiple of SIMD_WIDTH."""
    return -(-size // SIMD_WIDTH) * SIMD_WIDTH


def aligned_empty(*shape: int, dtype: DTypeLike = np.float64) -> np.ndarray:
    """An array that starts on a cache line, so that a load touches two lines and not three."""
    size = math.prod(shape)
    memory = np.empty(size + SIMD_WIDTH, dtype)
    start = -memory.ctypes.data % _CACHE_LINE // memory.itemsize
    return memory[start : start + size].reshape(shape)


class _SimdType(types.Type):
    """Of float32 for that type of number, and of float64 for any other."""

    def __init__(self, number: Any) -> None:
        single = number == types.float32
        self.number = types.float32 if single else types.float64
        super().__init__(f"Simd{self.number.bitwidth}")

    @property
    def llvm(self) -> Any:
        return ir.VectorType(ir.FloatType() if self.number == types.float32 else ir.DoubleType(), SIMD_WIDTH)


register_model(_SimdType)(lambda manager, vector: models.PrimitiveModel(manager, vector, vector.llvm))


def _intrinsic(definition: Callable[..., Any]) -> Any:
    """A definition takes Numba's types, and returns a signature with a function that emits LLVM code."""
    return intrinsic(definition)


@_intrinsic
def splat(_: Any, number: Any) -> Any:
    """A vector with the number in every place."""
    vector = _SimdType(number)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(vector.llvm(None), values[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), SIMD_WIDTH)(None))

    return vector(vector.number), emit


@_intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column : column + SIMD_WIDTH]` of a C-ordered matrix, unchecked."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=4)

    return _SimdType(array.dtype)(array, types.intp, types.intp), emit


@_intrinsic
def store(_: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    """Write `vector` to the entries that `load` reads."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, array, *values[:3]), align=4)

    return types.none(array, types.intp, types.intp, _SimdType(array.dtype)), emit


def _address(context: Any, builder: Any, array_type: Any, array: Any, row: Any, column: Any) -> Any:
    vector = _SimdType(array_type.dtype)
    assert (array_type.dtype, array_type.ndim, array_type.layout) == (vector.number, 2, "C")
    fields = context.make_array(array_type)(context, builder, array)
    first = cgutils.get_item_pointer(context, builder, array_type, fields, [row, column])
    return builder.bitcast(first, vector.llvm.as_pointer())


@_intrinsic
def horizontal_sum(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        number = vector.llvm.element
        kind = ir.FunctionType(number, [number, vector.llvm])
        reduce = cgutils.get_or_insert_function(
            builder.module, kind, f"llvm.vector.reduce.fadd.v{SIMD_WIDTH}f{vector.number.bitwidth}"
        )
        return builder.call(reduce, [number(-0.0), values[0]], fastmath=["reassoc"])

    return vector.number(vector), emit


def _define(operators: list[Callable[..., Any]], instruction: str) -> None:
    @_intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return getattr(builder, instruction)(*values, flags=["contract"])

        return a(a, a), emit

    for function in operators:
        overload(function)(
            lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, _SimdType) and a == b else None
        )


_define([operator.add, operator.iadd], "fadd")
_define([operator.sub], "fsub")
_define([operator.mul], "fmul")
overload(operator.truediv)(
    lambda a, b: (lambda a, b: a * splat(1 / b)) if a == _SimdType(types.float64) else None
)
