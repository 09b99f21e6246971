"""Compiled loops that the covariance layouts and the samplers share."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numba
import numpy as np
from jaxtyping import Float, UInt
from scipy import sparse

from uamp.moments.kernel_cache import stored
from uamp.moments.lanes import LANES, load, splat, store

inlined = numba.njit(inline="always")  # For the small parts of an inner loop.

FlatBlocks = Float[np.ndarray, "blocks width*width"]

TILE = 4 * LANES  # Columns multiplied at a time, so that the rows being gathered stay in the cache.


def compiled(function: Callable[..., Any]) -> Any:
    # Fused multiply-add only: sums keep their order, so results do not depend on the number of threads.
    return stored(numba.njit(nogil=True, fastmath={"contract"}, error_model="numpy")(function))


class Rows(NamedTuple):
    """A CSR matrix as Numba takes it. Unsigned indices spare it the test for negative ones."""

    starts: UInt[np.ndarray, " rows+1"]
    columns: UInt[np.ndarray, " entries"]
    values: np.ndarray

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> Self:
        columns = matrix.indices.astype(np.int32, copy=False)
        return cls(matrix.indptr.astype(np.uint64), columns.view(np.uint32), matrix.data)


@inlined
def copy_row(source: FlatBlocks, row: int, out: FlatBlocks, target: int, size: int) -> None:
    for k in range(0, size - LANES + 1, LANES):
        store(out, target, k, load(source, row, k))
    for k in range(size - size % LANES, size):
        out[target, np.uint64(k)] = source[row, np.uint64(k)]


@compiled
def multiply(
    matrix: Rows, dense: Float[np.ndarray, "sources width"], out: Float[np.ndarray, "targets width"]
) -> None:
    """`out = matrix @ dense`, for a width that is a multiple of LANES."""
    starts, columns, values = matrix
    for row in range(out.shape[0]):
        for first in range(0, out.shape[1], LANES):
            total = splat(0)
            for entry in range(starts[row], starts[row + 1]):
                total += splat(values[entry]) * load(dense, columns[entry], first)
            store(out, row, first, total)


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
    tile, product = np.zeros((sources, TILE)), np.empty((targets, TILE))
    for first in range(0, dense.shape[1], TILE):
        width = min(TILE, dense.shape[1] - first)
        for row in range(sources):
            for k in range(width):
                tile[row, k] = dense[row, np.uint64(first + k)]
        multiply(matrix, tile, product)
        for band in range(0, targets, TILE):
            for k in range(width):
                for row in range(band, min(band + TILE, targets)):
                    out[np.uint64(first + k), np.uint64(row)] = product[np.uint64(row), k]
