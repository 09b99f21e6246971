"""`W' B W` for many small blocks B."""

import numpy as np
from jaxtyping import Float

from uamp._kernels.jit import compiled, inlined
from uamp._kernels.simd import SIMD_WIDTH, aligned_empty, load, padded, splat, store
from uamp._kernels.sparse import FlatBlocks, copy_row


def weigh_blocks(
    blocks: FlatBlocks, weight: Float[np.ndarray, "width outputs"], out: FlatBlocks, part: int, parts: int
) -> None:
    """Write `W' B W` to `out` for this thread's share of the blocks. `out` may be `blocks` itself."""
    width, outputs = weight.shape
    wide, half = aligned_empty(2, width, padded(outputs))
    wide[:, :outputs], wide[:, outputs:] = weight, 0
    mine = slice(len(blocks) * part // parts, len(blocks) * (part + 1) // parts)
    _weigh(blocks[mine], wide, weight.T.copy().reshape(1, -1), half, out[mine])


@compiled
def _weigh(
    blocks: FlatBlocks,
    weight: Float[np.ndarray, "width padded"],
    transposed: Float[np.ndarray, "1 outputs*width"],
    half: Float[np.ndarray, "width padded"],
    out: FlatBlocks,
) -> None:
    width, wide = weight.shape
    outputs = transposed.shape[1] // width
    weighted, flat_half = np.empty((1, outputs * outputs + SIMD_WIDTH)), half.reshape(1, width * wide)
    for pair in range(len(blocks)):
        _product(blocks, pair, weight, width, flat_half, wide)
        _product(transposed, 0, half, outputs, weighted, outputs)
        copy_row(weighted, 0, out, pair, outputs * outputs)


@inlined
def _product(
    left: FlatBlocks,
    block: int,
    right: Float[np.ndarray, "inner padded"],
    rows: int,
    out: FlatBlocks,
    stride: int,
) -> None:
    """One block of `left` times `right`, to rows of `out` that start `stride` apart.

    Two rows at once let their sums overlap in the CPU. A row's padding spills into the next, written later.
    """
    inner, wide = right.shape
    for k in range(wide - SIMD_WIDTH, -1, -SIMD_WIDTH):
        for upper in range(0, rows, 2):
            lower = min(upper + 1, rows - 1)
            first = second = splat(0)
            for c in range(inner):
                vector = load(right, c, k)
                first += splat(left[np.uint64(block), np.uint64(upper * inner + c)]) * vector
                second += splat(left[np.uint64(block), np.uint64(lower * inner + c)]) * vector
            store(out, 0, upper * stride + k, first)
            store(out, 0, lower * stride + k, second)
