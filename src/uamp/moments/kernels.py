"""Compiled loops that the covariance layouts and the samplers share."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Self

import numba
import numpy as np
from jaxtyping import Float, UInt
from scipy import sparse

# Fused multiply-add only: sums keep their order, so results do not depend on the number of threads.
compiled = numba.njit(cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")

TILE = 64  # Columns multiplied at a time, so that the rows being gathered stay in the cache.


class Rows(NamedTuple):
    """A CSR matrix as Numba takes it. Unsigned indices spare it the test for negative ones."""

    starts: UInt[np.ndarray, " rows+1"]
    columns: UInt[np.ndarray, " entries"]
    values: np.ndarray

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> Self:
        return cls(matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32), matrix.data)


class CompiledOperator:
    """A sparse matrix whose product with a wide dense one is faster than SciPy's."""

    def __init__(self, matrix: sparse.csr_array) -> None:
        self.rows = Rows.of(matrix)

    def __matmul__(self, dense: Float[np.ndarray, "sources width"]) -> Float[np.ndarray, "targets width"]:
        product = np.empty((len(self.rows.starts) - 1, dense.shape[1]))
        _multiply(self.rows, np.ascontiguousarray(dense), product)
        return product


def in_threads(kernel: Callable[..., None], *arguments: object) -> None:
    """Run `kernel(*arguments, part, parts)` for all parts at once, on NUMBA_NUM_THREADS threads.

    Each of Numba's own thread pools aborts the process either after a fork or when two callers overlap.
    """
    parts = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    with ThreadPoolExecutor(parts) as pool:
        list(pool.map(lambda part: kernel(*arguments, part, parts), range(parts)))


@compiled
def _multiply(
    matrix: Rows, dense: Float[np.ndarray, "sources width"], out: Float[np.ndarray, "targets width"]
) -> None:
    starts, columns, values = matrix
    for row in range(out.shape[0]):
        for k in range(out.shape[1]):
            out[row, k] = 0
        entry, stop = np.int64(starts[row]), np.int64(starts[row + 1])
        # Four neighbours at a time, so that the running sum is loaded and stored a quarter as often.
        while entry + 4 <= stop:
            a, b, c, d = columns[entry], columns[entry + 1], columns[entry + 2], columns[entry + 3]
            s, t, u, v = values[entry], values[entry + 1], values[entry + 2], values[entry + 3]
            for k in range(out.shape[1]):
                out[row, k] += (s * dense[a, k] + t * dense[b, k]) + (u * dense[c, k] + v * dense[d, k])
            entry += 4
        for last in range(entry, stop):
            a, s = columns[last], values[last]
            for k in range(out.shape[1]):
                out[row, k] += s * dense[a, k]


@compiled
def sandwich_planes(
    matrix: Rows,
    planes: Float[np.ndarray, "planes sources sources"],
    out: Float[np.ndarray, "planes targets targets"],
    part: int,
    parts: int,
) -> None:
    """`out[k] = matrix @ planes[k] @ matrix.T`. `out` may be `planes` itself."""
    for k in range(part, len(planes), parts):
        half = np.empty((planes.shape[1], out.shape[1]))
        _multiply_transposed(matrix, planes[k], half)
        _multiply_transposed(matrix, half, out[k])


@compiled
def _multiply_transposed(
    matrix: Rows, dense: Float[np.ndarray, "sources width"], out: Float[np.ndarray, "width targets"]
) -> None:
    """`out = (matrix @ dense).T`, a tile of columns at a time."""
    sources, targets = dense.shape[0], out.shape[1]
    for first in range(0, dense.shape[1], TILE):
        width = min(TILE, dense.shape[1] - first)
        tile, product = np.empty((sources, width)), np.empty((targets, width))
        for row in range(sources):
            for k in range(width):
                tile[row, k] = dense[row, np.uint64(first + k)]
        _multiply(matrix, tile, product)
        for band in range(0, targets, TILE):
            for k in range(width):
                for row in range(band, min(band + TILE, targets)):
                    out[np.uint64(first + k), np.uint64(row)] = product[np.uint64(row), k]
