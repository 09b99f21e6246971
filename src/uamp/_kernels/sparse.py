"""A sparse matrix inside compiled code, and its product with a dense one."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, UInt
from numpy.typing import DTypeLike
from scipy import sparse

from uamp._kernels.jit import compiled, inlined
from uamp._kernels.simd import SIMD_WIDTH, load, splat, store

FlatBlocks = Float[np.ndarray, "blocks width*width"]


class Rows(NamedTuple):
    """A CSR matrix for Numba. Its indices are unsigned, so Numba skips the test for negative ones."""

    starts: UInt[np.ndarray, " rows+1"]
    columns: UInt[np.ndarray, " entries"]
    values: np.ndarray

    @classmethod
    def of(cls, matrix: sparse.csr_array, dtype: DTypeLike | None = None) -> Self:
        columns = matrix.indices.astype(np.int32, copy=False)
        return cls(matrix.indptr.astype(np.uint64), columns.view(np.uint32), np.asarray(matrix.data, dtype))


@inlined
def copy_row(source: FlatBlocks, row: int, out: FlatBlocks, target: int, size: int) -> None:
    for k in range(0, size - SIMD_WIDTH + 1, SIMD_WIDTH):
        store(out, target, k, load(source, row, k))
    for k in range(size - size % SIMD_WIDTH, size):
        out[target, np.uint64(k)] = source[row, np.uint64(k)]


@compiled
def multiply(
    matrix: Rows, dense: Float[np.ndarray, "sources width"], out: Float[np.ndarray, "targets width"]
) -> None:
    """`out = matrix @ dense`, for a width that is a multiple of SIMD_WIDTH."""
    starts, columns, values = matrix
    for row in range(out.shape[0]):
        for first in range(0, out.shape[1], SIMD_WIDTH):
            total = splat(0)
            for entry in range(starts[row], starts[row + 1]):
                total += splat(values[entry]) * load(dense, columns[entry], first)
            store(out, row, first, total)


@compiled
def multiply_any(
    matrix: Rows, dense: Float[np.ndarray, "sources width"], out: Float[np.ndarray, "targets width"]
) -> None:
    """`multiply` for any width, in float32 too. A row's last vector may overlap the one before."""
    starts, columns, values = matrix
    width, zero, last = out.shape[1], out.dtype.type(0), out.shape[1] - SIMD_WIDTH
    for row in range(out.shape[0]):
        first, end = starts[row], starts[row + 1]
        if last < 0:
            for column in range(width):
                number = zero
                for entry in range(first, end):
                    number += values[entry] * dense[columns[entry], np.uint64(column)]
                out[row, column] = number
            continue
        for i in range(0, width, 4 * SIMD_WIDTH):
            a = b = c = d = splat(zero)
            if i >= last:
                for entry in range(first, end):
                    a += splat(values[entry]) * load(dense, columns[entry], last)
                store(out, row, last, a)
                continue
            # Four sums side by side, because each addition has to wait for the one before.
            j, k, m = min(i + SIMD_WIDTH, last), min(i + 2 * SIMD_WIDTH, last), min(i + 3 * SIMD_WIDTH, last)
            for entry in range(first, end):
                value, source = splat(values[entry]), columns[entry]
                a, b = a + value * load(dense, source, i), b + value * load(dense, source, j)
                c, d = c + value * load(dense, source, k), d + value * load(dense, source, m)
            store(out, row, i, a)
            store(out, row, j, b)
            store(out, row, k, c)
            store(out, row, m, d)
