"""`W' B W` for many small blocks B."""

import numpy as np
from jaxtyping import Float

from uamp.moments.kernels import FlatBlocks, compiled, copy_row, inlined
from uamp.moments.lanes import LANES, aligned_empty, load, padded, splat, store


def mix_blocks(
    blocks: FlatBlocks, weight: Float[np.ndarray, "width outputs"], out: FlatBlocks, part: int, parts: int
) -> None:
    """`out` may be `blocks` itself."""
    width, outputs = weight.shape
    wide, half = aligned_empty(2, width, padded(outputs))
    wide[:, :outputs], wide[:, outputs:] = weight, 0
    mine = slice(len(blocks) * part // parts, len(blocks) * (part + 1) // parts)
    _mix(blocks[mine], wide, weight.T.copy().reshape(1, -1), half, out[mine])


@compiled
def _mix(
    blocks: FlatBlocks,
    weight: Float[np.ndarray, "width padded"],
    turned: Float[np.ndarray, "1 outputs*width"],
    half: Float[np.ndarray, "width padded"],
    out: FlatBlocks,
) -> None:
    width, wide = weight.shape
    outputs = turned.shape[1] // width
    mixed, flat_half = np.empty((1, outputs * outputs + LANES)), half.reshape(1, width * wide)
    for pair in range(len(blocks)):
        _product(blocks, pair, weight, width, flat_half, wide)
        _product(turned, 0, half, outputs, mixed, outputs)
        copy_row(mixed, 0, out, pair, outputs * outputs)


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

    Two rows at once keep more sums under way. A row's padding spills into the next, which is written later.
    """
    inner, wide = right.shape
    for k in range(wide - LANES, -1, -LANES):
        for upper in range(0, rows, 2):
            lower = min(upper + 1, rows - 1)
            first = second = splat(0)
            for c in range(inner):
                lanes = load(right, c, k)
                first += splat(left[np.uint64(block), np.uint64(upper * inner + c)]) * lanes
                second += splat(left[np.uint64(block), np.uint64(lower * inner + c)]) * lanes
            store(out, 0, upper * stride + k, first)
            store(out, 0, lower * stride + k, second)
