"""The covariance after an activation, in place, for both layouts."""

import numpy as np
from jaxtyping import Float

from uamp.moments.kernels import FlatBlocks, Rows, compiled
from uamp.moments.lanes import LANES, load, store
from uamp.threads import in_threads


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
    # Along a flat block the second node's channels repeat, so a run of LANES may start at any of them.
    cycle = np.arange(width + LANES) % width
    in_threads(_activate_rows, pairs, blocks, slope.take(cycle, axis=1), curvature.take(cycle, axis=1))


@compiled
def _activate_rows(
    pairs: Rows,
    blocks: FlatBlocks,
    slope: Float[np.ndarray, "nodes width+LANES"],
    curvature: Float[np.ndarray, "nodes width+LANES"],
    part: int,
    parts: int,
) -> None:
    size, width = blocks.shape[1], slope.shape[1] - LANES
    first, second = np.divmod(np.arange(size, dtype=np.uint64), np.uint64(width))
    own = np.empty((2, size))
    for i in range(part, len(slope), parts):
        for k in range(size):
            own[0, k], own[1, k] = slope[i, first[k]], curvature[i, first[k]]
        for pair in range(pairs.starts[i], pairs.starts[i + 1]):
            j = pairs.columns[pair]
            for k in range(0, size - LANES + 1, LANES):
                cov, d = load(blocks, pair, k), second[k]
                factors = load(own, 0, k), load(slope, j, d), load(own, 1, k), load(curvature, j, d)
                store(blocks, pair, k, activated(cov, *factors))
            for k in range(size - size % LANES, size):
                d = second[k]
                blocks[pair, k] = activated(
                    blocks[pair, k], own[0, k], slope[j, d], own[1, k], curvature[j, d]
                )


@compiled
def activate_plane(
    plane: Float[np.ndarray, "nodes nodes"],
    row_slope: Float[np.ndarray, " nodes"],
    column_slope: Float[np.ndarray, " nodes"],
    row_curvature: Float[np.ndarray, " nodes"],
    column_curvature: Float[np.ndarray, " nodes"],
) -> None:
    for i in range(len(plane)):
        slope, curvature = row_slope[i], row_curvature[i]
        for j in range(len(plane)):
            plane[i, j] = activated(plane[i, j], slope, column_slope[j], curvature, column_curvature[j])
