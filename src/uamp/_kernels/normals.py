"""Standard normal numbers.

In float64 they come from the ziggurat (Marsaglia and Tsang, 2000), which is exact, tails included.
NumPy uses the same method, but pays a call for the random bits of each number and a branch for its sign.
"""

import numpy as np
from jaxtyping import Float, UInt64
from scipy import special

from uamp._kernels.jit import compiled, inlined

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
    flat = out.reshape(-1)
    if out.dtype == np.float32:
        _fill_single(flat, np.uint64(rng.bit_generator.random_raw()))
        flat[len(flat) // 2 * 2 :] = rng.standard_normal()
    else:
        _fill(flat, rng.bit_generator.random_raw(4), rng)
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


@compiled
def _fill_single(out: Float[np.ndarray, " entries"], seed: np.uint64) -> None:
    """Box and Muller's method in plain arithmetic, which vectorises. It reaches 6.6 standard deviations."""
    half, f = len(out) // 2, np.float32
    first, second = out[:half], out[half : 2 * half]
    for i in range(half):
        bits = _splitmix64(seed, np.uint64(i))
        high, low = np.int32(bits >> np.uint64(33)), np.int32(bits & np.uint64(2**31 - 1))
        radius = np.sqrt(max(f(0), f(-2) * _log((f(high) + f(0.5)) * f(2.0**-31))))
        # The angle covers the right half of the circle, and one more bit mirrors it.
        angle = f(low) * f(np.pi * 2.0**-31) - f(np.pi / 2)
        sine = cosine = f(1)
        for k in range(12, 0, -2):
            sine = f(1) - sine * (angle * angle * f(1 / (k * (k + 1))))
            cosine = f(1) - cosine * (angle * angle * f(1 / (k * (k - 1))))
        first[i] = radius * sine * angle
        second[i] = (radius if bits & np.uint64(2**31) else -radius) * cosine


@inlined
def _splitmix64(seed: np.uint64, index: np.uint64) -> np.uint64:
    """Steele, Lea and Flood's generator. Each output follows from its index alone."""
    u = np.uint64
    z = seed + index * u(0x9E3779B97F4A7C15)
    z = (z ^ (z >> u(30))) * u(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> u(27))) * u(0x94D049BB133111EB)
    return z ^ (z >> u(31))


@inlined
def _log(x: np.float32) -> np.float32:
    """With `x = m 2^e` and m within a factor sqrt(2) of 1, by the series of `2 artanh((m - 1) / (m + 1))`."""
    f, bits = np.float32, np.float32(x).view(np.int32)
    exponent = np.int32((bits - 0x3F3504F3) >> 23)  # These are the bits of sqrt(1/2).
    m = np.int32(bits - (exponent << 23)).view(np.float32)
    t = (m - f(1)) / (m + f(1))
    series = f(2) + t * t * (f(2 / 3) + t * t * (f(2 / 5) + t * t * f(2 / 7)))
    return f(exponent) * f(np.log(2)) + t * series
