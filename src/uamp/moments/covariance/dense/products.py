"""`S P S'` for a sparse S and many dense matrices P."""

import numpy as np
from jaxtyping import Float

from uamp._kernels.jit import compiled
from uamp._kernels.simd import SIMD_WIDTH
from uamp._kernels.sparse import Rows, multiply

TILE = 4 * SIMD_WIDTH  # Columns multiplied at a time, so that the rows being gathered stay in the cache.


@compiled
def sandwich_products(
    matrix: Rows,
    matrices: Float[np.ndarray, "matrices sources sources"],
    out: Float[np.ndarray, "matrices targets targets"],
    part: int,
    parts: int,
) -> None:
    """`out[k] = matrix @ matrices[k] @ matrix.T`. `out` may be `matrices` itself."""
    for k in range(part, len(matrices), parts):
        half = np.empty((matrices.shape[1], out.shape[1]))
        _multiply_transposed(matrix, matrices[k], half)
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


@compiled
def sandwich_diagonals(
    operator: Rows, matrices: Float[np.ndarray, "matrices sources sources"]
) -> Float[np.ndarray, "matrices targets"]:
    """The diagonal of `S P S'` for each matrix P."""
    starts, columns, values = operator
    diagonals = np.empty((len(matrices), len(starts) - 1))
    for k in range(len(matrices)):
        for i in range(len(starts) - 1):
            total = 0.0
            for a in range(starts[i], starts[i + 1]):
                for b in range(starts[i], starts[i + 1]):
                    total += values[a] * values[b] * matrices[k, columns[a], columns[b]]
            diagonals[k, i] = total
    return diagonals
