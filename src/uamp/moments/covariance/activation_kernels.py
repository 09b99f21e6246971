"""The covariance after an activation, in place, for both layouts."""

import numpy as np
from jaxtyping import Float

from uamp._kernels.jit import compiled
from uamp._kernels.simd import SIMD_WIDTH, load, store
from uamp._kernels.sparse import FlatBlocks, Rows
from uamp._kernels.threads import in_threads


@compiled
def activated(cov: float, slope_a: float, slope_b: float, curvature_a: float, curvature_b: float) -> float:
    """The covariance of two entries after an activation, to second order (Eq. 36 and 46)."""
    # A curvature is huge where the variance is tiny, so each meets the covariance before the other.
    return slope_a * slope_b * cov + (curvature_a * cov) * (curvature_b * cov) / 2


def activate_pairs(
    pairs: Rows,
    blocks: FlatBlocks,
    slope: Float[np.ndarray, "nodes width"],
    curvature: Float[np.ndarray, "nodes width"],
) -> None:
    width = slope.shape[1]
    # Along a flat block the second node's channels repeat, so a run of SIMD_WIDTH may start at any of them.
    cycle = np.arange(width + SIMD_WIDTH) % width
    in_threads(_activate_rows, pairs, blocks, slope.take(cycle, axis=1), curvature.take(cycle, axis=1))


@compiled
def _activate_rows(
    pairs: Rows,
    blocks: FlatBlocks,
    slope: Float[np.ndarray, "nodes width+SIMD_WIDTH"],
    curvature: Float[np.ndarray, "nodes width+SIMD_WIDTH"],
    part: int,
    parts: int,
) -> None:
    size, width = blocks.shape[1], slope.shape[1] - SIMD_WIDTH
    first, second = np.divmod(np.arange(size, dtype=np.uint64), np.uint64(width))
    own = np.empty((2, size))
    for i in range(part, len(slope), parts):
        for k in range(size):
            own[0, k], own[1, k] = slope[i, first[k]], curvature[i, first[k]]
        for pair in range(pairs.starts[i], pairs.starts[i + 1]):
            j = pairs.columns[pair]
            for k in range(0, size - SIMD_WIDTH + 1, SIMD_WIDTH):
                cov, d = load(blocks, pair, k), second[k]
                factors = load(own, 0, k), load(slope, j, d), load(own, 1, k), load(curvature, j, d)
                store(blocks, pair, k, activated(cov, *factors))
            for k in range(size - size % SIMD_WIDTH, size):
                d = second[k]
                blocks[pair, k] = activated(
                    blocks[pair, k], own[0, k], slope[j, d], own[1, k], curvature[j, d]
                )


@compiled
def activate_matrix(
    matrix: Float[np.ndarray, "nodes nodes"],
    row_slope: Float[np.ndarray, " nodes"],
    column_slope: Float[np.ndarray, " nodes"],
    row_curvature: Float[np.ndarray, " nodes"],
    column_curvature: Float[np.ndarray, " nodes"],
) -> None:
    for i in range(len(matrix)):
        slope, curvature = row_slope[i], row_curvature[i]
        for j in range(len(matrix)):
            matrix[i, j] = activated(matrix[i, j], slope, column_slope[j], curvature, column_curvature[j])
