"""Scale each row's channels, for all its draws or classes. NumPy is slow to broadcast over a few channels."""

import numpy as np
from jaxtyping import Float, Int

from uamp._kernels.jit import compiled
from uamp._kernels.simd import SIMD_WIDTH, aligned_empty, load, store

NARROW = 32  # Channels. Up to here it takes several draws or classes side by side to fill the vectors.


class RowScaling:
    def __init__(self, factors: Float[np.ndarray, "#rows width"], copies: int, dtype: type) -> None:
        self._factors: np.ndarray = np.tile(
            factors.astype(dtype, "C"), copies if factors.shape[1] <= NARROW else 1
        )

    def __call__(
        self, x: Float[np.ndarray, "count copies width"], rows: Int[np.ndarray, " count"] | None = None
    ) -> Float[np.ndarray, "count copies width"]:
        """`x * factors[rows, None]`."""
        out, rows = aligned_empty(*x.shape, dtype=x.dtype), np.arange(len(x)) if rows is None else rows
        flat = len(x), x.shape[1] * x.shape[2]
        _scale(x.reshape(flat), self._factors, rows, out.reshape(flat))
        return out


@compiled
def _scale(
    x: Float[np.ndarray, "count entries"],
    factors: Float[np.ndarray, "#rows period"],
    rows: Int[np.ndarray, " count"],
    out: Float[np.ndarray, "count entries"],
) -> None:
    period = factors.shape[1]
    for i in range(len(x)):
        row = min(rows[i], len(factors) - 1)
        for first in range(0, x.shape[1], period):
            if period < SIMD_WIDTH:
                for k in range(period):
                    out[i, first + k] = x[i, first + k] * factors[row, k]
            else:
                for start in range(0, period, SIMD_WIDTH):
                    k = min(start, period - SIMD_WIDTH)
                    store(out, i, first + k, load(x, i, first + k) * load(factors, row, k))
