"""A sparse matrix inside compiled code, and its product with a dense one."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, UInt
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
    def of(cls, matrix: sparse.csr_array) -> Self:
        columns = matrix.indices.astype(np.int32, copy=False)
        return cls(matrix.indptr.astype(np.uint64), columns.view(np.uint32), matrix.data)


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
