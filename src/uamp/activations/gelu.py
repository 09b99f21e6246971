"""GELU, exact and in its tanh form."""

import math
from functools import cache, partial
from typing import Any, final

import numpy as np
from jaxtyping import Float
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

from uamp._kernels.lazy import compiled_on_first_call
from uamp._util.gaussian import normal_pdf
from uamp.activations.base import Activation, Derivatives, Entries
from uamp.activations.mixtures import Mixture, gated_expected, mixed
from uamp.activations.sigmoid import Sigmoid

_TAIL_END = 8.5  # Beyond it the normal tail is below 1e-17.
_DEGREE = 25  # Must be odd. The loop's error is then 1e-14.

# The 16th root of the normal tail is flat enough for a short polynomial, here in `2 |x| / _TAIL_END - 1`.
_TAIL_ROOT = (
    Chebyshev.interpolate(lambda u: special.ndtr(-(u + 1) * _TAIL_END / 2) ** (1 / 16), _DEGREE)
    .convert(kind=Polynomial)
    .coef
)


@final
class GELU(Activation):
    # It is steepest at sqrt(2), with slope 1.1289, and its least value is -0.16997.
    name, lipschitz, image = "gelu", 1.129, (-0.17, np.inf)
    smoothness = 0.798
    starts_convex, inflections = False, (-(2**0.5), 2**0.5)

    def function(self, x: Any) -> Any:
        if isinstance(x, np.ndarray):
            return x * special.ndtr(x)
        from jax.nn import gelu

        return gelu(x, approximate=False)

    def slope(self, x: Entries) -> Entries:
        return special.ndtr(x) + x * normal_pdf(x)

    def expected(self, mean: Entries, variance: Entries) -> Derivatives:
        return gated_expected(mean, variance)

    def apply_in_place(self, x: Float[np.ndarray, " entries"]) -> None:
        _gelu_loop(x)


@compiled_on_first_call
def _gelu_loop(x: Float[np.ndarray, " entries"]) -> None:
    """Plain arithmetic, which vectorises. A call to the C library would not."""
    for i in range(len(x)):
        u = min(abs(x[i]), _TAIL_END) * (2 / _TAIL_END) - 1
        even, odd = 0.0, 0.0  # Two chains of Horner's rule run side by side.
        for k in range(_DEGREE, 0, -2):
            even, odd = even * (u * u) + _TAIL_ROOT[k - 1], odd * (u * u) + _TAIL_ROOT[k]
        tail = (even + u * odd) * (abs(x[i]) < _TAIL_END)
        for _ in range(4):
            tail *= tail
        x[i] *= 1 - tail if x[i] > 0 else tail


_FACTOR, _CUBIC = 2 * math.sqrt(2 / math.pi), 0.044715
_FLAT = 30.0  # Beyond it the gate is 0 or 1 in float64, and the cube might overflow.
_BEND = 1.4185040087908283


@final
class TanhGELU(Activation):
    # It is steepest at the bend, with slope 1.12899, and its least value is -0.17004.
    name, lipschitz, image = "gelu_tanh", 1.129, (-0.1701, np.inf)
    smoothness = 0.798
    starts_convex, inflections = False, (-_BEND, _BEND)

    def function(self, x: Any) -> Any:
        return x * Sigmoid().function(_argument(x))

    def slope(self, x: Entries) -> Entries:
        near, argument = x.clip(-_FLAT, _FLAT), _argument(x)
        return Sigmoid().function(argument) + near * Sigmoid().slope(argument) * _FACTOR * (
            1 + 3 * _CUBIC * near**2
        )

    def expected(self, mean: Entries, variance: Entries) -> Derivatives:
        return mixed(_gate_mixture(), partial(gated_expected, mean, variance))


def _argument(x: Any) -> Any:
    near = x.clip(-_FLAT, _FLAT)
    return _FACTOR * (near + _CUBIC * near**3)


@cache
def _gate_mixture() -> Mixture:
    """Normal CDFs that add up to the gate to 1e-9, by least squares. Some weights are negative."""
    x, scales = np.linspace(0, 10, 2001), np.geomspace(0.5, 1.4, 16)
    weights = np.linalg.lstsq(special.ndtr(-x[:, None] / scales), special.expit(-_argument(x)))[0]
    return weights / weights.sum(), scales
