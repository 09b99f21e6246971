"""Standard normal numbers by the ziggurat (Marsaglia and Tsang, 2000), which is exact, tails included.

NumPy uses the same method, but pays a call for the random bits of each number and a branch for its sign.
"""

import numpy as np
from jaxtyping import Float, UInt64
from scipy import special

from uamp._kernels.jit import compiled

_LAYERS = 256
_TAIL_START = 3.6541528853610088  # With this value, 256 layers of equal area end at the density's peak.


def _layer_widths() -> Float[np.ndarray, " layers+1"]:
    """The widths of equal-area boxes over half the density, bottom first. The first includes the tail."""
    height = np.exp(-(_TAIL_START**2) / 2)
    area = _TAIL_START * height + np.sqrt(2 * np.pi) * special.ndtr(-_TAIL_START)
    widths = [area / height, _TAIL_START]
    while len(widths) < _LAYERS:
        height += area / widths[-1]
        widths.append(np.sqrt(-2 * np.log(height)))
    return np.array([*widths, 0])


_WIDTHS = _layer_widths()
_HEIGHTS = np.exp(-(_WIDTHS**2) / 2)


def fill_normal(rng: np.random.Generator, out: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    """Fill the C-ordered array `out` with standard normal numbers."""
    _fill(out.reshape(-1), rng.bit_generator.random_raw(4), rng)
    return out


@compiled
def _fill(
    out: Float[np.ndarray, " entries"], state: UInt64[np.ndarray, "4"], rng: np.random.Generator
) -> None:
    a, b, c, counter = state
    for i in range(len(out)):
        bits, a, b, c, counter = _sfc64(a, b, c, counter)
        # The low 8 bits choose the layer, and the high 53 a signed place in it.
        layer = np.int64(bits) & (_LAYERS - 1)
        x = ((np.int64(bits) >> 11) + 0.5) * 2.0**-52 * _WIDTHS[layer]
        if abs(x) >= _WIDTHS[layer + 1]:
            if layer == 0:
                x = np.copysign(_tail(rng), x)
            elif rng.uniform(_HEIGHTS[layer], _HEIGHTS[layer + 1]) >= np.exp(-x * x / 2):
                x = rng.standard_normal()  # Rejected, and any fresh normal is as good as starting again.
        out[i] = x


@compiled
def _sfc64(a: np.uint64, b: np.uint64, c: np.uint64, counter: np.uint64) -> tuple[np.uint64, ...]:
    """The next 64 bits of `np.random.SFC64`, and its next state."""
    u = np.uint64
    bits = a + b + counter
    return bits, b ^ (b >> u(11)), c + (c << u(3)), ((c << u(24)) | (c >> u(40))) + bits, counter + u(1)


@compiled
def _tail(rng: np.random.Generator) -> float:
    while True:
        excess = rng.standard_exponential() / _TAIL_START
        if 2 * rng.standard_exponential() > excess**2:
            return _TAIL_START + excess
